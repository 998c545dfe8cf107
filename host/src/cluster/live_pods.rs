//! Follows the cluster's Pods for as long as the value lives. The fit check and the rollouts
//! share one such watch.

use std::sync::Arc;

use serde_json::Value;
use tokio::task::JoinSet;

use super::client::Cluster;
use super::resources;
use super::watch_cache::{self, ChangeSignal, WatchCache};
use crate::snapshot::pods::{PodFacts, SharedPodParts};
use crate::workload::pod_form::{PodForm, PodForms};
use crate::workload::running_pod::PodState;
use crate::workload::{ObjectView, running_pod};

/// A Pod that is neither done nor on its way out.
#[derive(PartialEq)]
pub struct WatchedPod {
    /// Absent where they cannot be read.
    pub facts: Option<PodFacts>,
    /// Only for a Pod that policies are to be evaluated on.
    pub evaluated: Option<EvaluatedPod>,
}

#[derive(PartialEq)]
pub struct EvaluatedPod {
    pub form: Arc<PodForm>,
    pub state: PodState,
}

pub struct PodWatch {
    pub cache: Arc<WatchCache<WatchedPod>>,
    pub forms: Arc<PodForms>,
    _watch: JoinSet<()>,
}

impl PodWatch {
    /// It keeps the forms of the Pods for which `is_evaluated` holds.
    pub fn start(
        cluster: &Cluster,
        is_evaluated: impl Fn(ObjectView) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (cache, forms) = (Arc::new(WatchCache::optional()), Arc::<PodForms>::default());
        let (shared, all_forms) = (SharedPodParts::default(), forms.clone());
        let keep = move |pod: Value| {
            let view = Some(ObjectView::of(&pod)).filter(|_| running_pod::is_live(&pod))?;
            let state = is_evaluated(view).then(|| PodState::of(&pod)).flatten();
            Some(WatchedPod {
                facts: PodFacts::read(view, &shared).ok().flatten(),
                evaluated: state.map(|state| EvaluatedPod { form: all_forms.of(&pod), state }),
            })
        };
        let config = watch_cache::pod_config().fields(resources::UNFINISHED_PODS);
        let mut watch = JoinSet::new();
        // Pods change all the time, and nobody should wake for each.
        watch.spawn(cache.watch(cluster, resources::pods(), config, &ChangeSignal::new(()), keep));
        Arc::new(Self { cache, forms, _watch: watch })
    }
}
