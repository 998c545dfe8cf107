//! A plan for a pull-request comment.

use super::data::{PlanReport, PoolChange};
use super::wording;
use crate::engine::assess::PlannedChange;
use crate::report::markdown::{ROOM_FOR_NOTES, ROOM_FOR_WORKLOADS, abridged, block, cell, code};
use crate::support::text::{clip, count};

const MAX_POOLS: usize = 12;

fn table_row(change: &PlannedChange) -> String {
    let fields = abridged(wording::changes(change).iter().map(|text| cell(text)).collect());
    let bold = if change.assessment.verdict.is_bad() { "**" } else { "" };
    format!(
        "| {} | {bold}{}{bold} | {} | {} | {} | {} | {} |\n",
        cell(&wording::name(change)),
        wording::verdict(change),
        fields.join("<br>"),
        wording::restarts(change),
        wording::nodes(change),
        wording::turn(change),
        wording::unchecked(change),
    )
}

fn remarks(change: &PlannedChange) -> String {
    let remarks = abridged(wording::remarks(change)).into_iter().map(|text| format!("  {text}"));
    let mut remarks = remarks.peekable();
    if remarks.peek().is_none() {
        String::new()
    } else {
        block([wording::name(change)].into_iter().chain(remarks))
    }
}

fn pool_row(pool: &PoolChange) -> Option<String> {
    let pairs = pool.before.resources().into_iter().zip(pool.after.resources());
    let loads: Vec<_> = pairs
        .map(|((name, before), (_, after))| {
            wording::arrow(before.describe(name), after.describe(name))
        })
        .collect();
    let nodes = wording::arrow(pool.before.nodes.to_string(), pool.after.nodes.to_string());
    let has_moved = loads.iter().any(|load| load.contains('→'));
    has_moved.then(|| {
        format!("| {} | {nodes} | {} |\n", cell(&clip(&pool.name, 100)), loads.join(" | "))
    })
}

impl PlanReport {
    pub fn to_markdown(&self) -> String {
        let finding = self
            .summary
            .finding()
            .unwrap_or_else(|| "nothing would be stranded or blocked".to_owned());
        let mut sections = vec![format!("### podloom plan: {finding}\n"), self.headline() + "\n"];
        sections.extend(
            self.what_if
                .iter()
                .map(|found| format!("The selector is {}.\n", code(&found.selector))),
        );
        sections.extend(Some(block(self.outlook())).filter(|lines| !lines.is_empty()));
        let (changes, mut table, mut details, mut shown) =
            (self.worst_first(), String::new(), String::new(), 0);
        for change in &changes {
            let (row, said) = (table_row(change), remarks(change));
            if table.len() + details.len() + row.len() + said.len() > ROOM_FOR_WORKLOADS {
                break;
            }
            (table, details, shown) = (table + &row, details + &said, shown + 1);
        }
        if shown > 0 {
            sections.push(format!("| Workload | Verdict | Change | Restarts | Nodes | Turn | Not checked |\n|---|---|---|---|---|---|---|\n{table}"));
        }
        if shown < changes.len() {
            let left = count(changes.len() - shown, "more row");
            sections.push(format!("There is no room for {left}, none of them worse. `podloom plan -o html` shows all.\n"));
        }
        sections.extend((!details.is_empty()).then(|| format!("#### Findings\n\n{details}")));
        let mut rows = self.pools.iter().filter_map(pool_row);
        let mut pools: String = rows.by_ref().take(MAX_POOLS).collect();
        if let left @ 1.. = rows.count() {
            pools += &format!("| and {left} more | | | | |\n");
        }
        if !pools.is_empty() {
            sections.push(format!("#### Pools whose load changes\n\n| Pool | Nodes | cpu | memory | pods |\n|---|---|---|---|---|\n{pools}"));
        }
        let warnings = self.warnings.iter().map(|text| format!("Warning: {text}"));
        let notes = block([self.basis()].into_iter().chain(self.gaps()).chain(warnings));
        sections.push(format!("#### Notes\n\n{}\n", clip(notes.trim_end(), ROOM_FOR_NOTES)));
        sections.join("\n")
    }
}
