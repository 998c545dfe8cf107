//! A replica that answers reviews with podloom's write path.

use serde_json::Value;

use super::super::common::events::Millis;
use super::replica::{Replica, owners_of};
use super::store::{NAMESPACE, Store};
use crate::engine::rollout::{PodWorkload, admit_pod, admit_workload};
use crate::engine::write::{Intent, Lookback, PodWrite, StepRequest, Trace, Write};
use crate::operator::webhook::orphans::Orphans;
use crate::plugin::sandbox::CallBudget;
use crate::workload::ObjectView;
use crate::workload::ownership::Ownership;
use crate::workload::running_pod::TRACE_ANNOTATION;

/// Starts the refusals that are worth another try.
pub const UNAVAILABLE: &str = "503 ";

pub struct Review<'a> {
    pub object: Value,
    pub old: Option<&'a Value>,
    pub manager: &'a str,
}

#[derive(Default)]
pub struct Webhook {
    replica: Replica,
    lags_until: Millis,
}

impl Webhook {
    pub fn lag(&mut self, store: &Store, until: Millis) {
        self.follow(store);
        self.lags_until = self.lags_until.max(until);
    }

    /// It need only catch up for a review, or to see a looked-up object before that goes.
    pub fn follow(&mut self, store: &Store) {
        self.replica.follow_snapshot(store);
        if store.now >= self.lags_until {
            self.replica.follow_policies(store);
        }
    }

    /// The object as it is admitted, or why it is not.
    pub fn review(&mut self, store: &Store, review: Review) -> Result<Value, String> {
        self.follow(store);
        match ObjectView::of(&review.object) {
            view if view.is_pod() => self.pod(store, review.object),
            view if Ownership::of(view).is_top_level() => self.workload(store, review),
            _ => Ok(review.object),
        }
    }

    fn workload(
        &self,
        store: &Store,
        Review { object, old, manager }: Review,
    ) -> Result<Value, String> {
        let Replica { policies: loaded, snapshot, .. } = &self.replica;
        let step = StepRequest::parse(manager, &loaded.serving);
        if step.is_none() && manager.starts_with(StepRequest::MANAGER_PREFIX) {
            return Err(format!("{UNAVAILABLE}this replica has not loaded that revision"));
        }
        let (context, intent) = (
            self.replica.context(&object, None),
            step.as_ref().map_or(Intent::Admit, StepRequest::intent),
        );
        let left = store.revisions.get(ObjectView::of(&object).name()).and_then(|all| all.last());
        let former = left.filter(|_| old.is_none()).and_then(|revision| {
            let pods = store.all("Pod").filter(|pod| pod["metadata"]["ownerReferences"].is_null());
            Orphans::new(&object, revision, pods.map(|pod| Value::clone(pod)).collect())
                .into_former(&loaded.serving, &context)
        });
        let write = Write::on_stored(&loaded.serving, &context, &object, intent);
        let lookback =
            old.filter(|old| Lookback::needs_revisions(old, &object, manager)).map(|old| {
                let name = ObjectView::of(old).name();
                let pods = store.pods_of(name).filter(|_| Lookback::needs_pods(old, manager));
                Lookback::new(
                    old,
                    store.revisions.get(name).into_iter().flatten(),
                    pods.map(|pod| &**pod),
                )
            });
        let (old, lookback) = (old.or(former.as_ref()), lookback.as_ref());
        let write = Write { old, manager, lookback, now: Some(store.timestamp()), ..write };
        let admitted = admit_workload(write, &loaded.gates, snapshot).unwrap();
        if let Some(Err(why)) = step.map(|step| step.check(&object, &admitted.decision)) {
            return Err(format!("{UNAVAILABLE}{why}"));
        }
        let refusal = admitted.decision.stop().map(|stop| stop.problem().message);
        refusal.or(admitted.refusal).map_or(Ok(admitted.decision.object), Err)
    }

    fn pod(&self, store: &Store, mut pod: Value) -> Result<Value, String> {
        let Replica { policies: loaded, snapshot, .. } = &self.replica;
        let (policies, chain) = (&*loaded.serving, owners_of(store, &pod));
        if policies.on_pods(chain.inherits).next().is_none() {
            return Ok(pod);
        }
        let context = self.replica.context(&pod, Some(&chain));
        let template =
            ObjectView::of(&pod).templates(policies.kinds(), &context).unwrap().unwrap().remove(0);
        let workload = chain
            .workload(NAMESPACE)
            .map(|key| PodWorkload::new(key, chain.created, store.timestamp()));
        let write = PodWrite {
            policies,
            inherits: chain.inherits,
            sized: &[],
            kept: &[],
            budget: CallBudget::Full,
        };
        let outcome = admit_pod(write, &template, workload.as_ref(), &loaded.gates, snapshot)
            .ok()
            .unwrap()
            .outcome;
        if let Some(stop) = &outcome.stop {
            return Err(stop.problem().message);
        }
        let trace = Trace::extended(&pod, &outcome);
        template.write_back(&mut pod, &outcome.after);
        if let Some(trace) = trace {
            pod["metadata"]["annotations"][TRACE_ANNOTATION] = trace.into();
        }
        Ok(pod)
    }
}
