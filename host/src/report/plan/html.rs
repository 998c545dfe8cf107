//! A plan as one web page that loads nothing.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::data::{PlanReport, PoolChange};
use super::wording;
use crate::engine::assess::{PlanVerdict, PlannedChange};
use crate::report::page::{self, Filter, bar};
use crate::support::text::printable;

fn tone(verdict: PlanVerdict) -> &'static str {
    match verdict {
        PlanVerdict::Fits => "good",
        _ if verdict.is_bad() => "bad",
        _ => "warn",
    }
}

fn pool_row(pool: &PoolChange) -> Markup {
    html! {
        tr {
            th scope="row" { (printable(&pool.name)) }
            td.number { (wording::arrow(pool.before.nodes.to_string(), pool.after.nodes.to_string())) }
            @for ((name, before), (_, after)) in pool.before.resources().into_iter().zip(pool.after.resources()) {
                td { (bar(name, "before", before)) (bar(name, "after", after)) }
            }
        }
    }
}

fn workload_row(change: &PlannedChange) -> Markup {
    let found = &change.assessment;
    html! {
        tr data-tags=(wording::verdict_word(found.verdict)) {
            th scope="row" { span.kind { (printable(&change.kind)) " " } (printable(&change.namespace)) "/" (printable(&change.name)) }
            td {
                span class={ "tag " (tone(found.verdict)) } { (wording::verdict_word(found.verdict)) }
                @for caution in &found.cautions { " " span.tag.warn { (wording::caution_word(*caution)) } }
            }
            td { @for text in wording::changes(change) { code { (printable(&text)) } } }
            td.number { (wording::restarts(change)) }
            td.number { (wording::nodes(change)) }
            td { (wording::turn(change)) }
            td {
                @for remark in wording::remarks(change) { p { (printable(&remark)) } }
                @for gap in &found.unchecked { p.muted { "not checked: " (printable(&gap.to_string())) } }
            }
        }
    }
}

impl PlanReport {
    fn workload_table(&self) -> Markup {
        let mut verdicts = BTreeMap::<_, usize>::new();
        self.workloads
            .iter()
            .for_each(|change| *verdicts.entry(change.assessment.verdict).or_default() += 1);
        let choices =
            verdicts.into_iter().map(|(verdict, rows)| (wording::verdict_word(verdict), rows));
        let filter = Filter {
            table: "workloads",
            by: "name, field or finding",
            any: "All verdicts",
            choices: choices.collect(),
        };
        html! {
            (filter.controls())
            div.scroll {
                table #workloads {
                    thead { tr { @for heading in ["Workload", "Verdict", "Change", "Restarts", "Nodes", "Turn", "Findings"] { th { (heading) } } } }
                    tbody { @for change in self.worst_first() { (workload_row(change)) } }
                }
            }
        }
    }

    pub fn to_html(&self) -> String {
        let finding = self.summary.finding();
        let of_nodes = self.what_if.iter().zip(self.what_if_subject());
        let of_nodes = of_nodes
            .map(|(found, subject)| format!("{} ({})", subject.to_lowercase(), found.selector));
        let subject = self.policies.iter().cloned().chain(of_nodes).collect::<Vec<_>>().join(", ");
        let body = html! {
            p.muted { "podloom plan for " (printable(&subject)) }
            h1 class=(if finding.is_some() { "bad" } else { "good" }) {
                (finding.as_deref().unwrap_or("Nothing would be stranded or blocked"))
            }
            p { (self.headline()) }
            @for line in self.outlook() { p { strong { (printable(&line)) } } }
            @for warning in &self.warnings { p.warning { (printable(warning)) } }
            h2 { "Pools" }
            p.muted {
                "The share that pods request, " span.key.before {} "before and " span.key.after {} "after. "
                "A workload that is stranded, blocked or held counts where it runs now."
            }
            div.scroll {
                table #pools {
                    thead { tr { @for heading in ["Pool", "Nodes", "cpu", "memory", "pods"] { th { (heading) } } } }
                    tbody { @for pool in &self.pools { (pool_row(pool)) } }
                }
            }
            h2 { "Workloads" }
            (self.workload_table())
            p.muted { (printable(&self.basis())) " No plan checks " (self.not_checked) "." }
        };
        page::render(&format!("podloom plan: {subject}"), body)
    }
}
