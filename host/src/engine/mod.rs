//! The decisions. All are synchronous and do no I/O, and the time is passed in.
//!
//! Throughout, the *place* of a policy, a node or a resource is its index in the list that holds it, and a
//! *view* is the scheduling fields of a template. Amounts are in thousandths of their unit.

pub mod assess;
pub mod chain;
pub mod facts;
pub mod fit;
pub mod inquiry;
pub mod rollout;
pub mod simulation;
pub mod write;
