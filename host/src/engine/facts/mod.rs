//! Which facts does a policy go by? Replicas, what an image is built for and what would fit all change by themselves.

mod present;
