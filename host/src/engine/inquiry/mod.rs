//! Looks at what is there: where an object's scheduling fields came from, why a Pod has no node, and what is wrong
//! with placement in a cluster.

mod additions;
mod node_origins;
mod origins;
mod pending;
pub mod survey;

pub use node_origins::of_node;
pub use origins::{FieldOrigin, FieldSource, Lineage, OriginEdit};
pub use pending::{NodeGroup, PendingAnalysis, analyse, analyse_template, scheduler_words};
