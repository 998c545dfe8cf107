//! What the gate lets a write to a workload have.

use std::collections::BTreeSet;

use super::gate::Occasion;
use super::gates::Gates;
use super::hold_back::{halt_warnings, harm_of, holds_stranding, kept_warning, ways_out};
use crate::engine::assess::{AdmittedPods, Harm, Interruption, PodAdmission, Prospect};
use crate::engine::chain::Stop;
use crate::engine::write::{Decision, Edited, HeldEdits, Intent, Write, digest_of};
use crate::model::journal::EditError;
use crate::policy::Policy;
use crate::policy::status::Reason;
use crate::snapshot::ClusterSnapshot;
use crate::workload::{ObjectView, WorkloadKey};

#[derive(Debug)]
pub enum Undecided {
    Interrupted(Interruption),
    Malformed(EditError),
}

pub struct AdmittedWorkload<'p> {
    pub decision: Decision<'p>,
    pub warnings: Vec<String>,
    /// Why it is refused, if that is for no stop in the decision.
    pub refusal: Option<String>,
}

impl From<Interruption> for Undecided {
    fn from(interruption: Interruption) -> Self {
        Self::Interrupted(interruption)
    }
}

struct WorkloadAdmission<'p, 'a> {
    write: Write<'p, 'a>,
    gates: &'a Gates,
    snapshot: &'a ClusterSnapshot,
    key: WorkloadKey,
}

impl<'p> WorkloadAdmission<'p, '_> {
    fn decide(&self, also_held: &[&Policy]) -> Result<Decision<'p>, Undecided> {
        let held = |policy: &Policy| match self.gates.decide(policy, &self.key, Occasion::Deploy) {
            _ if also_held.iter().any(|other| other.name == policy.name) => {
                Some(HeldEdits::AllChanges)
            }
            Some(closed) if closed.reason == Reason::RolloutHalted => Some(HeldEdits::AllChanges),
            closed => closed.map(|_| HeldEdits::PolicysChanges),
        };
        let has_failed = self.write.old.is_some() && self.gates.has_failed(&self.key);
        let decision = Write { held: &held, has_failed, ..self.write.clone() }
            .decide()
            .map_err(Undecided::Malformed)?;
        decision.edited.iter().try_for_each(|edited| Interruption::check(&edited.outcome))?;
        Ok(decision)
    }

    /// What the write does to its Pods, against the edits that it had, or else against none.
    fn prospect(
        &self,
        decision: &Decision,
        against_earlier: bool,
    ) -> Result<Prospect, Interruption> {
        let (Write { policies, budget, .. }, snapshot) = (&self.write, self.snapshot);
        let admission = PodAdmission {
            policies,
            snapshot,
            workload: &decision.object,
            inherits: true,
            kept: &[],
            budget: *budget,
        };
        for Edited { base, outcome } in &decision.edited {
            let after = admission.admit(&base.with_view(outcome.after.clone())).made_by(outcome);
            let before = match against_earlier {
                true => admission.admit(&decision.with_stored_edits(base)),
                false => AdmittedPods::unedited(snapshot, base),
            };
            // A refusal that comes either way must hide no stranding.
            let prospect = match [&before, &after]
                .iter()
                .all(|pods| pods.stop().is_some_and(Stop::is_denial))
            {
                true => {
                    let [before, after] =
                        [decision.with_stored_edits(base), base.with_view(outcome.after.clone())]
                            .map(|template| AdmittedPods::unedited(snapshot, &template));
                    Prospect::of(&before, &after.made_by(outcome))?
                }
                false => Prospect::of(&before, &after)?,
            };
            if prospect != Prospect::Runs {
                return Ok(prospect);
            }
        }
        Ok(Prospect::Runs)
    }

    /// The first way to hold some of these policies back after which its Pods would run.
    fn without(
        &self,
        harm: &Harm,
        policies: &[&Policy],
    ) -> Result<Option<Decision<'p>>, Undecided> {
        for held in ways_out(harm, policies) {
            let decision = self.decide(&held)?;
            if decision.stop().is_none() && self.prospect(&decision, true)? == Prospect::Runs {
                return Ok(Some(decision));
            }
        }
        Ok(None)
    }

    fn admit(&self) -> Result<AdmittedWorkload<'p>, Undecided> {
        let (mut decision, mut refusal, mut stranding) = (self.decide(&[])?, None, None);
        if decision.stop().is_some() {
            return Ok(AdmittedWorkload { decision, warnings: Vec::new(), refusal });
        }
        let has_changed = |policy: &&Policy| {
            digest_of(&policy.name, &decision.edits)
                != digest_of(&policy.name, decision.stored.current())
        };
        let names =
            decision.edits.iter().chain(decision.stored.current()).map(|entry| &entry.policy);
        let names: BTreeSet<_> = names.filter(|_| self.write.old.is_some()).collect();
        let changed: Vec<_> = names
            .into_iter()
            .filter_map(|name| self.write.policies.named(name))
            .filter(has_changed)
            .collect();
        let is_deploy = matches!(self.write.intent, Intent::Admit);
        let prospect = match decision.edits == decision.stored.current() || self.write.old.is_none()
        {
            true => Prospect::Runs,
            false => self.prospect(&decision, true)?,
        };
        // The controller has checked the step, but perhaps without a policy or a node that this replica knows of.
        if let (Intent::Advance(policies), Prospect::Stranded(found)) =
            (&self.write.intent, &prospect)
            && policies.iter().all(|policy| holds_stranding(policy, self.snapshot))
        {
            refusal = Some(format!("after this step {}", found.text));
        }
        let mut harm = harm_of(prospect);
        if let Some(found) = harm.as_ref().filter(|_| is_deploy) {
            let all: Vec<_> = changed
                .into_iter()
                .filter(|policy| holds_stranding(policy, self.snapshot))
                .collect();
            let lenient: Vec<_> =
                all.iter().copied().filter(|policy| !policy.is_strict()).collect();
            // What a strict policy does to the edits of a later one cannot be held back, even to try.
            let is_binding = |harm: &Harm| {
                let cause = harm.policy.as_ref().and_then(|name| self.write.policies.named(name));
                cause.is_some_and(|policy| {
                    policy.is_strict() && holds_stranding(policy, self.snapshot)
                })
            };
            let is_running = self.write.old.is_some_and(|old| old["spec"]["replicas"] != 0);
            if let Some(spared) = self.without(found, &lenient)? {
                (decision, stranding) = (spared, harm.take());
            } else if is_running {
                // A strict policy may be against the edits that it would keep, too.
                let held = self.decide(&lenient)?;
                if held.stop().is_some_and(|stop| stop.is_denial() && stop.policy().is_strict()) {
                    return Ok(AdmittedWorkload { decision: held, warnings: Vec::new(), refusal });
                }
                let left = harm_of(self.prospect(&held, true)?).filter(is_binding);
                let has_strict = all.len() > lenient.len();
                let is_bound =
                    has_strict && (is_binding(found) || self.without(found, &all)?.is_some());
                refusal =
                    is_bound.then_some(found).or(left.as_ref()).map(|Harm { text, .. }| {
                        format!("a strict policy's edits cannot be left out, and with them {text}")
                    });
            }
        }
        let harm = if harm.is_some() { harm } else { harm_of(self.prospect(&decision, false)?) };
        let mut warnings = std::mem::take(&mut decision.warnings);
        for policy in &decision.held {
            let closed = self
                .gates
                .decide(policy, &self.key, Occasion::Deploy)
                .map(|closed| closed.why.to_owned());
            let why = closed.or(stranding.as_ref().map(|harm| format!("with them {}", harm.text)));
            warnings.push(kept_warning(policy, &why.unwrap_or_default()));
        }
        warnings.extend(harm.map(|harm| harm.text));
        for Edited { outcome, .. } in &decision.edited {
            warnings
                .extend(halt_warnings(self.gates, outcome).into_iter().chain(outcome.warnings()));
        }
        Ok(AdmittedWorkload { decision, warnings, refusal })
    }
}

/// The gate fills in the write's `held` and `has_failed`.
pub fn admit_workload<'p>(
    write: Write<'p, '_>,
    gates: &Gates,
    snapshot: &ClusterSnapshot,
) -> Result<AdmittedWorkload<'p>, Undecided> {
    let key = WorkloadKey::of(ObjectView::of(write.new), &write.context.namespace.name);
    WorkloadAdmission { write, gates, snapshot, key }.admit()
}
