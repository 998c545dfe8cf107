//! What a survey says, which is its JSON output, and the words that its renderings share.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::engine::inquiry::survey::{
    Check, ChecksNotRun, Severity, Survey, SurveyFinding, Whereabouts,
};
use crate::engine::simulation::PoolLoad;
use crate::policy::API_VERSION;
use crate::report::load::PoolUse;
use crate::snapshot::ClusterSnapshot;
use crate::support::text::count;
use crate::workload::WorkloadKey;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SurveyReport {
    api_version: &'static str,
    kind: &'static str,
    pub summary: SurveySummary,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub not_run: Vec<ChecksNotRun>,
    /// What may not be listed, and has made a check less sure.
    pub not_seen: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(serialize_with = "findings")]
    pub findings: Vec<SurveyFinding>,
    pub pools: Vec<NamedLoad>,
    pub zones: Vec<NamedLoad>,
    #[serde(serialize_with = "workloads")]
    pub workloads: Vec<Whereabouts>,
}

#[derive(Serialize)]
pub struct SurveySummary {
    pub nodes: usize,
    pub pods: usize,
    pub workloads: usize,
    pub errors: usize,
    pub warnings: usize,
    pub silenced: usize,
    /// The findings that `-o policy` has an edit for.
    pub mendable: usize,
}

#[derive(Serialize)]
pub struct NamedLoad {
    pub name: String,
    #[serde(flatten)]
    pub load: PoolUse,
}

/// The findings that have one cause.
pub struct SharedCause<'a> {
    pub check: Check,
    pub cause: &'a str,
    pub next_step: &'a str,
    pub findings: Vec<&'a SurveyFinding>,
}

#[derive(Serialize)]
struct Named<'a, T> {
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    #[serde(flatten)]
    rest: T,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FindingFields<'a> {
    check: Check,
    severity: Severity,
    message: &'a str,
    cause: &'a str,
    next_step: &'a str,
}

fn named<T>(key: &WorkloadKey, rest: T) -> Named<'_, T> {
    Named { kind: key.kind(), namespace: key.namespace(), name: key.name(), rest }
}

fn findings<S: Serializer>(all: &[SurveyFinding], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(all.iter().map(
        |SurveyFinding { check, workload, cause, message, next_step, .. }| {
            named(
                workload,
                FindingFields {
                    check: *check,
                    severity: check.severity(),
                    message,
                    cause,
                    next_step,
                },
            )
        },
    ))
}

fn workloads<S: Serializer>(all: &[Whereabouts], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(all.iter().map(|one| named(&one.workload, one)))
}

pub(super) fn name(key: &WorkloadKey) -> String {
    format!("{} {}/{}", key.kind(), key.namespace(), key.name())
}

impl SurveyReport {
    pub fn new(
        survey: Survey,
        snapshot: &ClusterSnapshot,
        namespace: Option<String>,
        warnings: Vec<String>,
    ) -> Self {
        let errors = survey
            .findings
            .iter()
            .filter(|found| found.check.severity() == Severity::Error)
            .count();
        let loads = |all: Vec<PoolLoad>| {
            all.into_iter()
                .map(|one| NamedLoad { load: PoolUse::of(&one), name: one.name })
                .collect()
        };
        let usage = &snapshot.usage;
        let of_others = usage.lacks_other_pods.then_some("other namespaces' pods");
        Self {
            api_version: API_VERSION,
            kind: "Survey",
            summary: SurveySummary {
                nodes: snapshot.node_index().len() - snapshot.node_index().declared.len(),
                pods: survey.workloads.iter().map(|one| one.running + one.pending).sum(),
                workloads: survey.workloads.len(),
                errors,
                warnings: survey.findings.len() - errors,
                silenced: survey.silenced,
                mendable: survey.findings.iter().filter(|found| found.mend.is_some()).count(),
            },
            namespace,
            not_run: survey.not_run,
            not_seen: of_others
                .into_iter()
                .chain(usage.forbidden.iter().copied())
                .map(str::to_owned)
                .collect(),
            warnings,
            findings: survey.findings,
            pools: loads(survey.pools),
            zones: loads(survey.zones),
            workloads: survey.workloads,
        }
    }

    /// By check, and then the most common first.
    pub(super) fn by_cause(&self) -> Vec<SharedCause<'_>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for found in &self.findings {
            all.entry((found.check, &*found.cause, &*found.next_step)).or_default().push(found);
        }
        let entry = |((check, cause, next_step), findings)| SharedCause {
            check,
            cause,
            next_step,
            findings,
        };
        let mut all: Vec<_> = all.into_iter().map(entry).collect();
        all.sort_by_key(|entry| (entry.check, Reverse(entry.findings.len())));
        all
    }

    /// Such as "2 errors and 1 warning".
    pub(super) fn verdict(&self) -> String {
        match (self.summary.errors, self.summary.warnings) {
            (0, 0) => "no findings".to_owned(),
            (errors, warnings) => {
                format!("{} and {}", count(errors, "error"), count(warnings, "warning"))
            }
        }
    }

    /// What fails a run that allows no finding of this severity.
    pub fn failure(&self, severity: Severity) -> Option<String> {
        let is_met = self.findings.iter().any(|found| found.check.severity() <= severity);
        is_met.then(|| format!("the survey found {}", self.verdict()))
    }

    pub(super) fn headline(&self) -> String {
        let SurveySummary { nodes, pods, workloads, silenced, .. } = self.summary;
        let silenced =
            if silenced == 0 { String::new() } else { format!(", with {silenced} more silenced") };
        let (workloads, pods) = (count(workloads, "workload"), count(pods, "pod"));
        let nodes =
            if nodes == 0 { String::new() } else { format!(" on {}", count(nodes, "node")) };
        format!("Surveyed {workloads} with {pods}{nodes}: {}{silenced}.", self.verdict())
    }

    /// What the survey could not do, and what comes next.
    pub(super) fn notes(&self) -> Vec<String> {
        let not_run = self.not_run.iter().map(|ChecksNotRun { checks, reason }| {
            format!(
                "Not run, since {reason}: {}.",
                checks.iter().map(|check| check.name()).collect::<Vec<_>>().join(", ")
            )
        });
        let not_seen = (!self.not_seen.is_empty())
            .then(|| format!("Not seen, for lack of permission: {}.", self.not_seen.join(", ")));
        let mends = (self.summary.mendable > 0 && self.summary.nodes > 0).then(|| {
            format!(
                "`podloom survey -o policy` prints policies for {}.",
                count(self.summary.mendable, "finding")
            )
        });
        not_run.chain(not_seen).chain(mends).collect()
    }
}
