//! The model's scheduler and kubelets.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::super::common::events::Millis;
use super::super::common::kubelet::{self, Stage};
use super::super::common::world::Address;
use super::store::Store;

#[derive(Default)]
pub struct Nodes {
    /// How much of the store's log has been read.
    read: usize,
    /// By the Pod's name.
    unbound: Vec<String>,
    upcoming: BTreeMap<String, Vec<(Millis, Stage)>>,
}

fn fits(pod: &Value, node: &Value) -> bool {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let mut selector = pod["spec"]["nodeSelector"].as_object().into_iter().flatten();
    let tolerations = pod["spec"]["tolerations"].as_array().map_or(&[][..], Vec::as_slice);
    node["spec"]["unschedulable"] != true
        && selector.all(|(key, value)| node["metadata"]["labels"][key] == *value)
        && items(&node["spec"]["taints"])
            .iter()
            .all(|taint| tolerations.iter().any(|of| of["key"] == taint["key"]))
}

fn is_new(pod: &Value) -> bool {
    pod["status"]["conditions"].is_null()
}

impl Nodes {
    /// When the next container starts or ends.
    pub fn next_change(&self) -> Option<Millis> {
        self.upcoming.values().filter_map(|stages| Some(stages.first()?.0)).min()
    }

    pub fn run(&mut self, store: &mut Store) {
        let mut has_news = false;
        for event in &store.log[std::mem::replace(&mut self.read, store.log.len())..] {
            let name = &event.address.name;
            match event.address.kind {
                "Pod" if event.is_removed => {
                    self.upcoming.remove(name);
                    self.unbound.retain(|other| other != name);
                }
                "Pod"
                    if store.get(&event.address).is_some_and(|pod| is_new(pod))
                        && !self.unbound.contains(name) =>
                {
                    self.unbound.push(name.clone());
                    has_news = true;
                }
                "Node" => has_news = true,
                _ => {}
            }
        }
        if has_news {
            self.schedule(store);
        }
        for (name, stages) in &mut self.upcoming {
            if stages.first().is_some_and(|(at, _)| *at <= store.now) {
                let status = kubelet::status(stages.remove(0).1, &store.time());
                store.update(&Address::new("Pod", name), |pod| pod["status"] = status);
            }
        }
    }

    fn schedule(&mut self, store: &mut Store) {
        for name in std::mem::take(&mut self.unbound) {
            let address = Address::new("Pod", &name);
            let pod = store.get(&address).unwrap().clone();
            let node = store.all("Node").find(|node| fits(&pod, node));
            let Some(node) = node.map(|node| node["metadata"]["name"].clone()) else {
                let why = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no node fits"});
                store.update(&address, |pod| pod["status"]["conditions"] = json!([why]));
                self.unbound.push(name);
                continue;
            };
            store.update(&address, |pod| {
                pod["spec"]["nodeName"] = node;
                pod["status"]["conditions"] = json!([{"type": "PodScheduled", "status": "True"}]);
            });
            let stages =
                kubelet::stages(&pod).into_iter().map(|(after, stage)| (store.now + after, stage));
            self.upcoming.insert(name, stages.collect());
        }
    }
}
