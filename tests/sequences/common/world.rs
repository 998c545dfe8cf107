//! What a sequence is played against: the model, or a real control plane.

use std::sync::Arc;

use serde_json::Value;

use super::events::{Cache, Millis};

/// An object in the sequence's namespace, or of the whole cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub kind: &'static str,
    pub name: String,
}

impl Address {
    pub fn new(kind: &'static str, name: impl Into<String>) -> Self {
        Self { kind, name: name.into() }
    }
}

#[derive(Debug)]
pub enum Request {
    /// `kubectl apply`, `kubectl apply --server-side --force-conflicts` and `kubectl replace`.
    Apply(Value),
    ServerSideApply(Value),
    Replace(Value),
    /// These two come from the field manager `helm`. The patch is strategic where the kind allows it.
    Create(Value),
    Patch(Value),
    /// What `kubectl rollout undo` sends. For a Deployment, that includes the annotations of the ReplicaSet.
    Undo {
        template: Value,
        annotations: Option<Value>,
    },
    Scale(u8),
    Delete,
    DeleteLeavingPods,
    /// Has a CronJob start a Job.
    Trigger,
}

#[derive(Clone, Debug)]
pub enum Answer {
    /// With the object as it is stored, where there is one.
    Accepted(Arc<Value>),
    /// By podloom.
    Refused(String),
    /// The object has changed since it was read, or has gone.
    Conflict,
}

#[derive(Clone, Debug)]
pub enum Change {
    Stored(Arc<Value>),
    Removed(Arc<Value>),
    /// Until then, a cache stands still. With no cache, there is no leader.
    Outage {
        cache: Option<Cache>,
        until: Millis,
    },
}

#[derive(Clone, Debug)]
pub struct Observation {
    pub at: Millis,
    pub change: Change,
}

pub trait World {
    fn namespace(&self) -> &str;
    /// How long podloom may take to learn of a change, and the watch to report one.
    fn slack(&self) -> Millis;
    fn now(&self) -> Millis;
    fn get(&self, address: &Address) -> Option<Arc<Value>>;
    fn pods(&self) -> Vec<Arc<Value>>;
    fn send(&mut self, address: &Address, request: Request) -> Answer;
    /// Lets this much time pass, and then whatever happens at once.
    fn run(&mut self, time: Millis);
    /// What has happened since the last call, in order.
    fn observations(&mut self) -> Vec<Observation>;
    fn lag(&mut self, cache: Cache, time: Millis);
    fn crash(&mut self, after_writes: u8, time: Millis);
}
