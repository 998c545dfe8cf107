//! A plan for a terminal.

use super::data::PlanReport;
use super::wording;
use crate::engine::assess::PlannedChange;
use crate::report::format::printable_lines;
use crate::support::text::table;

/// The changes are last, since they are the widest.
const HEADINGS: [&str; 7] =
    ["WORKLOAD", "VERDICT", "RESTARTS", "NODES", "TURN", "NOT CHECKED", "CHANGE"];
/// These are left out where no row has anything in them.
const OPTIONAL: [&str; 2] = ["TURN", "NOT CHECKED"];

/// A line for each field that changes.
fn rows(change: &PlannedChange) -> impl Iterator<Item = [String; 7]> {
    let mut fields = wording::changes(change).into_iter();
    let cells = [
        wording::name,
        wording::verdict,
        wording::restarts,
        wording::nodes,
        wording::turn,
        wording::unchecked,
    ];
    let first = std::array::from_fn(|column| match cells.get(column) {
        Some(cell) => cell(change),
        None => fields.next().unwrap_or_default(),
    });
    let further = fields.map(|field| {
        let mut row = <[String; 7]>::default();
        row[6] = field;
        row
    });
    [first].into_iter().chain(further)
}

fn workload_table(changes: &[&PlannedChange]) -> String {
    let body: Vec<_> = changes.iter().flat_map(|change| rows(change)).collect();
    let is_shown: [bool; 7] = std::array::from_fn(|column| {
        !OPTIONAL.contains(&HEADINGS[column]) || body.iter().any(|row| !row[column].is_empty())
    });
    let shown = |row: [String; 7]| -> Vec<_> {
        row.into_iter()
            .zip(is_shown)
            .filter_map(|(cell, is_shown)| is_shown.then_some(cell))
            .collect()
    };
    table(&[HEADINGS.map(str::to_owned)].into_iter().chain(body).map(shown).collect::<Vec<_>>())
}

impl PlanReport {
    pub fn to_text(&self) -> String {
        let changes = self.worst_first();
        let mut sections = Vec::from_iter((!changes.is_empty()).then(|| workload_table(&changes)));
        let remarks =
            changes.iter().flat_map(|change| {
                let name = wording::name(change);
                let remarks = wording::remarks(change).into_iter().enumerate();
                remarks.map(move |(place, text)| {
                    if place == 0 { format!("{name}: {text}") } else { format!("  {text}") }
                })
            });
        sections.push(printable_lines(remarks));
        let closing = [vec![self.headline()], self.outlook(), vec![self.basis()], self.gaps()];
        sections.push(printable_lines(closing.concat()));
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }
}
