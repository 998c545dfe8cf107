//! The pod templates in an object, each with its context.

use std::sync::Arc;

use serde_json::Value;

use super::kinds::{KindRegistry, TemplatePath};
use super::object::ObjectView;
use super::ownership::is_built_in;
use crate::model::edit::Path;
use crate::model::journal::EditError;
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
}

#[derive(Clone)]
pub struct Template {
    /// Where it is in its object. Empty for a Pod.
    pub path: Path,
    pub view: Arc<Value>,
    pub context: Arc<PodContext>,
    /// For a custom kind, the policies that name this template.
    declared_by: Option<Vec<String>>,
}

impl Template {
    pub fn is_known_to(&self, policy: &str) -> bool {
        self.declared_by.as_ref().is_none_or(|names| names.iter().any(|name| name == policy))
    }

    pub fn with_view(&self, view: Value) -> Self {
        Self { view: Arc::new(view), ..self.clone() }
    }

    /// Puts a changed view of this template into the object that it came from.
    pub fn write_back(&self, object: &mut Value, after: &Value) {
        if let Some(slot) = self.path.make(object) {
            view::write_back(slot, &self.view, after);
        }
    }
}

impl ObjectView<'_> {
    /// The kind that `match.kinds` sees: for a Pod, that of the highest workload above it.
    fn counts_as<'s>(&'s self, owners: &'s [Owner], kinds: &KindRegistry) -> &'s str {
        let is_workload = |owner: &&Owner| {
            let is_pod = owner.kind == "Pod" && is_built_in(owner);
            !is_pod && kinds.is_workload(&owner.api_version, &owner.kind)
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
        let mut templates = Vec::new();
        for TemplatePath { path, declared_by } in paths {
            // A patch, or a Rollout that refers to a Deployment, has no template of its own.
            let Some(template) = path.get(self.object) else { continue };
            if !template["spec"].is_object() {
                if template.is_object() && template["spec"].is_null() && declared_by.is_none() {
                    continue;
                }
                let cause =
                    "expected a pod template: a mapping with the pod's `spec` in it".to_owned();
                return Err(EditError::Malformed { path, cause });
            }
            let kind = self.counts_as(&context.owners, kinds).to_owned();
            let context = PodContext {
                workload: types::Workload {
                    kind,
                    name: self.name().to_owned(),
                    is_pod: self.is_pod(),
                },
                namespace: context.namespace.clone(),
                owner: context.owners.last().cloned(),
                selector: self.selector(&path, template)?,
                cluster: context.cluster.clone(),
            };
            templates.push(Template {
                view: Arc::new(view::project(template)),
                context: Arc::new(context),
                path,
                declared_by,
            });
        }
        Ok(Some(templates))
    }
}
