//! What every replica of podloom knows: its loaded policies, their gates, and its snapshot.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::super::common::manifests::LOOKUP;
use super::super::common::world::Address;
use super::store::{NAMESPACE, Store};
use crate::engine::rollout::Gates;
use crate::fuzz::engine::REVIEWER;
use crate::operator::loader::{Availability, LoadInputs, Plugins};
use crate::operator::policies::{LoadedPolicies, PolicyDocument, PolicyLoad};
use crate::plugin::PolicyKind;
use crate::policy::PolicySet;
use crate::policy::lookups::{Lookups, visible};
use crate::snapshot::ClusterSnapshot;
use crate::workload::ownership::{OwnerChain, controller_of, stated_owners};
use crate::workload::{EvalContext, ObjectView, running_pod};

const MAX_LOADS: usize = 4000;

thread_local! {
    /// The policies that have loaded, by their specs.
    static LOADS: RefCell<HashMap<String, PolicyLoad>> = RefCell::default();
}

#[derive(Default)]
pub struct Replica {
    /// How much of the store's log has been read, for the policies and for the snapshot.
    read: [usize; 2],
    /// By name.
    stored: BTreeMap<String, Arc<Value>>,
    pub documents: BTreeMap<String, Arc<PolicyDocument>>,
    looked_up: Vec<Arc<Value>>,
    pub policies: LoadedPolicies,
    pub snapshot: Arc<ClusterSnapshot>,
    pub nodes_version: u64,
}

fn plugins_of(policy: &Value) -> Plugins {
    let load = |mutator: &Value| {
        let name = mutator["plugin"].as_str().unwrap();
        let plugin = REVIEWER.catalog.load(name).unwrap();
        let digest = format!("sha256:{}", plugin.digest);
        (name.to_owned(), Availability::Ready { plugin, digest })
    };
    policy["spec"]["mutators"].as_array().unwrap().iter().map(load).collect()
}

fn shared(spec: String, load: impl FnOnce() -> PolicyLoad) -> PolicyLoad {
    if let Some(known) = LOADS.with_borrow(|loads| loads.get(&spec).cloned()) {
        return known;
    }
    let loaded = load();
    LOADS.with_borrow_mut(|loads| {
        if loads.len() == MAX_LOADS {
            loads.clear();
        }
        loads.insert(spec, loaded.clone());
    });
    loaded
}

/// A Pod's owners. The operator's cache of them asks the API server for what it lacks, so it never lags.
pub fn owners_of(store: &Store, pod: &Value) -> OwnerChain {
    let (mut chain, mut object) = (OwnerChain::default(), pod);
    while let Some((owner, uid)) = controller_of(object) {
        let kinds = ["ReplicaSet", "Job", "Deployment", "StatefulSet", "CronJob"];
        let kind = kinds.into_iter().find(|kind| *kind == owner.kind);
        let found = kind.and_then(|kind| store.get(&Address::new(kind, &owner.name)));
        chain.owners.push(owner);
        let Some(found) = found.filter(|found| found["metadata"]["uid"] == uid) else {
            return chain;
        };
        (object, chain.created) = (found, Some(running_pod::created(found)));
    }
    OwnerChain { inherits: !chain.owners.is_empty(), ..chain }
}

impl Replica {
    pub fn context(&self, object: &Value, chain: Option<&OwnerChain>) -> EvalContext {
        EvalContext {
            facts: None,
            namespace: self.snapshot.namespace(NAMESPACE),
            cluster: self.snapshot.facts.clone(),
            owners: chain.map_or_else(|| stated_owners(object), |chain| chain.owners.clone()),
            owner_metadata: None,
        }
    }

    pub fn follow_snapshot(&mut self, store: &Store) {
        let news = &store.log[std::mem::replace(&mut self.read[1], store.log.len())..];
        for event in news.iter().filter(|event| matches!(event.address.kind, "Node" | "Namespace"))
        {
            let object = store.get(&event.address).unwrap();
            Arc::make_mut(&mut self.snapshot).add(ObjectView::of(object)).unwrap();
            self.nodes_version += 1;
        }
    }

    pub fn follow_policies(&mut self, store: &Store) {
        let news = &store.log[std::mem::replace(&mut self.read[0], store.log.len())..];
        let has_news = |kind| news.iter().any(|event| event.address.kind == kind);
        if has_news("ConfigMap") {
            let stored = store.get(&Address::new("ConfigMap", LOOKUP));
            self.looked_up =
                Vec::from_iter(stored.map(|object| visible(Value::clone(object)).into()));
        } else if !has_news("SchedulingPolicy") {
            return;
        }
        self.documents
            .retain(|name, _| store.get(&Address::new("SchedulingPolicy", name)).is_some());
        store.all("SchedulingPolicy").for_each(|policy| self.note(policy));
        let mut loads = BTreeMap::new();
        let mut is_changed = self.documents.len() != self.policies.loads.len();
        for name in self.documents.keys() {
            let key = (PolicyKind::Pod, name.clone());
            let earlier = self.policies.loads.get(&key);
            let load = self.load(name, earlier);
            is_changed |= earlier.is_none_or(|earlier| !Arc::ptr_eq(earlier, &load));
            loads.insert(key, load);
        }
        if is_changed {
            self.policies.serving =
                PolicySet::new(loads.values().filter_map(|load| load.policy.clone())).into();
        }
        let gates =
            self.documents.iter().map(|(name, document)| (name.clone(), document.gate.clone()));
        (self.policies.loads, self.policies.gates) = (loads, Gates::of(gates).into());
    }

    /// The leader goes by what it has written, even while its watch lags.
    pub fn note(&mut self, policy: &Arc<Value>) {
        let name = ObjectView::of(policy).name().to_owned();
        if self
            .stored
            .insert(name.clone(), policy.clone())
            .is_none_or(|known| !Arc::ptr_eq(&known, policy))
        {
            self.documents.insert(name, PolicyDocument::new(Value::clone(policy)));
        }
    }

    fn load(&self, name: &str, earlier: Option<&Arc<PolicyLoad>>) -> Arc<PolicyLoad> {
        let (object, status) = (&self.stored[name], &self.documents[name].status);
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        let (uid, generation) = (
            metadata["uid"].as_str().unwrap().to_owned(),
            metadata["generation"].as_i64().unwrap(),
        );
        let looked_up = self.looked_up.first().filter(|_| spec["lookups"].is_object());
        let inputs = looked_up.map(|object| object.to_string()).unwrap_or_default();
        let earlier = earlier.filter(|earlier| earlier.uid == uid);
        if let Some(same) = earlier.filter(|of| of.generation == generation && of.inputs == inputs)
        {
            return same.clone();
        }
        let load = || {
            let inputs = LoadInputs {
                catalog: &REVIEWER.catalog,
                kind: PolicyKind::Pod,
                document: object,
                status,
                plugins: &plugins_of(object),
                lookups: Some(&Lookups::among(&self.looked_up, true)),
                has_namespace: &|_| true,
            };
            earlier
                .map(|earlier| PolicyLoad::clone(earlier))
                .unwrap_or_default()
                .next(&inputs, &REVIEWER.metrics)
        };
        // With a lookup, a load depends on the ones before it.
        let load = match spec["lookups"].is_null() && metadata["deletionTimestamp"].is_null() {
            true => shared(spec.to_string(), load),
            false => load(),
        };
        PolicyLoad { uid, generation, inputs, ..load }.into()
    }
}
