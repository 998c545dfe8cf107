//! What a change of policy or template does to a workload and its pods.

pub mod planner;
pub mod sync_state;
pub mod transition;
