//! What `plugin test` and `podloom test` share, and plugin files that are compressed or stale.

use std::fs;
use std::io::Write;
use std::time::{Duration, SystemTime};

use flate2::write::GzEncoder;

use crate::support::*;

fn bundled(name: &str) -> Vec<u8> {
    fs::read(repository(&format!("host/bundled/{name}.wasm"))).unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The same cases for each command, which runs them with these flags.
fn both(scratch: &Scratch, cases: &[&str], flags: &str) -> [Output; 2] {
    let listed = |config: &str| {
        cases.iter().map(|case| format!("- {{{config}{case}}}\n")).collect::<String>()
    };
    scratch.write("cases.yaml", listed("config: {name: gvisor}, "));
    scratch.write("policy.test.yaml", listed(""));
    scratch.write("policy.yaml", chain("{plugin: runtime-class, config: {name: gvisor}}"));
    ["plugin test --plugin runtime-class", "test"]
        .map(|command| scratch.podloom(&format!("{command} {flags}")).run())
}

#[test]
fn both_commands_filter_by_name_and_write_junit() {
    let scratch = Scratch::new();
    let cases =
        ["name: right, expect: {spec: {runtimeClassName: gvisor}}", "name: wrong, expect: {}"];
    for output in both(&scratch, &cases, "--filter igh") {
        assert_eq!(output.ok(), "ok  right\n1 passed, 0 failed\n");
    }
    for output in both(&scratch, &cases, "--filter nothing") {
        output.fails(2, &["no case has `nothing` in its name"]);
    }
    let failed = scratch.podloom("plugin test --plugin runtime-class --junit out.xml").run();
    assert_eq!(failed.code, 1);
    mentions(
        &scratch.read("out.xml"),
        &[r#"tests="2" failures="1""#, r#"name="wrong""#, "runtimeClassName"],
    );

    both(&scratch, &["name: one", "name: two"], "--filter two --update")
        .iter()
        .for_each(|run| _ = run.ok());
    for file in ["cases.yaml", "policy.test.yaml"] {
        assert_eq!(scratch.read(file).matches("expect").count(), 1);
    }
}

#[test]
fn both_commands_fail_a_case_with_a_key_that_no_pod_or_node_has() {
    let scratch = Scratch::new();
    for (keys, words) in [
        ("spec: {replicas: 3}", "`spec` has no field `replicas`; write it beside `spec`"),
        ("spec: {template: {spec: {}}}", "`spec` has no field `template`; it is the pod's spec"),
        ("spec: {toleration: []}", "did you mean `tolerations`?"),
        ("metadata: {label: {a: b}}", "did you mean `labels`?"),
        ("kind: Node, spec: {tolerations: []}", "it is a node's spec"),
    ] {
        for output in both(
            &scratch,
            &[&format!("{keys}, expect: {{spec: {{runtimeClassName: gvisor}}}}")],
            "",
        ) {
            assert_eq!(output.code, 1);
            mentions(&output.text(), &[words]);
        }
    }
    let rare = "spec: {serviceAccountName: a, hostUsers: false}, expect: {spec: {runtimeClassName: gvisor}}";
    both(&scratch, &[rare], "").iter().for_each(|run| _ = run.ok());
}

#[test]
fn a_policy_test_refuses_a_plugin_that_is_older_than_its_source() {
    let scratch = Scratch::new();
    scratch.podloom("plugin new own --lang go").run().ok();
    scratch.write("policy.test.yaml", "- expect: {spec: {runtimeClassName: gvisor}}");
    let test = |plugin: &str| {
        scratch.write(
            "policy.yaml",
            chain(&format!("{{plugin: {plugin}, config: {{name: gvisor}}}}")),
        );
        scratch.podloom("test policy.yaml --plugin-dir own").run()
    };
    let save_later = |file: &str| {
        let later = SystemTime::now() + Duration::from_secs(60);
        fs::File::open(scratch.path(file)).unwrap().set_modified(later).unwrap();
    };
    scratch.write("own/own.wasm", bundled("runtime-class"));
    scratch.write("own/from-elsewhere.wasm", bundled("runtime-class"));
    ["own/cases.yaml", "own/plugin_test.go", "own/README.md"].into_iter().for_each(save_later);
    test("own").ok();
    save_later("own/plugin.go");
    test("own")
        .fails(2, &["own.wasm is older than its source", "plugin.go", "podloom plugin build"]);
    test("from-elsewhere").ok();
}

#[test]
fn a_compressed_plugin_loads_within_the_size_limit() {
    let (scratch, component) = (Scratch::new(), bundled("runtime-class"));
    let packed = gzip(&component);
    scratch.write("packed.wasm.gz", &packed);
    let inspect = |line: &str| scratch.podloom(&format!("plugin inspect {line}")).run();
    let described = inspect("packed --plugin-dir . -o json").json();
    assert_eq!(described["digest"], inspect("runtime-class -o json").json()["digest"]);
    mentions(&scratch.podloom("plugin list --plugin-dir .").run().ok(), &["./packed.wasm.gz"]);

    inspect(&format!("packed.wasm.gz --max-plugin-size {}", component.len())).ok();
    inspect(&format!("packed.wasm.gz --max-plugin-size {}", component.len() - 1))
        .fails(2, &["larger than the limit", "--max-plugin-size"]);
    scratch.write("cut.wasm.gz", &packed[..packed.len() - 9]);
    inspect("cut.wasm.gz").fails(2, &["cannot read the plugin cut.wasm.gz"]);
    scratch.write("twice.wasm.gz", gzip(&packed));
    inspect("twice.wasm.gz").fails(2, &["not WebAssembly"]);

    scratch.write("packed.wasm", bundled("tolerations"));
    assert_eq!(inspect("packed --plugin-dir . -o json").json()["name"], "tolerations");
}

#[test]
fn inspect_shows_the_version_of_the_contract() {
    let old = repository("tests/plugins/released/tolerations-wit-1.0.0.wasm");
    mentions(&podloom(["plugin", "inspect", &old]).run().ok(), &["wit:     1.0.0"]);
    assert_eq!(podloom(["plugin", "inspect", &old, "-o", "json"]).run().json()["wit"], "1.0.0");
}
