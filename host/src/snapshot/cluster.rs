//! The snapshot itself. Files, a list of a cluster and the operator's watches all fill it the same way.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::nodes::{NodeFacts, NodeIndex};
use super::residents;
use crate::manifest::Document;
use crate::model::journal::EditError;
use crate::model::node::DaemonSets;
use crate::model::pod::{ClusterFacts, RuntimeClass};
use crate::model::read::Read;
use crate::model::types::{Namespace, Resident, Toleration};
use crate::support::error::Result;
use crate::workload::ownership::stated_owners;
use crate::workload::{EvalContext, ObjectView, kinds, malformed};

/// What a snapshot keeps of one object.
#[derive(Clone, PartialEq)]
pub enum SnapshotEntry {
    Namespace(Arc<Namespace>),
    RuntimeClass(Box<RuntimeClass>),
    PriorityClass { is_default: bool },
    Node(Arc<NodeFacts>),
    DaemonSet { namespace: String, tolerations: Vec<Toleration> },
    Resident { node: String, pod: Box<Resident> },
}

/// A workload that `plan` covers.
#[derive(Clone)]
pub struct StoredWorkload {
    /// Its group, kind, namespace and name.
    pub identity: String,
    /// As JSON text, which takes a tenth of the memory of parsed JSON.
    pub text: String,
}

#[derive(Clone, Default)]
pub struct NodeSet {
    by_name: BTreeMap<String, Arc<NodeFacts>>,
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
    pub workloads: Vec<StoredWorkload>,
    /// The documents of the installed SchedulingPolicies.
    pub policies: Vec<Value>,
}

impl SnapshotEntry {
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
                Some(Self::PriorityClass { is_default: object["globalDefault"] == true })
            }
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

impl NodeSet {
    fn extend(&mut self, nodes: impl IntoIterator<Item = (String, Arc<NodeFacts>)>) {
        self.by_name.extend(nodes);
        self.index.take();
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
            SnapshotEntry::PriorityClass { is_default } => {
                Arc::make_mut(&mut self.facts).priority_classes.insert(name, is_default);
            }
            SnapshotEntry::Node(node) => Arc::make_mut(&mut self.nodes).extend([(name, node)]),
            SnapshotEntry::DaemonSet { namespace, tolerations } => {
                Arc::make_mut(&mut self.daemon_sets).insert((namespace, name), tolerations);
            }
            SnapshotEntry::Resident { node, pod } => {
                self.residents.entry(node).or_default().push(*pod)
            }
        }
    }

    /// Takes note of an object if it is of a kind that matters.
    pub fn add(&mut self, view: ObjectView) -> Result<(), EditError> {
        if let Some(entry) = SnapshotEntry::read(view)? {
            self.insert(view.name().to_owned(), entry);
        }
        Ok(())
    }

    /// Only a fit check needs the nodes, so without `with_nodes` a malformed one is no error.
    pub fn add_document(&mut self, document: &Document, with_nodes: bool) -> Result<()> {
        for located in
            document.objects()?.iter().filter(|located| with_nodes || located.kind != "Node")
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
        Arc::make_mut(&mut self.nodes).extend(Arc::unwrap_or_clone(other.nodes).by_name);
        Arc::make_mut(&mut self.daemon_sets).extend(Arc::unwrap_or_clone(other.daemon_sets));
        for (node, pods) in other.residents {
            self.residents.entry(node).or_default().extend(pods);
        }
        self.workloads.extend(other.workloads);
        self.policies.extend(other.policies);
    }

    pub fn node_index(&self) -> &NodeIndex {
        self.nodes
            .index
            .get_or_init(|| NodeIndex::new(self.nodes.by_name.values().map(Arc::as_ref)))
    }

    /// One that is not known has only its name.
    pub fn namespace(&self, name: &str) -> Arc<Namespace> {
        let unknown = || Arc::new(Namespace { name: name.to_owned(), ..Default::default() });
        self.namespaces.get(name).cloned().unwrap_or_else(unknown)
    }

    /// The context of an object, trusting its owner references. `namespace` is for one that names none.
    pub fn context(&self, view: ObjectView, namespace: &str) -> EvalContext {
        EvalContext {
            namespace: self.namespace(view.namespace().unwrap_or(namespace)),
            cluster: self.facts.clone(),
            owners: stated_owners(view.object),
        }
    }
}
