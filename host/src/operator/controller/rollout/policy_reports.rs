//! Keeps a PolicyReport for each workload that a policy matches.
//!
//! Reports that were written at every admission have filled etcd elsewhere. These are written only when their results
//! change, a few in each pass, and never more than a set number.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::api::{ApiResource, DeleteParams, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::workload_index::WorkloadIndex;
use crate::cluster::watch_cache::{self, ChangeSignal, WatchCache};
use crate::cluster::{ApiError, Cluster, FIELD_MANAGER, call, resources};
use crate::engine::rollout::{Grade, PolicyRollout};
use crate::snapshot::pods::stable_hash;
use crate::support::text::one_line;
use crate::workload::attachments::items;
use crate::workload::{ObjectView, WorkloadKey};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const MAX_RESULTS: usize = 50;
/// How long one pass may spend on reports.
const WRITE_TIME: Duration = Duration::from_millis(300);
/// Working out all reports takes a look at every workload, so it is not done in every pass.
const PAUSE: Duration = Duration::from_secs(2);
/// After a write, the cache is given this long to show it. One that failed is tried again then.
const SETTLING: Duration = Duration::from_secs(30);

#[derive(PartialEq)]
struct StoredReport {
    workload: WorkloadKey,
    name: String,
    digest: u64,
}

/// One policy's entry in a report.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ReportEntry {
    grade: Grade,
    policy: String,
    message: String,
}

enum ReportWrite {
    Apply(Vec<ReportEntry>),
    /// With the report's name.
    Delete(String),
}

pub struct PolicyReports {
    most: usize,
    cache: Arc<WatchCache<StoredReport>>,
    _watch: JoinSet<()>,
    due: Vec<(WorkloadKey, ReportWrite)>,
    compared_at: Option<Instant>,
    /// The digest of the last write for each workload, while that settles.
    written: HashMap<WorkloadKey, (u64, Instant)>,
    /// What was last logged, so that it is logged once.
    trouble: Option<String>,
}

fn resource() -> ApiResource {
    resources::of("wgpolicyk8s.io/v1alpha2", "PolicyReport", "policyreports")
}

impl ReportEntry {
    fn to_json(&self) -> Value {
        let Self { grade, policy, message } = self;
        json!({"source": "podloom", "category": "Scheduling", "policy": policy, "result": grade, "message": message})
    }
}

/// It leaves out the times, which are all that would differ between two writes of the same results.
fn digest(results: impl Iterator<Item = Value>) -> u64 {
    results.fold(0, |all, one| {
        stable_hash((all, ["policy", "result", "message"].map(|key| one[key].as_str())))
    })
}

impl ReportWrite {
    fn digest(&self) -> u64 {
        let Self::Apply(entries) = self else { return 0 };
        digest(entries.iter().map(ReportEntry::to_json))
    }
}

impl StoredReport {
    fn of(report: Value) -> Option<Self> {
        let (view, scope) = (ObjectView::of(&report), &report["scope"]);
        let workload = json!({"apiVersion": scope["apiVersion"], "kind": scope["kind"], "metadata": {"name": scope["name"]}});
        Some(Self {
            workload: WorkloadKey::of(ObjectView::of(&workload), view.namespace()?),
            name: view.name().to_owned(),
            digest: digest(items(&report["results"]).cloned()),
        })
    }
}

/// It is named by its workload's uid, and goes when that does.
fn report(workload: ObjectView, entries: &[ReportEntry]) -> Option<Value> {
    let (uid, seconds) =
        (workload.object["metadata"]["uid"].as_str()?, Timestamp::now().as_second());
    let owner = json!({"apiVersion": workload.api_version, "kind": workload.kind, "name": workload.name(), "uid": uid});
    let mut scope = owner.clone();
    scope["namespace"] = workload.namespace().into();
    let dated = |entry: &ReportEntry| {
        let mut result = entry.to_json();
        result["timestamp"] = json!({"seconds": seconds, "nanos": 0});
        result
    };
    let with = |grade| entries.iter().filter(|entry| entry.grade == grade).count();
    Some(json!({
        "apiVersion": resource().api_version,
        "kind": resource().kind,
        "metadata": {"name": format!("podloom-{uid}"), "labels": {MANAGED_BY: "podloom"}, "ownerReferences": [owner]},
        "scope": scope,
        "summary": {"pass": with(Grade::Pass), "warn": with(Grade::Warn), "fail": with(Grade::Fail), "error": with(Grade::Error), "skip": 0},
        "results": Vec::from_iter(entries.iter().map(dated)),
    }))
}

impl PolicyReports {
    pub fn start(cluster: &Cluster, changes: &ChangeSignal, most: usize) -> Self {
        let (cache, mut watch) = (Arc::new(WatchCache::optional()), JoinSet::new());
        let ours = watch_cache::config().labels(&format!("{MANAGED_BY}=podloom"));
        watch.spawn(cache.watch(cluster, resource(), ours, changes, StoredReport::of));
        let (due, compared_at, written, trouble) = Default::default();
        Self { most, cache, _watch: watch, due, compared_at, written, trouble }
    }

    fn log(&mut self, trouble: Option<String>) {
        if let Some(text) = trouble.as_ref().filter(|_| trouble != self.trouble) {
            tracing::warn!("{text}");
        }
        self.trouble = trouble;
    }

    /// The writes that would bring the stored reports in line. Past the limit, those that only pass give way.
    fn compare(&mut self, index: &WorkloadIndex, rollouts: &[PolicyRollout]) {
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        for rollout in rollouts {
            for (key, standing) in rollout.standings().filter(|(key, _)| index.tracks(key)) {
                let (policy, message) = (rollout.policy.name.clone(), one_line(&standing.message));
                wanted.entry(key).or_default().push(ReportEntry {
                    grade: standing.grade,
                    policy,
                    message,
                });
            }
        }
        for entries in wanted.values_mut() {
            entries.sort();
            entries.truncate(MAX_RESULTS);
        }
        let mut wanted = Vec::from_iter(wanted);
        wanted.sort_by_key(|(_, entries)| entries[0].grade);
        let over = wanted.len() > self.most;
        self.log(
            over.then(|| format!("only the first {} workloads get a PolicyReport", self.most)),
        );
        wanted.truncate(self.most);
        let cache = self.cache.read();
        let mut stored: HashMap<_, _> = cache.values().map(|one| (&one.workload, one)).collect();
        for (key, entries) in wanted.into_iter().rev() {
            let write = ReportWrite::Apply(entries);
            if stored.remove(key).is_none_or(|one| one.digest != write.digest()) {
                self.due.push((key.clone(), write));
            }
        }
        // These go first, so that the limit holds.
        self.due.extend(
            stored
                .into_iter()
                .map(|(key, one)| (key.clone(), ReportWrite::Delete(one.name.clone()))),
        );
        self.written.retain(|_, (_, at)| at.elapsed() < SETTLING);
        self.due.retain(|(key, write)| {
            self.written.get(key).is_none_or(|(digest, _)| *digest != write.digest())
        });
    }

    async fn send(
        cluster: &Cluster,
        index: &WorkloadIndex,
        key: &WorkloadKey,
        write: &ReportWrite,
    ) -> Result<(), ApiError> {
        let api = cluster.api(&resource(), Some(key.namespace()));
        match write {
            ReportWrite::Delete(name) => {
                call(api.delete(name, &DeleteParams::default())).await.map(drop)
            }
            ReportWrite::Apply(entries) => {
                let made = index
                    .object(key)
                    .and_then(|(object, _)| report(ObjectView::of(&object), entries));
                let Some(made) = made else { return Ok(()) };
                let params = PatchParams::apply(FIELD_MANAGER).force();
                call(api.patch(ObjectView::of(&made).name(), &params, &Patch::Apply(&made)))
                    .await
                    .map(drop)
            }
        }
    }

    /// Whether more is left to write.
    pub async fn keep(
        &mut self,
        cluster: &Cluster,
        index: &WorkloadIndex,
        rollouts: &[PolicyRollout<'_>],
    ) -> bool {
        if let Some(status) = self.cache.refusal() {
            let why = if status == 404 {
                "their CRD is not installed"
            } else {
                "podloom may not list them"
            };
            self.log(Some(format!("no PolicyReports are written, since {why}")));
            return false;
        }
        // A policy that is still being evaluated would seem to match less than it does.
        let is_known = self.cache.is_synced()
            && !rollouts.iter().any(|one| one.is_counting || one.awaits_listing);
        if self.due.is_empty() && is_known && self.compared_at.is_none_or(|at| at.elapsed() > PAUSE)
        {
            self.compared_at = Some(Instant::now());
            self.compare(index, rollouts);
        }
        // A slow API server must not hold a halt up.
        let deadline = tokio::time::Instant::now() + WRITE_TIME;
        while let Some((key, write)) = self.due.pop() {
            self.written.insert(key.clone(), (write.digest(), Instant::now()));
            match tokio::time::timeout_at(
                deadline + WRITE_TIME,
                Self::send(cluster, index, &key, &write),
            )
            .await
            {
                Ok(Err(error)) if error.code != 404 => {
                    tracing::warn!(workload = %key, %error, "cannot write a PolicyReport")
                }
                _ => {}
            }
            if tokio::time::Instant::now() > deadline {
                break;
            }
        }
        !self.due.is_empty()
    }
}
