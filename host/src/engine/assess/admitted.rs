//! A template's Pods as the API server would store them.

use serde_json::Value;

use crate::engine::chain::{self, Outcome, pod_level};
use crate::engine::fit::limit_range;
use crate::engine::write::Record;
use crate::model::journal::RECORD_ANNOTATION;
use crate::plugin::sandbox::CallBudget;
use crate::policy::{Policy, PolicySet};
use crate::snapshot::usage::ClusterUsage;
use crate::workload::{ObjectView, Template};

/// What admission does to the Pods of one workload.
pub struct PodAdmission<'a> {
    pub policies: &'a PolicySet,
    pub usage: &'a ClusterUsage,
    /// False where another operator owns the workload, so that every policy edits its Pods.
    pub inherits: bool,
}

impl<'a> PodAdmission<'a> {
    /// `workload` holds the template, and the record of which pod-level amounts are podloom's.
    pub fn run(&self, workload: &Value, template: &Template) -> Outcome<'a> {
        self.run_only(workload, template, |_| true)
    }

    pub fn run_only(
        &self,
        workload: &Value,
        template: &Template,
        runs: impl Fn(&Policy) -> bool,
    ) -> Outcome<'a> {
        let mut pod = limit_range::with_defaults(template, self.usage);
        let runs = |policy: &Policy| policy.edits_pod(self.inherits) && runs(policy);
        if self.policies.on_pods(self.inherits).any(runs)
            || pod.view["spec"]["resources"].is_object()
        {
            pod = pod.as_pod_of(ObjectView::of(workload));
        }
        let mut outcome = chain::evaluate_matching(self.policies, runs, &pod, CallBudget::Full);
        if outcome.after["spec"]["resources"].is_object() {
            let record = workload["metadata"]["annotations"][RECORD_ANNOTATION].as_str();
            let sized = record.map(Record::pod_level_paths).unwrap_or_default();
            pod_level::cover_pod(&mut outcome.after, &pod, self.policies, &sized);
        }
        outcome
    }
}
