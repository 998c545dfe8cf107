//! `podloom why`.

mod pods;
mod source;
mod target;

use std::sync::Arc;

use kube::api::ListParams;
use serde_json::Value;

use self::source::{ObjectReader, ObjectSource};
use self::target::WhyTarget;
use super::args::{Report, WhyArgs};
use super::console::{self, Problems};
use super::live;
use crate::cluster::{Cluster, SnapshotPart, resources};
use crate::engine::assess::RunningWorkload;
use crate::engine::inquiry::{self, Lineage};
use crate::model::read;
use crate::plugin::{Catalog, PolicyKind};
use crate::policy::lookups::visible;
use crate::policy::spec::MutatorSpec;
use crate::policy::status::{PolicyStatus, pinned_reference};
use crate::policy::{self, PolicySet};
use crate::report::why::{TemplateOrigins, WhyReport};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::selector::LabelSet;
use crate::support::error::{Problem, Result};
use crate::workload::health::Health;
use crate::workload::ownership::stated_owners;
use crate::workload::{ObjectView, kinds, running_pod};

async fn about_node(
    reader: &mut ObjectReader,
    node: &Value,
    catalog: &Catalog,
    report: &mut WhyReport,
) -> Result<()> {
    let mut loaded = Vec::new();
    for document in
        reader.list(&resources::policies(PolicyKind::Node), None, ListParams::default()).await?
    {
        let (name, status) = (ObjectView::of(&document).name(), PolicyStatus::of(&document));
        let gated = status.gated_nodes.iter().filter(|gated| gated.name == report.name);
        report.waiting_for.extend(
            gated
                .flat_map(|gated| &gated.waiting_for)
                .map(|what| format!("{what}, under policy `{name}`")),
        );
        let mut resolve = |mutator: &MutatorSpec| {
            Some(catalog.load(&pinned_reference(&status.plugins, &mutator.plugin)))
        };
        // Pulling a plugin takes a runtime of its own, which cannot start on this one's thread.
        let (policy, errors) = std::thread::scope(|scope| {
            scope.spawn(|| policy::load(&document, &mut resolve)).join()
        })
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        if let Some(error) = errors.into_iter().next() {
            reader.note(format!("what NodePolicy `{name}` does: {}", error.into_problem()));
        }
        loaded.extend(policy.map(Arc::new));
    }
    let (policies, mut snapshot) = (PolicySet::new(loaded), ClusterSnapshot::default());
    match &reader.source {
        ObjectSource::Files(objects) => snapshot.looked_up.extend(
            objects
                .iter()
                .filter(|object| {
                    policies.lookups().any(|lookup| lookup.has_kind_of(ObjectView::of(object)))
                })
                .map(|object| visible(object.clone()).into()),
        ),
        ObjectSource::Live(cluster) => {
            if let Err(problem) = cluster.read_lookups(&policies, &mut snapshot).await {
                reader.note(format!("what the NodePolicies look up: {}", problem.message));
            }
        }
    }
    report.templates.push(TemplateOrigins {
        path: String::new(),
        fields: inquiry::of_node(node, &snapshot.answer_lookups(policies)),
    });
    Ok(())
}

/// Adds the workload's fields and health to the report, and returns its Pods.
async fn about_workload(
    reader: &mut ObjectReader,
    view: ObjectView<'_>,
    snapshot: &ClusterSnapshot,
    catalog: &Catalog,
    report: &mut WhyReport,
) -> Result<Vec<Value>> {
    let mut declaring = Vec::new();
    if kinds::known(view.api_version, view.kind).is_none() {
        declaring =
            reader.list(&resources::policies(PolicyKind::Pod), None, ListParams::default()).await?;
    }
    let policies = PolicySet::new(
        declaring
            .iter()
            .flat_map(|document| policy::outline(document, &mut Vec::new()))
            .map(Arc::new),
    );
    let templates = view.templates(policies.kinds(), &snapshot.context(view, "default"));
    let templates = templates
        .map_err(|error| Problem::input(error.to_string()).at(view))?
        .ok_or_else(|| {
            Problem::input(format!("podloom knows of no pod template in a {}", view.kind))
                .hint("ask about one of its Pods, as pod/NAME")
        })?;
    for template in &templates {
        let fields = Lineage::of_template(view.object, &template.path).origins(&snapshot.facts);
        report.templates.push(TemplateOrigins { path: template.path.to_string(), fields });
    }
    if let (true, Health::Rolling(why) | Health::Failed(why)) = (
        kinds::built_in(view.api_version, view.kind).is_some() && view.object["status"].is_object(),
        Health::of(view.object),
    ) {
        report.health = Some(why);
    }
    let workload = RunningWorkload { view, rollout: None, referrers: &[] };
    let selectors: Vec<_> = templates
        .iter()
        .map(|template| workload.owner(template).selector)
        .filter(|selector| !selector.0.is_empty())
        .collect();
    let is_own = |pod: &Value| {
        let (owners, labels) = (
            stated_owners(pod),
            LabelSet::new(&read::at(pod, &["metadata", "labels"]).unwrap_or_default()),
        );
        let is_of_job = |kind: &str, name: &str| {
            (view.kind, kind) == ("CronJob", "Job")
                && name.rsplit_once('-').is_some_and(|(start, _)| start == view.name())
        };
        match kinds::built_in(view.api_version, view.kind) {
            Some(_) => owners.iter().any(|owner| {
                (&*owner.kind, &*owner.name) == (view.kind, view.name())
                    || is_of_job(&owner.kind, &owner.name)
            }),
            None => {
                owners.iter().any(|owner| (&*owner.kind, &*owner.name) == (view.kind, view.name()))
                    || selectors.iter().any(|selector| selector.matches(&labels))
            }
        }
    };
    let mut pods = reader
        .list(
            &resources::pods(),
            Some(view.namespace().unwrap_or("default")),
            ListParams::default(),
        )
        .await?;
    pods.retain(is_own);
    // A Job makes no next Pod once it is done, and a CronJob's running one may be older than its template.
    let shows_it = |pod: &Value| {
        running_pod::is_live(pod) && (view.kind != "CronJob" || pod["spec"]["nodeName"].is_null())
    };
    if view.kind != "Job" && !pods.iter().any(shows_it) {
        report.next_pods = pods::next(reader, view, &templates, snapshot, catalog).await?;
    }
    Ok(pods)
}

async fn inquire(
    args: &WhyArgs,
    target: &WhyTarget,
    source: Option<ObjectSource>,
    catalog: &Catalog,
) -> Result<WhyReport> {
    let source = match source {
        Some(files) => files,
        None => ObjectSource::Live(Cluster::connect(&args.connection).await?),
    };
    let mut reader = ObjectReader { source, not_seen: Vec::new() };
    let object = reader.find(target, args.namespace.as_deref()).await?;
    let view = ObjectView::of(&object);
    let mut report = WhyReport {
        kind: view.kind.to_owned(),
        namespace: view.namespace().map(str::to_owned),
        name: view.name().to_owned(),
        ..WhyReport::default()
    };
    if (view.api_version, view.kind) == ("v1", "Node") {
        about_node(&mut reader, &object, catalog, &mut report).await?;
    } else {
        let mut snapshot = ClusterSnapshot::default();
        reader
            .add_parts(
                &[SnapshotPart::RuntimeClasses, SnapshotPart::PriorityClasses],
                &mut snapshot,
            )
            .await?;
        let pods = if view.is_pod() {
            let lineage = Lineage::of_pod(&object, &pods::owners(&mut reader, &object).await?);
            report.templates.push(TemplateOrigins {
                path: String::new(),
                fields: lineage.origins(&snapshot.facts),
            });
            vec![object.clone()]
        } else {
            about_workload(&mut reader, view, &snapshot, catalog, &mut report).await?
        };
        report.pods = pods::stuck(&mut reader, &pods, &snapshot, catalog).await?;
    }
    Ok(WhyReport { not_seen: reader.not_seen, ..report })
}

pub fn run(args: &WhyArgs, catalog: &Catalog) -> Result<(), Problems> {
    let target = WhyTarget::parse(args)?;
    let files =
        (!args.context.is_empty()).then(|| ObjectSource::files(&args.context)).transpose()?;
    let report = live::runtime()?.block_on(inquire(args, &target, files, catalog))?;
    Ok(match args.output {
        Report::Text => console::data(report.to_text()),
        Report::Json => console::json(&report),
    }?)
}
