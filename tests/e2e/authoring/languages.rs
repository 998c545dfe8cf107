//! The Python and TypeScript SDKs, and the scaffolds of all three languages.

use std::fs;

use super::{project, shell};
use crate::support::*;

/// Builds one of the probes in tests/plugins/sdk, and puts it through what both must do alike.
fn probe(language: &str, file: &str, source: &str, frames: &[&str]) {
    let scratch = project("probe", &format!("--lang {language}"));
    scratch.write(&format!("probe/{file}"), source);
    scratch.write("probe/cases.yaml", include_str!("../../plugins/sdk/cases.yaml"));
    mentions(&shell(&scratch, "probe", "podloom plugin test").ok(), &["11 passed, 0 failed"]);

    let run = |mutator: &str, flags: &str| {
        let line = format!("mutate --plugin-dir {} {flags}", scratch.path("probe"));
        let policy = chain(&format!("{{plugin: probe, {mutator}}}"));
        with_policy(&line, &policy, workload("Pod", "web", "{}").to_string())
    };
    let raised = run("config: {act: raise}", "");
    raised.fails(1, &["raised an exception", "the last words", "own words about raise"]);
    mentions(&raised.stderr, frames);
    for noise in ["panicked", "RUST_BACKTRACE", "component."] {
        assert!(!raised.stderr.contains(noise), "{}", raised.stderr);
    }
    run("config: {}", "").fails(2, &["config: plugin `probe`", "missing field `act`"]);
    // What is computed may complete the settings, and is held to the schema in its turn.
    let edited = run("computed: {act: \"'edit'\"}", "").json();
    assert_eq!(edited["spec"]["tolerations"][0]["key"], "a");
    run("config: {act: edit}, computed: {seconds: \"'soon'\"}", "")
        .fails(1, &["seconds", "is not of type \"integer\""]);

    // With the component of a moment ago still there.
    scratch.write(&format!("probe/{file}"), format!("{source}\n)("));
    shell(&scratch, "probe", "podloom plugin test").fails(2, &[file, "could not build"]);
}

#[test]
fn the_python_sdk_passes_the_shared_cases_and_shows_its_own_traceback() {
    let frames = ["File \"plugin.py\", line 33, in give_up", "raise ValueError(f\"the author's"];
    probe("python", "plugin.py", include_str!("../../plugins/sdk/probe.py"), &frames);
}

#[test]
fn the_typescript_sdk_passes_the_shared_cases_and_shows_its_own_traceback() {
    let frames = ["| RangeError: the", "at giveUp (plugin.ts:18)", "at mutate (plugin.ts:68)"];
    probe("typescript", "plugin.ts", include_str!("../../plugins/sdk/probe.ts"), &frames);
}

#[test]
fn a_node_plugin_starts_in_each_language() {
    for language in ["rust", "python", "javascript"] {
        let scratch = project("reserve", &format!("--lang {language} --world node"));
        if language == "javascript" {
            fs::rename(scratch.path("reserve/plugin.ts"), scratch.path("reserve/plugin.js"))
                .unwrap();
            let manifest = scratch.read("reserve/package.json").replace("plugin.ts", "plugin.js");
            scratch.write("reserve/package.json", manifest);
        }
        mentions(&shell(&scratch, "reserve", "podloom plugin test").ok(), &["3 passed, 0 failed"]);
        let mut mutate = scratch.podloom("mutate --plugin-dir reserve -p reserve/policy.yaml");
        let edited = mutate.feed(node("a", "{team: search}", "[]").to_string()).json();
        assert_eq!(
            edited["spec"]["taints"],
            yaml("[{key: dedicated, value: search, effect: NoSchedule}]")
        );
    }
}

#[test]
fn a_missing_toolchain_gets_the_command_that_installs_it() {
    let scratch = Scratch::new();
    let build = |language: &str| {
        scratch
            .podloom(&format!("plugin build {language}"))
            .env("PATH", scratch.root())
            .env_remove("RUSTC")
            .run()
    };
    for (language, words) in
        [("rust", "rustup target add"), ("python", "pip install"), ("typescript", "npm install")]
    {
        scratch.podloom(&format!("plugin new {language} --lang {language}")).run().ok();
        build(language).fails(2, &[words]);
    }
    fs::create_dir_all(scratch.path("typescript/node_modules/componentize-qjs")).unwrap();
    build("typescript").fails(2, &["cannot run node", "apt install nodejs"]);
}
