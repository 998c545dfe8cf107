//! Sets and removes the labels of nodes, apart from those that the kubelet keeps.

use podloom_sdk::prelude::*;
use podloom_sdk::removals;

/// The kubelet would put these back, and Kubernetes finds a node by its host name.
const KUBELET_LABELS: [&str; 3] =
    ["kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct NodeLabels {
    /// Labels for the nodes.
    labels: Labels,
    /// Keys of labels to remove. One that ends in * stands for every key that starts like it.
    remove_labels: Vec<String>,
    /// Replace the value that a node has for a key.
    r#override: bool,
}

fn label_key(key: &str) -> Result<(), String> {
    match KUBELET_LABELS.iter().any(|kept| names::same_node_label(kept, key)) {
        true => Err(format!("only the kubelet writes the label `{key}`")),
        false => names::qualified_name(key),
    }
}

impl NodeMutator for NodeLabels {
    const GRANTS: &[&str] = &["labels:"];

    fn validate(&self) -> Result<(), InvalidSetting> {
        for (key, value) in &self.labels {
            label_key(key).and(names::label_value(value)).at_key(format_args!("labels.{key}"))?;
        }
        for (index, pattern) in self.remove_labels.iter().enumerate() {
            removals::check(pattern, &self.labels, label_key)
                .at_key(format_args!("removeLabels[{index}]"))?;
        }
        Ok(())
    }

    fn mutate(&self, node: &mut Node) -> Verdict {
        for key in removals::keys(&node.labels(), &self.remove_labels, &self.labels, label_key) {
            node.set_label(&key, None, IfSet::Replace, "a label to remove");
        }
        let if_set = IfSet::overriding(self.r#override);
        for (key, value) in &self.labels {
            node.set_label(key, Some(value), if_set, "a configured label");
        }
        Ok(())
    }
}

podloom_sdk::export!(node NodeLabels);
