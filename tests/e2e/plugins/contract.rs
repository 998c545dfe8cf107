//! The calls that WIT 1.2 added.

use crate::support::*;

#[test]
fn each_read_and_edit_passes_its_cases() {
    let folder = build_plugin("scripted");
    let line = ["plugin", "test", &folder];
    let mut test = podloom(line);
    test.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/wasm"));
    mentions(&test.run().ok(), &["26 passed, 0 failed"]);

    for (call, grant) in [
        ("addClaim: {name: a, resourceClaimName: a}", "resource-claims"),
        ("useClaim: [app, a]", "resource-claims"),
        ("removeClaim: a", "remove-resource-claims"),
        ("setResizePolicy: [app, cpu, RestartContainer]", "resize-policy"),
        ("setGracePeriod: 5", "termination-grace-period"),
    ] {
        let policy =
            chain(&format!("{{plugin: scripted, grants: [], config: {{calls: [{{{call}}}]}}}}"));
        let pod = workload("Pod", "web", "{}").to_string();
        with_policy(&format!("mutate --plugin-dir {folder}"), &policy, pod)
            .fails(1, &[&format!("needs the grant `{grant}`")]);
    }
}

#[test]
fn a_node_plugin_reads_what_the_kubelet_reports() {
    let mut node = node("a", "{}", "[]");
    node["status"]["nodeInfo"] = json!({"architecture": "arm64", "swap": {"capacity": 1}});
    let mut policy = policy("nodes", "{mutators: [{plugin: labeller}]}");
    policy["kind"] = "NodePolicy".into();
    let line = format!("mutate --plugin-dir {}", build_plugin("labeller"));
    let edited = with_policy(&line, &policy.to_string(), node.to_string()).json();
    assert_eq!(edited["metadata"]["labels"]["example.com/machine"], "arm64-64");
}
