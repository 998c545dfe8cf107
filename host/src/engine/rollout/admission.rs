//! What the gate lets a deploy or a new Pod have.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::gate::{Occasion, minds_stranding};
use super::gates::Gates;
use super::pod_sync::lasting_edits;
use crate::engine::assess::{AdmittedPods, Harm, Interruption, PodAdmission, Prospect};
use crate::engine::chain::{Outcome, Stop};
use crate::engine::write::{
    Decision, Edited, HeldEdits, Intent, KeptEdits, PodWrite, RecordedEdit, Write, digest_of,
};
use crate::model::journal::EditError;
use crate::policy::status::Reason;
use crate::policy::{Policy, Variables, labels_of};
use crate::snapshot::ClusterSnapshot;
use crate::workload::{ObjectView, Template, WorkloadKey};

/// While a status lags behind its policy, a workload younger than this is taken for a new one.
const NEW_FOR: Duration = Duration::from_secs(10);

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

pub struct AdmittedPod<'p> {
    pub outcome: Outcome<'p>,
    pub warnings: Vec<String>,
}

/// The workload that a Pod is made for.
#[derive(Clone, PartialEq)]
pub struct PodWorkload {
    pub key: WorkloadKey,
    /// Absent for one that the controller knows only by its Pods.
    created: Option<Timestamp>,
    is_recent: bool,
}

impl PodWorkload {
    pub fn new(key: WorkloadKey, created: Option<Timestamp>, now: Timestamp) -> Self {
        let is_recent = created.is_some_and(|created| created > now - NEW_FOR);
        Self { key, created, is_recent }
    }
}

impl From<Interruption> for Undecided {
    fn from(interruption: Interruption) -> Self {
        Self::Interrupted(interruption)
    }
}

fn harm_of(prospect: Prospect) -> Option<Harm> {
    match prospect {
        Prospect::Runs => None,
        Prospect::Stranded(harm) | Prospect::Refused(harm) => Some(harm),
    }
}

/// Whether edits that leave a pod no node are held back. cluster-autoscaler may have a group with no node yet.
fn holds_stranding(policy: &Policy, snapshot: &ClusterSnapshot) -> bool {
    minds_stranding(policy) && snapshot.usage.autoscaler.is_none()
}

fn kept_warning(policy: &Policy, why: &str) -> String {
    let name = &policy.name;
    format!(
        "this keeps the edits that it had from policy `{name}`, and gets no others: {why}; see `podloom status {name}`"
    )
}

/// Something new has no earlier edits to keep.
fn halt_warnings(gates: &Gates, outcome: &Outcome) -> Vec<String> {
    let has_edited = |policy: &&&Policy| {
        outcome
            .enforced()
            .any(|step| step.policy.name == policy.name && !step.entries.edits.is_empty())
    };
    let halted = outcome.matched.iter().filter(|policy| gates.is_halted(policy)).filter(has_edited);
    let warn = |Policy { name, .. }: &Policy| {
        format!(
            "this takes the edits of policy `{name}`, whose rollout is halted; see `podloom status {name}`"
        )
    };
    halted.copied().map(warn).collect()
}

/// The sets of policies to hold back in turn, the smallest first: the one to blame, each other one, and then all.
fn ways_out<'p>(harm: &Harm, all: &[&'p Policy]) -> Vec<Vec<&'p Policy>> {
    let mut ways: Vec<_> = all.iter().map(|policy| vec![*policy]).collect();
    ways.sort_by_key(|way| Some(&way[0].name) != harm.policy.as_ref());
    ways.extend((all.len() > 1).then(|| all.to_vec()));
    ways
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

    /// The write with these policies held back, if a strict policy denies the edits that it would then keep.
    fn denied_without(&self, policies: &[&Policy]) -> Result<Option<Decision<'p>>, Undecided> {
        let decision = self.decide(policies)?;
        let is_denied =
            decision.stop().is_some_and(|stop| stop.is_denial() && stop.policy().is_strict());
        Ok(is_denied.then_some(decision))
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
            let is_binding_cause = |policy: &&Policy| {
                policy.is_strict() && found.policy.as_ref() == Some(&policy.name)
            };
            let is_running = self.write.old.is_some_and(|old| old["spec"]["replicas"] != 0);
            if let Some(spared) = self.without(found, &lenient)? {
                (decision, stranding) = (spared, harm.take());
            } else if let Some(denied) = self.denied_without(&lenient)?.filter(|_| is_running) {
                return Ok(AdmittedWorkload { decision: denied, warnings: Vec::new(), refusal });
            } else if is_running
                && all.len() > lenient.len()
                && (all.iter().any(is_binding_cause) || self.without(found, &all)?.is_some())
            {
                refusal = Some(format!(
                    "a strict policy's edits cannot be left out, and with them {}",
                    found.text
                ));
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

/// One policy's part in the Pods that a workload has had so far.
struct PodHistory<'p> {
    kept: KeptEdits<'p>,
    /// Whether the policy would give those Pods the same now.
    is_in_line: bool,
    closed: Option<&'p str>,
}

/// `None` where the workload is new to the policy, or where nothing tells what its Pods had.
fn history<'p>(
    gates: &'p Gates,
    policy: &'p Policy,
    workload: &'p PodWorkload,
) -> Option<PodHistory<'p>> {
    let (rollout, listed) = (gates.rollout(policy), gates.pod_edits(&policy.name, &workload.key));
    let is_older = |created| match rollout {
        Some(rollout) => {
            !rollout.lacks_pod_edits
                && rollout.since.parse().is_ok_and(|since: Timestamp| created < since)
        }
        None => !workload.is_recent,
    };
    let edits: &[RecordedEdit] = match listed {
        _ if policy.audits() || !policy.spec.trace => return None,
        Some(listed) => &listed.edits,
        None => workload.created.filter(|created| is_older(*created)).map(|_| &[])?,
    };
    let is_in_line = rollout.is_some() && listed.is_none_or(|listed| listed.up_to_date);
    // What follows from its owner's change is no change of the policy's.
    let may_follow = is_in_line && !edits.is_empty() && !gates.is_halted(policy);
    let closed =
        gates.decide(policy, &workload.key, Occasion::ReplacementPod).filter(|_| !may_follow);
    Some(PodHistory {
        kept: KeptEdits { policy, edits },
        is_in_line,
        closed: closed.map(|closed| closed.why),
    })
}

/// The gate fills in the write's `kept`.
pub fn admit_pod<'p>(
    write: PodWrite<'p, '_>,
    pod: &Template,
    workload: Option<&'p PodWorkload>,
    gates: &'p Gates,
    snapshot: &ClusterSnapshot,
) -> Result<AdmittedPod<'p>, Interruption> {
    let (policies, mut histories) = (write.policies, Vec::new());
    if let Some(workload) = workload.filter(|_| gates.has_controller()) {
        let name = Variables::workload_name(&pod.context);
        let mut ids = policies.candidates(&pod.context.namespace, name, labels_of(&pod.view));
        ids.extend(gates.listing(&workload.key).filter_map(|name| policies.id_of(name)));
        ids.sort_unstable();
        ids.dedup();
        let editing = ids
            .into_iter()
            .map(|id| policies.at(id))
            .filter(|policy| policy.edits_pod(write.inherits));
        histories.extend(editing.filter_map(|policy| history(gates, policy, workload)));
        // A strict policy spares a Pod the edits that failed, and nothing that its owner has asked for since.
        let is_put_back = |one: &PodHistory| one.closed.is_some() && one.kept.policy.is_strict();
        for at in (0..histories.len()).filter(|at| is_put_back(&histories[*at])).collect::<Vec<_>>()
        {
            let policy = histories[at].kept.policy;
            let others = histories
                .iter()
                .filter(|one| one.closed.is_some() && one.kept.policy.name != policy.name);
            let present =
                PodWrite { kept: &Vec::from_iter(others.map(|one| one.kept)), ..write }.run(pod);
            Interruption::check(&present)?;
            let failed = gates.slot(policy, &workload.key).and_then(|slot| slot.edits);
            if present.stop.is_some() || failed != Some(lasting_edits(policy, pod, &present)) {
                histories[at].closed = None;
            }
        }
    }
    let run = |is_kept: &dyn Fn(&PodHistory) -> bool| {
        let kept: Vec<_> =
            histories.iter().filter(|one| is_kept(one)).map(|one| one.kept).collect();
        let outcome = PodWrite { kept: &kept, ..write }.run(pod);
        Interruption::check(&outcome).map(|()| outcome)
    };
    let harm = |before: &Outcome, after: &Outcome| {
        let pods = |outcome: &Outcome| {
            AdmittedPods::unedited(snapshot, &pod.with_view(outcome.after.clone()))
        };
        let found =
            before.stop.is_none().then(|| Prospect::of(&pods(before), &pods(after).made_by(after)));
        Ok::<_, Interruption>(found.transpose()?.and_then(harm_of))
    };
    let is_closed = |one: &PodHistory| one.closed.is_some();
    let mut outcome = run(&is_closed)?;
    let closed_warnings = |is_kept: &dyn Fn(&PodHistory) -> bool| -> Vec<_> {
        let kept = histories.iter().filter(|one| is_kept(one));
        kept.filter_map(|one| Some(kept_warning(one.kept.policy, one.closed?))).collect()
    };
    let mut warnings = closed_warnings(&is_closed);
    let mut prospect = Prospect::of_run(snapshot, pod, &outcome)?;

    // A policy that is not strict must not keep a workload from getting back a Pod that it had.
    if !histories.is_empty()
        && (prospect != Prospect::Runs || histories.iter().any(|one| !one.is_in_line))
    {
        let is_holdable = |one: &PodHistory| {
            let policy = one.kept.policy;
            !policy.is_strict()
                && match &outcome.stop {
                    // With the Pods that ran it is content, so it denies something that the owner has changed.
                    Some(stop) => !(stop.is_denial() && one.is_in_line),
                    None => holds_stranding(policy, snapshot),
                }
        };
        let holdable: Vec<_> =
            histories.iter().filter(|one| is_holdable(one)).map(|one| one.kept.policy).collect();
        let holding = |held: &[&Policy]| {
            run(&|one| {
                is_closed(one) || held.iter().any(|other| other.name == one.kept.policy.name)
            })
        };
        if let Some(found) = harm(&holding(&holdable)?, &outcome)? {
            for held in ways_out(&found, &holdable) {
                let spared = holding(&held)?;
                if harm(&spared, &outcome)?.is_some() {
                    warnings.extend(
                        held.iter().map(|policy| {
                            kept_warning(policy, &format!("with them {}", found.text))
                        }),
                    );
                    outcome = spared;
                    break;
                }
            }
        } else {
            // The edits that it had may be what no longer works. As few gates are opened as will mend that.
            let shut = histories.iter().filter(|one| is_closed(one)).map(|one| one.kept.policy);
            let shut: Vec<_> = shut.filter(|policy| !gates.is_halted(policy)).collect();
            for opened in shut.chunks(1).chain((shut.len() > 1).then_some(&shut[..])) {
                let stays_closed = |one: &PodHistory| {
                    is_closed(one) && opened.iter().all(|other| other.name != one.kept.policy.name)
                };
                let present = run(&stays_closed)?;
                if harm(&present, &outcome)?.is_some() && harm(&outcome, &present)?.is_none() {
                    (outcome, warnings) = (present, closed_warnings(&stays_closed));
                    break;
                }
            }
        }
        prospect = Prospect::of_run(snapshot, pod, &outcome)?;
    }
    warnings.splice(..0, prospect.warning());
    warnings.extend(halt_warnings(gates, &outcome).into_iter().chain(outcome.warnings()));
    Ok(AdmittedPod { outcome, warnings })
}
