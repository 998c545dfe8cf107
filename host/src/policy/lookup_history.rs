//! Remembers looked-up objects that have gone, for the expressions that fail without them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::loaded::Policy;
use super::lookups::{LookupSource, Lookups};
use super::spec::LookupSpec;
use crate::workload::ObjectView;

/// Of one lookup. Those that went first are forgotten first.
const MAX_GONE: usize = 1_000;

/// Whether there is a namespace of this name.
type HasNamespace<'a> = &'a dyn Fn(&str) -> bool;

#[derive(Clone, Default)]
struct LookupMemory {
    present: Arc<[Arc<Value>]>,
    /// The latest first.
    gone: Arc<[Arc<Value>]>,
    /// Whether an object serves only its own namespace, so that nothing needs it once that has gone.
    is_per_namespace: bool,
}

#[derive(Clone, Default)]
pub struct LookupHistory {
    /// By the lookup's key.
    memories: HashMap<String, LookupMemory>,
    /// That of the policy which `missed` is about. Under a new one, every workload is evaluated again.
    revision: String,
    missed: Arc<Mutex<BTreeMap<String, String>>>,
}

fn identity(object: &Value) -> (Option<&str>, &str) {
    let view = ObjectView::of(object);
    (view.namespace(), view.name())
}

impl LookupMemory {
    fn is_of_use(&self, object: &Value, has_namespace: HasNamespace) -> bool {
        !self.is_per_namespace || identity(object).0.is_none_or(has_namespace)
    }

    fn next(
        &self,
        lookup: &LookupSpec,
        present: &[Arc<Value>],
        has_namespace: HasNamespace,
    ) -> Self {
        let names: HashSet<_> = present.iter().map(|object| identity(object)).collect();
        let gone = self.present.iter().chain(&*self.gone).filter(|object| {
            !names.contains(&identity(object)) && self.is_of_use(object, has_namespace)
        });
        Self {
            present: present.into(),
            gone: gone.take(MAX_GONE).cloned().collect(),
            is_per_namespace: lookup.namespace.is_none(),
        }
    }
}

impl LookupHistory {
    /// The policy with its lookups read, and the history that follows this one.
    pub fn read(
        &self,
        policy: Policy,
        source: LookupSource,
        has_namespace: HasNamespace,
    ) -> (Policy, Self) {
        let specs = policy.spec.lookups.clone();
        let found: HashMap<_, _> = specs.values().map(|spec| (spec.key(), source(spec))).collect();
        let mut policy = policy.with_lookups(&|spec| found[&spec.key()].clone());
        let nothing = LookupMemory::default();
        let remember = |spec: &LookupSpec| {
            let key = spec.key();
            let (earlier, present) = (self.memories.get(&key).unwrap_or(&nothing), &found[&key]);
            let memory = earlier.next(spec, present.as_deref().unwrap_or_default(), has_namespace);
            (key, memory)
        };
        let memories: HashMap<_, _> = specs.values().map(remember).collect();
        let missed =
            if policy.revision == self.revision { self.missed.clone() } else { Arc::default() };
        missed.lock().retain(|namespace, _| namespace.is_empty() || has_namespace(namespace));
        if memories.values().any(|memory| !memory.gone.is_empty())
            && let Some(lookups) = Arc::get_mut(&mut policy.lookups)
        {
            let with_gone = |spec: &LookupSpec| {
                let LookupMemory { present, gone, .. } = &memories[&spec.key()];
                Ok([&**present, &**gone].concat())
            };
            lookups.former = Some(Lookups::new(&specs, &with_gone).into());
            lookups.missed = missed.clone();
        }
        let history = Self { memories, revision: policy.revision.clone(), missed };
        (policy, history)
    }

    /// How an expression has failed without an object that has gone, if one has.
    pub fn trouble(&self) -> Option<String> {
        let missed = self.missed.lock();
        let (namespace, failure) = missed.first_key_value()?;
        let place = if namespace.is_empty() {
            String::new()
        } else {
            format!(" in namespace {namespace},")
        };
        Some(format!(
            "a looked-up object is gone, and its last values still serve:{place} {failure}"
        ))
    }

    /// Changes when reading again would forget something, or find other trouble.
    pub fn state(&self, has_namespace: HasNamespace) -> String {
        let useless = self.memories.values().flat_map(|memory| {
            memory.gone.iter().filter(|object| !memory.is_of_use(object, has_namespace))
        });
        let missed =
            self.missed.lock().keys().filter(|name| name.is_empty() || has_namespace(name)).count();
        format!("{} {} {missed}", self.revision, useless.count())
    }
}
