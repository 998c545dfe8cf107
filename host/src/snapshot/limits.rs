//! What a namespace allows its pods: LimitRanges, ResourceQuotas and PodDisruptionBudgets.

use serde_json::Value;

use super::pods::PodShape;
use super::selector::Selector;
use crate::model::journal::EditError;
use crate::model::read::{self, Read};
use crate::model::types::{Amounts, Requirement};
use crate::workload::attachments::items;
use crate::workload::strategy::Share;

/// One entry of a LimitRange, with the defaults that the API server gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    /// `Container` or `Pod`.
    pub subject: String,
    pub min: Amounts,
    pub max: Amounts,
    pub max_ratio: Amounts,
    pub default_limits: Amounts,
    pub default_requests: Amounts,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    pub hard: Amounts,
    /// Absent in a manifest.
    pub used: Option<Amounts>,
    scopes: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DisruptionBudget {
    pub selector: Option<Selector>,
    min_available: Option<Share>,
    max_unavailable: Option<Share>,
    pub always_evicts_unready: bool,
    /// Whether its status says that the replicas of its Pods' owners cannot be read.
    pub cannot_count: bool,
}

impl Read for Limit {
    fn read(entry: &Value) -> Result<Self, EditError> {
        let amounts = |key| read::at::<Amounts>(entry, &[key]);
        let (min, max) = (amounts("min")?, amounts("max")?);
        let default_limits: Amounts = max.clone().into_iter().chain(amounts("default")?).collect();
        let implied = min.clone().into_iter().chain(default_limits.clone());
        Ok(Self {
            subject: read::at(entry, &["type"])?,
            max_ratio: amounts("maxLimitRequestRatio")?,
            default_requests: implied.chain(amounts("defaultRequest")?).collect(),
            min,
            max,
            default_limits,
        })
    }
}

struct ScopeRule(Requirement);

impl Read for ScopeRule {
    fn read(rule: &Value) -> Result<Self, EditError> {
        Ok(Self(Requirement { key: read::at(rule, &["scopeName"])?, ..Requirement::read(rule)? }))
    }
}

impl Read for Quota {
    fn read(quota: &Value) -> Result<Self, EditError> {
        let named: Vec<String> = read::at(quota, &["spec", "scopes"])?;
        let selected: Vec<ScopeRule> =
            read::at(quota, &["spec", "scopeSelector", "matchExpressions"])?;
        let exists = |key| Requirement { key, operator: "Exists".to_owned(), values: Vec::new() };
        Ok(Self {
            hard: read::at(quota, &["spec", "hard"])?,
            used: read::at(quota, &["status", "used"])?,
            scopes: named
                .into_iter()
                .map(exists)
                .chain(selected.into_iter().map(|rule| rule.0))
                .collect(),
        })
    }
}

impl Quota {
    pub fn covers(&self, pod: &PodShape) -> bool {
        self.scopes.iter().all(|scope| match scope.key.as_str() {
            "Terminating" => pod.has_deadline,
            "NotTerminating" => !pod.has_deadline,
            "BestEffort" => pod.is_best_effort,
            "NotBestEffort" => !pod.is_best_effort,
            "CrossNamespacePodAffinity" => pod.crosses_namespaces,
            "PriorityClass" => {
                scope.accepts(Some(&*pod.priority_class).filter(|name| !name.is_empty()))
            }
            _ => false,
        })
    }

    pub fn is_by_priority(&self) -> bool {
        self.scopes.iter().any(|scope| scope.key == "PriorityClass")
    }

    /// The thousandths that a pod adds under one of a quota's keys.
    pub fn charge(key: &str, pod: &PodShape) -> u128 {
        match key.split_once('.') {
            _ if matches!(key, "pods" | "count/pods") => 1000,
            Some(("requests", resource)) => pod.requests.get(resource).millis(),
            Some(("limits", resource)) if !resource.contains('/') => {
                pod.limits.get(resource).millis()
            }
            Some(_) => 0,
            None => pod.requests.get(key).millis(),
        }
    }
}

impl DisruptionBudget {
    pub fn of(budget: &Value) -> Self {
        let spec = &budget["spec"];
        Self {
            selector: Selector::read(&spec["selector"]),
            min_available: Share::of(&spec["minAvailable"]),
            max_unavailable: Share::of(&spec["maxUnavailable"]),
            always_evicts_unready: spec["unhealthyPodEvictionPolicy"] == "AlwaysAllow",
            cannot_count: items(&budget["status"]["conditions"])
                .any(|one| one["reason"] == "SyncFailed"),
        }
    }

    /// Whether it goes by its Pods' owners' replicas. Absent for one that sets no bound, and so expects no Pod.
    pub fn counts_replicas(&self) -> Option<bool> {
        let by_min = self.min_available.map(|share| matches!(share, Share::Percent(_)));
        self.max_unavailable.map(|_| true).or(by_min)
    }

    /// How many of the pods that it selects must be available.
    pub fn wanted(&self, pods: u64) -> u64 {
        let left = self.max_unavailable.map(|share| pods.saturating_sub(share.rounded_up(pods)));
        left.or(self.min_available.map(|share| share.rounded_up(pods))).unwrap_or(0)
    }
}
