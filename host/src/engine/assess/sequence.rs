//! A whole plan: every workload's rollout, one after another in the controller's order.

use std::collections::{BTreeSet, HashSet};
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
    /// By the place of their workload. Absent for one that is not covered.
    done: Vec<Option<Vec<PlannedChange>>>,
    waiting: Vec<(usize, ProposedChange)>,
    retries: usize,
    /// The places of the workloads whose Pods were not given.
    assumed: HashSet<usize>,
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
        let referrers = self.referrers.get(&stored.key).map_or(&[][..], Vec::as_slice);
        let workload = RunningWorkload { view, rollout: stored.rollout.as_deref(), referrers };
        let templates = view.templates(self.proposed.kinds(), &context);
        let found = templates
            .and_then(|templates| look(workload, &templates.unwrap_or_default(), &context));
        found.map(Some).map_err(|error| Problem::input(error.to_string()).at(view))
    }

    fn is_excluded(&self, stored: &StoredWorkload) -> bool {
        self.excluded.iter().any(|name| name == stored.names()[1])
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
        let [kind, namespace, name] = stored.names();
        if kind == "Pod" || simulator.has_owner(namespace, &format!("{kind}/{name}")) {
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
    fn finish(&mut self, place: usize, mut change: PlannedChange) {
        let assessment = &mut change.assessment;
        let is_played = !matches!(
            assessment.verdict,
            PlanVerdict::Stranded
                | PlanVerdict::AlreadyStranded
                | PlanVerdict::Denied
                | PlanVerdict::Unknown
        );
        if is_played
            && self.assumed.contains(&place)
            && !self.simulator.snapshot().usage.lacks_pods()
        {
            assessment.unchecked.insert(0, Unchecked::OwnPods);
        }
        self.done[place].get_or_insert_with(|| Vec::with_capacity(1)).push(change);
    }

    fn play(&mut self, place: usize, (mut change, proposal): ProposedChange) {
        change.assessment = proposal.play(&mut self.simulator);
        self.simulator.commit();
        let verdict = change.assessment.verdict;
        if verdict == PlanVerdict::Blocked && self.waiting.len() < MAX_WAITING {
            return self.waiting.push((place, (change, proposal)));
        }
        self.finish(place, change);
        if !verdict.is_bad() && self.retries < MAX_RETRIES {
            self.retry();
        }
    }

    /// Lets through each waiting workload that has room now.
    fn retry(&mut self) {
        let mut next = 0;
        while let Some((_, (change, proposal))) = self.waiting.get_mut(next) {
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
            change.assessment = assessment;
            let (place, (change, _)) = self.waiting.remove(std::mem::take(&mut next));
            self.finish(place, change);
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
    let mut order: Vec<_> = (0..workloads.len()).collect();
    order.sort_by_cached_key(|place| {
        let stored = &workloads[*place];
        (
            !planner.due().any(|policy| policy.follows(&stored.api_version, stored.names()[0])),
            stored.is_unwell,
            &stored.key,
        )
    });
    let mut simulator = Simulator::new(Arc::new(planner.snapshot.clone()), workloads.len());
    let mut assumed = HashSet::new();
    for batch in order.chunks(BATCH).filter(|_| !planner.snapshot.usage.has_all_pods()) {
        let missing: Vec<_> = batch
            .par_iter()
            .map(|place| planner.missing_pods(&workloads[*place], &simulator))
            .collect();
        for (place, templates) in batch.iter().zip(missing) {
            for (rollout, pod) in templates {
                simulator.assume(&rollout, &pod);
                assumed.extend((rollout.spec.has_lasting_pods()).then_some(*place));
            }
        }
        simulator.commit();
    }
    simulator.heed_quota_statuses();

    let pools_before = simulator.loads(pool_label);
    let done = workloads.iter().map(|_| None).collect();
    let mut sequence = Sequence { simulator, done, waiting: Vec::new(), retries: 0, assumed };
    let (mut matching, mut matching_excluded) = (BTreeSet::new(), BTreeSet::new());
    let evaluate = |batch: &[usize]| {
        batch
            .par_iter()
            .map(|place| planner.evaluate(&workloads[*place]))
            .collect::<Result<Vec<_>>>()
    };
    let mut batches = order.chunks(BATCH);
    let mut ready = (&[][..], Vec::new());
    loop {
        let (batch, findings): (&[usize], Vec<Option<WorkloadFindings>>) = ready;
        let next = batches.next();
        // One core plays this batch while the others evaluate the next.
        let ((), evaluated) = rayon::join(
            || {
                for (place, found) in
                    batch.iter().zip(findings).filter_map(|(place, found)| Some((*place, found?)))
                {
                    if found.is_excluded {
                        matching_excluded.extend(found.matching);
                        continue;
                    }
                    matching.extend(found.matching);
                    sequence.done[place] = Some(Vec::with_capacity(found.candidates.len()));
                    found
                        .candidates
                        .into_iter()
                        .for_each(|candidate| sequence.play(place, candidate));
                }
            },
            || next.map(evaluate).transpose(),
        );
        advance(batch.len());
        let Some(following) = next.zip(evaluated?) else { break };
        ready = following;
    }
    sequence.retry();
    for (place, (change, _)) in std::mem::take(&mut sequence.waiting) {
        sequence.finish(place, change);
    }
    Ok(Plan {
        pools_after: sequence.simulator.loads(pool_label),
        workloads: sequence.done.into_iter().flatten().collect(),
        pools_before,
        matching,
        matching_excluded,
    })
}
