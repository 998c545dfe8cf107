//! Refuses `PODLOOM_*` variables that no flag reads, which would otherwise be silent defaults.

use std::ffi::OsStr;

use clap::{Command, CommandFactory};

use super::args::Cli;
use crate::support::error::{Problem, Result};
use crate::support::text::near_match;

pub fn refuse_unknown() -> Result<()> {
    let variables =
        std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value));
    let mut ours = variables.filter(|(name, _)| name.starts_with("PODLOOM_")).peekable();
    if ours.peek().is_none() {
        return Ok(());
    }
    let command = Cli::command();
    let arguments =
        command.get_arguments().chain(command.get_subcommands().flat_map(Command::get_arguments));
    let known: Vec<&str> = arguments.filter_map(|argument| argument.get_env()?.to_str()).collect();
    let unknown =
        ours.find(|(name, value)| !known.contains(&name.as_str()) && !is_service_link(name, value));
    let Some((name, _)) = unknown else { return Ok(()) };
    let hint = match near_match(&name, known) {
        Some(best) => format!("did you mean {best}?"),
        None => "unset it; `podloom serve --help` lists the variables".to_owned(),
    };
    Err(Problem::input(format!("unknown environment variable {name}")).hint(hint))
}

/// The kubelet makes variables like these for a Service named podloom.
fn is_service_link(name: &str, value: &OsStr) -> bool {
    name.contains("_SERVICE_HOST")
        || name.contains("_SERVICE_PORT")
        || (name.contains("_PORT_") && name.contains("_TCP"))
        || (name.ends_with("_PORT") && value.as_encoded_bytes().starts_with(b"tcp://"))
}
