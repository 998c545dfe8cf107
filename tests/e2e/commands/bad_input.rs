//! Each refusal names its place, its cause and a next step, and prints no data.

use crate::support::*;

const HEAD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\n";

#[test]
fn a_policy_error_reads_in_full() {
    let policy = "apiVersion: podloom.dev/v1alpha1\nkind: SchedulingPolicy\nmetadata: {name: p}\nspec:\n  mutators:\n  - plugin: runtime-class\n    config:\n      nmae: a\n";
    let expected = "error: policy.yaml:8: policy `p`: spec.mutators[0].config.nmae: plugin `runtime-class`: unknown key `nmae`\n  hint: did you mean `name`?\n";
    assert_eq!(with_policy("mutate", policy, "").stderr, expected);
}

#[test]
fn bad_policies_are_refused() {
    for (spec, words) in [
        ("{mutator: []}", &["spec.mutator", "did you mean `mutators`"][..]),
        ("{mode: audit}", &["spec.mode", "did you mean `Audit`"]),
        ("{order: first}", &["spec.order", "expected i32"]),
        ("{match: {kinds: [Deploymnet]}}", &["spec.match.kinds[0]", "did you mean `Deployment`"]),
        ("{match: {namespaces: [Prod]}}", &["can match no namespace"]),
        (
            "{match: {selector: {matchExpressions: [{key: a, operator: in, values: [b]}]}}}",
            &["did you mean `In`"],
        ),
        ("{rollout: {maxInFlight: 0}}", &["maxInFlight", "at least 1"]),
        (
            "{workloads: [{group: a.io, kind: A, templatePaths: [/spec/template]}]}",
            &["spec.workloads[0]", "not a path"],
        ),
        (
            "{exclude: [{kinds: [Job]}]}",
            &["spec.exclude: expected a mapping, found a list", "no `-`"],
        ),
        ("{mutators: [{plugin: toleration}]}", &["did you mean `tolerations`"]),
        (
            "{mutators: [{plugin: tolerations, grants: [toleration]}]}",
            &["no grant `toleration`", "did you mean"],
        ),
        (
            "{mutators: [{plugin: runtime-class}]}",
            &["missing field `name`", "podloom plugin inspect runtime-class"],
        ),
        (
            "{mutators: [{plugin: node-selector, config: {labels: {ssd: true}}}]}",
            &["config.labels.ssd", "put it in quotes"],
        ),
        ("{mutators: [{plugin: 'oci://plugin:1'}]}", &["names no registry"]),
    ] {
        with_policy("mutate", &policy("p", spec).to_string(), "").fails(2, words);
    }
    with_policy("mutate", &workload("Pod", "a", "{}").to_string(), "")
        .fails(2, &["`Pod` is not a kind of policy"]);
    with_policy("mutate", "# nothing\n", "").fails(2, &["no policy in this file"]);
    with_policy("mutate", &[chain(""), chain("")].join("\n"), "")
        .fails(2, &["policy.yaml:2", "already a policy `test`"]);
}

#[test]
fn bad_manifests_are_refused_with_their_line() {
    let budget = "{plugin: pod-resources}";
    for (rest, words) in [
        ("spec:\n  a: [\n", &["<stdin>:5", "not valid YAML"][..]),
        (
            "spec:\n  tolerations: none\n",
            &["<stdin>:5: Pod web", "spec.tolerations: expected a list"],
        ),
        (
            "spec:\n  containers:\n  - resources:\n      limits: {cpu: 1gi}\n",
            &["<stdin>:7", "containers[0].resources.limits.cpu", "`1gi`"],
        ),
        ("spec: []\n", &["expected a pod template"]),
        (
            "spec:\n  nodeSelector: {a: b}\n  nodeSelector: {c: d}\n",
            &["<stdin>:6", "`nodeSelector` is written twice"],
        ),
        (
            "x: &x {nodeSelector: {a: b}}\nspec:\n  nodeSelector: {c: d}\n  <<: *x\n",
            &["<stdin>:7", "move `<<` to the top"],
        ),
        ("spec: {}\n...\nkind: Pod\n", &["<stdin>:6", "silently drops"]),
        ("spec: {}\n--- {kind: Pod}\n", &["<stdin>:5", "text after `---`"]),
        ("spec: {}\n---\n[a]\n", &["<stdin>:6", "not a Kubernetes object"]),
        (
            "spec: {}\n---\n{kind: List, items: [{kind: List, items: []}]}\n",
            &["a List inside a List"],
        ),
        ("spec: {{ .Values.spec }}\n", &["<stdin>:4", "render it first"]),
        ("spec:\n  a:\u{a0}b\n  c: d\n", &["<stdin>:6", "no-break space"]),
        ("spec:\n\ta: b\n", &["indent with spaces"]),
        ("spec: {}\n```\n", &["Markdown fence"]),
        ("spec: &a [*a]\n", &["an alias inside"]),
        ("spec: \0\n", &["<stdin>:4", "UTF-16 with no BOM"]),
    ] {
        for line in ["mutate", "mutate -o json"] {
            with_policy(line, &chain(&format!("{THREE_EDITS}, {budget}")), [HEAD, rest].concat())
                .fails(2, words);
        }
    }
    with_policy("mutate", &chain(""), b"a: b\nc: caf\xe9\n")
        .fails(2, &["<stdin>:2", "save the file as UTF-8"]);
    with_policy("mutate missing.yaml", &chain(""), "").fails(2, &["cannot read missing.yaml"]);
    // Off the edited path, a repeated key is not podloom's business.
    with_policy(
        "mutate",
        &chain(THREE_EDITS),
        [HEAD, "spec:\n  hostPID: true\n  hostPID: false\n"].concat(),
    )
    .ok();
}

#[test]
fn each_limit_holds_just_past_its_value() {
    let scratch = Scratch::new();
    scratch.write("policy.yaml", chain(""));
    let run = |text: String| {
        scratch.podloom_capped(&["-v 4000000", "-t 60"], "mutate -p policy.yaml").feed(text)
    };
    for open in ["a: ", "{\"a\": "] {
        let nested = |depth: usize| {
            format!(
                "{open}{}{}{}",
                "[".repeat(depth),
                "]".repeat(depth),
                if open == "a: " { "" } else { "}" }
            )
        };
        run(nested(100)).ok();
        run(nested(101)).fails(2, &["limit of 100 levels"]);
    }
    let levels =
        (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(",")));
    run(format!("a0: &a0 x\n{}", levels.collect::<String>()))
        .fails(2, &["aliases expand past the limit"]);
    // With too little memory to build them.
    for text in [
        format!("{{\"a\": [{}0]}}", "0,".repeat(3_999_997)),
        format!("a: [{}0]", "0,".repeat(3_999_997)),
    ] {
        let refused = scratch.podloom_capped(&["-d 200000"], "mutate -p policy.yaml").feed(text);
        refused.fails(2, &["limit of 4000000 values"]);
    }
    let tolerations = |count| {
        format!("{{\"kind\": \"Pod\", \"spec\": {{\"tolerations\": [{}0]}}}}", "0,".repeat(count))
    };
    run(tolerations(199_996)).ok();
    run(tolerations(199_997)).fails(2, &["cap of 200000 values"]);

    std::fs::File::create(scratch.path("huge.yaml")).unwrap().set_len((256 << 20) + 1).unwrap();
    scratch.podloom("mutate -p policy.yaml huge.yaml").run().fails(2, &["limit of 256 MiB"]);
}

#[test]
fn an_unknown_variable_is_an_error_but_a_service_link_is_not() {
    podloom(["crd"])
        .env("PODLOOM_PLUGIN_DRI", "x")
        .run()
        .fails(2, &["did you mean PODLOOM_PLUGIN_DIR"]);
    podloom(["crd"])
        .env("PODLOOM_PORT", "tcp://127.0.0.1:443")
        .env("PODLOOM_SERVICE_HOST", "127.0.0.1")
        .run()
        .ok();
}

#[test]
fn a_cap_on_address_space_that_is_just_above_a_gibibyte_leaves_room_for_plugins() {
    let scratch = Scratch::new();
    let [policy, app] = ["policy", "app"].map(|name| repository(&format!("examples/{name}.yaml")));
    for mebibytes in (1100..=1700).step_by(100) {
        let cap = format!("-v {}", mebibytes << 10);
        mentions(
            &scratch.podloom_capped(&[&cap], &format!("mutate -p {policy} {app}")).run().ok(),
            &["gvisor"],
        );
    }
}
