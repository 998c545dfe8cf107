//! The model's API server: what each request makes of an object, and admission.

use std::sync::Arc;

use serde_json::{Value, json};

use super::super::common::manifests::template_pointer;
use super::super::common::merge::three_way;
use super::super::common::world::{Address, Answer, Request};
use super::managers::{self, LAST_APPLIED};
use super::store::Store;
use super::webhook::{Review, Webhook};

const WORKLOADS: [&str; 3] = ["Deployment", "StatefulSet", "CronJob"];

pub struct ApiServer {
    pub store: Store,
    pub webhook: Webhook,
}

pub fn is_workload(kind: &str) -> bool {
    WORKLOADS.contains(&kind)
}

fn default_to(field: &mut Value, value: impl FnOnce() -> Value) {
    if field.is_null() {
        *field = value();
    }
}

fn fill_workload(object: &mut Value) {
    let pod = &mut object.pointer_mut(template_pointer(object)).unwrap()["spec"];
    let resources = &mut pod["containers"][0]["resources"];
    default_to(resources, || json!({}));
    resources.as_object_mut().unwrap().retain(|_, amounts| *amounts != json!({}));
    default_to(&mut pod["restartPolicy"], || "Always".into());
    default_to(&mut pod["schedulerName"], || "default-scheduler".into());
    if object["kind"] == "Deployment" {
        let bounds = || json!({"maxSurge": "25%", "maxUnavailable": "25%"});
        default_to(
            &mut object["spec"]["strategy"],
            || json!({"type": "RollingUpdate", "rollingUpdate": bounds()}),
        );
    } else if object["kind"] == "StatefulSet" {
        let strategy = || json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 0}});
        default_to(&mut object["spec"]["updateStrategy"], strategy);
        default_to(&mut object["spec"]["podManagementPolicy"], || "OrderedReady".into());
    }
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|key, value| key != "annotations" || *value != json!({}));
}

fn fill_pod(pod: &mut Value) {
    let resources = &mut pod["spec"]["containers"][0]["resources"];
    if resources["requests"].is_null() && !resources["limits"].is_null() {
        resources["requests"] = resources["limits"].clone();
    }
}

impl ApiServer {
    pub fn handle(&mut self, address: &Address, request: Request) -> Answer {
        let stored = self.store.get(address).cloned();
        let patched = |stored: &Value, patch: &Value| {
            let mut object = stored.clone();
            managers::patch(&mut object, patch);
            object
        };
        let (mut object, manager) = match (request, stored.as_deref()) {
            (Request::ServerSideApply(manifest), stored) => {
                let object = managers::apply(stored, &manifest, &self.store.time());
                return self.write(address, object, "kubectl");
            }
            (Request::Create(object), None) => (object, "helm"),
            (Request::Apply(manifest), None) => {
                (managers::with_last_applied(&manifest), "kubectl-client-side-apply")
            }
            (Request::Create(_) | Request::Trigger, _) | (_, None) => return Answer::Conflict,
            (Request::Apply(manifest), Some(stored)) => {
                let text = stored["metadata"]["annotations"][LAST_APPLIED].as_str();
                let applied = text.map_or(Value::Null, |text| serde_json::from_str(text).unwrap());
                let patch = three_way(&applied, &managers::with_last_applied(&manifest), stored);
                (patched(stored, &patch), "kubectl-client-side-apply")
            }
            (Request::Replace(manifest), _) => {
                let mut object = manifest.clone();
                managers::refresh_last_applied(&mut object, &manifest);
                (object, "kubectl-replace")
            }
            (Request::Patch(patch), Some(stored)) => (patched(stored, &patch), "helm"),
            (Request::Undo { template, annotations }, Some(stored)) => {
                let mut object = stored.clone();
                object["spec"]["template"] = template;
                if let Some(annotations) = annotations {
                    object["metadata"]["annotations"] = annotations;
                }
                managers::note_update(&mut object, stored, "kubectl", &self.store.time());
                return self.write(address, object, "");
            }
            (Request::Scale(replicas), Some(stored)) => {
                return self
                    .commit(address, patched(stored, &json!({"spec": {"replicas": replicas}})));
            }
            (Request::Delete | Request::DeleteLeavingPods, _) => return self.delete(address),
        };
        if is_workload(address.kind) {
            let old = stored.as_deref().unwrap_or(&Value::Null);
            managers::note_update(&mut object, old, manager, &self.store.time());
        }
        self.write(address, object, manager)
    }

    fn write(&mut self, address: &Address, object: Value, manager: &str) -> Answer {
        match is_workload(address.kind) {
            true => self.write_workload(address, object, manager),
            false => self.commit(address, object),
        }
    }

    /// The controller's empty patch.
    pub fn touch(&mut self, kind: &str, name: &str, manager: &str) -> Answer {
        let address =
            Address::new(WORKLOADS.into_iter().find(|known| *known == kind).unwrap(), name);
        let stored = self.store.get(&address).map(|stored| Value::clone(stored));
        stored.map_or(Answer::Conflict, |object| self.write_workload(&address, object, manager))
    }

    fn write_workload(&mut self, address: &Address, mut object: Value, manager: &str) -> Answer {
        let old = self.store.get(address).cloned();
        // What the server keeps is in the review, whatever the client sent.
        if let Some(old) = &old {
            for key in ["uid", "creationTimestamp", "generation", "resourceVersion"] {
                object["metadata"][key] = old["metadata"][key].clone();
            }
            object["status"] = old["status"].clone();
        }
        fill_workload(&mut object);
        let review = Review { object, old: old.as_deref(), manager };
        match self.webhook.review(&self.store, review) {
            Ok(mut object) => {
                fill_workload(&mut object);
                self.commit(address, object)
            }
            Err(why) => Answer::Refused(why),
        }
    }

    fn commit(&mut self, address: &Address, mut object: Value) -> Answer {
        let Some(old) = self.store.get(address) else {
            self.store.identify(&mut object);
            if is_workload(address.kind) {
                object["status"] = json!({});
            }
            return Answer::Accepted(self.store.put(address, object));
        };
        let annotations = |object: &Value| object["metadata"]["annotations"].clone();
        if object["spec"] != old["spec"]
            || (address.kind == "Deployment" && annotations(&object) != annotations(old))
        {
            object["metadata"]["generation"] =
                (old["metadata"]["generation"].as_i64().unwrap() + 1).into();
        }
        let is_held =
            object["metadata"]["finalizers"].as_array().is_some_and(|all| !all.is_empty());
        let stored = match object["metadata"]["deletionTimestamp"].is_null() || is_held {
            true if object == **old => Some(old.clone()),
            true => Some(self.store.put(address, object)),
            false => self.store.remove(address),
        };
        Answer::Accepted(stored.unwrap())
    }

    fn delete(&mut self, address: &Address) -> Answer {
        let mut object = Value::clone(self.store.get(address).unwrap());
        if object["metadata"]["finalizers"].as_array().is_none_or(Vec::is_empty) {
            return Answer::Accepted(self.store.remove(address).unwrap());
        } else if object["metadata"]["deletionTimestamp"].is_null() {
            let metadata = &mut object["metadata"];
            metadata["deletionTimestamp"] = self.store.time().into();
            metadata["generation"] = (metadata["generation"].as_i64().unwrap() + 1).into();
        }
        self.commit(address, object)
    }

    /// Replaces the keys of the policy's `status` or `metadata` that `patch` has, unless it has changed since `read`.
    pub fn amend_policy(&mut self, read: &Value, mut patch: Value) -> Option<Arc<Value>> {
        let address = Address::new("SchedulingPolicy", read["metadata"]["name"].as_str()?);
        let stored = self.store.get(&address)?;
        if stored["metadata"]["resourceVersion"] != read["metadata"]["resourceVersion"] {
            return None;
        }
        let mut object = Value::clone(stored);
        if let Some(status) = patch.as_object_mut()?.shift_remove("status") {
            object["status"] = status;
        }
        managers::patch(&mut object, &patch);
        match self.commit(&address, object) {
            Answer::Accepted(stored) => Some(stored),
            _ => None,
        }
    }

    /// For a Pod from one of Kubernetes' controllers.
    pub fn create_pod(&mut self, name: &str, mut pod: Value) -> Result<Arc<Value>, String> {
        fill_pod(&mut pod);
        default_to(&mut pod["spec"]["tolerations"], || json!([]));
        let defaults = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"]
            .map(|key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}));
        pod["spec"]["tolerations"].as_array_mut().unwrap().extend(defaults);
        let review = Review { object: pod, old: None, manager: "" };
        let mut pod = self.webhook.review(&self.store, review)?;
        fill_pod(&mut pod);
        self.store.identify(&mut pod);
        pod["metadata"]["name"] = name.into();
        pod["status"] = json!({"phase": "Pending"});
        Ok(self.store.put(&Address::new("Pod", name), pod))
    }

    pub fn evict(&mut self, name: &str, uid: &str) {
        let address = Address::new("Pod", name);
        if self.store.get(&address).is_some_and(|pod| pod["metadata"]["uid"] == uid) {
            let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"});
            self.store.update(&address, |pod| {
                default_to(&mut pod["status"]["conditions"], || json!([]));
                pod["status"]["conditions"].as_array_mut().unwrap().push(condition);
            });
            self.store.remove(&address);
        }
    }
}
