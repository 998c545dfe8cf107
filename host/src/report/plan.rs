//! A plan for people.

use super::explain::data::amounts;
use crate::cli::plan::{PlanVerdict, PlannedChange, Summary};
use crate::engine::fit;
use crate::support::text::{count, printable, table};

const HEADINGS: [&str; 5] =
    ["WORKLOAD", "RESTARTS", "ELIGIBLE NODES", "REQUESTS PER POD", "VERDICT"];

pub fn render(changes: &[PlannedChange], summary: &Summary) -> String {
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
    let moved = |old: String, new: String| if old == new { old } else { format!("{old} -> {new}") };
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
