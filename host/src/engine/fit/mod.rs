//! Which nodes a pod could run on, were they empty.
//!
//! This covers the node selector, required node affinity, taints, cordons, the RuntimeClass's own
//! scheduling and overhead, and the effective request against allocatable. It leaves out free capacity,
//! rules between pods, host ports and volumes.

mod comparison;
mod filter;
mod obstacle;
mod requirements;
#[cfg(test)]
mod tests;

pub use comparison::Comparison;
pub use filter::eligible_nodes;
pub use requirements::PodRequirements;

pub const LEAVES_OUT: &str =
    "free capacity, rules between pods (affinity and spread), host ports and volumes";
