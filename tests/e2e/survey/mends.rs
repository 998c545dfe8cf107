//! The policies that `survey -o policy` prints.

use super::{app, nodes, survey};
use crate::plan::fixtures::in_zone;
use crate::support::*;

#[test]
fn each_policy_loads_passes_plan_and_mends_what_it_is_for() {
    let mut nodes = nodes();
    for (node, kind) in nodes.iter_mut().zip(["spot", "on-demand", "spot", "on-demand"]) {
        node["metadata"]["labels"]["karpenter.sh/capacity-type"] = kind.into();
    }
    let mut gpu = in_zone("gpu1", 8, "a");
    gpu["status"]["allocatable"]["nvidia.com/gpu"] = "1".into();
    let mut tainted = in_zone("batch1", 8, "b");
    tainted["spec"]["taints"] = yaml("[{key: batch, value: 'yes', effect: NoSchedule}]");
    let rigid = "topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, \
        whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: rigid}}}]";
    let no_requests = "containers: [{name: a}]";
    let context = [
        nodes,
        vec![gpu, tainted],
        app("Deployment", "together", &["a2", "a2"], ""),
        app("Deployment", "cheap", &["a1", "b1"], ""),
        app("Deployment", "rigid", &["a2", "b2"], rigid),
        app("Deployment", "roaming", &["batch1"], "tolerations: [{operator: Exists}]"),
        app("Deployment", "squatter", &["gpu1"], ""),
        app("StatefulSet", "modest", &["b2"], no_requests),
        app("Deployment", "lost", &["b2"], &format!("{no_requests}, nodeSelector: {{pool: gone}}")),
    ]
    .concat();
    let output = survey("-o policy", &[&context]);
    mentions(&output.stderr, &["Deployment default/lost is left out"]);
    let policies = documents(&output.ok());
    let said = |policy: &Value| {
        format!("{} {}", policy["spec"]["mutators"][0]["plugin"], policy["spec"]["match"]["names"])
            .replace('"', "")
    };
    assert_eq!(
        policies.iter().map(said).collect::<Vec<_>>(),
        [
            "spread [cheap]",
            "spread [together]",
            "spread [together]",
            "spread [rigid]",
            "tolerations [roaming]",
            "node-affinity [squatter]",
            "container-resources [modest]"
        ]
    );
    for text in policies.iter().map(Value::to_string).chain([output.text()]) {
        assert!(text.contains("Audit"));
        let plan = with_policy("plan --context - -o json", &text, list(context.clone())).json();
        assert_ne!(plan["summary"]["changed"], 0, "{text}");
    }

    let mended = with_policy(
        "mutate -o json",
        &output.text().replace("mode: Audit", "mode: Enforce"),
        list(context),
    )
    .json();
    let report = survey("-o json", &[mended["items"].as_array().unwrap()]).json();
    let left = |check: &str| {
        let found =
            report["findings"].as_array().unwrap().iter().filter(|found| found["check"] == check);
        found.map(|found| found["name"].as_str().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(
        [left("toleratesEverything"), left("noRequests"), left("zoneLoss")],
        [vec![], vec!["lost"], vec![]]
    );
}

#[test]
fn with_nothing_to_mend_it_prints_nothing_and_says_so() {
    let output = survey("-o policy", &[&nodes(), &app("Deployment", "web", &["a1", "b1"], "")]);
    assert_eq!(output.ok(), "");
    mentions(&output.stderr, &["no finding can be mended"]);
}
