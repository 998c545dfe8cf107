//! The nodes that a workload's volumes can be reached from.

use fixedbitset::FixedBitSet;

use crate::model::types::NodeTerm;
use crate::snapshot::ClusterSnapshot;
use crate::workload::attachments::ClaimTemplate;
use crate::workload::strategy::RolloutSpec;

/// No StatefulSet is this large, and each ordinal costs a look-up.
const MAX_ORDINALS: usize = 10_000;

#[derive(Clone)]
pub struct VolumeReach {
    pub claim: String,
    /// For a volume that only one replica of a StatefulSet has.
    pub ordinal: Option<u64>,
    pub terms: Vec<NodeTerm>,
    pub nodes: FixedBitSet,
}

#[derive(Clone, Default)]
pub struct WorkloadVolumes {
    /// In the order of their ordinals.
    pub reach: Vec<VolumeReach>,
    /// A claim whose volume is not known.
    pub unknown: Option<String>,
    /// A shared claim that one pod at a time can use.
    pub for_one_pod: Option<String>,
    /// A shared claim whose volume is attached to one node at a time.
    pub for_one_node: Option<String>,
}

impl WorkloadVolumes {
    pub fn of(snapshot: &ClusterSnapshot, namespace: &str, name: &str, spec: &RolloutSpec) -> Self {
        let mut volumes = Self::default();
        for claim in &spec.attachments.claims {
            volumes.add(snapshot, namespace, claim, None, None);
        }
        for template in &spec.attachments.ephemeral_claims {
            volumes.add_unbound(snapshot, &template.name, None, template.storage_class.as_ref());
        }
        for ordinal in spec.ordinals().take(MAX_ORDINALS) {
            for template in &spec.claim_templates {
                let claim = format!("{}-{name}-{ordinal}", template.name);
                volumes.add(snapshot, namespace, &claim, Some(ordinal), Some(template));
            }
        }
        volumes
    }

    fn add(
        &mut self,
        snapshot: &ClusterSnapshot,
        namespace: &str,
        name: &str,
        ordinal: Option<u64>,
        template: Option<&ClaimTemplate>,
    ) {
        let usage = &snapshot.usage;
        let Some(claim) = usage.claims.get(namespace).and_then(|claims| claims.get(name)) else {
            if let Some(template) = template {
                self.add_unbound(snapshot, name, ordinal, template.storage_class.as_ref());
            }
            // In files, a claim that is absent may well exist.
            if template.is_none() || !usage.is_listed {
                self.unknown.get_or_insert_with(|| name.to_owned());
            }
            return;
        };
        let shared = || ordinal.is_none().then(|| name.to_owned());
        if claim.is_for_one_pod {
            self.for_one_pod = shared().or(self.for_one_pod.take());
        }
        match claim.volume.as_ref().map(|volume| usage.volumes.get(volume)) {
            None => self.add_unbound(snapshot, name, ordinal, claim.storage_class.as_ref()),
            Some(None) => _ = self.unknown.get_or_insert_with(|| name.to_owned()),
            Some(Some(volume)) => {
                volume.reach.iter().for_each(|terms| self.confine(snapshot, name, ordinal, terms));
                if claim.is_for_one_node && volume.is_attached {
                    self.for_one_node = shared().or(self.for_one_node.take());
                }
            }
        }
    }

    fn add_unbound(
        &mut self,
        snapshot: &ClusterSnapshot,
        claim: &str,
        ordinal: Option<u64>,
        class: Option<&String>,
    ) {
        let classes = &snapshot.usage.storage_classes;
        let class = match class {
            Some(name) => classes.get(name),
            None => classes.values().find(|class| class.is_default),
        };
        if let Some(class) = class {
            self.confine(snapshot, claim, ordinal, &class.topologies);
        }
        if !class.is_some_and(|class| class.follows_pod) {
            self.unknown.get_or_insert_with(|| claim.to_owned());
        }
    }

    fn confine(
        &mut self,
        snapshot: &ClusterSnapshot,
        claim: &str,
        ordinal: Option<u64>,
        terms: &[NodeTerm],
    ) {
        if let Some(nodes) = snapshot.node_index().meeting_any(terms) {
            self.reach.push(VolumeReach {
                claim: claim.to_owned(),
                ordinal,
                terms: terms.to_vec(),
                nodes,
            });
        }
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
