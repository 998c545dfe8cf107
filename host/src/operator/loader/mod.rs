//! Keeps the loaded policies in step with their documents and their plugins' files.
//!
//! Nothing here waits for a compilation or a registry. Those run in the background, and until they end a
//! policy keeps its last good chain.

mod fetch;
mod files;
mod load;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

pub use load::Load;

use super::state::Shared;
use crate::plugin::oci;
use crate::plugin::sandbox::PolicyKind;
use crate::policy::status::PolicyStatus;
use crate::policy::{self, PolicySet};
use crate::support::error::Result;
use fetch::{Availability, Fetcher};

/// Files are polled, which also sees a ConfigMap's swap of symbolic links and works on any volume.
const POLL: Duration = Duration::from_millis(250);

/// The state of each plugin that a document names.
type Plugins = BTreeMap<String, Availability>;

struct Loader {
    shared: Arc<Shared>,
    fetcher: Fetcher,
    files: files::PolicyFiles,
}

/// With policy files, their first reading must succeed.
pub fn start(shared: &Arc<Shared>) -> Result<()> {
    let mut loader =
        Loader { shared: shared.clone(), fetcher: Fetcher::new(shared), files: Default::default() };
    if shared.live.is_none() {
        policy::load_files(&shared.args.policies, &shared.catalog, &mut |mutator| {
            Some(shared.catalog.load(&mutator.plugin))
        })?;
        loader.pass();
    }
    tokio::spawn(async move {
        let shared = loader.shared.clone();
        let mut changes = shared.signal.subscribe();
        loop {
            tokio::task::block_in_place(|| loader.pass());
            tokio::time::sleep(Duration::from_millis(20)).await;
            let _ = tokio::time::timeout(POLL, changes.changed()).await;
        }
    });
    Ok(())
}

impl Loader {
    fn pass(&mut self) {
        let shared = self.shared.clone();
        if shared.live.is_none() {
            self.files.refresh(&shared);
        } else {
            // Compiled ahead, so that a policy which names one is checked in full when it is applied.
            let dropped_in =
                shared.catalog.names().into_iter().filter(|name| !shared.catalog.is_bundled(name));
            for name in dropped_in {
                self.fetcher.local(&name);
            }
        }
        let mut loads = BTreeMap::new();
        let mut changed = false;
        let mut waiting = false;
        let mut in_use = BTreeSet::new();
        for policy_kind in [PolicyKind::Pod, PolicyKind::Node] {
            waiting |= !shared.documents(policy_kind).is_synced();
            // A copy, so that the watch is not locked out while plugins load.
            let documents = shared.documents(policy_kind).read().clone();
            for (name, document) in documents {
                let key = (policy_kind.name(), name);
                let previous = self.previous(&key, &document);
                let plugins = self.look_up(&document, &previous);
                waiting |= plugins.values().any(|plugin| matches!(plugin, Availability::Fetching));
                in_use.extend(pulled(&plugins));
                let inputs = inputs(&document, &plugins);
                changed |= inputs != previous.inputs;
                let load = if inputs == previous.inputs {
                    previous
                } else {
                    Load { inputs, ..previous.next(&shared, policy_kind, &document, &plugins) }
                };
                loads.insert(key, load);
            }
        }
        let starting = shared.policies.read().is_none();
        if changed || loads.len() != shared.loads.read().len() || (starting && !waiting) {
            if !(starting && waiting) {
                let serving = PolicySet::new(loads.values().filter_map(|load| load.policy.clone()));
                *shared.policies.write() = Some(Arc::new(serving));
            }
            *shared.loads.write() = loads;
            shared.signal.send_replace(());
            self.fetcher.forget_unused(in_use);
        }
    }

    /// How this very object last loaded, as opposed to a deleted one of the same name.
    fn previous(&self, key: &(&'static str, String), document: &Value) -> Load {
        let uid = document["metadata"]["uid"].as_str().unwrap_or("");
        let known = self.shared.loads.read().get(key).filter(|load| load.uid == uid).cloned();
        known.unwrap_or_else(|| Load { uid: uid.to_owned(), ..Default::default() })
    }

    fn look_up(&self, document: &Value, previous: &Load) -> Plugins {
        let availability = |reference: &str| {
            if !reference.starts_with(oci::SCHEME) {
                return self.fetcher.local(reference);
            }
            // The status comes first: it is what every replica sees.
            let mut known =
                PolicyStatus::of(document).plugins.into_iter().chain(previous.plugins.clone());
            let pin = known.find(|status| status.plugin == reference).map(|status| status.digest);
            self.fetcher.remote(&previous.uid, reference, pin)
        };
        let mutators = document["spec"]["mutators"].as_array().filter(|_| !is_retiring(document));
        let references =
            mutators.into_iter().flatten().filter_map(|mutator| mutator["plugin"].as_str());
        references.map(|reference| (reference.to_owned(), availability(reference))).collect()
    }
}

fn is_retiring(document: &Value) -> bool {
    !document["metadata"]["deletionTimestamp"].is_null()
}

/// The pinned references of those that came from a registry.
fn pulled(plugins: &Plugins) -> impl Iterator<Item = String> {
    let remote = plugins.iter().filter(|(reference, _)| reference.starts_with(oci::SCHEME));
    remote.filter_map(|(reference, plugin)| oci::pinned(reference, plugin.digest()?).ok())
}

fn inputs(document: &Value, plugins: &Plugins) -> String {
    let states = plugins.values().map(|plugin| match plugin {
        Availability::Failed(problem) => problem.message.as_str(),
        plugin => plugin.digest().unwrap_or("pending"),
    });
    let metadata = &document["metadata"];
    format!(
        "{} {} {}",
        metadata["generation"],
        metadata["deletionTimestamp"],
        states.collect::<Vec<_>>().join(" ")
    )
}
