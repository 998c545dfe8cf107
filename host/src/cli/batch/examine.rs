//! Evaluates one object of the input.

use std::sync::Arc;

use serde_json::Value;

use super::setup::Batch;
use super::unreached::Unreached;
use crate::cli::console::Diagnostic;
use crate::cli::remarks::Remarks;
use crate::engine::chain::nodes::{self, NodeContext};
use crate::engine::chain::{self, Outcome, Stop};
use crate::manifest::{Document, Located, Role};
use crate::model::edit::Path;
use crate::model::journal::EditError;
use crate::model::pod::view;
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::{CallBudget, Failure};
use crate::support::error::{Problem, Result};
use crate::workload::ownership::exemption;
use crate::workload::{EvalContext, ObjectView, Template, kinds, malformed};

/// An evaluation copies its view several times. No real workload comes near this.
const MAX_VIEW_VALUES: usize = 200_000;

fn count_values(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count_values).sum(),
        Value::Object(map) => map.values().map(count_values).sum(),
        _ => 0,
    }
}

fn place(document: &Document, located: &Located, path: &Path) -> String {
    format!("{}: {}", document.place(&located.path.join(path)), located.view())
}

fn stop_problem(document: &Document, located: &Located, part: &Part) -> Option<Problem> {
    let place = |path: &Path| place(document, located, path);
    let stop = part.outcome.stop.as_ref()?;
    let at = match stop {
        Stop::Plugin { failure: Failure::Edit(EditError::Malformed { path, .. }, _), .. } => {
            place(&part.template.as_ref().map_or(path.clone(), |of| of.locate(path)))
        }
        Stop::Undecidable(_) => {
            let namespace = part.template.as_ref().map(|of| &*of.context.namespace.name);
            format!("{}: namespace `{}`", place(&Path::default()), namespace.unwrap_or_default())
        }
        _ => place(&Path::default()),
    };
    Some(stop.problem().at(at))
}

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
    pub remarks: Remarks,
    /// Why the first chain that stopped did so, at the object's line.
    pub problem: Option<Problem>,
}

impl Examined<'_> {
    pub fn changes(&self) -> bool {
        self.parts
            .iter()
            .any(|part| part.outcome.edit_count() > 0 && *part.before != part.outcome.after)
    }

    pub fn apply(&self, object: &mut Value) {
        for part in &self.parts {
            match &part.template {
                Some(template) => template.write_back(object, &part.outcome.after),
                None => view::write_back(object, &part.before, &part.outcome.after),
            }
        }
    }
}

impl Batch {
    /// As [`Self::examine`], but a chain that stopped is no error: `problem` says why.
    pub fn evaluate<'b>(&'b self, document: &Document, located: &Located) -> Result<Examined<'b>> {
        let workload = located.view();
        let here = || place(document, located, &Path::default());
        let placed = |text: String| Diagnostic { place: Some(here()), text };
        let role = &document.source().role;
        let exempt =
            document.source().exemption().map(str::to_owned).or_else(|| exemption(workload));
        let mut examined = Examined { left_alone: exempt, ..Default::default() };
        if examined.left_alone.is_some() {
            return Ok(examined);
        }
        let context =
            self.snapshot.context(workload, self.namespace.as_deref().unwrap_or("default"));
        let templates = self
            .templates(workload, &context, role)
            .map_err(|error| malformed(document, located, &error))?;
        // What a kustomization lists as a resource is a whole one, which its patches may complete.
        let may_be_partial = !templates.is_empty() && !matches!(role, Role::Resource(_));
        if let Some(why) = may_be_partial.then(|| workload.why_partial()).flatten() {
            let why = format!("it seems to be a patch, since {why}");
            examined.remarks.notes.push(placed(format!("left alone: {why}")));
            examined.left_alone = Some(why);
        } else if !templates.is_empty() {
            let warning = self.check_namespace(located).map_err(|problem| problem.at(here()))?;
            examined.remarks.warnings.extend(warning.map(Diagnostic::from));
            examined.remarks.warnings.extend(self.check_owner(&context).map(placed));
            examined.remarks.unreached.extend(Unreached::beside(&templates, workload, here));
            examined.parts.extend(templates.into_iter().map(|template| self.pod_part(template)));
        } else if self.is_governed_node(located) {
            examined.parts.push(self.node_part(located.object))
        } else if let Some((kind, name)) = workload.workload_ref() {
            let why = format!("its pods have the template of {kind} `{name}`");
            if !self.references.has_target_of(workload) {
                let warning =
                    format!("{why}, which is not in the input; give podloom that one too");
                examined.remarks.warnings.push(placed(warning));
            }
            examined.left_alone = Some(why);
        } else if self.policies.of(PolicyKind::Pod).next().is_some() {
            examined.remarks.unreached.extend(Unreached::whole(workload, here));
        }
        examined.problem =
            examined.parts.iter().find_map(|part| stop_problem(document, located, part));
        for part in examined.parts.iter().filter(|part| part.outcome.stop.is_none()) {
            examined.remarks.warnings.extend(part.outcome.warnings().map(placed));
            tracing::debug!(
                object = ?workload.to_string(),
                edits = part.outcome.edit_count(),
                "evaluated"
            );
        }
        Ok(examined)
    }

    /// Runs the policies over one object. A denial or a plugin's failure is an error at the object's line.
    pub fn examine<'b>(&'b self, document: &Document, located: &Located) -> Result<Examined<'b>> {
        let mut examined = self.evaluate(document, located)?;
        examined.problem.take().map_or(Ok(examined), Err)
    }

    fn templates(
        &self,
        workload: ObjectView,
        context: &EvalContext,
        role: &Role,
    ) -> Result<Vec<Template>, EditError> {
        let kinds = self.policies.kinds();
        let mut templates = workload.templates(kinds, context)?.unwrap_or_default();
        templates.extend(workload.pod_specs(kinds, context)?);
        if templates.iter().map(|template| count_values(&template.view)).sum::<usize>()
            > MAX_VIEW_VALUES
        {
            let what = "values in the scheduling fields, labels and annotations of one object";
            return Err(EditError::OverCap(format!("{MAX_VIEW_VALUES} {what}")));
        }
        for template in &mut templates {
            if self.references.lends_template(workload) {
                template.also_counts_as = Some("Rollout");
            }
            if let Role::Resource(patches) = role {
                let rules = patches
                    .iter()
                    .flat_map(|patch| patch.field_rules(workload.kind, workload.name()));
                template.restrict(&rules.collect::<Vec<_>>());
            }
        }
        Ok(templates)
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

    /// The operator would read the owner's labels, so a Pod that comes alone may get other edits here.
    fn check_owner(&self, context: &EvalContext) -> Option<String> {
        let owner = context.owners.last()?;
        let is_missed = self.policies.kinds().reads.workload_metadata
            && context.owner_metadata.is_none()
            && kinds::known(&owner.api_version, &owner.kind).is_some();
        is_missed.then(|| {
            format!(
                "the policies read the metadata of its owner, {} `{}`, and got its own instead; \
                 give the owner with --context",
                owner.kind, owner.name
            )
        })
    }

    fn check_namespace(&self, located: &Located) -> Result<Option<String>> {
        let mut policies = self.policies.of(PolicyKind::Pod);
        let reader = policies.find(|policy| policy.reads_namespace());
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
