//! What only the cluster can tell about a write that may be a rollback.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::record::{annotation, set_annotation};
use crate::workload::diagnosis::Diagnosis;
use crate::workload::health::Health;
use crate::workload::ownership::controller_of;
use crate::workload::{ObjectView, revisions};

/// The field manager of `kubectl rollout undo`, in the versions that name one.
pub(super) const UNDO_COMMAND: &str = "kubectl-rollout";

pub struct Lookback {
    /// The workload as each revision that Kubernetes keeps has it, newest first. The record lacks those from before
    /// podloom's first edit, and those of a workload that was made again over its orphans.
    pub(super) former: Vec<Value>,
    /// Whether a Pod crashes or cannot start. A workload's status does not tell that from a rollout that goes well.
    pub(super) is_down: bool,
}

impl Lookback {
    /// An unhealthy workload may go back as it was, and an undo brings a template with edits in it.
    pub fn needs_revisions(old: &Value, new: &Value, manager: &str) -> bool {
        revisions::kept_in(ObjectView::of(old)).is_some()
            && old["spec"]["template"] != new["spec"]["template"]
            && (["", UNDO_COMMAND].contains(&manager)
                || Health::of_known_kind(old).is_some_and(|health| health.is_unwell()))
    }

    pub fn needs_pods(old: &Value, manager: &str) -> bool {
        manager.is_empty()
            && annotation(old).is_some()
            && Health::of_known_kind(old).is_some_and(|health| health.is_unwell())
    }

    /// `revisions` and `pods` are those that the workload selects.
    pub fn new<'a>(
        workload: &Value,
        revisions: impl IntoIterator<Item = &'a Value>,
        pods: impl IntoIterator<Item = &'a Value>,
    ) -> Self {
        let is_own = |revision: &&Value| {
            controller_of(revision).is_some_and(|(_, uid)| workload["metadata"]["uid"] == uid)
        };
        let mut own: Vec<_> = revisions.into_iter().filter(is_own).collect();
        own.sort_by_key(|revision| Reverse(revisions::number_of(revision)));
        let former = |revision: &Value| {
            let mut former = json!({
                "apiVersion": workload["apiVersion"], "kind": workload["kind"],
                "spec": {"template": revisions::template_of(revision)},
            });
            set_annotation(&mut former, annotation(revision));
            former
        };
        Self {
            former: own.into_iter().map(former).collect(),
            is_down: pods.into_iter().any(|pod| Diagnosis::of_pod(pod, "").is_some()),
        }
    }
}
