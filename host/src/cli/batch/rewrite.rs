//! Takes every document of the input through the policies.

use serde_json::Value;

use super::examine::Examined;
use super::setup::Batch;
use crate::cli::console::Problems;
use crate::cli::documents::{self, Results};
use crate::manifest::{Document, Located, Source};
use crate::support::error::Result;

impl Batch {
    /// The document's value after all edits, if there are any, with the warnings.
    pub fn mutate(&self, document: &Document) -> Result<(Option<Value>, Vec<String>), Problems> {
        let mut changed = None;
        let mut warnings = Vec::new();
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
                    warnings.extend(examined.warnings);
                }
            }
        }
        if problems.is_empty() { Ok((changed, warnings)) } else { Err(Problems(problems)) }
    }

    /// Each changed piece's new text.
    pub fn rewrite(&self, sources: &[Source]) -> Result<Results<Option<String>>, Problems> {
        let results = documents::process_all(sources, |document| {
            let (changed, warnings) = self.mutate(document)?;
            Ok((changed.map(|new| document.rewrite(&new)).transpose()?, warnings))
        });
        results.map(documents::warn)
    }

    /// Every object after its edits, each passed through `finish`.
    pub fn objects<T: Send>(
        &self,
        sources: &[Source],
        finish: impl Fn(&Document, &Located, &Examined, Value) -> T + Sync,
    ) -> Result<Vec<T>, Problems> {
        let results = documents::process_all(sources, |document| {
            let mut objects = Vec::new();
            let mut warnings = Vec::new();
            for located in document.objects()? {
                let examined = self.examine(document, &located)?;
                let mut object = located.to_object();
                if examined.changes() {
                    examined.apply(&mut object);
                    document.refuse_ambiguous_edit(&located.path, &object)?;
                }
                objects.push(finish(document, &located, &examined, object));
                warnings.extend(examined.warnings);
            }
            Ok((objects, warnings))
        });
        Ok(documents::warn(results?)
            .into_iter()
            .flatten()
            .flat_map(|(_, objects)| objects)
            .collect())
    }
}
