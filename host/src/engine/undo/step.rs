//! How the controller asks the webhook for a step of a rollout.

use crate::policy::Policy;

pub const NUDGE_PREFIX: &str = "podloom-rollout-";

/// The field manager by which the controller asks for just this revision of this policy.
pub fn nudge_manager(policy: &Policy) -> String {
    format!("{NUDGE_PREFIX}{}", policy.revision)
}
