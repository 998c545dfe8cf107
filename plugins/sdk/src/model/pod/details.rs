//! What may be read of a workload and never edited. Env, commands and volumes' contents are no part of it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::view::CONTAINER_LISTS;
use crate::model::journal::is_reserved_annotation;
use crate::model::types::Labels;

/// The fields of a pod spec that the details are read from, besides its containers' ports.
pub const DETAIL_FIELDS: [&str; 2] = ["volumes", "serviceAccountName"];
/// Controllers write these with each rollout, so a rule that read them would never settle.
const REVISION_ANNOTATIONS: [&str; 2] =
    ["deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];
/// Starts the name of the volume that the API server gives each Pod.
pub const TOKEN_VOLUME: &str = "kube-api-access-";

/// The top-level workload's own, as opposed to its pods'.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadMetadata {
    pub labels: Labels,
    pub annotations: Labels,
}

/// With the API server's defaults, so that a template and its Pods read alike.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodDetails {
    /// Each volume's name and type, such as `emptyDir`.
    pub volumes: Vec<(String, String)>,
    /// By the container's name. Each has `containerPort` and `protocol`, and may have `name`, `hostPort` and `hostIP`.
    pub ports: BTreeMap<String, Vec<Value>>,
    pub service_account: String,
    /// Whether its `restartPolicy` is `Never`.
    pub never_restarts: bool,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or("").to_owned()
}

impl WorkloadMetadata {
    pub fn of(object: &Value) -> Self {
        let strings = |field: &str, keep: fn(&str) -> bool| {
            let entries = object["metadata"][field].as_object().into_iter().flatten();
            entries
                .filter(|(key, _)| keep(key))
                .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
                .collect()
        };
        Self {
            labels: strings("labels", |_| true),
            annotations: strings("annotations", |key| {
                !(is_reserved_annotation(key) || REVISION_ANNOTATIONS.contains(&key))
            }),
        }
    }

    /// As the `metadata` of an object that reads back the same.
    pub fn to_json(&self) -> Value {
        let parts = [("labels", &self.labels), ("annotations", &self.annotations)];
        let stated = parts.into_iter().filter(|(_, entries)| !entries.is_empty());
        stated.map(|(key, entries)| (key, json!(entries))).collect()
    }
}

impl PodDetails {
    pub fn of(template: &Value) -> Self {
        let spec = &template["spec"];
        let volume = |volume: &Value| {
            let kind = volume
                .as_object()?
                .iter()
                .find(|(key, source)| *key != "name" && !source.is_null());
            Some((text(&volume["name"]), kind.map_or("emptyDir", |(key, _)| key).to_owned()))
        };
        let port = |port: &Value| {
            let mut port = port.as_object()?.clone();
            port.entry("protocol").or_insert("TCP".into());
            if let Some(number) =
                port.get("containerPort").filter(|_| spec["hostNetwork"] == true).cloned()
            {
                port.entry("hostPort").or_insert(number);
            }
            Some(port.into())
        };
        let containers = CONTAINER_LISTS.iter().flat_map(|list| items(&spec[list]));
        let with_ports = containers.filter(|container| container["ports"].is_array());
        let is_own = |(name, kind): &(String, String)| {
            !(kind == "projected" && name.starts_with(TOKEN_VOLUME))
        };
        Self {
            volumes: items(&spec["volumes"]).filter_map(volume).filter(is_own).collect(),
            ports: with_ports
                .map(|one| (text(&one["name"]), items(&one["ports"]).filter_map(port).collect()))
                .collect(),
            service_account: ["serviceAccountName", "serviceAccount"]
                .iter()
                .find_map(|key| spec[key].as_str().filter(|name| !name.is_empty()))
                .unwrap_or("default")
                .to_owned(),
            never_restarts: spec["restartPolicy"] == "Never",
        }
    }

    /// For a StatefulSet or its Pod. The controller adds a volume for each claim template, in place of any of that
    /// name. It adds them in a random order, so the volumes are sorted.
    pub fn with_claim_templates(mut self, templates: &Value) -> Self {
        let claim = |one: &Value| (text(&one["metadata"]["name"]), "persistentVolumeClaim".into());
        let by_name: BTreeMap<_, _> =
            self.volumes.into_iter().chain(items(templates).map(claim)).collect();
        self.volumes = by_name.into_iter().collect();
        self
    }

    /// The value of one of the [`DETAIL_FIELDS`]. A volume's type holds an empty mapping.
    pub fn field(&self, name: &str) -> Value {
        match name {
            "volumes" => {
                self.volumes.iter().map(|(name, kind)| json!({"name": name, kind: {}})).collect()
            }
            _ => self.service_account.clone().into(),
        }
    }

    /// Adds them to a view, which then reads back the same.
    pub fn add_to(&self, view: &mut Value) {
        let Some(spec) = view.get_mut("spec").and_then(Value::as_object_mut) else { return };
        let stated = DETAIL_FIELDS.map(|name| (name.to_owned(), self.field(name)));
        spec.extend(
            stated.into_iter().filter(|(_, value)| *value != json!([]) && value != "default"),
        );
        spec.extend(self.never_restarts.then(|| ("restartPolicy".to_owned(), "Never".into())));
        for list in CONTAINER_LISTS {
            let containers = spec.get_mut(list).and_then(Value::as_array_mut);
            containers.into_iter().flatten().for_each(|container| self.add_ports(container));
        }
    }

    pub fn add_ports(&self, container: &mut Value) {
        if let Some(ports) = container["name"].as_str().and_then(|name| self.ports.get(name)) {
            container["ports"] = ports.clone().into();
        }
    }
}
