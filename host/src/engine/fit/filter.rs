//! The scheduler's filters, as set operations over the node index.

use fixedbitset::FixedBitSet;

use super::obstacle::{Fit, NearLabel, Obstacle, PodRefusal};
use super::requirements::PodRequirements;
use crate::model::types::{NodeTerm, Requirement};
use crate::snapshot::{CORDON, NodeIndex};

const MAX_OBSTACLES: usize = 6;

/// The nodes that are still in the running, and what put the others out.
struct NodeFilter<'a> {
    index: &'a NodeIndex,
    pod: &'a PodRequirements,
    left: FixedBitSet,
    obstacles: Vec<(usize, Obstacle)>,
}

pub fn eligible_nodes(index: &NodeIndex, pod: &Result<PodRequirements, PodRefusal>) -> Fit {
    let total = index.len();
    let pod = match pod {
        Ok(pod) => pod,
        Err(refusal) => return Fit { total, refusal: Some(refusal.clone()), ..Fit::default() },
    };
    let mut filter =
        NodeFilter { index, pod, left: index.others(index.set([])), obstacles: Vec::new() };
    filter.by_labels();
    filter.by_taints();
    filter.by_size();
    Fit { eligible: filter.left.count_ones(..), total, refusal: None, obstacles: filter.obstacles }
}

fn with_near_labels(index: &NodeIndex, term: &NodeTerm) -> Vec<(Requirement, NearLabel)> {
    let with_near = |rule: &Requirement| {
        let sought =
            rule.values.first().filter(|_| rule.operator == "In" && index.meeting(rule).is_clear());
        (rule.clone(), sought.and_then(|value| index.near_label(&rule.key, value)))
    };
    term.match_expressions.iter().chain(&term.match_fields).map(with_near).collect()
}

impl NodeFilter<'_> {
    fn by_labels(&mut self) {
        let Self { index, pod, .. } = *self;
        if let Some(name) = &pod.node_name {
            self.keep(&index.set(index.names.get(name)), || Obstacle::NodeName(name.clone()));
        }
        for (key, value) in &pod.selector {
            self.keep(&index.labelled(key, std::slice::from_ref(value)), || Obstacle::Label {
                key: key.clone(),
                value: value.clone(),
                near: index.near_label(key, value),
            });
        }
        if let Some(passing) =
            pod.terms.iter().map(|term| index.meeting_term(term)).reduce(|a, b| &a | &b)
        {
            self.keep(&passing, || {
                Obstacle::NodeAffinity(
                    pod.terms.iter().map(|term| with_near_labels(index, term)).collect(),
                )
            });
        }
    }

    fn by_taints(&mut self) {
        let Self { index, pod, .. } = *self;
        for (taint, holders) in &index.taints {
            let holders = holders.iter().map(|position| *position as usize);
            // A pod that names its node never meets the scheduler, but the kubelet still evicts it.
            if holders.clone().any(|position| self.left.contains(position))
                && (pod.node_name.is_none() || taint.effect == "NoExecute")
                && !pod.tolerations.iter().any(|toleration| toleration.tolerates(taint))
            {
                self.remove(holders, || match taint.key.as_str() {
                    CORDON => Obstacle::Cordon,
                    _ => Obstacle::Taint(taint.clone()),
                });
            }
        }
    }

    fn by_size(&mut self) {
        let Self { index, pod, .. } = *self;
        for (resource, amount) in pod.requests.iter().filter(|(_, amount)| !amount.is_zero()) {
            let request = if resource == "cpu" { *amount } else { amount.ceil() };
            let offers = index.offers.get(resource).unwrap_or(&index.unnamed);
            let short: Vec<_> =
                self.left.ones().filter(|position| offers[*position] < request.millis()).collect();
            self.remove(short, || Obstacle::TooSmall { resource: resource.clone(), request });
        }
        self.remove(index.full.iter().map(|position| *position as usize), || Obstacle::TakesNoPods);
    }

    fn keep(&mut self, passing: &FixedBitSet, obstacle: impl Fn() -> Obstacle) {
        self.note(self.left.difference_count(passing), obstacle);
        self.left.intersect_with(passing);
    }

    fn remove(
        &mut self,
        failing: impl IntoIterator<Item = usize>,
        obstacle: impl Fn() -> Obstacle,
    ) {
        let mut count = 0;
        for position in failing {
            count += usize::from(self.left.contains(position));
            self.left.remove(position);
        }
        self.note(count, obstacle);
    }

    fn note(&mut self, count: usize, obstacle: impl Fn() -> Obstacle) {
        if count > 0 && self.obstacles.len() < MAX_OBSTACLES {
            self.obstacles.push((count, obstacle()));
        }
    }
}
