//! Gathers a plan's objects from `--context` files, the API server or both.

use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use serde::de::DeserializeSeed;
use serde_json::Value;

use super::objects::{PlanEntry, PlanObjects};
use crate::cli::args::ClusterSource;
use crate::cli::console::Problems;
use crate::cli::context::{self, ObjectName};
use crate::cli::{documents, live};
use crate::cluster::{Cluster, resources};
use crate::manifest::{Piece, Source};
use crate::operator::excluded_namespaces;
use crate::plugin::{PolicyKind, is_bundled_name};
use crate::policy::{self, PolicySet};
use crate::snapshot::pods::SharedPodParts;
use crate::support::error::{ErrorKind, Problem, Result};
use crate::workload::projection::PodProjection;
use crate::workload::{ObjectView, malformed};

/// What is kept of each object of a file.
type FileObjects = Vec<(ObjectName, Vec<PlanEntry>)>;

/// With `keeps_pods`, each Pod is kept by name.
pub fn gather(
    args: &ClusterSource,
    given: &PolicySet,
    keeps_pods: bool,
) -> Result<PlanObjects, Problems> {
    let shapes = SharedPodParts::new(keeps_pods);
    let (names, declared): (Vec<_>, Vec<_>) = from_files(args, &shapes, given)?.into_iter().unzip();
    let warnings = context::warnings(&{ names });
    let documents = declared.iter().flatten().filter_map(|entry| match entry {
        PlanEntry::Policy(document) => Some(&**document),
        _ => None,
    });
    let known = outlines(given, documents);
    let is_workload = |entry: &PlanEntry| matches!(entry, PlanEntry::Workload(stored) if known.kinds().is_workload(&stored.api_version, stored.key.kind()));
    let asked =
        args.live || args.connection.kubeconfig.is_some() || args.connection.kube_context.is_some();
    let mut objects = match asked || !declared.iter().flatten().any(is_workload) {
        true => live::runtime()?.block_on(from_cluster(args, given, &known, &shapes)).map_err(|problem| match problem.kind {
            ErrorKind::Forbidden if args.namespace.is_none() => problem.hint("use credentials that have this permission, or name a namespace in which you have rights with -n"),
            _ => problem,
        })?,
        false => PlanObjects::default(),
    };
    declared.into_iter().flatten().for_each(|entry| objects.insert(entry));
    objects.warnings.extend(warnings);
    Ok(objects)
}

/// These policies and those of the documents, as far as needed to know which kinds are workloads.
fn outlines<'a>(known: &PolicySet, documents: impl IntoIterator<Item = &'a Value>) -> PolicySet {
    let outlined = documents
        .into_iter()
        .filter_map(|document| policy::outline(document, &mut Vec::new()).ok());
    PolicySet::new(known.all().iter().cloned().chain(outlined.map(Into::into)))
}

/// A large cluster's files are too large to hold together, so each is dropped once it is read.
fn from_files(
    args: &ClusterSource,
    shapes: &SharedPodParts,
    given: &PolicySet,
) -> Result<FileObjects, Problems> {
    let read = |path: &PathBuf| {
        let source = Source::open(path)?;
        from_json_list(&source, shapes, given)
            .map_or_else(|| from_documents(source, shapes, given), Ok)
    };
    let by_file: Vec<_> = Source::files(&args.context)?
        .par_iter()
        .map(read)
        .collect::<Vec<_>>()
        .into_iter()
        .collect::<Result<_, _>>()?;
    Ok(by_file.into_iter().flatten().collect())
}

fn from_documents(
    source: Source,
    shapes: &SharedPodParts,
    given: &PolicySet,
) -> Result<FileObjects, Problems> {
    let found = documents::process_all(&[source], |document| {
        let mut entries = Vec::with_capacity(1);
        for located in document.objects()? {
            entries.push(
                PlanEntry::from_file(located.to_object(), shapes, given)
                    .map_err(|error| malformed(document, &located, &error))?,
            );
        }
        Ok(entries)
    })?;
    Ok(found.into_iter().flatten().flat_map(|(_, entries)| entries).collect())
}

/// A large List as kubectl prints it, read in a third of the time since no layout is kept. `None` for any
/// other source, and for one with a fault, whose message needs the layout for its line.
fn from_json_list(
    source: &Source,
    shapes: &SharedPodParts,
    given: &PolicySet,
) -> Option<FileObjects> {
    let read = |piece: &Piece| {
        let mut reader = serde_json::Deserializer::from_str(&source.text[piece.range.clone()]);
        let object = PodProjection::ANY_OBJECT.deserialize(&mut reader).ok()?;
        let is_typed = object["apiVersion"].is_string()
            && object["kind"].is_string()
            && object["items"].is_null();
        PlanEntry::from_file(Some(object).filter(|_| is_typed)?, shapes, given).ok()
    };
    source.json_list_items()?.par_iter().map(read).collect()
}

async fn from_cluster(
    args: &ClusterSource,
    given: &PolicySet,
    known: &PolicySet,
    shapes: &SharedPodParts,
) -> Result<PlanObjects> {
    let cluster = Cluster::connect(&args.connection).await.map_err(|problem| {
        problem.hint(
            "give a working kubeconfig, or --context files that hold the nodes and the workloads",
        )
    })?;
    let mut objects = PlanObjects::default();
    let own = args.namespace.as_deref();
    let is_spared = |problem: &Problem| own.is_some() && problem.kind == ErrorKind::Forbidden;
    cluster.read_parts(own, &mut objects.snapshot).await?;
    let installed = match cluster.read_policies().await {
        Err(problem) if is_spared(&problem) => {
            Arc::make_mut(&mut objects.snapshot.usage).forbidden.push(PolicyKind::Pod.plural());
            objects.warnings.push(
                "you may not list the installed policies, so what they do to new Pods is left out"
                    .to_owned(),
            );
            Vec::new()
        }
        read => read?,
    };
    let known = outlines(known, &installed);
    if given.all().is_empty() {
        // Only installed policies are planned, and whoever may read them may not be allowed a dry run.
        let _ = cluster.read_features(&["kube-system"], &mut objects.snapshot).await;
    }
    live::probe(&cluster, given, &mut objects.snapshot).await;
    match cluster.read_lookups(&known, &mut objects.snapshot).await {
        Err(problem) if is_spared(&problem) => objects.warnings.push(problem.message),
        read => read?,
    }
    cluster.read_usage(shapes, own, &mut objects.snapshot).await?;
    // The installed policies' plugins are not loaded yet. No bundled one reads replicas.
    let mut mutators = known.all().iter().flat_map(|policy| &policy.spec.mutators);
    if known.kinds().reads.replicas || mutators.any(|one| !is_bundled_name(&one.plugin)) {
        cluster.read_min_replicas(&objects.snapshot).await?;
    }
    // The API server has validated these, so they always read.
    let mut add = |object: Value| {
        PlanEntry::read(object, shapes)
            .into_iter()
            .flatten()
            .for_each(|entry| objects.insert(entry));
    };
    installed.into_iter().for_each(&mut add);
    let forbidden = cluster.read_workloads(known.kinds(), own, &mut add).await?;
    // podloom's webhook configuration lists the namespaces that the operator leaves alone. So does its
    // Deployment, which serves a user who may not list webhooks.
    let ours = |object: Value| {
        if excluded_namespaces(ObjectView::of(&object)).is_some() {
            add(object);
        }
    };
    cluster.list_if_allowed(&resources::mutating_webhooks(), ours).await?;
    let unseen = forbidden.iter().filter(|plural| *plural != "podtemplates");
    objects
        .warnings
        .extend(unseen.map(|plural| format!("you may not list {plural}, so those are left out")));
    Ok(objects)
}
