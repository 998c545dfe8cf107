//! Tells when a user has made one of our values their own, by setting that very value.
//!
//! A value that came back from the cluster is nobody's choice. A manifest that was exported has our record in
//! it, so a write claims none of the edits that it brings a record of.

use serde_json::{Value, json};

use super::edit::RecordedEdit;
use super::record::{Record, annotation};
use crate::model::edit::{Change, Step};
use crate::model::journal::RECORD_ANNOTATION;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Managers that come to own our fields without choosing them: `kubectl rollout undo`, and podloom itself.
const INCIDENTAL: [&str; 3] = ["kubectl", "kubectl-rollout", "podloom"];
/// The fields that are owned whole, so that managedFields says nothing of what is in them.
const ATOMIC: [&str; 4] = [
    "nodeSelector",
    "tolerations",
    "requiredDuringSchedulingIgnoredDuringExecution",
    "preferredDuringSchedulingIgnoredDuringExecution",
];

/// One write, as far as ownership goes. With no `old`, as when the controller works without the
/// webhook, all that the object shows counts as new.
pub struct Claims<'a> {
    new: &'a Value,
    old: Option<&'a Value>,
    manager: &'a str,
    /// Whether the template is as it was.
    unchanged: bool,
    applied: Option<Value>,
    applied_before: Option<Value>,
}

/// How a field manager owns the value of an edit.
#[derive(PartialEq)]
enum Owned {
    Itself,
    /// As a part of an atomic field.
    Within,
}

fn last_applied(object: &Value) -> Option<Value> {
    serde_json::from_str(object["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok()
}

fn managers(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"].as_array().into_iter().flatten()
}

fn is_same_manager(a: &Value, b: &Value) -> bool {
    a["manager"] == b["manager"] && a["operation"] == b["operation"]
}

fn ownership(manager: &Value, entry: &RecordedEdit) -> Option<Owned> {
    let mut fields = &manager["fieldsV1"];
    for step in entry.template.0.iter().chain(&entry.path.0) {
        fields = match step {
            Step::Key(key) => fields.get(format!("f:{key}"))?,
            Step::Named { name } => fields.get(format!("k:{}", json!({"name": name})))?,
            Step::Index(_) => return None,
        };
        if matches!(step, Step::Key(key) if ATOMIC.contains(&&**key)) {
            return Some(Owned::Within);
        }
    }
    let Change::Add(added) = &entry.change else { return Some(Owned::Itself) };
    // The entries of any other list are owned one by one, each under the fields that identify it.
    let identifies = |key: &String| {
        let identity = key.strip_prefix("k:").and_then(|text| serde_json::from_str(text).ok());
        identity.is_some_and(|identity: serde_json::Map<_, _>| {
            identity.iter().all(|(field, value)| added[field] == *value)
        })
    };
    fields.as_object()?.keys().any(identifies).then_some(Owned::Itself)
}

/// Whether the object's own record says that this value is ours.
fn has_on_record(object: &Value, entry: &RecordedEdit) -> bool {
    let revisions = Record::unverified(object, &entry.template);
    revisions
        .first()
        .into_iter()
        .flatten()
        .any(|other| other.path == entry.path && other.change.written() == entry.change.written())
}

impl<'a> Claims<'a> {
    pub fn new(new: &'a Value, old: Option<&'a Value>, manager: &'a str, unchanged: bool) -> Self {
        Self {
            new,
            old,
            manager,
            unchanged,
            applied: last_applied(new),
            applied_before: old.and_then(last_applied),
        }
    }

    /// Whether the user has made this edit's value their own. `rolling_back` says that the write puts an earlier
    /// template of ours back, which takes ownership of fields without anyone having chosen their values.
    pub fn covers(&self, entry: &RecordedEdit, rolling_back: bool) -> bool {
        entry.stands(self.new)
            && (self.by_client_side_apply(entry)
                || self.by_replacement(entry)
                || managers(self.new).any(|manager| self.by_manager(manager, entry, rolling_back)))
    }

    /// Whether the write is an edit, a patch or a rollback, rather than a manifest being applied.
    pub fn is_by_hand(&self) -> bool {
        // `kubectl rollout undo` names no manager.
        matches!(self.manager, "" | "kubectl-edit" | "kubectl-patch" | "kubectl-rollout")
    }

    pub fn has_updated(&self, manager: &str) -> bool {
        managers(self.new)
            .any(|listed| listed["manager"] == manager && listed["operation"] == "Update")
    }

    fn by_client_side_apply(&self, entry: &RecordedEdit) -> bool {
        let states = |applied: &Value| entry.stands(applied) && !has_on_record(applied, entry);
        self.applied.as_ref().is_some_and(states)
            && match &self.applied_before {
                Some(before) => !states(before),
                // That a manifest lacks a value says nothing unless an earlier one had it.
                None => entry.change.written().is_some(),
            }
    }

    /// `kubectl replace` sends the whole manifest. One without the record may still be an export whose
    /// annotations were dropped, so it never costs the owner a value that the edit replaced.
    fn by_replacement(&self, entry: &RecordedEdit) -> bool {
        self.manager == "kubectl-replace"
            && annotation(self.new).is_none()
            && entry.change.old().is_none()
    }

    fn by_manager(&self, manager: &Value, entry: &RecordedEdit, rolling_back: bool) -> bool {
        let Some(owned) = ownership(manager, entry) else { return false };
        let before = || self.old.into_iter().flat_map(managers);
        let owners = || before().filter(|earlier| ownership(earlier, entry).is_some());
        let gained = !owners().any(|earlier| is_same_manager(earlier, manager));
        // That a manifest lacks a value says something only if the manager has stated that whole field before.
        let is_restated = manager["operation"] == "Apply" && owned == Owned::Within && !gained;
        if entry.change.written().is_none() && !is_restated {
            return false;
        }
        let has_chosen = if manager["operation"] == "Apply" {
            // A server-side apply states the whole of every field that it owns. But if it changed something
            // and the template is as it was, this may be a reinvocation after our first call put the value back.
            let may_be_ours = self.unchanged && !before().any(|earlier| earlier == manager);
            // An apply takes a field away from its other owners only by changing it.
            let still_owns = |earlier: &Value| {
                managers(self.new)
                    .any(|now| is_same_manager(earlier, now) && ownership(now, entry).is_some())
            };
            match gained {
                true => !may_be_ours || owners().all(still_owns),
                false => {
                    manager["manager"] == self.manager
                        && !self.has_updated(self.manager)
                        && !may_be_ours
                }
            }
        } else {
            gained
                && owned == Owned::Itself
                && !rolling_back
                && !INCIDENTAL.iter().any(|name| manager["manager"] == *name)
        };
        has_chosen && !(self.brings_record(manager) && has_on_record(self.new, entry))
    }

    /// Whether the record came with the write, from an exported manifest or from our own first call.
    fn brings_record(&self, manager: &Value) -> bool {
        let annotations = &manager["fieldsV1"]["f:metadata"]["f:annotations"];
        annotations.get(format!("f:{RECORD_ANNOTATION}")).is_some()
            || self.old.is_some_and(|old| annotation(old) != annotation(self.new))
    }
}
