//! What is known of a cluster, as plain data.

mod cluster;
mod nodes;
pub mod residents;

pub use cluster::{ClusterSnapshot, SnapshotEntry, StoredWorkload};
pub use nodes::{CORDON, NodeIndex};
