//! One change to a JSON document, which can be applied, replayed and taken back.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::quantity::Quantity;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Step {
    Key(Cow<'static, str>),
    Index(usize),
    /// The list entry with this `name`, wherever it has moved.
    Named {
        name: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Path(pub Vec<Step>);

impl Path {
    pub fn of(keys: &[&'static str]) -> Self {
        Self(keys.iter().map(|key| Step::Key(Cow::Borrowed(key))).collect())
    }

    pub fn key(self, key: impl Into<Cow<'static, str>>) -> Self {
        self.then(Step::Key(key.into()))
    }

    pub fn then(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }

    pub fn join(&self, rest: &Self) -> Self {
        Self(self.0.iter().chain(&rest.0).cloned().collect())
    }

    pub fn key_at(&self, depth: usize) -> Option<&str> {
        match self.0.get(depth)? {
            Step::Key(key) => Some(key),
            _ => None,
        }
    }

    /// The value here. A null counts as absent, as it does for the API server.
    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        let found = self.0.iter().try_fold(root, |node, step| match step {
            Step::Key(key) => node.get(key.as_ref()),
            _ => node.get(step.position(node)?),
        });
        found.filter(|value| !value.is_null())
    }

    /// The value here, making the mappings on the way. `None` when something else is in the way.
    pub fn make<'a>(&self, root: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(root, |node, step| {
            let Step::Key(key) = step else {
                let position = step.position(node)?;
                return node.get_mut(position);
            };
            if node.is_null() {
                *node = Map::new().into();
            }
            Some(node.as_object_mut()?.entry(key.as_ref()).or_insert(Value::Null))
        })
    }

    /// Whether two values for this field mean the same: `0.5` and `500m` do as amounts.
    pub fn same(&self, a: Option<&Value>, b: Option<&Value>) -> bool {
        let amount = |value: Option<&Value>| Quantity::deserialize(value?).ok();
        let side = self.0.len().checked_sub(2).and_then(|depth| self.key_at(depth));
        a == b
            || (matches!(side, Some("requests" | "limits" | "overhead"))
                && amount(a).is_some_and(|a| Some(a) == amount(b)))
    }
}

impl Step {
    pub fn position(&self, list: &Value) -> Option<usize> {
        match self {
            Self::Key(_) => None,
            Self::Index(index) => Some(*index),
            Self::Named { name } => {
                list.as_array()?.iter().position(|item| item["name"].as_str().unwrap_or("") == name)
            }
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_word = |key: &str| {
            !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_')
        };
        self.0.iter().enumerate().try_for_each(|(depth, step)| match step {
            Step::Key(key) if !is_word(key) => write!(f, "[{key:?}]"),
            Step::Key(key) if depth == 0 => f.write_str(key),
            Step::Key(key) => write!(f, ".{key}"),
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Named { name } => write!(f, "[name={name}]"),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Change {
    Set {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        old: Option<Value>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        new: Option<Value>,
    },
    /// An entry at the end of a list.
    Add(Value),
    /// An entry that stood at `index` in a list.
    Remove { index: usize, entry: Value },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub path: Path,
    pub change: Change,
    pub reason: String,
}

impl Change {
    /// Makes the change. `None` when the document has another shape than the path expects.
    pub fn apply(&self, path: &Path, root: &mut Value) -> Option<()> {
        match self {
            Self::Set { new, .. } => put(path, root, new.as_ref()),
            Self::Add(entry) => list(path, root).map(|list| list.push(entry.clone())),
            Self::Remove { entry, .. } => take_entry(path, root, entry),
        }
    }

    /// Whether the document shows this change.
    pub fn stands(&self, path: &Path, root: &Value) -> bool {
        let current = path.get(root);
        let has = |entry| current.and_then(Value::as_array).is_some_and(|l| l.contains(entry));
        match self {
            Self::Set { new, .. } => path.same(current, new.as_ref()),
            Self::Add(entry) => has(entry),
            Self::Remove { entry, .. } => !has(entry),
        }
    }

    /// Takes back a change that [stands](Self::stands).
    pub fn revert(&self, path: &Path, root: &mut Value) -> Option<()> {
        match self {
            Self::Set { old, .. } => put(path, root, old.as_ref()),
            Self::Add(entry) => take_entry(path, root, entry),
            Self::Remove { index, entry } => {
                list(path, root).map(|list| list.insert((*index).min(list.len()), entry.clone()))
            }
        }
    }

    pub fn old(&self) -> Option<&Value> {
        match self {
            Self::Set { old, .. } => old.as_ref(),
            Self::Add(_) => None,
            Self::Remove { entry, .. } => Some(entry),
        }
    }

    pub fn written(&self) -> Option<&Value> {
        match self {
            Self::Set { new, .. } => new.as_ref(),
            Self::Add(entry) => Some(entry),
            Self::Remove { .. } => None,
        }
    }
}

fn put(path: &Path, root: &mut Value, value: Option<&Value>) -> Option<()> {
    match value {
        Some(value) => *path.make(root)? = value.clone(),
        None => drop(remove(root, &path.0, 0)),
    }
    Some(())
}

fn list<'a>(path: &Path, root: &'a mut Value) -> Option<&'a mut Vec<Value>> {
    let slot = path.make(root)?;
    if slot.is_null() {
        *slot = Value::Array(Vec::new());
    }
    slot.as_array_mut()
}

fn take_entry(path: &Path, root: &mut Value, entry: &Value) -> Option<()> {
    let index = path.get(root)?.as_array()?.iter().rposition(|item| item == entry)?;
    remove(root, &path.clone().then(Step::Index(index)).0, 0).map(drop)
}

/// Removes a value and each block that this empties, short of `spec` itself, and says whether `node`
/// is now empty. An empty block is not harmless: `resources: {}` makes a pod BestEffort.
fn remove(node: &mut Value, steps: &[Step], depth: usize) -> Option<bool> {
    let (step, rest) = steps.split_first()?;
    let goes = |child| Some(rest.is_empty() || remove(child, rest, depth + 1)?);
    if let Step::Key(key) = step {
        let map = node.as_object_mut()?;
        if goes(map.get_mut(key.as_ref())?)? && (depth > 0 || key != "spec") {
            // `Map::remove` would move the last key into the gap.
            map.retain(|name, _| name != key);
        }
        return Some(map.is_empty());
    }
    let position = step.position(node)?;
    let list = node.as_array_mut()?;
    if goes(list.get_mut(position)?)? {
        list.remove(position);
    }
    Some(list.is_empty())
}
