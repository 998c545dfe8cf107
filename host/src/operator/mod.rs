//! `podloom serve`. Every replica watches the cluster, loads the policies and serves the webhook. The one
//! that holds the Lease also runs the controller.

mod args;
mod certificates;
mod controller;
mod installation;
mod loader;
pub mod metrics;
pub mod policies;
mod probes;
mod registration;
mod serve;
mod tls;
pub mod webhook;

pub use args::ServeArgs;
pub use serve::serve;
