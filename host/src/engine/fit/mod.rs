//! Which nodes a pod could run on, were they empty, and whether the API server would make it at all.
//!
//! None of this needs a list of Pods, so admission can afford it. `simulation` has what does.

pub mod amount;
mod binding;
mod comparison;
pub mod critical_quota;
mod devices;
mod filter;
pub mod limit_range;
mod obstacle;
mod platforms;
mod pools;
mod requirements;
#[cfg(test)]
mod tests;
pub mod units;
pub mod volumes;

pub use comparison::Comparison;
pub use filter::{Fit, FitContext, NodesByObstacle, matching_labels, tolerated};
pub use obstacle::{Obstacle, PLATFORM_ADVICE, PodRefusal, describe_obstacles};
pub use platforms::BuiltImage;
pub use pools::{GrowthDoubt, PoolOffer, PoolQuery};
pub use requirements::{PodRequirements, footprint_in_cluster};
