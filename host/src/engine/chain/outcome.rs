//! What a chain did, step by step.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::model::edit::{Change, Edit};
use crate::model::journal::{EditError, Entries, Journal};
use crate::plugin::sandbox::{CompiledPlugin, Failure};
use crate::policy::spec::OnError;
use crate::policy::{Evaluation, ExpressionError, LoadedMutator, Mismatch, Policy};
use crate::support::error::Problem;
use crate::support::text::clip;

/// One call of one mutator.
pub struct PluginCall<'p> {
    pub policy: &'p Policy,
    pub plugin: &'p str,
    pub entries: Entries,
    pub failure: Option<Failure>,
    pub elapsed: Duration,
}

/// Why a chain did not finish. None of its edits then count.
#[derive(Clone)]
pub enum Stop<'p> {
    Plugin { policy: &'p Policy, plugin: &'p str, failure: Failure },
    Undecidable(&'p Policy),
}

#[derive(Default)]
pub struct Outcome<'p> {
    /// The view with the edits of all policies that enforce.
    pub after: Value,
    pub steps: Vec<PluginCall<'p>>,
    pub matched: Vec<&'p Policy>,
    pub passed_over: Vec<(&'p Policy, Mismatch<'p>)>,
    pub evaluations: Vec<Evaluation<'p>>,
    pub stop: Option<Stop<'p>>,
}

impl<'p> PluginCall<'p> {
    /// Stands for an earlier call, whose edits are made again without the plugin.
    pub fn replayed(policy: &'p Policy, plugin: &'p str) -> Self {
        Self { policy, plugin, entries: Entries::default(), failure: None, elapsed: Duration::ZERO }
    }

    /// A call that failed before the plugin could run.
    pub fn failed(policy: &'p Policy, plugin: &'p str, failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::replayed(policy, plugin) }
    }

    /// For a policy whose `match` or `exclude` expression failed. That counts as a failure of its strictest
    /// mutator, whose `onError` is returned too. `denyNodeName` counts as a mutator with `onError: Fail`.
    pub fn undecided(policy: &'p Policy, error: ExpressionError) -> (Self, OnError) {
        let strictest =
            policy.mutators.iter().min_by_key(|mutator| mutator.on_error == OnError::Skip);
        let strictest = strictest
            .filter(|mutator| mutator.on_error == OnError::Fail || !policy.spec.deny_node_name);
        let (plugin, on_error) = strictest
            .map_or(("denyNodeName", OnError::Fail), |mutator| (&mutator.name, mutator.on_error));
        (Self::failed(policy, plugin, failure_of(error)), on_error)
    }

    pub fn author(&self) -> String {
        format!("policy `{}`, plugin `{}`", self.policy.name, self.plugin)
    }

    /// The `outcome` label in metrics.
    pub fn label(&self) -> &'static str {
        match (&self.failure, self.entries.edits.is_empty(), self.policy.audits()) {
            (Some(Failure::Denied(_)), _, true) => "would_deny",
            (Some(failure), ..) => failure.label(),
            (None, true, _) => "unchanged",
            (None, false, true) => "would_change",
            (None, false, false) => "changed",
        }
    }

    /// What the user should be told although the workload went through.
    fn warnings(&self) -> impl Iterator<Item = String> {
        let Self { policy: Policy { name, .. }, plugin, .. } = self;
        let audit = if self.policy.audits() { " (audit)" } else { "" };
        let given = self
            .entries
            .warnings
            .iter()
            .map(move |text| format!("{}{audit}: {text}", self.author()));
        let failure =
            self.failure.iter().map(move |failure| match (failure, self.policy.audits()) {
                (Failure::Denied(why), _) => {
                    format!("{} (audit) would deny it: {why}", self.author())
                }
                (_, true) => format!("policy `{name}` (audit): plugin `{plugin}` {failure}"),
                (_, false) => {
                    format!("policy `{name}`: plugin `{plugin}` is skipped: it {failure}")
                }
            });
        let audited = self.entries.edits.iter().filter(|_| self.policy.audits());
        given.chain(failure).chain(
            audited.map(|edit| format!("{} (audit) would {}", self.author(), describe(edit))),
        )
    }
}

pub fn failure_of(error: ExpressionError) -> Failure {
    match error {
        ExpressionError::Failed(fault) => {
            Failure::Expression { cause: fault.cause, hint: fault.kind.hint() }
        }
        ExpressionError::UnknownNamespace => Failure::Expression {
            cause: "the namespace is not known".to_owned(),
            hint: "give the Namespace object with --context",
        },
        ExpressionError::Interrupted => Failure::Interrupted,
    }
}

/// An edit as a phrase, such as `set spec.runtimeClassName to "gvisor"`.
fn describe(Edit { path, change, .. }: &Edit) -> String {
    let show = |value: &Value| clip(&value.to_string(), 160).into_owned();
    match change {
        Change::Set { new: Some(new), .. } => format!("set {path} to {}", show(new)),
        Change::Set { new: None, .. } => format!("remove {path}"),
        Change::Add(entry) => format!("add {} to {path}", show(entry)),
        Change::Remove { entry, .. } => format!("remove {} from {path}", show(entry)),
    }
}

impl Stop<'_> {
    pub fn policy(&self) -> &Policy {
        let (Self::Plugin { policy, .. } | Self::Undecidable(policy)) = self;
        policy
    }

    pub fn is_interruption(&self) -> bool {
        matches!(self, Self::Plugin { failure: Failure::Interrupted, .. })
    }

    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Plugin { failure: Failure::Denied(_), .. })
    }

    pub fn problem(&self) -> Problem {
        match self {
            Self::Undecidable(policy) => Problem::input(format!(
                "policy `{}` {}, which are not known here",
                policy.name,
                match policy.rules.all().any(|expression| expression.reads_namespace()) {
                    true => "reads the namespace's labels or annotations",
                    false => "selects by namespace labels",
                }
            ))
            .hint("put the Namespace object in the input, or in a file given with --context"),
            Self::Plugin {
                failure: failure @ Failure::Edit(EditError::Malformed { .. }, _),
                ..
            } => Problem::input(failure.to_string()).hint(failure.next_step()),
            Self::Plugin { policy, plugin, failure } => {
                Problem::refusal(format!("policy `{}`: plugin `{plugin}` {failure}", policy.name))
                    .hint(failure.next_step())
            }
        }
    }
}

impl<'p> Outcome<'p> {
    /// Whether this is the step whose failure ended the chain.
    pub fn stopped_at(&self, step: &PluginCall) -> bool {
        self.stop.is_some() && self.steps.last().is_some_and(|last| std::ptr::eq(last, step))
    }

    /// The steps whose edits are in `after`.
    pub fn enforced(&self) -> impl Iterator<Item = &PluginCall<'p>> {
        self.steps.iter().filter(|step| !step.policy.audits())
    }

    /// The policies that were tried, in their order, whether or not they matched.
    pub fn considered(&self) -> Vec<&'p Policy> {
        let passed_over = self.passed_over.iter().map(|(policy, _)| *policy);
        let mut all: Vec<_> = self.matched.iter().copied().chain(passed_over).collect();
        all.sort_by_key(|policy| (policy.spec.order, &policy.name));
        all
    }

    /// This outcome, followed by one that started from its edits.
    pub fn then(mut self, next: Self) -> Self {
        let ran_again =
            |policy: &Policy| next.matched.iter().any(|other| other.name == policy.name);
        self.steps.retain(|step| !ran_again(step.policy));
        self.matched.retain(|policy| !ran_again(policy));
        self.steps.extend(next.steps);
        self.matched.extend(next.matched);
        self.passed_over.extend(next.passed_over);
        self.evaluations.extend(next.evaluations);
        Self { after: next.after, stop: next.stop, ..self }
    }

    pub fn edit_count(&self) -> usize {
        self.enforced().map(|step| step.entries.edits.len()).sum()
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.steps.iter().flat_map(PluginCall::warnings)
    }
}

/// Calls one mutator on a draft, whose edits then count whole or not at all.
pub fn call<'p, Draft>(
    (policy, mutator): (&'p Policy, &'p LoadedMutator),
    draft: &mut Draft,
    journal: fn(&mut Draft) -> &mut Journal,
    mutate: impl FnOnce(&CompiledPlugin, &mut Draft) -> Result<(), Failure>,
) -> PluginCall<'p> {
    let started = Instant::now();
    let result = match &mutator.plugin {
        Ok(plugin) => mutate(plugin, draft),
        Err(cause) => Err(Failure::NotLoaded(cause.clone())),
    };
    if result.is_err() {
        journal(draft).roll_back();
    }
    let (entries, elapsed) = (journal(draft).commit(), started.elapsed());
    PluginCall { policy, plugin: &mutator.name, entries, failure: result.err(), elapsed }
}
