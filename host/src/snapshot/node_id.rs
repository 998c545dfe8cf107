//! What the fit check and the simulation call a node.

use std::ops::{Index, IndexMut};

use fixedbitset::FixedBitSet;

/// A node's position in one [index](super::NodeIndex). The nodes that a simulation adds follow the index's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

impl NodeId {
    pub fn at(position: usize) -> Self {
        Self(position as u32)
    }

    pub fn position(self) -> usize {
        self.0 as usize
    }

    pub fn is_in(self, nodes: &FixedBitSet) -> bool {
        nodes.contains(self.position())
    }

    pub fn all_in(nodes: &FixedBitSet) -> impl Iterator<Item = Self> {
        nodes.ones().map(Self::at)
    }
}

impl<T> Index<NodeId> for Vec<T> {
    type Output = T;

    fn index(&self, node: NodeId) -> &T {
        &self[node.position()]
    }
}

impl<T> IndexMut<NodeId> for Vec<T> {
    fn index_mut(&mut self, node: NodeId) -> &mut T {
        &mut self[node.position()]
    }
}
