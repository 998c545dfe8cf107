//! Where a claim that has no volume yet can get one.

use super::obstacle::ClaimFault;
use super::units::UnitRequest;
use super::volumes::{ClaimResolver, FreeVolumes, Mount, no_new_node};
use crate::snapshot::NodeId;
use crate::snapshot::devices::UnitsByNode;
use crate::snapshot::pods::stable_hash;
use crate::snapshot::storage::{Claim, StorageClass};
use crate::snapshot::usage::UsagePart;
use crate::workload::claims::VolumeRequest;

/// A claim that has more volumes to choose from is taken to be tied to their present nodes.
const MAX_TERMS: usize = 16;

impl ClaimResolver<'_> {
    /// `claim` is absent for one that is yet to be made.
    pub(super) fn add_unbound(
        &mut self,
        mount: Mount,
        request: &VolumeRequest,
        claim: Option<&Claim>,
    ) {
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
        match (class.map(|class| &**class), provisioner) {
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
}
