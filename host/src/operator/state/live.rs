//! The cluster that the operator serves, and who owns an object in it.

use std::sync::Arc;

use serde_json::Value;

use crate::cluster::watch_cache::WatchCache;
use crate::cluster::{ApiError, Cluster, resources};
use crate::model::names;
use crate::model::types::Owner;
use crate::workload::kinds;
use crate::workload::template::controller_of;

/// No real chain of owners is longer; a forged one may be a ring.
const MAX_OWNERS: usize = 4;

/// The controller of an object, if it has one, with its uid.
pub type Parent = Option<Box<(Owner, String)>>;

pub struct Live {
    pub cluster: Cluster,
    pub username: String,
    pub namespace: String,
    pub excluded: Vec<String>,
    /// For each built-in kind that can own Pods, the parents of its objects, by uid.
    pub(super) parents: Vec<(&'static kinds::WorkloadKind, Arc<WatchCache<Parent>>)>,
}

fn parent_of(object: &Value) -> Parent {
    controller_of(object).map(|(owner, uid)| Box::new((owner, uid.to_owned())))
}

impl Live {
    pub fn new(
        cluster: Cluster,
        username: String,
        namespace: String,
        excluded: Vec<String>,
    ) -> Self {
        let owning = kinds::BUILT_IN.iter().filter(|built_in| !built_in.kind.starts_with("Pod"));
        let parents = owning.map(|kind| (kind, Arc::default())).collect();
        Self { cluster, username, namespace, excluded, parents }
    }

    pub fn excludes(&self, namespace: &str) -> bool {
        self.excluded.iter().any(|name| name == namespace)
    }

    /// An object's controllers, nearest first, and whether the last is a built-in workload with
    /// none.
    pub async fn owners(
        &self,
        object: &Value,
        namespace: &str,
    ) -> Result<(Vec<Owner>, bool), ApiError> {
        let mut owners = Vec::new();
        let mut next = parent_of(object);
        while let Some(parent) = next
            && owners.len() < MAX_OWNERS
        {
            let (owner, uid) = *parent;
            let above = self.look_up(&owner, &uid, namespace).await?;
            owners.push(owner);
            match above {
                Some(None) => return Ok((owners, true)),
                above => next = above.flatten(),
            }
        }
        Ok((owners, false))
    }

    /// An owner's parent in turn. `None` when the owner is not a built-in workload that exists.
    async fn look_up(
        &self,
        owner: &Owner,
        uid: &str,
        namespace: &str,
    ) -> Result<Option<Parent>, ApiError> {
        let Some(kind) = kinds::built_in(&owner.api_version, &owner.kind) else { return Ok(None) };
        let Some((_, cache)) = self.parents.iter().find(|(cached, _)| cached.kind == kind.kind)
        else {
            return Ok(None);
        };
        let cached = cache.read().get(uid).cloned();
        if cached.is_some() || names::dns_subdomain(&owner.name).is_err() {
            return Ok(cached);
        }
        let resource = resources::workload(kind);
        let found = self.cluster.get(&resource, Some(namespace), &owner.name).await?;
        Ok(found.filter(|object| object["metadata"]["uid"] == uid).as_ref().map(parent_of))
    }
}
