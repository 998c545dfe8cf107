//! GKE's ComputeClasses, each as the pools that GKE would make for it.

use serde_json::Value;

use super::pool::NodePool;
use super::providers::{INSTANCE_TYPE, Provider, ZONE};
use super::rules::rule;
use crate::model::journal::EditError;
use crate::model::read;
use crate::model::types::{Labels, NodeTerm, Taint, Toleration};
use crate::workload::attachments::items;

const CLASS_LABEL: &str = "cloud.google.com/compute-class";

fn class_taint(class: &str) -> Taint {
    Taint { key: CLASS_LABEL.to_owned(), value: class.to_owned(), effect: "NoSchedule".to_owned() }
}

/// GKE adds these to a Pod that selects a class.
pub fn class_tolerations(selector: &Labels, terms: &[NodeTerm]) -> Vec<Toleration> {
    let rules = terms.iter().flat_map(|term| &term.match_expressions);
    let listed = rules.filter(|rule| rule.key == CLASS_LABEL && rule.operator == "In");
    let classes = listed.flat_map(|rule| &rule.values).chain(selector.get(CLASS_LABEL));
    classes.map(|class| class_taint(class).toleration()).collect()
}

/// One for each priority. A priority that names node pools makes none: those grow as cluster-autoscaler's groups.
pub(super) fn pools(class: &Value) -> Result<Vec<NodePool>, EditError> {
    let (name, spec): (String, _) = (read::at(class, &["metadata", "name"])?, &class["spec"]);
    let mut labels: Labels = read::at(class, &["spec", "nodePoolConfig", "nodeLabels"])?;
    let mut taints: Vec<Taint> = read::at(class, &["spec", "nodePoolConfig", "taints"])?;
    labels.insert(CLASS_LABEL.to_owned(), name.clone());
    // That class serves the pods that select none.
    taints.extend((name != "default").then(|| class_taint(&name)));
    let creates =
        ["nodePoolAutoCreation", "autopilot"].iter().any(|key| spec[key]["enabled"] == true);
    let pool = |priority: &Value| {
        let own: (Labels, Vec<Taint>) =
            (read::at(priority, &["nodeLabels"])?, read::at(priority, &["taints"])?);
        let mut pool = NodePool::new(name.clone(), Provider::Gke, [&taints[..], &own.1].concat());
        let mut rules: Vec<_> =
            labels.iter().chain(&own.0).map(|(key, value)| rule(key, "In", [value])).collect();
        for (key, value) in [
            (INSTANCE_TYPE.to_owned(), &priority["machineType"]),
            (Provider::Gke.key("machine-family"), &priority["machineFamily"]),
            (Provider::Gke.key("gke-accelerator"), &priority["gpu"]["type"]),
        ] {
            rules.extend(value.as_str().map(|value| rule(&key, "In", [value])));
        }
        let gpus = priority["gpu"]["count"].as_u64();
        rules.extend(
            gpus.map(|gpus| rule(&Provider::Gke.key("gke-accelerator-count"), "In", [gpus])),
        );
        let spot = if priority["spot"] == true { "In" } else { "NotIn" };
        rules.extend(
            priority.is_object().then(|| rule(&Provider::Gke.key("gke-spot"), spot, [true])),
        );
        let zones = [priority, &spec["priorityDefaults"]].map(|one| &one["location"]["zones"]);
        let zones = zones.into_iter().find(|zones| zones.is_array());
        rules.extend(zones.map(|zones| rule(ZONE, "In", items(zones).filter_map(Value::as_str))));
        pool.closed = (!creates || !priority["nodepools"].is_null())
            .then(|| "makes no node pools of its own".to_owned());
        pool.require(rules);
        Ok(pool)
    };
    let priorities = items(&spec["priorities"]);
    let takes_any = spec["whenUnsatisfiable"] == "ScaleUpAnyway" || priorities.clone().count() == 0;
    priorities.chain(takes_any.then_some(&Value::Null)).map(pool).collect()
}
