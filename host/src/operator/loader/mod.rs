//! Keeps the loaded policies in step with their documents and their plugins' files.
//!
//! Nothing here waits for a compilation or a registry. Those run in the background, and until they end a
//! policy keeps its last good chain.

mod fetch;
mod files;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::state::Shared;
use crate::catalog::oci;
use crate::model::grant;
use crate::policy::spec::{Existing, MutatorSpec, Spec};
use crate::policy::status::{PluginStatus, Status};
use crate::policy::{self, Policy, PolicySet};
use crate::problem::{Problem, Result};
use crate::sandbox::World;
use fetch::{Availability, Fetcher};

/// Files are polled, which also sees a ConfigMap's swap of symbolic links and works on any volume.
const POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Default)]
pub struct Load {
    pub uid: String,
    pub generation: i64,
    /// What serves: the latest version, or else the last good one, or else one whose broken mutators fail.
    pub policy: Option<Arc<Policy>>,
    /// The reason and the message, unless the latest version serves.
    pub trouble: Option<(&'static str, String)>,
    pub plugins: Vec<PluginStatus>,
    last_good: Option<Arc<Policy>>,
    /// Changes whenever loading again could end otherwise.
    inputs: String,
}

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
        policy::load_files(&shared.args.policies, &shared.catalog, &mut |own| {
            Some(shared.catalog.load(&own.plugin))
        })?;
        loader.pass();
    }
    tokio::spawn(async move {
        let shared = loader.shared.clone();
        let mut rung = shared.bell.subscribe();
        loop {
            tokio::task::block_in_place(|| loader.pass());
            tokio::time::sleep(Duration::from_millis(20)).await;
            let _ = tokio::time::timeout(POLL, rung.changed()).await;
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
            dropped_in.for_each(|name| drop(self.fetcher.local(&name)));
        }
        let (mut loads, mut changed, mut waiting, mut in_use) =
            (BTreeMap::new(), false, false, BTreeSet::new());
        for world in [World::Pod, World::Node] {
            waiting |= !shared.documents(world).is_synced();
            for (name, document) in shared.documents(world).read().clone() {
                let key = (world.policy_kind(), name);
                let uid = document["metadata"]["uid"].as_str().unwrap_or("");
                let previous = shared.loads.read().get(&key).filter(|own| own.uid == uid).cloned();
                let previous =
                    previous.unwrap_or_else(|| Load { uid: uid.to_owned(), ..Default::default() });
                let plugins = self.look_up(&document, &previous);
                waiting |= plugins.values().any(|own| matches!(own, Availability::Fetching));
                let pulled =
                    plugins.iter().filter(|(reference, _)| reference.starts_with(oci::SCHEME));
                in_use.extend(
                    pulled
                        .filter_map(|(reference, own)| oci::pinned(reference, own.digest()?).ok()),
                );
                let inputs = inputs(&document, &plugins);
                changed |= inputs != previous.inputs;
                let load = if inputs == previous.inputs {
                    previous
                } else {
                    Load { inputs, ..self.load(world, &document, &plugins, previous) }
                };
                loads.insert(key, load);
            }
        }
        let starting = shared.policies.read().is_none();
        if changed || loads.len() != shared.loads.read().len() || (starting && !waiting) {
            if !(starting && waiting) {
                *shared.policies.write() = Some(Arc::new(PolicySet::new(
                    loads.values().filter_map(|own| own.policy.clone()),
                )));
            }
            *shared.loads.write() = loads;
            shared.bell.send_replace(());
            self.fetcher.forget_unused(in_use);
        }
    }

    /// The state of each plugin that a document names.
    fn look_up(&self, document: &Value, previous: &Load) -> BTreeMap<String, Availability> {
        let mutators = document["spec"]["mutators"].as_array().filter(|_| !is_retiring(document));
        let look_up = |reference: &str| {
            let availability = match reference.starts_with(oci::SCHEME) {
                false => self.fetcher.local(reference),
                true => {
                    // The status comes first: it is what every replica sees.
                    let mut known =
                        Status::of(document).plugins.into_iter().chain(previous.plugins.clone());
                    self.fetcher.remote(
                        &previous.uid,
                        reference,
                        known.find(|own| own.plugin == reference).map(|own| own.digest),
                    )
                }
            };
            (reference.to_owned(), availability)
        };
        mutators
            .into_iter()
            .flatten()
            .filter_map(|own| own["plugin"].as_str())
            .map(look_up)
            .collect()
    }

    fn load(
        &self,
        world: World,
        document: &Value,
        plugins: &BTreeMap<String, Availability>,
        previous: Load,
    ) -> Load {
        let name = document["metadata"]["name"].as_str().unwrap_or("");
        let mut load = Load {
            generation: document["metadata"]["generation"].as_i64().unwrap_or(0),
            trouble: None,
            ..previous
        };
        let mut flaws = Vec::new();
        let outline = policy::outline(document, &mut flaws);
        if is_retiring(document) {
            load.policy = Some(Arc::new(retired(world, name, outline.ok().map(|own| own.spec))));
            return load;
        }
        let accepted = if load.last_good.is_some() {
            load.plugins.clone()
        } else {
            Status::of(document).plugins
        };
        let mut held = false;
        let mut resolve = |own: &MutatorSpec| match plugins.get(&own.plugin)? {
            Availability::Ready { plugin, .. } => {
                let widening = self.widening(own, &plugin.description.grants, &accepted);
                held |= widening.is_some();
                Some(widening.map_or_else(|| Ok(plugin.clone()), Err))
            }
            Availability::Failed(problem) => Some(Err(problem.clone())),
            Availability::Fetching | Availability::Unpinned => None,
        };
        let built = outline.map(|outline| policy::build(outline, &mut resolve, &mut flaws));
        flaws.extend(built.as_ref().err().cloned());
        let built = built.ok().map(Arc::new);
        let missing = built.iter().flat_map(|own| &own.mutators).find(|own| own.plugin.is_err());
        let trouble = match (flaws.into_iter().next(), missing) {
            (Some(flaw), _) => {
                let about_plugin = flaw.path.key_at(3) == Some("plugin");
                let reason = if held {
                    "GrantsWidened"
                } else if about_plugin {
                    "PluginFailed"
                } else {
                    "Invalid"
                };
                self.shared.metrics.load_failure(name);
                Some((reason, flaw.into_problem().to_string()))
            }
            (None, Some(mutator)) => {
                Some(("Loading", format!("plugin `{}` is being pulled or compiled", mutator.name)))
            }
            (None, None) => None,
        };
        let described = |(reference, own): (&String, &Availability)| {
            let earlier = accepted.iter().find(|own| own.plugin == *reference).cloned();
            let Availability::Ready { plugin, digest } = own else { return earlier };
            let (version, grants) =
                (plugin.description.version.clone(), plugin.description.grants.clone());
            let current =
                PluginStatus { plugin: reference.clone(), version, digest: digest.clone(), grants };
            earlier.filter(|_| trouble.is_some()).or(Some(current))
        };
        load.plugins = if built.is_some() {
            plugins.iter().filter_map(described).collect()
        } else {
            accepted.clone()
        };
        let Some((reason, message)) = trouble else {
            tracing::info!(
                policy = name,
                revision = built.as_ref().map(|own| &own.revision),
                "loaded a policy"
            );
            return Load { policy: built.clone(), last_good: built, ..load };
        };
        let consequence = match (&load.last_good, &built) {
            (Some(_), _) => "the last good version still serves",
            (None, Some(_)) => "what the policy matches follows the mutator's onError",
            (None, None) => "the policy matches nothing",
        };
        match reason {
            "Loading" => tracing::debug!(policy = name, cause = message, "waiting for a plugin"),
            _ => tracing::warn!(
                policy = name,
                reason,
                cause = message,
                consequence,
                "cannot load a policy"
            ),
        }
        Load {
            policy: load.last_good.clone().or(built),
            trouble: Some((reason, format!("{message} ({consequence})"))),
            ..load
        }
    }

    /// The refusal of a replacement that asks for grants which neither its forerunner had nor the policy lists.
    fn widening(
        &self,
        own: &MutatorSpec,
        declared: &[String],
        accepted: &[PluginStatus],
    ) -> Option<Problem> {
        // Bundled plugins change only with podloom itself.
        if self.shared.catalog.is_bundled(&own.plugin) {
            return None;
        }
        let before = &accepted.iter().find(|earlier| earlier.plugin == own.plugin)?.grants;
        let listed = own.grants.as_deref().unwrap_or_default();
        let more: Vec<_> = declared
            .iter()
            .filter(|wanted| !grant::covers(before, wanted) && !grant::covers(listed, wanted))
            .cloned()
            .collect();
        (!more.is_empty()).then(|| {
            Problem::input(format!(
                "the new `{}` is held: it also asks for {}",
                own.plugin,
                more.join(", ")
            ))
            .hint(format!("to accept it, set the mutator's `grants` to [{}]", declared.join(", ")))
        })
    }
}

fn is_retiring(document: &Value) -> bool {
    !document["metadata"]["deletionTimestamp"].is_null()
}

/// Undo needs no plugin, so it works even for a policy that no longer loads.
fn retired(world: World, name: &str, spec: Option<Spec>) -> Policy {
    let mut spec = spec.unwrap_or_else(|| {
        let mut spec = Spec::default();
        spec.rollout.existing = Existing::Paced;
        spec
    });
    spec.mutators.clear();
    let outline = Policy::outlined(name, world, spec);
    policy::build(outline, &mut |_| None, &mut Vec::new()).retired()
}

fn inputs(document: &Value, plugins: &BTreeMap<String, Availability>) -> String {
    let states = plugins.values().map(|own| match own {
        Availability::Failed(problem) => problem.message.as_str(),
        own => own.digest().unwrap_or("pending"),
    });
    let metadata = &document["metadata"];
    format!(
        "{} {} {}",
        metadata["generation"],
        metadata["deletionTimestamp"],
        states.collect::<Vec<_>>().join(" ")
    )
}
