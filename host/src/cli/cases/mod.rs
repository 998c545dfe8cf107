//! Test cases, for `podloom test` and `podloom plugin test`. They are evaluated as `mutate` evaluates its input.

mod case;
mod details;
mod expectation;
mod file;
mod junit;
mod observe;
mod report;

pub use file::{CaseFile, FileResult};
pub use observe::CaseSubject;
pub use report::{as_data, conclude};
