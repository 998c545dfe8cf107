//! The plugins in examples/plugins, built as their README says.

use std::fs;

use super::{shell, with_packages};
use crate::support::*;

/// A copy of an example's own files, with the SDK added.
fn checkout(name: &str) -> Scratch {
    let scratch = with_packages();
    let folder = repository(&format!("examples/plugins/{name}"));
    let is_own = |entry: &walkdir::DirEntry| {
        !["sdk", "target", "node_modules"].iter().any(|made| entry.file_name() == *made)
    };
    for entry in walkdir::WalkDir::new(&folder).into_iter().filter_entry(is_own) {
        let path = entry.unwrap().into_path();
        if let Ok(text) = fs::read_to_string(&path) {
            scratch
                .write(&format!("{name}/{}", path.strip_prefix(&folder).unwrap().display()), text);
        }
    }
    scratch.podloom(&format!("plugin build {name}")).run().fails(2, &["podloom plugin upgrade"]);
    scratch.podloom(&format!("plugin upgrade {name}")).run().ok();
    date_alike(&scratch.path(&format!("{name}/sdk")));
    scratch
}

/// The second build is in another folder. Its component is then in the cache, so it is not compiled again.
fn passes_and_repeats(name: &str, script: &str) -> String {
    let (first, second) = (checkout(name), checkout(name));
    let tested = shell(&first, name, script).ok();
    shell(&second, name, "podloom plugin build").ok();
    let [first, second] = [first, second]
        .map(|scratch| fs::read(scratch.path(&format!("{name}/{name}.wasm"))).unwrap());
    assert!(first == second, "two builds of {name} differ");
    tested
}

#[test]
fn the_one_in_go_passes_and_its_build_repeats() {
    let tested = passes_and_repeats("shuffle-shard", "podloom plugin test; go test");
    mentions(&tested, &["3 passed, 0 failed", "PASS"]);
}

#[test]
fn the_one_in_typescript_passes_and_its_build_repeats() {
    mentions(&passes_and_repeats("legacy-labels", "podloom plugin test"), &["3 passed, 0 failed"]);
}

#[test]
fn the_one_in_rust_passes() {
    let tested = shell(&checkout("split-budget"), "split-budget", "podloom plugin test");
    mentions(&tested.ok(), &["4 passed, 0 failed"]);
}
