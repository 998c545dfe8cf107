//! What is known of a cluster, as plain data.

pub mod cluster;
