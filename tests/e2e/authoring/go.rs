//! What only the Go SDK has: its runtime in the sandbox, its start during the build, and `go test`.

use super::languages::{Probe, line_of};
use super::{project, shell};
use crate::support::*;

const SOURCE: &str = include_str!("../../plugins/sdk/probe.go");

const FIXTURE_TEST: &str = r#"package main

import (
	"testing"

	"podloom/podloomtest"
)

func TestFixtures(t *testing.T) {
	for _, act := range []string{"edit", "no-grant", "dance"} {
		t.Logf("%+v", podloomtest.Run(t, podloomtest.Fixture{Config: podloomtest.Object{"act": act}}))
	}
}

func TestWrong(t *testing.T) {
	podloomtest.Cases(t, "wrong.yaml")
}
"#;

#[test]
fn the_go_sdk_passes_the_shared_cases_in_the_sandbox_and_under_go_test() {
    let probe = Probe::build("go", "plugin.go", SOURCE);
    let frames = [
        format!("at main.giveUp (plugin.go:{})", line_of(SOURCE, "panic(\"the author's")),
        format!("at main.(*Probe).Mutate (plugin.go:{})", line_of(SOURCE, "p.misbehave(pod)")),
    ];
    let panicked = probe.run("config: {act: raise}", "");
    panicked.fails(1, &["the last words", "panic: the author's own words", &frames[0], &frames[1]]);
    assert!(!panicked.stderr.contains("runtime."), "{}", panicked.stderr);
    probe.points_at_refused_edits("SetRuntimeClass(");
    let in_loop =
        format!("deadline, in main.spin (plugin.go:{})", line_of(SOURCE, "for turns != 0"));
    probe.run("config: {act: loop}", "").fails(1, &[&in_loop, "the last words"]);
    probe.run("config: {act: hoard}", "").fails(
        1,
        &["memory cap of 64 MiB, in main.(*Probe).misbehave (plugin.go:", "the last words"],
    );
    probe.run("config: {act: wait, pause: soon}", "").fails(2, &["pause", "invalid duration"]);
    probe
        .run("config: {act: edit, sparePools: [{name: a, weight: 3000000000}]}", "")
        .fails(2, &["sparePools[0].weight", "does not fit the type int32"]);

    let waited = || probe.run("config: {act: wait}", "--reuse-memory 0");
    let first = waited();
    first.fails(1, &["Pod+Pod in 1970 after 1h0m0s, file: false, variables: 0"]);
    assert_eq!(first.stderr, waited().stderr);

    let mut large = workload("Pod", "web", "{}");
    for number in 0..8 {
        large["metadata"]["annotations"][format!("text-{number}")] =
            number.to_string().repeat(20_000).into();
    }
    probe
        .run_on(&large, "config: {act: churn}", "--plugin-timeout 60s")
        .fails(1, &["past the cap: true, collected: true"]);

    natively(&probe.scratch);
}

fn natively(scratch: &Scratch) {
    // A panic ends a test in Go, where it only fails a call in the sandbox.
    let cases = scratch.read("probe/cases.yaml");
    let cases: Vec<_> = cases.split("\n\n").filter(|case| !case.contains("raise-early")).collect();
    scratch.write("probe/cases.yaml", cases.join("\n\n"));
    scratch.write("probe/fixture_test.go", FIXTURE_TEST);
    scratch.write("probe/wrong.yaml", "- {name: too hopeful, config: {act: edit}, expect: {}}");
    let tested = shell(scratch, "probe", "go test -v");
    assert_eq!(tested.code, 1);
    mentions(
        &tested.text(),
        &[
            "--- PASS: TestCases (",
            "--- PASS: TestCases/what_was_read_can_be_handed_back",
            "--- PASS: TestFixtures",
            "tolerations:[map[effect:NoExecute key:a operator:Exists]]",
            &format!("grant `runtime-class`, at plugin.go:{}", line_of(SOURCE, "SetRuntimeClass(")),
            "\"dance\" is not one of",
            "--- FAIL: TestWrong/too_hopeful",
            "wrong.yaml:1",
            "+  tolerations:",
        ],
    );
}

#[test]
fn a_mistake_in_the_settings_stops_the_build_at_its_line() {
    let scratch = project("wrong", "--lang go");
    let source = scratch.read("wrong/plugin.go").replace("`json:\"label\" ", "`");
    scratch.write("wrong/plugin.go", &source);
    let place = format!("plugin.go:{}", line_of(&source, "podloom.Register"));
    shell(&scratch, "wrong", "podloom plugin build")
        .fails(2, &["init functions", "main.Settings.Label needs a json tag", &place]);
}
