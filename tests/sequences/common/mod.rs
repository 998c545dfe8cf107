//! What the simulation and the test against a real control plane share. Nothing here uses podloom's code.

pub mod events;
pub mod generate;
pub mod kubelet;
pub mod manifests;
pub mod merge;
pub mod narrator;
pub mod oracle;
pub mod player;
pub mod world;
