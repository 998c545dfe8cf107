//! Finds what is wrong with placement in a cluster as it is.

mod compliance;
mod finding;
mod mend;
mod placement;
mod upkeep;
mod zone_loss;

use std::collections::{BTreeSet, HashSet};

use rayon::prelude::*;
use serde::Serialize;

pub use self::finding::{Check, SKIP_ANNOTATION, Severity, SurveyFinding};
pub use self::mend::Mend;
pub use self::placement::Whereabouts;
use self::placement::{NodeTraits, Placed};
use self::upkeep::Upkeep;
use crate::engine::assess::{Planner, PodSet, PodSets, ReplacementPod, StoredWorkload, WorkloadId};
use crate::engine::simulation::{NewPod, PoolLoad, WorkloadRollout};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::usage::UsagePart;
use crate::support::error::Result;
use crate::support::text::suggestion;
use crate::workload::WorkloadKey;

/// Workloads are prepared in parallel, this many at a time, which bounds the memory.
const BATCH: usize = 128;

pub struct Surveyor<'a> {
    /// It has the installed policies as they are.
    pub planner: &'a Planner<'a>,
    /// It proposes them, enforced.
    pub enforcing: &'a Planner<'a>,
    pub workloads: &'a [StoredWorkload],
    pub pool_label: Option<&'a str>,
    /// Whether a namespace's workloads are reported on. The others still take room.
    pub covers: &'a (dyn Fn(&str) -> bool + Sync),
}

pub struct Survey {
    /// By check, and then by workload.
    pub findings: Vec<SurveyFinding>,
    /// How many more a workload's annotation has silenced.
    pub silenced: usize,
    pub workloads: Vec<Whereabouts>,
    pub pools: Vec<PoolLoad>,
    pub zones: Vec<PoolLoad>,
    pub not_run: Vec<ChecksNotRun>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct ChecksNotRun {
    pub checks: Vec<Check>,
    pub reason: String,
}

/// What can be found out about one set without the simulator, and what that needs of it.
struct PreparedSet<'a> {
    set: &'a PodSet<'a>,
    findings: Vec<SurveyFinding>,
    /// The names in its annotation.
    skips: Vec<String>,
    next: Option<(ReplacementPod, NewPod)>,
    rollout: Option<(WorkloadRollout, NewPod)>,
}

fn checks_not_run(snapshot: &ClusterSnapshot) -> Vec<ChecksNotRun> {
    type Concerns = fn(Check) -> bool;
    let (usage, mut told) = (&snapshot.usage, HashSet::new());
    let reason = |plural, kind| match usage.forbidden.contains(&plural) {
        true => format!("you lack the permission to list {plural}"),
        false => format!("there are no {kind} to go by"),
    };
    let budgets = UsagePart::Budgets.plural();
    let gaps: [(_, _, Concerns); 4] = [
        (usage.lacks_pods(), reason("pods", "Pods"), Check::needs_pods),
        (snapshot.node_index().is_empty(), reason("nodes", "Nodes"), Check::needs_nodes),
        (usage.forbidden.contains(&budgets), reason(budgets, ""), |check| {
            check == Check::BlocksDrain
        }),
        (
            usage.forbidden.contains(&"schedulingpolicies"),
            reason("schedulingpolicies", ""),
            |check| check == Check::OutOfPolicy,
        ),
    ];
    let gaps =
        gaps.into_iter().filter(|(is_gap, ..)| *is_gap).map(|(_, reason, concerns)| ChecksNotRun {
            checks: Check::ALL
                .into_iter()
                .filter(|check| concerns(*check) && told.insert(*check))
                .collect(),
            reason,
        });
    gaps.filter(|gap| !gap.checks.is_empty()).collect()
}

/// A CronJob's Jobs come and go, so what their Pods show is the CronJob's matter.
fn cron_job_of(job: &WorkloadKey, sets: &PodSets) -> Option<WorkloadKey> {
    let (name, number) = job.name().rsplit_once('-').filter(|_| job.kind() == "Job")?;
    let key = WorkloadKey::new("CronJob", job.namespace(), name);
    (number.parse::<u64>().is_ok() && sets.all.binary_search_by(|set| set.key.cmp(&key)).is_ok())
        .then_some(key)
}

impl Surveyor<'_> {
    /// `all` are the sets of the same workload.
    fn subject<'s>(
        &self,
        sets: &PodSets,
        traits: &NodeTraits,
        set: &'s PodSet<'s>,
        all: &[PodSet],
    ) -> Result<PreparedSet<'s>> {
        let snapshot = self.planner.snapshot;
        let next = sets.replacement(set, snapshot).map(|next| (next.pod(snapshot), next));
        let mut subject =
            PreparedSet { set, findings: Vec::new(), skips: Vec::new(), next: None, rollout: None };
        if cron_job_of(&set.key, sets).is_none() {
            subject.findings.extend(compliance::out_of_policy(self.enforcing, set)?);
        }
        let Some((pod, next)) = next else { return Ok(subject) };
        let lists = [&next.object, &next.template.view]
            .map(|one| one["metadata"]["annotations"][SKIP_ANNOTATION].as_str());
        let names = lists.into_iter().flatten().flat_map(|list| list.split([',', ' ', '\n']));
        subject.skips = names.filter(|name| !name.is_empty()).map(str::to_owned).collect();
        if set.replicas > 0 {
            // The Pods of one template stand in for each other, and so do all those of an owner with none.
            let replicas = if set.workload().is_some() { std::slice::from_ref(set) } else { all };
            let placed = Placed {
                traits,
                set,
                next: &next,
                fit: &pod.fit,
                nodes: traits.nodes_of(replicas),
            };
            subject.findings.extend(placed.findings());
            subject.rollout = next.next_rollout(snapshot);
            subject.next = Some((next, pod));
        }
        Ok(subject)
    }

    /// `advance` is told of each workload that is done.
    pub fn run(&self, advance: impl Fn(usize)) -> Result<Survey> {
        let (snapshot, listed) =
            (self.planner.snapshot, Vec::from_iter(WorkloadId::with_each(self.workloads)));
        let (mut simulator, _) = self.planner.simulator(&listed);
        let sets = PodSets::new(self.planner, self.workloads, &mut simulator, Default::default())?;
        let traits = NodeTraits::new(snapshot.node_index(), self.pool_label);
        let mut by_workload: Vec<_> = sets.all.chunk_by(|a, b| a.key == b.key).collect();
        by_workload.retain(|sets| (self.covers)(sets[0].key.namespace()));
        let each: Vec<_> =
            by_workload.iter().flat_map(|all| all.iter().map(move |set| (set, *all))).collect();
        let prepare = |batch: &[_]| {
            let subjects =
                batch.par_iter().map(|&(set, all)| self.subject(&sets, &traits, set, all));
            subjects.collect::<Result<Vec<_>>>()
        };
        let (mut findings, mut skips) = (Vec::new(), BTreeSet::new());
        let mut check =
            |PreparedSet { set, findings: found, skips: names, next, rollout }: PreparedSet| {
                let of_next = |(next, pod): &_| {
                    Upkeep { simulator: &mut simulator, set, next, pod, rollout: rollout.as_ref() }
                        .finding()
                };
                let played = next.as_ref().and_then(of_next);
                findings.extend(
                    found.into_iter().chain(played).chain(upkeep::blocks_drain(&simulator, set)),
                );
                skips.extend(names.into_iter().map(|name| (set.key.clone(), name)));
            };
        let (mut batches, mut ready) = (each.chunks(BATCH), Some(Vec::new()));
        while let Some(subjects) = ready {
            let next = batches.next();
            advance(subjects.len());
            ready = rayon::join(
                || subjects.into_iter().for_each(&mut check),
                || next.map(prepare).transpose(),
            )
            .1?;
        }
        let (pools, zones) = (simulator.loads(self.pool_label), simulator.zone_loads());
        let not_run = checks_not_run(snapshot);
        let is_run = |check| !not_run.iter().any(|gap| gap.checks.contains(&check));
        if is_run(Check::ZoneLoss) {
            let stuck = findings.iter().filter(|found| found.check <= Check::CannotReschedule);
            let stuck: HashSet<_> = stuck.map(|found| found.workload.clone()).collect();
            let names: Vec<_> = traits.zones.iter().map(|(name, _)| name.clone()).collect();
            let lost = zone_loss::zone_loss(&sets, &mut simulator, &names).into_iter();
            findings.extend(lost.filter(|found| {
                (self.covers)(found.workload.namespace()) && !stuck.contains(&found.workload)
            }));
        }
        drop(simulator);
        for found in &mut findings {
            let is_editable = || {
                sets.all
                    .binary_search_by(|set| set.key.cmp(&found.workload))
                    .is_ok_and(|place| sets.all[place].is_editable())
            };
            found
                .mend
                .take_if(|_| !is_editable() || self.planner.excludes(found.workload.namespace()));
            found.workload =
                cron_job_of(&found.workload, &sets).unwrap_or_else(|| found.workload.clone());
        }
        findings.retain(|found| is_run(found.check));
        findings.sort_by(|a, b| (a.check, &a.workload).cmp(&(b.check, &b.workload)));
        findings.dedup_by(|a, b| (a.check, &a.workload) == (b.check, &b.workload));
        let all = findings.len();
        findings.retain(|found| {
            !skips.contains(&(found.workload.clone(), found.check.name().to_owned()))
        });
        let names = Check::ALL.map(Check::name);
        let unknown =
            skips.iter().filter(|(_, name)| !names.contains(&name.as_str())).map(|(key, name)| {
                let hint = suggestion(name, "checks", names);
                format!(
                    "{} {}/{}: {SKIP_ANNOTATION} names no check `{name}`; {hint}",
                    key.kind(),
                    key.namespace(),
                    key.name()
                )
            });
        by_workload.retain(|all| cron_job_of(&all[0].key, &sets).is_none());
        Ok(Survey {
            silenced: all - findings.len(),
            warnings: unknown.collect(),
            workloads: by_workload.par_iter().map(|sets| traits.whereabouts(sets)).collect(),
            findings,
            pools,
            zones,
            not_run,
        })
    }
}
