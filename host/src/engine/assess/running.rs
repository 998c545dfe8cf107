//! The "before" of every assessment: the Pods that run.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::admitted::{AdmittedPods, PodAdmission};
use super::stored::RunningWorkload;
use crate::engine::write::{RecordedEdit, Trace, same_scheduling};
use crate::model::pod::earlier::{EarlierAmounts, Given};
use crate::snapshot::NodeIndex;
use crate::snapshot::pods::{PodFacts, PodShape, stable_hash};
use crate::workload::Template;

/// A workload's Pods differ in their edits only while a change is reaching them.
const MAX_TRACES: usize = 4;

/// The Pods that have a node, by the hash of their namespace and owner.
#[derive(Default)]
pub struct RunningPods(HashMap<u64, Vec<Arc<PodShape>>>);

/// One template's Pods, once for each set of edits that some of them have. It is never empty.
pub struct PodsSoFar<'a> {
    all: Vec<AdmittedPods<'a>>,
    /// Those of them that must not be disrupted.
    pub protected: Option<Box<str>>,
}

impl RunningPods {
    pub fn new(pods: &[PodFacts], nodes: &NodeIndex) -> Self {
        let (mut running, mut seen) = (Self::default(), HashSet::new());
        for PodFacts { shape, node, .. } in pods {
            if !seen.contains(&Arc::as_ptr(shape))
                && node.as_deref().is_some_and(|name| nodes.ids.contains_key(name))
            {
                seen.insert(Arc::as_ptr(shape));
                let key = stable_hash((&*shape.namespace, &*shape.owner));
                running.0.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(shape.clone());
            }
        }
        running
    }

    fn shapes(&self, workload: RunningWorkload, template: &Template) -> Vec<&PodShape> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let owner = workload.owner(template);
        let keys = owner.names.iter().map(|name| stable_hash((&*owner.namespace, &**name)));
        let named = keys.filter_map(|key| self.0.get(&key)).flatten();
        named.map(Arc::as_ref).filter(|shape| owner.selector.matches(&shape.labels)).collect()
    }

    /// A stored template's Pods, with the edits that their traces show. Where no Pod runs, or one was written by hand
    /// and has no trace, they are what `earlier` makes of the template. `recorded` are the workload's edits.
    pub fn of<'a>(
        &self,
        workload: RunningWorkload,
        template: &Template,
        recorded: &[RecordedEdit],
        earlier: &PodAdmission<'a>,
    ) -> PodsSoFar<'a> {
        let shapes = self.shapes(workload, template);
        let known = shapes.iter().filter(|shape| !shape.is_declared || shape.trace.is_some());
        let mut traces: Vec<_> = known.map(|shape| shape.trace.as_deref()).collect();
        traces.sort_unstable();
        traces.dedup();
        let traced = |trace: &Option<&str>| earlier.traced(template, &Trace::read(*trace).edits());
        let mut all: Vec<_> = traces.iter().take(MAX_TRACES).map(traced).collect();
        if all.is_empty() {
            all.push(earlier.admit(template));
        }
        let complete = |mut pods: AdmittedPods<'a>| {
            pods.are_running = !shapes.is_empty();
            pods.with_recorded(recorded.iter().filter(|entry| entry.template == template.path))
        };
        PodsSoFar {
            all: all.into_iter().map(complete).collect(),
            protected: shapes.iter().find_map(|shape| shape.protected.clone()),
        }
    }
}

impl<'a> PodsSoFar<'a> {
    /// Some that differ from `after`, if any do.
    pub fn unlike(&self, after: &AdmittedPods) -> Option<&AdmittedPods<'a>> {
        self.all.iter().find(|pods| !same_scheduling(&pods.pod.view, &after.pod.view))
    }

    /// Tells a template which amounts these Pods were given.
    pub fn remind(&self, template: &mut Template) {
        let mut earlier = EarlierAmounts::default();
        for (given, pods) in [Given::Now, Given::Before].into_iter().zip(&self.all) {
            for call in pods.calls() {
                call.edits
                    .iter()
                    .for_each(|(path, change)| earlier.note(given, &call.policy, path, change));
            }
        }
        template.remember(earlier);
    }

    pub fn any(&self) -> &AdmittedPods<'a> {
        &self.all[0]
    }
}
