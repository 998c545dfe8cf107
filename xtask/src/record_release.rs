//! Adds a release to tests/released. The recorder is in tests/e2e/released, because it drives the
//! release with the very code that later drives its successors.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{USAGE, root, run};

pub fn record(args: &[String]) -> Result<(), String> {
    let (commit, binary) = match args {
        [commit] => (commit, None),
        [commit, flag, file] if flag == "--binary" => {
            (commit, Some(fs::canonicalize(file).map_err(|error| format!("{file}: {error}"))?))
        }
        _ => return Err(USAGE.to_owned()),
    };
    let name = short_hash(commit)?;
    let work = std::env::temp_dir().join(format!("podloom-release-{}", std::process::id()));
    fs::create_dir(&work).map_err(|error| format!("{}: {error}", work.display()))?;
    let result = record_in(&work, &name, binary);
    let _ = fs::remove_dir_all(&work);
    result.map(|()| println!("recorded tests/released/{name}"))
}

fn short_hash(commit: &str) -> Result<String, String> {
    let output = Command::new("git")
        .args(["rev-parse", "--quiet", "--verify", "--short=7", &format!("{commit}^{{commit}}")])
        .current_dir(root())
        .output()
        .map_err(|error| format!("cannot run git: {error}"))?;
    if !output.status.success() {
        return Err(format!("`{commit}` is not a commit of this repository"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn record_in(work: &Path, name: &str, binary: Option<PathBuf>) -> Result<(), String> {
    let work = work.display();
    let archive = format!("{work}/source.tar");
    run("git", &["archive", "--prefix=source/", "--output", &archive, name], &[])?;
    run("tar", &["-xf", &archive, "-C", &work.to_string()], &[])?;
    let binary = match binary {
        Some(file) => file.display().to_string(),
        None => {
            let manifest = format!("--manifest-path={work}/source/host/Cargo.toml");
            let target = format!("--target-dir={work}/target");
            run("cargo", &["build", "--locked", "--bin=podloom", &manifest, &target], &[])?;
            format!("{work}/target/debug/podloom")
        }
    };
    let settings = [
        format!("RELEASE_NAME={name}"),
        format!("RELEASE_BINARY={binary}"),
        format!("RELEASE_SOURCE={work}/source"),
    ];
    let recorder = "cargo test --locked --test e2e -- --ignored --exact released::record_a_release";
    let line: Vec<_> = settings.iter().map(String::as_str).chain(recorder.split(' ')).collect();
    run("env", &line, &[])
}
