//! The operator, with a real registry. No fact that changes by itself restarts anything.

use super::{ARCH, FORCED, TO_ARM, mixed_nodes, selected};
use crate::plugins::oci::Registry;
use crate::support::cluster::{Cluster, is_at_least};
use crate::support::images::ImageRepository;
use crate::support::kubelet::with_kubelets;
use crate::support::operator::Operator;
use crate::support::scene::Scene;
use crate::support::*;

const PACED: &str = "rollout: {existing: Paced, soakSeconds: 0, maxInFlight: 9}";
const FLEET: [&str; 6] = ["both", "moving", "amd", "attested", "init", "absent"];
const IF_THREE: &str =
    "mutators: [{plugin: tolerations, when: 'replicas >= 3', config: {taints: [large]}}]";
const BY_FIT: &str = "mutators: [{plugin: machine-class, config: {prefer: [cheap, usual], classes: {\
    cheap: {nodeSelector: {pool: cheap}}, usual: {arch: amd64}}}}]";

fn arch(scene: &Scene, name: &str) -> String {
    selected(&scene.get(&format!("deployments/{name}")))
}

fn is_large(scene: &Scene, name: &str) -> bool {
    pod_spec(&scene.get(&format!("deployments/{name}")))["tolerations"].is_array()
}

fn pool(scene: &Scene) -> Value {
    pod_spec(&scene.get("deployments/web"))["nodeSelector"]["pool"].clone()
}

/// Each story in its namespace: images, replicas, replicas under an Evict policy, and the fit query.
fn scenes<'a>(cluster: &'a Cluster, operator: &'a Operator) -> [Scene<'a>; 4] {
    ["images", "scaled", "evicted", "fitted"].map(|name| Scene { cluster, operator, name })
}

/// All that a restart would change.
fn pods_and_revisions(cluster: &Cluster) -> Vec<String> {
    let mut all = cluster.items("/apis/apps/v1/replicasets");
    all.extend(cluster.items("/api/v1/namespaces/evicted/pods"));
    let uid = |one: &Value| format!("{} {}", one["metadata"]["name"], one["metadata"]["uid"]);
    all.iter().map(uid).collect()
}

fn roll_out([fleet, scaled, evicted, fitted]: &[Scene; 4], images: &ImageRepository) {
    let mut with_init = images.deployment("init", "both");
    with_init["spec"]["template"]["spec"]["initContainers"] =
        json!([{"name": "init", "image": images.name("amd")}]);
    let others = FLEET.iter().filter(|name| **name != "init");
    fleet.apply(others.map(|tag| images.deployment(tag, tag)).chain([with_init]));
    let autoscaler = yaml(
        "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: auto}, spec: {minReplicas: 3, \
         maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: auto}}}",
    );
    let sizes = [("small", 1), ("large", 3), ("auto", 1)];
    scaled.apply(
        sizes
            .map(|(name, size)| replicated("Deployment", name, size))
            .into_iter()
            .chain([autoscaler]),
    );
    evicted.apply([replicated("Deployment", "web", 2)]);
    fitted.deploy(&["web"]);
    evicted.await_healthy("deployments/web");

    fleet.enforce(&format!("mutators: [{TO_ARM}], {PACED}"));
    scaled.enforce(&format!("{IF_THREE}, {PACED}"));
    evicted.enforce(&format!(
        "{IF_THREE}, target: Pods, rollout: {{existing: Evict, soakSeconds: 0}}"
    ));
    fitted.enforce(&format!("{BY_FIT}, {PACED}"));
    let moved = ["arm64", "arm64", "amd64", "amd64", "amd64", ""];
    eventually(moved, || FLEET.map(|name| arch(fleet, name)));
    eventually([false, true, true], || sizes.map(|(name, _)| is_large(scaled, name)));
    eventually("amd64", || arch(fitted, "web"));
    for scene in [fleet, scaled, evicted, fitted] {
        scene.await_condition("Progressing", "False Complete");
    }
    eventually(json!("arm"), || fleet.pods("both")[0]["spec"]["nodeName"].clone());
    mentions(
        &fleet.status()["warnings"].to_string(),
        &["an image is not known for 1 workload", "absent"],
    );
}

fn let_the_facts_change([_, scaled, evicted, _]: &[Scene; 4], images: &ImageRepository) {
    images.push("moving", &["linux/amd64"]);
    images.push("absent", &["linux/amd64", "linux/arm64"]);
    scaled.run("scale deployment small --replicas=3");
    scaled.apply([replicated("Deployment", "large", 1)]);
    scaled.run("delete hpa auto");
    scaled.run("scale deployment auto --replicas=1");
    scaled.cluster.add_node(&node("cheap", &format!("{{pool: cheap, {ARCH}: amd64}}"), "[]"));
    evicted.run("scale deployment web --replicas=3");
    eventually(3, || evicted.pods("web").len());
}

/// The gate asks about images even for a policy that does not.
fn a_blind_move_is_held_where_an_image_may_not_run(scene: &Scene, images: &ImageRepository) {
    let tags = ["amd", "both", "gone"];
    scene.add_namespace(scene.name);
    scene.apply(tags.map(|tag| images.deployment(tag, tag)));
    scene.enforce(&format!("mutators: [{FORCED}], {PACED}"));
    eventually(json!(["WouldStrand", "Unchecked"]), || {
        let failures = scene.status()["failures"].as_array().cloned().unwrap_or_default();
        failures.iter().map(|one| one["reason"].clone()).collect::<Value>()
    });
    eventually(["", "arm64", ""], || tags.map(|tag| arch(scene, tag)));
    let warnings = scene.run("rollout restart deployment amd");
    mentions(&warnings, &["built only for linux/amd64"]);
    assert_eq!(arch(scene, "amd"), "");
    scene.run("delete deployments --all --cascade=foreground");
}

/// The API server takes what the calls of WIT 1.2 write, and fills in a default beside it.
fn the_new_edits_are_stored_and_undone(scene: &Scene) {
    let spec = || pod_spec(&scene.get("deployments/idle")).clone();
    scene.apply([replicated("Deployment", "idle", 0)]);
    let owners = spec();
    let calls = "[{addClaim: {name: gpu, resourceClaimTemplateName: one}}, {useClaim: [app, gpu]}, \
        {setResizePolicy: [app, memory, RestartContainer]}, {setGracePeriod: 90}]";
    scene.enforce(&format!(
        "match: {{names: [idle]}}, mutators: [{{plugin: scripted, config: {{calls: {calls}}}}}], \
         rollout: {{existing: Paced, soakSeconds: 0, checkFit: false}}"
    ));
    eventually(json!(90), || spec()["terminationGracePeriodSeconds"].clone());
    if is_at_least(34) {
        let container = spec()["containers"][0].clone();
        assert_eq!(container["resources"]["claims"], json!([{"name": "gpu"}]));
        assert_eq!(container["resizePolicy"][0]["restartPolicy"], "RestartContainer");
        scene.await_condition("Progressing", "False Complete");
    } else {
        mentions(&scene.await_condition("Held", "True Reverted"), &["feature gate"]);
    }
    scene.delete_policy();
    assert_eq!(spec(), owners);
}

#[test]
fn a_fleet_moves_to_arm64_and_then_only_a_deploy_follows_the_facts() {
    let (registry, cluster) = (Registry::start(false), Cluster::start());
    let images = ImageRepository::stocked(&registry.host);
    images.push("moving", &["linux/amd64", "linux/arm64"]);
    images.push("unseen", &["linux/amd64", "linux/arm64"]);
    mixed_nodes().iter().for_each(|node| cluster.add_node(node));
    let values = format!(
        "--set maxInFlight=50 --set registry.images={{{0}}} --set extraArgs={{--plain-http={0},--plugin-dir={1}}}",
        images.host,
        build_plugin("scripted"),
    );
    let mut operator = Operator::install(&cluster, &values);
    // A new leader remembers nothing, and evaluates everything again.
    let restart = |operator: &mut Operator| {
        operator.replicas[0].process.terminate();
        operator.replicas[0].process.0.wait().unwrap();
        operator.replicas.clear();
        operator.add_replica();
        eventually(true, || operator.replicas[0].leads());
    };
    with_kubelets(&cluster, || {
        let all = scenes(&cluster, &operator);
        all.iter().for_each(|scene| scene.add_namespace(scene.name));
        roll_out(&all, &images);
        a_blind_move_is_held_where_an_image_may_not_run(
            &Scene { name: "blind", ..all[0] },
            &images,
        );
        let_the_facts_change(&all, &images);
        let before = pods_and_revisions(&cluster);
        restart(&mut operator);

        let [fleet, scaled, evicted, fitted] = scenes(&cluster, &operator);
        eventually(true, || evicted.status()["warnings"].to_string().contains("evicts none"));
        operator.keeps(before, || pods_and_revisions(&cluster));
        for scene in [&fleet, &scaled, &fitted] {
            assert_eq!(operator.progress(scene.name)[1..], [0, 0, 0], "{}", scene.status());
        }

        scaled.run("rollout restart deployment small large");
        assert_eq!(["small", "large"].map(|name| is_large(&scaled, name)), [true, false]);
        assert_eq!(pool(&fitted), Value::Null);
        fitted.run("rollout restart deployment web");
        assert_eq!(pool(&fitted), "cheap");
        // Even through a closed gate, since it would crash where it is.
        let forced = "{plugin: tolerations, config: {taints: [new]}}";
        fleet.enforce(&format!(
            "mutators: [{TO_ARM}, {forced}], rollout: {{existing: Paced, paused: true}}"
        ));
        fleet.await_condition("Progressing", "False Paused");
        fleet.run("rollout restart deployment moving");
        assert_eq!(arch(&fleet, "moving"), "");
        fleet.enforce(&format!("mutators: [{TO_ARM}], {PACED}"));
        eventually("amd64", || arch(&fleet, "moving"));
        fleet.apply([images.deployment("later", "both")]);
        assert_eq!(arch(&fleet, "later"), "arm64");
        fleet.await_condition("Progressing", "False Complete");
        fleet.apply([images.deployment("later", "amd")]);
        assert_eq!(arch(&fleet, "later"), "amd64");

        fleet.await_healthy("deployments/later");
        let before = pods_and_revisions(&cluster);
        drop(registry);
        restart(&mut operator);
        let [fleet, ..] = scenes(&cluster, &operator);
        operator.keeps(before, || pods_and_revisions(&cluster));
        fleet.run("rollout restart deployment both");
        assert_eq!(arch(&fleet, "both"), "arm64");
        let warnings =
            fleet.apply([images.deployment("both", "amd"), images.deployment("new", "unseen")]);
        mentions(&warnings, &["cannot be read"]);
        assert_eq!([arch(&fleet, "both"), arch(&fleet, "new")], ["", ""]);
        eventually(false, || fleet.pods("both").iter().any(|pod| pod["spec"]["nodeName"] == "arm"));

        // New rules ask afresh, and wait for the images that podloom has never read.
        let before = pods_and_revisions(&cluster);
        fleet.enforce(&format!("mutators: [{TO_ARM}], exclude: {{names: [none]}}, {PACED}"));
        let held = fleet.await_condition("Held", "True Unchecked");
        mentions(&held, &["it waits, since the image", "gives no answer"]);
        fleet.await_condition("Progressing", "False Stalled");
        operator.keeps(before, || pods_and_revisions(&cluster));

        let [_, scaled, ..] = scenes(&cluster, &operator);
        scaled.delete_policy();
        assert!(!is_large(&scaled, "small"));
        the_new_edits_are_stored_and_undone(&scaled);
    });
}
