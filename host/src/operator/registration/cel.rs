//! Pieces of CEL, for the API server's `matchConditions`. They keep to what Kubernetes 1.28 has, and
//! none can fail on an object, since a failed condition refuses the write.

use serde_json::json;

use crate::model::types::Requirement;

pub const TRUE: &str = "true";
pub const FALSE: &str = "false";

fn join(
    parts: impl IntoIterator<Item = String>,
    operator: &str,
    neutral: &str,
    decisive: &str,
) -> String {
    let mut kept = Vec::new();
    for part in parts {
        if part == decisive {
            return part;
        } else if part != neutral && !kept.contains(&part) {
            kept.push(part);
        }
    }
    match kept.len() {
        0 => neutral.to_owned(),
        1 => kept.remove(0),
        _ => format!("({})", kept.join(operator)),
    }
}

pub fn all(parts: impl IntoIterator<Item = String>) -> String {
    join(parts, " && ", TRUE, FALSE)
}

pub fn any(parts: impl IntoIterator<Item = String>) -> String {
    join(parts, " || ", FALSE, TRUE)
}

pub fn not(part: &str) -> String {
    match part {
        TRUE => FALSE.to_owned(),
        FALSE => TRUE.to_owned(),
        _ => format!("!({part})"),
    }
}

/// JSON's strings and lists are CEL's too.
pub fn is_in<S: AsRef<str>>(value: &str, options: impl IntoIterator<Item = S>) -> String {
    let options: Vec<_> = options.into_iter().map(|option| json!(option.as_ref())).collect();
    if options.is_empty() { FALSE.to_owned() } else { format!("{value} in {}", json!(options)) }
}

pub fn matches_any(value: &str, patterns: impl IntoIterator<Item = String>) -> String {
    let patterns: Vec<_> = patterns.into_iter().collect();
    match patterns.is_empty() {
        true => FALSE.to_owned(),
        false => format!("{value}.matches({})", json!(format!("^(?:{})$", patterns.join("|")))),
    }
}

/// A field below `root`, or `default` if it or one above it is absent.
pub fn field_or(root: &str, keys: &[&str], default: &str) -> String {
    let path = |depth: usize| format!("{root}.{}", keys[..depth].join("."));
    let present = (1..=keys.len()).map(|depth| format!("has({})", path(depth)));
    format!("({} ? {} : {default})", all(present), path(keys.len()))
}

/// `body` with the variables that it uses, each of which may use those before it. A match condition has no
/// variables of its own, so each is the one item of a list.
pub fn bind(variables: &[(&str, String)], body: String) -> String {
    variables.iter().rev().fold(body, |body, (name, value)| match body.contains(name) {
        true => format!("[{value}].exists({name}, {body})"),
        false => body,
    })
}

/// Whether the variable `podLabels` meets a label selector's rule.
pub fn meets(rule: &Requirement) -> String {
    let key = json!(rule.key);
    let has_key = format!("{key} in podLabels");
    let has_value = || all([has_key.clone(), is_in(&format!("podLabels[{key}]"), &rule.values)]);
    match rule.operator.as_str() {
        "In" => has_value(),
        "NotIn" => not(&has_value()),
        "Exists" => has_key,
        _ => not(&has_key),
    }
}
