//! `podloom plan`.

mod inputs;
mod objects;
mod policies;
mod setup;

use std::collections::BTreeSet;

pub use self::setup::{PlanSetup, PlanSubject};
use super::args::{PlanArgs, PlanFormat};
use super::console::{self, Problems};
use super::images::with_images;
use super::progress;
use crate::engine::assess::{PlanOptions, play_all};
use crate::engine::rollout::RolloutPreview;
use crate::plugin::{Catalog, PolicyKind};
use crate::policy;
use crate::report::plan::PlanReport;
use crate::snapshot::node_change::{NodeAction, NodeChange};
use crate::support::error::{Problem, Result};

fn node_change(args: &PlanArgs) -> Option<NodeChange> {
    let edit = NodeAction::Edit { taints: args.taint.clone(), labels: args.label.clone() };
    let all =
        [(&args.drain, NodeAction::Drain), (&args.lose, NodeAction::Lose), (&args.nodes, edit)];
    all.into_iter()
        .find_map(|(selector, action)| Some(NodeChange { selector: selector.clone()?, action }))
}

pub fn run(args: &PlanArgs, catalog: &Catalog) -> Result<(), Problems> {
    let given = policy::load_files(&args.policies, catalog)?;
    if !args.policies.is_empty() && given.of(PolicyKind::Pod).next().is_none() {
        return Err(Problem::input("`plan` takes a SchedulingPolicy")
            .hint("try a NodePolicy with `podloom explain`")
            .into());
    }
    console::warnings(&given.warnings());
    let change = node_change(args);
    let subject =
        PlanSubject { given: &given, undone: &args.undo, is_about_pods: change.is_some() };
    let mut setup = PlanSetup::read(&args.source, subject, &args.exclude_namespace, catalog)?;
    let mut warnings = std::mem::take(&mut setup.warnings);
    let PlanSetup { objects, policies, .. } = &setup;
    let (snapshot, may_not_list) =
        (&objects.snapshot, objects.snapshot.usage.forbidden.contains(&"nodes"));
    let no_nodes = match snapshot.node_index().is_empty() {
        true if may_not_list && change.is_none() => None,
        true if may_not_list => {
            Some("you may not list nodes, so it is unknown which ones those are")
        }
        true => Some("there is no node to check against, so whether anything fits is unknown"),
        false => None,
    };
    if let Some(message) = no_nodes {
        console::warnings(&warnings);
        let hint = "give Nodes with --context; one Node can stand for a pool that scales from zero";
        return Err(Problem::input(message).hint(hint).into());
    }
    if let Some(change) = &change {
        change.check(snapshot.node_index())?;
        warnings.extend(snapshot.usage.lacks_pods().then(|| {
            "no Pods are known, so each workload was taken to run wherever it fits, and which pods move or stall is a guess".to_owned()
        }));
    }
    let planner = setup.planner();
    let options = PlanOptions {
        pool_label: args.source.pool_label.as_deref(),
        nodes: change.as_ref(),
        namespace: args.source.namespace.as_deref(),
    };
    let plan = with_images(catalog, snapshot, || {
        let paced = planner.due().map(|(id, policy)| (id, &policies.statuses[&policy.name]));
        let preview = RolloutPreview::new(&policies.proposed, paced);
        let bar = progress::documents(objects.workloads.len());
        play_all(&planner, &objects.workloads, preview, options, |done| bar.inc(done as u64))
    })?;
    let namespaces: BTreeSet<_> = objects.namespaces().collect();
    warnings.extend(policies.mismatches(&plan, &Vec::from_iter(namespaces)));
    console::warnings(&warnings);

    let mut report =
        PlanReport::new(plan, snapshot, policies.given.clone(), setup.excluded.clone(), warnings);
    report.namespace = args.source.namespace.clone();
    drop(setup);
    match args.output {
        PlanFormat::Text => console::data(report.to_text()),
        PlanFormat::Json => console::json(&report),
        PlanFormat::Markdown => console::data(report.to_markdown()),
        PlanFormat::Html => console::data(report.to_html()),
    }?;
    report.summary.finding().map_or(Ok(()), |finding| Err(Problem::refusal(finding).into()))
}
