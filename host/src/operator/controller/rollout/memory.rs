//! What the controller remembers of a rollout between passes, and whom it therefore leaves alone.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::operator::controller::workload_index::IndexedWorkload;
use crate::policy::Policy;
use crate::policy::status::{PolicyStatus, Reason};
use crate::snapshot::NodeSet;

/// After this many edits that did not last, a workload is left alone until the policy changes.
const MAX_ATTEMPTS: u32 = 3;
/// An edit that lasted this long is not held against the workload.
const LASTING: Duration = Duration::from_secs(3600);
/// Time for the cache to show a write, and the pause after a failed one.
const COOL_OFF: Duration = Duration::from_secs(2);

pub struct Attempts {
    pub count: u32,
    pub last: Instant,
    /// The workload's generation after the last one, and its [`IndexedWorkload::epoch`].
    pub generation: Value,
    pub epoch: u64,
    pub cause: String,
}

/// Why an edit would strand a workload, and when that was found on which nodes.
pub struct Stranding {
    pub why: String,
    pub at: Instant,
    pub node_index: Arc<NodeSet>,
}

/// What is remembered about one revision of a policy.
#[derive(Default)]
pub struct Memory {
    pub revision: String,
    pub attempts: HashMap<String, Attempts>,
    pub stranded: HashMap<String, Stranding>,
    pub announced: HashSet<String>,
}

impl Attempts {
    fn exhausted(cause: String) -> Self {
        Self { count: MAX_ATTEMPTS, last: Instant::now(), generation: Value::Null, epoch: 0, cause }
    }
}

impl Stranding {
    pub fn is_fresh(&self, node_index: &Arc<NodeSet>) -> bool {
        let lifetime =
            if Arc::ptr_eq(&self.node_index, node_index) { COOL_OFF * 5 } else { COOL_OFF / 2 };
        self.at.elapsed() < lifetime
    }
}

impl Memory {
    /// After a restart, the status tells which workloads were given up on.
    pub fn recalled(policy: &Policy, old: &PolicyStatus, restarted: bool) -> Self {
        let mut memory = Self { revision: policy.revision.clone(), ..Self::default() };
        for trouble in old.failures.iter().filter(|_| restarted) {
            if trouble.reason == Reason::Reverted {
                let attempts = Attempts::exhausted(trouble.message.clone());
                memory.attempts.insert(trouble.object.clone(), attempts);
            }
            memory.announced.insert(trouble.object.clone());
        }
        memory
    }

    pub fn forget_done(&mut self, is_pending: impl Fn(&str) -> bool) {
        self.stranded.retain(|key, _| is_pending(key));
        self.attempts.retain(|key, attempts| is_pending(key) || attempts.last.elapsed() < LASTING);
    }

    pub fn is_cooling(&self, key: &str) -> bool {
        self.attempts.get(key).is_some_and(|attempts| attempts.last.elapsed() < COOL_OFF)
    }

    /// Why a pending workload is being left alone, going by what was found before.
    pub fn hold(&self, key: &str, workload: &IndexedWorkload) -> Option<(Reason, String)> {
        if let Some(attempts) = self.attempts.get(key)
            && attempts.count >= MAX_ATTEMPTS
            && attempts.epoch == workload.epoch
            && !self.is_cooling(key)
        {
            return Some((Reason::Reverted, attempts.cause.clone()));
        }
        self.stranded.get(key).map(|stranding| (Reason::WouldStrand, stranding.why.clone()))
    }
}
