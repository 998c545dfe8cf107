//! Which nodes a pod could run on, were they empty.
//!
//! This covers the node selector, required node affinity, taints, cordons, the RuntimeClass's own
//! scheduling and overhead, and the effective request against allocatable. It leaves out free capacity,
//! rules between pods, host ports and volumes.

mod filter;
pub mod requirements;

use std::fmt;

pub use filter::{NodeFacts, NodeIndex};

use crate::support::text::count;
use crate::workload::template::Template;
use requirements::PodRequirements;

pub const LEAVES_OUT: &str =
    "free capacity, rules between pods (affinity and spread), host ports and volumes";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    pub eligible: usize,
    pub total: usize,
    /// What rules out the others, each node counted under the first thing that does.
    obstacles: Vec<String>,
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.eligible, count(self.total, "node"))?;
        if self.obstacles.is_empty() {
            Ok(())
        } else {
            write!(f, ": {}", self.obstacles.join(", "))
        }
    }
}

/// How an edit changes where a workload can run.
pub struct Comparison {
    pub before: Fit,
    pub after: Fit,
    /// The DaemonSet keeps its nodes, but its Pods cannot start on this many of them.
    pub stuck_daemons: usize,
    is_daemon_set: bool,
}

impl NodeIndex {
    pub fn fit(&self, template: &Template) -> Fit {
        self.fit_requirements(PodRequirements::of(template))
    }

    pub fn fit_requirements(&self, requirements: Result<PodRequirements, String>) -> Fit {
        match requirements {
            Ok(requirements) => self.filter(&requirements),
            Err(refusal) => Fit { eligible: 0, total: self.len(), obstacles: vec![refusal] },
        }
    }

    pub fn compare(&self, before: &Template, after: &Template) -> Comparison {
        let is_daemon_set = after.context.workload.kind == "DaemonSet";
        let fit_before = self.fit(before);
        let fit_after = self.fit(after);
        // The DaemonSet controller picks nodes by the template alone; the class's selector and the
        // requests only come in once the Pod exists.
        let stuck = |template: &Template, fit: &Fit| {
            self.fit_requirements(PodRequirements::of_daemon_controller(template))
                .eligible
                .saturating_sub(fit.eligible)
        };
        let stuck_daemons = match is_daemon_set {
            true => stuck(after, &fit_after).saturating_sub(stuck(before, &fit_before)),
            false => 0,
        };
        Comparison { before: fit_before, after: fit_after, stuck_daemons, is_daemon_set }
    }
}

impl Comparison {
    /// Whether pods that could run before will stay Pending.
    pub fn strands(&self) -> bool {
        (self.before.eligible > 0 && self.after.eligible == 0) || self.stuck_daemons > 0
    }

    pub fn daemon_set_loses_nodes(&self) -> bool {
        self.is_daemon_set && self.after.eligible < self.before.eligible
    }

    pub fn verdict(&self) -> String {
        match (self.after.eligible, self.stuck_daemons) {
            (1.., stuck @ 1..) => {
                format!("{stuck} of its Pods would stay Pending; it fits {}", self.after)
            }
            _ => format!("it would fit {}", self.after),
        }
    }
}
