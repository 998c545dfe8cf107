//! Policies in the order in which they run, and which of them edit what.

use std::collections::HashMap;
use std::ops::{Index, IndexMut};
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

/// A SchedulingPolicy's position in the order in which those of one set run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PolicyId(usize);

impl PolicyId {
    pub const LAST: Self = Self(usize::MAX);
}

/// For a list with an entry for each policy.
impl<T> Index<PolicyId> for Vec<T> {
    type Output = T;

    fn index(&self, id: PolicyId) -> &T {
        &self[id.0]
    }
}

impl<T> IndexMut<PolicyId> for Vec<T> {
    fn index_mut(&mut self, id: PolicyId) -> &mut T {
        &mut self[id.0]
    }
}

impl<T> Index<PolicyId> for [T] {
    type Output = T;

    fn index(&self, id: PolicyId) -> &T {
        &self[id.0]
    }
}

impl<T> IndexMut<PolicyId> for [T] {
    fn index_mut(&mut self, id: PolicyId) -> &mut T {
        &mut self[id.0]
    }
}

#[derive(Clone, Default)]
pub struct PolicySet {
    policies: Vec<Arc<Policy>>,
    kinds: KindRegistry,
    has_strict: bool,
    /// For each id, the index in `policies`, which holds NodePolicies too.
    positions: Vec<usize>,
    ids: HashMap<String, PolicyId>,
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
            ids: on_pods
                .clone()
                .enumerate()
                .rev()
                .map(|(index, policy)| (policy.name.clone(), PolicyId(index)))
                .collect(),
            index: PolicyIndex::new(on_pods),
            positions,
            has_strict: policies.iter().any(|policy| policy.is_strict()),
            policies,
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

    pub fn has_strict(&self) -> bool {
        self.has_strict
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
        self.id_of(name).map(|id| self.at(id))
    }

    pub fn id_of(&self, name: &str) -> Option<PolicyId> {
        self.ids.get(name).copied()
    }

    pub fn at(&self, id: PolicyId) -> &Policy {
        &self.policies[self.positions[id]]
    }

    /// The SchedulingPolicies, in their order.
    pub fn with_ids(&self) -> impl Iterator<Item = (PolicyId, &Policy)> + Clone {
        (0..self.positions.len()).map(|index| (PolicyId(index), self.at(PolicyId(index))))
    }

    /// The policies that may match a workload of this name, if its pods can have these labels.
    pub fn candidates<'l>(
        &self,
        namespace: &Namespace,
        name: &str,
        labels: impl Iterator<Item = (&'l str, &'l str)>,
    ) -> Vec<PolicyId> {
        let mut all = Vec::new();
        self.index.search(namespace, name, labels, |found| {
            all.extend(found.iter().copied().map(PolicyId))
        });
        all.sort_unstable();
        all.dedup();
        all
    }

    /// The first policy after the `last` that may match a template as it is now, or is one of `also`. It is asked
    /// anew after each policy, which may have changed the labels.
    pub fn next_among(
        &self,
        last: Option<PolicyId>,
        also: &[PolicyId],
        context: &PodContext,
        view: &Value,
    ) -> Option<PolicyId> {
        let mut first = also.iter().copied().filter(|id| Some(*id) > last).min();
        self.index.search(
            &context.namespace,
            Variables::workload_name(context),
            labels_of(view),
            |found| {
                let next = found.get(found.partition_point(|index| Some(PolicyId(*index)) <= last));
                first = first.into_iter().chain(next.copied().map(PolicyId)).min();
            },
        );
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
