//! A file of cases: reads it, runs them, and writes their results back.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::case::{Case, Objects};
use super::expectation::in_words_of;
use super::observe::{CaseError, CaseRun, CaseSubject};
use crate::cli::args::CaseArgs;
use crate::manifest::{Document, Piece, Role, Source};
use crate::model::edit::{self, Step};
use crate::support::disk;
use crate::support::error::{Context, Problem, Result};

/// A file that needs only `cases` may be just that list.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Contents {
    policies: Vec<PathBuf>,
    context: Vec<Objects>,
    cases: Vec<Value>,
}

pub struct CaseFile {
    path: PathBuf,
    source: Source,
    piece: Piece,
    contents: Contents,
}

pub enum Status {
    Passed,
    Updated,
    Differs { expected: Value, actual: Value },
    Faulted(CaseError),
}

pub struct CaseResult {
    pub name: String,
    pub line: usize,
    pub status: Status,
}

pub struct FileResult {
    pub path: PathBuf,
    pub cases: Vec<CaseResult>,
    updated: Option<Vec<u8>>,
}

/// Reads the value at `path`. An error has the line of the field that is wrong.
fn read<T: DeserializeOwned>(document: &Document, path: &edit::Path, value: &Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let steps = error.path().iter().filter_map(|segment| match segment {
            serde_path_to_error::Segment::Seq { index } => Some(Step::Index(*index)),
            serde_path_to_error::Segment::Map { key } => Some(Step::Key(key.clone().into())),
            _ => None,
        });
        let place = document.place(&path.join(&edit::Path(steps.collect())));
        Problem::input(error.to_string()).at(place)
    })
}

impl CaseFile {
    pub fn open(path: &Path) -> Result<Self> {
        let mut source = Source::open(path)?;
        // However short its object, a case is never taken for a patch.
        source.role = Role::Resource(Vec::new());
        let mut found = Vec::new();
        for piece in source.pieces()? {
            let document = Document::parse(&source, &piece)?;
            document.refuse_duplicates()?;
            let contents = match document.value() {
                Value::Null => continue,
                Value::Array(cases) => Contents { cases: cases.clone(), ..Contents::default() },
                object if object["apiVersion"].is_null() => {
                    read(&document, &edit::Path::default(), object)?
                }
                _ => Contents::default(),
            };
            found.push((piece, contents));
        }
        match found.pop().filter(|(_, contents)| found.is_empty() && !contents.cases.is_empty()) {
            Some((piece, contents)) => Ok(Self { path: path.to_owned(), source, piece, contents }),
            None => {
                Err(Problem::input("expected one document with a list of cases").at(&source.name))
            }
        }
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The files and folders that it lists under `policies`.
    pub fn policies(&self) -> Vec<PathBuf> {
        self.contents.policies.iter().map(|path| self.folder().join(path)).collect()
    }

    pub fn run(&self, subject: &CaseSubject, args: &CaseArgs) -> Result<FileResult> {
        let (document, folder) = (&Document::parse(&self.source, &self.piece)?, self.folder());
        let list = edit::Path::of(if document.value().is_array() { &[] } else { &["cases"] });
        let shared = self.contents.context.iter().map(|objects| objects.read(folder));
        let shared = &shared.collect::<Result<Vec<_>>>()?.concat();

        let (mut cases, mut written) = (Vec::new(), document.value().clone());
        for (index, as_written) in self.contents.cases.iter().enumerate() {
            let path = list.clone().then(Step::Index(index));
            let case: &Case = &read(document, &path, as_written)?;
            let name = if case.name.is_empty() { document.place(&path) } else { case.name.clone() };
            if args.filter.as_ref().is_some_and(|words| !name.contains(words)) {
                continue;
            }
            let trial = CaseRun { case, document, path: path.clone(), folder, shared };
            let expected = case.expect.clone().unwrap_or_default();
            let status = match trial.observe(subject).map(|actual| in_words_of(&expected, actual)) {
                Err(fault) => Status::Faulted(fault),
                Ok(actual) if case.expect.as_ref() == Some(&actual) => Status::Passed,
                Ok(actual) if args.update => {
                    if let Some(slot) = path.clone().key("expect").make(&mut written) {
                        *slot = actual.into();
                    }
                    Status::Updated
                }
                Ok(actual) => {
                    Status::Differs { expected: case.expect.clone().into(), actual: actual.into() }
                }
            };
            cases.push(CaseResult { name, line: document.line(&path), status });
        }
        let mut updated = None;
        if written != *document.value() {
            let rewritten = [(self.piece.clone(), Some(document.rewrite(&written)?))];
            updated = Some(self.source.encode(self.source.assemble(&rewritten)));
        }
        Ok(FileResult { path: self.path.clone(), cases, updated })
    }
}

impl CaseResult {
    pub fn passed(&self) -> bool {
        matches!(self.status, Status::Passed | Status::Updated)
    }
}

impl FileResult {
    /// Writes the file if a case in it was updated.
    pub fn save(&self) -> Result<()> {
        let Some(bytes) = &self.updated else { return Ok(()) };
        disk::replace(&self.path, bytes).cannot(format_args!("write {}", self.path.display()))
    }
}
