//! Reads of what changes by itself: replicas, what an image is built for, and the nodes that there are.

use std::fmt;

use serde_json::{Value, json};

use super::{PodContext, PodDraft};
use crate::model::edit::{Change, Path};
use crate::model::journal::{self, EditError};
use crate::model::read;
use crate::model::types::{Labels, Toleration};

/// Why it is not known what an image is built for.
#[derive(Clone, Debug, PartialEq)]
pub enum UnreadImage {
    /// Its registry is not one that may be asked.
    NotAsked,
    /// Its registry gave no answer, and may give one later.
    Unavailable(String),
    /// The answer was a refusal, or names no platform.
    Refused(String),
}

/// Each is written `os/arch`. They are sorted.
pub type ImagePlatforms = Result<Vec<String>, UnreadImage>;

/// The workload whose replicas a pod is one of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScaleTarget {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// What a fit query adds to a pod.
pub struct Additions<'a> {
    pub labels: &'a Labels,
    pub tolerations: &'a [Toleration],
}

/// Each method fails with [`EditError::MissingFact`] if its answer has yet to be fetched.
pub trait FactSource: fmt::Debug + Send + Sync {
    fn replicas(&self, pod: &PodContext) -> Result<Option<i32>, EditError>;
    fn image(&self, image: &str) -> Result<ImagePlatforms, EditError>;
    fn could_run(
        &self,
        pod: &PodContext,
        view: &Value,
        added: &Additions,
    ) -> Result<Option<bool>, EditError>;
}

/// Stands where there is no cluster and no registry.
#[derive(Debug)]
struct NoFacts;

impl FactSource for NoFacts {
    fn replicas(&self, pod: &PodContext) -> Result<Option<i32>, EditError> {
        Ok(pod.stated_replicas)
    }

    fn image(&self, _: &str) -> Result<ImagePlatforms, EditError> {
        Ok(Err(UnreadImage::NotAsked))
    }

    fn could_run(
        &self,
        _: &PodContext,
        _: &Value,
        _: &Additions,
    ) -> Result<Option<bool>, EditError> {
        Ok(None)
    }
}

impl fmt::Display for UnreadImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAsked => f.write_str("--image-registry does not list its registry"),
            Self::Unavailable(cause) | Self::Refused(cause) => f.write_str(cause),
        }
    }
}

impl Additions<'_> {
    pub fn added_to(&self, view: &Value) -> Value {
        let mut view = view.clone();
        for (key, value) in self.labels {
            let path = Path::of(&["spec", "nodeSelector"]).key(key.clone());
            Change::Set { old: None, new: Some(json!(value)) }.apply(&path, &mut view);
        }
        for toleration in self.tolerations {
            Change::Add(journal::json(toleration))
                .apply(&Path::of(&["spec", "tolerations"]), &mut view);
        }
        view
    }
}

impl PodContext {
    pub fn facts(&self) -> &dyn FactSource {
        self.facts.as_deref().unwrap_or(&NoFacts)
    }

    /// Each of the pod's images once, with what it is built for.
    pub fn images(&self, view: &Value) -> Result<Vec<(String, ImagePlatforms)>, EditError> {
        let mut names: Vec<_> = read::containers(view)?.into_iter().map(|one| one.image).collect();
        names.sort();
        names.dedup();
        // All are asked for before the first that is missing ends this, so that they are fetched together.
        let answers: Vec<_> = names.iter().map(|name| self.facts().image(name)).collect();
        names.into_iter().zip(answers).map(|(name, answer)| Ok((name, answer?))).collect()
    }

    /// Those that every image of the pod has. `None` if one cannot be read.
    pub fn platforms(&self, view: &Value) -> Result<Option<Vec<String>>, EditError> {
        let each = self.images(view)?.into_iter().map(|(_, platforms)| platforms.ok());
        let shared = |mut all: Vec<String>, next: Vec<String>| {
            all.retain(|platform| next.contains(platform));
            all
        };
        Ok(each.collect::<Option<Vec<_>>>().and_then(|each| each.into_iter().reduce(shared)))
    }
}

impl PodDraft {
    pub fn replicas(&self) -> Result<Option<i32>, EditError> {
        self.context.facts().replicas(&self.context)
    }

    pub fn platforms(&self) -> Result<Option<Vec<String>>, EditError> {
        self.context.platforms(self.journal.document())
    }

    /// Only for the pod's own images, or a plugin could send any text to a registry.
    pub fn image_platforms(&self, image: &str) -> Result<Option<Vec<String>>, EditError> {
        let mut all = self.context.images(self.journal.document())?.into_iter();
        Ok(all.find(|(name, _)| name == image).and_then(|(_, platforms)| platforms.ok()))
    }

    pub fn could_run(
        &self,
        labels: &Labels,
        tolerations: &[Toleration],
    ) -> Result<Option<bool>, EditError> {
        self.journal.count_fit_query()?;
        self.journal.measure_list(labels.len().max(tolerations.len()))?;
        let added = Additions { labels, tolerations };
        self.context.facts().could_run(&self.context, self.journal.document(), &added)
    }
}
