//! What a workload asks of the cluster, before an edit and after it.

use serde::Serialize;

use crate::engine::fit::footprint_in_cluster;
use crate::model::read;
use crate::model::types::{Amounts, Resources};
use crate::snapshot::pods::with_overhead;
use crate::workload::Template;

#[derive(Serialize)]
pub struct FootprintChange {
    /// Absent where the object does not say, as for a DaemonSet.
    pub replicas: Option<u64>,
    pub before: Size,
    pub after: Size,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Size {
    /// Effective requests and limits, with the runtime class's overhead where that is known.
    pub per_pod: Resources,
    pub total: Option<Resources>,
    pub qos_class: &'static str,
}

impl Size {
    fn of(template: &Template, replicas: Option<u64>) -> Option<Self> {
        let footprint = footprint_in_cluster(template).ok()?;
        let classes = &template.context.cluster.runtime_classes;
        let class =
            template.view["spec"]["runtimeClassName"].as_str().and_then(|name| classes.get(name));
        let stated = || read::at(&template.view, &["spec", "overhead"]).unwrap_or_default();
        let per_pod = with_overhead(
            footprint.effective(),
            class.map_or_else(stated, |class| class.overhead.clone()),
        );
        let total = replicas.map(|replicas| {
            let times = |side: &Amounts| {
                side.iter().map(|(name, amount)| (name.clone(), *amount * replicas)).collect()
            };
            Resources { requests: times(&per_pod.requests), limits: times(&per_pod.limits) }
        });
        Some(Self { per_pod, total, qos_class: footprint.qos_class() })
    }
}

impl FootprintChange {
    pub fn of(before: &Template, after: &Template, replicas: Option<u64>) -> Option<Self> {
        Some(Self {
            replicas,
            before: Size::of(before, replicas)?,
            after: Size::of(after, replicas)?,
        })
    }
}
