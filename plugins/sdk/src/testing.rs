//! Runs a plugin in `cargo test`, with no sandbox but under the host's own merge rules, grants and
//! caps. `podloom plugin test` runs the built component instead.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

pub use serde_json::{Value, json};

use crate::handle::Native;
use crate::model::journal::{Caps, EditError, Journal};
use crate::model::node::NodeDraft;
use crate::model::pod::details::{PodDetails, WorkloadMetadata};
use crate::model::pod::facts::{Additions, FactSource, ImagePlatforms, UnreadImage};
use crate::model::pod::{ClusterFacts, PodContext, PodDraft, node_rules, view};
use crate::model::read::{self, Read};
use crate::plugin::settings;
use crate::*;

/// A pod to run a [`Mutator`] on.
#[derive(Clone, Debug)]
pub struct Fixture {
    template: Value,
    context: PodContext,
    facts: GivenFacts,
}

#[derive(Clone, Debug, Default)]
struct GivenFacts {
    images: BTreeMap<String, Vec<String>>,
    /// The labels and the taints of each node.
    nodes: Vec<(Labels, Vec<Taint>)>,
}

impl FactSource for GivenFacts {
    fn replicas(&self, pod: &PodContext) -> Result<Option<i32>, EditError> {
        Ok(pod.stated_replicas)
    }

    fn image(&self, image: &str) -> Result<ImagePlatforms, EditError> {
        Ok(self.images.get(image).cloned().ok_or(UnreadImage::NotAsked))
    }

    fn could_run(
        &self,
        context: &PodContext,
        view: &Value,
        added: &Additions,
    ) -> Result<Option<bool>, EditError> {
        let view = added.added_to(view);
        let (rules, tolerations) = (node_rules(&view, &context.cluster), &["spec", "tolerations"]);
        let tolerations: Vec<Toleration> = read::at(&view, tolerations)?;
        let takes = |(labels, taints): &(Labels, Vec<Taint>)| {
            let meets =
                |rule: &Requirement| rule.accepts(labels.get(&rule.key).map(String::as_str));
            let is_tolerated = |taint: &Taint| {
                taint.effect == "PreferNoSchedule"
                    || tolerations.iter().any(|one| one.tolerates(taint))
            };
            let mut selected = rules.selector.iter().chain(&rules.class_selector);
            selected.all(|(key, value)| labels.get(key) == Some(value))
                && (rules.terms.is_empty()
                    || rules.terms.iter().any(|term| term.match_expressions.iter().all(meets)))
                && taints.iter().all(is_tolerated)
        };
        Ok((!self.nodes.is_empty()).then(|| self.nodes.iter().any(takes)))
    }
}

/// A node to run a [`NodeMutator`] on.
#[derive(Clone, Debug, Default)]
pub struct NodeFixture {
    node: Value,
    is_new: bool,
    pods: Vec<Resident>,
    daemon_sets: crate::model::node::DaemonSets,
}

/// What a plugin made of a fixture.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The pod's or node's metadata afterwards.
    pub metadata: Value,
    /// Its spec afterwards.
    pub spec: Value,
    /// Whether there was any edit.
    pub changed: bool,
    /// What the plugin passed to `note`.
    pub notes: Vec<String>,
    /// What the plugin passed to `warn`.
    pub warnings: Vec<String>,
    /// What a node plugin waits for.
    pub waits: Vec<String>,
}

/// Why there is no [`Outcome`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Error {
    /// The policy would not load.
    Settings(String),
    /// The plugin denied the workload.
    Denied(String),
    /// The plugin failed, or made an edit that the host refuses.
    Failed(String),
}

impl From<EditError> for Error {
    fn from(fault: EditError) -> Self {
        Self::Failed(fault.to_string())
    }
}

impl From<InvalidSetting> for Error {
    fn from(invalid: InvalidSetting) -> Self {
        Self::Settings(invalid.to_string())
    }
}

impl Fixture {
    /// A workload of this kind named `web`, whose pods have this spec and the label `app: web`. With
    /// no containers in the spec it has one, named `app`.
    ///
    /// # Panics
    ///
    /// If `spec` is not a JSON object.
    pub fn workload(kind: &str, mut spec: Value) -> Self {
        if spec.get("containers").is_none() {
            spec["containers"] = json!([{"name": "app", "image": "app:1"}]);
        }
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": spec});
        let match_labels = Labels::from([("app".into(), "web".into())]);
        let context = PodContext {
            workload: Workload { kind: kind.into(), name: "web".into(), is_pod: kind == "Pod" },
            namespace: Arc::new(Namespace { name: "default".into(), ..Default::default() }),
            selector: (kind != "Pod").then(|| LabelSelector { match_labels, ..Default::default() }),
            details: Arc::new(PodDetails::of(&template)),
            stated_replicas: ["Deployment", "StatefulSet", "ReplicaSet"]
                .contains(&kind)
                .then_some(1),
            ..Default::default()
        };
        Self { template, context, facts: GivenFacts::default() }
    }

    /// A Deployment; see [`Fixture::workload`].
    pub fn deployment(spec: Value) -> Self {
        Self::workload("Deployment", spec)
    }

    /// Replaces the pod's labels and annotations.
    pub fn with_metadata(mut self, metadata: Value) -> Self {
        self.template["metadata"] = metadata;
        self
    }

    /// Gives the workload itself these labels and annotations.
    pub fn with_workload_metadata(mut self, metadata: Value) -> Self {
        self.context.metadata = Arc::new(WorkloadMetadata::of(&json!({"metadata": metadata})));
        self
    }

    /// Puts the workload in a Namespace that has this metadata.
    ///
    /// # Panics
    ///
    /// If its labels or annotations are not strings.
    pub fn in_namespace(mut self, metadata: Value) -> Self {
        let namespace = Namespace::read(&json!({"metadata": metadata}));
        self.context.namespace = Arc::new(namespace.expect("well-formed namespace metadata"));
        self
    }

    /// The amounts that the policy has given a container now, and those that it gave just before.
    pub fn with_earlier_resources(mut self, container: &str, given: [crate::Resources; 2]) -> Self {
        let all = self.context.given_amounts.get_or_insert_default();
        Arc::make_mut(all).insert(container.to_owned(), given);
        self
    }

    /// Gives the workload this many replicas.
    pub fn with_replicas(mut self, replicas: i32) -> Self {
        self.context.stated_replicas = Some(replicas);
        self
    }

    /// Makes it known what an image is built for, such as `linux/arm64`. Any other image cannot be read.
    pub fn with_image(mut self, image: &str, platforms: &[&str]) -> Self {
        let mut platforms: Vec<_> = platforms.iter().map(|one| (*one).to_owned()).collect();
        platforms.sort();
        self.facts.images.insert(image.to_owned(), platforms);
        self
    }

    /// Adds a Node object for [`Pod::could_run`], which here goes only by labels and taints.
    ///
    /// # Panics
    ///
    /// If its labels or taints are malformed.
    pub fn with_node(mut self, node: Value) -> Self {
        let labels = read::at(&node, &["metadata", "labels"]).expect("well-formed labels");
        let taints = read::at(&node, &["spec", "taints"]).expect("well-formed taints");
        self.facts.nodes.push((labels, taints));
        self
    }

    /// Stands for a cluster that drops pod-level resources.
    pub fn without_pod_resources_support(mut self) -> Self {
        self.context.cluster =
            Arc::new(ClusterFacts { drops_pod_resources: true, ..Default::default() });
        self
    }

    /// Validates `config` and runs the plugin once.
    pub fn run<M: Mutator>(&self, config: Value) -> Result<Outcome, Error> {
        let plugin: M = settings(&config.to_string())?;
        plugin.validate()?;
        let before = Arc::new(view::project(&self.template));
        let context =
            PodContext { facts: Some(Arc::new(self.facts.clone())), ..self.context.clone() };
        let mut draft = PodDraft::new(before.clone(), Arc::new(context));
        let fault = begin(&mut draft.journal, M::GRANTS);
        let verdict = plugin.mutate(&mut Pod(Native { draft: &mut draft, fault: &fault }));
        judge(fault, verdict)?;
        draft.finish_call()?;
        let mut template = self.template.clone();
        view::write_back(&mut template, &before, draft.journal.document());
        Ok(outcome(template, &mut draft.journal))
    }
}

impl NodeFixture {
    /// A Node object that is already serving.
    pub fn new(node: Value) -> Self {
        Self { node, ..Self::default() }
    }

    /// Makes it a node that is registering.
    pub fn joining(self) -> Self {
        Self { is_new: true, ..self }
    }

    /// Binds a pod to it.
    pub fn with_pod(mut self, pod: Resident) -> Self {
        self.pods.push(pod);
        self
    }

    /// Makes a DaemonSet known, whose pods have these tolerations.
    ///
    /// # Panics
    ///
    /// If `tolerations` is not a list of tolerations.
    pub fn with_daemon_set(mut self, namespace: &str, name: &str, tolerations: Value) -> Self {
        let tolerations = read::at(&tolerations, &[]).expect("a list of tolerations");
        self.daemon_sets.insert((namespace.into(), name.into()), tolerations);
        self
    }

    /// Validates `config` and runs the plugin once, as the only mutator of a policy named `test`.
    pub fn run<M: NodeMutator>(&self, config: Value) -> Result<Outcome, Error> {
        let plugin: M = settings(&config.to_string())?;
        plugin.validate()?;
        let mut draft = NodeDraft {
            journal: Journal::new(Arc::new(self.node.clone())),
            policy: "test".into(),
            is_new: self.is_new,
            pods: self.pods.clone(),
            daemon_sets: Arc::new(self.daemon_sets.clone()),
            ..Default::default()
        };
        let fault = begin(&mut draft.journal, M::GRANTS);
        let verdict = plugin.mutate(&mut Node(Native { draft: &mut draft, fault: &fault }));
        judge(fault, verdict)?;
        if draft.waits.is_empty() {
            let releases = std::mem::take(&mut draft.releases);
            draft.remove_taints(&releases)?;
        }
        let waits = draft.waits.into_iter().map(|wait| wait.what).collect();
        Ok(Outcome { waits, ..outcome(draft.journal.document().clone(), &mut draft.journal) })
    }
}

fn begin(journal: &mut Journal, grants: &[&str]) -> OnceCell<EditError> {
    journal.begin(grants.iter().map(|grant| (*grant).to_owned()).collect(), Caps::default());
    OnceCell::new()
}

fn judge(fault: OnceCell<EditError>, verdict: Verdict) -> Result<(), Error> {
    match (fault.into_inner(), verdict) {
        (Some(fault), _) => Err(fault.into()),
        (None, Err(Refusal::Denied(message))) => Err(Error::Denied(message)),
        (None, Err(Refusal::Failed(message))) => Err(Error::Failed(message)),
        (None, Ok(())) => Ok(()),
    }
}

fn outcome(object: Value, journal: &mut Journal) -> Outcome {
    let entries = journal.commit();
    Outcome {
        metadata: object["metadata"].clone(),
        spec: object["spec"].clone(),
        changed: !entries.edits.is_empty(),
        notes: entries.notes,
        warnings: entries.warnings,
        waits: Vec::new(),
    }
}
