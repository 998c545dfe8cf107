//! The admission webhook. A request goes from `server` through `endpoints` to `answer`, which has `admit`
//! edit an object or `validate` check a policy.

mod admit;
pub mod answer;
mod attempt;
mod endpoints;
mod facts;
mod freshness;
pub mod orphans;
mod pod_updates;
#[cfg(test)]
mod replica_tests;
mod replicas;
mod response;
mod review;
mod reviewer;
mod route;
mod selected;
mod server;
mod slow_pool;
mod threads;
mod unanswered;
mod validate;

pub use endpoints::Endpoints;
pub use reviewer::{ClusterAccess, Reviewer};
pub use server::serve;
pub use slow_pool::SlowPool;
pub use threads::Threads;
