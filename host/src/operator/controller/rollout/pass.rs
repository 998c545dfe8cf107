//! One pass over all rollouts: decide, store the statuses, then take the steps.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::runtime::events::EventType;
use serde_json::{Value, json};

use super::diagnoses::Diagnoses;
use super::fit_checker::FitChecker;
use super::policy_reports::PolicyReports;
use super::step;
use super::stored::StoredPolicy;
use super::workload_index::WorkloadIndex;
use crate::engine::rollout::sync_state::{PolicySync, SyncState};
use crate::engine::rollout::{
    FitQuery, PolicyRollout, Readiness, RolloutMemory, RolloutStep, StepAction, StepResult,
    StoredRollout, pace,
};
use crate::engine::write::{StepKind, StepRequest};
use crate::operator::controller::context::{ControllerContext, Urgency, next_pass};
use crate::operator::controller::report::{Reporter, base_status};
use crate::operator::policies::PolicyDocument;
use crate::operator::registration::Registered;
use crate::plugin::PolicyKind;
use crate::policy::rollout_status::{Phase, RolloutStatus};
use crate::policy::spec::Target;
use crate::policy::status::{MAX_LISTED, PolicyStatus, Reason};
use crate::policy::{Policy, PolicyId};
use crate::support::latest::Latest;
use crate::workload::{ObjectView, WorkloadKey};

/// How long one pass may spend on storing the statuses of policies that have no slot.
const REPORT_TIME: Duration = Duration::from_millis(400);

/// By name.
type StoredPolicies = BTreeMap<String, StoredPolicy>;

struct RolloutController<'a> {
    context: &'a ControllerContext,
    reporter: Reporter<'a>,
    fit_checker: FitChecker,
    /// By the policy's name.
    memories: HashMap<String, RolloutMemory>,
    /// For each policy's revision, the workloads that have had their Event.
    announced: HashMap<String, HashSet<(WorkloadKey, Reason)>>,
    /// The policy at which the last pass ran out of time for statuses.
    unreported: Option<PolicyId>,
    policy_reports: Option<PolicyReports>,
}

/// `registered` is absent where there is no webhook.
pub async fn run(context: Arc<ControllerContext>, registered: Option<Latest<Registered>>) {
    let cluster = &context.installation.cluster;
    let mut controller = RolloutController {
        context: &context,
        reporter: Reporter::new(cluster, PolicyKind::Pod),
        fit_checker: FitChecker::new(cluster),
        memories: HashMap::new(),
        announced: HashMap::new(),
        unreported: None,
        policy_reports: context
            .policy_reports
            .map(|most| PolicyReports::start(cluster, &context.changes, most)),
    };
    let mut index = WorkloadIndex::start(cluster, &context.changes);
    let mut diagnoses = Diagnoses::default();
    let mut changes = context.changes.subscribe();
    loop {
        let mut urgency = Urgency::Watching;
        if let Some((loaded, snapshot)) = context.policies.get().zip(context.snapshot.get()) {
            let registered = registered.as_ref().map(|latest| latest.get().unwrap_or_default());
            let read = |(name, document)| {
                (name, StoredPolicy::new(document, &loaded, registered.as_deref()))
            };
            let stored: StoredPolicies =
                controller.reporter.documents(&context.documents).into_iter().map(read).collect();
            let slots: Vec<_> = stored
                .iter()
                .flat_map(|(name, policy)| {
                    let PolicyStatus { in_flight, watched, .. } = policy.status();
                    let troubled = watched.iter().filter(|slot| slot.phase != Phase::Watching);
                    in_flight.iter().chain(troubled).map(move |slot| (name, slot))
                })
                .collect();
            let placed: Vec<_> = slots
                .iter()
                .filter_map(|(name, slot)| Some((&slot.workload, loaded.serving.id_of(name)?)))
                .collect();
            if index.refresh(loaded.serving.clone(), snapshot, &placed, &context) {
                diagnoses
                    .refine(
                        cluster,
                        &mut index,
                        &slots.iter().map(|(_, slot)| *slot).collect::<Vec<_>>(),
                    )
                    .await;
                urgency = controller.pass(&index, &stored).await;
            }
        }
        next_pass(&mut changes, urgency).await;
    }
}

impl RolloutController<'_> {
    async fn pass(&mut self, index: &WorkloadIndex, stored: &StoredPolicies) -> Urgency {
        let now = Timestamp::now();
        let (no_status, mut rollouts) = (PolicyStatus::default(), Vec::new());
        let absent = StoredRollout {
            metadata: &Value::Null,
            status: &no_status,
            readiness: Readiness::NotReady,
        };
        for (id, policy) in index.policies.with_ids() {
            let stored = stored.get(&policy.name).map_or(absent, StoredPolicy::rollout);
            let mut rollout =
                PolicyRollout::new(policy, id, stored, self.recall(policy, stored, now), now);
            rollout.is_counting = index.counting[id];
            rollout.awaits_listing =
                !index.listed[id] || (rollout.is_counting && stored.is_respecified());
            rollouts.push(rollout);
        }
        let round = self.fit_checker.begin_pass(index, now);
        let mut check = |query: FitQuery| self.fit_checker.answer(index, &query);
        let steps =
            pace(&mut rollouts, &index.workloads, self.context.max_in_flight, &mut check, round);
        index.facts.fetch_missed();
        index.facts.stop_waiting();

        let is_stored = self.report_all(index, &rollouts, stored).await;
        for step in steps.iter().filter(|step| step.policies.iter().all(|id| is_stored[*id])) {
            self.take(index, step, &mut rollouts).await;
        }

        let mut has_reports_due = false;
        if let Some(reports) = &mut self.policy_reports {
            has_reports_due =
                reports.keep(&self.context.installation.cluster, index, &rollouts).await;
        }

        let revisions: HashSet<_> =
            rollouts.iter().map(|rollout| &rollout.policy.revision).collect();
        self.announced.retain(|revision, _| revisions.contains(revision));
        // A change of Pods wakes nobody, and a policy on Pods counts them.
        let is_at_rest = |rollout: &PolicyRollout| {
            is_stored[rollout.id] && rollout.policy.edits_templates() && rollout.is_at_rest()
        };
        let urgency = if index.counting.contains(&true)
            || self.fit_checker.is_behind()
            || self.unreported.is_some()
            || has_reports_due
        {
            Urgency::Behind
        } else if rollouts.iter().all(is_at_rest) {
            Urgency::Idle { policies: rollouts.len() }
        } else {
            Urgency::Watching
        };
        self.memories = rollouts
            .into_iter()
            .map(|rollout| (rollout.policy.name.clone(), rollout.memory))
            .collect();
        urgency
    }

    /// For each policy, whether the stored status has the rollout's slots. Those with slots go first, and the
    /// rest take turns.
    async fn report_all(
        &mut self,
        index: &WorkloadIndex,
        rollouts: &[PolicyRollout<'_>],
        stored: &StoredPolicies,
    ) -> Vec<bool> {
        let mut in_turn: Vec<_> =
            rollouts.iter().map(|rollout| (rollout, stored.get(&rollout.policy.name))).collect();
        let first = self.unreported.take();
        in_turn.rotate_left(rollouts.partition_point(|rollout| Some(rollout.id) < first));
        let (urgent, others): (Vec<_>, Vec<_>) =
            in_turn.into_iter().partition(|(rollout, stored)| {
                !rollout.slots.is_empty()
                    || stored.is_some_and(|stored| !stored.status().in_flight.is_empty())
            });
        let mut is_stored = vec![false; rollouts.len()];
        for (rollout, stored) in urgent {
            is_stored[rollout.id] = self.report(index, rollout, stored).await;
        }
        let started = Instant::now();
        for (rollout, stored) in others {
            if started.elapsed() > REPORT_TIME {
                self.unreported = Some(rollout.id);
                break;
            }
            is_stored[rollout.id] = self.report(index, rollout, stored).await;
        }
        for StoredPolicy { document, load } in stored.values() {
            let PolicyDocument { object: document, status: old, .. } = &**document;
            if let Some(load) = load.as_ref().filter(|load| load.policy.is_none()) {
                let is_new_spec = old.observed_generation != load.generation;
                // Its slots wait for a version that loads.
                let status = PolicyStatus {
                    rollout: RolloutStatus::carried(old.rollout.as_ref(), is_new_spec),
                    in_flight: old.in_flight.clone(),
                    watched: old.watched.clone(),
                    pod_edits: old.pod_edits.clone(),
                    canaries: old.canaries.clone(),
                    ..base_status(document, old, load)
                };
                self.reporter.publish(document, old, &status).await;
            }
        }
        is_stored
    }

    /// What is remembered of this revision. After a restart, that is what its status tells.
    fn recall(&mut self, policy: &Policy, stored: StoredRollout, now: Timestamp) -> RolloutMemory {
        let earlier = self.memories.remove(&policy.name);
        if earlier.is_none() && !stored.is_respecified() {
            let told = stored
                .status
                .failures
                .iter()
                .map(|entry| (entry.object.as_str().into(), entry.reason));
            self.announced.insert(policy.revision.clone(), told.collect());
        }
        RolloutMemory::recall(earlier, policy, stored.status, stored.is_respecified(), now)
    }

    /// True when the stored status has the rollout's slots.
    async fn report(
        &mut self,
        index: &WorkloadIndex,
        rollout: &PolicyRollout<'_>,
        stored: Option<&StoredPolicy>,
    ) -> bool {
        let Some(stored @ StoredPolicy { document, load: Some(load) }) = stored else {
            return false;
        };
        let PolicyDocument { object: document, status: old, .. } = &**document;
        if rollout.awaits_listing {
            // A status for this generation would lose the news that the policy has changed.
            return false;
        } else if rollout.is_counting {
            return self
                .reporter
                .publish(document, old, &rollout.with_slots(&index.workloads))
                .await;
        }
        let mut status = base_status(document, old, load);
        rollout.tally(&index.workloads, &mut status);
        status.warnings.extend(index.custom_kinds.warnings(rollout.policy));
        let pods = index.pods.as_ref().filter(|_| rollout.policy.spec.target == Target::Pods);
        status.pods = pods.map(|pods| pods.counts.get(&rollout.id).copied().unwrap_or_default());
        if let Some(finalizers) = stored.changed_finalizers(rollout.policy, &status) {
            let is_amended = self
                .reporter
                .amend(document, json!({"metadata": {"finalizers": finalizers}}))
                .await;
            if is_amended && rollout.policy.retiring {
                self.reporter.progress_events(document, old, &status).await;
            }
            return false;
        }
        let is_stored = self.reporter.publish(document, old, &status).await;
        if is_stored {
            self.announce(index, rollout, &status).await;
        }
        is_stored
    }

    /// One Event for each of the first workloads that fail, or that an audit would change.
    async fn announce(
        &mut self,
        index: &WorkloadIndex,
        rollout: &PolicyRollout<'_>,
        status: &PolicyStatus,
    ) {
        let policy = rollout.policy;
        let failing = status.failures.iter().map(|entry| {
            (entry.object.as_str().into(), EventType::Warning, entry.reason, entry.message.as_str())
        });
        let workloads = rollout.related.iter().copied().take_while(|_| policy.audits());
        let audited = workloads.filter(|(_, workload)| rollout.sync(workload).state.is_pending());
        let audited = audited.take(MAX_LISTED).map(|(key, _)| {
            (
                key.clone(),
                EventType::Normal,
                Reason::WouldChange,
                "enforced, it would change this template",
            )
        });
        for (key, kind, reason, message) in
            failing.chain(audited).collect::<Vec<(WorkloadKey, _, _, _)>>()
        {
            if self
                .announced
                .entry(policy.revision.clone())
                .or_default()
                .insert((key.clone(), reason))
                && let Some((object, _)) = index.object(&key)
            {
                self.reporter
                    .event(&object, kind, reason, &format!("policy `{}`: {message}", policy.name))
                    .await;
            }
        }
    }

    /// Edits one workload and checks what the API server stored, or evicts one of its Pods.
    async fn take(
        &self,
        index: &WorkloadIndex,
        step: &RolloutStep,
        rollouts: &mut [PolicyRollout<'_>],
    ) {
        let key = &step.workload;
        let Some(((object, context), state)) = index.object(key).zip(index.workloads.get(key))
        else {
            return;
        };
        let (workload, cluster) = (ObjectView::of(&object), &self.context.installation.cluster);
        let kind = match &step.action {
            StepAction::Edit(kind) => *kind,
            StepAction::Evict(pod) => {
                let PolicyRollout { policy, memory, .. } = &mut rollouts[step.policies[0]];
                let result = step::evict(cluster, workload.namespace(), pod).await;
                if matches!(result, StepResult::Evicted(_)) {
                    self.tell(
                        &object,
                        policy,
                        Reason::Evicted,
                        &format!("evicted pod {}", pod.name),
                    )
                    .await;
                }
                memory.note_step(key, state.epoch, result, Timestamp::now());
                return;
            }
        };
        let Some(resource) = index.resource(workload) else { return };
        let policies = step.policies.iter().map(|id| rollouts[*id].policy).collect();
        let request = StepRequest { policies, kind, generation: state.facts.generation };
        let written = match self.context.webhook {
            Some(_) => step::through_webhook(cluster, resource, workload, &request).await,
            None => {
                step::directly(cluster, resource, workload, &request, &index.policies, &context)
                    .await
            }
        };
        if let Err(error) = &written {
            tracing::warn!(workload = %key, %error, "cannot edit a workload");
        }
        for id in &step.policies {
            let rollout = &mut rollouts[*id];
            let policy = rollout.policy;
            let (mut is_undone, mut only_notes_facts) = (false, false);
            let result = match &written {
                Err(error) if error.is_transient() => StepResult::Unavailable(error.to_string()),
                Err(error) => StepResult::Refused(error.to_string()),
                Ok(stored) => {
                    let after = PolicySync::of(
                        &index.policies,
                        policy,
                        stored,
                        &context,
                        &mut Default::default(),
                    );
                    is_undone = after.state == SyncState::Unrelated;
                    only_notes_facts = kind == StepKind::Record
                        && policy.fact_rules.is_some()
                        && after.has == rollout.sync(state).has;
                    StepResult::of_edit(kind, rollout.sync(state), &after, stored)
                }
            };
            if rollout.memory.note_step(key, state.epoch, result, Timestamp::now())
                && !only_notes_facts
            {
                let failure = rollout.slots.get(key).map_or("", |slot| &slot.failure);
                let (reason, did) = match kind {
                    StepKind::Revert => (
                        Reason::PutBack,
                        format!("put it back as it was, after this failure: {failure}"),
                    ),
                    _ if is_undone => (Reason::Undone, "took its edits back".to_owned()),
                    _ => (Reason::Edited, "edited the template".to_owned()),
                };
                self.tell(&object, policy, reason, &did).await;
            }
        }
    }

    async fn tell(&self, workload: &Value, policy: &Policy, reason: Reason, did: &str) {
        self.context.metrics.rollout_step(&policy.name);
        self.reporter
            .event(workload, EventType::Normal, reason, &format!("policy `{}` {did}", policy.name))
            .await;
    }
}
