//! What the proposed policies would do to one workload.

use serde_json::Value;

use super::snapshot::Snapshot;
use super::{Change, Verdict};
use crate::chain::{self, Outcome, Template, Workload, controller_of};
use crate::cli::explain::{FootprintChange, Size};
use crate::fit::Fleet;
use crate::model::journal::Fault;
use crate::policy::spec::Target;
use crate::policy::{Policy, PolicySet};
use crate::record::{self, Record, same_scheduling};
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
        let (base, _) = record::revert(object, record.current().iter());
        let current = workload.templates(proposed, &setting)?.unwrap_or_default();
        let bases = Workload::of(&base).templates(proposed, &setting)?.unwrap_or_default();
        Ok(current
            .iter()
            .zip(&bases)
            .filter_map(|(current, base)| self.change(workload, current, base))
            .collect())
    }

    fn change(&self, workload: Workload, current: &Template, base: &Template) -> Option<Change> {
        let Snapshot { installed, proposed, .. } = self.snapshot;
        // The template of a workload that another operator owns is left alone, and its Pods are edited.
        let owned = controller_of(workload.object).is_some();
        let on_template = move |target| target == Target::Templates && !owned;
        let on_pods = move |target| target == Target::Pods || owned;
        let stored = chain::evaluate(with_target(proposed, on_template), base, Pace::Full);
        let template = base.with_view(stored.after.clone());
        let pods = chain::evaluate(with_target(proposed, on_pods), &template, Pace::Full);
        let before = current
            .with_view(chain::evaluate(with_target(installed, on_pods), current, Pace::Full).after);
        let after = base.with_view(pods.after.clone());

        let stop = stored.stop.as_ref().or(pods.stop.as_ref());
        if stop.is_none() && same_scheduling(&before.view, &after.view) {
            return None;
        }
        let comparison = self.fleet.compare(&before, &after);
        let blame = |enough| {
            let culprit = self.fleet.blame(base, [&stored, &pods], enough);
            Some(culprit.unwrap_or_else(|| "taking back an earlier edit".to_owned()))
        };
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
