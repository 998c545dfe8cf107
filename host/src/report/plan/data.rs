//! What a plan says, which is its JSON output.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::engine::assess::what_if::WhatIfSummary;
use crate::engine::assess::{Plan, PlanVerdict, PlannedChange, Timing};
use crate::engine::simulation::{Caution, PoolLoad};
use crate::policy::API_VERSION;
use crate::report::load::PoolUse;
use crate::snapshot::ClusterSnapshot;
use crate::support::text::count;

/// What no plan covers.
const NOT_CHECKED: &str = "what other webhooks add, and whether the containers start";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanReport {
    api_version: &'static str,
    kind: &'static str,
    pub summary: Summary,
    pub not_checked: &'static str,
    pub policies: Vec<String>,
    pub excluded_namespaces: Vec<String>,
    /// The only one whose workloads are listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub what_if: Option<WhatIfSummary>,
    /// About the plan as a whole.
    pub warnings: Vec<String>,
    pub pools: Vec<PoolChange>,
    pub workloads: Vec<PlannedChange>,
}

/// Each workload counts once, however many templates it has.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub nodes: usize,
    pub pods: usize,
    pub workloads: usize,
    pub changed: usize,
    pub restarts: u64,
    /// Those of the restarts that the controller makes.
    pub restarts_now: u64,
    pub stranded: usize,
    pub blocked: usize,
    pub denied: usize,
    pub unknown: usize,
    pub needs_nodes: usize,
    pub tight: usize,
    pub held: usize,
    pub deferred: usize,
}

#[derive(Serialize)]
pub struct PoolChange {
    pub name: String,
    pub before: PoolUse,
    pub after: PoolUse,
}

impl Summary {
    fn new(workloads: &[Vec<PlannedChange>], snapshot: &ClusterSnapshot) -> Self {
        let having = |test: &dyn Fn(&PlannedChange) -> bool| {
            workloads.iter().filter(|changes| changes.iter().any(test)).count()
        };
        let with = |verdict| having(&|change| change.assessment.verdict == verdict);
        let restarts = |only_now: bool| {
            let changes =
                workloads.iter().flatten().filter(|change| !only_now || change.when == Timing::Now);
            changes.map(|change| change.restarts).fold(0, u64::saturating_add)
        };
        Self {
            nodes: snapshot.node_index().len(),
            pods: snapshot.usage.pods.len(),
            workloads: workloads.len(),
            changed: having(&|_| true) - with(PlanVerdict::Denied),
            restarts: restarts(false),
            restarts_now: restarts(true),
            stranded: with(PlanVerdict::Stranded),
            blocked: with(PlanVerdict::Blocked),
            denied: with(PlanVerdict::Denied),
            unknown: with(PlanVerdict::Unknown),
            needs_nodes: with(PlanVerdict::NeedsNodes),
            tight: having(&|change| change.assessment.cautions.contains(&Caution::Tight)),
            held: having(&|change| change.held.is_some()),
            deferred: having(&|change| change.deferred),
        }
    }

    /// The worst thing that fails the plan.
    pub fn finding(&self) -> Option<String> {
        let findings = [
            (self.stranded, "would be stranded"),
            (self.blocked, "would be blocked"),
            (self.denied, "would be denied"),
            (self.unknown, "could not be checked"),
        ];
        let (workloads, what) = findings.into_iter().find(|(workloads, _)| *workloads > 0)?;
        Some(format!("{} {what}", count(workloads, "workload")))
    }
}

impl PlanReport {
    pub fn new(
        plan: Plan,
        snapshot: &ClusterSnapshot,
        policies: Vec<String>,
        excluded_namespaces: Vec<String>,
        warnings: Vec<String>,
    ) -> Self {
        // A new label can make a pool, or end one.
        let mut pools = BTreeMap::<_, [PoolLoad; 2]>::new();
        for (side, loads) in [plan.pools_before, plan.pools_after].into_iter().enumerate() {
            for load in loads {
                let name = load.name.clone();
                pools.entry(name).or_default()[side] = load;
            }
        }
        let pool = |(name, [before, after]): (String, [PoolLoad; 2])| PoolChange {
            name,
            before: PoolUse::of(&before),
            after: PoolUse::of(&after),
        };
        Self {
            api_version: API_VERSION,
            kind: "Plan",
            summary: Summary::new(&plan.workloads, snapshot),
            not_checked: NOT_CHECKED,
            policies,
            excluded_namespaces,
            warnings,
            namespace: None,
            what_if: plan.what_if,
            pools: pools.into_iter().map(pool).collect(),
            workloads: plan.workloads.into_iter().flatten().collect(),
        }
    }

    pub fn worst_first(&self) -> Vec<&PlannedChange> {
        let mut changes: Vec<_> = self.workloads.iter().collect();
        changes.sort_by_key(|change| {
            let found = &change.assessment;
            (
                found.verdict,
                !found.cautions.contains(&Caution::Tight),
                Reverse(found.cautions.len()),
                change.order,
            )
        });
        changes
    }
}
