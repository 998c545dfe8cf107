//! The policies that mend a survey's findings. Each is planned before it is printed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::cli::console;
use crate::cli::images::with_images;
use crate::cli::plan::PlanSetup;
use crate::engine::assess::{PlanOptions, Planner, play_all};
use crate::engine::inquiry::survey::{Mend, SurveyFinding};
use crate::engine::rollout::RolloutPreview;
use crate::manifest::to_yaml;
use crate::model::names;
use crate::plugin::{Catalog, PolicyKind};
use crate::policy::spec::MutatorSpec;
use crate::policy::{self, API_VERSION, PolicySet};
use crate::report::survey::SurveyReport;
use crate::snapshot::node_pools::{HOSTNAME, ZONE};
use crate::support::crypto::sha256;
use crate::support::error::{Problem, Result};
use crate::support::text::count;
use crate::workload::WorkloadKey;

const HEADING: &str = "\
# These policies are in Audit mode, so they change nothing. `podloom plan -p FILE` shows what they would do.
# To mend the workloads, take out `mode`. They then restart one at a time.
";

/// One policy: one edit, for the workloads of one namespace.
struct MendingPolicy<'a> {
    mend: &'a Mend,
    findings: Vec<&'a SurveyFinding>,
}

impl MendingPolicy<'_> {
    fn document(&self) -> Value {
        let (namespace, mutator) = (self.findings[0].workload.namespace(), self.mend.mutator());
        let names: BTreeSet<_> = self.findings.iter().map(|found| found.workload.name()).collect();
        let kinds: BTreeSet<_> = self.findings.iter().map(|found| found.workload.kind()).collect();
        // One namespace may need several of a kind, and a later survey must not give one's name to another.
        let variant = match self.mend {
            Mend::Requests | Mend::Spread(HOSTNAME | ZONE) => String::new(),
            _ => format!("-{}", &sha256(mutator.to_string().as_bytes())[..4]),
        };
        json!({
            "apiVersion": API_VERSION,
            "kind": PolicyKind::Pod.name(),
            "metadata": {"name": format!("{namespace}-{}{variant}", self.mend.name())},
            "spec": {
                "mode": "Audit",
                "match": {"namespaces": [namespace], "kinds": kinds, "names": names},
                "mutators": [mutator],
                "rollout": {"existing": "Paced"},
            },
        })
    }

    fn to_text(&self) -> String {
        let check = self.findings[0].check;
        let workloads = count(self.findings.len(), "workload");
        format!(
            "# {} in {workloads}. {}\n{}",
            check.name(),
            self.mend.advice(),
            to_yaml(&self.document())
        )
    }
}

/// The namespace and the name of each workload that would fail a plan of these policies.
fn failing(
    policies: &[&MendingPolicy],
    setup: &PlanSetup,
    catalog: &Catalog,
) -> Result<BTreeSet<(String, String)>> {
    let mut loaded = Vec::new();
    for document in policies.iter().map(|policy| policy.document()) {
        let (policy, errors) = policy::load(&document, &mut |mutator: &MutatorSpec| {
            Some(catalog.load(&mutator.plugin))
        });
        if let Some(error) = errors.into_iter().next() {
            return Err(error.into_problem().at("a policy for the findings"));
        }
        loaded.extend(policy.map(|policy| Arc::new(policy.enforced())));
    }
    let (planner, given) =
        (setup.planner(), Vec::from_iter(loaded.iter().map(|policy| policy.name.clone())));
    let kept = planner.installed.all().iter().filter(|policy| !given.contains(&policy.name));
    let proposed = PolicySet::new(kept.cloned().chain(loaded)).reading_as(planner.installed);
    let (planner, unstarted) =
        (Planner { proposed: &proposed, given: &given, ..planner }, Default::default());
    let plan = with_images(catalog, planner.snapshot, || {
        let preview = RolloutPreview::new(&proposed, planner.due().map(|(id, _)| (id, &unstarted)));
        play_all(&planner, &setup.objects.workloads, preview, PlanOptions::default(), |_| {})
    })?;
    let bad = plan.workloads.into_iter().flatten().filter(|row| row.assessment.verdict.is_bad());
    Ok(bad.map(|row| (row.namespace, row.name)).collect())
}

/// As YAML.
pub fn policies(report: &SurveyReport, setup: &PlanSetup, catalog: &Catalog) -> Result<String> {
    if setup.objects.snapshot.node_index().is_empty() {
        return Err(Problem::input("there is no node to plan the policies against")
            .hint("give Nodes with --context"));
    }
    let mut by_edit = BTreeMap::<_, Vec<_>>::new();
    // A policy reads `*` in a name as a wildcard.
    let is_named = |found: &&SurveyFinding| {
        [found.workload.namespace(), found.workload.name()]
            .iter()
            .all(|name| names::dns_subdomain(name).is_ok())
    };
    for found in report.findings.iter().filter(is_named) {
        found.mend.iter().for_each(|mend| {
            by_edit.entry((mend, found.workload.namespace())).or_default().push(found)
        });
    }
    let mut all: Vec<_> =
        by_edit.into_iter().map(|((mend, _), findings)| MendingPolicy { mend, findings }).collect();
    let mut left_out = BTreeSet::new();
    loop {
        // People apply them all, or pick some.
        let mut choices: Vec<Vec<_>> = all
            .chunk_by(|a, b| a.mend.name() == b.mend.name())
            .map(|alike| alike.iter().collect())
            .collect();
        choices.extend((choices.len() > 1).then(|| all.iter().collect()));
        let mut bad = BTreeSet::new();
        for choice in &choices {
            bad.extend(failing(choice, setup, catalog)?);
        }
        let before = left_out.len();
        for policy in &mut all {
            let is_bad = |found: &mut &SurveyFinding| {
                bad.contains(&(
                    found.workload.namespace().to_owned(),
                    found.workload.name().to_owned(),
                ))
            };
            left_out.extend(policy.findings.extract_if(.., is_bad).map(|found| &found.workload));
        }
        all.retain(|policy| !policy.findings.is_empty());
        if left_out.len() == before {
            break;
        }
    }
    let warning = |key: &&WorkloadKey| {
        format!(
            "{} {}/{} is left out, since its rollout would not pass `podloom plan`",
            key.kind(),
            key.namespace(),
            key.name()
        )
    };
    console::warnings(&Vec::from_iter(left_out.iter().map(warning)));
    if all.is_empty() {
        console::remark("no finding can be mended by a bundled plugin");
        return Ok(String::new());
    }
    Ok(format!(
        "{HEADING}---\n{}",
        all.iter().map(MendingPolicy::to_text).collect::<Vec<_>>().join("---\n")
    ))
}
