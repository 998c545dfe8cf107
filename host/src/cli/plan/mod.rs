//! `podloom plan`.

mod inputs;
mod objects;
mod policies;

use std::collections::BTreeSet;

use self::policies::PlannedPolicies;
use super::args::{PlanArgs, PlanFormat};
use super::console::{self, Problems};
use super::progress;
use crate::engine::assess::{Planner, RunningPods, play_all};
use crate::engine::rollout::RolloutPreview;
use crate::operator::ALWAYS_EXCLUDED;
use crate::plugin::{Catalog, PolicyKind};
use crate::policy;
use crate::report::plan::PlanReport;
use crate::support::error::{Problem, Result};

pub fn run(args: &PlanArgs, catalog: &Catalog) -> Result<(), Problems> {
    let given = policy::load_files(&args.policies, catalog)?;
    if !args.policies.is_empty() && given.of(PolicyKind::Pod).next().is_none() {
        return Err(Problem::input("`plan` takes a SchedulingPolicy")
            .hint("try a NodePolicy with `podloom explain`")
            .into());
    }
    console::warnings(&given.warnings());
    let mut objects = inputs::gather(args, &given)?;
    let mut policies = PlannedPolicies::new(&given, &args.undo, &objects.policies, catalog)?;
    for set in [&mut policies.installed, &mut policies.proposed] {
        *set = std::mem::take(set).with_lookups(&|lookup| objects.looked_up(lookup, &given));
    }
    let mut warnings = objects.settle(&policies.proposed);
    warnings.extend(policies.resume(&objects.policies));
    let index = objects.snapshot.node_index();
    if index.is_empty() {
        console::warnings(&warnings);
        let problem = Problem::input(
            "there is no node to check against, so whether anything fits is unknown",
        );
        return Err(problem
            .hint("give Nodes with --context; one Node can stand for a pool that scales from zero")
            .into());
    } else if let Some(key) =
        args.pool_label.as_ref().filter(|key| !index.labels.contains_key(*key))
    {
        let near = index.near_key(key).map(|near| format!(" (did you mean {near}?)"));
        warnings.push(format!(
            "no node has the label {key} of --pool-label{}",
            near.unwrap_or_default()
        ));
    }
    objects
        .excluded
        .extend(args.exclude_namespace.iter().cloned().chain(ALWAYS_EXCLUDED.map(str::to_owned)));
    let excluded = Vec::from_iter(objects.excluded.iter().cloned());
    let planner = Planner {
        snapshot: &objects.snapshot,
        running: &RunningPods::new(&objects.snapshot.usage.pods, objects.snapshot.node_index()),
        installed: &policies.installed,
        proposed: &policies.proposed,
        given: &policies.given,
        excluded: &excluded,
        referrers: &objects.referrers,
    };
    let paced = planner.due().map(|(id, policy)| (id, &policies.statuses[&policy.name]));
    let preview = RolloutPreview::new(&policies.proposed, paced);
    let bar = progress::documents(objects.workloads.len());
    let plan =
        play_all(&planner, &objects.workloads, preview, args.pool_label.as_deref(), |done| {
            bar.inc(done as u64)
        })?;
    drop(bar);
    let in_use = objects.workloads.iter().map(|stored| stored.key.namespace());
    let namespaces: BTreeSet<_> =
        in_use.chain(objects.snapshot.namespaces.keys().map(String::as_str)).collect();
    warnings.extend(policies.mismatches(&plan, &Vec::from_iter(namespaces)));
    console::warnings(&warnings);

    let report = PlanReport::new(plan, &objects.snapshot, policies.given, excluded, warnings);
    drop(objects);
    match args.output {
        PlanFormat::Text => console::data(report.to_text()),
        PlanFormat::Json => console::json(&report),
        PlanFormat::Markdown => console::data(report.to_markdown()),
        PlanFormat::Html => console::data(report.to_html()),
    }?;
    report.summary.finding().map_or(Ok(()), |finding| Err(Problem::refusal(finding).into()))
}
