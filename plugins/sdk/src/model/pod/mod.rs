//! A pod template under edit: the reads of the `pod` resource in `wit/`. The edits are in
//! `placement`, `removals`, `tolerations`, `resources`, `claims`, `lifecycle` and `fields`, and `result` judges what
//! they come to.

mod claims;
pub mod details;
pub mod earlier;
pub mod facts;
mod fields;
mod lifecycle;
mod placement;
mod removals;
mod resources;
mod result;
mod tolerations;
pub mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use self::details::{PodDetails, WorkloadMetadata};
use self::facts::{FactSource, ScaleTarget};
use super::footprint::Footprint;
use super::journal::{EditError, Journal};
use super::node_rules::NodeRules;
use super::pod_labels;
use super::read::{self, Gate, Read};
use super::types::*;

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub const NODE_TERMS: [&str; 5] =
    ["spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"];

/// What a RuntimeClass merges into the Pods that name it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuntimeClass {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub overhead: Amounts,
}

impl Read for RuntimeClass {
    fn read(object: &Value) -> Result<Self, EditError> {
        Ok(Self {
            node_selector: read::at(object, &["scheduling", "nodeSelector"])?,
            tolerations: read::at(object, &["scheduling", "tolerations"])?,
            overhead: read::at(object, &["overhead", "podFixed"])?,
        })
    }
}

/// What is known of the cluster. Offline that may be nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterFacts {
    pub runtime_classes: BTreeMap<String, RuntimeClass>,
    /// Each class, and whether it is a global default.
    pub priority_classes: BTreeMap<String, bool>,
    pub drops_pod_resources: bool,
}

/// All that a plugin may know beyond the template.
#[derive(Clone, Debug, Default)]
pub struct PodContext {
    pub workload: Workload,
    pub namespace: Arc<Namespace>,
    pub owner: Option<Owner>,
    pub selector: Option<LabelSelector>,
    pub cluster: Arc<ClusterFacts>,
    /// That of the top-level workload.
    pub api_version: String,
    /// These two are filled in only where some policy reads them.
    pub metadata: Arc<WorkloadMetadata>,
    pub details: Arc<PodDetails>,
    /// Those of the policy that is running.
    pub given_amounts: Option<Arc<earlier::GivenAmounts>>,
    /// Likewise these two. A Pod states no replicas, and its owner is asked.
    pub scale_target: Option<ScaleTarget>,
    pub stated_replicas: Option<i32>,
    /// Absent where there is no cluster and no registry to tell any.
    pub facts: Option<Arc<dyn FactSource>>,
}

#[derive(Debug, Default)]
pub struct PodDraft {
    pub journal: Journal,
    pub context: Arc<PodContext>,
}

fn branch(attraction: Attraction) -> &'static str {
    match attraction {
        Attraction::Affinity => "podAffinity",
        Attraction::AntiAffinity => "podAntiAffinity",
    }
}

pub fn required_node_terms(template: &Value) -> Result<Vec<NodeTerm>, EditError> {
    read::at(template, &NODE_TERMS)
}

/// A part that is malformed counts as absent, and is reported to whoever reads it by itself.
pub fn node_rules(template: &Value, cluster: &ClusterFacts) -> NodeRules {
    NodeRules {
        os: read::at(template, &["spec", "os", "name"]).unwrap_or_default(),
        selector: read::at(template, &["spec", "nodeSelector"]).unwrap_or_default(),
        terms: required_node_terms(template).unwrap_or_default(),
        class_selector: class_selector(template, cluster),
    }
}

/// The node selector that the API server merges into the pod from its runtime class.
fn class_selector(template: &Value, cluster: &ClusterFacts) -> Labels {
    let name = template["spec"]["runtimeClassName"].as_str();
    let class = name.and_then(|name| cluster.runtime_classes.get(name));
    class.map(|class| class.node_selector.clone()).unwrap_or_default()
}

impl PodDraft {
    /// `view` comes from [`view::project`].
    pub fn new(view: Arc<Value>, context: Arc<PodContext>) -> Self {
        Self { journal: Journal::new(view), context }
    }

    fn at<T: Read>(&self, keys: &[&'static str]) -> Result<T, EditError> {
        read::at(self.journal.document(), keys)
    }

    fn spec_name(&self, field: &'static str) -> Result<Option<String>, EditError> {
        read::spec_name(self.journal.document(), field)
    }

    fn footprint(&self) -> Result<Footprint, EditError> {
        Footprint::of(self.journal.document())
    }

    pub fn workload(&self) -> Result<Workload, EditError> {
        Ok(self.context.workload.clone())
    }

    pub fn workload_kind(&self) -> Result<String, EditError> {
        Ok(self.context.workload.kind.clone())
    }

    pub fn workload_labels(&self) -> Result<Labels, EditError> {
        Ok(self.context.metadata.labels.clone())
    }

    pub fn workload_annotations(&self) -> Result<Labels, EditError> {
        Ok(self.context.metadata.annotations.clone())
    }

    pub fn namespace(&self) -> Result<Namespace, EditError> {
        Ok(Namespace::clone(&self.context.namespace))
    }

    pub fn owner(&self) -> Result<Option<Owner>, EditError> {
        Ok(self.context.owner.clone())
    }

    pub fn selector(&self) -> Result<Option<LabelSelector>, EditError> {
        if self.context.selector.is_some() {
            return Ok(self.context.selector.clone());
        }
        let (labels, PodContext { workload, owner, .. }) = (self.labels()?, &*self.context);
        let mut match_labels = labels.clone();
        match_labels.retain(|key, value| match workload.is_pod {
            // Whatever a template says, all of its pods say.
            false => !pod_labels::OF_CONTROLLERS.contains(&key.as_str()),
            true if owner.is_some() && *value == workload.name => false,
            true => !pod_labels::differs_between_pods(key, &labels),
        });
        Ok((!match_labels.is_empty()).then(|| LabelSelector { match_labels, ..Default::default() }))
    }

    pub fn labels(&self) -> Result<Labels, EditError> {
        self.at(&["metadata", "labels"])
    }

    pub fn annotations(&self) -> Result<Labels, EditError> {
        read::annotations(self.journal.document())
    }

    pub fn os(&self) -> Result<Option<String>, EditError> {
        self.at(&["spec", "os", "name"])
    }

    pub fn node_name(&self) -> Result<Option<String>, EditError> {
        self.spec_name("nodeName")
    }

    pub fn placement_is_fixed(&self) -> Result<bool, EditError> {
        Ok(self.is_daemon_set_pod() || self.node_name()?.is_some())
    }

    fn is_daemon_set_pod(&self) -> bool {
        self.context.workload.is_pod && self.context.workload.kind == "DaemonSet"
    }

    pub fn runtime_class(&self) -> Result<Option<String>, EditError> {
        self.spec_name("runtimeClassName")
    }

    pub fn runtime_class_selector(&self) -> Result<Labels, EditError> {
        Ok(class_selector(self.journal.document(), &self.context.cluster))
    }

    pub fn priority_class(&self) -> Result<Option<String>, EditError> {
        self.spec_name("priorityClassName")
    }

    pub fn priority_class_is_default(&self) -> Result<bool, EditError> {
        let classes = &self.context.cluster.priority_classes;
        Ok(self.priority_class()?.is_some_and(|name| classes.get(&name) == Some(&true)))
    }

    pub fn priority(&self) -> Result<Option<i32>, EditError> {
        self.at(&["spec", "priority"])
    }

    pub fn preemption_policy(&self) -> Result<Option<String>, EditError> {
        self.spec_name("preemptionPolicy")
    }

    pub fn scheduler_name(&self) -> Result<Option<String>, EditError> {
        self.spec_name("schedulerName")
    }

    pub fn scheduling_gates(&self) -> Result<Vec<String>, EditError> {
        let gates: Vec<Gate> = self.at(&["spec", "schedulingGates"])?;
        Ok(gates.into_iter().map(|gate| gate.name).collect())
    }

    pub fn tolerations(&self) -> Result<Vec<Toleration>, EditError> {
        self.at(&["spec", "tolerations"])
    }

    pub fn node_selector(&self) -> Result<Labels, EditError> {
        self.at(&["spec", "nodeSelector"])
    }

    pub fn required_node_terms(&self) -> Result<Vec<NodeTerm>, EditError> {
        required_node_terms(self.journal.document())
    }

    pub fn node_preferences(&self) -> Result<Vec<NodePreference>, EditError> {
        self.at(&["spec", "affinity", "nodeAffinity", PREFERRED])
    }

    pub fn required_pod_terms(&self, attraction: Attraction) -> Result<Vec<PodTerm>, EditError> {
        self.at(&["spec", "affinity", branch(attraction), REQUIRED])
    }

    pub fn pod_preferences(&self, attraction: Attraction) -> Result<Vec<PodPreference>, EditError> {
        self.at(&["spec", "affinity", branch(attraction), PREFERRED])
    }

    pub fn spread_constraints(&self) -> Result<Vec<SpreadConstraint>, EditError> {
        self.at(&["spec", "topologySpreadConstraints"])
    }

    pub fn containers(&self) -> Result<Vec<Container>, EditError> {
        read::containers(self.journal.document())
    }

    pub fn ports(&self) -> Result<Vec<Port>, EditError> {
        let mut ports = Vec::new();
        for Container { name: container, .. } in self.containers()? {
            for port in self.context.details.ports.get(&container).into_iter().flatten() {
                ports.push(Port {
                    container: container.clone(),
                    name: read::at(port, &["name"])?,
                    container_port: read::at(port, &["containerPort"])?,
                    host_port: read::at::<Option<i32>>(port, &["hostPort"])?
                        .filter(|number| *number != 0),
                    protocol: read::at(port, &["protocol"])?,
                });
            }
        }
        Ok(ports)
    }

    pub fn volumes(&self) -> Result<Vec<Volume>, EditError> {
        let volumes = self.context.details.volumes.iter().cloned();
        Ok(volumes.map(|(name, kind)| Volume { name, kind }).collect())
    }

    pub fn host_namespaces(&self) -> Result<Vec<String>, EditError> {
        let spec = &self.journal.document()["spec"];
        let shared = view::HOST_NAMESPACES.into_iter().filter(|key| spec[*key] == true);
        Ok(shared.map(str::to_owned).collect())
    }

    pub fn earlier_resources(&self, container: &str) -> Result<Vec<Resources>, EditError> {
        let given = self.context.given_amounts.as_ref().and_then(|all| all.get(container));
        Ok(given.cloned().unwrap_or_default().into())
    }

    pub fn pod_resources(&self) -> Result<Resources, EditError> {
        self.at(&["spec", "resources"])
    }

    pub fn pod_resources_supported(&self) -> Result<bool, EditError> {
        Ok(!self.context.cluster.drops_pod_resources)
    }

    pub fn aggregate_resources(&self) -> Result<Resources, EditError> {
        Ok(self.footprint()?.aggregate())
    }

    pub fn effective_resources(&self) -> Result<Resources, EditError> {
        Ok(self.footprint()?.greatest())
    }

    pub fn overhead(&self) -> Result<Amounts, EditError> {
        self.at(&["spec", "overhead"])
    }

    pub fn qos_class(&self) -> Result<String, EditError> {
        Ok(self.footprint()?.qos_class().to_owned())
    }

    /// Whether every scheduling field has its proper type.
    pub fn is_well_formed(&self) -> bool {
        let names = [
            self.runtime_class(),
            self.priority_class(),
            self.scheduler_name(),
            self.preemption_policy(),
            self.node_name(),
            self.os(),
        ];
        let terms = |attraction| {
            self.required_pod_terms(attraction).is_ok() && self.pod_preferences(attraction).is_ok()
        };
        names.iter().all(Result::is_ok)
            && [self.labels(), self.annotations(), self.node_selector()].iter().all(Result::is_ok)
            && [Attraction::Affinity, Attraction::AntiAffinity].into_iter().all(terms)
            && self.tolerations().is_ok()
            && self.required_node_terms().is_ok()
            && self.node_preferences().is_ok()
            && self.spread_constraints().is_ok()
            && self.scheduling_gates().is_ok()
            && self.footprint().is_ok()
            && self.overhead().is_ok()
            && self.priority().is_ok()
            && self.resource_claims().is_ok()
            && self.termination_grace_period().is_ok()
    }

    pub fn note(&mut self, text: &str) -> Result<(), EditError> {
        self.journal.note(text)
    }

    pub fn warn(&mut self, text: &str) -> Result<(), EditError> {
        self.journal.warn(text)
    }
}
