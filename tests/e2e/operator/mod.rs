//! `podloom serve`: the webhook, its registration and the controller.

mod admission;
mod api_client;
mod eviction;
mod faults;
mod halts;
mod node_gate;
mod outage;
mod rollout;
mod serve;
mod steering;
mod validity;
