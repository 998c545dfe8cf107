use std::sync::Arc;

use super::amount::rounded;
use super::{Comparison, FitContext, PodRequirements};
use crate::fuzz::fixtures::{snapshot, template};
use crate::snapshot::ClusterSnapshot;

const CLASSES: &str = "
- apiVersion: node.k8s.io/v1
  kind: RuntimeClass
  metadata: {name: gvisor}
  overhead: {podFixed: {cpu: 500m}}
  scheduling: {nodeSelector: {pool: sandbox}, tolerations: [{key: sandbox, operator: Exists}]}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: batch}}
";
const POOLS: [&str; 2] = [
    "metadata: {name: one, labels: {pool: general}}, status: {allocatable: {cpu: 4}}",
    "metadata: {name: two, labels: {pool: sandbox}}, status: {allocatable: {cpu: 2}}, \
     spec: {taints: [{key: sandbox, effect: NoSchedule}]}",
];

fn cluster(nodes: &[&str]) -> ClusterSnapshot {
    let nodes = nodes.iter().map(|node| format!("- {{apiVersion: v1, kind: Node, {node}}}\n"));
    snapshot(&format!("{CLASSES}{}", nodes.collect::<String>()))
}

fn fit(cluster: &ClusterSnapshot, kind: &str, spec: &str) -> String {
    let requirements = PodRequirements::of(&template(cluster, kind, spec));
    FitContext::of(cluster.node_index()).fit(requirements).to_string()
}

fn requests(amounts: &str) -> String {
    format!("containers: [{{name: app, resources: {{requests: {{{amounts}}}}}}}]")
}

fn terms(terms: &str) -> String {
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    format!("affinity: {{nodeAffinity: {{{required}: {{nodeSelectorTerms: [{terms}]}}}}}}")
}

#[test]
fn each_node_counts_under_the_first_obstacle_that_rules_it_out() {
    const TAINTED: &str = "1 has the untolerated taint sandbox:NoSchedule";
    let pool = |rule: &str| format!("{{matchExpressions: [{{key: pool, operator: {rule}}}]}}");
    let named = "{matchFields: [{key: metadata.name, operator: In, values: [one]}]}";
    let cases: &[(&str, &str)] = &[
        ("", &format!("1 of 2 nodes: {TAINTED}")),
        ("tolerations: [{operator: Exists}]", "2 of 2 nodes"),
        ("nodeName: three", "0 of 2 nodes: 2 are not the nodeName three"),
        ("nodeSelector: {pool: general}", "1 of 2 nodes: 1 lacks pool=general"),
        (
            "nodeSelector: {pool: generl}",
            "0 of 2 nodes: 2 lack pool=generl (did you mean pool=general?)",
        ),
        (
            &terms(&pool("In, values: [sandbx]")),
            "0 of 2 nodes: 2 fail the node affinity pool In (sandbx) (did you mean pool=sandbox?)",
        ),
        // Terms are alternatives.
        (
            &terms(&format!("{}, {named}", pool("NotIn, values: [general]"))),
            &format!("1 of 2 nodes: {TAINTED}"),
        ),
        (&requests("cpu: 4"), &format!("1 of 2 nodes: {TAINTED}")),
        (
            &requests("cpu: 4001m"),
            &format!("0 of 2 nodes: {TAINTED}, 1 has less than 4001m cpu allocatable"),
        ),
        (
            &requests("a.io/gpu: 1"),
            &format!("0 of 2 nodes: {TAINTED}, 1 has less than 1 a.io/gpu allocatable"),
        ),
    ];
    for (spec, expected) in cases {
        assert_eq!(fit(&cluster(&POOLS), "Deployment", spec), *expected, "{spec}");
    }
}

#[test]
fn a_node_is_out_if_it_is_cordoned_or_offers_nothing() {
    for (node, expected) in [
        ("spec: {unschedulable: true}", "0 of 1 node: 1 is cordoned"),
        ("status: {allocatable: {cpu: 8, pods: 0}}", "0 of 1 node: 1 takes no pods"),
        ("metadata: {uid: real}", "0 of 1 node: 1 has less than 1 cpu allocatable"),
        // A declared pool need not state its size.
        ("metadata: {name: pool}", "1 of 1 node"),
    ] {
        assert_eq!(fit(&cluster(&[node]), "Deployment", &requests("cpu: 1")), expected, "{node}");
    }
}

#[test]
fn a_runtime_class_adds_its_selector_tolerations_and_overhead() {
    let with = |cpu| format!("runtimeClassName: gvisor, {}", requests(cpu));
    let cluster = cluster(&POOLS);
    assert_eq!(
        fit(&cluster, "Deployment", &with("cpu: 1500m")),
        "1 of 2 nodes: 1 lacks pool=sandbox"
    );
    assert_eq!(
        fit(&cluster, "Deployment", &with("cpu: 1600m")),
        "0 of 2 nodes: 1 lacks pool=sandbox, 1 has less than 2100m cpu allocatable"
    );
}

#[test]
fn a_pod_that_the_api_server_would_refuse_fits_no_node() {
    for (spec, expected) in [
        ("priorityClassName: batch", "1 of 1 node"),
        ("priorityClassName: system-node-critical", "1 of 1 node"),
        ("priorityClassName: other", "0 of 1 node: PriorityClass `other` does not exist"),
        (
            "runtimeClassName: gvisr",
            "0 of 1 node: RuntimeClass `gvisr` does not exist (did you mean `gvisor`?)",
        ),
        (
            "runtimeClassName: gvisor, nodeSelector: {pool: general}",
            "0 of 1 node: RuntimeClass `gvisor` selects pool=sandbox, but the pod selects pool=general",
        ),
        ("tolerations: all", "0 of 1 node: spec.tolerations: expected a list, found \"all\""),
    ] {
        assert_eq!(fit(&cluster(&POOLS[..1]), "Deployment", spec), expected, "{spec}");
    }
}

#[test]
fn pod_level_requests_count_unless_the_cluster_drops_them() {
    let (mut cluster, spec) = (cluster(&POOLS[..1]), "resources: {requests: {cpu: 5}}");
    assert_eq!(fit(&cluster, "Deployment", spec), "0 of 1 node: 1 has less than 5 cpu allocatable");
    Arc::make_mut(&mut cluster.facts).drops_pod_resources = true;
    assert_eq!(fit(&cluster, "Deployment", spec), "1 of 1 node");
}

#[test]
fn default_tolerations_and_node_name_decide_which_taints_matter() {
    let own = "tolerations: [{key: node.kubernetes.io/not-ready, value: other}]";
    for (taint, effect, kind, spec, fits) in [
        ("not-ready", "NoExecute", "Deployment", "", true),
        ("unreachable", "NoExecute", "Deployment", "", true),
        ("not-ready", "NoSchedule", "Deployment", "", false),
        ("not-ready", "NoExecute", "Deployment", own, false),
        ("not-ready", "NoExecute", "DaemonSet", own, true),
        ("disk-pressure", "NoSchedule", "Deployment", "", false),
        ("disk-pressure", "NoSchedule", "DaemonSet", "", true),
        ("memory-pressure", "NoSchedule", "DaemonSet", "", true),
        ("pid-pressure", "NoSchedule", "DaemonSet", "", true),
        ("unschedulable", "NoSchedule", "DaemonSet", "", true),
        ("network-unavailable", "NoSchedule", "DaemonSet", "", false),
        ("network-unavailable", "NoSchedule", "DaemonSet", "hostNetwork: true", true),
        ("other", "PreferNoSchedule", "Deployment", "", true),
        ("other", "NoSchedule", "Deployment", "nodeName: one", true),
        ("other", "NoExecute", "Deployment", "nodeName: one", false),
    ] {
        let taint = format!("{{key: node.kubernetes.io/{taint}, effect: {effect}}}");
        let node = format!("metadata: {{name: one}}, spec: {{taints: [{taint}]}}");
        let found = fit(&cluster(&[&node]), kind, spec);
        assert_eq!(found == "1 of 1 node", fits, "{kind} {{{spec}}} on {taint}: {found}");
    }
}

#[test]
fn a_daemon_set_is_stranded_by_what_its_controller_does_not_see() {
    const EVERYWHERE: &str = "tolerations: [{operator: Exists}]";
    let cluster = cluster(&POOLS);
    for (kind, edit, stuck, strands, loses_nodes) in [
        ("DaemonSet", "nodeSelector: {pool: sandbox}", 0, false, true),
        ("DaemonSet", "runtimeClassName: gvisor", 1, true, true),
        ("DaemonSet", &requests("cpu: 3"), 1, true, true),
        ("Deployment", &requests("cpu: 3"), 0, false, false),
        ("Deployment", &requests("cpu: 5"), 0, true, false),
    ] {
        let [before, after] = [EVERYWHERE, &format!("{EVERYWHERE}, {edit}")]
            .map(|spec| template(&cluster, kind, spec));
        let context = FitContext::of(cluster.node_index());
        let found = Comparison::new(context, &before, context, &after);
        assert_eq!(
            (found.stuck_daemons, found.strands(), found.daemon_set_loses_nodes()),
            (stuck, strands, loses_nodes),
            "{kind}: {edit}"
        );
        assert_eq!(found.reason().starts_with("1 of its Pods would stay Pending"), stuck == 1);
    }
}

#[test]
fn a_toleration_can_compare_numbers() {
    let cluster = cluster(&["spec: {taints: [{key: sla, value: '900', effect: NoSchedule}]}"]);
    for (rule, fits) in
        [("Gt, value: '800'", true), ("Gt, value: '900'", false), ("Lt, value: '950'", true)]
    {
        let found =
            fit(&cluster, "Deployment", &format!("tolerations: [{{key: sla, operator: {rule}}}]"));
        assert_eq!(found == "1 of 1 node", fits, "{rule}: {found}");
    }
}

#[test]
fn an_old_obstacle_hides_no_new_one() {
    const SANDBOXED: &str = "nodeSelector: {pool: sandbox}";
    let cluster = cluster(&POOLS);
    let huge = requests("cpu: 9");
    let zone = terms("{matchExpressions: [{key: zone, operator: Exists}]}");
    let zone_and_rack =
        terms("{matchExpressions: [{key: zone, operator: Exists}, {key: rack, operator: Exists}]}");
    let cases: &[(&str, &str, Option<&str>)] = &[
        (SANDBOXED, &format!("{SANDBOXED}, priorityClassName: batch"), None),
        (SANDBOXED, "nodeSelector: {pool: sandbox, zone: z}", Some("lacks zone=z")),
        (
            SANDBOXED,
            &format!("{SANDBOXED}, priorityClassName: absent"),
            Some("`absent` does not exist"),
        ),
        (&huge, &format!("{huge}, nodeSelector: {{pool: general}}"), None),
        (&huge, &format!("{huge}, {SANDBOXED}"), Some("untolerated taint")),
        (
            "runtimeClassName: absent",
            "runtimeClassName: absent, nodeSelector: {pool: general}",
            None,
        ),
        (
            "runtimeClassName: absent",
            "runtimeClassName: absent, nodeSelector: {pool: x}",
            Some("lack pool=x"),
        ),
        (&zone, &zone_and_rack, Some("rack Exists")),
    ];
    for (before, after, hidden) in cases {
        let [old, new] = [before, after].map(|spec| template(&cluster, "Deployment", spec));
        let context = FitContext::of(cluster.node_index());
        let found = Comparison::new(context, &old, context, &new);
        assert_eq!(found.strands(), hidden.is_some(), "{after}: {}", found.reason());
        assert!(hidden.is_none_or(|cause| found.reason().contains(cause)), "{}", found.reason());
    }
}

#[test]
fn a_node_pool_serves_a_pod_if_some_node_of_it_would() {
    let cluster = snapshot(
        "
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: arm}
  spec:
    template:
      metadata: {labels: {team: a}}
      spec:
        taints: [{key: arm, effect: NoSchedule}]
        startupTaints: [{key: starting, effect: NoSchedule}]
        requirements:
          - {key: kubernetes.io/arch, operator: In, values: [arm64]}
          - {key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}
          - {key: karpenter.k8s.aws/instance-cpu, operator: Gte, values: ['8']}
          - {key: tenant, operator: Exists}
",
    );
    let rule = |rule: &str| terms(&format!("{{matchExpressions: [{{key: {rule}}}]}}"));
    let select = |label: &str| format!("nodeSelector: {{{label}}}");
    let is_served = |spec: &str| !fit(&cluster, "Deployment", spec).contains("no NodePool");
    assert!(!is_served(""));
    for (spec, served) in [
        (select("team: a, karpenter.sh/nodepool: arm, tenant: any"), true),
        (select("team: b"), false),
        (select("kubernetes.io/arch: amd64"), false),
        (select("karpenter.sh/capacity-type: spot"), false),
        (select("karpenter.sh/capacity-type: on-demand, topology.kubernetes.io/zone: z"), true),
        (select("topology.kubernetes.io/zones: z"), false),
        (select("kubernetes.io/hostname: one"), false),
        (rule("karpenter.k8s.aws/instance-cpu, operator: Lt, values: ['9']"), true),
        (rule("karpenter.k8s.aws/instance-cpu, operator: Lt, values: ['8']"), false),
        (rule("other, operator: DoesNotExist"), true),
        (rule("other, operator: Exists"), false),
        (rule("team, operator: DoesNotExist"), false),
    ] {
        assert_eq!(
            is_served(&format!("tolerations: [{{key: arm, operator: Exists}}], {spec}")),
            served,
            "{spec}"
        );
    }
}

#[test]
fn amounts_are_rounded_to_three_digits() {
    for (resource, millis, expected) in [
        ("cpu", 250, "250m"),
        ("cpu", 1500, "1.5"),
        ("cpu", 120_400, "120"),
        ("memory", 36_909_876_000, "35.2Mi"),
        ("limits.memory", 1000 << 20, "1Mi"),
        ("memory", 1000 << 30, "1Gi"),
        ("pods", 0, "0"),
    ] {
        assert_eq!(rounded(resource, millis), expected);
    }
}
