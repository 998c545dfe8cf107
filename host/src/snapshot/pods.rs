//! What a Pod takes of its node and its namespace, in little memory.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::Value;

use super::kept_pod::KeptPod;
use super::resize;
use super::selector::{LabelSet, PodRule};
use crate::model::footprint::{self, Footprint};
use crate::model::journal::EditError;
use crate::model::pod::REQUIRED;
use crate::model::quantity::Quantity;
use crate::model::types::{Amounts, PodTerm, Resources};
use crate::model::{names, read};
use crate::support::interner::Interner;
use crate::workload::ObjectView;
use crate::workload::attachments::{Attachments, HostPort, items};
use crate::workload::claims::PodClaims;
use crate::workload::ownership::stated_owners;
use crate::workload::running_pod::{TRACE_ANNOTATION, is_live, is_protected};

/// Amounts as a list, which is a sixth of the size of a map.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AmountList(Arc<[Amount]>);

#[derive(Debug, PartialEq, Eq)]
struct Amount(Box<str>, Quantity);

/// What the replicas of a workload have in common.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodShape {
    pub namespace: Box<str>,
    /// KIND/NAME of the highest controller that the Pod shows, or of the Pod if it has none.
    pub owner: Box<str>,
    pub labels: LabelSet,
    /// The effective amounts, with the overhead.
    pub requests: AmountList,
    pub limits: AmountList,
    /// Absent until the API server has worked it out from the class.
    pub priority: Option<i32>,
    pub priority_class: Box<str>,
    pub host_ports: Box<[HostPort]>,
    pub claims: Option<Arc<PodClaims>>,
    pub anti_affinity: Box<[PodRule]>,
    pub is_best_effort: bool,
    pub has_deadline: bool,
    pub crosses_namespaces: bool,
    /// Whether it was written by hand, and so may leave out its owner.
    pub is_declared: bool,
    /// The annotation that says which edits it got at admission.
    pub trace: Option<Arc<str>>,
    /// For Pods that must not be disrupted: the name of one, or the start of their names with a `*`.
    pub protected: Option<Box<str>>,
}

/// A Pod that is neither done nor on its way out.
#[derive(Clone, Debug, PartialEq)]
pub struct PodFacts {
    /// Of its namespace and name.
    pub name_hash: u64,
    pub shape: Arc<PodShape>,
    pub node: Option<Arc<str>>,
    pub is_ready: bool,
    pub ordinal: Option<u32>,
    /// For a stored Pod that asks for an extended resource: whether it tolerates a taint of that name.
    pub tolerates_its_resources: Option<bool>,
    pub kept: Option<Arc<KeptPod>>,
}

/// One copy of what many Pods have in common.
#[derive(Default)]
pub struct SharedPodParts {
    shapes: Interner<PodShape>,
    amounts: Interner<[Amount]>,
    /// Node names and traces.
    texts: Interner<str>,
    keeps_pods: bool,
}

impl SharedPodParts {
    /// With `keeps_pods`, each Pod is [kept](PodFacts::kept) by name.
    pub fn new(keeps_pods: bool) -> Self {
        Self { keeps_pods, ..Self::default() }
    }
}

/// The same in every run.
pub fn stable_hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

pub fn required_pod_terms(pod: &Value, kind: &'static str) -> Result<Vec<PodTerm>, EditError> {
    read::at(pod, &["spec", "affinity", kind, REQUIRED])
}

impl AmountList {
    fn new(amounts: Amounts) -> Self {
        // The scheduler counts whole bytes and devices.
        let entry = |(name, amount): (String, Quantity)| {
            let amount = if name == "cpu" { amount } else { amount.ceil() };
            Amount(name.into(), amount)
        };
        Self(amounts.into_iter().filter(|(_, amount)| !amount.is_zero()).map(entry).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.0.iter().map(|Amount(name, amount)| (&**name, *amount))
    }

    pub fn get(&self, resource: &str) -> Quantity {
        self.iter().find(|(name, _)| *name == resource).unwrap_or_default().1
    }
}

impl Hash for Amount {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.0, self.1.millis()).hash(hasher);
    }
}

impl Eq for PodShape {}

impl Hash for PodShape {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.namespace, &self.owner, &self.labels).hash(hasher);
    }
}

impl PodShape {
    /// The kind and the name of its owner.
    pub fn owner_parts(&self) -> (&str, &str) {
        self.owner.split_once('/').unwrap_or_default()
    }

    /// Of a Pod or a template, with no owner yet.
    pub fn of(
        pod: &Value,
        namespace: &str,
        labels: LabelSet,
        amounts: Resources,
        qos_class: &str,
        attachments: &Attachments,
    ) -> Result<Self, EditError> {
        let repelling = required_pod_terms(pod, "podAntiAffinity")?;
        let lists =
            pod["spec"]["affinity"].as_object().into_iter().flat_map(|kinds| kinds.values());
        let terms =
            lists.filter_map(Value::as_object).flat_map(|lists| lists.values()).flat_map(items);
        let crosses = |term: &Value| {
            let term = term.get("podAffinityTerm").unwrap_or(term);
            items(&term["namespaces"]).next().is_some() || !term["namespaceSelector"].is_null()
        };
        Ok(Self {
            namespace: namespace.into(),
            requests: AmountList::new(amounts.requests),
            limits: AmountList::new(amounts.limits),
            priority: read::at(pod, &["spec", "priority"])?,
            priority_class: read::at::<String>(pod, &["spec", "priorityClassName"])?.into(),
            host_ports: attachments.host_ports.clone().into(),
            claims: attachments.claims.clone(),
            anti_affinity: repelling
                .iter()
                .map(|term| PodRule::new(term, namespace, &labels))
                .collect(),
            is_best_effort: qos_class == "BestEffort",
            has_deadline: attachments.has_deadline,
            crosses_namespaces: terms.into_iter().any(crosses),
            labels,
            ..Self::default()
        })
    }
}

/// Overhead adds to every request, and to the limits that there are.
pub fn with_overhead(mut amounts: Resources, mut overhead: Amounts) -> Resources {
    footprint::add(&mut amounts.requests, &overhead);
    overhead.retain(|name, _| amounts.limits.contains_key(name));
    footprint::add(&mut amounts.limits, &overhead);
    amounts
}

impl PodFacts {
    /// `None` for a Pod that takes no room, or soon will not, and for a manifest that is yet to be applied.
    pub fn read(view: ObjectView, shared: &SharedPodParts) -> Result<Option<Self>, EditError> {
        let (pod, status) = (view.object, &view.object["status"]);
        let node = read::spec_name(pod, "nodeName")?;
        let is_declared = pod["metadata"]["uid"].is_null();
        if !is_live(pod) || (is_declared && node.is_none() && status["phase"].is_null()) {
            return Ok(None);
        }
        let namespace = view.namespace().unwrap_or("default");
        let footprint = Footprint::of(pod)?;
        let resized = resize::as_counted(pod)?.map(|view| Footprint::of(&view)).transpose()?;
        let amounts = with_overhead(
            resized.as_ref().unwrap_or(&footprint).effective(),
            read::at(pod, &["spec", "overhead"])?,
        );
        let labels = LabelSet::new(&read::at(pod, &["metadata", "labels"])?);
        let (qos_class, attachments) = (footprint.qos_class(), Attachments::of(pod));
        let mut shape = PodShape::of(pod, namespace, labels, amounts, qos_class, &attachments)?;
        for AmountList(list) in [&mut shape.requests, &mut shape.limits] {
            *list = shared.amounts.share(list.clone());
        }
        let owner = stated_owners(pod).pop();
        let owner = owner.as_ref().map_or(("Pod", view.name()), |owner| (&owner.kind, &owner.name));
        (shape.owner, shape.is_declared) = (format!("{}/{}", owner.0, owner.1).into(), is_declared);
        let trace = pod["metadata"]["annotations"][TRACE_ANNOTATION].as_str();
        shape.trace = trace.map(|text| shared.texts.share(text.into()));
        shape.protected =
            is_protected(pod).then(|| match pod["metadata"]["generateName"].as_str() {
                Some(start) => format!("{start}*").into(),
                None => view.name().into(),
            });

        let ready = items(&status["conditions"]).find(|condition| condition["type"] == "Ready");
        let extended = shape
            .requests
            .iter()
            .map(|(name, _)| name)
            .find(|name| names::is_extended_resource(name));
        let tolerates =
            |key: &str| items(&pod["spec"]["tolerations"]).any(|entry| entry["key"] == key);
        Ok(Some(Self {
            name_hash: stable_hash((namespace, view.name())),
            is_ready: node.is_some()
                && ready.map_or(is_declared, |ready| ready["status"] == "True"),
            ordinal: view.name().rsplit_once('-').and_then(|(_, number)| number.parse().ok()),
            tolerates_its_resources: extended.filter(|_| !is_declared).map(tolerates),
            node: node.map(|name| shared.texts.share(name.into())),
            shape: shared.shapes.share(shape.into()),
            kept: shared.keeps_pods.then(|| KeptPod::new(view, &shared.texts).into()),
        }))
    }
}
