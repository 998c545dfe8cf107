//! The commands.

mod apply;
mod args;
mod batch;
mod cases;
mod console;
mod context;
mod diff;
mod documents;
mod explain;
mod help;
mod images;
mod in_place;
mod input;
mod installed;
mod krm;
mod live;
mod mutate;
mod plan;
mod plugin;
mod plugin_args;
mod plugin_project;
mod progress;
mod remarks;
mod rollout;
mod status;
mod survey;
mod test;
mod variables;
mod why;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::FromArgMatches;

use crate::manifest::to_yaml;
use crate::operator;
use crate::plugin::PolicyKind;
use crate::policy::crd;
use crate::support::error::Result;
use crate::support::{cores, crypto};
use args::{Cli, Command};
use console::Problems;

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    match dispatch(parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(problems) => ExitCode::from(console::errors(&problems)),
    }
}

/// Under the name `kubectl-podloom` it is a kubectl plugin, and its help says so.
fn parse() -> Cli {
    let program = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    let mut command = help::command();
    if program.file_stem().is_some_and(|name| name == "kubectl-podloom") {
        command = command.bin_name("kubectl podloom");
    }
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

fn dispatch(cli: Cli) -> Result<(), Problems> {
    console::start_logging(
        cli.verbose,
        cli.log_file.as_deref(),
        matches!(cli.command, Some(Command::Serve(_))),
    )?;
    variables::refuse_unknown()?;
    let _ = crypto::provider().install_default();
    start_workers();
    let catalog = || cli.plugins.catalog();
    match cli.command {
        None if std::io::stdin().is_terminal() => Err(krm::usage().into()),
        None => krm::run_bare(&catalog()?),
        Some(Command::Mutate(args)) => mutate::run(&args, &catalog()?),
        Some(Command::Diff(input)) => diff::run(&input, &catalog()?),
        Some(Command::Explain { input, output, keep_going }) => {
            explain::run(&input, output, keep_going, &catalog()?)
        }
        Some(Command::Apply(args)) => apply::run(&args, &catalog()?),
        Some(Command::Survey(args)) => survey::run(&args, &catalog()?),
        Some(Command::Plan(args)) => plan::run(&args, &catalog()?),
        Some(Command::Why(args)) => why::run(&args, &catalog()?),
        Some(Command::Status(args)) => Ok(status::run(&args)?),
        Some(Command::Rollout(command)) => Ok(rollout::run(&command)?),
        Some(Command::Test(args)) => test::run(&args, &catalog()?),
        Some(Command::Serve(args)) => Ok(operator::serve(*args, catalog()?)?),
        Some(Command::Plugin(command)) => plugin::run(command, &catalog()?),
        Some(Command::Schema) => {
            Ok(console::json(&crd::editor_schema(&plugin::descriptions(&catalog()?)))?)
        }
        Some(Command::Crd) => Ok(console::data(
            PolicyKind::ALL.map(|policy_kind| to_yaml(&crd::definition(policy_kind))).join("---\n"),
        )?),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut help::command(), "podloom", &mut script);
            Ok(console::data(script)?)
        }
    }
}

/// Starts rayon's pool. If the process may not spawn threads, the calling thread does the work.
fn start_workers() {
    let threads = cores::available().min(16);
    let can_spawn = std::thread::Builder::new().spawn(|| ()).is_ok();
    let pool = rayon::ThreadPoolBuilder::new();
    let pool = if can_spawn {
        pool.num_threads(threads)
    } else {
        pool.num_threads(1).use_current_thread()
    };
    let _ = pool.build_global();
}
