//! A plan, as JSON and for people.

use serde::Serialize;
use serde_json::{Value, json};

use super::format::{amounts, moved};
use crate::engine::fit;
use crate::engine::impact::{PlanVerdict, PlannedChange};
use crate::policy::API_VERSION;
use crate::support::text::{count, printable, table};

const HEADINGS: [&str; 5] =
    ["WORKLOAD", "RESTARTS", "ELIGIBLE NODES", "REQUESTS PER POD", "VERDICT"];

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
    pub fn new(workloads: &[Vec<PlannedChange>], nodes: usize) -> Self {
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

pub fn to_json(changes: &[PlannedChange], summary: &Summary) -> Value {
    json!({
        "apiVersion": API_VERSION,
        "kind": "Plan",
        "summary": summary,
        "notChecked": fit::LEAVES_OUT,
        "workloads": changes,
    })
}

pub fn to_text(changes: &[PlannedChange], summary: &Summary) -> String {
    let Summary { nodes, workloads, changed, restarts, stranded, denied } = *summary;
    format!(
        "{}{changed} of {} would change and {} would restart; \
         {stranded} stranded, {denied} denied.\n\
         Checked against {}. Not checked: {}.\n",
        details(changes),
        count(workloads, "workload"),
        count(restarts as usize, "pod"),
        count(nodes, "node"),
        fit::LEAVES_OUT,
    )
}

fn details(changes: &[PlannedChange]) -> String {
    if changes.is_empty() {
        return String::new();
    }
    let mut rows = vec![HEADINGS.map(str::to_owned)];
    rows.extend(changes.iter().map(row));
    let remarks: String =
        changes.iter().flat_map(remarks).map(|line| printable(&line).into_owned() + "\n").collect();
    format!("{}\n{remarks}{}", table(&rows), if remarks.is_empty() { "" } else { "\n" })
}

fn name(change: &PlannedChange) -> String {
    format!("{} {}/{}", change.kind, change.namespace, change.name)
}

fn row(change: &PlannedChange) -> [String; 5] {
    let nodes = moved(change.eligible_before.to_string(), change.eligible_after.to_string());
    let requests = change.footprint.as_ref().map(|sizes| {
        moved(amounts(&sizes.before.per_pod.requests), amounts(&sizes.after.per_pod.requests))
    });
    let verdict = match change.verdict {
        PlanVerdict::Fits => "fits",
        PlanVerdict::LosesNodes => "loses nodes",
        PlanVerdict::AlreadyStranded => "already stranded",
        PlanVerdict::Stranded => "STRANDED",
        PlanVerdict::Denied => "DENIED",
    };
    [
        name(change),
        change.restarts.to_string(),
        nodes,
        requests.unwrap_or_default(),
        verdict.to_owned(),
    ]
}

fn remarks(change: &PlannedChange) -> Vec<String> {
    let name = name(change);
    let mut lines = Vec::new();
    if let Some(reason) = &change.reason {
        let cause = change.cause.as_ref().map(|cause| format!("; caused by {cause}"));
        lines.push(format!("{name}: {reason}{}", cause.unwrap_or_default()));
    }
    if !change.settles {
        lines.push(format!("{name}: the chain does not settle; see `podloom explain`"));
    }
    lines.extend(change.warnings.iter().map(|warning| format!("{name}: {warning}")));
    lines
}
