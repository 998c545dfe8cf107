//! Volumes and devices, in clusters that are given as files.

use super::fixtures::{RESTART, TO_SMALL, pools, rows, running, says, sized_node};
use crate::support::*;

pub fn object(kind: &str, name: &str, rest: &str) -> Value {
    let (version, kind) = kind.split_once(' ').unwrap();
    yaml(&format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: {name}}}, {rest}}}"))
}

fn disk(name: &str, mode: &str) -> Vec<Value> {
    let volume = format!("spec: {{accessModes: [{mode}], csi: {{driver: a.io}}}}");
    let claim = format!("spec: {{accessModes: [{mode}], volumeName: {name}}}");
    vec![
        object("v1 PersistentVolume", name, &volume),
        object("v1 PersistentVolumeClaim", name, &claim),
    ]
}

fn mounting(claim: &str) -> String {
    format!(
        "template: {{spec: {{volumes: [{{name: a, persistentVolumeClaim: {{claimName: {claim}}}}}]}}}}"
    )
}

const RECREATE: &str = "strategy: {type: Recreate}";

#[test]
fn a_disk_is_attached_to_one_node_at_a_time() {
    let web = |more: &str| {
        running("Deployment", "web", &["large"], &format!("{}, {more}", mounting("data")))
    };
    let (nodes, single) = (pools(9), disk("data", "ReadWriteOnce"));
    says(
        &rows(TO_SMALL, &[&nodes, &single, &web("")])[0],
        "blocked",
        &[
            "claim `data` while a pod on another node has it",
            "Recreate, or leave this workload out",
        ],
    );
    says(&rows(RESTART, &[&nodes, &single, &web("")])[0], "fits", &["tight", "ReadWriteOnce"]);
    assert!(!rows(RESTART, &[&nodes[..1], &single, &web("")])[0].contains("tight"));
    let unattached =
        [object("storage.k8s.io/v1 CSIDriver", "a.io", "spec: {attachRequired: false}")];
    says(&rows(TO_SMALL, &[&nodes, &single, &unattached, &web("")])[0], "fits", &["no CSINodes"]);
    says(&rows(TO_SMALL, &[&nodes, &disk("data", "ReadWriteMany"), &web("")])[0], "fits", &[]);
    says(&rows(TO_SMALL, &[&nodes, &single, &web(RECREATE)])[0], "fits", &[]);

    // Recreate is no cure while another workload has the disk.
    let backup = &running("Job", "backup", &["large"], &mounting("data"))[..1];
    let held = rows(TO_SMALL, &[&nodes, &single, backup, &web("")]).remove(0);
    assert!(held.starts_with("blocked") && !held.contains("Recreate"), "{held}");
}

#[test]
fn a_node_attaches_only_so_many_volumes() {
    let with_limit = |count: u32, neighbours: &str, workload: &[Value]| {
        let drivers =
            format!("spec: {{drivers: [{{name: a.io, allocatable: {{count: {count}}}}}]}}");
        let limit = [object("storage.k8s.io/v1 CSINode", "small", &drivers)];
        let disks =
            ["data", "other", "data-db-0", "data-db-1"].map(|name| disk(name, "ReadWriteMany"));
        let other = &running("Job", "other", &["small"], &mounting(neighbours))[..1];
        rows(TO_SMALL, &[&pools(9), &limit, &disks.concat(), other, workload]).remove(0)
    };
    let web = running("Deployment", "web", &["large"; 3], &mounting("data"));
    says(
        &with_limit(1, "other", &web),
        "blocked",
        &["can attach no more volumes of a.io", "add nodes"],
    );
    assert_eq!([with_limit(2, "other", &web), with_limit(1, "data", &web)], ["fits"; 2]);
    let db = running(
        "StatefulSet",
        "db",
        &["large"; 2],
        "volumeClaimTemplates: [{metadata: {name: data}}]",
    );
    says(&with_limit(2, "other", &db), "blocked", &["only 1 of 2"]);
    assert_eq!(with_limit(3, "other", &db), "fits");
}

#[test]
fn each_waiting_claim_needs_a_local_volume_of_its_own() {
    let class =
        "provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer";
    let claim = "{spec: {storageClassName: local, resources: {requests: {storage: 5Gi}}}}";
    let volumes = format!(
        "template: {{spec: {{volumes: [{{name: a, ephemeral: {{volumeClaimTemplate: {claim}}}}}]}}}}"
    );
    let web = running("Deployment", "web", &["large"; 2], &format!("{volumes}, {RECREATE}"));
    let with_volumes = |all: &[(&str, &str)]| {
        let volume = |(number, (node, size)): (usize, &(&str, &str))| {
            let term = format!(
                "{{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}]}}"
            );
            let spec = format!(
                "spec: {{storageClassName: local, capacity: {{storage: {size}}}, local: {{path: /d}}, \
                 nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}}}"
            );
            object("v1 PersistentVolume", &format!("v{number}"), &spec)
        };
        let volumes: Vec<_> = all.iter().enumerate().map(volume).collect();
        let class = [object("storage.k8s.io/v1 StorageClass", "local", class)];
        rows(TO_SMALL, &[&pools(9), &class, &volumes, &web]).remove(0)
    };
    says(
        &with_volumes(&[("large", "5Gi"), ("small", "4Gi")]),
        "stranded",
        &["no free volume for claim `a`"],
    );
    says(
        &with_volumes(&[("small", "5Gi"), ("large", "5Gi")]),
        "blocked",
        &["only 1 of 2", "create a volume"],
    );
    says(&with_volumes(&[("small", "5Gi"), ("small", "9Gi")]), "fits", &[]);
}

pub fn slice(node: &str, models: &[&str]) -> Value {
    let device = |(number, model)| json!({"name": format!("d{number}"), "attributes": {"model": {"string": model}, "api": {"version": "1.2.0"}}});
    let spec = format!("spec: {{driver: a.io, nodeName: {node}, pool: {{name: {node}}}}}");
    let mut slice = object("resource.k8s.io/v1 ResourceSlice", node, &spec);
    slice["spec"]["devices"] = models.iter().enumerate().map(device).collect();
    slice
}

/// A class, and a template with these requests.
pub fn device_template(requests: &str) -> [Value; 2] {
    let class = "spec: {selectors: [{cel: {expression: \"device.driver == 'a.io'\"}}]}";
    let template = format!("spec: {{spec: {{devices: {{requests: [{requests}]}}}}}}");
    [
        object("resource.k8s.io/v1 DeviceClass", "gpu", class),
        object("resource.k8s.io/v1 ResourceClaimTemplate", "gpu", &template),
    ]
}

pub const ANY_GPU: &str = "{name: any, exactly: {deviceClassName: gpu}}";
const WITH_GPU: &str =
    "template: {spec: {resourceClaims: [{name: a, resourceClaimTemplateName: gpu}]}}";

fn selecting(expression: &str) -> String {
    format!(
        "{{name: some, exactly: {{deviceClassName: gpu, selectors: [{{cel: {{expression: \"{expression}\"}}}}]}}}}"
    )
}

#[test]
fn claims_are_matched_against_the_devices_of_each_node() {
    let moved = |replicas: usize, requests: &str, models: &[&str]| {
        let web = running(
            "Deployment",
            "web",
            &vec!["large"; replicas],
            &format!("{WITH_GPU}, {RECREATE}"),
        );
        let slices = [slice("large", &["big"; 8]), slice("small", models)];
        rows(TO_SMALL, &[&pools(9), &slices, &device_template(requests), &web]).remove(0)
    };
    let big = selecting("device.attributes['a.io'].model == 'big'");
    says(
        &moved(1, ANY_GPU, &[]),
        "stranded",
        &["free devices of class gpu", "plugin `node-selector`"],
    );
    says(&moved(1, &big, &["small"]), "stranded", &[]);
    says(&moved(2, &big, &["big", "small"]), "blocked", &["only 1 of 2"]);
    says(&moved(2, ANY_GPU, &["big", "small"]), "fits", &[]);
    // The first request must leave the only big device to the second.
    says(&moved(1, &format!("{ANY_GPU}, {big}"), &["big", "small"]), "fits", &[]);

    let by_version = selecting("device.attributes['a.io'].api.isGreaterThan(semver('1.0.0'))");
    says(&moved(1, &by_version, &["big"]), "fits", &[]);
    says(&moved(1, &by_version.replace("1.0.0", "1.10.0"), &["big"]), "stranded", &[]);
    let unknown = selecting("device.attributes['a.io'].api.isNewerThanThisPodloom()");
    says(&moved(1, &unknown, &["big"]), "unknown", &["cannot evaluate one of its selectors"]);
    let either = "{name: a, firstAvailable: [{name: b, deviceClassName: gpu}]}";
    says(&moved(1, either, &["big"]), "unknown", &["more than counts and selectors"]);
}

#[test]
fn a_device_is_free_only_once_the_pod_that_has_it_is_gone() {
    let allocated =
        "status: {allocation: {devices: {results: [{driver: a.io, pool: large, device: d0}]}}}";
    let claim = format!("spec: {{devices: {{requests: [{ANY_GPU}]}}}}, {allocated}");
    let claim = [object("resource.k8s.io/v1 ResourceClaim", "made", &claim)];
    let (devices, template) =
        ([sized_node("large", 9), slice("large", &["big"])], device_template(ANY_GPU));
    let restarted = |more: &str, claim_name: &str| {
        let mut web = running("Deployment", "web", &["large"], &format!("{WITH_GPU}, {more}"));
        web[0]["status"]["resourceClaimStatuses"] =
            json!([{"name": "a", "resourceClaimName": claim_name}]);
        rows(RESTART, &[&devices, &template, &claim, &web]).remove(0)
    };
    says(&restarted("", "made"), "blocked", &["even with no edit", "maxUnavailable: 1"]);
    says(&restarted(RECREATE, "made"), "fits", &[]);
    says(&restarted(RECREATE, "another"), "blocked", &["free devices"]);

    let sharing = "template: {spec: {resourceClaims: [{name: a, resourceClaimName: made}]}}";
    let (web, small) = (
        running("Deployment", "web", &["large"; 2], sharing),
        [sized_node("small", 9), slice("small", &["big"])],
    );
    assert_eq!(rows(RESTART, &[&devices, &small, &template, &claim, &web]), ["fits"]);
    says(
        &rows(TO_SMALL, &[&devices, &small, &template, &claim, &web])[0],
        "blocked",
        &["Recreate"],
    );
}

#[test]
fn a_pool_that_grows_brings_neither_devices_nor_a_volume() {
    let pool = "spec: {template: {metadata: {labels: {pool: small}}}}";
    let cluster = [
        sized_node("large", 9),
        object("karpenter.sh/v1 NodePool", "a", pool),
        slice("large", &["big"]),
    ];
    let moved = |more: &str, objects: &[Value]| {
        rows(TO_SMALL, &[&cluster, objects, &running("Deployment", "web", &["large"], more)])
            .remove(0)
    };
    says(&moved("", &[]), "needsNodes", &[]);
    says(
        &moved(WITH_GPU, &device_template(ANY_GPU)),
        "unknown",
        &["which devices a new node would have"],
    );
    let claim = [object("v1 PersistentVolumeClaim", "data", "status: {phase: Pending}")];
    says(&moved(&mounting("data"), &claim), "stranded", &["nothing will bind"]);
}
