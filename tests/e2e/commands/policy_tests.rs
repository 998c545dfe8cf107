//! `podloom test`.

use quick_xml::Reader;
use quick_xml::events::Event;

use crate::support::*;

fn class(name: &str, rules: &str) -> Value {
    let mutator = format!("{{plugin: runtime-class, config: {{name: {name}}}}}");
    policy(name, &format!("{{mutators: [{mutator}], {rules}}}"))
}

/// A folder with this policy, and these cases beside it.
fn folder(policy: &str, cases: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("a.yaml", policy);
    scratch.write("a.test.yaml", cases);
    scratch
}

#[test]
fn cases_cover_matching_order_denials_and_errors_across_policies() {
    let scratch = Scratch::new();
    scratch.write(
        "policies/late.yaml",
        class("late", "order: 200, exclude: {kinds: [Job]}").to_string(),
    );
    let early = class(
        "early",
        "denyNodeName: true, match: {kinds: [Deployment], namespaceSelector: {matchLabels: {tier: low}}}",
    );
    // Its name alone does not make it a test file.
    scratch.write("policies/early.test.yaml", early.to_string());
    scratch.write("inputs/web.json", workload("Deployment", "web", "{}").to_string());
    scratch.write(
        "policies/all.test.yaml",
        "policies: [.]
context: [{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {tier: low}}}]
cases:
  - {input: ../inputs/web.json, expect: {matched: [early, late], spec: {runtimeClassName: early}}}
  - {namespace: {labels: {tier: high}}, expect: {matched: [late], spec: {runtimeClassName: late}}}
  - {kind: Job, expect: {}}
  - {spec: {nodeName: a}, expect: {denied: bypasses the scheduler}}
  - {workload: {namespace: unknown}, expect: {error: namespace labels}}
  - {kind: Pod, metadata: {annotations: {kubernetes.io/config.mirror: a}}, expect: {leftAlone: mirror}}
",
    );
    mentions(&scratch.podloom("test policies/all.test.yaml").run().ok(), &["6 passed, 0 failed"]);
}

#[test]
fn a_wrong_case_shows_a_diff_and_an_update_keeps_the_rest_of_the_file() {
    let cases = "\u{feff}# mine\r\n- name: wrong\r\n  expect: {spec: {runtimeClassName: b}}\r\n\
        - name: too few\r\n  spec: {hostPID: true}\r\n  expect: {warnings: [hostPID]}\r\n";
    let scratch = folder(&class("a", "").to_string(), cases);
    let failed = scratch.podloom("test").run();
    assert_eq!((failed.code, scratch.read("a.test.yaml").as_str()), (1, cases));
    mentions(
        &failed.text(),
        &["FAILED  wrong", "-  runtimeClassName: b\n+  runtimeClassName: a", "0 passed, 2 failed"],
    );
    mentions(&scratch.podloom("test --update a.yaml").run().ok(), &["updated  wrong"]);
    let updated = cases
        .replace("Name: b", "Name: a")
        .replace("[hostPID]}", "[hostPID], spec: {runtimeClassName: a}}");
    assert_eq!(scratch.read("a.test.yaml"), updated);
    mentions(&scratch.podloom("test . a.test.yaml").run().ok(), &["ok  wrong", "2 passed"]);
}

#[test]
fn what_is_no_result_fails_and_is_never_written_down() {
    let restless = "{plugin: node-selector, config: {labels: {a: b}}}";
    let labels = policy("z", "mutators: [{plugin: metadata, config: {labels: {seen: once}}}]");
    let reader = policy(
        "a",
        &format!(
            "{{match: {{selector: {{matchLabels: {{seen: once}}}}}}, mutators: [{restless}]}}"
        ),
    );
    let cases = "- {}
- {kind: Deploymnet}
- {input: {apiVersion: v1, kind: Service, metadata: {name: web}}}
- {input: missing.yaml}
- {input: a.yaml}
- {input: {}, kind: Pod}
- {config: {}}
- {context: [{metadata: {name: pools}}]}
- {workload: {namespace: a}, namespace: {name: b}}
- {spec: {nodeSelector: 1}, metadata: {labels: {seen: once}}}
- {workload: {lables: {a: b}}}
- {namespace: {team: ml}}
- {spec: {hostname: a, toleration: []}}
";
    let scratch = folder(&list([reader, labels]), cases);
    let output = scratch.podloom("test --update").run();
    assert_eq!((output.code, scratch.read("a.test.yaml").as_str()), (1, cases));
    mentions(
        &output.text(),
        &[
            "a second run changes the result",
            "did you mean `Deployment`",
            "no policy here can edit",
            "missing.yaml",
            "one object, and holds 2",
            "`input` is a whole object",
            "`config` is for",
            "`pools` in `context` needs",
            "describes `b`",
            "has the wrong type",
            "`workload` has no field `lables`; did you mean `labels`?",
            "`namespace` has no field `team`; the usual ones are name",
            "`spec` has no field `toleration`; did you mean `tolerations`?",
            "0 passed, 13 failed",
        ],
    );
}

#[test]
fn a_bad_file_is_an_error_with_its_line_and_no_other_is_updated() {
    let scratch = folder(&class("a", "").to_string(), "- {}\n");
    for (cases, words) in [
        (
            "policies: [a.yaml]\ncases:\n  - name: a\n    expct: {}\n",
            "b.test.yaml:4: expct: unknown field",
        ),
        ("polices: [a.yaml]\n", "unknown field `polices`"),
        ("cases: []\n", "a list of cases"),
        ("- {}\n", "no policy is named"),
        ("{policies: [c.yaml], cases: [{}]}", "c.yaml"),
    ] {
        scratch.write("b.test.yaml", cases);
        scratch.podloom("test --update").run().fails(2, &[words]);
        assert_eq!(scratch.read("a.test.yaml"), "- {}\n");
    }
    std::fs::remove_file(scratch.path("b.test.yaml")).unwrap();
    std::fs::remove_file(scratch.path("a.test.yaml")).unwrap();
    scratch.podloom("test").run().fails(2, &["no test file", "NAME.test.yaml"]);
}

#[test]
fn a_pod_reads_its_owner_from_the_context_and_an_unlisted_object_does_not_exist() {
    let rules = "lookups: {a: {kind: ConfigMap, name: a}}, match: {when: \"lookups.a == null && 'team' in workload.metadata.labels\"}";
    let cases = "- kind: Pod
  metadata: {ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]}
  context: [{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, labels: {team: a}}}]
  expect: {spec: {runtimeClassName: a}}
";
    folder(&class("a", rules).to_string(), cases).podloom("test").run().ok();
}

#[test]
fn a_case_that_lacks_its_namespace_is_told_how_to_give_it() {
    let rules = class("a", "match: {namespaceSelector: {matchLabels: {tier: low}}}");
    let output = folder(&rules.to_string(), "- {expect: {}}").podloom("test").run();
    mentions(&output.text(), &["`namespace: {labels: {}}`", "0 passed, 1 failed"]);
}

#[test]
fn a_node_policy_has_cases_too() {
    let mut gate = policy(
        "gate",
        "mutators: [{plugin: node-gate, config: {taint: 'wait:NoSchedule', prerequisites: {conditions: [Ready]}}}]",
    );
    gate["kind"] = "NodePolicy".into();
    let cases = "- spec: {taints: [{key: wait, effect: NoSchedule}]}
  status: {conditions: [{type: Ready, status: 'True'}]}
";
    let scratch = folder(&gate.to_string(), cases);
    scratch.podloom("test --update").run().ok();
    assert_eq!(yaml(&scratch.read("a.test.yaml"))[0]["expect"]["spec"], json!({"taints": null}));
}

#[test]
fn junit_has_every_case_and_keeps_text_as_text() {
    let name = "</testcase> & \"it\" ]]> \u{1b}[2J\u{ffff}";
    let cases = json!([
        {"name": name, "expect": {"denied": "<script>"}},
        {"name": "good", "expect": {"spec": {"runtimeClassName": "a"}}},
        {"name": "broken", "kind": "<b>"},
    ]);
    let scratch =
        folder(&class("a", "").to_string(), &cases.to_string().replace('\u{ffff}', "\\uffff"));
    assert_eq!(scratch.podloom("test --junit out.xml").env("CLICOLOR_FORCE", "1").run().code, 1);
    let xml = scratch.read("out.xml");
    let (mut reader, mut elements) = (Reader::from_str(&xml), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(element) | Event::Empty(element) => elements.push(element),
            Event::Eof => break,
            _ => {}
        }
    }
    assert_eq!(elements.len(), 7, "{xml}");
    mentions(
        &xml,
        &[
            r#"<testsuite name="a.test.yaml" tests="3" failures="1" errors="1">"#,
            "name=\"&lt;/testcase&gt; &amp; &quot;it&quot; ]]&gt; \\u{1b}[2J\u{fffd}\"",
            "\n-denied: &quot;&lt;script&gt;&quot;\n",
            "<error message=\"`&lt;b&gt;` is not",
        ],
    );
}
