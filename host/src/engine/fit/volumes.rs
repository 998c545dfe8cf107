//! What a workload's claims for volumes and devices ask of a node.

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::obstacle::{ClaimFault, Obstacle};
use super::units::{ClaimId, UnitRequest};
use crate::model::types::{NodeTerm, Requirement};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::devices::{UnitId, UnitsByNode};
use crate::snapshot::node_pools::HOSTNAME;
use crate::snapshot::pods::stable_hash;
use crate::snapshot::storage::PersistentVolume;
use crate::snapshot::usage::{UsagePart, named};
use crate::workload::claims::{PodClaims, VolumeRequest};
use crate::workload::strategy::RolloutSpec;

/// No StatefulSet is this large, and each ordinal costs a look-up.
const MAX_ORDINALS: usize = 10_000;

/// The nodes on which one claim could be met, were they empty.
#[derive(Clone)]
pub struct VolumeReach {
    pub claim: String,
    /// For a volume that only one replica of a StatefulSet has.
    pub ordinal: Option<u64>,
    /// What a new node would have to meet, if anything.
    pub terms: Vec<NodeTerm>,
    pub nodes: FixedBitSet,
    /// What the other nodes lack. Absent if they are only out of the volume's reach.
    fault: Option<ClaimFault>,
}

/// What one pod's claims take of its node.
#[derive(Clone, Default)]
pub struct ClaimUse {
    /// The CSI driver of each volume, with its claim unless no other pod has that.
    pub attached: Vec<(Arc<str>, Option<ClaimId>)>,
    pub wanted: Vec<UnitRequest>,
    /// The devices that its claims have now.
    pub allocated: Vec<(ClaimId, Vec<UnitId>)>,
}

#[derive(Clone, Default)]
pub struct WorkloadVolumes {
    /// In the order of their ordinals.
    pub reach: Vec<VolumeReach>,
    pub uses: Option<Arc<ClaimUse>>,
    /// A claim whose volume is not known.
    pub unknown: Option<String>,
    /// Why its devices cannot be counted.
    pub unknown_devices: Option<String>,
    /// The shared claims that one pod at a time can use, those whose volume is attached to one node at a time, and
    /// those for devices.
    pub for_one_pod: Vec<String>,
    pub for_one_node: Vec<String>,
    pub for_devices: Vec<String>,
}

/// One use of a PersistentVolumeClaim.
#[derive(Clone, Copy)]
pub(super) struct Mount<'a> {
    pub claim: &'a str,
    pub ordinal: Option<u64>,
    /// What the claim is made from if it does not exist.
    pub template: Option<&'a VolumeRequest>,
}

/// The free volumes that would do for one request.
pub(super) struct FreeVolumes {
    pub request: VolumeRequest,
    /// How many of them no earlier claim needs.
    pub left: usize,
    /// Empty if one can be reached from anywhere.
    pub terms: Vec<NodeTerm>,
    pub nodes: FixedBitSet,
    pub units: Arc<UnitsByNode>,
}

pub(super) struct ClaimResolver<'a> {
    pub snapshot: &'a ClusterSnapshot,
    pub namespace: &'a str,
    pub found: WorkloadVolumes,
    pub uses: ClaimUse,
    /// The ordinal whose volumes stand for those of every replica.
    pub first_ordinal: u64,
    pub free: Vec<FreeVolumes>,
}

pub fn device_claim_id(namespace: &str, name: &str) -> ClaimId {
    stable_hash((namespace, name, "devices"))
}

/// What no new node meets.
pub(super) fn no_new_node() -> Vec<NodeTerm> {
    let rule = Requirement { key: HOSTNAME.into(), operator: "In".into(), values: Vec::new() };
    vec![NodeTerm { match_expressions: vec![rule], match_fields: Vec::new() }]
}

impl VolumeReach {
    /// Whether the fault is the claim's own, and no node's.
    pub fn is_hopeless(&self) -> bool {
        self.fault.is_some() && self.nodes.is_clear()
    }

    pub fn obstacle(&self) -> Obstacle {
        let claim = self.claim.clone();
        match self.fault.clone() {
            Some(fault) => Obstacle::Claim { claim, fault },
            None => Obstacle::Volume { claim, terms: self.terms.clone() },
        }
    }
}

impl WorkloadVolumes {
    pub fn of(snapshot: &ClusterSnapshot, namespace: &str, name: &str, spec: &RolloutSpec) -> Self {
        let mut resolver = ClaimResolver::new(snapshot, namespace);
        resolver.first_ordinal = spec.ordinals().start;
        spec.attachments.claims.iter().for_each(|claims| resolver.add_all(claims));
        for ordinal in spec.ordinals().take(MAX_ORDINALS) {
            for template in &spec.claim_templates {
                let claim = &format!("{}-{name}-{ordinal}", template.name);
                let (ordinal, template) = (Some(ordinal), Some(&template.request));
                resolver.add_volume(Mount { claim, ordinal, template });
            }
        }
        let ClaimResolver { found, mut uses, .. } = resolver;
        // A claim is allocated anew once its last pod has gone.
        uses.allocated.clear();
        let has_uses = !(uses.attached.is_empty() && uses.wanted.is_empty());
        Self { uses: has_uses.then(|| uses.into()), ..found }
    }

    /// Those of one replica: its own, and the shared ones.
    pub fn of_replica(&self, ordinal: Option<u64>) -> Vec<&VolumeReach> {
        let with = |ordinal: Option<u64>| {
            let rest = &self.reach[self.reach.partition_point(|volume| volume.ordinal < ordinal)..];
            rest.iter().take_while(move |volume| volume.ordinal == ordinal)
        };
        with(None).chain(with(ordinal).filter(|_| ordinal.is_some())).collect()
    }
}

impl ClaimUse {
    /// Of a Pod that runs.
    pub fn of(snapshot: &ClusterSnapshot, namespace: &str, claims: &PodClaims) -> Self {
        let mut resolver = ClaimResolver::new(snapshot, namespace);
        resolver.add_all(claims);
        resolver.uses
    }
}

impl<'a> ClaimResolver<'a> {
    fn new(snapshot: &'a ClusterSnapshot, namespace: &'a str) -> Self {
        let (found, uses, free) = Default::default();
        Self { snapshot, namespace, found, uses, first_ordinal: 0, free }
    }

    fn add_all(&mut self, claims: &PodClaims) {
        for claim in &claims.volumes {
            self.add_volume(Mount { claim, ordinal: None, template: None });
        }
        for template in &claims.ephemeral {
            let (claim, template) = (&*template.name, Some(&template.request));
            let mount = Mount { claim, ordinal: None, template };
            match &claims.pod_name {
                Some(pod) => self.add_volume(Mount { claim: &format!("{pod}-{claim}"), ..mount }),
                None => {
                    template.into_iter().for_each(|request| self.add_unbound(mount, request, None))
                }
            }
        }
        for source in &claims.devices {
            if let Err(why) = self.add_devices(source) {
                self.found.unknown_devices.get_or_insert(why);
            }
        }
    }

    fn add_volume(&mut self, mount: Mount) {
        let usage = &*self.snapshot.usage;
        let Some(claim) = named(&usage.claims, self.namespace, mount.claim) else {
            let is_absent = usage.has_all(UsagePart::Claims);
            match mount.template {
                Some(request) => self.add_unbound(mount, request, None),
                None if is_absent => self.refuse(mount, ClaimFault::Missing),
                None => {}
            }
            // In files, a claim that is absent may well exist.
            if !is_absent {
                self.give_up(mount);
            }
            return;
        };
        if claim.request.modes.is_for_one_pod() && mount.template.is_none() {
            self.found.for_one_pod.push(mount.claim.to_owned());
        }
        match claim.volume.as_ref().map(|volume| usage.volumes.get(volume)) {
            _ if claim.is_being_deleted => self.refuse(mount, ClaimFault::Deleted),
            None => self.add_unbound(mount, &claim.request, Some(claim)),
            Some(None) => self.give_up(mount),
            Some(Some(volume)) => self.add_bound(mount, &claim.request, volume),
        }
    }

    pub(super) fn add_bound(
        &mut self,
        mount: Mount,
        request: &VolumeRequest,
        volume: &PersistentVolume,
    ) {
        volume.reach.iter().for_each(|terms| self.confine(mount, terms));
        let is_for_one_node = volume.modes.is_for_one_node().or(request.modes.is_for_one_node());
        self.attach(
            mount,
            volume.driver.as_ref(),
            volume.is_attached && is_for_one_node == Some(true),
        );
    }

    pub(super) fn attach(
        &mut self,
        mount: Mount,
        driver: Option<&Arc<str>>,
        is_for_one_node: bool,
    ) {
        let known = driver.and_then(|name| self.snapshot.usage.csi_drivers.get(&**name));
        let is_shared = mount.template.is_none();
        if is_shared && is_for_one_node && known.is_none_or(|driver| driver.attaches) {
            self.found.for_one_node.push(mount.claim.to_owned());
        }
        if mount.ordinal.is_none_or(|ordinal| ordinal == self.first_ordinal) {
            let id = is_shared.then(|| stable_hash((self.namespace, mount.claim)));
            self.uses.attached.extend(driver.map(|driver| (driver.clone(), id)));
        }
    }

    pub(super) fn give_up(&mut self, mount: Mount) {
        self.found.unknown.get_or_insert_with(|| mount.claim.to_owned());
    }

    pub(super) fn refuse(&mut self, mount: Mount, fault: ClaimFault) {
        self.tie(mount, no_new_node(), self.snapshot.node_index().set([]), Some(fault));
    }

    fn confine(&mut self, mount: Mount, terms: &[NodeTerm]) {
        if let Some(nodes) = self.snapshot.node_index().meeting_any(terms) {
            self.tie(mount, terms.to_vec(), nodes, None);
        }
    }

    pub(super) fn tie(
        &mut self,
        mount: Mount,
        terms: Vec<NodeTerm>,
        nodes: FixedBitSet,
        fault: Option<ClaimFault>,
    ) {
        let (claim, ordinal) = (mount.claim.to_owned(), mount.ordinal);
        self.found.reach.push(VolumeReach { claim, ordinal, terms, nodes, fault });
    }
}
