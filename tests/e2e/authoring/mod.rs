//! Making, building and testing plugin projects, with the real toolchains.

mod examples;
mod go;
mod guide;
mod languages;
mod runner;
mod upgrade;

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use crate::support::*;

fn shell(scratch: &Scratch, folder: &str, script: &str) -> Output {
    let [python, node, go] = ["python", "typescript", "go"].map(|group| tool(group, ""));
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(scratch.path(folder));
    shell.env("PATH", format!("{}:{}:{}", node.display(), go.display(), path_with(&python)));
    // Go's telemetry is off in that folder. A project must need no download.
    shell.env("XDG_CONFIG_HOME", go.join("../config")).env("GOPROXY", "off");
    // Without the paths of temporary folders in it, its cache serves the next run too.
    shell.env("GOFLAGS", "-trimpath");
    // `npm install` finds all that it needs where xtask/tools left it.
    shell.env("npm_config_cache", node.join("../cache")).env("npm_config_offline", "true");
    shell.env("PODLOOM_CACHE_DIR", CACHE);
    shell.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/wasm")).run()
}

/// A folder with the packages that a TypeScript project below it needs.
fn with_packages() -> Scratch {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(tool("typescript", "../node_modules"), scratch.path("node_modules"))
        .unwrap();
    scratch
}

fn project(name: &str, flags: &str) -> Scratch {
    let scratch = with_packages();
    scratch.podloom(&format!("plugin new {name} {flags}")).run().ok();
    scratch
}

/// The folder with `wasi.wasm`, from a Python project as the first release made them, with the WIT and no SDK.
///
/// Python's builds do not repeat, so each would have to be compiled anew. One is kept until its source, the WIT,
/// its toolchain or podloom's code for building changes.
fn without_sdk() -> &'static str {
    static FOLDER: LazyLock<String> = LazyLock::new(|| {
        let source = include_str!("../../plugins/wasi_probe.py");
        let mut inputs = source.to_owned();
        for path in [
            repository("wit").into(),
            repository("host/src/plugin/authoring").into(),
            tool("python", "../.recipe"),
        ] {
            let entries = walkdir::WalkDir::new(path).sort_by_file_name();
            inputs.extend(
                entries.into_iter().flat_map(|entry| fs::read_to_string(entry.unwrap().path())),
            );
        }
        let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/without-sdk");
        if fs::read_to_string(format!("{folder}/inputs")).ok().as_ref() != Some(&inputs) {
            let scratch = Scratch::new();
            scratch.write("plugin.py", source);
            std::os::unix::fs::symlink(repository("wit/v1"), scratch.path("wit")).unwrap();
            shell(&scratch, "", "podloom plugin build").ok();
            fs::create_dir_all(folder).unwrap();
            fs::copy(scratch.path("wasi.wasm"), format!("{folder}/wasi.wasm")).unwrap();
            fs::write(format!("{folder}/inputs"), inputs).unwrap();
        }
        folder.to_owned()
    });
    &FOLDER
}

#[test]
fn cases_show_diffs_can_be_updated_and_fail_a_plugin_that_does_not_settle() {
    let scratch = Scratch::new();
    scratch.write("cases.yaml", "# mine\n- name: wrong\n  config: {act: none}\n  expect: {spec: {nodeSelector: {unruly: elsewhere}}}\n- name: new\n  config: {act: deny}\n");
    let test = |flags: &str| {
        scratch.podloom(&format!("plugin test --plugin {}/unruly.wasm {flags}", unruly())).run()
    };
    let failed = test("");
    assert_eq!(failed.code, 1);
    mentions(
        &failed.text(),
        &["FAILED  wrong", "-    unruly: elsewhere", "+    unruly: was-here", "0 passed, 2 failed"],
    );
    test("--update").ok();
    mentions(&scratch.read("cases.yaml"), &["# mine\n", "{unruly: was-here}", "    denied: \"not"]);
    test("").ok();

    scratch.write("cases.yaml", "- config: {act: count}\n");
    let restless = test("--update");
    assert_eq!(restless.code, 1);
    mentions(&restless.text(), &["a second run changes the result", "+    runs: xx"]);

    scratch.podloom("plugin new Bad_Name").run().fails(2, &["cannot name a plugin"]);
    fs::create_dir(scratch.path("taken")).unwrap();
    scratch.podloom("plugin new taken").run().fails(2, &["exists"]);
    scratch.podloom("plugin build").run().fails(2, &["podloom plugin new"]);
}

#[test]
fn wasi_offers_nothing_repeats_itself_and_passes_tracebacks_on() {
    let with_config = |config: &str| {
        let policy = chain(&format!("{{plugin: wasi, config: {config}}}"));
        let line = format!("mutate -v --plugin-dir {}", without_sdk());
        with_policy(&line, &policy, workload("Pod", "web", "{}").to_string())
    };
    let run = |act: &str| with_config(&format!("{{act: {act}}}"));
    let seen = run("look");
    assert_eq!(seen.ok(), run("look").ok());
    let notes = &seen.json()["metadata"]["annotations"];
    let expected = json!(["0.0", "3600", "{}", "FileNotFoundError", "PermissionError"]);
    assert_eq!(
        json!(["time", "slept", "environment", "file", "socket"].map(|key| &notes[key])),
        expected
    );
    assert_eq!(notes["random"].as_str().unwrap().len(), 16);
    mentions(&seen.stderr, &["a plugin printed", "the last words"]);
    assert!(seen.stderr.len() < 10_000, "{}", seen.stderr.len());
    let raised = run("raise");
    raised.fails(1, &["plugin `wasi` trapped", "Traceback", "ValueError: the author's own words"]);
    assert!(!raised.stderr.split_once("error:").unwrap().1.contains("panicked"));
    run("doze").fails(1, &["deadline"]);

    // Its schema requires `act`, although it can do without.
    with_config("{}").fails(2, &["its schema refuses the settings", "missing field `act`"]);
    let scratch = Scratch::new();
    scratch.write("cases.yaml", "- expect: {invalid: missing field `act`}");
    scratch.podloom(&format!("plugin test --plugin {}/wasi.wasm", without_sdk())).run().ok();
}
