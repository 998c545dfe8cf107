//! Reads objects for `why`, from a cluster or from files. What may not be read is noted, and is no error.

use std::path::PathBuf;
use std::sync::Arc;

use kube::api::{ApiResource, ListParams};
use serde_json::Value;

use super::target::WhyTarget;
use crate::cli::console::{self, Problems};
use crate::cli::{context, documents};
use crate::cluster::{ApiError, Cluster, SnapshotPart, resources};
use crate::manifest::{Located, Source};
use crate::model::names;
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::pods::SharedPodParts;
use crate::snapshot::usage::{UsageEntry, UsagePart};
use crate::support::error::{ErrorKind, Problem, Result};
use crate::support::text::{near_match, suggestion};
use crate::workload::{ObjectView, kinds, malformed};

pub enum ObjectSource {
    Live(Cluster),
    Files(Vec<Value>),
}

pub struct ObjectReader {
    pub source: ObjectSource,
    pub not_seen: Vec<String>,
}

impl ObjectSource {
    pub fn files(paths: &[PathBuf]) -> Result<Self, Problems> {
        let sources = Source::open_all(paths).map_err(|problem| {
            match paths.iter().any(|path| !path.exists()) {
                true => problem
                    .hint("--context takes a file; a kubeconfig's context goes in --kube-context"),
                false => problem,
            }
        })?;
        let found = documents::process_all(&sources, |document| {
            let admit = |located: &Located| {
                let mut object = located.to_object();
                let name = context::admit(&mut object)
                    .map_err(|error| malformed(document, located, &error))?;
                Ok((name, object))
            };
            Ok(document.objects()?.iter().map(admit).collect::<Result<Vec<_>>>()?)
        })?;
        let (names, objects): (Vec<_>, _) =
            found.into_iter().flatten().flat_map(|(_, objects)| objects).unzip();
        console::warnings(&context::warnings(&names));
        Ok(Self::Files(objects))
    }
}

fn is_in(view: ObjectView, namespace: Option<&str>) -> bool {
    namespace.is_none_or(|namespace| view.namespace().unwrap_or("default") == namespace)
}

impl ObjectReader {
    fn empty_if_denied_or_absent<T: Default>(
        &mut self,
        read: Result<T, ApiError>,
        verb: &str,
        plural: &str,
    ) -> Result<T> {
        match read {
            Err(ApiError { code: 404, .. }) => Ok(T::default()),
            Err(ApiError { code: 403, .. }) => {
                self.note(format!("{plural}, for lack of the permission to {verb} them"));
                Ok(T::default())
            }
            other => other.map_err(|error| error.explain(format_args!("{verb} {plural}"))),
        }
    }

    pub fn note(&mut self, what: String) {
        if !self.not_seen.contains(&what) {
            self.not_seen.push(what);
        }
    }

    /// `params` only spare the API server: files are not filtered by them.
    pub async fn list(
        &mut self,
        resource: &ApiResource,
        namespace: Option<&str>,
        params: ListParams,
    ) -> Result<Vec<Value>> {
        Ok(self.list_if_allowed(resource, namespace, params).await?.unwrap_or_default())
    }

    async fn list_if_allowed(
        &mut self,
        resource: &ApiResource,
        namespace: Option<&str>,
        params: ListParams,
    ) -> Result<Option<Vec<Value>>> {
        let (mut found, mut is_allowed) = (Vec::new(), true);
        match &self.source {
            ObjectSource::Live(cluster) => {
                let listed =
                    cluster.list_in(resource, namespace, params, |object| found.push(object)).await;
                is_allowed = !matches!(listed, Err(ApiError { code: 403, .. }));
                self.empty_if_denied_or_absent(listed, "list", &resource.plural)?;
            }
            ObjectSource::Files(objects) => {
                let is_it = |view: ObjectView| {
                    view.kind == resource.kind
                        && kinds::group(view.api_version) == resource.group
                        && is_in(view, namespace)
                };
                found
                    .extend(objects.iter().filter(|object| is_it(ObjectView::of(object))).cloned());
            }
        }
        Ok(is_allowed.then_some(found))
    }

    pub async fn get(
        &mut self,
        resource: &ApiResource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Value>> {
        let ObjectSource::Live(cluster) = &self.source else {
            let all = self.list(resource, namespace, ListParams::default()).await?;
            return Ok(all.into_iter().rfind(|object| ObjectView::of(object).name() == name));
        };
        let read = cluster.get(resource, namespace, name).await;
        self.empty_if_denied_or_absent(read, "get", &resource.plural)
    }

    async fn resource_of(&self, target: &WhyTarget) -> Result<ApiResource> {
        let built_in = kinds::BUILT_IN.iter().map(resources::workload).chain([resources::nodes()]);
        let is_it = |resource: &ApiResource| {
            target.is_kind(&resource.api_version, &resource.kind, &resource.plural)
        };
        if let Some(resource) = built_in.clone().find(is_it) {
            return Ok(resource);
        }
        let others = match &self.source {
            ObjectSource::Live(cluster) => cluster
                .served(target.group.as_deref())
                .await
                .map_err(|error| error.explain("look up the cluster's kinds"))?,
            ObjectSource::Files(objects) => {
                let of_object = |view: ObjectView| {
                    let kind = kube::core::GroupVersionKind::gvk("", "", view.kind);
                    resources::of(view.api_version, view.kind, &ApiResource::from_gvk(&kind).plural)
                };
                objects.iter().map(ObjectView::of).map(of_object).collect()
            }
        };
        let is_workload =
            |resource: &ApiResource| kinds::known(&resource.api_version, &resource.kind).is_some();
        others.into_iter().filter(is_it).min_by_key(|resource| !is_workload(resource)).ok_or_else(
            || {
                let names: Vec<_> = built_in.map(|resource| resource.kind.to_lowercase()).collect();
                let hint =
                    suggestion(&target.kind, "usual kinds", names.iter().map(String::as_str));
                Problem::new(ErrorKind::NotFound, format!("there is no kind `{}`", target.kind))
                    .hint(hint)
            },
        )
    }

    /// The object in question, which must be there.
    pub async fn find(&mut self, target: &WhyTarget, namespace: Option<&str>) -> Result<Value> {
        let (resource, name) = (self.resource_of(target).await?, &target.name);
        let namespace = match &self.source {
            _ if resource.kind == "Node" => None,
            ObjectSource::Live(cluster) => {
                Some(namespace.unwrap_or(cluster.client.default_namespace()).to_owned())
            }
            ObjectSource::Files(_) => namespace.map(str::to_owned),
        };
        let namespace = namespace.as_deref();
        if let Some(Err(cause)) = namespace.map(names::dns_subdomain) {
            return Err(Problem::input(cause).at("--namespace"));
        }
        if let (ObjectSource::Live(cluster), Ok(())) = (&self.source, names::dns_subdomain(name)) {
            let read = cluster.get(&resource, namespace, name).await;
            if let Some(object) = read.map_err(|error| {
                error.explain(format_args!("get the {} `{name}`", resource.kind))
            })? {
                return Ok(object);
            }
        }
        let all = self.list(&resource, namespace, ListParams::default()).await?;
        let mut named = all.iter().map(ObjectView::of).filter(|view| view.name() == name);
        let place =
            namespace.map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
        match named.next_back() {
            Some(last) if named.all(|other| other.namespace() == last.namespace()) => {
                Ok(last.object.clone())
            }
            Some(_) => {
                Err(Problem::input(format!("several namespaces have a {} `{name}`", resource.kind))
                    .hint("name one with -n"))
            }
            None => {
                let names = || all.iter().map(|object| ObjectView::of(object).name());
                let near = near_match(name, names())
                    .or_else(|| names().find(|other| other.starts_with(name.as_str())));
                let usual = if resource.kind == "Node" {
                    "`kubectl get nodes` lists them"
                } else {
                    "check the name, and give its namespace with -n"
                };
                let hint = near.map_or(usual.to_owned(), |near| format!("did you mean `{near}`?"));
                Err(Problem::new(
                    ErrorKind::NotFound,
                    format!("there is no {} `{name}`{place}", resource.kind),
                )
                .hint(hint))
            }
        }
    }

    pub async fn add_parts(
        &mut self,
        parts: &[SnapshotPart],
        snapshot: &mut ClusterSnapshot,
    ) -> Result<()> {
        for part in parts {
            let Some(objects) =
                self.list_if_allowed(&part.resource(), None, ListParams::default()).await?
            else {
                Arc::make_mut(&mut snapshot.usage).forbidden.push(part.plural());
                continue;
            };
            for object in objects {
                let view = ObjectView::of(&object);
                snapshot.add(view).map_err(|error| Problem::input(error.to_string()).at(view))?;
            }
        }
        Ok(())
    }

    /// Adds the running Pods, the volumes and whatever else decides how much room a node has.
    pub async fn add_usage(
        &mut self,
        namespace: &str,
        snapshot: &mut ClusterSnapshot,
    ) -> Result<()> {
        let shapes = SharedPodParts::default();
        match &self.source {
            ObjectSource::Live(cluster) => {
                cluster.read_usage(&shapes, Some(namespace), snapshot).await?
            }
            ObjectSource::Files(objects) => {
                for view in objects.iter().map(ObjectView::of) {
                    let entry = UsageEntry::read(view, &shapes)
                        .map_err(|error| Problem::input(error.to_string()).at(view))?;
                    entry.into_iter().for_each(|entry| {
                        Arc::make_mut(&mut snapshot.usage).insert(
                            view.namespace().unwrap_or("default"),
                            view.name(),
                            entry,
                        )
                    });
                }
            }
        }
        let matters = |plural: &&&str| {
            let others = [
                UsagePart::LimitRanges,
                UsagePart::Quotas,
                UsagePart::Budgets,
                UsagePart::Autoscaler,
            ];
            UsagePart::ALL.iter().any(|part| part.plural() == **plural && !others.contains(part))
        };
        let of_others = snapshot.usage.lacks_other_pods.then_some(&"pods");
        for plural in snapshot.usage.forbidden.iter().filter(matters).chain(of_others) {
            self.note(format!(
                "the cluster's {plural}, for lack of the permission to list them in all namespaces"
            ));
        }
        Ok(())
    }
}
