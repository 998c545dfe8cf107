//! What a Pod gets at admission. The webhook, the controller and every report ask here.

use super::edit::RecordedEdit;
use crate::engine::chain::{Chain, Outcome, pod_level};
use crate::model::edit::{Change, Path};
use crate::plugin::sandbox::CallBudget;
use crate::policy::{Policy, PolicySet};
use crate::workload::Template;

/// A policy that does not run, with the edits that the Pod gets from it instead.
#[derive(Clone, Copy)]
pub struct KeptEdits<'p> {
    pub policy: &'p Policy,
    pub edits: &'p [RecordedEdit],
}

#[derive(Clone, Copy)]
pub struct PodWrite<'p, 'a> {
    pub policies: &'p PolicySet,
    /// Whether its template has had the edits of the policies on templates.
    pub inherits: bool,
    /// The pod-level amounts that podloom wrote in that template.
    pub sized: &'a [Path],
    pub kept: &'a [KeptEdits<'p>],
    pub budget: CallBudget,
}

/// A trace leaves out what the API server works out from a class. Those fields must go when the class changes.
fn repeat<'p>(chain: &mut Chain<'p, '_>, policy: &'p Policy, entry: &'p RecordedEdit) {
    let derived: &[_] = match entry.path.key_at(1) {
        _ if entry.change.stands(&entry.path, chain.view()) => &[],
        Some("priorityClassName") => &["priority", "preemptionPolicy"],
        Some("runtimeClassName") => &["overhead"],
        _ => &[],
    };
    chain.repeat(policy, &entry.plugin, &entry.path, &entry.change);
    for path in derived.iter().map(|field| Path::of(&["spec", field])) {
        if let Some(old) = path.get(chain.view()).cloned() {
            chain.repeat(policy, &entry.plugin, &path, &Change::Set { old: Some(old), new: None });
        }
    }
}

impl<'p> PodWrite<'p, '_> {
    pub fn run(&self, pod: &Template) -> Outcome<'p> {
        let mut chain = Chain::new(pod, self.budget);
        let kept_ids: Vec<_> =
            self.kept.iter().filter_map(|kept| self.policies.id_of(&kept.policy.name)).collect();
        let mut last = None;
        while let Some(id) = self.policies.next_among(last, &kept_ids, &pod.context, chain.view()) {
            let policy = self.policies.at(id);
            match self.kept.iter().find(|kept| kept.policy.name == policy.name) {
                Some(kept) => {
                    kept.edits.iter().for_each(|entry| repeat(&mut chain, policy, entry));
                    chain.end_turn(policy);
                }
                None if policy.edits_pod(self.inherits) => chain.run(policy),
                None => {}
            }
            last = Some(id);
        }
        chain.judge(self.policies, &pod.view);
        let mut outcome = chain.finish();
        if outcome.after["spec"]["resources"].is_object() {
            pod_level::cover_pod(&mut outcome.after, pod, self.policies, self.sized);
        }
        outcome
    }
}
