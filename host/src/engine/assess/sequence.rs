//! A whole plan: every workload's rollout, one after another in the controller's order.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::admitted::AdmittedPods;
use super::planner::{PlannedChange, Planner, ProposedChange};
use super::stored::{RunningWorkload, StoredWorkload, is_planned};
use super::unchecked::Unchecked;
use super::verdict::PlanVerdict;
use crate::engine::simulation::{NewPod, PoolLoad, Simulator, WorkloadRollout};
use crate::model::journal::EditError;
use crate::support::error::{Problem, Result};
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

/// A workload's position among those of a plan. Its key will not do, since objects with no name share one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct WorkloadId(usize);

/// What evaluating one workload gives.
#[derive(Default)]
struct WorkloadFindings {
    candidates: Vec<ProposedChange>,
    matching: Vec<String>,
    is_excluded: bool,
}

/// Plays rollouts as they come, and keeps the blocked ones waiting as the controller would.
struct Sequence {
    simulator: Simulator,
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
        let found = templates
            .and_then(|templates| look(workload, &templates.unwrap_or_default(), &context));
        found.map(Some).map_err(|error| Problem::input(error.to_string()).at(view))
    }

    fn is_excluded(&self, stored: &StoredWorkload) -> bool {
        self.excluded.iter().any(|name| name == stored.key.namespace())
    }

    fn evaluate(&self, stored: &StoredWorkload) -> Result<Option<WorkloadFindings>> {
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
                    self.candidates(workload, templates, context)?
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

impl Sequence {
    fn finish(&mut self, id: WorkloadId, mut change: PlannedChange) {
        let assessment = &mut change.assessment;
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
        self.done.entry(id).or_default().push(change);
    }

    fn play(&mut self, id: WorkloadId, mut change: ProposedChange) {
        change.row.assessment = change.proposal.play(&mut self.simulator);
        self.simulator.commit();
        let verdict = change.row.assessment.verdict;
        if verdict == PlanVerdict::Blocked && self.waiting.len() < MAX_WAITING {
            return self.waiting.push((id, change));
        }
        self.finish(id, change.row);
        if !verdict.is_bad() && self.retries < MAX_RETRIES {
            self.retry();
        }
    }

    /// Lets through each waiting workload that has room now.
    fn retry(&mut self) {
        let mut next = 0;
        while let Some((_, ProposedChange { row, proposal })) = self.waiting.get_mut(next) {
            self.retries += 1;
            let found = proposal
                .stall(&mut self.simulator)
                .is_none()
                .then(|| proposal.play(&mut self.simulator));
            self.simulator.commit();
            let Some(assessment) = found.filter(|found| found.verdict != PlanVerdict::Blocked)
            else {
                next += 1;
                continue;
            };
            row.assessment = assessment;
            let (id, change) = self.waiting.remove(std::mem::take(&mut next));
            self.finish(id, change.row);
        }
    }
}

/// `advance` is told of each workload that is done.
pub fn play_all(
    planner: &Planner,
    workloads: &[StoredWorkload],
    pool_label: Option<&str>,
    advance: impl Fn(usize),
) -> Result<Plan> {
    let mut order: Vec<_> = (0..).map(WorkloadId).zip(workloads).collect();
    order.sort_by_cached_key(|&(_, stored)| {
        (
            !planner.due().any(|policy| policy.follows(&stored.api_version, stored.key.kind())),
            stored.is_unwell,
            &stored.key,
        )
    });
    let mut simulator = Simulator::new(Arc::new(planner.snapshot.clone()), workloads.len());
    let mut assumed = HashSet::new();
    for batch in order.chunks(BATCH).filter(|_| !planner.snapshot.usage.has_all_pods()) {
        let missing: Vec<_> =
            batch.par_iter().map(|(_, stored)| planner.missing_pods(stored, &simulator)).collect();
        for ((id, _), templates) in batch.iter().zip(missing) {
            for (rollout, pod) in templates {
                simulator.assume(&rollout, &pod);
                assumed.extend((rollout.spec.has_lasting_pods()).then_some(*id));
            }
        }
        simulator.commit();
    }
    simulator.heed_quota_statuses();

    let pools_before = simulator.loads(pool_label);
    let mut sequence =
        Sequence { simulator, done: BTreeMap::new(), waiting: Vec::new(), retries: 0, assumed };
    let (mut matching, mut matching_excluded) = (BTreeSet::new(), BTreeSet::new());
    let evaluate = |batch: &[(WorkloadId, &StoredWorkload)]| {
        let found = batch.par_iter().map(|(id, stored)| Ok((*id, planner.evaluate(stored)?)));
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
        sequence.finish(id, change.row);
    }
    Ok(Plan {
        pools_after: sequence.simulator.loads(pool_label),
        workloads: sequence.done.into_values().collect(),
        pools_before,
        matching,
        matching_excluded,
    })
}
