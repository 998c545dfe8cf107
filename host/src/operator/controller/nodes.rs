//! Runs node policies whenever a node or its pods change.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::runtime::events::EventType;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::report::{MAX_LISTED, Reporter, base_status, one_line};
use crate::chain::nodes::{self, NodeOutcome, NodeSetting};
use crate::cluster::resources;
use crate::model::node::DaemonSets;
use crate::model::types::{Resident, Toleration};
use crate::operator::mirror::{self, Mirror};
use crate::operator::state::{Live, Shared};
use crate::operator::{age, now};
use crate::policy::status::{GatedNode, Status, Trouble};
use crate::policy::{Policy, PolicySet, kinds};
use crate::sandbox::{Pace, World};

/// A node that admission missed counts as new while it is this young, or runs only DaemonSets.
const JOINING: Duration = Duration::from_secs(600);
const RETRY: Duration = Duration::from_secs(5);

type DaemonSet = ((String, String), Vec<Toleration>);

/// Kept only while there is a node policy, since it holds an entry for every pod in the cluster.
struct Caches {
    /// Each node's view as JSON text, and when it registered.
    nodes: Arc<Mirror<(Arc<str>, String)>>,
    /// Each pod with its node, and the later of when it was made and when its readiness last changed.
    pods: Arc<Mirror<(String, Resident, String)>>,
    daemon_sets: Arc<Mirror<DaemonSet>>,
    _watches: JoinSet<()>,
    tolerations: Arc<DaemonSets>,
    policies: Arc<PolicySet>,
    seen: BTreeMap<String, Seen>,
    /// The caches' versions at the last pass.
    versions: [u64; 3],
}

/// A node as it was last evaluated.
struct Seen {
    text: Arc<str>,
    pods: Vec<Resident>,
    /// For each policy that matched.
    findings: HashMap<String, Finding>,
    /// When to try again, after a failure.
    retry: Option<Instant>,
}

#[derive(Default)]
struct Finding {
    waits: Vec<String>,
    warnings: Vec<String>,
    failure: Option<String>,
    pending: bool,
}

pub async fn run(shared: Arc<Shared>) {
    let Some(live) = &shared.live else { return };
    let (mut caches, mut reporter, mut rung) =
        (None::<Caches>, Reporter::new(live, World::Node), shared.bell.subscribe());
    let mut gated_since = HashMap::new();
    loop {
        if shared.documents(World::Node).read().is_empty() {
            caches = None;
        } else if let Ok((policies, _)) = shared.loaded() {
            let caches = caches.get_or_insert_with(|| Caches::start(&shared, live));
            let due = reporter.due(&shared);
            if caches.pass(&shared, live, &reporter, policies).await {
                for (document, load) in due {
                    let old = Status::of(&document);
                    let mut status = base_status(&document, &old, &load);
                    let name = crate::chain::Workload::of(&document).name();
                    caches.summarise(
                        name,
                        &old,
                        &mut status,
                        gated_since.entry(name.to_owned()).or_default(),
                    );
                    reporter.publish(&document, &old, &status).await;
                }
            }
        }
        gated_since.retain(|name, _| shared.documents(World::Node).read().contains_key(name));
        super::next_pass(&mut rung).await;
    }
}

/// Whether a node joined under the policy's present generation, and has not settled into serving.
fn is_new(shared: &Shared, policy: &Policy, node: &Value, pods: &[Resident]) -> bool {
    let Some(document) = shared.documents(World::Node).read().get(&policy.name).cloned() else {
        return false;
    };
    let (status, created) =
        (&document["status"], node["metadata"]["creationTimestamp"].as_str().unwrap_or(""));
    let since = match document["metadata"]["generation"].as_i64() {
        Some(1) => document["metadata"]["creationTimestamp"].as_str(),
        generation => status["activeSince"]
            .as_str()
            .filter(|_| status["observedGeneration"].as_i64() == generation),
    };
    since.is_some_and(|since| created > since)
        && (age(created) < JOINING || pods.iter().all(|pod| pod.daemon_set.is_some()))
}

fn findings(result: &NodeOutcome) -> HashMap<String, Finding> {
    let mut all: HashMap<_, _> = result
        .outcome
        .matched
        .iter()
        .map(|policy| (policy.name.clone(), Finding::default()))
        .collect();
    for step in &result.outcome.steps {
        let own = all.entry(step.policy.name.clone()).or_default();
        own.warnings.extend(step.entries.warnings.iter().cloned());
        own.failure = own
            .failure
            .take()
            .or(step.failure.as_ref().map(|failure| format!("plugin `{}` {failure}", step.plugin)));
        own.pending |= step.policy.audits() && !step.entries.edits.is_empty();
    }
    // A taint stays until every gate on the node is met, so each gate lists what all of them wait for.
    let enforced = || result.waits.iter().filter(|(policy, _)| !policy.audits());
    if enforced().any(|(_, wait)| wait.gated) || !result.held_back.is_empty() {
        let involved =
            enforced().map(|(policy, _)| *policy).chain(result.held_back.iter().copied());
        for policy in involved {
            let named = |(other, wait): &(&Policy, crate::model::node::Wait)| match other.name
                == policy.name
            {
                true => wait.what.clone(),
                false => format!("{} (policy {})", wait.what, other.name),
            };
            let failure = result.outcome.stop.iter().map(|stop| stop.problem().message);
            all.entry(policy.name.clone()).or_default().waits =
                enforced().map(named).chain(failure).collect();
        }
    }
    all
}

/// The merge patch from one view to another. It replaces the taints whole, so it needs a version guard.
fn merge_patch(before: &Value, after: &Value) -> Value {
    let mut patch = json!({});
    for side in ["labels", "annotations"] {
        let (old, new) = (&before["metadata"][side], &after["metadata"][side]);
        let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|own| own.keys());
        keys.filter(|key| old[key] != new[key])
            .for_each(|key| patch["metadata"][side][key] = new[key].clone());
    }
    if before["spec"]["taints"] != after["spec"]["taints"] {
        patch["spec"]["taints"] = after["spec"]["taints"].clone();
    }
    patch
}

impl Caches {
    fn start(shared: &Shared, live: &Live) -> Self {
        let (cluster, bell, mut watches) = (&live.cluster, &shared.bell, JoinSet::new());
        let (nodes, pods, daemon_sets) =
            (Arc::new(Mirror::default()), Arc::new(Mirror::default()), Arc::new(Mirror::default()));
        watches.spawn(nodes.watch(cluster, resources::nodes(), mirror::config(), bell, |node| {
            let mut view = nodes::project(&node);
            for key in ["uid", "resourceVersion", "creationTimestamp"] {
                view["metadata"][key] = node["metadata"][key].clone();
            }
            Some((
                view.to_string().into(),
                node["metadata"]["creationTimestamp"].as_str().unwrap_or("").to_owned(),
            ))
        }));
        let running = mirror::config()
            .page_size(250)
            .fields("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed");
        watches.spawn(pods.watch(cluster, resources::pods(), running, bell, |pod| {
            let conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            let ready = conditions
                .filter(|own| own["type"] == "Ready")
                .map(|own| &own["lastTransitionTime"]);
            let since = ready
                .chain([&pod["metadata"]["creationTimestamp"]])
                .filter_map(Value::as_str)
                .max();
            nodes::resident(&pod)
                .map(|(node, own)| (node.to_owned(), own, since.unwrap_or("").to_owned()))
        }));
        for kind in kinds::built_in("apps/v1", "DaemonSet").into_iter().map(resources::workload) {
            watches.spawn(
                daemon_sets.watch(cluster, kind, mirror::config(), bell, |own| {
                    Some(nodes::daemon_set(&own))
                }),
            );
        }
        let (tolerations, policies, seen, versions) = Default::default();
        Self { nodes, pods, daemon_sets, _watches: watches, tolerations, policies, seen, versions }
    }

    /// Evaluates and edits the nodes for which something has changed. False while a cache is being filled.
    async fn pass(
        &mut self,
        shared: &Shared,
        live: &Live,
        reporter: &Reporter<'_>,
        policies: Arc<PolicySet>,
    ) -> bool {
        if !(self.nodes.is_synced() && self.pods.is_synced() && self.daemon_sets.is_synced()) {
            return false;
        }
        let versions = [self.nodes.version(), self.pods.version(), self.daemon_sets.version()];
        let is_due = |seen: &Seen| seen.retry.is_some_and(|at| at <= Instant::now());
        let all_stale = !Arc::ptr_eq(&policies, &self.policies) || versions[2] != self.versions[2];
        if !all_stale && versions == self.versions && !self.seen.values().any(is_due) {
            return true;
        }
        (self.policies, self.versions) = (policies, versions);
        self.tolerations = Arc::new(self.daemon_sets.read().values().cloned().collect());
        let nodes = self.nodes.read().clone();
        self.seen.retain(|name, _| !all_stale && nodes.contains_key(name));
        let stale: Vec<_> = tokio::task::block_in_place(|| {
            let (all, mut by_node) =
                (self.pods.read(), HashMap::<&str, Vec<(&Resident, &String)>>::new());
            all.values()
                .for_each(|(node, pod, since)| by_node.entry(node).or_default().push((pod, since)));
            let stale = nodes.into_iter().filter_map(|(name, (text, registered))| {
                // A machine that takes over a name finds its forerunner's pods, still shown as ready.
                let pods = by_node.remove(name.as_str()).into_iter().flatten();
                let pods: Vec<_> = pods
                    .map(|(pod, since)| Resident {
                        ready: pod.ready && *since >= registered,
                        ..pod.clone()
                    })
                    .collect();
                let fresh = self
                    .seen
                    .get(&name)
                    .is_some_and(|own| own.text == text && own.pods == pods && !is_due(own));
                (!fresh).then_some((name, text, pods))
            });
            stale.collect()
        });
        for (name, text, pods) in stale {
            let seen = self.reconcile(shared, live, reporter, text, pods).await;
            self.seen.insert(name, seen);
        }
        true
    }

    async fn reconcile(
        &self,
        shared: &Shared,
        live: &Live,
        reporter: &Reporter<'_>,
        text: Arc<str>,
        pods: Vec<Resident>,
    ) -> Seen {
        let before: Arc<Value> = Arc::new(serde_json::from_str(&text).unwrap_or_default());
        let (mut findings, patch, reasons) = tokio::task::block_in_place(|| {
            let is_new = |policy: &Policy| is_new(shared, policy, &before, &pods);
            let setting = NodeSetting {
                pods: pods.clone(),
                daemon_sets: self.tolerations.clone(),
                is_new: &is_new,
            };
            let result = nodes::evaluate(&self.policies, before.clone(), setting, Pace::Full);
            let edits = result
                .outcome
                .enforced()
                .flat_map(|step| step.entries.edits.iter().map(move |edit| (step, edit)));
            let reasons = edits.filter(|(_, edit)| edit.path.key_at(1) == Some("taints")).map(
                |(step, edit)| {
                    let reason =
                        if edit.change.written().is_some() { "Tainted" } else { "Untainted" };
                    (reason, format!("{}: {}", step.author(), edit.reason))
                },
            );
            (
                findings(&result),
                merge_patch(&before, &result.outcome.after),
                reasons.collect::<BTreeSet<_>>(),
            )
        });
        if patch != json!({}) {
            match live.cluster.amend(&resources::nodes(), &before, patch).await {
                Ok(node) => {
                    for (reason, note) in reasons {
                        reporter.event(&node, EventType::Normal, reason, &note).await;
                    }
                }
                // The newer node is on its way through the watch.
                Err(error) if matches!(error.code, 404 | 409) => {
                    findings.values_mut().for_each(|own| own.pending = true)
                }
                Err(error) => findings
                    .values_mut()
                    .for_each(|own| own.failure = Some(format!("cannot write the node: {error}"))),
            }
        }
        let retry =
            findings.values().any(|own| own.failure.is_some()).then(|| Instant::now() + RETRY);
        Seen { text, pods, findings, retry }
    }

    fn summarise(
        &self,
        policy: &str,
        old: &Status,
        status: &mut Status,
        since: &mut HashMap<String, String>,
    ) {
        let (mut warnings, mut still_gated) = (BTreeSet::new(), HashMap::new());
        for (name, own) in
            self.seen.iter().filter_map(|(name, seen)| Some((name, seen.findings.get(policy)?)))
        {
            status.matched += 1;
            warnings.extend(own.warnings.iter().map(|text| one_line(text)));
            match &own.failure {
                Some(message) => {
                    status.failed += 1;
                    status.failures.push(Trouble {
                        object: name.clone(),
                        reason: "PluginFailed".into(),
                        message: one_line(message),
                    });
                }
                None if own.pending => status.pending += 1,
                None => status.up_to_date += 1,
            }
            if !own.waits.is_empty() {
                let listed = || {
                    old.gated_nodes
                        .iter()
                        .find(|own| own.name == *name)
                        .map(|own| own.since.clone())
                };
                let since = since.remove(name).or_else(listed).unwrap_or_else(now);
                still_gated.insert(name.clone(), since.clone());
                let waiting_for = own.waits.iter().take(10).map(|text| one_line(text)).collect();
                status.gated_nodes.push(GatedNode { name: name.clone(), waiting_for, since });
            }
        }
        *since = still_gated;
        status.gated = status.gated_nodes.len();
        status.gated_nodes.sort_by(|a, b| (&a.since, &a.name).cmp(&(&b.since, &b.name)));
        status.gated_nodes.truncate(MAX_LISTED);
        status.failures.truncate(MAX_LISTED);
        status.warnings = warnings.into_iter().take(MAX_LISTED).collect();
    }
}
