//! A plan as one web page that loads nothing.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use ring::digest::{SHA256, digest};

use super::data::{PlanReport, PoolChange, ResourceUse};
use super::wording;
use crate::engine::assess::{PlanVerdict, PlannedChange};
use crate::support::text::{count, printable};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// From this share on, a bar is drawn as nearly full.
const NEARLY_FULL: f64 = 90.0;

fn tone(verdict: PlanVerdict) -> &'static str {
    match verdict {
        PlanVerdict::Fits => "good",
        _ if verdict.is_bad() => "bad",
        _ => "warn",
    }
}

/// Nothing but the page's own style and script may run.
fn content_policy() -> String {
    let [style, script] =
        [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes())));
    format!("default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'")
}

fn bar(resource: &str, moment: &str, load: ResourceUse) -> Markup {
    let percent = load.percent();
    let class = if percent >= Some(NEARLY_FULL) && moment == "after" { "full" } else { moment };
    html! {
        div.bar {
            svg viewBox="0 0 100 4" preserveAspectRatio="none" role="img" aria-label={ (resource) " " (moment) } {
                rect.track width="100" height="4" {}
                rect class=(class) width=(format!("{:.1}", percent.unwrap_or(0.0).min(100.0))) height="4" {}
            }
            span.percent { @if let Some(percent) = percent { (format!("{percent:.0}%")) } }
            span.amount { (load.describe(resource)) }
        }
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
        tr data-verdict=(wording::verdict_word(found.verdict)) {
            th scope="row" { span.kind { (printable(&change.kind)) " " } (printable(&change.namespace)) "/" (printable(&change.name)) }
            td {
                span class={ "tag " (tone(found.verdict)) } { (wording::verdict_word(found.verdict)) }
                @for caution in &found.cautions { " " span.tag.warn { (wording::caution_word(*caution)) } }
            }
            td { @for field in &change.changes { code { (printable(&field.to_string())) } } }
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
        html! {
            div.filters {
                input #search type="search" placeholder="Filter by name, field or finding" aria-label="Filter";
                select #verdict aria-label="Verdict" {
                    option value="" { "All verdicts" }
                    @for (verdict, rows) in verdicts {
                        option value=(wording::verdict_word(verdict)) { (wording::verdict_word(verdict)) " (" (rows) ")" }
                    }
                }
                output #shown { (count(self.workloads.len(), "row")) }
            }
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
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(content_policy());
                    title { "podloom plan: " (printable(&self.policies.join(", "))) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    p.muted { "podloom plan for " (printable(&self.policies.join(", "))) }
                    h1 class=(if finding.is_some() { "bad" } else { "good" }) {
                        (finding.as_deref().unwrap_or("Nothing would be stranded or blocked"))
                    }
                    p { (self.headline()) }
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
                    script { (PreEscaped(SCRIPT)) }
                }
            }
        };
        page.into_string() + "\n"
    }
}
