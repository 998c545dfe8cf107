//! Finds the API resource that each object goes to.

use std::collections::HashMap;

use kube::api::ApiResource;
use kube::discovery::{ApiGroup, Scope};

use super::item::{ApplyItem, CRD};
use crate::cluster::{Cluster, resources};
use crate::support::error::{Problem, Result};
use crate::workload::{ObjectView, kinds};

pub struct Destination {
    pub resource: ApiResource,
    pub namespaced: bool,
    /// Its CRD is in the input and not in the cluster yet.
    pub upcoming: bool,
}

/// Where each object goes, settled before anything is written.
pub async fn locate(cluster: &Cluster, items: &[ApplyItem]) -> Result<Vec<Destination>> {
    let mut served = HashMap::new();
    let mut targets = Vec::new();
    for item in items {
        let workload @ ObjectView { api_version, kind, .. } = ObjectView::of(&item.object);
        if !is_addressable(workload) {
            let message = "server-side apply needs a valid apiVersion, kind and metadata.name";
            return Err(Problem::input(message).at(&item.place));
        }
        if !served.contains_key(api_version) {
            let found = cluster.group_version(api_version).await;
            served.insert(
                api_version,
                found.map_err(|error| error.explain(format_args!("look up {api_version}")))?,
            );
        }
        let target =
            existing(kind, served[api_version].as_ref()).or_else(|| upcoming(workload, items));
        targets.push(target.ok_or_else(|| {
            Problem::input(format!("the cluster has no kind {kind} in {api_version}"))
                .at(&item.place)
                .hint("check the apiVersion, or install its CRD first; nothing was written")
        })?);
    }
    Ok(targets)
}

/// Whether it has all the parts of a URL, and none of them would alter that URL's shape.
fn is_addressable(workload: ObjectView) -> bool {
    let name = workload.object["metadata"]["name"].as_str().unwrap_or("");
    let is_plain = |part: &str| !part.is_empty() && !part.contains(['?', '#', '%', ' ']);
    let is_segment = |part: &str| is_plain(part) && !part.contains('/');
    !workload.kind.is_empty()
        && is_plain(workload.api_version)
        && is_segment(name)
        && workload.namespace().is_none_or(is_segment)
}

fn existing(kind: &str, served: Option<&ApiGroup>) -> Option<Destination> {
    let (resource, capabilities) = served?.recommended_kind(kind)?;
    Some(Destination {
        resource,
        namespaced: capabilities.scope == Scope::Namespaced,
        upcoming: false,
    })
}

/// `items` are sorted, so the CRDs come right after the Namespaces.
fn upcoming(
    ObjectView { api_version, kind, .. }: ObjectView,
    items: &[ApplyItem],
) -> Option<Destination> {
    let mut definitions = items
        .iter()
        .take_while(|item| item.object["kind"] == "Namespace" || item.object["kind"] == CRD);
    definitions.find_map(|item| {
        let spec = &item.object["spec"];
        let defines = spec["group"] == kinds::group(api_version) && spec["names"]["kind"] == kind;
        let plural = spec["names"]["plural"].as_str().filter(|_| defines)?;
        Some(Destination {
            resource: resources::of(api_version, kind, plural),
            namespaced: spec["scope"] == "Namespaced",
            upcoming: true,
        })
    })
}
