//! A small cluster in memory, with a clock that jumps. `webhook` and `leader` run podloom's own code, and the
//! rest stands in for Kubernetes.

mod api_server;
mod controllers;
mod index;
mod leader;
mod managers;
mod nodes;
mod replica;
mod store;
mod webhook;

use std::sync::Arc;

use serde_json::{Value, json};

use super::common::events::{Cache, Millis};
use super::common::manifests::{self, workload_named};
use super::common::world::{Address, Answer, Change, Observation, Request, World};
use api_server::ApiServer;
use controllers::Controllers;
use leader::Leader;
use nodes::Nodes;
use store::{NAMESPACE, Store};

/// What each request and its immediate consequences take. One may come before the first pass after an outage.
const MOMENT: Millis = 100;
/// The leader looks again this long after a change, and ever more rarely while nothing changes.
const PASSES: [Millis; 2] = [1_000, 4_000];
/// More rounds than this at one instant are a loop.
const ROUNDS: usize = 200;

pub struct Model {
    api: ApiServer,
    controllers: Controllers,
    nodes: Nodes,
    leader: Leader,
    changed_at: Millis,
}

impl Model {
    pub fn new() -> Self {
        let mut store = Store::default();
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
        store.put(&Address::new("Namespace", NAMESPACE), namespace);
        for mut node in manifests::nodes(NAMESPACE) {
            store.identify(&mut node);
            store.put(&Address::new("Node", node["metadata"]["name"].as_str().unwrap()), node);
        }
        Self {
            api: ApiServer { store, webhook: Default::default() },
            controllers: Controllers::default(),
            nodes: Nodes::default(),
            leader: Leader::default(),
            changed_at: 0,
        }
    }

    /// Runs everything to its fixed point.
    fn settle(&mut self) {
        let start = self.api.store.log.len();
        for _ in 0..ROUNDS {
            let before = self.api.store.log.len();
            self.controllers.run(&mut self.api);
            self.nodes.run(&mut self.api.store);
            if self.api.store.log.len() == before {
                self.leader.run(&mut self.api);
            }
            if self.api.store.log.len() == before {
                if before != start {
                    self.changed_at = self.api.store.now;
                }
                return;
            }
        }
        panic!("the cluster does not come to rest");
    }
}

impl World for Model {
    fn namespace(&self) -> &str {
        NAMESPACE
    }

    fn slack(&self) -> Millis {
        0
    }

    fn now(&self) -> Millis {
        self.api.store.now
    }

    fn get(&self, address: &Address) -> Option<Arc<Value>> {
        self.api.store.get(address).cloned()
    }

    fn pods(&self) -> Vec<Arc<Value>> {
        self.api.store.all("Pod").cloned().collect()
    }

    fn send(&mut self, address: &Address, request: Request) -> Answer {
        self.api.store.now += MOMENT;
        self.changed_at = self.api.store.now;
        if address.kind == "ConfigMap" {
            self.api.webhook.follow(&self.api.store);
        }
        match request {
            Request::Trigger => self.controllers.trigger(&mut self.api, address),
            Request::DeleteLeavingPods => {
                self.controllers.orphaning = workload_named(&address.name)
            }
            _ => {}
        }
        self.api.handle(address, request)
    }

    fn run(&mut self, time: Millis) {
        let end = self.now() + time;
        if time == 0 {
            self.settle();
        }
        while self.now() < end {
            let now = self.now();
            let pass = now + (now - self.changed_at).clamp(PASSES[0], PASSES[1]);
            let due = [
                self.nodes.next_change(),
                self.controllers.next_retry(),
                self.leader.next_recovery(now),
            ];
            self.api.store.now =
                due.into_iter().flatten().fold(pass.min(end), Millis::min).max(now + 1);
            self.settle();
        }
    }

    fn observations(&mut self) -> Vec<Observation> {
        std::mem::take(&mut self.api.store.observations)
    }

    fn lag(&mut self, cache: Cache, time: Millis) {
        self.api.store.now += MOMENT;
        let until = self.now() + time;
        match cache {
            Cache::Webhook => self.api.webhook.lag(&self.api.store, until),
            _ => self.leader.lag(cache, until),
        }
        self.api.store.observe(Change::Outage { cache: Some(cache), until: until + MOMENT });
    }

    fn crash(&mut self, after_writes: u8, time: Millis) {
        self.leader.doom(after_writes, time);
    }
}
