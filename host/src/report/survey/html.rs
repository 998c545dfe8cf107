//! A survey as a web page.

use std::collections::{BTreeMap, HashMap};

use maud::{Markup, html};

use super::data::{NamedLoad, SharedCause, SurveyReport, name};
use crate::engine::inquiry::survey::{Check, Severity, SurveyFinding, Whereabouts};
use crate::report::page::{self, Filter, bar};
use crate::support::text::{count, printable};

/// An entry lists more workloads than this only when it is opened.
const MAX_OPEN: usize = 3;
/// A browser is slow with more rows. Those with findings come first.
const MAX_WORKLOADS: usize = 5000;
/// Beyond this many, pods are counted instead of drawn.
const MAX_DOTS: usize = 8;
const SOUND: &str = "no findings";

fn tone(severity: Severity) -> &'static str {
    if severity == Severity::Error { "bad" } else { "warn" }
}

fn tag(check: Check) -> Markup {
    html! { span class={ "tag " (tone(check.severity())) } { (check.name()) } }
}

fn entry_row(entry: &SharedCause) -> Markup {
    let item = |found: &&SurveyFinding| html! { li { (printable(&name(&found.workload))) " " span { (printable(&found.message)) } } };
    let (check, list) =
        (entry.check, html! { ul { @for found in &entry.findings { (item(found)) } } });
    html! {
        tr data-tags={ (check.name()) "," (check.severity()) } {
            td { (tag(check)) span.kind { (check.severity()) ", " (count(entry.findings.len(), "workload")) } }
            td {
                p { strong { (check.title()) ": " } (printable(entry.cause)) }
                p.muted { "Next step: " (printable(entry.next_step)) }
            }
            td {
                @if entry.findings.len() > MAX_OPEN {
                    details { summary { (count(entry.findings.len(), "workload")) ", such as " (printable(&name(&entry.findings[0].workload))) } (list) }
                } @else { (list) }
            }
        }
    }
}

fn load_table(id: &str, heading: &str, all: &[NamedLoad]) -> Markup {
    html! {
        div.scroll {
            table.loads id=(id) {
                thead { tr { @for heading in [heading, "Nodes", "cpu", "memory", "pods"] { th { (heading) } } } }
                tbody {
                    @for NamedLoad { name, load } in all {
                        tr {
                            th scope="row" { (printable(name)) }
                            td.number { (load.nodes) }
                            @for (resource, used) in load.resources() { td { (bar(resource, "after", used)) } }
                        }
                    }
                }
            }
        }
    }
}

fn pods(number: usize) -> Markup {
    html! {
        @if number > MAX_DOTS { span.pods { "●" } " × " (number) }
        @else if number > 0 { span.pods role="img" aria-label=(count(number, "pod")) { ("●".repeat(number)) } }
    }
}

impl SurveyReport {
    fn findings_table(&self) -> Markup {
        let entries = self.by_cause();
        let with =
            |test: &dyn Fn(Check) -> bool| entries.iter().filter(|entry| test(entry.check)).count();
        let severities = [("error", Severity::Error), ("warning", Severity::Warning)];
        let severities =
            severities.map(|(name, severity)| (name, with(&|check| check.severity() == severity)));
        let checks = Check::ALL.map(|one| (one.name(), with(&|check| check == one)));
        let choices = severities.into_iter().chain(checks).filter(|(_, rows)| *rows > 0).collect();
        html! {
            (Filter { table: "findings", by: "workload or cause", any: "All checks", choices }.controls())
            div.scroll {
                table #findings {
                    thead { tr { @for heading in ["Check", "Cause", "Workloads"] { th { (heading) } } } }
                    tbody { @for entry in &entries { (entry_row(entry)) } }
                }
            }
        }
    }

    fn replica_row(zones: &[&str], one: &Whereabouts, checks: &[Check]) -> Markup {
        let in_zone = |zone: &str| {
            one.zones.iter().find(|share| &*share.zone == zone).map_or(0, |share| share.pods)
        };
        let tags: Vec<_> = checks
            .iter()
            .map(|check| check.name())
            .chain(checks.is_empty().then_some(SOUND))
            .collect();
        let key = &one.workload;
        html! {
            tr data-tags=(tags.join(",")) {
                th scope="row" { span.kind { (printable(key.kind())) " " } (printable(key.namespace())) "/" (printable(key.name())) }
                td.number { (one.running) @if one.pending > 0 { span.bad { " + " (one.pending) " Pending" } } }
                td.number { (one.nodes) }
                @for zone in zones { td { (pods(in_zone(zone))) } }
                td { (printable(&one.pools.join(", "))) }
                td { @for check in checks { (tag(*check)) " " } }
            }
        }
    }

    fn replica_table(&self) -> Markup {
        let mut checks = HashMap::<_, Vec<_>>::new();
        self.findings
            .iter()
            .for_each(|found| checks.entry(&found.workload).or_default().push(found.check));
        let mut rows: Vec<_> = self
            .workloads
            .iter()
            .map(|one| (one, checks.get(&one.workload).map_or(&[][..], Vec::as_slice)))
            .collect();
        rows.sort_by_key(|(one, checks)| {
            (
                checks.is_empty(),
                checks.first().map(|check| check.severity()),
                one.workload.namespace(),
                one.workload.name(),
            )
        });
        rows.truncate(MAX_WORKLOADS);
        let mut tags = BTreeMap::<_, usize>::new();
        rows.iter()
            .flat_map(|(_, checks)| *checks)
            .for_each(|check| *tags.entry(*check).or_default() += 1);
        let sound = Some((SOUND, rows.iter().filter(|(_, checks)| checks.is_empty()).count()));
        let choices =
            tags.into_iter().map(|(check, rows)| (check.name(), rows)).chain(sound).collect();
        let zones: Vec<_> = self.zones.iter().map(|zone| zone.name.as_str()).collect();
        html! {
            (Filter { table: "replicas", by: "workload or pool", any: "All workloads", choices }.controls())
            div.scroll.tall {
                table #replicas {
                    thead { tr { @for heading in ["Workload", "Pods", "Nodes"].iter().chain(&zones).chain(&["Pools", "Findings"]) { th { (printable(heading)) } } } }
                    tbody { @for (one, checks) in &rows { (Self::replica_row(&zones, one, checks)) } }
                }
            }
            @if rows.len() < self.workloads.len() {
                p.muted { "These are the first " (rows.len()) " of " (self.workloads.len()) ". `podloom survey -o json` has all." }
            }
        }
    }

    pub fn to_html(&self) -> String {
        let summary = &self.summary;
        let title = self
            .namespace
            .iter()
            .fold("podloom survey".to_owned(), |title, only| format!("{title} of {only}"));
        let tiles = [
            (summary.errors, "errors", Some("bad").filter(|_| summary.errors > 0)),
            (summary.warnings, "warnings", Some("warn").filter(|_| summary.warnings > 0)),
            (summary.workloads, "workloads", None),
            (summary.pods, "pods", None),
            (summary.nodes, "nodes", None),
        ];
        let mood = self.findings.first().map_or("good", |found| tone(found.check.severity()));
        let body = html! {
            p.muted { (printable(&title)) }
            h1 class=(mood) { "The survey found " @if self.findings.is_empty() { "nothing wrong" } @else { (self.verdict()) } }
            div.tiles { @for (number, what, class) in tiles { div { strong class=[class] { (number) } (what) } } }
            @for text in self.warnings.iter().chain(&self.notes()) { p.warning { (printable(text)) } }
            @if !self.findings.is_empty() { h2 { "Findings" } (self.findings_table()) }
            @if !self.pools.is_empty() {
                h2 { "Load" }
                p.muted { "The share of each pool and each zone that pods request." }
                (load_table("pool-loads", "Pool", &self.pools))
                @if !self.zones.is_empty() { (load_table("zone-loads", "Zone", &self.zones)) }
            }
            h2 { "Where the replicas are" }
            (self.replica_table())
            p.muted { (self.headline()) }
        };
        page::render(&title, body)
    }
}
