//! `podloom test`.

use std::path::{Path, PathBuf};

use super::args::{CaseArgs, TestArgs};
use super::cases::{self, CaseFile, CaseSubject, FileResult};
use super::console::{self, Problems};
use crate::manifest::Source;
use crate::plugin::{Catalog, authoring};
use crate::policy::{self, tested_policy};
use crate::support::error::{Problem, Result};

pub fn run(args: &TestArgs, catalog: &Catalog) -> Result<(), Problems> {
    let (mut results, mut problems) = (Vec::new(), Vec::new());
    for file in test_files(&args.paths)? {
        match run_file(&file, catalog, &args.run) {
            Ok(result) => results.push(result),
            Err(problem) => problems.push(problem),
        }
    }
    let files = catalog.loaded_files();
    problems.extend(files.iter().filter_map(|file| authoring::refuse_stale(file).err()));
    if !problems.is_empty() {
        return Err(Problems(problems));
    }
    Ok(cases::conclude(results, &args.run)?)
}

fn test_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            let mut found = Source::files(std::slice::from_ref(path))?;
            found.retain(|file| tested_policy(file).is_some());
            if found.is_empty() {
                return Err(Problem::input("there is no test file in this folder")
                    .at(path.display())
                    .hint("put the cases for the policy NAME.yaml in NAME.test.yaml"));
            }
            files
                .extend(found.iter().map(|file| file.strip_prefix(".").unwrap_or(file).to_owned()));
        } else {
            let ending = path.extension().unwrap_or_default().to_string_lossy();
            let beside = path.with_extension(format!("test.{ending}"));
            files.push(if beside.is_file() { beside } else { path.clone() });
        }
    }
    // This leaves out a file that was found twice.
    Source::files(&files)
}

fn run_file(path: &Path, catalog: &Catalog, args: &CaseArgs) -> Result<FileResult> {
    let file = CaseFile::open(path)?;
    let mut named = file.policies();
    if named.is_empty() {
        let problem = Problem::input("no policy is named, and none is beside it")
            .at(path.display())
            .hint("NAME.test.yaml tests NAME.yaml, unless it lists others under `policies`");
        named.push(tested_policy(path).filter(|policy| policy.exists()).ok_or(problem)?);
    }
    let policies = policy::load_files(&named, catalog)?;
    console::warnings(&policies.warnings());
    file.run(&CaseSubject::Policies(policies.into()), args)
}
