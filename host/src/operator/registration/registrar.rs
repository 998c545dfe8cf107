//! Reads and writes the two mutating configurations. Every write fails if another came between.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use kube::api::{ListParams, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::coverage::{COVERAGE, Coverage};
use super::secret::{BelievedPaths, new_secret, secret_of, with_secret};
use super::webhooks::{WebhookPattern, are_stored, switched};
use crate::cluster::{self, ApiError, FIELD_MANAGER, resources};
use crate::model::journal;
use crate::operator::installation::Installation;
use crate::support::crypto::sha256;
use crate::support::error::Result;
use crate::workload::ObjectView;

/// How long the API servers are given to see a changed registration. They need a few milliseconds.
pub const SETTLE: Duration = Duration::from_millis(500);
/// Of the webhooks as podloom made them, which shows when a rule has left the chart's selector.
const DIGEST: &str = "podloom.dev/digest";
const MAX_CONFLICTS: usize = 20;
/// Between the reads that unknown paths cause.
const READ_PAUSE: Duration = Duration::from_millis(25);
/// The chart's labels on replicas that answer only at the bare route.
const OPEN_REPLICAS: &str = "app.kubernetes.io/name=podloom,app.kubernetes.io/version=0.1.0";

pub struct Registrar {
    pub installation: Arc<Installation>,
    /// Writers in one replica take turns, and so conflict only with other replicas.
    turn: Mutex<()>,
    believed: BelievedPaths,
    /// When the last read for an unknown path began.
    last_read: Mutex<Option<Instant>>,
    wants_new_secret: AtomicBool,
}

struct Configurations {
    chart: Value,
    narrow: Value,
}

/// How an update ended.
#[derive(PartialEq)]
pub enum RegistrationUpdate {
    Unchanged,
    Written,
}

impl Registrar {
    pub fn new(installation: Arc<Installation>) -> Self {
        let (turn, believed, last_read, wants_new_secret) = Default::default();
        Self { installation, turn, believed, last_read, wants_new_secret }
    }

    /// Whether the registration has a path with this secret. One that is not known may have been written a
    /// moment ago, so all who wait share one more read.
    pub async fn believes(&self, secret: &str) -> bool {
        if self.believed.has(secret) {
            return true;
        }
        let arrived = Some(Instant::now());
        let mut last_read = self.last_read.lock().await;
        if *last_read <= arrived {
            tokio::time::sleep(READ_PAUSE).await;
            let began = Instant::now();
            let _ = self.read().await;
            *last_read = Some(began);
        }
        self.believed.has(secret)
    }

    /// With the next update.
    pub fn renew_secret(&self) {
        self.wants_new_secret.store(true, SeqCst);
    }

    /// The secret that the narrow webhooks are to have. They get none while an upgrade from 0.1.0 is under way.
    async fn secret_for(&self, narrow: &Value) -> Result<String, ApiError> {
        let (stored, mut is_too_early) = (secret_of(&narrow["webhooks"][0]), false);
        if stored.is_empty() {
            let Installation { cluster, namespace, .. } = &*self.installation;
            let running =
                ListParams::default().labels(OPEN_REPLICAS).fields("status.phase=Running");
            let found = |_| is_too_early = true;
            cluster.list_in(&resources::pods(), Some(namespace), running, found).await?;
        }
        if is_too_early || !(stored.is_empty() || self.wants_new_secret.load(SeqCst)) {
            return Ok(stored.to_owned());
        }
        new_secret().ok_or(ApiError { code: 0, message: "there are no random bytes".into() })
    }

    /// Each is null if it is absent.
    async fn read(&self) -> Result<Configurations, ApiError> {
        // In this order, a certificate that is published between the two reads makes a write conflict.
        let narrow = self.get(&self.narrow_name()).await?.unwrap_or_default();
        let chart = self.get(&self.installation.name).await?.unwrap_or_default();
        self.believed.note(&chart, &narrow);
        Ok(Configurations { chart, narrow })
    }

    fn narrow_name(&self) -> String {
        format!("{}-policies", self.installation.name)
    }

    async fn get(&self, name: &str) -> Result<Option<Value>, ApiError> {
        self.installation.cluster.get(&resources::mutating_webhooks(), None, name).await
    }

    /// Stores the coverage that `change` makes of the stored one, unless it makes none.
    pub async fn update(
        &self,
        change: impl Fn(Option<Coverage>) -> Option<Coverage>,
    ) -> Result<RegistrationUpdate> {
        let _turn = self.turn.lock().await;
        let mut conflicts = 0;
        loop {
            match self.try_update(&change).await {
                Err(ApiError { code: 409, .. }) if conflicts < MAX_CONFLICTS => conflicts += 1,
                ended => {
                    let what = format!(
                        "keep the MutatingWebhookConfiguration {} current",
                        self.narrow_name()
                    );
                    return ended.map_err(|error| error.explain(what));
                }
            }
        }
    }

    async fn try_update(
        &self,
        change: impl Fn(Option<Coverage>) -> Option<Coverage>,
    ) -> Result<RegistrationUpdate, ApiError> {
        let Installation { cluster, name, controllers, .. } = &*self.installation;
        let resource = resources::mutating_webhooks();
        let Configurations { chart, narrow } = self.read().await?;
        let Some(pattern) = WebhookPattern::of(&chart) else {
            return Err(ApiError {
                code: 404,
                message: format!("the configuration {name} has no webhook for workloads"),
            });
        };
        let Some(coverage) = change(Coverage::of(&narrow)) else {
            return Ok(RegistrationUpdate::Unchanged);
        };
        let narrow = if narrow.is_null() { self.create_narrow(&chart).await? } else { narrow };
        let (mut webhooks, secret) =
            (pattern.narrowed(&coverage, controllers), self.secret_for(&narrow).await?);
        for webhook in &mut webhooks {
            webhook["clientConfig"] = with_secret(&webhook["clientConfig"], &secret);
        }
        let digest = sha256(json!(webhooks).to_string().as_bytes());
        let is_stored = narrow["metadata"]["annotations"][DIGEST] == digest
            && Coverage::of(&narrow).as_ref() == Some(&coverage)
            && are_stored(&webhooks, &narrow["webhooks"]);
        if !is_stored {
            let annotations =
                json!({COVERAGE: journal::json(&coverage).to_string(), DIGEST: digest});
            cluster
                .amend(
                    &resource,
                    &narrow,
                    json!({"metadata": {"annotations": annotations}, "webhooks": webhooks}),
                )
                .await?;
            self.wants_new_secret.store(false, SeqCst);
            tracing::info!(
                webhooks = webhooks.len(),
                "registered for what the policies can change"
            );
            return Ok(RegistrationUpdate::Written);
        }
        // Only now, a round later, are the API servers sure to know the webhooks that take its place.
        if !pattern.is_off {
            self.rewrite(&chart, &switched(&chart, true)).await?;
        }
        Ok(RegistrationUpdate::Unchanged)
    }

    /// By an apply, which a role can allow for this one name. It goes when the chart's configuration does.
    async fn create_narrow(&self, chart: &Value) -> Result<Value, ApiError> {
        let resource = resources::mutating_webhooks();
        let (name, metadata) = (self.narrow_name(), &chart["metadata"]);
        let owner = json!({"apiVersion": resource.api_version, "kind": resource.kind, "name": metadata["name"], "uid": metadata["uid"]});
        let object = json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": name, "ownerReferences": [owner]},
        });
        let api = self.installation.cluster.api(&resource, None);
        Ok(cluster::call(api.patch(
            &name,
            &PatchParams::apply(FIELD_MANAGER),
            &Patch::Apply(object),
        ))
        .await?
        .value)
    }

    /// What every replica sees to, since the leader may be yet to come. It brings a new caBundle to the narrow
    /// webhooks. If they have been deleted, it switches the chart's webhook on until they are back.
    pub async fn keep_reachable(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        let keep = async {
            let Configurations { chart, narrow } = self.read().await?;
            let Some(pattern) = WebhookPattern::of(&chart) else { return Ok(()) };
            if narrow["webhooks"].is_null() {
                return self.rewrite(&chart, &switched(&chart, false)).await;
            }
            let secret = secret_of(&narrow["webhooks"][0]);
            self.set_client_config(&narrow, |_| {
                with_secret(&pattern.webhook["clientConfig"], secret)
            })
            .await
        };
        keep.await.map_err(|error| {
            error.explain(format_args!("keep the webhooks of {} reachable", self.narrow_name()))
        })
    }

    /// Of every webhook in a mutating or a validating configuration.
    pub async fn set_client_config(
        &self,
        found: &Value,
        client_config: impl Fn(&Value) -> Value,
    ) -> Result<(), ApiError> {
        let mut wanted = found.clone();
        for webhook in
            wanted.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten()
        {
            webhook["clientConfig"] = client_config(&webhook["clientConfig"]);
        }
        self.rewrite(found, &wanted).await
    }

    async fn rewrite(&self, found: &Value, wanted: &Value) -> Result<(), ApiError> {
        if wanted == found {
            return Ok(());
        }
        let (mutating, view) = (resources::mutating_webhooks(), ObjectView::of(found));
        let resource =
            if view.kind == mutating.kind { mutating } else { resources::validating_webhooks() };
        let api = self.installation.cluster.api(&resource, None);
        let patch = Patch::<()>::Json(cluster::guarded_patch(found, wanted));
        cluster::call(api.patch(view.name(), &cluster::manager(FIELD_MANAGER), &patch))
            .await
            .map(drop)
    }
}
