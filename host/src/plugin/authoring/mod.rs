//! Making, building and testing plugin projects.

mod bindings;
mod external;
mod freshness;
mod go;
mod interpreted;
mod language;
pub mod scaffold;
mod sdk_copy;
mod templates;
mod toolchain;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::catalog::Catalog;
use super::sandbox::CompiledPlugin;
use crate::model::names;
use crate::support::disk;
use crate::support::error::{Context, Problem, Result};
pub use freshness::refuse_stale;
pub use language::{Language, PluginWorld};
use sdk_copy::SdkCopy;

pub struct BuiltPlugin {
    pub file: PathBuf,
    pub bytes: usize,
    pub plugin: Arc<CompiledPlugin>,
}

/// The project's copy of the SDK, or nothing if it is written straight against the WIT.
fn sdk_of(
    folder: &Path,
    language: Language,
    world: Option<PluginWorld>,
) -> Result<Option<SdkCopy>> {
    let has_one = language.expects_sdk(folder)
        || language != Language::Rust && folder.join(language.layout().sdk).is_dir();
    has_one.then(|| SdkCopy::read(folder, language, world)).transpose()
}

/// Brings the project's copy of the SDK up to date, and returns its folder and how many files changed.
pub fn upgrade(folder: &Path, world: Option<PluginWorld>) -> Result<(PathBuf, usize)> {
    let sdk = sdk_of(folder, Language::of_project(folder)?, world)?.ok_or_else(|| {
        Problem::input(format!("the project in {} uses no copy of the SDK", folder.display()))
            .hint("make a project with `podloom plugin new`, and move the plugin into it")
    })?;
    Ok((sdk.folder().to_owned(), sdk.upgrade()?))
}

/// Builds the project in `folder`, and checks that the result loads. `warn` is called before the build,
/// since an old SDK may be why that fails.
pub fn build(folder: &Path, catalog: &Catalog, warn: impl Fn(String)) -> Result<BuiltPlugin> {
    let language = Language::of_project(folder)?;
    if let Some(sdk) = sdk_of(folder, language, None)?.filter(SdkCopy::is_behind) {
        let upgrade = format!("run `podloom plugin upgrade {}`", folder.display());
        if !sdk.folder().exists() {
            return Err(Problem::input("the project lacks its copy of the SDK").hint(upgrade));
        }
        warn(format!("the SDK in {} is behind this podloom's; {upgrade}", sdk.folder().display()));
    }
    let (name, component) = match language {
        Language::Rust => build_rust(folder)?,
        Language::Go => ("plugin".to_owned(), go::build(folder, catalog.sandbox.limits())?),
        Language::Python => ("plugin".to_owned(), interpreted::python(folder)?),
        Language::Typescript => ("plugin".to_owned(), interpreted::typescript(folder)?),
    };
    let plugin = catalog.compile(&name, &component)?;
    let described = &plugin.description.name;
    let name = if names::dns_subdomain(described).is_ok() { described } else { &name };
    let file = folder.join(format!("{name}.wasm"));
    disk::replace(&file, &component).cannot(format_args!("write {}", file.display()))?;
    Ok(BuiltPlugin { file, bytes: component.len(), plugin })
}

fn build_rust(folder: &Path) -> Result<(String, Vec<u8>)> {
    let mut built = toolchain::build(folder, &["--release".to_owned()]).map_err(Problem::input)?;
    built.pop().ok_or_else(|| {
        Problem::input("cargo built no WebAssembly")
            .hint("Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")
    })
}

/// The one component in a folder that podloom cannot build, as for another language.
pub fn component_in(folder: &Path) -> Result<PathBuf> {
    let files =
        std::fs::read_dir(folder).cannot(format_args!("read {}", folder.display()))?.flatten();
    let mut found = files
        .map(|file| file.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "wasm"));
    found.next().filter(|_| found.next().is_none()).ok_or_else(|| {
        Problem::input(format!("{} does not hold exactly one .wasm file", folder.display()))
            .hint("run this in a project, or name the plugin with --plugin")
    })
}
