//! A plan for a pull-request comment.

use super::data::{PlanReport, PoolChange};
use super::wording;
use crate::engine::assess::PlannedChange;
use crate::support::text::{clip, count, printable};

/// GitHub takes 65,536 characters. These two leave room for the rest, and for a line of the caller's own.
const ROOM_FOR_WORKLOADS: usize = 48_000;
const ROOM_FOR_NOTES: usize = 3_000;
const MAX_POOLS: usize = 12;
const MAX_PER_ROW: usize = 8;

/// Only in a code span is a user's text safe from becoming a link, a mention or markup.
fn code(text: &str) -> String {
    let text = clip(&printable(text), 600).into_owned();
    let fence = "`".repeat(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let gap = if text.contains('`') { " " } else { "" };
    format!("{fence}{gap}{text}{gap}{fence}")
}

/// A table would end the cell at a bar, even inside a code span. A backslash before one must not undo its escape.
fn cell(text: &str) -> String {
    code(&text.replace("\\|", "\\ |")).replace('|', "\\|")
}

/// The first few, and a last entry that counts the rest.
fn abridged(mut all: Vec<String>) -> Vec<String> {
    let left = all.split_off(MAX_PER_ROW.min(all.len())).len();
    all.extend((left > 0).then(|| format!("and {left} more")));
    all
}

fn table_row(change: &PlannedChange) -> String {
    let fields = abridged(change.changes.iter().map(|field| cell(&field.to_string())).collect());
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

/// Lines for an indented code block, which nothing in them can end.
fn block(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("    {}\n", clip(&printable(&line), 600))).collect()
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
