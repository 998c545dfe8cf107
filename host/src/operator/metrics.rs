//! The Prometheus metrics. Their names and labels are part of podloom's interface.

use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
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

    pub certificate_expiry: Gauge,
}

/// Made anew for each scrape, so that a deleted policy leaves no series behind.
struct Gauges<const N: usize>(Family<MetricLabels<N>, Gauge>);

impl<const N: usize> Gauges<N> {
    fn new(registry: &mut Registry, name: &str, help: &str) -> Self {
        let family = Family::default();
        registry.register(name, help, family.clone());
        Self(family)
    }

    fn set(&self, pairs: [(&'static str, &str); N], value: i64) {
        self.0.get_or_create(&labels(pairs)).set(value);
    }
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
            certificate_expiry: Gauge::default(),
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

    pub fn render(
        &self,
        leads: bool,
        loads: &Loads,
        documents: Option<&PolicyDocuments>,
    ) -> String {
        let mut present = Registry::with_prefix("podloom");
        let help = "Whether a policy's latest version is loaded";
        let ready = Gauges::new(&mut present, "policy_ready", help);
        for ((kind, name), load) in loads {
            ready.set([("kind", kind.name()), ("policy", name)], load.not_ready.is_none().into());
        }
        add_statuses(&mut present, documents.filter(|_| leads));
        let leader = ConstGauge::new(i64::from(leads));
        present.register("leader", "Whether this replica runs the controller", leader);
        present.register(
            "certificate_expiry_timestamp_seconds",
            "When podloom's own certificate expires",
            self.certificate_expiry.clone(),
        );
        let mut text = String::new();
        let _ =
            encode_registry(&mut text, &self.registry).and_then(|()| encode(&mut text, &present));
        text
    }
}

fn add_statuses(registry: &mut Registry, documents: Option<&PolicyDocuments>) {
    let help = "A policy's workloads by state, on the leader";
    let workloads = Gauges::new(registry, "policy_workloads", help);
    let help = "Whether a policy's rollout is halted, on the leader";
    let halted = Gauges::new(registry, "policy_halted", help);
    let help = "Nodes that a policy keeps gated, on the leader";
    let gated = Gauges::new(registry, "gated_nodes", help);
    let help = "Since when a policy's longest-gated node has waited, on the leader";
    let gated_since = Gauges::new(registry, "oldest_gated_node_timestamp_seconds", help);
    let help = "The Pods of a policy with target: Pods by state, on the leader";
    let pods = Gauges::new(registry, "policy_pods", help);

    let Some(documents) = documents else { return };
    for (name, document) in documents.of(PolicyKind::Node).read().iter() {
        let status = &document.status;
        gated.set([("policy", name)], status.gated as i64);
        if let Some(Ok(since)) = status.gated_nodes.first().map(|node| node.since.parse()) {
            gated_since.set([("policy", name)], Timestamp::as_second(since));
        }
    }
    for (name, document) in documents.of(PolicyKind::Pod).read().iter() {
        let status = &document.status;
        halted.set([("policy", name)], status.is_halted().into());
        if let Some(counts) = status.pods {
            pods.set([("policy", name), ("state", "matched")], counts.matched as i64);
            pods.set([("policy", name), ("state", "up_to_date")], counts.up_to_date as i64);
        }
        let failed_after_deploy = status.watched.iter().filter(|slot| slot.phase.has_failed());
        for (state, count) in [
            ("matched", status.matched),
            ("up_to_date", status.up_to_date),
            ("pending", status.pending),
            ("failed", status.failed),
            ("in_flight", status.in_flight.len()),
            ("failed_after_deploy", failed_after_deploy.count()),
            ("unreached", status.unreached),
        ] {
            workloads.set([("policy", name), ("state", state)], count as i64);
        }
    }
}
