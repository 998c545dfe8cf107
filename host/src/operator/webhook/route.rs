//! Which objects are edited at admission, and by which policies.

use serde_json::Value;

use super::review::Review;
use crate::cluster::ApiError;
use crate::model::types::Owner;
use crate::operator::state::Shared;
use crate::plugin::sandbox::PolicyKind;
use crate::policy::PolicySet;
use crate::policy::spec::Target;
use crate::workload::kinds;
use crate::workload::template::{ObjectView, controller_of};

/// kube-controller-manager's accounts that write workloads and Pods.
const CONTROLLERS: [&str; 8] = [
    "cronjob-controller",
    "daemon-set-controller",
    "deployment-controller",
    "generic-garbage-collector",
    "job-controller",
    "replicaset-controller",
    "replication-controller",
    "statefulset-controller",
];

#[derive(Clone, Copy)]
pub enum AdmissionRoute {
    Node,
    /// Run the policies that have one of these targets, and keep no record.
    Plain(&'static [Target]),
    /// A top-level workload. `afresh` when its template has so far been left to its Pods.
    Recorded {
        afresh: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Ownership {
    TopLevel,
    BuiltIn,
    /// Another operator's.
    Foreign,
}

pub fn is_controller_manager(username: &str) -> bool {
    let account = username.strip_prefix("system:serviceaccount:kube-system:");
    username == "system:kube-controller-manager"
        || account.is_some_and(|name| CONTROLLERS.contains(&name))
}

fn is_built_in(owner: &Owner) -> bool {
    kinds::built_in(&owner.api_version, &owner.kind).is_some()
}

fn ownership(object: &Value) -> Ownership {
    match controller_of(object) {
        None => Ownership::TopLevel,
        Some((owner, _)) if is_built_in(&owner) => Ownership::BuiltIn,
        Some(_) => Ownership::Foreign,
    }
}

/// How the object is treated, with a Pod's owners. `None` for one that is left alone.
pub async fn choose(
    shared: &Shared,
    review: &Review,
    policies: &PolicySet,
) -> Result<Option<(AdmissionRoute, Vec<Owner>)>, ApiError> {
    let object = ObjectView::of(&review.object);
    let route = match (object.api_version, object.kind) {
        _ if shared.live.as_ref().is_some_and(|live| live.excludes(&review.namespace)) => None,
        ("v1", "Node") => review.old.is_none().then_some(AdmissionRoute::Node),
        ("v1", "Pod") if object.is_mirror_pod() && !review.object["spec"]["nodeName"].is_null() => {
            None
        }
        ("v1", "Pod") if policies.of(PolicyKind::Pod).next().is_none() => None,
        ("v1", "Pod") => return for_pod(shared, review).await.map(Some),
        _ => for_workload(review, policies),
    };
    Ok(route.map(|route| (route, Vec::new())))
}

fn for_workload(review: &Review, policies: &PolicySet) -> Option<AdmissionRoute> {
    let Review { object, old, username, .. } = review;
    let workload = ObjectView::of(object);
    let paths = workload.template_paths(policies)?;
    let by_controller = is_controller_manager(username);
    // A Job that the garbage collector orphans must not be refused for an edit that it cannot take.
    let afresh = old.as_ref().is_some_and(|old| ownership(old) == Ownership::Foreign)
        && !(workload.kind == "Job" && by_controller);
    let changed = |old: &Value| paths.iter().any(|(path, _)| path.get(old) != path.get(object));
    match ownership(object) {
        _ if !object["metadata"]["deletionTimestamp"].is_null() && old.is_some() => None,
        Ownership::TopLevel => Some(AdmissionRoute::Recorded { afresh }),
        // The operator would fight an edit to the template. Its Pods are edited instead.
        Ownership::Foreign => None,
        // Its Pods will be taken to inherit, and anyone can write an owner reference.
        Ownership::BuiltIn if by_controller => None,
        Ownership::BuiltIn => (afresh || old.as_ref().is_none_or(changed))
            .then_some(AdmissionRoute::Plain(&[Target::Templates])),
    }
}

/// A Pod inherits its edits if kube-controller-manager made it from a top-level template.
async fn for_pod(
    shared: &Shared,
    review: &Review,
) -> Result<(AdmissionRoute, Vec<Owner>), ApiError> {
    let pod = &review.object;
    let is_forged =
        !is_controller_manager(&review.username) && ownership(pod) == Ownership::BuiltIn;
    let (owners, inherits) = match &shared.live {
        _ if is_forged => (Vec::new(), false),
        Some(live) => live.owners(pod, &review.namespace).await?,
        None => {
            let owners = ObjectView::of(pod).stated_owners();
            let inherits = !owners.is_empty() && owners.iter().all(is_built_in);
            (owners, inherits)
        }
    };
    let targets: &[Target] =
        if inherits { &[Target::Pods] } else { &[Target::Templates, Target::Pods] };
    Ok((AdmissionRoute::Plain(targets), owners))
}
