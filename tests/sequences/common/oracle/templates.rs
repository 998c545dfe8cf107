//! Judges each change of a workload's template: an owner's write, or else a step.

use serde_json::Value;

use super::super::events::{Kind, Policy};
use super::super::manifests::{Build, template_of};
use super::super::world::Answer;
use super::reach::Grant;
use super::shape::Shape;
use super::workloads::{Holding, Path, Revision, WorkloadLedger};
use super::{Milestone, Oracle, OwnerWrite, Promise, Verdict};

/// A Deployment keeps this many earlier templates.
const HISTORY: usize = 10;

fn revision(object: &Value, build: Build) -> Revision {
    let (template, annotations) = (template_of(object), object["metadata"]["annotations"].clone());
    Revision {
        shape: Shape::of(template),
        template: template.clone(),
        annotations,
        build,
        is_orphaned: false,
        is_on_record: false,
    }
}

impl Oracle<'_> {
    fn template_policies(&self, workload: usize) -> Vec<Policy> {
        Policy::ALL.into_iter().filter(|policy| !self.edits_pods(*policy, workload)).collect()
    }

    pub(super) fn owner_wrote(&mut self, write: OwnerWrite) -> Verdict {
        let OwnerWrite { workload, build, undone_to, answer, .. } = write;
        // Making a workload again over its orphans is as good as writing to it.
        if matches!(answer, Answer::Accepted(_)) && !self.may_be_under_strict(workload) {
            let ledger = &mut self.workloads[workload];
            ledger.revisions.append(&mut ledger.orphaned);
        }
        let ledger = &self.workloads[workload];
        // The templates that this write may be going back to.
        let earlier: Vec<_> = (ledger.revisions.iter().rev().skip(1))
            .filter(|earlier| match &undone_to {
                Some(template) => earlier.template == *template,
                None => earlier.build == build && self.build_of(workload) != Some(build),
            })
            .cloned()
            .collect();
        let is_owed = self.is_rollback_owed(workload, &earlier);
        let object = match answer {
            Answer::Accepted(object) => object,
            Answer::Conflict => return Ok(()),
            Answer::Refused(why) if is_owed => {
                return self.broken(
                    Promise::OwnerCanGoBack,
                    "a rollback is refused",
                    workload,
                    why,
                );
            }
            Answer::Refused(why) => {
                return self.judge_refusal(workload, "a deploy is refused", why);
            }
        };
        let new = revision(&object, build);
        self.judge_own_values(workload, &new)?;
        self.workloads[workload].touched_at = self.now;
        let Some(old) = self.workloads[workload].present().cloned() else {
            return self.judge_creation(workload, new);
        };
        let detail = || format!("{:?} became {:?}", old.shape, new.shape);
        let is_back = earlier.iter().any(|earlier| earlier.template == new.template);
        if is_owed && !is_back {
            return self.broken(
                Promise::OwnerCanGoBack,
                "a rollback gets other edits",
                workload,
                detail(),
            );
        } else if is_owed {
            self.reached.insert(Milestone::RollbackWhileDown);
        }
        if old.template == new.template {
            return Ok(());
        } else if old.build == build && undone_to.is_none() {
            // In a real cluster, the write may have changed nothing just after a step.
            return match self.slack > 0 {
                true => self.judge_step(workload, new),
                false => self.broken(
                    Promise::NoSurpriseRestart,
                    "a write that changes nothing restarts",
                    workload,
                    detail(),
                ),
            };
        }
        let may_go_back = self.may_seem_unhealthy(workload);
        let was_well = self.workloads[workload].is_healthy();
        // A controller that lags may never learn that the workload had the edits that it goes back from.
        if is_back && self.horizon() < self.now {
            self.release_place(workload);
        }
        // The halt of an edit that the policy would no longer give this workload has ended.
        for policy in Policy::ALL {
            let wanted = self.wanted(policy, self.policy(policy).latest(), workload, build);
            self.policies[policy as usize]
                .halts
                .retain(|halt| halt.workload != workload || Some(halt.edit) == wanted);
        }
        for policy in self.template_policies(workload) {
            let edit = new.shape.edit(policy, build);
            let is_back = earlier.iter().any(|earlier| earlier.shape.edit(policy, build) == edit);
            let path = if is_back && may_go_back { Path::Back } else { Path::Owner };
            let grant = Grant { workload, build, policy, edit, path };
            let had_it = edit == old.shape.edit(policy, old.build);
            if path == Path::Owner {
                self.judge_withheld(grant, had_it)?;
                if !had_it {
                    self.judge_reach(grant)?;
                }
            }
            self.note_grant(grant, was_well);
        }
        if !(is_back && may_go_back) {
            // One strict policy may hold in a rollback that another must let through.
            let had = earlier
                .iter()
                .find(|of| may_go_back && of.shape.forbidden().eq(new.shape.forbidden()));
            self.judge_forbidden(workload, had.map_or(&old.shape, |of| &of.shape), &new.shape)?;
            self.judge_stranding(workload, &old.shape, &new.shape)?;
        }
        self.workloads[workload].note_template(new);
        Ok(())
    }

    /// Whether promise 4 holds for a rollback to one of these.
    fn is_rollback_owed(&self, workload: usize, earlier: &[Revision]) -> bool {
        let ledger = &self.workloads[workload];
        let is_down = ledger.restarts()
            && ledger.setup.kind != Kind::Operated
            && ledger.down_since().is_some_and(|since| since + self.slack < self.now);
        let is_kept = |revision: &Revision| {
            ledger
                .revisions
                .iter()
                .rev()
                .take(HISTORY)
                .any(|kept| kept.template == revision.template && !kept.is_orphaned)
        };
        let is_ended_by = |policy: Policy| {
            let matching = self.in_force(policy).filter(|version| version.matches(workload));
            let mut matching = matching.filter(|_| self.policy(policy).is_strict());
            matching.any(|version| {
                let has_been_healthy = |revision: &Revision| {
                    let wanted = self.wanted(policy, version, workload, revision.build);
                    let Holding { edit, healthy_with, idle_with, .. } = ledger.holding(policy);
                    let has_failed = self.policy(policy).report.failing.contains(&workload);
                    let mut all =
                        healthy_with.iter().chain(idle_with.iter().filter(|_| !has_failed));
                    // A workload that has none of its edits is bound once it has been healthy at all.
                    all.any(|had| *had == wanted || had.is_some() || edit.is_none())
                };
                let conforms = |revision: &Revision| {
                    revision.shape.edit(policy, revision.build)
                        == self.wanted(policy, version, workload, revision.build)
                        && (policy != Policy::Guard || revision.shape.forbidden().next().is_none())
                };
                // A strict policy need not believe a ControllerRevision, which anyone with the right can make up.
                let is_unverified = ledger.setup.kind != Kind::Deployment
                    && !earlier.iter().any(|of| of.is_on_record);
                (is_unverified || ledger.revisions.iter().any(has_been_healthy))
                    && !earlier.iter().all(conforms)
            })
        };
        is_down && earlier.iter().any(is_kept) && !Policy::ALL.into_iter().any(is_ended_by)
    }

    /// Only a strict policy refuses.
    pub(super) fn judge_refusal(
        &mut self,
        workload: usize,
        rule: &'static str,
        why: String,
    ) -> Verdict {
        if !self.may_be_under_strict(workload) {
            return self.broken(Promise::RunningWorkloadsHeal, rule, workload, why);
        }
        self.reached.insert(Milestone::StrictRefusal);
        Ok(())
    }

    fn judge_own_values(
        &self,
        workload: usize,
        Revision { shape, build, .. }: &Revision,
    ) -> Verdict {
        if let Some(field) = shape.stray_field(&self.sequence.workloads[workload], *build) {
            let detail = format!("see the {field} of {shape:?}");
            return self.broken(Promise::UndoIsExact, "an owner's value is lost", workload, detail);
        }
        let mut on_pods =
            Policy::ALL.into_iter().filter(|policy| self.edits_pods(*policy, workload));
        match on_pods.find_map(|policy| shape.edit(policy, *build)) {
            Some(edit) => self.broken(
                Promise::NoSurpriseRestart,
                "an edit for Pods is in the template",
                workload,
                format!("{edit:?}"),
            ),
            None => Ok(()),
        }
    }

    fn judge_creation(&mut self, workload: usize, new: Revision) -> Verdict {
        let ledger = &mut self.workloads[workload];
        // A strict policy need not believe what the orphans say.
        if !ledger.orphaned.is_empty() {
            ledger.revisions.append(&mut ledger.orphaned);
            ledger.revisions.iter_mut().for_each(|revision| revision.is_orphaned = true);
            for policy in self.template_policies(workload) {
                let edit = new.shape.edit(policy, new.build);
                self.note_grant(
                    Grant { workload, build: new.build, policy, edit, path: Path::Creation },
                    false,
                );
            }
        } else {
            let pods = std::mem::take(&mut ledger.pods);
            *ledger = WorkloadLedger {
                setup: ledger.setup,
                pods,
                touched_at: self.now,
                created_at: self.now,
                ..Default::default()
            };
            for policy in self.template_policies(workload) {
                let edit = new.shape.edit(policy, new.build);
                let grant =
                    Grant { workload, build: new.build, policy, edit, path: Path::Creation };
                self.judge_withheld(grant, false)?;
                // Deleting a workload does not end its turn, so the one that takes its place may lose the edit.
                let may_lose_it = self.has_turn(workload, policy)
                    || self.policy(policy).report.failing.contains(&workload);
                let fallbacks = Vec::from_iter(
                    (may_lose_it && !self.policy(policy).is_strict()).then_some(None),
                );
                self.workloads[workload].holdings[policy as usize] =
                    Holding { edit, since: self.now, fallbacks, ..Holding::default() };
            }
            self.judge_forbidden(workload, &Shape::default(), &new.shape)?;
        }
        self.workloads[workload].note_template(new);
        Ok(())
    }

    fn judge_forbidden(&self, workload: usize, old: &Shape, new: &Shape) -> Verdict {
        let is_guarded = self.is_guarded(workload) && !self.edits_pods(Policy::Guard, workload);
        match new.forbidden().find(|key| is_guarded && !old.forbidden().any(|had| had == *key)) {
            Some(key) => self.broken(
                Promise::StrictPoliciesHold,
                "a template gains a forbidden toleration",
                workload,
                key.to_owned(),
            ),
            None => Ok(()),
        }
    }

    /// For an existing workload that is not being put back.
    fn judge_stranding(&self, workload: usize, old: &Shape, new: &Shape) -> Verdict {
        let has_node = self.spare_node_since.is_some();
        let is_at_stake =
            self.workloads[workload].replicas > 0 || !self.may_be_under_strict(workload);
        if new.is_stranded(has_node) && !old.is_stranded(has_node) && is_at_stake {
            let rule = "an edit strands a workload that can run without it";
            return self.broken(Promise::RunningWorkloadsHeal, rule, workload, format!("{new:?}"));
        }
        Ok(())
    }

    pub(super) fn follow_workload(&mut self, workload: usize, object: &Value) -> Verdict {
        let ledger = &mut self.workloads[workload];
        let replicas = object["spec"]["replicas"].as_u64().unwrap_or(1) as usize;
        if std::mem::replace(&mut ledger.replicas, replicas) != replicas {
            ledger.touched_at = self.now;
        }
        if replicas == 0 {
            self.release_place(workload);
        }
        self.follow_template(workload, object)?;
        let revisions = self.workloads[workload].revisions.iter_mut().rev();
        match object["metadata"]["annotations"]["podloom.dev/record"].is_string() {
            true => revisions.take(2).for_each(|revision| revision.is_on_record = true),
            false => revisions.for_each(|revision| revision.is_on_record = false),
        }
        Ok(())
    }

    fn follow_template(&mut self, workload: usize, object: &Value) -> Verdict {
        let Some(present) = self.workloads[workload].revisions.last_mut() else { return Ok(()) };
        if present.template != *template_of(object) {
            let new = revision(object, present.build);
            self.judge_own_values(workload, &new)?;
            return self.judge_step(workload, new);
        } else if present.annotations != object["metadata"]["annotations"] {
            present.annotations = object["metadata"]["annotations"].clone();
        }
        Ok(())
    }

    fn judge_step(&mut self, workload: usize, new: Revision) -> Verdict {
        let ledger = &self.workloads[workload];
        let (old, build) = (ledger.present().unwrap().shape.clone(), new.build);
        let was_well = ledger.down_since().is_none();
        let changed = Policy::ALL
            .into_iter()
            .filter(|policy| old.edit(*policy, build) != new.shape.edit(*policy, build));
        let changed: Vec<_> = changed.collect();
        let detail = format!("{old:?} became {:?}", new.shape);
        // The guardrails also remove the toleration that another policy added.
        let is_guarded = self.in_force(Policy::Guard).any(|version| version.is_paced);
        if changed.is_empty() && !(is_guarded && old.forbidden().ne(new.shape.forbidden())) {
            return self.broken(
                Promise::NoSurpriseRestart,
                "a step changes no edit",
                workload,
                detail,
            );
        }
        let mut is_forward = false;
        for policy in changed {
            let edit = new.shape.edit(policy, build);
            let is_due = self.in_force(policy).any(|version| {
                version.is_paced && self.wanted(policy, version, workload, build) == edit
            });
            let path = match self.is_put_back(workload, policy, edit) {
                // It has been put back already, so this is another try.
                true if !(is_due
                    && self.workloads[workload].holding(policy).path == Path::Back) =>
                {
                    Path::Back
                }
                _ if is_due => Path::Step,
                _ => {
                    return self.broken(
                        Promise::NoSurpriseRestart,
                        "a step that no policy asks for",
                        workload,
                        detail,
                    );
                }
            };
            let grant = Grant { workload, build, policy, edit, path };
            if path == Path::Step {
                self.judge_reach(grant)?;
                self.reached.insert(if edit.is_some() { Milestone::Step } else { Milestone::Undo });
            } else if !is_due {
                self.note_revert(workload, policy);
            }
            is_forward |= path == Path::Step;
            self.note_grant(grant, was_well);
        }
        if is_forward {
            self.judge_forbidden(workload, &old, &new.shape)?;
            self.judge_stranding(workload, &old, &new.shape)?;
        }
        self.workloads[workload].note_template(new);
        Ok(())
    }

    /// A workload that runs no more cannot try an edit out, so another may, unless it has failed.
    fn release_place(&mut self, workload: usize) {
        for ledger in &mut self.policies {
            ledger.reached.values_mut().for_each(|reached| _ = reached.remove(&workload));
        }
    }

    pub(super) fn workload_has_gone(&mut self, workload: usize) {
        let ledger = &mut self.workloads[workload];
        ledger.orphaned = std::mem::take(&mut ledger.revisions);
        if !std::mem::take(&mut ledger.leaves_orphans) {
            ledger.orphaned.clear();
        }
        ledger.orphaned.iter_mut().rev().skip(1).for_each(|revision| revision.is_orphaned = true);
        (ledger.touched_at, ledger.deleted_at) = (self.now, Some(self.now));
        self.release_place(workload);
    }
}
