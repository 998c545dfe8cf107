//! One side of a change: a template's Pods as the API server stores them, and the edits that make them so.

use serde_json::Value;

use super::blame::{CallEdits, Suspects};
use crate::engine::chain::{Chain, Outcome, Stop};
use crate::engine::fit::limit_range;
use crate::engine::write::{KeptEdits, PodWrite, Record, RecordedEdit};
use crate::model::journal::RECORD_ANNOTATION;
use crate::plugin::sandbox::CallBudget;
use crate::policy::PolicySet;
use crate::snapshot::ClusterSnapshot;
use crate::workload::{ObjectView, Template};

pub struct AdmittedPods<'a> {
    pub snapshot: &'a ClusterSnapshot,
    pub pod: Template,
    /// Whether some are known to run on a node.
    pub are_running: bool,
    /// The edits that are on record, the runs of the policies that made the template, and the run on the Pod.
    recorded: Vec<CallEdits>,
    runs: Vec<&'a Outcome<'a>>,
    admission: Option<Outcome<'a>>,
}

/// What admission does to the Pods of one workload.
#[derive(Clone, Copy)]
pub struct PodAdmission<'a> {
    pub policies: &'a PolicySet,
    pub snapshot: &'a ClusterSnapshot,
    /// It holds the record of which pod-level amounts are podloom's.
    pub workload: &'a Value,
    /// False where another operator owns the workload, so that every policy edits its Pods.
    pub inherits: bool,
    pub kept: &'a [KeptEdits<'a>],
    pub budget: CallBudget,
}

impl<'a> PodAdmission<'a> {
    /// The Pods that would be made from this template now.
    pub fn admit(&self, template: &Template) -> AdmittedPods<'a> {
        self.edit(AdmittedPods::unedited(self.snapshot, template))
    }

    fn edit(&self, mut pods: AdmittedPods<'a>) -> AdmittedPods<'a> {
        let Self { policies, workload, inherits, kept, budget, .. } = *self;
        let has_pod_level = pods.pod.view["spec"]["resources"].is_object();
        if !has_pod_level && kept.is_empty() && policies.on_pods(inherits).next().is_none() {
            return pods;
        }
        let record = workload["metadata"]["annotations"][RECORD_ANNOTATION].as_str();
        let sized =
            record.filter(|_| has_pod_level).map(Record::pod_level_paths).unwrap_or_default();
        let mut outcome = PodWrite { policies, inherits, sized: &sized, kept, budget }
            .run(&pods.pod.as_pod_of(ObjectView::of(workload)));
        pods.pod = pods.pod.with_view(outcome.after.take());
        AdmittedPods { admission: Some(outcome), ..pods }
    }

    /// The Pods of this template whose trace has these edits. Only the policies that leave no trace are run.
    pub(super) fn traced(&self, template: &Template, edits: &[RecordedEdit]) -> AdmittedPods<'a> {
        let mut pods = AdmittedPods::unedited(self.snapshot, template).with_recorded(edits);
        if !edits.is_empty() {
            let mut chain = Chain::new(&pods.pod, self.budget);
            edits.iter().for_each(|entry| _ = chain.replay(&entry.path, &entry.change));
            pods.pod = template.with_view(chain.finish().after);
        }
        let untraced = self.policies.all().iter().filter(|policy| !policy.spec.trace);
        let policies = PolicySet::new(untraced.cloned());
        let pods = PodAdmission { policies: &policies, ..*self }.edit(pods);
        AdmittedPods { recorded: pods.calls(), ..AdmittedPods::new(self.snapshot, pods.pod) }
    }
}

impl<'a> AdmittedPods<'a> {
    /// A Pod that has been admitted.
    pub fn new(snapshot: &'a ClusterSnapshot, pod: Template) -> Self {
        let (recorded, runs) = Default::default();
        Self { snapshot, pod, are_running: false, recorded, runs, admission: None }
    }

    /// The Pods of a template, if no policy edits them.
    pub fn unedited(snapshot: &'a ClusterSnapshot, template: &Template) -> Self {
        Self::new(snapshot, limit_range::with_defaults(template, &snapshot.usage))
    }

    /// Names a run of the policies that made the template, so that its stop counts and its edits can be blamed.
    pub fn made_by(mut self, run: &'a Outcome<'a>) -> Self {
        self.runs.push(run);
        self
    }

    /// Names edits that the template has on record, so that they or their loss can be blamed.
    pub fn with_recorded<'e>(mut self, edits: impl IntoIterator<Item = &'e RecordedEdit>) -> Self {
        let mut calls = Vec::<CallEdits>::new();
        for entry in edits {
            let (policy, plugin) = (&entry.policy, entry.plugin.as_str());
            let edit = (entry.path.clone(), entry.change.clone());
            match calls.last_mut().filter(|last| last.policy == *policy && last.plugin == plugin) {
                Some(last) => last.edits.push(edit),
                None => calls.push(CallEdits {
                    policy: policy.clone(),
                    plugin: plugin.to_owned(),
                    edits: vec![edit],
                }),
            }
        }
        self.recorded.splice(..0, calls);
        self
    }

    /// The same Pods with no edit of podloom's.
    pub fn without_edits(&self) -> Self {
        let mut view = Value::clone(&self.pod.view);
        self.calls().iter().rev().for_each(|call| _ = call.take_out(&mut view));
        Self::new(self.snapshot, self.pod.with_view(view))
    }

    pub(super) fn outcomes(&self) -> impl Iterator<Item = &Outcome<'a>> {
        self.runs.iter().copied().chain(&self.admission)
    }

    pub fn stop(&self) -> Option<&Stop<'a>> {
        self.outcomes().find_map(|outcome| outcome.stop.as_ref())
    }

    /// Why a policy stops the template or its Pods.
    pub(super) fn refusal(&self) -> Option<String> {
        let message = self.stop()?.problem().message;
        let is_of_pods = self.runs.iter().all(|run| run.stop.is_none());
        Some(if is_of_pods { format!("its Pods would be refused: {message}") } else { message })
    }

    /// Whether a policy whose name passes the test edits each Pod as it is made.
    pub(super) fn is_edited_by(&self, test: impl Fn(&str) -> bool) -> bool {
        let mut steps = self.admission.iter().flat_map(Outcome::enforced);
        steps.any(|step| !step.entries.edits.is_empty() && test(&step.policy.name))
    }

    pub(super) fn calls(&self) -> Vec<CallEdits> {
        let steps = self.outcomes().flat_map(Outcome::enforced);
        let made = steps.filter(|step| !step.entries.edits.is_empty()).map(|step| {
            let edits = step.entries.edits.iter();
            CallEdits {
                policy: step.policy.name.clone(),
                plugin: step.plugin.to_owned(),
                edits: edits.map(|edit| (edit.path.clone(), edit.change.clone())).collect(),
            }
        });
        self.recorded.iter().cloned().chain(made).collect()
    }

    /// Edits that both sides have did no harm before.
    pub fn suspects(&self, before: &Self) -> Suspects {
        let (mut added, mut lost) = (self.calls(), before.calls());
        added.retain(|call| call.is_missing_from(&before.pod.view));
        lost.retain(|call| call.is_missing_from(&self.pod.view));
        Suspects { added, lost, usage: self.snapshot.usage.clone() }
    }
}
