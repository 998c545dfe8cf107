//! `podloom status`.

use std::time::{Duration, Instant};

use super::args::{Report, StatusArgs};
use super::{console, installed, live, progress};
use crate::cluster::lease::{self, Leadership};
use crate::cluster::{ApiError, Cluster};
use crate::plugin::PolicyKind;
use crate::policy::status::Reason;
use crate::report::status::{OperatorState, PolicyReport, StatusReport};
use crate::support::error::{ErrorKind, Problem, Result};

const POLL: Duration = Duration::from_millis(500);
/// A watch outlasts a restart of the API server or of the operator.
const OUTAGE: Duration = Duration::from_secs(120);
const LEASE: &str = "podloom";

async fn read(cluster: &Cluster, name: Option<&str>) -> Result<StatusReport> {
    // First, since it may take a while.
    let leadership = lease::leadership(cluster, LEASE).await;
    let mut found = installed::read(cluster, &PolicyKind::ALL, name).await?;
    let mut unknown = |why: &str| {
        found.not_seen.push(format!("whether the operator is running, {why}"));
        OperatorState::Unknown
    };
    let operator = match leadership {
        Ok(Leadership::Held) => OperatorState::Running,
        Ok(Leadership::Lapsed(last_seen)) => OperatorState::Down { last_seen },
        Ok(Leadership::Absent) => unknown(&format!("since no Lease is named {LEASE}")),
        Err(ApiError { code: 403, .. }) => unknown("for lack of the permission to list leases"),
        Err(error) => return Err(error.explain("list leases")),
    };
    let policies =
        found.documents.iter().map(|(kind, document)| PolicyReport::new(*kind, document));
    Ok(StatusReport { operator, policies: policies.collect(), not_seen: found.not_seen })
}

/// Whether there is nothing more to wait for. It is an error if the rollout cannot go on as it is.
fn has_ended(policy: &PolicyReport) -> Result<bool> {
    let stop = |what: &str| {
        Problem::refusal(format!("policy `{}` {what}: {}", policy.name, policy.message))
    };
    match policy.state {
        Reason::WorkloadsFailed => Err(stop("has workloads that failed")),
        Reason::RolloutHalted => Err(stop("has halted")
            .hint("`podloom why KIND/NAME -n NAMESPACE` shows more of that workload")),
        Reason::Invalid | Reason::PluginFailed | Reason::GrantsWidened | Reason::LookupFailed => {
            Err(stop("is not ready"))
        }
        state => Ok(matches!(state, Reason::Complete | Reason::NotPaced | Reason::Loaded)
            && !policy.is_being_deleted),
    }
}

async fn watch(cluster: &Cluster, args: &StatusArgs, mut report: StatusReport) -> Result<()> {
    let (started, mut answered) = (Instant::now(), Instant::now());
    let mut was_up = started;
    let (bar, mut shown) = (progress::rollout(), Vec::new());
    loop {
        let ended = report.policies.iter().map(has_ended).collect::<Result<Vec<_>>>();
        let outage = report.operator.outage();
        let headlines = report.policies.iter().map(PolicyReport::headline);
        let lines: Vec<_> = outage.clone().into_iter().chain(headlines).collect();
        let (done, all) = report
            .policies
            .iter()
            .map(PolicyReport::progress)
            .fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
        bar.set_length(all as u64);
        bar.set_position(done as u64);
        for line in lines.iter().filter(|line| !shown.contains(*line)) {
            bar.suspend(|| console::data(format!("{line}\n")))?;
        }
        shown = lines;
        if outage.is_none() {
            was_up = Instant::now();
        }
        if outage.is_none() && ended?.into_iter().all(|has_ended| has_ended) {
            return Ok(());
        } else if was_up.elapsed() > OUTAGE {
            return Err(Problem::refusal("the operator is down")
                .hint("look at the Pods and the logs of podloom's Deployment"));
        } else if args.timeout.is_some_and(|timeout| started.elapsed() >= timeout) {
            return Err(Problem::refusal("the rollout has not ended within --timeout")
                .hint("`podloom status` shows what it waits for"));
        }
        tokio::time::sleep(POLL).await;
        match read(cluster, args.policy.as_deref()).await {
            Ok(next) => (report, answered) = (next, Instant::now()),
            Err(problem)
                if problem.kind == ErrorKind::Unavailable && answered.elapsed() < OUTAGE => {}
            Err(problem) if problem.kind == ErrorKind::NotFound => {
                drop(bar);
                return console::data(format!(
                    "{}: deleted\n",
                    args.policy.as_deref().unwrap_or("all policies")
                ));
            }
            Err(problem) => return Err(problem),
        }
    }
}

pub fn run(args: &StatusArgs) -> Result<()> {
    live::runtime()?.block_on(async {
        let cluster = Cluster::connect(&args.connection).await?;
        let report = read(&cluster, args.policy.as_deref()).await?;
        match args.output {
            _ if args.watch && !report.policies.is_empty() => {
                console::warnings(
                    &report
                        .not_seen
                        .iter()
                        .map(|what| format!("not seen: {what}"))
                        .collect::<Vec<_>>(),
                );
                watch(&cluster, args, report).await
            }
            Report::Text => console::data(report.to_text()),
            Report::Json => console::json(&report),
        }
    })
}
