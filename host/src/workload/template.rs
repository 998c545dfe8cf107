//! The pod templates in an object, each with its context.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::fact_ledger::FactLedger;
use super::kinds::{self, ExtraReads, KindRegistry, TemplatePath};
use super::knative;
use super::object::ObjectView;
use super::ownership::is_built_in;
use super::patterns::MAX_PLACES;
use super::pod_spec::PodSpec;
use crate::model::edit::Path;
use crate::model::journal::{EditError, FieldRule};
use crate::model::pod::details::{PodDetails, WorkloadMetadata};
use crate::model::pod::earlier::EarlierAmounts;
use crate::model::pod::facts::{FactSource, ScaleTarget};
use crate::model::pod::{ClusterFacts, PodContext, view};
use crate::model::read::{self, Read};
use crate::model::types::{self, LabelSelector, Labels, Namespace, Owner};

/// What the caller knows beyond the object.
#[derive(Clone, Default)]
pub struct EvalContext {
    pub namespace: Arc<Namespace>,
    pub cluster: Arc<ClusterFacts>,
    /// The object's controllers, nearest first.
    pub owners: Vec<Owner>,
    /// That of the highest of them that can be read. Where none can, the object's own stands for it.
    pub owner_metadata: Option<Arc<WorkloadMetadata>>,
    pub facts: Option<Arc<dyn FactSource>>,
}

#[derive(Clone)]
pub struct Template {
    /// Where it is in its object. Empty for a Pod.
    pub path: Path,
    pub view: Arc<Value>,
    pub context: Arc<PodContext>,
    /// A second kind that it counts as, for a policy that names this kind.
    pub also_counts_as: Option<&'static str>,
    /// Present where the answers that policies get about it are noted, or come from its record.
    pub ledger: Option<Arc<FactLedger>>,
    /// Present where a policy has given its containers amounts before.
    pub earlier: Option<Arc<EarlierAmounts>>,
    form: Form,
}

#[derive(Clone)]
enum Form {
    Whole {
        /// For a custom kind, the policies that name this template.
        declared_by: Option<Vec<String>>,
        field_rules: Arc<[FieldRule]>,
    },
    /// A bare pod spec, with the rules for each policy that names it.
    Bare(BTreeMap<String, Arc<[FieldRule]>>),
}

impl Template {
    /// One that is in no object.
    pub fn of_view(view: Value, context: PodContext) -> Self {
        Self {
            path: Path::default(),
            view: view.into(),
            context: context.into(),
            also_counts_as: None,
            ledger: None,
            earlier: None,
            form: Form::Whole { declared_by: None, field_rules: Arc::default() },
        }
    }

    /// What limits this policy's edits here. `None` if it does not name the template.
    pub fn field_rules(&self, policy: &str) -> Option<Arc<[FieldRule]>> {
        match &self.form {
            Form::Whole { declared_by: Some(names), .. }
                if !names.iter().any(|name| name == policy) =>
            {
                None
            }
            Form::Whole { field_rules, .. } => Some(field_rules.clone()),
            Form::Bare(by_policy) => by_policy.get(policy).cloned(),
        }
    }

    /// Adds rules to its own.
    pub fn restrict(&mut self, more: &[FieldRule]) {
        let extend = |rules: &mut Arc<[FieldRule]>| *rules = [more, rules].concat().into();
        match &mut self.form {
            Form::Whole { field_rules, .. } => extend(field_rules),
            Form::Bare(by_policy) => by_policy.values_mut().for_each(extend),
        }
    }

    pub fn is_bare(&self) -> bool {
        matches!(self.form, Form::Bare(_))
    }

    pub fn with_view(&self, view: Value) -> Self {
        Self { view: Arc::new(view), ..self.clone() }
    }

    pub fn remember(&mut self, earlier: EarlierAmounts) {
        self.earlier = (!earlier.is_empty()).then(|| earlier.into());
    }

    /// As a plugin sees one of the Pods that `workload` makes from it.
    pub fn as_pod_of(&self, workload: ObjectView) -> Self {
        let mut context = PodContext::clone(&self.context);
        if !context.workload.is_pod {
            context.owner.get_or_insert_with(|| Owner {
                api_version: workload.api_version.to_owned(),
                kind: workload.kind.to_owned(),
                name: workload.name().to_owned(),
            });
            // At admission a Pod has only the start of its name.
            context.workload.name.push('-');
            context.workload.is_pod = true;
            context.selector = None;
        }
        Self { context: context.into(), ..self.clone() }
    }

    /// Where a field of the view is in the object.
    pub fn locate(&self, field: &Path) -> Path {
        let skipped = usize::from(self.is_bare() && field.key_at(0) == Some("spec"));
        self.path.join(&Path(field.0[skipped..].to_vec()))
    }

    /// Puts a changed view of this template into the object that it came from.
    pub fn write_back(&self, object: &mut Value, after: &Value) {
        if *self.view == *after {
            return;
        }
        match self.path.make(object) {
            Some(slot) if !self.is_bare() => view::write_back(slot, &self.view, after),
            Some(slot) => {
                if slot.is_null() {
                    *slot = Value::Object(Default::default());
                }
                view::write_back(slot, &self.view["spec"], &after["spec"])
            }
            None => {}
        }
    }
}

fn within_limit(places: usize) -> Result<(), EditError> {
    if places <= MAX_PLACES {
        return Ok(());
    }
    Err(EditError::OverCap(format!("{MAX_PLACES} pod templates in one object")))
}

impl ObjectView<'_> {
    /// For a Pod, the highest workload above it that every policy knows. A policy's own custom kinds
    /// count for that policy alone.
    fn counts_as<'s>(&'s self, owners: &'s [Owner]) -> &'s str {
        let is_workload = |owner: &&Owner| {
            let is_pod = owner.kind == "Pod" && is_built_in(owner);
            !is_pod && kinds::known(&owner.api_version, &owner.kind).is_some()
        };
        match owners {
            // Whoever runs the DaemonSet, its Pods are pinned to their nodes.
            [nearest, ..] if self.is_pod() && nearest.kind == "DaemonSet" => &nearest.kind,
            _ if self.is_pod() => {
                owners.iter().rfind(is_workload).map_or(self.kind, |owner| &owner.kind)
            }
            _ => self.kind,
        }
    }

    fn selector(&self, path: &Path, template: &Value) -> Result<Option<LabelSelector>, EditError> {
        let by_labels = |match_labels: Labels| LabelSelector { match_labels, ..Default::default() };
        if self.is_built_in(&["ReplicationController"]) {
            let stated: Labels = read::at(self.object, &["spec", "selector"])?;
            return Ok(Some(by_labels(if stated.is_empty() {
                read::at(template, &["metadata", "labels"])?
            } else {
                stated
            })));
        }
        let beside = path
            .0
            .split_last()
            .and_then(|(_, above)| Path(above.to_vec()).key("selector").get(self.object));
        let selector = beside.and_then(|selector| LabelSelector::read(selector).ok());
        Ok(selector.filter(|selector| *selector != LabelSelector::default()))
    }

    /// Those of one of its templates. `kind` is what it counts as.
    pub fn details(&self, kind: &str, template: &Value) -> PodDetails {
        let details = PodDetails::of(template);
        match kind {
            "StatefulSet" => {
                details.with_claim_templates(&self.object["spec"]["volumeClaimTemplates"])
            }
            _ => details,
        }
    }

    /// The workload that has the replicas of the template at `path`, with those that it states. A custom kind has
    /// them only if it states them beside that template.
    fn scale(&self, context: &EvalContext, path: &Path) -> Option<(ScaleTarget, Option<i32>)> {
        let target = |kind: &str, name: &str| ScaleTarget {
            kind: kind.to_owned(),
            namespace: context.namespace.name.clone(),
            name: name.to_owned(),
        };
        let Some((_, above)) = path.0.split_last() else {
            let owner =
                context.owners.iter().rfind(|one| kinds::is_scaled(&one.api_version, &one.kind))?;
            return Some((target(&owner.kind, &owner.name), None));
        };
        let stated = Path(above.to_vec()).key("replicas").get(self.object).and_then(Value::as_i64);
        let stated = stated.or(kinds::is_scaled(self.api_version, self.kind).then_some(1))?;
        Some((target(self.kind, self.name()), stated.try_into().ok()))
    }

    fn pod_context(
        &self,
        context: &EvalContext,
        reads: ExtraReads,
        path: &Path,
        template: &Value,
        selector: Option<LabelSelector>,
    ) -> Arc<PodContext> {
        let (kind, name) = (self.counts_as(&context.owners).to_owned(), self.name().to_owned());
        let metadata = || {
            context
                .owner_metadata
                .clone()
                .unwrap_or_else(|| WorkloadMetadata::of(self.object).into())
        };
        let (scale_target, stated) =
            reads.replicas.then(|| self.scale(context, path)).flatten().unzip();
        Arc::new(PodContext {
            given_amounts: None,
            scale_target,
            stated_replicas: stated.flatten(),
            facts: context.facts.clone(),
            details: if reads.pod_details {
                self.details(&kind, template).into()
            } else {
                Arc::default()
            },
            workload: types::Workload { kind, name, is_pod: self.is_pod() },
            namespace: context.namespace.clone(),
            owner: context.owners.last().cloned(),
            selector,
            cluster: context.cluster.clone(),
            api_version: context
                .owners
                .last()
                .map_or(self.api_version, |owner| &owner.api_version)
                .to_owned(),
            metadata: reads.workload_metadata.then(metadata).unwrap_or_default(),
        })
    }

    /// Its pod templates; `None` for an object of no workload kind.
    pub fn templates(
        &self,
        kinds: &KindRegistry,
        context: &EvalContext,
    ) -> Result<Option<Vec<Template>>, EditError> {
        if !kinds.is_workload(self.api_version, self.kind) {
            return Ok(None);
        }
        let paths = kinds.template_paths(self.api_version, self.kind, self.object);
        within_limit(paths.len())?;
        let is_knative = kinds::group(self.api_version) == kinds::KNATIVE;
        let is_knative_pod =
            self.is_pod() && context.owners.last().is_some_and(knative::is_revision);
        let mut templates = Vec::new();
        for TemplatePath { path, declared_by } in paths {
            // A patch may leave the template out, or all of it but its metadata.
            let Some(template) = path.get(self.object) else { continue };
            if !template["spec"].is_object() {
                let has_only_metadata = template.as_object().is_some_and(|map| {
                    map.iter().all(|(key, value)| key == "metadata" || value.is_null())
                });
                if has_only_metadata
                    || (template.is_object() && template["spec"].is_null() && declared_by.is_none())
                {
                    continue;
                }
                let mut cause =
                    "expected a pod template: a mapping with the pod's `spec` in it".to_owned();
                if declared_by.is_some() {
                    cause += ". A policy names a pod's bare fields in `podSpecs`";
                }
                return Err(EditError::Malformed { path, cause });
            }
            let field_rules = if is_knative { knative::field_rules() } else { Arc::default() };
            let selector = self.selector(&path, template)?;
            templates.push(Template {
                view: Arc::new(view::project(template)),
                context: self.pod_context(context, kinds.reads, &path, template, selector),
                path,
                also_counts_as: is_knative_pod.then_some("Service"),
                ledger: None,
                earlier: None,
                form: Form::Whole { declared_by, field_rules },
            });
        }
        Ok(Some(templates))
    }

    /// Its bare pod specs, each seen as a template. They take no record, so in a cluster the Pods are
    /// edited in their place.
    pub fn pod_specs(
        &self,
        kinds: &KindRegistry,
        context: &EvalContext,
    ) -> Result<Vec<Template>, EditError> {
        let all = PodSpec::all_in(*self, kinds);
        within_limit(all.len())?;
        let as_template = |spec: &PodSpec| Template {
            path: spec.path.clone(),
            view: Arc::new(spec.view(self.object)),
            // Its replicas are among its fields, which stand where those beside a template would.
            context: self.pod_context(
                context,
                kinds.reads,
                &spec.path.clone().key("template"),
                &Value::Null,
                None,
            ),
            also_counts_as: None,
            ledger: None,
            earlier: None,
            form: Form::Bare(spec.field_rules(&all)),
        };
        Ok(all.iter().map(as_template).collect())
    }
}
