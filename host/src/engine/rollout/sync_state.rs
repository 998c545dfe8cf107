//! Whether one workload is in line with one policy.

use std::cell::LazyCell;
use std::ops::Index;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::dependencies::ClassDependencies;
use super::lasting::for_next_job;
use crate::engine::assess::summary;
use crate::engine::write::{
    Decision, Edited, Intent, RecordedEdit, Write, digest_of, skipped_with_edits,
};
use crate::model::pod::details::WorkloadMetadata;
use crate::model::types::Labels;
use crate::plugin::sandbox::Failure;
use crate::policy::rollout_status::EditsDigest;
use crate::policy::spec::Target;
use crate::policy::status::Reason;
use crate::policy::{Policy, PolicyId, PolicySet, labels_of};
use crate::workload::EvalContext;
use crate::workload::diagnosis::FailureCause;
use crate::workload::fact_ledger::{FactLedger, UnknownImage};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SyncState {
    /// Not matched, and with no edit of this policy's.
    Unrelated,
    UpToDate,
    /// Without `changes_template`, only the record is to change.
    Pending {
        matched: bool,
        changes_template: bool,
        change: Arc<str>,
    },
    /// Some of its Pods lack what the policy gives a new one, or have what it no longer does.
    PodsOutOfLine {
        matched: bool,
        /// Whether the controller is to replace them.
        evicts: bool,
        change: Arc<str>,
    },
    Failed(Reason, Arc<str>),
}

/// How a workload, or a Pod, stands with one policy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PolicySync {
    pub state: SyncState,
    /// The policy's edits that are on record.
    pub has: EditsDigest,
    /// Those that it would give now, if that can be told.
    pub wanted: Option<EditsDigest>,
    /// When the recorded edits took the place of others, and the failures that their change could bring about.
    pub changed_at: Option<Timestamp>,
    pub may_cause: Vec<FailureCause>,
    /// Whether it is as steps have left it since then.
    pub is_stepped: bool,
    /// Whether an earlier template was healthy with them.
    pub is_proven: bool,
    /// For a Pod, the recorded edits as JSON.
    pub traced: Option<Arc<str>>,
    /// For a CronJob, what the policy would give the Pod of its next Job.
    pub for_next_job: EditsDigest,
    /// Whether the policy's `canarySelector` picks it.
    pub is_selected: bool,
    /// Whether it hangs on answers that are on no record, and so may change by themselves.
    pub is_provisional: bool,
    /// Why an image that the policy asked about is not known.
    pub unknown_image: Option<Arc<str>>,
}

pub static UNRELATED: PolicySync = PolicySync {
    state: SyncState::Unrelated,
    has: EditsDigest::NONE,
    wanted: Some(EditsDigest::NONE),
    changed_at: None,
    may_cause: Vec::new(),
    is_stepped: false,
    is_proven: false,
    traced: None,
    for_next_job: EditsDigest::NONE,
    is_selected: false,
    is_provisional: false,
    unknown_image: None,
};

/// Those of one workload. Most policies are unrelated to it, and take no room.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicySyncs(Vec<(PolicyId, PolicySync)>);

impl PolicySyncs {
    /// Those of the related policies, in their order.
    pub fn iter(&self) -> impl Iterator<Item = (PolicyId, &PolicySync)> {
        self.0.iter().map(|(id, sync)| (*id, sync))
    }

    pub fn set(&mut self, id: PolicyId, sync: PolicySync) {
        match (
            self.0.binary_search_by_key(&id, |entry| entry.0),
            sync.state == SyncState::Unrelated,
        ) {
            (Ok(at), true) => _ = self.0.remove(at),
            (Ok(at), false) => self.0[at].1 = sync,
            (Err(_), true) => {}
            (Err(at), false) => {
                self.0.reserve_exact(1);
                self.0.insert(at, (id, sync));
            }
        }
    }

    /// Follows the policies to their ids in another set, and forgets those that have none.
    pub fn relocate(&mut self, moved: impl Fn(PolicyId) -> Option<PolicyId>) {
        self.0.retain_mut(|(id, _)| moved(*id).map(|new| *id = new).is_some());
        self.0.sort_by_key(|entry| entry.0);
    }
}

impl Index<PolicyId> for PolicySyncs {
    type Output = PolicySync;

    fn index(&self, id: PolicyId) -> &PolicySync {
        self.0.binary_search_by_key(&id, |entry| entry.0).map_or(&UNRELATED, |at| &self.0[at].1)
    }
}

pub(super) fn causes_of<'e>(
    edits: impl Iterator<Item = &'e RecordedEdit> + Clone,
) -> Vec<FailureCause> {
    let may_follow = |cause: &FailureCause| edits.clone().any(|entry| cause.concerns(&entry.path));
    FailureCause::ALL.into_iter().filter(may_follow).collect()
}

pub(super) fn unknown_image(policy: &Policy, ledger: Option<&FactLedger>) -> Option<Arc<str>> {
    Some(ledger?.unknown_image(&policy.name)?.to_string().into())
}

impl PolicySync {
    /// Whether it may change although neither the policy nor the workload does.
    pub fn is_unsettled(&self) -> bool {
        self.is_provisional || matches!(self.state, SyncState::Failed(Reason::PluginFailed, _))
    }

    /// As a status stores it.
    pub(super) fn traced_text(&self) -> &str {
        self.traced.as_deref().unwrap_or("")
    }

    /// Adds the classes that the result depends on to `dependencies`.
    pub fn of(
        policies: &PolicySet,
        policy: &Policy,
        object: &Value,
        context: &EvalContext,
        dependencies: &mut ClassDependencies,
    ) -> Self {
        let write = Write::on_stored(policies, context, object, Intent::Advance(vec![policy]));
        let decision = match write.preview() {
            Ok(decision) => decision,
            Err(error) => {
                let state = SyncState::Failed(Reason::Malformed, error.to_string().into());
                return Self { state, wanted: None, ..UNRELATED.clone() };
            }
        };
        decision.edited.iter().for_each(|edited| dependencies.note(&edited.outcome));
        let state = SyncState::of(policy, object, &decision);
        let is_told = !(policy.audits() || matches!(state, SyncState::Failed(..)));
        let latest = decision.stored.latest_of(&policy.name);
        let is_selected = policy.spec.rollout.canary_selector.as_ref().is_some_and(|selector| {
            let of_pods = decision.edited.iter().flat_map(|edited| labels_of(&edited.base.view));
            let mut labels: Labels =
                of_pods.map(|(key, value)| (key.into(), value.into())).collect();
            labels.extend(WorkloadMetadata::of(object).labels);
            selector.matches(&labels)
        });
        Self {
            state,
            has: digest_of(&policy.name, decision.stored.current()),
            wanted: is_told.then(|| digest_of(&policy.name, &decision.edits)),
            changed_at: latest.at,
            may_cause: causes_of(latest.edits.iter().copied()),
            is_stepped: latest.is_stepped,
            is_proven: latest.is_proven,
            traced: None,
            for_next_job: for_next_job(policies, policy, &decision).unwrap_or_default(),
            is_selected,
            is_provisional: policy.is_paced() && decision.changes_facts(policy),
            unknown_image: unknown_image(policy, decision.ledger.as_deref()),
        }
    }
}

impl SyncState {
    /// `decision` is a step of the policy's on the stored `object`.
    fn of(policy: &Policy, object: &Value, decision: &Decision) -> Self {
        let own_steps = || {
            let steps = decision.edited.iter().flat_map(|edited| &edited.outcome.steps);
            steps.filter(|step| step.policy.name == policy.name)
        };
        let audited_failure = own_steps()
            .filter(|_| policy.audits())
            .find_map(|step| Some((step.plugin, step.failure.as_ref()?)));
        if let Some(stop) = decision.stop() {
            let reason = if stop.is_denial() { Reason::Denied } else { Reason::PluginFailed };
            return Self::Failed(reason, stop.problem().message.into());
        } else if let Some(image) = decision.awaited_image(policy).filter(|_| policy.is_paced()) {
            return Self::awaiting(&image);
        } else if let Some((plugin, failure)) = audited_failure {
            let reason = if matches!(failure, Failure::Denied(_)) {
                Reason::WouldDeny
            } else {
                Reason::PluginFailed
            };
            return Self::Failed(reason, format!("plugin `{plugin}` {failure}").into());
        } else if own_steps().any(|step| step.failure.is_some()) {
            let own: Vec<_> = decision
                .stored
                .current()
                .iter()
                .filter(|entry| entry.policy == policy.name)
                .collect();
            let skipped = skipped_with_edits(&Vec::from_iter(own_steps()), &own);
            if let Some((plugin, failure)) =
                skipped.and_then(|step| Some((step.plugin, step.failure.as_ref()?)))
            {
                let why =
                    format!("it keeps the edits that it has, since plugin `{plugin}` {failure}");
                return Self::Failed(Reason::PluginFailed, why.into());
            }
        }
        let matched =
            decision.edited.iter().any(|Edited { base, outcome }| match policy.spec.target {
                Target::Templates => outcome.matched.iter().any(|ran| ran.name == policy.name),
                Target::Pods => policy.matches_template(base),
            });

        let versions = |Edited { base, outcome }: &Edited| {
            let stored = base.path.get(object).unwrap_or(&Value::Null);
            let mut wanted = if policy.audits() { stored.clone() } else { outcome.after.clone() };
            // Where the policy was enforced before, its edits may be there already.
            let audited = outcome
                .steps
                .iter()
                .filter(|step| policy.audits() && step.policy.name == policy.name);
            for edit in audited
                .flat_map(|step| &step.entries.edits)
                .filter(|edit| !edit.change.stands(&edit.path, stored))
            {
                edit.change.apply(&edit.path, &mut wanted);
            }
            (stored, wanted)
        };
        let all_versions =
            LazyCell::new(|| decision.edited.iter().map(versions).collect::<Vec<_>>());
        let changes_template = match policy.audits() {
            true => all_versions.iter().any(|(stored, wanted)| *stored != wanted),
            false => decision.changes_template(object),
        };
        let change =
            || summary(all_versions.iter().map(|(stored, wanted)| (*stored, wanted))).into();
        // Until the answers that it got are on record, a change in them would start a step.
        let changes_record = (decision.own_edits_changed && !policy.audits())
            || (decision.changes_facts(policy) && policy.is_paced());
        match (changes_template || changes_record, matched) {
            (true, _) => Self::Pending { matched, changes_template, change: change() },
            (false, true) => Self::UpToDate,
            (false, false) => Self::Unrelated,
        }
    }

    pub(super) fn awaiting(image: &UnknownImage) -> Self {
        Self::Failed(Reason::Unchecked, format!("it waits, since {image}").into())
    }

    /// Whether the controller has a step to take, were the policy Paced.
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Pending { .. }) || self.needs_eviction()
    }

    pub fn needs_eviction(&self) -> bool {
        matches!(self, Self::PodsOutOfLine { evicts: true, .. })
    }

    pub fn is_matched(&self) -> bool {
        !matches!(
            self,
            Self::Unrelated
                | Self::Pending { matched: false, .. }
                | Self::PodsOutOfLine { matched: false, .. }
        )
    }
}
