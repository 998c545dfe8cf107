//! Plays rollouts against the pods that are running, as the controllers and the scheduler would.
//!
//! The scheduler's filters are exact, but its choice among the nodes that pass is not ours to know. So each
//! rollout is played in several copies of the cluster, each of which picks nodes in its own way.

mod claims;
mod disruption;
mod forecast;
mod groups;
mod growth;
mod load;
mod node_groups;
mod picking;
mod playthrough;
mod preemption;
mod quotas;
mod rollout;
mod scheduler;
mod simulator;
mod state;
mod topology;

pub use forecast::{Caution, Forecast, SkipReason, Stall};
pub use growth::NodeSource;
pub use load::PoolLoad;
pub use rollout::{NewPod, PodOwner, WorkloadRollout};
pub use simulator::{NodeAvailability, Simulator};
