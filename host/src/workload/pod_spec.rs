//! Bare pod specs: mappings in a custom kind that take some of a pod's fields, with no template around them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::kinds::KindRegistry;
use super::object::ObjectView;
use super::patterns::Pattern;
use crate::model::edit::Path;
use crate::model::journal::FieldRule;
use crate::model::pod::view;

/// The fields that an entry may list.
pub const FIELDS: [&str; 11] = [
    "nodeSelector",
    "tolerations",
    "affinity",
    "topologySpreadConstraints",
    "priorityClassName",
    "runtimeClassName",
    "schedulerName",
    "schedulingGates",
    "resources",
    "containers",
    "initContainers",
];

/// Where operators commonly take the labels for their pods, beside the fields.
const LABELS: [&[&str]; 3] = [&["podMetadata", "labels"], &["metadata", "labels"], &["labels"]];

/// One bare pod spec of an object.
pub struct PodSpec<'k> {
    pub path: Path,
    /// What each policy that names it lists.
    fields: BTreeMap<&'k str, Vec<&'k str>>,
}

/// The places that a pattern stands for which hold a pod spec, or could.
pub fn places(pattern: &Pattern, object: &Value) -> Vec<Path> {
    pattern.expand(object, |value| value.is_object() || value.is_null())
}

/// The view of a template that had these fields of the pod spec.
pub fn project(spec: &Value, fields: &[&str]) -> Value {
    let keys = fields.iter().chain(&view::HOST_NAMESPACES);
    let kept: Map<_, _> =
        keys.filter_map(|key| Some((key.to_string(), spec.get(key)?.clone()))).collect();
    let mut template = json!({"spec": kept});
    let mut labels = LABELS.iter().filter_map(|keys| Path::of(keys).get(spec)?.as_object());
    if let Some(labels) = labels.find(|labels| labels.values().all(Value::is_string)) {
        template["metadata"] = json!({"labels": labels});
    }
    view::project(&template)
}

impl<'k> PodSpec<'k> {
    pub fn all_in(object: ObjectView, kinds: &'k KindRegistry) -> Vec<Self> {
        let mut found = Vec::<Self>::new();
        for declared in kinds.declared(object.api_version, object.kind) {
            for (pattern, fields) in &declared.pod_specs {
                for path in places(pattern, object.object) {
                    let index =
                        found.iter().position(|seen| seen.path == path).unwrap_or_else(|| {
                            found.push(Self { path, fields: BTreeMap::new() });
                            found.len() - 1
                        });
                    let listed = found[index].fields.entry(&declared.policy).or_default();
                    listed.extend(fields.iter().map(String::as_str));
                }
            }
        }
        found
    }

    pub fn view(&self, object: &Value) -> Value {
        let fields: Vec<_> = self.fields.values().flatten().copied().collect();
        project(self.path.get(object).unwrap_or(&Value::Null), &fields)
    }

    /// For each policy that names it, the rules that keep that policy to the fields which it lists.
    /// A field that the policy writes at one of the object's `other` places is no loss here.
    pub fn field_rules(&self, other: &[Self]) -> BTreeMap<String, Arc<[FieldRule]>> {
        let rules = |policy: &str| {
            let lists = |spec: &Self, field| {
                spec.fields.get(policy).is_some_and(|all| all.contains(&field))
            };
            let unlisted = FIELDS.into_iter().filter(|field| !lists(self, *field));
            let unlisted = unlisted.chain(["resourceClaims", "terminationGracePeriodSeconds"]);
            let refuse = |field| FieldRule {
                path: Path::of(&["spec", field]),
                is_refused: true,
                warning: (!other.iter().any(|spec| lists(spec, field))).then(|| {
                    format!(
                        "`{field}` is not set: the policy's entry for {} does not list it",
                        self.path
                    )
                }),
            };
            let metadata = FieldRule {
                path: Path::of(&["metadata"]),
                is_refused: true,
                warning: Some(format!("labels and annotations are not set in {}", self.path)),
            };
            unlisted.map(refuse).chain([metadata]).collect()
        };
        self.fields.keys().map(|policy| (policy.to_string(), rules(policy))).collect()
    }
}
