//! The snapshot itself. Files, a list of a cluster and the operator's watches all fill it the same way.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::devices::DeviceClass;
use super::facts::{FactName, FactSheet, FactValue, autoscaled};
use super::node_pools::{PoolEntry, PoolKind, PoolObjects};
use super::nodes::{NodeFacts, NodeIndex};
use super::residents;
use super::selector::Selector;
use super::usage::ClusterUsage;
use crate::manifest::{Document, Located};
use crate::model::journal::EditError;
use crate::model::node::DaemonSets;
use crate::model::pod::details::WorkloadMetadata;
use crate::model::pod::facts::ScaleTarget;
use crate::model::pod::{ClusterFacts, RuntimeClass};
use crate::model::read::{self, Read};
use crate::model::types::{Namespace, Owner, Resident, Toleration};
use crate::policy::PolicySet;
use crate::policy::lookups::{Lookups, visible};
use crate::support::error::Result;
use crate::workload::{ObjectView, kinds, malformed, workload_key};

/// What a snapshot keeps of one object.
#[derive(Clone, PartialEq)]
pub enum SnapshotEntry {
    Namespace(Arc<Namespace>),
    RuntimeClass(Box<RuntimeClass>),
    PriorityClass { is_default: bool, priority: Priority },
    Node(Arc<NodeFacts>),
    Pools(PoolEntry),
    DeviceClass(DeviceClass),
    DaemonSet { namespace: String, tolerations: Vec<Toleration> },
    Resident { node: String, pod: Box<Resident> },
    MinReplicas(Box<ScaleTarget>, i32),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Priority {
    pub value: i32,
    pub preempts: bool,
}

#[derive(Default)]
pub struct NodeSet {
    pub by_name: BTreeMap<String, Arc<NodeFacts>>,
    pub pools: PoolObjects,
    pub devices: BTreeMap<String, DeviceClass>,
    /// In a what-if, it picks the nodes that are gone, so no pool makes one like them.
    pub gone: Option<Selector>,
    index: OnceLock<NodeIndex>,
}

/// The parts that the operator follows are shared, so that it can replace one and keep the others.
#[derive(Clone, Default)]
pub struct ClusterSnapshot {
    pub namespaces: Arc<HashMap<String, Arc<Namespace>>>,
    pub facts: Arc<ClusterFacts>,
    pub nodes: Arc<NodeSet>,
    pub daemon_sets: Arc<DaemonSets>,
    /// By the name of their node.
    pub residents: HashMap<String, Vec<Resident>>,
    /// By the name of their class.
    pub priorities: Arc<BTreeMap<String, Priority>>,
    /// From files or one listing: what the policies' lookups choose from, and whether nothing else exists.
    pub looked_up: Vec<Arc<Value>>,
    pub has_all_lookups: bool,
    /// From files: that of each workload that may own a Pod there, by its key.
    pub workload_metadata: HashMap<String, Arc<WorkloadMetadata>>,
    /// Whole only where a rollout is to be played. The operator always has the LimitRanges and the autoscaler.
    pub usage: Arc<ClusterUsage>,
    /// Images' platforms and workloads' replicas, as far as they have been asked for or were in files.
    pub on_demand: Arc<FactSheet>,
}

impl NodeSet {
    pub fn index(&self) -> &NodeIndex {
        self.index.get_or_init(|| {
            let nodes: Vec<_> = self.by_name.values().map(Arc::as_ref).collect();
            let backed = self.devices.values().map(|class| class.resource.clone());
            let mut pools = self.pools.pools();
            if let Some(Selector(rules)) = &self.gone {
                pools.iter_mut().for_each(|pool| pool.avoid(rules));
            }
            NodeIndex::new(&nodes, pools, backed.collect())
        })
    }
}

impl Clone for NodeSet {
    /// A copy is made to be changed, which outdates the index.
    fn clone(&self) -> Self {
        Self {
            by_name: self.by_name.clone(),
            pools: self.pools.clone(),
            devices: self.devices.clone(),
            gone: self.gone.clone(),
            index: OnceLock::new(),
        }
    }
}

impl SnapshotEntry {
    /// What an object says of the nodes that can be made. A DaemonSet has both this entry and another.
    pub fn of_pools(view: ObjectView) -> Result<Option<Self>, EditError> {
        Ok(PoolEntry::read(view)?.map(Self::Pools))
    }

    /// `None` for an object of a kind that does not matter.
    pub fn read(view: ObjectView) -> Result<Option<Self>, EditError> {
        let object = view.object;
        Ok(match (kinds::group(view.api_version), view.kind) {
            ("", "Namespace") => Some(Self::Namespace(Namespace::read(object)?.into())),
            ("", "Node") => Some(Self::Node(NodeFacts::read(object)?.into())),
            ("node.k8s.io", "RuntimeClass") => {
                Some(Self::RuntimeClass(RuntimeClass::read(object)?.into()))
            }
            ("scheduling.k8s.io", "PriorityClass") => {
                let preempts = object["preemptionPolicy"] != "Never";
                let priority =
                    Priority { value: read::at(object, &["value"]).unwrap_or(0), preempts };
                Some(Self::PriorityClass { is_default: object["globalDefault"] == true, priority })
            }
            ("resource.k8s.io", "DeviceClass") => {
                Some(Self::DeviceClass(DeviceClass::read(object)?))
            }
            ("autoscaling", _) => autoscaled(view, view.namespace().unwrap_or("default"))
                .map(|(target, least)| Self::MinReplicas(target.into(), least)),
            ("apps", "DaemonSet") => {
                let ((namespace, _), tolerations) = residents::daemon_set(object);
                Some(Self::DaemonSet { namespace, tolerations })
            }
            ("", "Pod") => residents::resident(object)
                .map(|(node, pod)| Self::Resident { node: node.to_owned(), pod: pod.into() }),
            _ => None,
        })
    }
}

impl ClusterSnapshot {
    pub fn insert(&mut self, name: String, entry: SnapshotEntry) {
        match entry {
            SnapshotEntry::Namespace(namespace) => {
                Arc::make_mut(&mut self.namespaces).insert(name, namespace);
            }
            SnapshotEntry::RuntimeClass(class) => {
                Arc::make_mut(&mut self.facts).runtime_classes.insert(name, *class);
            }
            SnapshotEntry::PriorityClass { is_default, priority } => {
                Arc::make_mut(&mut self.priorities).insert(name.clone(), priority);
                Arc::make_mut(&mut self.facts).priority_classes.insert(name, is_default);
            }
            SnapshotEntry::Node(mut node) => {
                // A Node in a file that replaces a real one is that node, and no pool.
                if !node.is_real && self.nodes.by_name.get(&name).is_some_and(|old| old.is_real) {
                    Arc::make_mut(&mut node).is_real = true;
                }
                self.change_nodes().by_name.insert(name, node);
            }
            SnapshotEntry::Pools(entry) => self.change_nodes().pools.insert(entry),
            SnapshotEntry::DeviceClass(class) => {
                _ = self.change_nodes().devices.insert(name, class)
            }
            SnapshotEntry::DaemonSet { namespace, tolerations } => {
                Arc::make_mut(&mut self.daemon_sets).insert((namespace, name), tolerations);
            }
            SnapshotEntry::MinReplicas(target, least) => {
                let name = FactName::MinReplicas(*target);
                self.on_demand.store.insert(name, FactValue::Count(Some(least)))
            }
            SnapshotEntry::Resident { node, pod } => {
                self.residents.entry(node).or_default().push(*pod)
            }
        }
    }

    /// Takes note of an object if it is of a kind that matters.
    pub fn add(&mut self, view: ObjectView) -> Result<(), EditError> {
        for entry in
            [SnapshotEntry::read(view)?, SnapshotEntry::of_pools(view)?].into_iter().flatten()
        {
            self.insert(view.name().to_owned(), entry);
        }
        Ok(())
    }

    /// Only a fit check needs the nodes, so without `with_nodes` a malformed one is no error.
    pub fn add_document(&mut self, document: &Document, with_nodes: bool) -> Result<()> {
        let is_of_nodes = |view: ObjectView| {
            matches!(view.kind, "Node" | "DeviceClass")
                || PoolKind::of(view).is_some_and(|kind| kind != PoolKind::DaemonSet)
        };
        for located in
            document.objects()?.iter().filter(|located| with_nodes || !is_of_nodes(located.view()))
        {
            self.add(located.view()).map_err(|error| malformed(document, located, &error))?;
        }
        Ok(())
    }

    /// Takes over what another snapshot knows, whose word wins.
    pub fn absorb(&mut self, other: Self) {
        Arc::make_mut(&mut self.namespaces).extend(Arc::unwrap_or_clone(other.namespaces));
        let facts = Arc::make_mut(&mut self.facts);
        let more = Arc::unwrap_or_clone(other.facts);
        facts.runtime_classes.extend(more.runtime_classes);
        facts.priority_classes.extend(more.priority_classes);
        Arc::make_mut(&mut self.priorities).extend(Arc::unwrap_or_clone(other.priorities));
        let (nodes, more) = (self.change_nodes(), Arc::unwrap_or_clone(other.nodes));
        nodes.by_name.extend(more.by_name);
        nodes.pools.extend(more.pools);
        nodes.devices.extend(more.devices);
        Arc::make_mut(&mut self.daemon_sets).extend(Arc::unwrap_or_clone(other.daemon_sets));
        self.on_demand.store.absorb(&other.on_demand.store);
        self.looked_up.extend(other.looked_up);
        self.workload_metadata.extend(other.workload_metadata);
        for (node, pods) in other.residents {
            self.residents.entry(node).or_default().extend(pods);
        }
    }

    pub fn change_nodes(&mut self) -> &mut NodeSet {
        let nodes = Arc::make_mut(&mut self.nodes);
        nodes.index.take();
        nodes
    }

    pub fn node_index(&self) -> &NodeIndex {
        self.nodes.index()
    }

    /// That of a pod which names this class, or none.
    pub fn priority(&self, class: &str) -> Priority {
        let value = match class {
            "system-cluster-critical" => 2_000_000_000,
            "system-node-critical" => 2_000_001_000,
            _ => 0,
        };
        self.priorities.get(class).copied().unwrap_or(Priority { value, preempts: true })
    }

    /// One that is not known has only its name.
    pub fn namespace(&self, name: &str) -> Arc<Namespace> {
        let unknown = || Arc::new(Namespace { name: name.to_owned(), ..Default::default() });
        self.namespaces.get(name).cloned().unwrap_or_else(unknown)
    }

    pub fn metadata_of(&self, owner: &Owner, namespace: &str) -> Option<Arc<WorkloadMetadata>> {
        let known = Some(&self.workload_metadata).filter(|known| !known.is_empty())?;
        known.get(&workload_key(&owner.kind, namespace, &owner.name)).cloned()
    }

    /// Takes note of what these policies' expressions may read of an object in a file.
    pub fn add_for_expressions(&mut self, located: &Located, policies: &PolicySet) {
        let view = located.view();
        if policies.lookups().any(|lookup| lookup.has_kind_of(view)) {
            self.looked_up.push(visible(located.to_object()).into());
        }
        if policies.kinds().reads.workload_metadata {
            self.add_workload_metadata(view);
        }
    }

    pub fn add_workload_metadata(&mut self, view: ObjectView) {
        if !view.is_pod() && kinds::known(view.api_version, view.kind).is_some() {
            self.workload_metadata.insert(
                view.key(view.namespace().unwrap_or("")),
                WorkloadMetadata::of(view.object).into(),
            );
        }
    }

    /// The policies, with their lookups answered from this snapshot.
    pub fn answer_lookups(&self, policies: PolicySet) -> PolicySet {
        policies.with_lookups(&Lookups::among(&self.looked_up, self.has_all_lookups))
    }
}
