//! A Node under edit: the `node` resource in `wit/`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::edit::{Change, Path};
use super::journal::{self, EditError, Journal};
use super::read::{self, Read};
use super::types::*;

/// The tolerations of each DaemonSet's pods, by namespace and name.
pub type DaemonSets = BTreeMap<(String, String), Vec<Toleration>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub what: String,
    /// Whether the node has one of the taints that the plugin gates with.
    pub gated: bool,
}

#[derive(Debug, Default)]
pub struct NodeDraft {
    pub journal: Journal,
    pub policy: String,
    pub is_new: bool,
    pub pods: Vec<Resident>,
    pub daemon_sets: Arc<DaemonSets>,
    /// What the running plugin waits for, and the taints that it would release, with reasons.
    pub waits: Vec<Wait>,
    pub releases: Vec<(Taint, String)>,
}

impl NodeDraft {
    fn at<T: Read>(&self, keys: &[&'static str]) -> Result<T, EditError> {
        read::at(self.journal.document(), keys)
    }

    pub fn name(&self) -> Result<String, EditError> {
        self.at(&["metadata", "name"])
    }

    pub fn policy(&self) -> Result<String, EditError> {
        Ok(self.policy.clone())
    }

    pub fn is_new(&self) -> Result<bool, EditError> {
        Ok(self.is_new)
    }

    pub fn labels(&self) -> Result<Labels, EditError> {
        self.at(&["metadata", "labels"])
    }

    pub fn annotations(&self) -> Result<Labels, EditError> {
        read::annotations(self.journal.document())
    }

    pub fn taints(&self) -> Result<Vec<Taint>, EditError> {
        self.at(&["spec", "taints"])
    }

    pub fn conditions(&self) -> Result<Vec<Condition>, EditError> {
        self.at(&["status", "conditions"])
    }

    pub fn boot_id(&self) -> Result<String, EditError> {
        self.at(&["status", "nodeInfo", "bootID"])
    }

    pub fn allocatable(&self) -> Result<Amounts, EditError> {
        self.at(&["status", "allocatable"])
    }

    pub fn system_info(&self) -> Result<Labels, EditError> {
        let mut all = Labels::new();
        read::each_entry(self.journal.document(), &["status", "nodeInfo"], |key, value| {
            let text = value.as_str().filter(|text| !text.is_empty());
            all.extend(text.map(|text| (key.to_owned(), text.to_owned())));
            Ok(())
        })?;
        Ok(all)
    }

    pub fn pods(&self) -> Result<Vec<Resident>, EditError> {
        Ok(self.pods.clone())
    }

    pub fn daemon_set_tolerations(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Vec<Toleration>>, EditError> {
        Ok(self.daemon_sets.get(&(namespace.to_owned(), name.to_owned())).cloned())
    }

    pub fn add_taint(&mut self, taint: &Taint, reason: &str) -> Result<(), EditError> {
        self.journal.authorize("taints", reason)?;
        taint.check()?;
        if self.taints()?.iter().any(|present| present.same_slot(taint)) {
            return Ok(());
        }
        self.journal.record(
            Path::of(&["spec", "taints"]),
            Change::Add(journal::json(taint)),
            reason,
        )
    }

    pub fn release_taint(&mut self, taint: &Taint, reason: &str) -> Result<(), EditError> {
        self.journal.authorize("remove-taints", reason)?;
        taint.check()?;
        self.releases.push((taint.clone(), reason.to_owned()));
        Ok(())
    }

    pub fn wait_for(&mut self, what: &str, taints: &[Taint]) -> Result<(), EditError> {
        self.journal.count_call(what)?;
        self.journal.measure_list(taints.len())?;
        let gated =
            self.taints()?.iter().any(|present| taints.iter().any(|t| t.same_slot(present)));
        self.waits.push(Wait { what: what.to_owned(), gated });
        Ok(())
    }

    pub fn set_label(
        &mut self,
        key: &str,
        value: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.set_label(key, value, if_set, reason).map(drop)
    }

    pub fn set_annotation(
        &mut self,
        key: &str,
        value: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        self.journal.set_annotation(key, value, if_set, reason)
    }

    pub fn note(&mut self, text: &str) -> Result<(), EditError> {
        self.journal.note(text)
    }

    pub fn warn(&mut self, text: &str) -> Result<(), EditError> {
        self.journal.warn(text)
    }

    /// Carries out releases, once it is known that no plugin waits.
    pub fn remove_taints(&mut self, releases: &[(Taint, String)]) -> Result<(), EditError> {
        releases.iter().try_for_each(|(taint, reason)| {
            let is_unwanted =
                |entry: &Value| Taint::read(entry).is_ok_and(|present| present.same_slot(taint));
            self.journal.remove_entries(&Path::of(&["spec", "taints"]), is_unwanted, reason)
        })
    }
}
