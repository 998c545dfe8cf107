//! Real components that misbehave, and the cache of compiled code.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::server::{Server, review};
use crate::support::*;

fn pod() -> String {
    let container = "{name: app, image: a, command: [secret-command], env: [{name: A, value: secret-env}], resources: {requests: {cpu: 1}}}";
    let mut object = workload(
        "Deployment",
        "web",
        &format!(
            "{{containers: [{container}], volumes: [{{name: data, hostPath: {{path: /secret-path}}}}]}}"
        ),
    );
    object["spec"]["template"]["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": "secret-copy"});
    object.to_string()
}

fn act(act: &str, extra: &str, flags: &str) -> Output {
    let mutators = format!(
        "{{plugin: unruly, config: {{act: {act}}}, {extra}}}, {{plugin: runtime-class, config: {{name: after}}}}"
    );
    let scratch = Scratch::new();
    scratch.write("policy.yaml", chain(&mutators));
    // Caps on the data that the process may hold, in KiB, and on its processor time.
    let line = format!("mutate -p policy.yaml --plugin-dir {} {flags}", unruly());
    scratch.podloom_capped(&["-d 2000000", "-t 60"], &line).feed(pod())
}

#[test]
fn a_misbehaving_plugin_is_named_and_none_of_its_edits_count() {
    for (what, words) in [
        ("loop", "exceeded its 250 ms deadline"),
        ("panic", "the author's own words"),
        ("recurse", "stack overflowed"),
        ("hoard", "memory cap of 64 MiB"),
        ("flood-edits", "cap of 1024 edits"),
        ("flood-notes", "cap of 64 notes"),
        ("long-string", "cap of 4096 bytes"),
        ("huge-string", "cap of 1 MiB"),
        ("long-list", "cap of 256 items"),
        ("no-grant", "needs the grant `runtime-class`"),
        ("other-prefix", "needs the grant `annotations:b/inject`"),
        ("bad-label", "`not a value` is not a valid label value"),
        ("selector-label", "finds its pods by the label `app`"),
        ("low-budget", "request 1m is below its containers' 1"),
        ("fail", "failed: it gave up"),
    ] {
        act(what, "", "").fails(1, &["plugin `unruly`", words]);
        let skipped = act(what, "onError: Skip", "");
        mentions(&skipped.stderr, &["plugin `unruly` is skipped", words]);
        let spec = pod_spec(&skipped.json()).clone();
        assert_eq!(
            (&spec["nodeSelector"], &spec["runtimeClassName"]),
            (&Value::Null, &json!("after")),
            "{what}"
        );
    }
}

#[test]
fn a_denial_is_never_skipped_and_cannot_forge_output() {
    let denied = act("deny", "onError: Skip", "");
    denied.fails(1, &["denied it: not\\u{1b}[2J here\n  | error: forged"]);
}

#[test]
fn limits_can_be_changed_and_grants_narrowed() {
    act("hoard", "", "--plugin-memory 256Mi --plugin-timeout 20s").ok();
    act("long-string", "", "--max-string-bytes 5k").ok();
    act("long-list", "", "--max-list-items 257").ok();
    act("loop", "", "--plugin-timeout 20ms").fails(1, &["20 ms deadline"]);
    act("count", "grants: [node-selector, 'labels:r']", "").ok();
    act("count", "grants: [node-selector, 'labels:x']", "").fails(1, &["`labels:runs`"]);
    act("no-grant", "grants: [node-selector, runtime-class]", "").fails(1, &["`runtime-class`"]);
}

#[test]
fn a_plugin_sees_no_env_command_or_volume_source() {
    let seen = act("look", "", "");
    mentions(&seen.stderr, &["Deployment", "Burstable", "role: \"app\""]);
    assert!(seen.code == 0 && !seen.stderr.contains("secret"), "{}", seen.stderr);
}

#[test]
fn a_plugin_reads_the_same_details_of_a_pod_as_of_its_workload() {
    let spec = "{hostNetwork: true, volumes: [{name: data, emptyDir: {}}], containers: [{name: app, image: a, ports: [{containerPort: 53}]}]}";
    let [mut set, mut pod] = ["StatefulSet", "Pod"].map(|kind| workload(kind, "web", spec));
    set["metadata"]["labels"] = json!({"team": "search"});
    set["metadata"]["annotations"] =
        json!({"on-call": "ann", "kubectl.kubernetes.io/last-applied-configuration": "secret"});
    pod["metadata"]["ownerReferences"] =
        yaml("[{apiVersion: apps/v1, kind: StatefulSet, name: web, controller: true}]");
    pod["spec"]["volumes"]
        .as_array_mut()
        .unwrap()
        .push(yaml("{name: kube-api-access-x, projected: {}}"));
    let line = format!("mutate --plugin-dir {}", unruly());
    let seen =
        with_policy(&line, &chain("{plugin: unruly, config: {act: look}}"), list([set, pod]))
            .stderr;
    let details = r#"({"team": "search"}, {"on-call": "ann"}, [Volume { name: "data", kind: "emptyDir" }], [Port { container: "app", name: "", container_port: 53, host_port: Some(53), protocol: "TCP" }], ["hostNetwork"])"#;
    assert_eq!(seen.matches(details).count(), 2, "{seen}");
}

#[test]
fn each_removal_needs_its_own_grant() {
    let term = "{topologyKey: zone}";
    let (required, preferred) = (
        "requiredDuringSchedulingIgnoredDuringExecution",
        "preferredDuringSchedulingIgnoredDuringExecution",
    );
    let nodes = "{matchFields: [{key: metadata.name, operator: In, values: [a]}]}";
    for (field, spec) in [
        ("node-affinity", format!("affinity: {{nodeAffinity: {{{required}: {{nodeSelectorTerms: [{nodes}]}}}}}}")),
        ("node-affinity", format!("affinity: {{nodeAffinity: {{{preferred}: [{{weight: 1, preference: {nodes}}}]}}}}")),
        ("pod-affinity", format!("affinity: {{podAffinity: {{{required}: [{term}]}}}}")),
        ("pod-affinity", format!("affinity: {{podAntiAffinity: {{{preferred}: [{{weight: 1, podAffinityTerm: {term}}}]}}}}")),
        ("topology-spread", "topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]".to_owned()),
    ] {
        let run = |grant: &str| {
            let policy = chain(&format!("{{plugin: unruly, config: {{act: strip}}, grants: [node-selector, {grant}]}}"));
            let line = format!("mutate --plugin-dir {}", unruly());
            with_policy(&line, &policy, workload("Pod", "web", &spec).to_string())
        };
        let grant = format!("remove-{field}");
        run("node-affinity").fails(1, &[&format!("needs the grant `{grant}`")]);
        assert_eq!(run(&grant).json(), workload("Pod", "web", "nodeSelector: {unruly: was-here}"));
    }
}

#[test]
fn a_file_that_is_no_plugin_says_why() {
    let bundled = fs::read(repository("host/bundled/runtime-class.wasm")).unwrap();
    let renamed = |from: &str, to: &str| {
        let mut bytes = bundled.clone();
        let places: Vec<_> = bundled
            .windows(from.len())
            .enumerate()
            .filter(|(_, window)| *window == from.as_bytes())
            .collect();
        places.iter().for_each(|(at, _)| bytes[*at..at + to.len()].copy_from_slice(to.as_bytes()));
        bytes
    };
    let scratch = Scratch::new();
    scratch.write("policy.yaml", chain("{plugin: mine, config: {name: a}}"));
    let run = |flags: &str| {
        scratch.podloom(&format!("mutate -p policy.yaml --plugin-dir . {flags}")).feed(pod())
    };
    for (bytes, words) in [
        (Vec::new(), ["not WebAssembly", "podloom plugin build"]),
        (b"\0asm\x01\0\0\0".to_vec(), ["a core module", "podloom plugin build"]),
        (b"\0asm\x0d\0\x01\0".to_vec(), ["another world", "pod-mutator"]),
        (bundled[..bundled.len() / 2].to_vec(), ["cannot be compiled", "complete"]),
        (renamed("@1.2.0", "@1.7.0"), ["version 1.7.0", "upgrade podloom"]),
        (renamed("plugin/diagnostics", "plugin/filesystems"), ["does not offer", "filesystems"]),
    ] {
        scratch.write("mine.wasm", bytes);
        run("").fails(2, &["mine.wasm", words[0], words[1]]);
    }
    scratch.write("mine.wasm", &bundled);
    run(&format!("--max-plugin-size {}", bundled.len() - 1))
        .fails(2, &["larger than the limit", "--max-plugin-size"]);
    run(&format!("--max-plugin-size {}", bundled.len())).ok();
    with_policy("mutate --plugin-dir .", &chain("{plugin: ../mine}"), pod())
        .fails(2, &["there is no plugin"]);
}

#[test]
fn a_components_memories_share_one_cap() {
    let scratch = Scratch::new();
    scratch.write("policy.yaml", chain("{plugin: mine, config: {name: a}}"));
    let run = |memories: u8| {
        let mut bytes = fs::read(repository("host/bundled/runtime-class.wasm")).unwrap();
        // A core module with that many memories of 100 pages each, and an instance of it.
        let index = wasmparser::Parser::new(0).parse_all(&bytes).flatten();
        let index =
            index.filter(|part| matches!(part, wasmparser::Payload::ModuleSection { .. })).count();
        let mut module = [b"\0asm\x01\0\0\0".as_slice(), &[5, 1 + 2 * memories, memories]].concat();
        module.extend([0, 100].repeat(memories.into()));
        bytes.extend(
            [&[1, module.len() as u8], &module[..], &[2, 4, 1, 0, index as u8, 0]].concat(),
        );
        scratch.write("mine.wasm", bytes);
        scratch.podloom("mutate -p policy.yaml --plugin-dir . --plugin-memory 16Mi").feed(pod())
    };
    assert_eq!(pod_spec(&run(2).json())["runtimeClassName"], "a");
    run(3).fails(2, &["memory cap of 16 MiB"]);
    run(4).fails(2, &["cannot be compiled", "memories"]);
}

#[test]
fn the_baseline_compilers_code_is_held_to_the_same_limits() {
    let large = "--quick-compile-above 1 -v";
    let fine = act("nothing", "", large);
    mentions(&fine.ok(), &["was-here"]);
    assert!(!fine.stderr.contains("baseline compiler gave up"), "{}", fine.stderr);
    for (what, words) in
        [("loop", "250 ms deadline"), ("recurse", "stack overflowed"), ("hoard", "memory cap")]
    {
        act(what, "", large).fails(1, &[words]);
    }
}

#[test]
fn a_server_swaps_optimized_code_in_under_requests_and_caches_it() {
    let (scratch, cache) = (Scratch::new(), Scratch::new());
    let flags = format!("--quick-compile-above 1 --cache-dir {}", cache.path("own"));
    let server = Server::start(scratch, &chain(THREE_EDITS), &flags);
    let request = review(&workload("Deployment", "web", "{}"));
    let first = server.answer(&request);
    mentions(&first["patch"].to_string(), &["gvisor"]);
    eventually(3, || {
        assert_eq!(server.answer(&request), first);
        server.scratch.read("log").matches("now runs optimized code").count()
    });
    assert_eq!(server.answer(&request), first);
    assert_eq!(fs::read_dir(cache.path("own/compiled")).unwrap().count(), 6);
}

#[test]
fn a_component_built_for_the_first_contract_still_runs() {
    let policy = chain("{plugin: tolerations-wit-1.0.0, config: {taints: [a]}}");
    let output = with_policy(
        &format!("mutate --plugin-dir {}", repository("tests/plugins/released")),
        &policy,
        pod(),
    )
    .json();
    assert_eq!(pod_spec(&output)["tolerations"], json!([{"key": "a", "operator": "Exists"}]));
}

#[test]
fn a_cache_that_is_corrupt_foreign_or_unwritable_costs_only_a_compilation() {
    let scratch = Scratch::new();
    scratch.write("policy.yaml", chain("{plugin: runtime-class, config: {name: a}}, {plugin: priority-class, config: {name: b}}"));
    let compiles = |cache: &str| {
        let output =
            scratch.podloom(&format!("mutate -v -p policy.yaml --cache-dir {cache}")).feed(pod());
        mentions(&output.ok(), &[r#""runtimeClassName": "a""#, r#""priorityClassName": "b""#]);
        output.stderr.matches("compiled a plugin").count()
    };
    assert_eq!([compiles("cache"), compiles("cache")], [2, 0]);
    let entries: Vec<_> = fs::read_dir(scratch.path("cache/compiled"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    let mut flipped = fs::read(&entries[0]).unwrap();
    flipped[5000] ^= 1;
    for damaged in [flipped, Vec::new(), fs::read(&entries[1]).unwrap()] {
        fs::write(&entries[0], damaged).unwrap();
        assert_eq!([compiles("cache"), compiles("cache")], [1, 0]);
    }
    fs::set_permissions(scratch.path("cache/compiled"), fs::Permissions::from_mode(0o777)).unwrap();
    assert_eq!([compiles("cache"), compiles("policy.yaml/not-a-folder")], [2, 2]);
}

#[test]
fn it_runs_and_keeps_its_caps_with_little_address_space() {
    let scratch = Scratch::new();
    let run = |what: &str| {
        scratch
            .write("policy.yaml", chain(&format!("{{plugin: unruly, config: {{act: {what}}}}}")));
        scratch
            .podloom_capped(
                &["-v 1000000"],
                &format!("mutate -v -p policy.yaml --plugin-dir {}", unruly()),
            )
            .feed(pod())
    };
    let fine = run("nothing");
    mentions(&fine.ok(), &["was-here"]);
    mentions(&fine.stderr, &["no room for the instance pool"]);
    run("hoard").fails(1, &["memory cap"]);
}
