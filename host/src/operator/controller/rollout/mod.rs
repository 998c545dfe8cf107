//! Paces the policies through the running workloads. `engine::rollout` decides, and this carries it out.
//!
//! A workload is entered in `status.inFlight` before it is touched, by a write that fails if the status has
//! changed. So a restart, or a second leader, can lose no slot and take none twice.

mod cached_workload;
mod custom_kinds;
mod diagnoses;
mod evaluator;
mod fit_checker;
mod pass;
mod pass_facts;
mod pod_index;
mod policy_reports;
#[cfg(test)]
#[path = "../../../../../tests/sequences/mod.rs"]
mod sequences;
mod slices;
mod step;
mod stored;
#[cfg(test)]
mod tests;
mod tracked_workload;
mod workload_index;

pub use pass::run;
