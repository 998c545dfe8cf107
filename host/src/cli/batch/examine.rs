//! Evaluates one object of the input.

use std::sync::Arc;

use serde_json::Value;

use super::setup::Batch;
use crate::engine::chain::nodes::{self, NodeContext};
use crate::engine::chain::{self, Outcome, Stop};
use crate::manifest::{Document, Located};
use crate::model::edit::Path;
use crate::model::journal::EditError;
use crate::model::pod::view;
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::{CallBudget, Failure};
use crate::support::error::{Problem, Result};
use crate::support::text::near_match;
use crate::workload::ownership::exemption;
use crate::workload::{Template, kinds, malformed, patterns};

/// One pod template, or one Node.
pub struct Part<'p> {
    pub before: Arc<Value>,
    /// Absent for a Node.
    pub template: Option<Template>,
    pub outcome: Outcome<'p>,
}

#[derive(Default)]
pub struct Examined<'p> {
    pub parts: Vec<Part<'p>>,
    pub left_alone: Option<String>,
    pub warnings: Vec<String>,
}

impl Part<'_> {
    pub fn path(&self) -> Path {
        self.template.as_ref().map(|template| template.path.clone()).unwrap_or_default()
    }
}

impl Examined<'_> {
    pub fn changes(&self) -> bool {
        self.parts
            .iter()
            .any(|part| part.outcome.edit_count() > 0 && *part.before != part.outcome.after)
    }

    pub fn apply(&self, object: &mut Value) {
        for part in &self.parts {
            if let Some(slot) = part.path().make(object) {
                view::write_back(slot, &part.before, &part.outcome.after);
            }
        }
    }
}

impl Batch {
    pub fn examine<'b>(&'b self, document: &Document, located: &Located) -> Result<Examined<'b>> {
        let workload = located.view();
        let place =
            |path: &Path| format!("{}: {workload}", document.place(&located.path.join(path)));
        let here = || place(&Path::default());
        let placed = |text: String| format!("{}: {text}", here());
        let mut examined = Examined { left_alone: exemption(workload), ..Default::default() };
        if examined.left_alone.is_some() {
            return Ok(examined);
        }
        let context =
            self.snapshot.context(workload, self.namespace.as_deref().unwrap_or("default"));
        let templates = workload
            .templates(self.policies.kinds(), &context)
            .map_err(|error| malformed(document, located, &error))?;
        match templates {
            Some(templates) => {
                let warning =
                    self.check_namespace(located).map_err(|problem| problem.at(here()))?;
                examined.warnings.extend(warning);
                examined
                    .parts
                    .extend(templates.into_iter().map(|template| self.pod_part(template)));
            }
            None if self.is_governed_node(located) => {
                examined.parts.push(self.node_part(located.object))
            }
            None => examined.warnings.extend(unknown_kind(located).map(placed)),
        }
        for part in &examined.parts {
            if let Some(stop) = &part.outcome.stop {
                let at = match stop {
                    Stop::Plugin {
                        failure: Failure::Edit(EditError::Malformed { path, .. }),
                        ..
                    } => place(&part.path().join(path)),
                    Stop::Undecidable(_) => {
                        format!("{}: namespace `{}`", here(), context.namespace.name)
                    }
                    _ => here(),
                };
                return Err(stop.problem().at(at));
            }
            examined.warnings.extend(part.outcome.warnings().map(placed));
            tracing::debug!(
                object = ?workload.to_string(),
                edits = part.outcome.edit_count(),
                "evaluated"
            );
        }
        Ok(examined)
    }

    fn pod_part(&self, template: Template) -> Part<'_> {
        let outcome =
            chain::evaluate(self.policies.of(PolicyKind::Pod), &template, CallBudget::Full);
        Part { before: template.view.clone(), template: Some(template), outcome }
    }

    fn is_governed_node(&self, located: &Located) -> bool {
        (located.api_version, located.kind) == ("v1", "Node")
            && self.policies.of(PolicyKind::Node).next().is_some()
    }

    fn node_part(&self, node: &Value) -> Part<'_> {
        let before = Arc::new(nodes::project(node));
        let context = NodeContext::of(node, &self.snapshot);
        let outcome =
            nodes::evaluate(&self.policies, before.clone(), context, CallBudget::Full).outcome;
        Part { before, template: None, outcome }
    }

    fn check_namespace(&self, located: &Located) -> Result<Option<String>> {
        let mut policies = self.policies.of(PolicyKind::Pod);
        let reader = policies.find(|policy| {
            policy.spec.r#match.reads_namespace() || policy.spec.exclude.reads_namespace()
        });
        let Some(policy) =
            reader.filter(|_| self.namespace.is_none() && located.view().namespace().is_none())
        else {
            return Ok(None);
        };
        let cause = format!("policy `{}` matches by namespace", policy.name);
        if self.require_namespace {
            return Err(Problem::input(format!("{cause}, and the object names none"))
                .hint("give it with -n"));
        }
        Ok(Some(format!(
            "{cause}; objects that name none are taken to be in `default`, unless -n gives another"
        )))
    }
}

fn unknown_kind(located: &Located) -> Option<String> {
    let found = patterns::lookalikes(located.object);
    let first = found.first()?;
    let (group, kind) = (kinds::group(located.api_version), located.kind);
    let advice = match near_match(kind, kinds::names()) {
        _ if kind.is_empty() => "it has no `kind`".to_owned(),
        Some(best) if matches!(group, "" | "apps" | "batch") => {
            format!("did you mean the kind `{best}`?")
        }
        _ => format!(
            "to edit it, add to the policy's spec.workloads: \
             {{group: {group}, kind: {kind}, templatePaths: {}}}",
            Value::from(found.clone())
        ),
    };
    Some(format!("left as it is, though {first} looks like a pod template; {advice}"))
}
