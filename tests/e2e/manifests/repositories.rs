//! Folders as repositories really have them, with charts, data and many workloads that are alike.

use crate::support::*;

const TEMPLATE: &str = "{{- if .Values.on }}\napiVersion: v1\nkind: Pod\n{{- end }}\n";

fn repository_with(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("policy.yaml", chain(THREE_EDITS));
    scratch.write("repo/apps/web.json", workload("Deployment", "web", "{}").to_string());
    for (name, text) in files {
        scratch.write(&format!("repo/{name}"), text);
    }
    scratch
}

#[test]
fn charts_and_data_are_passed_over_with_one_note_unless_they_are_named() {
    let files = [
        ("chart/Chart.yaml", "apiVersion: v2\nname: a\n"),
        ("chart/values.yaml", "workload:\n  kind: Deployment\n"),
        ("chart/templates/deep/pod.yaml", TEMPLATE),
        ("data/list.json", r#"[{"kind": "fruit"}, 2]"#),
        ("data/settings.json", "{\n  // A comment.\n  \"a\": 1,\n}"),
        ("data/playbook.yml", "- hosts: {{ group }}\n"),
    ];
    let scratch = repository_with(&files);
    let run = scratch.podloom("mutate -p policy.yaml repo").run();
    assert_eq!(pod_spec(&run.json())["runtimeClassName"], "gvisor");
    assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
    mentions(&run.stderr, &["note: passed over", "repo/chart/Chart.yaml and 5 more files"]);
    mentions(
        &scratch.podloom("mutate -v -p policy.yaml repo").run().stderr,
        &files.map(|file| file.0),
    );
    let named = scratch.podloom("mutate -p policy.yaml repo/chart/templates/deep/pod.yaml").run();
    named.fails(2, &["helm template"]);
}

#[test]
fn data_in_another_encoding_is_passed_over_and_such_a_manifest_is_not() {
    let latin1 = |text: &str| Vec::from_iter(text.chars().map(|letter| letter as u8));
    let unmarked_utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for encode in [latin1, unmarked_utf16] {
        let scratch = repository_with(&[]);
        scratch.write("repo/words.yaml", encode("greeting: grüß dich\n"));
        let run = scratch.podloom("mutate -p policy.yaml repo").run();
        assert_eq!(pod_spec(&run.json())["runtimeClassName"], "gvisor");
        mentions(&run.stderr, &["note: passed over", "repo/words.yaml"]);

        scratch.write("repo/pod.yaml", encode("# grüß dich\napiVersion: v1\nkind: Pod\n"));
        let run = scratch.podloom("mutate -p policy.yaml repo").run();
        run.fails(2, &["repo/pod.yaml:1", "save the file as UTF-8"]);
    }
}

#[test]
fn a_broken_manifest_is_an_error_until_it_is_excluded() {
    for broken in [TEMPLATE, "  kind: Pod\n spec: [", "- {apiVersion: v1, kind: Pod}\n"] {
        let scratch = repository_with(&[("old/templates/pod.yaml", broken)]);
        let run = |flags: &str| scratch.podloom(&format!("diff -p policy.yaml repo {flags}")).run();
        // `repo` is the folder that was given, and `temp` is no whole name.
        for flags in ["", "--exclude repo", "--exclude temp"] {
            run(flags).fails(2, &["repo/old/templates/pod.yaml"]);
        }
        for pattern in ["old", "old/templates/", "./repo/old", "*.yaml"] {
            mentions(&run(&format!("--exclude {pattern}")).ok(), &["gvisor"]);
        }
    }
}

#[test]
fn a_repeated_warning_is_given_once_and_explain_lists_every_place_and_every_warning() {
    let custom = |kind: &str, number: usize| {
        let mut object = workload("Deployment", &format!("n{number}"), "{}");
        (object["apiVersion"], object["kind"]) = ("a.io/v1".into(), kind.into());
        object
    };
    let stderr = |verb: &str, input: &str| with_policy(verb, &chain(THREE_EDITS), input).stderr;
    let alike = list((0..32).map(|number| custom("Alike", number)));
    let grouped = stderr("mutate", &alike);
    assert_eq!((grouped.matches("warning:").count(), grouped.lines().count()), (1, 5), "{grouped}");
    mentions(&grouped, &["Alike n0: left as it is", "Alike n3", "and 28 more; `podloom explain`"]);
    assert_eq!(stderr("explain", &alike).matches("Alike n").count(), 32);

    let different = list((0..60).map(|number| custom(&format!("Kind{number}"), number)));
    mentions(&stderr("mutate", &different), &["and 10 more warnings"]);
    assert_eq!(stderr("explain", &different).matches("warning:").count(), 60);
}

#[test]
fn a_json_stream_becomes_one_list_when_json_is_asked_for() {
    let stream = ["a", "b"].map(|name| workload("Pod", name, "{}").to_string()).join("\n");
    let converted = with_policy("mutate -o json", &chain(THREE_EDITS), &stream).json();
    assert_eq!(converted["kind"], "List");
    assert_eq!(pod_spec(&converted["items"][1])["runtimeClassName"], "gvisor");
}

#[test]
fn a_pod_that_its_runtime_class_puts_on_windows_gets_no_other_os() {
    let class = yaml(
        "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: win}, handler: runhcs, \
         scheduling: {nodeSelector: {kubernetes.io/os: windows}}}",
    );
    let pods = ["{runtimeClassName: win}", "{}"].map(|spec| workload("Deployment", "a", spec));
    let mutators = "{plugin: node-selector, config: {labels: {kubernetes.io/os: linux}}}";
    let items = with_policy("mutate", &chain(mutators), list(pods.into_iter().chain([class])))
        .json()["items"]
        .take();
    assert_eq!(pod_spec(&items[0])["nodeSelector"], Value::Null);
    assert_eq!(pod_spec(&items[1])["nodeSelector"]["kubernetes.io/os"], "linux");
}

#[test]
fn help_shows_plugin_flags_only_where_they_apply() {
    let help = |line: &str| podloom(line.split_whitespace().chain(["--help"])).run().ok();
    let shown = ["", "status", "plugin", "plugin push", "mutate"].map(help).map(|text| {
        ["Example", "--plain-http", "--plugin-timeout"].map(|word| text.contains(word))
    });
    let none = [true, false, false];
    assert_eq!(shown, [none, none, none, [true, true, false], [true; 3]]);
}
