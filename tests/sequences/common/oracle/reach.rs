//! Judges which edit a workload gets, whether in its template or in a Pod.

use super::super::events::{Edit, Kind, Policy, TIMEOUT};
use super::super::manifests::Build;
use super::workloads::Path;
use super::{Milestone, Oracle, Promise, Verdict};

/// A workload is given a template or a Pod that has this edit of this policy.
#[derive(Clone, Copy)]
pub struct Grant {
    pub workload: usize,
    pub build: Build,
    pub policy: Policy,
    pub edit: Option<Edit>,
    pub path: Path,
}

impl Oracle<'_> {
    /// Whether the workload is being given back an edit that it had, after it failed with another.
    pub(super) fn is_put_back(&self, workload: usize, policy: Policy, edit: Option<Edit>) -> bool {
        let ledger = &self.workloads[workload];
        let holding = ledger.holding(policy);
        holding.edit != edit
            && holding.fallbacks.contains(&edit)
            && self.may_have_failed(workload, policy)
    }

    pub(super) fn may_have_failed(&self, workload: usize, policy: Policy) -> bool {
        let ledger = &self.workloads[workload];
        let since = ledger.holding(policy).since;
        // A controller that cannot see a rollout finish must take it for failed. So must one whose evicted Pod
        // comes back unedited from a replica that lags.
        let is_overdue = self.blind.until >= since && self.now + 1000 >= since + TIMEOUT;
        let is_misled = self.blind_to_specs.until >= since && self.edits_pods(policy, workload);
        let report = &self.policy(policy).report;
        let is_reported = (report.is_halted && report.failing.contains(&workload))
            || (ledger.reported_failed_at >= Some(since)
                && self.policy(policy).was_halted_at >= Some(since));
        ledger.has_had_trouble_since(since) || is_reported || is_overdue || is_misled
    }

    /// For a deploy or a new Pod that is left without the policy's present edit.
    pub(super) fn judge_withheld(&mut self, grant: Grant, had_it: bool) -> Verdict {
        let Grant { workload, build, policy, edit, path } = grant;
        if self.may_want(policy, workload, build, edit) {
            return Ok(());
        }
        let ledger = self.policy(policy);
        let wanted = self.wanted(policy, ledger.latest(), workload, build);
        let versions: Vec<_> = self.in_force(policy).collect();
        let is_paced = versions.iter().any(|version| version.is_paced);
        let is_binding =
            ledger.is_strict() && versions.iter().all(|version| version.matches(workload));

        let may_not_run = (policy == Policy::Pool && self.may_be_draining())
            || versions
                .iter()
                .filter_map(|version| version.edit)
                .any(|edit| self.may_not_run(edit, workload));
        let may_be_closed = is_paced
            || may_not_run
            || ledger.report.is_halted
            || self.may_last(ledger.was_halted_at);
        let detail = format!("it has {edit:?}, and {policy:?} asks for {wanted:?}");
        if is_binding {
            self.broken(
                Promise::StrictPoliciesHold,
                "a strict policy's edit is left out",
                workload,
                detail,
            )
        } else if path != Path::Creation && had_it && may_be_closed {
            self.reached.insert(Milestone::ClosedGate);
            Ok(())
        } else if wanted.is_none() {
            self.broken(Promise::UndoIsExact, "an edit outlasts its policy", workload, detail)
        } else if path != Path::Creation && may_be_closed {
            self.broken(
                Promise::BadEditReachesFew,
                "a closed gate changes the edits",
                workload,
                detail,
            )
        } else if path == Path::Creation && may_not_run && self.edits_pods(policy, workload) {
            Ok(())
        } else {
            self.broken(
                Promise::ReportsAreTrue,
                "an open gate leaves the edit out",
                workload,
                detail,
            )
        }
    }

    /// For an existing workload that gets an edit which it did not have, and is not being put back.
    pub(super) fn judge_reach(&mut self, grant: Grant) -> Verdict {
        let Grant { workload, policy, edit, path, .. } = grant;
        self.note_lack_of_trial(policy);
        let (ledger, held) = (self.policy(policy), &self.workloads[workload]);
        let is_gated = self.in_force(policy).all(|version| version.is_paced)
            && (path == Path::Step || !ledger.is_strict());
        // A workload that is down may be corrected at once.
        let holding = held.holding(policy);
        // A CronJob is as its last Job was.
        // Times have whole seconds, so that Job may seem to be as new as the edit.
        let lately = match held.setup.kind {
            Kind::CronJob => holding.since.saturating_sub(1000),
            _ => holding.since.max(self.horizon()),
        };
        let is_correction =
            holding.edit.is_some() && held.has_had_trouble_since(lately) && held.replicas > 0;
        // So may any that is not healthy lose an edit.
        let is_urgent_undo =
            edit.is_none() && path == Path::Step && self.may_seem_unhealthy(workload);
        // With the edit that it had, this Pod would find no node.
        let is_rescue = policy == Policy::Pool
            && self.edits_pods(policy, workload)
            && (self.may_be_draining()
                || holding
                    .of_pods
                    .iter()
                    .chain([&holding.edit])
                    .flatten()
                    .any(|had| self.may_not_run(*had, workload)));
        let has_failed = held.reported_failed_at >= Some(holding.since)
            && (holding.path != Path::Back || self.may_seem_unhealthy(workload))
            && path == Path::Step;
        if !is_gated || is_correction || has_failed || is_urgent_undo || is_rescue {
            return Ok(());
        }
        let fail = |rule| {
            let detail =
                format!("it gets {edit:?} of {policy:?} by {path:?}, after {:?}", ledger.reached);
            self.broken(Promise::BadEditReachesFew, rule, workload, detail)
        };
        let may_be_on_trial = (path != Path::Step || self.edits_pods(policy, workload))
            && self.has_turn(workload, policy);
        if self.in_force(policy).all(|version| version.is_paused) && !may_be_on_trial {
            return fail("a paused policy reaches a workload");
        }
        let Some(edit) = edit else { return Ok(()) };
        if ledger.halts.iter().any(|halt| halt.edit == edit && halt.at <= self.horizon()) {
            return fail("an edit that has failed reaches another workload");
        }
        // One that has lost the edit again without any trouble is no longer trying it.
        let is_reached = |other: &&usize| {
            let held = &self.workloads[**other];
            let goes_by_pods = self.edits_pods(policy, **other) && held.restarts();
            let has_it = (!goes_by_pods && held.holding(policy).edit == Some(edit))
                || held.live_pods().any(|pod| pod.shape.edit(policy, pod.build) == Some(edit));
            **other != workload && (has_it || held.troubled_at >= Some(ledger.restarted_at))
        };
        let others =
            ledger.reached.get(&edit).map_or(0, |all| all.iter().filter(is_reached).count());
        if others >= ledger.setup.canary.unwrap_or(1) {
            if !ledger.survived.contains(&edit) {
                return fail("an untried edit reaches more than the trial");
            } else if ledger.setup.canary.is_some() && !ledger.approved.contains(&edit) {
                return fail("an edit passes the canaries without approval");
            }
            self.reached.insert(Milestone::PassedTrial);
        }
        self.policies[policy as usize].reached.entry(edit).or_default().insert(workload);
        Ok(())
    }

    fn may_not_run(&self, edit: Edit, workload: usize) -> bool {
        match edit {
            Edit::Spare => self.may_lack_spare_node(),
            // The guardrails refuse its toleration, or remove it.
            Edit::Gpu => self.may_be_under_strict(workload),
            _ => false,
        }
    }

    /// A rollout that is under way counts too.
    pub(super) fn may_seem_unhealthy(&self, workload: usize) -> bool {
        let ledger = &self.workloads[workload];
        !ledger.is_healthy()
            || ledger.is_refused
            || ledger.unsettled_at >= self.horizon()
            || self.may_last(ledger.reported_failed_at)
            || self.policies.iter().any(|policy| policy.report.failing.contains(&workload))
    }

    pub(super) fn has_turn(&self, workload: usize, policy: Policy) -> bool {
        self.policy(policy).report.in_flight.contains(&workload)
            || self.may_last(self.workloads[workload].in_flight_at[policy as usize])
    }

    /// Whether the guardrails hold for this workload in every version that podloom may be going by.
    pub(super) fn is_guarded(&self, workload: usize) -> bool {
        self.in_force(Policy::Guard).all(|version| version.matches(workload))
    }

    pub(super) fn note_grant(
        &mut self,
        Grant { workload, policy, edit, path, .. }: Grant,
        was_well: bool,
    ) {
        // podloom goes back to the last edits that it has seen the workload healthy with.
        let is_seen_healthy =
            self.edits_pods(policy, workload) || self.workloads[workload].is_healthy();
        let ledger = &mut self.workloads[workload];
        let holding = &mut ledger.holdings[policy as usize];
        if holding.edit != edit {
            // The watch after a step has ended well by then, with room for a controller that lags.
            let is_over = holding.healthy_at.is_some_and(|at| self.now > at + 2 * TIMEOUT);
            if was_well
                && is_seen_healthy
                && is_over
                && ledger.reported_failed_at < Some(holding.since)
            {
                holding.fallbacks.clear();
            }
            holding.change(edit, path, was_well, self.now);
        }
    }
}
