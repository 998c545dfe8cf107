//! Which answers a policy gets about what changes by itself: replicas, images and what would fit.
//!
//! A workload's record keeps the answers that each policy got. A deploy asks afresh. Every other evaluation gets the
//! recorded answers again, so it comes to the same edits whatever has changed since, and nothing restarts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::edit::Path;
use crate::model::footprint::Footprint;
use crate::model::journal::EditError;
use crate::model::pod::PodContext;
use crate::model::pod::facts::{Additions, FactSource, ImagePlatforms, UnreadImage};
use crate::support::crypto::short_hash;
use crate::support::text::clip;

/// By the policy's name.
pub type RecordedFacts = BTreeMap<String, PolicyFacts>;

/// The answers that one policy got about one workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyFacts {
    /// The digest of the rules that asked. Other rules ask afresh.
    rules: String,
    /// By the path of the template.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    replicas: BTreeMap<String, Option<i32>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    images: BTreeMap<String, Option<Vec<String>>>,
    /// By the digest of the question.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    fits: BTreeMap<String, Option<bool>>,
}

/// An image that a policy had to go without.
#[derive(Clone, Debug)]
pub struct UnknownImage {
    pub image: String,
    pub why: UnreadImage,
}

#[derive(Debug, Default)]
struct Reading {
    facts: PolicyFacts,
    unknown: Option<UnknownImage>,
}

/// The answers of one write, in all the chains that it runs.
#[derive(Debug, Default)]
pub struct FactLedger {
    recorded: RecordedFacts,
    /// Without this, a recorded answer only stands in for an image that cannot be read now.
    binds: bool,
    read: Mutex<BTreeMap<String, Reading>>,
}

/// What one policy asks about one template.
#[derive(Debug)]
struct LedgerPage {
    ledger: Arc<FactLedger>,
    policy: String,
    rules: String,
    template: String,
    present: Arc<PodContext>,
}

impl std::fmt::Display for UnknownImage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the image `{}` cannot be read: {}", clip(&self.image, 200), self.why)
    }
}

impl PolicyFacts {
    fn is_empty(&self) -> bool {
        self.replicas.is_empty() && self.images.is_empty() && self.fits.is_empty()
    }

    /// Adds the answers of the same rules that it lacks.
    pub fn extend_with(&mut self, older: &Self) {
        if self.rules == older.rules {
            let newer = std::mem::replace(self, older.clone());
            self.replicas.extend(newer.replicas);
            self.images.extend(newer.images);
            self.fits.extend(newer.fits);
        }
    }

    /// Those that all of its images have.
    fn platforms(&self) -> Option<BTreeSet<&String>> {
        let each = self.images.values().map(|all| all.as_ref().map(BTreeSet::from_iter));
        each.collect::<Option<Vec<_>>>()?.into_iter().reduce(|a, b| &a & &b)
    }
}

impl FactLedger {
    pub fn afresh(recorded: RecordedFacts) -> Arc<Self> {
        Arc::new(Self { recorded, ..Self::default() })
    }

    pub fn bound_by(recorded: RecordedFacts) -> Arc<Self> {
        Arc::new(Self { recorded, binds: true, ..Self::default() })
    }

    /// The context in which a policy with these rules sees the template at this path.
    pub fn context_for(
        self: &Arc<Self>,
        policy: &str,
        rules: &str,
        template: &Path,
        present: Arc<PodContext>,
    ) -> Arc<PodContext> {
        let (ledger, template) = (self.clone(), template.to_string());
        let (policy, rules, context) = (policy.to_owned(), rules.to_owned(), (*present).clone());
        let page = LedgerPage { ledger, policy, rules, template, present };
        Arc::new(PodContext { facts: Some(Arc::new(page)), ..context })
    }

    /// The answers that have been given.
    pub fn answers(&self) -> RecordedFacts {
        let read = self.read.lock();
        let asking = read.iter().filter(|(_, reading)| !reading.facts.is_empty());
        asking.map(|(policy, reading)| (policy.clone(), reading.facts.clone())).collect()
    }

    pub fn has_asked(&self, policy: &str) -> bool {
        self.read.lock().contains_key(policy)
    }

    /// One whose registry may yet answer goes before any other.
    pub fn unknown_image(&self, policy: &str) -> Option<UnknownImage> {
        self.read.lock().get(policy)?.unknown.clone()
    }

    /// An image whose registry may yet answer, and of which nothing is on record.
    pub fn awaited_image(&self, policy: &str) -> Option<UnknownImage> {
        self.unknown_image(policy).filter(|one| matches!(one.why, UnreadImage::Unavailable(_)))
    }

    /// Whether the images may lack a platform that they had when the policy made its recorded edits.
    pub fn has_lost_platform(&self, policy: &str) -> bool {
        let read = self.read.lock();
        let earlier = self.recorded.get(policy).and_then(PolicyFacts::platforms);
        earlier.zip(read.get(policy)).is_some_and(|(earlier, Reading { facts, unknown })| {
            unknown.is_some() || facts.platforms().is_some_and(|now| !earlier.is_subset(&now))
        })
    }
}

impl LedgerPage {
    fn with_reading<T>(&self, work: impl FnOnce(&mut Reading) -> T) -> T {
        let start = || Reading {
            facts: PolicyFacts { rules: self.rules.clone(), ..PolicyFacts::default() },
            unknown: None,
        };
        work(self.ledger.read.lock().entry(self.policy.clone()).or_insert_with(start))
    }

    fn binding(&self) -> Option<&PolicyFacts> {
        let recorded = self.ledger.recorded.get(&self.policy);
        recorded.filter(|facts| self.ledger.binds && facts.rules == self.rules)
    }

    fn note_unknown(&self, image: &str, why: UnreadImage) {
        self.with_reading(|reading| {
            if reading.unknown.is_none() || matches!(why, UnreadImage::Unavailable(_)) {
                reading.unknown = Some(UnknownImage { image: image.to_owned(), why });
            }
        })
    }
}

impl FactSource for LedgerPage {
    fn replicas(&self, pod: &PodContext) -> Result<Option<i32>, EditError> {
        let answer = match self.binding().and_then(|facts| facts.replicas.get(&self.template)) {
            Some(recorded) => *recorded,
            None => self.present.facts().replicas(pod)?,
        };
        Ok(self
            .with_reading(|one| *one.facts.replicas.entry(self.template.clone()).or_insert(answer)))
    }

    fn image(&self, image: &str) -> Result<ImagePlatforms, EditError> {
        let last_known = || self.ledger.recorded.get(&self.policy)?.images.get(image)?.clone();
        let unread = || UnreadImage::Refused("it is tried again at the next deploy".to_owned());
        let answer = match self.binding().and_then(|facts| facts.images.get(image)) {
            Some(recorded) => recorded.clone().ok_or_else(unread),
            None => self.present.facts().image(image)?.or_else(|why| last_known().ok_or(why)),
        };
        if let Err(why) = &answer {
            self.note_unknown(image, why.clone());
        }
        // Which registries may be asked is a setting, and does not change by itself.
        if answer != Err(UnreadImage::NotAsked) {
            self.with_reading(|one| one.facts.images.insert(image.to_owned(), answer.clone().ok()));
        }
        Ok(answer)
    }

    fn could_run(
        &self,
        pod: &PodContext,
        view: &Value,
        added: &Additions,
    ) -> Result<Option<bool>, EditError> {
        // An earlier policy may have resized the pod, which makes it another question.
        let requests = Footprint::of(view)?.effective().requests;
        let sizes: Vec<_> =
            requests.iter().map(|(name, one)| (name, one.millis().to_string())).collect();
        let question = json!([self.template, added.labels, added.tolerations, sizes]).to_string();
        let key = format!("{:016x}", short_hash(question.as_bytes()));
        let answer = match self.binding().and_then(|facts| facts.fits.get(&key)) {
            Some(recorded) => *recorded,
            None => self.present.facts().could_run(pod, view, added)?,
        };
        Ok(self.with_reading(|one| *one.facts.fits.entry(key).or_insert(answer)))
    }
}
