//! A document under edit: it holds each plugin to its grants and caps, logs what changes, and can
//! drop all that a failed plugin did.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde::Serialize;
use serde_json::Value;

use super::edit::{Change, Edit, Path};
#[allow(unused_imports, reason = "only the host keeps a record")]
pub use super::names::{RECORD_ANNOTATION, is_reserved_annotation};
use super::types::IfSet;
use super::{grant, names};

/// The API server's limit on all of an object's annotations.
pub const MAX_ANNOTATION_BYTES: usize = 256 * 1024;
/// Each goes through all of a cluster's nodes, and no deadline interrupts the host.
const MAX_FIT_QUERIES: usize = 64;

/// How much one call may pass to the host.
#[derive(Clone, Copy, Debug)]
pub struct Caps {
    pub edits: usize,
    pub notes: usize,
    pub string_bytes: usize,
    pub list_items: usize,
}

impl Default for Caps {
    fn default() -> Self {
        Self { edits: 1024, notes: 64, string_bytes: 4096, list_items: 256 }
    }
}

/// Why a read or an edit could not be made.
#[derive(Clone, Debug, PartialEq)]
pub enum EditError {
    NoGrant(String),
    OverCap(String),
    /// The API server would refuse the result.
    Invalid(String),
    /// The object was wrong before any plugin touched it.
    Malformed {
        path: Path,
        cause: String,
    },
    /// It needs a fact that has yet to be fetched. The call is made again after that.
    MissingFact,
}

impl fmt::Display for EditError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoGrant(grant) => write!(f, "made an edit that needs the grant `{grant}`"),
            Self::OverCap(what) => write!(f, "went past the cap of {what}"),
            Self::Invalid(cause) => write!(f, "made an edit that is not valid: {cause}"),
            Self::Malformed { path, cause } => write!(f, "{path}: {cause}"),
            Self::MissingFact => f.write_str("needs a fact that has yet to be fetched"),
        }
    }
}

impl std::error::Error for EditError {}

impl From<String> for EditError {
    fn from(cause: String) -> Self {
        Self::Invalid(cause)
    }
}

/// A value that a plugin wanted and yielded to the one in place.
#[derive(Clone, Debug, PartialEq)]
pub struct Yielded {
    pub path: Path,
    pub kept: Value,
    pub wanted: Option<Value>,
}

/// A field that the kind of object at hand refuses, or takes only on some condition.
#[derive(Clone, Debug)]
pub struct FieldRule {
    pub path: Path,
    /// Whether an edit that writes there is left out.
    pub is_refused: bool,
    /// What to say of such an edit, if anything.
    pub warning: Option<String>,
}

/// What one plugin did.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entries {
    pub edits: Vec<Edit>,
    pub yielded: Vec<Yielded>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Journal {
    document: Value,
    /// The document before this plugin's first edit is `start` with `settled` applied. Rebuilding it
    /// on the rare failure is cheaper than copying it for every plugin.
    start: Arc<Value>,
    settled: Vec<(Path, Change)>,
    entries: Entries,
    grants: Arc<[String]>,
    field_rules: Arc<[FieldRule]>,
    caps: Caps,
    calls: usize,
    /// Atomic only so that a read can count.
    fit_queries: AtomicUsize,
}

pub fn json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

impl Journal {
    pub fn new(start: Arc<Value>) -> Self {
        Self { document: Value::clone(&start), start, ..Self::default() }
    }

    pub fn document(&self) -> &Value {
        &self.document
    }

    pub fn into_document(self) -> Value {
        self.document
    }

    pub fn pending(&self) -> &[Edit] {
        &self.entries.edits
    }

    /// Starts one plugin's call, which ends with `commit` or `roll_back`.
    pub fn begin(&mut self, grants: Arc<[String]>, caps: Caps) {
        (self.grants, self.caps, self.calls) = (grants, caps, 0);
        *self.fit_queries.get_mut() = 0;
    }

    pub fn obey(&mut self, field_rules: Arc<[FieldRule]>) {
        self.field_rules = field_rules;
    }

    /// A warning of the host's own about this plugin's edits, which no cap counts against it.
    pub fn advise(&mut self, text: String) {
        if !self.entries.warnings.contains(&text) {
            self.entries.warnings.push(text);
        }
    }

    pub fn commit(&mut self) -> Entries {
        let edits = self.entries.edits.iter();
        self.settled.extend(edits.map(|edit| (edit.path.clone(), edit.change.clone())));
        std::mem::take(&mut self.entries)
    }

    /// Makes a change that no plugin is asking for now, and says whether the document could take it.
    pub fn replay(&mut self, path: &Path, change: &Change) -> bool {
        let applied = change.apply(path, &mut self.document).is_some();
        self.settled.push((path.clone(), change.clone()));
        applied
    }

    pub fn roll_back(&mut self) {
        if !std::mem::take(&mut self.entries).edits.is_empty() {
            self.document = self.before_pending();
        }
    }

    pub fn before_pending(&self) -> Value {
        let mut document = Value::clone(&self.start);
        for (path, change) in &self.settled {
            change.apply(path, &mut document);
        }
        document
    }

    /// Opens an edit call. Calls that change nothing count too, so that a flood of them stops early.
    pub fn authorize(&mut self, grant: &str, reason: &str) -> Result<(), EditError> {
        if !grant::covers(&self.grants, grant) {
            return Err(EditError::NoGrant(grant.to_owned()));
        }
        self.count_call(reason)
    }

    pub fn count_call(&mut self, text: &str) -> Result<(), EditError> {
        self.calls += 1;
        if self.calls.max(self.entries.edits.len()) > self.caps.edits {
            return Err(EditError::OverCap(format!("{} edits in one call", self.caps.edits)));
        }
        self.measure_text(text)
    }

    pub fn count_fit_query(&self) -> Result<(), EditError> {
        match self.fit_queries.fetch_add(1, Relaxed) {
            ..MAX_FIT_QUERIES => Ok(()),
            _ => Err(EditError::OverCap(format!("{MAX_FIT_QUERIES} fit queries in one call"))),
        }
    }

    pub fn record(&mut self, path: Path, change: Change, reason: &str) -> Result<(), EditError> {
        change.written().map_or(Ok(()), |value| self.measure(value))?;
        let applies =
            |rule: &&FieldRule| change.written().is_some() && path.0.starts_with(&rule.path.0);
        let strictest = self.field_rules.iter().filter(applies).min_by_key(|rule| !rule.is_refused);
        if let Some(FieldRule { is_refused, warning, .. }) = strictest.cloned() {
            warning.into_iter().for_each(|text| self.advise(text));
            if is_refused {
                return Ok(());
            }
        }
        if change.apply(&path, &mut self.document).is_none() {
            let cause = "this field, or one that holds it, has the wrong type".to_owned();
            return Err(EditError::Malformed { path, cause });
        }
        self.entries.edits.push(Edit { path, change, reason: reason.to_owned() });
        Ok(())
    }

    /// Sets or removes a field, and says whether that changed it.
    pub fn set(
        &mut self,
        path: Path,
        new: Option<Value>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<bool, EditError> {
        let old = path.get(&self.document);
        if path.same(old, new.as_ref()) {
            return Ok(false);
        }
        match (old.cloned(), if_set) {
            (Some(kept), IfSet::Keep) => self.give_way(path, kept, new).map(|()| false),
            (old, _) => self.record(path, Change::Set { old, new }, reason).map(|()| true),
        }
    }

    /// Logs that a plugin wanted another value than the one that stays, for `podloom explain`.
    pub fn give_way(
        &mut self,
        path: Path,
        kept: Value,
        wanted: Option<Value>,
    ) -> Result<(), EditError> {
        wanted.as_ref().map_or(Ok(()), |value| self.measure(value))?;
        self.entries.yielded.push(Yielded { path, kept, wanted });
        Ok(())
    }

    /// Removes the entries of a list that `is_unwanted` picks.
    pub fn remove_entries(
        &mut self,
        path: &Path,
        is_unwanted: impl Fn(&Value) -> bool,
        reason: &str,
    ) -> Result<(), EditError> {
        let list = path.get(&self.document).and_then(Value::as_array).into_iter().flatten();
        let found: Vec<_> =
            list.cloned().enumerate().filter(|(_, entry)| is_unwanted(entry)).collect();
        found.into_iter().rev().try_for_each(|(index, entry)| {
            self.record(path.clone(), Change::Remove { index, entry }, reason)
        })
    }

    pub fn set_label(
        &mut self,
        key: &str,
        value: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<bool, EditError> {
        self.measure_text(key)?;
        self.authorize(&format!("labels:{key}"), reason)?;
        value.map_or(Ok(()), |value| names::label(key, value))?;
        let path = Path::of(&["metadata", "labels"]).key(key.to_owned());
        self.set(path, value.map(Value::from), if_set, reason)
    }

    pub fn set_annotation(
        &mut self,
        key: &str,
        value: Option<&str>,
        if_set: IfSet,
        reason: &str,
    ) -> Result<(), EditError> {
        self.measure_text(key)?;
        self.authorize(&format!("annotations:{key}"), reason)?;
        names::annotation_key(key)?;
        let path = Path::of(&["metadata", "annotations"]).key(key.to_owned());
        if self.set(path, value.map(Value::from), if_set, reason)? && value.is_some() {
            let all = self.document["metadata"]["annotations"].as_object().into_iter().flatten();
            let bytes: usize = all.map(|(k, v)| k.len() + v.as_str().map_or(0, str::len)).sum();
            if bytes > MAX_ANNOTATION_BYTES {
                return Err(format!("annotations would total {bytes} bytes, above 256 KiB").into());
            }
        }
        Ok(())
    }

    pub fn note(&mut self, text: &str) -> Result<(), EditError> {
        self.admit_remark(text).map(|()| self.entries.notes.push(text.to_owned()))
    }

    pub fn warn(&mut self, text: &str) -> Result<(), EditError> {
        self.admit_remark(text).map(|()| self.entries.warnings.push(text.to_owned()))
    }

    fn admit_remark(&self, text: &str) -> Result<(), EditError> {
        if self.entries.notes.len() + self.entries.warnings.len() >= self.caps.notes {
            return Err(EditError::OverCap(format!("{} notes and warnings", self.caps.notes)));
        }
        self.measure_text(text)
    }

    fn measure_text(&self, text: &str) -> Result<(), EditError> {
        if text.len() > self.caps.string_bytes {
            return Err(EditError::OverCap(format!(
                "{} bytes in one string",
                self.caps.string_bytes
            )));
        }
        Ok(())
    }

    pub fn measure_list(&self, items: usize) -> Result<(), EditError> {
        if items > self.caps.list_items {
            return Err(EditError::OverCap(format!("{} items in one list", self.caps.list_items)));
        }
        Ok(())
    }

    fn measure(&self, value: &Value) -> Result<(), EditError> {
        match value {
            Value::String(text) => self.measure_text(text),
            Value::Array(items) => {
                self.measure_list(items.len())?;
                items.iter().try_for_each(|item| self.measure(item))
            }
            Value::Object(map) => {
                self.measure_list(map.len())?;
                map.values().try_for_each(|item| self.measure(item))
            }
            _ => Ok(()),
        }
    }
}
