//! `podloom plan`. The types here are its JSON output, so they may only gain fields.

pub mod snapshot;

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use super::args::{PlanArgs, Report};
use super::console::{self, Problems};
use crate::engine::fit::{self, NodeIndex};
use crate::engine::impact::planner;
use crate::plugin::catalog::Catalog;
use crate::policy::API_VERSION;
use crate::report::explain::data::FootprintChange;
use crate::report::plan::render;
use crate::support::error::{Problem, Result};
use crate::support::text::count;
use crate::workload::template::ObjectView;
use planner::Planner;
use snapshot::{Snapshot, Stored};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PlanVerdict {
    Fits,
    LosesNodes,
    /// It fitted no node before either.
    AlreadyStranded,
    Stranded,
    Denied,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedChange {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub template: String,
    pub verdict: PlanVerdict,
    pub reason: Option<String>,
    /// The policy and plugin that caused it.
    pub cause: Option<String>,
    pub restarts: u64,
    pub eligible_before: usize,
    pub eligible_after: usize,
    pub footprint: Option<FootprintChange>,
    pub settles: bool,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Summary {
    pub nodes: usize,
    pub workloads: usize,
    pub changed: usize,
    pub restarts: u64,
    pub stranded: usize,
    pub denied: usize,
}

impl Summary {
    /// Each workload has a change for each of its templates that changes, and counts once.
    fn new(workloads: &[Vec<PlannedChange>], nodes: usize) -> Self {
        let with = |verdict| {
            let has_it = |change: &PlannedChange| change.verdict == verdict;
            workloads.iter().filter(|changes| changes.iter().any(has_it)).count()
        };
        let denied = with(PlanVerdict::Denied);
        let restarts = workloads.iter().flatten().map(|change| change.restarts);
        Self {
            nodes,
            workloads: workloads.len(),
            changed: workloads.iter().filter(|changes| !changes.is_empty()).count() - denied,
            restarts: restarts.fold(0, u64::saturating_add),
            stranded: with(PlanVerdict::Stranded),
            denied,
        }
    }
}

pub fn run(args: &PlanArgs, catalog: &Catalog) -> Result<(), Problems> {
    let snapshot = Snapshot::take(args, catalog)?;
    let planner =
        Planner { snapshot: &snapshot, node_index: NodeIndex::new(snapshot.nodes.values()) };
    if planner.node_index.is_empty() {
        let problem = Problem::input(
            "there is no node to check against, so whether anything fits is unknown",
        );
        return Err(problem
            .hint("give Nodes with --context; one Node can stand for a pool that scales from zero")
            .into());
    }
    let plan_one = |stored: &Stored| {
        let object: Value = serde_json::from_str(&stored.text).unwrap_or_default();
        planner
            .changes(&object)
            .map_err(|error| Problem::input(error.to_string()).at(ObjectView::of(&object)))
    };
    let changes = snapshot.workloads.par_iter().map(plan_one).collect::<Result<Vec<_>>>()?;
    let summary = Summary::new(&changes, planner.node_index.len());
    let changes: Vec<PlannedChange> = changes.into_iter().flatten().collect();
    match args.output {
        Report::Json => console::json(&json!({
            "apiVersion": API_VERSION,
            "kind": "Plan",
            "summary": summary,
            "notChecked": fit::LEAVES_OUT,
            "workloads": changes,
        })),
        Report::Text => console::data(render(&changes, &summary)),
    }?;
    let finding = match (summary.stranded, summary.denied) {
        (0, 0) => return Ok(()),
        (0, denied) => format!("{} would be denied", count(denied, "workload")),
        (stranded, _) => format!("{} would be stranded", count(stranded, "workload")),
    };
    Err(Problem::refusal(finding).into())
}
