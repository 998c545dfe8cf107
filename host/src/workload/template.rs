//! Finds the pod templates in an object, and what surrounds them.

use std::sync::Arc;

use serde_json::Value;

use super::kinds;
use crate::model::edit::Path;
use crate::model::journal::EditError;
use crate::model::pod::{ClusterFacts, PodContext, view};
use crate::model::read::{self, Read};
use crate::model::types::{self, LabelSelector, Labels, Namespace, Owner};
use crate::plugin::sandbox::PolicyKind;
use crate::policy::{Policy, PolicySet};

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

/// An object as far as finding its templates goes.
#[derive(Clone, Copy)]
pub struct ObjectView<'a> {
    pub object: &'a Value,
    pub api_version: &'a str,
    pub kind: &'a str,
}

/// The owner reference that is marked as the controller.
pub fn controller_of(object: &Value) -> Option<(Owner, &str)> {
    let references = object["metadata"]["ownerReferences"].as_array()?;
    let controller = references.iter().find(|reference| reference["controller"] == true)?;
    Some((Owner::read(controller).ok()?, controller["uid"].as_str().unwrap_or("")))
}

impl Template {
    pub fn is_known_to(&self, policy: &Policy) -> bool {
        self.declared_by.as_ref().is_none_or(|names| names.contains(&policy.name))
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

impl<'a> ObjectView<'a> {
    pub fn of(object: &'a Value) -> Self {
        let text = |key: &str| object[key].as_str().unwrap_or("");
        Self { object, api_version: text("apiVersion"), kind: text("kind") }
    }

    pub fn name(&self) -> &'a str {
        let named =
            |key: &str| self.object["metadata"][key].as_str().filter(|name| !name.is_empty());
        named("name").or_else(|| named("generateName")).unwrap_or("")
    }

    pub fn namespace(&self) -> Option<&'a str> {
        self.object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty())
    }

    fn is_built_in(&self, kinds: &[&str]) -> bool {
        kinds.contains(&self.kind) && kinds::built_in(self.api_version, self.kind).is_some()
    }

    pub fn is_pod(&self) -> bool {
        self.is_built_in(&["Pod"])
    }

    pub fn is_mirror_pod(&self) -> bool {
        self.is_pod()
            && !self.object["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_null()
    }

    /// Why no policy touches this object, going by its own word.
    pub fn exemption(&self) -> Option<String> {
        if self.is_mirror_pod() {
            return Some("it mirrors a static pod".to_owned());
        }
        let (owner, _) =
            controller_of(self.object).filter(|_| self.is_built_in(&["ReplicaSet", "Job"]))?;
        Some(format!("{} `{}` controls it, and would fight an edit", owner.kind, owner.name))
    }

    /// Its controllers as far as the object shows them. A ReplicaSet's name gives away its Deployment.
    pub fn stated_owners(&self) -> Vec<Owner> {
        let Some((nearest, _)) = controller_of(self.object) else { return Vec::new() };
        let parents = [
            ("pod-template-hash", "apps/v1", "Deployment"),
            ("rollouts-pod-template-hash", "argoproj.io/v1alpha1", "Rollout"),
        ];
        let parent = parents.into_iter().filter(|_| nearest.kind == "ReplicaSet").find_map(
            |(label, version, kind)| {
                let hash = self.object["metadata"]["labels"][label].as_str()?;
                let name = nearest
                    .name
                    .strip_suffix(hash)
                    .map_or(&*nearest.name, |name| name.trim_end_matches('-'));
                Some(Owner { api_version: version.into(), kind: kind.into(), name: name.into() })
            },
        );
        [nearest].into_iter().chain(parent).collect()
    }

    /// How many pods a template stands for, where the object says.
    pub fn replicas(&self, template: &Path) -> Option<u64> {
        let Some((_, above)) = template.0.split_last() else { return Some(1) };
        let parent = Path(above.to_vec()).get(self.object)?;
        match self.kind {
            "DaemonSet" => self.object["status"]["desiredNumberScheduled"].as_u64(),
            "PodTemplate" => None,
            _ => Some(parent["replicas"].as_u64().or(parent["parallelism"].as_u64()).unwrap_or(1)),
        }
    }

    /// Where its templates are, with the policies that say so for a custom kind. `None` for an object of
    /// no workload kind.
    pub fn template_paths(&self, policies: &PolicySet) -> Option<Vec<(Path, Option<Vec<String>>)>> {
        let mut found = kinds::known(self.api_version, self.kind)
            .map(|known| vec![(Path::of(known.template), None)]);
        for policy in policies.of(PolicyKind::Pod) {
            let named = policy.spec.workloads.iter();
            let named = named.filter(|custom| {
                custom.kind == self.kind && custom.group == kinds::group(self.api_version)
            });
            for pattern in named.flat_map(|custom| &custom.template_paths) {
                let found = found.get_or_insert_default();
                for path in kinds::expand(pattern, self.object) {
                    match found.iter_mut().find(|(seen, _)| *seen == path) {
                        Some((_, names)) => names
                            .iter_mut()
                            .for_each(|names: &mut Vec<_>| names.push(policy.name.clone())),
                        None => found.push((path, Some(vec![policy.name.clone()]))),
                    }
                }
            }
        }
        found
    }

    /// The kind that `match.kinds` sees: for a Pod, that of the highest workload above it.
    fn counts_as<'s>(&'s self, owners: &'s [Owner], policies: &PolicySet) -> &'s str {
        let is_workload = |owner: &&Owner| {
            let owner = ObjectView {
                object: &Value::Null,
                api_version: &owner.api_version,
                kind: &owner.kind,
            };
            !owner.is_pod() && owner.template_paths(policies).is_some()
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
        policies: &PolicySet,
        context: &EvalContext,
    ) -> Result<Option<Vec<Template>>, EditError> {
        let Some(paths) = self.template_paths(policies) else { return Ok(None) };
        let mut templates = Vec::new();
        for (path, declared_by) in paths {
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
            let kind = self.counts_as(&context.owners, policies).to_owned();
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

impl std::fmt::Display for ObjectView<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if self.kind.is_empty() { "object" } else { self.kind };
        match self.namespace() {
            Some(namespace) => write!(f, "{kind} {namespace}/{}", self.name()),
            None => write!(f, "{kind} {}", self.name()),
        }
    }
}
