//! What the gate lets a new Pod have.

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;

use super::gate::Occasion;
use super::gates::Gates;
use super::hold_back::{halt_warnings, harm_of, holds_stranding, kept_warning, ways_out};
use super::lasting::lasting_edits;
use crate::engine::assess::{AdmittedPods, Interruption, Prospect};
use crate::engine::chain::Outcome;
use crate::engine::write::{KeptEdits, PodWrite, RecordedEdit, earlier_amounts};
use crate::policy::{Policy, Variables, labels_of};
use crate::snapshot::ClusterSnapshot;
use crate::workload::{Template, WorkloadKey};

/// While a status lags behind its policy, a workload younger than this is taken for a new one.
const NEW_FOR: Duration = Duration::from_secs(10);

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
    // A strict policy spares no workload that has only the name of one which failed.
    let listed = listed.filter(|listed| {
        !policy.is_strict() || listed.youngest.is_none() || workload.created <= listed.youngest
    });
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
    let mut pod = Cow::Borrowed(pod);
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
        let earlier = earlier_amounts(histories.iter().flat_map(|one| one.kept.edits), []);
        if !earlier.is_empty() {
            pod.to_mut().remember(earlier);
        }
        let pod = &*pod;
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
            let edits = Some(lasting_edits(policy, pod, &present));
            let own = present.enforced().filter(|step| step.policy.name == policy.name);
            let overrules =
                own.flat_map(|step| &step.entries.edits).any(|edit| edit.change.old().is_some());
            let is_spared = gates.slot(policy, &workload.key).is_some_and(|slot| {
                slot.edits == edits && (slot.lacked.or(edits) == edits || !overrules)
            });
            if present.stop.is_some() || !is_spared {
                histories[at].closed = None;
            }
        }
    }
    let pod = &*pod;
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
