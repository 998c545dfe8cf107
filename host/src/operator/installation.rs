//! Where podloom is installed, and as whom.

use serde_json::json;

use super::args::ServeArgs;
use super::exclusions::ALWAYS_EXCLUDED;
use crate::cluster::{Cluster, resources};
use crate::support::error::{Problem, Result};
use crate::workload::ownership::CONTROLLER_MANAGER;

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

pub struct Installation {
    pub cluster: Cluster,
    /// The API server's name for us, by which the webhook knows the controller's writes.
    pub username: String,
    /// Of the Service, the Lease and the webhook configurations.
    pub name: String,
    pub namespace: String,
    /// The namespaces that are left alone, in order.
    pub excluded: Vec<String>,
    /// kube-controller-manager's usernames in this cluster.
    pub controllers: Vec<String>,
}

impl Installation {
    pub async fn connect(args: &ServeArgs) -> Result<Self> {
        let cluster = Cluster::connect(&args.connection).await?;
        let review =
            resources::of("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews");
        let request = json!({"apiVersion": review.api_version, "kind": review.kind});
        let answer = cluster.create(&review, request, false).await;
        let answer = answer.map_err(|error| error.explain("reach the cluster"))?;
        let username = answer["status"]["userInfo"]["username"].as_str().unwrap_or("").to_owned();
        let of_pod =
            std::fs::read_to_string(POD_NAMESPACE_FILE).ok().map(|name| name.trim().to_owned());
        let is_arranged = args.webhook_url.is_some() || args.no_webhook || args.tls_cert.is_some();
        if !is_arranged && of_pod.is_none() && args.listen.ip().is_loopback() {
            return Err(Problem::input(
                "outside a cluster, the API server must be told where the webhook is",
            )
            .hint("give --webhook-url, or use --no-webhook, or serve policy files with -p"));
        }
        let namespace =
            args.namespace.clone().or(of_pod).unwrap_or_else(|| "kube-system".to_owned());
        let mut excluded = args.exclude_namespace.clone();
        excluded.extend(ALWAYS_EXCLUDED.map(str::to_owned).into_iter().chain([namespace.clone()]));
        excluded.sort();
        excluded.dedup();
        let mut controllers = CONTROLLER_MANAGER.map(str::to_owned).to_vec();
        controllers.extend_from_slice(&args.controller_manager_user);
        Ok(Self { cluster, username, name: args.name.clone(), namespace, excluded, controllers })
    }

    pub fn excludes(&self, namespace: &str) -> bool {
        self.excluded.iter().any(|name| name == namespace)
    }
}
