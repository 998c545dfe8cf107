//! Answers the rollouts' questions from the cluster as it is. It watches Pods only while there are questions.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::workload_index::WorkloadIndex;
use crate::cluster::{Cluster, PodWatch, UsageWatch};
use crate::engine::assess::{Hold, ProposedStep, StepChecker, StepInFlight};
use crate::engine::rollout::{CheckRound, FitPurpose, FitQuery};
use crate::policy::PolicyId;
use crate::snapshot::ClusterSnapshot;
use crate::workload::{ObjectView, WorkloadKey};

/// The watch outlasts the last question by this long, so that one rollout lists the Pods once.
const WATCH_LASTS: Duration = Duration::from_secs(600);
/// A change of Pods prompts new checks only after this many times the time that the last ones took.
const REST_FACTOR: u32 = 20;

/// How long one pass may go on to further workloads.
const CHECK_TIME: Duration = Duration::from_millis(400);

pub struct FitChecker {
    cluster: Cluster,
    /// With the time of the last question.
    watch: Option<(UsageWatch, Instant)>,
    /// The Pod index's watch, if it has one. The usage then takes its Pods from there.
    shared_pods: Weak<PodWatch>,
    /// With the version of the usage and the snapshot that it was made from.
    checker: Option<(StepChecker, u64, Arc<ClusterSnapshot>)>,
    /// The version of the usage that the rollouts have been told of, and since when it may be told of the next.
    announced: u64,
    rested_at: Instant,
    /// In this pass: what the workloads in flight come to, and whether the checker is known to be current.
    in_flight: HashMap<WorkloadKey, Option<StepInFlight>>,
    is_current: bool,
    warned_of: Vec<&'static str>,
    /// The time that this pass has spent on checks, the round that it belongs to, and whether it ran out of time.
    spent: Duration,
    round: Option<CheckRound>,
    is_cut_short: bool,
    last_asked: WorkloadKey,
}

/// `None` for a workload that has gone.
fn with_step<T>(
    index: &WorkloadIndex,
    key: &WorkloadKey,
    due: &[PolicyId],
    ask: impl FnOnce(&ProposedStep) -> T,
) -> Option<T> {
    let (object, context) = index.object(key)?;
    let workload = index.running(key, ObjectView::of(&object));
    Some(ask(&ProposedStep {
        policies: &index.policies,
        due: &due.iter().map(|id| index.policies.at(*id)).collect::<Vec<_>>(),
        workload,
        context: &context,
        kept: &[],
    }))
}

impl FitChecker {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            cluster: cluster.clone(),
            watch: None,
            shared_pods: Weak::new(),
            checker: None,
            announced: 0,
            rested_at: Instant::now(),
            in_flight: HashMap::new(),
            is_current: false,
            warned_of: Vec::new(),
            spent: Duration::ZERO,
            round: None,
            is_cut_short: false,
            last_asked: WorkloadKey::default(),
        }
    }

    /// Whether the last pass had more questions than time.
    pub fn is_behind(&self) -> bool {
        self.is_cut_short
    }

    pub fn begin_pass(&mut self, index: &WorkloadIndex, now: Timestamp) -> CheckRound {
        self.spent = Duration::ZERO;
        self.in_flight.clear();
        self.is_current = false;
        let shared = index.pods.as_ref().map_or_else(Weak::new, |pods| Arc::downgrade(&pods.watch));
        let has_moved = !self.shared_pods.ptr_eq(&shared);
        self.shared_pods = shared;
        if self.watch.take_if(|(_, asked)| has_moved || asked.elapsed() > WATCH_LASTS).is_some() {
            self.checker = None;
        }
        if let Some(version) = self
            .watch
            .as_ref()
            .and_then(|(watch, _)| watch.version())
            .filter(|_| self.rested_at <= Instant::now())
        {
            self.announced = version;
        }
        let unfinished = self.round.filter(|_| std::mem::take(&mut self.is_cut_short));
        let cluster_version = self.announced.wrapping_add(index.nodes_version);
        *self.round.insert(unfinished.unwrap_or(CheckRound { cluster_version, began: now }))
    }

    /// False while the Pods are being listed.
    fn refresh(&mut self, index: &WorkloadIndex, purpose: FitPurpose) -> bool {
        let (watch, asked) = self.watch.get_or_insert_with(|| {
            let own = || PodWatch::start(&self.cluster, |_| false);
            let pods = self.shared_pods.upgrade().unwrap_or_else(own);
            (UsageWatch::start(&self.cluster, pods), Instant::now())
        });
        *asked = Instant::now();
        let Some(version) = watch.version() else { return false };
        let wanted = if purpose == FitPurpose::Status { self.announced } else { version };
        let is_fresh =
            |(_, made, from): &(_, u64, _)| *made >= wanted && Arc::ptr_eq(from, &index.snapshot);
        if !(self.is_current || self.checker.as_ref().is_some_and(is_fresh)) {
            self.checker = None;
            let usage = watch.usage();
            if usage.forbidden != self.warned_of && !usage.forbidden.is_empty() {
                tracing::warn!(
                    resources = usage.forbidden.join(", "),
                    "rollouts are checked without what may not be listed"
                );
            }
            self.warned_of.clone_from(&usage.forbidden);
            let snapshot =
                ClusterSnapshot { usage: usage.into(), ..ClusterSnapshot::clone(&index.snapshot) };
            self.checker = Some((StepChecker::new(snapshot), version, index.snapshot.clone()));
            self.is_current = true;
        }
        true
    }

    /// All that stands against the step. `None` while that is not known.
    pub fn answer(&mut self, index: &WorkloadIndex, query: &FitQuery) -> Option<Vec<Hold>> {
        // A workload may take several questions, and would never get past the first.
        if self.spent > CHECK_TIME && self.last_asked != *query.workload {
            self.is_cut_short = true;
            return None;
        }
        self.last_asked.clone_from(query.workload);
        let started = Instant::now();
        let answer = index.facts.attempt(|| self.holds(index, query));
        // Those in flight may be what lacked a fact.
        let answer = answer.inspect_err(|_| self.in_flight.clear()).ok().flatten();
        self.spent += started.elapsed();
        self.rested_at = self.rested_at.max(started) + started.elapsed() * REST_FACTOR;
        answer
    }

    fn holds(&mut self, index: &WorkloadIndex, query: &FitQuery) -> Option<Vec<Hold>> {
        if !self.refresh(index, query.purpose) {
            return None;
        }
        let (checker, ..) = self.checker.as_mut()?;
        for (key, ids) in query.in_flight {
            let make = || with_step(index, key, ids, |step| checker.in_flight(step));
            self.in_flight.entry(key.clone()).or_insert_with(make);
        }
        let others: Vec<_> =
            query.in_flight.iter().flat_map(|(key, _)| &self.in_flight[key]).collect();
        with_step(index, query.workload, query.policies, |step| {
            checker.holds(&ProposedStep { kept: query.kept, ..*step }, &others)
        })
    }
}
