//! `podloom apply`.

mod item;
mod locate;
mod send;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::args::ApplyArgs;
use super::batch::{Batch, OnRefusal};
use super::console::{self, Problems};
use super::{documents, live};
use crate::cluster::{Cluster, SnapshotPart};
use crate::manifest::Source;
use crate::plugin::Catalog;
use crate::snapshot::ClusterSnapshot;
use crate::support::error::{Problem, Result};
use crate::support::text::printable;
use item::{ApplyItem, CRD};
use locate::locate;
use send::Sender;

/// What others depend on goes first; the rest keeps its order.
const FIRST: [&str; 5] = ["Namespace", CRD, "RuntimeClass", "PriorityClass", "ServiceAccount"];

pub fn run(args: &ApplyArgs, catalog: &Catalog) -> Result<(), Problems> {
    let policies = args.input.load_policies(catalog)?;
    let mut sources = args.input.sources()?;
    sources.retain(|source| source.exemption().is_none());
    live::runtime()?.block_on(async {
        let cluster = Cluster::connect(&args.connection).await?;

        let namespace = args
            .input
            .namespace
            .clone()
            .unwrap_or_else(|| cluster.client.default_namespace().to_owned());
        let mut snapshot = read_cluster(&cluster, &sources, &namespace).await?;
        cluster.read_lookups(&policies, &mut snapshot).await?;
        if policies.kinds().reads.replicas {
            cluster.read_min_replicas(&snapshot).await?;
        }
        live::probe(&cluster, &policies, &mut snapshot).await;
        let mut batch = Batch::new(&args.input, policies, snapshot, &sources)?;
        batch.namespace = Some(namespace.clone());
        batch.fetch_images(catalog, &sources);

        let mut items =
            batch.objects(&sources, OnRefusal::Fail, |document, located, examined, object| {
                let place = format!("{}: {}", document.place(&located.path), located.view());
                ApplyItem::new(place, object, examined, &batch.snapshot)
            })?;
        if items.is_empty() {
            return Err(Problem::input("there is no object in the input").into());
        }
        console::warnings(&items.iter().flat_map(|item| item.warnings.clone()).collect::<Vec<_>>());
        items.sort_by_key(|item| {
            FIRST.iter().position(|kind| item.object["kind"] == *kind).unwrap_or(FIRST.len())
        });
        let targets = locate(&cluster, &items).await?;

        let mut sender = Sender::new(&cluster, args, &namespace);
        let mut lines = Vec::new();
        for (item, target) in items.into_iter().zip(targets) {
            match sender.send(item, &target).await {
                Ok(line) => lines.push(line),
                Err(problem) => {
                    // Stdout stays empty on failure, but what was written must be told.
                    lines.iter().for_each(|line| console::remark(line));
                    return Err(problem.into());
                }
            }
        }
        Ok(console::data(lines.iter().map(|line| printable(line) + "\n").collect::<String>())?)
    })
}

/// The namespaces that the input names, the classes and the nodes. Each may be out of the user's reach;
/// a policy that needs what is then missing says so itself.
async fn read_cluster(
    cluster: &Cluster,
    sources: &[Source],
    fallback: &str,
) -> Result<ClusterSnapshot, Problems> {
    let named = documents::process_all(sources, |document| {
        let objects = document.objects()?;
        let names = objects.iter().map(|located| located.view().namespace().unwrap_or(fallback));
        Ok(names.map(str::to_owned).collect::<Vec<_>>())
    })?;
    let mut snapshot = ClusterSnapshot::default();
    for name in named.into_iter().flatten().flat_map(|(_, names)| names).collect::<BTreeSet<_>>() {
        let _ = cluster.read_namespace(&name, &mut snapshot).await;
    }
    let mut unread = None;
    for part in SnapshotPart::ALL.into_iter().filter(|part| *part != SnapshotPart::Namespaces) {
        unread = unread.or(cluster.read_part(part, &mut snapshot).await.err());
    }
    if let Some(problem) = unread {
        console::warnings(&[format!("whether the edits strand pods is not checked: {problem}")]);
        // With the classes unknown, every one would look missing.
        snapshot.nodes = Arc::default();
    }
    Ok(snapshot)
}
