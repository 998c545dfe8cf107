//! Whose template is this? That decides who may edit it: files, the webhook, the controller and `plan`
//! all ask here.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::key::WorkloadKey;
use super::kinds::{self, KindRegistry, WorkloadKind};
use super::knative;
use super::object::ObjectView;
use crate::model::edit::Path;
use crate::model::pod::details::WorkloadMetadata;
use crate::model::read::Read;
use crate::model::types::Owner;

/// No real chain of owners is longer; a forged one may be a ring.
pub const MAX_OWNERS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Ownership {
    /// Nothing controls it, so its template is a user's.
    TopLevel,
    /// A built-in workload controls it, and hands it the template.
    BuiltIn(Owner),
    /// Another operator controls it, and would fight an edit. Its Pods are edited instead.
    Foreign(Owner),
    /// It mirrors a static pod, which a kubelet runs from a file.
    Kubelet,
}

impl Ownership {
    pub fn of(view: ObjectView) -> Self {
        let is_mirror = view.is_pod()
            && !view.object["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_null();
        match is_mirror {
            true => Self::Kubelet,
            false => Self::under(controller_of(view.object).map(|(owner, _)| owner)),
        }
    }

    /// That of an object with this controller.
    pub fn under(controller: Option<Owner>) -> Self {
        match controller {
            None => Self::TopLevel,
            Some(owner) if is_built_in(&owner) => Self::BuiltIn(owner),
            Some(owner) => Self::Foreign(owner),
        }
    }

    pub fn is_top_level(&self) -> bool {
        *self == Self::TopLevel
    }

    pub fn is_foreign(&self) -> bool {
        matches!(self, Self::Foreign(_))
    }

    /// Whether something else decides what its pods look like: a kubelet, or a workload above it.
    pub fn defers(&self, kinds: &KindRegistry) -> bool {
        match self {
            Self::TopLevel => false,
            Self::BuiltIn(_) | Self::Kubelet => true,
            Self::Foreign(owner) => kinds.is_workload(&owner.api_version, &owner.kind),
        }
    }
}

/// Why no policy touches an object in a file. Other owned objects are edited there, since a file has no
/// Pods to edit in their place.
pub fn exemption(view: ObjectView) -> Option<String> {
    match Ownership::of(view) {
        Ownership::Kubelet => Some("it mirrors a static pod".to_owned()),
        Ownership::BuiltIn(owner) | Ownership::Foreign(owner)
            if view.is_built_in(&["ReplicaSet", "Job"]) =>
        {
            Some(format!("{} `{}` controls it, and would fight an edit", owner.kind, owner.name))
        }
        _ => None,
    }
}

pub fn is_built_in(owner: &Owner) -> bool {
    kinds::built_in(&owner.api_version, &owner.kind).is_some()
}

/// A Pod's controllers, nearest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnerChain {
    pub owners: Vec<Owner>,
    /// Whether the last is a top-level built-in workload, whose template has had its edits already.
    pub inherits: bool,
    /// The pod-level amounts that podloom wrote in that template.
    pub sized: Vec<Path>,
    /// The labels and annotations of the highest built-in one, as the JSON of an object.
    pub metadata: Option<Arc<str>>,
    /// When that one was made.
    pub created: Option<Timestamp>,
}

impl OwnerChain {
    /// What a rollout counts the Pod under: the highest built-in owner, or else the highest of all.
    pub fn workload(&self, namespace: &str) -> Option<WorkloadKey> {
        let owner = self.owners.iter().rfind(|owner| is_built_in(owner)).or(self.owners.last())?;
        Some(WorkloadKey::new(
            &kinds::key_name(&owner.api_version, &owner.kind),
            namespace,
            &owner.name,
        ))
    }

    pub fn workload_metadata(&self) -> Option<Arc<WorkloadMetadata>> {
        Some(WorkloadMetadata::of(&serde_json::from_str(self.metadata.as_ref()?).ok()?).into())
    }

    /// Going by the Pod's own word, where there is no cluster to ask.
    pub fn stated(pod: &Value) -> Self {
        let owners = stated_owners(pod);
        Self {
            inherits: !owners.is_empty() && owners.iter().all(is_built_in),
            owners,
            ..Self::default()
        }
    }
}

/// The owner reference that is marked as the controller.
pub fn controller_of(object: &Value) -> Option<(Owner, &str)> {
    let references = object["metadata"]["ownerReferences"].as_array()?;
    let controller = references.iter().find(|reference| reference["controller"] == true)?;
    Some((Owner::read(controller).ok()?, controller["uid"].as_str().unwrap_or("")))
}

/// An object's controllers, nearest first, as far as it shows them. A ReplicaSet's name gives away its
/// Deployment, and a label the Knative Revision above that.
pub fn stated_owners(object: &Value) -> Vec<Owner> {
    let Some((nearest, _)) = controller_of(object) else { return Vec::new() };
    let parents = [
        ("pod-template-hash", "apps/v1", "Deployment"),
        ("rollouts-pod-template-hash", "argoproj.io/v1alpha1", "Rollout"),
    ];
    let parent = parents.into_iter().filter(|_| nearest.kind == "ReplicaSet").find_map(
        |(label, version, kind)| {
            let hash = object["metadata"]["labels"][label].as_str()?;
            let name = nearest
                .name
                .strip_suffix(hash)
                .map_or(&*nearest.name, |name| name.trim_end_matches('-'));
            Some(Owner { api_version: version.into(), kind: kind.into(), name: name.into() })
        },
    );
    let revision = parent.as_ref().and_then(|_| knative::stated_revision(object));
    [nearest].into_iter().chain(parent).chain(revision).collect()
}

/// The template of a ReplicaSet or a Job, without the label that a Deployment adds to its own.
pub fn handed_template(object: &Value) -> Value {
    let mut template = object["spec"]["template"].clone();
    if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.shift_remove("pod-template-hash");
    }
    template
}

/// Whether a ReplicaSet or a Job is what this owner of that `kind` would make.
pub fn is_made_from(object: &Value, kind: &WorkloadKind, owner: &Value) -> bool {
    let (view, above) = (ObjectView::of(object), ObjectView::of(owner));
    let suffix = view.name().rsplit_once('-').filter(|(stem, _)| above.name().starts_with(stem));
    // Under a foreign owner it is the Pods that are edited, and the registration finds those by this name.
    let is_in_series = suffix.is_some_and(|(stem, suffix)| {
        (stem == above.name() || stem.len() > 200)
            && (kind.kind != "CronJob" || suffix.bytes().all(|byte| byte.is_ascii_digit()))
    });
    (is_in_series || Ownership::of(above).is_top_level())
        && Path::of(kind.template).get(owner).is_some_and(|template| {
            handed_template(&json!({"spec": {"template": template}})) == handed_template(object)
        })
}

/// kube-controller-manager's usual accounts that write workloads and Pods.
pub const CONTROLLER_MANAGER: [&str; 9] = [
    "system:kube-controller-manager",
    "system:serviceaccount:kube-system:cronjob-controller",
    "system:serviceaccount:kube-system:daemon-set-controller",
    "system:serviceaccount:kube-system:deployment-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:job-controller",
    "system:serviceaccount:kube-system:replicaset-controller",
    "system:serviceaccount:kube-system:replication-controller",
    "system:serviceaccount:kube-system:statefulset-controller",
];

/// Anyone can write an owner reference, so one that names a built-in workload counts only from these.
pub fn is_controller_manager(username: &str) -> bool {
    CONTROLLER_MANAGER.contains(&username)
}

/// A built-in workload that another operator owns. Its Pods must reach the webhook.
#[derive(Clone, Debug, PartialEq)]
pub struct ForeignWorkload {
    pub namespace: String,
    pub kind: &'static WorkloadKind,
    /// Empty while the API server has yet to make one from `generate_name`.
    pub name: String,
    pub generate_name: String,
    pub owner: String,
}

impl ForeignWorkload {
    pub fn of(kind: &'static WorkloadKind, namespace: &str, object: &Value) -> Option<Self> {
        let Ownership::Foreign(owner) = Ownership::of(ObjectView::of(object)) else { return None };
        let text = |key: &str| object["metadata"][key].as_str().unwrap_or("").to_owned();
        let (name, generate_name) = (text("name"), text("generateName"));
        Some(Self { namespace: namespace.to_owned(), kind, name, generate_name, owner: owner.name })
    }
}
