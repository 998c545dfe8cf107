//! One edit as a record or a trace holds it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::edit::{Change, Path, Step};
use crate::model::journal::is_reserved_annotation;
use crate::model::pod::earlier::{EarlierAmounts, Given};
use crate::model::pod::{NODE_TERMS, view};
use crate::policy::rollout_status::EditsDigest;
use crate::policy::{Policy, PolicySet};
use crate::support::crypto::short_hash;

/// With the value that it replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedEdit {
    pub policy: String,
    pub plugin: String,
    /// Where the template is in the object, and where the field is in the template.
    pub template: Path,
    pub path: Path,
    pub change: Change,
    /// It came with a new object, and no policy has made it since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restored: bool,
}

impl RecordedEdit {
    /// Whether the two write the same, whoever made them and whatever they replaced.
    pub fn writes_as(&self, other: &Self) -> bool {
        self.template == other.template
            && self.path == other.path
            && self.effect() == other.effect()
    }

    /// What it writes, and what it takes out of a list.
    fn effect(&self) -> (Option<&Value>, Option<&Value>) {
        let removed = self.change.old().filter(|_| matches!(self.change, Change::Remove { .. }));
        (self.change.written(), removed)
    }

    /// Whether some grant could have made this edit. A label or annotation that is absent is put back only
    /// while a policy holds the grant for its key, or while the one that removed it is being undone.
    pub(super) fn is_confined(&self, policies: &PolicySet) -> bool {
        let key = |depth| self.path.key_at(depth).unwrap_or("");
        let is_being_undone = |policy: &Arc<Policy>| policy.retiring && policy.name == self.policy;
        match (key(0), key(1), &self.path.0[..], &self.change) {
            (
                "metadata",
                side @ ("labels" | "annotations"),
                [_, _, Step::Key(name)],
                Change::Set { new, .. },
            ) => {
                !is_reserved_annotation(name)
                    && (new.is_some()
                        || policies.grants(&format!("{side}:{name}"))
                        || policies.all().iter().any(is_being_undone))
            }
            ("spec", list, [_, _, Step::Named { .. }, _, _, ..], _)
                if view::CONTAINER_LISTS.contains(&list) =>
            {
                key(3) == "resources"
            }
            ("spec", list, [_, _, Step::Named { .. }, _], _) => {
                view::CONTAINER_LISTS.contains(&list) && key(3) == "resizePolicy"
            }
            ("spec", field, ..) => view::EDITABLE.contains(&field),
            _ => false,
        }
    }

    /// A rule in a node term is recorded by the term's position, which the user may have changed.
    pub(super) fn relocated(&self, old: Option<&Value>, new: &Value) -> Self {
        let mut entry = self.clone();
        if let Some((old, Step::Index(index))) = old.zip(entry.path.0.get_mut(NODE_TERMS.len())) {
            let terms = self.template.join(&Path::of(&NODE_TERMS));
            let recorded = terms.get(old).and_then(|all| all.get(*index));
            let now =
                terms.get(new).and_then(Value::as_array).filter(|all| all.get(*index) != recorded);
            *index = now
                .and_then(|all| all.iter().position(|term| Some(term) == recorded))
                .unwrap_or(*index);
        }
        entry
    }

    /// Whether it stays because its policy now only audits, and an audit changes nothing.
    pub(super) fn is_kept(&self, policies: &PolicySet) -> bool {
        policies.named(&self.policy).is_some_and(Policy::keeps_old_edits)
    }

    /// Whether it removed a spread constraint in whose place the owner has since written another. The
    /// API server would refuse the two together.
    fn is_superseded(&self, object: &Value) -> bool {
        let Change::Remove { entry, .. } = &self.change else { return false };
        let list = self.template.join(&self.path).get(object).and_then(Value::as_array);
        let is_rival = |other: &Value| {
            ["topologyKey", "whenUnsatisfiable"].iter().all(|key| other[key] == entry[key])
        };
        self.path.key_at(1) == Some("topologySpreadConstraints")
            && list.into_iter().flatten().any(is_rival)
    }

    pub fn stands(&self, object: &Value) -> bool {
        self.template.get(object).is_some_and(|template| self.change.stands(&self.path, template))
    }
}

/// The object without those of the edits that still stand in it, and which those are.
pub fn revert<'e>(
    object: &Value,
    edits: impl DoubleEndedIterator<Item = &'e RecordedEdit>,
) -> (Value, Vec<RecordedEdit>) {
    let mut base = object.clone();
    let mut standing = Vec::new();
    for entry in edits.rev() {
        if entry.stands(&base)
            && !entry.is_superseded(&base)
            && let Some(template) = entry.template.make(&mut base)
            && entry.change.revert(&entry.path, template).is_some()
        {
            standing.push(entry.clone());
        }
    }
    standing.reverse();
    (base, standing)
}

/// The containers' amounts among the edits that a template has, and among those that it had just before.
pub fn earlier_amounts<'e>(
    now: impl IntoIterator<Item = &'e RecordedEdit>,
    before: impl IntoIterator<Item = &'e RecordedEdit>,
) -> EarlierAmounts {
    let mut earlier = EarlierAmounts::default();
    let mut note = |given, entry: &RecordedEdit| {
        earlier.note(given, &entry.policy, &entry.path, &entry.change)
    };
    now.into_iter().for_each(|entry| note(Given::Now, entry));
    before.into_iter().for_each(|entry| note(Given::Before, entry));
    earlier
}

pub fn same_edits(a: &[RecordedEdit], b: &[RecordedEdit]) -> bool {
    let within = |a: &[RecordedEdit], b: &[RecordedEdit]| a.iter().all(|entry| b.contains(entry));
    a == b || (within(a, b) && within(b, a))
}

/// Of what the policy's edits among these write, in any order.
pub fn digest_of<'e>(
    policy: &str,
    edits: impl IntoIterator<Item = &'e RecordedEdit>,
) -> EditsDigest {
    let hash = |entry: &RecordedEdit| {
        let mut written = json!([entry.template, entry.path, entry.effect()]);
        written.sort_all_objects();
        short_hash(written.to_string().as_bytes())
    };
    let own = edits.into_iter().filter(|entry| entry.policy == policy);
    EditsDigest(own.map(hash).fold(0, u64::wrapping_add))
}
