//! Looks back from a live object: where its scheduling fields came from, and why a Pod has no node.

mod additions;
mod node_origins;
mod origins;
mod pending;

pub use node_origins::of_node;
pub use origins::{FieldOrigin, FieldSource, Lineage, OriginEdit};
pub use pending::{NodeGroup, PendingAnalysis, analyse, analyse_template};
