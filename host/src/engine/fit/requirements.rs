//! What a template's Pods ask of a node, once the API server and their controller have added to them.

use super::obstacle::PodRefusal;
use crate::model::footprint::{self, Footprint};
use crate::model::types::{Amounts, Labels, NodeTerm, Toleration};
use crate::model::{pod, read};
use crate::support::text::near_match;
use crate::workload::Template;

pub struct PodRequirements {
    pub selector: Labels,
    pub terms: Vec<NodeTerm>,
    pub tolerations: Vec<Toleration>,
    pub requests: Amounts,
    pub node_name: Option<String>,
}

fn lifecycle(name: &str, effect: &str) -> Toleration {
    let key = format!("node.kubernetes.io/{name}");
    Toleration { key, operator: "Exists".into(), effect: effect.into(), ..Default::default() }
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
    /// What the DaemonSet controller goes by: neither classes nor resources.
    pub fn of_daemon_controller(template: &Template) -> Result<Self, PodRefusal> {
        let view = &*template.view;
        let mut requirements = Self {
            selector: read::at(view, &["spec", "nodeSelector"])?,
            terms: pod::required_node_terms(view)?,
            tolerations: read::at(view, &["spec", "tolerations"])?,
            requests: Amounts::new(),
            node_name: read::spec_name(view, "nodeName")?,
        };
        let is_daemon = template.context.workload.kind == "DaemonSet";
        for default in ["not-ready", "unreachable"].map(|name| lifecycle(name, "NoExecute")) {
            // The API server adds these unless a toleration has their key and effect, whatever its value.
            let mentions = |toleration: &Toleration| {
                (toleration.key.is_empty() || toleration.key == default.key)
                    && (toleration.effect.is_empty() || toleration.effect == default.effect)
            };
            if is_daemon || !requirements.tolerations.iter().any(mentions) {
                requirements.tolerations.push(default);
            }
        }
        if is_daemon {
            let network = (view["spec"]["hostNetwork"] == true).then_some("network-unavailable");
            let names = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]
                .into_iter()
                .chain(network);
            requirements.tolerations.extend(names.map(|name| lifecycle(name, "NoSchedule")));
        }
        Ok(requirements)
    }

    pub fn of(template: &Template) -> Result<Self, PodRefusal> {
        let view = &*template.view;
        let cluster = &template.context.cluster;
        let mut requirements = Self::of_daemon_controller(template)?;
        let footprint = Footprint::of(view)?;
        let footprint =
            if cluster.drops_pod_resources { footprint.without_pod_level() } else { footprint };
        requirements.requests = footprint.effective().requests;

        if let Some(name) = read::spec_name(view, "priorityClassName")?
            && !cluster.priority_classes.contains_key(&name)
            && !matches!(name.as_str(), "system-cluster-critical" | "system-node-critical")
        {
            return Err(missing("PriorityClass", name, cluster.priority_classes.keys()));
        }
        let Some(name) = read::spec_name(view, "runtimeClassName")? else {
            return Ok(requirements);
        };
        let classes = &cluster.runtime_classes;
        let class = classes
            .get(&name)
            .ok_or_else(|| missing("RuntimeClass", name.clone(), classes.keys()))?;
        for (key, value) in &class.node_selector {
            let replaced = requirements.selector.insert(key.clone(), value.clone());
            if let Some(of_pod) = replaced.filter(|other| other != value) {
                let (key, of_class) = (key.clone(), value.clone());
                return Err(PodRefusal::SelectorClash { class: name, key, of_class, of_pod });
            }
        }
        requirements.tolerations.extend(class.tolerations.iter().cloned());
        footprint::add(&mut requirements.requests, &class.overhead);
        Ok(requirements)
    }
}
