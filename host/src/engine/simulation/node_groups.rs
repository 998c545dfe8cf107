//! How many more nodes like each node cluster-autoscaler may add.

use crate::engine::fit::GrowthDoubt;
use crate::snapshot::node_pools::{Autoscaler, GroupSize, KARPENTER_POOL, is_group_label};
use crate::snapshot::{NodeId, NodeIndex};

/// What some nodes have in common.
pub struct Headroom {
    /// It can add this many. Beyond them, up to `most`, there is the doubt.
    pub sure: u64,
    pub most: u64,
    pub doubt: GrowthDoubt,
    /// Why it stops at `most`.
    pub limit: String,
}

#[derive(Default)]
pub struct NodeGroups {
    /// One for each group, and then one for the nodes whose group cannot be told.
    pub headrooms: Vec<Headroom>,
    /// The place of each node's, if it has one.
    of_node: Vec<Option<usize>>,
}

impl Headroom {
    fn of(group: &GroupSize) -> Self {
        let GroupSize { name, most, is_failing, .. } = group;
        Self {
            sure: if *is_failing { 0 } else { group.spare() },
            most: group.spare(),
            doubt: GrowthDoubt {
                why: format!(
                    "it needs the node group `{name}` to grow, which cluster-autoscaler reports as failing"
                ),
                next_step: "see the ConfigMap cluster-autoscaler-status in kube-system".to_owned(),
            },
            limit: format!(
                "cluster-autoscaler's node group `{name}` would pass its maximum of {most}"
            ),
        }
    }

    /// For `nodes` that may each be in any of these groups, which have `room` for that many unknown members.
    fn of_untold(groups: &[&GroupSize], nodes: u64, room: u64, has_no_groups: bool) -> Self {
        // A status that was written by hand, with no names, speaks of all nodes.
        let are_all_members = nodes <= room || groups.iter().all(|group| group.name.is_empty());
        let sure =
            groups.iter().map(|group| Self::of(group).sure).min().filter(|_| are_all_members);
        let most = groups.iter().map(|group| group.spare()).fold(0, u64::saturating_add);
        let limit = match groups.is_empty() {
            true => "none of cluster-autoscaler's node groups has such nodes",
            false => "cluster-autoscaler's node groups would be at their largest",
        };
        Self {
            sure: sure.unwrap_or(0),
            most: if has_no_groups { u64::MAX } else { most },
            doubt: GrowthDoubt {
                why: "it needs more nodes, and cluster-autoscaler's status does not show which node group they are in, \
                      or so whether that can grow"
                    .to_owned(),
                next_step: "if that group can grow, set rollout.poolsGrow".to_owned(),
            },
            limit: limit.to_owned(),
        }
    }
}

impl NodeGroups {
    pub fn new(index: &NodeIndex, Autoscaler(groups): &Autoscaler) -> Self {
        let by_name = |name: &String| {
            let matches = groups.iter().enumerate();
            let matches =
                matches.filter_map(|(place, group)| Some((group.in_node_name(name)?, place)));
            matches.max().map(|(_, place)| place)
        };
        let mut of_node: Vec<_> = index.names.iter().map(by_name).collect();
        for (key, values) in index.labels.iter().filter(|(key, _)| is_group_label(key)) {
            for (value, holders) in values {
                let place = groups.iter().position(|group| group.is_named_by(key, value));
                holders.iter().for_each(|node| of_node[*node] = of_node[*node].or(place));
            }
        }
        let mut members = vec![0; groups.len() + 1];
        let others = index.having(KARPENTER_POOL);
        for (node, place) in (0..).map(NodeId::at).zip(&mut of_node) {
            let is_apart = node.is_in(&others) || index.is_declared(node);
            *place = place.or(Some(groups.len())).filter(|_| !is_apart);
            place.iter().for_each(|place| members[*place] += 1);
        }
        let open = groups.iter().zip(&members).filter(|(group, members)| group.now > **members);
        let room =
            open.clone().map(|(group, members)| group.now - members).fold(0, u64::saturating_add);
        let open: Vec<_> = open.map(|(group, _)| group).collect();
        let untold = Headroom::of_untold(&open, members[groups.len()], room, groups.is_empty());
        Self { headrooms: groups.iter().map(Headroom::of).chain([untold]).collect(), of_node }
    }

    pub fn place_of(&self, node: NodeId) -> Option<usize> {
        *self.of_node.get(node.position())?
    }
}
