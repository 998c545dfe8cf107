//! Typed values out of raw JSON. Nulls count as absent and unknown fields are passed over, so that
//! objects from newer clusters still read.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::edit::{Path, Step};
use super::journal::{EditError, is_reserved_annotation};
use super::quantity::Quantity;
use super::types::*;

/// Comparing this many keys is quicker than hashing one.
const FEW_KEYS: usize = 16;
/// The restart policy that makes an init container a sidecar.
const SIDECAR_POLICY: &str = "Always";

pub trait Read: Sized {
    fn read(value: &Value) -> Result<Self, EditError>;
}

/// Reads the value under `keys`; an error carries the whole path.
pub fn at<T: Read>(value: &Value, keys: &[&'static str]) -> Result<T, EditError> {
    with_field(value, keys, T::read)
}

/// As [`at`], for a reader that borrows from the value.
pub fn with_field<'v, T>(
    value: &'v Value,
    keys: &[&'static str],
    read: impl FnOnce(&'v Value) -> Result<T, EditError>,
) -> Result<T, EditError> {
    let Some((key, rest)) = keys.split_first() else { return read(value) };
    let field = match value {
        Value::Null => None,
        Value::Object(map) => entry(map, key),
        other => return Err(expected("a mapping", other)),
    };
    with_field(field.unwrap_or(&Value::Null), rest, read)
        .map_err(|fault| within(Step::Key((*key).into()), fault))
}

pub fn entry<'v>(map: &'v Map<String, Value>, key: &str) -> Option<&'v Value> {
    match map.len() {
        ..=FEW_KEYS => map.iter().find(|(name, _)| *name == key).map(|(_, field)| field),
        _ => map.get(key),
    }
}

pub fn each_item<'v>(
    value: &'v Value,
    keys: &[&'static str],
    mut visit: impl FnMut(&'v Value) -> Result<(), EditError>,
) -> Result<(), EditError> {
    with_field(value, keys, |list| match list {
        Value::Null => Ok(()),
        Value::Array(items) => items.iter().enumerate().try_for_each(|(index, item)| {
            visit(item).map_err(|fault| within(Step::Index(index), fault))
        }),
        _ => Err(expected("a list", list)),
    })
}

pub fn each_entry<'v>(
    value: &'v Value,
    keys: &[&'static str],
    mut visit: impl FnMut(&'v str, &'v Value) -> Result<(), EditError>,
) -> Result<(), EditError> {
    with_field(value, keys, |mapping| match mapping {
        Value::Null => Ok(()),
        Value::Object(map) => map.iter().try_for_each(|(key, item)| {
            visit(key, item).map_err(|fault| within(Step::Key(key.clone().into()), fault))
        }),
        _ => Err(expected("a mapping", mapping)),
    })
}

/// An object's annotations, without those that plugins must not see.
pub fn annotations(object: &Value) -> Result<Labels, EditError> {
    let mut annotations: Labels = at(object, &["metadata", "annotations"])?;
    annotations.retain(|key, _| !is_reserved_annotation(key));
    Ok(annotations)
}

fn within(step: Step, mut fault: EditError) -> EditError {
    if let EditError::Malformed { path, .. } = &mut fault {
        path.0.insert(0, step);
    }
    fault
}

fn expected(what: &str, found: &Value) -> EditError {
    let found = match found {
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a mapping".to_owned(),
        scalar => scalar.to_string(),
    };
    EditError::Malformed { path: Path::default(), cause: format!("expected {what}, found {found}") }
}

impl Read for String {
    fn read(value: &Value) -> Result<Self, EditError> {
        match value {
            Value::Null => Ok(String::new()),
            Value::String(text) => Ok(text.clone()),
            Value::Bool(_) | Value::Number(_) => {
                Err(expected("a string (put it in quotes)", value))
            }
            _ => Err(expected("a string", value)),
        }
    }
}

impl Read for i64 {
    fn read(value: &Value) -> Result<Self, EditError> {
        let number = if value.is_null() { Some(0) } else { value.as_i64() };
        number.ok_or_else(|| expected("a whole number", value))
    }
}

impl Read for i32 {
    fn read(value: &Value) -> Result<Self, EditError> {
        i64::read(value)?.try_into().map_err(|_| expected("a 32-bit number", value))
    }
}

impl Read for Quantity {
    fn read(value: &Value) -> Result<Self, EditError> {
        Option::deserialize(value).map(Option::unwrap_or_default).map_err(|error| {
            EditError::Malformed { path: Path::default(), cause: error.to_string() }
        })
    }
}

impl<T: Read> Read for Option<T> {
    fn read(value: &Value) -> Result<Self, EditError> {
        if value.is_null() { Ok(None) } else { T::read(value).map(Some) }
    }
}

impl<T: Read> Read for Vec<T> {
    fn read(value: &Value) -> Result<Self, EditError> {
        let mut items = Vec::with_capacity(value.as_array().map_or(0, Vec::len));
        each_item(value, &[], |item| T::read(item).map(|item| items.push(item)))?;
        Ok(items)
    }
}

impl<T: Read> Read for BTreeMap<String, T> {
    fn read(value: &Value) -> Result<Self, EditError> {
        let mut entries = Self::new();
        each_entry(value, &[], |key, item| {
            T::read(item).map(|item| _ = entries.insert(key.to_owned(), item))
        })?;
        Ok(entries)
    }
}

macro_rules! readable {
    ($($name:ident { $($field:ident: $key:literal),* })*) => {$(
        impl Read for $name {
            fn read(value: &Value) -> Result<Self, EditError> {
                Ok(Self { $($field: at(value, &[$key])?),* })
            }
        }
    )*};
}

/// An entry of `schedulingGates`.
pub struct Gate {
    pub name: String,
}

readable! {
    Gate { name: "name" }
    Owner { api_version: "apiVersion", kind: "kind", name: "name" }
    Toleration {
        key: "key", operator: "operator", value: "value", effect: "effect",
        toleration_seconds: "tolerationSeconds"
    }
    Taint { key: "key", value: "value", effect: "effect" }
    Requirement { key: "key", operator: "operator", values: "values" }
    LabelSelector { match_labels: "matchLabels", match_expressions: "matchExpressions" }
    NodeTerm { match_expressions: "matchExpressions", match_fields: "matchFields" }
    NodePreference { weight: "weight", preference: "preference" }
    PodTerm {
        topology_key: "topologyKey", label_selector: "labelSelector", namespaces: "namespaces",
        namespace_selector: "namespaceSelector", match_label_keys: "matchLabelKeys",
        mismatch_label_keys: "mismatchLabelKeys"
    }
    PodPreference { weight: "weight", pod_affinity_term: "podAffinityTerm" }
    SpreadConstraint {
        topology_key: "topologyKey", max_skew: "maxSkew", when_unsatisfiable: "whenUnsatisfiable",
        label_selector: "labelSelector", min_domains: "minDomains",
        node_affinity_policy: "nodeAffinityPolicy", node_taints_policy: "nodeTaintsPolicy",
        match_label_keys: "matchLabelKeys"
    }
    Resources { requests: "requests", limits: "limits" }
    // `role` holds the restart policy only until `containers` turns it into the role.
    Container { name: "name", image: "image", role: "restartPolicy", resources: "resources" }
    Condition {
        kind: "type", status: "status", last_transition: "lastTransitionTime",
        last_heartbeat: "lastHeartbeatTime"
    }
}

pub fn is_sidecar(init_container: &Value) -> bool {
    init_container["restartPolicy"] == SIDECAR_POLICY
}

/// A template's init containers and sidecars in order, then its app containers.
pub fn containers(template: &Value) -> Result<Vec<Container>, EditError> {
    let mut all: Vec<Container> = at(template, &["spec", "initContainers"])?;
    for container in &mut all {
        container.role =
            if container.role == SIDECAR_POLICY { "sidecar" } else { "init" }.to_owned();
    }
    let apps: Vec<Container> = at(template, &["spec", "containers"])?;
    all.extend(apps.into_iter().map(|app| Container { role: "app".to_owned(), ..app }));
    Ok(all)
}

/// A name in the pod spec. The API server reads an empty one as absent.
pub fn spec_name(template: &Value, field: &'static str) -> Result<Option<String>, EditError> {
    Ok(Some(at::<String>(template, &["spec", field])?).filter(|name| !name.is_empty()))
}

impl Read for Namespace {
    fn read(object: &Value) -> Result<Self, EditError> {
        let name: String = at(object, &["metadata", "name"])?;
        let mut labels: Labels = at(object, &["metadata", "labels"])?;
        // The API server sets this one, so selectors may rely on it offline too.
        labels.insert("kubernetes.io/metadata.name".to_owned(), name.clone());
        Ok(Self { name, known: true, labels, annotations: annotations(object)? })
    }
}
