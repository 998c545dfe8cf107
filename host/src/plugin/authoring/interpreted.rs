//! Builds Python and TypeScript projects, each into a component that holds its interpreter.

use std::path::Path;
use std::process::Command;

use super::external::output_of;
use crate::support::error::{Context, Problem, Result};

pub fn python(folder: &Path) -> Result<Vec<u8>> {
    let args: &[&str] = if folder.join("podloom/component.py").is_file() {
        &["--wit-path", "podloom/wit", "componentize", "podloom.component", "--output"]
    } else {
        // A project with no SDK implements the contract itself.
        let source = std::fs::read_to_string(folder.join("plugin.py")).cannot("read plugin.py")?;
        let world =
            if source.contains("class NodePlugin") { "node-mutator" } else { "pod-mutator" };
        &["--wit-path", "wit", "--world", world, "componentize", "plugin", "--output"]
    };
    let install = "install it with `pip install 'componentize-py==0.25.*'`";
    output_of(Command::new("componentize-py").current_dir(folder).args(args), install)
}

pub fn typescript(folder: &Path) -> Result<Vec<u8>> {
    // Node.js looks for a package in each folder above too, which is where a workspace has it.
    let place = std::fs::canonicalize(folder).cannot(format_args!("read {}", folder.display()))?;
    if !place.ancestors().any(|above| above.join("node_modules/componentize-qjs").is_dir()) {
        return Err(Problem::input("the project's tools are not installed")
            .hint(format!("run `npm install` in {}, with Node.js 20 or later", place.display())));
    }
    let install = "install Node.js 20 or later, for example with `apt install nodejs npm` or from https://nodejs.org";
    output_of(Command::new("node").current_dir(folder).arg("sdk/build.mjs"), install)
}
