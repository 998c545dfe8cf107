//! What becomes of a Pod once it has a node. The model and the real control plane get the same kubelet.

use serde_json::{Value, json};

use super::events::{Edit, Millis};

/// From a Pod's binding until it is ready.
pub const START: Millis = 1_000;
/// From a Pod's binding until a container dies within the soak, or after it.
const SOON: Millis = 4_000;
const LATER: Millis = 15_000;
/// How long a Job's Pod runs if nothing kills it.
const JOB: Millis = 5_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Crash {
    pub after: Millis,
    /// Absent where the image is at fault.
    pub cause: Option<Edit>,
}

/// The first thing that kills this Pod's container. It then dies again at every restart.
pub fn crash(pod: &Value) -> Option<Crash> {
    let container = &pod["spec"]["containers"][0];
    let image = container["image"].as_str().unwrap_or("");
    let by_image = [("app:Crashes-", START), ("app:CrashesLater-", LATER)]
        .into_iter()
        .find(|(name, _)| image.starts_with(name))
        .map(|(_, after)| Crash { after, cause: None });
    let values =
        [&container["resources"]["limits"]["memory"], &pod["spec"]["nodeSelector"]["pool"]];
    let by_edits = values.into_iter().filter_map(|value| {
        let edit = Edit::spelt(value.as_str()?)?;
        let after = match edit {
            Edit::Tiny | Edit::Flaky => START,
            Edit::Modest if pod["metadata"]["labels"]["appetite"] == "large" => START,
            Edit::Tight => SOON,
            Edit::Leaky => LATER,
            _ => return None,
        };
        Some(Crash { after, cause: Some(edit) })
    });
    by_image.into_iter().chain(by_edits).min_by_key(|crash| crash.after)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Ready,
    Crashing(Crash),
    /// Only a Job's Pod ends.
    Failed(Crash),
    Succeeded,
}

/// The stages that a Pod goes through, each with its time since the binding.
pub fn stages(pod: &Value) -> Vec<(Millis, Stage)> {
    let last = match (crash(pod), pod["spec"]["restartPolicy"] == "Never") {
        (Some(crash), true) if crash.after < JOB => Some((crash.after, Stage::Failed(crash))),
        (_, true) => Some((JOB, Stage::Succeeded)),
        (crash, false) => crash.map(|crash| (crash.after, Stage::Crashing(crash))),
    };
    let ready = last.is_none_or(|(after, _)| after > START).then_some((START, Stage::Ready));
    ready.into_iter().chain(last).collect()
}

/// The Pod's status on entering a stage at this time.
pub fn status(stage: Stage, time: &str) -> Value {
    let ending = |crash: Crash| match crash.cause {
        None | Some(Edit::Flaky) => json!({"reason": "Error", "exitCode": 1, "finishedAt": time}),
        Some(_) => json!({"reason": "OOMKilled", "exitCode": 137, "finishedAt": time}),
    };
    let (phase, state) = match stage {
        Stage::Ready => ("Running", json!({"running": {"startedAt": time}})),
        Stage::Crashing(_) => ("Running", json!({"waiting": {"reason": "CrashLoopBackOff"}})),
        Stage::Failed(crash) => ("Failed", json!({"terminated": ending(crash)})),
        Stage::Succeeded => {
            ("Succeeded", json!({"terminated": {"reason": "Completed", "exitCode": 0}}))
        }
    };
    let is_ready = stage == Stage::Ready;
    let mut container = json!({
        "name": "app", "image": "app", "imageID": "", "ready": is_ready, "restartCount": 0, "state": state,
    });
    if let Stage::Crashing(crash) = stage {
        container["restartCount"] = 3.into();
        container["lastState"] = json!({"terminated": ending(crash)});
    }
    let ready = if is_ready { "True" } else { "False" };
    let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": time});
    json!({"phase": phase, "conditions": [condition], "containerStatuses": [container]})
}
