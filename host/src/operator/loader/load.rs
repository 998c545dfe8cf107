//! Loads one version of one policy, and settles what serves if that fails.

use std::sync::Arc;

use serde_json::Value;

use super::fetch::{Availability, Plugins};
use crate::model::grant;
use crate::operator::metrics::Metrics;
use crate::operator::policies::PolicyLoad;
use crate::plugin::{Catalog, PolicyKind};
use crate::policy::lookups::LookupSource;
use crate::policy::spec::{Existing, MutatorSpec, Spec};
use crate::policy::status::{PluginStatus, PolicyStatus, Reason};
use crate::policy::{self, LookupHistory, Policy, PolicyError};
use crate::support::error::Problem;
use crate::workload::ObjectView;

/// All that one load of a policy goes by.
pub struct LoadInputs<'a> {
    pub catalog: &'a Catalog,
    pub kind: PolicyKind,
    pub document: &'a Value,
    pub status: &'a PolicyStatus,
    pub plugins: &'a Plugins,
    /// Absent while they are being listed.
    pub lookups: Option<LookupSource<'a>>,
    pub has_namespace: &'a dyn Fn(&str) -> bool,
}

/// What came of building a document with the plugins that are at hand.
struct Attempt {
    /// Absent when not even the outline can be read.
    policy: Option<Arc<Policy>>,
    lookup_history: LookupHistory,
    error: Option<PolicyError>,
    /// A plugin was refused for asking for more grants.
    held: bool,
}

impl PolicyLoad {
    /// What follows this load, now that the document, one of its plugins or a looked-up object has changed.
    pub fn next(self, inputs: &LoadInputs, metrics: &Metrics) -> Self {
        let LoadInputs { kind, document, status, plugins, lookups, .. } = *inputs;
        let name = document["metadata"]["name"].as_str().unwrap_or("");
        let generation = document["metadata"]["generation"].as_i64().unwrap_or(0);
        let mut load = Self { generation, not_ready: None, serves_last_good: false, ..self };
        if ObjectView::of(document).is_being_deleted() {
            let outline = policy::outline(document, &mut Vec::new()).ok();
            load.lookup_history = LookupHistory::default();
            load.policy = Some(Arc::new(retired(kind, name, outline)));
            return load;
        }
        let accepted =
            if load.last_good.is_some() { load.plugins.clone() } else { status.plugins.clone() };
        let Some(lookups) = lookups else {
            return Self { plugins: accepted, ..load }.fall_back(
                name,
                None,
                Reason::Loading,
                "its lookups are being listed",
            );
        };
        let attempt = Attempt::new(inputs, lookups, &accepted, &load.lookup_history);
        if attempt.error.is_some() {
            metrics.load_failure(name);
        }
        let not_ready = attempt.not_ready();
        let built = attempt.policy;
        load.plugins = if built.is_some() {
            statuses(plugins, &accepted, not_ready.is_some())
        } else {
            accepted
        };
        if let Some((reason, message)) = not_ready {
            return load.fall_back(name, built, reason, &message);
        }
        let revision = built.as_ref().map(|policy| &policy.revision);
        tracing::info!(policy = name, revision, "loaded a policy");
        for warning in built.iter().flat_map(|policy| &policy.warnings) {
            tracing::warn!(policy = name, "{warning}");
        }
        let lookup_history = attempt.lookup_history;
        let load = Self { policy: built.clone(), last_good: built, lookup_history, ..load };
        if let Some(cause) = load.lookup_history.trouble() {
            tracing::warn!(policy = name, cause, "a policy is not ready");
        }
        load.with_lookup_trouble()
    }

    fn fall_back(
        self,
        name: &str,
        built: Option<Arc<Policy>>,
        reason: Reason,
        message: &str,
    ) -> Self {
        let consequence = match (&self.last_good, &built) {
            (Some(_), _) => "the last good version still serves",
            (None, Some(_)) => "what the policy matches follows the mutator's onError",
            (None, None) => "the policy matches nothing",
        };
        match reason {
            Reason::Loading => {
                tracing::debug!(policy = name, cause = message, "waiting for a plugin")
            }
            _ => tracing::warn!(
                policy = name,
                %reason,
                cause = message,
                consequence,
                "cannot load a policy"
            ),
        }
        Self {
            policy: self.last_good.clone().or(built),
            serves_last_good: self.last_good.is_some(),
            not_ready: Some((reason, format!("{message} ({consequence})"))),
            ..self
        }
    }
}

impl Attempt {
    fn new(
        inputs: &LoadInputs,
        lookups: LookupSource,
        accepted: &[PluginStatus],
        history: &LookupHistory,
    ) -> Self {
        let LoadInputs { catalog, document, plugins, has_namespace, .. } = *inputs;
        let mut held = false;
        let mut resolve = |mutator: &MutatorSpec| match plugins.get(&mutator.plugin)? {
            Availability::Ready { plugin, .. } => {
                let widening = widening(catalog, mutator, &plugin.description.grants, accepted);
                held |= widening.is_some();
                Some(widening.map_or_else(|| Ok(plugin.clone()), Err))
            }
            Availability::Failed(problem) => Some(Err(problem.clone())),
            Availability::Fetching | Availability::Unpinned => None,
        };
        let (policy, errors) = policy::load(document, &mut resolve);
        let (policy, history) =
            policy.map(|policy| history.read(policy, lookups, has_namespace)).unzip();
        Self {
            policy: policy.map(Arc::new),
            lookup_history: history.unwrap_or_default(),
            error: errors.into_iter().next(),
            held,
        }
    }

    /// The reason and the message, unless the policy is whole.
    fn not_ready(&self) -> Option<(Reason, String)> {
        if let Some(error) = &self.error {
            let reason = match error.path.key_at(3) {
                _ if self.held => Reason::GrantsWidened,
                Some("plugin") => Reason::PluginFailed,
                _ => Reason::Invalid,
            };
            return Some((reason, error.clone().into_problem().to_string()));
        }
        if let Some((name, why)) = self.policy.as_ref()?.lookups.unreadable() {
            return Some((Reason::LookupFailed, format!("lookup `{name}` cannot be read: {why}")));
        }
        let missing =
            self.policy.as_ref()?.mutators.iter().find(|mutator| mutator.plugin.is_err())?;
        Some((Reason::Loading, format!("plugin `{}` is being pulled or compiled", missing.name)))
    }
}

/// The plugins as the status lists them. While there is trouble, each stays as it was accepted.
fn statuses(plugins: &Plugins, accepted: &[PluginStatus], is_unready: bool) -> Vec<PluginStatus> {
    let describe = |(reference, availability): (&String, &Availability)| {
        let earlier = accepted.iter().find(|status| status.plugin == *reference).cloned();
        let Availability::Ready { plugin, digest } = availability else { return earlier };
        let current = PluginStatus {
            plugin: reference.clone(),
            version: plugin.description.version.clone(),
            digest: digest.clone(),
            grants: plugin.description.grants.clone(),
        };
        earlier.filter(|_| is_unready).or(Some(current))
    };
    plugins.iter().filter_map(describe).collect()
}

/// The refusal of a replacement that asks for grants which neither its forerunner had nor the
/// policy lists.
fn widening(
    catalog: &Catalog,
    mutator: &MutatorSpec,
    declared: &[String],
    accepted: &[PluginStatus],
) -> Option<Problem> {
    // Bundled plugins change only with podloom itself.
    if catalog.is_bundled(&mutator.plugin) {
        return None;
    }
    let before = &accepted.iter().find(|earlier| earlier.plugin == mutator.plugin)?.grants;
    let listed = mutator.grants.as_deref().unwrap_or_default();
    let more: Vec<_> = declared
        .iter()
        .filter(|wanted| !grant::covers(before, wanted) && !grant::covers(listed, wanted))
        .cloned()
        .collect();
    (!more.is_empty()).then(|| {
        Problem::input(format!(
            "the new `{}` is held: it also asks for {}",
            mutator.plugin,
            more.join(", ")
        ))
        .hint(format!("to accept it, set the mutator's `grants` to [{}]", declared.join(", ")))
    })
}

/// Undo needs no plugin, so it works even for a policy that no longer loads.
fn retired(policy_kind: PolicyKind, name: &str, outline: Option<Policy>) -> Policy {
    let mut outline = outline.unwrap_or_else(|| {
        let mut spec = Spec::default();
        spec.rollout.existing = Existing::Paced;
        Policy::outlined(name, policy_kind, spec)
    });
    outline.spec.mutators.clear();
    policy::build(outline, &mut |_| None, &mut Vec::new()).retired()
}
