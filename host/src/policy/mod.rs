//! Policies: their documents, and the loaded form that holds compiled plugins.

mod build;
pub mod crd;
mod error;
mod files;
mod matching;
mod outline;
mod schema;
pub mod spec;
pub mod status;

use std::sync::Arc;

pub use build::build;
pub use error::PolicyError;
pub use files::{load_files, load_object, name_taken};
pub use matching::Mismatch;
pub use outline::outline;

use crate::model::grant;
use crate::plugin::sandbox::{CompiledPlugin, PolicyKind};
use spec::{Mode, OnError, Spec, Target};

pub const GROUP: &str = "podloom.dev";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "podloom.dev/v1alpha1";

impl PolicyKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pod => "SchedulingPolicy",
            Self::Node => "NodePolicy",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Pod => "schedulingpolicies",
            Self::Node => "nodepolicies",
        }
    }
}

#[derive(Clone)]
pub struct LoadedMutator {
    /// As the policy names it.
    pub name: String,
    /// With the cause, when it did not load. It then fails whenever it is called.
    pub plugin: Result<Arc<CompiledPlugin>, String>,
    pub config: String,
    pub grants: Arc<[String]>,
    pub on_error: OnError,
}

#[derive(Clone)]
pub struct Policy {
    pub name: String,
    pub policy_kind: PolicyKind,
    pub spec: Spec,
    pub mutators: Vec<LoadedMutator>,
    /// Changes with the spec and with any plugin's code, and is the same on every replica.
    pub revision: String,
    /// Being deleted: it matches nothing, and stays only so that its edits can be taken back.
    pub retiring: bool,
}

impl Policy {
    /// With no plugin loaded yet; see [`build()`].
    pub fn outlined(name: &str, policy_kind: PolicyKind, spec: Spec) -> Self {
        Self {
            name: name.to_owned(),
            policy_kind,
            spec,
            mutators: Vec::new(),
            revision: String::new(),
            retiring: false,
        }
    }

    pub fn audits(&self) -> bool {
        self.spec.mode == Mode::Audit
    }

    /// An audit changes nothing, so what the policy did while it was enforced stays too.
    pub fn keeps_old_edits(&self) -> bool {
        self.audits() && !self.retiring
    }

    pub fn retired(mut self) -> Self {
        self.retiring = true;
        self.revision.push_str("-undo");
        self
    }
}

/// Policies in the order in which they run.
#[derive(Clone, Default)]
pub struct PolicySet(Vec<Arc<Policy>>);

impl PolicySet {
    pub fn new(policies: impl IntoIterator<Item = Arc<Policy>>) -> Self {
        let mut policies: Vec<_> = policies.into_iter().collect();
        policies.sort_by(|a, b| (a.spec.order, &a.name).cmp(&(b.spec.order, &b.name)));
        Self(policies)
    }

    pub fn all(&self) -> &[Arc<Policy>] {
        &self.0
    }

    pub fn of(&self, policy_kind: PolicyKind) -> impl Iterator<Item = &Policy> + Clone {
        self.0.iter().map(Arc::as_ref).filter(move |policy| policy.policy_kind == policy_kind)
    }

    /// The policies that edit Pods and leave templates alone.
    pub fn on_pods(&self) -> impl Iterator<Item = &Policy> + Clone {
        self.of(PolicyKind::Pod).filter(|policy| policy.spec.target == Target::Pods)
    }

    /// Whether any mutator holds this grant.
    pub fn grants(&self, wanted: &str) -> bool {
        self.0
            .iter()
            .flat_map(|policy| &policy.mutators)
            .any(|mutator| grant::covers(&mutator.grants, wanted))
    }
}
