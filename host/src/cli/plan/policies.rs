//! The policies that are installed, those that would be, and which of them a plan is for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::cli::console;
use crate::engine::assess::Plan;
use crate::plugin::{Catalog, PolicyKind};
use crate::policy::spec::{MutatorSpec, OnError};
use crate::policy::status::{PolicyStatus, pinned_reference};
use crate::policy::{self, Policy, PolicySet};
use crate::support::error::{Problem, Result};
use crate::support::text::{near_match, suggestion};
use crate::workload::ObjectView;

pub struct PlannedPolicies {
    /// Those in force before the change.
    pub installed: PolicySet,
    pub proposed: PolicySet,
    /// The names of those that the plan is for.
    pub given: Vec<String>,
    /// By name, for each of those once it has been [resumed](Self::resume).
    pub statuses: BTreeMap<String, PolicyStatus>,
}

/// With the plugin digests that its status pins. A plugin that is not at hand is skipped, which makes the
/// workloads that reach it unknown.
fn load_installed(document: &Value, catalog: &Catalog) -> Result<Policy> {
    let (view, pins) = (ObjectView::of(document), PolicyStatus::of(document).plugins);
    let mut resolve =
        |mutator: &MutatorSpec| Some(catalog.load(&pinned_reference(&pins, &mutator.plugin)));
    let (policy, errors) = policy::load(document, &mut resolve);
    let mut problems = errors
        .into_iter()
        .map(|error| error.into_problem().at(format_args!("installed policy `{}`", view.name())));
    let Some(mut policy) = policy else {
        let problem =
            problems.next().unwrap_or_else(|| Problem::input("an installed policy cannot be read"));
        return Err(problem.hint("correct that policy, or give a replacement with -p"));
    };
    if view.is_being_deleted() {
        return Ok(policy.retired());
    }
    console::warnings(&problems.map(|problem| problem.message).collect::<Vec<_>>());
    for mutator in policy.mutators.iter_mut().filter(|mutator| mutator.plugin.is_err()) {
        mutator.on_error = OnError::Skip;
    }
    Ok(policy)
}

impl PlannedPolicies {
    /// With no policy to plan and `needs_none`, the installed ones stay as they are.
    pub fn new(
        given: &PolicySet,
        undone: &[String],
        documents: &BTreeMap<String, Value>,
        needs_none: bool,
        catalog: &Catalog,
    ) -> Result<Self> {
        for name in undone {
            if given.named(name).is_some() {
                return Err(Problem::input(format!(
                    "policy `{name}` is given with both -p and --undo"
                ))
                .hint("give one of them"));
            } else if !documents.contains_key(name) {
                let hint =
                    suggestion(name, "installed policies", documents.keys().map(String::as_str));
                return Err(Problem::input(format!("no policy `{name}` is installed")).hint(hint));
            }
        }
        let mut installed = Vec::new();
        for (name, document) in documents {
            match load_installed(document, catalog) {
                Err(problem) if given.named(name).is_some() => {
                    console::warnings(&[problem.message])
                }
                loaded => installed.push(Arc::new(loaded?)),
            }
        }
        if given.all().is_empty() && undone.is_empty() {
            if !needs_none {
                return Self::of_installed(installed);
            }
            let (proposed, installed) =
                (PolicySet::new(installed.clone()), PolicySet::new(installed));
            return Ok(Self { installed, proposed, given: Vec::new(), statuses: BTreeMap::new() });
        }
        let before = PolicySet::new(installed.clone());
        let kept = installed.iter().filter(|old| given.named(&old.name).is_none());
        let kept = kept.map(|old| match undone.contains(&old.name) && !old.retiring {
            true => Policy::clone(old).retired().into(),
            false => old.clone(),
        });
        // A plan asks what enforcing the given policies would do, so their Audit mode is set aside.
        let enforced = given.of(PolicyKind::Pod).map(|policy| Arc::new(policy.clone().enforced()));
        Ok(Self {
            proposed: PolicySet::new(kept.chain(enforced)).reading_as(&before),
            given: given
                .of(PolicyKind::Pod)
                .map(|policy| &policy.name)
                .chain(undone)
                .cloned()
                .collect(),
            installed: before,
            statuses: BTreeMap::new(),
        })
    }

    /// Plans what the operator has yet to do for the installed policies. A workload with no running Pod is
    /// taken to be older than they are.
    fn of_installed(installed: Vec<Arc<Policy>>) -> Result<Self> {
        if installed.is_empty() {
            return Err(Problem::input("no SchedulingPolicy is installed")
                .hint("give the policy to plan with -p"));
        }
        let audits = installed.iter().filter(|policy| policy.audits());
        let warning = |policy: &Arc<Policy>| {
            format!(
                "policy `{}` is in Audit mode and changes nothing; give it with -p to see it enforced",
                policy.name
            )
        };
        console::warnings(&audits.map(warning).collect::<Vec<_>>());
        Ok(Self {
            given: installed.iter().map(|policy| policy.name.clone()).collect(),
            installed: PolicySet::default(),
            proposed: PolicySet::new(installed),
            statuses: BTreeMap::new(),
        })
    }

    /// Reads where the rollouts stand. A plan shows how they go on, so it sets pauses and halts aside and warns of them.
    pub fn resume(&mut self, documents: &BTreeMap<String, Value>) -> Vec<String> {
        let mut warnings = Vec::new();
        for policy in self.given.iter().filter_map(|name| self.proposed.named(name)) {
            let name = &policy.name;
            let status = documents.get(name).map(PolicyStatus::of).unwrap_or_default();
            let is_halted = status.is_halted() && status.revision == policy.revision;
            let state =
                is_halted.then_some("halted").or(policy.spec.rollout.paused.then_some("paused"));
            warnings.extend(state.filter(|_| policy.is_paced()).map(|state| {
                format!("the rollout of policy `{name}` is {state}; the plan shows what it does once it goes on")
            }));
            self.statuses.insert(name.clone(), status);
        }
        let resumed = self.proposed.all().iter().cloned().map(|mut policy| {
            if policy.spec.rollout.paused {
                Arc::make_mut(&mut policy).spec.rollout.paused = false;
            }
            policy
        });
        self.proposed = PolicySet::new(resumed).reading_as(&self.installed);
        warnings
    }

    /// For each policy that matches no workload, and each namespace that it seems to misspell.
    pub fn mismatches(&self, plan: &Plan, namespaces: &[&str]) -> Vec<String> {
        let mut warnings = Vec::new();
        for policy in self
            .given
            .iter()
            .filter_map(|name| self.proposed.named(name))
            .filter(|policy| !policy.retiring)
        {
            let name = &policy.name;
            let absent =
                policy.spec.r#match.namespaces.iter().filter(|one| {
                    !(one.contains(['*', '?']) || namespaces.contains(&one.as_str()))
                });
            let near =
                absent.filter_map(|one| Some((one, near_match(one, namespaces.iter().copied())?)));
            let typos: Vec<_> = near
                .map(|(one, near)| {
                    format!("there is no namespace `{one}` (did you mean `{near}`?)")
                })
                .collect();
            match (plan.matching.contains(name), plan.matching_excluded.contains(name)) {
                (true, _) => warnings.extend(typos.iter().map(|typo| format!("policy `{name}`: {typo}"))),
                (false, true) => warnings.push(format!("policy `{name}` matches no workload outside the namespaces that the operator leaves alone")),
                (false, false) if typos.is_empty() => warnings.push(format!("policy `{name}` matches no workload")),
                (false, false) => warnings.push(format!("policy `{name}` matches no workload: {}", typos.join(", and "))),
            }
        }
        warnings
    }
}
