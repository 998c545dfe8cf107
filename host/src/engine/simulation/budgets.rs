//! What the Eviction API answers for a Pod, going by its PodDisruptionBudgets.

use std::collections::HashSet;
use std::fmt;

use super::groups::{GroupId, PodGroups};
use super::state::{ClusterState, PlacedPod};
use crate::snapshot::limits::DisruptionBudget;
use crate::snapshot::usage::in_namespace;

#[derive(Clone, Debug, PartialEq)]
pub enum EvictionRefusal {
    TwoBudgets([String; 2]),
    NoAllowance {
        budget: String,
        healthy: u64,
        wanted: u64,
    },
    /// The budget expects no Pod, since it sets no bound or cannot read its Pods' owners' replicas.
    NoCount {
        budget: String,
    },
}

/// The one budget of a Pod, with the groups that it selects.
struct Covering<'a> {
    groups: &'a PodGroups,
    name: &'a String,
    budget: &'a DisruptionBudget,
    selected: Vec<GroupId>,
}

impl<'a> Covering<'a> {
    fn of(groups: &'a PodGroups, group: GroupId) -> Result<Option<Self>, EvictionRefusal> {
        let shape = &groups[group].shape;
        let all = in_namespace(&groups.snapshot.usage.budgets, &shape.namespace);
        let mut selecting = all.filter_map(|(name, budget)| {
            Some((name, budget, budget.selector.as_ref().filter(|one| one.matches(&shape.labels))?))
        });
        let Some((name, budget, selector)) = selecting.next() else { return Ok(None) };
        if let Some((other, ..)) = selecting.next() {
            return Err(EvictionRefusal::TwoBudgets([name.clone(), other.clone()]));
        }
        let selected = groups.in_namespace(&shape.namespace, selector);
        Ok(Some(Self { groups, name, budget, selected }))
    }

    /// One group for each owner.
    fn owners(&self) -> impl Iterator<Item = GroupId> {
        let mut seen = HashSet::new();
        self.selected
            .iter()
            .copied()
            .filter(move |group| seen.insert(self.groups.owner_hash(*group)))
    }

    /// How many Pods must be ready, of so many that exist. Absent where it expects none.
    fn wanted(&self, pods: u64) -> Option<u64> {
        let mut expected = pods;
        if self.budget.counts_replicas()? {
            expected = 0;
            for group in self.owners() {
                match self.groups[group].shape.owner_parts().0 {
                    "Pod" => {}
                    "Job" | "DaemonSet" => return None,
                    _ => expected = expected.saturating_add(self.groups.scale(group)),
                }
            }
        }
        (expected > 0 && !self.budget.cannot_count).then(|| self.budget.wanted(expected))
    }

    fn refusal(&self, pods: u64, healthy: u64, is_ready: bool) -> Option<EvictionRefusal> {
        let budget = self.name.clone();
        match self.wanted(pods) {
            _ if !is_ready && self.budget.always_evicts_unready => None,
            None => Some(EvictionRefusal::NoCount { budget }),
            Some(wanted) if healthy > wanted || (!is_ready && healthy == wanted && wanted > 0) => {
                None
            }
            Some(wanted) => Some(EvictionRefusal::NoAllowance { budget, healthy, wanted }),
        }
    }
}

/// Why the Pod cannot be evicted now.
pub fn refusal(
    groups: &PodGroups,
    state: &ClusterState,
    pod: PlacedPod,
) -> Option<EvictionRefusal> {
    let mut covering = match Covering::of(groups, pod.group) {
        Ok(covering) => covering?,
        Err(refusal) => return Some(refusal),
    };
    covering.selected.retain(|group| !state.pods(*group).is_empty());
    let pods = covering.selected.iter().flat_map(|group| state.pods(*group));
    let healthy = pods.clone().filter(|pod| pod.is_ready).count();
    covering.refusal(pods.count() as u64, healthy as u64, pod.is_ready)
}

/// Why a Pod of this group could not be evicted even if all replicas were ready.
pub fn lasting_refusal(groups: &PodGroups, group: GroupId) -> Option<EvictionRefusal> {
    let covering = match Covering::of(groups, group) {
        Ok(covering) => covering?,
        Err(refusal) => return Some(refusal),
    };
    let pods = covering.owners().map(|group| groups.scale(group)).fold(0, u64::saturating_add);
    covering.refusal(pods, pods, true)
}

/// The budget of this group's Pods, with how many Pods it has ready and how many it wants.
pub fn standing<'a>(
    groups: &'a PodGroups,
    state: &ClusterState,
    group: GroupId,
) -> Option<(&'a str, [u64; 2])> {
    let covering = Covering::of(groups, group).ok()??;
    let pods = covering.selected.iter().flat_map(|group| state.pods(*group));
    let healthy = pods.clone().filter(|pod| pod.is_ready).count() as u64;
    Some((covering.name, [healthy, covering.wanted(pods.count() as u64)?]))
}

impl EvictionRefusal {
    pub fn next_step(&self) -> &'static str {
        match self {
            Self::TwoBudgets(_) => "leave one PodDisruptionBudget on its Pods",
            Self::NoAllowance { .. } => {
                "add a replica, or let the budget allow one Pod to be unavailable"
            }
            Self::NoCount { .. } => "give the budget a whole number as its minAvailable",
        }
    }
}

impl fmt::Display for EvictionRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TwoBudgets([a, b]) => write!(
                f,
                "the PodDisruptionBudgets `{a}` and `{b}` both select its Pods, which the Eviction API refuses"
            ),
            Self::NoAllowance { budget, healthy, wanted } => {
                write!(
                    f,
                    "PodDisruptionBudget `{budget}` wants {wanted} available, and has {healthy}"
                )
            }
            Self::NoCount { budget } => write!(
                f,
                "PodDisruptionBudget `{budget}` cannot tell how many Pods there should be, so it allows no eviction"
            ),
        }
    }
}
