//! Runs node policies whenever a node or its pods change.

mod caches;
mod findings;
mod reconcile;

use std::collections::HashMap;
use std::sync::Arc;

use super::report::{Reporter, base_status};
use crate::operator::state::Shared;
use crate::plugin::sandbox::PolicyKind;
use crate::policy::status::PolicyStatus;
use crate::workload::template::ObjectView;
use caches::Caches;

pub async fn run(shared: Arc<Shared>) {
    let Some(live) = &shared.live else { return };
    let mut caches: Option<Caches> = None;
    let mut reporter = Reporter::new(live, PolicyKind::Node);
    let mut changes = shared.signal.subscribe();
    let mut gated_since = HashMap::new();
    loop {
        if shared.documents(PolicyKind::Node).read().is_empty() {
            caches = None;
        } else if let Ok((policies, _)) = shared.loaded() {
            let caches = caches.get_or_insert_with(|| Caches::start(&shared, live));
            let due = reporter.due(&shared);
            if caches.pass(&shared, live, &reporter, policies).await {
                for (document, load) in due {
                    let old = PolicyStatus::of(&document);
                    let mut status = base_status(&document, &old, &load);
                    let name = ObjectView::of(&document).name();
                    let since = gated_since.entry(name.to_owned()).or_default();
                    findings::summarise(caches.findings_of(name), &old, &mut status, since);
                    reporter.publish(&document, &old, &status).await;
                }
            }
        }
        gated_since.retain(|name, _| shared.documents(PolicyKind::Node).read().contains_key(name));
        super::next_pass(&mut changes).await;
    }
}
