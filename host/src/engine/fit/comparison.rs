//! Where a workload can run before an edit, and after it.

use super::filter::eligible_nodes;
use super::obstacle::Fit;
use super::requirements::PodRequirements;
use crate::snapshot::NodeIndex;
use crate::workload::Template;

/// How an edit changes where a workload can run.
pub struct Comparison {
    pub before: Fit,
    pub after: Fit,
    /// The DaemonSet keeps its nodes, but its Pods cannot start on this many of them.
    pub stuck_daemons: usize,
    is_daemon_set: bool,
}

impl Comparison {
    pub fn new(index: &NodeIndex, before: &Template, after: &Template) -> Self {
        let is_daemon_set = after.context.workload.kind == "DaemonSet";
        let [fit_before, fit_after] =
            [before, after].map(|template| eligible_nodes(index, &PodRequirements::of(template)));
        // The DaemonSet controller picks nodes by the template alone; the class's selector and the
        // requests only come in once the Pod exists.
        let stuck = |template: &Template, fit: &Fit| {
            let picked = eligible_nodes(index, &PodRequirements::of_daemon_controller(template));
            picked.eligible.saturating_sub(fit.eligible)
        };
        let stuck_daemons = match is_daemon_set {
            true => stuck(after, &fit_after).saturating_sub(stuck(before, &fit_before)),
            false => 0,
        };
        Self { before: fit_before, after: fit_after, stuck_daemons, is_daemon_set }
    }

    /// Whether pods that could run before will stay Pending.
    pub fn strands(&self) -> bool {
        (self.before.eligible > 0 && self.after.eligible == 0) || self.stuck_daemons > 0
    }

    pub fn daemon_set_loses_nodes(&self) -> bool {
        self.is_daemon_set && self.after.eligible < self.before.eligible
    }

    pub fn reason(&self) -> String {
        match (self.after.eligible, self.stuck_daemons) {
            (1.., stuck @ 1..) => {
                format!("{stuck} of its Pods would stay Pending; it fits {}", self.after)
            }
            _ => format!("it would fit {}", self.after),
        }
    }
}
