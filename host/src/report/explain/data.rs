//! An explanation as data.

use serde::Serialize;
use serde_json::Value;

use crate::engine::assess::FootprintChange;
use crate::engine::chain::{self, Outcome, PluginCall};
use crate::model::edit::{Change, Path};
use crate::plugin::PolicyKind;
use crate::policy::{Evaluation, PolicySet};
use crate::workload::{ObjectView, Template};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub file: String,
    pub line: usize,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub left_alone: Option<String>,
    pub templates: Vec<TemplateReport>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TemplateReport {
    /// Empty for a Pod or a Node.
    pub path: String,
    pub edits: Vec<FieldReport>,
    /// Values that a plugin wanted and did not get, because the field had one. `old` stays.
    pub kept: Vec<FieldReport>,
    pub conflicts: Vec<Conflict>,
    pub unmatched: Vec<Unmatched>,
    /// Each one that was evaluated, in order.
    pub expressions: Vec<ExpressionReport>,
    pub notes: Vec<Remark>,
    pub warnings: Vec<Remark>,
    /// Why the chain stopped. None of the edits before that count then.
    pub refused: Option<String>,
    pub settles: bool,
    pub footprint: Option<FootprintChange>,
}

#[derive(Clone, Serialize)]
pub struct Author {
    pub policy: String,
    pub plugin: String,
    pub audit: bool,
}

#[derive(Serialize)]
pub struct FieldReport {
    pub field: String,
    /// `set`, `remove`, `add` or `keep`.
    pub action: &'static str,
    pub old: Option<Value>,
    pub new: Option<Value>,
    pub reason: String,
    #[serde(flatten)]
    pub author: Author,
}

#[derive(Serialize)]
pub struct Conflict {
    pub field: String,
    pub winner: Author,
    pub loser: Author,
}

#[derive(Serialize)]
pub struct Unmatched {
    pub policy: String,
    pub reason: String,
}

#[derive(Serialize)]
pub struct ExpressionReport {
    pub policy: String,
    /// Its place below the policy's `spec`.
    pub field: String,
    pub expression: String,
    pub value: Value,
}

#[derive(Serialize)]
pub struct Remark {
    pub text: String,
    #[serde(flatten)]
    pub author: Author,
}

fn author(step: &PluginCall) -> Author {
    Author {
        policy: step.policy.name.clone(),
        plugin: step.plugin.to_owned(),
        audit: step.policy.audits(),
    }
}

/// Whether a step left `value` in the field, or wrote anything below it.
fn wrote(step: &PluginCall, path: &Path, value: Option<&Value>) -> bool {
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
fn conflicts(outcome: &Outcome, locate: impl Fn(&Path) -> String) -> Vec<Conflict> {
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
                    field: locate(path),
                    winner: author(winner),
                    loser: author(loser),
                });
            }
        }
    }
    found
}

/// `template` is absent for a Node.
pub fn report(
    policies: &PolicySet,
    workload: ObjectView,
    template: Option<&Template>,
    outcome: &Outcome,
) -> TemplateReport {
    let at = template.map(|template| template.path.clone()).unwrap_or_default();
    let locate = |path: &Path| template.map_or(path.clone(), |of| of.locate(path)).to_string();
    let mut edits = Vec::new();
    let mut kept = Vec::new();
    let mut notes = Vec::new();
    let mut warnings = Vec::new();
    let refused = outcome.stop.as_ref().map(|stop| stop.problem().message);
    for step in &outcome.steps {
        let field =
            |path: &Path, action, old: Option<&Value>, new: Option<&Value>, reason: &str| {
                FieldReport {
                    field: locate(path),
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
        let skipped = step.failure.iter().filter(|_| !outcome.stopped_at(step));
        warnings.extend(skipped.map(|failure| remark(&format!("no edit counts: it {failure}"))));
    }
    let unmatched = outcome.passed_over.iter();
    let edited = template.filter(|_| refused.is_none());
    let footprint = edited.filter(|template| !template.is_bare()).and_then(|template| {
        FootprintChange::of(
            template,
            &template.with_view(outcome.after.clone()),
            workload.replicas(&at),
        )
    });
    TemplateReport {
        path: at.to_string(),
        edits,
        kept,
        conflicts: conflicts(outcome, locate),
        unmatched: unmatched
            .map(|(policy, why)| Unmatched { policy: policy.name.clone(), reason: why.to_string() })
            .collect(),
        expressions: (outcome.evaluations.iter())
            .map(|Evaluation { of, value }| ExpressionReport {
                policy: of.policy.clone(),
                field: of.place.clone(),
                expression: of.expression.source.clone(),
                value: value.clone(),
            })
            .collect(),
        notes,
        warnings,
        refused,
        settles: edited
            .iter()
            .all(|template| chain::settles(policies.of(PolicyKind::Pod), template, &outcome.after)),
        footprint,
    }
}
