//! What differs between two templates, field by field and short enough to read.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::engine::fit::amount::rounded;
use crate::model::limit_range;
use crate::model::pod::{REQUIRED, view};
use crate::model::quantity::Quantity;
use crate::model::read::Read;
use crate::model::types::{Requirement, Toleration};
use crate::support::text::clip;
use crate::workload::attachments::items;

const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// An item of a list has only `before` if it goes, and only `after` if it comes.
#[derive(Debug, PartialEq, Serialize)]
pub struct FieldChange {
    pub field: Box<str>,
    pub before: Option<Box<str>>,
    pub after: Option<Box<str>>,
    #[serde(skip)]
    pub is_item: bool,
}

impl fmt::Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { field, before, after, is_item } = self;
        match (before, after, is_item) {
            (None, Some(added), true) => write!(f, "{field}: + {added}"),
            (Some(removed), None, true) => write!(f, "{field}: - {removed}"),
            _ => write!(
                f,
                "{field}: {} → {}",
                before.as_deref().unwrap_or("(none)"),
                after.as_deref().unwrap_or("(none)")
            ),
        }
    }
}

fn joined(parts: impl Iterator<Item = String>, between: &str) -> String {
    parts.collect::<Vec<_>>().join(between)
}

fn rules(term: &Value) -> String {
    let rules = items(&term["matchExpressions"]).chain(items(&term["matchFields"]));
    joined(rules.flat_map(Requirement::read).map(|rule| rule.to_string()), " and ")
}

/// An item of the list at `field`, as people say it.
fn describe(field: &str, item: &Value) -> String {
    let text = |value: &Value, key: &str| value[key].as_str().unwrap_or("").to_owned();
    let term = item.get("podAffinityTerm").unwrap_or(item);
    let said = match Toleration::read(item) {
        Ok(Toleration { key, operator, value, effect, toleration_seconds })
            if field == "tolerations" =>
        {
            let sign = match operator.as_str() {
                "Gt" => ">",
                "Lt" => "<",
                _ => "=",
            };
            let key = if key.is_empty() { "(any)" } else { &key };
            let part = |before: &str, text: &str| {
                if text.is_empty() { String::new() } else { format!("{before}{text}") }
            };
            let seconds =
                toleration_seconds.map(|seconds| format!(" for {seconds}s")).unwrap_or_default();
            format!("{key}{}{}{seconds}", part(sign, &value), part(":", &effect))
        }
        _ if field == "topologySpreadConstraints" => {
            format!(
                "{}, maxSkew {}, {}",
                text(item, "topologyKey"),
                item["maxSkew"],
                text(item, "whenUnsatisfiable")
            )
        }
        _ if term["topologyKey"].is_string() => text(term, "topologyKey"),
        _ if field.starts_with("nodeAffinity") => rules(item.get("preference").unwrap_or(item)),
        _ => text(item, "name"),
    };
    if said.is_empty() { item.to_string() } else { said }
}

fn scalar(field: &str, value: &Value) -> Option<String> {
    match (value, Quantity::read(value)) {
        (Value::Null, _) => None,
        (_, Ok(amount)) if field.contains("requests.") || field.contains("limits.") => {
            Some(rounded(field.rsplit('.').next().unwrap_or(""), amount.millis()))
        }
        (Value::String(text), _) => Some(text.clone()),
        _ => Some(value.to_string()),
    }
}

fn compare(field: &str, before: &Value, after: &Value, found: &mut Vec<FieldChange>) {
    if before == after || field.ends_with(limit_range::ANNOTATION) {
        return;
    }
    let mut note = |before: Option<String>, after: Option<String>, is_item| {
        let [before, after] = [before, after].map(|text| text.map(|text| clip(&text, 200).into()));
        found.push(FieldChange { field: field.into(), before, after, is_item });
    };
    if matches!(field, "containers" | "initContainers") {
        for (old, new) in items(before).zip(items(after)) {
            let field = format!("{field}[{}]", new["name"].as_str().unwrap_or(""));
            compare(&field, &old["resources"], &new["resources"], found);
        }
    } else if before.is_array() || after.is_array() {
        let only = |a, b: &Value| -> Vec<_> {
            items(a)
                .filter(|item| !items(b).any(|other| other == *item))
                .map(|item| describe(field, item))
                .collect()
        };
        match (only(before, after), only(after, before)) {
            (mut old, mut new) if old.len() == 1 && new.len() == 1 => {
                note(old.pop(), new.pop(), true)
            }
            (old, new) => {
                old.into_iter().for_each(|item| note(Some(item), None, true));
                new.into_iter().for_each(|item| note(None, Some(item), true));
            }
        }
    } else if before.is_object() || after.is_object() {
        let keys = |value: &Value| {
            value.as_object().into_iter().flat_map(|map| map.keys().cloned()).collect::<Vec<_>>()
        };
        for key in keys(before)
            .into_iter()
            .chain(keys(after).into_iter().filter(|key| before.get(key).is_none()))
        {
            let inner = match (field, key.as_str()) {
                ("", "spec" | "metadata" | "affinity") | (_, "nodeSelectorTerms") => {
                    field.to_owned()
                }
                ("", _) => key.clone(),
                (_, REQUIRED) => format!("{field}.required"),
                (_, PREFERRED) => format!("{field}.preferred"),
                _ => format!("{field}.{key}"),
            };
            compare(&inner, &before[&key], &after[&key], found);
        }
    } else {
        match [before, after].map(|value| scalar(field, value)) {
            // Rounding must not hide the change.
            [old, new] if old == new => note(scalar("", before), scalar("", after), false),
            [old, new] => note(old, new, false),
        }
    }
}

/// Between the views of two templates.
pub fn field_changes(before: &Value, after: &Value) -> Box<[FieldChange]> {
    let mut found = Vec::new();
    compare("", before, after, &mut found);
    found.into()
}

/// One line for the changes between each pair of templates.
pub fn summary<'a>(pairs: impl IntoIterator<Item = (&'a Value, &'a Value)>) -> String {
    let changes = pairs
        .into_iter()
        .flat_map(|(before, after)| field_changes(&view::project(before), &view::project(after)));
    clip(&joined(changes.map(|change| change.to_string()), "; "), 300).into_owned()
}

#[test]
fn amounts_that_round_alike_are_shown_exactly() {
    let view =
        |memory: &str| serde_json::json!({"spec": {"resources": {"limits": {"memory": memory}}}});
    let shown = field_changes(&view("1Gi"), &view("1028Mi"))[0].to_string();
    assert_eq!(shown, "resources.limits.memory: 1Gi → 1028Mi");
}
