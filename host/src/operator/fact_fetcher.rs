//! Fetches the facts that the webhook's and the controller's evaluations have missed, each once at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::cluster::watch_cache::ChangeSignal;
use crate::cluster::{ApiError, Cluster};
use crate::plugin::oci::{ImageClient, Registry};
use crate::snapshot::facts::{FactName, FactSheet, FactStore, FactValue};

/// Workloads' owners choose the names, so both what is kept and what waits have a limit.
const MAX_KEPT: usize = 50_000;
const MAX_FETCHING: usize = 10_000;
/// The controller's fetches take only some of a registry's turns, so that a review need not queue behind them.
const PASS_TURNS: usize = 4;
/// After the API server has failed, the controller would otherwise ask again in its very next pass.
const REST: Duration = Duration::from_secs(1);

/// Who asks, which decides how new an answer must be.
#[derive(Clone, Copy, PartialEq)]
pub enum Asker {
    /// Its tag may have been pushed a moment ago.
    Deploy,
    /// They come in bursts.
    Pod,
    Controller,
}

pub struct FactFetcher {
    store: Arc<FactStore>,
    images: ImageClient,
    cluster: Option<Cluster>,
    /// Each token is cancelled when its fetch ends.
    fetching: Mutex<HashMap<FactName, CancellationToken>>,
    pass_turns: Semaphore,
    changes: ChangeSignal,
    /// A fetch outlives the review that began it, and that review's thread has other work.
    runtime: Handle,
}

impl Asker {
    /// The greatest age of an image's platforms, and of a count of replicas.
    fn max_ages(self) -> [Duration; 2] {
        match self {
            Self::Deploy => [1, 0],
            Self::Pod => [60, 2],
            Self::Controller => [300, 20],
        }
        .map(Duration::from_secs)
    }
}

impl FactFetcher {
    /// `store` has what files say, where there is no cluster.
    pub fn new(
        registry: &Registry,
        cluster: Option<Cluster>,
        store: Arc<FactStore>,
        changes: ChangeSignal,
    ) -> Arc<Self> {
        Arc::new(Self {
            store,
            // On disk, nothing would limit how much is kept.
            images: ImageClient::new(Registry { cache_folder: None, ..registry.clone() }),
            cluster,
            fetching: Mutex::default(),
            pass_turns: Semaphore::new(PASS_TURNS),
            changes,
            runtime: Handle::current(),
        })
    }

    pub fn asks_registries(&self) -> bool {
        self.images.may_ask()
    }

    pub fn sheet(&self, asker: Asker) -> Arc<FactSheet> {
        let (sheet, [images, counts]) = (FactSheet::of(self.store.clone()), asker.max_ages());
        if self.asks_registries() {
            sheet.ask_registries(Some(images));
        }
        if self.cluster.is_some() {
            sheet.ask_cluster(counts);
        }
        sheet.into()
    }

    pub fn is_fetching(&self, names: &[FactName]) -> bool {
        !names.is_empty() && {
            let fetching = self.fetching.lock();
            names.iter().any(|name| fetching.contains_key(name))
        }
    }

    /// Starts to fetch those that are not being fetched. Each token is cancelled when one of the fetches ends.
    pub fn start(
        self: &Arc<Self>,
        names: BTreeSet<FactName>,
        asker: Asker,
    ) -> Vec<CancellationToken> {
        let (mut fetching, mut ends) = (self.fetching.lock(), Vec::new());
        // One list of a namespace's autoscalers answers for all its workloads.
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for name in names {
            if fetching.len() < MAX_FETCHING && !fetching.contains_key(&name) {
                fetching.insert(name.clone(), CancellationToken::new());
                let batch = match &name {
                    FactName::MinReplicas(target) => Ok(target.namespace.clone()),
                    alone => Err(alone.clone()),
                };
                batches.entry(batch).or_default().push(name.clone());
            }
            ends.extend(fetching.get(&name).cloned());
        }
        for names in batches.into_values() {
            self.runtime.spawn(self.clone().fetch(names, asker));
        }
        ends
    }

    /// Fetches what an attempt has missed. Past the deadline the sheet makes do with what there is, while the fetches
    /// go on for the next review.
    pub async fn fill(self: &Arc<Self>, sheet: &FactSheet, asker: Asker, deadline: Instant) {
        let missing = sheet.take_missing();
        let ends = self.start(missing.clone(), asker);
        let all = join_all(ends.iter().map(CancellationToken::cancelled));
        let is_late = tokio::time::timeout_at(deadline.into(), all).await.is_err();
        if is_late || Instant::now() > deadline || !missing.iter().all(|name| sheet.has(name)) {
            sheet.stop_waiting();
        }
    }

    async fn fetch(self: Arc<Self>, names: Vec<FactName>, asker: Asker) {
        let is_pass = asker == Asker::Controller;
        let turn = if is_pass { self.pass_turns.acquire().await.ok() } else { None };
        let read = self.read(&names).await;
        drop(turn);
        if let Err(error) = read {
            tracing::warn!(%error, "cannot read a workload's replicas");
            tokio::time::sleep(if is_pass { REST } else { Duration::ZERO }).await;
        }
        self.store.limit_to(MAX_KEPT);
        let mut fetching = self.fetching.lock();
        names.iter().filter_map(|name| fetching.remove(name)).for_each(|end| end.cancel());
        if is_pass {
            self.changes.send_replace(());
        }
    }

    async fn read(&self, names: &[FactName]) -> Result<(), ApiError> {
        let keep = |name: &FactName, value| self.store.insert(name.clone(), value);
        match (names.first(), &self.cluster) {
            (Some(name @ FactName::Image(image)), _) => {
                let platforms = self.images.platforms(image).await;
                tracing::debug!(image, ?platforms, "asked about an image");
                keep(name, FactValue::Platforms(platforms));
            }
            (Some(name @ FactName::Replicas(target)), Some(cluster)) => {
                keep(name, FactValue::Count(cluster.stated_replicas(target).await?));
            }
            (Some(FactName::MinReplicas(first)), Some(cluster)) => {
                let all = cluster.min_replicas(Some(&first.namespace)).await?;
                for name in names {
                    let FactName::MinReplicas(target) = name else { continue };
                    keep(name, FactValue::Count(all.get(target).copied()));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
