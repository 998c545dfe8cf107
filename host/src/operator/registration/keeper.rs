//! The leader keeps the registration in step with the policies and the workloads.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::coverage::Coverage;
use super::foreign::pattern_for;
use super::registrar::{Registrar, RegistrationUpdate, SETTLE};
use super::scope::{Scope, scopes};
use crate::cluster::OwnerCache;
use crate::cluster::watch_cache::ChangeSignal;
use crate::operator::installation::Installation;
use crate::operator::policies::{LoadedPolicies, PolicyLoad};
use crate::plugin::PolicyKind;
use crate::policy::PolicySet;
use crate::policy::status::Reason;
use crate::support::latest::Latest;

/// Others' changes to the configurations are undone this soon.
const POLL: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(50);
/// Trouble that passes sooner is not worth a policy's Ready condition.
const PATIENCE: Duration = Duration::from_secs(5);
/// The API server shows a webhook's path to a writer whose review got no answer. So each leader replaces the
/// secret in it when it starts, which is after any outage, and then this often.
const SECRET_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Default, PartialEq)]
pub struct Registered {
    /// The revisions of the policies that the API server calls the webhook for.
    pub revisions: BTreeSet<String>,
    /// Why others are not among them, if that is more than a matter of a moment.
    pub problem: Option<String>,
}

impl Registered {
    /// The load as a status may tell of it, or none while the registration is a moment behind. `registered`
    /// is absent where there is no webhook.
    pub fn confirm(registered: Option<&Self>, load: &Arc<PolicyLoad>) -> Option<Arc<PolicyLoad>> {
        let both = registered.zip(load.policy.as_ref());
        let behind = both.filter(|(known, policy)| !known.revisions.contains(&policy.revision));
        let Some((registered, _)) = behind else { return Some(load.clone()) };
        let problem = registered.problem.as_ref()?;
        let why = format!("the API server does not call the webhook for it yet: {problem}");
        let not_ready = load.not_ready.clone().or(Some((Reason::Registering, why)));
        Some(PolicyLoad { not_ready, ..PolicyLoad::clone(load) }.into())
    }
}

/// What the registration is to cover, and what that was made from.
struct Wanted {
    policies: Arc<PolicySet>,
    owners_version: u64,
    scopes: Vec<Scope>,
    foreign: BTreeSet<String>,
}

impl Wanted {
    fn new(
        policies: Arc<PolicySet>,
        owners: &OwnerCache,
        owners_version: u64,
        installation: &Installation,
    ) -> Self {
        let is_served = |namespace: &String| !installation.excludes(namespace);
        let scopes =
            scopes(&policies, owners.sized_namespaces().into_iter().filter(is_served).collect());
        let workloads = owners.foreign_workloads();
        let foreign = workloads
            .iter()
            .filter(|workload| is_served(&workload.namespace))
            .filter_map(pattern_for)
            .collect();
        Self { policies, owners_version, scopes, foreign }
    }

    fn coverage(&self, stored: Option<Coverage>) -> Coverage {
        let nodes = self.policies.of(PolicyKind::Node).next().is_some();
        let mut coverage =
            Coverage { scopes: self.scopes.clone(), nodes, ..stored.unwrap_or_default() };
        let existing =
            self.foreign.iter().filter(|_| coverage.edits_templates()).cloned().collect::<Vec<_>>();
        coverage.foreign.retain(existing, Timestamp::now());
        coverage
    }
}

/// Never ends.
pub async fn keep_registered(
    registrar: Arc<Registrar>,
    owners: Arc<OwnerCache>,
    policies: Latest<LoadedPolicies>,
    registered: Latest<Registered>,
    changes: ChangeSignal,
) {
    let mut wanted = None::<Wanted>;
    let (mut checked, mut last_success) = (None::<Instant>, Instant::now());
    let mut renewed = None::<Instant>;
    loop {
        tokio::time::sleep(PAUSE).await;
        if renewed.is_none_or(|at| at.elapsed() > SECRET_LIFETIME) {
            registrar.renew_secret();
            renewed = Some(Instant::now());
        }
        if let Some((loaded, version)) = policies.get().zip(owners.version())
            && wanted.as_ref().is_none_or(|old| {
                old.owners_version != version || !Arc::ptr_eq(&old.policies, &loaded.serving)
            })
        {
            let new =
                Wanted::new(loaded.serving.clone(), &owners, version, &registrar.installation);
            if wanted.as_ref().is_none_or(|old| {
                old.scopes != new.scopes
                    || old.foreign != new.foreign
                    || !Arc::ptr_eq(&old.policies, &new.policies)
            }) {
                checked = None;
            }
            wanted = Some(new);
        }
        let Some(wanted) = wanted.as_ref() else {
            last_success = Instant::now();
            continue;
        };
        if checked.is_some_and(|at| at.elapsed() < POLL) {
            continue;
        }
        let update = registrar.update(|stored| Some(wanted.coverage(stored))).await;
        checked = Some(Instant::now());
        let before = registered.get().unwrap_or_default();
        let after = match update {
            Ok(update) => {
                if update == RegistrationUpdate::Written {
                    tokio::time::sleep(SETTLE).await;
                    // Once more, to switch the chart's webhook off.
                    let _ = registrar.update(|stored| stored).await;
                }
                last_success = Instant::now();
                let all = wanted.policies.all().iter();
                Registered {
                    revisions: all.map(|policy| policy.revision.clone()).collect(),
                    problem: None,
                }
            }
            Err(_) if last_success.elapsed() < PATIENCE => {
                checked = None;
                tokio::time::sleep(PAUSE * 4).await;
                continue;
            }
            Err(problem) => Registered {
                revisions: before.revisions.clone(),
                problem: Some(problem.to_string()),
            },
        };
        if after != *before {
            if let Some(cause) = &after.problem {
                tracing::warn!(cause, "cannot bring the registration up to date; trying again");
            }
            registered.set(after);
            changes.send_replace(());
        }
    }
}
