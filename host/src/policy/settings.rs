//! A mutator's settings: checked when the policy loads, and worked out for each workload where some are computed.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use serde_json::Value;

use super::error::{PolicyError, explained, follow};
use super::expression::{ExpressionError, FaultKind, Variables};
use super::rules::{Evaluation, MutatorRules};
use super::schema;
use super::settings_schema::SettingsSchema;
use super::spec::MutatorSpec;
use crate::model::edit::{Path, Step};
use crate::plugin::sandbox::{CallBudget, CompiledPlugin, Failure, Rejection};

/// The settings that one plugin call may get.
const MAX_SETTINGS_BYTES: usize = 64 << 10;
/// Of the computed settings that a mutator remembers, and of the values that they came from.
const MAX_REMEMBERED_BYTES: usize = 1 << 20;

/// The settings that some values come to, or why they are refused.
type Checked = HashMap<String, Result<String, String>>;

#[derive(Default)]
pub struct MutatorSettings {
    /// As the plugin gets it where nothing is computed.
    config: String,
    rules: Arc<MutatorRules>,
    /// What computed settings are held to.
    schema: Option<SettingsSchema>,
    /// Workloads mostly compute the same few values, and each check is a call into the plugin. With its size.
    checked: RwLock<(Checked, usize)>,
}

/// Removes the keys that are null or unknown, with an error for the first unknown one.
fn prune(settings: &mut Value, plugin: &CompiledPlugin) -> Option<PolicyError> {
    let mut unknown = Vec::new();
    schema::prune(settings, &plugin.description.settings_schema, &Path::default(), &mut unknown);
    unknown.into_iter().next()
}

/// Checks settings against the plugin's schema and its own `validate`. `computed` is given while the policy
/// loads. A fault that those expressions may yet mend is then passed over, and checked for each workload.
fn judge(
    settings: &Value,
    computed: Option<&Value>,
    schema: Option<&SettingsSchema>,
    validate: impl FnOnce() -> Result<(), Rejection>,
) -> Option<PolicyError> {
    let violations = schema.into_iter().flat_map(|schema| schema.violations(settings));
    let (open, lasting): (Vec<_>, Vec<_>) = violations
        .partition(|found| computed.is_some_and(|computed| reaches(computed, &found.setting)));
    let violation = lasting.into_iter().next().map(|found| found.error);
    let fits = violation.is_none() && open.is_empty();
    if !fits && schema.is_some_and(|schema| schema.is_binding) {
        return violation;
    }
    // The plugin's own words come first, since it knows what the setting is for.
    match validate() {
        Err(Rejection::InvalidSetting { key, message })
            if computed.is_none_or(|computed| is_final(settings, computed, &key)) =>
        {
            Some(explained(follow(Path::default(), settings, &key), &message))
        }
        Err(Rejection::Failure(failure)) if fits => {
            let message = format!("in `validate` it {failure}");
            Some(PolicyError::new(Path::default(), message))
        }
        _ => violation,
    }
}

/// Whether something that is computed lies at, above or below this setting.
fn reaches(computed: &Value, setting: &Path) -> bool {
    let below = setting.0.iter().try_fold(computed, |value, step| match (value, step) {
        (Value::Object(map), Step::Key(key)) => map.get(key.as_ref()),
        _ => Some(value),
    });
    below.is_some()
}

/// Whether `config` has the setting of this key, and nothing that is computed can change it.
fn is_final(config: &Value, computed: &Value, key: &str) -> bool {
    let path = follow(Path::default(), config, key);
    let overridden = follow(Path::default(), computed, key);
    let is_replaced = !overridden.0.is_empty()
        && (overridden == path || !overridden.get(computed).is_some_and(Value::is_object));
    path.get(config).is_some_and(|value| !value.is_object()) && !is_replaced
}

impl MutatorRules {
    /// The expression behind a setting, or else all of them.
    fn blame(&self, setting: &Path) -> String {
        let is_behind =
            |path: &Path| setting.0.starts_with(&path.0) || path.0.starts_with(&setting.0);
        let has_one = self.computed.iter().any(|(path, _)| is_behind(path));
        let behind = self.computed.iter().filter(|(path, _)| !has_one || is_behind(path));
        let names: Vec<_> = behind.take(3).map(|(_, placed)| placed.name()).collect();
        if names.is_empty() { "`computed`".to_owned() } else { names.join(" or ") }
    }
}

impl MutatorSettings {
    /// For a mutator that did not load.
    pub fn unloaded(rules: Arc<MutatorRules>) -> Self {
        Self { rules, ..Self::default() }
    }

    /// Checks what the policy writes, and returns a warning with it. `at` is the mutator's path.
    pub fn written(
        spec: &MutatorSpec,
        rules: Arc<MutatorRules>,
        plugin: &CompiledPlugin,
        at: &Path,
    ) -> Result<(Self, Option<String>), PolicyError> {
        let name = &spec.plugin;
        let below = |key: &'static str, PolicyError { path, mut problem }| {
            let inspect = || format!("`podloom plugin inspect {name}` shows its settings");
            problem.hint.get_or_insert_with(inspect);
            let problem = problem.at(format_args!("plugin `{name}`"));
            PolicyError { path: at.clone().key(key).join(&path), problem }
        };
        let computed = spec.computed.clone().filter(|all| !all.is_empty()).map(Value::from);
        let mut settings = Value::from(spec.config.clone());
        if let Some(error) = prune(&mut settings, plugin) {
            return Err(below("config", error));
        }
        if let Some(error) = computed.clone().and_then(|mut all| prune(&mut all, plugin)) {
            return Err(below("computed", error));
        }
        let (schema, warning) = match SettingsSchema::of(plugin) {
            Ok(schema) => (Some(schema), None),
            Err(cause) => (None, Some(format!("plugin `{name}`: {cause}"))),
        };
        let config = settings.to_string();
        let validate = || plugin.validate(&config, CallBudget::Full);
        if let Some(error) = judge(&settings, computed.as_ref(), schema.as_ref(), validate) {
            return Err(below("config", error));
        }
        let schema = schema.filter(|_| computed.is_some());
        Ok((Self { config, rules, schema, checked: RwLock::default() }, warning))
    }

    /// `plugin` is absent if it did not load.
    pub fn for_subject<'p>(
        &'p self,
        plugin: Option<&CompiledPlugin>,
        variables: &Variables,
        budget: CallBudget,
        trace: &mut Vec<Evaluation<'p>>,
    ) -> Result<Option<Cow<'p, str>>, ExpressionError> {
        if !self
            .rules
            .when
            .as_ref()
            .map_or(Ok(true), |when| when.holds(variables, budget, trace))?
        {
            return Ok(None);
        }
        let Some(plugin) = plugin.filter(|_| self.rules.shape.is_object()) else {
            return Ok(Some(Cow::Borrowed(&self.config)));
        };
        let values =
            self.rules.computed.iter().map(|(_, placed)| placed.evaluate(variables, budget, trace));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        let key = serde_json::to_string(&values).unwrap_or_default();
        let remembered = self.checked.read().0.get(&key).cloned();
        let settings = match remembered {
            Some(settings) => settings,
            None => self.check_computed(plugin, key, values, budget)?,
        };
        let refused = |cause| ExpressionError::Failed(FaultKind::RefusedSetting.because(cause));
        settings.map(|text| Some(Cow::Owned(text))).map_err(refused)
    }

    fn check_computed(
        &self,
        plugin: &CompiledPlugin,
        key: String,
        values: Vec<Value>,
        budget: CallBudget,
    ) -> Result<Result<String, String>, ExpressionError> {
        if key.len() > MAX_SETTINGS_BYTES {
            let culprit = self.rules.blame(&Path::default());
            return Ok(Err(format!(
                "{culprit} gives more than {} KiB of settings",
                MAX_SETTINGS_BYTES >> 10
            )));
        }
        let config = serde_json::from_str(&self.config).unwrap_or_default();
        let mut settings =
            match self.rules.settings(config, values, &plugin.description.settings_schema) {
                Ok(settings) => settings,
                Err(path) => {
                    let culprit = self.rules.blame(&path);
                    return Ok(Err(format!(
                        "{culprit} gives nothing, and `config` has no `{path}` to fall back to"
                    )));
                }
            };
        let unknown = prune(&mut settings, plugin);
        let (text, mut failure) = (settings.to_string(), None);
        let validate = || {
            plugin.validate(&text, budget).inspect_err(|rejection| {
                if let Rejection::Failure(cause) = rejection {
                    failure = Some(cause.clone());
                }
            })
        };
        let error = unknown.or_else(|| judge(&settings, None, self.schema.as_ref(), validate));
        let refusal = |PolicyError { path, problem }| {
            let culprit = self.rules.blame(&path);
            let problem = if path.0.is_empty() { problem } else { problem.at(path) };
            format!("{culprit} gives a setting that it refuses: {problem}")
        };
        let result = error.map(refusal).map_or(Ok(text), Err);
        match failure {
            Some(Failure::Interrupted) => return Err(ExpressionError::Interrupted),
            // The failure may be a one-off, such as a time-out, so the result is not remembered.
            Some(_) => return Ok(result),
            None => {}
        }
        let (remembered, bytes) = &mut *self.checked.write();
        if *bytes > MAX_REMEMBERED_BYTES {
            (*remembered, *bytes) = Default::default();
        }
        *bytes += key.len() + result.as_ref().map_or_else(String::len, String::len) + 100;
        remembered.insert(key, result.clone());
        Ok(result)
    }
}
