//! Which objects are edited at admission, and by which policies.

use serde_json::Value;

use super::review::Review;
use super::reviewer::Reviewer;
use crate::cluster::{ApiError, resources};
use crate::model::names;
use crate::policy::PolicySet;
use crate::workload::ObjectView;
use crate::workload::kinds::{self, WorkloadKind};
use crate::workload::ownership::{
    OwnerChain, Ownership, controller_of, is_built_in, is_controller_manager, is_made_from,
};

#[derive(Clone, Copy)]
pub enum AdmissionRoute {
    Node,
    /// A workload that has just come to have a foreign owner. It is left as it is.
    Foreign(&'static WorkloadKind),
    /// A Pod, which keeps no record.
    Pod {
        inherits: bool,
    },
    /// A template that only claims to come from a workload above it. It keeps no record.
    Claimed,
    /// A top-level workload. `afresh` when its template has so far been left to its Pods.
    Recorded {
        afresh: bool,
    },
}

/// How the object is treated, with a Pod's owners. `None` for one that is left alone.
pub async fn choose(
    reviewer: &Reviewer,
    review: &Review,
    policies: &PolicySet,
) -> Result<Option<(AdmissionRoute, OwnerChain)>, ApiError> {
    let object = ObjectView::of(&review.object);
    let route = match (object.api_version, object.kind) {
        _ if reviewer
            .cluster
            .as_ref()
            .is_some_and(|access| access.registrar.installation.excludes(&review.namespace)) =>
        {
            None
        }
        ("v1", "Node") => review.old.is_none().then_some(AdmissionRoute::Node),
        ("v1", "Pod")
            if Ownership::of(object) == Ownership::Kubelet
                && !review.object["spec"]["nodeName"].is_null() =>
        {
            None
        }
        ("v1", "Pod") => return for_pod(reviewer, review).await.map(Some),
        _ => match for_workload(review, policies) {
            Some(AdmissionRoute::Claimed) if is_owners_copy(reviewer, review).await? => None,
            route => route,
        },
    };
    Ok(route.map(|route| (route, OwnerChain::default())))
}

fn for_workload(review: &Review, policies: &PolicySet) -> Option<AdmissionRoute> {
    let Review { object, old, username, .. } = review;
    let workload = ObjectView::of(object);
    if !policies.kinds().is_workload(workload.api_version, workload.kind) {
        return None;
    }
    let paths = workload.template_paths(policies.kinds());
    let by_controller = is_controller_manager(username);
    let was_foreign =
        old.as_ref().is_some_and(|old| Ownership::of(ObjectView::of(old)).is_foreign());
    // A Job that the garbage collector orphans must not be refused for an edit that it cannot take.
    let afresh = was_foreign && !(workload.kind == "Job" && by_controller);
    let changed = |old: &Value| paths.iter().any(|path| path.get(old) != path.get(object));
    match Ownership::of(workload) {
        _ if workload.is_being_deleted() && old.is_some() => None,
        Ownership::TopLevel => Some(AdmissionRoute::Recorded { afresh }),
        Ownership::Foreign(_) if !was_foreign => {
            kinds::built_in(workload.api_version, workload.kind).map(AdmissionRoute::Foreign)
        }
        Ownership::Foreign(_) | Ownership::Kubelet => None,
        // Its Pods will be taken to inherit, and anyone can write an owner reference.
        Ownership::BuiltIn(_) if by_controller => None,
        Ownership::BuiltIn(_) => {
            (afresh || old.as_ref().is_none_or(changed)).then_some(AdmissionRoute::Claimed)
        }
    }
}

/// Whether the owner that it names exists, and would make just this. A Deployment does not recognise a
/// ReplicaSet that was edited, and makes another without end.
async fn is_owners_copy(reviewer: &Reviewer, review: &Review) -> Result<bool, ApiError> {
    let named = controller_of(&review.object).and_then(|(owner, uid)| {
        names::dns_subdomain(&owner.name).ok()?;
        Some((kinds::built_in(&owner.api_version, &owner.kind)?, owner.name, uid))
    });
    let (Some(cluster), Some((kind, name, uid))) = (reviewer.api(), named) else {
        return Ok(false);
    };
    if kind.pod_controller.is_none_or(|made| made == kind.kind || review.object["kind"] != made) {
        return Ok(false);
    }
    let owner = cluster.get(&resources::workload(kind), Some(&review.namespace), &name).await?;
    let is_copy = owner.is_some_and(|owner| {
        owner["metadata"]["uid"] == uid && is_made_from(&review.object, kind, &owner)
    });
    if is_copy && kind.kind == "Deployment" && !review.is_dry_run {
        tracing::warn!(
            user = review.username,
            "this user made a Deployment's ReplicaSet; if it is kube-controller-manager, name it in the \
             chart value `controllerManagerUsers`, so that its Pods inherit their edits"
        );
    }
    Ok(is_copy)
}

/// A Pod inherits its edits if kube-controller-manager made it from a top-level template. One that is updated
/// has the owners that it was stored with.
async fn for_pod(
    reviewer: &Reviewer,
    review: &Review,
) -> Result<(AdmissionRoute, OwnerChain), ApiError> {
    let pod = review.old.as_ref().unwrap_or(&review.object);
    let names_built_in = controller_of(pod).is_some_and(|(owner, _)| is_built_in(&owner));
    let is_vouched_for = review.old.is_some() || is_controller_manager(&review.username);
    let chain = match &reviewer.cluster {
        _ if names_built_in && !is_vouched_for => OwnerChain::default(),
        Some(access) => access.owners.chain_of(pod, &review.namespace).await?,
        None => OwnerChain::stated(pod),
    };
    Ok((AdmissionRoute::Pod { inherits: chain.inherits }, chain))
}
