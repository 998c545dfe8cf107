//! Which kinds a cluster serves.

use kube::api::ApiResource;
use kube::core::GroupVersion;
use kube::discovery::{self, ApiGroup};

use super::client::Cluster;
use super::error::{ApiError, call};

/// A group that the cluster does not have is no error.
async fn if_served(
    request: impl Future<Output = kube::Result<ApiGroup>>,
) -> Result<Option<ApiGroup>, ApiError> {
    let answer = async {
        match request.await {
            Err(kube::Error::Discovery(_)) => Ok(None),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            answer => answer.map(Some),
        }
    };
    call(answer).await
}

impl Cluster {
    pub async fn group_version(&self, api_version: &str) -> Result<Option<ApiGroup>, ApiError> {
        let Ok(version) = api_version.parse::<GroupVersion>() else { return Ok(None) };
        if_served(discovery::pinned_group(&self.client, &version)).await
    }

    /// At the group's preferred version.
    pub async fn preferred(
        &self,
        group: &str,
        kind: &str,
    ) -> Result<Option<ApiResource>, ApiError> {
        let served = if_served(discovery::group(&self.client, group)).await?;
        Ok(served.and_then(|served| served.recommended_kind(kind)).map(|(resource, _)| resource))
    }
}
