//! Patches, field managers and server-side apply, for the fields that owners and policies set.

use serde_json::{Value, json};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const CONTAINER: &str = r#"k:{"name":"app"}"#;

/// Each is owned as a whole. `0` is the one container.
type Field = Vec<&'static str>;

fn fields(object: &Value) -> Vec<Field> {
    let pod: &[&str] = match object["kind"] == "CronJob" {
        true => &["spec", "jobTemplate", "spec", "template", "spec"],
        false => &["spec", "template", "spec"],
    };
    let of_pod: [&[&str]; 5] = [
        &["containers", "0", "image"],
        &["containers", "0", "resources", "limits", "memory"],
        &["containers", "0", "resources", "requests", "memory"],
        &["nodeSelector"],
        &["tolerations"],
    ];
    let others = [vec!["spec", "replicas"], vec!["metadata", "annotations", "podloom.dev/record"]];
    of_pod.into_iter().map(|field| [pod, field].concat()).chain(others).collect()
}

fn get<'a>(object: &'a Value, field: &[&str]) -> &'a Value {
    field.iter().fold(object, |value, key| if *key == "0" { &value[0] } else { &value[key] })
}

/// Null removes the field, and the maps that this leaves empty.
fn set(object: &mut Value, field: &[&str], value: &Value) {
    let [key, rest @ ..] = field else { return *object = value.clone() };
    if *key == "0" {
        return set(&mut object[0], rest, value);
    }
    set(&mut object[key], rest, value);
    if object[key].is_null() || object[key] == json!({}) {
        object.as_object_mut().unwrap().shift_remove(*key);
    }
}

fn set_keys(field: &[&str]) -> impl Iterator<Item = String> {
    field.iter().map(|key| if *key == "0" { CONTAINER.to_owned() } else { format!("f:{key}") })
}

struct Manager {
    name: String,
    operation: String,
    time: Value,
    owned: Vec<Field>,
}

fn managers(object: &Value, fields: &[Field]) -> Vec<Manager> {
    let read = |entry: &Value| {
        let owns = |field: &&Field| {
            set_keys(field).try_fold(&entry["fieldsV1"], |set, key| set.get(key)).is_some()
        };
        Manager {
            name: entry["manager"].as_str().unwrap().to_owned(),
            operation: entry["operation"].as_str().unwrap().to_owned(),
            time: entry["time"].clone(),
            owned: fields.iter().filter(owns).cloned().collect(),
        }
    };
    object["metadata"]["managedFields"].as_array().into_iter().flatten().map(read).collect()
}

fn write_managers(object: &mut Value, managers: Vec<Manager>) {
    let write = |Manager { name, operation, time, owned }| {
        let mut set = json!({});
        for field in owned {
            *set_keys(&field).fold(&mut set, |set, key| &mut set[key]) = json!({});
        }
        json!({"manager": name, "operation": operation, "time": time, "fieldsType": "FieldsV1", "fieldsV1": set})
    };
    let owners = managers.into_iter().filter(|manager| !manager.owned.is_empty());
    object["metadata"]["managedFields"] = owners.map(write).collect();
}

fn entry<'a>(all: &'a mut Vec<Manager>, name: &str, operation: &str) -> &'a mut Manager {
    let place =
        all.iter().position(|manager| manager.name == name && manager.operation == operation);
    let place = place.unwrap_or_else(|| {
        let (name, operation) = (name.to_owned(), operation.to_owned());
        all.push(Manager { name, operation, time: Value::Null, owned: Vec::new() });
        all.len() - 1
    });
    &mut all[place]
}

/// Gives the writer the fields that it has changed. That is done before admission, whose edits gain no owner.
pub fn note_update(new: &mut Value, old: &Value, manager: &str, time: &str) {
    let fields = fields(new);
    let mut all = managers(old, &fields);
    for field in fields.into_iter().filter(|field| get(new, field) != get(old, field)) {
        all.iter_mut().for_each(|manager| manager.owned.retain(|owned| *owned != field));
        let writer = entry(&mut all, manager, "Update");
        writer.time = time.into();
        writer.owned.extend((!get(new, &field).is_null()).then_some(field));
    }
    write_managers(new, all);
}

/// What `kubectl apply --server-side --force-conflicts` makes of an object.
pub fn apply(old: Option<&Value>, manifest: &Value, time: &str) -> Value {
    let (fields, mut new) = (fields(manifest), old.unwrap_or(manifest).clone());
    let mut all = managers(&new, &fields);
    let before = std::mem::take(&mut entry(&mut all, "kubectl", "Apply").owned);
    let mut owned = Vec::new();
    for field in fields {
        let value = get(manifest, &field);
        let is_abandoned = value.is_null()
            && before.contains(&field)
            && !all.iter().any(|manager| manager.owned.contains(&field));
        if value != get(&new, &field) && (is_abandoned || !value.is_null()) {
            all.iter_mut().for_each(|manager| manager.owned.retain(|owned| *owned != field));
            set(&mut new, &field, value);
        }
        owned.extend((!value.is_null()).then_some(field));
    }
    let applier = entry(&mut all, "kubectl", "Apply");
    if old != Some(&new) || owned != before {
        applier.time = time.into();
    }
    applier.owned = owned;
    write_managers(&mut new, all);
    refresh_last_applied(&mut new, manifest);
    new
}

/// The object as `kubectl apply` sends it, with its own text in an annotation.
pub fn with_last_applied(manifest: &Value) -> Value {
    let mut object = manifest.clone();
    let annotations = &mut object["metadata"]["annotations"];
    *annotations = annotations.as_object().cloned().unwrap_or_default().into();
    annotations.as_object_mut().unwrap().shift_remove(LAST_APPLIED);
    object["metadata"]["annotations"][LAST_APPLIED] = format!("{object}\n").into();
    object
}

/// `kubectl replace` and a server-side apply keep that annotation current where there is one.
pub fn refresh_last_applied(object: &mut Value, manifest: &Value) {
    if object["metadata"]["annotations"][LAST_APPLIED].is_string() {
        let text = with_last_applied(manifest)["metadata"]["annotations"][LAST_APPLIED].take();
        object["metadata"]["annotations"][LAST_APPLIED] = text;
    }
}

/// A merge patch, in which the one container is merged too.
pub fn patch(object: &mut Value, change: &Value) {
    let Some(changes) = change.as_object() else { return *object = change.clone() };
    if !object.is_object() {
        *object = json!({});
    }
    for (key, change) in changes {
        match change {
            Value::Null => _ = object.as_object_mut().unwrap().shift_remove(key),
            _ if key == "containers" => patch(&mut object[key][0], &change[0]),
            _ => patch(&mut object[key], change),
        }
    }
}
