//! Where each part of a document is written. All positions are byte offsets into its text.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::{Map, Value};

use crate::model::edit::Step;

pub const MAX_DEPTH: usize = 100;
pub const MAX_NODES: usize = 4_000_000;
/// Finding a repeated key's first position is linear, so their number is bounded.
pub(super) const MAX_REPEATED_KEYS: usize = 10_000;

/// Past this many values, collections give back their spare room. That takes time, and in a document of
/// tiny collections it saves two thirds of the memory.
const MANY_NODES: usize = 50_000;
/// A longer collection is left as it is, since its copy would need more room for a while.
const SHORT: usize = 4096;

pub struct Parsed {
    pub value: Value,
    pub root: Node,
    /// The value of each anchored node.
    pub anchors: HashMap<usize, Value>,
    /// Keys whose value depends on the tool that reads them.
    pub ambiguities: Vec<ParseError>,
}

#[derive(Default)]
pub struct Node {
    /// Just after the `:` or `-` that introduces it, if one does.
    pub lead: usize,
    pub start: usize,
    pub end: usize,
    /// Zero for none.
    pub anchor: usize,
    pub shape: Shape,
}

#[derive(Default)]
pub enum Shape {
    #[default]
    Scalar,
    /// A scalar that starts with `|` or `>`, and so takes in the blank and deeper lines after it.
    BlockScalar,
    Alias(usize),
    Map {
        flow: bool,
        entries: Vec<MapEntry>,
    },
    List {
        flow: bool,
        items: Vec<Node>,
    },
}

pub struct MapEntry {
    pub key: Node,
    pub value: Node,
    pub role: KeyRole,
}

pub enum KeyRole {
    /// It gives the key at this position in the parsed mapping.
    Own(usize),
    /// A `<<` key, with the entries that it offers.
    Merge(Box<Map<String, Value>>),
}

/// Something wrong at a place in a piece.
#[derive(Clone, Debug)]
pub struct ParseError {
    pub offset: usize,
    pub cause: String,
    pub hint: &'static str,
}

impl ParseError {
    pub fn new(offset: usize, cause: impl Into<String>, hint: &'static str) -> Self {
        Self { offset, cause: cause.into(), hint }
    }

    pub fn duplicate(offset: usize, key: &str) -> Self {
        let cause =
            format!("the key `{key}` is written twice: kubectl takes the last, kustomize refuses");
        Self::new(offset, cause, "keep one of them")
    }

    pub fn late_merge(offset: usize, key: &str) -> Self {
        let cause = format!(
            "this `<<` comes after the key `{key}`: kubectl lets it win, kustomize does not"
        );
        Self::new(offset, cause, "move `<<` to the top of its mapping")
    }

    pub(super) fn too_many_repeats(offset: usize) -> Self {
        Self::new(offset, "too many repeated keys", "write each key once")
    }

    pub fn too_deep(offset: usize) -> Self {
        Self::new(
            offset,
            format!("nested deeper than the limit of {MAX_DEPTH} levels"),
            "flatten the document",
        )
    }

    pub fn too_many(offset: usize) -> Self {
        Self::new(
            offset,
            format!("more than the limit of {MAX_NODES} values in one document"),
            "split it",
        )
    }
}

impl Node {
    /// The offset of the deepest part of `path` that is written. `value` is this node's.
    pub fn locate(&self, path: &[Step], value: &Value) -> usize {
        self.find(path, value).unwrap_or(self.start)
    }

    fn find(&self, path: &[Step], value: &Value) -> Option<usize> {
        let (step, rest) = path.split_first()?;
        match (&self.shape, step) {
            (Shape::Map { entries, .. }, Step::Key(key)) => {
                let position = value.as_object()?.keys().position(|name| name == key)?;
                let entry = entries
                    .iter()
                    .rfind(|e| matches!(e.role, KeyRole::Own(at) if at == position))?;
                Some(entry.value.find(rest, &value[key.as_ref()]).unwrap_or(entry.key.start))
            }
            (Shape::List { items, .. }, step) => {
                let position = step.position(value)?;
                Some(items.get(position)?.locate(rest, &value[position]))
            }
            _ => None,
        }
    }

    pub fn ends_in_block_scalar(&self) -> bool {
        match &self.shape {
            Shape::Map { entries, .. } => {
                entries.last().is_some_and(|last| last.value.ends_in_block_scalar())
            }
            Shape::List { items, .. } => items.last().is_some_and(Self::ends_in_block_scalar),
            shape => matches!(shape, Shape::BlockScalar),
        }
    }

    /// Visits this node and all below it, keys included.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        visit(self);
        match &self.shape {
            Shape::Map { entries, .. } => entries.iter().for_each(|entry| {
                entry.key.walk(visit);
                entry.value.walk(visit);
            }),
            Shape::List { items, .. } => items.iter().for_each(|item| item.walk(visit)),
            Shape::Scalar | Shape::BlockScalar | Shape::Alias(_) => {}
        }
    }
}

/// Refuses a document that has too many values before any is built, which would take far more time and memory.
/// `starts` gives the offset of each value, and is asked only of text with enough punctuation.
pub fn refuse_too_many<Starts: Iterator<Item = usize>>(
    text: &str,
    starts: impl FnOnce() -> Starts,
) -> Result<(), ParseError> {
    let punctuation = || text.bytes().filter(|byte| b",:-".contains(byte)).count();
    if text.len() < MAX_NODES || 2 * punctuation() < MAX_NODES {
        return Ok(());
    }
    starts().nth(MAX_NODES).map_or(Ok(()), |offset| Err(ParseError::too_many(offset)))
}

/// Adds an entry to a mapping being read, and returns its position and whether the key was there.
pub fn insert(map: &mut Map<String, Value>, key: String, value: Value) -> (usize, Option<String>) {
    let next = map.len();
    match map.entry(key) {
        serde_json::map::Entry::Vacant(slot) => {
            slot.insert(value);
            (next, None)
        }
        serde_json::map::Entry::Occupied(mut slot) => {
            slot.insert(value);
            let key = slot.key().clone();
            (map.keys().position(|name| *name == key).unwrap_or(next), Some(key))
        }
    }
}

/// A list that has been read, as the last of `nodes` values so far.
pub fn finish_list(
    mut values: Vec<Value>,
    mut items: Vec<Node>,
    flow: bool,
    nodes: usize,
) -> (Value, Shape) {
    if nodes > MANY_NODES {
        (values, items) = (exact(values), exact(items));
    }
    (values.into(), Shape::List { flow, items })
}

/// As [`finish_list`], for a mapping.
pub fn finish_map(
    mut map: Map<String, Value>,
    mut entries: Vec<MapEntry>,
    flow: bool,
    nodes: usize,
) -> (Value, Shape) {
    if nodes > MANY_NODES && map.len() < SHORT {
        let spacious = std::mem::replace(&mut map, Map::with_capacity(entries.len()));
        map.extend(spacious);
        entries = exact(entries);
    }
    (map.into(), Shape::Map { flow, entries })
}

/// The allocator would shrink a short list in place, which frees nothing.
fn exact<T>(mut list: Vec<T>) -> Vec<T> {
    if list.len() >= SHORT {
        return list;
    }
    let mut exact = Vec::with_capacity(list.len());
    exact.append(&mut list);
    exact
}

/// New text for a range of the old.
pub type TextChange = (Range<usize>, String);

/// The text with the changes made. It leaves them in order.
pub fn apply(text: &str, changes: &mut [TextChange]) -> String {
    // The sort is stable, so text for an inner block goes before text for the block around it.
    changes.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut out, mut copied) = (String::with_capacity(text.len() + 512), 0);
    for (range, replacement) in changes {
        out.extend([text.get(copied..range.start).unwrap_or(""), replacement]);
        copied = copied.max(range.end);
    }
    out.push_str(text.get(copied..).unwrap_or(""));
    out
}

pub fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |at| at + 1)
}

/// The start of the line after the one that holds `offset`.
pub fn next_line(text: &str, offset: usize) -> usize {
    text[offset..].find('\n').map_or(text.len(), |at| offset + at + 1)
}

pub fn column(text: &str, offset: usize) -> usize {
    offset - line_start(text, offset)
}
