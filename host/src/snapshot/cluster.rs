//! What is known of a cluster, whether from files or from the cluster itself.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use crate::engine::chain::nodes::{self, NodeContext};
use crate::manifest::{Document, Located};
use crate::model::journal::EditError;
use crate::model::node::DaemonSets;
use crate::model::pod::{ClusterFacts, RuntimeClass};
use crate::model::read::Read;
use crate::model::types::{Namespace, Resident};
use crate::support::error::{Problem, Result};
use crate::workload::kinds;
use crate::workload::template::{EvalContext, ObjectView};

#[derive(Clone, Default)]
pub struct Inventory {
    pub namespaces: HashMap<String, Arc<Namespace>>,
    pub facts: Arc<ClusterFacts>,
    residents: HashMap<String, Vec<Resident>>,
    daemon_sets: Arc<DaemonSets>,
}

/// An object's fault as an input error, with its line.
pub fn malformed(document: &Document, located: &Located, error: &EditError) -> Problem {
    let path = if let EditError::Malformed { path, .. } = error {
        located.path.join(path)
    } else {
        located.path.clone()
    };
    Problem::input(error.to_string())
        .at(format_args!("{}: {}", document.place(&path), located.view()))
        .hint("correct that field; the API server would refuse it too")
}

impl Located<'_> {
    pub fn view(&self) -> ObjectView<'_> {
        ObjectView { object: self.object, api_version: self.api_version, kind: self.kind }
    }
}

impl Inventory {
    /// Takes over what another inventory knows, whose word wins.
    pub fn absorb(&mut self, other: Self) {
        self.namespaces.extend(other.namespaces);
        let facts = Arc::make_mut(&mut self.facts);
        let more = Arc::unwrap_or_clone(other.facts);
        facts.runtime_classes.extend(more.runtime_classes);
        facts.priority_classes.extend(more.priority_classes);
        Arc::make_mut(&mut self.daemon_sets).extend(Arc::unwrap_or_clone(other.daemon_sets));
        for (node, pods) in other.residents {
            self.residents.entry(node).or_default().extend(pods);
        }
    }

    pub fn add_document(&mut self, document: &Document) -> Result<()> {
        for located in document.objects()? {
            self.add(located.view()).map_err(|error| malformed(document, &located, &error))?;
        }
        Ok(())
    }

    /// Takes note of an object if it is of a kind that matters.
    pub fn add(&mut self, workload: ObjectView) -> Result<(), EditError> {
        let object = workload.object;
        let name = || workload.name().to_owned();
        match (kinds::group(workload.api_version), workload.kind) {
            ("", "Namespace") => {
                self.namespaces.insert(name(), Arc::new(Namespace::read(object)?));
            }
            ("node.k8s.io", "RuntimeClass") => {
                Arc::make_mut(&mut self.facts)
                    .runtime_classes
                    .insert(name(), RuntimeClass::read(object)?);
            }
            ("scheduling.k8s.io", "PriorityClass") => {
                Arc::make_mut(&mut self.facts)
                    .priority_classes
                    .insert(name(), object["globalDefault"] == true);
            }
            ("apps", "DaemonSet") => {
                Arc::make_mut(&mut self.daemon_sets).extend([nodes::daemon_set(object)])
            }
            ("", "Pod") => {
                if let Some((node, resident)) = nodes::resident(object) {
                    self.residents.entry(node.to_owned()).or_default().push(resident);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The setting of an object, trusting its owner references. `namespace` is for one that names none.
    pub fn context(&self, workload: ObjectView, namespace: &str) -> EvalContext {
        let name = workload.namespace().unwrap_or(namespace);
        let unknown = || Arc::new(Namespace { name: name.to_owned(), ..Default::default() });
        let namespace = self.namespaces.get(name).cloned().unwrap_or_else(unknown);
        EvalContext { namespace, cluster: self.facts.clone(), owners: workload.stated_owners() }
    }

    /// A Node that has never been stored, and so has no uid, counts as joining.
    pub fn node_context(&self, node: &Value) -> NodeContext<'static> {
        NodeContext {
            pods: self.residents.get(ObjectView::of(node).name()).cloned().unwrap_or_default(),
            daemon_sets: self.daemon_sets.clone(),
            is_new: if node["metadata"]["uid"].is_null() { &|_| true } else { &|_| false },
        }
    }
}
