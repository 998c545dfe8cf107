//! Refuses a policy that would not load, at the moment it is applied.

use std::sync::Arc;

use super::Unanswered;
use super::response::AdmissionResponse;
use super::review::Review;
use crate::operator::state::Shared;
use crate::plugin::oci;
use crate::policy::spec::MutatorSpec;
use crate::policy::status::PolicyStatus;
use crate::policy::{self, PolicyError};

pub async fn policy(shared: &Arc<Shared>, review: Review) -> Result<AdmissionResponse, Unanswered> {
    // A broken policy must still be able to shed its finalizer, or be labelled.
    if review.object.is_null()
        || review.old.as_ref().is_some_and(|old| old["spec"] == review.object["spec"])
    {
        return Ok(AdmissionResponse::default());
    }
    let for_queue = shared.clone();
    shared.slow_pool.run("policy validation", move || check(&for_queue, &review)).await
}

fn check(shared: &Shared, review: &Review) -> AdmissionResponse {
    let pins = review.old.as_ref().map(PolicyStatus::of).unwrap_or_default().plugins;
    let (mut errors, mut warnings) = (Vec::new(), Vec::new());
    let mut resolve = |mutator: &MutatorSpec| {
        let pin = pins
            .iter()
            .find(|pin| pin.plugin == mutator.plugin && mutator.plugin.starts_with(oci::SCHEME));
        let pinned = pin.and_then(|pin| oci::pinned(&mutator.plugin, &pin.digest).ok());
        let plugin = shared.catalog.at_hand(pinned.as_ref().unwrap_or(&mutator.plugin));
        if plugin.is_none() {
            warnings.push(format!(
                "plugin `{}` must first be pulled or compiled, so its settings are not checked yet; \
                 the policy is not Ready until then",
                mutator.plugin
            ));
        }
        plugin
    };
    match policy::outline(&review.object, &mut errors) {
        Ok(outline) => drop(policy::build(outline, &mut resolve, &mut errors)),
        Err(error) if !errors.contains(&error) => errors.push(error),
        Err(_) => {}
    }
    let messages: Vec<_> = errors
        .into_iter()
        .map(PolicyError::into_problem)
        .map(|problem| problem.to_string())
        .collect();
    match messages.is_empty() {
        true => AdmissionResponse::allow(Default::default(), warnings),
        false => AdmissionResponse::refuse(400, messages.join(" | ")),
    }
}
