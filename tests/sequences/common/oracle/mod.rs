//! Judges a cluster by podloom's eight promises. It sees what any client could: each version of each object, and
//! the answers to the owners' writes. `templates` and `pods` judge each change, `reach` what they have in
//! common, and `standing` what must hold at all times.

mod pods;
mod policies;
mod reach;
mod shape;
mod standing;
mod templates;
mod workloads;

use serde_json::Value;

use super::events::{Cache, Edit, Kind, Millis, Policy, Sequence};
use super::manifests::{Build, policy_name, template_of, workload_named};
use super::world::{Answer, Change, Observation};
use policies::{PolicyLedger, Version};
pub use workloads::Revision;
use workloads::WorkloadLedger;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    NoSurpriseRestart = 1,
    BadEditReachesFew,
    WhatItBrokeItMends,
    OwnerCanGoBack,
    RunningWorkloadsHeal,
    StrictPoliciesHold,
    UndoIsExact,
    ReportsAreTrue,
}

#[derive(Debug)]
pub struct Violation {
    pub promise: Promise,
    /// The same for all violations of one sort.
    pub rule: &'static str,
    pub detail: String,
}

impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { promise, rule, detail } = self;
        write!(f, "promise {} ({promise:?}) is broken: {rule}: {detail}", *promise as u8)
    }
}

type Verdict = Result<(), Violation>;

/// What a sequence can come to. A generator that never gets there tests nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    Step,
    Eviction,
    PassedTrial,
    ClosedGate,
    Halt,
    Revert,
    Undo,
    RollbackWhileDown,
    StrictRefusal,
}

impl Milestone {
    pub const ALL: [Self; 9] = {
        use Milestone::*;
        [
            Step,
            Eviction,
            PassedTrial,
            ClosedGate,
            Halt,
            Revert,
            Undo,
            RollbackWhileDown,
            StrictRefusal,
        ]
    };
}

pub type Reached = std::collections::BTreeSet<Milestone>;

pub struct OwnerWrite {
    pub at: Millis,
    pub workload: usize,
    pub build: Build,
    /// The template that `kubectl rollout undo` sent.
    pub undone_to: Option<Value>,
    pub answer: Answer,
}

/// The last stretch of time in which podloom could not know what was happening.
#[derive(Clone, Copy, Default)]
struct Blindness {
    from: Millis,
    until: Millis,
}

pub struct Oracle<'a> {
    sequence: &'a Sequence,
    policy_names: [String; 3],
    slack: Millis,
    now: Millis,
    policies: [PolicyLedger; 3],
    workloads: Vec<WorkloadLedger>,
    spare_node_since: Option<Millis>,
    /// When the last drain ended, if there has been one.
    cordoned_until: Option<Millis>,
    /// To the policies' specs, and to anything at all.
    blind_to_specs: Blindness,
    blind: Blindness,
    /// When a workload, a Pod or a policy last changed.
    changed_at: Millis,
    pub reached: Reached,
}

impl Blindness {
    fn extend(&mut self, now: Millis, until: Millis) {
        let from = if now <= self.until { self.from } else { now };
        *self = Self { from, until: until.max(self.until) };
    }

    /// podloom knows what happened before this time.
    fn horizon(self, now: Millis, slack: Millis) -> Millis {
        let known = now.saturating_sub(slack);
        if known <= self.until { known.min(self.from.saturating_sub(1)) } else { known }
    }
}

fn version_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

impl<'a> Oracle<'a> {
    pub fn new(sequence: &'a Sequence, namespace: &str, slack: Millis) -> Self {
        let ledger = |setup| WorkloadLedger { setup, ..Default::default() };
        Self {
            sequence,
            policy_names: Policy::ALL.map(|policy| policy_name(namespace, policy)),
            slack,
            now: 0,
            policies: Policy::ALL
                .map(|which| PolicyLedger::new(which, sequence.policies[which as usize])),
            workloads: sequence.workloads.iter().copied().map(ledger).collect(),
            spare_node_since: None,
            cordoned_until: None,
            blind_to_specs: Blindness::default(),
            blind: Blindness::default(),
            changed_at: 0,
            reached: Reached::new(),
        }
    }

    pub fn build_of(&self, workload: usize) -> Option<Build> {
        self.workloads[workload].present().map(|revision| revision.build)
    }

    pub fn has_edit(&self, workload: usize, edit: Edit) -> bool {
        let present = self.workloads[workload].present();
        present.is_some_and(|of| of.shape.edit(edit.policy(), of.build) == Some(edit))
    }

    /// The workload is about to be deleted without its Pods.
    pub fn expect_orphans(&mut self, workload: usize) {
        self.workloads[workload].leaves_orphans = true;
    }

    pub fn previous_revision(&self, workload: usize) -> Option<&Revision> {
        self.workloads[workload].revisions.iter().nth_back(1)
    }

    /// `observations` are those since the last call, and include the outcome of `write`.
    pub fn judge(
        &mut self,
        mut write: Option<OwnerWrite>,
        observations: Vec<Observation>,
        now: Millis,
    ) -> Verdict {
        for Observation { at, change } in observations {
            let version = match &change {
                Change::Stored(object) | Change::Removed(object) => version_of(object),
                Change::Outage { .. } => 0,
            };
            if let (Some(write), Change::Stored(object)) = (&mut write, &change)
                && self.shows(write, object)
            {
                write.answer = Answer::Accepted(object.clone());
            }
            let is_due = |write: &mut OwnerWrite| match &write.answer {
                Answer::Accepted(stored) => version_of(stored) <= version,
                _ => write.at <= at,
            };
            if let Some(write) = write.take_if(is_due) {
                self.advance(write.at.min(at))?;
                self.owner_wrote(write)?;
            }
            self.advance(at)?;
            self.follow(change)?;
        }
        if let Some(write) = write {
            self.advance(write.at)?;
            self.owner_wrote(write)?;
        }
        self.advance(now)
    }

    /// Whether the object has the build that the write brings. kubectl may print a later version than it wrote.
    fn shows(&self, write: &OwnerWrite, object: &Value) -> bool {
        matches!(write.answer, Answer::Accepted(_))
            && self.build_of(write.workload) != Some(write.build)
            && template_of(object)["spec"]["containers"][0]["image"] == write.build.image_name()
    }

    /// What happens at one instant is judged once it has all happened.
    fn advance(&mut self, to: Millis) -> Verdict {
        if to > self.now {
            self.take_stock();
            self.now = to;
            self.take_stock();
            self.judge_standing()?;
        }
        Ok(())
    }

    fn follow(&mut self, change: Change) -> Verdict {
        let (object, is_there) = match &change {
            Change::Stored(object) => (&**object, true),
            Change::Removed(object) => (&**object, false),
            Change::Outage { cache, until } => {
                self.blind.extend(self.now, *until);
                if matches!(cache, Some(Cache::Policies | Cache::Webhook)) {
                    self.blind_to_specs.extend(self.now, *until);
                }
                return Ok(());
            }
        };
        let name = object["metadata"]["name"].as_str().unwrap_or("");
        let stored = is_there.then_some(object);
        self.changed_at = self.now;
        match (object["kind"].as_str().unwrap_or(""), workload_named(name)) {
            ("SchedulingPolicy", _) => {
                let place = self.policy_names.iter().position(|known| known == name).unwrap();
                let was_undoing = self.policies[place].latest().is_paced;
                self.note_report(place);
                self.policies[place].follow(stored, self.now);
                self.note_report(place);
                if !is_there && was_undoing {
                    self.judge_finished_undo(Policy::ALL[place], object)?;
                }
            }
            ("ConfigMap", _) => {
                let known = self.blind_to_specs.horizon(self.now, self.slack);
                let ledger = &mut self.policies[Policy::Memory as usize];
                ledger.lookup_lost = stored.is_none().then_some(known);
                ledger.follow_lookup(stored, self.now)
            }
            ("Node", _) => self.follow_node(object),
            ("Pod", Some(workload)) => self.follow_pod(workload, object, is_there)?,
            ("Event", Some(workload)) if is_there => self.pod_was_refused(workload, object)?,
            ("Deployment" | "StatefulSet" | "CronJob", Some(workload)) => match stored {
                Some(object) => self.follow_workload(workload, object)?,
                None => self.workload_has_gone(workload),
            },
            _ => {}
        }
        Ok(())
    }

    fn follow_node(&mut self, node: &Value) {
        if node["metadata"]["labels"]["pool"] == Edit::Spare.text() {
            self.spare_node_since.get_or_insert(self.now);
        }
        self.cordoned_until = match node["spec"]["unschedulable"] == true {
            true => Some(Millis::MAX),
            false => self.cordoned_until.map(|until| until.min(self.now)),
        };
    }

    /// Notes what the status says until now, or from now on.
    fn note_report(&mut self, place: usize) {
        let ledger = &mut self.policies[place];
        if ledger.report.is_halted {
            ledger.was_halted_at = Some(self.now);
        }
        for workload in &ledger.report.in_flight {
            self.workloads[*workload].in_flight_at[place] = Some(self.now);
        }
        for workload in &ledger.report.failing {
            self.workloads[*workload].reported_failed_at = Some(self.now);
        }
    }

    /// Whether a pool may have no node to take a Pod, since each has only one.
    fn may_be_draining(&self) -> bool {
        self.cordoned_until.is_some_and(|until| until.saturating_add(self.slack) > self.now)
    }

    /// Whether some part of podloom may not know that something has ended.
    fn may_last(&self, ended: Option<Millis>) -> bool {
        ended.is_some_and(|ended| ended >= self.horizon())
    }

    fn policy(&self, policy: Policy) -> &PolicyLedger {
        &self.policies[policy as usize]
    }

    fn horizon(&self) -> Millis {
        self.blind.horizon(self.now, self.slack)
    }

    /// The versions of a policy that some part of podloom may be going by.
    fn in_force(&self, policy: Policy) -> impl Iterator<Item = &Version> + Clone {
        let (ledger, horizon) =
            (self.policy(policy), self.blind_to_specs.horizon(self.now, self.slack));
        ledger.since(ledger.lookup_lost.unwrap_or(horizon).min(horizon))
    }

    fn wanted(
        &self,
        policy: Policy,
        version: &Version,
        workload: usize,
        build: Build,
    ) -> Option<Edit> {
        self.policy(policy).wanted(version, workload, &self.sequence.workloads[workload], build)
    }

    fn may_want(&self, policy: Policy, workload: usize, build: Build, edit: Option<Edit>) -> bool {
        self.in_force(policy).any(|version| self.wanted(policy, version, workload, build) == edit)
    }

    /// Whether the policy edits this workload's Pods, and not its template.
    fn edits_pods(&self, policy: Policy, workload: usize) -> bool {
        self.policy(policy).setup.targets_pods
            || self.sequence.workloads[workload].kind == Kind::Operated
    }

    fn may_be_under_strict(&self, workload: usize) -> bool {
        let mut strict = Policy::ALL.into_iter().filter(|policy| self.policy(*policy).is_strict());
        strict.any(|policy| self.in_force(policy).any(|version| version.matches(workload)))
    }

    /// Whether podloom may not have seen a node for the pool [`Edit::Spare`].
    fn may_lack_spare_node(&self) -> bool {
        self.spare_node_since.is_none_or(|since| since + self.slack > self.now)
    }

    fn broken(
        &self,
        promise: Promise,
        rule: &'static str,
        workload: usize,
        detail: String,
    ) -> Verdict {
        let detail = format!("w{workload} at {:.1} s: {detail}", self.now as f64 / 1000.0);
        Err(Violation { promise, rule, detail })
    }
}
