//! Takes every document of the input through the policies.

use serde_json::Value;

use super::examine::Examined;
use super::setup::Batch;
use crate::cli::console::Problems;
use crate::cli::documents::{self, Results};
use crate::cli::remarks::Remarks;
use crate::manifest::{Document, Located, Source};
use crate::support::error::{ErrorKind, Problem, Result};

/// What becomes of an object that a policy denies, or on which a plugin fails.
#[derive(Clone, Copy, PartialEq)]
pub enum OnRefusal {
    Fail,
    /// It goes on unedited, with its problem.
    Report,
}

impl Batch {
    /// The document's value after all edits, if there are any, with the remarks.
    fn mutate(&self, document: &Document) -> Result<(Option<Value>, Remarks), Problems> {
        let mut changed = None;
        let mut remarks = Remarks::default();
        let mut problems = Vec::new();
        for located in document.objects()? {
            match self.examine(document, &located) {
                Err(problem) => problems.push(problem),
                Ok(examined) => {
                    if examined.changes() {
                        let root = changed.get_or_insert_with(|| document.value().clone());
                        if let Some(object) = located.path.make(root) {
                            examined.apply(object);
                        }
                    }
                    remarks.append(examined.remarks);
                }
            }
        }
        if problems.is_empty() { Ok((changed, remarks)) } else { Err(Problems(problems)) }
    }

    /// Each changed piece's new text.
    pub fn rewrite(&self, sources: &[Source]) -> Result<Results<Option<String>>, Problems> {
        let results = documents::consume(
            sources,
            |_| true,
            |document| {
                let (changed, remarks) = self.mutate(&document)?;
                Ok((changed.map(|new| document.into_rewritten(&new)).transpose()?, remarks))
            },
        );
        results.map(documents::print_remarks)
    }

    /// Every object after its edits, each passed through `finish`.
    pub fn objects<T: Send>(
        &self,
        sources: &[Source],
        on_refusal: OnRefusal,
        finish: impl Fn(&Document, &Located, &Examined, Value) -> T + Sync,
    ) -> Result<Vec<T>, Problems> {
        let results = documents::process_all(sources, |document| {
            let mut objects = Vec::new();
            let mut remarks = Remarks::default();
            for located in document.objects()? {
                let mut examined = self.evaluate(document, &located)?;
                let is_fatal = |problem: &mut Problem| {
                    on_refusal == OnRefusal::Fail || problem.kind != ErrorKind::Refused
                };
                if let Some(problem) = examined.problem.take_if(is_fatal) {
                    return Err(problem.into());
                }
                let mut object = located.to_object();
                if examined.problem.is_none() && examined.changes() {
                    examined.apply(&mut object);
                    document.refuse_ambiguous_edit(&located.path, &object)?;
                }
                objects.push(finish(document, &located, &examined, object));
                remarks.append(examined.remarks);
            }
            Ok((objects, remarks))
        });
        Ok(documents::print_remarks(results?)
            .into_iter()
            .flatten()
            .flat_map(|(_, objects)| objects)
            .collect())
    }
}
