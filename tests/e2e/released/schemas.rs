//! The schemas of the CRDs, the chart's values and the plugins' settings must accept all that they did.

use std::fs;

use super::Release;
use super::compare::losses;
use super::runs::in_lines;
use crate::support::*;

/// Keywords that refuse values. Each may go, and none may come or change.
const RESTRICTIONS: [&str; 8] = [
    "$ref",
    "const",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "not",
    "pattern",
    "uniqueItems",
    "x-kubernetes-validations",
];

/// A keyword that takes one value or several, as a list.
fn listed(value: &Value) -> Vec<&Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().collect(),
        one => vec![one],
    }
}

/// Where `new` refuses a value that `old` accepted, or reads it differently.
fn narrowings(at: &str, old: &Value, new: &Value) -> Vec<String> {
    let has_all =
        |big: &Value, small: &Value| listed(small).iter().all(|v| listed(big).contains(v));
    let is_kept = |keyword: &str| {
        let (was, is) = (&old[keyword], &new[keyword]);
        match keyword {
            "default" => was.is_null() || losses("default", was, is).is_empty(),
            "nullable" | "x-kubernetes-preserve-unknown-fields" | "x-kubernetes-int-or-string" => {
                *was != true || *is == true
            }
            _ if is.is_null() => true,
            "type" | "enum" => !was.is_null() && has_all(is, was),
            "required" => has_all(was, is),
            "additionalProperties" => *is != false || *was == false,
            "minimum" | "minLength" | "minItems" => was.as_f64() >= is.as_f64(),
            "maximum" | "maxLength" | "maxItems" => !was.is_null() && was.as_f64() <= is.as_f64(),
            _ => !RESTRICTIONS.contains(&keyword) || was == is,
        }
    };
    let mut keywords: Vec<_> =
        [old, new].iter().filter_map(|schema| schema.as_object()).flat_map(|s| s.keys()).collect();
    keywords.sort();
    keywords.dedup();
    let changed = keywords.into_iter().filter(|keyword| !is_kept(keyword));
    let mut found: Vec<_> =
        changed.map(|key| format!("{at}: `{key}` was {}, and is {}", old[key], new[key])).collect();

    for group in ["properties", "definitions"] {
        for (name, old) in old[group].as_object().into_iter().flatten() {
            match new[group].get(name) {
                Some(new) => found.extend(narrowings(&format!("{at}.{name}"), old, new)),
                None => found.push(format!("{at}.{name} is gone")),
            }
        }
    }
    for inner in ["items", "additionalProperties"].into_iter().filter(|key| new[key].is_object()) {
        found.extend(narrowings(&format!("{at}[*]"), &old[inner], &new[inner]));
    }
    for group in ["allOf", "anyOf", "oneOf"].into_iter().filter(|key| new[key].is_array()) {
        let fits = |old| listed(&new[group]).iter().any(|new| narrowings(at, old, new).is_empty());
        if old[group].is_null() || !listed(&old[group]).into_iter().all(fits) {
            found.push(format!("{at}: `{group}` was {}, and is {}", old[group], new[group]));
        }
    }
    found
}

/// Each bundled plugin's schema, by name.
fn settings(binary: &str) -> Value {
    let plugins = podloom_at(binary, ["plugin", "list", "-o", "json"]).run().json();
    let names = plugins.as_array().unwrap().iter().map(|plugin| plugin["name"].as_str().unwrap());
    let inspect = |name| podloom_at(binary, ["plugin", "inspect", name, "-o", "json"]).run().json();
    names.map(|name| (name, inspect(name)["settingsSchema"].take())).collect()
}

pub fn record(release: &Release, binary: &str) {
    release.write("plugin-settings.json", in_lines(&settings(binary)));
}

#[test]
fn the_plugins_accept_the_same_settings() {
    let today = json!({"properties": settings(PODLOOM)});
    for release in Release::all() {
        let old = json!({"properties": release.json("plugin-settings.json")});
        release.assert_kept(narrowings("plugins", &old, &today));
    }
}

#[test]
fn the_chart_accepts_the_same_values() {
    let today = yaml(&fs::read_to_string(repository("deploy/chart/values.schema.json")).unwrap());
    for release in Release::all() {
        let old = release.json("chart/values.schema.json");
        release.assert_kept(narrowings("values", &old, &today));
    }
}

/// An empty list in `match` is refused only when it is written. operator/lookups.rs tests a stored one.
fn without_empty_lists(schema: &Value) -> Value {
    let mut schema = schema.clone();
    let parts = schema.pointer_mut("/properties/spec/properties/match/properties");
    for part in parts.and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut()) {
        let rules = listed(&part["x-kubernetes-validations"]);
        if matches!(rules[..], [only] if only["rule"].as_str().unwrap().starts_with("size(self) > 0 ||"))
        {
            part.as_object_mut().unwrap().shift_remove("x-kubernetes-validations");
        }
    }
    schema
}

#[test]
fn the_crds_serve_the_same_names_and_accept_the_same_objects() {
    let today = documents(&podloom(["crd"]).run().ok());
    for release in Release::all() {
        for old in documents(&release.read("chart/crds/podloom.yaml")) {
            let name = old["metadata"]["name"].as_str().unwrap();
            let new = today.iter().find(|new| new["metadata"]["name"] == name);
            let (old, new) = (&old["spec"], &new.unwrap_or(&Value::Null)["spec"]);
            let mut breaks = Vec::new();
            for key in ["group", "names", "scope"] {
                breaks.extend(losses(&format!("{name}.{key}"), &old[key], &new[key]));
            }
            for old in listed(&old["versions"]) {
                let new = listed(&new["versions"]).into_iter().find(|v| v["name"] == old["name"]);
                let new = new.unwrap_or(&Value::Null);
                for key in ["name", "served", "subresources"] {
                    breaks.extend(losses(&format!("{name}.{key}"), &old[key], &new[key]));
                }
                let [old, new] = [old, new].map(|version| &version["schema"]["openAPIV3Schema"]);
                breaks.extend(narrowings(
                    name,
                    &without_empty_lists(old),
                    &without_empty_lists(new),
                ));
            }
            release.assert_kept(breaks);
        }
    }
}

#[test]
fn a_schema_may_widen_and_not_narrow() {
    let count = |old, new| narrowings("schema", &yaml(old), &yaml(new)).len();
    for (narrow, wide) in [
        ("{properties: {a: {}}}", "{properties: {a: {}, b: {}}}"),
        ("{required: [a]}", "{}"),
        ("{type: string}", "{type: [string, integer]}"),
        ("{items: {enum: [a]}}", "{items: {enum: [a, b]}}"),
        ("{enum: [a]}", "{}"),
        ("{minimum: 2}", "{minimum: 1}"),
        ("{maximum: 1}", "{}"),
        ("{pattern: a}", "{}"),
        ("{additionalProperties: false}", "{}"),
        ("{}", "{nullable: true}"),
        ("{anyOf: [{type: string}]}", "{anyOf: [{type: string}, {type: 'null'}]}"),
    ] {
        assert_eq!((count(narrow, wide), count(wide, narrow)), (0, 1), "{narrow} and {wide}");
    }
    assert_eq!(count("{default: 1}", "{default: 2}"), 1);
}
