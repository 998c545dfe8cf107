//! Which policies a deploy or a new Pod may go without, and what its writer is told.

use super::gate::minds_stranding;
use super::gates::Gates;
use crate::engine::assess::{Harm, Prospect};
use crate::engine::chain::Outcome;
use crate::policy::Policy;
use crate::snapshot::ClusterSnapshot;

pub(super) fn harm_of(prospect: Prospect) -> Option<Harm> {
    match prospect {
        Prospect::Runs => None,
        Prospect::Stranded(harm) | Prospect::Refused(harm) => Some(harm),
    }
}

/// Whether edits that leave a pod no node are held back. cluster-autoscaler may have a group with no node yet.
pub(super) fn holds_stranding(policy: &Policy, snapshot: &ClusterSnapshot) -> bool {
    minds_stranding(policy) && snapshot.usage.autoscaler.is_none()
}

pub(super) fn kept_warning(policy: &Policy, why: &str) -> String {
    let name = &policy.name;
    format!(
        "this keeps the edits that it had from policy `{name}`, and gets no others: {why}; see `podloom status {name}`"
    )
}

/// Something new has no earlier edits to keep.
pub(super) fn halt_warnings(gates: &Gates, outcome: &Outcome) -> Vec<String> {
    let has_edited = |policy: &&&Policy| {
        outcome
            .enforced()
            .any(|step| step.policy.name == policy.name && !step.entries.edits.is_empty())
    };
    let halted = outcome.matched.iter().filter(|policy| gates.is_halted(policy)).filter(has_edited);
    let warn = |Policy { name, .. }: &Policy| {
        format!(
            "this takes the edits of policy `{name}`, whose rollout is halted; see `podloom status {name}`"
        )
    };
    halted.copied().map(warn).collect()
}

/// The sets of policies to hold back in turn, the smallest first: the one to blame, each other one, and then all.
pub(super) fn ways_out<'p>(harm: &Harm, all: &[&'p Policy]) -> Vec<Vec<&'p Policy>> {
    let mut ways: Vec<_> = all.iter().map(|policy| vec![*policy]).collect();
    ways.sort_by_key(|way| Some(&way[0].name) != harm.policy.as_ref());
    ways.extend((all.len() > 1).then(|| all.to_vec()));
    ways
}
