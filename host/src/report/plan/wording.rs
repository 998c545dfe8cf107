//! What every rendering of a plan says, as plain text.

use super::data::PlanReport;
use crate::engine::assess::what_if::{MoreNodes, WhatIfAction};
use crate::engine::assess::{PlanVerdict, PlannedChange, PodFate, PodMove, Timing};
use crate::engine::simulation::Caution;
use crate::support::text::count;

/// The JSON has all of them.
const MAX_MOVES: usize = 6;

pub fn verdict_word(verdict: PlanVerdict) -> &'static str {
    match verdict {
        PlanVerdict::Stranded => "STRANDED",
        PlanVerdict::Blocked => "BLOCKED",
        PlanVerdict::Denied => "DENIED",
        PlanVerdict::Unknown => "UNKNOWN",
        PlanVerdict::NeedsNodes => "needs nodes",
        PlanVerdict::LosesNodes => "loses nodes",
        PlanVerdict::AlreadyStranded => "already stranded",
        PlanVerdict::Fits => "fits",
    }
}

pub fn caution_word(caution: Caution) -> &'static str {
    match caution {
        Caution::Tight => "tight",
        Caution::Downtime => "downtime",
        Caution::DisruptionBudget => "below budget",
        Caution::Preemption => "preempts",
        Caution::NextRollout => "no room to surge",
    }
}

pub fn arrow(old: String, new: String) -> String {
    if old == new { old } else { format!("{old} → {new}") }
}

pub fn name(change: &PlannedChange) -> String {
    format!("{} {}/{}", change.kind, change.namespace, change.name)
}

/// The verdict with its cautions.
pub fn verdict(change: &PlannedChange) -> String {
    let cautions = change.assessment.cautions.iter().copied().map(caution_word);
    [verdict_word(change.assessment.verdict)]
        .into_iter()
        .chain(cautions)
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn restarts(change: &PlannedChange) -> String {
    match (change.restarts, change.when) {
        (pods @ 1.., Timing::NextDeploy) => format!("{pods} later"),
        (pods, _) => pods.to_string(),
    }
}

pub fn nodes(change: &PlannedChange) -> String {
    arrow(
        change.assessment.eligible_before.to_string(),
        change.assessment.eligible_after.to_string(),
    )
}

fn describe_move(PodMove { pod, from, to, fate, is_later }: &PodMove) -> String {
    let (pod, later) =
        (pod.as_deref().unwrap_or("a pod"), if *is_later { ", once it is replaced" } else { "" });
    match fate {
        PodFate::Moves => format!("{pod}: {from} → {}{later}", to.as_deref().unwrap_or("")),
        PodFate::Pending => format!("{pod}: {from} → (Pending){later}"),
        PodFate::Stays => format!("{pod}: not evicted from {from}"),
        PodFate::Lost => format!("{pod}: {from} → (gone)"),
    }
}

/// The fields that change, and the pods that move. Those that do not get anywhere come first.
pub fn changes(change: &PlannedChange) -> Vec<String> {
    let mut moves: Vec<_> = change.moves.iter().collect();
    moves.sort_by_key(|one| one.fate == PodFate::Moves);
    let more = moves.len().checked_sub(MAX_MOVES).filter(|more| *more > 0);
    let moves = moves.into_iter().take(MAX_MOVES).map(describe_move);
    let fields = change.changes.iter().map(ToString::to_string);
    fields.chain(moves).chain(more.map(|more| format!("and {}", count(more, "more pod")))).collect()
}

/// When the controller takes it.
pub fn turn(change: &PlannedChange) -> String {
    match (&change.held, change.order) {
        (Some(hold), _) => format!("held: {}", hold.reason),
        (None, Some(order)) if change.on_trial => format!("{order}, on trial"),
        (None, Some(order)) => order.to_string(),
        (None, None) if change.deferred => "deferred".to_owned(),
        (None, None) => String::new(),
    }
}

pub fn unchecked(change: &PlannedChange) -> String {
    change.assessment.unchecked.iter().map(|gap| gap.label()).collect::<Vec<_>>().join(", ")
}

/// Its finding, the next step, and its warnings.
pub fn remarks(change: &PlannedChange) -> Vec<String> {
    let found = &change.assessment;
    let next_step = found.next_step.as_ref().map(|step| format!("next step: {step}"));
    let unsettled =
        (!change.settles).then(|| "the chain does not settle; see `podloom explain`".to_owned());
    // The finding and the cautions say the rest already.
    let held = change.held.as_ref().map(|hold| &hold.message).filter(|why| {
        !found.warnings.contains(why) && found.finding().is_none_or(|said| !why.starts_with(&said))
    });
    let deferred = change.deferred.then(|| {
        "only a newer podloom gives it other edits, so they wait for its next deploy".to_owned()
    });
    [found.finding(), next_step, held.cloned(), deferred, unsettled]
        .into_iter()
        .flatten()
        .chain(found.warnings.iter().cloned())
        .collect()
}

impl PlanReport {
    pub(super) fn headline(&self) -> String {
        let summary = &self.summary;
        let later = match summary.restarts - summary.restarts_now {
            0 => String::new(),
            _ if summary.restarts_now == 0 => " at the next deploy".to_owned(),
            later => format!(", {later} of them at the next deploy"),
        };
        let rare = [
            (summary.unknown, "unknown"),
            (summary.needs_nodes, "in need of nodes"),
            (summary.tight, "tight"),
            (summary.held, "held"),
            (summary.deferred, "deferred"),
        ];
        let rare: String = rare
            .iter()
            .filter(|(workloads, _)| *workloads > 0)
            .map(|(workloads, what)| format!(", {workloads} {what}"))
            .collect();
        let workloads = format!("{} of {}", summary.changed, count(summary.workloads, "workload"));
        let what = match self.what_if_subject() {
            Some(subject) if self.policies.is_empty() => {
                format!("{subject} would affect {workloads},")
            }
            Some(subject) => format!("{subject} after the rollout would affect {workloads},"),
            None => format!("{workloads} would change"),
        };
        format!(
            "{what} and {} would restart{later}; {} stranded, {} blocked, {} denied{rare}.",
            count(summary.restarts as usize, "pod"),
            summary.stranded,
            summary.blocked,
            summary.denied,
        )
    }

    /// Such as "Draining 3 nodes".
    pub(super) fn what_if_subject(&self) -> Option<String> {
        let found = self.what_if.as_ref()?;
        let verb = match found.action {
            WhatIfAction::Drain => "Draining",
            WhatIfAction::Lose => "Losing",
            WhatIfAction::Change => "Changing",
        };
        Some(format!("{verb} {}", count(found.nodes.len(), "node")))
    }

    /// Where a what-if would stall, and what would give it room.
    pub(super) fn outlook(&self) -> Vec<String> {
        let Some(found) = &self.what_if else { return Vec::new() };
        let stall =
            found.stalls_at.iter().map(|node| format!("The drain would stall on node `{node}`."));
        let room = Some(&found.more_nodes).filter(|all| !all.is_empty());
        stall
            .chain(
                room.map(|all| format!("There would be room with {}.", MoreNodes::describe(all))),
            )
            .collect()
    }

    pub(super) fn basis(&self) -> String {
        let (nodes, excluded) =
            (count(self.summary.nodes, "node"), self.excluded_namespaces.join(", "));
        match (&self.namespace, &self.what_if) {
            (Some(only), _) => format!("Checked against {nodes}, for the namespace {only}."),
            (None, None) => {
                format!("Checked against {nodes}, leaving out the namespaces {excluded}.")
            }
            (None, Some(_)) => format!("Checked against {nodes}, in all namespaces."),
        }
    }

    /// Each word of the rows' "not checked", with what it means for the first row that has it.
    pub(super) fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::<(&str, String)>::new();
        for gap in self.workloads.iter().flat_map(|change| &change.assessment.unchecked) {
            if !gaps.iter().any(|(label, _)| *label == gap.label()) {
                gaps.push((gap.label(), gap.to_string()));
            }
        }
        gaps.into_iter().map(|(label, why)| format!("Not checked, {label}: {why}.")).collect()
    }
}
