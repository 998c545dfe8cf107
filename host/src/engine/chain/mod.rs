//! The evaluation behind every way in: policies, in order, over a pod template or a Node.

pub mod nodes;
mod outcome;
pub mod pod_level;
mod pods;
#[cfg(test)]
mod shortcut_tests;
mod strict;
#[cfg(test)]
mod tests;

pub use outcome::{Outcome, PluginCall, Stop};
pub use pods::{Chain, evaluate, evaluate_matching, objection, settles};
