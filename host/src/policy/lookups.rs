//! The objects that a policy's expressions look up.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use cel::common::value::Val;
use parking_lot::Mutex;
use serde_json::Value;

use super::expression::{CelValue, LookupValues, from_json};
use super::spec::LookupSpec;
use crate::model::journal::is_reserved_annotation;
use crate::model::names;
use crate::model::pod::details::WorkloadMetadata;
use crate::model::pod::view::CONTAINER_FIELDS;
use crate::plugin::PolicyKind;
use crate::support::crypto::sha256;
use crate::support::text::near_match;
use crate::workload::{ObjectView, kinds};

/// Of one lookup, over all namespaces.
const MAX_OBJECTS: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;
/// Those with no group, to which no cluster can add.
const CORE_KINDS: [&str; 15] = [
    "ComponentStatus",
    "ConfigMap",
    "Endpoints",
    "Event",
    "LimitRange",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "PodTemplate",
    "ReplicationController",
    "ResourceQuota",
    "Service",
    "ServiceAccount",
];
const NOT_GIVEN: &str = "give the objects with --context";

/// Gives the objects that a lookup chooses from, or why they cannot be read. Of two with one name, the later counts.
pub type LookupSource<'a> = &'a dyn Fn(&LookupSpec) -> Result<Vec<Arc<Value>>, String>;

struct LookupResult {
    by_namespace: HashMap<String, CelValue>,
    /// For a namespace that has no entry of its own.
    otherwise: CelValue,
}

#[derive(Default)]
pub struct Lookups {
    results: BTreeMap<String, Result<LookupResult, String>>,
    /// Changes whenever a result does.
    pub digest: String,
    /// With the objects that have gone too. Only the operator remembers any.
    pub(super) former: Option<Box<Lookups>>,
    /// For each namespace, the first failure of an expression that those have made up for.
    pub(super) missed: Arc<Mutex<BTreeMap<String, String>>>,
}

/// What an expression may see of an object. Fields that change by themselves would roll workloads for nothing.
pub fn visible(mut object: Value) -> Value {
    fn strip_containers(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(strip_containers),
            Value::Object(entries) => entries.iter_mut().for_each(|(key, inner)| {
                let is_list =
                    matches!(key.as_str(), "containers" | "initContainers" | "ephemeralContainers");
                let containers = inner.as_array_mut().filter(|_| is_list).into_iter().flatten();
                containers.filter_map(Value::as_object_mut).for_each(|one| {
                    one.retain(|key, _| key == "ports" || CONTAINER_FIELDS.contains(&key.as_str()))
                });
                strip_containers(inner);
            }),
            _ => {}
        }
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| {
            matches!(key.as_str(), "name" | "namespace" | "labels" | "annotations")
        });
        for key in ["labels", "annotations"] {
            let entries = metadata.get(key).and_then(Value::as_object).into_iter().flatten();
            let kept: serde_json::Map<_, _> = entries
                .filter(|(key, _)| !is_reserved_annotation(key))
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect();
            metadata.insert(key.to_owned(), kept.into());
        }
    }
    if object["kind"] == "ConfigMap" && object["data"].is_null() {
        object["data"] = Value::Object(Default::default());
    }
    strip_containers(&mut object);
    object.sort_all_objects();
    object
}

impl LookupSpec {
    pub fn api_version(&self) -> &str {
        self.api_version.as_deref().unwrap_or("v1")
    }

    /// Equal for lookups that find the same objects.
    pub fn key(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// The error has the field that is wrong.
    pub fn check(&self, policy_kind: PolicyKind) -> Result<(), (&'static str, String)> {
        let (group, kind) = (kinds::group(self.api_version()), &self.kind);
        let version = self.api_version().rsplit('/').next().unwrap_or("");
        if group.is_empty() && ["secret", "secrets"].contains(&kind.to_lowercase().as_str()) {
            return Err((
                "kind",
                "Secrets cannot be looked up, since their values would end up in pods and reports"
                    .to_owned(),
            ));
        } else if !(kind.starts_with(|c: char| c.is_ascii_uppercase())
            && kind.chars().all(|c| c.is_ascii_alphanumeric()))
        {
            return Err((
                "kind",
                format!("`{kind}` is no kind; write it as a manifest does, such as ConfigMap"),
            ));
        } else if !version.starts_with('v')
            || names::dns_subdomain(&self.api_version().replacen('/', ".", 1)).is_err()
        {
            return Err((
                "apiVersion",
                format!("`{}` is no API version, such as v1 or apps/v1", self.api_version()),
            ));
        } else if group.is_empty() && !CORE_KINDS.contains(&kind.as_str()) {
            let advice = match near_match(kind, CORE_KINDS) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "give its `apiVersion`, such as apps/v1".to_owned(),
            };
            return Err(("kind", format!("{} has no kind `{kind}`; {advice}", self.api_version())));
        } else if policy_kind == PolicyKind::Node && kind == "ConfigMap" && self.namespace.is_none()
        {
            return Err((
                "namespace",
                "a node has no namespace, so this lookup must name one".to_owned(),
            ));
        } else if let Some(name) = self
            .name
            .as_ref()
            .filter(|name| name.is_empty() || name.contains(['/', ',', '=', '*', ' ']))
        {
            return Err((
                "name",
                format!(
                    "`{name}` is no object's name; it is plain text, with no wildcard or expression"
                ),
            ));
        }
        self.namespace
            .as_deref()
            .map_or(Ok(()), names::dns_subdomain)
            .map_err(|cause| ("namespace", cause))?;
        self.selector
            .as_ref()
            .map_or(Ok(()), |selector| selector.check())
            .map_err(|cause| ("selector", cause))
    }

    pub fn has_kind_of(&self, view: ObjectView) -> bool {
        view.kind == self.kind && kinds::group(view.api_version) == kinds::group(self.api_version())
    }

    fn gives_list(&self) -> bool {
        self.name.is_none() || self.selector.is_some()
    }

    /// An object that names no namespace counts as in every one, as a cluster-scoped one must.
    pub fn chooses(&self, view: ObjectView) -> bool {
        self.has_kind_of(view)
            && self.name.as_ref().is_none_or(|name| name == view.name())
            && self
                .namespace
                .as_deref()
                .zip(view.namespace())
                .is_none_or(|(wanted, its)| wanted == its)
            && self
                .selector
                .as_ref()
                .is_none_or(|selector| selector.matches(&WorkloadMetadata::of(view.object).labels))
    }

    /// With the text that its digest is made from.
    fn result(&self, objects: &[Arc<Value>]) -> Result<(LookupResult, String), String> {
        let mut by_namespace = BTreeMap::<Option<&str>, BTreeMap<&str, &Value>>::new();
        for view in
            objects.iter().map(|object| ObjectView::of(object)).filter(|view| self.chooses(*view))
        {
            let namespace = view.namespace().filter(|_| self.namespace.is_none());
            by_namespace.entry(namespace).or_default().insert(view.name(), view.object);
        }
        let all: Vec<_> = by_namespace.values().flat_map(BTreeMap::values).collect();
        let text = serde_json::to_string(&all).unwrap_or_default();
        if all.len() > MAX_OBJECTS || text.len() > MAX_BYTES {
            return Err(format!(
                "it finds more than {MAX_OBJECTS} objects or {} MiB; narrow it with a name or a selector",
                MAX_BYTES >> 20
            ));
        }
        let everywhere = by_namespace.remove(&None).unwrap_or_default();
        let value = |own: BTreeMap<&str, &Value>| {
            let mut found =
                everywhere.clone().into_iter().chain(own).collect::<BTreeMap<_, _>>().into_values();
            from_json(&if self.gives_list() {
                found.cloned().collect()
            } else {
                found.next().cloned().unwrap_or_default()
            })
        };
        let by_namespace = by_namespace
            .into_iter()
            .map(|(namespace, own)| (namespace.unwrap_or("").to_owned(), value(own)))
            .collect();
        Ok((LookupResult { by_namespace, otherwise: value(BTreeMap::new()) }, text))
    }
}

impl Lookups {
    /// In one policy.
    pub const MAX: usize = 16;

    pub fn new(specs: &BTreeMap<String, LookupSpec>, source: LookupSource) -> Self {
        let (mut results, mut digests) = (BTreeMap::new(), String::new());
        for (name, spec) in specs {
            let result = source(spec).and_then(|objects| spec.result(&objects));
            digests += &result
                .as_ref()
                .map_or_else(|_| "-".to_owned(), |(_, text)| sha256(text.as_bytes()));
            results.insert(name.clone(), result.map(|(result, _)| result));
        }
        Self { results, digest: digests, ..Self::default() }
    }

    /// Before anyone has given the objects.
    pub fn unread(specs: &BTreeMap<String, LookupSpec>) -> Self {
        Self::new(specs, &|_| Err(NOT_GIVEN.to_owned()))
    }

    /// The objects in files. Only a --context, or an object of the kind, shows that an absent one does not exist.
    pub fn among(
        objects: &[Arc<Value>],
        has_context: bool,
    ) -> impl Fn(&LookupSpec) -> Result<Vec<Arc<Value>>, String> {
        move |spec| {
            let found: Vec<_> = objects
                .iter()
                .filter(|object| spec.has_kind_of(ObjectView::of(object)))
                .cloned()
                .collect();
            if has_context || !found.is_empty() { Ok(found) } else { Err(NOT_GIVEN.to_owned()) }
        }
    }

    /// The name of one that cannot be read, and why.
    pub fn unreadable(&self) -> Option<(&String, &String)> {
        self.results.iter().find_map(|(name, result)| Some((name, result.as_ref().err()?)))
    }
}

impl LookupValues for Lookups {
    fn names(&self) -> Vec<&str> {
        self.results.keys().map(String::as_str).collect()
    }

    fn value(&self, name: &str, namespace: &str) -> Result<&(dyn Val + 'static), &str> {
        let result = self
            .results
            .get(name)
            .ok_or("there is no such lookup")?
            .as_ref()
            .map_err(String::as_str)?;
        Ok(result.by_namespace.get(namespace).unwrap_or(&result.otherwise).as_ref())
    }

    fn former(&self) -> Option<&dyn LookupValues> {
        Some(self.former.as_deref()?)
    }

    fn note_missed(&self, namespace: &str, failure: String) {
        self.missed.lock().entry(namespace.to_owned()).or_insert(failure);
    }
}
