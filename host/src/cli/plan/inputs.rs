//! What a plan is made from: the cluster, from `--context` files, the API server or both, and its policies.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::cli::args::PlanArgs;
use crate::cli::console::{self, Problems};
use crate::cli::{documents, live};
use crate::cluster::{Cluster, SnapshotPart};
use crate::engine::impact::is_planned;
use crate::engine::undo::condensed;
use crate::manifest::Source;
use crate::plugin::{Catalog, PolicyKind};
use crate::policy::spec::{Mode, MutatorSpec};
use crate::policy::status::{PolicyStatus, pinned_reference};
use crate::policy::{self, API_VERSION, PolicySet};
use crate::snapshot::{ClusterSnapshot, StoredWorkload};
use crate::support::error::Result;
use crate::workload::{ObjectView, kinds};

fn stored(object: Value) -> StoredWorkload {
    let view = ObjectView::of(&object);
    let namespace = view.namespace().unwrap_or("default");
    let identity = [kinds::group(view.api_version), view.kind, namespace, view.name()].join("/");
    StoredWorkload { identity, text: condensed(object).to_string() }
}

pub fn take_snapshot(args: &PlanArgs, given: &PolicySet) -> Result<ClusterSnapshot, Problems> {
    let declared = from_files(args, given)?;
    let asked =
        args.live || args.connection.kubeconfig.is_some() || args.connection.kube_context.is_some();
    let mut snapshot = match asked || declared.workloads.is_empty() {
        true => live::runtime()?.block_on(from_cluster(args, given))?,
        false => ClusterSnapshot::default(),
    };
    // A workload in the files stands for its namesake in the cluster, as a node does.
    let replaced: BTreeSet<_> = declared.workloads.iter().map(|new| &new.identity).collect();
    snapshot.workloads.retain(|stored| !replaced.contains(&stored.identity));
    snapshot.absorb(declared);
    Ok(snapshot)
}

fn from_files(args: &PlanArgs, given: &PolicySet) -> Result<ClusterSnapshot, Problems> {
    let parts = documents::process_all(&Source::open_all(&args.context)?, |document| {
        let mut part = ClusterSnapshot::default();
        part.add_document(document, true)?;
        for located in document.objects()? {
            if (located.api_version, located.kind) == (API_VERSION, PolicyKind::Pod.name()) {
                part.policies.push(located.to_object());
            } else if is_planned(located.view(), given.kinds(), &args.exclude_namespace) {
                part.workloads.push(stored(located.to_object()));
            }
        }
        Ok(part)
    })?;
    let mut whole = ClusterSnapshot::default();
    parts.into_iter().flatten().for_each(|(_, part)| whole.absorb(part));
    Ok(whole)
}

async fn from_cluster(args: &PlanArgs, given: &PolicySet) -> Result<ClusterSnapshot> {
    let cluster = Cluster::connect(&args.connection).await.map_err(|problem| {
        problem.hint(
            "give a working kubeconfig, or --context files that hold the nodes and the workloads",
        )
    })?;
    let mut snapshot = ClusterSnapshot::default();
    for part in SnapshotPart::ALL {
        cluster.read_part(part, &mut snapshot).await?;
    }
    cluster.read_policies(&mut snapshot).await?;
    live::probe(&cluster, given, &mut snapshot).await;
    let keep = |object: Value| {
        is_planned(ObjectView::of(&object), given.kinds(), &args.exclude_namespace)
            .then(|| stored(object))
    };
    cluster.read_workloads(given.kinds(), keep, &mut snapshot).await?;
    Ok(snapshot)
}

/// With the plugin digests that their statuses pin. One that cannot be loaded here is an error, unless
/// the plan replaces it anyway.
pub fn load_installed(
    documents: &[Value],
    given: &PolicySet,
    catalog: &Catalog,
) -> Result<PolicySet> {
    let mut policies = Vec::new();
    for document in documents.iter().filter(|document| !ObjectView::of(document).is_being_deleted())
    {
        let pins = PolicyStatus::of(document).plugins;
        let mut resolve =
            |mutator: &MutatorSpec| Some(catalog.load(&pinned_reference(&pins, &mutator.plugin)));
        let name = ObjectView::of(document).name();
        let loaded = policy::load_whole(document, &mut resolve);
        match loaded
            .map_err(|error| error.into_problem().at(format_args!("installed policy `{name}`")))
        {
            Ok(policy) => policies.push(Arc::new(policy)),
            Err(problem) if given.named(name).is_some() => console::warnings(&[problem.message]),
            Err(problem) => {
                return Err(problem.hint(
                    "a plan needs every installed policy; give its plugins with --plugin-dir",
                ));
            }
        }
    }
    Ok(PolicySet::new(policies))
}

/// A plan asks what enforcing the given policies would do, so their Audit mode is set aside.
pub fn propose(installed: &PolicySet, given: &PolicySet) -> PolicySet {
    let others = installed.all().iter().filter(|old| given.named(&old.name).is_none());
    let enforced = given.of(PolicyKind::Pod).cloned().map(|mut policy| {
        policy.spec.mode = Mode::Enforce;
        Arc::new(policy)
    });
    PolicySet::new(others.cloned().chain(enforced))
}
