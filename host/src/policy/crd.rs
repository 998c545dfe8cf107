//! The CustomResourceDefinitions and the schema for editors, both made from the Rust types.

use serde_json::{Value, json};

use super::outline::{EMPTY_LIST, EMPTY_LIST_HINT, MATCH_LISTS};
use super::schema;
use super::spec::{API_VERSION, GROUP, VERSION};
use super::status::PolicyStatus;
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::Description;
use crate::workload::attachments::items;

/// Rewrites a JSON Schema as the structural schema that a CRD takes.
///
/// With `keep_unknown`, the API server stores unknown keys instead of dropping them. Dropped, a
/// misspelt `match` would silently match every workload; kept, podloom refuses it.
fn structural(schema: &mut Value, keep_unknown: bool) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|key, value| {
        !(matches!(key.as_str(), "default" | "format" | "title")
            || (key == "additionalProperties" && value.is_boolean()))
    });
    if let Some(first) = keywords.get("type").and_then(|kinds| kinds.get(0)).cloned() {
        keywords.insert("type".into(), first);
    }
    if keep_unknown
        && keywords.get("type").is_some_and(|kind| kind == "object")
        && !keywords.contains_key("additionalProperties")
    {
        keywords.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    for (key, inner) in keywords {
        match (key.as_str(), inner) {
            ("properties", Value::Object(all)) => {
                all.values_mut().for_each(|property| structural(property, keep_unknown))
            }
            ("items" | "additionalProperties", inner) => structural(inner, keep_unknown),
            _ => {}
        }
    }
}

pub fn definition(policy_kind: PolicyKind) -> Value {
    let mut spec = schema::of_spec(policy_kind);
    let mut status = schema::of::<PolicyStatus>();
    structural(&mut spec, true);
    structural(&mut status, false);
    // Flux takes an object that has no status to be ready.
    status["default"] = json!({"observedGeneration": -1});
    for key in MATCH_LISTS {
        // A stored empty list must pass, or the API server of Kubernetes 1.31 refuses that policy's status too.
        if let Some(list) = spec["properties"]["match"]["properties"].get_mut(key) {
            let rule = "size(self) > 0 || (oldSelf.hasValue() && size(oldSelf.value()) == 0)";
            let message = format!("{EMPTY_LIST}; {EMPTY_LIST_HINT}");
            list["x-kubernetes-validations"] =
                json!([{"rule": rule, "optionalOldSelf": true, "message": message}]);
        }
    }
    let column =
        |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
    let condition =
        |kind: &str, field: &str| format!(".status.conditions[?(@.type==\"{kind}\")].{field}");
    let mut columns = vec![
        column("Ready", "string", &condition("Ready", "status")),
        column("Reason", "string", &condition("Ready", "reason")),
        column("Matched", "integer", ".status.matched"),
    ];
    columns.extend(match policy_kind {
        PolicyKind::Node => vec![
            column("Gated", "integer", ".status.gated"),
            column("Failed", "integer", ".status.failed"),
            column("Mode", "string", ".status.mode"),
        ],
        PolicyKind::Pod => vec![
            column("Up-to-date", "integer", ".status.upToDate"),
            column("Pending", "integer", ".status.pending"),
            column("Failed", "integer", ".status.failed"),
            column("Halted", "string", &condition("Halted", "status")),
            column("Mode", "string", ".status.mode"),
            column("Rollout", "string", &condition("Progressing", "reason")),
            column("In-flight", "string", ".status.inFlightSummary"),
        ],
    });
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));
    let (kind, plural) = (policy_kind.name(), policy_kind.plural());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {
                "kind": kind,
                "plural": plural,
                "singular": kind.to_lowercase(),
                "categories": ["podloom"],
            },
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "required": ["spec"],
                    "properties": {"spec": spec, "status": status},
                }},
            }],
        },
    })
}

/// The first field or enumerated value of this podloom's CRD that an installed one lacks. The API server
/// would drop it from a status, or refuse it in a spec.
pub fn first_lacking(wanted: &Value, installed: &Value) -> Option<String> {
    fn schema(definition: &Value) -> &Value {
        let mut versions = items(&definition["spec"]["versions"]);
        let version = versions.find(|version| version["name"] == VERSION).unwrap_or(&Value::Null);
        &version["schema"]["openAPIV3Schema"]
    }
    fn lacking(at: &str, wanted: &Value, installed: &Value) -> Option<String> {
        let is_refused =
            |value: &&Value| installed["enum"].as_array().is_some_and(|all| !all.contains(value));
        if wanted.is_null() {
            return None;
        } else if let Some(value) = items(&wanted["enum"]).find(is_refused) {
            return Some(format!("{at}: {value}"));
        }
        let mut fields = wanted["properties"].as_object().into_iter().flatten();
        let of_fields = fields.find_map(|(key, inner)| {
            let at = if at.is_empty() { key.clone() } else { format!("{at}.{key}") };
            match installed["properties"].get(key) {
                Some(found) => lacking(&at, inner, found),
                None => Some(at),
            }
        });
        let below = |key: &str| lacking(&format!("{at}[*]"), &wanted[key], &installed[key]);
        of_fields.or_else(|| below("items")).or_else(|| below("additionalProperties"))
    }
    lacking("", schema(wanted), schema(installed))
}

/// One schema for both kinds, which also knows the settings of these plugins.
pub fn editor_schema(plugins: &[(String, PolicyKind, Description)]) -> Value {
    let when = |key: &str, is: &str, then: Value| {
        json!({
            "if": {"required": [key], "properties": {key: {"const": is}}},
            "then": {"properties": then},
        })
    };
    let for_kind = |policy_kind: PolicyKind| {
        let usable = plugins.iter().filter(|(_, plugin_kind, _)| *plugin_kind == policy_kind);
        let mut spec = schema::of_spec(policy_kind);
        let mutator = &mut spec["properties"]["mutators"]["items"];
        mutator["properties"]["plugin"]["examples"] =
            usable.clone().map(|(name, ..)| name.as_str()).collect();
        let settings = usable.map(|(name, _, description)| {
            let mut config = description.settings_schema.clone();
            if let Some(keywords) = config.as_object_mut() {
                keywords.shift_remove("$schema");
            }
            when("plugin", name, json!({"config": config}))
        });
        mutator["allOf"] = settings.collect();
        when("kind", policy_kind.name(), json!({"spec": spec}))
    };
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "podloom policy",
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "additionalProperties": false,
        "properties": {
            "apiVersion": {"const": API_VERSION},
            "kind": {"enum": [PolicyKind::Pod.name(), PolicyKind::Node.name()]},
            "metadata": {"type": "object", "required": ["name"]},
            "spec": {"type": "object"},
            "status": {"type": "object"},
        },
        "allOf": [for_kind(PolicyKind::Pod), for_kind(PolicyKind::Node)],
    })
}

#[test]
fn an_installed_crd_may_have_more_and_must_not_have_less() {
    let wanted = definition(PolicyKind::Pod);
    let changed = |pointer: &str, value: Value| {
        let (mut installed, top) = (wanted.clone(), "/spec/versions/0/schema/openAPIV3Schema");
        *installed.pointer_mut(&format!("{top}/properties/{pointer}")).unwrap() = value;
        first_lacking(&wanted, &installed)
    };
    assert_eq!(changed("spec/properties/mode/enum", json!(["Audit", "Enforce", "Later"])), None);
    assert_eq!(
        changed("spec/properties/mode/enum", json!(["Enforce"])).unwrap(),
        "spec.mode: \"Audit\""
    );
    let lacking = changed("status/properties/plugins/items/properties", json!({})).unwrap();
    assert!(lacking.starts_with("status.plugins[*]."), "{lacking}");
}
