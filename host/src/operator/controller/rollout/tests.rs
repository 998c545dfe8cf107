//! States that are kept from one change to the next equal those that are worked out afresh.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::Value;

use super::cached_workload::CachedWorkload;
use super::pass_facts::PassFacts;
use super::tracked_workload::{PolicyChange, TrackedWorkload};
use crate::engine::rollout::dependencies::FactsChange;
use crate::engine::rollout::sync_state::PolicySync;
use crate::engine::write::{Intent, Write};
use crate::fuzz::engine::REVIEWER;
use crate::fuzz::fixtures::{policy_set, scaled, snapshot};
use crate::fuzz::random_policies::{load, namespace, policy_spec, workload};
use crate::model::pod::{ClusterFacts, RuntimeClass};
use crate::policy::{Policy, PolicySet};

fn cached(object: &Value) -> CachedWorkload {
    CachedWorkload::of_built_in(object.clone()).unwrap()
}

fn evaluate_outdated(
    tracked: &mut TrackedWorkload,
    policies: &PolicySet,
    facts: &Arc<ClusterFacts>,
) {
    for id in tracked.outdated.clone() {
        let pass = PassFacts::of(facts);
        tracked.evaluate(id, policies, &tracked.object(&pass), &pass);
    }
}

fn random_facts(rng: &mut Rng) -> Arc<ClusterFacts> {
    let mut facts = ClusterFacts { drops_pod_resources: rng.u8(..10) == 0, ..Default::default() };
    facts.priority_classes.insert("usual".into(), rng.bool());
    let node_selector = [("kubernetes.io/os".into(), "windows".into())].into();
    let name = rng.choice(["gvisor", "kata", "other"]).unwrap().into();
    facts.runtime_classes.insert(name, RuntimeClass { node_selector, ..Default::default() });
    facts.into()
}

#[test]
fn states_follow_any_change_of_policies_classes_and_workloads() {
    let mut pending = 0;
    for seed in 0..scaled(60) {
        let mut rng = Rng::with_seed(seed);
        let (mut all, mut policies) =
            (BTreeMap::<String, Arc<Policy>>::new(), PolicySet::default());
        let (mut object, mut facts) = (workload(&mut rng), random_facts(&mut rng));
        let mut tracked =
            TrackedWorkload::new(cached(&object), namespace(&mut rng, true), &policies);
        for turn in 0..30 {
            let name = format!("p{}", rng.u8(..6));
            match rng.u8(..10) {
                0..4 => {
                    _ = all.insert(
                        name.clone(),
                        load(&REVIEWER.catalog, &name, &policy_spec(&mut rng)),
                    )
                }
                4 => _ = all.remove(&name),
                5 => {
                    _ = all
                        .entry(name)
                        .and_modify(|policy| *policy = Policy::clone(policy).retired().into())
                }
                6 => {
                    let earlier = std::mem::replace(&mut facts, random_facts(&mut rng));
                    tracked.follow_facts(&FactsChange::between(&earlier, &facts), &policies);
                }
                7 => tracked.follow_object(&cached(&object), &namespace(&mut rng, true), &policies),
                _ => {
                    let context = tracked.object(&PassFacts::of(&facts)).1;
                    let written =
                        Write::on_stored(&policies, &context, &object, Intent::Reevaluate).decide();
                    object = written
                        .ok()
                        .filter(|one| one.stop().is_none())
                        .map_or(object.clone(), |one| one.object);
                    tracked.follow_object(&cached(&object), &context.namespace, &policies);
                }
            }
            let earlier = std::mem::replace(&mut policies, PolicySet::new(all.values().cloned()));
            tracked.follow_policies(&PolicyChange::between(&earlier, &policies), &policies);
            if rng.bool() {
                continue;
            }
            evaluate_outdated(&mut tracked, &policies, &facts);
            let (stored, context) = tracked.object(&PassFacts::of(&facts));
            for (id, policy) in policies.with_ids() {
                let fresh =
                    PolicySync::of(&policies, policy, &stored, &context, &mut Default::default());
                assert_eq!(
                    tracked.syncs[id].state, fresh.state,
                    "seed {seed}, turn {turn}, {}",
                    policy.name
                );
                pending += usize::from(fresh.state.is_pending());
            }
        }
    }
    assert!(pending > 100, "only {pending} were pending");
}

#[test]
fn a_change_outdates_only_what_hangs_on_it() {
    let sandbox = "mutators: [{plugin: runtime-class, config: {name: gvisor, override: true}}]";
    let elsewhere = format!("match: {{namespaces: [elsewhere]}}, {sandbox}");
    let (one, two) = (
        policy_set("SchedulingPolicy", &[sandbox]),
        policy_set("SchedulingPolicy", &[sandbox, &elsewhere]),
    );
    let mut rng = Rng::with_seed(0);
    let mut tracked =
        TrackedWorkload::new(cached(&workload(&mut rng)), namespace(&mut rng, true), &one);
    evaluate_outdated(&mut tracked, &one, &Arc::default());
    tracked.follow_policies(&PolicyChange::between(&one, &two), &two);
    let mut after_adding = |kind: &str, group: &str, name: &str| {
        let facts = snapshot(&format!(
            "[{{apiVersion: {group}.k8s.io/v1, kind: {kind}, metadata: {{name: {name}}}}}]"
        ))
        .facts;
        tracked.follow_facts(&FactsChange::between(&ClusterFacts::default(), &facts), &two);
        tracked.outdated.len()
    };
    assert_eq!(after_adding("PriorityClass", "scheduling", "urgent"), 0);
    assert_eq!(after_adding("RuntimeClass", "node", "kata"), 0);
    assert_eq!(after_adding("RuntimeClass", "node", "gvisor"), 1);
}
