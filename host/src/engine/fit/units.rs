//! Shares out a node's devices and free volumes among the claims that want them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::obstacle::ClaimFault;
use crate::snapshot::devices::{UnitId, UnitsByNode};

/// Stands for a claim that several pods may use.
pub type ClaimId = u64;

/// One claim's wish for some of a node's devices or free volumes.
#[derive(Clone)]
pub struct UnitRequest {
    pub claim: String,
    /// Absent where each pod gets a claim of its own.
    pub id: Option<ClaimId>,
    /// For one that only this replica of a StatefulSet has.
    pub ordinal: Option<u64>,
    /// Absent for all that would do.
    pub count: Option<usize>,
    pub units: Arc<UnitsByNode>,
    /// What a node lacks that cannot meet it.
    pub fault: ClaimFault,
}

/// What has been given out on one node. A request gives a unit up for another that suits it, if a later one needs it.
pub struct UnitMatching<'a> {
    node: &'a str,
    /// For each unit that is taken, those that could stand in for it.
    taken: HashMap<UnitId, &'a [UnitId]>,
}

impl<'a> UnitMatching<'a> {
    /// `held` are given out for good.
    pub fn new(node: &'a str, held: impl Iterator<Item = UnitId>) -> Self {
        Self { node, taken: held.map(|unit| (unit, &[][..])).collect() }
    }

    /// False if the request cannot be met in full.
    pub fn grant(&mut self, request: &'a UnitRequest) -> bool {
        let Some(units) = request.units.get(self.node) else { return false };
        (0..request.count.unwrap_or(units.len())).all(|_| self.take_one(units, &mut HashSet::new()))
    }

    fn take_one(&mut self, units: &'a [UnitId], tried: &mut HashSet<UnitId>) -> bool {
        let free = units.iter().find(|unit| !self.taken.contains_key(unit));
        let mut is_given_up =
            |unit: &&UnitId| tried.insert(**unit) && self.take_one(self.taken[*unit], tried);
        let unit = free.or_else(|| units.iter().find(&mut is_given_up));
        unit.map(|unit| self.taken.insert(*unit, units)).is_some()
    }
}
