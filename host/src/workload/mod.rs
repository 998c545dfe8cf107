//! Workloads: their kinds, where their templates are, who owns them, and how far a rollout has come.

pub mod health;
pub mod kinds;
pub mod template;
