//! Pauses, canaries and windows.

use super::*;
use crate::fuzz::fixtures::policy_document;
use crate::policy::status::ConditionType;

impl Simulation {
    /// Gives the first policy these rollout settings, as a new generation of the same revision.
    fn steer(&mut self, settings: &str) {
        let document = policy_document(
            "SchedulingPolicy",
            "p0",
            &format!("rollout: {{existing: Paced, {settings}}}"),
        );
        let outline = crate::policy::outline(&document, &mut Vec::new()).unwrap();
        let revision = std::mem::replace(&mut self.policies[0], outline).revision;
        (self.policies[0].revision, self.statuses[0].observed_generation) = (revision, 1);
    }

    pub(super) fn state(&self) -> Reason {
        self.statuses[0].condition(ConditionType::Progressing).unwrap().reason
    }

    /// Passes until nothing more is started, with each workload becoming healthy.
    fn run(&mut self) -> String {
        let mut all = Vec::new();
        for _ in 0..8 {
            all.extend(Some(self.after(2)).filter(|steps| !steps.is_empty()));
            let rolling =
                self.workloads.values_mut().filter(|workload| workload.health.is_unwell());
            rolling.for_each(|workload| workload.health = Health::Settled);
        }
        all.join(" ")
    }
}

#[test]
fn a_canary_stops_the_rollout_until_that_revision_is_approved() {
    let mut simulation = Simulation::new(1, &["a", "b", "c", "d", "idle"]);
    simulation.workload("idle").health = Health::Idle("it is paused");
    simulation.steer("canary: 2, maxInFlight: 3");
    assert_eq!(
        (simulation.run().as_str(), simulation.state()),
        ("a[0] b[0]", Reason::AwaitingApproval)
    );

    // A change lets no more through, and the approval of the earlier revision does not count for it.
    simulation.approved = Some(simulation.policies[0].revision.clone());
    simulation.respecify(0);
    assert_eq!(simulation.run(), "");
    simulation.respecify(0);
    simulation.workload("b").sync_states.set(0, pending(true));
    assert_eq!(simulation.run(), "b[0]");

    simulation.approved = Some(simulation.policies[0].revision.clone());
    assert_eq!(
        (simulation.run().as_str(), simulation.state()),
        ("c[0] d[0] idle[0]", Reason::Complete)
    );
    assert!(simulation.statuses[0].canaries.is_empty());
}

#[test]
fn a_pause_holds_back_its_own_policy_and_ends_no_halt() {
    let mut simulation = Simulation::new(2, &["a"]);
    simulation.steer("paused: true");
    assert_eq!((simulation.run().as_str(), simulation.state()), ("a[1]", Reason::Paused));
    simulation.steer("paused: false");
    assert_eq!(simulation.run(), "a[0]");

    let mut halted = Simulation::halted();
    for settings in ["paused: true", "paused: false"] {
        halted.steer(settings);
        assert_eq!((halted.after(2).as_str(), halted.state()), ("", Reason::RolloutHalted));
    }
}

#[test]
fn workloads_start_only_inside_a_window_when_the_clocks_change() {
    let mut simulation = Simulation::new(1, &["a", "b"]);
    simulation.steer("timeoutSeconds: 9000, windows: [{schedule: '0 4 * * *', duration: 1h, timeZone: America/New_York}]");
    // That night New York goes from five hours behind UTC to four.
    simulation.now = "2026-03-08T07:59:00Z".parse().unwrap();
    assert_eq!((simulation.after(59).as_str(), simulation.state()), ("", Reason::OutsideWindow));
    assert_eq!(simulation.after(1), "a[0]");
    assert_eq!(simulation.after(3599), "");
    simulation.workload("a").health = Health::Settled;
    assert_eq!(simulation.after(1), "");
    let message = &simulation.statuses[0].condition(ConditionType::Progressing).unwrap().message;
    assert!(message.ends_with("opens at 2026-03-09T08:00:00Z"), "{message}");
    assert_eq!(simulation.after(23 * 3600), "b[0]");
}

#[test]
fn a_failed_workload_is_undone_whatever_would_stop_the_others() {
    for settings in
        ["paused: true", "canary: 1", "windows: [{schedule: '0 0 1 6 *', duration: 1m}]"]
    {
        let mut simulation = Simulation::halted();
        simulation.steer(settings);
        simulation.statuses[0].canaries = vec!["b".to_owned()];
        simulation.policies[0] = simulation.policies[0].clone().retired();
        simulation.workload("a").sync_states.set(0, pending(true));
        assert_eq!(simulation.after(2), "a[0]", "{settings}");
    }
}

#[test]
fn a_status_with_no_generation_is_not_believed_at_once() {
    let mut simulation = Simulation::new(1, &["a", "b"]);
    simulation.workload("a").has_undated_status = true;
    assert_eq!(simulation.after(2), "a[0]");
    simulation.workload("a").health = Health::Settled;
    assert_eq!([simulation.after(5), simulation.after(10)], ["", "b[0]"]);
}
