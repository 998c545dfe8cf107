//! Runs the program that builds a project.

use std::process::Command;

use crate::support::error::{Context, Problem, Result};

/// Gives the command a file to write as its last argument, and returns what it wrote. `install` says how to
/// get the program.
pub fn output_of(command: &mut Command, install: &str) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let scratch = tempfile::tempdir().cannot("make a temporary folder")?;
    let output = scratch.path().join("plugin.wasm");
    let status = command
        .arg(&output)
        .stdout(std::io::stderr())
        .status()
        .cannot(format_args!("run {program}"))
        .map_err(|problem| problem.hint(install))?;
    if !status.success() {
        return Err(Problem::input(format!("{program} could not build the plugin")));
    }
    std::fs::read(output).cannot(format_args!("read what {program} built"))
}
