//! Reads and checks a policy document, short of loading its plugins.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::error::{PolicyError, explained, follow};
use super::loaded::Policy;
use super::lookups::Lookups;
use super::rules::PolicyRules;
use super::schema;
use super::spec::{API_VERSION, CustomKind, Existing, Match, NodeSpec, PodSpecEntry, Spec, Target};
use super::windows::{MAX_WINDOWS, Window};
use crate::manifest::flow;
use crate::model::edit::{Path, Step};
use crate::model::names;
use crate::plugin::PolicyKind;
use crate::support::text::suggestion;
use crate::workload::patterns::Pattern;
use crate::workload::{kinds, pod_spec};

/// The lists in `match`, each of which stands for everything when it is empty.
pub const MATCH_LISTS: [&str; 3] = ["kinds", "namespaces", "names"];
pub const EMPTY_LIST: &str = "an empty list would match everything";
pub const EMPTY_LIST_HINT: &str =
    "if you mean that, leave the key out; to match nothing, delete the policy";

/// For a policy that is being written. One that is stored keeps its meaning.
pub fn check_match_lists(object: &Value) -> Result<(), PolicyError> {
    let is_empty = |list: &Value| list.is_null() || list.as_array().is_some_and(Vec::is_empty);
    let criteria = &object["spec"]["match"];
    match MATCH_LISTS.into_iter().find(|key| criteria.get(key).is_some_and(is_empty)) {
        Some(key) => {
            Err(PolicyError::new(Path::of(&["spec", "match", key]), EMPTY_LIST)
                .hint(EMPTY_LIST_HINT))
        }
        None => Ok(()),
    }
}

/// A policy's name, kind and spec, with no plugin loaded. The error is for a document from which not
/// even the workloads that it is meant for can be told; lesser errors go to `errors`.
pub fn outline(object: &Value, errors: &mut Vec<PolicyError>) -> Result<Policy, PolicyError> {
    let policy_kind = kind_of(object)?;
    let name = name_of(object)?;
    let spec = spec_of(object, policy_kind, errors)?;
    check_match(&spec, "match", &spec.r#match)?;
    check_match(&spec, "exclude", &spec.exclude)?;
    check_rollout(&spec, errors);
    let windows = windows_of(&spec, errors);
    check_workloads(&spec, errors);
    check_lookups(policy_kind, &spec)?;
    let rules = PolicyRules::compile(name, policy_kind, &spec, errors)?.into();
    let warnings = Vec::from_iter(namespace_warning(object, policy_kind));
    Ok(Policy { warnings, rules, windows, ..Policy::outlined(name, policy_kind, spec) })
}

/// kubectl drops the namespace of a cluster-scoped object in silence.
fn namespace_warning(object: &Value, policy_kind: PolicyKind) -> Option<String> {
    let namespace = object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty())?;
    let advice = match policy_kind {
        PolicyKind::Pod => format!(
            "; to limit it, write `match: {}`",
            flow(&json!({"namespaces": [namespace]}), false)
        ),
        PolicyKind::Node => String::new(),
    };
    Some(format!("metadata.namespace has no effect, since a policy applies everywhere{advice}"))
}

fn kind_of(object: &Value) -> Result<PolicyKind, PolicyError> {
    let kind = object["kind"].as_str().unwrap_or("");
    let policy_kinds = PolicyKind::ALL;
    let policy_kind = policy_kinds
        .into_iter()
        .find(|policy_kind| policy_kind.name() == kind)
        .ok_or_else(|| {
            let hint = suggestion(kind, "policy kinds", policy_kinds.map(PolicyKind::name));
            PolicyError::new(Path::of(&["kind"]), format!("`{kind}` is not a kind of policy"))
                .hint(hint)
        })?;
    if object["apiVersion"] != API_VERSION {
        let message = format!("{} is not a version that this podloom reads", object["apiVersion"]);
        return Err(PolicyError::new(Path::of(&["apiVersion"]), message)
            .hint(format!("write {API_VERSION}")));
    }
    Ok(policy_kind)
}

fn name_of(object: &Value) -> Result<&str, PolicyError> {
    let name = object["metadata"]["name"].as_str().unwrap_or("");
    let named = if name.is_empty() {
        Err("a policy needs a name".to_owned())
    } else {
        names::dns_subdomain(name)
    };
    named.map_err(|cause| PolicyError::new(Path::of(&["metadata", "name"]), cause))?;
    Ok(name)
}

fn spec_of(
    object: &Value,
    policy_kind: PolicyKind,
    errors: &mut Vec<PolicyError>,
) -> Result<Spec, PolicyError> {
    let mut object = object.clone();
    schema::prune(&mut object, schema::of_document(policy_kind), &Path::default(), errors);
    // Without a misspelt key under `match`, or a misspelt `match` itself, the policy would match too much.
    if let Some(error) =
        errors.iter().find(|error| !matches!(error.path.key_at(1), Some("mutators" | "rollout")))
    {
        return Err(error.clone());
    }
    if !object["spec"].is_object() {
        return Err(PolicyError::new(Path::of(&["spec"]), "a policy needs a spec")
            .hint("list its plugins in spec.mutators"));
    }
    match policy_kind {
        PolicyKind::Pod => typed::<Spec>(&object["spec"]),
        PolicyKind::Node => typed::<NodeSpec>(&object["spec"]),
    }
}

fn typed<T: DeserializeOwned + Into<Spec>>(spec: &Value) -> Result<Spec, PolicyError> {
    serde_path_to_error::deserialize::<_, T>(spec).map(T::into).map_err(|error| {
        let path = follow(Path::of(&["spec"]), spec, &error.path().to_string());
        explained(path, &error.inner().to_string())
    })
}

fn check_match(spec: &Spec, key: &'static str, criteria: &Match) -> Result<(), PolicyError> {
    let at = |field| Path::of(&["spec", key, field]);
    let known = || {
        kinds::names()
            .map(|kind| -> &str { kind })
            .chain(spec.workloads.iter().map(|custom| custom.kind.as_str()))
    };
    if let Some(index) = criteria.kinds.iter().position(|kind| !known().any(|name| name == kind)) {
        let kind = &criteria.kinds[index];
        let message = format!("`{kind}` is not a workload kind, nor named in spec.workloads");
        let hint = suggestion(kind, "kinds", known());
        return Err(PolicyError::new(at("kinds").then(Step::Index(index)), message).hint(hint));
    }
    if let Some(index) = criteria
        .namespaces
        .iter()
        .position(|name| names::dns_subdomain(&name.replace(['*', '?'], "x")).is_err())
    {
        let message = format!("`{}` can match no namespace", criteria.namespaces[index]);
        let hint = "use lower-case letters, digits, `-`, and the wildcards `*` and `?`";
        return Err(PolicyError::new(at("namespaces").then(Step::Index(index)), message).hint(hint));
    }
    let is_impossible = |name: &String| {
        name.is_empty()
            || name.contains(|c: char| c == '/' || c.is_whitespace() || c.is_uppercase())
    };
    if let Some(index) = criteria.names.iter().position(is_impossible) {
        let message = format!("`{}` can match no name", criteria.names[index]);
        let hint = "give the name alone, in lower case; `kinds` and `namespaces` narrow it";
        return Err(PolicyError::new(at("names").then(Step::Index(index)), message).hint(hint));
    }
    for (field, selector) in
        [("selector", &criteria.selector), ("namespaceSelector", &criteria.namespace_selector)]
    {
        if let Some(selector) = selector {
            selector.check().map_err(|cause| explained(at(field), &cause))?;
        }
    }
    Ok(())
}

fn check_lookups(policy_kind: PolicyKind, spec: &Spec) -> Result<(), PolicyError> {
    if spec.lookups.len() > Lookups::MAX {
        return Err(PolicyError::new(
            Path::of(&["spec", "lookups"]),
            format!("a policy can have at most {} lookups", Lookups::MAX),
        ));
    }
    spec.lookups.iter().try_for_each(|(name, lookup)| {
        let at = |field| Path::of(&["spec", "lookups"]).key(name.clone()).key(field);
        lookup.check(policy_kind).map_err(|(field, cause)| explained(at(field), &cause))
    })
}

fn check_rollout(spec: &Spec, errors: &mut Vec<PolicyError>) {
    let (rollout, at) = (&spec.rollout, |key| Path::of(&["spec", "rollout", key]));
    for (key, value) in
        [("maxInFlight", rollout.max_in_flight), ("timeoutSeconds", rollout.timeout_seconds)]
    {
        errors.extend((value == 0).then(|| PolicyError::new(at(key), "it must be at least 1")));
    }
    if let Some(Err(cause)) = rollout.canary_selector.as_ref().map(|selector| selector.check()) {
        errors.push(PolicyError::new(at("canarySelector"), cause));
    }
    if rollout.canary == Some(0) {
        errors.push(
            PolicyError::new(at("canary"), "it must be at least 1")
                .hint("to start no workload, set `paused`"),
        );
    }
    if rollout.existing == Existing::Evict && spec.target != Target::Pods {
        let error = PolicyError::new(at("existing"), "Evict is for `target: Pods`");
        errors
            .push(error.hint("a policy that edits templates reaches running workloads with Paced"));
    } else if rollout.existing == Existing::Evict && !spec.trace {
        let error =
            PolicyError::new(at("existing"), "Evict needs the trace, to tell which Pods to undo");
        errors.push(error.hint("remove `trace: false`"));
    }
}

fn windows_of(spec: &Spec, errors: &mut Vec<PolicyError>) -> Vec<Window> {
    let at = Path::of(&["spec", "rollout", "windows"]);
    if spec.rollout.windows.len() > MAX_WINDOWS {
        errors
            .push(PolicyError::new(at, format!("a policy can have at most {MAX_WINDOWS} windows")));
        return Vec::new();
    }
    let read = |(index, window)| {
        let refuse = |(field, cause): (&'static str, String)| {
            errors.push(PolicyError::new(at.clone().then(Step::Index(index)).key(field), cause))
        };
        Window::new(window).map_err(refuse).ok()
    };
    spec.rollout.windows.iter().enumerate().filter_map(read).collect()
}

fn check_workloads(spec: &Spec, errors: &mut Vec<PolicyError>) {
    for (index, custom) in spec.workloads.iter().enumerate() {
        let at = Path::of(&["spec", "workloads"]).then(Step::Index(index));
        errors.extend(
            check_custom_kind(custom).err().map(|cause| PolicyError::new(at.clone(), cause)),
        );
        for (index, entry) in custom.pod_specs.iter().enumerate() {
            let at = at.clone().key("podSpecs").then(Step::Index(index));
            errors.extend(check_pod_spec(entry).err().map(|cause| explained(at, &cause)));
        }
    }
}

fn check_custom_kind(custom: &CustomKind) -> Result<(), String> {
    if custom.template_paths.is_empty() && custom.pod_specs.is_empty() {
        return Err("it needs at least one of `templatePaths` or `podSpecs`".to_owned());
    } else if custom.healthy.is_some() && custom.template_paths.is_empty() {
        return Err(
            "only a kind with `templatePaths` can be paced, so it needs no `healthy`".to_owned()
        );
    } else if kinds::built_in(&format!("{}/v1", custom.group), &custom.kind).is_some() {
        return Err(format!("{} is built in and needs no entry", custom.kind));
    } else if !custom.group.is_empty() {
        names::dns_subdomain(&custom.group)?;
    }
    custom.template_paths.iter().try_for_each(|path| path.parse::<Pattern>().map(drop))
}

fn check_pod_spec(entry: &PodSpecEntry) -> Result<(), String> {
    entry.path.parse::<Pattern>()?;
    if entry.fields.is_empty() {
        return Err("it needs at least one of `fields`".to_owned());
    }
    let check =
        |field: &String| names::one_of(field, &pod_spec::FIELDS, "a field that podloom edits");
    entry.fields.iter().try_for_each(check)
}
