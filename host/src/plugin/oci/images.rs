//! Finds out which platforms an image is built for, with few requests and in a bounded time.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use oci_client::Reference;
use parking_lot::Mutex;
use reqwest::{Certificate, Client};
use tokio::sync::Semaphore;

use super::bounded::{ReadFault, RepositoryReader};
use super::image_manifest::{ImageManifest, platform_in_config};
use super::reference::digest;
use super::registry::Registry;
use super::store::Store;
use crate::model::pod::facts::{ImagePlatforms, UnreadImage};

/// How many images are read at once, from one registry and from all.
const PER_REGISTRY: usize = 8;
const AT_ONCE: usize = 24;
/// For all the requests about one image.
const MAX_TIME: Duration = Duration::from_secs(10);
/// A registry that throttles, or is unwell this many times in a row, is left alone for a while.
const MAX_FAILURES: u32 = 3;
const PAUSE: Duration = Duration::from_secs(30);
const MAX_PAUSE: Duration = Duration::from_secs(600);
/// Workloads' owners choose the names, so what is kept by name starts afresh at this size.
const MAX_KEPT: usize = 20_000;

#[derive(Default)]
struct RegistryHealth {
    failures: u32,
    /// Until when, and why.
    paused: Option<(Instant, String)>,
}

struct RegistryQueue {
    turns: Semaphore,
    health: Mutex<RegistryHealth>,
}

pub struct ImageClient {
    settings: Registry,
    /// Made on first use, since it reads the system's certificates.
    http: OnceLock<Result<Client, String>>,
    turns: Semaphore,
    registries: Mutex<HashMap<String, Arc<RegistryQueue>>>,
    /// By digest, which holds for ever, and by tag, which stands in while the registry is down.
    known: Mutex<HashMap<String, Vec<String>>>,
    store: Store,
}

impl RegistryHealth {
    fn note(&mut self, fault: ReadFault) -> UnreadImage {
        let (why, pause) = match fault {
            ReadFault::Refused(why) => return UnreadImage::Refused(why),
            ReadFault::Unreachable(why) => (why, None),
            ReadFault::Unwell(why) => {
                self.failures = self.failures.saturating_add(1);
                (why, (self.failures >= MAX_FAILURES).then_some(PAUSE))
            }
            ReadFault::Throttled(seconds) => {
                let pause = seconds.map_or(PAUSE, Duration::from_secs).min(MAX_PAUSE);
                ("its registry limits the rate of requests".to_owned(), Some(pause))
            }
        };
        if let Some(pause) = pause {
            self.paused = Some((Instant::now() + pause, why.clone()));
        }
        UnreadImage::Unavailable(why)
    }
}

impl ImageClient {
    pub fn new(settings: Registry) -> Self {
        Self {
            store: Store::new(settings.cache_folder.as_deref()),
            settings,
            http: OnceLock::new(),
            turns: Semaphore::new(AT_ONCE),
            registries: Mutex::default(),
            known: Mutex::default(),
        }
    }

    pub fn may_ask(&self) -> bool {
        self.settings.images.lists_some()
    }

    fn recall(&self, name: &str) -> Option<Vec<String>> {
        let stored =
            || serde_json::from_slice(&self.store.named(&format!("platforms {name}"))?).ok();
        let kept = self.known.lock().get(name).cloned();
        kept.or_else(stored)
    }

    fn keep(&self, name: String, platforms: &[String]) {
        if self.recall(&name).as_deref() != Some(platforms) {
            let text = serde_json::Value::from(platforms).to_string();
            self.store.put_named(&format!("platforms {name}"), text.as_bytes());
        }
        let mut known = self.known.lock();
        if known.len() >= MAX_KEPT {
            known.clear();
        }
        known.insert(name, platforms.to_vec());
    }

    fn queue_of(&self, host: &str) -> Arc<RegistryQueue> {
        let mut all = self.registries.lock();
        if all.len() >= MAX_KEPT {
            all.clear();
        }
        let new =
            || RegistryQueue { turns: Semaphore::new(PER_REGISTRY), health: Mutex::default() };
        all.entry(host.to_owned()).or_insert_with(|| new().into()).clone()
    }

    pub async fn platforms(&self, image: &str) -> ImagePlatforms {
        let named =
            image.parse().map_err(|_| UnreadImage::Refused("that is no image's name".into()))?;
        let image = self.settings.images.locate(named).ok_or(UnreadImage::NotAsked)?;
        if let Some(known) = image.digest().and_then(|digest| self.recall(digest)) {
            return Ok(known);
        }
        match self.ask(&image).await {
            Err(why @ UnreadImage::Unavailable(_)) => self.recall(&image.whole()).ok_or(why),
            answer => answer.inspect(|platforms| self.keep(image.whole(), platforms)),
        }
    }

    async fn ask(&self, image: &Reference) -> ImagePlatforms {
        let queue = self.queue_of(image.resolve_registry());
        let _turns = (queue.turns.acquire().await, self.turns.acquire().await);
        let paused = queue.health.lock().paused.clone();
        if let Some((_, why)) = paused.filter(|(until, _)| *until > Instant::now()) {
            return Err(UnreadImage::Unavailable(why));
        }
        let limit = self.settings.timeout.min(MAX_TIME);
        let late = || ReadFault::Unwell(format!("its registry did not answer within {limit:?}"));
        let read =
            tokio::time::timeout(limit, self.read(image)).await.unwrap_or_else(|_| Err(late()));
        let mut health = queue.health.lock();
        read.inspect(|_| health.failures = 0).map_err(|fault| health.note(fault))
    }

    fn http(&self) -> Result<&Client, ReadFault> {
        let build = || {
            let authorities = Certificate::from_pem_bundle(&self.settings.authorities)?;
            let agent = concat!("podloom/", env!("CARGO_PKG_VERSION"));
            Client::builder().tls_certs_merge(authorities).user_agent(agent).build()
        };
        let built = self.http.get_or_init(|| build().map_err(|error| error.to_string()));
        built.as_ref().map_err(|why| ReadFault::Unreachable(format!("there is no client: {why}")))
    }

    async fn read(&self, image: &Reference) -> Result<Vec<String>, ReadFault> {
        let mut reader = RepositoryReader::new(self.http()?, image, &self.settings.plain_http);
        let name = image.digest().or(image.tag()).unwrap_or("latest");
        if image.digest().is_none()
            && let Some(known) = reader.digest_of(name).await?.and_then(|one| self.recall(&one))
        {
            return Ok(known);
        }
        let manifest = reader.get(&format!("manifests/{name}")).await?;
        let found = digest(&manifest);
        if name.starts_with("sha256:") && name != found {
            return Err(ReadFault::Refused(format!("its registry sends {found} instead")));
        }
        let platforms = match ImageManifest::parse(&manifest).map_err(ReadFault::Refused)? {
            ImageManifest::Index(platforms) => platforms,
            ImageManifest::Single(config) => {
                let config = reader.get(&format!("blobs/{config}")).await?;
                platform_in_config(&config).map_err(ReadFault::Refused)?
            }
        };
        self.keep(found, &platforms);
        Ok(platforms)
    }
}
