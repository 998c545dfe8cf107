//! The replica that runs the controller. Its pass is that of `pass.rs`, with the model's API server and clock.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::super::super::stored::StoredPolicy;
use super::super::common::events::{Cache, Millis};
use super::super::common::world::{Address, Answer, Change};
use super::MOMENT;
use super::api_server::ApiServer;
use super::index::{Checker, Index};
use super::replica::Replica;
use super::webhook::UNAVAILABLE;
use crate::engine::rollout::sync_state::PolicySync;
use crate::engine::rollout::{
    CheckRound, FitQuery, PolicyRollout, RolloutMemory, RolloutStep, StepAction, StepResult, pace,
};
use crate::engine::write::StepRequest;
use crate::operator::controller::report::base_status;
use crate::policy::rollout_status::Phase;
use crate::workload::diagnosis::Diagnosis;

const MAX_IN_FLIGHT: usize = 10;

/// All that a crash loses.
#[derive(Default)]
struct Process {
    replica: Replica,
    index: Index,
    checker: Checker,
    memories: HashMap<String, RolloutMemory>,
    /// Until when the policies stand still, and the workloads.
    lags: [Millis; 2],
}

#[derive(Default)]
pub struct Leader {
    process: Process,
    /// How many writes it has left, and how long the next leader takes.
    doom: Option<(u8, Millis)>,
    is_down_until: Millis,
}

/// The leader's access to the API server, which ends when it crashes.
struct Connection<'a> {
    api: &'a mut ApiServer,
    writes_left: Option<u8>,
    has_crashed: bool,
}

impl Connection<'_> {
    fn for_write(&mut self) -> Option<&mut ApiServer> {
        self.has_crashed |= self.writes_left == Some(0);
        self.writes_left = self.writes_left.map(|left| left.saturating_sub(1));
        (!self.has_crashed).then_some(self.api)
    }
}

impl Leader {
    pub fn lag(&mut self, cache: Cache, until: Millis) {
        let lag = &mut self.process.lags[usize::from(cache == Cache::Workloads)];
        *lag = until.max(*lag);
    }

    pub fn doom(&mut self, after_writes: u8, time: Millis) {
        self.doom = Some((after_writes, time));
    }

    pub fn next_recovery(&self, now: Millis) -> Option<Millis> {
        self.process.lags.into_iter().chain([self.is_down_until]).filter(|time| *time > now).min()
    }

    pub fn run(&mut self, api: &mut ApiServer) {
        if api.store.now < self.is_down_until {
            return;
        }
        let mut connection = Connection {
            api,
            writes_left: self.doom.map(|(writes, _)| writes),
            has_crashed: false,
        };
        self.process.pass(&mut connection);
        let Connection { writes_left, has_crashed, .. } = connection;
        self.doom = writes_left.zip(self.doom.map(|(_, time)| time));
        if let Some((_, time)) = self.doom.take_if(|_| has_crashed) {
            (self.process, self.is_down_until) = (Process::default(), api.store.now + time.max(1));
            api.store.observe(Change::Outage { cache: None, until: self.is_down_until + MOMENT });
        }
    }
}

impl Process {
    fn pass(&mut self, connection: &mut Connection) {
        let Self { replica, index, checker, memories, lags } = self;
        let store = &connection.api.store;
        let now = store.timestamp();
        replica.follow_snapshot(store);
        if store.now >= lags[0] {
            replica.follow_policies(store);
        }
        if replica.documents.is_empty() {
            return memories.clear();
        } else if store.now >= lags[1] || !index.is_listed() {
            index.follow(store, replica);
        }
        let read = |(name, document): (&String, &_)| {
            (name.clone(), StoredPolicy::new(Clone::clone(document), &replica.policies, None))
        };
        let stored: BTreeMap<_, _> = replica.documents.iter().map(read).collect();
        let slots = stored.values().flat_map(|policy| {
            let troubled =
                policy.status().watched.iter().filter(|slot| slot.phase != Phase::Watching);
            policy.status().in_flight.iter().chain(troubled)
        });
        index.refresh(replica, slots.clone().map(|slot| slot.workload.clone()).collect());
        for slot in slots {
            // The Pods' own troubles come with their watch.
            let event = store.get(&Address::new("Event", format!("{}-", slot.workload.name())));
            if let Some(diagnosis) =
                event.and_then(|event| Diagnosis::of_event(event, &slot.started))
            {
                index.note_diagnosis(&slot.workload, diagnosis);
            }
        }

        let policies = replica.policies.serving.clone();
        let mut rollouts = Vec::new();
        for (id, policy) in policies.with_ids() {
            let stored = stored[&policy.name].rollout();
            let memory = RolloutMemory::recall(
                memories.remove(&policy.name),
                policy,
                stored.status,
                stored.is_respecified(),
                now,
            );
            rollouts.push(PolicyRollout::new(policy, id, stored, memory, now));
        }
        let round =
            CheckRound { cluster_version: index.pods_version + replica.nodes_version, began: now };
        let mut check = |query: FitQuery| index.holds(replica, checker, &query);
        let steps = pace(&mut rollouts, &index.workloads, MAX_IN_FLIGHT, &mut check, round);
        let report = |rollout: &PolicyRollout| {
            report(connection, replica, index, rollout, &stored[&rollout.policy.name])
        };
        let is_stored: Vec<_> =
            rollouts.iter().map(report).map(|stored| stored.is_some()).collect();
        for step in steps.iter().filter(|step| step.policies.iter().all(|id| is_stored[*id])) {
            take(connection, replica, index, step, &mut rollouts);
        }
        *memories = rollouts
            .into_iter()
            .map(|rollout| (rollout.policy.name.clone(), rollout.memory))
            .collect();
    }
}

/// `None` unless the stored status has the rollout's slots.
fn report(
    connection: &mut Connection,
    replica: &mut Replica,
    index: &Index,
    rollout: &PolicyRollout,
    stored: &StoredPolicy,
) -> Option<()> {
    let (document, old) = (&stored.document.object, stored.status());
    let mut status = base_status(document, old, stored.load.as_ref()?);
    rollout.tally(&index.workloads, &mut status);
    let mut amend = |patch: Value| {
        replica.note(&connection.for_write()?.amend_policy(document, patch)?);
        Some(())
    };
    match stored.changed_finalizers(rollout.policy, &status) {
        Some(finalizers) => amend(json!({"metadata": {"finalizers": finalizers}})).and(None),
        None if status == *old => Some(()),
        None => amend(json!({"status": status})),
    }
}

fn take(
    connection: &mut Connection,
    replica: &Replica,
    index: &Index,
    step: &RolloutStep,
    rollouts: &mut [PolicyRollout],
) {
    let Some(api) = connection.for_write() else { return };
    let (key, now) = (&step.workload, api.store.timestamp());
    let state = &index.workloads[key];
    let kind = match &step.action {
        StepAction::Edit(kind) => *kind,
        StepAction::Evict(pod) => {
            api.evict(&pod.name, &pod.state.uid.to_string());
            let result = StepResult::Evicted(pod.state.uid);
            rollouts[step.policies[0]].memory.note_step(key, state.epoch, result, now);
            return;
        }
    };
    let policies = step.policies.iter().map(|id| rollouts[*id].policy).collect();
    let request = StepRequest { policies, kind, generation: state.facts.generation };
    let answer = api.touch(key.kind(), key.name(), &request.manager());
    for id in &step.policies {
        let rollout = &mut rollouts[*id];
        let result = match &answer {
            Answer::Accepted(stored) => {
                let context = replica.context(stored, None);
                let after = PolicySync::of(
                    &replica.policies.serving,
                    rollout.policy,
                    stored,
                    &context,
                    &mut Default::default(),
                );
                StepResult::of_edit(kind, rollout.sync(state), &after, stored)
            }
            Answer::Refused(why) if why.starts_with(UNAVAILABLE) => {
                StepResult::Unavailable(why.clone())
            }
            Answer::Refused(why) => StepResult::Refused(why.clone()),
            Answer::Conflict => StepResult::Refused("not found".to_owned()),
        };
        rollout.memory.note_step(key, state.epoch, result, now);
    }
}
