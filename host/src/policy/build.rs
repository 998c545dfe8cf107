//! Gives an outlined policy its plugins, and has each check its settings.

use std::sync::Arc;

use serde_json::Value;

use super::error::PolicyError;
use super::loaded::{LoadedMutator, Policy, revision_of};
use super::outline::outline;
use super::rules::MutatorRules;
use super::settings::MutatorSettings;
use super::spec::MutatorSpec;
use crate::model::edit::{Path, Step};
use crate::model::{grant, journal};
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::CompiledPlugin;
use crate::support::error::Result;
use crate::support::text::suggestion;

/// Gives the plugin for a mutator, or `None` for one that is not at hand yet.
pub type Resolver<'a> = &'a mut dyn FnMut(&MutatorSpec) -> Option<Result<Arc<CompiledPlugin>>>;

/// Loads a document as far as it goes, with all that is wrong in it. There is no policy if not even its
/// outline can be read.
pub fn load(document: &Value, resolve: Resolver) -> (Option<Policy>, Vec<PolicyError>) {
    let mut errors = Vec::new();
    let policy = match outline(document, &mut errors) {
        Ok(outline) => Some(build(outline, resolve, &mut errors)),
        Err(error) => {
            if !errors.contains(&error) {
                errors.push(error);
            }
            None
        }
    };
    (policy, errors)
}

/// Loads a document whole, or gives the first thing that is wrong in it.
pub fn load_whole(document: &Value, resolve: Resolver) -> Result<Policy, PolicyError> {
    let mut errors = Vec::new();
    let policy = outline(document, &mut errors).map(|outline| build(outline, resolve, &mut errors));
    errors.into_iter().next().map_or(policy, Err)
}

/// Loads the plugins of an outlined policy. A mutator that cannot be loaded stays in the chain,
/// where it fails and so follows its `onError`.
pub fn build(mut policy: Policy, resolve: Resolver, errors: &mut Vec<PolicyError>) -> Policy {
    let mut identity = format!("{}{}", policy.name, journal::json(&policy.spec.unsteered()));
    for (index, spec) in policy.spec.mutators.iter().enumerate() {
        let at = Path::of(&["spec", "mutators"]).then(Step::Index(index));
        let rules = policy.rules.mutators.get(index).cloned().unwrap_or_default();
        let (mutator, warning) = build_mutator(spec, rules, policy.kind, &at, resolve, errors);
        policy.warnings.extend(warning);
        if let Ok(plugin) = &mutator.plugin {
            identity.push_str(&plugin.digest);
        }
        policy.mutators.push(mutator);
    }
    policy.revision = revision_of(&identity);
    let rules = (&policy.spec.r#match, &policy.spec.exclude, &policy.spec.mutators);
    policy.fact_rules =
        policy.reads().has_facts().then(|| revision_of(&journal::json(&rules).to_string()));
    policy
}

/// Also returns a warning about its settings, if there is one.
fn build_mutator(
    spec: &MutatorSpec,
    rules: Arc<MutatorRules>,
    policy_kind: PolicyKind,
    at: &Path,
    resolve: Resolver,
    errors: &mut Vec<PolicyError>,
) -> (LoadedMutator, Option<String>) {
    let broken = |cause: String| LoadedMutator {
        name: spec.plugin.clone(),
        plugin: Err(cause),
        // Where its `when` is false, a plugin that is not loaded fails nothing.
        settings: MutatorSettings::unloaded(rules.clone()).into(),
        grants: Arc::default(),
        on_error: spec.on_error,
    };
    let loaded = resolve(spec).map(|plugin| {
        let plugin =
            plugin.map_err(|problem| PolicyError { path: at.clone().key("plugin"), problem })?;
        check_mutator(spec, &plugin, policy_kind, at)?;
        MutatorSettings::written(spec, rules.clone(), &plugin, at).map(|checked| (plugin, checked))
    });
    // Any earlier error in this mutator keeps it from running: an unknown key may be a misspelt `grants`.
    if let Some(earlier) = errors.iter().find(|error| error.path.0.starts_with(&at.0)) {
        return (broken(earlier.problem.to_string()), None);
    }
    match loaded {
        Some(Ok((plugin, (settings, warning)))) => {
            let declared = &plugin.description.grants;
            let grants = grant::narrow(declared, spec.grants.as_ref().unwrap_or(declared)).into();
            let mutator = LoadedMutator {
                name: spec.plugin.clone(),
                plugin: Ok(plugin),
                settings: settings.into(),
                grants,
                on_error: spec.on_error,
            };
            (mutator, warning)
        }
        Some(Err(error)) => {
            let mutator = broken(error.problem.message.clone());
            errors.push(error);
            (mutator, None)
        }
        None => (broken("it is still being pulled or compiled".to_owned()), None),
    }
}

fn check_mutator(
    spec: &MutatorSpec,
    plugin: &CompiledPlugin,
    policy_kind: PolicyKind,
    at: &Path,
) -> Result<(), PolicyError> {
    let name = &spec.plugin;
    if plugin.policy_kind != policy_kind {
        let message = format!("plugin `{name}` belongs in a {}", plugin.policy_kind.name());
        return Err(PolicyError::new(at.clone().key("plugin"), message));
    }
    if let Some(unknown) = spec.grants.iter().flatten().find(|grant| !grant::is_known(grant)) {
        let grants = grant::FIELD_GRANTS.into_iter().chain(["labels:PREFIX", "annotations:PREFIX"]);
        let error =
            PolicyError::new(at.clone().key("grants"), format!("there is no grant `{unknown}`"));
        return Err(error.hint(suggestion(unknown, "grants", grants)));
    }
    Ok(())
}
