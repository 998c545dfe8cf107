//! The three-way patch of `kubectl apply` and Helm 3, for objects whose one merged list holds one container.

use serde_json::{Map, Value, json};

/// Removes what `applied` had and `wanted` lacks, and sets what differs between `wanted` and `stored`.
pub fn three_way(applied: &Value, wanted: &Value, stored: &Value) -> Value {
    let entries = |value: &Value| value.as_object().cloned().unwrap_or_default();
    let dropped = entries(applied).into_iter().filter(|(key, _)| wanted.get(key).is_none());
    let mut patch: Map<_, _> = dropped.map(|(key, _)| (key, Value::Null)).collect();
    for (key, value) in wanted.as_object().into_iter().flatten() {
        let (applied, stored) = (&applied[key], &stored[key]);
        let change = if key == "containers" {
            let mut change = three_way(&applied[0], &value[0], &stored[0]);
            (change != json!({})).then(|| {
                change["name"] = value[0]["name"].clone();
                json!([change])
            })
        } else if value.is_object() && stored.is_object() {
            Some(three_way(applied, value, stored)).filter(|change| *change != json!({}))
        } else {
            (value != stored).then(|| value.clone())
        };
        patch.extend(change.map(|change| (key.clone(), change)));
    }
    patch.into()
}
