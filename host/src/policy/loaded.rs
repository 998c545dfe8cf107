//! A policy that is ready to run.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;

use super::expression::{ExpressionError, Variables};
use super::lookups::{LookupSource, Lookups};
use super::rules::{Evaluation, PlacedExpression, PolicyRules};
use super::settings::MutatorSettings;
use super::spec::{Existing, Mode, OnError, Spec, Target};
use super::windows::{self, Window};
use crate::model::grant;
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::{CallBudget, CompiledPlugin};
use crate::support::crypto::sha256;
use crate::workload::kinds::{self, ExtraReads, OnChange};

#[derive(Clone)]
pub struct LoadedMutator {
    /// As the policy names it.
    pub name: String,
    /// With the cause, when it did not load. It then fails whenever it is called.
    pub plugin: Result<Arc<CompiledPlugin>, String>,
    pub settings: Arc<MutatorSettings>,
    pub grants: Arc<[String]>,
    pub on_error: OnError,
}

#[derive(Clone)]
pub struct Policy {
    pub name: String,
    pub kind: PolicyKind,
    pub spec: Spec,
    pub mutators: Vec<LoadedMutator>,
    pub rules: Arc<PolicyRules>,
    pub lookups: Arc<Lookups>,
    pub windows: Vec<Window>,
    /// Changes with the spec, with any plugin's code and with what it looks up, and is the same on every replica.
    pub revision: String,
    /// For one that reads facts which change by themselves: the digest of the rules that it reads them for.
    pub fact_rules: Option<String>,
    /// Being deleted: it matches nothing, and stays only so that its edits can be taken back.
    pub retiring: bool,
    /// What its author should hear, although it loads.
    pub warnings: Vec<String>,
}

/// A revision is a short hash of everything that decides a policy's edits.
pub(super) fn revision_of(identity: &str) -> String {
    sha256(identity.as_bytes())[..16].to_owned()
}

impl LoadedMutator {
    /// The settings for one workload or node. `None` where the mutator's `when` does not hold.
    pub fn settings_for<'p>(
        &'p self,
        variables: &Variables,
        budget: CallBudget,
        trace: &mut Vec<Evaluation<'p>>,
    ) -> Result<Option<Cow<'p, str>>, ExpressionError> {
        self.settings.for_subject(self.plugin.as_deref().ok(), variables, budget, trace)
    }
}

impl Policy {
    /// With no plugin loaded yet.
    pub fn outlined(name: &str, kind: PolicyKind, spec: Spec) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            rules: Arc::default(),
            lookups: Lookups::unread(&spec.lookups).into(),
            spec,
            windows: Vec::new(),
            mutators: Vec::new(),
            revision: String::new(),
            fact_rules: None,
            retiring: false,
            warnings: Vec::new(),
        }
    }

    /// With its lookups read, which makes it another revision.
    pub fn with_lookups(mut self, source: LookupSource) -> Self {
        if !self.spec.lookups.is_empty() && !self.retiring {
            self.lookups = Lookups::new(&self.spec.lookups, source).into();
            self.revision = revision_of(&format!("{}{}", self.revision, self.lookups.digest));
        }
        self
    }

    /// The optional parts of a workload that its expressions and plugins read. They are gathered only on demand.
    pub fn reads(&self) -> ExtraReads {
        let plugins = self.mutators.iter().flat_map(|mutator| &mutator.plugin);
        let of_plugins = plugins.map(|plugin| plugin.reads);
        let of_expressions = self.rules.all().map(|expression| expression.reads());
        of_expressions.chain(of_plugins).fold(ExtraReads::default(), ExtraReads::union)
    }

    /// Whether what it does to a workload can hang on the workload's namespace.
    pub fn reads_namespace(&self) -> bool {
        [&self.spec.r#match, &self.spec.exclude].iter().any(|side| side.reads_namespace())
            || self.rules.all().any(|expression| expression.reads_namespace())
            || self.spec.lookups.values().any(|lookup| lookup.namespace.is_none())
    }

    pub fn edits_templates(&self) -> bool {
        self.spec.target == Target::Templates
    }

    /// A Pod that `inherits` has had the edits of the policies on templates already.
    pub fn edits_pod(&self, inherits: bool) -> bool {
        !inherits || self.spec.target == Target::Pods
    }

    /// With its Audit mode set aside.
    pub fn enforced(mut self) -> Self {
        self.spec.mode = Mode::Enforce;
        self
    }

    pub fn audits(&self) -> bool {
        self.spec.mode == Mode::Audit
    }

    /// Whether it is a boundary, which no write gets past.
    pub fn is_strict(&self) -> bool {
        self.spec.is_strict() && !(self.audits() || self.retiring || self.kind == PolicyKind::Node)
    }

    /// An audit changes nothing, so what the policy did while it was enforced stays too.
    pub fn keeps_old_edits(&self) -> bool {
        self.audits() && !self.retiring
    }

    /// Whether the controller takes it to the running workloads.
    pub fn is_paced(&self) -> bool {
        self.spec.rollout.existing != Existing::Never && !self.audits()
    }

    /// Whether it does so by replacing their Pods.
    pub fn evicts(&self) -> bool {
        self.spec.rollout.existing == Existing::Evict
            && self.spec.target == Target::Pods
            && !self.audits()
    }

    /// The custom kinds that the controller is to follow for it, by group and kind, each with its expression
    /// for "healthy" if it has one.
    pub fn followed_kinds(
        &self,
    ) -> impl Iterator<Item = (&str, &str, Option<&Arc<PlacedExpression>>)> {
        let declared = self.spec.workloads.iter().zip(&self.rules.healthy);
        let declared = declared
            .filter(|(_, healthy)| healthy.is_some())
            .map(|(custom, healthy)| (&*custom.group, &*custom.kind, healthy.as_ref()));
        declared.chain(self.spec.rollout.argo_rollouts.then_some((kinds::ARGO, "Rollout", None)))
    }

    /// Whether the controller reports on this kind for it, and paces the kind if it is Paced.
    pub fn follows(&self, api_version: &str, kind: &str) -> bool {
        match kinds::built_in(api_version, kind) {
            Some(found) => found.on_change != OnChange::Refuse,
            None => self
                .followed_kinds()
                .any(|(group, other, _)| (group, other) == (kinds::group(api_version), kind)),
        }
    }

    /// When its next window opens, unless it may start workloads now.
    pub fn closed_until(&self, now: Timestamp) -> Option<Timestamp> {
        windows::closed_until(&self.windows, now)
    }

    /// Whether any of its mutators holds this grant.
    pub fn grants(&self, wanted: &str) -> bool {
        self.mutators.iter().any(|mutator| grant::covers(&mutator.grants, wanted))
    }

    pub fn may_edit_labels(&self) -> bool {
        self.mutators
            .iter()
            .flat_map(|mutator| &*mutator.grants)
            .any(|grant| grant.starts_with("labels:"))
    }

    /// Whether it can write pod-level resources.
    pub fn sizes_pods(&self) -> bool {
        !self.audits() && self.grants("pod-resources")
    }

    pub fn retired(mut self) -> Self {
        self.retiring = true;
        self.revision.push_str("-undo");
        self
    }
}
