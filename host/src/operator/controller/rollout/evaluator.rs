//! Evaluates what is outdated, the most urgent first, for as long as one pass can spare.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use super::pass_facts::PassFacts;
use super::slices::{Retries, SLICE, for_one_slice};
use super::tracked_workload::TrackedWorkload;
use crate::policy::{PolicyId, PolicySet};
use crate::workload::WorkloadKey;

/// A policy whose last evaluation took longer gets a slice apart, and so holds up no other.
const SLOW: Duration = Duration::from_millis(50);

/// A workload's key, and a policy that it holds a slot of.
pub type Slot<'a> = (&'a WorkloadKey, PolicyId);

#[derive(Default)]
pub struct Evaluator {
    /// By name.
    slow_policies: HashSet<String>,
    retries: Retries,
}

impl Evaluator {
    pub fn run(
        &mut self,
        workloads: &mut BTreeMap<WorkloadKey, Box<TrackedWorkload>>,
        policies: &PolicySet,
        facts: &PassFacts,
        slots: &[Slot],
    ) {
        for_one_slice(slots, |(key, id)| {
            if let Some(workload) =
                workloads.get_mut(*key).filter(|workload| workload.outdated.contains(id))
            {
                workload.evaluate(*id, policies, &workload.object(facts), facts);
            }
        });
        self.slow_policies.retain(|name| policies.named(name).is_some());
        let were_slow = self.slow_policies.clone();
        for is_slow in [false, true] {
            self.run_slice(workloads, policies, facts, |name| were_slow.contains(name) == is_slow);
        }
        let failed = workloads.values_mut().filter(|workload| {
            workload.unsettled().next().is_some() && !facts.awaits(&workload.missed)
        });
        self.retries.run(
            failed.map(|workload| (workload.last_evaluated(), workload)),
            |workload| {
                let object = workload.object(facts);
                for id in workload.unsettled().collect::<Vec<_>>() {
                    workload.evaluate(id, policies, &object, facts);
                }
            },
        );
    }

    fn run_slice(
        &mut self,
        workloads: &mut BTreeMap<WorkloadKey, Box<TrackedWorkload>>,
        policies: &PolicySet,
        facts: &PassFacts,
        has_turn: impl Fn(&str) -> bool,
    ) {
        let started = Instant::now();
        for workload in workloads.values_mut().filter(|workload| !facts.awaits(&workload.missed)) {
            let mut object = None;
            for id in workload.outdated.clone() {
                let name = &policies.at(id).name;
                if !has_turn(name) {
                    continue;
                } else if started.elapsed() > SLICE {
                    return;
                }
                let (object, began) =
                    (object.get_or_insert_with(|| workload.object(facts)), Instant::now());
                workload.evaluate(id, policies, object, facts);
                match began.elapsed() > SLOW {
                    true => self.slow_policies.insert(name.clone()),
                    false => self.slow_policies.remove(name),
                };
            }
        }
    }
}
