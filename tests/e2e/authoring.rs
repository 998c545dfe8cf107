//! The author's guide, followed in a temporary folder.

use std::fs;
use std::process::Command;

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

/// Runs the shell block that follows a heading of the guide, and returns what it printed.
fn follow(scratch: &Scratch, heading: &str) -> String {
    let guide = fs::read_to_string(repository("docs/writing-plugins.md")).unwrap();
    let block = guide
        .split_once(heading)
        .unwrap()
        .1
        .split_once("```sh\n")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0;
    shell(scratch, "", block).ok()
}

fn shell(scratch: &Scratch, folder: &str, script: &str) -> Output {
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", script])
        .current_dir(scratch.path(folder))
        .env("PATH", path_with(&tool("python", "")));
    shell.env("PODLOOM_CACHE_DIR", CACHE);
    shell.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/wasm")).run()
}

#[test]
fn the_guide_leads_to_a_plugin_in_a_running_operator_in_both_languages() {
    let scratch = Scratch::new();
    mentions(&follow(&scratch, "## Rust"), &["4 passed, 0 failed"]);
    mentions(&follow(&scratch, "## Python"), &["4 passed, 0 failed"]);
    assert!(fs::metadata(scratch.path("team-pool/team-pool.wasm")).unwrap().len() < 150_000);
    assert!(scratch.read("team-pool/src/lib.rs").lines().count() < 40);

    let cluster = Cluster::start();
    fs::create_dir(cluster.scratch.path("plugins")).unwrap();
    let operator = Operator::install(&cluster, "--set plugins.configMap=podloom-plugins");
    for name in ["team-pool", "py-pool"] {
        cluster.scratch.write(
            &format!("plugins/{name}.wasm"),
            fs::read(scratch.path(&format!("{name}/{name}.wasm"))).unwrap(),
        );
        operator.enforce(yaml(&scratch.read(&format!("{name}/policy.yaml"))));
        let mut web = workload("Deployment", name, "{}");
        web["spec"]["template"]["metadata"]["labels"]["team"] = "search".into();
        let stored = cluster.write("POST", "deployments", &web);
        assert_eq!(pod_spec(&stored)["nodeSelector"], json!({"pool": "search"}));
        mentions(&stored["metadata"]["annotations"].to_string(), &[name]);
        cluster.kubectl(&format!("delete schedulingpolicy {name}")).run().ok();
    }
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
    let scratch = Scratch::new();
    scratch.podloom("plugin new wasi --lang python").run().ok();
    scratch.write("wasi/plugin.py", include_str!("../plugins/wasi_probe.py"));
    shell(&scratch, "wasi", "podloom plugin build").ok();
    let run = |act: &str| {
        let policy = chain(&format!("{{plugin: wasi, config: {{act: {act}}}}}"));
        with_policy(
            &format!("mutate -v --plugin-dir {}", scratch.path("wasi")),
            &policy,
            workload("Pod", "web", "{}").to_string(),
        )
    };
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
    run("raise")
        .fails(1, &["plugin `wasi` trapped", "Traceback", "ValueError: the author's own words"]);
    run("doze").fails(1, &["deadline"]);
}
