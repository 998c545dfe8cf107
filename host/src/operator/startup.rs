//! What a replica waits for before it is first ready. Until then a rolling update keeps the old replicas, and
//! the Service sends it nothing.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::installation::Installation;
use super::policies::{LoadedPolicies, PolicyDocuments};
use super::probes::{POLICIES_PENDING, Probes};
use crate::cluster::{ApiError, resources};
use crate::plugin::PolicyKind;
use crate::policy::crd;
use crate::policy::status::ConditionType;
use crate::support::error::{Problem, Result};
use crate::workload::ObjectView;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const VERSION_LABEL: &str = "app.kubernetes.io/version";
const UPGRADE_CHART: &str = "upgrade the Helm release with this version's chart";
const CLUSTER_POLL: Duration = Duration::from_secs(2);
const MEMORY_POLL: Duration = Duration::from_millis(50);

/// A chart changes only with the first two numbers.
fn release(version: &str) -> Option<(u64, u64)> {
    let mut numbers = version.trim_start_matches('v').split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

async fn check_chart(Installation { cluster, name, .. }: &Installation) -> Result<()> {
    let found = cluster.get(&resources::mutating_webhooks(), None, name).await;
    let what = format!("read the MutatingWebhookConfiguration {name}");
    let found = found.map_err(|error| error.explain(what))?.unwrap_or_default();
    // A configuration that no chart made has no version.
    match found["metadata"]["labels"][VERSION_LABEL].as_str() {
        Some(chart) if release(chart).is_some_and(|chart| Some(chart) < release(VERSION)) => {
            let message = format!("the chart is that of podloom {chart}, and this is {VERSION}");
            Err(Problem::input(message).hint(UPGRADE_CHART))
        }
        _ => Ok(()),
    }
}

async fn check_definition(installation: &Installation, kind: PolicyKind) -> Result<()> {
    let wanted = crd::definition(kind);
    let name = ObjectView::of(&wanted).name();
    let explain = |error: ApiError| {
        let is_forbidden = error.code == 403;
        let problem = error.explain(format_args!("read the CRD {name}"));
        if is_forbidden { problem.hint(UPGRADE_CHART) } else { problem }
    };
    let found = installation.cluster.get(&resources::definitions(), None, name).await;
    let message = match found.map_err(explain)?.map(|found| crd::first_lacking(&wanted, &found)) {
        None => format!("the CRD {name} is not installed"),
        Some(Some(field)) => {
            format!("the CRD {name} is older than podloom {VERSION}: it lacks {field}")
        }
        Some(None) => return Ok(()),
    };
    Err(Problem::input(message).hint("run `podloom crd | kubectl apply -f -` with this version"))
}

/// Waits until the chart and the CRDs are no older than this podloom.
pub async fn await_installation(installation: &Installation, has_webhook: bool, probes: &Probes) {
    let check = async || {
        if has_webhook {
            check_chart(installation).await?;
        }
        for kind in PolicyKind::ALL {
            check_definition(installation, kind).await?;
        }
        Ok::<_, Problem>(())
    };
    while let Err(problem) = check().await {
        report(probes, problem.to_string());
        tokio::time::sleep(CLUSTER_POLL).await;
    }
    *probes.awaited.lock() = Some(POLICIES_PENDING.to_owned());
}

/// A policy of which the running replicas serve a version that this one cannot load.
fn out_of_step(documents: &PolicyDocuments, loaded: &LoadedPolicies) -> Option<String> {
    loaded.loads.iter().find_map(|((kind, name), load)| {
        let document = documents.of(*kind).read().get(name)?.clone();
        let ready = document.status.condition(ConditionType::Ready)?;
        let cause = match &load.not_ready {
            _ if load.serves_last_good => return None,
            Some((_, own)) if ready.status == "True" => own,
            _ if ready.status != "True" && document.status.serves_last_good => &ready.message,
            _ => return None,
        };
        Some(format!(
            "the running replicas serve a version of policy `{name}` that this one cannot load: {cause}"
        ))
    })
}

/// Waits until this replica would answer as the running ones do, or until it leads, which shows that they
/// have gone.
pub async fn await_policies(documents: &PolicyDocuments, probes: &Probes) {
    loop {
        match probes.policies.get().map(|loaded| out_of_step(documents, &loaded)) {
            None => {}
            Some(Some(why)) if !probes.leads.load(SeqCst) => report(probes, why),
            Some(_) => break,
        }
        tokio::time::sleep(MEMORY_POLL).await;
    }
    *probes.awaited.lock() = None;
}

fn report(probes: &Probes, why: String) {
    if probes.awaited.lock().replace(why.clone()).as_ref() != Some(&why) {
        tracing::warn!(cause = why, "this replica is not ready");
    }
}
