//! Whether a node can meet a pod's claims beside those of the pods that it has.

use std::collections::HashSet;
use std::sync::Arc;

use super::groups::PodGroups;
use super::state::{ClusterState, Location};
use crate::engine::fit::units::{UnitMatching, UnitRequest};
use crate::engine::fit::volumes::ClaimUse;
use crate::snapshot::NodeId;

fn is_of(request: &UnitRequest, ordinal: Option<u32>) -> bool {
    request.ordinal.is_none() || request.ordinal == ordinal.map(u64::from)
}

/// The place of a volume that the node cannot attach, or of a request for units that it cannot meet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClaimRejection {
    Attachment(usize),
    Units(usize),
}

/// A new pod's claims, on a node that may be yet to be added as a copy of `original`.
#[derive(Clone, Copy)]
pub struct NodeClaims<'a> {
    pub groups: &'a PodGroups,
    pub state: &'a ClusterState,
    pub own: Option<&'a ClaimUse>,
    pub node: NodeId,
    pub original: NodeId,
}

impl NodeClaims<'_> {
    pub fn rejection(self, ordinal: Option<u32>) -> Option<ClaimRejection> {
        self.over_attach_limit().or_else(|| self.lacks_units(ordinal))
    }

    /// Pods that share a volume attach it once.
    fn over_attach_limit(self) -> Option<ClaimRejection> {
        let (Self { groups, node, original, .. }, own) = (self, &self.own?.attached);
        let name = &groups.snapshot.node_index().names[original];
        let limits = groups.snapshot.usage.attach_limits.get(name)?;
        let residents = self.state.residents.get(node.position()).into_iter().flatten();
        let attached =
            residents.filter_map(|group| groups.uses(*group)).flat_map(|uses| &uses.attached);
        let is_over = |(driver, _): &(Arc<str>, _)| {
            let Some(limit) = limits.of(driver) else { return false };
            let mut shared = HashSet::new();
            let mut is_more = |(other, id): &&(_, Option<_>)| {
                other == driver && id.is_none_or(|id| shared.insert(id))
            };
            let present = attached.clone().filter(&mut is_more).count();
            let added = own.iter().filter(&mut is_more).count();
            added > 0 && present + added > limit
        };
        own.iter().position(is_over).map(ClaimRejection::Attachment)
    }

    pub fn lacks_units(self, ordinal: Option<u32>) -> Option<ClaimRejection> {
        let (Self { groups, node, original, .. }, own) = (self, &self.own?.wanted);
        let index = groups.snapshot.node_index();
        if own.is_empty() || index.is_declared(original) {
            return None;
        }
        let mut residents = self.state.residents.get(node.position()).cloned().unwrap_or_default();
        residents.sort_unstable();
        residents.dedup();
        let with_uses = residents.iter().filter_map(|group| Some((*group, groups.uses(*group)?)));
        let with_uses: Vec<(_, &ClaimUse)> = with_uses.collect();
        let name = &index.names[original];
        let idle = groups.idle.by_node.get(name).filter(|_| node == original).into_iter().flatten();
        let allocated = with_uses.iter().flat_map(|(_, uses)| &uses.allocated).chain(idle);
        let mut met: HashSet<_> = allocated.clone().map(|(id, _)| *id).collect();
        let mut matching = UnitMatching::new(name, allocated.flat_map(|(_, units)| units).copied());
        for (group, uses) in with_uses.iter().filter(|(_, uses)| !uses.wanted.is_empty()) {
            for pod in
                self.state.pods(*group).iter().filter(|pod| pod.location == Location::Node(node))
            {
                let wanted = uses.wanted.iter().filter(|request| is_of(request, pod.ordinal));
                let open =
                    wanted.clone().filter(|request| request.id.is_none_or(|id| !met.contains(&id)));
                open.for_each(|request| _ = matching.grant(request));
                met.extend(wanted.filter_map(|request| request.id));
            }
        }
        let is_unmet = |request| {
            is_of(request, ordinal)
                && match request.id {
                    Some(id) if met.contains(&id) => false,
                    Some(id) if groups.idle.reserved.contains(&id) => true,
                    _ => !matching.grant(request),
                }
        };
        own.iter().position(is_unmet).map(ClaimRejection::Units)
    }
}
