//! Plays the kubelets for a whole cluster, with containers that fail under some memory limits.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::cluster::Cluster;
use super::*;

/// The limits under which a container is killed at once, is killed some seconds after it is ready, and hangs.
pub const KILLS: &str = "10Mi";
pub const KILLS_LATER: &str = "20Mi";
pub const HANGS: &str = "30Mi";
/// A container of this image always crashes.
pub const BAD_IMAGE: &str = "app:bad";
/// The Pods of this app take some seconds to terminate.
pub const ENDS_SLOWLY: &str = "slow";

const LATER: Duration = Duration::from_secs(6);

fn crashed(reason: &str) -> Value {
    let container = json!({
        "name": "app", "image": "app", "imageID": "", "ready": false, "restartCount": 3,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"reason": reason, "exitCode": 137}},
    });
    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": [container]})
}

/// The status of a Pod that has been on its node for this long, unless it is still starting.
fn status(pod: &Value, running_for: Duration) -> Option<Value> {
    let container = &pod["spec"]["containers"][0];
    let is_of_cron_job = pod["metadata"]["labels"]["app"] == "cron";
    Some(match container["resources"]["limits"]["memory"].as_str().unwrap_or("") {
        HANGS => return None,
        limit if is_of_cron_job => {
            json!({"phase": if limit == KILLS { "Failed" } else { "Succeeded" }})
        }
        KILLS => crashed("OOMKilled"),
        KILLS_LATER if running_for > LATER => crashed("OOMKilled"),
        _ if container["image"] == BAD_IMAGE => crashed("Error"),
        _ => json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
    })
}

fn play(cluster: &Cluster, running: &AtomicBool) {
    let mut seen = HashMap::<Value, (Instant, Option<Value>)>::new();
    let mut ending = HashMap::new();
    while running.load(SeqCst) {
        for pod in cluster.items("/api/v1/pods?fieldSelector=spec.nodeName!%3D") {
            let uid = &pod["metadata"]["uid"];
            let (since, reported) = seen.entry(uid.clone()).or_insert((Instant::now(), None));
            let wanted = status(&pod, since.elapsed());
            if !pod["metadata"]["deletionTimestamp"].is_null() {
                let ending_for = ending.entry(uid.clone()).or_insert_with(Instant::now).elapsed();
                if pod["metadata"]["labels"]["app"] != ENDS_SLOWLY || ending_for > LATER {
                    cluster.run_these(&[pod]);
                }
            } else if wanted != *reported {
                let [namespace, name] =
                    ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
                let patch = json!({"metadata": {"uid": uid}, "status": wanted});
                if cluster
                    .request(
                        "PATCH",
                        &format!("/api/v1/namespaces/{namespace}/pods/{name}/status"),
                        &patch,
                    )
                    .0
                    == 200
                {
                    *reported = wanted;
                }
            }
        }
        std::thread::sleep(Duration::from_millis(300));
    }
}

pub fn with_kubelets(cluster: &Cluster, test: impl FnOnce()) {
    let running = AtomicBool::new(true);
    std::thread::scope(|scope| {
        let _stop = Running(&running);
        scope.spawn(|| play(cluster, &running));
        test();
    });
}
