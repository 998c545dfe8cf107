//! Watches the whole cluster, and hands each change to the sequence that it belongs to.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::common::world::Change;
use crate::support::cluster::Cluster;
use crate::support::{Process, Value};

const WATCHED: [&str; 8] = [
    "/api/v1/pods?",
    "/api/v1/nodes?",
    "/api/v1/configmaps?fieldSelector=metadata.name=settings&",
    "/api/v1/events?fieldSelector=reason=FailedCreate&",
    "/apis/apps/v1/deployments?",
    "/apis/apps/v1/statefulsets?",
    "/apis/batch/v1/cronjobs?",
    "/apis/podloom.dev/v1alpha1/schedulingpolicies?",
];

type Subscribers = Arc<Mutex<HashMap<String, Sender<(Instant, Change)>>>>;

pub struct Watches {
    /// By namespace.
    subscribers: Subscribers,
    processes: Vec<Process>,
}

/// The names of a sequence's nodes and policies start with its namespace.
fn namespace_of(object: &Value) -> &str {
    let metadata = &object["metadata"];
    let name = metadata["namespace"].as_str().or(metadata["name"].as_str()).unwrap_or("");
    name.split('-').next().unwrap()
}

fn forward(lines: impl BufRead, subscribers: &Subscribers, pods: &Sender<Arc<Value>>) {
    for line in lines.lines().map_while(Result::ok) {
        // The last line may be cut short.
        let Ok(mut event) = serde_json::from_str::<Value>(&line) else { return };
        let (object, is_removed) = (Arc::new(event["object"].take()), event["type"] == "DELETED");
        let Some(subscriber) = subscribers.lock().unwrap().get(namespace_of(&object)).cloned()
        else {
            continue;
        };
        if object["kind"] == "Pod" && !is_removed {
            let _ = pods.send(object.clone());
        }
        let change = if is_removed { Change::Removed(object) } else { Change::Stored(object) };
        let _ = subscriber.send((Instant::now(), change));
    }
}

impl Watches {
    /// Each version of a Pod goes to `pods` too.
    pub fn start(cluster: &Cluster, pods: Sender<Arc<Value>>) -> Self {
        let subscribers = Subscribers::default();
        let start = |path: &str| {
            // Without a version, the watch of a kind that has had no write may time out.
            let line = format!("get --raw {path}watch=true&resourceVersion=0&timeoutSeconds=86400");
            let mut process = cluster.kubectl(&line).stdout(Stdio::piped()).spawn().unwrap();
            let lines = BufReader::new(process.stdout.take().unwrap());
            let (subscribers, pods) = (subscribers.clone(), pods.clone());
            std::thread::spawn(move || forward(lines, &subscribers, &pods));
            Process(process)
        };
        Self { processes: WATCHED.map(start).into(), subscribers }
    }

    pub fn are_running(&mut self) -> bool {
        self.processes.iter_mut().all(|process| process.0.try_wait().unwrap().is_none())
    }

    pub fn subscribe(&self, namespace: &str) -> Receiver<(Instant, Change)> {
        let (sender, receiver) = channel();
        self.subscribers.lock().unwrap().insert(namespace.to_owned(), sender);
        receiver
    }
}
