//! Workloads: their kinds, where their templates are, who owns them, and how far a rollout has come.

pub mod attachments;
pub mod claims;
pub mod diagnosis;
pub mod fact_ledger;
pub mod field_types;
pub mod health;
mod key;
pub mod kinds;
mod knative;
mod lookalikes;
mod object;
mod operators;
pub mod ownership;
mod partial;
pub mod patterns;
pub mod pod_form;
pub mod pod_spec;
pub mod projection;
pub mod revisions;
pub mod running_pod;
pub mod strategy;
mod template;
#[cfg(test)]
mod tests;
pub mod unmodelled;

pub use key::WorkloadKey;
pub use lookalikes::{Lookalikes, SuggestedEntry};
pub use object::{ObjectView, malformed, workload_key};
pub use template::{EvalContext, Template};
