//! Holds settings to the JSON Schema that their plugin declares.

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

use super::error::PolicyError;
use crate::model::edit::{Path, Step};
use crate::plugin::sandbox::CompiledPlugin;
use crate::support::text::clip;

/// With this key, a plugin says that it does not check what its schema states.
const BINDING: &str = "x-podloom-binding";
/// The schema is the plugin's, but it is evaluated outside the sandbox, with no deadline.
const MAX_VALUES: usize = 20_000;
const MAX_DEPTH: usize = 64;

pub struct SettingsSchema {
    validator: Validator,
    /// The plugin must never get settings that break it.
    pub is_binding: bool,
}

pub struct Violation {
    /// The setting that is wrong or missing.
    pub setting: Path,
    /// At a path from the top of the settings.
    pub error: PolicyError,
}

/// Counts the schema's values with each reference written out, since a few references can stand for
/// billions of checks.
fn measure(part: &Value, root: &Value, depth: usize, count: &mut usize) -> Result<(), String> {
    *count += 1;
    if *count > MAX_VALUES || depth > MAX_DEPTH {
        return Err("it is too large, or refers to itself".to_owned());
    }
    let mut below = |part: &Value| measure(part, root, depth + 1, count);
    match part {
        Value::Array(items) => items.iter().try_for_each(below),
        Value::Object(map) => map.iter().try_for_each(|(key, value)| match (key.as_str(), value) {
            ("$ref", Value::String(target)) => {
                let pointer = target.strip_prefix('#').filter(|pointer| !pointer.contains('%'));
                match pointer.and_then(|pointer| root.pointer(pointer)) {
                    Some(found) => below(found),
                    None => Err(format!("`{}` is no path within it", clip(target, 100))),
                }
            }
            // Where these lead cannot be told without a validator.
            ("$dynamicRef" | "$recursiveRef", Value::String(_)) => Err(format!("it uses `{key}`")),
            // These change where a reference leads.
            (key, Value::String(_)) if depth > 0 && key == id_keyword(root) => {
                Err(format!("it uses `{key}` below its top"))
            }
            _ => below(value),
        }),
        _ => Ok(()),
    }
}

fn id_keyword(schema: &Value) -> &'static str {
    let is_old = schema["$schema"].as_str().is_some_and(|draft| draft.contains("draft-04"));
    if is_old { "id" } else { "$id" }
}

/// Only the settings can tell whether a step of digits is an index or a key.
fn path_of(pointer: &str, mut value: &Value) -> Path {
    let mut path = Path::default();
    for step in pointer.split('/').skip(1) {
        let key = step.replace("~1", "/").replace("~0", "~");
        (value, path) = match key.parse().ok().filter(|_| value.is_array()) {
            Some(index) => (&value[index], path.then(Step::Index(index))),
            None => (&value[&key], path.key(key)),
        };
    }
    path
}

impl SettingsSchema {
    /// Fails with a sentence for the policy's author.
    pub fn of(plugin: &CompiledPlugin) -> Result<Self, String> {
        Self::new(&plugin.description.settings_schema).map_err(|cause| {
            format!("podloom cannot hold its settings to its schema: {}", clip(&cause, 300))
        })
    }

    fn new(schema: &Value) -> Result<Self, String> {
        measure(schema, schema, 0, &mut 0)?;
        let validator = jsonschema::options()
            .should_validate_formats(false)
            // This engine takes linear time.
            .with_pattern_options(PatternOptions::regex())
            .build(schema)
            .map_err(|error| error.to_string())?;
        Ok(Self { validator, is_binding: schema[BINDING] == true })
    }

    pub fn violations(&self, settings: &Value) -> Vec<Violation> {
        let describe = |error: ValidationError| {
            let path = path_of(error.instance_path().as_str(), settings);
            let (setting, cause) = match error.kind() {
                // In serde's words, so that one test case fits a plugin in any language.
                ValidationErrorKind::Required { property: Value::String(key) } => {
                    (path.clone().key(key.clone()), format!("missing field `{key}`"))
                }
                _ => (path.clone(), error.to_string()),
            };
            let message = format!("its schema refuses the settings: {}", clip(&cause, 300));
            Violation { setting, error: PolicyError::new(path, message) }
        };
        self.validator.iter_errors(settings).map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_violation_names_its_setting() {
        let schema = json!({
            "properties": {"a/b": {"items": {"$ref": "#/$defs/pool"}}},
            "additionalProperties": {"additionalProperties": {"maximum": 3}},
            "$defs": {"pool": {"required": ["name"], "default": {"id": "x"}}},
        });
        let settings = json!({"a/b": [{"name": "x"}, {}], "sizes": {"7": 4}});
        let found = SettingsSchema::new(&schema).unwrap().violations(&settings);
        let at = |setting: Path| found.iter().find(|found| found.setting == setting).unwrap();
        let missing = at(Path::of(&["a/b"]).then(Step::Index(1)).key("name"));
        assert!(missing.error.problem.message.ends_with("missing field `name`"));
        assert!(at(Path::of(&["sizes", "7"])).error.problem.message.contains("maximum of 3"));
    }

    #[test]
    fn a_schema_that_could_hold_the_host_up_or_lead_out_of_it_is_not_used() {
        let mut doubling = json!({"$ref": "#/$defs/0", "$defs": {"20": {}}});
        for level in 0..20 {
            let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
            doubling["$defs"][level.to_string()] = json!({"allOf": [next, next]});
        }
        for (schema, words) in [
            (doubling, "too large"),
            (json!({"allOf": [{"$ref": "#"}]}), "refers to itself"),
            (json!({"$ref": "other.json"}), "no path within it"),
            (json!({"items": {"$id": "other.json"}}), "`$id`"),
            (json!({"type": "text"}), "text"),
        ] {
            let cause = SettingsSchema::new(&schema).err().unwrap();
            assert!(cause.contains(words), "{cause}");
        }
    }
}
