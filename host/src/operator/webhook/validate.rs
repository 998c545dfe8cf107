//! Refuses a policy that would not load, at the moment it is applied.

use std::sync::Arc;

use super::Unanswered;
use super::response::Verdict;
use super::review::Review;
use crate::operator::state::Shared;
use crate::plugin::oci;
use crate::policy::spec::MutatorSpec;
use crate::policy::status::Status;
use crate::policy::{self, Flaw};

pub async fn policy(shared: &Arc<Shared>, review: Review) -> Result<Verdict, Unanswered> {
    // A broken policy must still be able to shed its finalizer, or be labelled.
    if review.object.is_null()
        || review.old.as_ref().is_some_and(|old| old["spec"] == review.object["spec"])
    {
        return Ok(Verdict::default());
    }
    let for_lane = shared.clone();
    shared.lanes.run("policy validation", move || check(&for_lane, &review)).await
}

fn check(shared: &Shared, review: &Review) -> Verdict {
    let pins = review.old.as_ref().map(Status::of).unwrap_or_default().plugins;
    let (mut flaws, mut warnings) = (Vec::new(), Vec::new());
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
    match policy::outline(&review.object, &mut flaws) {
        Ok(outline) => drop(policy::build(outline, &mut resolve, &mut flaws)),
        Err(flaw) if !flaws.contains(&flaw) => flaws.push(flaw),
        Err(_) => {}
    }
    let messages: Vec<_> =
        flaws.into_iter().map(Flaw::into_problem).map(|problem| problem.to_string()).collect();
    match messages.is_empty() {
        true => Verdict::allow(Default::default(), warnings),
        false => Verdict::refuse(400, messages.join(" | ")),
    }
}
