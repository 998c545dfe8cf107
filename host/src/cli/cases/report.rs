//! What is done with the results of cases.

use serde_json::{Value, json};

use super::details::{details, plain_details};
use super::file::{CaseResult, FileResult, Status};
use super::junit::junit;
use crate::cli::args::CaseArgs;
use crate::cli::console;
use crate::support::disk;
use crate::support::error::{Context, Problem, Result};
use crate::support::text::{count, printable};

/// Writes what the flags ask for, prints the results, and fails if a case did.
pub fn conclude(mut files: Vec<FileResult>, args: &CaseArgs) -> Result<()> {
    files.retain(|file| !file.cases.is_empty());
    if let (Some(words), []) = (&args.filter, &files[..]) {
        return Err(Problem::input(format!("no case has `{words}` in its name"))
            .hint("run without --filter to see the names"));
    }
    if let Some(file) = &args.junit {
        let xml = junit(&files).cannot("write JUnit XML")?;
        disk::replace(file, &xml).cannot(format_args!("write {}", file.display()))?;
    }
    files.iter().try_for_each(FileResult::save)?;
    print(&files)
}

/// For the test runner of a plugin's own language.
pub fn as_data(file: &FileResult) -> Value {
    let entry = |case: &CaseResult| {
        let mut entry = json!({
            "name": case.name, "line": case.line, "passed": case.passed(), "details": plain_details(case),
        });
        if let Status::Differs { actual, .. } = &case.status {
            entry["actual"] = actual.clone();
        }
        entry
    };
    file.cases.iter().map(entry).collect()
}

fn print(files: &[FileResult]) -> Result<()> {
    let mut out = String::new();
    for file in files {
        if files.len() > 1 {
            out += &format!("{}:\n", printable(&file.path.display().to_string()));
        }
        for case in &file.cases {
            let status = match case.status {
                Status::Passed => "ok",
                Status::Updated => "updated",
                Status::Differs { .. } | Status::Faulted(_) => "FAILED",
            };
            out += &format!("{status}  {}\n{}", printable(&case.name), details(case));
        }
    }
    let (passed, failed): (Vec<_>, Vec<_>) =
        files.iter().flat_map(|file| &file.cases).partition(|case| case.passed());
    console::data(format!("{out}{} passed, {} failed\n", passed.len(), failed.len()))?;
    match failed.len() {
        0 => Ok(()),
        failed => Err(Problem::refusal(format!("{} failed", count(failed, "case")))),
    }
}
