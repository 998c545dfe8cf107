//! Pods' labels, and the rules by which one pod selects others.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use crate::model::types::{LabelSelector, Labels, PodTerm, Requirement};

/// Labels in one allocation, since a cluster has a set for each of its many pods.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct LabelSet(Box<str>);

/// A label selector as a list of rules, which is a tenth of its size as a map.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector(pub Box<[Requirement]>);

/// A required term of pod affinity or anti-affinity, as the API server stores it in a Pod.
#[derive(Clone, Debug, PartialEq)]
pub struct PodRule {
    pub topology_key: Box<str>,
    pub selector: Selector,
    pub namespaces: Box<[String]>,
    pub namespace_selector: Option<Selector>,
}

impl LabelSet {
    pub fn new(labels: &Labels) -> Self {
        Self(
            labels
                .iter()
                .flat_map(|(key, value)| [key, "\0", value, "\0"])
                .collect::<String>()
                .into(),
        )
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut parts = self.0.split('\0');
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(other, _)| *other == key).map(|(_, value)| value)
    }
}

pub fn requirement(key: &str, operator: &str, value: &str) -> Requirement {
    Requirement {
        key: key.to_owned(),
        operator: operator.to_owned(),
        values: vec![value.to_owned()],
    }
}

impl Selector {
    pub fn new(selector: &LabelSelector) -> Self {
        let equal = selector.match_labels.iter().map(|(key, value)| requirement(key, "In", value));
        Self(equal.chain(selector.match_expressions.iter().cloned()).collect())
    }

    /// Absent for a null, which selects nothing.
    pub fn read(value: &Value) -> Option<Self> {
        let selector: Option<LabelSelector> = crate::model::read::at(value, &[]).ok()?;
        selector.as_ref().map(Self::new)
    }

    /// With a rule for each of the keys that a pod's own `labels` have, as `matchLabelKeys` asks.
    pub fn with_keys(self, keys: &[String], operator: &str, labels: &LabelSet) -> Self {
        let own = keys.iter().filter_map(|key| Some(requirement(key, operator, labels.get(key)?)));
        let added: Vec<_> = own.filter(|rule| !self.0.contains(rule)).collect();
        Self(self.0.into_iter().chain(added).collect())
    }

    pub fn selects<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|rule| rule.accepts(label(&rule.key)))
    }

    pub fn matches(&self, labels: &LabelSet) -> bool {
        self.selects(|key| labels.get(key))
    }
}

/// One part of a selector, such as `pool in (a, b)`.
fn parse_rule(text: &str) -> Result<Requirement, String> {
    let listed = |(start, list): (&str, &str)| {
        let (key, word) = start.trim().split_once(char::is_whitespace)?;
        let operator =
            [("in", "In"), ("notin", "NotIn")].into_iter().find(|(one, _)| *one == word.trim())?.1;
        let values = list.strip_suffix(')')?.split(',').map(|value| value.trim().to_owned());
        Some(Requirement { values: values.collect(), ..requirement(key, operator, "") })
    };
    let signs = [("!=", "NotIn"), ("==", "In"), ("=", "In")].into_iter();
    let compared = signs.filter_map(|(sign, operator)| {
        let (key, value) = text.split_once(sign)?;
        Some(requirement(key.trim(), operator, value.trim()))
    });
    let (key, operator) =
        text.strip_prefix('!').map_or((text, "Exists"), |key| (key, "DoesNotExist"));
    let alone = Requirement { values: Vec::new(), ..requirement(key.trim(), operator, "") };
    let rule = match text.split_once('(') {
        Some(parts) => listed(parts).ok_or(format!("expected KEY in (A, B), found `{text}`"))?,
        None => compared.chain([alone]).next().unwrap_or_default(),
    };
    rule.check().map(|()| rule)
}

/// As kubectl's `--selector` takes it.
impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("expected a label selector, such as pool=old".to_owned());
        }
        let mut is_in_list = false;
        let parts = text.split(|c| {
            is_in_list = c == '(' || (is_in_list && c != ')');
            c == ',' && !is_in_list
        });
        parts.map(|part| parse_rule(part.trim())).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |Requirement { key, operator, values }: &Requirement| match (
            &**operator,
            &values[..],
        ) {
            ("In", [value]) => format!("{key}={value}"),
            ("NotIn", [value]) => format!("{key}!={value}"),
            ("Exists", _) => key.clone(),
            ("DoesNotExist", _) => format!("!{key}"),
            _ => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        };
        f.write_str(&self.0.iter().map(part).collect::<Vec<_>>().join(","))
    }
}

impl PodRule {
    /// A term of a pod with these labels, in this namespace.
    pub fn new(term: &PodTerm, namespace: &str, labels: &LabelSet) -> Self {
        let nothing =
            || Selector([Requirement { operator: "In".to_owned(), ..Default::default() }].into());
        let selector = term.label_selector.as_ref().map_or_else(nothing, Selector::new);
        let is_own = term.namespaces.is_empty() && term.namespace_selector.is_none();
        Self {
            topology_key: term.topology_key.as_str().into(),
            selector: selector.with_keys(&term.match_label_keys, "In", labels).with_keys(
                &term.mismatch_label_keys,
                "NotIn",
                labels,
            ),
            namespaces: if is_own {
                [namespace.to_owned()].into()
            } else {
                term.namespaces.clone().into()
            },
            namespace_selector: term.namespace_selector.as_ref().map(Selector::new),
        }
    }
}
