//! The record of podloom's edits, which a workload carries in an annotation.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::edit::{RecordedEdit, digest_of, earlier_amounts, revert};
use super::{compare, record_v1};
use crate::engine::chain::pod_level;
use crate::model::edit::{Change, Path};
use crate::model::journal::{MAX_ANNOTATION_BYTES, RECORD_ANNOTATION};
use crate::model::pod::{PodDraft, view};
use crate::policy::PolicySet;
use crate::workload::fact_ledger::RecordedFacts;
use crate::workload::{ObjectView, Template};

const VERSION: u32 = 2;
/// As many as a Deployment keeps by default: ten old revisions and the current one.
pub(super) const MAX_TEMPLATES: usize = 11;
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct RecordedTemplate {
    pub digest: String,
    /// The digest without podloom's edits. This and `rolled_out` are noted when the template is replaced.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub unedited: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rolled_out: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Revision {
    /// Those that had just these edits, newest first.
    pub templates: Vec<RecordedTemplate>,
    pub edits: Vec<RecordedEdit>,
    /// When these edits took the place of others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    since: Option<Timestamp>,
    /// Whether the workload has been seen healthy with them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    healthy: bool,
    /// Whether a step of a rollout brought them, and its owner has deployed nothing since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    stepped: bool,
    /// The answers that the policies last got, while the workload had these edits.
    #[serde(default, skip_serializing_if = "RecordedFacts::is_empty")]
    pub facts: RecordedFacts,
}

/// The last change of one policy's edits. Another policy's may have changed since.
pub struct LatestChange<'r> {
    /// Absent where the workload was made with them.
    pub at: Option<Timestamp>,
    pub is_stepped: bool,
    /// Whether the workload was healthy with them when a later template came.
    pub is_proven: bool,
    /// Those that came then.
    pub edits: Vec<&'r RecordedEdit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    version: u32,
    /// Newest first.
    pub(super) revisions: Vec<Revision>,
}

impl Default for Record {
    fn default() -> Self {
        Self { version: VERSION, revisions: Vec::new() }
    }
}

pub fn annotation(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][RECORD_ANNOTATION].as_str()
}

pub(super) fn set_annotation(object: &mut Value, text: Option<&str>) {
    if annotation(object) != text {
        let path = Path::of(&["metadata", "annotations", RECORD_ANNOTATION]);
        Change::Set { old: None, new: text.map(Value::from) }.apply(&path, object);
    }
}

fn is_well_formed(template: &Value) -> bool {
    PodDraft::new(view::project(template).into(), Default::default()).is_well_formed()
}

impl Revision {
    fn is_proven(&self) -> bool {
        self.healthy || self.templates.iter().any(|one| one.rolled_out)
    }
}

impl Record {
    fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("it is larger than {MAX_BYTES} bytes"));
        }
        let migrated = |old: record_v1::RevisionV1| {
            let template = |digest| RecordedTemplate { digest, ..Default::default() };
            let templates = old.templates.into_iter().map(template).collect();
            Revision { templates, edits: old.edits, ..Default::default() }
        };
        let record = match serde_json::from_str::<Self>(text) {
            Ok(record) if record.version == VERSION => record,
            other => match record_v1::revisions(text) {
                Some(old) => {
                    Self { version: VERSION, revisions: old.into_iter().map(migrated).collect() }
                }
                None => other.map_err(|error| error.to_string())?,
            },
        };
        match record.version == VERSION && record.revisions.len() <= MAX_TEMPLATES {
            true => Ok(record),
            false => Err(format!("it is not a record of version 1 or {VERSION}")),
        }
    }

    /// The record on an object, less any edit that no grant could have made. The error says why one
    /// that is there cannot be used.
    pub fn read(object: &Value, policies: &PolicySet) -> Result<Self, String> {
        let Some(text) = annotation(object) else { return Ok(Self::default()) };
        let mut record = Self::parse(text)?;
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

    pub fn facts(&self) -> &RecordedFacts {
        static NONE: RecordedFacts = RecordedFacts::new();
        self.revisions.first().map_or(&NONE, |revision| &revision.facts)
    }

    /// It goes no further back than a [pared](Self::pared) copy does, so that the controller and the webhook agree.
    pub(super) fn remind(&self, template: &mut Template) {
        let [now, before] = [0, 1].map(|at| {
            let edits = self.revisions.get(at).into_iter().flat_map(|revision| &revision.edits);
            edits.filter(|entry| entry.template == template.path)
        });
        let earlier = earlier_amounts(now, before);
        template.remember(earlier);
    }

    /// How many of the newest revisions have the policy's present edits.
    fn alike(&self, policy: &str) -> usize {
        let present = digest_of(policy, self.current());
        self.revisions.iter().take_while(|one| digest_of(policy, &one.edits) == present).count()
    }

    pub fn latest_of(&self, policy: &str) -> LatestChange<'_> {
        let (alike, older) = self.revisions.split_at(self.alike(policy));
        let previous = older.first().map_or(&[][..], |previous| &previous.edits);
        let is_new = |entry: &&RecordedEdit| {
            entry.policy == policy && !previous.iter().any(|old| old.writes_as(entry))
        };
        LatestChange {
            at: older.first().and(alike.last()).and_then(|first| first.since),
            is_stepped: alike.iter().all(|one| one.stepped),
            is_proven: alike.iter().any(Revision::is_proven),
            edits: self.current().iter().filter(is_new).collect(),
        }
    }

    /// The edits that the workload had before the policy's present ones: the last that it was healthy with, if
    /// there are any.
    pub(super) fn before(&self, policy: &str) -> Option<&[RecordedEdit]> {
        let present = digest_of(policy, self.current());
        let is_same = |old: &&Revision| digest_of(policy, &old.edits) == present;
        // What came before a healthy time with these very edits is further back than it need go.
        let older = self
            .revisions
            .iter()
            .skip_while(is_same)
            .take_while(|old| !(old.healthy && is_same(old)));
        Some(&older.filter(|old| !is_same(old)).min_by_key(|old| !old.healthy)?.edits)
    }

    /// The pod-level amounts that were written in any template that a record's text covers.
    pub fn pod_level_paths(text: &str) -> Vec<Path> {
        let may_have = text.contains(r#"["spec","resources""#);
        let record = may_have.then(|| Self::parse(text).ok()).flatten().unwrap_or_default();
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
        self.revisions.iter().skip(1).any(|revision| !revision.templates.is_empty())
    }

    /// The edits of an older revision that had this template, as after `kubectl rollout undo`.
    pub(super) fn earlier(&self, digest: &str) -> Option<&[RecordedEdit]> {
        let mut older = self.revisions.iter().skip(1);
        Some(&older.find(|old| old.templates.iter().any(|one| one.digest == digest))?.edits)
    }

    /// The annotation of an object with its template at `path`, cut down to the edits that this template has and
    /// those that each policy gave before them. That is all that a copy needs which lacks the rest of the template.
    pub fn pared(object: &Value, path: &Path) -> Option<String> {
        let mut record = Self::parse(annotation(object)?).ok()?;
        let digest =
            record.has_earlier().then(|| compare::digest(object, std::slice::from_ref(path)));
        if let Some(edits) = digest.and_then(|digest| record.earlier(&digest)) {
            record.revisions = vec![Revision { edits: edits.to_vec(), ..Default::default() }];
        }
        let policies = BTreeSet::from_iter(record.current().iter().map(|entry| &entry.policy));
        let alike = policies.into_iter().map(|policy| record.alike(policy)).max();
        record.revisions.truncate(alike.unwrap_or(1) + 1);
        record.revisions.iter_mut().skip(1).for_each(|older| older.facts.clear());
        for revision in &mut record.revisions {
            revision.healthy = revision.is_proven();
            revision.templates.clear();
        }
        serde_json::to_string(&record).ok()
    }

    /// For showing only, since no policy vouches for them: the edits of each revision on an object's record,
    /// those of its present template first.
    pub fn unverified(object: &Value, path: &Path) -> Vec<Vec<RecordedEdit>> {
        let present = Self::pared(object, path);
        let records =
            present.as_deref().into_iter().chain(annotation(object)).flat_map(Self::parse);
        let of_template = |revision: Revision| {
            revision.edits.into_iter().filter(|entry| entry.template == *path).collect()
        };
        records.flat_map(|record| record.revisions).map(of_template).collect()
    }

    /// Every edit on an object's record, whether or not it stands or could have been made.
    pub fn all_edits(object: &Value) -> impl Iterator<Item = RecordedEdit> + use<> {
        let record = annotation(object).and_then(|text| Self::parse(text).ok());
        record.into_iter().flat_map(|record| record.revisions).flat_map(|revision| revision.edits)
    }

    pub(super) fn has_template(&self, digest: &str) -> bool {
        self.revisions
            .iter()
            .flat_map(|revision| &revision.templates)
            .any(|one| one.digest == digest)
    }

    pub(super) fn push_oldest(&mut self, template: RecordedTemplate, edits: Vec<RecordedEdit>) {
        self.revisions.push(Revision { templates: vec![template], edits, ..Default::default() });
    }

    /// Makes this the newest template. What is known of it, or of its edits, stays known.
    pub(super) fn push(
        &mut self,
        mut template: RecordedTemplate,
        edits: Vec<RecordedEdit>,
        since: Option<Timestamp>,
    ) {
        for revision in &mut self.revisions {
            for same in revision.templates.extract_if(.., |other| other.digest == template.digest) {
                template.rolled_out |= same.rolled_out;
            }
        }
        let healthy = self.revisions.iter().any(|old| old.healthy && old.edits == edits);
        match self.revisions.first_mut().filter(|newest| newest.edits == edits) {
            Some(newest) => newest.templates.insert(0, template),
            None => self.revisions.insert(
                0,
                Revision { templates: vec![template], edits, since, healthy, ..Default::default() },
            ),
        }
        let mut room = MAX_TEMPLATES;
        self.revisions.retain_mut(|revision| {
            revision.templates.truncate(room);
            room -= revision.templates.len();
            !revision.templates.is_empty()
        });
    }

    pub(super) fn note_step(&mut self, is_step: bool) {
        self.revisions.iter_mut().take(1).for_each(|newest| newest.stepped = is_step);
    }

    pub(super) fn note_facts(&mut self, facts: &RecordedFacts) {
        self.revisions.iter_mut().take(1).for_each(|newest| newest.facts.clone_from(facts));
    }

    pub(super) fn note_healthy(&mut self) {
        self.revisions.iter_mut().take(1).for_each(|newest| newest.healthy = true);
    }

    pub(super) fn has_edits(&self) -> bool {
        self.revisions.iter().any(|revision| !revision.edits.is_empty())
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
            match serde_json::to_string(&self) {
                _ if self.revisions.is_empty() => break None,
                Ok(text) if text.len() <= room => break Some(text),
                _ => self.revisions.pop(),
            };
        };
        set_annotation(object, text.as_deref());
        text.is_some() || !needed
    }
}
