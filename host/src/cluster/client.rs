//! Connecting to the API server, and the requests that podloom makes of it.

use std::path::PathBuf;
use std::time::Duration;

use kube::api::{ApiResource, ListParams, Patch, PatchParams, PostParams};
use kube::client::ClientBuilder;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::Value;

use super::error::{ApiError, call};
use super::object::{Object, typed};
use super::{retry, self_signed};
use crate::support::error::{Context, Result};
use crate::workload::ObjectView;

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
        // kube would repeat a paced write that may have been made, behind its caller's back.
        config.default_retry = false;
        let usual = ClientBuilder::try_from(config.clone()).cannot("set up the cluster client")?;
        let mut client = retry::client(usual);
        let mut greeting = call(client.apiserver_version()).await;
        if greeting.as_ref().is_err_and(|error| error.message.contains(self_signed::REFUSAL)) {
            client = retry::client(self_signed::builder(&config)?);
            greeting = call(client.apiserver_version()).await;
        }
        greeting.map_err(|error| {
            error.explain(format_args!("reach the cluster at {}", config.cluster_url))
        })?;
        Ok(Self { client })
    }

    /// In one namespace; with none, for all namespaces or for a cluster-scoped kind.
    pub fn api(&self, resource: &ApiResource, namespace: Option<&str>) -> Api<Object> {
        self.api_of(resource, namespace)
    }

    pub(super) fn api_of<Body>(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
    ) -> Api<Object<Body>> {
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

    /// The object need not state its type.
    pub async fn create(
        &self,
        resource: &ApiResource,
        object: Value,
        dry_run: bool,
    ) -> Result<Value, ApiError> {
        let params = PostParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()) };
        let api = self.api(resource, ObjectView::of(&object).namespace());
        Ok(call(api.create(&params, &Object::new(typed(object, resource)))).await?.value)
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
        visit: impl FnMut(Value),
    ) -> Result<(), ApiError> {
        self.list_in(resource, None, ListParams::default(), visit).await
    }

    /// The same, in one namespace or in all, and for those that `params` select.
    pub async fn list_in(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
        params: ListParams,
        mut visit: impl FnMut(Value),
    ) -> Result<(), ApiError> {
        let (api, mut params) = (self.api(resource, namespace), params.limit(PAGE));
        loop {
            let page = call(api.list(&params)).await?;
            page.items.into_iter().for_each(|object| visit(object.typed(resource)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }
}
