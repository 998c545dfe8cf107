//! Paces a policy through the running workloads.
//!
//! A workload is entered in `status.inFlight` before it is touched, by a write that fails if the status has
//! changed. So a restart, or a second leader, can lose no slot and take none twice.

mod memory;
mod pacing;
mod step;
mod tally;

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::context::{ControllerContext, next_pass};
use super::report::{Reporter, base_status};
use super::workload_index::{IndexedWorkload, WorkloadIndex};
use crate::engine::impact::sync_state::SyncState;
use crate::operator::policies::PolicyLoad;
use crate::plugin::PolicyKind;
use crate::policy::Policy;
use crate::policy::status::PolicyStatus;
use memory::Memory;

const FINALIZER: &str = "podloom.dev/undo";

/// One look at one policy's rollout.
struct Pass<'a> {
    workload_index: &'a WorkloadIndex,
    policy: &'a Policy,
    /// The policy's place in each workload's standings.
    index: usize,
    memory: &'a mut Memory,
}

pub async fn run(context: Arc<ControllerContext>) {
    let cluster = &context.installation.cluster;
    let mut workload_index = WorkloadIndex::start(cluster, &context.changes);
    let mut reporter = Reporter::new(cluster, PolicyKind::Pod);
    let mut memories = HashMap::<String, Memory>::new();
    let mut changes = context.changes.subscribe();
    loop {
        if let Some((loaded, snapshot)) = context.policies.get().zip(context.snapshot.get())
            && tokio::task::block_in_place(|| {
                workload_index.refresh(loaded.serving.clone(), snapshot, &context.installation)
            })
        {
            memories.retain(|name, _| {
                workload_index.policies.of(PolicyKind::Pod).any(|policy| policy.name == *name)
            });
            for (document, load) in reporter.due(&context.documents, &loaded.loads) {
                reconcile(
                    &context,
                    &workload_index,
                    &mut reporter,
                    &mut memories,
                    &document,
                    &load,
                )
                .await;
            }
        }
        next_pass(&mut changes).await;
    }
}

async fn reconcile(
    context: &ControllerContext,
    workload_index: &WorkloadIndex,
    reporter: &mut Reporter<'_>,
    memories: &mut HashMap<String, Memory>,
    document: &Value,
    load: &PolicyLoad,
) {
    let old = PolicyStatus::of(document);
    let mut status = base_status(document, &old, load);
    let Some(policy) = load.policy.as_deref() else {
        reporter.publish(document, &old, &status).await;
        return;
    };
    let Some(index) = workload_index
        .policies
        .of(PolicyKind::Pod)
        .position(|indexed| std::ptr::eq(indexed, policy))
    else {
        return;
    };
    let memory = memories.entry(policy.name.clone()).or_default();
    if memory.revision != policy.revision {
        let restarted = memory.revision.is_empty() && old.observed_generation == load.generation;
        *memory = Memory::recalled(policy, &old, restarted);
    }
    let paced = policy.is_paced();
    let mut pass = Pass { workload_index, policy, index, memory };
    // While the latest version does not load, replicas may be serving different ones.
    let due = tokio::task::block_in_place(|| {
        pass.decide(&old, &mut status, paced, load.not_ready.is_none())
    });

    if let Some(finalizers) = changed_finalizers(document, policy, &status, paced) {
        reporter.amend(document, json!({"metadata": {"finalizers": finalizers}})).await;
    } else if reporter.publish(document, &old, &status).await {
        pass.announce(reporter, &status).await;
        for key in due {
            pass.step(context, reporter, &key).await;
        }
    }
}

/// The policy's finalizers, if ours is to be added or removed. It stays until the undo is done.
fn changed_finalizers(
    document: &Value,
    policy: &Policy,
    status: &PolicyStatus,
    paced: bool,
) -> Option<Vec<Value>> {
    let mut finalizers = document["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
    let undone = status.pending + status.failed + status.in_flight.len() == 0;
    let has = finalizers.iter().any(|finalizer| finalizer == FINALIZER);
    let needs = paced && !(policy.retiring && undone);
    match (has, needs) {
        (true, false) => finalizers.retain(|finalizer| finalizer != FINALIZER),
        (false, true) if !policy.retiring => finalizers.push(FINALIZER.into()),
        _ => return None,
    }
    Some(finalizers)
}

impl<'a> Pass<'a> {
    fn sync_state(&self, workload: &'a IndexedWorkload) -> &'a SyncState {
        &workload.sync_states[self.index]
    }

    fn is_pending(&self, workload: &'a IndexedWorkload) -> bool {
        self.sync_state(workload).is_pending()
    }
}
