use podloom_sdk::prelude::*;
use podloom_sdk::{Labels, NodeTerm};

const OS: &str = "kubernetes.io/os";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct NodeSelector {
    /// Node labels that pods must run on. They never reach a DaemonSet.
    labels: Labels,
    /// Node labels for DaemonSets alone.
    daemon_set_labels: Labels,
    /// Replace the workload's own value for a key.
    r#override: bool,
}

/// Whether the pod's own rules leave no node with this label.
fn rules_out(pod: &Pod, terms: &[NodeTerm], key: &str, value: &str) -> bool {
    let admits = |term: &NodeTerm| {
        term.match_expressions.iter().all(|rule| rule.key != key || rule.accepts(Some(value)))
    };
    (!terms.is_empty() && !terms.iter().any(admits))
        || (key == OS && pod.os().is_some_and(|os| os != value))
}

impl Mutator for NodeSelector {
    const GRANTS: &[&str] = &["node-selector"];

    fn validate(&self) -> Result<(), InvalidSetting> {
        for (setting, labels) in
            [("labels", &self.labels), ("daemonSetLabels", &self.daemon_set_labels)]
        {
            for (key, value) in labels {
                names::label(key, value).at_key(format_args!("{setting}.{key}"))?;
            }
        }
        Ok(())
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        let (labels, reason) = match pod.workload().kind.as_str() {
            "DaemonSet" => (&self.daemon_set_labels, "a configured label for DaemonSets"),
            _ => (&self.labels, "a configured node label"),
        };
        let terms = pod.required_node_terms();
        for (key, value) in labels {
            pod.set_node_selector(key, Some(value), IfSet::overriding(self.r#override), reason);
            if rules_out(pod, &terms, key, value) && pod.node_selector().get(key) == Some(value) {
                pod.warn(&format!(
                    "`{key}={value}` contradicts the pod's own rules, so it can run on no node"
                ));
            }
        }
        Ok(())
    }
}

podloom_sdk::export!(NodeSelector);
