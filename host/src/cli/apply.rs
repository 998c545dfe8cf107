//! `podloom apply`.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use kube::api::{ApiResource, Patch, PatchParams};
use serde_json::Value;

use super::args::ApplyArgs;
use super::batch::{self, Batch};
use super::console::{self, Problems};
use crate::catalog::Catalog;
use crate::chain::Workload;
use crate::cluster::{self, ApiError, Cluster, FIELD_MANAGER, resources};
use crate::fit::{Fleet, NodeFacts};
use crate::inventory::Inventory;
use crate::manifest::Source;
use crate::model::read::Read;
use crate::policy::kinds;
use crate::problem::{Problem, Result};
use crate::text::printable;

const CRD: &str = "CustomResourceDefinition";
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(30);

/// What others depend on goes first; the rest keeps its order.
const FIRST: [&str; 5] = ["Namespace", CRD, "RuntimeClass", "PriorityClass", "ServiceAccount"];

struct Item {
    place: String,
    object: Value,
    edits: usize,
    warnings: Vec<String>,
}

#[derive(Clone)]
struct Target {
    resource: ApiResource,
    namespaced: bool,
    /// Its CRD is in the input and not in the cluster yet.
    upcoming: bool,
}

pub fn run(args: &ApplyArgs, catalog: &Catalog) -> Result<(), Problems> {
    let (policies, sources) = (args.input.load_policies(catalog)?, args.input.sources()?);
    super::runtime()?.block_on(async {
        let cluster = Cluster::connect(&args.connection).await?;

        let namespace = args
            .input
            .namespace
            .clone()
            .unwrap_or_else(|| cluster.client.default_namespace().to_owned());
        let (mut inventory, fleet) = look_around(&cluster, &sources, &namespace).await?;
        super::probe(&cluster, &policies, &mut inventory).await;
        let mut batch = Batch::new(&args.input, policies, inventory, &sources)?;
        batch.namespace = Some(namespace.clone());

        let mut items = batch.objects(&sources, |document, located, examined, object| {
            let place = format!("{}: {}", document.place(&located.path), located.workload());
            let templates = examined
                .parts
                .iter()
                .filter_map(|part| Some((part.template.as_ref()?, &part.outcome)));
            let comparisons = templates
                .map(|(own, outcome)| fleet.compare(own, &own.with_view(outcome.after.clone())));
            let warnings = comparisons
                .filter(|own| own.strands())
                .map(|own| format!("{place}: {}", own.verdict()))
                .collect();
            Item {
                edits: examined.parts.iter().map(|part| part.outcome.edit_count()).sum(),
                place,
                object,
                warnings,
            }
        })?;
        if items.is_empty() {
            return Err(Problem::input("there is no object in the input").into());
        }
        console::warnings(&items.iter().flat_map(|item| item.warnings.clone()).collect::<Vec<_>>());
        items.sort_by_key(|item| {
            FIRST.iter().position(|kind| item.object["kind"] == *kind).unwrap_or(FIRST.len())
        });
        let targets = locate(&cluster, &items).await?;

        let (mut lines, mut only_planned) = (Vec::new(), BTreeSet::new());
        for (item, target) in items.into_iter().zip(targets) {
            match send(&cluster, args, item, &target, &namespace, &mut only_planned).await {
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
) -> Result<(Inventory, Fleet), Problems> {
    let named = batch::process(
        sources,
        |_| true,
        |document| {
            Ok(document
                .objects()?
                .iter()
                .map(|own| own.workload().namespace().unwrap_or(fallback).to_owned())
                .collect::<Vec<_>>())
        },
    )?;
    let mut inventory = Inventory::default();
    for name in named.into_iter().flatten().flat_map(|(_, names)| names).collect::<BTreeSet<_>>() {
        if let Ok(Some(namespace)) = cluster.get(&resources::namespaces(), None, &name).await {
            let _ = inventory.add(Workload::of(&namespace));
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
    Ok((inventory, Fleet::new(nodes.iter().filter(|_| complete))))
}

/// Where each object goes, settled before anything is written.
async fn locate(cluster: &Cluster, items: &[Item]) -> Result<Vec<Target>> {
    let (mut served, mut targets) = (HashMap::new(), Vec::new());
    for item in items {
        let own @ Workload { api_version, kind, .. } = Workload::of(&item.object);
        let name = item.object["metadata"]["name"].as_str().unwrap_or("");
        let in_url = [api_version, name, own.namespace().unwrap_or("x")];
        if kind.is_empty()
            || in_url.iter().any(|part| part.is_empty() || part.contains(['?', '#', '%', ' ']))
            || in_url[1..].concat().contains('/')
        {
            return Err(Problem::input(
                "server-side apply needs a valid apiVersion, kind and metadata.name",
            )
            .at(&item.place));
        }
        if !served.contains_key(api_version) {
            let listed = match api_version.contains('/') {
                true => cluster::call(cluster.client.list_api_group_resources(api_version)).await,
                false => cluster::call(cluster.client.list_core_api_resources(api_version)).await,
            };
            served.insert(
                api_version,
                match listed {
                    Err(ApiError { code: 404, .. }) => Vec::new(),
                    other => {
                        other
                            .map_err(|error| error.explain(format_args!("look up {api_version}")))?
                            .resources
                    }
                },
            );
        }
        let existing =
            served[api_version].iter().find(|own| own.kind == kind && !own.name.contains('/'));
        let existing = existing.map(|own| (own.name.as_str(), own.namespaced, false));
        let mut definitions = items
            .iter()
            .take_while(|own| FIRST[..2].iter().any(|kind| own.object["kind"] == *kind));
        let upcoming = definitions.find_map(|own| {
            let spec = &own.object["spec"];
            let defines =
                spec["group"] == kinds::group(api_version) && spec["names"]["kind"] == kind;
            Some((
                spec["names"]["plural"].as_str().filter(|_| defines)?,
                spec["scope"] == "Namespaced",
                true,
            ))
        });
        let (plural, namespaced, upcoming) = existing.or(upcoming).ok_or_else(|| {
            Problem::input(format!("the cluster has no kind {kind} in {api_version}"))
                .at(&item.place)
                .hint("check the apiVersion, or install its CRD first; nothing was written")
        })?;
        targets.push(Target {
            resource: resources::of(api_version, kind, plural),
            namespaced,
            upcoming,
        });
    }
    Ok(targets)
}

/// Applies one object and returns its line. `only_planned` holds the objects that a dry run did not create.
async fn send(
    cluster: &Cluster,
    args: &ApplyArgs,
    Item { place, mut object, edits, .. }: Item,
    Target { resource, namespaced, upcoming }: &Target,
    fallback: &str,
    only_planned: &mut BTreeSet<(String, String)>,
) -> Result<String> {
    let own = Workload::of(&object);
    let (name, namespace) =
        (own.name().to_owned(), namespaced.then(|| own.namespace().unwrap_or(fallback).to_owned()));
    // As `kubectl get -o yaml` prints them, which server-side apply refuses.
    object["metadata"].as_object_mut().map(|metadata| metadata.shift_remove("managedFields"));
    let needs = [
        ("Namespace", namespace.as_deref()),
        ("RuntimeClass", object["spec"]["runtimeClassName"].as_str()),
        ("PriorityClass", object["spec"]["priorityClassName"].as_str()),
        ("ServiceAccount", object["spec"]["serviceAccountName"].as_str()),
    ];
    let unborn = needs.iter().any(|(kind, name)| {
        name.is_some_and(|name| only_planned.contains(&((*kind).into(), name.into())))
    });

    let verb = if args.dry_run && (*upcoming || unborn) {
        "created (dry run; not checked, since what it needs does not exist yet)".to_owned()
    } else {
        let written = write(cluster, args, resource, namespace.as_deref(), &object).await;
        let verb = written.map_err(|error| match error.code {
            0 | 401 => error.explain("apply it").at(&place),
            409 => Problem::refusal(error.message)
                .at(&place)
                .hint("--force-conflicts takes the fields over"),
            _ => Problem::refusal(format!("the API server refused it: {error}"))
                .at(&place)
                .hint("correct it and apply again"),
        })?;
        format!("{verb}{}", if args.dry_run { " (dry run)" } else { "" })
    };
    if args.dry_run && verb.starts_with("created") {
        only_planned.insert((resource.kind.clone(), name.clone()));
    }
    let kind = format!("{}.{}", resource.kind.to_lowercase(), resource.group);
    let edits = if edits > 0 {
        format!(", with {}", crate::text::count(edits, "edit"))
    } else {
        String::new()
    };
    Ok(format!("{}/{name} {verb}{edits}", kind.trim_end_matches('.')))
}

async fn write(
    cluster: &Cluster,
    args: &ApplyArgs,
    resource: &ApiResource,
    namespace: Option<&str>,
    object: &Value,
) -> Result<&'static str, ApiError> {
    let name = Workload::of(object).name();
    let params = PatchParams {
        dry_run: args.dry_run,
        force: args.force_conflicts,
        ..PatchParams::apply(FIELD_MANAGER)
    };
    let (api, patch, started) =
        (cluster.api(resource, namespace), Patch::Apply(object), Instant::now());
    let before = cluster.get(resource, namespace, name).await?;
    let after = loop {
        match cluster::call(api.patch(name, &params, &patch)).await {
            // A new CRD takes a moment to be served, and a new namespace to get its default account.
            Err(ApiError { code, message })
                if started.elapsed() < ESTABLISH_TIMEOUT
                    && !args.dry_run
                    && ((code == 404 && !message.contains("namespaces"))
                        || (code == 403
                            && message.contains("serviceaccount \"default\" not found"))) =>
            {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            answer => break answer?.value,
        }
    };
    let essence = |mut own: Value| {
        own.as_object_mut().map(|own| own.shift_remove("status"));
        let metadata = own.get_mut("metadata").and_then(Value::as_object_mut);
        metadata.into_iter().for_each(|own| {
            own.retain(|key, _| key != "resourceVersion" && key != "managedFields")
        });
        own
    };
    Ok(match before {
        None => "created",
        Some(before) if essence(before.clone()) == essence(after) => "unchanged",
        Some(_) => "configured",
    })
}
