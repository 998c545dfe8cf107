//! What the proposed policies would do to one workload.

use serde_json::Value;

use super::snapshot::Snapshot;
use super::{Change, Verdict};
use crate::chain::{self, Outcome, Template, Workload, controller_of};
use crate::cli::explain::{FootprintChange, Size};
use crate::fit::{Fleet, Transition};
use crate::model::journal::Fault;
use crate::policy::spec::Target;
use crate::policy::{Policy, PolicySet};
use crate::record::{self, Entry, Record, same_scheduling};
use crate::sandbox::{Pace, World};
use crate::stored::restarting_pods;

pub struct Planner<'a> {
    pub snapshot: &'a Snapshot,
    pub fleet: Fleet,
}

fn with_target(
    policies: &PolicySet,
    wanted: impl Fn(Target) -> bool + Clone,
) -> impl Iterator<Item = &Policy> + Clone {
    policies.of(World::Pod).filter(move |policy| wanted(policy.spec.target))
}

impl Planner<'_> {
    pub fn changes(&self, object: &Value) -> Result<Vec<Change>, Fault> {
        let Snapshot { inventory, proposed, .. } = self.snapshot;
        let workload = Workload::of(object);
        let setting = inventory.setting(workload, "default");
        let record = Record::read(object, proposed).unwrap_or_default();
        let going = record.current().iter().filter(|entry| !entry.is_kept(proposed));
        let (base, standing) = record::revert(object, going);
        let current = workload.templates(proposed, &setting)?.unwrap_or_default();
        let bases = Workload::of(&base).templates(proposed, &setting)?.unwrap_or_default();
        Ok(current
            .iter()
            .zip(&bases)
            .filter_map(|(current, base)| self.change(workload, current, base, &standing))
            .collect())
    }

    /// Whether the given policies would do anything that they do not do already. If not, what else may be
    /// due to the workload is no part of this plan.
    fn given_differ<'e>(
        &self,
        recorded: impl Iterator<Item = &'e Entry>,
        pods_so_far: &Outcome,
        proposed: [&Outcome; 2],
    ) -> bool {
        let is_given = |name: &String| self.snapshot.given.contains(name);
        let edits_of = |outcome: &Outcome| -> Vec<_> {
            let steps = outcome.enforced().filter(|step| is_given(&step.policy.name));
            let edits = steps.flat_map(|step| &step.entries.edits);
            edits.map(|edit| (edit.path.clone(), edit.change.clone())).collect()
        };
        let recorded = recorded.filter(|entry| is_given(&entry.policy));
        let mut old: Vec<_> =
            recorded.map(|entry| (entry.path.clone(), entry.change.clone())).collect();
        old.extend(edits_of(pods_so_far));
        let stops_it = |outcome: &&Outcome| {
            outcome.stop.as_ref().is_some_and(|stop| is_given(&stop.policy().name))
        };
        proposed.iter().any(stops_it) || old != proposed.map(edits_of).concat()
    }

    fn change(
        &self,
        workload: Workload,
        current: &Template,
        base: &Template,
        standing: &[Entry],
    ) -> Option<Change> {
        let Snapshot { installed, proposed, .. } = self.snapshot;
        // The template of a workload that another operator owns is left alone, and its Pods are edited.
        let owned = controller_of(workload.object).is_some();
        let on_template = move |target| target == Target::Templates && !owned;
        let on_pods = move |target| target == Target::Pods || owned;
        let stored = chain::evaluate(with_target(proposed, on_template), base, Pace::Full);
        let template = base.with_view(stored.after.clone());
        let pods = chain::evaluate(with_target(proposed, on_pods), &template, Pace::Full);
        let pods_so_far = chain::evaluate(with_target(installed, on_pods), current, Pace::Full);
        let before = current.with_view(pods_so_far.after.clone());
        let after = base.with_view(pods.after.clone());

        let stop = stored.stop.as_ref().or(pods.stop.as_ref());
        let recorded = standing.iter().filter(|entry| entry.template == base.path);
        let is_reached = self.given_differ(recorded, &pods_so_far, [&stored, &pods]);
        if !is_reached || (stop.is_none() && same_scheduling(&before.view, &after.view)) {
            return None;
        }
        let comparison = self.fleet.compare(&before, &after);
        let transition = Transition { before: &before, base, outcomes: &[&stored, &pods] };
        let blame = |enough| Some(self.fleet.blame(&transition, enough));
        let (verdict, reason, cause) = match stop {
            Some(stop) => (Verdict::Denied, Some(stop.problem().message), None),
            None if comparison.strands() => (
                Verdict::Stranded,
                Some(comparison.verdict()),
                blame(comparison.after.eligible + 1),
            ),
            None if comparison.after.eligible == 0 => {
                (Verdict::AlreadyStranded, Some(comparison.verdict()), None)
            }
            None if comparison.daemon_set_loses_nodes() => {
                (Verdict::LosesNodes, Some(comparison.verdict()), blame(comparison.before.eligible))
            }
            None => (Verdict::Fits, None, None),
        };
        let replicas = workload.replicas(&current.path);
        let sizes = Size::of(&before, replicas).zip(Size::of(&after, replicas));
        let restarts = if stop.is_none() && !same_scheduling(&current.view, &template.view) {
            restarting_pods(workload.object)
                .or(replicas)
                .unwrap_or(comparison.before.eligible as u64)
        } else {
            0
        };
        Some(Change {
            kind: workload.kind.to_owned(),
            namespace: current.around.namespace.name.clone(),
            name: workload.name().to_owned(),
            template: current.path.to_string(),
            verdict,
            reason,
            cause,
            restarts,
            eligible_before: comparison.before.eligible,
            eligible_after: comparison.after.eligible,
            footprint: sizes.map(|(before, after)| FootprintChange { replicas, before, after }),
            settles: stop.is_some()
                || chain::settles(with_target(proposed, on_template), base, &stored.after),
            warnings: [&stored, &pods].into_iter().flat_map(Outcome::warnings).collect(),
        })
    }
}
