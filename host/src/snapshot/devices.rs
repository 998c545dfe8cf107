//! Dynamic resource allocation: the devices that nodes have, their classes, and the claims for them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::pods::stable_hash;
use crate::model::journal::EditError;
use crate::model::read::{self, Read};
use crate::policy::expression::DeviceSelector;
use crate::workload::attachments::items;

/// Stands for one device, or for one volume that waits for a claim.
pub type UnitId = u64;
/// The units that would do for one request, by the name of their node.
pub type UnitsByNode = HashMap<String, Vec<UnitId>>;
/// Or else, what keeps podloom from telling.
type Selection = Result<Arc<UnitsByNode>, &'static str>;

/// Kubernetes gives no claim more.
const MAX_DEVICES: i64 = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceClass {
    /// The extended resource that it backs, if any.
    pub resource: String,
    pub selectors: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct DeviceRequest {
    pub class: String,
    pub selectors: Vec<String>,
    /// Absent for all that the node has.
    pub count: Option<usize>,
}

/// A ResourceClaim, or a template for one.
#[derive(Debug, PartialEq)]
pub struct DeviceClaim {
    pub requests: Vec<DeviceRequest>,
    /// Whether it only counts and selects.
    pub is_plain: bool,
    pub allocated: Vec<UnitId>,
    /// Whether some Pod has it. If none does, the scheduler gives it other devices where need be.
    pub is_reserved: bool,
}

#[derive(Debug, PartialEq)]
pub struct ResourceSlice {
    driver: String,
    pool: String,
    generation: i64,
    node: String,
    devices: Vec<Device>,
}

#[derive(Debug, PartialEq)]
struct Device {
    id: UnitId,
    /// Its attributes and capacities as JSON text, which takes a tenth of the memory.
    details: Box<str>,
    /// Whether one claim takes it whole, with no effect on other devices.
    is_plain: bool,
}

#[derive(Clone, Default)]
pub struct ResourceSlices {
    by_name: BTreeMap<String, Arc<ResourceSlice>>,
    selections: Arc<Mutex<HashMap<Vec<String>, Selection>>>,
}

fn selectors(holder: &Value, path: &[&'static str]) -> Result<Vec<String>, EditError> {
    let mut all = Vec::new();
    let add = |one| read::at(one, &["cel", "expression"]).map(|source| all.push(source));
    read::each_item(holder, path, add).map(|()| all)
}

/// Whether it sets no field but these.
fn has_only(object: &Value, known: &[&str]) -> bool {
    let is_unset = |value: &Value| value.is_null() || *value == false || *value == json!([]);
    let mut fields = object.as_object().into_iter().flatten();
    fields.all(|(key, value)| known.contains(&key.as_str()) || is_unset(value))
}

impl Read for DeviceClass {
    fn read(class: &Value) -> Result<Self, EditError> {
        Ok(Self {
            resource: read::at(class, &["spec", "extendedResourceName"])?,
            selectors: selectors(class, &["spec", "selectors"])?,
        })
    }
}

impl Read for DeviceClaim {
    fn read(claim: &Value) -> Result<Self, EditError> {
        let is_reserved = items(&claim["status"]["reservedFor"]).next().is_some();
        let mut found =
            Self { is_reserved, requests: Vec::new(), is_plain: true, allocated: Vec::new() };
        let path = ["spec", "spec", "devices"];
        let path = &path[usize::from(claim["spec"]["spec"].is_null())..];
        read::with_field(claim, path, |devices| {
            found.is_plain = has_only(devices, &["requests", "config"]);
            read::each_item(devices, &["requests"], |request| {
                // The first beta has these fields in the request itself.
                let request = request.get("exactly").unwrap_or(request);
                let count = read::at::<i64>(request, &["count"])?.max(1);
                let known = ["name", "deviceClassName", "selectors", "allocationMode", "count"];
                found.is_plain &= has_only(request, &known) && count <= MAX_DEVICES;
                found.requests.push(DeviceRequest {
                    class: read::at(request, &["deviceClassName"])?,
                    selectors: selectors(request, &["selectors"])?,
                    count: (request["allocationMode"] != "All").then_some(count as usize),
                });
                Ok(())
            })
        })?;
        let results = items(&claim["status"]["allocation"]["devices"]["results"]);
        let id = |result: &Value| {
            stable_hash(["driver", "pool", "device"].map(|key| result[key].as_str().unwrap_or("")))
        };
        found.allocated = results.filter(|result| result["adminAccess"] != true).map(id).collect();
        Ok(found)
    }
}

impl Read for ResourceSlice {
    fn read(slice: &Value) -> Result<Self, EditError> {
        let driver: String = read::at(slice, &["spec", "driver"])?;
        let pool: String = read::at(slice, &["spec", "pool", "name"])?;
        let mut devices = Vec::new();
        read::each_item(slice, &["spec", "devices"], |device| {
            let name: String = read::at(device, &["name"])?;
            let device = device.get("basic").unwrap_or(device);
            devices.push(Device {
                id: stable_hash([&*driver, &*pool, &*name]),
                details: device.to_string().into(),
                is_plain: has_only(device, &["name", "attributes", "capacity"]),
            });
            Ok(())
        })?;
        Ok(Self {
            generation: read::at(slice, &["spec", "pool", "generation"])?,
            node: read::at(slice, &["spec", "nodeName"])?,
            driver,
            pool,
            devices,
        })
    }
}

impl ResourceSlices {
    pub fn insert(&mut self, name: &str, slice: Arc<ResourceSlice>) {
        self.by_name.insert(name.to_owned(), slice);
        self.selections = Arc::default();
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// The name of each device's node.
    pub fn nodes(&self) -> HashMap<UnitId, &str> {
        let slices = self.by_name.values();
        slices
            .flat_map(|slice| slice.devices.iter().map(|device| (device.id, &*slice.node)))
            .collect()
    }

    /// The devices that pass all the selectors.
    pub fn select(&self, selectors: Vec<String>) -> Selection {
        let mut selections = self.selections.lock();
        selections.entry(selectors).or_insert_with_key(|sources| self.search(sources)).clone()
    }

    fn search(&self, sources: &[String]) -> Selection {
        const UNREADABLE: &str = "podloom cannot evaluate one of its selectors";
        let selectors = sources.iter().map(|source| DeviceSelector::compile(source));
        let selectors = selectors.collect::<Option<Vec<_>>>().ok_or(UNREADABLE)?;
        let mut newest = HashMap::new();
        for slice in self.by_name.values() {
            let generation = newest.entry((&slice.driver, &slice.pool)).or_insert(slice.generation);
            *generation = slice.generation.max(*generation);
        }
        let mut found = UnitsByNode::new();
        for slice in self.by_name.values() {
            let is_current = newest[&(&slice.driver, &slice.pool)] == slice.generation;
            for device in slice.devices.iter().filter(|_| is_current) {
                let details = serde_json::from_str(&device.details).unwrap_or_default();
                let mut answers = selectors.iter().map(|one| one.selects(&slice.driver, &details));
                match answers.find(|answer| *answer != Some(true)) {
                    Some(None) => return Err(UNREADABLE),
                    Some(_) => {}
                    None if slice.node.is_empty() => return Err("some serve several nodes"),
                    None if !device.is_plain => return Err("some are shared, split or tainted"),
                    None => found.entry(slice.node.clone()).or_default().push(device.id),
                }
            }
        }
        Ok(found.into())
    }
}
