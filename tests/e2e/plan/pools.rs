//! Whether a pool would grow for a workload: Karpenter's, cluster-autoscaler's and GKE's.

use super::fixtures::{rows, running, says, sized_node};
use crate::support::*;

const AWS: &str = "{group: karpenter.k8s.aws, kind: EC2NodeClass, name: main}";
const AUTO_MODE: &str = "{group: eks.amazonaws.com, kind: NodeClass, name: main}";
const AZURE: &str = "{group: karpenter.azure.com, kind: AKSNodeClass, name: main}";
const TO_POOL: &str = "karpenter.sh/nodepool: main";

fn merged(mut object: Value, more: &str) -> Value {
    json_patch::merge(&mut object, &yaml(&format!("{{{more}}}")));
    object
}

/// Each rule is written as "KEY OPERATOR VALUE…".
fn pool_of(class: &str, rules: &[&str], more: &str) -> Value {
    let rule = |text: &&str| {
        let words: Vec<_> = text.split(' ').collect();
        json!({"key": words[0], "operator": words[1], "values": words[2..]})
    };
    let spec = json!({"nodeClassRef": yaml(class), "requirements": Vec::from_iter(rules.iter().map(rule))});
    let pool = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "main"},
        "spec": {"template": {"spec": spec}},
    });
    merged(pool, more)
}

fn pool(rules: &[&str]) -> Value {
    pool_of(AWS, rules, "")
}

fn node_class(more: &str) -> Value {
    let class = "{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: main}, \
                 spec: {amiSelectorTerms: [{alias: al2023@latest}]}, status: {subnets: [{zone: eu-west-1a, zoneID: az1}, {zone: eu-west-1b, zoneID: az2}]}}";
    merged(yaml(class), more)
}

/// A limit alone is the request too.
fn asking(amounts: &str) -> String {
    format!("containers: [{{name: app, image: a, resources: {{limits: {{{amounts}}}}}}}]")
}

/// The row of two replicas with this `spec`, which the labels move off their node.
#[track_caller]
fn moved(labels: &str, spec: &str, context: &[Value]) -> String {
    let old = merged(
        sized_node("old", 64),
        "metadata: {labels: {topology.kubernetes.io/zone: eu-west-1a, eks.amazonaws.com/nodegroup: batch}}, \
         status: {allocatable: {memory: 256Gi, ephemeral-storage: 1Ti, nvidia.com/gpu: '8'}}",
    );
    let web = running("Deployment", "web", &["old"; 2], &format!("template: {{spec: {{{spec}}}}}"));
    let mutator =
        format!("{{plugin: node-selector, config: {{labels: {{{labels}}}, override: true}}}}");
    rows(&mutator, &[&[old], &web, context]).remove(0)
}

#[test]
fn a_node_gets_only_the_well_known_labels_of_its_provider() {
    for (class, label, verdict, words) in [
        (
            AWS,
            "eks.amazonaws.com/nodegroup: btach",
            "stranded",
            "did you mean eks.amazonaws.com/nodegroup=batch?",
        ),
        (
            AWS,
            "karpenter.sh/capacitytype: spot",
            "stranded",
            "did you mean karpenter.sh/capacity-type=spot?",
        ),
        (AWS, "karpenter.sh/capacity-type: ondemand", "stranded", "capacity-type=on-demand?"),
        (AWS, "kubernetes.io/arch: aarch64", "stranded", "no NodePool"),
        (AWS, "karpenter.k8s.aws/instance-famly: m7g", "stranded", "instance-family=m7g?"),
        (AWS, "node.kubernetes.io/instance-type: m7g.xlagre", "stranded", "allows no machine"),
        (
            AWS,
            "karpenter.k8s.aws/instance-family: m7g, kubernetes.io/arch: amd64",
            "stranded",
            "allows no machine",
        ),
        (
            AWS,
            "karpenter.k8s.aws/instance-family: m7g, beta.kubernetes.io/arch: arm64",
            "unknown",
            "may not run on linux/arm64",
        ),
        (AWS, "node.kubernetes.io/instance-type: mm7g.large", "unknown", "has not heard of"),
        (AWS, "eks.amazonaws.com/instance-family: m7g", "stranded", "no NodePool"),
        (AWS, "kubernetes.azure.com/scalesetpriority: spot", "stranded", "no NodePool"),
        (
            AUTO_MODE,
            "eks.amazonaws.com/compute-type: auto, eks.amazonaws.com/instance-family: m7g",
            "needsNodes",
            "`main`",
        ),
        (AUTO_MODE, "karpenter.k8s.aws/instance-family: m7g", "stranded", "no NodePool"),
        (AUTO_MODE, "eks.amazonaws.com/nodegroup: gone", "stranded", "no NodePool"),
        (AUTO_MODE, "kubernetes.io/os: windows", "stranded", "no NodePool"),
        (AZURE, "kubernetes.azure.com/scalesetpriority: spot", "needsNodes", "`main`"),
        (
            AZURE,
            "kubernetes.azure.com/scalesetpriority: spto",
            "stranded",
            "scalesetpriority=spot?",
        ),
        (AZURE, "kubernetes.azure.com/agentpool: gone", "stranded", "no NodePool"),
    ] {
        says(&moved(label, "", &[pool_of(class, &[], "")]), verdict, &[words]);
    }
}

#[test]
fn a_zone_must_be_one_that_the_pool_is_known_to_have() {
    let to = |zone: &str, context: &[Value]| {
        moved(&format!("{TO_POOL}, topology.kubernetes.io/zone: {zone}"), "", context)
    };
    says(
        &to("eu-west-1a", &[pool(&[])]),
        "needsNodes",
        &["EC2NodeClass `main` is not in the context"],
    );
    says(&to("eu-wset-1a", &[pool(&[])]), "unknown", &["did you mean eu-west-1a?"]);
    let known = [pool(&[]), node_class("")];
    assert!(!to("eu-west-1b", &known).contains("EC2NodeClass"));
    says(&to("eu-west-1b", &known), "needsNodes", &[]);
    says(&to("eu-west-1b, topology.k8s.aws/zone-id: az1", &known), "stranded", &[]);
    says(&to("eu-west-1c", &known), "stranded", &["no NodePool"]);
    says(&moved("kubernetes.io/os: windows", "", &known), "stranded", &[]);
    says(&moved("kubernetes.io/os: windows", "", &known[..1]), "unknown", &[]);
}

#[test]
fn a_volumes_zone_key_is_read_as_the_standard_one() {
    for (class, key) in [
        (AWS, "topology.ebs.csi.aws.com/zone"),
        (AWS, "failure-domain.beta.kubernetes.io/zone"),
        (AUTO_MODE, "topology.ebs.csi.eks.amazonaws.com/zone"),
        (AZURE, "topology.disk.csi.azure.com/zone"),
    ] {
        let with = |zones: &str| {
            let mut context = documents(&format!(
                "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data-db-0}}, spec: {{volumeName: disk}}}}\n---\n\
                 {{apiVersion: v1, kind: PersistentVolume, metadata: {{name: disk}}, spec: {{nodeAffinity: {{required: \
                 {{nodeSelectorTerms: [{{matchExpressions: [{{key: {key}, operator: In, values: [c]}}]}}]}}}}}}}}"
            ));
            context
                .push(merged(sized_node("old", 4), &format!("metadata: {{labels: {{{key}: c}}}}")));
            context.push(pool_of(class, &[&format!("topology.kubernetes.io/zone In {zones}")], ""));
            let db = running(
                "StatefulSet",
                "db",
                &["old"],
                "volumeClaimTemplates: [{metadata: {name: data}}]",
            );
            rows(
                &format!("{{plugin: node-selector, config: {{labels: {{{TO_POOL}}}}}}}"),
                &[&context, &db],
            )
            .remove(0)
        };
        says(
            &with("a b"),
            "stranded",
            &["NodePool `main` cannot reach the volume of claim `data-db-0`"],
        );
        says(&with("b c"), "needsNodes", &[]);
    }
}

#[test]
fn karpenter_passes_over_some_pools_and_some_pods() {
    let not_ready = "status: {conditions: [{type: Ready, status: 'False', reason: NoSubnets}]}";
    for (context, words) in [
        (vec![pool_of(AWS, &[], not_ready)], "`main` is not Ready (NoSubnets)"),
        (vec![pool(&[]), node_class(not_ready)], "uses EC2NodeClass `main`, which is not Ready"),
        (
            vec![pool_of(AWS, &[], "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}")],
            "is being deleted",
        ),
        (
            vec![pool(&["kubernetes.io/os In windows"]), node_class("")],
            "no value of kubernetes.io/os",
        ),
        (vec![pool_of(AWS, &[], "spec: {replicas: 0}")], "has a fixed number of nodes"),
    ] {
        says(&moved(TO_POOL, "", &context), "stranded", &[words]);
    }
    for (term, words) in [
        (
            "matchExpressions: [{key: a, operator: DoesNotExist}]}, \
             {matchExpressions: [{key: karpenter.sh/capacity-type, operator: In, values: [ondemand]}]",
            "the rule karpenter.sh/capacity-type In (ondemand)",
        ),
        (
            "matchFields: [{key: metadata.name, operator: NotIn, values: [a]}]",
            "a pod with matchFields",
        ),
        (
            "matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [a]}]",
            "a rule on kubernetes.io/hostname",
        ),
    ] {
        let spec = format!(
            "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{{{term}}}]}}}}}}"
        );
        says(&moved(TO_POOL, &spec, &[pool(&[])]), "stranded", &[words]);
    }
}

#[test]
fn the_pool_with_the_greatest_weight_is_tried_first() {
    let weighing = |name: &str, spec: &str| {
        pool_of(AWS, &[], &format!("metadata: {{name: {name}}}, spec: {{{spec}}}"))
    };
    let with = |spec: &str| {
        let pools = [weighing("a", "weight: 5"), weighing("b", spec), weighing("c", "")];
        moved("karpenter.sh/capacity-type: spot", "", &pools)
    };
    says(&with("weight: 50"), "needsNodes", &["NodePool `b` grows for 2 pods"]);
    says(&with("weight: 50, limits: {cpu: 0}"), "needsNodes", &["NodePool `a` grows for 2 pods"]);
}

#[test]
fn a_pod_must_fit_a_machine_that_the_pool_allows() {
    for (class, rule, fitting, too_much) in [
        (AWS, "karpenter.k8s.aws/instance-cpu In 2 8", "cpu: 7500m", "cpu: 8"),
        (AWS, "karpenter.k8s.aws/instance-cpu Lt 16", "cpu: 11", "cpu: 13"),
        (AWS, "karpenter.k8s.aws/instance-memory Lte 16384", "memory: 12Gi", "memory: 16Gi"),
        (AWS, "karpenter.k8s.aws/instance-size In large 2xlarge", "cpu: 7", "cpu: 9"),
        (
            AWS,
            "node.kubernetes.io/instance-type In c6i.xlarge t3.small",
            "memory: 6Gi",
            "memory: 9Gi",
        ),
        (
            AWS,
            "node.kubernetes.io/instance-type In g5.xlarge",
            "nvidia.com/gpu: 1",
            "nvidia.com/gpu: 2",
        ),
        (AUTO_MODE, "eks.amazonaws.com/instance-category In c m r", "cpu: 32", "nvidia.com/gpu: 1"),
        (AZURE, "karpenter.azure.com/sku-cpu Lt 9", "cpu: 7", "cpu: 12"),
        (AZURE, "karpenter.azure.com/sku-name In Standard_D4s_v5", "cpu: 3", "cpu: 5"),
        (AZURE, "karpenter.azure.com/sku-family In D E", "cpu: 3", "nvidia.com/gpu: 1"),
    ] {
        let with = |requests| moved(TO_POOL, &asking(requests), &[pool_of(class, &[rule], "")]);
        says(&with(fitting), "needsNodes", &["the provider may have no machine"]);
        says(&with(too_much), "stranded", &["allows no machine with room for"]);
    }
    let with_disk = |class: &str| {
        moved(TO_POOL, &asking("ephemeral-storage: 60Gi"), &[pool(&[]), node_class(class)])
    };
    says(&with_disk(""), "stranded", &["60Gi ephemeral-storage"]);
    says(
        &with_disk("spec: {blockDeviceMappings: [{ebs: {volumeSize: 100Gi}}]}"),
        "needsNodes",
        &[],
    );
}

#[test]
fn daemon_sets_take_their_part_of_a_new_node() {
    let with = |rules: &str| {
        let agent =
            workload("DaemonSet", "agent", &format!("{{{}, {rules}}}", asking("cpu: 600m")));
        let agent = merged(agent, "metadata: {namespace: kube-system}");
        moved(
            TO_POOL,
            &asking("cpu: 3500m"),
            &[pool(&["karpenter.k8s.aws/instance-cpu In 4"]), agent],
        )
    };
    says(
        &with("nodeSelector: {kubernetes.io/os: linux}"),
        "stranded",
        &["3.5 cpu beside the DaemonSets"],
    );
    says(&with("nodeSelector: {pool: old}"), "needsNodes", &[]);
    says(
        &with("nodeSelector: {karpenter.k8s.aws/instance-gpu-manufacturer: nvidia}"),
        "needsNodes",
        &[],
    );
}

#[test]
fn a_limit_rules_out_only_the_machines_that_would_pass_it() {
    let with = |rules: &[&str], requests: &str, used: &str| {
        let more = format!(
            "spec: {{limits: {{cpu: 100, nvidia.com/gpu: 2}}}}, status: {{resources: {{{used}}}}}"
        );
        moved(TO_POOL, &asking(requests), &[pool_of(AWS, rules, &more)])
    };
    let (no_gpus, gpu_limit) = ("nvidia.com/gpu: 2", ["would pass its nvidia.com/gpu limit of 2"]);
    says(&with(&[], "cpu: 1", no_gpus), "needsNodes", &[]);
    says(&with(&[], "nvidia.com/gpu: 1", no_gpus), "blocked", &gpu_limit);
    says(
        &with(&["karpenter.k8s.aws/instance-family In g5"], "cpu: 1", no_gpus),
        "blocked",
        &gpu_limit,
    );
    says(&with(&[], "cpu: 1", "nvidia.com/gpu: 3"), "blocked", &gpu_limit);
    let large = ["karpenter.k8s.aws/instance-cpu In 8"];
    says(&with(&large, "cpu: 1", "cpu: 92"), "needsNodes", &[]);
    says(&with(&large, "cpu: 1", "cpu: 93"), "blocked", &["cpu limit of 100"]);
    says(&with(&large, "cpu: 5", "cpu: 84"), "needsNodes", &[]);
    says(&with(&large, "cpu: 5", "cpu: 85"), "blocked", &["only 1 of 2"]);
}

fn autoscaler(status: &str) -> Value {
    let metadata = json!({"name": "cluster-autoscaler-status", "namespace": "kube-system"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"status": status}})
}

fn node_groups(groups: &[(&str, u32, u32)]) -> Value {
    let group = |(name, now, most): &(&str, u32, u32)| {
        format!("- health:\n    cloudProviderTarget: {now}\n    maxSize: {most}\n  name: {name}\n")
    };
    autoscaler(&format!("nodeGroups:\n{}", groups.iter().map(group).collect::<String>()))
}

#[test]
fn each_node_group_has_its_own_maximum() {
    let with = |node: &str, labels: &str, status: Value| {
        let small = merged(
            sized_node(node, 1),
            &format!("metadata: {{labels: {{tier: small, {labels}}}}}"),
        );
        moved("tier: small", "", &[small, status])
    };
    for (node, labels, group) in [
        ("one", "pool: small", "small"),
        (
            "one",
            "eks.amazonaws.com/nodegroup: small",
            "eks-small-1ac5b9e2-77aa-41f0-9d3e-0c1d2e3f4a5b",
        ),
        (
            "one",
            "alpha.eksctl.io/nodegroup-name: small",
            "eksctl-shop-nodegroup-small-NodeGroup-1XK2",
        ),
        (
            "gke-shop-small-0a1b2c3d-x7kq",
            "",
            "https://example.com/instanceGroups/gke-shop-small-0a1b2c3d-grp",
        ),
        ("aks-small-1234-vmss00000a", "", "aks-small-1234-vmss"),
    ] {
        let most = |most| with(node, labels, node_groups(&[("old", 1, 40), (group, 1, most)]));
        says(&most(1), "blocked", &["would pass its maximum of 1"]);
        says(&most(2), "needsNodes", &["grows by 1 node"]);
    }
    let prose = "NodeGroups:\n  Name: old\n  Health: Healthy (cloudProviderTarget=1 (minSize=0, maxSize=9))\n\n  \
                 Name: small\n  Health: Healthy (cloudProviderTarget=1 (minSize=0, maxSize=1))";
    says(&with("one", "pool: small", autoscaler(prose)), "blocked", &["group `small`"]);

    let untold = |x, y| with("one", "", node_groups(&[("x", 1, x), ("y", 1, y)]));
    says(&untold(9, 2), "needsNodes", &[]);
    says(&untold(9, 1), "unknown", &["which node group"]);
    says(&untold(1, 1), "blocked", &["at their largest"]);
    says(
        &with("one", "", node_groups(&[("old", 1, 40)])),
        "blocked",
        &["none of cluster-autoscaler's node groups"],
    );
}

#[test]
fn the_labels_of_an_empty_node_group_are_not_known() {
    let status = [node_groups(&[("old", 1, 1), ("gpu", 0, 4)])];
    says(&moved("pool: gpu", "", &status), "unknown", &["group `gpu` is empty"]);
    says(&moved("pool: other", "", &status), "stranded", &["node groups with no node"]);
}

#[test]
fn gke_makes_a_pool_for_a_compute_class_and_adds_its_toleration() {
    let class = |spec: &str| {
        yaml(&format!(
            "{{apiVersion: cloud.google.com/v1, kind: ComputeClass, metadata: {{name: cheap}}, spec: {{{spec}}}}}"
        ))
    };
    let creating = |priority: &str| {
        [class(&format!("nodePoolAutoCreation: {{enabled: true}}, priorities: [{priority}]"))]
    };
    let (to_class, spot) = ("cloud.google.com/compute-class: cheap", creating("{spot: true}"));
    says(&moved(to_class, "", &spot), "needsNodes", &["ComputeClass `cheap` grows for 2 pods"]);
    says(
        &moved("cloud.google.com/compute-class: chaep", "", &spot),
        "stranded",
        &["compute-class=cheap?"],
    );
    says(
        &moved("cloud.google.com/gke-spot: 'true'", "", &spot),
        "stranded",
        &["untolerated taint"],
    );
    let small = creating("{machineType: n2-standard-4}");
    says(&moved(to_class, &asking("cpu: 6"), &small), "stranded", &["allows no machine"]);
    let both = creating("{machineType: n2-standard-4}, {machineFamily: c3}");
    says(&moved(to_class, &asking("cpu: 6"), &both), "needsNodes", &[]);

    let manual = class("priorities: [{spot: true}]");
    says(&moved(to_class, "", std::slice::from_ref(&manual)), "stranded", &["makes no node pools"]);
    let taint = "{key: cloud.google.com/compute-class, value: cheap, effect: NoSchedule}";
    let member = merged(
        sized_node("member", 8),
        &format!("metadata: {{labels: {{{to_class}}}}}, spec: {{taints: [{taint}]}}"),
    );
    assert_eq!(moved(to_class, "", &[manual, member]), "fits");
}
