//! Making, building and testing plugin projects.

pub mod scaffold;
mod toolchain;

use std::path::{Path, PathBuf};
use std::process::Command;

use super::catalog::Catalog;
use crate::model::names;
use crate::support::disk;
use crate::support::error::{Context, Problem, Result};

/// Builds the project in `folder`, checks that the result loads, and returns its file and size.
pub fn build(folder: &Path, catalog: &Catalog) -> Result<(PathBuf, usize)> {
    let (name, component) = if folder.join("Cargo.toml").is_file() {
        build_rust(folder)?
    } else if folder.join("plugin.py").is_file() {
        build_python(folder)?
    } else {
        let problem =
            Problem::input(format!("{} has neither Cargo.toml nor plugin.py", folder.display()));
        return Err(problem.hint("run this in a folder that `podloom plugin new` made"));
    };
    let described = catalog.compile(&name, &component)?.description.name.clone();
    let name = if names::dns_subdomain(&described).is_ok() { described } else { name };
    let file = folder.join(format!("{name}.wasm"));
    disk::replace(&file, &component).cannot(format_args!("write {}", file.display()))?;
    Ok((file, component.len()))
}

fn build_rust(folder: &Path) -> Result<(String, Vec<u8>)> {
    let mut built = toolchain::build(folder, &["--release".to_owned()]).map_err(Problem::input)?;
    built.pop().ok_or_else(|| {
        Problem::input("cargo built no WebAssembly")
            .hint("Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")
    })
}

fn build_python(folder: &Path) -> Result<(String, Vec<u8>)> {
    let scratch = tempfile::tempdir().cannot("make a temporary folder")?;
    let output = scratch.path().join("plugin.wasm");
    let source = std::fs::read_to_string(folder.join("plugin.py")).cannot("read plugin.py")?;
    let world = if source.contains("class NodePlugin") { "node-mutator" } else { "pod-mutator" };
    let status = Command::new("componentize-py")
        .current_dir(folder)
        .args(["--wit-path", "wit", "--world", world, "componentize", "plugin", "--output"])
        .arg(&output)
        .stdout(std::io::stderr())
        .status()
        .cannot("run componentize-py")
        .map_err(|problem| {
            problem.hint("install it with `pip install 'componentize-py==0.25.*'`")
        })?;
    if !status.success() {
        return Err(Problem::input("componentize-py could not build the plugin"));
    }
    Ok(("plugin".to_owned(), std::fs::read(output).cannot("read the component")?))
}

/// The one component in a project's folder.
pub fn component_in(folder: &Path) -> Result<PathBuf> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let files =
        std::fs::read_dir(folder).cannot(format_args!("read {}", folder.display()))?.flatten();
    let mut found = files
        .map(|file| file.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "wasm"));
    found.next().filter(|_| found.next().is_none()).ok_or_else(|| {
        Problem::input(format!("{} does not hold exactly one .wasm file", folder.display()))
            .hint("run `podloom plugin build` first, or name the plugin with --plugin")
    })
}
