//! Where a workload can run before an edit, and after it.

use std::collections::HashSet;

use super::filter::{Fit, FitContext};
use super::obstacle::Obstacle;
use super::requirements::PodRequirements;
use crate::workload::Template;

/// A pod with more obstacles than this in its way is taken to be stranded whatever the edit.
const MAX_WAIVED: usize = 12;

/// How an edit changes where a workload can run.
pub struct Comparison {
    pub before: Fit,
    pub after: Fit,
    /// The DaemonSet keeps its nodes, but its Pods cannot start on this many more of them.
    pub stuck_daemons: usize,
    /// For a pod that already fitted no node: the edited pod's fit without the old obstacles, if the edit adds a
    /// new one that rules out every node.
    hidden: Option<Fit>,
    is_daemon_set: bool,
}

fn fit_without(context: FitContext, pod: &PodRequirements, waived: &[Obstacle]) -> Fit {
    let mut pod = pod.clone();
    waived.iter().for_each(|obstacle| pod.waive(obstacle));
    let is_waived = |name: &String| waived.iter().any(|one| one.claim() == Some(name));
    let volumes: Vec<_> =
        context.volumes.iter().filter(|volume| !is_waived(&volume.claim)).cloned().collect();
    FitContext { volumes: &volumes, ..context }.fit(pod)
}

/// Takes old obstacles away until the pod would have fitted, and sees whether the edited one does then.
fn behind_old_obstacles(
    context: FitContext,
    before: &Fit,
    later: FitContext,
    after: &Fit,
) -> Option<Fit> {
    let (mut old, mut new) = (before.pod.clone(), after.pod.clone());
    new.refusals.retain(|refusal| !old.refusals.contains(refusal));
    old.refusals.clear();
    let mut waived = Vec::new();
    for _ in 0..MAX_WAIVED {
        let fit = fit_without(context, &old, &waived);
        if !fit.is_nowhere() {
            return Some(fit_without(later, &new, &waived)).filter(Fit::is_nowhere);
        }
        // Another webhook may well lift a taint or a label for it, but none makes a node larger.
        let mut obstacles: Vec<_> =
            fit.obstacles.into_iter().rev().map(|(_, obstacle)| obstacle).collect();
        obstacles.sort_by_key(|obstacle| matches!(obstacle, Obstacle::TooSmall { .. }));
        let cures = |obstacle: &&Obstacle| {
            !fit_without(context, &old, &[&waived[..], std::slice::from_ref(obstacle)].concat())
                .is_nowhere()
        };
        waived.push(obstacles.iter().find(cures).or(obstacles.first())?.clone());
    }
    None
}

impl Comparison {
    pub fn new(
        earlier: FitContext,
        before: &Template,
        later: FitContext,
        after: &Template,
    ) -> Self {
        let is_daemon_set = after.context.workload.kind == "DaemonSet";
        let mut fit_before = earlier.fit(PodRequirements::of(before));
        let mut fit_after = later.fit(PodRequirements::of(after));
        // The DaemonSet controller picks nodes by the template alone; the class's selector and the
        // requests only come in once the Pod exists.
        let stuck = |context: FitContext, template: &Template, fit: &Fit| -> HashSet<String> {
            let picked =
                FitContext::of(context.index).fit(PodRequirements::of_daemon_controller(template));
            picked
                .nodes
                .difference(&fit.nodes)
                .map(|node| context.index.names[node].clone())
                .collect()
        };
        let mut stuck_daemons = 0;
        if is_daemon_set {
            stuck_daemons = stuck(later, after, &fit_after)
                .difference(&stuck(earlier, before, &fit_before))
                .count();
            // A DaemonSet's Pod makes no pool grow, so a pool keeps only one that runs nowhere yet from being stranded.
            if !fit_before.nodes.is_clear() {
                fit_before.pools.clear();
                fit_after.pools.clear();
            }
        }
        let hidden = (fit_before.is_nowhere() && fit_after.is_nowhere())
            .then(|| behind_old_obstacles(earlier, &fit_before, later, &fit_after))
            .flatten();
        Self { before: fit_before, after: fit_after, stuck_daemons, hidden, is_daemon_set }
    }

    /// Whether the edit gives pods a reason to stay Pending that they did not have.
    pub fn strands(&self) -> bool {
        (!self.before.is_nowhere() && self.after.is_nowhere())
            || self.stuck_daemons > 0
            || self.hidden.is_some()
    }

    pub fn daemon_set_loses_nodes(&self) -> bool {
        self.is_daemon_set && self.after.eligible() < self.before.eligible()
    }

    /// The fit that the verdict is about.
    pub fn decisive(&self) -> &Fit {
        self.hidden.as_ref().unwrap_or(&self.after)
    }

    pub fn reason(&self) -> String {
        match (&self.hidden, self.after.is_nowhere(), self.stuck_daemons) {
            (Some(hidden), ..) => {
                format!("it fits no node already, and with that mended it would still fit {hidden}")
            }
            (_, false, stuck @ 1..) => {
                format!("{stuck} of its Pods would stay Pending; it fits {}", self.after)
            }
            _ => format!("it would fit {}", self.after),
        }
    }
}
