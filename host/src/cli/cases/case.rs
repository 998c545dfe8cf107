//! One case as it is written, and the objects that it describes.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::expectation::Fields;
use crate::manifest::Source;
use crate::model::edit;
use crate::plugin::PolicyKind;
use crate::policy::SPEC_FIELDS;
use crate::support::error::{Problem, Result};
use crate::support::text::{near_match, suggestion};
use crate::workload::unmodelled::is_pod_spec_field;
use crate::workload::{ObjectView, kinds};

const NODE: &str = "Node";
const NODE_SPEC_FIELDS: [&str; 7] =
    ["taints", "unschedulable", "providerID", "podCIDR", "podCIDRs", "configSource", "externalID"];
const METADATA_FIELDS: [&str; 15] = [
    "name",
    "namespace",
    "labels",
    "annotations",
    "ownerReferences",
    "generateName",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "finalizers",
    "managedFields",
    "selfLink",
];

/// An object, or the path of a file of them from the test file's folder.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an object, or the name of a file")]
pub enum Objects {
    File(String),
    Inline(Map<String, Value>),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// The settings of a plugin under test.
    pub config: Option<Map<String, Value>>,
    /// A whole object, in place of the six below.
    input: Option<Objects>,
    kind: Option<String>,
    /// The workload's own metadata.
    workload: Map<String, Value>,
    /// The pod's or the node's own.
    metadata: Map<String, Value>,
    spec: Map<String, Value>,
    status: Map<String, Value>,
    /// The metadata of the workload's namespace.
    namespace: Option<Map<String, Value>>,
    replicas: Option<i32>,
    /// What each image is built for. Any other cannot be read, since a test asks no registry.
    pub images: BTreeMap<String, Vec<String>>,
    /// Further objects, as `--context` takes them.
    pub context: Vec<Objects>,
    pub expect: Option<Fields>,
}

impl Objects {
    pub fn read(&self, folder: &Path) -> Result<Vec<Value>> {
        let sources = match self {
            Self::File(path) => Source::open_all(&[folder.join(path)])?,
            Self::Inline(object) => return Ok(vec![object.clone().into()]),
        };
        let mut objects = Vec::new();
        for source in sources {
            source.each_document(|document| {
                objects.extend(document.objects()?.iter().map(|located| located.to_object()));
                Ok(())
            })?;
        }
        Ok(objects)
    }
}

impl Case {
    /// Nothing reads a misspelt key, so a case that expects no change would pass for the wrong reason.
    pub fn check_keys(&self, usual: PolicyKind) -> Result<()> {
        let unknown = |part: &str, key: &str, hint: String| {
            Err(Problem::input(format!("`{part}` has no field `{key}`")).hint(hint))
        };
        let described = [
            ("workload", Some(&self.workload)),
            ("metadata", Some(&self.metadata)),
            ("namespace", self.namespace.as_ref()),
        ];
        for (part, metadata) in described {
            let mut keys = metadata.into_iter().flat_map(Map::keys);
            if let Some(key) = keys.find(|key| !METADATA_FIELDS.contains(&key.as_str())) {
                let usual = METADATA_FIELDS[..5].iter().copied();
                return unknown(part, key, suggestion(key, "usual ones", usual));
            }
        }
        let is_node = self.kind(usual) == NODE;
        let usual: &[&str] = if is_node { &NODE_SPEC_FIELDS } else { &SPEC_FIELDS };
        let is_known = |key: &str| usual.contains(&key) || !is_node && is_pod_spec_field(key);
        let Some(key) = self.spec.keys().find(|key| !is_known(key)) else { return Ok(()) };
        let hint = match near_match(key, usual.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if !is_node && key == "replicas" => "write it beside `spec`".to_owned(),
            None if is_node => "it is a node's spec; for any other, give the object as `input`".to_owned(),
            None => "it is the pod's spec, not the workload's; for any other field, give the whole object as `input`".to_owned(),
        };
        unknown("spec", key, hint)
    }

    fn kind(&self, usual: PolicyKind) -> &str {
        match usual {
            PolicyKind::Node => NODE,
            PolicyKind::Pod => self.kind.as_deref().unwrap_or("Deployment"),
        }
    }

    /// The object to evaluate. `usual` decides the kind of one that names none.
    pub fn object(&self, usual: PolicyKind, folder: &Path) -> Result<Value> {
        let Some(input) = &self.input else { return self.described_object(usual) };
        let parts = [&self.workload, &self.metadata, &self.spec, &self.status];
        if self.kind.is_some()
            || self.replicas.is_some()
            || parts.iter().any(|part| !part.is_empty())
        {
            return Err(Problem::input("`input` is a whole object").hint(
                "leave out `kind`, `replicas`, `workload`, `metadata`, `spec` and `status`",
            ));
        }
        let [object] = input.read(folder)?.try_into().map_err(|all: Vec<_>| {
            Problem::input(format!("`input` must hold one object, and holds {}", all.len()))
                .hint("give each its own case, and put those that are only consulted in `context`")
        })?;
        Ok(object)
    }

    fn described_object(&self, usual: PolicyKind) -> Result<Value> {
        let mut subject = json!({"metadata": self.metadata, "spec": self.spec});
        let kind = self.kind(usual);
        if kind == NODE {
            subject["metadata"]["name"] =
                self.metadata.get("name").cloned().unwrap_or("node-1".into());
            subject["apiVersion"] = "v1".into();
            subject["kind"] = NODE.into();
            subject["status"] = self.status.clone().into();
            return Ok(subject);
        }
        let built_in = kinds::built_in("v1", kind).ok_or_else(|| {
            let known = kinds::BUILT_IN.iter().map(|known| known.kind).chain([NODE]);
            Problem::input(format!("`{kind}` is not a built-in workload kind, so it needs `input`"))
                .hint(suggestion(kind, "kinds", known))
        })?;
        if !self.spec.contains_key("containers") {
            subject["spec"]["containers"] = json!([{"name": "app", "image": "app:1"}]);
        }
        let mut object = Value::Null;
        if let Some(slot) = edit::Path::of(built_in.template).make(&mut object) {
            *slot = subject;
        }
        object["apiVersion"] = format!("{}/v1", built_in.group).trim_start_matches('/').into();
        object["kind"] = kind.into();
        if let Some(replicas) = self.replicas {
            if !kinds::SCALED.contains(&kind) {
                return Err(Problem::input(format!("a {kind} has no `replicas`")));
            }
            object["spec"]["replicas"] = replicas.into();
        }
        if object["metadata"]["name"].is_null() {
            object["metadata"]["name"] = "web".into();
        }
        // A Pod is its own workload, so this adds to its `metadata`.
        json_patch::merge(&mut object["metadata"], &self.workload.clone().into());
        Ok(object)
    }

    /// The name of the object's namespace, with the Namespace if the case describes one.
    pub fn namespace(&self, object: &Value) -> Result<(String, Option<Value>)> {
        let own = ObjectView::of(object).namespace();
        let described = self.namespace.as_ref().and_then(|metadata| metadata.get("name")?.as_str());
        if let Some((own, described)) =
            own.zip(described).filter(|(own, described)| own != described)
        {
            return Err(Problem::input(format!(
                "the object is in the namespace `{own}`, but `namespace` describes `{described}`"
            )));
        }
        let name = own.or(described).unwrap_or("default");
        let namespace = self.namespace.clone().map(|mut metadata| {
            metadata.entry("name").or_insert(name.into());
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        });
        Ok((name.to_owned(), namespace))
    }
}
