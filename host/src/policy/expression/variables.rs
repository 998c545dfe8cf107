//! What an expression can read.

use std::borrow::Cow;
use std::sync::OnceLock;

use cel::common::types::{CelMap, CelNull, CelString};
use cel::common::value::{CowVal, Val};
use serde_json::Value;

use super::fields::{ExpressionSubject, known_keys, spell};
use super::pod;
use super::quantity::CelQuantity;
use super::values::{self, CelValue, from_json, string};
use crate::model::journal::EditError;
use crate::model::pod::PodContext;
use crate::model::read;
use crate::model::totals::{Total, Totals};
use crate::model::types::{Bound, Labels};

/// A policy's lookups, each as the value for a namespace or as why it cannot be read.
pub trait LookupValues: Sync {
    fn names(&self) -> Vec<&str>;
    fn value(&self, name: &str, namespace: &str) -> Result<&(dyn Val + 'static), &str>;
    /// The same with the objects that have gone, where any are remembered.
    fn former(&self) -> Option<&dyn LookupValues>;
    /// An expression has failed so in this namespace, and has passed with [`Self::former`].
    fn note_missed(&self, namespace: &str, failure: String);
}

pub struct Variables<'a> {
    subject: ExpressionSubject,
    /// The pod's or the node's, as earlier mutators left it.
    pub view: &'a Value,
    /// Absent for a node.
    pub context: Option<&'a PodContext>,
    lookups: &'a dyn LookupValues,
    amounts: OnceLock<Result<Totals<'a>, String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Missing {
    /// A key is absent, and `left` more follow it in the path.
    Key {
        left: usize,
    },
    /// The same for a key of something that has none.
    NoMap {
        left: usize,
        is_null: bool,
    },
    /// The Namespace object was not given.
    Namespace,
    /// It has yet to be fetched.
    Fact,
    Unreadable(String),
}

type Found<'b> = Result<CowVal<'b, 'b>, Missing>;

impl Missing {
    /// The place of the key that was not found.
    pub fn place_in(&self, path: &[String]) -> Option<usize> {
        let (Self::Key { left } | Self::NoMap { left, .. }) = self else { return None };
        path.len().checked_sub(left + 1)
    }

    pub fn describe(&self, path: &[String]) -> String {
        let place = self.place_in(path).unwrap_or(0);
        let (holder, key) = (spell(&path[..place]), &path[place]);
        match self {
            Self::Key { .. } => format!("{holder} has no key `{key}`"),
            Self::NoMap { is_null: true, .. } if place == 2 && path[0] == "lookups" => {
                format!("{holder} is null, since there is no such object")
            }
            Self::NoMap { .. } => format!("{holder} is no map, so it has no key `{key}`"),
            Self::Namespace => "the namespace is not known".to_owned(),
            Self::Fact => format!("{} has yet to be fetched", path[0]),
            Self::Unreadable(why) => why.clone(),
        }
    }
}

fn leaf<'b>(value: CelValue, path: &[String]) -> Found<'b> {
    match path.len() {
        0 => Ok(CowVal::Owned(value)),
        keys => Err(Missing::NoMap { left: keys - 1, is_null: false }),
    }
}

fn in_json<'b>(value: &Value, path: &[String]) -> Found<'b> {
    let Some((key, rest)) = path.split_first() else { return Ok(CowVal::Owned(from_json(value))) };
    let entries =
        value.as_object().ok_or(Missing::NoMap { left: rest.len(), is_null: value.is_null() })?;
    in_json(
        read::entry(entries, key)
            .filter(|inner| !inner.is_null())
            .ok_or(Missing::Key { left: rest.len() })?,
        rest,
    )
}

fn in_fact<'b>(fact: Result<impl Into<Value>, EditError>, path: &[String]) -> Found<'b> {
    match fact {
        Ok(value) => in_json(&value.into(), path),
        Err(EditError::MissingFact) => Err(Missing::Fact),
        Err(error) => Err(Missing::Unreadable(error.to_string())),
    }
}

fn in_labels<'b>(labels: &Labels, path: &[String]) -> Found<'b> {
    let Some((key, rest)) = path.split_first() else {
        let entries = labels.iter().map(|(key, value)| (key.as_str(), string(value)));
        return Ok(CowVal::Owned(values::map(entries)));
    };
    leaf(string(labels.get(key).ok_or(Missing::Key { left: rest.len() })?), rest)
}

fn in_amounts<'b>(totals: &Totals, bound: Bound, path: &[String]) -> Found<'b> {
    let effective = |total: &Total| -> Option<CelValue> {
        Some(Box::new(CelQuantity::from(total.effective().get(bound)?)))
    };
    let Some((resource, rest)) = path.split_first() else {
        let entries = totals.iter().filter_map(|total| Some((total.resource, effective(total)?)));
        return Ok(CowVal::Owned(values::map(entries)));
    };
    leaf(totals.get(resource).and_then(effective).ok_or(Missing::Key { left: rest.len() })?, rest)
}

fn in_value<'b>(value: &'b (dyn Val + 'b), path: &[String]) -> Found<'b> {
    let Some((key, rest)) = path.split_first() else { return Ok(CowVal::Borrowed(value)) };
    let is_null = value.downcast_ref::<CelNull>().is_some();
    let entries = value
        .downcast_ref::<CelMap>()
        .and(value.as_indexer())
        .ok_or(Missing::NoMap { left: rest.len(), is_null })?;
    match entries.get(&CelString::from(key.as_str())) {
        Ok(CowVal::Borrowed(inner)) => in_value(inner, rest),
        _ => Err(Missing::Key { left: rest.len() }),
    }
}

impl<'a> Variables<'a> {
    pub fn new(
        view: &'a Value,
        context: Option<&'a PodContext>,
        lookups: &'a dyn LookupValues,
    ) -> Self {
        let subject =
            if context.is_some() { ExpressionSubject::Pod } else { ExpressionSubject::Node };
        Self { subject, view, context, lookups, amounts: OnceLock::new() }
    }

    pub fn of_object(object: &'a Value, lookups: &'a dyn LookupValues) -> Self {
        Self { subject: ExpressionSubject::Object, ..Self::new(object, None, lookups) }
    }

    pub fn with_former_lookups(&self) -> Option<Self> {
        Some(Self {
            subject: self.subject,
            ..Self::new(self.view, self.context, self.lookups.former()?)
        })
    }

    pub fn note_missed_lookup(&self, failure: String) {
        self.lookups.note_missed(self.namespace(), failure);
    }

    fn namespace(&self) -> &str {
        self.context.map_or("", |context| &context.namespace.name)
    }

    pub fn workload_name(context: &PodContext) -> &str {
        context.owner.as_ref().map_or(&context.workload.name, |owner| &owner.name)
    }

    /// That of the node, or of the top-level workload.
    pub fn name(&self) -> &'a str {
        match self.context {
            Some(context) => Self::workload_name(context),
            None => self.view["metadata"]["name"].as_str().unwrap_or(""),
        }
    }

    pub(super) fn get(&self, path: &[String]) -> Found<'_> {
        // No path in `known_keys` is longer than two keys, so the first three decide where a value comes from.
        let mut keys = [""; 3];
        keys.iter_mut().zip(path).for_each(|(slot, key)| *slot = key);
        let keys = &keys[..path.len().min(3)];
        let parts = match keys {
            ["lookups"] => Some(self.lookups.names()),
            _ => known_keys(self.subject, keys).map(<[_]>::to_vec),
        };
        let Some(parts) = parts else { return self.get_below(keys, path) };
        let mut entries = Vec::new();
        for key in parts {
            match self.get(&[path, &[key.to_owned()]].concat()) {
                Err(Missing::Key { .. }) => {}
                found => entries.push((key, found?.into_owned())),
            }
        }
        let keyed = entries.into_iter().map(|(key, value)| (key.to_owned().into(), value));
        Ok(CowVal::owned(CelMap::from(keyed.collect::<std::collections::HashMap<_, _>>())))
    }

    /// `keys` are the start of a path that leads past the keys that are always the same.
    fn get_below(&self, keys: &[&str], path: &[String]) -> Found<'_> {
        let rest = |skipped: usize| &path[skipped..];
        let present = |value: Option<Cow<Value>>| {
            in_json(&*value.ok_or(Missing::Key { left: path.len().saturating_sub(3) })?, rest(3))
        };
        if let ["object", ..] = keys {
            return in_json(self.view, rest(1));
        } else if let ["lookups", name, ..] = keys {
            let value = self.lookups.value(name, self.namespace()).map_err(|why| {
                Missing::Unreadable(format!("lookup `{name}` cannot be read: {why}"))
            })?;
            return in_value(value, rest(2));
        }
        let Some(context) = self.context else {
            let [_, part, key] = keys else { return Err(Missing::Key { left: 0 }) };
            return present(pod::field_or_empty(&self.view[part], key));
        };
        let namespace = &context.namespace;
        match keys {
            ["workload", "apiVersion", ..] => leaf(string(&context.api_version), rest(2)),
            ["workload", "kind", ..] => leaf(
                string(context.owner.as_ref().map_or(&context.workload.kind, |owner| &owner.kind)),
                rest(2),
            ),
            ["workload", _, "name"] => leaf(string(self.name()), rest(3)),
            ["workload", _, "labels"] => in_labels(&context.metadata.labels, rest(3)),
            ["workload", _, "annotations"] => in_labels(&context.metadata.annotations, rest(3)),
            ["workload", _, _] | ["namespaceObject", _, "name"] => {
                leaf(string(&namespace.name), rest(3))
            }
            ["namespaceObject", ..] if !namespace.known => Err(Missing::Namespace),
            ["namespaceObject", _, "labels"] => in_labels(&namespace.labels, rest(3)),
            ["namespaceObject", _, _] => in_labels(&namespace.annotations, rest(3)),
            ["pod", "metadata", key] => present(pod::metadata_field(self.view, key, path.get(3))),
            ["pod", _, key] => present(pod::spec_field(self.view, context, key)),
            ["replicas", ..] => in_fact(context.facts().replicas(context), rest(1)),
            ["platforms", ..] => in_fact(context.platforms(self.view), rest(1)),
            [side, ..] => {
                let amounts = self.amounts.get_or_init(|| pod::amounts(self.view, context));
                let amounts = amounts.as_ref().map_err(|why| Missing::Unreadable(why.clone()))?;
                let bound = if *side == "requests" { Bound::Request } else { Bound::Limit };
                in_amounts(amounts, bound, rest(1))
            }
            [] => Err(Missing::Key { left: 0 }),
        }
    }
}
