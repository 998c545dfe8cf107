//! What is known of a cluster, as plain data.

mod cluster;
pub mod devices;
pub mod facts;
mod kept_pod;
pub mod limits;
pub mod node_change;
mod node_id;
pub mod node_pools;
mod nodes;
pub mod platforms;
pub mod pods;
pub mod residents;
mod resize;
pub mod selector;
pub mod storage;
pub mod usage;

pub use cluster::{ClusterSnapshot, NodeSet, SnapshotEntry};
pub use node_id::NodeId;
pub use nodes::{CORDON, MAX_NODES_ANNOTATION, NodeIndex};
