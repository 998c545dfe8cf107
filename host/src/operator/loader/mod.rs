//! Keeps the loaded policies in step with their documents, their plugins' files and what they look up.
//!
//! Nothing here waits for a compilation or a registry. Those run in the background, and until they end a
//! policy keeps its last good chain.

mod fetch;
mod files;
mod load;
mod lookups;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

pub use fetch::{Availability, Fetcher, Plugins};
pub use load::LoadInputs;
pub use lookups::LookupObjects;

use super::metrics::Metrics;
use super::policies::{LoadedPolicies, Loads, PolicyDocument, PolicyDocuments, PolicyLoad};
use crate::cluster::watch_cache::ChangeSignal;
use crate::engine::rollout::Gates;
use crate::plugin::{PolicyKind, oci};
use crate::policy::lookups::LookupSource;
use crate::policy::spec::LookupSpec;
use crate::policy::status::{PolicyStatus, pinned_digest};
use crate::policy::{self, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::support::error::Result;
use crate::support::latest::Latest;
use crate::support::own_thread::on_own_thread;
use crate::workload::ObjectView;
use files::PolicyFiles;

/// Files are polled, which also sees a ConfigMap's swap of symbolic links and works on any volume.
const POLL: Duration = Duration::from_millis(250);

/// Between passes, so that a burst of changes costs one. A long pass is followed by a longer pause.
const PAUSE: Duration = Duration::from_millis(20);
const REST_FACTOR: u32 = 10;

/// What was last found of a policy's document.
struct Visit {
    document: Arc<PolicyDocument>,
    /// Whether it holds until the document or a local plugin changes.
    is_lasting: bool,
}

#[derive(Default)]
struct LoadPass {
    is_changed: bool,
    is_waiting: bool,
    /// The pinned references that the policies hold.
    pulled: BTreeSet<String>,
}

pub struct Loader {
    fetcher: Fetcher,
    lookups: LookupObjects,
    snapshot: Latest<ClusterSnapshot>,
    documents: PolicyDocuments,
    metrics: Arc<Metrics>,
    changes: ChangeSignal,
    /// Absent when the policies come from a cluster.
    files: Option<PolicyFiles>,
    loads: Loads,
    visits: BTreeMap<(PolicyKind, String), Visit>,
    /// The state of each plugin on this machine that a visit has gone by.
    local: BTreeMap<String, String>,
    /// That of the documents in the last pass.
    version: u64,
    published: Latest<LoadedPolicies>,
}

impl Loader {
    pub fn new(
        fetcher: Fetcher,
        lookups: LookupObjects,
        snapshot: Latest<ClusterSnapshot>,
        documents: PolicyDocuments,
        metrics: Arc<Metrics>,
        changes: ChangeSignal,
    ) -> Self {
        let (files, loads, visits, local, version, published) = Default::default();
        Self {
            fetcher,
            lookups,
            snapshot,
            documents,
            metrics,
            changes,
            files,
            loads,
            visits,
            local,
            version,
            published,
        }
    }

    /// The result is first set once the policies that exist at the start have loaded. With policy `files`,
    /// their first reading must succeed.
    pub fn start(mut self, files: &[PathBuf]) -> Result<Latest<LoadedPolicies>> {
        self.fetcher.catalog.sandbox.optimize_in_background()?;
        if !files.is_empty() {
            policy::load_files(files, &self.fetcher.catalog)?;
            self.files = Some(PolicyFiles::new(files));
            self.pass();
        }
        let published = self.published.clone();
        tokio::spawn(on_own_thread(async move {
            let mut changes = self.changes.subscribe();
            loop {
                let started = Instant::now();
                self.pass();
                tokio::time::sleep((started.elapsed() * REST_FACTOR).clamp(PAUSE, POLL)).await;
                let _ = tokio::time::timeout(POLL, changes.changed()).await;
            }
        }));
        Ok(published)
    }

    fn pass(&mut self) {
        let catalog = &*self.fetcher.catalog;
        if let Some(files) = &mut self.files {
            files.refresh(&self.documents, &self.changes, &self.metrics);
        } else {
            // Compiled ahead, so that a policy which names one is checked in full when it is applied.
            for name in catalog.names().into_iter().filter(|name| !catalog.is_bundled(name)) {
                self.fetcher.local(&name);
            }
        }
        let has_same_plugins =
            self.local.iter().all(|(name, state)| self.fetcher.local(name).state() == state);
        if !has_same_plugins {
            self.local.clear();
        }
        let version = self.documents.version();
        let has_same_documents = std::mem::replace(&mut self.version, version) == version;
        if has_same_plugins
            && has_same_documents
            && self.published.get().is_some()
            && self.visits.values().all(|visit| visit.is_lasting)
        {
            return;
        }
        let mut pass = LoadPass::default();
        let mut earlier = std::mem::take(&mut self.visits);
        for kind in PolicyKind::ALL {
            pass.is_waiting |= !self.documents.of(kind).is_synced();
            // A copy, so that the watch is not locked out while plugins load.
            let documents = self.documents.of(kind).read().clone();
            for (name, document) in documents {
                let key = (kind, name);
                let is_current = |visit: &Visit| {
                    has_same_plugins && visit.is_lasting && Arc::ptr_eq(&visit.document, &document)
                };
                let visit = earlier.remove(&key).filter(is_current);
                let visit = visit.unwrap_or_else(|| self.visit(&key, document, &mut pass));
                self.visits.insert(key, visit);
            }
        }
        earlier.keys().for_each(|gone| pass.is_changed |= self.loads.remove(gone).is_some());
        match self.published.get() {
            None if pass.is_waiting => {}
            Some(published) if !pass.is_changed => {
                if let Some(gates) = (!has_same_documents)
                    .then(|| self.gates())
                    .filter(|gates| *gates != published.gates)
                {
                    self.published
                        .set(LoadedPolicies { gates, ..LoadedPolicies::clone(&published) });
                }
            }
            _ => {
                let serving =
                    PolicySet::new(self.loads.values().filter_map(|load| load.policy.clone()))
                        .into();
                self.published.set(LoadedPolicies {
                    serving,
                    loads: self.loads.clone(),
                    gates: self.gates(),
                });
                self.changes.send_replace(());
                self.fetcher.forget_unused(pass.pulled);
            }
        }
        self.lookups.end_pass();
        if !pass.is_waiting {
            self.documents.note_loaded(version);
        }
    }

    fn gates(&self) -> Arc<Gates> {
        let visits = self.visits.iter().filter(|((kind, _), _)| *kind == PolicyKind::Pod);
        let stored = visits.map(|((_, name), visit)| (name.clone(), visit.document.gate.clone()));
        if self.files.is_some() { Arc::default() } else { Gates::of(stored).into() }
    }

    /// Loads a policy again if its document, its plugins or what it looks up have changed.
    fn visit(
        &mut self,
        key: &(PolicyKind, String),
        document: Arc<PolicyDocument>,
        pass: &mut LoadPass,
    ) -> Visit {
        let (object, status) = (&document.with_spec(), &document.status);
        let previous = self.previous(key, object);
        let plugins = self.look_up(object, status, &previous);
        let looked_up = self.lookups.version(key.0, object);
        let is_waiting = looked_up.is_none()
            || plugins.values().any(|plugin| matches!(plugin, Availability::Fetching));
        pass.is_waiting |= is_waiting;
        pass.pulled.extend(pulled(&plugins));
        let is_remote = |reference: &String| reference.starts_with(oci::SCHEME);
        for (name, plugin) in plugins.iter().filter(|(reference, _)| !is_remote(reference)) {
            // The state that was seen first stays, so that a change within this pass is noticed in the next.
            self.local.entry(name.clone()).or_insert_with(|| plugin.state().to_owned());
        }
        let snapshot = self.snapshot.get();
        let has_namespace =
            |name: &str| snapshot.as_ref().is_none_or(|known| known.namespaces.contains_key(name));
        let remembered = previous.lookup_history.state(&has_namespace);
        let inputs = format!("{} {looked_up:?} {remembered}", inputs(object, &plugins));
        if inputs != previous.inputs {
            let read = |lookup: &LookupSpec| self.lookups.read(lookup);
            let next = LoadInputs {
                catalog: &self.fetcher.catalog,
                kind: key.0,
                document: object,
                status,
                plugins: &plugins,
                lookups: looked_up.map(|_| &read as LookupSource),
                has_namespace: &has_namespace,
            };
            let load = Arc::unwrap_or_clone(previous).next(&next, &self.metrics);
            self.loads.insert(key.clone(), PolicyLoad { inputs, ..load }.into());
            pass.is_changed = true;
        }
        let is_lasting =
            !is_waiting && object["spec"]["lookups"].is_null() && !plugins.keys().any(is_remote);
        Visit { is_lasting, document }
    }

    /// How this very object last loaded, as opposed to a deleted one of the same name.
    fn previous(&self, key: &(PolicyKind, String), document: &Value) -> Arc<PolicyLoad> {
        let uid = document["metadata"]["uid"].as_str().unwrap_or("");
        let known = self.loads.get(key).filter(|load| load.uid == uid).cloned();
        known.unwrap_or_else(|| PolicyLoad { uid: uid.to_owned(), ..Default::default() }.into())
    }

    fn look_up(&self, object: &Value, status: &PolicyStatus, previous: &PolicyLoad) -> Plugins {
        let availability = |reference: &str| {
            if !reference.starts_with(oci::SCHEME) {
                return self.fetcher.local(reference);
            }
            // The status comes first: it is what every replica sees.
            let pin = pinned_digest(&status.plugins, reference)
                .or(pinned_digest(&previous.plugins, reference));
            self.fetcher.remote(&previous.uid, reference, pin.map(str::to_owned))
        };
        let mutators = object["spec"]["mutators"]
            .as_array()
            .filter(|_| !ObjectView::of(object).is_being_deleted());
        let references =
            mutators.into_iter().flatten().filter_map(|mutator| mutator["plugin"].as_str());
        references.map(|reference| (reference.to_owned(), availability(reference))).collect()
    }
}

/// The pinned references of those that came from a registry.
fn pulled(plugins: &Plugins) -> impl Iterator<Item = String> {
    let remote = plugins.iter().filter(|(reference, _)| reference.starts_with(oci::SCHEME));
    remote.filter_map(|(reference, plugin)| oci::pinned(reference, plugin.digest()?).ok())
}

fn inputs(document: &Value, plugins: &Plugins) -> String {
    let states = plugins.values().map(Availability::state);
    let metadata = &document["metadata"];
    format!(
        "{} {} {}",
        metadata["generation"],
        metadata["deletionTimestamp"],
        states.collect::<Vec<_>>().join(" ")
    )
}
