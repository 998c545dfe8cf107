use podloom_sdk::prelude::*;
use podloom_sdk::{NodePreference, Requirement};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct NodeAffinity {
    /// Rules that a node must all meet. Each is ANDed into every term that the pod has.
    required: Vec<Requirement>,
    /// Preferences as a pod spec writes them: a weight and a preference.
    preferred: Vec<NodePreference>,
    /// Also narrow DaemonSets.
    daemon_sets: bool,
    /// Replace the weight of a preference that the workload has too.
    r#override: bool,
}

/// Whether some label value, or its absence, meets all of the rules.
fn can_hold(rules: &[&Requirement]) -> bool {
    let listed = rules.iter().flat_map(|rule| &rule.values);
    let bounds = listed.clone().filter_map(|value| value.parse::<i64>().ok());
    let beside = bounds.flat_map(|n| [n.saturating_sub(1), n.saturating_add(1)]);
    // Leading zeros give a spelling that no NotIn list is likely to hold.
    let beside = beside.map(|n| format!("{n:022}"));
    let mut candidates = listed.cloned().chain(beside).chain(["?".into()]).map(Some).chain([None]);
    candidates.any(|value| rules.iter().all(|rule| rule.accepts(value.as_deref())))
}

impl Mutator for NodeAffinity {
    const GRANTS: &[&str] = &["node-affinity"];

    fn validate(&self) -> Result<(), InvalidSetting> {
        for (index, rule) in self.required.iter().enumerate() {
            let key = format!("required[{index}]");
            rule.check().at_key(&key)?;
            let so_far = self.required[..=index].iter().filter(|other| other.key == rule.key);
            if !can_hold(&so_far.collect::<Vec<_>>()) {
                let message =
                    format!("`{rule}` contradicts an earlier rule, so no node could match");
                return Err(InvalidSetting::new(key, message));
            }
        }
        for (index, entry) in self.preferred.iter().enumerate() {
            let key = format!("preferred[{index}]");
            entry.check().at_key(&key)?;
            if self.preferred[..index].iter().any(|other| other.preference == entry.preference) {
                return Err(InvalidSetting::new(key, "an earlier entry has the same preference"));
            }
        }
        Ok(())
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        if pod.workload().kind == "DaemonSet" && !self.daemon_sets {
            pod.note("DaemonSets are spared unless `daemonSets` is true");
            return Ok(());
        }
        for rule in &self.required {
            pod.require_node(rule, "a configured rule, ANDed into every term");
        }
        for preference in &self.preferred {
            pod.prefer_node(
                preference,
                IfSet::overriding(self.r#override),
                "a configured preference",
            );
        }
        if pod.placement_is_fixed() {
            return Ok(());
        }
        let (terms, selector) = (pod.required_node_terms(), pod.node_selector());
        for rule in &self.required {
            let pinned = selector.get(&rule.key).is_none_or(|value| rule.accepts(Some(value)));
            let possible = terms.iter().any(|term| {
                can_hold(
                    &term
                        .match_expressions
                        .iter()
                        .filter(|r| r.key == rule.key)
                        .collect::<Vec<_>>(),
                )
            });
            if !(pinned && possible) {
                pod.warn(&format!(
                    "`{rule}` contradicts the pod's own rules, so no node can match"
                ));
            }
        }
        Ok(())
    }
}

podloom_sdk::export!(NodeAffinity);
