//! The Prometheus metrics. Their names and labels are part of podloom's interface.

use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::policies::{Loads, PolicyDocuments};
use crate::engine::chain::{Outcome, PluginCall};
use crate::plugin::PolicyKind;

type MetricLabels<const N: usize> = [(&'static str, String); N];
type Timings<const N: usize> = Family<MetricLabels<N>, Histogram, fn() -> Histogram>;

pub struct Metrics {
    registry: Registry,
    reviews: Family<[(&'static str, &'static str); 1], Counter>,
    review_seconds: Histogram,
    reused_answers: Counter,
    calls: Family<MetricLabels<3>, Counter>,
    call_seconds: Timings<2>,
    load_failures: Family<MetricLabels<1>, Counter>,
    rollout_steps: Family<MetricLabels<1>, Counter>,
    ready: Family<MetricLabels<2>, Gauge>,
    workloads: Family<MetricLabels<2>, Gauge>,
    halted: Family<MetricLabels<1>, Gauge>,
    gated: Family<MetricLabels<1>, Gauge>,
    gated_since: Family<MetricLabels<1>, Gauge>,
    pods: Family<MetricLabels<2>, Gauge>,
    leader: Gauge,
    pub certificate_expiry: Gauge,
}

fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.000_025, 4.0, 9))
}

/// The encoder does not escape, and these values are users' text.
fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> MetricLabels<N> {
    let is_wild = |c: char| c.is_control() || c == '"' || c == '\\';
    pairs.map(|(name, value)| {
        let end = value.char_indices().nth(256).map_or(value.len(), |(at, _)| at);
        (name, value[..end].replace(is_wild, "_"))
    })
}

fn call_labels(call: &PluginCall) -> MetricLabels<3> {
    labels([("policy", &call.policy.name), ("plugin", call.plugin), ("outcome", call.label())])
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("podloom");
        macro_rules! registered {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, Clone::clone(&metric));
                metric
            }};
        }
        let reviews = Family::<_, Counter>::default();
        // An alert on the increase would miss the first of a series that starts at one.
        drop(reviews.get_or_create(&[("outcome", "shed")]));
        Self {
            reviews: registered!("reviews", "Admission reviews, by outcome", reviews),
            review_seconds: registered!(
                "review_duration_seconds",
                "Time to answer a review",
                seconds()
            ),
            reused_answers: registered!(
                "reused_answers",
                "Pods that got the answer of an earlier replica",
                Counter::default()
            ),
            calls: registered!("plugin_calls", "Plugin calls at admission", Family::default()),
            call_seconds: registered!(
                "plugin_call_duration_seconds",
                "Time of one plugin call",
                Timings::new_with_constructor(seconds)
            ),
            load_failures: registered!(
                "policy_load_failures",
                "Failures to load a policy or its plugins",
                Family::default()
            ),
            rollout_steps: registered!(
                "rollout_steps",
                "Workloads that the controller edited, and Pods that it evicted",
                Family::default()
            ),
            ready: registered!(
                "policy_ready",
                "Whether a policy's latest version is loaded",
                Family::default()
            ),
            workloads: registered!(
                "policy_workloads",
                "A policy's workloads by state, on the leader",
                Family::default()
            ),
            halted: registered!(
                "policy_halted",
                "Whether a policy's rollout is halted, on the leader",
                Family::default()
            ),
            gated: registered!(
                "gated_nodes",
                "Nodes that a policy keeps gated, on the leader",
                Family::default()
            ),
            gated_since: registered!(
                "oldest_gated_node_timestamp_seconds",
                "Since when a policy's longest-gated node has waited, on the leader",
                Family::default()
            ),
            pods: registered!(
                "policy_pods",
                "The Pods of a policy with target: Pods by state, on the leader",
                Family::default()
            ),
            leader: registered!(
                "leader",
                "Whether this replica runs the controller",
                Gauge::default()
            ),
            certificate_expiry: registered!(
                "certificate_expiry_timestamp_seconds",
                "When podloom's own certificate expires",
                Gauge::default()
            ),
            registry,
        }
    }

    pub fn review(&self, outcome: &'static str, elapsed: Duration) {
        self.reviews.get_or_create(&[("outcome", outcome)]).inc();
        self.review_seconds.observe(elapsed.as_secs_f64());
    }

    pub fn calls(&self, outcome: &Outcome) {
        for step in &outcome.steps {
            let [policy, plugin, outcome] = call_labels(step);
            let mutator = [policy, plugin];
            self.call_seconds.get_or_create(&mutator).observe(step.elapsed.as_secs_f64());
            let [policy, plugin] = mutator;
            self.calls.get_or_create(&[policy, plugin, outcome]).inc();
        }
    }

    pub fn counter_of(&self, call: &PluginCall) -> Counter {
        self.calls.get_or_create_owned(&call_labels(call))
    }

    pub fn reused_answer(&self) {
        self.reused_answers.inc();
    }

    #[cfg(test)]
    pub fn reused_answers(&self) -> u64 {
        self.reused_answers.get()
    }

    pub fn load_failure(&self, policy: &str) {
        self.load_failures.get_or_create(&labels([("policy", policy)])).inc();
    }

    pub fn rollout_step(&self, policy: &str) {
        self.rollout_steps.get_or_create(&labels([("policy", policy)])).inc();
    }

    /// Gauges are set from the present state at each scrape, so a deleted policy leaves none behind.
    pub fn render(
        &self,
        leads: bool,
        loads: &Loads,
        documents: Option<&PolicyDocuments>,
    ) -> String {
        static SCRAPE: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _one_at_a_time = SCRAPE.lock();
        self.leader.set(leads.into());
        [&self.ready, &self.workloads, &self.pods].into_iter().for_each(Family::clear);
        [&self.halted, &self.gated, &self.gated_since].into_iter().for_each(Family::clear);
        for ((kind, name), load) in loads {
            self.ready
                .get_or_create(&labels([("kind", kind.name()), ("policy", name)]))
                .set(load.not_ready.is_none().into());
        }
        for (policy_kind, documents) in PolicyKind::ALL
            .into_iter()
            .filter_map(|kind| Some((kind, documents.filter(|_| leads)?)))
        {
            for (name, document) in documents.of(policy_kind).read().iter() {
                let (status, policy) = (&document.status, labels([("policy", name)]));
                if policy_kind == PolicyKind::Node {
                    self.gated.get_or_create(&policy).set(status.gated as i64);
                    if let Some(Ok(since)) =
                        status.gated_nodes.first().map(|node| node.since.parse::<Timestamp>())
                    {
                        self.gated_since.get_or_create(&policy).set(since.as_second());
                    }
                    continue;
                }
                self.halted.get_or_create(&policy).set(status.is_halted().into());
                for (state, count) in status
                    .pods
                    .iter()
                    .flat_map(|pods| [("matched", pods.matched), ("up_to_date", pods.up_to_date)])
                {
                    self.pods
                        .get_or_create(&labels([("policy", name), ("state", state)]))
                        .set(count as i64);
                }
                let counts = [
                    ("matched", status.matched),
                    ("up_to_date", status.up_to_date),
                    ("pending", status.pending),
                    ("failed", status.failed),
                    ("in_flight", status.in_flight.len()),
                    (
                        "failed_after_deploy",
                        status.watched.iter().filter(|slot| slot.phase.has_failed()).count(),
                    ),
                    ("unreached", status.unreached),
                ];
                for (state, count) in counts {
                    self.workloads
                        .get_or_create(&labels([("policy", name), ("state", state)]))
                        .set(count as i64);
                }
            }
        }
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
