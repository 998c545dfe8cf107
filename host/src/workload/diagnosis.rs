//! Why a rollout is not finishing, in the words of the scheduler, the kubelet or the API server.

use std::fmt;

use serde_json::Value;

use super::attachments::items;
use super::health::{Health, PODS_REFUSED};
use crate::model::edit::Path;

/// A container may well crash once or twice while what it needs comes up.
const CRASHES: u64 = 3;
/// Why a container waits when nothing is wrong.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// How containerd and CRI-O say that the node lacks the RuntimeClass's handler.
const NO_HANDLER: [&str; 2] = ["no runtime for", "failed to find runtime handler"];
/// How the API server says that a Pod would overfill a quota.
const OVER_QUOTA: &str = "exceeded quota";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FailureCause {
    OutOfMemory,
    /// A container keeps ending, and not for lack of memory.
    Crash,
    Unschedulable,
    NoRuntimeHandler,
    /// The kubelet has no room for what the pod requests.
    RejectedByKubelet,
    /// The API server does not admit the workload's Pods.
    PodsRefused,
    Other,
}

impl FailureCause {
    /// Those that some edit can bring about.
    pub const ALL: [Self; 5] = [
        Self::OutOfMemory,
        Self::Unschedulable,
        Self::NoRuntimeHandler,
        Self::RejectedByKubelet,
        Self::PodsRefused,
    ];

    /// Whether an edit of this path in a template can bring the cause about.
    pub fn concerns(self, path: &Path) -> bool {
        let Some(field) = path.key_at(1).filter(|_| path.key_at(0) == Some("spec")) else {
            return false;
        };
        // An edit of a whole mapping is an edit of everything in it.
        let reaches = |keys: &[&str]| {
            let depth = match field {
                "resources" => 2,
                "containers" | "initContainers" => 4,
                _ => return false,
            };
            keys.iter().zip(depth..).all(|(key, at)| path.key_at(at).is_none_or(|own| own == *key))
        };
        let is_class = matches!(field, "runtimeClassName" | "priorityClassName");
        let is_placement = matches!(
            field,
            "nodeSelector"
                | "affinity"
                | "tolerations"
                | "topologySpreadConstraints"
                | "schedulerName"
                | "schedulingGates"
        );
        match self {
            Self::OutOfMemory => reaches(&["limits", "memory"]),
            Self::Unschedulable => is_placement || is_class || reaches(&["requests"]),
            Self::NoRuntimeHandler => field == "runtimeClassName",
            Self::RejectedByKubelet => reaches(&["requests"]),
            Self::PodsRefused => is_class || reaches(&[]),
            Self::Crash | Self::Other => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Diagnosis {
    pub cause: FailureCause,
    /// Waiting will not help. A pod that is only unschedulable may yet get a new node.
    pub is_final: bool,
    /// Absent where no Pod was made.
    pub pod: Option<String>,
    pub reason: String,
    pub message: String,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(pod) = &self.pod {
            write!(f, "pod {pod}: ")?;
        }
        write!(f, "{}: {}", self.reason, self.message)
    }
}

fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap_or("")
}

/// Whether the API server refuses the workload's Pods only because a quota is full.
pub fn is_over_quota(workload: &Value) -> bool {
    items(&workload["status"]["conditions"]).any(|condition| {
        condition["type"] == "ReplicaFailure" && text(condition, "message").contains(OVER_QUOTA)
    })
}

impl Diagnosis {
    pub fn is_over_quota(&self) -> bool {
        self.cause == FailureCause::PodsRefused && self.message.contains(OVER_QUOTA)
    }

    /// `None` for a pod that shows no trouble. One from before `since` had another template, so its trouble
    /// is not final.
    pub fn of_pod(pod: &Value, since: &str) -> Option<Self> {
        let (metadata, status) = (&pod["metadata"], &pod["status"]);
        let say = |cause, is_final: bool, reason: &str, message: &str| Self {
            cause,
            is_final: is_final && text(metadata, "creationTimestamp") >= since,
            pod: Some(text(metadata, "name").to_owned()),
            reason: reason.to_owned(),
            message: message.to_owned(),
        };
        if !metadata["deletionTimestamp"].is_null() {
            return None;
        } else if status["phase"] == "Failed" {
            // With no container status, the kubelet never admitted it.
            let is_rejected = items(&status["containerStatuses"]).next().is_none();
            let reason = text(status, "reason");
            let cause = if reason.starts_with("OutOf") {
                FailureCause::RejectedByKubelet
            } else {
                FailureCause::Other
            };
            return is_rejected.then(|| say(cause, true, reason, text(status, "message")));
        }
        let is_unscheduled = |condition: &&Value| {
            condition["type"] == "PodScheduled" && condition["status"] == "False"
        };
        if let Some(condition) = items(&status["conditions"]).find(is_unscheduled) {
            let (reason, message) = (text(condition, "reason"), text(condition, "message"));
            return Some(say(FailureCause::Unschedulable, false, reason, message));
        }
        items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"])).find_map(
            |container| {
                let (name, waiting) = (text(container, "name"), &container["state"]["waiting"]);
                let restarts = container["restartCount"].as_u64().unwrap_or(0);
                let last = &container["lastState"]["terminated"];
                if container["ready"] != true && restarts > 0 && last.is_object() {
                    let ending = format!(
                        "container {name} keeps ending, last with {} and exit code {}",
                        text(last, "reason"),
                        last["exitCode"]
                    );
                    let endings =
                        restarts.saturating_add(container["state"]["running"].is_null().into());
                    let cause = if last["reason"] == "OOMKilled" {
                        FailureCause::OutOfMemory
                    } else {
                        FailureCause::Crash
                    };
                    return Some(say(cause, endings >= CRASHES, "CrashLoopBackOff", &ending));
                }
                let reason =
                    waiting["reason"].as_str().filter(|reason| !STARTING.contains(reason))?;
                Some(say(FailureCause::Other, false, reason, text(waiting, "message")))
            },
        )
    }

    /// Of a warning about a workload or one of its pods, unless it is from before `since`.
    pub fn of_event(event: &Value, since: &str) -> Option<Self> {
        let message = text(event, "message");
        let pod = Some(text(&event["involvedObject"], "name").to_owned());
        let (cause, pod, reason) = match text(event, "reason") {
            _ if text(event, "lastTimestamp") < since => return None,
            "FailedCreate" => (FailureCause::PodsRefused, None, PODS_REFUSED),
            reason @ ("FailedCreatePodSandBox" | "FailedMount" | "FailedAttachVolume") => {
                let lacks_handler = NO_HANDLER.iter().any(|words| message.contains(words));
                (
                    if lacks_handler {
                        FailureCause::NoRuntimeHandler
                    } else {
                        FailureCause::Other
                    },
                    pod,
                    reason,
                )
            }
            _ => return None,
        };
        let (reason, message) = (reason.to_owned(), message.to_owned());
        Some(Self { cause, is_final: cause != FailureCause::Other, pod, reason, message })
    }

    /// The first that is final, or else the first.
    pub fn worst(all: impl IntoIterator<Item = Self>) -> Option<Self> {
        all.into_iter().min_by_key(|diagnosis| !diagnosis.is_final)
    }

    pub fn added_to(&self, health: Health) -> Health {
        match health {
            Health::Rolling(_) if self.is_final => Health::Failed(self.to_string()),
            Health::Rolling(detail) => Health::Rolling(format!("{detail}; {self}")),
            Health::Failed(detail) if self.cause != FailureCause::PodsRefused => {
                Health::Failed(format!("{detail}; {self}"))
            }
            other => other,
        }
    }
}

#[test]
fn only_trouble_that_waiting_cannot_mend_is_final() {
    use serde_json::json;
    let crashing = |restarts: u8| {
        let last = json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}});
        json!({"containerStatuses": [{"name": "app", "restartCount": restarts, "lastState": last}]})
    };
    let waiting = |reason: &str| json!({"containerStatuses": [{"state": {"waiting": {"reason": reason, "message": "m"}}}]});
    let unscheduled = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
    let rejected = json!({"phase": "Failed", "reason": "OutOfcpu"});
    for (status, since, expected) in [
        (crashing(1), "1", Some((false, FailureCause::OutOfMemory))),
        (crashing(2), "1", Some((true, FailureCause::OutOfMemory))),
        (crashing(2), "3", Some((false, FailureCause::OutOfMemory))),
        (rejected, "1", Some((true, FailureCause::RejectedByKubelet))),
        (unscheduled, "1", Some((false, FailureCause::Unschedulable))),
        (waiting("ImagePullBackOff"), "1", Some((false, FailureCause::Other))),
        (waiting("ContainerCreating"), "1", None),
    ] {
        let found = Diagnosis::of_pod(
            &json!({"metadata": {"creationTimestamp": "2"}, "status": status}),
            since,
        );
        assert_eq!(found.map(|found| (found.is_final, found.cause)), expected, "{status}");
    }
}

#[test]
fn a_cause_concerns_only_the_fields_that_can_bring_it_about() {
    use FailureCause::*;
    let all = [OutOfMemory, Crash, Unschedulable, NoRuntimeHandler, RejectedByKubelet, PodsRefused];
    for (path, expected) in [
        (
            r#"["spec", "containers", {"name": "a"}, "resources", "limits", "memory"]"#,
            &[OutOfMemory, PodsRefused][..],
        ),
        (r#"["spec", "resources", "limits", "memory"]"#, &[OutOfMemory, PodsRefused]),
        (r#"["spec", "resources", "limits", "cpu"]"#, &[PodsRefused]),
        (
            r#"["spec", "resources", "requests", "memory"]"#,
            &[Unschedulable, RejectedByKubelet, PodsRefused],
        ),
        (r#"["spec", "resources"]"#, &[OutOfMemory, Unschedulable, RejectedByKubelet, PodsRefused]),
        (r#"["spec", "runtimeClassName"]"#, &[Unschedulable, NoRuntimeHandler, PodsRefused]),
        (r#"["spec", "nodeSelector", "resources"]"#, &[Unschedulable]),
        (r#"["metadata", "labels", "tolerations"]"#, &[]),
    ] {
        let path = serde_json::from_str(path).unwrap();
        let found: Vec<_> = all.into_iter().filter(|cause| cause.concerns(&path)).collect();
        assert_eq!(found, expected, "{path}");
    }
}
