//! The edits by which bundled plugins mend a survey's findings.

use serde_json::{Value, json};

use crate::snapshot::node_pools::{HOSTNAME, ZONE};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mend {
    /// With the topology key.
    Spread(&'static str),
    /// Has a required spread over zones, with this skew, leave out the zones that are lost.
    HonorTaints(i32),
    /// With the taints of the nodes that it runs on.
    TolerateOnly(Vec<String>),
    /// With a label, and the values that it has on nodes with accelerators.
    KeepOff(String, Vec<String>),
    Requests,
}

impl Mend {
    /// For the name of a policy.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Spread(HOSTNAME) => "spread-over-nodes",
            Self::Spread(ZONE) => "spread-over-zones",
            Self::Spread(_) => "spread-beyond-spot",
            Self::HonorTaints(_) => "outlast-a-zone",
            Self::TolerateOnly(_) => "tolerate-less",
            Self::KeepOff(..) => "keep-off-gpus",
            Self::Requests => "requests",
        }
    }

    /// What to know before enforcing it.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Spread(_) => "The spread is a preference, so it keeps no pod from running.",
            Self::HonorTaints(_) => {
                "It replaces the workloads' own spread over zones, with the same skew."
            }
            Self::TolerateOnly(_) => {
                "The pods keep their tolerations for the nodes that they run on."
            }
            Self::KeepOff(..) => "Leave out any workload that uses a GPU without asking for it.",
            Self::Requests => "These amounts are only a floor. Set what the containers really use.",
        }
    }

    pub fn mutator(&self) -> Value {
        let (plugin, config) = match self {
            Self::Spread(key) => {
                ("spread", json!({"topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway"}))
            }
            Self::HonorTaints(skew) => (
                "spread",
                json!({"topologyKey": ZONE, "maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor", "override": true}),
            ),
            Self::TolerateOnly(taints) if taints.is_empty() => {
                ("tolerations", json!({"removeKeyless": true}))
            }
            Self::TolerateOnly(taints) => {
                ("tolerations", json!({"removeKeyless": true, "taints": taints}))
            }
            Self::KeepOff(key, values) => (
                "node-affinity",
                json!({"required": [{"key": key, "operator": "NotIn", "values": values}]}),
            ),
            Self::Requests => {
                ("container-resources", json!({"requests": {"cpu": "10m", "memory": "32Mi"}}))
            }
        };
        json!({"plugin": plugin, "config": config})
    }
}
