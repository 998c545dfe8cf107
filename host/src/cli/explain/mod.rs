//! `podloom explain`. The types here are its JSON output, so they may only gain fields.

mod text;

use serde::Serialize;
use serde_json::{Value, json};

use super::args::{Input, Report};
use super::batch::{Batch, Part};
use super::console::{self, Problems};
use crate::catalog::Catalog;
use crate::chain::{self, Outcome, Step, Template, Workload};
use crate::model::edit::{Change, Path};
use crate::model::footprint::{self, Footprint};
use crate::model::read;
use crate::model::types::{Amounts, Resources};
use crate::policy::API_VERSION;
use crate::sandbox::World;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    file: String,
    line: usize,
    kind: String,
    namespace: Option<String>,
    name: String,
    left_alone: Option<String>,
    templates: Vec<TemplateReport>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TemplateReport {
    /// Empty for a Pod or a Node.
    path: String,
    edits: Vec<FieldReport>,
    /// Values that a plugin wanted and did not get, because the field had one. `old` stays.
    kept: Vec<FieldReport>,
    conflicts: Vec<Conflict>,
    unmatched: Vec<Unmatched>,
    notes: Vec<Remark>,
    warnings: Vec<Remark>,
    settles: bool,
    footprint: Option<FootprintChange>,
}

#[derive(Clone, Serialize)]
struct Author {
    policy: String,
    plugin: String,
    audit: bool,
}

#[derive(Serialize)]
struct FieldReport {
    field: String,
    /// `set`, `remove`, `add` or `keep`.
    action: &'static str,
    old: Option<Value>,
    new: Option<Value>,
    reason: String,
    #[serde(flatten)]
    author: Author,
}

#[derive(Serialize)]
struct Conflict {
    field: String,
    winner: Author,
    loser: Author,
}

#[derive(Serialize)]
struct Unmatched {
    policy: String,
    reason: String,
}

#[derive(Serialize)]
struct Remark {
    text: String,
    #[serde(flatten)]
    author: Author,
}

#[derive(Serialize)]
pub struct FootprintChange {
    /// Absent where the object does not say, as for a DaemonSet.
    pub replicas: Option<u64>,
    pub before: Size,
    pub after: Size,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Size {
    /// Effective requests and limits, with the runtime class's overhead where that is known.
    pub per_pod: Resources,
    pub total: Option<Resources>,
    qos_class: &'static str,
}

impl Size {
    pub fn of(template: &Template, replicas: Option<u64>) -> Option<Self> {
        let footprint = Footprint::of(&template.view).ok()?;
        let cluster = &template.around.cluster;
        let footprint =
            if cluster.drops_pod_resources { footprint.without_pod_level() } else { footprint };
        let class = template.view["spec"]["runtimeClassName"]
            .as_str()
            .and_then(|name| cluster.runtime_classes.get(name));
        let stated = || read::at(&template.view, &["spec", "overhead"]).unwrap_or_default();
        let mut overhead: Amounts = class.map_or_else(stated, |class| class.overhead.clone());
        let mut per_pod = footprint.effective();
        footprint::add(&mut per_pod.requests, &overhead);
        overhead.retain(|name, _| per_pod.limits.contains_key(name));
        footprint::add(&mut per_pod.limits, &overhead);
        let total = replicas.map(|replicas| {
            let times = |side: &Amounts| {
                side.iter().map(|(name, amount)| (name.clone(), *amount * replicas)).collect()
            };
            Resources { requests: times(&per_pod.requests), limits: times(&per_pod.limits) }
        });
        Some(Self { per_pod, total, qos_class: footprint.qos_class() })
    }
}

pub fn amounts(side: &Amounts) -> String {
    let parts: Vec<_> = side.iter().map(|(name, amount)| format!("{name}={amount}")).collect();
    if parts.is_empty() { "none".to_owned() } else { parts.join(",") }
}

fn author(step: &Step) -> Author {
    Author {
        policy: step.policy.name.clone(),
        plugin: step.plugin.to_owned(),
        audit: step.policy.audits(),
    }
}

/// Whether a step left `value` in the field, or wrote anything below it.
fn wrote(step: &Step, path: &Path, value: Option<&Value>) -> bool {
    step.entries.edits.iter().any(|edit| {
        if edit.path == *path {
            edit.change.written() == value
                && (value.is_some() || matches!(edit.change, Change::Set { .. }))
        } else {
            edit.path.0.starts_with(&path.0) && edit.change.written().is_some()
        }
    })
}

/// Fields on which a later mutator undid an earlier one's edit, or gave way to it.
fn conflicts(outcome: &Outcome, at: &Path) -> Vec<Conflict> {
    let steps: Vec<_> = outcome.enforced().collect();
    let mut found = Vec::new();
    for (index, later) in steps.iter().enumerate() {
        let overriding =
            later.entries.edits.iter().filter(|edit| !matches!(edit.change, Change::Add(_)));
        let overriding = overriding.map(|edit| (&edit.path, edit.change.old(), true));
        let yielding =
            later.entries.yielded.iter().map(|yielded| (&yielded.path, Some(&yielded.kept), false));
        for (path, met, later_wins) in overriding.chain(yielding) {
            if let Some(earlier) = steps[..index].iter().rfind(|step| wrote(step, path, met)) {
                let (winner, loser) = if later_wins { (later, earlier) } else { (earlier, later) };
                found.push(Conflict {
                    field: at.join(path).to_string(),
                    winner: author(winner),
                    loser: author(loser),
                });
            }
        }
    }
    found
}

fn report(batch: &Batch, workload: Workload, part: &Part) -> TemplateReport {
    let at = part.path();
    let outcome = &part.outcome;
    let mut edits = Vec::new();
    let mut kept = Vec::new();
    let mut notes = Vec::new();
    let mut warnings = Vec::new();
    for step in &outcome.steps {
        let field =
            |path: &Path, action, old: Option<&Value>, new: Option<&Value>, reason: &str| {
                FieldReport {
                    field: at.join(path).to_string(),
                    action,
                    old: old.cloned(),
                    new: new.cloned(),
                    reason: reason.to_owned(),
                    author: author(step),
                }
            };
        edits.extend(step.entries.edits.iter().map(|edit| {
            let action = match edit.change {
                Change::Add(_) => "add",
                Change::Set { new: Some(_), .. } => "set",
                _ => "remove",
            };
            field(&edit.path, action, edit.change.old(), edit.change.written(), &edit.reason)
        }));
        kept.extend(step.entries.yielded.iter().map(|yielded| {
            let reason = "the field has a value";
            field(&yielded.path, "keep", Some(&yielded.kept), yielded.wanted.as_ref(), reason)
        }));
        let remark = |text: &String| Remark { text: text.clone(), author: author(step) };
        notes.extend(step.entries.notes.iter().map(remark));
        warnings.extend(step.entries.warnings.iter().map(remark));
        warnings.extend(
            step.failure.iter().map(|failure| remark(&format!("no edit counts: it {failure}"))),
        );
    }
    let unmatched = outcome.passed_over.iter();
    let footprint = part.template.as_ref().and_then(|template| {
        let replicas = workload.replicas(&at);
        let after = Size::of(&template.with_view(outcome.after.clone()), replicas)?;
        Some(FootprintChange { replicas, before: Size::of(template, replicas)?, after })
    });
    TemplateReport {
        path: at.to_string(),
        edits,
        kept,
        conflicts: conflicts(outcome, &at),
        unmatched: unmatched
            .map(|(policy, why)| Unmatched { policy: policy.name.clone(), reason: why.to_string() })
            .collect(),
        notes,
        warnings,
        settles: part.template.iter().all(|template| {
            chain::settles(batch.policies.of(World::Pod), template, &outcome.after)
        }),
        footprint,
    }
}

pub fn run(input: &Input, output: Report, catalog: &Catalog) -> Result<(), Problems> {
    let (batch, sources) = input.open(catalog)?;
    let explanations = batch.objects(&sources, |document, located, examined, _| {
        let workload = located.workload();
        (examined.left_alone.is_some() || !examined.parts.is_empty()).then(|| Explanation {
            file: document.file().to_owned(),
            line: document.line(&located.path),
            kind: workload.kind.to_owned(),
            namespace: workload.namespace().map(str::to_owned),
            name: workload.name().to_owned(),
            left_alone: examined.left_alone.clone(),
            templates: examined.parts.iter().map(|part| report(&batch, workload, part)).collect(),
        })
    })?;
    let explanations: Vec<_> = explanations.into_iter().flatten().collect();
    Ok(match output {
        Report::Json => console::json(
            &json!({"apiVersion": API_VERSION, "kind": "Explanation", "workloads": explanations}),
        ),
        Report::Text if explanations.is_empty() => {
            console::data("there is no workload in the input\n")
        }
        Report::Text => {
            console::data(explanations.iter().map(text::render).collect::<Vec<_>>().join("\n"))
        }
    }?)
}
