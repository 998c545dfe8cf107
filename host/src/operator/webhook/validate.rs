//! Refuses a policy that would not load, at the moment it is applied.

use std::sync::Arc;

use serde_json::Value;

use super::response::AdmissionResponse;
use super::review::Review;
use super::reviewer::Reviewer;
use super::unanswered::Unanswered;
use crate::plugin::Catalog;
use crate::plugin::sandbox::CompiledPlugin;
use crate::policy::spec::MutatorSpec;
use crate::policy::status::{PolicyStatus, pinned_reference};
use crate::policy::{self, PolicyError};
use crate::support::error::Problem;
use crate::support::text::one_line;

pub async fn policy(
    reviewer: &Arc<Reviewer>,
    review: Arc<Review>,
) -> Result<AdmissionResponse, Unanswered> {
    // A broken policy must still be able to shed its finalizer, or be labelled.
    if review.object.is_null()
        || review.old.as_ref().is_some_and(|old| old["spec"] == review.object["spec"])
    {
        return Ok(AdmissionResponse::default());
    }
    let catalog = reviewer.catalog.clone();
    reviewer.slow_pool.run("policy validation", move || check(&catalog, &review)).await
}

/// The file that `kubectl apply` has just sent. Only that still shows a key with nothing after it.
fn newly_applied(review: &Review) -> Option<Value> {
    let pointer = "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";
    let stored = review.old.as_ref().and_then(|old| old.pointer(pointer));
    let applied = review.object.pointer(pointer).filter(|applied| Some(*applied) != stored)?;
    serde_json::from_str(applied.as_str()?).ok()
}

/// A thread of a rayon pool takes up the pool's other jobs while it compiles. One of those may be a review that waits
/// for the same plugin, and neither would ever end. So this asks from a thread that is in no pool.
fn at_hand(catalog: &Catalog, reference: &str) -> Option<Result<Arc<CompiledPlugin>, Problem>> {
    std::thread::scope(|scope| {
        let asking = std::thread::Builder::new().spawn_scoped(scope, || catalog.at_hand(reference));
        asking.ok()?.join().ok()?
    })
}

fn check(catalog: &Catalog, review: &Review) -> AdmissionResponse {
    let pins = review.old.as_ref().map(PolicyStatus::of).unwrap_or_default().plugins;
    let mut warnings = Vec::new();
    let mut resolve = |mutator: &MutatorSpec| {
        let plugin = at_hand(catalog, &pinned_reference(&pins, &mutator.plugin));
        if plugin.is_none() {
            warnings.push(format!(
                "plugin `{}` must first be pulled or compiled, so its settings are not checked yet; \
                 the policy is not Ready until then",
                mutator.plugin
            ));
        }
        plugin
    };
    let (loaded, mut errors) = policy::load(&review.object, &mut resolve);
    errors.extend(newly_applied(review).and_then(|file| policy::check_match_lists(&file).err()));
    warnings.extend(loaded.iter().flat_map(|policy| &policy.warnings).map(|text| one_line(text)));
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
