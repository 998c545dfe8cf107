//! The cluster as a plan sees it, from `--context` files, the API server, or both.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::catalog::{Catalog, oci};
use crate::chain::{Workload, controller_of};
use crate::cli::args::PlanArgs;
use crate::cli::batch;
use crate::cli::console::{self, Problems};
use crate::cluster::{self, ApiError, Cluster, resources};
use crate::fit::NodeFacts;
use crate::inventory::{Inventory, malformed};
use crate::manifest::Source;
use crate::model::read::Read;
use crate::operator::health::condensed;
use crate::policy::spec::{Mode, MutatorSpec};
use crate::policy::{self, Policy, PolicySet, kinds};
use crate::problem::{Problem, Result};
use crate::sandbox::World;

#[derive(Default)]
pub struct Snapshot {
    pub inventory: Inventory,
    pub nodes: BTreeMap<String, NodeFacts>,
    /// As JSON text, which takes a tenth of the memory of parsed JSON.
    pub workloads: Vec<String>,
    pub installed: PolicySet,
    pub proposed: PolicySet,
    policy_objects: Vec<Value>,
}

/// Whether a plan covers this object. Running Pods and Jobs cannot change, and what a built-in workload
/// owns follows its owner.
fn is_planned(own: Workload, policies: &PolicySet, excluded: &[String]) -> bool {
    let is_stored = !own.object["metadata"]["uid"].is_null();
    let owner = controller_of(own.object).map(|(owner, _)| owner);
    let follows_owner = owner.is_some_and(|owner| {
        Workload { api_version: &owner.api_version, kind: &owner.kind, ..own }
            .template_paths(policies)
            .is_some()
    });
    own.template_paths(policies).is_some()
        && !(follows_owner
            || own.is_mirror_pod()
            || (is_stored && (own.is_pod() || own.kind == "Job")))
        && !own.namespace().is_some_and(|name| excluded.iter().any(|own| own == name))
}

impl Snapshot {
    pub fn take(args: &PlanArgs, catalog: &Catalog) -> Result<Self, Problems> {
        let given = policy::load_files(&args.policies, catalog, &mut |own| {
            Some(catalog.load(&own.plugin))
        })?;
        if given.of(World::Pod).next().is_none() {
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
            crate::cli::runtime()?.block_on(snapshot.read_cluster(args, &given))?;
        }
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
            .filter(|own| given.of(World::Pod).all(|new| new.name != own.name));
        // A plan asks what enforcing the policy would do, so Audit is set aside.
        let enforced = given.of(World::Pod).cloned().map(|mut own| {
            own.spec.mode = Mode::Enforce;
            Arc::new(own)
        });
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
        let parts = batch::process(
            &Source::open_all(&args.context)?,
            |_| true,
            |document| {
                let mut part = Self::default();
                part.inventory.add_document(document)?;
                for located in document.objects()? {
                    if (located.api_version, located.kind) == ("v1", "Node") {
                        let node = NodeFacts::read(located.object)
                            .map_err(|fault| malformed(document, &located, &fault))?;
                        part.nodes.insert(node.name.clone(), node);
                    } else if (located.api_version, located.kind)
                        == (policy::API_VERSION, World::Pod.policy_kind())
                    {
                        part.policy_objects.push(located.to_object());
                    } else if is_planned(located.workload(), given, &args.exclude_namespace) {
                        part.workloads.push(condensed(located.to_object()).to_string());
                    }
                }
                Ok(part)
            },
        )?;
        let mut whole = Self::default();
        parts.into_iter().flatten().for_each(|(_, part)| whole.absorb(part));
        Ok(whole)
    }

    async fn read_cluster(&mut self, args: &PlanArgs, given: &PolicySet) -> Result<()> {
        let cluster = Cluster::connect(&args.connection).await.map_err(|problem| {
            problem.hint("give a working kubeconfig, or --context files that hold the nodes and the workloads")
        })?;
        let unlisted = |plural: &str, error: ApiError| error.explain(format_args!("list {plural}"));
        let add_node = |node: Value| {
            self.nodes.extend(NodeFacts::read(&node).map(|own| (own.name.clone(), own)))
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
            .list(&resources::policies(World::Pod), |object| self.policy_objects.push(object))
            .await
        {
            Ok(()) | Err(ApiError { code: 404, .. }) => {}
            Err(error) => return Err(unlisted("the installed policies", error)),
        }
        crate::cli::probe(&cluster, given, &mut self.inventory).await;

        let mut all: Vec<_> = resources::updatable_workloads().collect();
        let groups = cluster::call(cluster.client.list_api_groups())
            .await
            .map_err(|error| unlisted("API groups", error))?;
        let custom = given
            .of(World::Pod)
            .flat_map(|policy| &policy.spec.workloads)
            .map(|own| (own.group.as_str(), own.kind.as_str()));
        for (group, kind) in
            custom.chain(kinds::well_known()).collect::<std::collections::BTreeSet<_>>()
        {
            let served = groups
                .groups
                .iter()
                .find(|own| own.name == group)
                .and_then(|own| own.preferred_version.as_ref());
            let Some(version) = served.map(|own| &own.group_version) else { continue };
            let listed = cluster::call(cluster.client.list_api_group_resources(version))
                .await
                .map_err(|error| unlisted(version, error))?;
            let found =
                listed.resources.iter().find(|own| own.kind == kind && !own.name.contains('/'));
            all.extend(found.map(|own| resources::of(version, kind, &own.name)));
        }
        for resource in all {
            let add = |object: Value| {
                if is_planned(Workload::of(&object), given, &args.exclude_namespace) {
                    self.workloads.push(condensed(object).to_string());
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

/// An installed policy, with the plugin digests that its status pins. One that cannot be loaded here is an
/// error, unless the plan replaces it anyway.
fn installed(object: &Value, given: &PolicySet, catalog: &Catalog) -> Result<Option<Arc<Policy>>> {
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Ok(None);
    }
    let mut resolve = |own: &MutatorSpec| {
        let mut pins = object["status"]["plugins"].as_array().into_iter().flatten();
        let pin =
            pins.find(|pin| pin["plugin"] == own.plugin && own.plugin.starts_with(oci::SCHEME));
        let pinned = pin.and_then(|pin| oci::pinned(&own.plugin, pin["digest"].as_str()?).ok());
        Some(catalog.load(pinned.as_ref().unwrap_or(&own.plugin)))
    };
    let (name, mut flaws) = (Workload::of(object).name(), Vec::new());
    let loaded = policy::outline(object, &mut flaws)
        .map(|outline| policy::build(outline, &mut resolve, &mut flaws));
    match flaws
        .into_iter()
        .next()
        .map_or(loaded, Err)
        .map_err(|flaw| flaw.into_problem().at(format_args!("installed policy `{name}`")))
    {
        Ok(policy) => Ok(Some(Arc::new(policy))),
        Err(problem) if given.of(World::Pod).any(|own| own.name == name) => {
            console::warnings(&[problem.message]);
            Ok(None)
        }
        Err(problem) => {
            Err(problem
                .hint("a plan needs every installed policy; give its plugins with --plugin-dir"))
        }
    }
}
