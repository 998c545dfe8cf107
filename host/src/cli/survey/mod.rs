//! `podloom survey`.

mod mends;

use super::args::{SurveyArgs, SurveyFormat};
use super::console::{self, Problems};
use super::images::with_images;
use super::plan::{PlanSetup, PlanSubject};
use super::progress;
use crate::engine::assess::Planner;
use crate::engine::inquiry::survey::Surveyor;
use crate::plugin::Catalog;
use crate::policy::{Policy, PolicySet};
use crate::report::survey::SurveyReport;
use crate::support::error::{Problem, Result};

pub fn run(args: &SurveyArgs, catalog: &Catalog) -> Result<(), Problems> {
    let subject = PlanSubject { given: &PolicySet::default(), undone: &[], is_about_pods: true };
    let mut setup = PlanSetup::read(&args.source, subject, &[], catalog)?;
    let mut warnings = std::mem::take(&mut setup.warnings);
    let planner = setup.planner();
    let enforced =
        planner.installed.all().iter().map(|policy| Policy::clone(policy).enforced().into());
    let enforced = PolicySet::new(enforced).reading_as(planner.installed);
    let names: Vec<_> = enforced.all().iter().map(|policy| policy.name.clone()).collect();
    let covers = |namespace: &str| {
        args.source.namespace.as_deref().is_none_or(|only| only == namespace)
            && !args.exclude_namespace.iter().any(|name| name == namespace)
    };
    let surveyor = Surveyor {
        planner: &planner,
        enforcing: &Planner { proposed: &enforced, given: &names, ..planner },
        workloads: &setup.objects.workloads,
        pool_label: args.source.pool_label.as_deref(),
        covers: &covers,
    };
    let mut survey = with_images(catalog, planner.snapshot, || {
        let bar = progress::documents(setup.objects.workloads.len());
        surveyor.run(|done| bar.inc(done as u64))
    })?;
    warnings.append(&mut survey.warnings);
    console::warnings(&warnings);
    let report =
        SurveyReport::new(survey, planner.snapshot, args.source.namespace.clone(), warnings);
    let policies =
        (args.output == SurveyFormat::Policy).then(|| mends::policies(&report, &setup, catalog));
    drop(setup);
    match args.output {
        SurveyFormat::Text => console::data(report.to_text()),
        SurveyFormat::Json => console::json(&report),
        SurveyFormat::Markdown => console::data(report.to_markdown()),
        SurveyFormat::Html => console::data(report.to_html()),
        SurveyFormat::Sarif => console::json(&report.to_sarif()),
        SurveyFormat::Policy => console::data(policies.transpose()?.unwrap_or_default()),
    }?;
    let failure = args.fail_on.and_then(|severity| report.failure(severity));
    failure.map_or(Ok(()), |found| Err(Problem::refusal(found).into()))
}
