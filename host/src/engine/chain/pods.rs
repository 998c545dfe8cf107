//! Runs policies over a pod template.

use std::sync::Arc;

use serde_json::Value;

use super::outcome::{Outcome, PluginCall, Stop, call, failure_of};
use super::strict;
use crate::model::edit::{Change, Edit, Path};
use crate::model::pod::{NODE_TERMS, PodContext, PodDraft};
use crate::model::read::Read;
use crate::model::types::Requirement;
use crate::plugin::sandbox::{CallBudget, CompiledPlugin, Failure};
use crate::policy::spec::OnError;
use crate::policy::{ExpressionError, Mismatch, Policy, PolicySet, Variables};
use crate::workload::Template;

/// One pod template on its way through policies.
pub struct Chain<'p, 't> {
    template: &'t Template,
    draft: PodDraft,
    budget: CallBudget,
    outcome: Outcome<'p>,
    /// Each strict policy that has had its turn, with the view as it left it.
    strict: Vec<(&'p Policy, Value)>,
    on_denial: OnDenial,
}

#[derive(Clone, Copy, PartialEq)]
enum OnDenial {
    Stop,
    /// So that a fault which the template had already hides no new one.
    GoOn,
}

/// Runs the policies over a template, in the order given.
pub fn evaluate<'p>(
    policies: impl IntoIterator<Item = &'p Policy>,
    template: &Template,
    budget: CallBudget,
) -> Outcome<'p> {
    let mut chain = Chain::new(template, budget);
    policies.into_iter().for_each(|policy| chain.run(policy));
    let turns = std::mem::take(&mut chain.strict);
    for (policy, left) in &turns {
        chain.judge_by(policy, left, turns.iter().map(|(other, _)| *other));
    }
    chain.finish()
}

/// Runs the policies of a set for which `runs` is true. The set's index skips most of those that cannot match, so
/// the outcome's `passed_over` is incomplete.
pub fn evaluate_matching<'p>(
    policies: &'p PolicySet,
    runs: impl Fn(&Policy) -> bool,
    template: &Template,
    budget: CallBudget,
) -> Outcome<'p> {
    let (mut chain, mut last) = (Chain::new(template, budget), None);
    while let Some(id) = policies.next_among(last, &[], &template.context, chain.view()) {
        if runs(policies.at(id)) {
            chain.run(policies.at(id));
        }
        last = Some(id);
    }
    chain.judge(policies, &template.view);
    chain.finish()
}

/// The policy's refusal of `after`, or its edits to it, as far as it does not do the same to `before`.
pub fn objection<'p>(
    policy: &'p Policy,
    before: &Template,
    after: &Template,
    budget: CallBudget,
) -> Option<Outcome<'p>> {
    let run = |template| {
        let mut chain = Chain { on_denial: OnDenial::GoOn, ..Chain::new(template, budget) };
        chain.run(policy);
        chain.finish()
    };
    strict::new_in(run(after), || run(before))
}

impl<'p, 't> Chain<'p, 't> {
    pub fn new(template: &'t Template, budget: CallBudget) -> Self {
        let draft = PodDraft::new(template.view.clone(), template.context.clone());
        Self {
            template,
            draft,
            budget,
            outcome: Outcome::default(),
            strict: Vec::new(),
            on_denial: OnDenial::Stop,
        }
    }

    pub fn steps(&self) -> &[PluginCall<'p>] {
        &self.outcome.steps
    }

    /// Runs a policy if it matches, and if nothing has stopped the chain.
    pub fn run(&mut self, policy: &'p Policy) {
        if self.outcome.stop.as_ref().is_some_and(|stop| !stop.is_interruption()) {
            return;
        }
        let (context, document) = (self.context_for(policy), self.draft.journal.document());
        let field_rules = self.template.field_rules(&policy.name);
        let matched = match field_rules {
            Some(_) => {
                let variables = Variables::new(document, Some(&context), &*policy.lookups);
                policy.matches(
                    &context.workload.kind,
                    &variables,
                    self.budget,
                    &mut self.outcome.evaluations,
                )
            }
            None => Err(Mismatch::NotDeclared),
        };
        match matched {
            // After an interruption no plugin runs, but the caller that retries needs to know which policies match.
            _ if self.outcome.stop.is_some() => {
                self.outcome.matched.extend(matched.ok().map(|()| policy))
            }
            Err(Mismatch::Undecidable) => self.outcome.stop = Some(Stop::Undecidable(policy)),
            Err(Mismatch::Failed(error)) => {
                let (step, on_error) = PluginCall::undecided(policy, error);
                self.outcome.matched.push(policy);
                let stop = record(step, on_error, &mut self.outcome);
                self.outcome.stop = stop.filter(|stop| stop.is_interruption() || !policy.audits());
            }
            Err(why) => self.outcome.passed_over.push((policy, why)),
            Ok(()) if policy.audits() => {
                let mut scratch = PodDraft::new(Arc::new(document.clone()), context);
                scratch.journal.obey(field_rules.unwrap_or_default());
                let stop = run_mutators(
                    policy,
                    &mut scratch,
                    self.budget,
                    self.on_denial,
                    &mut self.outcome,
                );
                self.outcome.stop = stop.filter(Stop::is_interruption);
            }
            Ok(()) => {
                self.draft.context = context;
                self.draft.journal.obey(field_rules.unwrap_or_default());
                self.outcome.stop = run_mutators(
                    policy,
                    &mut self.draft,
                    self.budget,
                    self.on_denial,
                    &mut self.outcome,
                )
            }
        }
        self.end_turn(policy);
    }

    /// A strict policy [judges](Self::judge) only what comes after its turn, even one in which its earlier edits
    /// stood in for it.
    pub fn end_turn(&mut self, policy: &'p Policy) {
        if policy.is_strict() {
            self.strict.push((policy, self.view().clone()));
        }
    }

    /// Gives the strict policies the last word. Each judges what has changed since its turn, or since `before` if it
    /// has had none.
    pub fn judge(&mut self, policies: &'p PolicySet, before: &Value) {
        let (turns, mut last) = (std::mem::take(&mut self.strict), None);
        while policies.has_strict()
            && let Some(id) = policies.next_among(last, &[], &self.template.context, self.view())
        {
            let policy = policies.at(id);
            if policy.is_strict() {
                let turn = turns.iter().rfind(|(other, _)| other.name == policy.name);
                let all = policies.all().iter().map(|other| &**other);
                self.judge_by(policy, turn.map_or(before, |(_, left)| left), all);
            }
            last = Some(id);
        }
    }

    fn judge_by(
        &mut self,
        policy: &'p Policy,
        before: &Value,
        all: impl Iterator<Item = &'p Policy>,
    ) {
        // A policy on Pods has its say when they are made.
        let is_pod = self.template.context.workload.is_pod;
        let has_say = |policy: &Policy| policy.is_strict() && (policy.edits_templates() || is_pod);
        if self.outcome.stop.is_some() || before == self.view() || !has_say(policy) {
            return;
        }
        let [before, after] =
            [before, self.view()].map(|view| self.template.with_view(view.clone()));
        let Some(found) = objection(policy, &before, &after, self.budget) else { return };
        // What one strict policy would take out again is forbidden, whichever comes later.
        let amended = self.template.with_view(found.after.clone());
        let others = all.filter(|other| other.name != policy.name && has_say(other));
        let replies: Vec<_> =
            others.filter_map(|other| objection(other, &after, &amended, self.budget)).collect();
        let is_forbidden = |edit: &Edit| replies.iter().any(|reply| strict::takes_out(reply, edit));
        if !self.outcome.matched.iter().any(|ran| ran.name == policy.name) {
            self.outcome.matched.push(policy);
        }
        for mut step in found.steps {
            step.entries
                .edits
                .retain(|edit| !(self.is_overruled(policy, edit) || is_forbidden(edit)));
            for Edit { path, change, reason } in std::mem::take(&mut step.entries.edits) {
                let made = self.replay(&path, &change).into_iter();
                step.entries.edits.extend(made.map(|(path, change)| Edit {
                    path,
                    change,
                    reason: reason.clone(),
                }));
            }
            if found.stop.is_some() || !step.entries.edits.is_empty() {
                self.outcome.steps.push(step);
            }
        }
        let interruption =
            replies.into_iter().filter_map(|reply| reply.stop).find(Stop::is_interruption);
        self.outcome.stop = found.stop.or(interruption);
    }

    /// Of two strict policies that set one field, the later one wins, as it does among the others.
    fn is_overruled(&self, policy: &Policy, edit: &Edit) -> bool {
        let sets_it =
            |step: &&PluginCall| step.entries.edits.iter().any(|other| other.path == edit.path);
        let last = self.outcome.enforced().filter(sets_it).last().map(|step| step.policy);
        matches!(edit.change, Change::Set { new: Some(_), .. })
            && last.is_some_and(|other| {
                other.is_strict()
                    && (other.spec.order, &other.name) > (policy.spec.order, &policy.name)
            })
    }

    /// [Replays](Self::replay) an edit as a step of its plugin's.
    pub fn repeat(&mut self, policy: &'p Policy, plugin: &'p str, path: &Path, change: &Change) {
        if self.outcome.stop.is_some() {
            return;
        }
        let made = self.replay(path, change).into_iter();
        let edits = made.map(|(path, change)| Edit { path, change, reason: String::new() });
        let steps = &mut self.outcome.steps;
        if !steps
            .last()
            .is_some_and(|last| last.policy.name == policy.name && last.plugin == plugin)
        {
            steps.push(PluginCall::replayed(policy, plugin));
        }
        steps.last_mut().expect("there is one now").entries.edits.extend(edits);
    }

    /// Takes over the steps and the stop of another run, unless this chain has stopped already.
    pub fn stop_as(&mut self, other: Outcome<'p>) {
        if self.outcome.stop.is_none() {
            self.outcome.matched.extend(other.matched);
            self.outcome.steps.extend(other.steps);
            self.outcome.stop = other.stop;
        }
    }

    fn context_for(&self, policy: &Policy) -> Arc<PodContext> {
        let (mut context, kind) = (self.template.context.clone(), policy.kind_of(self.template));
        if kind != context.workload.kind {
            Arc::make_mut(&mut context).workload.kind = kind.to_owned();
        }
        if let Some(given) = self.template.earlier.as_ref().and_then(|all| all.of(&policy.name)) {
            Arc::make_mut(&mut context).given_amounts = Some(given.clone());
        }
        match (&self.template.ledger, &policy.fact_rules) {
            (Some(ledger), Some(rules)) => {
                ledger.context_for(&policy.name, rules, &self.template.path, context)
            }
            _ => context,
        }
    }

    /// Adds the steps of a separate run to this chain's outcome, without making their edits.
    pub fn count(&mut self, run: Outcome<'p>) {
        self.outcome.matched.extend(run.matched);
        self.outcome.steps.extend(run.steps);
        self.outcome.stop = run.stop;
    }

    pub fn view(&self) -> &Value {
        self.draft.journal.document()
    }

    /// Makes an edit again that a policy made before, without asking the policy. Returns the changes
    /// that this came to, since what it meets may differ now.
    pub fn replay(&mut self, path: &Path, change: &Change) -> Vec<(Path, Change)> {
        if path.0.starts_with(&Path::of(&NODE_TERMS).0) {
            if let Change::Add(added) = change {
                // Added as it was, a term would be ORed with those that other policies have made since.
                let rules = added["matchExpressions"]
                    .as_array()
                    .map_or(std::slice::from_ref(added), Vec::as_slice);
                for rule in rules.iter().flat_map(Requirement::read) {
                    let _ = self.draft.and_into_terms(&rule, "");
                }
            } else {
                // Set as they were, the terms would lose the rules that other policies have added since.
                let _ = self.draft.repeat_node_rule_removal(change.old(), change.written());
            }
            return self
                .draft
                .journal
                .commit()
                .edits
                .into_iter()
                .map(|edit| (edit.path, edit.change))
                .collect();
        }
        let journal = &mut self.draft.journal;
        let change = match (change, path.get(journal.document())) {
            _ if change.stands(path, journal.document()) => None,
            // It only filled a gap, and there is none now.
            (Change::Set { old: None, .. }, Some(_)) => None,
            (Change::Set { new, .. }, old) => {
                Some(Change::Set { old: old.cloned(), new: new.clone() })
            }
            (other, _) => Some(other.clone()),
        };
        change
            .filter(|change| journal.replay(path, change))
            .map(|change| (path.clone(), change))
            .into_iter()
            .collect()
    }

    pub fn finish(self) -> Outcome<'p> {
        Outcome { after: self.draft.journal.into_document(), ..self.outcome }
    }
}

/// Adds a step, and says whether the chain must stop at it.
fn record<'p>(
    step: PluginCall<'p>,
    on_error: OnError,
    outcome: &mut Outcome<'p>,
) -> Option<Stop<'p>> {
    let is_fatal = |failure: &Failure| {
        on_error == OnError::Fail || matches!(failure, Failure::Denied(_) | Failure::Interrupted)
    };
    let stop = step.failure.clone().filter(is_fatal).map(|failure| Stop::Plugin {
        policy: step.policy,
        plugin: step.plugin,
        failure,
    });
    outcome.steps.push(step);
    stop
}

fn run_mutators<'p>(
    policy: &'p Policy,
    draft: &mut PodDraft,
    budget: CallBudget,
    on_denial: OnDenial,
    outcome: &mut Outcome<'p>,
) -> Option<Stop<'p>> {
    outcome.matched.push(policy);
    let stops = |stop: &Stop| on_denial == OnDenial::Stop || !stop.is_denial();
    let node = &draft.journal.document()["spec"]["nodeName"];
    if policy.spec.deny_node_name && node.as_str().is_some_and(|name| !name.is_empty()) {
        let failure =
            Failure::Denied(format!("it sets nodeName {node}, which bypasses the scheduler"));
        let stop =
            record(PluginCall::failed(policy, "denyNodeName", failure), OnError::Fail, outcome);
        if stop.as_ref().is_some_and(stops) {
            return stop;
        }
    }
    policy.mutators.iter().find_map(|mutator| {
        let variables =
            Variables::new(draft.journal.document(), Some(&draft.context), &*policy.lookups);
        let step =
            match mutator.settings_for(&variables, budget, &mut outcome.evaluations).transpose()? {
                Ok(settings) => {
                    let mutate = |plugin: &CompiledPlugin, draft: &mut PodDraft| {
                        plugin.mutate_pod(draft, &settings, &mutator.grants, budget)
                    };
                    call((policy, mutator), draft, |draft| &mut draft.journal, mutate)
                }
                Err(ExpressionError::UnknownNamespace) => return Some(Stop::Undecidable(policy)),
                Err(error) => PluginCall::failed(policy, &mutator.name, failure_of(error)),
            };
        record(step, mutator.on_error, outcome).filter(stops)
    })
}

/// Whether a second run over the result would change nothing.
pub fn settles<'p>(
    policies: impl IntoIterator<Item = &'p Policy>,
    template: &Template,
    after: &Value,
) -> bool {
    let again = evaluate(policies, &template.with_view(after.clone()), CallBudget::Full);
    again.stop.is_none() && again.after == *after
}
