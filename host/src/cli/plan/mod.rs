//! `podloom plan`. The types here are its JSON output, so they may only gain fields.

mod planner;
mod snapshot;
mod text;

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use super::args::{PlanArgs, Report};
use super::console::{self, Problems};
use super::explain::FootprintChange;
use crate::catalog::Catalog;
use crate::chain::Workload;
use crate::fit::{self, Fleet};
use crate::policy::API_VERSION;
use crate::problem::{Problem, Result};
use crate::text::count;
use planner::Planner;
use snapshot::{Snapshot, Stored};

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

#[derive(Serialize)]
struct Summary {
    nodes: usize,
    workloads: usize,
    changed: usize,
    restarts: u64,
    stranded: usize,
    denied: usize,
}

impl Summary {
    /// Each workload has a change for each of its templates that changes, and counts once.
    fn new(workloads: &[Vec<Change>], nodes: usize) -> Self {
        let with = |verdict| {
            let has_it = |change: &Change| change.verdict == verdict;
            workloads.iter().filter(|changes| changes.iter().any(has_it)).count()
        };
        let denied = with(Verdict::Denied);
        let restarts = workloads.iter().flatten().map(|change| change.restarts);
        Self {
            nodes,
            workloads: workloads.len(),
            changed: workloads.iter().filter(|changes| !changes.is_empty()).count() - denied,
            restarts: restarts.fold(0, u64::saturating_add),
            stranded: with(Verdict::Stranded),
            denied,
        }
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
    let plan = |stored: &Stored| {
        let object: Value = serde_json::from_str(&stored.text).unwrap_or_default();
        planner
            .changes(&object)
            .map_err(|fault| Problem::input(fault.to_string()).at(Workload::of(&object)))
    };
    let changes = snapshot.workloads.par_iter().map(plan).collect::<Result<Vec<_>>>()?;
    let summary = Summary::new(&changes, planner.fleet.len());
    let changes: Vec<Change> = changes.into_iter().flatten().collect();
    match args.output {
        Report::Json => console::json(&json!({
            "apiVersion": API_VERSION,
            "kind": "Plan",
            "summary": summary,
            "notChecked": fit::LEAVES_OUT,
            "workloads": changes,
        })),
        Report::Text => console::data(text::render(&changes, &summary)),
    }?;
    let finding = match (summary.stranded, summary.denied) {
        (0, 0) => return Ok(()),
        (0, denied) => format!("{} would be denied", count(denied, "workload")),
        (stranded, _) => format!("{} would be stranded", count(stranded, "workload")),
    };
    Err(Problem::refusal(finding).into())
}
