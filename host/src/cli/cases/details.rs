//! Why a case failed, in words.

use super::file::{CaseResult, Status};
use crate::cli::diff;
use crate::manifest::to_yaml;
use crate::support::text::printable;

pub fn details(case: &CaseResult) -> String {
    let compare = |title, old, new| diff::unified(title, &to_yaml(old), &to_yaml(new), &[]);
    match &case.status {
        Status::Passed | Status::Updated => String::new(),
        Status::Differs { expected, actual } => compare("expected, then actual", expected, actual),
        Status::Faulted(fault) => {
            let runs =
                fault.runs.iter().map(|runs| compare("first run, then second", &runs[0], &runs[1]));
            runs.chain(fault.message.lines().map(|line| format!("  {}\n", printable(line))))
                .collect()
        }
    }
}

/// Without colour, for a program to read.
pub fn plain_details(case: &CaseResult) -> String {
    anstream::adapter::strip_str(&details(case)).to_string()
}
