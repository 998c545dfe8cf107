//! How a workload replaces its pods.

use std::ops::Range;

use serde_json::Value;

use super::attachments::{Attachments, items};
use super::claims::ClaimTemplate;
use super::kinds;
use super::object::ObjectView;
use super::unmodelled::Unmodelled;
use crate::model::edit::Path;

/// A number of pods, or a percentage of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Share {
    Count(u64),
    Percent(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    Rolling {
        surge: u64,
        unavailable: u64,
    },
    Recreate,
    /// A StatefulSet's: from the last pod down, leaving the first `partition`. Recreate has no bound on `unavailable`.
    Ordinal {
        partition: u64,
        unavailable: u64,
    },
    Daemons {
        surges: bool,
        unavailable: Share,
    },
    /// Its pods run and leave, one after another if need be.
    Batch,
    /// Another operator's.
    Unknown,
}

/// What decides how one template's rollout goes, and that no policy edits.
#[derive(Clone, Debug, PartialEq)]
pub struct RolloutSpec {
    pub replicas: u64,
    pub strategy: Strategy,
    /// Whether its pods are replaced only when they happen to go.
    pub is_gradual: bool,
    /// Whether the controller makes them go, one at a time.
    pub is_evicted: bool,
    pub attachments: Attachments,
    pub claim_templates: Vec<ClaimTemplate>,
    pub first_ordinal: u64,
    pub unmodelled: Option<Unmodelled>,
}

const ONE_BY_ONE: Strategy = Strategy::Rolling { surge: 0, unavailable: 1 };

impl Share {
    pub fn of(value: &Value) -> Option<Self> {
        let percent = || value.as_str()?.strip_suffix('%')?.parse().ok();
        value.as_u64().map(Self::Count).or_else(|| percent().map(Self::Percent))
    }

    pub fn rounded_up(self, total: u64) -> u64 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => total.saturating_mul(percent).div_ceil(100),
        }
    }

    fn rounded_down(self, total: u64) -> u64 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => total.saturating_mul(percent) / 100,
        }
    }
}

impl Strategy {
    fn rolling(limits: &Value, replicas: u64) -> Self {
        let share = |key: &str| Share::of(&limits[key]).unwrap_or(Share::Percent(25));
        let surge = share("maxSurge").rounded_up(replicas);
        let unavailable = share("maxUnavailable").rounded_down(replicas);
        Self::Rolling { surge, unavailable: unavailable.max(u64::from(surge == 0)) }
    }

    pub fn of_argo_rollout(spec: &Value, replicas: u64) -> Self {
        let canary = &spec["strategy"]["canary"];
        let keeps_stable =
            !canary["trafficRouting"].is_null() && canary["dynamicStableScale"] != true;
        match keeps_stable || !spec["strategy"]["blueGreen"].is_null() {
            true => Self::Rolling { surge: replicas, unavailable: 0 },
            false => Self::rolling(canary, replicas),
        }
    }

    fn of(view: ObjectView, replicas: u64) -> Self {
        let spec = &view.object["spec"];
        let limits = &spec["updateStrategy"]["rollingUpdate"];
        let unavailable = Share::of(&limits["maxUnavailable"]).unwrap_or(Share::Count(1));
        match kinds::known(view.api_version, view.kind).map_or("", |known| known.kind) {
            "Deployment" if spec["strategy"]["type"] == "Recreate" => Self::Recreate,
            "Deployment" => Self::rolling(&spec["strategy"]["rollingUpdate"], replicas),
            "StatefulSet" if spec["updateStrategy"]["type"] == "Recreate" => {
                Self::Ordinal { partition: 0, unavailable: u64::MAX }
            }
            "StatefulSet" => Self::Ordinal {
                partition: limits["partition"].as_u64().unwrap_or(0),
                unavailable: unavailable.rounded_down(replicas).max(1),
            },
            "DaemonSet" => Self::Daemons {
                surges: Share::of(&limits["maxSurge"]).is_some_and(|surge| surge.rounded_up(1) > 0),
                unavailable,
            },
            "Rollout" => Self::of_argo_rollout(spec, replicas),
            "ReplicaSet" | "ReplicationController" | "Pod" => ONE_BY_ONE,
            "Job" | "CronJob" | "PodTemplate" => Self::Batch,
            _ => Self::Unknown,
        }
    }
}

impl RolloutSpec {
    pub fn of(view: ObjectView, template: &Path) -> Self {
        let (spec, replicas) = (&view.object["spec"], view.replicas(template).unwrap_or(1));
        let pod = template.get(view.object).unwrap_or(&Value::Null);
        let claim = |claim: &Value| ClaimTemplate::of(&claim["metadata"]["name"], claim);
        let rollout = Self {
            replicas,
            strategy: Strategy::of(view, replicas),
            is_gradual: false,
            is_evicted: false,
            attachments: Attachments::of(pod),
            unmodelled: Unmodelled::of(pod),
            claim_templates: items(&spec["volumeClaimTemplates"]).map(claim).collect(),
            first_ordinal: spec["ordinals"]["start"].as_u64().unwrap_or(0).min(u32::MAX.into()),
        };
        let keeps_pods = view.is_built_in(&["ReplicaSet", "ReplicationController", "Pod"])
            || spec["updateStrategy"]["type"] == "OnDelete";
        if keeps_pods { rollout.gradual() } else { rollout }
    }

    /// For a built-in kind. Call it on the whole object, since `engine::write::condensed` drops fields that it reads.
    pub fn of_built_in(view: ObjectView) -> Option<Self> {
        Some(Self::of(view, &Path::of(kinds::built_in(view.api_version, view.kind)?.template)))
    }

    /// The same, when each pod is replaced only after it has gone.
    pub fn gradual(self) -> Self {
        let strategy = match self.strategy {
            Strategy::Rolling { .. } | Strategy::Recreate => ONE_BY_ONE,
            Strategy::Ordinal { .. } => Strategy::Ordinal { partition: 0, unavailable: 1 },
            Strategy::Daemons { .. } => {
                Strategy::Daemons { surges: false, unavailable: Share::Count(1) }
            }
            other => other,
        };
        Self { strategy, is_gradual: true, ..self }
    }

    /// Whether all old pods stop before a new one starts.
    pub fn recreates(&self) -> bool {
        matches!(
            self.strategy,
            Strategy::Recreate | Strategy::Ordinal { unavailable: u64::MAX, .. }
        )
    }

    pub fn has_lasting_pods(&self) -> bool {
        self.replicas > 0 && self.strategy != Strategy::Batch
    }

    /// The ordinals of the pods that a StatefulSet replaces. Empty for other kinds.
    pub fn ordinals(&self) -> Range<u64> {
        let Strategy::Ordinal { partition, .. } = self.strategy else { return 0..0 };
        let ordinal = |count: u64| self.first_ordinal.saturating_add(count);
        ordinal(partition.min(self.replicas))..ordinal(self.replicas)
    }

    /// How few of its `ready` pods stay available during the rollout.
    pub fn fewest_available(&self, ready: u64) -> u64 {
        match self.strategy {
            _ if self.is_evicted => ready.saturating_sub(1),
            _ if self.is_gradual => ready,
            Strategy::Rolling { unavailable, .. } => {
                ready.min(self.replicas.saturating_sub(unavailable))
            }
            Strategy::Recreate => 0,
            Strategy::Ordinal { partition, unavailable } => {
                ready.saturating_sub(unavailable.min(self.replicas.saturating_sub(partition)))
            }
            Strategy::Daemons { surges: false, unavailable } => {
                ready.saturating_sub(unavailable.rounded_up(ready))
            }
            Strategy::Daemons { .. } | Strategy::Batch | Strategy::Unknown => ready,
        }
    }
}
