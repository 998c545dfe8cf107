//! Edits one workload, and checks what the API server stored.

use std::time::Instant;

use kube::runtime::events::EventType;
use serde_json::Value;

use super::Pass;
use super::memory::Attempts;
use crate::engine::impact::sync_state::{SyncState, sync_state};
use crate::operator::controller::context::ControllerContext;
use crate::operator::controller::nudge;
use crate::operator::controller::report::Reporter;
use crate::policy::Policy;
use crate::policy::status::Reason;

// Why a workload is still pending after an edit that was stored, and after one that was not.
const KEEPS_REVERTING: &str =
    "something keeps reverting the edit; find what, then change the policy to try again";
const DOES_NOT_REACH: &str = "the edit does not reach the stored object: \
    the webhook's selectors leave it out, or another webhook undoes it";

impl Pass<'_> {
    pub async fn step(
        &mut self,
        controller: &ControllerContext,
        reporter: &Reporter<'_>,
        key: &str,
    ) {
        let Self { workload_index, policy, .. } = *self;
        let Some(workload) = workload_index.workloads.get(key) else { return };
        let object = workload.object();
        let context = workload.context(&workload_index.snapshot.facts);
        let Some(resource) = workload_index.resource(&object) else { return };
        let written = if controller.patches_directly {
            nudge::directly(
                &controller.installation.cluster,
                resource,
                &object,
                &workload_index.policies,
                policy,
                &context,
            )
            .await
        } else {
            nudge::through_webhook(&controller.installation.cluster, resource, &object, policy)
                .await
        };
        let (mut count, mut generation) = match self.memory.attempts.remove(key) {
            Some(earlier) if earlier.epoch == workload.epoch => (earlier.count, earlier.generation),
            _ => (0, Value::Null),
        };
        let cause = match written {
            Err(error) => {
                tracing::warn!(
                    policy = policy.name,
                    workload = key,
                    %error,
                    "cannot edit a workload"
                );
                count += u32::from(!error.is_transient());
                format!("the API server refuses the edit: {error}")
            }
            Ok(stored) => {
                let after = tokio::task::block_in_place(|| {
                    sync_state(&workload_index.policies, policy, &stored, &context)
                });
                let took = !after.is_pending();
                // The same generation again means only that the cache was behind.
                let is_new = stored["metadata"]["generation"] != generation;
                generation = stored["metadata"]["generation"].clone();
                count += u32::from(is_new || !took);
                if took && is_new {
                    controller.metrics.rollout_step(&policy.name);
                    announce_edit(reporter, policy, &object, &after).await;
                }
                String::from(if took { KEEPS_REVERTING } else { DOES_NOT_REACH })
            }
        };
        let attempts =
            Attempts { count, last: Instant::now(), generation, epoch: workload.epoch, cause };
        self.memory.attempts.insert(key.to_owned(), attempts);
    }
}

async fn announce_edit(
    reporter: &Reporter<'_>,
    policy: &Policy,
    object: &Value,
    after: &SyncState,
) {
    let (reason, did) = match after {
        SyncState::Unrelated => (Reason::Undone, "took its edits back"),
        _ => (Reason::Edited, "edited the template"),
    };
    let note = format!("policy `{}` {did}", policy.name);
    reporter.event(object, EventType::Normal, reason, &note).await;
}
