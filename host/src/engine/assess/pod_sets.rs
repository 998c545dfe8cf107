//! A cluster's Pods, sorted by what would be made in their place.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::Value;

use super::admitted::AdmittedPods;
use super::planner::Planner;
use super::stored::{RunningWorkload, StoredWorkload, WorkloadId};
use crate::engine::fit::{FitContext, PodRequirements};
use crate::engine::simulation::{GroupId, NewPod, Simulator, WorkloadRollout};
use crate::engine::write::{Record, Trace, revert};
use crate::policy::{Policy, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::pods::{PodFacts, PodShape};
use crate::support::error::{Problem, Result};
use crate::workload::ownership::{OwnerChain, Ownership};
use crate::workload::strategy::{RolloutSpec, Strategy};
use crate::workload::{ObjectView, Template, WorkloadKey};

/// For each template that a plan has rolled out, by its path: its new Pods' view, as JSON.
pub type RolledOut = HashMap<(WorkloadId, String), Box<str>>;

/// The Pods that one template makes, or some that are alike and have no template at hand.
pub struct PodSet<'a> {
    pub key: WorkloadKey,
    /// The workload, and the template's position in it.
    stored: Option<(WorkloadId, &'a StoredWorkload, usize)>,
    /// It is empty for a template with no Pod.
    pub groups: Vec<GroupId>,
    /// Those that the cluster really has.
    pub pods: Vec<&'a PodFacts>,
    /// That of the latest of its pods.
    latest: Option<Arc<PodShape>>,
    pub replicas: u64,
}

/// The next Pod of a set.
pub struct ReplacementPod {
    /// The workload, or the Pod that stands for it.
    pub object: Value,
    /// As the API server admits it.
    pub template: Template,
    pub rollout: WorkloadRollout,
    /// Why a policy refuses it.
    pub denial: Option<Problem>,
    revision: Box<str>,
    /// How the workload replaces its Pods when its template changes. Absent where that is not known.
    strategy: Option<RolloutSpec>,
}

pub struct PodSets<'a> {
    pub planner: &'a Planner<'a>,
    /// Those of one workload are next to each other.
    pub all: Vec<PodSet<'a>>,
    rolled_out: RolledOut,
}

impl<'a> PodSet<'a> {
    pub fn workload(&self) -> Option<&'a StoredWorkload> {
        self.stored.map(|(_, stored, _)| stored)
    }

    pub fn is_daemon(&self) -> bool {
        self.key.kind() == "DaemonSet"
    }

    /// Whether it is a Pod that has no owner.
    pub fn is_bare(&self) -> bool {
        self.key.kind() == "Pod"
    }

    pub fn is_batch(&self) -> bool {
        matches!(self.key.kind(), "Job" | "CronJob")
    }

    /// Whether a policy on templates can reach it.
    pub fn is_editable(&self) -> bool {
        self.workload().is_some_and(|stored| {
            let object = stored.object();
            stored.rollout.is_some() && Ownership::of(ObjectView::of(&object)).is_top_level()
        })
    }

    /// One of its Pods whole, if one has been kept.
    pub fn sample(&self) -> Option<Value> {
        self.pods.iter().find_map(|pod| pod.kept.as_ref()?.object())
    }
}

impl ReplacementPod {
    /// One replica of a StatefulSet may have lost its volume while the others can go on, so the fit leaves out what
    /// only one of them claims.
    pub fn pod(&self, snapshot: &ClusterSnapshot) -> NewPod {
        let reach = &self.rollout.volumes.reach;
        let shared = &reach[..reach.partition_point(|volume| volume.ordinal.is_none())];
        let fit = FitContext::in_cluster(snapshot, shared).fit(PodRequirements::of(&self.template));
        let mut pod =
            NewPod::with_fit(snapshot, &self.rollout, &self.template, &self.revision, fit);
        pod.refuse(self.denial.as_ref().map(|problem| problem.message.clone()));
        pod
    }

    /// The rollout that a change of the workload's template would start, if it would start one.
    pub fn next_rollout(&self, snapshot: &ClusterSnapshot) -> Option<(WorkloadRollout, NewPod)> {
        let spec = self.strategy.clone().filter(|spec| !spec.is_gradual)?;
        let rollout = WorkloadRollout { spec, ..self.rollout.clone() };
        let mut pod = NewPod::new(snapshot, &rollout, &self.template, "(next)");
        pod.refuse(self.denial.as_ref().map(|problem| problem.message.clone()));
        Some((rollout, pod))
    }
}

fn address(shape: &Arc<PodShape>) -> usize {
    Arc::as_ptr(shape) as usize
}

impl<'a> PodSets<'a> {
    /// It also tells the simulator how many replicas each owner wants.
    pub fn new(
        planner: &'a Planner<'a>,
        workloads: &'a [StoredWorkload],
        simulator: &mut Simulator,
        rolled_out: RolledOut,
    ) -> Result<Self> {
        let (mut by_shape, mut names) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        // Of two Pods with one name, the later counts.
        for pod in
            planner.snapshot.usage.pods.iter().rev().filter(|pod| names.insert(pod.name_hash))
        {
            by_shape.entry(address(&pod.shape)).or_default().push(pod);
        }
        let set_of = |key, stored, groups: Vec<GroupId>, replicas| {
            let shapes = groups.iter().map(|group| simulator.shape(*group));
            let mut pods: Vec<&PodFacts> = shapes
                .filter_map(|shape| by_shape.get(&address(shape)))
                .flatten()
                .copied()
                .collect();
            pods.sort_by_key(|pod| pod.kept.as_ref().map(|kept| &kept.name));
            let latest =
                simulator.pods_in(&groups).last().map(|pod| simulator.shape(pod.group).clone());
            PodSet { key, stored, groups, pods, latest, replicas }
        };
        let of_workload = |(id, stored): &(WorkloadId, &'a StoredWorkload)| {
            let found = planner.with_any_templates(stored, |workload, templates, _| {
                let set = |(place, template): (usize, &Template)| {
                    let groups = simulator.groups_of(&workload.owner(template));
                    let replicas = workload.spec(template).replicas;
                    set_of(stored.key.clone(), Some((*id, *stored, place)), groups, replicas)
                };
                Ok(templates.iter().enumerate().map(set).collect::<Vec<_>>())
            });
            Ok(found?.unwrap_or_default())
        };
        let mut listed: Vec<_> = WorkloadId::with_each(workloads).collect();
        listed.retain(|(_, stored)| stored.key.kind() != "PodTemplate");
        let of_templates = listed.par_iter().map(of_workload).collect::<Result<Vec<_>>>()?;
        let mut all: Vec<_> = of_templates.into_iter().flatten().collect();

        let mut claimed = HashSet::new();
        all.iter_mut().for_each(|set| set.groups.retain(|group| claimed.insert(*group)));
        let mut loose = Vec::new();
        for group in simulator.group_ids().filter(|group| !claimed.contains(group)) {
            let shape = simulator.shape(group);
            let (kind, name) = shape.owner_parts();
            // A kubelet runs a static pod from a file, and its mirror has the Node as its owner.
            if kind != "Node" && by_shape.contains_key(&address(shape)) {
                loose.push(set_of(
                    WorkloadKey::new(kind, &shape.namespace, name),
                    None,
                    vec![group],
                    0,
                ));
            }
        }
        loose.sort_by(|a, b| a.key.cmp(&b.key));
        for sets in loose.chunk_by_mut(|a, b| a.key == b.key) {
            let replicas = sets.iter().map(|set| set.pods.len() as u64).sum();
            sets.iter_mut().for_each(|set| set.replicas = replicas);
        }
        all.extend(loose);
        all.sort_by(|a, b| a.key.cmp(&b.key));
        for set in &all {
            set.groups.iter().for_each(|group| simulator.set_scale(*group, set.replicas));
        }
        Ok(Self { planner, all, rolled_out })
    }

    /// What takes the place of one of its Pods, in this snapshot. Absent where neither the workload nor the Pod is
    /// at hand.
    pub fn replacement(&self, set: &PodSet, snapshot: &ClusterSnapshot) -> Option<ReplacementPod> {
        let Some((id, stored, place)) = set.stored else { return self.like_its_pod(set, snapshot) };
        let found = self.planner.with_any_templates(stored, |workload, templates, _| {
            let of_template = |template: &Template| {
                let own = workload.spec(template);
                let spec = own.clone().gradual();
                let rollout = RunningWorkload { rollout: Some(&spec), referrers: &[], ..workload }
                    .rollout(snapshot, template);
                let rollout = WorkloadRollout { owner: workload.owner(template), ..rollout };
                let rolled_out = self.rolled_out.get(&(id, template.path.to_string()));
                let (template, denial) = match rolled_out {
                    Some(view) => (template.with_view(serde_json::from_str(view).ok()?), None),
                    None => self.admitted(workload, template, &rollout, snapshot),
                };
                Some((template, rollout, denial, own))
            };
            Ok(templates
                .get(place)
                .and_then(of_template)
                .map(|found| (workload.view.object.clone(), found)))
        });
        let (object, (template, rollout, denial, own)) = found.ok()???;
        let revision = set.latest.as_ref().zip(rollout.revision_label());
        let revision =
            revision.and_then(|(shape, label)| shape.labels.get(label)).unwrap_or("").into();
        let strategy =
            Some(own).filter(|spec| !matches!(spec.strategy, Strategy::Batch | Strategy::Unknown));
        Some(ReplacementPod { object, template, rollout, denial, revision, strategy })
    }

    /// A policy that is not strict lets a replacement keep its old edits where its new ones would not do.
    fn admitted(
        &self,
        workload: RunningWorkload,
        template: &Template,
        rollout: &WorkloadRollout,
        snapshot: &ClusterSnapshot,
    ) -> (Template, Option<Problem>) {
        let (planner, view) = (self.planner, workload.view);
        let (inherits, none) = (Ownership::of(view).is_top_level(), PolicySet::default());
        let is_excluded = planner.excludes(&rollout.owner.namespace);
        let policies = if is_excluded { &none } else { planner.installed };
        let admission = planner.admission(policies, view.object, inherits);
        let pods = admission.admit(template);
        let is_nowhere =
            || rollout.fit_context(snapshot).fit(PodRequirements::of(&pods.pod)).is_nowhere();
        let is_strict = |policy: &Policy| policy.is_strict() && policy.matches_template(template);
        if policies.on_pods(inherits).next().is_some()
            && (pods.stop().is_some() || is_nowhere())
            && !policies.on_pods(inherits).any(is_strict)
        {
            let record = Record::read(view.object, policies).unwrap_or_default();
            return (
                planner
                    .running
                    .of(workload, template, record.current(), &admission)
                    .any()
                    .pod
                    .clone(),
                None,
            );
        }
        (pods.pod.clone(), pods.stop().map(|stop| stop.problem()))
    }

    /// The Pod's owner is taken to make the same again.
    fn like_its_pod(&self, set: &PodSet, snapshot: &ClusterSnapshot) -> Option<ReplacementPod> {
        let (planner, mut object) = (self.planner, set.sample()?);
        object["spec"].as_object_mut()?.shift_remove("nodeName");
        let (policies, inherits) = (planner.proposed, OwnerChain::stated(&object).inherits);
        let is_edited = !(set.is_bare() || planner.excludes(set.key.namespace()))
            && policies.on_pods(inherits).next().is_some();
        let base = if is_edited {
            revert(&object, Trace::of(&object).edits().iter()).0
        } else {
            object.clone()
        };
        let view = ObjectView { object: &base, api_version: "v1", kind: "Pod" };
        let template =
            view.templates(policies.kinds(), &snapshot.context(view, "default")).ok()??.pop()?;
        let spec = RolloutSpec {
            replicas: set.pods.len() as u64,
            ..RolloutSpec::of(view, &template.path)
        };
        let mut rollout = RunningWorkload { view, rollout: Some(&spec), referrers: &[] }
            .rollout(snapshot, &template);
        rollout.owner.names = vec![format!("{}/{}", set.key.kind(), set.key.name())];
        let pods = match is_edited {
            true => planner.admission(policies, &base, inherits).admit(&template),
            false => AdmittedPods::new(snapshot, template),
        };
        let denial =
            pods.stop().filter(|stop| stop.policy().is_strict()).map(|stop| stop.problem());
        let revision =
            rollout.revision_label().and_then(|label| object["metadata"]["labels"][label].as_str());
        let revision = revision.unwrap_or("").into();
        Some(ReplacementPod {
            template: pods.pod.clone(),
            rollout,
            denial,
            revision,
            object,
            strategy: None,
        })
    }
}
