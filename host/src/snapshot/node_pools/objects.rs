//! The objects that say which nodes can be made, and how they come together.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::compute_class;
use super::karpenter::{KarpenterPool, NodeClass};
use super::pool::NodePool;
use super::providers::Provider;
use super::rules::rule;
use crate::model::footprint::{self, Footprint};
use crate::model::journal::EditError;
use crate::model::read::{self, Read};
use crate::model::types::{Amounts, Labels, NodeTerm, Requirement, Toleration};
use crate::model::{defaults, pod};
use crate::workload::attachments::{Attachments, HostPort};
use crate::workload::{ObjectView, kinds};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PoolKind {
    NodePool,
    Ec2NodeClass,
    AutoModeNodeClass,
    ComputeClass,
    DaemonSet,
}

/// What is kept of one object.
#[derive(Clone, PartialEq)]
pub struct PoolEntry {
    key: (PoolKind, String),
    object: Arc<PoolObject>,
}

#[derive(PartialEq)]
enum PoolObject {
    NodePool(Box<KarpenterPool>),
    NodeClass(NodeClass),
    ComputeClass(Vec<NodePool>),
    Daemon(Daemon),
}

/// A DaemonSet's Pod, which takes part of each new node that it can run on.
#[derive(PartialEq)]
struct Daemon {
    /// A node must meet one of these lists.
    terms: Vec<Vec<Requirement>>,
    tolerations: Vec<Toleration>,
    requests: Amounts,
    ports: Vec<HostPort>,
}

#[derive(Clone, Default)]
pub struct PoolObjects(BTreeMap<(PoolKind, String), Arc<PoolObject>>);

impl PoolKind {
    const ALL: [Self; 5] = [
        Self::NodePool,
        Self::Ec2NodeClass,
        Self::AutoModeNodeClass,
        Self::ComputeClass,
        Self::DaemonSet,
    ];

    /// Its API version, kind and plural.
    pub fn names(self) -> [&'static str; 3] {
        match self {
            Self::NodePool => ["karpenter.sh/v1", "NodePool", "nodepools"],
            Self::Ec2NodeClass => ["karpenter.k8s.aws/v1", "EC2NodeClass", "ec2nodeclasses"],
            Self::AutoModeNodeClass => ["eks.amazonaws.com/v1", "NodeClass", "nodeclasses"],
            Self::ComputeClass => ["cloud.google.com/v1", "ComputeClass", "computeclasses"],
            Self::DaemonSet => ["apps/v1", "DaemonSet", "daemonsets"],
        }
    }

    pub fn of(view: ObjectView) -> Option<Self> {
        Self::ALL.into_iter().find(|one| {
            let [api_version, kind, _] = one.names();
            view.kind == kind && kinds::group(view.api_version) == kinds::group(api_version)
        })
    }
}

impl PoolEntry {
    /// `None` for an object of another kind.
    pub fn read(view: ObjectView) -> Result<Option<Self>, EditError> {
        let Some(kind) = PoolKind::of(view) else { return Ok(None) };
        let (mut name, object) = (view.name().to_owned(), view.object);
        let object = match kind {
            PoolKind::NodePool => PoolObject::NodePool(KarpenterPool::read(object)?.into()),
            PoolKind::ComputeClass => PoolObject::ComputeClass(compute_class::pools(object)?),
            PoolKind::DaemonSet => {
                name = view.key(view.namespace().unwrap_or("default"));
                // A malformed one is reported where it is read as a workload.
                let Ok(daemon) = Daemon::read(&object["spec"]["template"]) else { return Ok(None) };
                PoolObject::Daemon(daemon)
            }
            _ => PoolObject::NodeClass(NodeClass::read(object)?),
        };
        Ok(Some(Self { key: (kind, name), object: object.into() }))
    }
}

impl Read for Daemon {
    fn read(template: &serde_json::Value) -> Result<Self, EditError> {
        let selector: Labels = read::at(template, &["spec", "nodeSelector"])?;
        let mut terms = pod::required_node_terms(template)?;
        terms.extend(terms.is_empty().then(NodeTerm::default));
        terms.retain(|term| term.match_fields.iter().all(|rule| rule.operator != "In"));
        let with_selector = |term: NodeTerm| {
            let selected = selector.iter().map(|(key, value)| rule(key, "In", [value]));
            selected.chain(term.match_expressions).collect()
        };
        let (own, spec) = (read::at(template, &["spec", "tolerations"])?, &template["spec"]);
        Ok(Self {
            terms: terms.into_iter().map(with_selector).collect(),
            tolerations: defaults::pod_tolerations(own, true, spec["hostNetwork"] == true),
            requests: Footprint::of(template)?.effective().requests,
            ports: Attachments::of(spec).host_ports,
        })
    }
}

impl Daemon {
    /// One that runs on only some of the pool's machines, such as a GPU driver, does not count.
    fn runs_in(&self, pool: &NodePool) -> bool {
        let is_met = |term: &Vec<Requirement>| {
            let rules: Vec<_> = term.iter().map(|rule| pool.standard(rule)).collect();
            pool.unmet(&rules).is_none() && pool.machines(&rules).len() >= pool.machines.len()
        };
        pool.taints.iter().all(|taint| self.tolerations.iter().any(|one| one.tolerates(taint)))
            && self.terms.iter().any(is_met)
    }
}

impl PoolObjects {
    pub fn insert(&mut self, entry: PoolEntry) {
        self.0.insert(entry.key, entry.object);
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn clear(&mut self, kind: PoolKind) {
        self.0.retain(|(other, _), _| *other != kind);
    }

    fn with_class(&self, KarpenterPool { pool, class_name }: &KarpenterPool) -> NodePool {
        let (mut pool, is_auto) = (pool.clone(), pool.provider == Provider::EksAuto);
        let kind = if is_auto { PoolKind::AutoModeNodeClass } else { PoolKind::Ec2NodeClass };
        let class = self.0.get(&(kind, class_name.clone())).filter(|_| pool.unread_class.is_some());
        if let Some(PoolObject::NodeClass(class)) = class.map(Arc::as_ref) {
            class.confine(&mut pool);
        }
        pool
    }

    /// In the order in which they are tried. Karpenter goes by weight, and then by name from the end.
    pub fn pools(&self) -> Vec<NodePool> {
        let (mut pools, mut daemons) = (Vec::new(), Vec::new());
        for object in self.0.values().rev() {
            match &**object {
                PoolObject::NodePool(pool) => pools.push(self.with_class(pool)),
                PoolObject::ComputeClass(more) => pools.extend(more.iter().cloned()),
                PoolObject::Daemon(daemon) => daemons.push(daemon),
                PoolObject::NodeClass(_) => {}
            }
        }
        pools.sort_by_key(|pool| Reverse(pool.weight));
        for pool in &mut pools {
            for daemon in daemons.iter().filter(|daemon| daemon.runs_in(pool)).collect::<Vec<_>>() {
                footprint::add(&mut pool.daemon_requests, &daemon.requests);
                pool.daemon_ports.extend(daemon.ports.iter().cloned());
            }
        }
        pools
    }
}
