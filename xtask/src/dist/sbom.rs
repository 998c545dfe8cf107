//! The software bill of materials, in CycloneDX: the crates in the binaries and their bundled plugins, and the
//! libraries in the image.

use std::collections::BTreeSet;
use std::process::Stdio;

use serde_json::{Value, json};

use super::binary::Binary;
use crate::archive::sha256;
use crate::{VERSION, bundle, command, finish};

/// A line for each crate that is linked into the packages, such as `hex v0.4.3|MIT OR Apache-2.0`.
fn linked(packages: &[String], targets: &[String]) -> Result<String, String> {
    let mut tree = command("cargo");
    tree.args([
        "tree",
        "--locked",
        "--edges=normal,no-proc-macro",
        "--prefix=none",
        "--format={p}|{l}|",
    ]);
    tree.args(packages.iter().map(|name| format!("--package={name}")));
    finish(tree.args(targets.iter().map(|name| format!("--target={name}"))).stdout(Stdio::piped()))
}

/// The name, the version and the licence. A crate of the workspace has its folder after its version.
fn parts(line: &str) -> Option<(&str, &str, &str)> {
    let (mut package, licence) =
        line.rsplit_once('|')?.0.rsplit_once('|').map(|(p, l)| (p.split(' '), l))?;
    Some((package.next()?, package.next()?.strip_prefix('v')?, licence))
}

fn component(kind: &str, (name, version, licence): (&str, &str, &str)) -> Value {
    let mut component = json!({"type": kind, "name": name, "version": version, "purl": format!("pkg:cargo/{name}@{}", version.replace('+', "%2B"))});
    if !licence.is_empty() {
        // Older crates write a slash where SPDX has OR.
        component["licenses"] =
            json!([{"expression": licence.replace(" / ", "/").replace('/', " OR ")}]);
    }
    component
}

pub fn document(binaries: &[Binary]) -> Result<Value, String> {
    let targets: Vec<_> = binaries.iter().map(Binary::rust_target).collect();
    let plugins = bundle::names().map_err(|error| error.to_string())?;
    let lines = linked(&["podloom".to_owned()], &targets)?
        + &linked(&plugins, &["wasm32-unknown-unknown".to_owned()])?;
    let crates: BTreeSet<_> =
        lines.lines().filter_map(parts).filter(|(name, ..)| *name != "podloom").collect();
    let mut components: Vec<_> = crates.into_iter().map(|one| component("library", one)).collect();
    for executable in binaries.iter().filter_map(Binary::linux) {
        for (path, contents) in executable.libraries()? {
            components.push(json!({
                "type": "file", "name": format!("/{path}"),
                "description": format!("In the image for {}", executable.architecture),
                "hashes": [{"alg": "SHA-256", "content": sha256(&contents)}],
            }));
        }
    }
    Ok(json!({
        "bomFormat": "CycloneDX", "specVersion": "1.5", "version": 1,
        "metadata": {"component": component("application", ("podloom", VERSION, env!("CARGO_PKG_LICENSE")))},
        "components": components,
    }))
}
