//! Which runtime and priority classes an evaluation hangs on, so that a change to one repeats no other.

use crate::engine::chain::Outcome;
use crate::model::pod::ClusterFacts;

/// The classes that policies chose for a workload. Its own are in its text.
#[derive(Default)]
pub struct ClassDependencies {
    chosen: Vec<String>,
    /// A plugin that fails leaves no trace of what it chose.
    has_failure: bool,
}

/// How two versions of a cluster's facts differ for a plugin or an expression.
#[derive(Default)]
pub struct FactsChange {
    classes: Vec<String>,
    affects_all: bool,
}

impl ClassDependencies {
    pub fn note(&mut self, outcome: &Outcome) {
        self.has_failure |= outcome.steps.iter().any(|step| step.failure.is_some());
        for edit in outcome.steps.iter().flat_map(|step| &step.entries.edits) {
            if matches!(edit.path.key_at(1), Some("runtimeClassName" | "priorityClassName"))
                && let Some(class) = edit.change.written().and_then(|name| name.as_str())
                && !self.chosen.iter().any(|known| known == class)
            {
                self.chosen.push(class.to_owned());
            }
        }
    }
}

impl FactsChange {
    pub fn between(old: &ClusterFacts, new: &ClusterFacts) -> Self {
        let runtime = old.runtime_classes.keys().chain(new.runtime_classes.keys());
        let runtime =
            runtime.filter(|name| old.runtime_classes.get(*name) != new.runtime_classes.get(*name));
        // Of a priority class, an evaluation reads only whether it is the default.
        let is_default =
            |facts: &ClusterFacts, name| facts.priority_classes.get(name) == Some(&true);
        let priority = old.priority_classes.keys().chain(new.priority_classes.keys());
        let priority = priority.filter(|name| is_default(old, *name) != is_default(new, *name));
        Self {
            classes: runtime.chain(priority).cloned().collect(),
            affects_all: old.drops_pod_resources != new.drops_pod_resources,
        }
    }

    pub fn is_none(&self) -> bool {
        !self.affects_all && self.classes.is_empty()
    }

    /// `text` is the workload as JSON.
    pub fn affects(&self, text: &str, dependencies: &ClassDependencies) -> bool {
        let is_used = |class: &String| {
            dependencies.has_failure || dependencies.chosen.contains(class) || text.contains(class)
        };
        self.affects_all || self.classes.iter().any(is_used)
    }
}
