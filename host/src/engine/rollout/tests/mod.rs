mod counting;
mod evictions;
mod steering;

use std::time::Duration;

use jiff::Timestamp;

use super::fit_check::{CheckRound, FitAnswer, FitQuery};
use super::memory::{Readiness, RolloutMemory, StepResult};
use super::schedule::{RolloutStep, pace};
use super::state::{PolicyRollout, Steering, WorkloadState, Workloads};
use crate::engine::rollout::sync_state::{SyncState, SyncStates};
use crate::plugin::PolicyKind;
use crate::policy::Policy;
use crate::policy::spec::{Existing, Spec, Target};
use crate::policy::status::{PolicyStatus, Reason};
use crate::workload::health::Health;

const EDITED: SyncState = SyncState::UpToDate { has_edits: true };

fn pending(changes_template: bool) -> SyncState {
    SyncState::Pending { matched: changes_template, changes_template, change: "a change".into() }
}

fn in_order(all: impl IntoIterator<Item = SyncState>) -> SyncStates {
    let mut states = SyncStates::default();
    all.into_iter().enumerate().for_each(|(place, state)| states.set(place, state));
    states
}

fn settled(policies: usize) -> WorkloadState {
    WorkloadState {
        health: Health::Settled,
        sync_states: in_order(vec![pending(true); policies]),
        outdated: Vec::new(),
        epoch: 0,
        has_undated_status: false,
        pods: None,
    }
}

/// Policies and workloads, with a clock that the test moves.
struct Simulation {
    policies: Vec<Policy>,
    statuses: Vec<PolicyStatus>,
    memories: Vec<RolloutMemory>,
    workloads: Workloads,
    readiness: Vec<Readiness>,
    limit: usize,
    check: fn(&str, &[usize]) -> Option<String>,
    queries: Vec<String>,
    approved: Option<String>,
    now: Timestamp,
}

impl Simulation {
    /// Paced policies with the default settings, for which every workload is pending.
    fn new(policies: usize, workloads: &[&str]) -> Self {
        let now: Timestamp = "2026-01-01T00:00:00Z".parse().unwrap();
        let policy = |place: usize| {
            let mut spec = Spec::default();
            spec.rollout.existing = Existing::Paced;
            Policy {
                revision: format!("r{place}"),
                ..Policy::outlined(&format!("p{place}"), PolicyKind::Pod, spec)
            }
        };
        let state = settled(policies);
        Self {
            policies: (0..policies).map(policy).collect(),
            statuses: vec![PolicyStatus::default(); policies],
            memories: (0..policies).map(|_| RolloutMemory::new("", &[], now)).collect(),
            workloads: workloads.iter().map(|key| (key.to_string(), state.clone())).collect(),
            readiness: vec![Readiness::Ready; policies],
            limit: 10,
            check: |_, _| None,
            queries: Vec::new(),
            approved: None,
            now,
        }
    }

    /// One pass, whose steps are left untaken.
    fn decide(&mut self, seconds: u64) -> Vec<RolloutStep> {
        self.now += Duration::from_secs(seconds);
        let rollout = |(place, memory): (usize, RolloutMemory)| PolicyRollout {
            policy: &self.policies[place],
            place,
            slots: self.statuses[place].in_flight.clone(),
            is_respecified: std::mem::take(&mut self.statuses[place].observed_generation) != 0,
            readiness: self.readiness[place],
            memory,
            steering: Steering::new(
                &self.policies[place],
                &self.statuses[place],
                self.approved.as_deref(),
                self.now,
            ),
            awaits_listing: false,
            is_counting: self.workloads.values().any(|workload| workload.outdated.contains(&place)),
            related: Vec::new(),
            awaits_cluster: false,
        };
        let mut rollouts: Vec<_> = self.memories.drain(..).enumerate().map(rollout).collect();
        let mut check = |query: FitQuery| {
            let others: Vec<_> = query.in_flight.iter().map(|(key, _)| key).collect();
            self.queries.push(format!("{:?} {} {others:?}", query.purpose, query.workload));
            (self.check)(query.workload, query.policies).map_or(FitAnswer::Fits, |why| {
                match why.as_str() {
                    "listing" => FitAnswer::NotYetKnown,
                    "full" => FitAnswer::Hold(Reason::WouldBlock, why),
                    _ => FitAnswer::Hold(Reason::WouldStrand, why),
                }
            })
        };
        let steps = pace(
            &mut rollouts,
            &self.workloads,
            self.limit,
            (&mut check, CheckRound { cluster_version: 0, began: self.now }),
            self.now,
        );
        for (rollout, status) in rollouts.into_iter().zip(&mut self.statuses) {
            match rollout.is_counting {
                true => *status = rollout.with_slots(&self.workloads, status, self.now),
                false => rollout.tally(&self.workloads, &std::mem::take(status), status, self.now),
            }
            status.revision.clone_from(&rollout.policy.revision);
            self.memories.push(rollout.memory);
        }
        steps
    }

    /// One pass whose steps succeed. Returns them as `WORKLOAD[PLACES]`.
    fn after(&mut self, seconds: u64) -> String {
        let steps = self.decide(seconds);
        for RolloutStep { workload: key, policies, keeps_template, .. } in &steps {
            let workload = self.workloads.get_mut(key).unwrap();
            policies.iter().for_each(|place| workload.sync_states.set(*place, EDITED));
            if !keeps_template && !matches!(workload.health, Health::Idle(_)) {
                workload.health = Health::Rolling("starting".into());
            }
        }
        steps
            .iter()
            .map(|step| format!("{}{:?}", step.workload, step.policies))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn workload(&mut self, key: &str) -> &mut WorkloadState {
        self.workloads.get_mut(key).unwrap()
    }

    fn respecify(&mut self, place: usize) {
        self.policies[place].revision.push('x');
        self.statuses[place].observed_generation = 1;
    }

    /// One policy, halted on `a` with `b` still to go.
    fn halted() -> Self {
        let mut simulation = Self::new(1, &["a", "b"]);
        assert_eq!(simulation.after(2), "a[0]");
        assert_eq!(
            (simulation.after(600).as_str(), simulation.statuses[0].is_halted()),
            ("", false)
        );
        assert_eq!((simulation.after(1).as_str(), simulation.statuses[0].is_halted()), ("", true));
        simulation
    }
}

#[test]
fn healthy_workloads_go_first_and_each_waits_for_a_slot() {
    let mut simulation = Simulation::new(1, &["a", "b", "c", "d"]);
    simulation.workload("a").health = Health::Rolling("unwell".into());
    simulation.workload("d").health = Health::Idle("it is paused");
    assert_eq!(simulation.after(2), "b[0] d[0]");
    assert_eq!(simulation.after(5), "");
    simulation.workload("b").health = Health::Settled;
    assert_eq!(simulation.after(5), "c[0]");
}

#[test]
fn a_halted_workload_counts_as_failed_until_it_is_healthy_with_the_edits() {
    let mut simulation = Simulation::halted();
    let PolicyStatus { up_to_date, pending, failed, failures, .. } = &simulation.statuses[0];
    assert_eq!(
        (*up_to_date, *pending, *failed, failures[0].reason),
        (0, 1, 1, Reason::RolloutHalted)
    );
    simulation.workload("a").health = Health::Settled;
    assert_eq!(simulation.after(1), "b[0]");
}

#[test]
fn nothing_that_hides_a_failure_ends_a_halt() {
    let hidings: [fn(&mut Simulation); 5] = [
        |simulation| simulation.workload("a").health = Health::Idle("it is paused"),
        |simulation| drop(simulation.workloads.remove("a")),
        |simulation| *simulation.workload("a") = settled(1),
        |simulation| {
            simulation.workload("a").health = Health::Settled;
            simulation.workload("a").sync_states.set(0, SyncState::UpToDate { has_edits: false });
        },
        |simulation| simulation.policies[0].revision = "after an upgrade".into(),
    ];
    for (index, hide) in hidings.into_iter().enumerate() {
        let mut simulation = Simulation::halted();
        hide(&mut simulation);
        assert_eq!(
            (simulation.after(5).as_str(), simulation.statuses[0].is_halted()),
            ("", true),
            "{index}"
        );
    }
}

#[test]
fn a_workload_that_is_paused_before_it_fails_keeps_its_slot() {
    let mut simulation = Simulation::new(1, &["a", "b"]);
    simulation.after(2);
    simulation.workload("a").health = Health::Idle("it is paused");
    assert_eq!([simulation.after(5), simulation.after(600)], ["", ""]);
    assert!(simulation.statuses[0].in_flight[0].failure.ends_with("600 s: it is paused"));
}

#[test]
fn a_known_cause_halts_within_seconds() {
    let mut simulation = Simulation::new(1, &["a", "b"]);
    simulation.after(2);
    simulation.workload("a").health = Health::Failed("exceeded quota".into());
    simulation.after(4);
    assert_eq!(simulation.statuses[0].in_flight[0].failure, "exceeded quota");
}

#[test]
fn a_changed_policy_goes_to_the_failed_workload_first_and_no_further_with_the_same_edits() {
    let mut simulation = Simulation::halted();
    simulation.respecify(0);
    assert_eq!((simulation.after(1).as_str(), simulation.statuses[0].is_halted()), ("", false));
    simulation.respecify(0);
    simulation.workload("a").sync_states.set(0, pending(true));
    assert_eq!(simulation.after(1), "a[0]");
    // Excluded or undone, it no longer has to recover.
    simulation.workload("a").sync_states.set(0, SyncState::Unrelated);
    assert_eq!(simulation.after(1), "b[0]");
}

#[test]
fn overlapping_policies_share_one_restart_even_if_they_arrive_apart() {
    let mut simulation = Simulation::new(3, &["a", "b"]);
    assert_eq!(simulation.after(1), "");
    simulation.readiness[2] = Readiness::Arriving;
    assert_eq!(simulation.after(5), "");
    simulation.readiness[2] = Readiness::Ready;
    assert_eq!(simulation.after(1), "a[0, 1, 2]");
    simulation.workload("a").health = Health::Settled;
    simulation.readiness[2] = Readiness::NotReady;
    assert_eq!(simulation.after(1), "b[0, 1]");
}

#[test]
fn the_cluster_limit_counts_failed_workloads_but_lets_an_undo_by() {
    let keys = ["a", "b", "c"];
    let mut simulation = Simulation { limit: 2, ..Simulation::new(3, &keys) };
    for (own, key) in keys.into_iter().enumerate() {
        let states =
            (0..3).map(|place| if place == own { pending(true) } else { SyncState::Unrelated });
        simulation.workload(key).sync_states = in_order(states);
    }
    assert_eq!(simulation.after(2), "a[0] b[1]");
    assert_eq!(simulation.after(601), "");
    assert_eq!(simulation.statuses[2].conditions[1].reason, Reason::ClusterLimit);
    simulation.policies[2].retiring = true;
    assert_eq!(simulation.after(1), "c[2]");
}

#[test]
fn edits_that_fit_only_together_go_together_and_one_that_strands_holds_no_other() {
    let mut simulation = Simulation::new(2, &["a", "b"]);
    simulation.check = |key, places| match key {
        "a" => (places.len() == 1).then(|| "needs both".into()),
        _ => places.contains(&0).then(|| "no such pool".into()),
    };
    assert_eq!(simulation.after(2), "a[0, 1]");
    simulation.workload("a").health = Health::Settled;
    assert_eq!(simulation.after(1), "b[1]");
    assert_eq!(simulation.statuses[0].failures[0].reason, Reason::WouldStrand);
}

#[test]
fn a_step_without_a_slot_must_keep_the_template() {
    let mut simulation = Simulation::new(2, &["a"]);
    simulation.workload("a").sync_states = in_order([pending(false), pending(false)]);
    assert_eq!(
        simulation.decide(2),
        [RolloutStep {
            workload: "a".into(),
            policies: vec![0],
            keeps_template: true,
            victim: None
        }]
    );
    assert!(simulation.statuses.iter().all(|status| status.in_flight.is_empty()));
}

#[test]
fn three_refusals_hold_a_workload_for_a_while_and_three_reverts_for_good() {
    let refused: fn(i64) -> StepResult = |_| StepResult::Refused("no".into());
    let results = [(refused, Reason::Refused, 1), (StepResult::Edited, Reason::Reverted, 0)];
    for (result, reason, later_steps) in results {
        let mut simulation = Simulation::new(1, &["a"]);
        for generation in 0..3 {
            assert_eq!(simulation.decide(2).len(), 1);
            simulation.memories[0].note_step("a", 0, result(generation), simulation.now);
        }
        assert_eq!(simulation.decide(2), []);
        assert_eq!(
            (simulation.statuses[0].failures[0].reason, simulation.statuses[0].in_flight.len()),
            (reason, 0)
        );
        assert_eq!(simulation.decide(300).len(), later_steps);
    }
}

#[test]
fn a_slow_workload_that_only_lost_edits_ends_its_halt_when_it_is_healthy() {
    let mut simulation = Simulation::new(1, &["a", "b"]);
    simulation.after(2);
    simulation.workload("a").sync_states.set(0, SyncState::UpToDate { has_edits: false });
    assert_eq!((simulation.after(601).as_str(), simulation.statuses[0].is_halted()), ("", true));
    simulation.workload("a").health = Health::Settled;
    assert_eq!(simulation.after(1), "b[0]");
}

#[test]
fn a_policy_that_halted_beside_a_bad_one_is_tried_again_when_that_goes() {
    let mut simulation = Simulation::new(2, &["a", "b"]);
    assert_eq!([simulation.after(2), simulation.after(601)], ["a[0, 1]", ""]);
    *simulation.workload("a") = settled(2);
    assert_eq!([simulation.after(1), simulation.after(1)], ["", ""]);
    assert!(
        simulation.statuses[1].in_flight[0]
            .failure
            .starts_with("it has been rolled back, after this failure: it is not")
    );
    simulation.respecify(0);
    ["a", "b"]
        .into_iter()
        .for_each(|key| simulation.workload(key).sync_states.set(0, SyncState::Unrelated));
    assert_eq!(simulation.after(1), "a[1]");
}

#[test]
fn a_halt_outlasts_the_end_of_pacing_until_the_edit_is_corrected() {
    let mut simulation = Simulation::halted();
    simulation.policies[0].spec.rollout.existing = Existing::Never;
    simulation.respecify(0);
    assert_eq!((simulation.after(1).as_str(), simulation.statuses[0].is_halted()), ("", true));
    simulation.workload("a").sync_states.set(0, pending(true));
    assert_eq!((simulation.after(1).as_str(), simulation.statuses[0].is_halted()), ("", false));
}

#[test]
fn a_halted_undo_ends_when_its_workloads_are_gone() {
    let mut simulation = Simulation::halted();
    simulation.policies[0].retiring = true;
    for (key, is_halted) in [("a", true), ("b", false)] {
        simulation.workloads.remove(key);
        assert_eq!(
            (simulation.after(1).as_str(), simulation.statuses[0].is_halted()),
            ("", is_halted)
        );
    }
}

#[test]
fn nothing_starts_or_is_held_while_the_pods_are_being_listed() {
    let mut simulation = Simulation::new(1, &["a"]);
    simulation.check = |_, _| Some("listing".into());
    assert_eq!(simulation.after(2), "");
    assert_eq!((simulation.statuses[0].pending, simulation.statuses[0].failed), (1, 0));
}

#[test]
fn a_blocked_workload_goes_first_once_another_has_made_room() {
    let mut simulation = Simulation::new(1, &["a", "b", "c"]);
    simulation.check = |key, _| (key == "a").then(|| "full".into());
    assert_eq!(simulation.after(2), "b[0]");
    assert_eq!(simulation.statuses[0].failures[0].reason, Reason::WouldBlock);
    simulation.check = |_, _| None;
    simulation.workload("b").health = Health::Settled;
    assert_eq!(simulation.after(0), "a[0]");
}

#[test]
fn the_check_is_told_who_is_in_flight_and_what_is_a_correction() {
    let mut simulation = Simulation::new(1, &["a", "b"]);
    simulation.policies[0].spec.rollout.max_in_flight = 2;
    assert_eq!(simulation.after(2), "a[0] b[0]");
    simulation.respecify(0);
    simulation.workload("a").sync_states.set(0, pending(true));
    assert_eq!(simulation.after(2), "a[0]");
    assert_eq!(simulation.queries, ["Step a []", r#"Step b ["a"]"#, "Correction a []"]);
}

#[test]
fn a_policy_for_pods_reports_what_would_not_fit_and_restarts_nothing() {
    let mut simulation = Simulation::new(1, &["a", "b"]);
    simulation.policies[0].spec.rollout.existing = Existing::Never;
    simulation.policies[0].spec.target = Target::Pods;
    simulation.workloads.values_mut().for_each(|workload| workload.sync_states.set(0, EDITED));
    simulation.check = |key, _| (key == "b").then(|| "full".into());
    assert_eq!([simulation.after(2), simulation.after(2)], ["", ""]);
    assert_eq!((simulation.statuses[0].up_to_date, simulation.statuses[0].failed), (1, 1));
    simulation.check = |_, _| None;
    simulation.after(10);
    assert_eq!(simulation.statuses[0].up_to_date, 2);
    assert_eq!(simulation.queries, ["Status a []", "Status b []", "Status b []"]);
}
