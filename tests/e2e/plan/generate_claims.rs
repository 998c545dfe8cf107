//! Volumes, attach limits, devices and resizes for a generated cluster. Each gives fields for the new pod's spec.

use super::generate::Case;
use crate::support::*;

fn mounting(claims: &[&str]) -> Value {
    let volume = |claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    claims.iter().map(volume).collect()
}

/// The positions of the running pods among the objects, which are moved to the end so that their claims come first.
fn running_pods(case: &mut Case) -> std::ops::Range<usize> {
    let pods: Vec<_> = case.objects.extract_if(.., |object| object["kind"] == "Pod").collect();
    let start = case.objects.len();
    case.objects.extend(pods);
    start..case.objects.len()
}

fn add_class(case: &mut Case, fields: &str) {
    case.add_global("storage.k8s.io/v1 StorageClass", "CASE", &format!("{{{fields}}}"));
}

fn claim_spec(more: &str) -> String {
    format!(
        "{{spec: {{storageClassName: CASE, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 2Gi}}}}, {more}}}}}"
    )
}

/// One claim, which is bound in a zone, is yet to get its volume, or never will.
pub fn one_volume(case: &mut Case) -> Value {
    match case.rng.u8(..9) {
        0 | 1 => {
            let zoned = "{metadata: {labels: {topology.kubernetes.io/zone: a__c}}}";
            case.add_bound_claim("data", "ReadWriteOnce", zoned)
        }
        2 | 3 => {
            let volume = case.in_zone();
            case.add_bound_claim("data", "ReadWriteOnce", &volume);
        }
        4 => {}
        kind => {
            match kind {
                5 => {}
                6 => add_class(case, "provisioner: a.io"),
                _ => add_class(
                    case,
                    "provisioner: a.io, volumeBindingMode: WaitForFirstConsumer, \
                     allowedTopologies: [{matchLabelExpressions: [{key: zone-CASE, values: [a]}]}]",
                ),
            }
            case.add("v1 PersistentVolumeClaim", "data", &claim_spec(""));
        }
    }
    mounting(&["data"])
}

/// Claims that wait for local volumes.
pub fn local_volumes(case: &mut Case) -> Value {
    add_class(
        case,
        "provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer",
    );
    for number in 0..case.rng.usize(..=5) {
        let node = case.rng.choice(case.nodes.clone()).unwrap();
        let flaw = case.one_of(&[
            "{}",
            "{}",
            "{}",
            "{}",
            "{spec: {capacity: {storage: 1Gi}}}",
            "{spec: {accessModes: [ReadOnlyMany]}}",
            "{spec: {volumeMode: Block}}",
            "{spec: {claimRef: {namespace: CASE, name: other}}}",
            "{metadata: {labels: {disk: slow}}}",
        ]);
        let volume = format!(
            "{{metadata: {{labels: {{disk: fast}}}}, spec: {{storageClassName: CASE, accessModes: [ReadWriteOnce], \
             capacity: {{storage: 2Gi}}, local: {{path: /d}}, nodeAffinity: {{required: {{nodeSelectorTerms: \
             [{{matchExpressions: [{{key: host-CASE, operator: In, values: [{node}]}}]}}]}}}}}}}}"
        );
        json_patch::merge(
            case.add_global("v1 PersistentVolume", &format!("CASE-{number}"), &volume),
            &flaw,
        );
    }
    let spec = claim_spec(case.pick(&["", "selector: {matchLabels: {disk: fast}}"]));
    if case.one_in(4) {
        return case.value(&format!("[{{name: own, ephemeral: {{volumeClaimTemplate: {spec}}}}}]"));
    }
    let claims = &["one", "two"][..case.pick(&[1, 1, 2])];
    claims.iter().for_each(|claim| _ = case.add("v1 PersistentVolumeClaim", claim, &spec));
    mounting(claims)
}

/// Nodes that attach few volumes, some of which the running pods have.
pub fn attach_limits(case: &mut Case) -> Value {
    const CLAIMS: [&str; 4] = ["a", "b", "c", "d"];
    for node in case.nodes.clone() {
        let limit = case
            .pick(&["count: 0", "count: 1", "count: 1", "count: 1", "count: 2", "count: 2", ""]);
        let drivers = format!(
            "[{{name: a.io, nodeID: id, allocatable: {{{limit}}}}}, {{name: b.io, nodeID: id}}]"
        );
        case.add_global(
            "storage.k8s.io/v1 CSINode",
            &node,
            &format!("{{spec: {{drivers: {drivers}}}}}"),
        );
    }
    for claim in CLAIMS {
        let volume = case.pick(&["{}", "{}", "{}", "{spec: {csi: {driver: b.io}}}"]);
        case.add_bound_claim(claim, "ReadWriteMany", volume);
    }
    for pod in running_pods(case) {
        case.objects[pod]["spec"]["volumes"] = mounting(&[case.pick(&CLAIMS)]);
    }
    mounting(&CLAIMS[..case.pick(&[1, 2, 2])])
}

fn device_request(case: &mut Case, name: &str) -> Value {
    let selector = case.pick(&[
        "true",
        "true",
        "device.attributes['CASE.io'].model == 'big'",
        "device.attributes['CASE.io'].cores > 2 || has(device.attributes['b.io'].fast)",
        "device.capacity['CASE.io'].memory.compareTo(quantity('16Gi')) >= 0",
        "cel.bind(own, device.attributes['CASE.io'], own.model in ['small'] && own.cores < 4)",
    ]);
    let amount = case.pick(&["", "", "", "count: 2", "allocationMode: All"]);
    case.value(&format!(
        "{{name: {name}, exactly: {{deviceClassName: CASE, selectors: [{{cel: {{expression: \"{selector}\"}}}}], {amount}}}}}"
    ))
}

/// Nodes with devices, some of which claims have already.
pub fn devices(case: &mut Case) -> Value {
    let class = "{spec: {selectors: [{cel: {expression: \"device.driver == 'CASE.io'\"}}]}}";
    case.add_global("resource.k8s.io/v1 DeviceClass", "CASE", class);
    let mut held = Vec::new();
    for node in case.nodes.clone() {
        let device = |case: &mut Case, number| {
            let (model, memory) = case.pick(&[("big", "32Gi"), ("small", "8Gi")]);
            let (cores, more) = (case.rng.u8(1..6), case.pick(&["", "b.io/fast: {bool: true}"]));
            case.value(&format!(
                "{{name: d{number}, attributes: {{model: {{string: {model}}}, cores: {{int: {cores}}}, {more}}}, \
                 capacity: {{memory: {{value: {memory}}}}}}}"
            ))
        };
        let devices: Vec<_> =
            (0..case.rng.usize(..=3)).map(|number| device(case, number)).collect();
        held.extend((!devices.is_empty() && case.one_in(2)).then(|| node.clone()));
        let slice = format!(
            "{{spec: {{driver: CASE.io, nodeName: {node}, pool: {{name: {node}, generation: 1, resourceSliceCount: 1}}}}}}"
        );
        case.add_global("resource.k8s.io/v1 ResourceSlice", &node, &slice)["spec"]["devices"] =
            devices.into();
    }
    for node in &held {
        let claim = format!(
            "{{spec: {{devices: {{requests: [{{name: a, exactly: {{deviceClassName: CASE}}}}]}}}}, status: {{allocation: \
             {{devices: {{results: [{{request: a, driver: CASE.io, pool: {node}, device: d0}}]}}, nodeSelector: \
             {{nodeSelectorTerms: [{{matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]}}]}}}}}}}}"
        );
        case.add("resource.k8s.io/v1 ResourceClaim", node, &claim);
    }
    let mut shared = None;
    for pod in running_pods(case) {
        let spec = &mut case.objects[pod]["spec"];
        if held.iter().any(|node| spec["nodeName"] == **node) {
            spec["resourceClaims"] = json!([{"name": "a", "resourceClaimName": spec["nodeName"]}]);
            shared = Some(spec["resourceClaims"].clone());
        }
    }
    if let Some(claims) = shared.filter(|_| case.one_in(4)) {
        return claims;
    }
    let names = &["a", "b"][..case.pick(&[1, 1, 2])];
    let requests: Vec<_> = names.iter().map(|name| device_request(case, name)).collect();
    let spec = json!({"devices": {"requests": requests}});
    if case.one_in(2) {
        case.add("resource.k8s.io/v1 ResourceClaim", "new", "{}")["spec"] = spec;
        return yaml("[{name: a, resourceClaimName: new}]");
    }
    case.add("resource.k8s.io/v1 ResourceClaimTemplate", "new", "{}")["spec"]["spec"] = spec;
    yaml("[{name: a, resourceClaimTemplateName: new}]")
}

/// The status of a running pod with these resources whose cpu is being resized, or cannot be.
pub fn resizing(case: &mut Case, resources: &Value) -> Value {
    let mut requests = json!({});
    for side in ["limits", "requests"]
        .map(|side| &resources[side])
        .into_iter()
        .filter(|side| side.is_object())
    {
        json_patch::merge(&mut requests, side);
    }
    let [actual, allocated] = [(); 2].map(|()| {
        requests["cpu"] = case.pick(&["10m", "10m", "900m", "1900m", "3800m"]).into();
        requests.clone()
    });
    let condition = case.one_of(&[
        "{type: PodResizeInProgress, status: 'True'}",
        "{type: PodResizePending, status: 'True', reason: Deferred}",
        "{type: PodResizePending, status: 'True', reason: Infeasible}",
    ]);
    let resources = json!({"requests": actual, "limits": resources["limits"]});
    json!({
        "conditions": [condition],
        "containerStatuses": [{"name": "app", "resources": resources, "allocatedResources": allocated}],
    })
}
