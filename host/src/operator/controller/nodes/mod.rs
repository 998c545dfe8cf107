//! Runs node policies whenever a node or its pods change.

mod caches;
mod findings;
mod reconcile;

use std::collections::HashMap;
use std::sync::Arc;

use super::context::{ControllerContext, Urgency, next_pass};
use super::report::{Reporter, base_status};
use crate::operator::policies::PolicyDocument;
use crate::operator::registration::Registered;
use crate::plugin::PolicyKind;
use crate::support::latest::Latest;
use caches::Caches;

/// `registered` is absent where there is no webhook.
pub async fn run(context: Arc<ControllerContext>, registered: Option<Latest<Registered>>) {
    let (cluster, documents) = (&context.installation.cluster, &context.documents);
    let mut caches: Option<Caches> = None;
    let mut reporter = Reporter::new(cluster, PolicyKind::Node);
    let mut changes = context.changes.subscribe();
    let mut gated_since = HashMap::new();
    loop {
        if documents.of(PolicyKind::Node).read().is_empty() {
            caches = None;
        } else if let Some(loaded) = context.policies.get() {
            let caches = caches.get_or_insert_with(|| Caches::start(cluster, &context.changes));
            let stored = reporter.documents(documents);
            if caches.pass(cluster, documents, &reporter, loaded.serving.clone()).await {
                let registered = registered.as_ref().map(|latest| latest.get().unwrap_or_default());
                for (name, document) in stored {
                    let PolicyDocument { object, status: old, .. } = &*document;
                    let load = loaded.load_of(PolicyKind::Node, object);
                    let load =
                        load.and_then(|load| Registered::confirm(registered.as_deref(), load));
                    let Some(load) = load else { continue };
                    let mut status = base_status(object, old, &load);
                    let since = gated_since.entry(name.clone()).or_default();
                    findings::summarise(caches.findings_of(&name), old, &mut status, since);
                    reporter.publish(object, old, &status).await;
                }
            }
        }
        gated_since.retain(|name, _| documents.of(PolicyKind::Node).read().contains_key(name));
        next_pass(&mut changes, Urgency::Watching).await;
    }
}
