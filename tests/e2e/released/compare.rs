//! What today's JSON has lost or changed of a release's.

use crate::support::*;

/// Keys whose strings are prose, or name one build.
const FREE_TEXT: [&str; 12] = [
    "cause",
    "description",
    "digest",
    "leftAlone",
    "message",
    "notChecked",
    "notes",
    "reason",
    "summary",
    "text",
    "version",
    "warnings",
];

/// For edits, where any difference would restart someone's pods.
pub fn differences(at: &str, old: &Value, new: &Value) -> Vec<String> {
    let changes = json_patch::diff(old, new);
    changes.iter().map(|change| format!("{at}: {change}")).collect()
}

/// For reports, which may gain keys and list items, and may be reworded.
pub fn losses(at: &str, old: &Value, new: &Value) -> Vec<String> {
    let key = at.rsplit('.').next().unwrap().split('[').next().unwrap();
    match (old, new) {
        // schemas.rs has the rules for a schema.
        (Value::Object(_), Value::Object(_)) if key == "settingsSchema" => Vec::new(),
        (Value::String(_), Value::String(_)) if FREE_TEXT.contains(&key) => Vec::new(),
        (Value::Object(old), Value::Object(new)) => {
            let compare = |(key, old)| match new.get(key) {
                Some(new) => losses(&format!("{at}.{key}"), old, new),
                None => vec![format!("{at}.{key} is gone")],
            };
            old.iter().flat_map(compare).collect()
        }
        (Value::Array(old), Value::Array(new)) => lost_items(at, old, new),
        _ if old == new => Vec::new(),
        _ => vec![format!("{at} was {old}, and is {new}")],
    }
}

/// Each old item must have a new one of its own, in the same order.
fn lost_items(at: &str, old: &[Value], mut new: &[Value]) -> Vec<String> {
    let mut lost = Vec::new();
    for (index, item) in old.iter().enumerate() {
        let at = format!("{at}[{index}]");
        let candidates = new.iter().map(|candidate| losses(&at, item, candidate)).enumerate();
        match candidates.min_by_key(|(_, losses)| losses.len()) {
            Some((closest, losses)) => {
                lost.extend(losses);
                new = &new[closest + 1..];
            }
            None => lost.push(format!("{at} is gone")),
        }
    }
    lost
}

#[test]
fn a_report_may_grow_and_be_reworded_but_not_shrink_or_change() {
    let old = yaml("{count: 1, reason: a, rows: [{name: a}, {name: b}]}");
    let lost = |new| losses("report", &old, &yaml(new));
    assert_eq!(
        lost("{count: 1, reason: b, more: 1, rows: [{name: a, x: 1}, {}, {name: b}]}"),
        [""; 0]
    );
    assert_eq!(
        lost("{count: '1', rows: [{name: a}]}"),
        ["report.count was 1, and is \"1\"", "report.reason is gone", "report.rows[1] is gone"]
    );
    assert_eq!(lost("{count: 1, reason: null, rows: [{name: a}, {name: c}]}").len(), 2);
}
