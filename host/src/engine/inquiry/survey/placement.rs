//! The checks that go by where a workload's Pods are and what they ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use serde::Serialize;

use super::finding::{Check, SurveyFinding};
use super::mend::Mend;
use crate::engine::assess::{PodSet, ReplacementPod};
use crate::engine::fit::{Fit, footprint_in_cluster};
use crate::engine::simulation::{POOL_LABELS, pool_names};
use crate::model::types::Taint;
use crate::snapshot::node_pools::{CAPACITY_TYPE, HOSTNAME, ZONE, is_accelerator};
use crate::snapshot::{CORDON, NodeId, NodeIndex};
use crate::support::text::count;
use crate::workload::WorkloadKey;

/// The labels by which the providers mark a spot node.
const SPOT: [(&str, &str); 7] = [
    (CAPACITY_TYPE, "spot"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("cloud.google.com/gke-provisioning", "spot"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
    ("node.kubernetes.io/lifecycle", "spot"),
];

/// What the checks need to know of each node.
pub struct NodeTraits<'a> {
    index: &'a NodeIndex,
    /// Each zone's name and running nodes, in order.
    pub zones: Vec<(Arc<str>, FixedBitSet)>,
    zone_of: Vec<Option<usize>>,
    pool_of: Vec<&'a str>,
    spot: FixedBitSet,
    accelerated: FixedBitSet,
    /// What keeps a pod off just those.
    off_accelerators: Option<Mend>,
}

/// Where one workload's Pods are.
#[derive(Serialize)]
pub struct Whereabouts {
    #[serde(skip)]
    pub workload: WorkloadKey,
    pub running: usize,
    pub pending: usize,
    pub nodes: usize,
    pub zones: Box<[ZoneShare]>,
    pub pools: Box<[Box<str>]>,
}

#[derive(Serialize)]
pub struct ZoneShare {
    pub zone: Arc<str>,
    pub pods: usize,
}

/// One set of Pods, to be checked.
pub struct Placed<'a> {
    pub traits: &'a NodeTraits<'a>,
    pub set: &'a PodSet<'a>,
    pub next: &'a ReplacementPod,
    /// With no regard for the volumes of single replicas.
    pub fit: &'a Fit,
    /// The node of each running Pod that is a replica of the same thing.
    pub nodes: Vec<NodeId>,
}

impl<'a> NodeTraits<'a> {
    pub fn new(index: &'a NodeIndex, pool_label: Option<&str>) -> Self {
        let by_name: BTreeMap<_, _> = index.labels.get(ZONE).into_iter().flatten().collect();
        let zones = by_name
            .into_iter()
            .map(|(zone, nodes)| (zone.as_str().into(), index.running(index.set(nodes))));
        let zones: Vec<(Arc<str>, _)> = zones.filter(|(_, nodes)| !nodes.is_clear()).collect();
        let zone_of = |node| zones.iter().position(|(_, nodes)| nodes.contains(node));
        let spot = SPOT.iter().map(|(key, value)| index.labelled(key, &[(*value).to_owned()]));
        let mut accelerated = index.set([]);
        for (_, offers) in index.offers.iter().filter(|(name, _)| is_accelerator(name)) {
            accelerated
                .extend((0..index.len()).filter(|node| (1..u128::MAX).contains(&offers[*node])));
        }
        let sets_apart = |key: &str| {
            let values = index
                .labels
                .get(key)?
                .iter()
                .filter(|(_, nodes)| nodes.iter().any(|node| node.is_in(&accelerated)));
            let values =
                Vec::from_iter(values.map(|(value, _)| value.clone()).collect::<BTreeSet<_>>());
            (index.labelled(key, &values) == accelerated)
                .then(|| Mend::KeepOff(key.to_owned(), values))
        };
        Self {
            index,
            zone_of: (0..index.len()).map(zone_of).collect(),
            pool_of: pool_names(index, pool_label),
            spot: spot.fold(index.set([]), |all, more| &all | &more),
            off_accelerators: pool_label.into_iter().chain(POOL_LABELS).find_map(sets_apart),
            accelerated,
            zones,
        }
    }

    /// That of each of their Pods that runs on a node which is known.
    pub fn nodes_of(&self, sets: &[PodSet]) -> Vec<NodeId> {
        let pods = sets.iter().flat_map(|set| &set.pods);
        pods.filter_map(|pod| self.index.ids.get(pod.node.as_deref()?).copied()).collect()
    }

    /// `sets` are those of one workload.
    pub fn whereabouts(&self, sets: &[PodSet]) -> Whereabouts {
        let (pods, nodes) = (sets.iter().flat_map(|set| &set.pods), self.nodes_of(sets));
        let names: Vec<_> = pods.clone().filter_map(|pod| pod.node.as_deref()).collect();
        let mut zones = BTreeMap::<_, usize>::new();
        nodes
            .iter()
            .filter_map(|node| self.zone_of[*node])
            .for_each(|zone| *zones.entry(zone).or_default() += 1);
        let pools: BTreeSet<_> = nodes.iter().map(|node| self.pool_of[*node]).collect();
        Whereabouts {
            workload: sets[0].key.clone(),
            running: names.len(),
            pending: pods.count() - names.len(),
            nodes: BTreeSet::from_iter(names).len(),
            zones: zones
                .into_iter()
                .map(|(zone, pods)| ZoneShare { zone: self.zones[zone].0.clone(), pods })
                .collect(),
            pools: pools.into_iter().map(Box::from).collect(),
        }
    }
}

impl Placed<'_> {
    fn finding(&self, check: Check, cause: &str, message: &str, next_step: &str) -> SurveyFinding {
        SurveyFinding::new(check, &self.set.key, cause, message, next_step)
    }

    /// Whether it is a service whose Pods are where they will stay.
    fn is_settled_service(&self) -> bool {
        let is_moving = self.set.workload().is_some_and(|stored| stored.is_rolling_out);
        !(self.set.is_daemon()
            || self.set.is_batch()
            || self.set.is_bare()
            || is_moving
            || self.nodes.is_empty())
    }

    /// Whether one of its pods could run outside these nodes, which have one value of this label.
    fn could_leave(&self, nodes: &FixedBitSet, key: &str) -> bool {
        let volumes = &self.next.rollout.volumes;
        let is_tied = |term: &String| term == key || term == HOSTNAME;
        if self.fit.pod.affinity.iter().any(|term| is_tied(&term.topology_key))
            || !(volumes.for_one_node.is_empty() && volumes.for_devices.is_empty())
        {
            return false;
        }
        let mut others = self.fit.nodes.clone();
        others.difference_with(nodes);
        let own =
            &volumes.reach[volumes.reach.partition_point(|volume| volume.ordinal.is_none())..];
        let mut replicas = own.chunk_by(|a, b| a.ordinal == b.ordinal).peekable();
        if replicas.peek().is_some() {
            return replicas.any(|all| {
                !all.iter().fold(others.clone(), |left, one| &left & &one.nodes).is_clear()
            });
        }
        let makes_others = |place: usize, rules| {
            key == HOSTNAME || self.traits.index.pools[place].choices(key, rules, &[]).len() > 1
        };
        !others.is_clear()
            || self.fit.pools.iter().any(|offer| makes_others(offer.place, &offer.rules))
    }

    fn in_one(
        &self,
        check: Check,
        key: &'static str,
        nodes: &FixedBitSet,
        place: &str,
    ) -> Option<SurveyFinding> {
        let is_found = self.nodes.len() > 1
            && self.nodes.iter().all(|node| node.is_in(nodes))
            && self.could_leave(nodes, key);
        let mut rules = self.next.template.view["spec"]["topologySpreadConstraints"]
            .as_array()
            .into_iter()
            .flatten();
        let has_spread = rules.any(|rule| rule["topologyKey"] == key);
        let (cause, next_step) = match has_spread {
            true => (
                "they have a spread, which the scheduler applies only to new pods".to_owned(),
                "restart it, once other nodes have room".to_owned(),
            ),
            false => (
                format!("nothing spreads them over {key}"),
                format!("add a topology spread over {key}"),
            ),
        };
        let message = format!(
            "all {} of its replicas run {place}, although it could use more",
            self.nodes.len()
        );
        is_found.then(|| {
            self.finding(check, &cause, &message, &next_step)
                .mended_by((!has_spread).then_some(Mend::Spread(key)))
        })
    }

    fn one_node(&self) -> Option<SurveyFinding> {
        let (index, node) =
            (self.traits.index, self.nodes.first().filter(|node| self.nodes.get(1) == Some(node))?);
        self.in_one(
            Check::OneNode,
            HOSTNAME,
            &index.set([node]),
            &format!("on the node `{}`", index.names[*node]),
        )
    }

    fn one_zone(&self) -> Option<SurveyFinding> {
        let zone = self.traits.zone_of[*self.nodes.first()?]
            .filter(|zone| self.traits.zone_of[self.nodes[self.nodes.len() - 1]] == Some(*zone))?;
        let (name, nodes) = &self.traits.zones[zone];
        // A node with no zone is in no other one.
        let here = nodes | &self.traits.index.others(self.traits.index.having(ZONE).into_owned());
        let is_zoned = self.nodes.iter().all(|node| node.is_in(nodes));
        self.in_one(Check::OneZone, ZONE, &here, &format!("in the zone {name}"))
            .filter(|_| is_zoned)
    }

    fn all_on_spot(&self) -> Option<SurveyFinding> {
        let NodeTraits { index, spot, .. } = self.traits;
        self.nodes.iter().all(|node| node.is_in(spot)).then_some(())?;
        let mut steady = self.fit.nodes.clone();
        steady.difference_with(spot);
        let tells_apart = |key: &&str| {
            let having = index.having(key);
            !having.is_disjoint(&steady) && self.nodes.iter().all(|node| node.is_in(&having))
        };
        let key =
            SPOT.iter().map(|(key, _)| *key).find(tells_apart).filter(|_| self.nodes.len() > 1);
        let (cause, next_step) = match steady.is_clear() {
            true => {
                ("they can run on no other node", "let some of its replicas run on other nodes")
            }
            false => (
                "nothing keeps a replica on another node",
                "keep a replica on a node that is not spot",
            ),
        };
        let message = format!(
            "{} on spot nodes, which can all be taken away at once",
            match self.nodes.len() {
                1 => "its only replica runs".to_owned(),
                replicas => format!("all {replicas} of its replicas run"),
            }
        );
        Some(
            self.finding(Check::AllOnSpot, cause, &message, next_step)
                .mended_by(key.map(Mend::Spread)),
        )
    }

    fn tolerates_everything(&self) -> Option<SurveyFinding> {
        // No real taint has this key.
        let any =
            |effect: &str| Taint { key: "?".into(), value: "?".into(), effect: effect.into() };
        let is_tolerated =
            |effect| self.fit.pod.tolerations.iter().any(|one| one.tolerates(&any(effect)));
        (is_tolerated("NoSchedule") && is_tolerated("NoExecute")).then_some(())?;
        let taints = self.traits.index.taints.iter().filter(|(taint, nodes)| {
            taint.key != CORDON
                && !taint.key.starts_with("node.kubernetes.io/")
                && nodes.iter().any(|node| self.nodes.contains(node))
        });
        let mend = Mend::TolerateOnly(taints.map(|(taint, _)| taint.to_string()).collect());
        let message = "it tolerates every taint, so it can land on any node, and stays on one that has failed";
        let found = self.finding(
            Check::ToleratesEverything,
            "they have a toleration with no key",
            message,
            "tolerate only the taints that it needs",
        );
        Some(found.mended_by(Some(mend)))
    }

    fn holds_accelerator(&self) -> Option<SurveyFinding> {
        let held = self.nodes.iter().filter(|node| node.is_in(&self.traits.accelerated)).count();
        let claims = &self.next.rollout.spec.attachments.claims;
        // A slice of a GPU has a name of its own.
        let asks = self
            .fit
            .pod
            .amounts
            .requests
            .iter()
            .any(|(name, amount)| name.contains('/') && !amount.is_zero())
            || claims.as_ref().is_some_and(|claims| !claims.devices.is_empty());
        (held > 0 && !asks).then_some(())?;
        let message =
            format!("it has {} on nodes with GPUs, and asks for no GPU", count(held, "pod"));
        let (cause, next_step) = match self.fit.nodes.is_subset(&self.traits.accelerated) {
            true => (
                "they can run on no other node",
                "request a GPU if it uses one, or let it run on other nodes",
            ),
            false => (
                "nothing keeps them off those nodes",
                "taint the nodes with GPUs, or keep it off them",
            ),
        };
        Some(
            self.finding(Check::HoldsAccelerator, cause, &message, next_step)
                .mended_by(self.traits.off_accelerators.clone()),
        )
    }

    fn no_requests(&self) -> Option<SurveyFinding> {
        let requests = footprint_in_cluster(&self.next.template).ok()?.effective().requests;
        let lacks = |name: &&str| requests.get(*name).is_none_or(|amount| amount.is_zero());
        let lacking =
            ["cpu", "memory"].into_iter().filter(lacks).collect::<Vec<_>>().join(" and no ");
        let message = format!("it requests no {lacking}, so the scheduler keeps none free for it");
        let found = || {
            self.finding(
                Check::NoRequests,
                &format!("they request no {lacking}"),
                &message,
                "request what its containers use",
            )
        };
        (!lacking.is_empty()).then(|| found().mended_by(Some(Mend::Requests)))
    }

    pub fn findings(&self) -> Vec<SurveyFinding> {
        let mut all = vec![self.no_requests()];
        if self.is_settled_service() {
            all.extend([self.one_node(), self.one_zone(), self.all_on_spot()]);
        }
        if !self.set.is_daemon() {
            all.extend([self.tolerates_everything(), self.holds_accelerator()]);
        }
        all.into_iter().flatten().collect()
    }
}
