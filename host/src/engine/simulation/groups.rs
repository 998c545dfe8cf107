//! The pods of a cluster, grouped by shape and indexed so that a selector need not look at all of them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use super::node_groups::NodeGroups;
use super::quotas::QuotaCaps;
use super::rollout::{PodOwner, WorkloadRollout};
use crate::engine::fit::units::ClaimId;
use crate::engine::fit::volumes::{ClaimUse, device_claim_id};
use crate::model::types::Requirement;
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::devices::UnitId;
use crate::snapshot::pods::{PodFacts, PodShape, stable_hash};
use crate::snapshot::selector::{PodRule, Selector};
use crate::workload::claims::PodClaims;

/// The place of a group.
pub type GroupId = u32;

/// Pods that are alike.
pub struct PodGroup {
    pub shape: Arc<PodShape>,
    pub priority: i32,
    /// The places of the resources that one of them takes of its node, each with the thousandths.
    pub requests: Box<[(usize, i128)]>,
    /// The places of the quota caps that one of them counts against, each with the thousandths.
    pub charges: Box<[(usize, i128)]>,
    /// For running Pods it is worked out only when a new pod has claims too.
    uses: OnceLock<Option<Arc<ClaimUse>>>,
}

/// The ResourceClaims that have devices, although no Pod that is known to run has them.
#[derive(Default)]
pub struct IdleClaims {
    /// Those that some other Pod has.
    pub reserved: HashSet<ClaimId>,
    pub by_node: HashMap<String, Vec<(ClaimId, Vec<UnitId>)>>,
}

/// What the index finds groups by.
#[derive(Hash)]
enum IndexKey<'a> {
    All,
    Namespace(&'a str),
    Owner(&'a str, &'a str),
    /// Those in a namespace that do not show which workload they belong to.
    Unclaimed(&'a str),
    Label(&'a str, &'a str),
    /// Those with an anti-affinity that asks for this label, or for none in particular.
    Repelling(Option<(&'a str, &'a str)>),
    Port(u64),
    Claim(&'a str, &'a str),
}

pub struct PodGroups {
    pub snapshot: Arc<ClusterSnapshot>,
    /// What nodes offer. The first three are pods, cpu and memory.
    pub resources: Vec<String>,
    pub quotas: QuotaCaps,
    pub node_groups: NodeGroups,
    pub lowest_priority: i32,
    pub idle: IdleClaims,
    /// The replicas that each owner wants, by the hash of its key, as far as that has been stated.
    scales: HashMap<u64, u64>,
    all: Vec<PodGroup>,
    /// By the hash of a key. A collision only adds candidates, which are all tested.
    index: HashMap<u64, Vec<GroupId>>,
}

impl std::ops::Index<GroupId> for PodGroups {
    type Output = PodGroup;

    fn index(&self, id: GroupId) -> &PodGroup {
        &self.all[id as usize]
    }
}

impl IdleClaims {
    fn new(snapshot: &ClusterSnapshot, pods: &[PodFacts]) -> Self {
        let (usage, mut idle) = (&snapshot.usage, Self::default());
        let mut used = HashSet::new();
        for PodFacts { shape, .. } in pods.iter().filter(|pod| pod.node.is_some()) {
            let sources = shape.claims.iter().flat_map(|claims| &claims.devices);
            used.extend(
                sources
                    .flat_map(|one| &one.claim)
                    .map(|name| device_claim_id(&shape.namespace, name)),
            );
        }
        let nodes = usage.slices.nodes();
        for (namespace, claims) in &usage.device_claims {
            for (name, claim) in claims {
                let id = device_claim_id(namespace, name);
                if let Some(node) = claim.allocated.iter().find_map(|unit| nodes.get(unit))
                    && !used.contains(&id)
                {
                    idle.reserved.extend(claim.is_reserved.then_some(id));
                    idle.by_node
                        .entry(node.to_string())
                        .or_default()
                        .push((id, claim.allocated.clone()));
                }
            }
        }
        idle
    }
}

impl PodGroups {
    pub fn new(snapshot: Arc<ClusterSnapshot>, pods: &[PodFacts]) -> Self {
        let first = ["pods", "cpu", "memory"].map(str::to_owned);
        let mut others: Vec<_> = snapshot
            .node_index()
            .offers
            .keys()
            .filter(|name| !first.contains(name))
            .cloned()
            .collect();
        others.sort();
        Self {
            resources: first.into_iter().chain(others).collect(),
            quotas: QuotaCaps::new(&snapshot.usage),
            node_groups: (snapshot.usage.autoscaler.as_ref())
                .map_or_else(NodeGroups::default, |all| {
                    NodeGroups::new(snapshot.node_index(), all)
                }),
            lowest_priority: i32::MAX,
            idle: IdleClaims::new(&snapshot, pods),
            scales: HashMap::new(),
            all: Vec::new(),
            index: HashMap::new(),
            snapshot,
        }
    }

    /// No look-up finds the group until it is [listed](Self::list). `rollout` is absent for Pods that exist.
    pub fn add(&mut self, shape: Arc<PodShape>, rollout: Option<&WorkloadRollout>) -> GroupId {
        let request = |(place, name): (usize, &String)| {
            (place, if place == 0 { 1000 } else { shape.requests.get(name).millis() as i128 })
        };
        self.all.push(PodGroup {
            priority: shape
                .priority
                .unwrap_or_else(|| self.snapshot.priority(&shape.priority_class).value),
            requests: self
                .resources
                .iter()
                .enumerate()
                .map(request)
                .filter(|(_, millis)| *millis > 0)
                .collect(),
            charges: self.quotas.charges(&shape),
            uses: rollout.map_or_else(OnceLock::new, |rollout| rollout.volumes.uses.clone().into()),
            shape,
        });
        self.all.len() as GroupId - 1
    }

    pub fn uses(&self, id: GroupId) -> Option<&ClaimUse> {
        let PodGroup { shape, uses, .. } = &self[id];
        let of_running =
            || Some(ClaimUse::of(&self.snapshot, &shape.namespace, shape.claims.as_ref()?).into());
        uses.get_or_init(of_running).as_deref()
    }

    pub fn ids(&self) -> impl Iterator<Item = GroupId> + use<> {
        0..self.all.len() as GroupId
    }

    /// States how many replicas the owner of this group wants.
    pub fn set_scale(&mut self, id: GroupId, replicas: u64) {
        self.scales.insert(self.owner_hash(id), replicas);
    }

    pub fn scale(&self, id: GroupId) -> u64 {
        self.scales.get(&self.owner_hash(id)).copied().unwrap_or(1)
    }

    pub fn owner_hash(&self, id: GroupId) -> u64 {
        stable_hash(IndexKey::Owner(&self[id].shape.namespace, &self[id].shape.owner))
    }

    /// Drops the last group, which is not listed and has no pod.
    pub fn drop_last(&mut self) {
        self.all.pop();
    }

    pub fn list(&mut self, id: GroupId) {
        let PodGroup { shape, priority, .. } = &self.all[id as usize];
        self.lowest_priority = self.lowest_priority.min(*priority);
        let mut keys = vec![
            IndexKey::All,
            IndexKey::Namespace(&shape.namespace),
            IndexKey::Owner(&shape.namespace, &shape.owner),
        ];
        keys.extend(is_unclaimed(shape).then_some(IndexKey::Unclaimed(&shape.namespace)));
        keys.extend(shape.labels.iter().map(|(key, value)| IndexKey::Label(key, value)));
        keys.extend(shape.host_ports.iter().map(|port| IndexKey::Port(port.number)));
        let claims = shape.claims.iter().flat_map(|claims| claims.named());
        keys.extend(claims.map(|claim| IndexKey::Claim(&shape.namespace, claim)));
        for rule in &shape.anti_affinity {
            match self.rarest_label(&rule.selector) {
                Some(rule) => keys.extend(
                    rule.values.iter().map(|value| IndexKey::Repelling(Some((&rule.key, value)))),
                ),
                None => keys.push(IndexKey::Repelling(None)),
            }
        }
        for key in keys {
            self.index.entry(stable_hash(key)).or_insert_with(|| Vec::with_capacity(1)).push(id);
        }
    }

    fn find(&self, key: IndexKey) -> &[GroupId] {
        self.index.get(&stable_hash(key)).map_or(&[], Vec::as_slice)
    }

    /// Those of the lists that pass the test, in order and each once.
    fn among<'a>(
        &self,
        lists: impl IntoIterator<Item = &'a [GroupId]>,
        test: impl Fn(&PodShape) -> bool,
    ) -> Vec<GroupId> {
        let mut found: Vec<_> =
            lists.into_iter().flatten().copied().filter(|id| test(&self[*id].shape)).collect();
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The lists of the label that fewest groups have, among those that a selector asks for.
    fn by_rarest_label(&self, selector: &Selector) -> Option<Vec<&[GroupId]>> {
        let rule = self.rarest_label(selector)?;
        Some(rule.values.iter().map(|value| self.find(IndexKey::Label(&rule.key, value))).collect())
    }

    fn rarest_label<'s>(&self, selector: &'s Selector) -> Option<&'s Requirement> {
        let groups = |rule: &&Requirement| -> usize {
            rule.values.iter().map(|value| self.find(IndexKey::Label(&rule.key, value)).len()).sum()
        };
        selector.0.iter().filter(|rule| rule.operator == "In").min_by_key(groups)
    }

    /// Those lists, or `otherwise` if that is shorter.
    fn narrowest<'a>(
        &'a self,
        selector: &Selector,
        otherwise: Vec<&'a [GroupId]>,
    ) -> Vec<&'a [GroupId]> {
        let length = |lists: &[&[GroupId]]| lists.iter().map(|list| list.len()).sum::<usize>();
        self.by_rarest_label(selector)
            .filter(|lists| length(lists) < length(&otherwise))
            .unwrap_or(otherwise)
    }

    pub fn in_namespace(&self, namespace: &str, selector: &Selector) -> Vec<GroupId> {
        let lists = self.narrowest(selector, vec![self.find(IndexKey::Namespace(namespace))]);
        self.among(lists, |pod| &*pod.namespace == namespace && selector.matches(&pod.labels))
    }

    pub fn rule_selects(&self, rule: &PodRule, pod: &PodShape) -> bool {
        let by_labels = |selector: &Selector| {
            let namespace = self.snapshot.namespace(&pod.namespace);
            selector.selects(|key| match key {
                "kubernetes.io/metadata.name" => Some(&*pod.namespace),
                _ => namespace.labels.get(key).map(String::as_str),
            })
        };
        rule.selector.matches(&pod.labels)
            && (rule.namespaces.iter().any(|name| **name == *pod.namespace)
                || rule.namespace_selector.as_ref().is_some_and(by_labels))
    }

    pub fn selected_by(&self, rule: &PodRule) -> Vec<GroupId> {
        let lists = match rule.namespace_selector {
            None => self.narrowest(
                &rule.selector,
                rule.namespaces.iter().map(|name| self.find(IndexKey::Namespace(name))).collect(),
            ),
            Some(_) => self
                .by_rarest_label(&rule.selector)
                .unwrap_or_else(|| vec![self.find(IndexKey::All)]),
        };
        self.among(lists, |pod| self.rule_selects(rule, pod))
    }

    /// The groups that may have an anti-affinity to such a pod.
    pub fn repelling(&self, pod: &PodShape) -> Vec<GroupId> {
        let keys = pod.labels.iter().map(Some).chain([None]);
        self.among(keys.map(|label| self.find(IndexKey::Repelling(label))), |_| true)
    }

    pub fn using_port(&self, number: u64) -> &[GroupId] {
        self.find(IndexKey::Port(number))
    }

    pub fn using_claim(
        &self,
        namespace: &str,
        claim: &str,
        has_it: impl Fn(&PodClaims) -> bool,
    ) -> Vec<GroupId> {
        self.among([self.find(IndexKey::Claim(namespace, claim))], |pod| {
            pod.claims.as_deref().is_some_and(&has_it)
        })
    }

    /// Whether any group names this workload as its owner.
    pub fn has_owner(&self, namespace: &str, owner: &str) -> bool {
        !self.find(IndexKey::Owner(namespace, owner)).is_empty()
    }

    pub fn owned_by(&self, owner: &PodOwner) -> Vec<GroupId> {
        let is_selected = |pod: &PodShape| {
            *pod.namespace == owner.namespace && owner.selector.matches(&pod.labels)
        };
        let named =
            owner.names.iter().map(|name| self.find(IndexKey::Owner(&owner.namespace, name)));
        let found = self.among(named, is_selected);
        if !found.is_empty() || owner.selector.0.is_empty() {
            return found;
        }
        let lists =
            self.narrowest(&owner.selector, vec![self.find(IndexKey::Unclaimed(&owner.namespace))]);
        self.among(lists, |pod| is_unclaimed(pod) && is_selected(pod))
    }
}

/// A Pod that was written by hand may leave out its owner, or the label that leads to its Deployment.
fn is_unclaimed(pod: &PodShape) -> bool {
    pod.is_declared && (pod.owner.starts_with("Pod/") || pod.owner.starts_with("ReplicaSet/"))
}
