//! The facts of one review, which waits only a short time for them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::reviewer::Reviewer;
use crate::engine::facts::PresentFacts;
use crate::model::pod::facts::FactSource;
use crate::operator::fact_fetcher::{Asker, FactFetcher};
use crate::policy::PolicySet;
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::facts::FactSheet;

/// Enough for a token and a manifest from a registry far away.
pub const MAX_FACT_WAIT: Duration = Duration::from_secs(2);

/// How long a review may wait for facts. The API server says in the query how long it waits for the review.
pub fn fact_wait(query: Option<&str>) -> Duration {
    let seconds =
        query.and_then(|query| query.strip_prefix("timeout=")?.strip_suffix('s')?.parse().ok());
    seconds.map_or(MAX_FACT_WAIT, |seconds| MAX_FACT_WAIT.min(Duration::from_secs(seconds) / 2))
}

pub struct ReviewFacts<'a> {
    fetcher: &'a Arc<FactFetcher>,
    pub sheet: Arc<FactSheet>,
    asker: Asker,
    deadline: Instant,
}

impl<'a> ReviewFacts<'a> {
    /// `None` where neither a policy nor the fit check could ask for any.
    pub fn new(
        reviewer: &'a Reviewer,
        policies: &PolicySet,
        snapshot: &ClusterSnapshot,
        asker: Asker,
        deadline: Instant,
    ) -> Option<Self> {
        let fetcher = reviewer.facts.as_ref()?;
        let checks_images =
            || fetcher.asks_registries() && snapshot.node_index().platforms.is_mixed;
        (policies.kinds().reads.has_facts() || checks_images()).then(|| Self {
            fetcher,
            sheet: fetcher.sheet(asker),
            asker,
            deadline,
        })
    }

    pub fn source(&self, snapshot: &ClusterSnapshot) -> Arc<dyn FactSource> {
        PresentFacts::shared(snapshot, &self.sheet)
    }

    /// Makes attempts until one has missed no fact.
    pub async fn settle<T, F: Future<Output = T>>(
        facts: Option<&Self>,
        attempt: impl Fn() -> F,
    ) -> T {
        loop {
            let result = attempt().await;
            let Some(Self { fetcher, sheet, asker, deadline }) =
                facts.filter(|one| one.sheet.has_missing())
            else {
                return result;
            };
            drop(result);
            Box::pin(fetcher.fill(sheet, *asker, *deadline)).await;
        }
    }
}
