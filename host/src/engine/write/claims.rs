//! Tells when a user has made one of our values their own, by setting that very value.

use serde_json::{Value, json};

use super::edit::RecordedEdit;
use crate::model::edit::{Change, Step};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Managers that come to own our fields without choosing them: `kubectl rollout undo`, and podloom itself.
const INCIDENTAL: [&str; 3] = ["kubectl", "kubectl-rollout", "podloom"];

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

fn last_applied(object: &Value) -> Option<Value> {
    serde_json::from_str(object["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok()
}

fn managers(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"].as_array().into_iter().flatten()
}

/// `None` if the manager does not own the field, `Some(true)` if it owns it only as a part of the atomic
/// `nodeSelector`, and `Some(false)` if it owns the field itself.
fn ownership(manager: &Value, entry: &RecordedEdit) -> Option<bool> {
    let mut fields = &manager["fieldsV1"];
    for step in entry.template.0.iter().chain(&entry.path.0) {
        if fields.as_object()?.is_empty() {
            // `resources: {}` is owned with nothing in it, and that says nothing of what we put there.
            return (entry.path.key_at(1) == Some("nodeSelector")).then_some(true);
        }
        fields = match step {
            Step::Key(key) => fields.get(format!("f:{key}"))?,
            Step::Named { name } => fields.get(format!("k:{}", json!({"name": name})))?,
            Step::Index(_) => return None,
        };
    }
    Some(false)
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
            && (self.by_client_side_apply(entry) || self.by_field_manager(entry, rolling_back))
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
        let shows = |applied: &Option<Value>| applied.as_ref().map(|object| entry.stands(object));
        match (shows(&self.applied), shows(&self.applied_before)) {
            (Some(true), Some(before)) => !before,
            // That a manifest lacks a value says nothing unless an earlier one had it.
            (Some(true), None) => entry.change.written().is_some(),
            _ => false,
        }
    }

    fn by_field_manager(&self, entry: &RecordedEdit, rolling_back: bool) -> bool {
        // managedFields does not go inside lists such as `tolerations`.
        let Change::Set { new: Some(_), .. } = entry.change else { return false };
        let same =
            |a: &Value, b: &Value| a["manager"] == b["manager"] && a["operation"] == b["operation"];

        managers(self.new).any(|manager| {
            let Some(atomic) = ownership(manager, entry) else { return false };
            let mut before =
                self.old.into_iter().flat_map(managers).filter(|earlier| same(earlier, manager));
            let gained = !before.any(|earlier| ownership(earlier, entry).is_some());
            if manager["operation"] == "Apply" {
                // A server-side apply states the whole of every field that it owns.
                // But if it changed something and the template is as it was, this may be a reinvocation
                // after our first call put the value back.
                let may_be_ours = self.unchanged
                    && !self.old.into_iter().flat_map(managers).any(|earlier| earlier == manager);
                gained
                    || (manager["manager"] == self.manager
                        && !self.has_updated(self.manager)
                        && !may_be_ours)
            } else {
                gained
                    && !atomic
                    && !rolling_back
                    && !INCIDENTAL.iter().any(|name| manager["manager"] == *name)
            }
        })
    }
}
