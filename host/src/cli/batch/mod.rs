//! What `mutate`, `diff`, `explain` and `apply` share: every object of the input, evaluated.

mod examine;

use serde_json::Value;

pub use examine::{Examined, Part};

use super::args::Input;
use super::console::Problems;
use super::documents::{self, Results};
use crate::manifest::{Document, Located, Source};
use crate::model::names;
use crate::plugin::sandbox::PolicyKind;
use crate::policy::PolicySet;
use crate::snapshot::cluster::Inventory;
use crate::support::error::{Problem, Result};

pub struct Batch {
    pub policies: PolicySet,
    pub inventory: Inventory,
    /// For objects that name none.
    pub namespace: Option<String>,
    require_namespace: bool,
}

impl Batch {
    /// Objects in `--context` go over those in `inventory`, and those in the sources over both.
    pub fn new(
        input: &Input,
        policies: PolicySet,
        mut inventory: Inventory,
        sources: &[Source],
    ) -> Result<Self, Problems> {
        if let Some(Err(cause)) = input.namespace.as_deref().map(names::dns_subdomain) {
            return Err(Problem::input(cause).at("--namespace").into());
        }
        // Only pieces that mention such a kind are parsed twice.
        let for_nodes = policies.of(PolicyKind::Node).next().is_some();
        let wanted = |text: &str| {
            for_nodes
                || ["Namespace", "RuntimeClass", "PriorityClass"]
                    .iter()
                    .any(|kind| text.contains(kind))
        };
        for sources in [&Source::open_all(&input.context)?, sources] {
            let sources =
                if sources.iter().any(|source| wanted(&source.text)) { sources } else { &[] };
            let found = documents::process(sources, wanted, |document| {
                let mut part = Inventory::default();
                part.add_document(document)?;
                Ok(part)
            })?;
            for (_, part) in found.into_iter().flatten() {
                inventory.absorb(part);
            }
        }
        Ok(Self {
            policies,
            inventory,
            namespace: input.namespace.clone(),
            require_namespace: input.require_namespace,
        })
    }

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
