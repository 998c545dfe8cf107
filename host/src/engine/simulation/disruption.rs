//! What a rollout that finishes costs: its own availability, and other pods.

use super::forecast::{Caution, Stall};
use super::groups::{GroupId, PodGroups};
use super::playthrough::Effects;
use super::rollout::WorkloadRollout;
use super::scheduler::PreparedPod;
use super::state::{ClusterState, Location};
use crate::snapshot::selector::Selector;
use crate::snapshot::usage::in_namespace;
use crate::support::text::count;
use crate::workload::strategy::Strategy;

/// How many pods some groups have, and how many of them are ready.
fn count_pods(state: &ClusterState, groups: &[GroupId]) -> (u64, u64) {
    let pods = groups.iter().flat_map(|group| state.pods(*group));
    pods.fold((0, 0), |(all, ready), pod| (all + 1, ready + u64::from(pod.is_ready)))
}

/// Downtime, and the budgets that it goes below. `state` is from before the rollout, and `old` are the workload's groups.
pub fn of_availability(
    groups: &PodGroups,
    rollout: &WorkloadRollout,
    state: &ClusterState,
    old: &[GroupId],
) -> Vec<(Caution, String)> {
    let (spec, owner) = (&rollout.spec, &rollout.owner);
    let (_, ready) = count_pods(state, old);
    let dip = ready - spec.fewest_available(ready);
    let mut cautions = Vec::new();
    if dip > 0 && dip == ready {
        let how = match spec.strategy {
            _ if spec.recreates() => "its strategy is Recreate",
            _ if ready == 1 => "its only pod stops before the new one starts",
            _ => "its strategy lets all pods stop at once",
        };
        cautions.push((Caution::Downtime, format!("the restart means downtime: {how}")));
    }
    for (name, budget) in
        in_namespace(&groups.snapshot.usage.budgets, &owner.namespace).filter(|_| dip > 0)
    {
        let selects_it = |selector: &&Selector| {
            old.iter().any(|group| selector.matches(&groups[*group].shape.labels))
        };
        let Some(selector) = budget.selector.as_ref().filter(selects_it) else { continue };
        let (all, healthy) = count_pods(state, &groups.in_namespace(&owner.namespace, selector));
        let (left, wanted) = (healthy.saturating_sub(dip), budget.wanted(all));
        if left < wanted {
            let what = if spec.is_evicted {
                "its Pods would not be evicted, since that"
            } else {
                "the restart"
            };
            let text = format!(
                "{what} goes below PodDisruptionBudget `{name}`, with {left} available where it wants {wanted}"
            );
            cautions.push((Caution::DisruptionBudget, text));
        }
    }
    cautions
}

/// The Eviction API refuses every Pod that has more than one budget.
pub fn of_eviction(
    groups: &PodGroups,
    rollout: &WorkloadRollout,
    state: &ClusterState,
) -> Option<Stall> {
    let owner = Some(&rollout.owner).filter(|_| rollout.spec.is_evicted)?;
    let has_node =
        |group: &GroupId| state.pods(*group).iter().any(|pod| pod.location != Location::Pending);
    groups.owned_by(owner).into_iter().filter(has_node).find_map(|group| {
        let budgets = in_namespace(&groups.snapshot.usage.budgets, &owner.namespace);
        let labels = &groups[group].shape.labels;
        let mut names = budgets
            .filter(|(_, budget)| budget.selector.as_ref().is_some_and(|one| one.matches(labels)))
            .map(|(name, _)| name.clone());
        Some(Stall::Budgets([names.next()?, names.next()?]))
    })
}

/// What the workload's own pods may keep the rollout waiting for.
pub fn of_old_pods(
    of: &PreparedPod,
    state: &ClusterState,
    old: &[GroupId],
) -> Vec<(Caution, String)> {
    let (spec, (_, ready)) = (&of.rollout.spec, count_pods(state, old));
    let mut cautions = Vec::new();
    if matches!(spec.strategy, Strategy::Ordinal { .. })
        && !(spec.is_gradual || spec.recreates())
        && !old.is_empty()
        && ready < spec.replicas
    {
        let text = format!(
            "it is tight: only {ready} of its {} are ready, and a StatefulSet waits for all",
            count(spec.replicas as usize, "pod")
        );
        cautions.push((Caution::Tight, text));
    }
    // The scheduler does not know that a disk is in use, and may pick any node.
    let overlaps = ready > 0 && matches!(spec.strategy, Strategy::Rolling { unavailable: 0, .. });
    if let Some(claim) = of.rollout.volumes.for_one_node.first()
        && (overlaps || spec.replicas > 1)
        && of.nodes.len() > 1
    {
        let text = format!(
            "it is tight: a new pod on another node cannot mount the ReadWriteOnce claim `{claim}` while another pod has it"
        );
        cautions.push((Caution::Tight, text));
    }
    cautions
}

/// How many Pending pods are not among these groups.
pub fn others_pending(state: &ClusterState, own: &[GroupId]) -> usize {
    let own = own.iter().flat_map(|group| state.pods(*group));
    state.pending.saturating_sub(own.filter(|pod| pod.location == Location::Pending).count())
}

pub fn of_preemption(of: &PreparedPod, effects: &Effects) -> Option<(Caution, String)> {
    let victim = &of.groups[*effects.victims.first()?].shape;
    let (kind, name) = victim.owner.split_once('/')?;
    let pods = count(effects.victims.len(), "pod");
    Some((
        Caution::Preemption,
        format!("it would preempt {pods}, starting with {kind} {}/{name}", victim.namespace),
    ))
}
