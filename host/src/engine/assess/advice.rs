//! The next step for a bad verdict. A change to the workload is offered only once it has been tried.

use serde_json::Value;

use super::remedies;
use crate::engine::fit::{Fit, FitContext, Obstacle, PodRequirements};
use crate::engine::simulation::{Stall, WorkloadRollout};
use crate::workload::Template;
use crate::workload::strategy::Strategy;

const LEAVE_OUT: &str = "leave this workload out of the policy";
/// Adding nodes takes quadratic time, so it is tried on no more replicas than this.
const MAX_REPLICAS_GROWN: u64 = 200;

pub struct Advisor<'a> {
    pub pod: &'a Template,
    /// The pod as its owner wrote it, if leaving the workload out of the policy would do. None of its values is then
    /// advised against.
    pub owners: Option<&'a Value>,
    /// Whether the rollout is one of a policy's.
    pub has_policy: bool,
}

impl Advisor<'_> {
    /// The pod with this obstacle out of its way, and how to say that.
    fn remedy(&self, pod: &Template, obstacle: &Obstacle) -> Option<(Template, String)> {
        let mut view = Value::clone(&pod.view);
        let remedy = remedies::apply(obstacle, &mut view).filter(|_| view != *pod.view)?;
        let is_pinned = self.owners.is_some_and(|own| remedies::overrules(own, &pod.view, &view));
        (!is_pinned).then(|| (pod.with_view(view), remedy.text))
    }

    fn or_leave_out(&self, mut options: Vec<String>) -> Option<String> {
        options.extend(self.owners.map(|_| LEAVE_OUT.to_owned()));
        (!options.is_empty()).then(|| options.join(", or "))
    }

    /// For a pod with this fit, which is too small. It follows the obstacles that rule out the last nodes.
    pub fn for_fit(&self, context: FitContext, first: &Fit) -> Option<String> {
        if !first.pod.refusals.is_empty() || first.obstacles.is_empty() {
            return first.next_step();
        }
        let (mut pod, mut fit, mut steps) = (self.pod.clone(), first.clone(), Vec::new());
        while let Some((_, obstacle)) = fit.obstacles.last().filter(|_| fit.is_nowhere()) {
            steps.extend(fit.next_step());
            if fit.near_pool().is_some() || obstacle.claim().is_some() {
                return self.or_leave_out(vec![steps.join(", and ")]);
            }
            let remedy =
                self.remedy(&pod, obstacle).filter(|_| steps.len() <= remedies::MAX_CHANGES);
            let Some((changed, _)) = remedy else { break };
            (fit, pod) = (context.fit(PodRequirements::of(&changed)), changed);
        }
        if steps.is_empty() || fit.is_nowhere() {
            return self.or_leave_out(Vec::new()).or(Some("add a node that it can use".to_owned()));
        }
        Some(steps.join(", and "))
    }

    /// `finishes` plays a changed rollout.
    pub fn for_stall(
        &self,
        stall: &Stall,
        rollout: &WorkloadRollout,
        mut finishes: impl FnMut(&WorkloadRollout, &Template) -> bool,
    ) -> Option<String> {
        let mut options = Vec::from_iter(stall.next_step());
        let (Stall::NoNode { .. }, Some(obstacle), []) =
            (stall, stall.main_obstacle(), &options[..])
        else {
            return self.or_leave_out(options);
        };
        let remedy = self.remedy(self.pod, obstacle);
        options.extend(remedy.filter(|(pod, _)| finishes(rollout, pod)).map(|(_, text)| text));
        options.extend(obstacle.claim().map(|_| obstacle.next_step()));
        let mut changed = rollout.clone();
        if let (Strategy::Rolling { surge, unavailable }, false) =
            (rollout.spec.strategy, rollout.spec.is_gradual)
        {
            let (strategy, text) = match obstacle {
                Obstacle::ClaimInUse(_) | Obstacle::ClaimElsewhere(_) => {
                    (Strategy::Recreate, "use the strategy Recreate")
                }
                _ => (
                    Strategy::Rolling { surge, unavailable: unavailable.max(1) },
                    "let the workload stop an old pod first, with maxUnavailable: 1",
                ),
            };
            changed.spec.strategy = strategy;
            options.extend(
                (changed.spec != rollout.spec && finishes(&changed, self.pod))
                    .then(|| text.to_owned()),
            );
        }
        (changed.spec.strategy, changed.pools_grow) = (rollout.spec.strategy, true);
        changed.spec.replicas = rollout.spec.replicas.min(MAX_REPLICAS_GROWN);
        if !rollout.pools_grow && obstacle.claim().is_none() && finishes(&changed, self.pod) {
            let of_policy = " (set rollout.poolsGrow if the pool grows by itself)";
            options.push(format!("add nodes{}", if self.has_policy { of_policy } else { "" }));
        }
        self.or_leave_out(options)
    }
}
