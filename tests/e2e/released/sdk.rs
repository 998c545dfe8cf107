//! Plugins that were written for a release: their components must run, and their sources must build.

use std::fs;
use std::process::Command;

use super::compare::differences;
use super::runs::{in_lines, run};
use super::{Release, copy_folder};
use crate::support::*;

const PLUGINS: [&str; 2] = ["every-pod-call", "every-node-call"];
/// Shared with the other tests that build plugins.
const TARGET: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/wasm");

/// Builds and tests the release's plugins on the SDK that `binary` hands out. They go into `built/`.
fn build(release: &Release, binary: &str) -> Scratch {
    let scratch = Scratch::new();
    for name in PLUGINS {
        podloom_at(binary, ["plugin", "new", name]).current_dir(scratch.root()).run().ok();
        date_alike(&scratch.path(&format!("{name}/sdk")));
        let source = release.read(&format!("inputs/plugins/{name}.rs"));
        scratch.write(&format!("{name}/src/lib.rs"), source);
        // While the release is being recorded, the new project's manifest is the one to keep.
        if let Ok(manifest) = fs::read(release.path(&format!("plugins/{name}.toml"))) {
            scratch.write(&format!("{name}/Cargo.toml"), manifest);
        }
        let project = scratch.path(name);
        podloom_at(binary, ["plugin", "build", &project])
            .env("CARGO_TARGET_DIR", TARGET)
            .run()
            .ok();
        let mut test = Command::new("cargo");
        test.args(["test", "--lib"]).current_dir(&project).env("CARGO_TARGET_DIR", TARGET);
        mentions(&test.run().ok(), &["it_runs_natively ... ok"]);
        let component = fs::read(scratch.path(&format!("{name}/{name}.wasm"))).unwrap();
        scratch.write(&format!("built/{name}.wasm"), component);
    }
    scratch
}

fn edits(release: &Release, binary: &str, plugins: &str) -> Value {
    let files = "--context context.yaml -o json workloads.yaml nodes.yaml";
    let line = format!("mutate --plugin-dir {plugins} -p policies/sdk.yaml {files}");
    run(release, binary, &line).json()
}

pub fn record(release: &Release, binary: &str) {
    let scratch = build(release, binary);
    copy_folder(scratch.path("built"), release.path("plugins"));
    for name in PLUGINS {
        release.write(&format!("plugins/{name}.toml"), scratch.read(&format!("{name}/Cargo.toml")));
    }
    let edits = edits(release, binary, &release.path("plugins"));
    release.write("plugins/edits.json", in_lines(&edits));
}

#[track_caller]
fn assert_same_edits(release: &Release, plugins: &str) {
    let (old, new) = (release.json("plugins/edits.json"), edits(release, PODLOOM, plugins));
    release.assert_kept(differences("edits", &old, &new));
}

#[test]
fn released_components_make_the_same_edits() {
    for release in Release::all() {
        assert_same_edits(&release, &release.path("plugins"));
    }
}

#[test]
fn their_sources_build_on_todays_sdk_and_make_the_same_edits() {
    for release in Release::all() {
        assert_same_edits(&release, &build(&release, PODLOOM).path("built"));
    }
}
