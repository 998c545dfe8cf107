//! What the API server sends to the webhook.
//!
//! The chart makes the configuration NAME. Its webhook for workloads is a pattern that matches everything
//! and blocks nothing. From that the operator fills NAME-policies with webhooks that match only what the
//! policies can change, and then switches the pattern off. It writes only fields that the chart leaves
//! out, so Helm and Argo CD see no drift.

mod cel;
mod conditions;
mod coverage;
mod defaults;
mod foreign;
mod holds;
mod keeper;
mod registrar;
mod scope;
mod secret;
#[cfg(test)]
mod tests;
pub mod trust;
mod webhooks;

pub use holds::AdmissionHolds;
pub use keeper::{Registered, keep_registered};
pub use registrar::Registrar;
pub use secret::ROUTE as MUTATE_ROUTE;
