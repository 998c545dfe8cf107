//! Whether a component in a project's folder was built from the sources that are there now.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::language::Language;
use crate::plugin::catalog::plugin_name;
use crate::support::error::{Problem, Result};

/// What tools keep in a project: their output, packages and virtual environments.
fn is_tools_own(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    name.starts_with('.')
        || ["target", "node_modules"].contains(&&*name)
        || entry.path().join("pyvenv.cfg").exists()
}

fn inputs(project: &Path, language: Language) -> Vec<PathBuf> {
    let walk = WalkDir::new(project).min_depth(1).sort_by_file_name().into_iter();
    let is_input = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        language.layout().inputs.iter().any(|ending| name.ends_with(ending))
            && !name.ends_with("_test.go")
    };
    let entries = walk.filter_entry(|entry| !is_tools_own(entry)).flatten();
    entries.filter(is_input).map(DirEntry::into_path).collect()
}

pub fn refuse_stale(component: &Path) -> Result<()> {
    // A plugin folder may hold a link to the file in its project.
    let Ok(real) = fs::canonicalize(component) else { return Ok(()) };
    let project = real.parent().unwrap_or(&real);
    let name = real.file_name().and_then(|file| plugin_name(file.to_str()?));
    let Some((language, name)) = Language::of(project).zip(name) else { return Ok(()) };
    let (inputs, modified) =
        (inputs(project, language), |file: &Path| fs::metadata(file).ok()?.modified().ok());
    let Some(newer) = inputs.iter().find(|input| modified(input) > modified(&real)) else {
        return Ok(());
    };
    // A component from elsewhere may lie in a project, whose sources then do not name it.
    if !inputs.iter().flat_map(fs::read_to_string).any(|text| text.contains(name)) {
        return Ok(());
    }
    let again =
        if real.extension() == Some("gz".as_ref()) { ", and compress it again" } else { "" };
    Err(Problem::input(format!(
        "{} is older than its source {}",
        component.display(),
        newer.display()
    ))
    .hint(format!("run `podloom plugin build {}`{again}", project.display())))
}
