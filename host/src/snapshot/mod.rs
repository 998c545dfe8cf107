//! What is known of a cluster, as plain data.

mod cluster;
pub mod limits;
mod node_id;
pub mod node_pools;
mod nodes;
pub mod pods;
pub mod residents;
pub mod selector;
mod storage;
pub mod usage;

pub use cluster::{ClusterSnapshot, SnapshotEntry};
pub use node_id::NodeId;
pub use nodes::{CORDON, MAX_NODES_ANNOTATION, NodeIndex};
