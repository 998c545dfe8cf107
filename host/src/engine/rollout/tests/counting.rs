//! Passes that run while some workloads have yet to be evaluated.

use super::*;
use crate::policy::status::ConditionType;

fn outdate(simulation: &mut Simulation, key: &str, place: usize) {
    simulation.workload(key).outdated.push(place);
    simulation.workload(key).sync_states.set(place, SyncState::Unrelated);
}

#[test]
fn a_halt_is_stored_while_the_counts_wait() {
    let mut simulation = Simulation::new(1, &["a", "b", "c"]);
    assert_eq!(simulation.after(2), "a[0]");
    outdate(&mut simulation, "c", 0);
    simulation.workload("a").health = Health::Failed("it crashes".into());
    assert_eq!(simulation.after(5), "");
    let status = &simulation.statuses[0];
    let halted: Vec<_> =
        status.conditions.iter().filter(|one| one.r#type == ConditionType::Halted).collect();
    assert_eq!((halted.len(), halted[0].status.as_str(), status.matched), (1, "True", 3));
}

#[test]
fn a_workload_waits_until_it_is_evaluated_for_every_policy() {
    let mut simulation = Simulation::new(2, &["a", "b"]);
    outdate(&mut simulation, "a", 1);
    assert_eq!(simulation.after(2), "b[0, 1]");
}

#[test]
fn a_slot_and_its_canary_outlast_a_state_that_is_not_known() {
    let mut simulation = Simulation::new(1, &["a", "b"]);
    simulation.policies[0].spec.rollout.canary = Some(1);
    assert_eq!(simulation.after(2), "a[0]");
    simulation.workload("a").health = Health::Settled;
    outdate(&mut simulation, "a", 0);
    outdate(&mut simulation, "b", 0);
    assert_eq!((simulation.after(5).as_str(), simulation.statuses[0].in_flight.len()), ("", 1));
    simulation.workload("a").outdated.clear();
    simulation.workload("a").sync_states.set(0, EDITED);
    assert_eq!((simulation.after(5).as_str(), simulation.statuses[0].in_flight.len()), ("", 0));
    assert_eq!(simulation.statuses[0].canaries, ["a"]);
}
