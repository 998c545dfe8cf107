//! The API server, spoken to in raw JSON so that fields this version does not know survive.

mod client;
mod discovery;
mod error;
pub mod lease;
mod listing;
mod live_pods;
mod live_snapshot;
mod live_usage;
mod lookup_progress;
mod lookups;
mod object;
mod owners;
mod replicas;
pub mod resources;
mod retry;
mod self_signed;
pub mod watch_cache;

pub use client::{Cluster, ConnectionArgs, FIELD_MANAGER, guarded_patch, manager};
pub use error::{ApiError, call};
pub use listing::SnapshotPart;
pub use live_pods::PodWatch;
pub use live_snapshot::follow_snapshot;
pub use live_usage::UsageWatch;
pub use lookup_progress::LookupProgress;
pub use lookups::{LookupWatches, label_query};
pub use owners::OwnerCache;
