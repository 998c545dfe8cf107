//! `podloom apply`.

mod locate;
mod send;

use std::collections::BTreeSet;

use serde_json::Value;

use super::args::ApplyArgs;
use super::batch::{Batch, Examined, Part};
use super::console::{self, Problems};
use super::{documents, live};
use crate::cluster::{Cluster, resources};
use crate::engine::fit::{NodeFacts, NodeIndex};
use crate::manifest::Source;
use crate::model::read::Read;
use crate::plugin::catalog::Catalog;
use crate::snapshot::cluster::Inventory;
use crate::support::error::{Problem, Result};
use crate::support::text::printable;
use crate::workload::template::ObjectView;
use locate::locate;
use send::Sender;

const CRD: &str = "CustomResourceDefinition";
/// What others depend on goes first; the rest keeps its order.
const FIRST: [&str; 5] = ["Namespace", CRD, "RuntimeClass", "PriorityClass", "ServiceAccount"];

struct Item {
    place: String,
    object: Value,
    edits: usize,
    warnings: Vec<String>,
}

impl Item {
    fn new(place: String, object: Value, examined: &Examined, node_index: &NodeIndex) -> Self {
        let stranding = |part: &Part| {
            let template = part.template.as_ref()?;
            let comparison =
                node_index.compare(template, &template.with_view(part.outcome.after.clone()));
            comparison.strands().then(|| format!("{place}: {}", comparison.verdict()))
        };
        let warnings = examined.parts.iter().filter_map(stranding).collect();
        let edits = examined.parts.iter().map(|part| part.outcome.edit_count()).sum();
        Self { place, object, edits, warnings }
    }
}

pub fn run(args: &ApplyArgs, catalog: &Catalog) -> Result<(), Problems> {
    let policies = args.input.load_policies(catalog)?;
    let sources = args.input.sources()?;
    live::runtime()?.block_on(async {
        let cluster = Cluster::connect(&args.connection).await?;

        let namespace = args
            .input
            .namespace
            .clone()
            .unwrap_or_else(|| cluster.client.default_namespace().to_owned());
        let (mut inventory, node_index) = look_around(&cluster, &sources, &namespace).await?;
        live::probe(&cluster, &policies, &mut inventory).await;
        let mut batch = Batch::new(&args.input, policies, inventory, &sources)?;
        batch.namespace = Some(namespace.clone());

        let mut items = batch.objects(&sources, |document, located, examined, object| {
            let place = format!("{}: {}", document.place(&located.path), located.view());
            Item::new(place, object, examined, &node_index)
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
async fn look_around(
    cluster: &Cluster,
    sources: &[Source],
    fallback: &str,
) -> Result<(Inventory, NodeIndex), Problems> {
    let named = documents::process_all(sources, |document| {
        let objects = document.objects()?;
        let names = objects.iter().map(|located| located.view().namespace().unwrap_or(fallback));
        Ok(names.map(str::to_owned).collect::<Vec<_>>())
    })?;
    let mut inventory = Inventory::default();
    for name in named.into_iter().flatten().flat_map(|(_, names)| names).collect::<BTreeSet<_>>() {
        if let Ok(Some(namespace)) = cluster.get(&resources::namespaces(), None, &name).await {
            let _ = inventory.add(ObjectView::of(&namespace));
        }
    }
    let mut nodes = Vec::new();
    let mut complete = cluster
        .list(&resources::nodes(), |node| nodes.extend(NodeFacts::read(&node)))
        .await
        .is_ok();
    for resource in [resources::runtime_classes(), resources::priority_classes()] {
        complete &= cluster.survey(&resource, &mut inventory).await.is_ok();
    }
    Ok((inventory, NodeIndex::new(nodes.iter().filter(|_| complete))))
}
