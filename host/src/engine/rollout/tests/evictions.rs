//! `existing: Evict`.

use super::*;
use crate::engine::rollout::{PodState, WorkloadPods};

impl Simulation {
    /// Workloads `a` and `b`, each with two Pods that are out of line.
    fn evicting() -> Self {
        let mut simulation = Self::new(1, &["a", "b"]);
        let spec = &mut simulation.policies[0].spec;
        (spec.target, spec.rollout.existing) = (Target::Pods, Existing::Evict);
        simulation.pods("a", "A1 A2");
        simulation.pods("b", "B1 B2");
        simulation
    }

    /// A Pod in capitals is out of line, and one with a `?` is not ready.
    fn pods(&mut self, key: &str, pods: &str) {
        let state = |name: &str| PodState {
            name: name.into(),
            uid: name.trim_end_matches('?').into(),
            is_ready: !name.ends_with('?'),
        };
        let all: Vec<_> = pods.split_whitespace().map(state).collect();
        let mut stale: Vec<_> =
            all.iter().filter(|pod| pod.name.starts_with(char::is_uppercase)).cloned().collect();
        stale.sort_by_key(|pod| pod.is_ready);
        let workload = self.workload(key);
        workload.sync_states.set(
            0,
            match stale.is_empty() {
                true => EDITED,
                false => SyncState::PodsOutOfLine {
                    matched: true,
                    evicts: true,
                    change: "a change".into(),
                },
            },
        );
        let ready = all.iter().filter(|pod| pod.is_ready).count();
        workload.pods = Some(WorkloadPods {
            is_outdated: false,
            wanted: 2,
            live: all.len(),
            ready,
            to_evict: std::sync::Arc::new([(0, stale)].into()),
        });
    }

    fn evicted(&mut self, seconds: u64) -> String {
        self.decide(seconds).into_iter().map(|step| step.victim.unwrap().uid).collect()
    }
}

#[test]
fn each_pod_waits_for_the_replacement_of_the_one_before() {
    let mut simulation = Simulation::evicting();
    assert_eq!(simulation.evicted(2), "A1");
    // While the cache is behind, or after a restart, only the same Pod can be evicted.
    assert_eq!(simulation.evicted(500), "A1");
    for (pods, seconds, evicted) in [
        ("A2", 1, ""),
        ("A2 new?", 90, ""),
        ("A2 new", 1, "A2"),
        ("new", 500, ""),
        ("new new?", 1, ""),
        ("new new", 1, "B1"),
    ] {
        simulation.pods("a", pods);
        assert_eq!(
            (simulation.evicted(seconds).as_str(), simulation.state()),
            (evicted, Reason::RollingOut),
            "{pods}"
        );
    }
}

#[test]
fn a_replacement_that_fails_halts_it_and_goes_first_once_the_policy_is_corrected() {
    let mut simulation = Simulation::evicting();
    simulation.evicted(2);
    simulation.pods("a", "A2 new?");
    assert_eq!((simulation.evicted(601).as_str(), simulation.state()), ("", Reason::RolloutHalted));
    // Neither an upgrade nor an empty workload ends that.
    simulation.policies[0].revision.push('u');
    simulation.pods("a", "");
    simulation.workload("a").pods.as_mut().unwrap().wanted = 0;
    assert_eq!((simulation.evicted(2).as_str(), simulation.state()), ("", Reason::RolloutHalted));

    simulation.policies[0].spec.rollout.paused = true;
    simulation.respecify(0);
    simulation.pods("a", "A2 NEW?");
    assert_eq!(simulation.evicted(2), "NEW");
    simulation.pods("a", "A2 new");
    assert_eq!(simulation.evicted(2), "A2");
    simulation.pods("a", "new new");
    assert_eq!((simulation.evicted(2).as_str(), simulation.state()), ("", Reason::Paused));
}

#[test]
fn a_replacement_without_the_edits_halts_it() {
    let mut simulation = Simulation::evicting();
    simulation.evicted(2);
    for pods in ["A2 NEW?", "A2 NEW"] {
        simulation.pods("a", pods);
        assert_eq!(
            (simulation.evicted(2).as_str(), simulation.state()),
            ("", Reason::RolloutHalted)
        );
    }
    assert!(simulation.statuses[0].failures[0].message.contains("lacks the edits too"));
}

#[test]
fn a_disruption_budget_holds_its_workload_and_not_the_others() {
    let mut simulation = Simulation::evicting();
    for _ in 0..3 {
        assert_eq!(simulation.evicted(2), "A1");
        simulation.memories[0].note_step("a", 0, StepResult::Blocked("no".into()), simulation.now);
    }
    assert_eq!(simulation.evicted(2), "B1");
    assert_eq!(simulation.statuses[0].failures[0].reason, Reason::DisruptionBudget);
    simulation.pods("b", "new new");
    assert_eq!((simulation.evicted(2).as_str(), simulation.state()), ("", Reason::Stalled));
    assert_eq!(simulation.evicted(20), "A1");
}

#[test]
fn a_pause_takes_hold_between_two_pods_and_no_ready_pod_goes_from_an_unwell_workload() {
    let mut simulation = Simulation::evicting();
    simulation.pods("a", "A1 other?");
    assert_eq!(simulation.evicted(2), "B1");
    simulation.policies[0].spec.rollout.paused = true;
    simulation.pods("b", "B2 new");
    assert_eq!((simulation.evicted(2).as_str(), simulation.state()), ("", Reason::Paused));
}
