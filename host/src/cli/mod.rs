//! The commands.

mod apply;
mod args;
mod batch;
mod console;
mod diff;
mod engine;
mod explain;
mod krm;
mod mutate;
mod plan;
mod plugin;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::manifest::to_yaml;
use crate::policy::crd;
use crate::problem::{Doing, Problem, Result};
use crate::sandbox::World;
use crate::text::near_match;
use args::{Cli, Command};
use console::Problems;

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    match dispatch(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(problems) => ExitCode::from(console::errors(&problems)),
    }
}

fn dispatch(cli: Cli) -> Result<(), Problems> {
    console::start_logging(
        cli.verbose,
        cli.log_file.as_deref(),
        matches!(cli.command, Some(Command::Serve(_))),
    )?;
    refuse_unknown_variables()?;
    let _ = crate::operator::crypto().install_default();
    start_workers();
    let catalog = || cli.engine.catalog();
    match cli.command {
        None if std::io::stdin().is_terminal() => Err(usage().into()),
        None => krm::run_bare(&catalog()?),
        Some(Command::Mutate(args)) => mutate::run(&args, &catalog()?),
        Some(Command::Diff(input)) => diff::run(&input, &catalog()?),
        Some(Command::Explain { input, output }) => explain::run(&input, output, &catalog()?),
        Some(Command::Apply(args)) => apply::run(&args, &catalog()?),
        Some(Command::Plan(args)) => plan::run(&args, &catalog()?),
        Some(Command::Serve(args)) => Ok(crate::operator::serve(*args, catalog()?)?),
        Some(Command::Plugin(command)) => plugin::run(command, &catalog()?),
        Some(Command::Schema) => {
            Ok(console::json(&crd::editor_schema(&plugin::descriptions(&catalog()?)))?)
        }
        Some(Command::Crd) => Ok(console::data(
            [World::Pod, World::Node].map(|world| to_yaml(&crd::definition(world))).join("---\n"),
        )?),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "podloom", &mut script);
            Ok(console::data(script)?)
        }
    }
}

fn usage() -> Problem {
    Problem::input("no command was given, and there is no ResourceList on stdin")
        .hint("`podloom --help` lists the commands")
}

/// Where threads are rationed, the work is done on this one.
fn start_workers() {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(16);
    let can_spawn = std::thread::Builder::new().spawn(|| ()).is_ok();
    let pool = rayon::ThreadPoolBuilder::new();
    let _ = if can_spawn {
        pool.num_threads(threads)
    } else {
        pool.num_threads(1).use_current_thread()
    }
    .build_global();
}

/// A misspelt variable would otherwise be a silent default.
fn refuse_unknown_variables() -> Result<()> {
    let variables =
        std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value));
    let mut ours = variables.filter(|(name, _)| name.starts_with("PODLOOM_")).peekable();
    if ours.peek().is_none() {
        return Ok(());
    }
    let command = Cli::command();
    let arguments = command
        .get_arguments()
        .chain(command.get_subcommands().flat_map(|own| own.get_arguments()));
    let known: Vec<&str> = arguments.filter_map(|argument| argument.get_env()?.to_str()).collect();
    // The kubelet makes variables like these for a Service named podloom.
    let is_service_link = |name: &str, value: &std::ffi::OsStr| {
        name.contains("_SERVICE_HOST")
            || name.contains("_SERVICE_PORT")
            || (name.contains("_PORT_") && name.contains("_TCP"))
            || (name.ends_with("_PORT") && value.as_encoded_bytes().starts_with(b"tcp://"))
    };
    match ours
        .find(|(name, value)| !known.contains(&name.as_str()) && !is_service_link(name, value))
    {
        None => Ok(()),
        Some((name, _)) => {
            let near = near_match(&name, known).map(|best| format!("did you mean {best}?"));
            let hint = near.unwrap_or_else(|| {
                "unset it; `podloom serve --help` lists the variables".to_owned()
            });
            Err(Problem::input(format!("unknown environment variable {name}")).hint(hint))
        }
    }
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .cannot("start the cluster client")
}

/// Has the inventory say whether the cluster drops pod-level resources, if any plugin could care.
async fn probe(
    cluster: &crate::cluster::Cluster,
    policies: &crate::policy::PolicySet,
    inventory: &mut crate::inventory::Inventory,
) {
    if !policies.grants("pod-resources") {
        return;
    }
    // An installed operator leaves kube-system alone, so it cannot sway the answer there.
    match cluster.drops_pod_resources(&["kube-system", cluster.client.default_namespace()]).await {
        Ok(drops) => std::sync::Arc::make_mut(&mut inventory.facts).drops_pod_resources = drops,
        Err(error) => console::warnings(&[format!(
            "assuming that the cluster keeps pod-level resources: {error}"
        )]),
    }
}
