//! Patterns for the paths of templates in a custom kind, such as `spec.groups[*].template`.

use serde_json::Value;

use crate::model::edit::{Path, Step};

/// Keys joined by dots, of which each may end in `[*]` for every item of a list, or in `.*` for every
/// value of a mapping.
pub fn check_pattern(pattern: &str) -> Result<(), String> {
    let is_step = |step: &str| {
        let key = step.strip_suffix("[*]").unwrap_or(step);
        step == "*"
            || (!key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)))
    };
    if pattern.split('.').all(is_step) {
        return Ok(());
    }
    Err(format!("`{pattern}` is not a path such as spec.template or spec.groups[*].template"))
}

/// The paths in `object` that a pattern stands for.
pub fn expand(pattern: &str, object: &Value) -> Vec<Path> {
    let mut paths = vec![Path::default()];
    for step in pattern.split('.') {
        let below = |path: Path| -> Vec<Path> {
            if step == "*" {
                let keys = path
                    .get(object)
                    .and_then(Value::as_object)
                    .into_iter()
                    .flat_map(|map| map.keys());
                return keys.map(|key| path.clone().key(key.clone())).collect();
            }
            let Some(key) = step.strip_suffix("[*]") else {
                return vec![path.key(step.to_owned())];
            };
            let list = path.key(key.to_owned());
            let length = list.get(object).and_then(Value::as_array).map_or(0, Vec::len);
            (0..length).map(|index| list.clone().then(Step::Index(index))).collect()
        };
        paths = paths.into_iter().flat_map(below).collect();
    }
    paths.retain(|path| path.get(object).is_some());
    paths
}

/// Patterns for whatever looks like a pod template in an object of no known kind.
pub fn lookalikes(object: &Value) -> Vec<String> {
    fn search(value: &Value, pattern: &str, found: &mut Vec<String>) {
        let is_template = value["spec"]["containers"]
            .as_array()
            .is_some_and(|list| list.iter().any(Value::is_object));
        match value {
            _ if is_template && !pattern.is_empty() => found.push(pattern[1..].to_owned()),
            Value::Array(items) => {
                items.iter().for_each(|item| search(item, &format!("{pattern}[*]"), found))
            }
            Value::Object(map) => {
                let nested = map.iter().filter(|(key, item)| {
                    *key != "status" && (item.is_object() || item.is_array())
                });
                nested.for_each(|(key, item)| search(item, &format!("{pattern}.{key}"), found));
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    search(object, "", &mut found);
    found.sort();
    found.dedup();
    found
}
