//! The cluster as a plan sees it, from `--context` files, the API server, or both.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::api::ApiResource;
use serde_json::Value;

use crate::cli::args::PlanArgs;
use crate::cli::console::{self, Problems};
use crate::cli::{documents, live};
use crate::cluster::{self, ApiError, Cluster, resources};
use crate::engine::fit::NodeFacts;
use crate::engine::undo::condense::condensed;
use crate::manifest::Source;
use crate::model::read::Read;
use crate::plugin::catalog::Catalog;
use crate::plugin::oci;
use crate::plugin::sandbox::PolicyKind;
use crate::policy::spec::{Mode, MutatorSpec};
use crate::policy::{self, Policy, PolicySet};
use crate::snapshot::cluster::{Inventory, malformed};
use crate::support::error::{Problem, Result};
use crate::workload::kinds;
use crate::workload::template::{ObjectView, controller_of};

#[derive(Default)]
pub struct Snapshot {
    pub inventory: Inventory,
    pub nodes: BTreeMap<String, NodeFacts>,
    pub workloads: Vec<Stored>,
    pub installed: PolicySet,
    pub proposed: PolicySet,
    /// The names of the policies that the plan is for.
    pub given: Vec<String>,
    policy_objects: Vec<Value>,
}

pub struct Stored {
    /// Its group, kind, namespace and name.
    identity: String,
    /// As JSON text, which takes a tenth of the memory of parsed JSON.
    pub text: String,
}

impl Stored {
    fn new(object: Value) -> Self {
        let workload = ObjectView::of(&object);
        let group = kinds::group(workload.api_version);
        let namespace = workload.namespace().unwrap_or("default");
        let identity = [group, workload.kind, namespace, workload.name()].join("/");
        Self { identity, text: condensed(object).to_string() }
    }
}

/// Whether a plan covers this object. Running Pods and Jobs cannot change, and what a built-in workload
/// owns follows its owner.
fn is_planned(workload: ObjectView, policies: &PolicySet, excluded: &[String]) -> bool {
    let is_stored = !workload.object["metadata"]["uid"].is_null();
    let owner = controller_of(workload.object).map(|(owner, _)| owner);
    let follows_owner = owner.is_some_and(|owner| {
        ObjectView { api_version: &owner.api_version, kind: &owner.kind, ..workload }
            .template_paths(policies)
            .is_some()
    });
    workload.template_paths(policies).is_some()
        && !(follows_owner
            || workload.is_mirror_pod()
            || (is_stored && (workload.is_pod() || workload.kind == "Job")))
        && !workload.namespace().is_some_and(|name| excluded.iter().any(|other| other == name))
}

impl Snapshot {
    pub fn take(args: &PlanArgs, catalog: &Catalog) -> Result<Self, Problems> {
        let given = policy::load_files(&args.policies, catalog, &mut |mutator| {
            Some(catalog.load(&mutator.plugin))
        })?;
        if given.of(PolicyKind::Pod).next().is_none() {
            return Err(Problem::input("`plan` takes a SchedulingPolicy")
                .hint("try a NodePolicy with `podloom explain`")
                .into());
        }
        let declared = Self::from_files(args, &given)?;
        let mut snapshot = Self::default();
        let asked = args.live
            || args.connection.kubeconfig.is_some()
            || args.connection.kube_context.is_some();
        if asked || declared.workloads.is_empty() {
            live::runtime()?.block_on(snapshot.read_cluster(args, &given))?;
        }
        // A workload in the files stands for its namesake in the cluster, as a node does.
        let replaced: BTreeSet<_> = declared.workloads.iter().map(|new| &new.identity).collect();
        snapshot.workloads.retain(|stored| !replaced.contains(&stored.identity));
        snapshot.absorb(declared);

        let installed = snapshot
            .policy_objects
            .iter()
            .filter_map(|object| installed(object, &given, catalog).transpose());
        snapshot.installed = PolicySet::new(installed.collect::<Result<Vec<_>>>()?);
        let others = snapshot
            .installed
            .all()
            .iter()
            .filter(|old| given.of(PolicyKind::Pod).all(|new| new.name != old.name));
        // A plan asks what enforcing the policy would do, so Audit is set aside.
        let enforced = given.of(PolicyKind::Pod).cloned().map(|mut policy| {
            policy.spec.mode = Mode::Enforce;
            Arc::new(policy)
        });
        snapshot.given = given.of(PolicyKind::Pod).map(|policy| policy.name.clone()).collect();
        snapshot.proposed = PolicySet::new(others.cloned().chain(enforced));
        Ok(snapshot)
    }

    fn absorb(&mut self, other: Self) {
        self.inventory.absorb(other.inventory);
        self.nodes.extend(other.nodes);
        self.workloads.extend(other.workloads);
        self.policy_objects.extend(other.policy_objects);
    }

    fn from_files(args: &PlanArgs, given: &PolicySet) -> Result<Self, Problems> {
        let parts = documents::process_all(&Source::open_all(&args.context)?, |document| {
            let mut part = Self::default();
            part.inventory.add_document(document)?;
            for located in document.objects()? {
                if (located.api_version, located.kind) == ("v1", "Node") {
                    let node = NodeFacts::read(located.object)
                        .map_err(|error| malformed(document, &located, &error))?;
                    part.nodes.insert(node.name.clone(), node);
                } else if (located.api_version, located.kind)
                    == (policy::API_VERSION, PolicyKind::Pod.name())
                {
                    part.policy_objects.push(located.to_object());
                } else if is_planned(located.view(), given, &args.exclude_namespace) {
                    part.workloads.push(Stored::new(located.to_object()));
                }
            }
            Ok(part)
        })?;
        let mut whole = Self::default();
        parts.into_iter().flatten().for_each(|(_, part)| whole.absorb(part));
        Ok(whole)
    }

    async fn read_cluster(&mut self, args: &PlanArgs, given: &PolicySet) -> Result<()> {
        let cluster = Cluster::connect(&args.connection).await.map_err(|problem| {
            problem.hint(
                "give a working kubeconfig, \
                 or --context files that hold the nodes and the workloads",
            )
        })?;

        let add_node = |node: Value| {
            self.nodes.extend(NodeFacts::read(&node).map(|facts| (facts.name.clone(), facts)))
        };
        cluster
            .list(&resources::nodes(), add_node)
            .await
            .map_err(|error| unlisted("nodes", error))?;
        for resource in
            [resources::namespaces(), resources::runtime_classes(), resources::priority_classes()]
        {
            cluster.survey(&resource, &mut self.inventory).await?;
        }
        match cluster
            .list(&resources::policies(PolicyKind::Pod), |object| self.policy_objects.push(object))
            .await
        {
            Ok(()) | Err(ApiError { code: 404, .. }) => {}
            Err(error) => return Err(unlisted("the installed policies", error)),
        }
        live::probe(&cluster, given, &mut self.inventory).await;

        let mut all: Vec<_> = resources::updatable_workloads().collect();
        all.extend(custom_workloads(&cluster, given).await?);
        for resource in all {
            let add = |object: Value| {
                if is_planned(ObjectView::of(&object), given, &args.exclude_namespace) {
                    self.workloads.push(Stored::new(object));
                }
            };
            cluster
                .list(&resource, add)
                .await
                .map_err(|error| unlisted(&resource.plural, error))?;
        }
        Ok(())
    }
}

fn unlisted(what: &str, error: ApiError) -> Problem {
    error.explain(format_args!("list {what}"))
}

/// The custom workload kinds that the policies know and the cluster serves.
async fn custom_workloads(cluster: &Cluster, given: &PolicySet) -> Result<Vec<ApiResource>> {
    let groups = cluster::call(cluster.client.list_api_groups())
        .await
        .map_err(|error| unlisted("API groups", error))?;
    let declared = given
        .of(PolicyKind::Pod)
        .flat_map(|policy| &policy.spec.workloads)
        .map(|custom| (custom.group.as_str(), custom.kind.as_str()));
    let mut all = Vec::new();
    for (group, kind) in declared.chain(kinds::well_known()).collect::<BTreeSet<_>>() {
        let served = groups.groups.iter().find(|served| served.name == group);
        let Some(preferred) = served.and_then(|served| served.preferred_version.as_ref()) else {
            continue;
        };
        let version = &preferred.group_version;
        let listed = cluster::call(cluster.client.list_api_group_resources(version))
            .await
            .map_err(|error| unlisted(version, error))?;
        let found = listed
            .resources
            .iter()
            .find(|resource| resource.kind == kind && !resource.name.contains('/'));
        all.extend(found.map(|resource| resources::of(version, kind, &resource.name)));
    }
    Ok(all)
}

/// An installed policy, with the plugin digests that its status pins. One that cannot be loaded here is an
/// error, unless the plan replaces it anyway.
fn installed(object: &Value, given: &PolicySet, catalog: &Catalog) -> Result<Option<Arc<Policy>>> {
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Ok(None);
    }
    let mut resolve = |mutator: &MutatorSpec| {
        let mut pins = object["status"]["plugins"].as_array().into_iter().flatten();
        let pin = pins
            .find(|pin| pin["plugin"] == mutator.plugin && mutator.plugin.starts_with(oci::SCHEME));
        let pinned = pin.and_then(|pin| oci::pinned(&mutator.plugin, pin["digest"].as_str()?).ok());
        Some(catalog.load(pinned.as_ref().unwrap_or(&mutator.plugin)))
    };
    let name = ObjectView::of(object).name();
    let mut errors = Vec::new();
    let loaded = policy::outline(object, &mut errors)
        .map(|outline| policy::build(outline, &mut resolve, &mut errors));
    let loaded = errors.into_iter().next().map_or(loaded, Err);
    match loaded.map_err(|error| error.into_problem().at(format_args!("installed policy `{name}`")))
    {
        Ok(policy) => Ok(Some(Arc::new(policy))),
        Err(problem) if given.of(PolicyKind::Pod).any(|new| new.name == name) => {
            console::warnings(&[problem.message]);
            Ok(None)
        }
        Err(problem) => {
            Err(problem
                .hint("a plan needs every installed policy; give its plugins with --plugin-dir"))
        }
    }
}
