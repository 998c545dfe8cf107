//! The limit on tolerations.

use podloom_sdk::{Pod, Toleration, defaults};

use crate::{Action, NOT_ALLOWED};

/// What Kubernetes gives this workload's Pods in any case, so that it gains nothing by writing it.
fn granted_by_kubernetes(pod: &Pod) -> Vec<Toleration> {
    let mut granted = pod.added_tolerations();
    granted.extend(defaults::eviction_tolerations());
    if pod.workload_kind() == "DaemonSet" {
        let host_network = pod.host_namespaces().iter().any(|name| name == "hostNetwork");
        granted.extend(defaults::daemon_set_tolerations(host_network));
    }
    granted
}

/// Kubernetes may add a toleration for a resource whose amount is zero. The Pod fits any node with that amount, so
/// it could reach any taint by naming a resource after it. Its owner may not have asked, so this denies nothing.
pub fn remove_unearned(pod: &mut Pod, allowed: &[Toleration]) {
    let amounts = pod.aggregate_resources();
    for added in pod.added_tolerations() {
        let mut of_key = amounts.iter().filter(|(_, name, _)| *name == added.key).peekable();
        let is_unearned = of_key.peek().is_some() && of_key.all(|(.., amount)| amount.is_zero());
        if is_unearned && !allowed.iter().any(|wider| wider.covers(&added)) {
            pod.remove_toleration(&added, "the pod asks for none of this resource");
        }
    }
}

/// The toleration of just what both tolerate, if there is one.
fn common_part(own: &Toleration, allowed: &Toleration) -> Option<Toleration> {
    let stated =
        |own: &String, allowed: &String| if own.is_empty() { allowed } else { own }.clone();
    let narrower = if own.operator == "Exists" { allowed } else { own };
    let common = Toleration {
        key: stated(&own.key, &allowed.key),
        effect: stated(&own.effect, &allowed.effect),
        toleration_seconds: own
            .toleration_seconds
            .into_iter()
            .chain(allowed.toleration_seconds)
            .min(),
        ..narrower.clone()
    };
    (own.covers(&common) && allowed.covers(&common) && common.check().is_ok()).then_some(common)
}

fn describe(
    Toleration { key, operator, value, effect, toleration_seconds }: &Toleration,
) -> String {
    let effect = if effect.is_empty() { String::new() } else { format!(":{effect}") };
    let time = toleration_seconds.map(|seconds| format!(" for {seconds}s")).unwrap_or_default();
    match operator.as_str() {
        _ if key.is_empty() => format!("the toleration of every taint{effect}{time}"),
        "Exists" => format!("the toleration {key}{effect}{time}"),
        "" | "Equal" => format!("the toleration {key}={value}{effect}{time}"),
        _ => format!("the toleration {key} {operator} {value}{effect}{time}"),
    }
}

pub fn inspect(pod: &mut Pod, allowed: &[Toleration], action: Action) -> Vec<String> {
    let (mut excess, granted) = (pod.tolerations(), granted_by_kubernetes(pod));
    excess.retain(|own| !allowed.iter().chain(&granted).any(|wider| wider.covers(own)));
    if action == Action::Remove {
        // All go first, or one that is too wide would cover what is kept of another.
        excess.iter().for_each(|own| pod.remove_toleration(own, NOT_ALLOWED));
        for own in &excess {
            for part in allowed.iter().filter_map(|allowed| common_part(own, allowed)) {
                pod.add_toleration(&part, "the allowed part of a wider toleration");
            }
        }
    }
    excess.iter().map(describe).collect()
}
