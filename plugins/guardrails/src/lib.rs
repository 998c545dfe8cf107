//! Denies or removes the tolerations, node rules and classes that a policy does not allow.

mod nodes;
mod tolerations;

use std::collections::BTreeMap;

use nodes::{LabelLimit, Unconfined};
use podloom_sdk::prelude::*;
use podloom_sdk::{Taint, Toleration};

const NOT_ALLOWED: &str = "the guardrails do not allow it";
/// These two keep a message under the host's cap on a string, however much the workload holds.
const MAX_LISTED: usize = 5;
const MAX_PHRASE_CHARS: usize = 160;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
enum Action {
    #[default]
    Deny,
    Remove,
}

/// A list that is left out allows everything, and an empty one nothing.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Guardrails {
    /// What to do about the rest: Deny (the default) or Remove.
    action: Action,
    /// Taints that pods may tolerate, each as key[=value][:Effect].
    taints: Option<Vec<String>>,
    /// Tolerations that pods may have, as a pod spec writes them. Narrower ones are allowed too.
    tolerations: Option<Vec<Toleration>>,
    /// For each node label, the values that a pod's node may have.
    node_labels: BTreeMap<String, Vec<String>>,
    /// For a pod that could reach other values without naming them: Confine (the default), Deny or Allow.
    unconfined: Unconfined,
    /// The PriorityClasses that pods may name.
    priority_classes: Option<Vec<String>>,
    /// The RuntimeClasses that pods may name.
    runtime_classes: Option<Vec<String>>,
    /// Admit a pod that sets nodeName, although taints and node labels cannot be checked for it.
    allow_node_name: bool,
}

fn is_unlisted(name: &String, allowed: Option<&Vec<String>>) -> bool {
    allowed.is_some_and(|allowed| !allowed.contains(name))
}

fn listed(phrases: &[String]) -> String {
    let shorten = |phrase: &String| match phrase.char_indices().nth(MAX_PHRASE_CHARS) {
        Some((end, _)) => format!("{}...", &phrase[..end]),
        None => phrase.clone(),
    };
    let mut shown: Vec<_> = phrases.iter().take(MAX_LISTED).map(shorten).collect();
    if phrases.len() > MAX_LISTED {
        shown.push(format!("and {} more", phrases.len() - MAX_LISTED));
    }
    shown.join("; ")
}

impl Guardrails {
    fn allowed_tolerations(&self) -> Result<Option<Vec<Toleration>>, InvalidSetting> {
        let mut allowed = self.tolerations.clone().unwrap_or_default();
        for (index, toleration) in allowed.iter().enumerate() {
            toleration.check().at_key(format_args!("tolerations[{index}]"))?;
        }
        for (index, text) in self.taints.iter().flatten().enumerate() {
            allowed
                .push(text.parse::<Taint>().at_key(format_args!("taints[{index}]"))?.toleration());
        }
        Ok((self.taints.is_some() || self.tolerations.is_some()).then_some(allowed))
    }

    fn label_limits(&self) -> impl Iterator<Item = LabelLimit<'_>> {
        let unconfined = self.unconfined;
        self.node_labels.iter().map(move |(key, allowed)| LabelLimit { key, allowed, unconfined })
    }

    /// Names each thing of the pod's that is not allowed. With `Remove`, it also asks for its removal.
    fn inspect(
        &self,
        pod: &mut Pod,
        tolerable: Option<&[Toleration]>,
        action: Action,
    ) -> Vec<String> {
        let mut found = Vec::new();
        // The runtime class goes first, since it takes along what it merged into a Pod.
        if let Some(name) = pod.runtime_class()
            && is_unlisted(&name, self.runtime_classes.as_ref())
        {
            found.push(format!("the runtime class `{name}`"));
            if action == Action::Remove {
                pod.set_runtime_class(None, IfSet::Replace, NOT_ALLOWED);
            }
        }
        if let Some(name) = pod.priority_class()
            && is_unlisted(&name, self.priority_classes.as_ref())
            && !pod.priority_class_is_default()
        {
            found.push(format!("the priority class `{name}`"));
            if action == Action::Remove {
                pod.set_priority_class(None, IfSet::Replace, NOT_ALLOWED);
            }
        }
        if let Some(allowed) = tolerable {
            found.extend(tolerations::inspect(pod, allowed, action));
        }
        for limit in self.label_limits() {
            found.extend(limit.inspect(pod, action));
        }
        found
    }
}

impl Mutator for Guardrails {
    const GRANTS: &[&str] = &[
        "tolerations",
        "remove-tolerations",
        "node-selector",
        "node-affinity",
        "remove-node-affinity",
        "priority-class",
        "runtime-class",
    ];

    fn validate(&self) -> Result<(), InvalidSetting> {
        for (key, values) in &self.node_labels {
            names::qualified_name(key)
                .and(values.iter().try_for_each(|value| names::label_value(value)))
                .at_key(format_args!("nodeLabels.{key}"))?;
        }
        for (setting, classes) in
            [("priorityClasses", &self.priority_classes), ("runtimeClasses", &self.runtime_classes)]
        {
            for (index, name) in classes.iter().flatten().enumerate() {
                names::dns_subdomain(name).at_key(format_args!("{setting}[{index}]"))?;
            }
        }
        self.allowed_tolerations().map(drop)
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        let tolerable =
            self.allowed_tolerations().map_err(|error| Refusal::Failed(error.to_string()))?;
        let has_node_name = pod.node_name().is_some();
        let limits_nodes = tolerable.is_some() || !self.node_labels.is_empty();
        if has_node_name && limits_nodes && !self.allow_node_name {
            return Err(Refusal::Denied(
                "not allowed: nodeName, which bypasses the scheduler".into(),
            ));
        }
        if let Some(allowed) = &tolerable {
            tolerations::remove_unearned(pod, allowed);
        }
        if self.action == Action::Remove {
            let removed = self.inspect(pod, tolerable.as_deref(), Action::Remove);
            if !removed.is_empty() {
                pod.warn(&format!("not allowed, and so removed: {}", listed(&removed)));
            }
        }
        // This also catches what could not be removed, such as a field that the object's kind protects.
        let mut found = self.inspect(pod, tolerable.as_deref(), Action::Deny);
        if found.is_empty() && !has_node_name {
            found.extend(self.label_limits().filter_map(|limit| limit.confine(pod).err()));
        }
        match found.is_empty() {
            true => Ok(()),
            false => Err(Refusal::Denied(format!("not allowed: {}", listed(&found)))),
        }
    }
}

podloom_sdk::export!(Guardrails);
