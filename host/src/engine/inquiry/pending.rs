//! What keeps a Pending pod off each node, which edit is to blame, and the least that would let it run.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;

use super::additions;
use super::origins::{Lineage, OriginEdit};
use crate::engine::assess::remedies::{self, MAX_CHANGES, Remedy};
use crate::engine::assess::{AdmittedPods, Cause, ChangeSide, RunningWorkload, Unchecked, assess};
use crate::engine::fit::amount::rounded;
use crate::engine::fit::{
    Fit, NodesByObstacle, Obstacle, PodRefusal, PodRequirements, limit_range,
};
use crate::engine::simulation::{NewPod, NodeAvailability, Simulator, WorkloadRollout};
use crate::model::{defaults, read};
use crate::snapshot::NodeId;
use crate::snapshot::pods::with_overhead;
use crate::support::text::count;
use crate::workload::attachments::items;
use crate::workload::kinds::KindRegistry;
use crate::workload::{ObjectView, Template};

const MAX_TRIALS: usize = 200;

#[derive(Serialize)]
pub struct NodeGroup {
    /// Such as "2 lack pool=gpu".
    pub reason: String,
    pub nodes: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingAnalysis {
    /// Each node is under the first thing that keeps the pod off it.
    pub node_groups: Vec<NodeGroup>,
    /// The nodes that would take it now.
    pub open_nodes: Vec<String>,
    /// How many nodes the scheduler has refused it for no reason that podloom finds.
    pub unexplained_nodes: usize,
    pub blame: Option<OriginEdit>,
    pub smallest_change: Option<String>,
    /// For a claim that cannot be met.
    pub next_step: Option<String>,
    pub unchecked: Vec<Unchecked>,
}

struct Placement {
    fit: Fit,
    obstacles: NodesByObstacle,
    /// Each with what it could give the pod beyond its requests.
    open: Vec<NodeAvailability>,
}

struct Inquiry<'a> {
    simulator: &'a mut Simulator,
    template: Template,
    rollout: WorkloadRollout,
}

impl Inquiry<'_> {
    fn place(&mut self, view: &Value) -> Placement {
        let (snapshot, template) =
            (self.simulator.snapshot().clone(), self.template.with_view(view.clone()));
        let mut requirements = PodRequirements::of(&template);
        let is_of_class =
            |one: &_| matches!(one, PodRefusal::MissingClass { kind: "RuntimeClass", .. });
        if requirements.refusals.iter().any(is_of_class) {
            let overhead = read::at(&self.template.view, &["spec", "overhead"]).unwrap_or_default();
            requirements.amounts = with_overhead(requirements.amounts, overhead);
        }
        // The Pod exists, so the API server has nothing more to refuse.
        requirements.refusals.clear();
        let (fit, mut obstacles) = self.rollout.fit_context(&snapshot).fit_by_node(requirements);
        let pod = NewPod::with_fit(&snapshot, &self.rollout, &template, "", fit);
        let mut open = Vec::new();
        for mut opening in self.simulator.openings(&self.rollout, &pod) {
            let Some(obstacle) = opening.obstacle.take() else {
                for (resource, free) in &mut opening.free {
                    let taken =
                        pod.fit.pod.amounts.requests.get(resource).map_or(0, |one| one.millis());
                    let least = limit_range::least(&template, &snapshot.usage, resource);
                    *free = free.checked_sub(taken).filter(|left| *left >= least).unwrap_or(0);
                }
                open.push(opening);
                continue;
            };
            match obstacles.iter_mut().find(|(_, other)| *other == obstacle) {
                Some((nodes, _)) => nodes.push(opening.node),
                None => obstacles.push((vec![opening.node], obstacle)),
            }
        }
        Placement { fit: pod.fit, obstacles, open }
    }

    /// The plugin that keeps the pod from running, and the pod as it would run without it.
    fn blame(&mut self, lineage: &Lineage, view: &Value) -> (Option<OriginEdit>, Option<Value>) {
        let snapshot = self.simulator.snapshot().clone();
        let after = AdmittedPods::new(&snapshot, self.template.with_view(view.clone()))
            .with_recorded(lineage.edits.iter().map(|(edit, _)| edit));
        let before = after.without_edits();
        let side = |pods| ChangeSide { pods, volumes: &self.rollout.volumes.reach };
        let (found, fit) = assess(side(&before), side(&after));
        let runs = |pod: &Template| !self.place(&pod.view).open.is_empty();
        let cure = after.suspects(&before).cure(&after.pod, runs);
        // The Pod exists, so a class that has gone since is not what keeps it waiting.
        let of_empty_nodes = found.cause.filter(|_| fit.pod.refusals.is_empty());
        let cause = of_empty_nodes.or_else(|| Some(cure.as_ref()?.0.clone()));
        let cure = cure.filter(|(cured, _)| Some(cured) == cause.as_ref());
        let Some(Cause::Plugin { policy, plugin }) = cause else { return (None, None) };
        let mut edits = lineage.edits.iter();
        let made = edits.rfind(|(edit, _)| edit.policy == policy && edit.plugin == plugin);
        (
            made.map(|(_, at)| OriginEdit { policy, plugin, old: None, at }),
            cure.map(|(_, pod)| Value::clone(&pod.view)),
        )
    }

    /// Tries the cheapest sets of changes first. Where taking an edit back would do, it leaves the owner's values alone.
    fn smallest_change(&mut self, view: &Value, unedited: Option<Value>) -> Option<String> {
        let (mut queue, mut seen) = (vec![(Vec::<Remedy>::new(), view.clone())], HashSet::new());
        queue.extend(
            unedited
                .clone()
                .map(|unedited| (vec![remedies::taking_back(view, &unedited)], unedited)),
        );
        for _ in 0..MAX_TRIALS {
            let cheapest = (0..queue.len()).min_by_key(|place| {
                queue[*place].0.iter().map(|remedy| remedy.cost).sum::<u32>()
            })?;
            let (made, view) = queue.remove(cheapest);
            if !seen.insert(view.to_string()) {
                continue;
            }
            let Placement { mut obstacles, open, .. } = self.place(&view);
            if let Some(text) = describe(&made, &open) {
                return Some(text);
            }
            obstacles.sort_by_key(|(nodes, _)| Reverse(nodes.len()));
            let ways = obstacles.iter().flat_map(|(_, obstacle)| remedies::readings(obstacle));
            for obstacle in ways.filter(|_| made.len() < MAX_CHANGES) {
                let mut changed = view.clone();
                if let Some(remedy) =
                    remedies::apply(&obstacle, &mut changed).filter(|_| changed != view)
                    && !unedited
                        .as_ref()
                        .is_some_and(|own| remedies::overrules(own, &view, &changed))
                {
                    queue.push(([&made[..], &[remedy]].concat(), changed));
                }
            }
        }
        None
    }

    fn analyse(&mut self, lineage: &Lineage, view: &Value) -> PendingAnalysis {
        let snapshot = self.simulator.snapshot().clone();
        let Placement { fit, obstacles, open } = self.place(view);
        let name = |node: &NodeId| snapshot.node_index().names[*node].clone();
        let group = |(nodes, obstacle): &(Vec<NodeId>, Obstacle)| NodeGroup {
            reason: obstacle.describe(nodes.len()),
            nodes: nodes.iter().map(name).collect(),
        };
        let is_stuck = open.is_empty();
        let (blame, unedited) = if is_stuck { self.blame(lineage, view) } else { (None, None) };
        let of_claim = obstacles.iter().rfind(|(_, obstacle)| obstacle.claim().is_some());
        let mut unchecked = Unchecked::of(&snapshot, &self.rollout, &self.template, &fit);
        unchecked.retain(|gap| gap.decides(true) || *gap == Unchecked::AttachLimits);
        PendingAnalysis {
            node_groups: obstacles.iter().map(group).collect(),
            open_nodes: open.iter().map(|opening| name(&opening.node)).collect(),
            unexplained_nodes: 0,
            blame,
            smallest_change: is_stuck.then(|| self.smallest_change(view, unedited)).flatten(),
            next_step: of_claim.filter(|_| is_stuck).map(|(_, obstacle)| obstacle.next_step()),
            unchecked,
        }
    }
}

/// `None` unless the changes open a node that has some of each resource whose request they lower.
fn describe(made: &[Remedy], open: &[NodeAvailability]) -> Option<String> {
    let lowered: Vec<_> = made.iter().filter_map(|remedy| remedy.lowers.as_ref()).collect();
    let free = |opening: &NodeAvailability, resource: &String| {
        opening.free.iter().find(|(name, _)| name == resource).map_or(0, |(_, free)| *free)
    };
    let usable =
        open.iter().filter(|opening| lowered.iter().all(|resource| free(opening, resource) > 0));
    let roomiest =
        usable.max_by_key(|opening| lowered.first().map(|resource| free(opening, resource)))?;
    let text = |remedy: &Remedy| match &remedy.lowers {
        Some(resource) => {
            format!("{} to {}", remedy.text, at_most(resource, free(roomiest, resource)))
        }
        None => remedy.text.clone(),
    };
    let nodes = if lowered.is_empty() {
        format!(", which opens {}", count(open.len(), "node"))
    } else {
        String::new()
    };
    Some(format!("{}{nodes}", made.iter().map(text).collect::<Vec<_>>().join(", and ")))
}

/// Rounded down, since the amount is a ceiling.
fn at_most(resource: &str, millis: u128) -> String {
    const MEBIBYTE: u128 = 1000 << 20;
    match millis {
        _ if resource == "cpu" && !millis.is_multiple_of(1000) => format!("{millis}m"),
        MEBIBYTE.. => format!("{}Mi", millis / MEBIBYTE),
        _ => rounded(resource, millis),
    }
}

/// Why a Pod with no node has none, in the scheduler's words if it has spoken.
pub fn scheduler_words(pod: &Value) -> String {
    let gates: Vec<_> =
        items(&pod["spec"]["schedulingGates"]).filter_map(|gate| gate["name"].as_str()).collect();
    let condition =
        items(&pod["status"]["conditions"]).find(|condition| condition["type"] == "PodScheduled");
    match condition.and_then(|condition| condition["message"].as_str()) {
        _ if !gates.is_empty() => format!("it waits for the scheduling gates {}", gates.join(", ")),
        Some(message) => format!("the scheduler says: {message}"),
        None => format!(
            "the scheduler `{}` has said nothing of it",
            pod["spec"]["schedulerName"].as_str().unwrap_or(defaults::SCHEDULER)
        ),
    }
}

/// Whether the scheduler has tried the Pod, and found no node.
pub(super) fn is_refused(pod: &Value) -> bool {
    items(&pod["status"]["conditions"]).any(|condition| {
        condition["type"] == "PodScheduled"
            && condition["status"] == "False"
            && condition["reason"] != "SchedulingGated"
    })
}

/// `None` for a Pod that cannot be read.
pub fn analyse(
    simulator: &mut Simulator,
    pod: &Value,
    lineage: &Lineage,
) -> Option<PendingAnalysis> {
    let (snapshot, object) = (simulator.snapshot().clone(), ObjectView::of(pod));
    let template = object
        .templates(&KindRegistry::default(), &snapshot.context(object, "default"))
        .ok()??
        .pop()?;
    let rollout = RunningWorkload { view: object, rollout: None, referrers: &[] }
        .rollout(&snapshot, &template);
    // These come and go with the class, and the fit check adds them again.
    let mut view = lineage.view.clone();
    for (_, path, change) in additions::of_runtime_class(&lineage.view, &snapshot.facts) {
        change.revert(&path, &mut view);
    }
    let mut analysis = Inquiry { simulator, template, rollout }.analyse(lineage, &view);
    if is_refused(pod) {
        analysis.unexplained_nodes = std::mem::take(&mut analysis.open_nodes).len();
    }
    Some(analysis)
}

/// What is to become of a template's next Pod, if no node could take it even when empty and no pool could make one.
pub fn analyse_template(
    simulator: &mut Simulator,
    workload: ObjectView,
    template: &Template,
) -> Option<(String, PendingAnalysis)> {
    let snapshot = simulator.snapshot().clone();
    let rollout = RunningWorkload { view: workload, rollout: None, referrers: &[] }
        .rollout(&snapshot, template);
    let template = limit_range::with_defaults(template, &snapshot.usage);
    let fit = rollout.fit_context(&snapshot).fit(PodRequirements::of(&template));
    if let Some(refusal) = fit.pod.refusals.first() {
        return Some((format!("would be refused: {refusal}"), PendingAnalysis::default()));
    }
    let (lineage, view) =
        (Lineage::of_template(workload.object, &template.path), template.view.clone());
    let analyse = || Inquiry { simulator, template, rollout }.analyse(&lineage, &view);
    fit.is_nowhere().then(analyse).map(|analysis| ("would fit no node".to_owned(), analysis))
}
