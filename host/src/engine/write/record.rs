//! The record of podloom's edits, which a workload carries in an annotation.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::compare;
use crate::engine::chain::pod_level;
use crate::model::edit::{Change, Path, Step};
use crate::model::journal::{MAX_ANNOTATION_BYTES, RECORD_ANNOTATION, is_reserved_annotation};
use crate::model::pod::{NODE_TERMS, PodDraft, view};
use crate::policy::{Policy, PolicySet};
use crate::workload::ObjectView;

const VERSION: u32 = 1;
/// As many as a Deployment keeps by default: ten old revisions and the current one.
pub(super) const MAX_TEMPLATES: usize = 11;
const MAX_BYTES: usize = 64 << 10;
/// Marks a restored edit, as a prefix of its plugin's name. Version 1 of the record has no field for the mark, and
/// no plugin has a space in its name.
const RESTORED: &str = "restored ";

/// One edit, with the value that it replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedEdit {
    pub policy: String,
    pub plugin: String,
    /// Where the template is in the object, and where the field is in the template.
    pub template: Path,
    pub path: Path,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Revision {
    /// Digests of the templates that had just these edits, newest first.
    templates: Vec<String>,
    edits: Vec<RecordedEdit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    version: u32,
    /// Newest first.
    revisions: Vec<Revision>,
}

impl Default for Record {
    fn default() -> Self {
        Self { version: VERSION, revisions: Vec::new() }
    }
}

pub fn annotation(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][RECORD_ANNOTATION].as_str()
}

impl RecordedEdit {
    /// The plugin's name, without the marks before it.
    pub fn plugin_name(&self) -> &str {
        self.plugin.rsplit(' ').next().unwrap_or("")
    }

    /// Whether it came with a new object, and no policy has made it since.
    pub(super) fn is_restored(&self) -> bool {
        self.plugin.starts_with(RESTORED)
    }

    pub(super) fn restored(self) -> Self {
        Self { plugin: format!("{RESTORED}{}", self.unmarked().plugin), ..self }
    }

    pub(super) fn unmarked(&self) -> Self {
        Self { plugin: self.plugin.trim_start_matches(RESTORED).to_owned(), ..self.clone() }
    }

    /// Whether some grant could have made this edit. A label or annotation that is absent is put back only
    /// while a policy holds the grant for its key, or while the one that removed it is being undone.
    fn is_confined(&self, policies: &PolicySet) -> bool {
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

fn is_well_formed(template: &Value) -> bool {
    PodDraft::new(view::project(template).into(), Default::default()).is_well_formed()
}

impl Record {
    /// The record on an object, less any edit that no grant could have made. The error says why one
    /// that is there cannot be used.
    pub fn read(object: &Value, policies: &PolicySet) -> Result<Self, String> {
        let Some(text) = annotation(object) else { return Ok(Self::default()) };
        if text.len() > MAX_BYTES {
            return Err(format!("it is larger than {MAX_BYTES} bytes"));
        }
        let mut record: Self = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if record.version != VERSION || record.revisions.len() > MAX_TEMPLATES {
            return Err(format!("it is not a record of version {VERSION}"));
        }
        let paths = ObjectView::of(object).template_paths(policies.kinds());
        for revision in &mut record.revisions {
            let is_template = |entry: &RecordedEdit| paths.contains(&entry.template);
            revision.edits.retain(|entry| is_template(entry) && entry.is_confined(policies));
        }
        let (base, _) = revert(object, record.current().iter());
        let breaks = |path: &Path| {
            path.get(object).is_some_and(is_well_formed)
                && !path.get(&base).is_some_and(is_well_formed)
        };
        match paths.iter().any(breaks) {
            true => Err("its old values have the wrong types".to_owned()),
            false => Ok(record),
        }
    }

    pub fn current(&self) -> &[RecordedEdit] {
        self.revisions.first().map_or(&[], |revision| &revision.edits)
    }

    /// The pod-level amounts that were written in any template that a record's text covers.
    pub fn pod_level_paths(text: &str) -> Vec<Path> {
        let may_have = text.len() <= MAX_BYTES && text.contains(r#"["spec","resources""#);
        let record: Self =
            may_have.then(|| serde_json::from_str(text).ok()).flatten().unwrap_or_default();
        let mut paths = Vec::new();
        for entry in record.revisions.into_iter().flat_map(|revision| revision.edits) {
            if pod_level::is_pod_level(&entry.path)
                && entry.change.written().is_some()
                && !paths.contains(&entry.path)
            {
                paths.push(entry.path);
            }
        }
        paths
    }

    /// Whether the entry's values are on record. Its place and its pairing of old and new may differ, as
    /// they do once it has been replayed.
    pub(super) fn vouches_for(&self, entry: &RecordedEdit) -> bool {
        let all = || self.revisions.iter().flat_map(|revision| &revision.edits);
        let is_alike = |known: &RecordedEdit| {
            known.policy == entry.policy && known.change.written() == entry.change.written()
        };
        let old = entry.change.old();
        all().any(is_alike) && (old.is_none() || all().any(|known| known.change.old() == old))
    }

    pub(super) fn has_earlier(&self) -> bool {
        self.revisions.len() > 1
    }

    /// The edits of an older revision that had this template, as after `kubectl rollout undo`.
    pub(super) fn earlier(&self, digest: &str) -> Option<&[RecordedEdit]> {
        let mut older = self.revisions.iter().skip(1);
        let revision =
            older.find(|revision| revision.templates.iter().any(|other| other == digest))?;
        Some(&revision.edits)
    }

    /// The annotation of an object with its template at `path`, cut down to the edits that this template
    /// has. That is all that a copy needs which lacks the rest of the template.
    pub fn pared(object: &Value, path: &Path) -> Option<String> {
        let record: Self = serde_json::from_str(annotation(object)?).ok()?;
        let digest =
            record.has_earlier().then(|| compare::digest(object, std::slice::from_ref(path)));
        let edits =
            digest.and_then(|digest| record.earlier(&digest)).unwrap_or(record.current()).to_vec();
        let revisions = vec![Revision { templates: Vec::new(), edits }];
        serde_json::to_string(&Self { revisions, ..record }).ok()
    }

    /// For showing only, since no policy vouches for them: the edits of each revision on an object's record,
    /// those of its present template first.
    pub fn unverified(object: &Value, path: &Path) -> Vec<Vec<RecordedEdit>> {
        let present = Self::pared(object, path);
        let records = present
            .as_deref()
            .into_iter()
            .chain(annotation(object))
            .flat_map(serde_json::from_str::<Self>);
        let of_template = |revision: Revision| {
            revision.edits.into_iter().filter(|entry| entry.template == *path).collect()
        };
        records.flat_map(|record| record.revisions).map(of_template).collect()
    }

    /// Every edit on an object's record, whether or not it stands or could have been made.
    pub fn all_edits(object: &Value) -> impl Iterator<Item = RecordedEdit> + use<> {
        let record = annotation(object).and_then(|text| serde_json::from_str::<Self>(text).ok());
        record.into_iter().flat_map(|record| record.revisions).flat_map(|revision| revision.edits)
    }

    pub(super) fn push(&mut self, digest: String, edits: Vec<RecordedEdit>) {
        for revision in &mut self.revisions {
            revision.templates.retain(|other| *other != digest);
        }
        match self.revisions.first_mut().filter(|newest| newest.edits == edits) {
            Some(newest) => newest.templates.insert(0, digest),
            None => self.revisions.insert(0, Revision { templates: vec![digest], edits }),
        }
        let mut room = MAX_TEMPLATES;
        self.revisions.retain_mut(|revision| {
            revision.templates.truncate(room);
            room -= revision.templates.len();
            !revision.templates.is_empty()
        });
    }

    /// Puts the record on an object, dropping old revisions to make it fit. False when even the newest
    /// does not.
    pub(super) fn write(mut self, object: &mut Value) -> bool {
        let others = object["metadata"]["annotations"].as_object().into_iter().flatten();
        let others = others.filter(|(key, _)| *key != RECORD_ANNOTATION);
        let used: usize =
            others.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
        let room =
            MAX_ANNOTATION_BYTES.saturating_sub(used + RECORD_ANNOTATION.len()).min(MAX_BYTES);
        let needed = !self.current().is_empty();
        let text = loop {
            if self.revisions.iter().all(|revision| revision.edits.is_empty()) {
                break None;
            }
            match serde_json::to_string(&self) {
                Ok(text) if text.len() <= room => break Some(text),
                _ => self.revisions.pop(),
            };
        };
        let fits = text.is_some() || !needed;
        if annotation(object) != text.as_deref() {
            let path = Path::of(&["metadata", "annotations", RECORD_ANNOTATION]);
            Change::Set { old: None, new: text.map(Value::from) }.apply(&path, object);
        }
        fits
    }
}
