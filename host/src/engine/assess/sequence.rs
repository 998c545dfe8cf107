//! A whole plan: every workload's rollout, one after another in the controller's order.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::admitted::AdmittedPods;
use super::planner::{PlannedChange, PlannedHold, Planner, ProposedChange, Timing};
use super::stored::{RunningWorkload, StoredWorkload, WorkloadId, is_planned};
use super::unchecked::Unchecked;
use super::verdict::{Hold, PlanVerdict};
use crate::engine::rollout::{QueuedWorkload, RolloutPreview};
use crate::engine::simulation::{NewPod, PoolLoad, Simulator, WorkloadRollout};
use crate::model::journal::EditError;
use crate::support::error::{Problem, Result};
use crate::workload::field_types::check_template;
use crate::workload::ownership::Ownership;
use crate::workload::{EvalContext, ObjectView, Template};

/// Workloads are evaluated in parallel, this many at a time, which bounds the memory.
const BATCH: usize = 128;
/// A blocked workload is tried again whenever another has moved. That is quadratic, so it has bounds.
const MAX_WAITING: usize = 200;
const MAX_RETRIES: usize = 5000;

pub struct Plan {
    /// For each workload that is covered, in the order given, a change for each template that changes.
    pub workloads: Vec<Vec<PlannedChange>>,
    pub pools_before: Vec<PoolLoad>,
    pub pools_after: Vec<PoolLoad>,
    /// The given policies that match some workload, and those that match one in an excluded namespace.
    pub matching: BTreeSet<String>,
    pub matching_excluded: BTreeSet<String>,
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
}

impl Planner<'_> {
    /// `None` for an object that no plan covers.
    fn with_templates<T>(
        &self,
        stored: &StoredWorkload,
        look: impl FnOnce(RunningWorkload, &[Template], &EvalContext) -> Result<T, EditError>,
    ) -> Result<Option<T>> {
        let object = stored.object();
        let view = ObjectView::of(&object);
        if !is_planned(view, self.proposed.kinds()) {
            return Ok(None);
        }
        let context = self.snapshot.context(view, "default");
        let referrers = self.referrers.get(stored.key.as_str()).map_or(&[][..], Vec::as_slice);
        let workload = RunningWorkload { view, rollout: stored.rollout.as_deref(), referrers };
        let templates = view.templates(self.proposed.kinds(), &context);
        let found = templates.and_then(|templates| {
            let templates = templates.unwrap_or_default();
            // Those of a built-in kind were checked as they were read.
            let mut custom = templates.iter().filter(|_| stored.rollout.is_none());
            custom.try_for_each(|template| check_template(&object, &template.path))?;
            look(workload, &templates, &context)
        });
        found.map(Some).map_err(|error| Problem::input(error.to_string()).at(view))
    }

    fn is_excluded(&self, stored: &StoredWorkload) -> bool {
        self.excluded.iter().any(|name| name == stored.key.namespace())
    }

    fn evaluate(&self, queued: &QueuedWorkload) -> Result<Option<WorkloadFindings>> {
        let QueuedWorkload { stored, deferred, .. } = queued;
        let is_excluded = self.is_excluded(stored);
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
                let pods = match self.is_excluded(stored) {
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
        let ProposedChange { mut row, step, .. } = change;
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
        if let Some(step) = step.filter(|_| row.held.is_none()) {
            row.on_trial = self.preview.start(id, &step);
            self.started.push((id, row.on_trial));
        }
        self.done.entry(id).or_default().push(row);
    }

    /// Plays the rollout, and takes it back if the controller would hold it. False if it is to wait for room.
    fn attempt(&mut self, id: WorkloadId, change: &mut ProposedChange) -> bool {
        let ProposedChange { row, proposal, step } = change;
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
    fn into_rows(mut self) -> Vec<Vec<PlannedChange>> {
        self.started.dedup_by_key(|(id, _)| *id);
        self.started.sort_by_key(|(_, is_on_trial)| !is_on_trial);
        for ((id, _), order) in self.started.iter().zip(1..) {
            let rows = self.done.get_mut(id).into_iter().flatten();
            let steps = rows.filter(|row| row.when == Timing::Now && row.held.is_none());
            steps.for_each(|row| row.order = Some(order));
        }
        self.done.into_values().collect()
    }
}

/// `advance` is told of each workload that is done.
pub fn play_all<'a>(
    planner: &Planner,
    workloads: &'a [StoredWorkload],
    mut preview: RolloutPreview<'a>,
    pool_label: Option<&str>,
    advance: impl Fn(usize),
) -> Result<Plan> {
    let order = preview.queue(workloads, planner.referrers, planner.snapshot);
    let mut simulator = Simulator::new(Arc::new(planner.snapshot.clone()), workloads.len());
    let mut assumed = HashSet::new();
    for batch in order.chunks(BATCH).filter(|_| !planner.snapshot.usage.has_all_pods()) {
        let missing: Vec<_> =
            batch.par_iter().map(|one| planner.missing_pods(one.stored, &simulator)).collect();
        for (one, templates) in batch.iter().zip(missing) {
            for (rollout, pod) in templates {
                simulator.assume(&rollout, &pod);
                assumed.extend((rollout.spec.has_lasting_pods()).then_some(one.id));
            }
        }
        simulator.commit();
    }
    simulator.heed_quota_statuses();

    let pools_before = simulator.loads(pool_label);
    let mut sequence = Sequence {
        simulator,
        preview,
        started: Vec::new(),
        done: BTreeMap::new(),
        waiting: Vec::new(),
        retries: 0,
        assumed,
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
    Ok(Plan {
        pools_after: sequence.simulator.loads(pool_label),
        workloads: sequence.into_rows(),
        pools_before,
        matching,
        matching_excluded,
    })
}
