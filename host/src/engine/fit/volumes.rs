//! What a workload's claims for volumes and devices ask of a node.

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::obstacle::{ClaimFault, Obstacle};
use super::units::{ClaimId, UnitRequest};
use crate::model::types::{NodeTerm, Requirement};
use crate::snapshot::devices::{UnitId, UnitsByNode};
use crate::snapshot::node_pools::HOSTNAME;
use crate::snapshot::pods::stable_hash;
use crate::snapshot::storage::{Claim, PersistentVolume, StorageClass};
use crate::snapshot::usage::{UsagePart, named};
use crate::snapshot::{ClusterSnapshot, NodeId};
use crate::workload::claims::{DeviceClaimSource, PodClaims, VolumeRequest};
use crate::workload::strategy::RolloutSpec;

/// No StatefulSet is this large, and each ordinal costs a look-up.
const MAX_ORDINALS: usize = 10_000;
/// A claim that has more volumes to choose from is taken to be tied to their present nodes.
const MAX_TERMS: usize = 16;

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
struct Mount<'a> {
    claim: &'a str,
    ordinal: Option<u64>,
    /// What the claim is made from if it does not exist.
    template: Option<&'a VolumeRequest>,
}

/// The free volumes that would do for one request.
struct FreeVolumes {
    request: VolumeRequest,
    /// How many of them no earlier claim needs.
    left: usize,
    /// Empty if one can be reached from anywhere.
    terms: Vec<NodeTerm>,
    nodes: FixedBitSet,
    units: Arc<UnitsByNode>,
}

struct ClaimResolver<'a> {
    snapshot: &'a ClusterSnapshot,
    namespace: &'a str,
    found: WorkloadVolumes,
    uses: ClaimUse,
    /// The ordinal whose volumes stand for those of every replica.
    first_ordinal: u64,
    free: Vec<FreeVolumes>,
}

pub fn device_claim_id(namespace: &str, name: &str) -> ClaimId {
    stable_hash((namespace, name, "devices"))
}

/// What no new node meets.
fn no_new_node() -> Vec<NodeTerm> {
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
            return if is_absent { () } else { self.give_up(mount) };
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

    fn add_bound(&mut self, mount: Mount, request: &VolumeRequest, volume: &PersistentVolume) {
        volume.reach.iter().for_each(|terms| self.confine(mount, terms));
        let is_for_one_node = volume.modes.is_for_one_node().or(request.modes.is_for_one_node());
        self.attach(
            mount,
            volume.driver.as_ref(),
            volume.is_attached && is_for_one_node == Some(true),
        );
    }

    fn attach(&mut self, mount: Mount, driver: Option<&Arc<str>>, is_for_one_node: bool) {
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

    /// `claim` is absent for one that is yet to be made.
    fn add_unbound(&mut self, mount: Mount, request: &VolumeRequest, claim: Option<&Claim>) {
        let (index, usage) = (self.snapshot.node_index(), &*self.snapshot.usage);
        // One that the API server has stored has got the default class already, if there is one.
        let is_stored = claim.is_some_and(|claim| claim.is_stored);
        let default = usage.storage_classes.iter().find(|(_, class)| class.is_default);
        let name = request.storage_class.as_ref().or(default.map(|(name, _)| name));
        let class = name.and_then(|name| usage.storage_classes.get(name));
        let is_classless = name.map_or(is_stored, String::is_empty);
        let name = name.map_or("", String::as_str);
        if let Some(volume) = usage.volumes.reserved_for(self.namespace, mount.claim) {
            return self.add_bound(mount, request, volume);
        } else if class.is_none() && !is_classless && !usage.has_all(UsagePart::StorageClasses) {
            return self.give_up(mount);
        }
        let provisioner = class.and_then(|class| class.provisioner.as_ref());
        let waits_for_pod = class.is_some_and(|class| class.waits_for_pod);
        self.attach(mount, provisioner, request.modes.is_for_one_node() == Some(true));
        if let Some(node) = claim.and_then(|claim| claim.selected_node.as_ref()) {
            let nodes = index.set(index.ids.get(node));
            self.tie(mount, no_new_node(), nodes, Some(ClaimFault::MadeElsewhere));
        }
        let place = self.free_volumes(name, request);
        let free = &mut self.free[place];
        let has_free = free.left > 0;
        free.left -= usize::from(has_free);
        let (mut terms, nodes, units) =
            (free.terms.clone(), free.nodes.clone(), free.units.clone());
        let knows_volumes = !usage.forbidden.contains(&UsagePart::Volumes.plural())
            && (is_stored || usage.is_listed || !usage.volumes.is_empty());
        match (class.map(Arc::as_ref), provisioner) {
            (Some(StorageClass { topologies, .. }), Some(driver)) if waits_for_pod || !has_free => {
                if !waits_for_pod && is_stored {
                    return self.refuse(mount, ClaimFault::Unprovisioned(driver.to_string()));
                }
                let has_capacity =
                    usage.csi_drivers.get(&**driver).is_some_and(|one| one.reports_capacity);
                if !waits_for_pod || has_capacity {
                    self.give_up(mount);
                }
                let Some(allowed) = index.meeting_any(topologies) else { return };
                terms.retain(|_| has_free);
                let nodes = if has_free { &allowed | &nodes } else { allowed };
                self.tie(mount, [&topologies[..], &terms].concat(), nodes, None);
            }
            _ if !has_free && !knows_volumes => self.give_up(mount),
            _ if !has_free => self.refuse(mount, ClaimFault::Unbindable),
            _ if terms.is_empty() => {}
            _ => {
                self.tie(mount, terms, nodes, Some(ClaimFault::NoVolume));
                if !waits_for_pod {
                    // The volume is picked with no regard to the pod.
                    return self.give_up(mount);
                }
                self.uses.wanted.push(UnitRequest {
                    claim: mount.claim.to_owned(),
                    id: mount
                        .template
                        .is_none()
                        .then(|| stable_hash((self.namespace, mount.claim))),
                    ordinal: mount.ordinal,
                    count: Some(1),
                    units,
                    fault: ClaimFault::NoVolume,
                });
            }
        }
    }

    /// The place in `free` of those for this request.
    fn free_volumes(&mut self, class: &str, request: &VolumeRequest) -> usize {
        if let Some(place) = self.free.iter().position(|free| free.request == *request) {
            return place;
        }
        let index = self.snapshot.node_index();
        let (mut left, mut terms, mut units) = (0, Vec::new(), UnitsByNode::new());
        let (mut nodes, mut is_anywhere) = (index.set([]), false);
        for (name, volume) in self.snapshot.usage.volumes.free_for(class, request) {
            let reach = volume.reach.iter().filter_map(|terms| index.meeting_any(terms));
            let reach = reach.reduce(|a, b| &a & &b);
            (left, is_anywhere) = (left + 1, is_anywhere || reach.is_none());
            for node in reach.iter().flat_map(NodeId::all_in) {
                nodes.insert(node.position());
                units.entry(index.names[node].clone()).or_default().push(stable_hash(name));
            }
            terms.extend(volume.reach.iter().take(1).flatten().cloned());
        }
        if is_anywhere {
            (terms, nodes) = (Vec::new(), index.others(index.set([])));
        } else if terms.len() > MAX_TERMS {
            terms = no_new_node();
        }
        self.free.push(FreeVolumes {
            request: request.clone(),
            left,
            terms,
            nodes,
            units: units.into(),
        });
        self.free.len() - 1
    }

    fn add_devices(&mut self, source: &DeviceClaimSource) -> Result<(), String> {
        let (snapshot, namespace) = (self.snapshot, self.namespace);
        let (index, usage) = (snapshot.node_index(), &*snapshot.usage);
        let find = |all, name: &Option<String>| named(all, namespace, name.as_ref()?);
        let name = source.template.as_ref().or(source.claim.as_ref()).map_or("", String::as_str);
        let (mount, id) = (
            Mount { claim: name, ordinal: None, template: None },
            source.claim.as_ref().map(|name| device_claim_id(namespace, name)),
        );
        let claim = find(&usage.device_claims, &source.claim);
        let allocated = claim.map(|claim| claim.allocated.clone()).filter(|all| !all.is_empty());
        self.uses.allocated.extend(id.zip(allocated));
        // A cluster that has no class may serve these kinds in a version that was not asked for.
        let has_all = |part| usage.has_all(part) && !snapshot.nodes.devices.is_empty();
        let Some(claim) = claim.or(find(&usage.device_templates, &source.template)) else {
            return match has_all(UsagePart::DeviceClaims) && has_all(UsagePart::DeviceTemplates) {
                true => Ok(self.refuse(mount, ClaimFault::Missing)),
                false => Err(format!("the claim or template `{name}` is not known")),
            };
        };
        if !claim.is_plain {
            return Err(format!("`{name}` asks for more than counts and selectors"));
        } else if usage.slices.is_empty() && !has_all(UsagePart::Slices) {
            return Err("no ResourceSlice is known".to_owned());
        }
        self.found.for_devices.extend(source.claim.clone());
        for request in &claim.requests {
            let fault = ClaimFault::NoDevices(request.class.clone());
            let units = match snapshot.nodes.devices.get(&request.class) {
                Some(class) => {
                    usage.slices.select([&class.selectors[..], &request.selectors].concat())?
                }
                None if has_all(UsagePart::Slices) => Arc::default(),
                None => return Err(format!("the DeviceClass `{}` is not known", request.class)),
            };
            let enough = units.iter().filter(|(_, all)| all.len() >= request.count.unwrap_or(1));
            let nodes = enough.filter_map(|(node, _)| index.ids.get(node));
            // No slice says what the nodes of a declared pool would have.
            let nodes = index.set(nodes.chain(index.declared.iter().map(|(node, _)| node)));
            self.tie(mount, Vec::new(), nodes, Some(fault.clone()));
            let (claim, count) = (name.to_owned(), request.count);
            self.uses.wanted.push(UnitRequest { claim, id, ordinal: None, count, units, fault });
        }
        Ok(())
    }

    fn give_up(&mut self, mount: Mount) {
        self.found.unknown.get_or_insert_with(|| mount.claim.to_owned());
    }

    fn refuse(&mut self, mount: Mount, fault: ClaimFault) {
        self.tie(mount, no_new_node(), self.snapshot.node_index().set([]), Some(fault));
    }

    fn confine(&mut self, mount: Mount, terms: &[NodeTerm]) {
        if let Some(nodes) = self.snapshot.node_index().meeting_any(terms) {
            self.tie(mount, terms.to_vec(), nodes, None);
        }
    }

    fn tie(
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
