//! The amounts that policies have given a workload's containers before.
//!
//! A plugin works on the owner's template, which has none of them. Without these it could not tell a small change
//! from a large one.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::edit::{Change, Path, Step};
use crate::model::read::Read;
use crate::model::types::Resources;

/// For each container: the amounts that it has from one policy now, and those that it had just before.
pub type GivenAmounts = BTreeMap<String, [Resources; 2]>;

#[derive(Clone, Copy)]
pub enum Given {
    Now,
    Before,
}

/// By policy.
#[derive(Default)]
pub struct EarlierAmounts(BTreeMap<String, Arc<GivenAmounts>>);

impl EarlierAmounts {
    /// Takes note of an edit, if it sets a container's amount.
    pub fn note(&mut self, given: Given, policy: &str, path: &Path, change: &Change) {
        let [_, _, Step::Named { name: container }, _, Step::Key(side), Step::Key(name)] =
            &path.0[..]
        else {
            return;
        };
        let amount = change.written().and_then(|amount| Read::read(amount).ok());
        let Some(amount) = amount.filter(|_| path.key_at(3) == Some("resources")) else { return };
        let of_policy = Arc::make_mut(self.0.entry(policy.to_owned()).or_default());
        let Resources { requests, limits } =
            &mut of_policy.entry(container.clone()).or_default()[given as usize];
        if side == "limits" { limits } else { requests }.insert(name.to_string(), amount);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, policy: &str) -> Option<&Arc<GivenAmounts>> {
        self.0.get(policy)
    }
}
