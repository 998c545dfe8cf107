//! Judges what must hold at all times, given how long podloom has had to act.

use serde_json::Value;

use super::super::events::{Edit, Kind, Millis, Policy, SOAK, TIMEOUT};
use super::super::kubelet;
use super::policies::Halt;
use super::workloads::{Path, PodLedger, PodState};
use super::{Milestone, Oracle, Promise, Verdict};

/// How long podloom may take to learn that a container keeps crashing.
const NOTICE: Millis = 5_000;
/// How long it may take to put a workload back, with every one of its Pods.
const MEND: Millis = TIMEOUT + 10_000;

impl Oracle<'_> {
    /// For how long podloom has known of what happened then, and has been free to act on it.
    fn known_for(&self, since: Millis) -> Millis {
        self.now.saturating_sub(since.max(self.blind.until) + self.slack)
    }

    /// Notes which edits have been survived, and which have failed.
    pub(super) fn take_stock(&mut self) {
        for workload in 0..self.workloads.len() {
            let ledger = &mut self.workloads[workload];
            if ledger.present().is_none() {
                continue;
            } else if ledger.is_troubled() {
                ledger.troubled_at = Some(self.now);
            }
            for policy in Policy::ALL {
                self.note_health(workload, policy);
                self.note_failure(workload, policy);
            }
        }
        Policy::ALL.into_iter().for_each(|policy| self.note_lack_of_trial(policy));
        // The guardrails take out this edit's toleration too, so their own edits change with it, which ends a halt.
        if self.policy(Policy::Pool).since(0).any(|version| version.edit == Some(Edit::Gpu)) {
            self.policies[Policy::Guard as usize].halts.clear();
        }
    }

    pub(super) fn note_lack_of_trial(&mut self, policy: Policy) {
        let version = self.policy(policy).latest();
        let can_try = |workload: usize| {
            let ledger = &self.workloads[workload];
            let is_reachable =
                ledger.setup.kind != Kind::Operated || self.policy(policy).setup.targets_pods;
            let is_denied = self.policy(Policy::Guard).latest().edit == Some(Edit::Deny)
                && self.is_guarded(workload)
                && self.build_of(workload).is_some_and(|build| build.has_forbidden);
            ledger.restarts()
                && is_reachable
                && !is_denied
                && self.wanted(policy, version, workload, ledger.present().unwrap().build).is_some()
        };
        // With nothing to try an edit on, there is nothing to wait for.
        if let Some(edit) = version.edit.filter(|_| !(0..self.workloads.len()).any(can_try)) {
            self.policies[policy as usize].survived.insert(edit);
        }
    }

    fn note_health(&mut self, workload: usize, policy: Policy) {
        let horizon = self.horizon();
        // A rollout may stop between two Pods, and then the ones that have the edit must do.
        let may_be_stopped = self.edits_pods(policy, workload);
        let ledger = &mut self.workloads[workload];
        let has_lasted = |pod: &&PodLedger| pod.since + SOAK <= self.now + self.slack + 1000;
        let lasting =
            ledger.live_pods().filter(|_| may_be_stopped && ledger.is_healthy()).filter(has_lasted);
        self.policies[policy as usize]
            .survived
            .extend(lasting.filter_map(|pod| pod.shape.edit(policy, pod.build)));
        let edit = ledger.holding(policy).edit;
        let is_uniform = ledger.live_pods().all(|pod| pod.shape.edit(policy, pod.build) == edit);

        let is_healthy = ledger.is_healthy() && is_uniform;
        let has_failed =
            ledger.broken_by(policy).is_some_and(|(_, since)| since + self.slack < horizon);
        let holding = &mut ledger.holdings[policy as usize];

        if ledger.replicas == 0 {
            holding.idle_with.insert(edit);
        }
        if is_healthy {
            holding.healthy_at.get_or_insert(self.now);
            holding.healthy_with.insert(edit);
        }
        if is_healthy && holding.healthy_at < Some(horizon) {
            holding.of_pods.retain(|other| *other == edit);
        }
        let has_soaked = |at: &Millis| at + SOAK <= self.now + self.slack + 1000;
        let survived = &mut self.policies[policy as usize].survived;
        survived.extend(edit.filter(|_| !has_failed && holding.healthy_at.iter().any(has_soaked)));
        // A controller that has not seen it lose an edit goes on with that soak.
        let unseen =
            holding.healthy_before.filter(|(_, at)| holding.since > horizon && has_soaked(at));
        survived.extend(unseen.map(|(edit, _)| edit));
    }

    fn note_failure(&mut self, workload: usize, policy: Policy) {
        let ledger = &self.workloads[workload];
        let Some((edit, since)) = ledger.broken_by(policy) else { return };
        let holding = ledger.holding(policy);
        // Outside a step, podloom can blame an edit only where the kubelet names the memory limit in a live Pod.
        let is_blamed = holding.path == Path::Step
            || (holding.path == Path::Owner
                && edit != Edit::Flaky
                && ledger.setup.kind != Kind::CronJob);
        let is_watched = since < holding.since + TIMEOUT || ledger.setup.kind == Kind::CronJob;
        let is_paced = self.policy(policy).since(holding.since).all(|version| version.is_paced);
        // A Pod that is older than the edit shows nothing about it, so the rollout may have to time out.
        let is_new = |pod: &PodLedger| {
            pod.state == PodState::Crashed(Some(edit)) && pod.created_at >= holding.since
        };
        let since =
            if ledger.live_pods().any(is_new) { since } else { since.max(holding.since + TIMEOUT) };
        if is_blamed
            && is_watched
            && is_paced
            && holding.edit == Some(edit)
            && self.known_for(since) > NOTICE
        {
            self.note_halt(workload, policy);
        }
    }

    pub(super) fn note_revert(&mut self, workload: usize, policy: Policy) {
        self.reached.insert(Milestone::Revert);
        self.note_halt(workload, policy);
    }

    fn note_halt(&mut self, workload: usize, policy: Policy) {
        let holding = self.workloads[workload].holding(policy);
        let ledger = &mut self.policies[policy as usize];
        let is_asked_for = ledger
            .since(holding.since)
            .all(|version| version.matches(workload) && version.edit == holding.edit);
        let is_known = ledger.halts.iter().any(|halt| halt.workload == workload);
        if let Some(edit) = holding
            .edit
            .filter(|_| is_asked_for && !is_known && ledger.restarted_at < holding.since)
        {
            ledger.halts.push(Halt { workload, edit, at: self.now });
            self.reached.insert(Milestone::Halt);
        }
    }

    pub(super) fn judge_standing(&self) -> Verdict {
        for policy in Policy::ALL {
            (0..self.workloads.len())
                .try_for_each(|workload| self.judge_mending(workload, policy))?;
            self.judge_report(policy)?;
        }
        Ok(())
    }

    fn judge_mending(&self, workload: usize, policy: Policy) -> Verdict {
        let (ledger, of_policy) = (&self.workloads[workload], self.policy(policy));
        let Some((edit, since)) = ledger.broken_by(policy).filter(|_| ledger.present().is_some())
        else {
            return Ok(());
        };
        let holding = ledger.holding(policy);
        let has_it_from_step = holding.edit == Some(edit)
            && holding.path == Path::Step
            && holding.was_well
            && (since < holding.since + TIMEOUT || ledger.setup.kind == Kind::CronJob);
        // Its template has been put back, and a Pod has been left behind.
        let is_stuck = holding.edit != Some(edit)
            && holding.has_been_stepped
            && of_policy.unpaced_at < Some(ledger.created_at)
            && !ledger.is_refused
            && !(self.may_be_under_strict(workload)
                && ledger.live_pods().any(|pod| pod.state == PodState::Unschedulable))
            && ledger.touched_at < holding.since
            && ledger.setup.kind != Kind::CronJob
            && ledger.present().is_some_and(|present| kubelet::crash(&present.template).is_none())
            && ledger
                .live_pods()
                .all(|pod| !matches!(pod.state, PodState::Crashed(cause) if cause != Some(edit)));
        // To switch a policy to `existing: Never`, even during its undo, is to leave its workloads alone.
        let is_paced = of_policy
            .since(holding.since)
            .all(|version| version.is_paced || version.edit.is_none())
            && of_policy.unpaced_at < Some(holding.since);
        let waited = self
            .known_for(since.max(holding.since).max(ledger.touched_at).max(of_policy.changed_at));
        if (has_it_from_step || is_stuck)
            && is_paced
            && !of_policy.setup.keeps_failed
            && waited > MEND
        {
            let rule =
                if is_stuck { "a broken Pod is left" } else { "a failed workload is not put back" };
            return self.broken(
                Promise::WhatItBrokeItMends,
                rule,
                workload,
                format!("{edit:?} killed it at {since} ms"),
            );
        }
        Ok(())
    }

    fn judge_report(&self, policy: Policy) -> Verdict {
        let ledger = self.policy(policy);
        let (report, version) = (&ledger.report, ledger.latest());
        let is_due = |since: Millis| self.known_for(since.max(ledger.changed_at)) > NOTICE;
        let untrue = |rule, workload| {
            self.broken(
                Promise::ReportsAreTrue,
                rule,
                workload,
                format!("{policy:?} has {report:?}"),
            )
        };
        if !ledger.exists() || !is_due(0) {
            return Ok(());
        } else if !report.is_current {
            return untrue("the status is about an earlier spec", 0);
        } else if ledger.lookup_lost.is_some() && version.edit.is_some() {
            return Ok(());
        } else if let Some(halt) = ledger
            .halts
            .iter()
            .find(|halt| version.is_paced && is_due(halt.at) && !report.is_halted)
        {
            return untrue("the status hides a halt", halt.workload);
        } else if report.progress == "RollingOut"
            && self.known_for(self.changed_at) > TIMEOUT + SOAK + NOTICE
        {
            return untrue("a rollout that is said to go on stands still", 0);
        }
        // A slow machine, or a controller that could not see, may let a sound rollout time out.
        let is_timely = self.slack == 0 && self.blind.until == 0 && !report.is_halted;
        let is_sound = |workload: &&usize| self.workloads[**workload].troubled_at.is_none();
        if let Some(workload) = report.failing.iter().filter(|_| is_timely).find(is_sound) {
            return untrue("a workload that has had no trouble is said to have failed", *workload);
        }
        let present = || {
            (0..self.workloads.len())
                .filter_map(|workload| Some((workload, self.build_of(workload)?)))
        };
        if report.progress != "Complete" || version.edit.is_none() {
            return Ok(());
        }
        for (workload, build) in present() {
            let held = &self.workloads[workload];
            let (holding, wanted) =
                (held.holding(policy), self.wanted(policy, version, workload, build));
            // Long after an edit, only a kill for the memory limit in a live Pod shows that it is to blame.
            let is_evident = |edit, since| {
                let is_cron_job = held.setup.kind == Kind::CronJob;
                let is_remembered = held.deleted_at < Some(holding.since)
                    && ledger.since(holding.since).all(|version| version.matches(workload));
                // Nothing tells which edits a Job had that came and went unseen, if the policy or its gate may have changed.
                let mut outages = held.live_pods().filter_map(|pod| pod.unseen_from);
                if is_cron_job
                    && self.edits_pods(policy, workload)
                    && outages.any(|from| version.is_paced || ledger.changed_at >= from)
                {
                    return false;
                }
                (since < holding.since + TIMEOUT && is_remembered)
                    || if is_cron_job { holding.path == Path::Step } else { edit != Edit::Flaky }
            };
            let is_down = held.broken_by(policy).is_some_and(|(edit, since)| {
                holding.edit == Some(edit) && is_due(since) && is_evident(edit, since)
            });
            if is_down && version.matches(workload) {
                return untrue("Complete while a workload that it broke is down", workload);
            }
            let is_out_of_line = match self.edits_pods(policy, workload) {
                true => {
                    held.restarts()
                        && held.live_pods().any(|pod| {
                            pod.shape.edit(policy, pod.build)
                                != self.wanted(policy, version, workload, pod.build)
                                && is_due(pod.since)
                        })
                }
                false => holding.edit != wanted && is_due(holding.since.max(held.touched_at)),
            };
            if is_out_of_line && version.matches(workload) && report.failed == 0 {
                return untrue("Complete while a workload lacks the edit", workload);
            }
        }
        Ok(())
    }

    /// A Paced policy goes only once it has taken its edits out of every template.
    pub(super) fn judge_finished_undo(&self, policy: Policy, last: &Value) -> Verdict {
        let has_waited = !last["metadata"]["deletionTimestamp"].is_null();
        for (workload, ledger) in
            self.workloads.iter().enumerate().filter(|(_, of)| of.present().is_some())
        {
            let holding = ledger.holding(policy);
            let is_known = holding.since.max(ledger.touched_at) < self.horizon();
            if has_waited
                && is_known
                && holding.edit.is_some()
                && !self.edits_pods(policy, workload)
            {
                let detail = format!("{:?}", holding.edit);
                return self.broken(
                    Promise::UndoIsExact,
                    "an undo ends with an edit left",
                    workload,
                    detail,
                );
            }
        }
        Ok(())
    }
}
