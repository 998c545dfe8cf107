//! Which fields a plugin may edit.

/// Grants that name a field. Labels and annotations are granted by `labels:PREFIX` and
/// `annotations:PREFIX` instead.
pub const FIELD_GRANTS: [&str; 21] = [
    "runtime-class",
    "tolerations",
    "remove-tolerations",
    "node-selector",
    "node-affinity",
    "remove-node-affinity",
    "pod-affinity",
    "remove-pod-affinity",
    "topology-spread",
    "remove-topology-spread",
    "priority-class",
    "scheduler-name",
    "scheduling-gates",
    "pod-resources",
    "container-resources",
    "resource-claims",
    "remove-resource-claims",
    "resize-policy",
    "termination-grace-period",
    "taints",
    "remove-taints",
];

fn is_prefix(grant: &str) -> bool {
    grant.starts_with("labels:") || grant.starts_with("annotations:")
}

pub fn is_known(grant: &str) -> bool {
    FIELD_GRANTS.contains(&grant) || is_prefix(grant)
}

/// Whether `held` permits all that `wanted` does.
pub fn covers(held: &[String], wanted: &str) -> bool {
    held.iter().any(|grant| grant == wanted || (is_prefix(grant) && wanted.starts_with(grant)))
}

/// What both a plugin's declaration and a policy's list permit.
pub fn narrow(declared: &[String], listed: &[String]) -> Vec<String> {
    let kept = declared.iter().filter(|grant| covers(listed, grant));
    let tightened = listed.iter().filter(|g| !declared.contains(g) && covers(declared, g));
    kept.chain(tightened).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_narrows_and_never_widens() {
        let list = |grants: &[&str]| grants.iter().map(|g| g.to_string()).collect::<Vec<_>>();
        let declared =
            list(&["tolerations", "node-selector", "labels:a.io/", "annotations:b.io/x"]);
        let listed = list(&["tolerations", "runtime-class", "labels:a.io/team", "annotations:"]);
        assert_eq!(
            narrow(&declared, &listed),
            ["tolerations", "annotations:b.io/x", "labels:a.io/team"]
        );
    }
}
