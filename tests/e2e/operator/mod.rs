//! `podloom serve`: the webhook, its registration and the controller.

mod admission;
mod agreement;
mod api_client;
mod callers;
mod eviction;
mod faults;
mod freshness;
mod gate;
mod gitops;
mod halts;
mod lookups;
mod node_gate;
mod outage;
mod reverts;
mod right_size;
mod rollout;
mod sequences;
mod serve;
mod startup;
mod steering;
mod validity;
mod writes;
