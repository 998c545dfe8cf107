//! Developer commands: `cargo xtask` lists them.

mod archive;
mod bundle;
mod conformance;
mod dist;
mod image;
#[cfg(test)]
mod layers;
mod record_release;
mod release_build;
#[path = "../../host/src/plugin/authoring/toolchain.rs"]
mod toolchain;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

const USAGE: &str = "usage: cargo xtask COMMAND

  test [ARGS]    fetch the test tools, then run every test; ARGS go to `cargo test`
  conformance [PART...]
                 the checks that take too long for CI; see docs/architecture.md
  plugins        rebuild the bundled components in host/bundled
  record-release COMMIT [--binary FILE]
                 keep what COMMIT does in tests/released; FILE is a podloom built from it
  image [--binary FILE] --output FILE.tar
                 write the container image, from a release build unless given a binary
  release-build --output DIR
                 build this platform's binary of a release, with profile-guided optimisation
  dist ...       make the files of a release from its binaries; see docs/releasing.md
  bench [PART]   measure podloom beside its peers; see docs/performance.md
  fuzz [SECONDS [ORACLE...]]
                 fuzz with libFuzzer; see docs/architecture.md";

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LINES_OF_A_FAILURE: usize = 5;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    // `cargo run` sets these for xtask. Passed on, they make build scripts that watch them run again.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command.current_dir(root());
    command
}

fn run(program: &str, args: &[&str], extra: &[String]) -> Result<(), String> {
    finish(command(program).args(args).args(extra)).map(drop)
}

/// Runs it to its end, and returns its output if that is piped.
fn finish(command: &mut Command) -> Result<String, String> {
    let name = command.get_program().display().to_string();
    let output = command.spawn().and_then(|child| child.wait_with_output());
    match output.map_err(|error| format!("cannot run {name}: {error}"))? {
        output if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        output => Err(format!("{name} ended with {}", output.status)),
    }
}

fn tools(group: &str) -> Result<String, String> {
    let folder = finish(command("bash").args(["xtask/tools", group]).stdout(Stdio::piped()))?;
    Ok(folder.trim_end().to_owned())
}

/// The values of each flag. Nothing if the arguments hold anything else.
fn flags<'a, const N: usize>(args: &'a [String], names: [&str; N]) -> Option<[Vec<&'a str>; N]> {
    let mut values = names.map(|_| Vec::new());
    for pair in args.chunks(2) {
        values[names.iter().position(|name| *name == pair[0])?].push(pair.get(1)?.as_str());
    }
    Some(values)
}

fn test(extra: &[String]) -> Result<(), String> {
    // Each test fetches what it needs; doing it first reports a missing installer before a long build.
    for group in [
        "cluster",
        "helm3",
        "helm4",
        "kustomize",
        "oci",
        "registry",
        "chromium",
        "python",
        "typescript",
    ] {
        tools(group)?;
    }
    let has_real_node = cfg!(target_os = "linux") && is_root();
    if has_real_node {
        tools("node")?;
    }
    let result = cargo_test(extra);
    if !has_real_node {
        // Last, so that it is not lost in the tests' output.
        let notice = "the tests on a real kubelet DID NOT RUN: they need root on Linux";
        if std::env::var_os("REQUIRE_REAL_NODE").is_some() {
            return Err(format!("error: {notice}"));
        }
        eprintln!("warning: {notice}");
    }
    result
}

/// The error repeats how each failure begins, since a cluster's logs push that far up the output.
fn cargo_test(extra: &[String]) -> Result<(), String> {
    let cannot = |error| format!("cannot run cargo: {error}");
    let mut cargo = command("cargo");
    cargo.args(["test", "--workspace", "--locked", "--no-fail-fast"]).args(extra);
    let mut child = cargo.stdout(Stdio::piped()).spawn().map_err(cannot)?;
    let (mut failures, mut lines_left) = (String::new(), 0);
    for line in BufReader::new(child.stdout.take().expect("it is piped")).split(b'\n') {
        let line = String::from_utf8_lossy(&line.map_err(cannot)?).into_owned();
        println!("{line}");
        lines_left = if line.contains(" panicked at ") { LINES_OF_A_FAILURE } else { lines_left };
        if lines_left > 0 {
            failures += &format!("\n{line:.300}");
            lines_left -= 1;
        }
    }
    match child.wait().map_err(cannot)? {
        status if status.success() => Ok(()),
        status => Err(format!("cargo test ended with {status}{failures}")),
    }
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().is_ok_and(|output| output.stdout == b"0\n")
}

fn bench(extra: &[String]) -> Result<(), String> {
    if std::env::var_os("BENCH_BINARY").is_none() {
        release_build::plain()?;
    }
    run("python3", &["xtask/bench/main.py"], extra)
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let result = match args.split_first().map(|(command, rest)| (command.as_str(), rest)) {
        Some(("test", rest)) => test(rest),
        Some(("conformance", parts)) => conformance::check(parts),
        Some(("plugins", [])) => bundle::rebuild(),
        Some(("record-release", rest)) => record_release::record(rest),
        Some(("image", rest)) => image::command(rest),
        Some(("release-build", rest)) => release_build::command_line(rest),
        Some(("dist", rest)) => dist::command(rest),
        Some(("bench", rest)) => bench(rest),
        Some(("fuzz", rest)) => run("bash", &["tests/fuzz/run"], rest),
        _ => Err(USAGE.to_owned()),
    };
    result.map_or_else(
        |message| {
            eprintln!("{message}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
