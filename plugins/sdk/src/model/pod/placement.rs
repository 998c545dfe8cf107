//! Edits that narrow where a pod runs: selector, affinity, spread and gates. None touches a pod whose
//! node is already decided, which would unpin it or leave it Pending.

use serde::Serialize;
use serde_json::{Value, json};

use super::{NODE_TERMS, PREFERRED, PodDraft, REQUIRED, branch, node_rules};
use crate::model::edit::{Change, Path, Step};
use crate::model::journal::{self, EditError};
use crate::model::names;
use crate::model::node_rules::NodeConflict;
use crate::model::read::Read;
use crate::model::types::*;

/// Every rule is copied into every term, so the object grows by their product.
const MAX_TERMS: usize = 128;

impl PodDraft {
    /// Checks the call, and says whether its edit may go ahead.
    pub(super) fn may_place(
        &mut self,
        grant: &str,
        reason: &str,
        validity: Result<(), String>,
    ) -> Result<bool, EditError> {
        self.journal.authorize(grant, reason)?;
        validity?;
        Ok(!self.placement_is_fixed()?)
    }

    pub fn set_node_selector(
        &mut self,
        key: &str,
        value: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        if !self.may_place("node-selector", reason, names::label(key, value.unwrap_or("")))? {
            return Ok(());
        }
        let selector = Path::of(&["spec", "nodeSelector"]);
        let (path, document) = (selector.clone().key(key.to_owned()), self.journal.document());
        let fills_gap = if_set == IfSet::Keep && path.get(document).is_none();
        let label = value.filter(|_| fills_gap).map(|value| (key, value));
        let conflict = |label| node_rules(document, &self.context.cluster).conflict(&[label]);
        let own = match label.and_then(conflict) {
            None => {
                return self.journal.set(path, value.map(Value::from), if_set, reason).map(drop);
            }
            Some(NodeConflict::Selector { key, .. }) => selector.key(key),
            Some(NodeConflict::Os(_)) => Path::of(&["spec", "os", "name"]),
            Some(NodeConflict::RuntimeClass { .. }) => Path::of(&["spec", "runtimeClassName"]),
            Some(NodeConflict::Affinity) => Path::of(&NODE_TERMS),
        };
        let kept = own.get(document).cloned().unwrap_or_default();
        self.journal.give_way(own, kept, Some(json!({key: value})))
    }

    pub fn require_node(
        &mut self,
        requirement: &Requirement,
        reason: &str,
    ) -> Result<(), EditError> {
        if !self.may_place("node-affinity", reason, requirement.check())? {
            return Ok(());
        }
        self.and_into_terms(requirement, reason)
    }

    /// The merge behind [`Self::require_node`], for a rule that has passed its checks.
    pub fn and_into_terms(
        &mut self,
        requirement: &Requirement,
        reason: &str,
    ) -> Result<(), EditError> {
        let terms = self.required_node_terms()?;
        if terms.len() > MAX_TERMS {
            return Err(EditError::OverCap(format!("{MAX_TERMS} required node terms in one pod")));
        }
        let path = Path::of(&NODE_TERMS);
        if terms.is_empty() {
            let term = json!({"matchExpressions": [requirement]});
            return self.journal.record(path, Change::Add(term), reason);
        }
        for (index, term) in terms.iter().enumerate() {
            if !term.is_empty() && !term.match_expressions.contains(requirement) {
                let path = path.clone().then(Step::Index(index)).key("matchExpressions");
                self.journal.record(path, Change::Add(journal::json(requirement)), reason)?;
            }
        }
        Ok(())
    }

    pub fn prefer_node(
        &mut self,
        preference: &NodePreference,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        if !self.may_place("node-affinity", reason, preference.check())? {
            return Ok(());
        }
        let list = ["spec", "affinity", "nodeAffinity", PREFERRED];
        let rivals = |present: &NodePreference| present.preference == preference.preference;
        self.merge_entry(&list, preference, rivals, if_set, reason)
    }

    pub fn require_pods(
        &mut self,
        attraction: Attraction,
        term: &PodTerm,
        reason: &str,
    ) -> Result<(), EditError> {
        if !self.may_place("pod-affinity", reason, term.check())? {
            return Ok(());
        }
        let list = ["spec", "affinity", branch(attraction), REQUIRED];
        self.merge_entry(&list, term, |_| false, IfSet::Keep, reason)
    }

    pub fn prefer_pods(
        &mut self,
        attraction: Attraction,
        preference: &PodPreference,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        if !self.may_place("pod-affinity", reason, preference.check())? {
            return Ok(());
        }
        let list = ["spec", "affinity", branch(attraction), PREFERRED];
        let rivals =
            |present: &PodPreference| present.pod_affinity_term == preference.pod_affinity_term;
        self.merge_entry(&list, preference, rivals, if_set, reason)
    }

    pub fn add_spread_constraint(
        &mut self,
        constraint: &SpreadConstraint,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        if !self.may_place("topology-spread", reason, constraint.check())? {
            return Ok(());
        }
        let rivals = |present: &SpreadConstraint| {
            present.topology_key == constraint.topology_key
                && present.when_unsatisfiable == constraint.when_unsatisfiable
        };
        self.merge_entry(&["spec", "topologySpreadConstraints"], constraint, rivals, if_set, reason)
    }

    pub fn add_scheduling_gate(&mut self, name: &str, reason: &str) -> Result<(), EditError> {
        if self.may_place("scheduling-gates", reason, names::qualified_name(name))?
            && !self.scheduling_gates()?.iter().any(|gate| gate == name)
        {
            let path = Path::of(&["spec", "schedulingGates"]);
            self.journal.record(path, Change::Add(json!({"name": name})), reason)?;
        }
        Ok(())
    }

    pub fn remove_scheduling_gate(&mut self, name: &str, reason: &str) -> Result<(), EditError> {
        if self.may_place("scheduling-gates", reason, Ok(()))? {
            let path = Path::of(&["spec", "schedulingGates"]);
            self.journal.remove_entries(&path, |gate| gate["name"] == name, reason)?;
        }
        Ok(())
    }

    /// Adds `entry` to a list. A rival is an entry that it conflicts with, and `if_set` picks which stays.
    fn merge_entry<T: Read + Serialize + PartialEq>(
        &mut self,
        list: &[&'static str],
        entry: &T,
        is_rival: impl Fn(&T) -> bool,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        let present: Vec<T> = self.at(list)?;
        if present.contains(entry) {
            return Ok(());
        }
        let (path, mut new) = (Path::of(list), journal::json(entry));
        if let Some(index) = present.iter().position(is_rival) {
            let old = path.clone().then(Step::Index(index));
            let old = old.get(self.journal.document()).cloned().unwrap_or_default();
            if if_set == IfSet::Keep {
                return self.journal.give_way(path, old, Some(new));
            }
            keep_unknown_fields(&old, &journal::json(&present[index]), &mut new);
            self.journal.record(path.clone(), Change::Remove { index, entry: old }, reason)?;
        }
        self.journal.record(path, Change::Add(new), reason)
    }
}

/// Copies into `new` what `raw` has beyond `known`, its reading by the typed model.
fn keep_unknown_fields(raw: &Value, known: &Value, new: &mut Value) {
    let (Some(raw), Some(new)) = (raw.as_object(), new.as_object_mut()) else { return };
    for (key, value) in raw {
        match (known.get(key), new.get_mut(key)) {
            (Some(known), Some(inner)) => keep_unknown_fields(value, known, inner),
            (None, None) => drop(new.insert(key.clone(), value.clone())),
            _ => {}
        }
    }
}
