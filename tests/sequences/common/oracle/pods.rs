//! Judges each Pod that is created, refused or evicted.

use serde_json::Value;

use super::super::events::{Kind, Millis, Policy};
use super::super::kubelet;
use super::reach::Grant;
use super::shape::Shape;
use super::workloads::{Holding, Path, PodLedger, PodState};
use super::{Milestone, Oracle, Promise, Verdict};

/// While a status lags, podloom takes a workload of this age for a new one.
const NEW_FOR: Millis = 11_000;

fn has_condition(pod: &Value, kind: &str, key: &str, value: &str) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == kind && condition[key] == value)
}

fn state_of(pod: &Value) -> PodState {
    let status = &pod["status"];
    if status["phase"] == "Succeeded" {
        PodState::Succeeded
    } else if has_condition(pod, "Ready", "status", "True") {
        PodState::Ready
    } else if has_condition(pod, "PodScheduled", "status", "False") {
        PodState::Unschedulable
    } else if status["containerStatuses"].is_array() {
        PodState::Crashed(kubelet::crash(pod).and_then(|crash| crash.cause))
    } else {
        PodState::Starting
    }
}

impl Oracle<'_> {
    pub(super) fn follow_pod(&mut self, workload: usize, pod: &Value, is_there: bool) -> Verdict {
        let uid = pod["metadata"]["uid"].as_str().unwrap_or("");
        let is_leaving = !is_there || !pod["metadata"]["deletionTimestamp"].is_null();
        if !self.workloads[workload].pods.contains_key(uid) {
            if is_leaving {
                return Ok(());
            }
            self.pod_was_created(workload, uid, Shape::of(pod))?;
        }
        let known = self.workloads[workload].pods.get(uid);
        // Nobody else evicts.
        if known.is_some_and(|known| !known.is_leaving)
            && has_condition(pod, "DisruptionTarget", "reason", "EvictionByEvictionAPI")
        {
            self.judge_eviction(workload, uid)?;
            self.workloads[workload].evictions += 1;
            self.workloads[workload].pods.get_mut(uid).unwrap().is_leaving = true;
        }
        let ledger = &mut self.workloads[workload];
        // A Job whose Pod is deleted has failed.
        let ends_job = ledger.setup.kind == Kind::CronJob
            && is_leaving
            && state_of(pod) != PodState::Succeeded;
        if ledger.is_troubled() || ends_job {
            ledger.troubled_at = Some(self.now);
        }
        let Some(known) = ledger.pods.get_mut(uid) else { return Ok(()) };
        let state = state_of(pod);
        if state != known.state {
            (known.state, known.since) = (state, self.now);
            known.unseen_from = Some(self.blind.from)
                .filter(|from| *from <= known.created_at && self.now <= self.blind.until);
        }
        if is_leaving && !known.is_leaving {
            (known.is_leaving, ledger.touched_at) = (true, self.now);
        }
        if ledger.is_troubled() {
            ledger.troubled_at = Some(self.now);
        }
        ledger.has_run |= state == PodState::Ready;
        ledger.unsettled_at = self.now;
        if !is_there {
            ledger.pods.remove(uid);
        }
        Ok(())
    }

    fn pod_was_created(&mut self, workload: usize, uid: &str, shape: Shape) -> Verdict {
        let ledger = &mut self.workloads[workload];
        // The controllers of a workload that has been deleted may still make one.
        let revision = ledger.revisions.iter().find(|revision| revision.shape.image == shape.image);
        let Some(build) = revision.map(|revision| revision.build) else { return Ok(()) };
        let path = match ledger.has_had_pod {
            false => Path::Creation,
            true if ledger.evictions > 0 => Path::Step,
            true => Path::Owner,
        };
        ledger.evictions = ledger.evictions.saturating_sub(1);
        if ledger.setup.kind == Kind::CronJob {
            // Only its last Job says how a CronJob is.
            ledger.pods.values_mut().for_each(|pod| pod.is_leaving = true);
        }
        if let Some(field) = shape.stray_field(&ledger.setup, build) {
            let detail = format!("see the {field} of {shape:?}");
            return self.broken(
                Promise::UndoIsExact,
                "a Pod lacks its owner's value",
                workload,
                detail,
            );
        }
        for policy in Policy::ALL {
            if self.edits_pods(policy, workload) {
                let edit = shape.edit(policy, build);
                self.judge_pod_edit(Grant { workload, build, policy, edit, path }, &shape)?;
            }
        }
        self.judge_forbidden_in_pod(workload, &shape)?;
        let ledger = &mut self.workloads[workload];
        ledger.forbidden_in_pods.extend(shape.forbidden());
        (ledger.has_had_pod, ledger.is_refused) = (true, false);
        let pod = PodLedger {
            shape,
            build,
            state: PodState::Starting,
            since: self.now,
            created_at: self.now,
            unseen_from: None,
            is_leaving: false,
        };
        ledger.pods.insert(uid.to_owned(), pod);
        Ok(())
    }

    fn judge_pod_edit(&mut self, mut grant: Grant, shape: &Shape) -> Verdict {
        let Grant { workload, build, policy, edit, .. } = grant;
        let ledger = &self.workloads[workload];
        let holding = ledger.holding(policy);
        let was_well = ledger.down_since().is_none() && !ledger.has_had_trouble_since(self.now);
        // No status keeps the edits of a workload that the policy did not match. Its Pods tell, once they are seen.
        // Times have whole seconds, so one that is a moment older than the policy seems to have got its edit from that.
        let tells_nothing = |pod: &PodLedger| {
            pod.shape.edit(policy, pod.build).is_none()
                || pod.created_at + 1000 > self.policy(policy).restarted_at
        };
        let is_forgotten = (self.horizon() < self.now || ledger.live_pods().all(tells_nothing))
            && self.policy(policy).since(holding.since).any(|version| !version.matches(workload));
        // While its pool has no node, an edit that it had before lets it run.
        let is_rescue =
            policy == Policy::Pool && self.may_be_draining() && holding.fallbacks.contains(&edit);
        let is_wanted = self.may_want(policy, workload, build, edit);
        // During its turn a closed gate gives its way back, which is older than its Pods if their trial was cut short.
        let is_way_back = !is_wanted
            && holding.fallbacks.first() == Some(&edit)
            && self.has_turn(workload, policy);
        let had_it = holding.of_pods.contains(&edit)
            || (edit.is_none() && is_forgotten)
            || is_rescue
            || is_way_back;
        let is_back = match holding.path {
            Path::Back => {
                holding.edit == edit || (!is_wanted && self.is_put_back(workload, policy, edit))
            }
            // The Pod that failed may have had an older edit than the others.
            _ if holding.edit == edit => {
                let report = &self.policy(policy).report;
                !is_wanted && report.is_halted && report.failing.contains(&workload)
            }
            _ => self.is_put_back(workload, policy, edit),
        };
        // Until the status lists a workload's Pods, nothing tells a replica what they had.
        // That is also so for one that is made again over its orphans.
        let made_at = ledger.deleted_at.unwrap_or(ledger.created_at);
        let is_unlisted = (self.horizon() < self.now || !self.policy(policy).report.is_current)
            && made_at + NEW_FOR >= self.horizon();
        if grant.path == Path::Step && !self.has_turn(workload, policy) {
            grant.path = Path::Owner;
        }
        if grant.path == Path::Creation
            || (is_unlisted && grant.path != Path::Step && !had_it && !is_back)
        {
            // A workload that has had no Pod for a while may be older than the policy's edit.
            let is_new = !is_unlisted && ledger.created_at == self.now;
            let path = if is_new { Path::Creation } else { Path::Owner };
            self.judge_withheld(Grant { path, ..grant }, true)?;
            grant.path = Path::Creation;
            if !self.workloads[workload].has_had_pod {
                let fallbacks =
                    Vec::from_iter((!is_new && !self.policy(policy).is_strict()).then_some(None));
                let (since, of_pods) = (self.now, fallbacks.iter().copied().collect());
                let holding = Holding { edit, since, fallbacks, of_pods, ..Holding::default() };
                self.workloads[workload].holdings[policy as usize] = holding;
            }
        } else if is_back {
            // The Pod that failed may have had an older edit than the newest Pod has.
            let runs_with_it = |pod: &PodLedger| {
                pod.state == PodState::Ready && pod.shape.edit(policy, pod.build) == holding.edit
            };
            if grant.path == Path::Step
                && !is_wanted
                && holding.edit != edit
                && !ledger.live_pods().any(runs_with_it)
            {
                self.note_revert(workload, policy);
            }
            grant.path = Path::Back;
        } else {
            let is_stranded = shape.is_stranded(self.spare_node_since.is_some());
            if policy == Policy::Pool
                && is_stranded
                && !had_it
                && ledger.has_run
                && !self.may_be_under_strict(workload)
            {
                let rule = "an edit strands the replacement of a Pod";
                return self.broken(
                    Promise::RunningWorkloadsHeal,
                    rule,
                    workload,
                    format!("{shape:?}"),
                );
            }
            self.judge_withheld(grant, had_it)?;
            if !had_it {
                self.judge_reach(grant)?;
            }
        }
        self.note_grant(grant, was_well);
        self.workloads[workload].holdings[policy as usize].of_pods.insert(edit);
        Ok(())
    }

    fn judge_forbidden_in_pod(&self, workload: usize, shape: &Shape) -> Verdict {
        let ledger = &self.workloads[workload];
        let is_inherited = |key| {
            !self.edits_pods(Policy::Guard, workload)
                && ledger
                    .revisions
                    .iter()
                    .any(|revision| revision.shape.forbidden().any(|had| had == key))
        };
        let is_new =
            |key: &&'static str| !ledger.forbidden_in_pods.contains(key) && !is_inherited(*key);
        match shape.forbidden().find(is_new).filter(|_| self.is_guarded(workload)) {
            Some(key) => self.broken(
                Promise::StrictPoliciesHold,
                "a Pod gains a forbidden toleration",
                workload,
                key.to_owned(),
            ),
            None => Ok(()),
        }
    }

    fn judge_eviction(&mut self, workload: usize, uid: &str) -> Verdict {
        self.reached.insert(Milestone::Eviction);
        let ledger = &self.workloads[workload];
        let (pod, Some(present)) = (&ledger.pods[uid], ledger.present()) else { return Ok(()) };
        let is_cause = |policy: Policy| {
            let (edit, holding) = (pod.shape.edit(policy, pod.build), ledger.holding(policy));
            let is_failed = self.may_have_failed(workload, policy) || holding.path == Path::Back;
            if !self.edits_pods(policy, workload) {
                // A StatefulSet does not replace a Pod that is stuck.
                let was_unready = pod.state != PodState::Ready || pod.since >= self.horizon();
                let is_old =
                    pod.build != present.build || edit != present.shape.edit(policy, present.build);
                return was_unready && (is_old || ledger.touched_at >= self.horizon() + self.slack);
            }
            let evicts = self.policy(policy).setup.targets_pods;
            let is_out_of_line = self.in_force(policy).any(|version| {
                version.is_paced
                    && (evicts || is_failed)
                    && (!version.is_paused || is_failed || self.may_seem_unhealthy(workload))
                    && self.wanted(policy, version, workload, pod.build) != edit
            });
            is_out_of_line
                || (is_failed
                    && holding.fallbacks.iter().chain([&holding.edit]).any(|other| *other != edit))
        };
        // The guardrails also remove the toleration that another policy added.
        let is_guarded = self.in_force(Policy::Guard).any(|version| version.is_paced)
            && (pod.shape.forbidden().next().is_some() || pod.shape.pool.as_deref() == Some("gpu"));
        if is_guarded || Policy::ALL.into_iter().any(is_cause) {
            return Ok(());
        }
        let detail = format!("{:?}, {:?}", pod.state, pod.shape);
        self.broken(Promise::NoSurpriseRestart, "a Pod is evicted for no edit", workload, detail)
    }

    pub(super) fn pod_was_refused(&mut self, workload: usize, event: &Value) -> Verdict {
        let message = event["message"].as_str().unwrap_or("");
        if event["reason"] != "FailedCreate" || !message.contains("denied the request") {
            return Ok(());
        }
        let ledger = &mut self.workloads[workload];
        (ledger.is_refused, ledger.troubled_at) = (true, Some(self.now));
        self.judge_refusal(workload, "a Pod is refused", message.to_owned())
    }
}
