//! The model's etcd, and its clock.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::super::common::events::Millis;
use super::super::common::world::{Address, Change, Observation};

pub const NAMESPACE: &str = "team";
/// When every sequence starts, in milliseconds since 1970.
const EPOCH: i64 = 1_800_000_000_000;

/// One entry of the log that watches read. They take the object as it is by then.
pub struct WatchEvent {
    pub address: Address,
    pub is_removed: bool,
}

#[derive(Default)]
pub struct Store {
    pub now: Millis,
    objects: BTreeMap<Address, Arc<Value>>,
    /// The earlier templates of each workload, as ControllerRevisions. Nothing watches them.
    pub revisions: BTreeMap<String, Vec<Value>>,
    pub log: Vec<WatchEvent>,
    pub observations: Vec<Observation>,
}

impl Store {
    pub fn timestamp(&self) -> Timestamp {
        Timestamp::from_millisecond(EPOCH + self.now as i64).unwrap()
    }

    /// As Kubernetes writes times, in whole seconds.
    pub fn time(&self) -> String {
        Timestamp::from_second(self.timestamp().as_second()).unwrap().to_string()
    }

    pub fn get(&self, address: &Address) -> Option<&Arc<Value>> {
        self.objects.get(address)
    }

    pub fn all(&self, kind: &'static str) -> impl Iterator<Item = &Arc<Value>> {
        let from = self.objects.range(Address::new(kind, "")..);
        from.take_while(move |(address, _)| address.kind == kind).map(|(_, object)| object)
    }

    /// Their names start with the workload's.
    pub fn pods_of(&self, workload: &str) -> impl Iterator<Item = &Arc<Value>> {
        let [first, end] = ['-', '.'].map(|next| Address::new("Pod", format!("{workload}{next}")));
        self.objects.range(first..end).map(|(_, pod)| pod)
    }

    /// A number that no earlier write has had.
    pub fn next_version(&self) -> usize {
        self.log.len() + 1
    }

    /// Gives a new object what the API server fills in after admission.
    pub fn identify(&self, object: &mut Value) {
        let metadata = &mut object["metadata"];
        metadata["uid"] = format!("00000000-0000-4000-8000-{:012}", self.next_version()).into();
        metadata["creationTimestamp"] = self.time().into();
        metadata["generation"] = 1.into();
    }

    pub fn put(&mut self, address: &Address, object: Value) -> Arc<Value> {
        let object = self.append(address, object, false);
        self.objects.insert(address.clone(), object.clone());
        object
    }

    /// Writes nothing if nothing changes.
    pub fn update(
        &mut self,
        address: &Address,
        change: impl FnOnce(&mut Value),
    ) -> Option<Arc<Value>> {
        let old = self.objects.get(address)?;
        let mut new = Value::clone(old);
        change(&mut new);
        Some(if new == **old { old.clone() } else { self.put(address, new) })
    }

    pub fn remove(&mut self, address: &Address) -> Option<Arc<Value>> {
        let object = Arc::unwrap_or_clone(self.objects.remove(address)?);
        Some(self.append(address, object, true))
    }

    pub fn observe(&mut self, change: Change) {
        self.observations.push(Observation { at: self.now, change });
    }

    fn append(&mut self, address: &Address, mut object: Value, is_removed: bool) -> Arc<Value> {
        object["metadata"]["resourceVersion"] = self.next_version().to_string().into();
        let object = Arc::new(object);
        self.log.push(WatchEvent { address: address.clone(), is_removed });
        self.observe(if is_removed { Change::Removed } else { Change::Stored }(object.clone()));
        object
    }
}
