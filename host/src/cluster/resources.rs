//! The API resources that podloom uses.

use k8s_openapi::api::{admissionregistration, coordination, core, node, scheduling};
use kube::api::ApiResource;

use crate::plugin::PolicyKind;
use crate::policy;
use crate::snapshot::usage::UsagePart;
use crate::workload::kinds;

pub fn of(api_version: &str, kind: &str, plural: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource {
        group: group.into(),
        version: version.into(),
        api_version: api_version.into(),
        kind: kind.into(),
        plural: plural.into(),
    }
}

macro_rules! typed {
    ($($name:ident: $type:ty,)*) => {$(
        pub fn $name() -> ApiResource {
            ApiResource::erase::<$type>(&())
        }
    )*};
}

typed! {
    namespaces: core::v1::Namespace,
    nodes: core::v1::Node,
    pods: core::v1::Pod,
    events: core::v1::Event,
    secrets: core::v1::Secret,
    leases: coordination::v1::Lease,
    runtime_classes: node::v1::RuntimeClass,
    priority_classes: scheduling::v1::PriorityClass,
    mutating_webhooks: admissionregistration::v1::MutatingWebhookConfiguration,
    validating_webhooks: admissionregistration::v1::ValidatingWebhookConfiguration,
}

/// The field selector for the Pods that are not done.
pub const UNFINISHED_PODS: &str = "status.phase!=Succeeded,status.phase!=Failed";

pub fn policies(policy_kind: PolicyKind) -> ApiResource {
    of(policy::API_VERSION, policy_kind.name(), policy_kind.plural())
}

pub fn workload(kind: &kinds::WorkloadKind) -> ApiResource {
    of(format!("{}/v1", kind.group).trim_start_matches('/'), kind.kind, kind.plural)
}

pub fn definitions() -> ApiResource {
    of("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
}

pub fn argo_rollouts() -> ApiResource {
    of("argoproj.io/v1alpha1", "Rollout", "rollouts")
}

pub fn of_usage(part: UsagePart) -> ApiResource {
    let [api_version, kind, plural] = part.names();
    of(api_version, kind, plural)
}
