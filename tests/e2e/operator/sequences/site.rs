//! One sequence's part of the real cluster.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::common::events::{Cache, Millis, Policy};
use super::common::manifests::{self, policy_name};
use super::common::world::{Address, Answer, Change, Observation, Request, World};
use super::watches::Watches;
use crate::support::cluster::{Cluster, path_of};
use crate::support::*;

/// What a debug build may take to react on a busy machine.
const SLACK: Millis = 6_000;
/// Once nothing has changed for this long, the watches are taken to have caught up with each other.
const QUIET: Duration = Duration::from_millis(300);
const CRON_JOB_CONTROLLER: &str = "system:serviceaccount:kube-system:cronjob-controller";

pub struct Site<'a> {
    cluster: &'a Cluster,
    namespace: String,
    started: Instant,
    changes: Receiver<(Instant, Change)>,
    unreported: Vec<Observation>,
}

fn version_of(observation: &Observation) -> u64 {
    let (Change::Stored(object) | Change::Removed(object)) = &observation.change else { return 0 };
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

fn failure(message: String) -> Answer {
    let is_stale = ["the object has been modified", "not found", "already exists"];
    match message.contains("denied the request") {
        true => Answer::Refused(message),
        false if is_stale.iter().any(|words| message.contains(words)) => Answer::Conflict,
        false => panic!("{message}"),
    }
}

impl<'a> Site<'a> {
    pub fn new(cluster: &'a Cluster, watches: &Watches, number: usize) -> Self {
        let namespace = format!("s{number}");
        let changes = watches.subscribe(&namespace);
        cluster.create(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        );
        manifests::nodes(&namespace).iter().for_each(|node| cluster.add_node(node));
        let account = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default");
        eventually(false, || cluster.get(&account).is_null());
        Self { cluster, namespace, started: Instant::now(), changes, unreported: Vec::new() }
    }

    fn path(&self, address: &Address) -> String {
        let (version, has_namespace) = match address.kind {
            "Deployment" | "StatefulSet" => ("apps/v1", true),
            "CronJob" | "Job" => ("batch/v1", true),
            "SchedulingPolicy" => ("podloom.dev/v1alpha1", false),
            kind => ("v1", kind != "Node"),
        };
        let metadata =
            json!({"name": address.name, "namespace": has_namespace.then_some(&self.namespace)});
        path_of(&json!({"apiVersion": version, "kind": address.kind, "metadata": metadata}))
    }

    fn kubectl(&self, line: &str, object: &Value) -> Answer {
        let line = format!("{line} --validate=false -f - -o json");
        let output = self.cluster.kubectl(&line).feed(object.to_string());
        if output.code == 0 {
            Answer::Accepted(output.json().into())
        } else {
            failure(output.stderr)
        }
    }

    /// `format` is the part of the content type after `application/`.
    fn http(&self, method: &str, path: &str, format: &str, body: &Value) -> Answer {
        let content_type = format!("application/{format}");
        let headers = [("content-type", content_type.as_str()), ("user-agent", "kubectl")];
        match self.cluster.request_with(&headers, method, path, body) {
            (200..300, object) => Answer::Accepted(object.into()),
            (_, status) => {
                failure(status["message"].as_str().map_or(status.to_string(), str::to_owned))
            }
        }
    }

    /// On a busy machine the operator may take long to load a policy. That counts as a cache that lags.
    fn await_status(&mut self, address: &Address) {
        let at = self.now();
        eventually(true, || {
            self.get(address).is_none_or(|policy| {
                policy["status"]["observedGeneration"] == policy["metadata"]["generation"]
                    && policy["status"]["conditions"][0]["reason"] != "Loading"
            })
        });
        let change = Change::Outage { cache: Some(Cache::Policies), until: self.now() };
        self.unreported.push(Observation { at, change });
    }

    /// Does what the CronJob's controller would if its time had come.
    fn trigger(&self, address: &Address) {
        let Some(owner) = self.get(address).filter(|owner| owner["status"]["active"].is_null())
        else {
            return;
        };
        let (now, uid) = (Timestamp::now().as_second(), &owner["metadata"]["uid"]);
        let name = format!("{}-{now}", address.name);
        let reference = json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": address.name, "uid": uid, "controller": true});
        let metadata =
            json!({"name": name, "namespace": self.namespace, "ownerReferences": [reference]});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": owner["spec"]["jobTemplate"]["spec"]});
        let headers = [("impersonate-user", CRON_JOB_CONTROLLER)];
        let jobs = format!("/apis/batch/v1/namespaces/{}/jobs", self.namespace);
        if let (201, job) = self.cluster.request_with(&headers, "POST", &jobs, &job) {
            let active = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "namespace": self.namespace, "uid": job["metadata"]["uid"]});
            let status = json!({"active": [active], "lastScheduleTime": Timestamp::from_second(now).unwrap()});
            self.cluster.request(
                "PATCH",
                &format!("{}/status", self.path(address)),
                &json!({"status": status}),
            );
        }
    }
}

impl World for Site<'_> {
    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn slack(&self) -> Millis {
        SLACK
    }

    fn now(&self) -> Millis {
        self.started.elapsed().as_millis() as Millis
    }

    fn get(&self, address: &Address) -> Option<Arc<Value>> {
        Some(self.cluster.get(&self.path(address))).filter(|object| !object.is_null()).map(Arc::new)
    }

    fn pods(&self) -> Vec<Arc<Value>> {
        let pods = self.cluster.items(&format!("/api/v1/namespaces/{}/pods", self.namespace));
        pods.into_iter().map(Arc::new).collect()
    }

    fn send(&mut self, address: &Address, request: Request) -> Answer {
        let path = self.path(address);
        let as_helm = |path: &str| format!("{path}?fieldManager=helm");
        let answer = match request {
            Request::Apply(object) => self.kubectl("apply", &object),
            Request::ServerSideApply(object) => {
                self.kubectl("apply --server-side --force-conflicts", &object)
            }
            Request::Replace(object) => self.kubectl("replace", &object),
            Request::Create(node) if address.kind == "Node" => {
                if self.get(address).is_none() {
                    self.cluster.add_node(&node);
                }
                Answer::Accepted(node.into())
            }
            Request::Create(object) => {
                self.http("POST", &as_helm(path.rsplit_once('/').unwrap().0), "json", &object)
            }
            Request::Patch(patch) if address.kind == "SchedulingPolicy" => {
                self.http("PATCH", &path, "merge-patch+json", &patch)
            }
            Request::Patch(patch) => {
                self.http("PATCH", &as_helm(&path), "strategic-merge-patch+json", &patch)
            }
            Request::Undo { template, annotations } => {
                let put =
                    |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
                let annotations =
                    annotations.map(|annotations| put("/metadata/annotations", annotations));
                let patch: Value =
                    [put("/spec/template", template)].into_iter().chain(annotations).collect();
                self.http("PATCH", &path, "json-patch+json", &patch)
            }
            Request::Scale(replicas) => self.http(
                "PATCH",
                &format!("{path}/scale"),
                "merge-patch+json",
                &json!({"spec": {"replicas": replicas}}),
            ),
            Request::Delete => {
                self.http("DELETE", &path, "json", &json!({"propagationPolicy": "Background"}))
            }
            Request::DeleteLeavingPods => {
                let answer =
                    self.http("DELETE", &path, "json", &json!({"propagationPolicy": "Orphan"}));
                eventually(true, || self.get(address).is_none());
                answer
            }
            Request::Trigger => {
                self.trigger(address);
                Answer::Conflict
            }
        };
        if address.kind == "SchedulingPolicy" {
            self.await_status(address);
        }
        answer
    }

    fn run(&mut self, time: Millis) {
        std::thread::sleep(Duration::from_millis(time));
        while let Ok((at, change)) = self.changes.recv_timeout(QUIET) {
            let at = at.saturating_duration_since(self.started).as_millis() as Millis;
            self.unreported.push(Observation { at, change });
        }
    }

    /// Each kind has a watch of its own, and etcd's versions put them in one order.
    fn observations(&mut self) -> Vec<Observation> {
        self.unreported.sort_by_key(version_of);
        std::mem::take(&mut self.unreported)
    }

    /// All sequences share the operator, so none may disturb it.
    fn lag(&mut self, _: Cache, _: Millis) {}

    fn crash(&mut self, _: u8, _: Millis) {}
}

/// What is left would only slow the other sequences down.
impl Drop for Site<'_> {
    fn drop(&mut self) {
        for kind in [
            "apps/v1/namespaces/N/deployments",
            "apps/v1/namespaces/N/statefulsets",
            "batch/v1/namespaces/N/cronjobs",
        ] {
            self.cluster.request(
                "DELETE",
                &format!("/apis/{}", kind.replace('N', &self.namespace)),
                &Value::Null,
            );
        }
        for policy in Policy::ALL {
            let address = Address::new("SchedulingPolicy", policy_name(&self.namespace, policy));
            self.cluster.request("DELETE", &self.path(&address), &Value::Null);
        }
    }
}
