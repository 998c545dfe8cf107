//! The recipe that sizes containers from a VerticalPodAutoscaler, whose recommendations drift.

use crate::support::cluster::{Cluster, is_at_least};
use crate::support::kubelet::KILLS;
use crate::support::operator::Operator;
use crate::support::scene::{Scene, Story, tell};
use crate::support::*;

const DEFINITION: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: verticalpodautoscalers.autoscaling.k8s.io
  annotations: {api-approved.kubernetes.io: unapproved}
spec:
  group: autoscaling.k8s.io
  scope: Namespaced
  names: {plural: verticalpodautoscalers, kind: VerticalPodAutoscaler}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}";

fn web(image: &str) -> Value {
    let own =
        if is_at_least(34) { "resources: {requests: {cpu: 100m}, limits: {cpu: 1}}," } else { "" };
    let containers =
        format!("[{{name: app, image: '{image}'}}, {{name: proxy, image: 'proxy:1'}}]");
    workload("Deployment", "web", &format!("{{{own} containers: {containers}}}"))
}

fn recommend(scene: &Scene, target: &str) {
    let mut vpa = yaml(include_str!("../../../examples/recipes/right-size/vpa.yaml"));
    vpa["status"]["recommendation"]["containerRecommendations"][0]["target"] = yaml(target);
    scene.apply([vpa]);
}

/// Starts `web` with a recommendation, and then the recipe with `changes` to it.
fn start(scene: &Scene, target: &str, changes: impl FnOnce(&mut Value)) {
    scene.apply([web("app:1")]);
    scene.await_healthy("deployments/web");
    recommend(scene, target);
    let mut policy = yaml(include_str!("../../../examples/recipes/right-size/policy.yaml"));
    policy["metadata"]["name"] = scene.name.into();
    policy["spec"]["match"] = json!({"namespaces": [scene.name]});
    policy["spec"]["lookups"]["vpas"]["namespace"] = scene.name.into();
    policy["spec"]["rollout"]["soakSeconds"] = 0.into();
    changes(&mut policy["spec"]);
    scene.operator.enforce(policy);
}

/// Waits until the only Pod has these requests and the rollout is over, and gives its uid.
#[track_caller]
fn await_pod(scene: &Scene, cpu: &str) -> Value {
    let requests = |pod: &Value| {
        [0, 1].map(|at| pod["spec"]["containers"][at]["resources"]["requests"]["cpu"].clone())
    };
    eventually(json!([[cpu, "25m"]]), || {
        json!(Vec::from_iter(scene.pods("web").iter().map(requests)))
    });
    scene.await_healthy("deployments/web");
    let is_watched = |slot: &Value| slot["phase"] == "Watching";
    eventually((json!(1), true), || {
        let status = scene.status();
        (status["upToDate"].clone(), status["inFlight"].as_array().unwrap().iter().all(is_watched))
    });
    scene.pods("web")[0]["metadata"]["uid"].clone()
}

/// The controller judges each of these recommendations, and finds nothing to do.
#[track_caller]
fn drift(scene: &Scene, kept: &str, amounts: &[&str]) {
    let pod = await_pod(scene, kept);
    for cpu in amounts {
        scene.revise(|| recommend(scene, &format!("{{cpu: {cpu}}}")));
        assert_eq!(scene.status()["pending"], 0, "at {cpu}");
        assert_eq!(await_pod(scene, kept), pod, "at {cpu}");
    }
}

fn plans_nothing(scene: &Scene) {
    let policy = scene.cluster.get(&format!("schedulingpolicies/{}", scene.name));
    let file = scene.cluster.scratch.write(&format!("{}.json", scene.name), policy.to_string());
    let plan = scene.cluster.podloom(&format!("plan -o json -p {file}")).run();
    assert_eq!(plan.json()["workloads"], json!([]));
}

fn templates(scene: &Scene) {
    start(scene, "{cpu: 203m}", |_| {});
    // To and fro across round numbers, and up to both ends of the 10%.
    drift(scene, "203m", &["204m", "199m", "200m", "201m", "183m", "223m"]);
    assert_eq!(
        scene.pods("web")[0]["spec"]["resources"]["requests"]["cpu"],
        json!(is_at_least(34).then_some("228m"))
    );
    assert_eq!(scene.revisions("web"), 2);
    plans_nothing(scene);

    // Neither does the same manifest restart it, nor does a new one resize it.
    scene.apply([web("app:1")]);
    assert_eq!(scene.revisions("web"), 2);
    scene.apply([web("app:2")]);
    eventually(json!(["app:2"]), || {
        json!(Vec::from_iter(
            scene.pods("web").iter().map(|pod| &pod["spec"]["containers"][0]["image"])
        ))
    });
    await_pod(scene, "203m");

    recommend(scene, "{cpu: 224m}");
    drift(scene, "224m", &["223m", "224m", "203m"]);
    assert_eq!(scene.revisions("web"), 4);
}

fn pods(scene: &Scene) {
    start(scene, "{cpu: 203m}", |spec| {
        (spec["target"], spec["rollout"]["existing"]) = ("Pods".into(), "Evict".into());
        spec["rollout"]["downtime"] = "Allow".into();
    });
    drift(scene, "203m", &["204m", "199m", "223m"]);
    plans_nothing(scene);
    scene.replace_pod("web");
    await_pod(scene, "203m");
    recommend(scene, "{cpu: 224m}");
    drift(scene, "224m", &["223m"]);
}

fn halts(scene: &Scene) {
    start(scene, &format!("{{memory: {KILLS}}}"), |spec| {
        spec["mutators"][1]["config"]["limitPercentOfRequest"] = json!({"memory": 100});
    });
    scene.await_slots(["web Reverted"]);
    scene.revise(|| recommend(scene, "{memory: 10300Ki}"));
    scene.revise(|| recommend(scene, "{memory: 10400Ki}"));
    scene.await_slots(["web Reverted"]);
    assert_eq!(scene.revisions("web"), 2);

    recommend(scene, "{cpu: 203m, memory: 64Mi}");
    await_pod(scene, "203m");
    assert_eq!(scene.revisions("web"), 3);
}

#[test]
fn a_small_change_of_a_recommendation_restarts_nothing() {
    let cluster = Cluster::start();
    cluster.furnish();
    cluster.apply([yaml(DEFINITION)]);
    let lookups = r#"[{"group":"autoscaling.k8s.io","resource":"verticalpodautoscalers"}]"#;
    let operator = Operator::install(&cluster, &format!("--set-json lookups={lookups}"));
    let stories: [Story; 3] = [("templates", templates), ("pods", pods), ("halts", halts)];
    tell(&cluster, &operator, &stories);
}
