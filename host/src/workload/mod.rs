//! Workloads: their kinds, where their templates are, who owns them, and how far a rollout has come.

pub mod diagnosis;
pub mod health;
pub mod kinds;
mod object;
pub mod ownership;
pub mod patterns;
mod template;
#[cfg(test)]
mod tests;

pub use object::{ObjectView, malformed};
pub use template::{EvalContext, Template};
