//! The SDKs, each held to the same cases, and the scaffolds of all four languages.

use std::fs;

use super::{project, shell};
use crate::support::*;

const QUANTITIES: &str = include_str!("../../plugins/sdk/quantities.yaml");

pub fn line_of(source: &str, words: &str) -> usize {
    source.lines().position(|line| line.contains(words)).unwrap() + 1
}

fn all_passed(cases: &str) -> String {
    format!("\n{} passed, 0 failed", yaml(cases).as_array().unwrap().len())
}

/// One of the probes in tests/plugins/sdk, in the project `probe`.
pub struct Probe {
    pub scratch: Scratch,
    file: &'static str,
    source: &'static str,
}

impl Probe {
    /// Also puts it through what all must do alike.
    pub fn build(language: &str, file: &'static str, source: &'static str) -> Self {
        let scratch = project("probe", &format!("--lang {language}"));
        let cases = format!("{}\n{QUANTITIES}", include_str!("../../plugins/sdk/cases.yaml"));
        scratch.write(&format!("probe/{file}"), source);
        scratch.write("probe/cases.yaml", &cases);
        mentions(&shell(&scratch, "probe", "podloom plugin test").ok(), &[&all_passed(&cases)]);

        let probe = Self { scratch, file, source };
        probe.run("config: {}", "").fails(2, &["config: plugin `probe`", "missing field `act`"]);
        probe
            .run("config: {act: compute, b: lots}", "")
            .fails(2, &["config.b: ", "`lots` is not a quantity"]);
        // What is computed may complete the settings, and is held to the schema in its turn.
        let edited = probe.run("computed: {act: \"'edit'\"}", "").json();
        assert_eq!(edited["spec"]["tolerations"][0]["key"], "a");
        probe
            .run("config: {act: edit}, computed: {seconds: \"'soon'\"}", "")
            .fails(1, &["seconds", "is not of type \"integer\""]);

        // With the component of a moment ago still there.
        probe.scratch.write(&format!("probe/{file}"), format!("{source}\n)("));
        shell(&probe.scratch, "probe", "podloom plugin test").fails(2, &[file, "could not build"]);
        probe.scratch.write(&format!("probe/{file}"), source);
        probe
    }

    pub fn run_on(&self, object: &Value, mutator: &str, flags: &str) -> Output {
        let line = format!("mutate --plugin-dir {} {flags}", self.scratch.path("probe"));
        with_policy(&line, &chain(&format!("{{plugin: probe, {mutator}}}")), object.to_string())
    }

    pub fn run(&self, mutator: &str, flags: &str) -> Output {
        self.run_on(&workload("Pod", "web", "{}"), mutator, flags)
    }

    fn place(&self, words: &str) -> String {
        format!("{}:{}", self.file, line_of(self.source, words))
    }

    /// `ungranted` is the call that needs a grant which the probe lacks.
    pub fn points_at_refused_edits(&self, ungranted: &str) {
        let lacking =
            format!("grant `runtime-class`, at {}, after printing", self.place(ungranted));
        self.run("config: {act: no-grant}", "").fails(1, &[&lacking, "the last words"]);
        let refused = format!(", at {},", self.place("\"pool\", value"));
        self.run("config: {act: bad-label}", "").fails(1, &["not a valid label value", &refused]);
    }

    /// For Python and TypeScript. `in_loop` is on the line where an endless loop should be seen.
    fn shows_exceptions_and_loops(&self, frames: &[&str], in_loop: &str) {
        let raised = self.run("config: {act: raise}", "");
        raised.fails(1, &["raised an exception", "the last words", "own words about raise"]);
        mentions(&raised.stderr, frames);
        for noise in ["panicked", "RUST_BACKTRACE", "component."] {
            assert!(!raised.stderr.contains(noise), "{}", raised.stderr);
        }
        self.run("config: {act: misuse}", "").fails(1, &["TypeError: `value` must be"]);
        let seen = format!("deadline, last seen at {}, after printing", self.place(in_loop));
        self.run("config: {act: loop}", "").fails(1, &[&seen, "the last words"]);
    }
}

#[test]
fn the_python_sdk_passes_the_shared_cases_and_points_at_the_authors_lines() {
    let probe = Probe::build("python", "plugin.py", include_str!("../../plugins/sdk/probe.py"));
    let frame = format!(
        "File \"plugin.py\", line {}, in give_up",
        line_of(probe.source, "raise ValueError")
    );
    probe.shows_exceptions_and_loops(&[&frame, "raise ValueError(f\"the author's"], "turns += 1");
    probe.points_at_refused_edits("set_runtime_class(");
}

#[test]
fn the_typescript_sdk_passes_the_shared_cases_and_points_at_the_authors_lines() {
    let probe = Probe::build("typescript", "plugin.ts", include_str!("../../plugins/sdk/probe.ts"));
    let inner = format!("at giveUp ({})", probe.place("throw new RangeError"));
    let outer = format!("at mutate ({})", probe.place("misbehave(pod, values"));
    probe.shows_exceptions_and_loops(&["| RangeError: the", &inner, &outer], "while (turns)");
    probe.points_at_refused_edits("setRuntimeClass(");
}

#[test]
fn the_rust_sdk_passes_the_table_of_quantities_and_points_at_the_authors_lines() {
    let (scratch, source) = (Scratch::new(), include_str!("../../plugins/unruly/src/lib.rs"));
    let test = |cases: &str| {
        scratch.write("cases.yaml", cases);
        scratch.podloom(&format!("plugin test --plugin {}/unruly.wasm", unruly())).run()
    };
    mentions(&test(QUANTITIES).ok(), &[&all_passed(QUANTITIES)]);
    for (act, words, call) in [
        ("no-grant", "`runtime-class`, at", "set_runtime_class("),
        ("bad-label", "digit, at", "not a value"),
        ("loop", "deadline, last seen at", "was-here"),
    ] {
        let place = format!("{words} tests/plugins/unruly/src/lib.rs:{}\n", line_of(source, call));
        mentions(&test(&format!("- config: {{act: {act}}}")).text(), &[&place]);
    }
}

#[test]
fn a_node_plugin_starts_in_each_language() {
    for language in ["rust", "go", "python", "javascript"] {
        let scratch = project("reserve", &format!("--lang {language} --world node"));
        if language == "rust" {
            date_alike(&scratch.path("reserve/sdk"));
        } else if language == "go" {
            mentions(&shell(&scratch, "reserve", "go test").ok(), &["PASS"]);
        } else if language == "javascript" {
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
    for (language, words) in [
        ("rust", "rustup target add"),
        ("go", "https://go.dev/dl"),
        ("python", "pip install"),
        ("typescript", "npm install"),
    ] {
        scratch.podloom(&format!("plugin new {language} --lang {language}")).run().ok();
        build(language).fails(2, &[words]);
    }
    fs::create_dir_all(scratch.path("typescript/node_modules/componentize-qjs")).unwrap();
    build("typescript").fails(2, &["cannot run node", "apt install nodejs"]);
}
