//! What `plan` and `why` both do with the objects of `--context` files.

use std::collections::HashSet;

use serde_json::Value;

use crate::model::journal::EditError;
use crate::support::text::count;
use crate::workload::field_types::check_object;
use crate::workload::{ObjectView, kinds};

const MAX_WARNINGS: usize = 5;

pub enum ObjectName {
    /// With its group, kind and namespace.
    Given(Box<str>),
    /// With the warning.
    Mistyped(Box<str>),
    Generated,
}

/// kubectl sends `30.0` as `30`.
fn make_numbers_whole(value: &mut Value) {
    match value {
        Value::Array(all) => all.iter_mut().for_each(make_numbers_whole),
        Value::Object(all) => all.values_mut().for_each(make_numbers_whole),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|one| one.fract() == 0.0 && one.abs() < 1e15);
            whole.into_iter().for_each(|whole| *number = (whole as i64).into());
        }
        _ => {}
    }
}

/// Makes the object what kubectl would send, and fails where the API server would refuse a field's type.
pub fn admit(object: &mut Value) -> Result<ObjectName, EditError> {
    make_numbers_whole(object);
    // Nothing refers to one of these by name, so a name such as `y` cannot change a verdict.
    let mut mistyped = None;
    if let Some(kind @ ("PodDisruptionBudget" | "ResourceQuota" | "LimitRange")) =
        object["kind"].as_str()
        && let name @ (Value::Bool(_) | Value::Number(_)) = &object["metadata"]["name"]
    {
        mistyped = Some(format!(
            "a {kind}'s name is read as {name}, which kubectl would refuse; put it in quotes"
        ));
        object["metadata"]["name"] = name.to_string().into();
    }
    let view = ObjectView::of(object);
    check_object(view)?;
    let (group, namespace) =
        (kinds::group(view.api_version), view.namespace().unwrap_or("default"));
    Ok(match (mistyped, object["metadata"]["name"].as_str()) {
        (Some(warning), _) => ObjectName::Mistyped(warning.into()),
        (_, None | Some("")) => ObjectName::Generated,
        (_, Some(name)) => {
            ObjectName::Given(format!("{group} {} {namespace} {name}", view.kind).into())
        }
    })
}

/// For each name that is no text, and each object that the files have more than once.
pub fn warnings(names: &[ObjectName]) -> Vec<String> {
    let (mut seen, mut warned) = (HashSet::with_capacity(names.len()), HashSet::new());
    let (mut warnings, mut again) = (Vec::new(), Vec::new());
    for name in names {
        match name {
            ObjectName::Given(name) if !seen.insert(name) && warned.insert(name) => {
                again.push(&**name)
            }
            ObjectName::Mistyped(warning) => warnings.push(warning.to_string()),
            _ => {}
        }
    }
    let warning = |name: &&str| {
        let [_, kind, namespace, name] = name.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let place = if namespace == "default" {
            String::new()
        } else {
            format!(" in namespace {namespace}")
        };
        Some(format!(
            "--context has the {kind} `{name}`{place} more than once; the last one counts"
        ))
    };
    let more = again.len().checked_sub(MAX_WARNINGS).filter(|more| *more > 0);
    let more =
        more.map(|more| format!("--context has {} more than once", count(more, "other object")));
    warnings.extend(again.iter().take(MAX_WARNINGS).filter_map(warning).chain(more));
    warnings
}
