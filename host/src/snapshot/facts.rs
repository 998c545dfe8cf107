//! Facts that are fetched only once an evaluation asks for them.
//!
//! The engine does no I/O. Where it needs a fact that is not here, it notes the fact's name and stops. Whoever
//! called it throws the result away, fetches what is [missing](FactSheet::take_missing), and tries again.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use serde_json::Value;

use crate::model::journal::EditError;
use crate::model::pod::facts::{ImagePlatforms, ScaleTarget, UnreadImage};
use crate::workload::{ObjectView, kinds};

/// A registry that gave no answer is asked again after this long, however old an answer may be.
const RETRY_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FactName {
    Image(String),
    /// What a Pod's owner states.
    Replicas(ScaleTarget),
    /// The minimum of the workload's HorizontalPodAutoscaler.
    MinReplicas(ScaleTarget),
}

#[derive(Clone, Debug, PartialEq)]
pub enum FactValue {
    Platforms(ImagePlatforms),
    /// Absent where there is no such object.
    Count(Option<i32>),
}

/// What has been fetched, each with its time.
#[derive(Default)]
pub struct FactStore(RwLock<HashMap<FactName, (FactValue, Instant)>>);

/// The times before which an answer, and the lack of one, are too old. Without them nothing is.
#[derive(Default)]
struct Cutoffs {
    answers: Option<Instant>,
    failures: Option<Instant>,
}

/// One caller's use of a store.
#[derive(Default)]
pub struct FactSheet {
    pub store: Arc<FactStore>,
    /// Set where the caller can ask registries, and the cluster.
    images: OnceLock<Cutoffs>,
    counts: OnceLock<Cutoffs>,
    was_asked: AtomicBool,
    missing: Mutex<BTreeSet<FactName>>,
    is_out_of_time: AtomicBool,
}

impl FactStore {
    pub fn insert(&self, name: FactName, value: FactValue) {
        self.0.write().insert(name, (value, Instant::now()));
    }

    /// With the time at which it was fetched.
    pub fn get(&self, name: &FactName) -> Option<(FactValue, Instant)> {
        self.0.read().get(name).cloned()
    }

    /// Takes over what another store has, whose word wins.
    pub fn absorb(&self, other: &Self) {
        let more = other.0.read().clone();
        self.0.write().extend(more);
    }

    /// Drops the older half once there are more than `most`.
    pub fn limit_to(&self, most: usize) {
        let mut all = self.0.write();
        if all.len() > most {
            let mut times: Vec<_> = all.values().map(|(_, at)| *at).collect();
            let middle = *times.select_nth_unstable(most / 2).1;
            all.retain(|_, (_, at)| *at > middle);
        }
    }

    /// Takes note of what a workload or an autoscaler says of replicas. `namespace` is for one that names none.
    pub fn add_scale(&self, view: ObjectView, namespace: &str) {
        let namespace = view.namespace().unwrap_or(namespace);
        if let Some((target, least)) = autoscaled(view, namespace) {
            self.insert(FactName::MinReplicas(target), FactValue::Count(Some(least)));
        } else if kinds::is_scaled(view.api_version, view.kind) {
            let (kind, name) = (view.kind.to_owned(), view.name().to_owned());
            let target = ScaleTarget { kind, namespace: namespace.to_owned(), name };
            let stated = count_or_one(&view.object["spec"]["replicas"]);
            self.insert(FactName::Replicas(target), FactValue::Count(Some(stated)));
        }
    }
}

pub fn count_or_one(count: &Value) -> i32 {
    count.as_i64().and_then(|count| count.try_into().ok()).unwrap_or(1)
}

/// For a HorizontalPodAutoscaler: its workload, and its minimum.
pub fn autoscaled(view: ObjectView, namespace: &str) -> Option<(ScaleTarget, i32)> {
    let is_autoscaler =
        (kinds::group(view.api_version), view.kind) == ("autoscaling", "HorizontalPodAutoscaler");
    let spec = is_autoscaler.then(|| &view.object["spec"])?;
    let text = |key: &str| spec["scaleTargetRef"][key].as_str().map(str::to_owned);
    let target =
        ScaleTarget { kind: text("kind")?, namespace: namespace.to_owned(), name: text("name")? };
    Some((target, count_or_one(&spec["minReplicas"])))
}

impl Cutoffs {
    fn new(max_age: Duration) -> Self {
        let now = Instant::now();
        Self {
            answers: now.checked_sub(max_age),
            failures: now.checked_sub(max_age.min(RETRY_AFTER)),
        }
    }
}

impl FactSheet {
    pub fn of(store: Arc<FactStore>) -> Self {
        Self { store, ..Self::default() }
    }

    /// From now on an image counts as missing unless it has been read, and no longer ago than this.
    pub fn ask_registries(&self, max_age: Option<Duration>) {
        self.images.get_or_init(|| max_age.map(Cutoffs::new).unwrap_or_default());
    }

    /// The same for replicas.
    pub fn ask_cluster(&self, max_age: Duration) {
        self.counts.get_or_init(|| Cutoffs::new(max_age));
    }

    /// Whether a result may hang on something that was fetched.
    pub fn was_asked(&self) -> bool {
        self.was_asked.load(Relaxed)
    }

    /// From now on an old answer will do, and an image that has none is unknown.
    pub fn stop_waiting(&self) {
        self.is_out_of_time.store(true, Relaxed);
    }

    /// Whether a result must be thrown away.
    pub fn has_missing(&self) -> bool {
        !self.missing.lock().is_empty()
    }

    pub fn take_missing(&self) -> BTreeSet<FactName> {
        std::mem::take(&mut self.missing.lock())
    }

    fn cutoffs(&self, name: &FactName) -> Option<&Cutoffs> {
        if matches!(name, FactName::Image(_)) { self.images.get() } else { self.counts.get() }
    }

    fn recent(&self, name: &FactName) -> Option<FactValue> {
        let (cutoffs, (value, at)) = self.cutoffs(name).zip(self.store.get(name))?;
        let has_failed = matches!(value, FactValue::Platforms(Err(UnreadImage::Unavailable(_))));
        (Some(at) >= if has_failed { cutoffs.failures } else { cutoffs.answers }).then_some(value)
    }

    pub fn has(&self, name: &FactName) -> bool {
        self.recent(name).is_some()
    }

    fn get(&self, name: FactName) -> Result<Option<FactValue>, EditError> {
        let can_ask = self.cutoffs(&name).is_some();
        self.was_asked.fetch_or(can_ask, Relaxed);
        if !can_ask || self.is_out_of_time.load(Relaxed) {
            return Ok(self.store.get(&name).map(|(value, _)| value));
        }
        self.recent(&name).map(Some).ok_or_else(|| {
            self.missing.lock().insert(name);
            EditError::MissingFact
        })
    }

    pub fn image(&self, image: &str) -> Result<ImagePlatforms, EditError> {
        Ok(match self.get(FactName::Image(image.to_owned()))? {
            Some(FactValue::Platforms(platforms)) => platforms,
            _ if self.images.get().is_none() => Err(UnreadImage::NotAsked),
            _ => Err(UnreadImage::Unavailable("its registry did not answer in time".to_owned())),
        })
    }

    pub fn count(&self, name: FactName) -> Result<Option<i32>, EditError> {
        Ok(match self.get(name)? {
            Some(FactValue::Count(count)) => count,
            _ => None,
        })
    }
}
