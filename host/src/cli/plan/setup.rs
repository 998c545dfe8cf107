//! The cluster and the policies that a plan or a survey starts from.

use super::inputs;
use super::objects::PlanObjects;
use super::policies::PlannedPolicies;
use crate::cli::args::ClusterSource;
use crate::cli::console::Problems;
use crate::engine::assess::{Planner, RunningPods};
use crate::operator::ALWAYS_EXCLUDED;
use crate::plugin::Catalog;
use crate::policy::PolicySet;
use crate::support::error::{ErrorKind, Problem, Result};
use crate::support::text::near_match;

#[derive(Clone, Copy)]
pub struct PlanSubject<'a> {
    pub given: &'a PolicySet,
    /// The names of the installed policies that are to be deleted.
    pub undone: &'a [String],
    /// Whether the question is about the Pods that run, so that it needs each of them and no policy.
    pub is_about_pods: bool,
}

pub struct PlanSetup {
    pub objects: PlanObjects,
    pub policies: PlannedPolicies,
    /// The namespaces that the operator leaves alone.
    pub excluded: Vec<String>,
    pub warnings: Vec<String>,
    running: RunningPods,
}

/// A namespace with nothing in it would pass whatever the cluster is like.
fn check_namespace(objects: &PlanObjects, name: &str) -> Result<()> {
    if objects.namespaces().any(|known| known == name)
        || objects.snapshot.usage.forbidden.contains(&"namespaces")
    {
        return Ok(());
    }
    let hint = near_match(name, objects.namespaces()).map(|near| format!("did you mean `{near}`?"));
    Err(Problem {
        hint,
        ..Problem::new(ErrorKind::NotFound, format!("there is no namespace `{name}`"))
    })
}

impl PlanSetup {
    pub fn read(
        source: &ClusterSource,
        subject: PlanSubject,
        excluded: &[String],
        catalog: &Catalog,
    ) -> Result<Self, Problems> {
        let PlanSubject { given, undone, is_about_pods } = subject;
        let mut objects = inputs::gather(source, given, is_about_pods)?;
        source.namespace.iter().try_for_each(|name| check_namespace(&objects, name))?;
        let mut policies =
            PlannedPolicies::new(given, undone, &objects.policies, is_about_pods, catalog)?;
        for set in [&mut policies.installed, &mut policies.proposed] {
            *set = std::mem::take(set).with_lookups(&|lookup| objects.looked_up(lookup, given));
        }
        let mut warnings = objects.settle(&policies.proposed);
        warnings.extend(policies.resume(&objects.policies));
        let index = objects.snapshot.node_index();
        if let Some(key) = source
            .pool_label
            .as_ref()
            .filter(|key| !index.is_empty() && !index.labels.contains_key(*key))
        {
            let near = index.near_key(key).map(|near| format!(" (did you mean {near}?)"));
            warnings.push(format!(
                "no node has the label {key} of --pool-label{}",
                near.unwrap_or_default()
            ));
        }
        let mut all = std::mem::take(&mut objects.excluded);
        all.extend(excluded.iter().cloned().chain(ALWAYS_EXCLUDED.map(str::to_owned)));
        let running = RunningPods::new(&objects.snapshot.usage.pods, objects.snapshot.node_index());
        Ok(Self { objects, policies, excluded: Vec::from_iter(all), warnings, running })
    }

    pub fn planner(&self) -> Planner<'_> {
        Planner {
            snapshot: &self.objects.snapshot,
            running: &self.running,
            installed: &self.policies.installed,
            proposed: &self.policies.proposed,
            given: &self.policies.given,
            excluded: &self.excluded,
            referrers: &self.objects.referrers,
        }
    }
}
