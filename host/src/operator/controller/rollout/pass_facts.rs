//! The facts that one pass evaluates with. A pass never waits for one: what lacks a fact is left for a later pass.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::engine::facts::PresentFacts;
use crate::model::pod::ClusterFacts;
use crate::model::pod::facts::FactSource;
use crate::operator::fact_fetcher::{Asker, FactFetcher};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::facts::{FactName, FactSheet};

#[derive(Default)]
pub struct PassFacts {
    pub cluster: Arc<ClusterFacts>,
    pub source: Option<Arc<dyn FactSource>>,
    sheet: Arc<FactSheet>,
    fetcher: Option<Arc<FactFetcher>>,
    missed: Mutex<BTreeSet<FactName>>,
}

impl PassFacts {
    pub fn new(snapshot: &ClusterSnapshot, fetcher: &Arc<FactFetcher>) -> Self {
        let sheet = fetcher.sheet(Asker::Controller);
        Self {
            cluster: snapshot.facts.clone(),
            source: Some(PresentFacts::shared(snapshot, &sheet)),
            sheet,
            fetcher: Some(fetcher.clone()),
            missed: Mutex::default(),
        }
    }

    #[cfg(test)]
    pub fn of(cluster: &Arc<ClusterFacts>) -> Self {
        Self { cluster: cluster.clone(), ..Self::default() }
    }

    /// The result of some work, or the facts that it lacked.
    pub fn attempt<T>(&self, work: impl FnOnce() -> T) -> Result<T, Vec<FactName>> {
        let (result, missing) = (work(), self.sheet.take_missing());
        if missing.is_empty() {
            return Ok(result);
        }
        self.missed.lock().extend(missing.iter().cloned());
        Err(missing.into_iter().collect())
    }

    /// Whether another attempt would only lack one of these again.
    pub fn awaits(&self, names: &[FactName]) -> bool {
        self.fetcher.as_ref().is_some_and(|fetcher| fetcher.is_fetching(names))
    }

    /// Starts to fetch all that the attempts so far have lacked.
    pub fn fetch_missed(&self) {
        if let Some(fetcher) = &self.fetcher {
            fetcher.start(std::mem::take(&mut self.missed.lock()), Asker::Controller);
        }
    }

    /// For the steps, which have been decided on and so make do with the answers that there are.
    pub fn stop_waiting(&self) {
        self.sheet.stop_waiting();
    }
}
