//! How far a workload's rollout has come.

use serde_json::Value;

use super::attachments::items;
use super::kinds::{self, OnChange};
use super::object::{ObjectView, workload_key};
use super::strategy::Strategy;

/// Both a workload's status and an Event can report this. The shared words let a diagnosis avoid saying it twice.
pub(super) const PODS_REFUSED: &str = "its Pods are refused";

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    /// Rolled out, with every pod available.
    Settled,
    /// A change to its template starts no pod, so it shows nothing about that template.
    Idle(&'static str),
    Rolling(String),
    /// It will not become healthy as things are.
    Failed(String),
}

/// What an Argo Rollout with a `workloadRef` says of itself.
#[derive(Clone, Debug, PartialEq)]
pub struct ArgoStatus {
    /// The key of the workload that it refers to.
    pub workload: String,
    pub name: String,
    pub replicas: u64,
    pub strategy: Strategy,
    is_idle: bool,
    /// The workload's generation that the rest is about. Absent while it is behind the Rollout's own.
    workload_generation: Option<i64>,
    phase: String,
    message: String,
}

/// Argo writes generations as strings.
fn generation(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

/// Whether its status is about its present spec. `None` where the status does not say.
pub fn has_seen_generation(object: &Value) -> Option<bool> {
    Some(
        generation(&object["status"]["observedGeneration"])?
            >= generation(&object["metadata"]["generation"])?,
    )
}

impl ArgoStatus {
    pub fn of(rollout: &Value) -> Option<Self> {
        let view = ObjectView::of(rollout);
        let (kind, name) = view.workload_ref()?;
        Some(Self::read(
            view,
            workload_key(kind, view.namespace().unwrap_or("default"), name),
            "workloadObservedGeneration",
        ))
    }

    /// `observed` is the field of its status that has the generation of the template's holder.
    fn read(view: ObjectView, workload: String, observed: &str) -> Self {
        let (spec, status) = (&view.object["spec"], &view.object["status"]);
        let text = |key: &str| status[key].as_str().unwrap_or("");
        let is_current = has_seen_generation(view.object) == Some(true);
        let replicas = spec["replicas"].as_u64().unwrap_or(1);
        Self {
            workload,
            name: view.name().to_owned(),
            replicas,
            strategy: Strategy::of_argo_rollout(spec, replicas),
            is_idle: spec["replicas"] == 0 || spec["paused"] == true,
            workload_generation: generation(&status[observed]).filter(|_| is_current),
            phase: text("phase").to_owned(),
            message: text("message").to_owned(),
        }
    }
}

impl Health {
    pub fn of(object: &Value) -> Self {
        let restarting = restarting_pods(object);
        if object["spec"]["paused"] == true {
            return Self::Idle("it is paused");
        } else if object["spec"]["replicas"] == 0 {
            return Self::Idle("it is scaled to zero");
        } else if restarting == Some(0) {
            return Self::Idle("it does not replace its pods");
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
        if let Some(refusal) = refusal {
            return Self::Failed(format!("{PODS_REFUSED}: {}", text(refusal)));
        }
        match conditions.find(|condition| condition["reason"] == "ProgressDeadlineExceeded") {
            Some(_) => Self::Failed(format!("it passed its progress deadline: {counts}")),
            None => Self::Rolling(counts),
        }
    }

    /// `None` for a kind whose status only a policy's expression can read, and for an object with no status.
    pub fn of_known_kind(object: &Value) -> Option<Self> {
        let view = ObjectView::of(object);
        match kinds::known(view.api_version, view.kind)?.group {
            kinds::KNATIVE => None,
            _ if object["status"].is_null() => None,
            kinds::ARGO => Some(Self::of_own_argo_rollout(object)),
            _ => Some(Self::of(object)),
        }
    }

    pub fn is_unwell(&self) -> bool {
        matches!(self, Self::Rolling(_) | Self::Failed(_))
    }

    /// For a template that two things make pods from.
    pub fn worse(self, other: Self) -> Self {
        let rank = |health: &Self| match health {
            Self::Idle(_) => 0,
            Self::Settled => 1,
            Self::Rolling(_) => 2,
            Self::Failed(_) => 3,
        };
        std::cmp::max_by_key(other, self, rank)
    }

    /// That of an Argo Rollout with a template of its own.
    pub fn of_own_argo_rollout(rollout: &Value) -> Self {
        let status = ArgoStatus::read(ObjectView::of(rollout), String::new(), "observedGeneration");
        Self::of_argo_rollout(&status, generation(&rollout["metadata"]["generation"]).unwrap_or(0))
    }

    /// That of an Argo Rollout which takes its template from a workload at this generation.
    pub fn of_argo_rollout(status: &ArgoStatus, generation: i64) -> Self {
        let detail = format!("the Rollout {} is {}: {}", status.name, status.phase, status.message);
        match status.phase.as_str() {
            _ if status.is_idle => Self::Idle("its Rollout is paused or scaled to zero"),
            _ if status.workload_generation != Some(generation) => {
                Self::Rolling(format!("the Rollout {} has not seen the change", status.name))
            }
            "Healthy" => Self::Settled,
            "Degraded" => Self::Failed(detail),
            _ => Self::Rolling(detail),
        }
    }
}

/// Whether its present template has finished rolling out, however it has fared since. Where the status cannot tell,
/// it has.
pub fn has_rolled_out(object: &Value) -> bool {
    let (view, status) = (ObjectView::of(object), &object["status"]);
    let is_complete = |condition: &Value| condition["reason"] == "NewReplicaSetAvailable";
    has_seen_generation(object) != Some(false)
        && match kinds::built_in(view.api_version, view.kind).map_or("", |known| known.kind) {
            "Deployment" => items(&status["conditions"]).any(is_complete),
            "StatefulSet" => status["currentRevision"] == status["updateRevision"],
            "DaemonSet" => {
                status["updatedNumberScheduled"].as_u64().unwrap_or(0)
                    >= status["desiredNumberScheduled"].as_u64().unwrap_or(0)
            }
            _ => true,
        }
}

/// Whether one of Kubernetes' own controllers would replace an evicted Pod of this workload with one like it.
/// Under `OnDelete` the new Pod may take a template that its owner is holding back.
pub fn is_evictable(view: ObjectView) -> bool {
    view.is_built_in(&[
        "Deployment",
        "StatefulSet",
        "DaemonSet",
        "ReplicaSet",
        "ReplicationController",
    ]) && view.object["spec"]["updateStrategy"]["type"] != "OnDelete"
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
