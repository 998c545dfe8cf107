//! What changes by itself, as it is now: replicas, what an image is built for, and what would fit.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::engine::fit::{FitContext, PodRefusal, PodRequirements, limit_range};
use crate::model::journal::EditError;
use crate::model::pod::PodContext;
use crate::model::pod::facts::{Additions, FactSource, ImagePlatforms};
use crate::snapshot::facts::{FactName, FactSheet};
use crate::snapshot::usage::ClusterUsage;
use crate::snapshot::{ClusterSnapshot, NodeSet};
use crate::workload::ownership::stated_owners;
use crate::workload::{EvalContext, ObjectView, Template};

pub struct PresentFacts {
    sheet: Arc<FactSheet>,
    nodes: Arc<NodeSet>,
    usage: Arc<ClusterUsage>,
}

impl PresentFacts {
    pub fn shared(snapshot: &ClusterSnapshot, sheet: &Arc<FactSheet>) -> Arc<dyn FactSource> {
        let (nodes, usage) = (snapshot.nodes.clone(), snapshot.usage.clone());
        Arc::new(Self { sheet: sheet.clone(), nodes, usage })
    }
}

impl ClusterSnapshot {
    /// The context of an object, trusting its owner references. `namespace` is for one that names none.
    pub fn context(&self, view: ObjectView, namespace: &str) -> EvalContext {
        let (owners, stated) = (stated_owners(view.object), view.namespace().unwrap_or(""));
        EvalContext {
            namespace: self.namespace(view.namespace().unwrap_or(namespace)),
            cluster: self.facts.clone(),
            owner_metadata: owners.last().and_then(|owner| self.metadata_of(owner, stated)),
            owners,
            facts: Some(PresentFacts::shared(self, &self.on_demand)),
        }
    }
}

impl fmt::Debug for PresentFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PresentFacts").finish_non_exhaustive()
    }
}

impl FactSource for PresentFacts {
    fn replicas(&self, pod: &PodContext) -> Result<Option<i32>, EditError> {
        let Some(target) = &pod.scale_target else { return Ok(None) };
        let least = self.sheet.count(FactName::MinReplicas(target.clone()));
        let stated = match pod.stated_replicas {
            None => self.sheet.count(FactName::Replicas(target.clone())),
            stated => Ok(stated),
        };
        Ok(least?.or(stated?))
    }

    fn image(&self, image: &str) -> Result<ImagePlatforms, EditError> {
        self.sheet.image(image)
    }

    fn could_run(
        &self,
        pod: &PodContext,
        view: &Value,
        added: &Additions,
    ) -> Result<Option<bool>, EditError> {
        let index = self.nodes.index();
        if index.is_empty() {
            return Ok(None);
        }
        let template = Template::of_view(added.added_to(view), pod.clone());
        let requirements = PodRequirements::of(&limit_range::with_defaults(&template, &self.usage));
        let fit = FitContext::with_usage(index, &self.usage, &[]).fit(requirements);
        // Nothing tells which labels the nodes of an empty group would have.
        let autoscaler = self.usage.autoscaler.as_ref().filter(|_| fit.is_nowhere());
        let may_grow =
            autoscaler.is_some_and(|all| all.empty_group_for(&fit.pod.selector).is_some());
        // A class that is missing says nothing of these nodes, and files often lack one.
        let lacks_class =
            fit.pod.refusals.iter().any(|one| matches!(one, PodRefusal::MissingClass { .. }));
        Ok((!may_grow && !lacks_class && fit.doubt().is_none()).then(|| !fit.is_nowhere()))
    }
}
