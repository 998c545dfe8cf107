//! The model's Deployment, StatefulSet and CronJob controllers, with their default strategies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::super::common::events::Millis;
use super::super::common::manifests::{template_of, workload_name, workload_named};
use super::super::common::world::Address;
use super::api_server::{ApiServer, is_workload};
use super::store::{NAMESPACE, Store};

/// A refused Pod is tried again after this long.
const BACKOFF: Millis = 5_000;

/// A ReplicaSet, or a StatefulSet's ControllerRevision.
struct Generation {
    hash: String,
    template: Value,
    /// The workload's, as they were when it was made.
    annotations: Value,
    replicas: usize,
}

#[derive(Default)]
struct Controlled {
    address: Option<Address>,
    /// The present one last.
    generations: Vec<Generation>,
    revision: usize,
    refusal: Option<(Millis, String)>,
}

#[derive(Default)]
pub struct Controllers {
    /// How much of the store's log has been read.
    read: usize,
    workloads: BTreeMap<usize, Controlled>,
    /// The workload that is being deleted without its Pods.
    pub orphaning: Option<usize>,
}

#[derive(Clone)]
struct Replica {
    name: String,
    hash: String,
    is_ready: bool,
    pod: Arc<Value>,
}

fn replicas_of(store: &Store, workload: &str) -> Vec<Replica> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let read = |pod: &Arc<Value>| {
        let labels = &pod["metadata"]["labels"];
        let hash = text(&labels["pod-template-hash"]).or(text(&labels["controller-revision-hash"]));
        Replica {
            name: text(&pod["metadata"]["name"]).unwrap(),
            hash: hash.unwrap_or_default(),
            is_ready: pod["status"]["containerStatuses"][0]["ready"] == true,
            pod: pod.clone(),
        }
    };
    store.pods_of(workload).map(read).collect()
}

fn owned_by(owner: &Value) -> Value {
    let (metadata, kind) = (&owner["metadata"], &owner["kind"]);
    json!([{"apiVersion": owner["apiVersion"], "kind": kind, "name": metadata["name"], "uid": metadata["uid"], "controller": true}])
}

fn delete(store: &mut Store, replica: &Replica) {
    store.remove(&Address::new("Pod", &replica.name));
}

/// A ReplicaSet or a Job, of which the model keeps only the metadata.
fn child(store: &mut Store, owner: &Value, kind: &'static str, name: &str) -> Arc<Value> {
    let address = Address::new(kind, name);
    store.get(&address).cloned().unwrap_or_else(|| {
        let metadata =
            json!({"name": name, "namespace": NAMESPACE, "ownerReferences": owned_by(owner)});
        let mut object =
            json!({"apiVersion": owner["apiVersion"], "kind": kind, "metadata": metadata});
        store.identify(&mut object);
        store.put(&address, object)
    })
}

fn write_status(store: &mut Store, address: &Address, status: Value) {
    if store.get(address).is_some_and(|object| object["status"] != status) {
        store.update(address, |object| object["status"] = status);
    }
}

impl Controllers {
    pub fn next_retry(&self) -> Option<Millis> {
        self.workloads.values().filter_map(|of| Some(of.refusal.as_ref()?.0 + BACKOFF)).min()
    }

    pub fn run(&mut self, api: &mut ApiServer) {
        let mut changed = BTreeSet::new();
        for event in &api.store.log[std::mem::replace(&mut self.read, api.store.log.len())..] {
            let Some(workload) = workload_named(&event.address.name) else { continue };
            if is_workload(event.address.kind) {
                self.workloads.entry(workload).or_default().address = Some(event.address.clone());
            }
            changed.insert(workload);
        }
        for (workload, controlled) in &mut self.workloads {
            let is_retried =
                controlled.refusal.take_if(|(at, _)| *at + BACKOFF <= api.store.now).is_some();
            let Some(address) =
                controlled.address.clone().filter(|_| is_retried || changed.contains(workload))
            else {
                continue;
            };
            match api.store.get(&address).cloned() {
                None => controlled.collect(
                    &mut api.store,
                    *workload,
                    self.orphaning.take_if(|of| of == workload).is_some(),
                ),
                Some(object) if address.kind == "Deployment" => {
                    controlled.deployment(api, &address, &object)
                }
                Some(object) if address.kind == "StatefulSet" => {
                    controlled.stateful_set(api, &address, &object)
                }
                Some(object) => cron_job(&mut api.store, &address, &object),
            }
        }
    }

    /// A Job is skipped while the last one runs.
    pub fn trigger(&mut self, api: &mut ApiServer, address: &Address) {
        let Some(object) =
            api.store.get(address).cloned().filter(|of| of["status"]["active"].is_null())
        else {
            return;
        };
        replicas_of(&api.store, &address.name).iter().for_each(|old| delete(&mut api.store, old));
        let name = format!("{}-{}", address.name, api.store.next_version());
        let job = child(&mut api.store, &object, "Job", &name);
        let mut status = object["status"].clone();
        status["active"] = json!([{"kind": "Job", "name": name, "uid": job["metadata"]["uid"]}]);
        status["lastScheduleTime"] = api.store.time().into();
        if Controlled::default().create(api, &job, template_of(&object), None) {
            write_status(&mut api.store, address, status);
        }
    }
}

fn cron_job(store: &mut Store, address: &Address, object: &Value) {
    let pods = replicas_of(store, &address.name);
    let mut status = object["status"].clone();
    let Some(active) = status.as_object_mut().unwrap().shift_remove("active") else { return };
    // A Job whose Pod is deleted has failed too.
    let ending = match pods.first().and_then(|of| of.pod["status"]["phase"].as_str()) {
        Some("Succeeded") => "Complete",
        Some("Failed") | None => "Failed",
        _ => return,
    };
    let job = Address::new("Job", active[0]["name"].as_str().unwrap());
    write_status(store, &job, json!({"conditions": [{"type": ending, "status": "True"}]}));
    write_status(store, address, status);
}

impl Controlled {
    fn collect(&mut self, store: &mut Store, workload: usize, leaves_pods: bool) {
        let name = workload_name(workload);
        for replica in replicas_of(store, &name) {
            match leaves_pods {
                true => {
                    _ = store.update(&Address::new("Pod", &replica.name), |pod| {
                        pod["metadata"].as_object_mut().unwrap().shift_remove("ownerReferences");
                    })
                }
                false => delete(store, &replica),
            }
        }
        for kind in ["ReplicaSet", "Job"] {
            let names =
                store.all(kind).map(|child| child["metadata"]["name"].as_str().unwrap().to_owned());
            for name in
                names.filter(|name| workload_named(name) == Some(workload)).collect::<Vec<_>>()
            {
                store.remove(&Address::new(kind, name));
            }
        }
        let mut generations = std::mem::take(&mut self.generations);
        if !leaves_pods {
            generations.clear();
            store.revisions.remove(&name);
        }
        *self = Self { generations, revision: self.revision, ..Self::default() };
    }

    /// Makes the generation of this template the last, and says whether it was not.
    fn follow_template(&mut self, store: &mut Store, object: &Value) -> bool {
        let template = template_of(object);
        let place = self.generations.iter().position(|of| of.template == *template);
        if place.is_some_and(|place| place + 1 == self.generations.len()) {
            return false;
        }
        let new = || Generation {
            hash: format!("h{}", store.next_version()),
            template: template.clone(),
            annotations: object["metadata"]["annotations"].clone(),
            replicas: 0,
        };
        let generation = place.map_or_else(new, |place| self.generations.remove(place));
        self.generations.push(generation);
        self.revision += 1;
        self.publish(store, object);
        true
    }

    fn publish(&self, store: &mut Store, object: &Value) {
        let revision = |(place, of): (usize, &Generation)| {
            let metadata =
                json!({"annotations": of.annotations, "ownerReferences": owned_by(object)});
            json!({"metadata": metadata, "revision": place, "data": {"spec": {"template": of.template}}})
        };
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        store.revisions.insert(name, self.generations.iter().enumerate().map(revision).collect());
    }

    /// A Pod with no `name` gets one from its owner's.
    fn create(
        &mut self,
        api: &mut ApiServer,
        owner: &Value,
        template: &Value,
        name: Option<String>,
    ) -> bool {
        if self.refusal.is_some() {
            return false;
        }
        let prefix = format!("{}-", owner["metadata"]["name"].as_str().unwrap());
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
        let metadata = &mut pod["metadata"];
        (metadata["namespace"], metadata["generateName"]) =
            (NAMESPACE.into(), prefix.as_str().into());
        metadata["ownerReferences"] = owned_by(owner);
        if let Some(name) = &name {
            metadata["name"] = name.as_str().into();
        }
        let name = name.unwrap_or_else(|| format!("{prefix}{:05}", api.store.next_version()));
        let Err(why) = api.create_pod(&name, pod) else { return true };
        let message = format!("admission webhook denied the request: {why}");
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": prefix}, "type": "Warning", "reason": "FailedCreate",
            "involvedObject": owned_by(owner)[0], "message": message, "lastTimestamp": api.store.time(),
        });
        api.store.put(&Address::new("Event", prefix), event);
        self.refusal = Some((api.store.now, message));
        false
    }

    /// One Pod more than it wants, and none less, is what 25% comes to with up to three replicas.
    fn scale_generations(&mut self, wanted: usize, pods: &[Replica]) {
        let ready = |of: &Generation| {
            pods.iter().filter(|pod| pod.is_ready && pod.hash == of.hash).count().min(of.replicas)
        };
        let (new, old) = self.generations.split_last_mut().unwrap();
        let mut total = old.iter().map(|of| of.replicas).sum::<usize>() + new.replicas;
        let grown = wanted.min(new.replicas + (wanted + 1).saturating_sub(total));
        total = total + grown - std::mem::replace(&mut new.replicas, grown);
        let mut spare = total.saturating_sub(wanted + new.replicas - ready(new));
        for generation in old.iter_mut() {
            let unready = (generation.replicas - ready(generation)).min(spare);
            (generation.replicas, spare) = (generation.replicas - unready, spare - unready);
        }
        let available = old.iter().map(ready).sum::<usize>() + ready(new);
        let mut spare = available.saturating_sub(wanted).min(spare);
        for generation in old {
            let taken = generation.replicas.min(spare);
            (generation.replicas, spare) = (generation.replicas - taken, spare - taken);
        }
    }

    fn deployment(&mut self, api: &mut ApiServer, address: &Address, object: &Value) {
        let wanted = object["spec"]["replicas"].as_u64().unwrap() as usize;
        let is_new = self.follow_template(&mut api.store, object);
        if is_new {
            self.refusal = None;
        }
        let mut pods = replicas_of(&api.store, &address.name);
        // The ones that are not ready go first.
        pods.sort_by_key(|pod| !pod.is_ready);
        let sizes = |of: &Self| of.generations.iter().map(|of| of.replicas).collect::<Vec<_>>();
        let mut before = Vec::new();
        while before != sizes(self) {
            before = sizes(self);
            self.scale_generations(wanted, &pods);
        }
        for place in 0..self.generations.len() {
            let Generation { hash, replicas, .. } = &self.generations[place];
            let own: Vec<_> = pods.iter().filter(|pod| pod.hash == *hash).collect();
            own.iter().skip(*replicas).for_each(|pod| delete(&mut api.store, pod));
            for _ in own.len()..*replicas {
                let Generation { hash, template, .. } = &self.generations[place];
                let owner = child(
                    &mut api.store,
                    object,
                    "ReplicaSet",
                    &format!("{}-{hash}", address.name),
                );
                let mut template = template.clone();
                template["metadata"]["labels"]["pod-template-hash"] = hash.as_str().into();
                self.create(api, &owner, &template, None);
            }
        }
        let mut status = self.counts(&api.store, address, object);
        let is_updated = status["replicas"] == status["updatedReplicas"];
        let was_complete =
            !is_new && object["status"]["conditions"][0]["reason"] == "NewReplicaSetAvailable";
        let is_complete = is_updated
            && (was_complete
                || (status["replicas"] == wanted && status["availableReplicas"] == wanted));
        let reason = if is_complete { "NewReplicaSetAvailable" } else { "ReplicaSetUpdated" };
        let is_available = if status["availableReplicas"].as_u64() >= Some(wanted as u64) {
            "True"
        } else {
            "False"
        };
        let failure = self.refusal.iter().map(|(_, why)| json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": why}));
        let conditions = [
            json!({"type": "Progressing", "status": "True", "reason": reason}),
            json!({"type": "Available", "status": is_available}),
        ];
        status["conditions"] = conditions.into_iter().chain(failure).collect();
        match is_new {
            true => {
                _ = api.store.update(address, |object| {
                    object["metadata"]["annotations"]["deployment.kubernetes.io/revision"] =
                        self.revision.to_string().into();
                    object["status"] = status;
                })
            }
            false => write_status(&mut api.store, address, status),
        }
    }

    fn counts(&self, store: &Store, address: &Address, object: &Value) -> Value {
        let (pods, hash) =
            (replicas_of(store, &address.name), &self.generations.last().unwrap().hash);
        let ready = pods.iter().filter(|pod| pod.is_ready).count();
        json!({
            "observedGeneration": object["metadata"]["generation"], "replicas": pods.len(),
            "updatedReplicas": pods.iter().filter(|pod| pod.hash == *hash).count(),
            "readyReplicas": ready, "availableReplicas": ready,
        })
    }

    /// It changes one Pod at a time, and only while those before it are ready.
    fn stateful_set(&mut self, api: &mut ApiServer, address: &Address, object: &Value) {
        let wanted = object["spec"]["replicas"].as_u64().unwrap() as usize;
        if self.follow_template(&mut api.store, object) {
            self.refusal = None;
        }
        // It has just been made, and adopts what it finds.
        if object["status"] == json!({}) {
            self.publish(&mut api.store, object);
        }
        let hash = self.generations.last().unwrap().hash.clone();
        let pods = replicas_of(&api.store, &address.name);
        for orphan in pods.iter().filter(|of| of.pod["metadata"]["ownerReferences"].is_null()) {
            api.store.update(&Address::new("Pod", &orphan.name), |pod| {
                pod["metadata"]["ownerReferences"] = owned_by(object)
            });
        }
        let names: Vec<_> =
            (0..wanted).map(|ordinal| format!("{}-{ordinal}", address.name)).collect();
        let named = |name: &String| pods.iter().find(|pod| pod.name == *name);
        match names.iter().find(|name| !named(name).is_some_and(|pod| pod.is_ready)) {
            Some(name) if named(name).is_none() => {
                let mut template = template_of(object).clone();
                template["metadata"]["labels"]["controller-revision-hash"] = hash.as_str().into();
                self.create(api, object, &template, Some(name.clone()));
            }
            Some(_) => {}
            None => {
                let surplus = pods.iter().rfind(|pod| !names.contains(&pod.name));
                let outdated = surplus.or(pods.iter().rfind(|pod| pod.hash != hash));
                outdated.into_iter().for_each(|pod| delete(&mut api.store, pod));
            }
        }
        let mut status = self.counts(&api.store, address, object);
        let is_complete = ["replicas", "updatedReplicas", "readyReplicas"]
            .iter()
            .all(|key| status[key] == wanted);
        let current = object["status"]["currentRevision"].as_str().filter(|_| !is_complete);
        status["currentRevision"] = current.unwrap_or(&hash).into();
        status["updateRevision"] = hash.into();
        write_status(&mut api.store, address, status);
    }
}
