//! Plays every node's kubelet, as the simulation does.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::common::kubelet::{self, Stage};
use crate::support::cluster::{Cluster, path_of};
use crate::support::{Value, json};

/// Ends when the watch does.
pub fn run(cluster: &Cluster, pods: Receiver<Arc<Value>>) {
    let mut started = HashSet::new();
    let mut upcoming = Vec::<(Instant, Stage, Arc<Value>)>::new();
    loop {
        match pods.recv_timeout(Duration::from_millis(50)) {
            Ok(pod) if !pod["metadata"]["deletionTimestamp"].is_null() => {
                upcoming.retain(|(_, _, other)| other["metadata"]["uid"] != pod["metadata"]["uid"]);
                cluster.run_these(&[Value::clone(&pod)]);
            }
            Ok(pod)
                if pod["spec"]["nodeName"].is_string()
                    && started.insert(pod["metadata"]["uid"].clone()) =>
            {
                let at = |after| Instant::now() + Duration::from_millis(after);
                let stages = kubelet::stages(&pod).into_iter();
                upcoming.extend(stages.map(|(after, stage)| (at(after), stage, pod.clone())));
            }
            Err(RecvTimeoutError::Disconnected) => return,
            _ => {}
        }
        let now = Instant::now();
        for (_, stage, pod) in upcoming.extract_if(.., |(at, ..)| *at <= now) {
            let time = Timestamp::from_second(Timestamp::now().as_second()).unwrap().to_string();
            let patch = json!({"metadata": {"uid": pod["metadata"]["uid"]}, "status": kubelet::status(stage, &time)});
            cluster.request("PATCH", &format!("{}/status", path_of(&pod)), &patch);
        }
    }
}
