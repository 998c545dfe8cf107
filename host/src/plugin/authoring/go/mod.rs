//! Builds Go projects with stock Go. That makes a core module for WASI preview 1, which becomes a component here.

mod sections;
mod snapshot;
mod wasi;

use std::path::Path;
use std::process::Command;

use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use super::external;
use crate::plugin::sandbox::Limits;
use crate::support::error::{Problem, Result};

const INSTALL: &str = "install Go 1.26 or later from https://go.dev/dl, or with `brew install go` or `snap install go --classic`";

fn compile(folder: &Path) -> Result<Vec<u8>> {
    let mut go = Command::new("go");
    go.current_dir(folder).envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    // Nothing of this machine or of the checkout gets in, so the build repeats.
    go.args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false"]);
    external::output_of(go.args(["-ldflags=-s -w -buildid=", "-o"]), INSTALL)
}

fn no_component(cause: impl std::fmt::Display) -> Problem {
    Problem::input(format!("what Go built cannot be made a component: {cause:#}")).hint(
        "a plugin can import nothing of its own, and `podloom plugin upgrade` restores the SDK",
    )
}

pub fn build(folder: &Path, limits: &Limits) -> Result<Vec<u8>> {
    let built = compile(folder)?;
    // The project's own WIT, which is the one that its copy of the SDK was made from.
    let mut wit = Resolve::default();
    let (package, _) = wit.push_dir(folder.join("sdk/wit")).map_err(no_component)?;
    let world = wit.select_world(&[package], None).map_err(no_component)?;
    let mut imported = wit.worlds[world].imports.keys().map(|key| wit.name_world_key(key));
    let diagnostics = imported.find(|name| name.contains("/diagnostics@")).unwrap_or_default();

    let module = sections::GoModule::parse(&built).map_err(no_component)?;
    let wasi = wasi::StandIn { functions: &module.wasi_imports, diagnostics: &diagnostics };
    let state = snapshot::take(&module, &wasi, limits.memory_bytes)?;
    let (mut started, mut adapter) = (module.resumed_from(&state), wasi.module(state.clock));
    let printing = format!("package local:wasi; world printing {{ import {diagnostics}; }}");
    let printing = wit.push_str("printing.wit", &printing).map_err(no_component)?;
    let printing = wit.select_world(&[printing], None).map_err(no_component)?;
    embed_component_metadata(&mut started, &wit, world, StringEncoding::UTF8)
        .and_then(|()| embed_component_metadata(&mut adapter, &wit, printing, StringEncoding::UTF8))
        .and_then(|()| ComponentEncoder::default().module(&started))
        .and_then(|encoder| encoder.adapter(wasi::MODULE, &adapter))
        .and_then(|mut encoder| encoder.encode())
        .map_err(no_component)
}
