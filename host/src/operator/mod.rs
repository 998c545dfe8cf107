//! `podloom serve`. Every replica watches the cluster, loads the policies and serves the webhook. The one
//! that holds the Lease also runs the controller.

mod args;
mod certificates;
mod controller;
mod exclusions;
pub mod fact_fetcher;
mod installation;
mod loader;
pub mod metrics;
pub mod policies;
mod probes;
mod registration;
mod serve;
mod startup;
mod tls;
pub mod webhook;

pub use args::ServeArgs;
pub use exclusions::{ALWAYS_EXCLUDED, excluded_namespaces};
pub use serve::serve;
