//! Policy documents from files, for `serve -p`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::cluster::watch_cache::ChangeSignal;
use crate::manifest::Source;
use crate::operator::metrics::Metrics;
use crate::operator::policies::{PolicyDocument, PolicyDocuments};
use crate::plugin::PolicyKind;
use crate::policy;
use crate::support::disk::FileStamp;
use crate::support::error::Result;

pub struct PolicyFiles {
    paths: Vec<PathBuf>,
    stamps: Vec<(PathBuf, Option<FileStamp>)>,
    generation: i64,
}

impl PolicyFiles {
    pub fn new(paths: &[PathBuf]) -> Self {
        Self { paths: paths.to_vec(), stamps: Vec::new(), generation: 0 }
    }

    /// Reads the files if any has changed. While one cannot be read, the documents stay as they were.
    pub fn refresh(&mut self, into: &PolicyDocuments, changes: &ChangeSignal, metrics: &Metrics) {
        let files = Source::files(&self.paths).unwrap_or_default();
        let stamps: Vec<_> =
            files.into_iter().map(|file| (file.clone(), FileStamp::of(&file))).collect();
        if stamps == self.stamps {
            return;
        }
        self.stamps = stamps;
        self.generation += 1;
        match self.read() {
            Ok(documents) => {
                for policy_kind in PolicyKind::ALL {
                    into.of(policy_kind).replace_all(by_name(&documents, policy_kind), changes);
                }
            }
            Err(problem) => {
                metrics.load_failure("");
                tracing::warn!(
                    cause = %problem,
                    "cannot read the policy files; the last good versions still serve"
                );
            }
        }
    }

    fn read(&self) -> Result<Vec<Arc<PolicyDocument>>> {
        policy::read_files(&self.paths, |document, located| {
            let mut object = located.to_object();
            let outline = policy::check_match_lists(&object)
                .and_then(|()| policy::outline(&object, &mut Vec::new()))
                .map_err(|error| error.into_problem().at(document.file()))?;
            let name = &outline.name;
            for warning in &outline.warnings {
                tracing::warn!(policy = name, "{warning}");
            }
            object["metadata"] = json!({"name": name, "uid": name, "generation": self.generation});
            object["status"] = Value::Null;
            Ok(PolicyDocument::new(object))
        })
    }
}

fn by_name(
    documents: &[Arc<PolicyDocument>],
    policy_kind: PolicyKind,
) -> BTreeMap<String, Arc<PolicyDocument>> {
    let name = |document: &Value| document["metadata"]["name"].as_str().unwrap_or("").to_owned();
    let of_kind = documents.iter().filter(|document| document.object["kind"] == policy_kind.name());
    of_kind.map(|document| (name(&document.object), document.clone())).collect()
}
