//! Adds, removes and renames the labels in the node selector. DaemonSets have a list of their own.

use std::collections::BTreeMap;

use podloom_sdk::prelude::*;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct NodeSelector {
    /// Node labels that pods must run on. They never reach a DaemonSet.
    labels: Labels,
    /// Node labels for DaemonSets alone.
    daemon_set_labels: Labels,
    /// Add none of the labels if the pod's own rules exclude one of them.
    all_or_nothing: bool,
    /// Keys to take out of the node selector.
    remove: Vec<String>,
    /// Also take those keys out of DaemonSets, which then run on more nodes.
    daemon_sets: bool,
    /// Keys to rename, from the old to the new. The pod's value stays.
    rename: BTreeMap<String, String>,
    /// Set a label even against the workload's own selector, affinity or os.
    r#override: bool,
}

impl NodeSelector {
    /// For a key that is to go, and so must not come back.
    fn check_gone(&self, key: &str) -> Result<(), String> {
        if self.labels.contains_key(key) || self.daemon_set_labels.contains_key(key) {
            return Err(format!("`{key}` is both set and taken out"));
        } else if self.rename.values().any(|new| new == key) {
            return Err(format!("`{key}` is both taken out and the new name of a key"));
        }
        names::qualified_name(key)
    }

    fn rename_key(&self, pod: &mut Pod, old: &str, new: &str) {
        let selector = pod.node_selector();
        if let Some(value) = selector.get(old) {
            pod.set_node_selector(old, None, IfSet::Replace, &format!("renamed to {new}"));
            match selector.get(new).filter(|own| *own != value && !self.r#override) {
                Some(own) => pod.warn(&format!(
                    "`{old}={value}` is dropped and not renamed, since the pod selects `{new}={own}`"
                )),
                None => {
                    let reason = format!("renamed from {old}");
                    pod.set_node_selector(new, Some(value), IfSet::Replace, &reason)
                }
            }
        }
        let terms = pod.required_node_terms();
        if terms.iter().flat_map(|term| &term.match_expressions).any(|rule| rule.key == old) {
            pod.warn(&format!("the pod's required node affinity still has the old key `{old}`"));
        }
    }

    fn add(&self, pod: &mut Pod, labels: &Labels, reason: &str) {
        if self.all_or_nothing {
            let pairs = Vec::from_iter(labels.iter().map(|(key, value)| (&**key, &**value)));
            if let Some(conflict) = pod.node_rules().conflict(&pairs) {
                return pod.note(&format!("none of the labels is added, because {conflict}"));
            }
        }
        for (key, value) in labels {
            pod.set_node_selector(key, Some(value), IfSet::overriding(self.r#override), reason);
        }
        if !self.r#override {
            return;
        }
        let rules = pod.node_rules();
        for (key, value) in labels {
            if rules.conflict(&[(key, value)]).is_some()
                && pod.node_selector().get(key) == Some(value)
            {
                pod.warn(&format!(
                    "`{key}={value}` contradicts the pod's own rules, so it can run on no node"
                ));
            }
        }
    }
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
        for (index, key) in self.remove.iter().enumerate() {
            let checked = match self.rename.contains_key(key) {
                true => Err(format!("`{key}` is both removed and renamed")),
                false => self.check_gone(key),
            };
            checked.at_key(format_args!("remove[{index}]"))?;
        }
        for (old, new) in &self.rename {
            let checked = self.check_gone(old).and(names::qualified_name(new));
            checked.at_key(format_args!("rename.{old}"))?;
        }
        if self.all_or_nothing && self.r#override {
            return Err(InvalidSetting::new("allOrNothing", "`override` always sets all labels"));
        }
        Ok(())
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        let is_daemon_set = pod.workload_kind() == "DaemonSet";
        for (old, new) in &self.rename {
            if !pod.placement_is_fixed() {
                self.rename_key(pod, old, new);
            }
        }
        for key in self.remove.iter().filter(|_| self.daemon_sets || !is_daemon_set) {
            pod.set_node_selector(key, None, IfSet::Replace, "a key to remove");
        }
        match is_daemon_set {
            true => self.add(pod, &self.daemon_set_labels, "a configured label for DaemonSets"),
            false => self.add(pod, &self.labels, "a configured node label"),
        }
        Ok(())
    }
}

podloom_sdk::export!(NodeSelector);
