//! Finds the few policies that may match a workload, without trying each.
//!
//! A policy is filed under one field of its `match`: the one that it shares with the fewest others. Keys are
//! hashes, since a collision only adds a policy to try. A *place* is a policy's position in the order in which
//! SchedulingPolicies run.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::loaded::Policy;
use super::matching::NAME_LABEL;
use crate::model::types::{LabelSelector, Namespace};

#[derive(Clone, Copy, Hash, PartialEq)]
enum MatchField {
    /// The text before a pattern's first wildcard.
    NamespaceStart,
    NameStart,
    NamespaceLabel,
    Label,
}

/// A field of a `match`, with its keys. Whatever the policy matches has one of them.
struct Criterion {
    field: MatchField,
    keys: Vec<u64>,
    /// For patterns, the length of each one's text before its first wildcard. A search cuts a name to these.
    lengths: Vec<usize>,
}

#[derive(Clone, Default)]
struct FieldIndex {
    /// All the places that are filed under this field.
    places: Vec<usize>,
    lengths: BTreeSet<usize>,
}

#[derive(Clone, Default)]
pub struct PolicyIndex {
    by_key: HashMap<u64, Vec<usize>>,
    /// One for each `MatchField`.
    fields: [FieldIndex; 4],
    /// Those that may match anything.
    unfiled: Vec<usize>,
}

fn key(field: MatchField, name: &[u8], value: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((field, name, value))
}

impl Criterion {
    fn of_patterns(field: MatchField, patterns: &[String]) -> Option<Self> {
        let starts = patterns.iter().flat_map(|pattern| pattern.split(['*', '?']).next());
        let (keys, lengths): (_, Vec<_>) =
            starts.map(|start| (key(field, start.as_bytes(), ""), start.len())).unzip();
        (lengths.iter().min() > Some(&0)).then_some(Self { field, keys, lengths })
    }

    fn of_selector(field: MatchField, selector: &LabelSelector) -> impl Iterator<Item = Self> {
        let equal =
            selector.match_labels.iter().map(|(name, value)| (name, std::slice::from_ref(value)));
        let among = selector.match_expressions.iter().filter(|rule| rule.operator == "In");
        equal.chain(among.map(|rule| (&rule.key, &rule.values[..]))).map(move |(name, values)| {
            let keys = values.iter().map(|value| key(field, name.as_bytes(), value)).collect();
            Self { field, keys, lengths: Vec::new() }
        })
    }

    fn all_of(policy: &Policy) -> Vec<Self> {
        let stated = &policy.spec.r#match;
        let patterns = [
            (MatchField::NamespaceStart, &stated.namespaces),
            (MatchField::NameStart, &stated.names),
        ];
        let selectors = [
            (MatchField::NamespaceLabel, &stated.namespace_selector),
            (MatchField::Label, &stated.selector),
        ];
        let mut all: Vec<_> = patterns
            .into_iter()
            .filter_map(|(field, list)| Self::of_patterns(field, list))
            .collect();
        for (field, selector) in selectors {
            all.extend(selector.iter().flat_map(|selector| Self::of_selector(field, selector)));
        }
        all
    }
}

impl PolicyIndex {
    /// The policies come in the order of their places.
    pub fn new<'p>(policies: impl Iterator<Item = &'p Policy>) -> Self {
        let matching = policies.enumerate().filter(|(_, policy)| !policy.retiring);
        let all: Vec<_> =
            matching.map(|(place, policy)| (place, Criterion::all_of(policy))).collect();
        let mut users = HashMap::<u64, usize>::new();
        for key in
            all.iter().flat_map(|(_, criteria)| criteria).flat_map(|criterion| &criterion.keys)
        {
            *users.entry(*key).or_default() += 1;
        }
        let mut index = Self::default();
        for (place, criteria) in all {
            let sharers = |criterion: &Criterion| criterion.keys.iter().map(|key| users[key]).max();
            let Some(Criterion { field, keys, lengths }) = criteria.into_iter().min_by_key(sharers)
            else {
                index.unfiled.push(place);
                continue;
            };
            index.fields[field as usize].places.push(place);
            index.fields[field as usize].lengths.extend(lengths);
            keys.into_iter().for_each(|key| index.by_key.entry(key).or_default().push(place));
        }
        index
    }

    /// Visits ascending lists of places, which together hold every policy that may match. `name` is that of the
    /// top-level workload, and `labels` are the pod's.
    pub fn search<'l>(
        &self,
        namespace: &Namespace,
        name: &str,
        labels: impl Iterator<Item = (&'l str, &'l str)>,
        mut visit: impl FnMut(&[usize]),
    ) {
        let filed = |field: MatchField| &self.fields[field as usize];
        visit(&self.unfiled);
        // A policy must be tried to say that it cannot tell.
        if !namespace.known {
            visit(&filed(MatchField::NamespaceLabel).places);
        }
        let mut look_up = |field, name: &[u8], value: &str| {
            if !filed(field).places.is_empty()
                && let Some(places) = self.by_key.get(&key(field, name, value))
            {
                visit(places);
            }
        };
        for (field, text) in
            [(MatchField::NamespaceStart, namespace.name.as_str()), (MatchField::NameStart, name)]
        {
            for length in filed(field).lengths.range(..=text.len()) {
                look_up(field, &text.as_bytes()[..*length], "");
            }
        }
        look_up(MatchField::NamespaceLabel, NAME_LABEL.as_bytes(), &namespace.name);
        for (name, value) in &namespace.labels {
            look_up(MatchField::NamespaceLabel, name.as_bytes(), value);
        }
        labels.for_each(|(name, value)| look_up(MatchField::Label, name.as_bytes(), value));
    }
}
