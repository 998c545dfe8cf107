//! Policies in the order in which they run, and which of them edit what.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::expression::Variables;
use super::index::PolicyIndex;
use super::loaded::Policy;
use super::lookups::LookupSource;
use super::spec::{LookupSpec, PodSpecEntry};
use crate::model::pod::PodContext;
use crate::model::types::Namespace;
use crate::plugin::PolicyKind;
use crate::workload::kinds::{DeclaredKind, ExtraReads, KindRegistry};

/// For each policy whose rollout is halted, the keys of the workloads that failed.
pub type Halts = BTreeMap<String, Vec<String>>;

#[derive(Clone, Default)]
pub struct PolicySet {
    policies: Vec<Arc<Policy>>,
    kinds: KindRegistry,
    halts: Halts,
    has_strict: bool,
    /// For each [place](Self::place_of), the index in `policies`, which holds NodePolicies too.
    positions: Vec<usize>,
    places: HashMap<String, usize>,
    index: PolicyIndex,
}

/// The labels of a pod template.
pub fn labels_of(template: &Value) -> impl Iterator<Item = (&str, &str)> {
    let labels = template["metadata"]["labels"].as_object().into_iter().flatten();
    labels.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
}

impl PolicySet {
    pub fn new(policies: impl IntoIterator<Item = Arc<Policy>>) -> Self {
        let mut policies: Vec<_> = policies.into_iter().collect();
        policies.sort_by(|a, b| (a.spec.order, &a.name).cmp(&(b.spec.order, &b.name)));
        let parsed = |entry: &PodSpecEntry| Some((entry.path.parse().ok()?, entry.fields.clone()));
        let declared = policies.iter().flat_map(|policy| {
            policy.spec.workloads.iter().map(|custom| DeclaredKind {
                policy: policy.name.clone(),
                group: custom.group.clone(),
                kind: custom.kind.clone(),
                // A policy that has a bad path is reported when it loads.
                patterns: custom.template_paths.iter().flat_map(|path| path.parse()).collect(),
                pod_specs: custom.pod_specs.iter().filter_map(parsed).collect(),
            })
        });
        let reads = policies
            .iter()
            .map(|policy| policy.reads())
            .fold(ExtraReads::default(), ExtraReads::union);
        let positions: Vec<_> =
            (0..policies.len()).filter(|at| policies[*at].kind == PolicyKind::Pod).collect();
        let on_pods = positions.iter().map(|at| &*policies[*at]);
        Self {
            kinds: KindRegistry { declared: declared.collect(), reads },
            // Of two with one name, the first is the one that is found.
            places: on_pods
                .clone()
                .enumerate()
                .rev()
                .map(|(place, policy)| (policy.name.clone(), place))
                .collect(),
            index: PolicyIndex::new(on_pods),
            positions,
            has_strict: policies.iter().any(|policy| policy.is_strict()),
            policies,
            halts: Halts::new(),
        }
    }

    /// Also gathers what the other set's policies read of a workload, so that both sets can run on one template.
    pub fn reading_as(mut self, other: &Self) -> Self {
        self.kinds.reads = self.kinds.reads.union(other.kinds.reads);
        self
    }

    pub fn with_lookups(self, source: LookupSource) -> Self {
        let read = |policy: Arc<Policy>| match policy.spec.lookups.is_empty() {
            true => policy,
            false => Arc::unwrap_or_clone(policy).with_lookups(source).into(),
        };
        Self { policies: self.policies.into_iter().map(read).collect(), ..self }
    }

    pub fn lookups(&self) -> impl Iterator<Item = &LookupSpec> {
        self.policies.iter().flat_map(|policy| policy.spec.lookups.values())
    }

    pub fn with_halts(self, halts: Halts) -> Self {
        Self { halts, ..self }
    }

    pub fn halts(&self) -> &Halts {
        &self.halts
    }

    pub fn is_halted(&self, policy: &str) -> bool {
        self.halts.contains_key(policy)
    }

    pub fn has_strict(&self) -> bool {
        self.has_strict
    }

    pub fn id_of(&self, name: &str) -> Option<usize> {
        self.place_of(name)
    }

    pub fn next_among(
        &self,
        last: Option<usize>,
        also: &[usize],
        context: &PodContext,
        view: &Value,
    ) -> Option<usize> {
        let later = also.iter().copied().filter(|id| Some(*id) > last);
        later.chain(self.next_candidate(last.map_or(0, |last| last + 1), context, view)).min()
    }

    pub fn all(&self) -> &[Arc<Policy>] {
        &self.policies
    }

    pub fn warnings(&self) -> Vec<String> {
        self.policies.iter().flat_map(|policy| policy.warnings.clone()).collect()
    }

    pub fn kinds(&self) -> &KindRegistry {
        &self.kinds
    }

    pub fn of(&self, kind: PolicyKind) -> impl Iterator<Item = &Policy> + Clone {
        self.policies.iter().map(Arc::as_ref).filter(move |policy| policy.kind == kind)
    }

    /// The SchedulingPolicy of this name.
    pub fn named(&self, name: &str) -> Option<&Policy> {
        self.place_of(name).map(|place| self.at(place))
    }

    /// A SchedulingPolicy's place is its position among those of its kind.
    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    pub fn at(&self, place: usize) -> &Policy {
        &self.policies[self.positions[place]]
    }

    /// The places of the policies that may match a workload of this name, if its pods can have these labels.
    pub fn candidates<'l>(
        &self,
        workload: (&Namespace, &str),
        labels: impl Iterator<Item = (&'l str, &'l str)>,
    ) -> Vec<usize> {
        let mut all = Vec::new();
        self.index.search(workload, labels, |places| all.extend(places));
        all.sort_unstable();
        all.dedup();
        all
    }

    /// The first place from `start` on whose policy may match a template as it is now, or is halted. It is asked
    /// anew after each policy, which may have changed the labels.
    pub fn next_candidate(
        &self,
        start: usize,
        context: &PodContext,
        view: &Value,
    ) -> Option<usize> {
        let halted = self.halts.keys().filter_map(|name| self.place_of(name));
        let mut first = halted.filter(|place| *place >= start).min();
        let workload = (&*context.namespace, Variables::workload_name(context));
        self.index.search(workload, labels_of(view), |places| {
            let next = places.get(places.partition_point(|place| *place < start));
            first = first.into_iter().chain(next.copied()).min();
        });
        first
    }

    /// Those that edit a stored template.
    pub fn on_templates(&self) -> impl Iterator<Item = &Policy> + Clone {
        self.of(PolicyKind::Pod).filter(|policy| policy.edits_templates())
    }

    /// Those that [edit a Pod](Policy::edits_pod).
    pub fn on_pods(&self, inherits: bool) -> impl Iterator<Item = &Policy> + Clone {
        self.of(PolicyKind::Pod).filter(move |policy| policy.edits_pod(inherits))
    }

    /// Whether any mutator holds this grant.
    pub fn grants(&self, wanted: &str) -> bool {
        self.policies.iter().any(|policy| policy.grants(wanted))
    }
}
