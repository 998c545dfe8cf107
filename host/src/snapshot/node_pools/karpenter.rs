//! Reads Karpenter's NodePools, and the NodeClasses that they refer to.

use serde_json::Value;

use super::pool::NodePool;
use super::providers::{CAPACITY_TYPE, KARPENTER_POOL, OS, Provider, ZONE, ZONE_ID};
use super::rules::rule;
use crate::model::journal::EditError;
use crate::model::quantity::Quantity;
use crate::model::read::{self, Read};
use crate::model::types::{Labels, Requirement};
use crate::workload::attachments::items;

#[derive(Clone, PartialEq)]
pub struct KarpenterPool {
    pub(super) pool: NodePool,
    pub(super) class_name: String,
}

/// An EC2NodeClass, or a NodeClass of EKS Auto Mode.
#[derive(Clone, PartialEq)]
pub struct NodeClass {
    rules: Vec<Requirement>,
    zones: Vec<[String; 2]>,
    disk: Option<Quantity>,
    closed: Option<String>,
}

/// One with no such condition was written by hand, or is too new to have one.
fn closed(object: &Value) -> Option<String> {
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Some("is being deleted".to_owned());
    }
    let ready = items(&object["status"]["conditions"]).find(|one| one["type"] == "Ready")?;
    let reason = ready["reason"].as_str().map(|reason| format!(" ({reason})"));
    (ready["status"] != "True").then(|| format!("is not Ready{}", reason.unwrap_or_default()))
}

/// Karpenter's `Gte` and `Lte` in Kubernetes' terms.
fn strict(stated: Requirement) -> Requirement {
    let bound = stated.values.first().and_then(|value| value.parse::<i64>().ok());
    match (stated.operator.as_str(), bound) {
        ("Gte", Some(bound)) => rule(&stated.key, "Gt", [bound.saturating_sub(1)]),
        ("Lte", Some(bound)) => rule(&stated.key, "Lt", [bound.saturating_add(1)]),
        _ => stated,
    }
}

impl Read for KarpenterPool {
    fn read(object: &Value) -> Result<Self, EditError> {
        let name: String = read::at(object, &["metadata", "name"])?;
        let class = |field| {
            read::at::<String>(object, &["spec", "template", "spec", "nodeClassRef", field])
        };
        let (group, kind, class_name) = (class("group")?, class("kind")?, class("name")?);
        let stated: Vec<Requirement> =
            read::at(object, &["spec", "template", "spec", "requirements"])?;
        let mut labels: Labels = read::at(object, &["spec", "template", "metadata", "labels"])?;
        labels.insert(KARPENTER_POOL.to_owned(), name.clone());
        labels.insert(format!("{group}/{}", kind.to_lowercase()), class_name.clone());
        let provider = match group.as_str() {
            "" => stated.iter().find_map(|rule| Provider::of(&rule.key)),
            group => Provider::of(group),
        };
        let taints = read::at(object, &["spec", "template", "spec", "taints"])?;
        let mut pool = NodePool::new(name, provider.unwrap_or(Provider::Other), taints);
        let min_values = |stated: &Value| {
            Some((stated["key"].as_str()?.to_owned(), stated["minValues"].as_u64()? as usize))
        };
        pool.min_values = items(&object["spec"]["template"]["spec"]["requirements"])
            .filter_map(min_values)
            .collect();
        pool.limits = read::at(object, &["spec", "limits"])?;
        pool.used = read::at(object, &["status", "resources"])?;
        pool.weight = read::at::<Option<i64>>(object, &["spec", "weight"])?.unwrap_or(0);
        let is_static = !object["spec"]["replicas"].is_null();
        pool.closed =
            closed(object).or(is_static.then(|| "has a fixed number of nodes".to_owned()));
        let has_zones = matches!(pool.provider, Provider::Aws | Provider::EksAuto);
        pool.unread_class =
            (has_zones && !kind.is_empty()).then(|| format!("{kind} `{class_name}`"));
        let fixed = labels.iter().map(|(key, value)| rule(key, "In", [value]));
        pool.require(fixed.chain(stated.into_iter().map(strict)));
        Ok(Self { pool, class_name })
    }
}

impl Read for NodeClass {
    fn read(class: &Value) -> Result<Self, EditError> {
        let (spec, status) = (&class["spec"], &class["status"]);
        let mut rules = Vec::new();
        for (key, field) in [(ZONE, "zone"), (ZONE_ID, "zoneID")] {
            let subnets = items(&status["subnets"]);
            let values: Vec<_> = subnets.filter_map(|subnet| subnet[field].as_str()).collect();
            rules.extend((!values.is_empty()).then(|| rule(key, "In", values)));
        }
        let zone = |subnet: &Value| {
            Some([subnet["zone"].as_str()?, subnet["zoneID"].as_str()?].map(str::to_owned))
        };
        let zones = items(&status["subnets"]).map(zone).collect::<Option<_>>().unwrap_or_default();
        if class["kind"] != "EC2NodeClass" {
            return Ok(Self { rules, zones, disk: None, closed: closed(class) });
        }
        let alias = items(&spec["amiSelectorTerms"]).find_map(|term| term["alias"].as_str());
        let family = spec["amiFamily"].as_str().or(alias).map(str::to_lowercase);
        let is_windows = family.as_ref().is_some_and(|family| family.starts_with("windows"));
        rules
            .extend(family.map(|_| rule(OS, "In", [if is_windows { "windows" } else { "linux" }])));
        if items(&spec["capacityReservationSelectorTerms"]).next().is_none() {
            rules.push(rule(CAPACITY_TYPE, "NotIn", ["reserved"]));
        }
        let volumes = items(&spec["blockDeviceMappings"]).filter_map(|device| {
            read::at::<Option<Quantity>>(device, &["ebs", "volumeSize"]).ok()?
        });
        let default = Quantity::from_millis((if is_windows { 50_000 } else { 20_000 }) << 30, true);
        let disk = spec["instanceStorePolicy"].is_null().then(|| volumes.fold(default, Ord::max));
        Ok(Self { rules, zones, disk, closed: closed(class) })
    }
}

impl NodeClass {
    pub(super) fn confine(&self, pool: &mut NodePool) {
        let class = pool.unread_class.take().unwrap_or_default();
        let closed = self.closed.as_ref().map(|why| format!("uses {class}, which {why}"));
        (pool.closed, pool.disk) = (pool.closed.take().or(closed), self.disk);
        pool.zones.clone_from(&self.zones);
        pool.require(self.rules.iter().cloned());
    }
}
