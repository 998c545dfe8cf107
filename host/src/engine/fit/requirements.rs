//! What a template's Pods ask of a node, once the API server and their controller have added to them.

use super::obstacle::{Obstacle, PodRefusal};
use super::platforms::{BuiltImage, PodImages};
use crate::model::footprint::Footprint;
use crate::model::journal::EditError;
use crate::model::types::{Labels, NodeTerm, PodTerm, Resources, SpreadConstraint, Toleration};
use crate::model::{defaults, pod, read};
use crate::snapshot::node_pools::class_tolerations;
use crate::snapshot::pods::{required_pod_terms, with_overhead};
use crate::support::text::near_match;
use crate::workload::Template;

#[derive(Clone, Default)]
pub struct PodRequirements {
    pub selector: Labels,
    pub terms: Vec<NodeTerm>,
    pub tolerations: Vec<Toleration>,
    /// Those for its extended resources, which not every API server adds.
    pub resource_tolerations: Vec<Toleration>,
    /// Effective, with the overhead.
    pub amounts: Resources,
    pub qos_class: &'static str,
    pub node_name: Option<String>,
    /// The constraints that are `DoNotSchedule`.
    pub spread: Vec<SpreadConstraint>,
    /// The required terms of its pod affinity.
    pub affinity: Vec<PodTerm>,
    pub refusals: Vec<PodRefusal>,
    pub is_daemon: bool,
    pub images: Option<PodImages>,
    /// Those of its images whose platforms are known. A fit check fills it in.
    pub built: Vec<BuiltImage>,
}

/// Without the pod-level resources, where the cluster drops them.
pub fn footprint_in_cluster(template: &Template) -> Result<Footprint, EditError> {
    let footprint = Footprint::of(&template.view)?;
    Ok(if template.context.cluster.drops_pod_resources {
        footprint.without_pod_level()
    } else {
        footprint
    })
}

fn missing<'a>(
    kind: &'static str,
    name: String,
    all: impl Iterator<Item = &'a String>,
) -> PodRefusal {
    let near = near_match(&name, all.map(String::as_str)).map(str::to_owned);
    PodRefusal::MissingClass { kind, name, near }
}

impl PodRequirements {
    fn filled(fill: impl FnOnce(&mut Self) -> Result<(), PodRefusal>) -> Self {
        let mut requirements = Self::default();
        let refusal = fill(&mut requirements).err();
        requirements.refusals.extend(refusal);
        requirements
    }

    /// What the DaemonSet controller goes by: neither classes nor resources.
    pub fn of_daemon_controller(template: &Template) -> Self {
        Self::filled(|pod| pod.read_placement(template))
    }

    pub fn of(template: &Template) -> Self {
        Self::filled(|pod| {
            pod.read_placement(template)?;
            pod.images = Some(PodImages::of(template));
            pod.read_rest(template)?;
            pod.add_classes(template)
        })
    }

    fn read_placement(&mut self, template: &Template) -> Result<(), PodRefusal> {
        let view = &*template.view;
        self.selector = read::at(view, &["spec", "nodeSelector"])?;
        self.terms = pod::required_node_terms(view)?;
        self.node_name = read::spec_name(view, "nodeName")?;
        self.is_daemon = template.context.workload.kind == "DaemonSet";
        self.tolerations = defaults::pod_tolerations(
            read::at(view, &["spec", "tolerations"])?,
            self.is_daemon,
            view["spec"]["hostNetwork"] == true,
        );
        Ok(())
    }

    fn read_rest(&mut self, template: &Template) -> Result<(), PodRefusal> {
        let view = &*template.view;
        self.tolerations.extend(class_tolerations(&self.selector, &self.terms));
        let footprint = footprint_in_cluster(template)?;
        (self.amounts, self.qos_class) = (footprint.effective(), footprint.qos_class());
        if self.amounts.iter().any(|(_, name, _)| name.contains('/')) {
            self.resource_tolerations =
                defaults::extended_resource_tolerations(&read::containers(view)?);
        }
        // A pod that names its node never meets the scheduler.
        if self.node_name.is_none() {
            self.spread = read::at(view, &["spec", "topologySpreadConstraints"])?;
            self.spread.retain(|constraint| constraint.when_unsatisfiable != "ScheduleAnyway");
            self.affinity = required_pod_terms(view, "podAffinity")?;
        }
        Ok(())
    }

    fn add_classes(&mut self, template: &Template) -> Result<(), PodRefusal> {
        let (view, cluster) = (&*template.view, &template.context.cluster);
        if let Some(name) = read::spec_name(view, "priorityClassName")?
            && !cluster.priority_classes.contains_key(&name)
            && !matches!(name.as_str(), "system-cluster-critical" | "system-node-critical")
        {
            self.refusals.push(missing("PriorityClass", name, cluster.priority_classes.keys()));
        }
        let Some(name) = read::spec_name(view, "runtimeClassName")? else { return Ok(()) };
        let classes = &cluster.runtime_classes;
        let class = classes
            .get(&name)
            .ok_or_else(|| missing("RuntimeClass", name.clone(), classes.keys()))?;
        self.tolerations.extend(class.tolerations.iter().cloned());
        self.amounts = with_overhead(std::mem::take(&mut self.amounts), class.overhead.clone());
        for (key, value) in &class.node_selector {
            let replaced = self.selector.insert(key.clone(), value.clone());
            if let Some(of_pod) = replaced.filter(|other| other != value) {
                let (key, of_class) = (key.clone(), value.clone());
                return Err(PodRefusal::SelectorClash { class: name, key, of_class, of_pod });
            }
        }
        Ok(())
    }

    /// The labels that a node must have, whatever their values.
    pub fn topology_keys(&self) -> impl Iterator<Item = &String> {
        let spread = self.spread.iter().map(|constraint| &constraint.topology_key);
        spread.chain(self.affinity.iter().map(|term| &term.topology_key))
    }

    /// Stops asking for whatever runs into this obstacle.
    pub(super) fn waive(&mut self, obstacle: &Obstacle) {
        match obstacle {
            Obstacle::NodeName(_) => self.node_name = None,
            Obstacle::Label { key, value, .. } => {
                self.selector.retain(|k, v| (k, &*v) != (key, value))
            }
            Obstacle::NodeAffinity(terms) => {
                let is_new = |rule: &_| !terms.iter().flatten().any(|(waived, _)| waived == rule);
                for term in &mut self.terms {
                    term.match_expressions.retain(is_new);
                    term.match_fields.retain(is_new);
                }
                if self.terms.contains(&NodeTerm::default()) {
                    self.terms.clear();
                }
            }
            Obstacle::Platform(_) => self.images = None,
            Obstacle::Taint(taint) => self.tolerations.push(taint.toleration()),
            Obstacle::TooSmall { resource, .. } => _ = self.amounts.requests.remove(resource),
            Obstacle::TopologyKey { key, .. } => {
                self.spread.retain(|constraint| constraint.topology_key != *key);
                self.affinity.retain(|term| term.topology_key != *key);
            }
            _ => {}
        }
    }
}
