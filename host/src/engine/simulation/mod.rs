//! Plays rollouts against the pods that are running, as the controllers and the scheduler would.
//!
//! The scheduler's filters are exact, but its choice among the nodes that pass is not ours to know. So each
//! rollout is played in several copies of the cluster, each of which picks nodes in its own way.

mod budgets;
mod claims;
mod displacement;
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
mod residents;
mod rollout;
mod scheduler;
mod simulator;
mod state;
mod topology;

pub use budgets::EvictionRefusal;
pub use displacement::{Departure, Displacement, Leaver, Moves};
pub use forecast::{Caution, Forecast, SkipReason, Stall};
pub use groups::GroupId;
pub use growth::NodeSource;
pub use load::{POOL_LABELS, PoolLoad, pool_names};
pub use rollout::{NewPod, PodOwner, WorkloadRollout};
pub use simulator::{Checkpoint, MAX_REPLICAS, NodeAvailability, Simulator};
pub use state::{Location, PlacedPod};
