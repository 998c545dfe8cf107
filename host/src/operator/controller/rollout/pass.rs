//! One pass over all rollouts: decide, store the statuses, then take the steps.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::runtime::events::EventType;
use serde_json::{Value, json};

use super::diagnoses::Diagnoses;
use super::fit_checker::FitChecker;
use super::step;
use super::stored::StoredPolicy;
use super::workload_index::WorkloadIndex;
use crate::engine::rollout::sync_state::SyncState;
use crate::engine::rollout::{
    FitQuery, PolicyRollout, Readiness, RolloutMemory, RolloutStep, StepResult, pace,
};
use crate::engine::write::StepRequest;
use crate::operator::controller::context::{ControllerContext, Urgency, next_pass};
use crate::operator::controller::report::{Reporter, base_status};
use crate::operator::policies::PolicyDocument;
use crate::operator::registration::Registered;
use crate::plugin::PolicyKind;
use crate::policy::Policy;
use crate::policy::spec::Target;
use crate::policy::status::{MAX_LISTED, PolicyStatus, Reason};
use crate::support::latest::Latest;
use crate::workload::ObjectView;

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
    announced: HashMap<String, HashSet<String>>,
    /// The place at which the last pass ran out of time for statuses.
    unreported: Option<usize>,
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
                    policy.status().in_flight.iter().map(move |slot| (name, slot))
                })
                .collect();
            let placed: Vec<_> = slots
                .iter()
                .filter_map(|(name, slot)| Some((&*slot.workload, loaded.serving.place_of(name)?)))
                .collect();
            if index.refresh((loaded.serving.clone(), snapshot), &placed, &context) {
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
        let policies: Vec<_> = index.policies.of(PolicyKind::Pod).collect();
        let mut rollouts = Vec::with_capacity(policies.len());
        for (place, policy) in policies.iter().enumerate() {
            let stored = stored.get(&policy.name);
            let (is_counting, is_respecified) =
                (index.counting[place], stored.is_none_or(StoredPolicy::is_respecified));
            rollouts.push(PolicyRollout {
                policy,
                place,
                slots: stored.map(|stored| stored.status().in_flight.clone()).unwrap_or_default(),
                is_respecified,
                readiness: stored.map_or(Readiness::NotReady, StoredPolicy::readiness),
                memory: self.recall(policy, stored, now),
                steering: stored.map(|stored| stored.steering(policy, now)).unwrap_or_default(),
                awaits_listing: !index.listed[place] || (is_counting && is_respecified),
                is_counting,
                related: Vec::new(),
                awaits_cluster: false,
            });
        }
        let round = self.fit_checker.begin_pass(index, now);
        let mut check = |query: FitQuery| self.fit_checker.answer(index, &policies, &query);
        let limit = self.context.max_in_flight;
        let steps = pace(&mut rollouts, &index.workloads, limit, (&mut check, round), now);

        let is_stored = self.report_all(index, &rollouts, stored, now).await;
        for step in steps.iter().filter(|step| step.policies.iter().all(|place| is_stored[*place]))
        {
            self.take(index, step, &mut rollouts).await;
        }
        let revisions: HashSet<_> = policies.iter().map(|policy| &policy.revision).collect();
        self.announced.retain(|revision, _| revisions.contains(revision));
        let is_at_rest = |rollout: &PolicyRollout| {
            is_stored[rollout.place]
                && rollout.slots.is_empty()
                && !(rollout.policy.is_paced() && rollout.may_have_pending())
        };
        let urgency = if index.counting.contains(&true)
            || self.fit_checker.is_behind()
            || self.unreported.is_some()
        {
            Urgency::Behind
        } else if index.pods.is_none() && rollouts.iter().all(is_at_rest) {
            Urgency::Idle { policies: policies.len() }
        } else {
            Urgency::Watching
        };
        self.memories = rollouts
            .into_iter()
            .map(|rollout| (rollout.policy.name.clone(), rollout.memory))
            .collect();
        urgency
    }

    /// For each place, whether the stored status has the rollout's slots. Those with slots go first, and the
    /// rest take turns.
    async fn report_all(
        &mut self,
        index: &WorkloadIndex,
        rollouts: &[PolicyRollout<'_>],
        stored: &StoredPolicies,
        now: Timestamp,
    ) -> Vec<bool> {
        let mut in_turn: Vec<_> =
            rollouts.iter().map(|rollout| (rollout, stored.get(&rollout.policy.name))).collect();
        in_turn.rotate_left(self.unreported.take().unwrap_or(0).min(rollouts.len()));
        let (urgent, others): (Vec<_>, Vec<_>) =
            in_turn.into_iter().partition(|(rollout, stored)| {
                !rollout.slots.is_empty()
                    || stored.is_some_and(|stored| !stored.status().in_flight.is_empty())
            });
        let mut is_stored = vec![false; rollouts.len()];
        for (rollout, stored) in urgent {
            is_stored[rollout.place] = self.report(index, rollout, stored, now).await;
        }
        let started = Instant::now();
        for (rollout, stored) in others {
            if started.elapsed() > REPORT_TIME {
                self.unreported = Some(rollout.place);
                break;
            }
            is_stored[rollout.place] = self.report(index, rollout, stored, now).await;
        }
        for StoredPolicy { document, load } in stored.values() {
            let PolicyDocument { object: document, status: old, .. } = &**document;
            if let Some(load) = load.as_ref().filter(|load| load.policy.is_none()) {
                // Its slots wait for a version that loads.
                let status = PolicyStatus {
                    in_flight: old.in_flight.clone(),
                    canaries: old.canaries.clone(),
                    ..base_status(document, old, load)
                };
                self.reporter.publish(document, old, &status).await;
            }
        }
        is_stored
    }

    /// What is remembered of this revision. After a restart, that is what its status tells.
    fn recall(
        &mut self,
        policy: &Policy,
        stored: Option<&StoredPolicy>,
        now: Timestamp,
    ) -> RolloutMemory {
        let is_same_spec = !policy.spec.lookups.is_empty()
            && stored.is_some_and(|stored| !stored.is_respecified());
        let failures = match self.memories.remove(&policy.name) {
            Some(memory) if memory.revision == policy.revision => return memory,
            Some(memory) if is_same_spec => {
                return RolloutMemory::new(&policy.revision, &[], now).succeeding(&memory);
            }
            Some(_) => &[][..],
            None => {
                let current = stored.filter(|stored| !stored.is_respecified());
                current.map_or(&[][..], |stored| &stored.status().failures)
            }
        };
        self.announced.insert(
            policy.revision.clone(),
            failures.iter().map(|entry| entry.object.clone()).collect(),
        );
        RolloutMemory::new(&policy.revision, failures, now)
    }

    /// True when the stored status has the rollout's slots.
    async fn report(
        &mut self,
        index: &WorkloadIndex,
        rollout: &PolicyRollout<'_>,
        stored: Option<&StoredPolicy>,
        now: Timestamp,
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
                .publish(document, old, &rollout.with_slots(&index.workloads, old, now))
                .await;
        }
        let mut status = base_status(document, old, load);
        rollout.tally(&index.workloads, old, &mut status, now);
        status.warnings.extend(index.custom_kinds.warnings(rollout.policy));
        let pods = index.pods.as_ref().filter(|_| rollout.policy.spec.target == Target::Pods);
        status.pods = pods.map(|pods| pods.counts.get(&rollout.place).copied().unwrap_or_default());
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
        let failing = status
            .failures
            .iter()
            .map(|entry| (&entry.object, EventType::Warning, entry.reason, entry.message.as_str()));
        let workloads = rollout.related.iter().copied().take_while(|_| policy.audits());
        let audited = workloads.filter(|(_, workload)| rollout.sync_state(workload).is_pending());
        let audited = audited.take(MAX_LISTED).map(|(key, _)| {
            (key, EventType::Normal, Reason::WouldChange, "enforced, it would change this template")
        });
        for (key, kind, reason, message) in failing.chain(audited).collect::<Vec<_>>() {
            if self.announced.entry(policy.revision.clone()).or_default().insert(key.clone())
                && let Some((object, _)) = index.object(key)
            {
                self.reporter
                    .event(&object, kind, reason, &format!("policy `{}`: {message}", policy.name))
                    .await;
            }
        }
    }

    /// Edits one workload, and checks what the API server stored.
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
        let workload = ObjectView::of(&object);
        let cluster = &self.context.installation.cluster;
        if let Some((pod, place)) = step.victim.as_ref().zip(step.policies.first()) {
            let PolicyRollout { policy, memory, .. } = &mut rollouts[*place];
            let result = step::evict(cluster, workload.namespace(), pod).await;
            if matches!(result, StepResult::Evicted) {
                self.context.metrics.rollout_step(&policy.name);
                let note = format!("policy `{}` evicted pod {}", policy.name, pod.name);
                self.reporter.event(&object, EventType::Normal, Reason::Evicted, &note).await;
            }
            memory.note_step(key, state.epoch, result, Timestamp::now());
            return;
        }
        let Some(resource) = index.resource(workload) else { return };
        let policies = step.policies.iter().map(|place| rollouts[*place].policy).collect();
        let request = StepRequest { policies, keeps_template: step.keeps_template };
        let written = match self.context.webhook {
            Some(_) => step::through_webhook(cluster, resource, workload, &request).await,
            None => {
                step::directly(cluster, resource, workload, &request, (&index.policies, &context))
                    .await
            }
        };
        if let Err(error) = &written {
            tracing::warn!(workload = key, %error, "cannot edit a workload");
        }
        for place in &step.policies {
            let PolicyRollout { policy, memory, .. } = &mut rollouts[*place];
            let after = |stored: &Value| SyncState::of(&index.policies, policy, stored, &context);
            let written = written.as_ref().map(|stored| (stored, after(stored)));
            let result = match &written {
                Err(error) if error.is_transient() => StepResult::Unavailable(error.to_string()),
                Err(error) => StepResult::Refused(error.to_string()),
                Ok((_, after)) if after.is_pending() => StepResult::StillPending,
                Ok((stored, _)) => {
                    StepResult::Edited(stored["metadata"]["generation"].as_i64().unwrap_or(0))
                }
            };
            if memory.note_step(key, state.epoch, result, Timestamp::now()) {
                let (reason, did) = match written {
                    Ok((_, SyncState::Unrelated)) => (Reason::Undone, "took its edits back"),
                    _ => (Reason::Edited, "edited the template"),
                };
                self.context.metrics.rollout_step(&policy.name);
                self.reporter
                    .event(
                        &object,
                        EventType::Normal,
                        reason,
                        &format!("policy `{}` {did}", policy.name),
                    )
                    .await;
            }
        }
    }
}
