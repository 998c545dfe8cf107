//! A whole plan: every workload's rollout, one after another in the controller's order.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::admitted::AdmittedPods;
use super::planner::{PlannedChange, PlannedHold, Planner, ProposedChange, Timing};
use super::pod_sets::{PodSets, RolledOut};
use super::stored::{StoredWorkload, WorkloadId};
use super::unchecked::Unchecked;
use super::verdict::{Hold, PlanVerdict};
use super::what_if::{self, WhatIfSummary};
use crate::engine::rollout::{QueuedWorkload, RolloutPreview};
use crate::engine::simulation::{NewPod, PoolLoad, Simulator, WorkloadRollout};
use crate::snapshot::node_change::NodeChange;
use crate::support::error::Result;
use crate::workload::ownership::Ownership;
use crate::workload::{Template, WorkloadKey};

/// Workloads are evaluated in parallel, this many at a time, which bounds the memory.
const BATCH: usize = 128;
/// A blocked workload is tried again whenever another has moved. That is quadratic, so it has bounds.
const MAX_WAITING: usize = 200;
const MAX_RETRIES: usize = 5000;

pub struct Plan {
    /// For each workload that is covered, in the order given, a change for each template that changes.
    pub workloads: Vec<Vec<PlannedChange>>,
    pub what_if: Option<WhatIfSummary>,
    pub pools_before: Vec<PoolLoad>,
    pub pools_after: Vec<PoolLoad>,
    /// The given policies that match some workload, and those that match one in an excluded namespace.
    pub matching: BTreeSet<String>,
    pub matching_excluded: BTreeSet<String>,
}

#[derive(Clone, Copy, Default)]
pub struct PlanOptions<'a> {
    pub pool_label: Option<&'a str>,
    /// What is done to some nodes once the policies have rolled out.
    pub nodes: Option<&'a NodeChange>,
    /// The one whose workloads are listed. The others are played all the same, since they take room.
    pub namespace: Option<&'a str>,
}

/// What evaluating one workload gives.
#[derive(Default)]
struct WorkloadFindings {
    candidates: Vec<ProposedChange>,
    matching: Vec<String>,
    is_excluded: bool,
}

/// Plays rollouts as they come, and keeps the blocked ones waiting as the controller would.
struct Sequence<'a> {
    simulator: Simulator,
    preview: RolloutPreview<'a>,
    /// The workloads that the controller takes, in order, each with whether it is on trial.
    started: Vec<(WorkloadId, bool)>,
    /// For each workload that is covered.
    done: BTreeMap<WorkloadId, Vec<PlannedChange>>,
    waiting: Vec<(WorkloadId, ProposedChange)>,
    retries: usize,
    /// The workloads whose Pods were not given.
    assumed: HashSet<WorkloadId>,
    /// Absent unless a what-if follows.
    rolled_out: Option<RolledOut>,
}

impl Planner<'_> {
    fn evaluate(&self, queued: &QueuedWorkload) -> Result<Option<WorkloadFindings>> {
        let QueuedWorkload { stored, deferred, .. } = queued;
        let is_excluded = self.excludes(stored.key.namespace());
        let found = self.with_templates(stored, |workload, templates, context| {
            let matches = |name: &&String| {
                self.proposed
                    .named(name)
                    .is_some_and(|policy| templates.iter().any(|one| policy.matches_template(one)))
            };
            Ok(WorkloadFindings {
                candidates: if is_excluded {
                    Vec::new()
                } else {
                    self.candidates(workload, templates, context, deferred)?
                },
                matching: self.given.iter().filter(matches).cloned().collect(),
                is_excluded,
            })
        });
        // What the operator leaves alone must not fail a plan.
        found.or_else(|problem| if is_excluded { Ok(None) } else { Err(problem) })
    }

    /// The cluster as it is. A workload whose Pods are not known is taken to run wherever it fits, in this order, and
    /// is among those that it returns.
    pub fn simulator(
        &self,
        workloads: &[(WorkloadId, &StoredWorkload)],
    ) -> (Simulator, HashSet<WorkloadId>) {
        let mut simulator = Simulator::new(Arc::new(self.snapshot.clone()), workloads.len());
        let mut assumed = HashSet::new();
        for batch in workloads.chunks(BATCH).filter(|_| !self.snapshot.usage.has_all_pods()) {
            let missing: Vec<_> =
                batch.par_iter().map(|(_, stored)| self.missing_pods(stored, &simulator)).collect();
            for ((id, _), templates) in batch.iter().zip(missing) {
                for (rollout, pod) in templates {
                    simulator.assume(&rollout, &pod);
                    assumed.extend((rollout.spec.has_lasting_pods()).then_some(*id));
                }
            }
            simulator.commit();
        }
        simulator.heed_quota_statuses();
        (simulator, assumed)
    }

    /// The Pods that a workload would have as it is, for each template that has none in the simulator.
    fn missing_pods(
        &self,
        stored: &StoredWorkload,
        simulator: &Simulator,
    ) -> Vec<(WorkloadRollout, NewPod)> {
        let (kind, name) = (stored.key.kind(), stored.key.name());
        if kind == "Pod" || simulator.has_owner(stored.key.namespace(), &format!("{kind}/{name}")) {
            return Vec::new();
        }
        let found = self.with_templates(stored, |workload, templates, _| {
            let inherits = Ownership::of(workload.view).is_top_level();
            let admission = self.admission(self.installed, workload.view.object, inherits);
            let missing = |template: &Template| {
                let rollout = Some(workload.rollout(self.snapshot, template))
                    .filter(|one| !simulator.has_pods(&one.owner))?;
                let pods = match self.excludes(stored.key.namespace()) {
                    true => AdmittedPods::unedited(self.snapshot, template),
                    false => admission.admit(template),
                };
                let pod = NewPod::new(self.snapshot, &rollout, &pods.pod, "(old)");
                Some((rollout, pod))
            };
            Ok(templates.iter().filter_map(missing).collect())
        });
        found.ok().flatten().unwrap_or_default()
    }
}

impl Sequence<'_> {
    fn finish(&mut self, id: WorkloadId, change: ProposedChange) {
        let ProposedChange { mut row, step, proposal, .. } = change;
        let assessment = &mut row.assessment;
        let is_played = !matches!(
            assessment.verdict,
            PlanVerdict::Stranded
                | PlanVerdict::AlreadyStranded
                | PlanVerdict::Denied
                | PlanVerdict::Unknown
        );
        if is_played && self.assumed.contains(&id) && !self.simulator.snapshot().usage.lacks_pods()
        {
            assessment.unchecked.insert(0, Unchecked::OwnPods);
        }
        let is_taken = row.held.is_none()
            && (assessment.verdict == PlanVerdict::Unknown || !assessment.verdict.is_bad());
        if let Some(all) = self.rolled_out.as_mut().filter(|_| is_taken) {
            all.insert((id, row.template.clone()), proposal.new_pod().view.to_string().into());
        }
        if let Some(step) = step.filter(|_| row.held.is_none()) {
            row.on_trial = self.preview.start(id, &step);
            self.started.push((id, row.on_trial));
        }
        self.done.entry(id).or_default().push(row);
    }

    /// Plays the rollout, and takes it back if the controller would hold it. False if it is to wait for room.
    fn attempt(&mut self, id: WorkloadId, change: &mut ProposedChange) -> bool {
        let ProposedChange { row, proposal, step, .. } = change;
        let disruptions = step.as_ref().map(|_| proposal.disruptions(&self.simulator));
        let start = self.simulator.checkpoint();
        row.assessment = proposal.play(&mut self.simulator);
        if let Some((step, mut findings)) = step.as_ref().zip(disruptions) {
            findings.splice(..0, row.assessment.hold());
            row.held =
                self.preview.hold(id, step, &findings).map(|(policy, Hold { reason, why })| {
                    PlannedHold { policy: policy.name.clone(), reason, message: why }
                });
        }
        if row.held.is_some() {
            self.simulator.revert(&start);
        }
        self.simulator.commit();
        row.assessment.verdict != PlanVerdict::Blocked || (step.is_some() && row.held.is_none())
    }

    fn play(&mut self, id: WorkloadId, mut change: ProposedChange) {
        if !self.attempt(id, &mut change) && self.waiting.len() < MAX_WAITING {
            return self.waiting.push((id, change));
        }
        let has_moved = !change.row.assessment.verdict.is_bad() && change.row.held.is_none();
        self.finish(id, change);
        if has_moved && self.retries < MAX_RETRIES {
            self.retry();
        }
    }

    /// Lets through each waiting workload that has room now.
    fn retry(&mut self) {
        let mut next = 0;
        while let Some((_, change)) = self.waiting.get(next) {
            self.retries += 1;
            if change.proposal.stall(&mut self.simulator).is_none() {
                let (id, mut change) = self.waiting.remove(next);
                if self.attempt(id, &mut change) {
                    self.finish(id, change);
                    next = 0;
                    continue;
                }
                self.waiting.insert(next, (id, change));
            }
            next += 1;
        }
    }

    /// Numbers the steps. One that restarts nothing may have had its turn early, and still waits for the trial.
    fn take_rows(&mut self) -> BTreeMap<WorkloadId, Vec<PlannedChange>> {
        self.started.dedup_by_key(|(id, _)| *id);
        self.started.sort_by_key(|(_, is_on_trial)| !is_on_trial);
        for ((id, _), order) in self.started.iter().zip(1..) {
            let rows = self.done.get_mut(id).into_iter().flatten();
            let steps = rows.filter(|row| row.when == Timing::Now && row.held.is_none());
            steps.for_each(|row| row.order = Some(order));
        }
        std::mem::take(&mut self.done)
    }
}

/// One entry for each workload, with the what-if's rows added to those of the policies.
fn with_what_if(
    sets: &PodSets,
    of_policies: Vec<Vec<PlannedChange>>,
    of_what_if: Vec<PlannedChange>,
    is_listed: impl Fn(&str) -> bool,
) -> Vec<Vec<PlannedChange>> {
    let keys = sets.all.iter().map(|set| &set.key).filter(|key| is_listed(key.namespace()));
    let mut all: BTreeMap<_, Vec<PlannedChange>> =
        keys.map(|key| (key.clone(), Vec::new())).collect();
    for row in
        of_policies.into_iter().flatten().chain(of_what_if).filter(|row| is_listed(&row.namespace))
    {
        let rows = all.entry(WorkloadKey::new(&row.kind, &row.namespace, &row.name)).or_default();
        match rows.iter_mut().find(|earlier| earlier.template == row.template) {
            Some(earlier) => earlier.add(row),
            None => {
                rows.reserve_exact(1);
                rows.push(row)
            }
        }
    }
    all.into_values().collect()
}

/// `advance` is told of each workload that is done.
pub fn play_all<'a>(
    planner: &Planner,
    workloads: &'a [StoredWorkload],
    mut preview: RolloutPreview<'a>,
    options: PlanOptions,
    advance: impl Fn(usize),
) -> Result<Plan> {
    let mut order = preview.queue(workloads, planner.referrers, planner.snapshot);
    let queued: Vec<_> = order.iter().map(|one| (one.id, one.stored)).collect();
    let (simulator, assumed) = planner.simulator(&queued);
    if planner.given.is_empty() {
        order = Vec::new();
    }
    let pools_before = simulator.loads(options.pool_label);
    let mut sequence = Sequence {
        simulator,
        preview,
        started: Vec::new(),
        done: BTreeMap::new(),
        waiting: Vec::new(),
        retries: 0,
        assumed,
        rolled_out: options.nodes.map(|_| RolledOut::new()),
    };
    let (mut matching, mut matching_excluded) = (BTreeSet::new(), BTreeSet::new());
    let evaluate = |batch: &[QueuedWorkload]| {
        let found = batch.par_iter().map(|one| Ok((one.id, planner.evaluate(one)?)));
        found.collect::<Result<Vec<_>>>()
    };
    let mut play = |id, found: WorkloadFindings| {
        if found.is_excluded {
            return matching_excluded.extend(found.matching);
        }
        matching.extend(found.matching);
        sequence.done.insert(id, Vec::with_capacity(found.candidates.len()));
        found.candidates.into_iter().for_each(|candidate| sequence.play(id, candidate));
    };
    let (mut batches, mut ready) = (order.chunks(BATCH), Some(Vec::new()));
    while let Some(findings) = ready {
        let (next, size) = (batches.next(), findings.len());
        let covered = findings.into_iter().filter_map(|(id, found)| Some(id).zip(found));
        // One core plays this batch while the others evaluate the next.
        let ((), evaluated) = rayon::join(
            || covered.for_each(|(id, found)| play(id, found)),
            || next.map(evaluate).transpose(),
        );
        advance(size);
        ready = evaluated?;
    }
    sequence.retry();
    for (id, change) in std::mem::take(&mut sequence.waiting) {
        sequence.finish(id, change);
    }
    let mut rows = sequence.take_rows();
    let Sequence { mut simulator, rolled_out, .. } = sequence;
    let is_listed = |namespace: &str| options.namespace.is_none_or(|only| only == namespace);
    let listed = WorkloadId::with_each(workloads).filter(|(_, one)| is_listed(one.key.namespace()));
    let mut plan = Plan {
        workloads: listed.filter_map(|(id, _)| rows.remove(&id)).collect(),
        what_if: None,
        pools_before,
        pools_after: simulator.loads(options.pool_label),
        matching,
        matching_excluded,
    };
    if let Some((change, rolled_out)) = options.nodes.zip(rolled_out) {
        let sets = PodSets::new(planner, workloads, &mut simulator, rolled_out)?;
        let found = what_if::play(&sets, &mut simulator, change, options.pool_label);
        drop(simulator);
        plan.workloads = with_what_if(&sets, plan.workloads, found.rows, is_listed);
        (plan.what_if, plan.pools_after) = (Some(found.summary), found.pools);
    }
    Ok(plan)
}
