//! New plugin projects. Each gets its own copy of an SDK and of the WIT, so it builds anywhere.

use std::fs;
use std::path::Path;

use super::language::{Language, PluginWorld};
use super::sdk_copy::{self, SdkCopy};
use super::templates;
use crate::model::names;
use crate::support::error::{Context, Problem, Result};

/// The name that the templates use.
const PLACEHOLDER: &str = "team-pool";

pub fn create(name: &str, language: Language, world: PluginWorld) -> Result<()> {
    let is_word = name.len() <= 63
        && !name.contains('.')
        && name.starts_with(|c: char| c.is_ascii_lowercase());
    if !is_word || names::dns_subdomain(name).is_err() {
        return Err(Problem::input(format!("`{name}` cannot name a plugin"))
            .hint("use at most 63 lower-case letters, digits and `-`, starting with a letter"));
    }
    let summary = world.either(
        "Runs each team's pods on that team's node pool",
        "Reserves each team's nodes with a taint",
    );
    let folder = Path::new(name);
    fs::create_dir(folder).cannot(format_args!("make the folder {name}"))?;
    for (file, text) in templates::own(language, world) {
        let text = text.replace("SUMMARY", summary).replace(PLACEHOLDER, name);
        sdk_copy::write(&folder.join(file), &text)?;
    }
    SdkCopy::read(folder, language, Some(world))?.upgrade().map(drop)
}
