//! The API server, spoken to in raw JSON so that fields this version does not know survive.

pub mod lease;
mod object;
pub mod resources;
mod self_signed;
pub mod watch_cache;

use std::path::PathBuf;
use std::time::Duration;

use kube::api::{ApiResource, ListParams, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::{Value, json};

pub use object::Object;

use crate::snapshot::cluster::Inventory;
use crate::support::error::{Context, Problem, Result, causes};
use crate::workload::template::ObjectView;

/// Longer than the longest that an admission webhook may take.
const TIMEOUT: Duration = Duration::from_secs(35);
const PAGE: u32 = 500;
pub const FIELD_MANAGER: &str = "podloom";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ConnectionArgs {
    /// The kubeconfig file. Default: $KUBECONFIG, ~/.kube/config, or the pod's service account
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context, if not the current one
    #[arg(long, value_name = "NAME")]
    pub kube_context: Option<String>,
}

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
}

/// A failed request. `code` is zero when there was no answer.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: u16,
    pub message: String,
}

impl ApiError {
    /// Whether the same request may well succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, 0 | 401 | 408 | 409 | 429 | 500..)
    }

    pub fn explain(self, what: impl std::fmt::Display) -> Problem {
        let problem = Problem::input(format!("cannot {what}: {self}"));
        match self.code {
            0 => problem.hint("check that the cluster is reachable, as with `kubectl version`"),
            401 | 403 => problem.hint("use credentials that have this permission"),
            _ => problem,
        }
    }
}

pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => {
            Err(ApiError { code: status.code, message: status.message })
        }
        Ok(Err(error)) => Err(ApiError { code: 0, message: causes(&error) }),
        Err(_) => Err(ApiError { code: 0, message: format!("no answer within {TIMEOUT:?}") }),
    }
}

pub fn manager(name: &str) -> PatchParams {
    PatchParams { field_manager: Some(name.to_owned()), ..Default::default() }
}

/// The JSON Patch from `read` to `wanted`, which fails with 409 if the object has changed since it was read.
pub fn guarded_patch(read: &Value, wanted: &Value) -> json_patch::Patch {
    let mut patch = json_patch::diff(read, wanted);
    let path = json_patch::jsonptr::PointerBuf::from_tokens(["metadata", "resourceVersion"]);
    let value = read["metadata"]["resourceVersion"].clone();
    patch.0.push(json_patch::PatchOperation::Replace(json_patch::ReplaceOperation { path, value }));
    patch
}

impl ConnectionArgs {
    async fn config(&self) -> Result<Config> {
        let options =
            KubeConfigOptions { context: self.kube_context.clone(), ..Default::default() };
        match &self.kubeconfig {
            Some(path) => {
                let file =
                    Kubeconfig::read_from(path).cannot(format_args!("read {}", path.display()))?;
                Config::from_custom_kubeconfig(file, &options).await.cannot("use the kubeconfig")
            }
            None if options.context.is_some() => {
                Config::from_kubeconfig(&options).await.cannot("use the kubeconfig")
            }
            None => Config::infer().await.cannot("find a cluster"),
        }
    }
}

impl Cluster {
    pub async fn connect(connection: &ConnectionArgs) -> Result<Self> {
        let mut config = connection
            .config()
            .await
            .map_err(|problem| problem.hint("give a kubeconfig with --kubeconfig or KUBECONFIG"))?;
        config.connect_timeout = Some(Duration::from_secs(10));
        // Callers decide what to repeat; a paced write must not be retried behind their backs.
        config.default_retry = false;
        let mut client = Client::try_from(config.clone()).cannot("set up the cluster client")?;
        let mut greeting = call(client.apiserver_version()).await;
        if greeting.as_ref().is_err_and(|error| error.message.contains(self_signed::REFUSAL)) {
            client = self_signed::client(&config)?;
            greeting = call(client.apiserver_version()).await;
        }
        greeting.map_err(|error| {
            error.explain(format_args!("reach the cluster at {}", config.cluster_url))
        })?;
        Ok(Self { client })
    }

    /// In one namespace; with none, for all namespaces or for a cluster-scoped kind.
    pub fn api(&self, resource: &ApiResource, namespace: Option<&str>) -> Api<Object> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }

    pub async fn get(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Value>, ApiError> {
        match call(self.api(resource, namespace).get(name)).await {
            Err(ApiError { code: 404, .. }) => Ok(None),
            answer => answer.map(|object| Some(object.value)),
        }
    }

    pub async fn create(
        &self,
        resource: &ApiResource,
        object: Value,
        dry_run: bool,
    ) -> Result<Value, ApiError> {
        let params = PostParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()) };
        let api = self.api(resource, ObjectView::of(&object).namespace());
        Ok(call(api.create(&params, &Object::new(object))).await?.value)
    }

    /// A merge patch that fails with 409 if the object has changed since it was read.
    pub async fn amend(
        &self,
        resource: &ApiResource,
        read: &Value,
        mut patch: Value,
    ) -> Result<Value, ApiError> {
        patch["metadata"]["resourceVersion"] = read["metadata"]["resourceVersion"].clone();
        let target = ObjectView::of(read);
        let params = manager(FIELD_MANAGER);
        let api = self.api(resource, target.namespace());
        let answer = match patch.get("status") {
            Some(_) => call(api.patch_status(target.name(), &params, &Patch::Merge(patch))).await,
            None => call(api.patch(target.name(), &params, &Patch::Merge(patch))).await,
        };
        Ok(answer?.value)
    }

    /// Visits every object of a kind, a page at a time.
    pub async fn list(
        &self,
        resource: &ApiResource,
        mut visit: impl FnMut(Value),
    ) -> Result<(), ApiError> {
        let api = self.api(resource, None);
        let mut params = ListParams::default().limit(PAGE);
        loop {
            let page = call(api.list(&params)).await?;
            page.items.into_iter().for_each(|object| visit(object.typed(resource)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    /// Adds every object of a kind to an inventory.
    pub async fn survey(&self, resource: &ApiResource, inventory: &mut Inventory) -> Result<()> {
        let add = |object: Value| {
            // The API server has validated these, so they always read.
            let _ = inventory.add(ObjectView::of(&object));
        };
        let listed = self.list(resource, add).await;
        listed.map_err(|error| error.explain(format_args!("list {}", resource.plural)))
    }

    /// Whether the API server drops pod-level resources, which it does silently. Found by a dry run in
    /// the first of the namespaces that allows one.
    pub async fn drops_pod_resources(&self, namespaces: &[&str]) -> Result<bool, ApiError> {
        let mut refusal = ApiError { code: 0, message: "no namespace to try it in".to_owned() };
        let resource = resources::of("v1", "PodTemplate", "podtemplates");
        for namespace in namespaces {
            match self.create(&resource, pod_resources_probe(namespace), true).await {
                Ok(stored) => return Ok(stored["template"]["spec"]["resources"].is_null()),
                Err(error) => refusal = error,
            }
        }
        Err(refusal)
    }
}

fn pod_resources_probe(namespace: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": {"generateName": "podloom-probe-", "namespace": namespace},
        "template": {"spec": {
            "resources": {"requests": {"cpu": "1"}},
            "containers": [{"name": "probe", "image": "none"}],
        }},
    })
}
