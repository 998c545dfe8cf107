//! `cargo xtask release-build`: the binary of a release, optimised by a profile of podloom at work.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::image::{Executable, LIBRARIES_BESIDE};
use crate::{archive, command, finish, flags, tools};

const USAGE: &str = "usage: cargo xtask release-build --output DIR";

/// Asks Cargo where the binary is, since settings can move the target folder.
fn binary_of(build: &mut Command) -> Result<PathBuf, String> {
    let messages =
        finish(build.arg("--message-format=json-render-diagnostics").stdout(Stdio::piped()))?;
    serde_json::Deserializer::from_str(&messages)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .ok_or_else(|| "the release build made no binary".to_owned())
}

fn cargo_build() -> Command {
    let mut cargo = command("cargo");
    cargo.args(["build", "--release", "--locked", "--package=podloom"]);
    cargo
}

/// As `cargo install` makes it.
pub fn plain() -> Result<PathBuf, String> {
    binary_of(&mut cargo_build())
}

/// With a named target, the flag does not reach build scripts, which would add to the profile.
fn with_flag(flag: &str, path: &Path) -> Result<PathBuf, String> {
    let flags = format!("{flag}={}", path.display());
    binary_of(cargo_build().arg("--target=host-tuple").env("CARGO_ENCODED_RUSTFLAGS", flags))
}

pub fn command_line(args: &[String]) -> Result<(), String> {
    let [output] = flags(args, ["--output"]).ok_or(USAGE)?;
    let output = Path::new(output.last().ok_or(USAGE)?);
    let cannot = |error| format!("cannot write to {}: {error}", output.display());
    let merge = Path::new(&tools("llvm")?).join("llvm-profdata");

    let scratch = tempfile::tempdir().map_err(cannot)?;
    let (counts, profile) =
        (scratch.path().join("counts"), scratch.path().join("podloom.profdata"));
    let counting = with_flag("-Cprofile-generate", &counts)?;
    finish(command("python3").arg("xtask/bench/train.py").arg(counting))?;
    finish(Command::new(merge).args(["merge", "-o"]).arg(&profile).arg(&counts))?;
    let optimised = with_flag("-Cprofile-use", &profile)?;

    fs::create_dir_all(output)
        .and_then(|()| fs::copy(&optimised, output.join("podloom")))
        .map_err(cannot)?;
    if cfg!(target_os = "linux") {
        for (path, contents) in Executable::read(&optimised)?.libraries()? {
            archive::write(&output.join(LIBRARIES_BESIDE).join(path), &contents)?;
        }
    }
    println!("{}", output.join("podloom").display());
    Ok(())
}
