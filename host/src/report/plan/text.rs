//! A plan for a terminal.

use super::data::PlanReport;
use super::wording;
use crate::engine::assess::PlannedChange;
use crate::report::format::printable_lines;
use crate::support::text::table;

/// The changes are last, since they are the widest.
const HEADINGS: [&str; 6] = ["WORKLOAD", "VERDICT", "RESTARTS", "NODES", "NOT CHECKED", "CHANGE"];

/// A line for each field that changes.
fn rows(change: &PlannedChange) -> impl Iterator<Item = [String; 6]> {
    let mut fields = change.changes.iter().map(ToString::to_string);
    let cells =
        [wording::name, wording::verdict, wording::restarts, wording::nodes, wording::unchecked];
    let first = std::array::from_fn(|column| match cells.get(column) {
        Some(cell) => cell(change),
        None => fields.next().unwrap_or_default(),
    });
    let further = fields.map(|field| {
        let mut row = <[String; 6]>::default();
        row[5] = field;
        row
    });
    [first].into_iter().chain(further)
}

impl PlanReport {
    pub fn to_text(&self) -> String {
        let changes = self.worst_first();
        let mut sections = Vec::new();
        if !changes.is_empty() {
            let all: Vec<_> = [HEADINGS.map(str::to_owned)]
                .into_iter()
                .chain(changes.iter().flat_map(|change| rows(change)))
                .collect();
            sections.push(
                match changes.iter().all(|change| change.assessment.unchecked.is_empty()) {
                    true => table(&Vec::from_iter(
                        all.into_iter().map(|[a, b, c, d, _, e]| [a, b, c, d, e]),
                    )),
                    false => table(&all),
                },
            );
        }
        let remarks =
            changes.iter().flat_map(|change| {
                let name = wording::name(change);
                let remarks = wording::remarks(change).into_iter().enumerate();
                remarks.map(move |(place, text)| {
                    if place == 0 { format!("{name}: {text}") } else { format!("  {text}") }
                })
            });
        sections.push(printable_lines(remarks));
        sections
            .push(printable_lines([self.headline(), self.basis()].into_iter().chain(self.gaps())));
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }
}
