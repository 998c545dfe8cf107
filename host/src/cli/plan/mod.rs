//! `podloom plan`. The types here are its JSON output, so they may only gain fields.

mod snapshot;

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use super::args::{PlanArgs, Report};
use super::console::{self, Problems};
use super::explain::{FootprintChange, Size, amounts};
use crate::catalog::Catalog;
use crate::chain::{self, Outcome, Template, Workload, controller_of};
use crate::fit::{self, Fleet};
use crate::model::journal::Fault;
use crate::operator::health::restarting_pods;
use crate::policy::spec::Target;
use crate::policy::{API_VERSION, PolicySet};
use crate::problem::{Problem, Result};
use crate::record::{self, Record, same_scheduling};
use crate::sandbox::{Pace, World};
use crate::text::{count, printable, table};
use snapshot::Snapshot;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Verdict {
    Fits,
    LosesNodes,
    /// It fitted no node before either.
    AlreadyStranded,
    Stranded,
    Denied,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    kind: String,
    namespace: String,
    name: String,
    template: String,
    verdict: Verdict,
    reason: Option<String>,
    /// The policy and plugin that caused it.
    cause: Option<String>,
    restarts: u64,
    eligible_before: usize,
    eligible_after: usize,
    footprint: Option<FootprintChange>,
    settles: bool,
    warnings: Vec<String>,
}

struct Planner<'a> {
    snapshot: &'a Snapshot,
    fleet: Fleet,
}

fn with_target(
    policies: &PolicySet,
    wanted: impl Fn(Target) -> bool + Clone,
) -> impl Iterator<Item = &crate::policy::Policy> + Clone {
    policies.of(World::Pod).filter(move |policy| wanted(policy.spec.target))
}

impl Planner<'_> {
    fn changes(&self, object: &Value) -> Result<Vec<Change>, Fault> {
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
        let (on_template, on_pods) = (
            move |own| own == Target::Templates && !owned,
            move |own| own == Target::Pods || owned,
        );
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
        let restarts = stop.is_none() && !same_scheduling(&current.view, &template.view);
        Some(Change {
            kind: workload.kind.to_owned(),
            namespace: current.around.namespace.name.clone(),
            name: workload.name().to_owned(),
            template: current.path.to_string(),
            verdict,
            reason,
            cause,
            restarts: if restarts {
                restarting_pods(workload.object)
                    .or(replicas)
                    .unwrap_or(comparison.before.eligible as u64)
            } else {
                0
            },
            eligible_before: comparison.before.eligible,
            eligible_after: comparison.after.eligible,
            footprint: sizes.map(|(before, after)| FootprintChange { replicas, before, after }),
            settles: stop.is_some()
                || chain::settles(with_target(proposed, on_template), base, &stored.after),
            warnings: [&stored, &pods].into_iter().flat_map(Outcome::warnings).collect(),
        })
    }
}

pub fn run(args: &PlanArgs, catalog: &Catalog) -> Result<(), Problems> {
    let snapshot = Snapshot::take(args, catalog)?;
    let planner = Planner { snapshot: &snapshot, fleet: Fleet::new(snapshot.nodes.values()) };
    if planner.fleet.is_empty() {
        let problem = Problem::input(
            "there is no node to check against, so whether anything fits is unknown",
        );
        return Err(problem
            .hint("give Nodes with --context; one Node can stand for a pool that scales from zero")
            .into());
    }
    let plan = |text: &String| {
        let object: Value = serde_json::from_str(text).unwrap_or_default();
        planner
            .changes(&object)
            .map_err(|fault| Problem::input(fault.to_string()).at(Workload::of(&object)))
    };
    let changes = snapshot.workloads.par_iter().map(plan).collect::<Result<Vec<_>>>()?;
    let changes: Vec<Change> = changes.into_iter().flatten().collect();
    let with = |verdict| changes.iter().filter(|own| own.verdict == verdict).count();
    let (stranded, denied) = (with(Verdict::Stranded), with(Verdict::Denied));
    let restarts = changes.iter().fold(0u64, |sum, own| sum.saturating_add(own.restarts));
    let (nodes, workloads) = (planner.fleet.len(), snapshot.workloads.len());
    match args.output {
        Report::Json => console::json(&json!({
            "apiVersion": API_VERSION,
            "kind": "Plan",
            "summary": {
                "nodes": nodes, "workloads": workloads, "changed": changes.len() - denied,
                "restarts": restarts, "stranded": stranded, "denied": denied,
            },
            "notChecked": fit::LEAVES_OUT,
            "workloads": changes,
        })),
        Report::Text => console::data(format!(
            "{}{} of {} would change and {} would restart; {stranded} stranded, {denied} denied.\n\
             Checked against {}. Not checked: {}.\n",
            render(&changes),
            changes.len() - denied,
            count(workloads, "workload"),
            count(restarts as usize, "pod"),
            count(nodes, "node"),
            fit::LEAVES_OUT,
        )),
    }?;
    match (stranded, denied) {
        (0, 0) => Ok(()),
        (0, _) => {
            Err(Problem::refusal(format!("{} would be denied", count(denied, "workload"))).into())
        }
        _ => {
            Err(Problem::refusal(format!("{} would be stranded", count(stranded, "workload")))
                .into())
        }
    }
}

fn render(changes: &[Change]) -> String {
    if changes.is_empty() {
        return String::new();
    }
    let moved = |old: String, new: String| if old == new { old } else { format!("{old} -> {new}") };
    let mut rows = vec![
        ["WORKLOAD", "RESTARTS", "ELIGIBLE NODES", "REQUESTS PER POD", "VERDICT"]
            .map(str::to_owned),
    ];
    let mut remarks = Vec::new();
    for own in changes {
        let name = format!("{} {}/{}", own.kind, own.namespace, own.name);
        let requests = own.footprint.as_ref().map(|f| {
            moved(amounts(&f.before.per_pod.requests), amounts(&f.after.per_pod.requests))
        });
        let verdict = match own.verdict {
            Verdict::Fits => "fits",
            Verdict::LosesNodes => "loses nodes",
            Verdict::AlreadyStranded => "already stranded",
            Verdict::Stranded => "STRANDED",
            Verdict::Denied => "DENIED",
        };
        let cause =
            own.cause.as_ref().map(|cause| format!("; caused by {cause}")).unwrap_or_default();
        remarks.extend(own.reason.iter().map(|reason| format!("{name}: {reason}{cause}")));
        remarks.extend(
            (!own.settles)
                .then(|| format!("{name}: the chain does not settle; see `podloom explain`")),
        );
        remarks.extend(own.warnings.iter().map(|warning| format!("{name}: {warning}")));
        let nodes = moved(own.eligible_before.to_string(), own.eligible_after.to_string());
        rows.push([
            name,
            own.restarts.to_string(),
            nodes,
            requests.unwrap_or_default(),
            verdict.to_owned(),
        ]);
    }
    let remarks: String = remarks.iter().map(|line| printable(line) + "\n").collect();
    format!("{}\n{remarks}{}", table(&rows), if remarks.is_empty() { "" } else { "\n" })
}
