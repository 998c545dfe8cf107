//! A replica's reused answer is the one that a webhook without any reuse gives.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;

use super::answer::{ReviewKind, answer};
use crate::fuzz::engine::reviewer;
use crate::fuzz::fixtures::scaled;
use crate::fuzz::random_policies::{load, namespace, policy_spec, workload};
use crate::operator::policies::LoadedPolicies;
use crate::policy::PolicySet;
use crate::snapshot::ClusterSnapshot;

/// Its edit shows every name that could be mistaken for the token volume's.
const READS_NAMES: &str = r#"target: Pods, mutators: [{plugin: node-selector, computed: {labels: {names:
    "pod.metadata.labels.?name.orValue('x') + pod.spec.?volumes.orValue([]).map(v, v.name).join('')"}}}]"#;

/// What follows the `uid` in the review of a random Pod.
fn after_uid(rng: &mut Rng) -> String {
    let mut pod = workload(rng)["spec"]["template"].take();
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    pod["metadata"]["generateName"] = "web-".into();
    pod["spec"]["volumes"] = json!([{"name": "kube-api-access-SUFFIX", "projected": {}}]);
    if rng.u8(..4) == 0 {
        pod["metadata"]["labels"] = json!({"name": "kube-api-access-SUFFIX", "projected": "x"});
    }
    let request = json!({
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "operation": "CREATE",
        "namespace": namespace(rng, true).name,
        "object": pod,
    });
    format!("\",{}}}", &request.to_string()[1..])
}

#[tokio::test]
async fn a_reused_answer_equals_a_fresh_one() {
    let [fresh, reusing] = [0, 1 << 20].map(reviewer);
    let (seeds, mut patched) = (scaled(30), 0);
    for seed in 0..seeds {
        let mut rng = Rng::with_seed(seed);
        let pods: Vec<_> = (0..3).map(|_| after_uid(&mut rng)).collect();
        for turn in 0..60 {
            if turn == 0 || rng.u8(..25) == 0 {
                let mut specs: Vec<_> = (0..5).map(|_| policy_spec(&mut rng)).collect();
                specs.push(READS_NAMES.to_owned());
                for reviewer in [&fresh, &reusing] {
                    let loaded = specs.iter().zip(0..);
                    let serving =
                        Arc::new(PolicySet::new(loaded.map(|(spec, place)| {
                            load(&reviewer.catalog, &format!("p{place}"), spec)
                        })));
                    reviewer.policies.set(LoadedPolicies { serving, ..Default::default() });
                }
            }
            if turn == 0 || rng.u8(..15) == 0 {
                let known = (0..20).map(|_| namespace(&mut rng, true));
                let namespaces = Arc::new(known.map(|of| (of.name.clone(), of)).collect());
                let snapshot = ClusterSnapshot { namespaces, ..Default::default() };
                fresh.snapshot.set(snapshot.clone());
                reusing.snapshot.set(snapshot);
            }
            let opening = r#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1""#;
            let rest = rng.choice(&pods).unwrap().replace("SUFFIX", &format!("x{}", turn % 7));
            let review = format!(r#"{opening},"request":{{"uid":"{turn:036}{rest}"#);
            let mut bodies = Vec::new();
            for reviewer in [&fresh, &reusing] {
                let answered = answer(
                    reviewer,
                    ReviewKind::Mutate,
                    review.clone().into(),
                    std::time::Instant::now(),
                )
                .await;
                bodies.push(String::from_utf8(answered.ok().unwrap().body).unwrap());
            }
            assert_eq!(bodies[1], bodies[0], "seed {seed}, turn {turn}");
            patched += u64::from(bodies[0].contains("patchType"));
        }
    }
    assert_eq!(fresh.metrics.reused_answers(), 0);
    let reused = reusing.metrics.reused_answers();
    assert!(reused.min(patched) > seeds * 15, "{reused} were reused, and {patched} patched");
}
