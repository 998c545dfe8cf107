//! One offline webhook with every bundled plugin, for the oracles and unit tests to share.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::Value;

use crate::manifest::Source;
use crate::operator::metrics::Metrics;
use crate::operator::policies::LoadedPolicies;
use crate::operator::webhook::{Reviewer, SlowPool};
use crate::plugin::Catalog;
use crate::plugin::sandbox::{Limits, Sandbox};
use crate::policy::spec::MutatorSpec;
use crate::policy::{self, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::support::error::Result;
use crate::support::latest::Latest;

/// `reuse_bytes` is the sandbox's limit of that name.
pub fn bundled_catalog(reuse_bytes: usize) -> Catalog {
    let deadline = Duration::from_secs(10);
    let limits = Limits {
        memory_bytes: 64 << 20,
        deadline,
        caps: Default::default(),
        quick_above_bytes: usize::MAX,
        reuse_bytes,
    };
    let sandbox = Sandbox::new(limits, None).unwrap();
    Catalog::new(sandbox, Vec::new(), 0, Default::default(), |_, _| Box::new(())).unwrap()
}

/// It has no policies yet.
pub fn reviewer(reuse_bytes: usize) -> Arc<Reviewer> {
    Arc::new(Reviewer {
        policies: Latest::default(),
        documents: Default::default(),
        snapshot: Latest::of(ClusterSnapshot::default()),
        cluster: None,
        facts: None,
        catalog: Arc::new(bundled_catalog(reuse_bytes)),
        metrics: Arc::new(Metrics::new()),
        slow_pool: SlowPool::new().unwrap(),
        recent_pods: (reuse_bytes > 0).then(Default::default),
    })
}

pub static REVIEWER: LazyLock<Arc<Reviewer>> = LazyLock::new(|| {
    let reviewer = reviewer(1 << 20);
    let serving = Arc::new(load(&reviewer.catalog, include_bytes!("policies.yaml")).unwrap());
    reviewer.policies.set(LoadedPolicies { serving, ..Default::default() });
    reviewer
});

pub static DEPLOYMENT: LazyLock<Value> = LazyLock::new(|| {
    super::editor::read(include_bytes!("deployment.yaml").into()).unwrap().remove(0)
});

/// Only bundled plugins are looked up, so no input can make it contact a registry.
pub fn load(catalog: &Catalog, text: &[u8]) -> Result<PolicySet> {
    let mut resolve = |mutator: &MutatorSpec| {
        catalog.is_bundled(&mutator.plugin).then(|| catalog.load(&mutator.plugin))
    };
    let mut policies = Vec::new();
    Source::from_bytes("input".into(), None, text.into())?.each_document(|document| {
        for located in document.objects()? {
            policies.push(Arc::new(policy::load_object(document, &located, &mut resolve)?));
        }
        Ok(())
    })?;
    Ok(PolicySet::new(policies))
}
