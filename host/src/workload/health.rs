//! How far a workload's rollout has come.

use serde_json::Value;

use super::kinds::{self, OnChange};
use super::object::ObjectView;

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    /// Rolled out, or of a sort that does not roll out by itself.
    Settled,
    Rolling(String),
    /// Its own controller has given up.
    Failed(String),
}

impl Health {
    pub fn of(object: &Value) -> Self {
        let restarting = restarting_pods(object);
        if restarting == Some(0) {
            return Self::Settled;
        }
        let status = &object["status"];
        let number = |key: &str| status[key].as_u64().unwrap_or(0);
        if Some(number("observedGeneration")) < object["metadata"]["generation"].as_u64() {
            return Self::Rolling("its controller has not seen the change".to_owned());
        }
        let replicas = object["spec"]["replicas"].as_u64().unwrap_or(1);
        let (wanted, present, updated, available) = match on_change(object) {
            OnChange::ReplaceDaemons => {
                let wanted = number("desiredNumberScheduled");
                (wanted, wanted, number("updatedNumberScheduled"), number("numberAvailable"))
            }
            _ => (
                replicas,
                number("replicas"),
                number("updatedReplicas"),
                number("availableReplicas"),
            ),
        };
        if updated >= restarting.unwrap_or(wanted) && available >= wanted && present <= wanted {
            return Self::Settled;
        }
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let text = |condition: &Value| condition["message"].as_str().unwrap_or("").to_owned();
        let refusal = conditions.clone().find(|condition| {
            condition["type"] == "ReplicaFailure" && condition["status"] == "True"
        });
        let old = present.saturating_sub(updated);
        let counts = format!(
            "it wants {wanted} and has {updated} updated and {old} old, \
             of which {available} available"
        );
        let detail = refusal.map_or(counts, text);
        match conditions.find(|condition| condition["reason"] == "ProgressDeadlineExceeded") {
            Some(_) => Self::Failed(format!("it passed its progress deadline: {detail}")),
            None => Self::Rolling(detail),
        }
    }
}

/// How many pods a template change replaces, or `None` for all of them.
pub fn restarting_pods(object: &Value) -> Option<u64> {
    let spec = &object["spec"];
    let rolls = matches!(on_change(object), OnChange::ReplaceReplicas | OnChange::ReplaceDaemons);
    if !rolls || spec["paused"] == true || spec["updateStrategy"]["type"] == "OnDelete" {
        return Some(0);
    }
    let partition = spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64()?;
    Some(spec["replicas"].as_u64().unwrap_or(1).saturating_sub(partition))
}

fn on_change(object: &Value) -> OnChange {
    let view = ObjectView::of(object);
    kinds::on_change(view.api_version, view.kind)
}
