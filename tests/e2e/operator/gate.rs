//! Whoever writes, and by whichever path, a workload gets a policy's changed edits only through the gate.

use crate::support::kubelet::{BAD_IMAGE, HANGS, KILLS};
use crate::support::scene::{Scene, memory_limit, play_stories};
use crate::support::*;

#[test]
fn a_closed_gate_holds_for_steps_deploys_and_replacement_pods() {
    play_stories(&[
        ("trial", what_restarts_nothing_waits_for_the_trial_and_a_remade_workload_keeps_its_slot),
        ("approval", deploys_wait_for_the_approval_which_outlasts_a_change_that_alters_no_edit),
        ("paused-pods", a_replacement_pod_keeps_its_edits_under_a_pause_and_a_halt),
        ("operated", an_operators_workload_is_counted_and_keeps_its_edits_under_a_pause),
        ("stranding", edits_that_would_strand_are_left_out_of_a_deploy_unless_they_are_strict),
        ("healing", a_replacement_pod_is_neither_stranded_nor_refused),
    ]);
}

#[test]
fn a_step_is_held_where_it_would_do_harm_and_the_status_says_so() {
    play_stories(&[
        ("unhealthy", an_unhealthy_workload_is_held_and_a_strict_policy_reaches_every_deploy),
        ("self-service", no_step_gets_past_a_strict_policy),
        ("budget", a_budget_and_downtime_hold_a_step),
        ("protected", a_pod_that_must_not_be_disrupted_is_not_evicted),
        ("unreached", bare_pods_and_jobs_that_lack_the_edits_are_named),
        ("order", the_trial_takes_the_selected_and_then_the_least_risky),
    ]);
}

const KEPT: &str = "keeps the edits that it had";

fn limit_of(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["resources"]["limits"]["memory"]
}

fn what_restarts_nothing_waits_for_the_trial_and_a_remade_workload_keeps_its_slot(scene: &Scene) {
    let mut on_delete = workload("StatefulSet", "manual", "{}");
    on_delete["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    scene.apply([
        workload("CronJob", "cron", "{}"),
        replicated("Deployment", "zero", 0),
        on_delete,
    ]);
    scene.deploy(&["a", "b"]);
    scene
        .enforce(&format!("{}, rollout: {{existing: Paced, maxInFlight: 5}}", memory_limit(HANGS)));
    scene.await_slots(["a RollingOut"]);
    scene.run("delete deployment a");
    eventually("it has been deleted", || scene.status()["inFlight"][0]["detail"].clone());
    scene.apply([workload("Deployment", "a", "{}")]);
    eventually(true, || {
        scene.status()["inFlight"][0]["detail"].as_str().unwrap().starts_with("it wants 1")
    });
    scene.enforce(&format!(
        "{}, rollout: {{existing: Paced, maxInFlight: 5, timeoutSeconds: 1}}",
        memory_limit(HANGS)
    ));
    scene.await_slots(["a Reverted"]);
    for waiting in ["deployments/b", "cronjobs/cron", "deployments/zero", "statefulsets/manual"] {
        assert_eq!(scene.get(waiting)["metadata"]["generation"], 1, "{waiting}");
    }
}

fn deploys_wait_for_the_approval_which_outlasts_a_change_that_alters_no_edit(scene: &Scene) {
    scene.deploy(&["a", "b", "c"]);
    scene.run("create configmap sizes --from-literal=memory=64Mi");
    let spec = |steering: &str| {
        format!(
            "lookups: {{sizes: {{kind: ConfigMap, name: sizes, namespace: approval}}}}, \
             mutators: [{{plugin: container-resources, computed: {{limits: {{memory: lookups.sizes.data.memory}}}}}}], \
             rollout: {{existing: Paced, canary: 1, soakSeconds: 1, {steering}}}"
        )
    };
    scene.enforce(&spec(""));
    scene.await_condition("Progressing", "False AwaitingApproval");
    for team in ["b", "c"] {
        mentions(
            &scene.run(&format!("set image deployment/{team} app=app:2")),
            &[KEPT, "awaits approval"],
        );
        assert_eq!(scene.limit(&format!("deployments/{team}")), Value::Null);
    }

    scene.enforce(&spec("windows: [{schedule: '0 0 29 2 *', duration: 1m}]"));
    scene.cluster.podloom("rollout approve approval").run().ok();
    scene.await_condition("Progressing", "False OutsideWindow");
    scene.revise(|| _ = scene.run("annotate configmap sizes unread=1"));
    assert_eq!(scene.status()["rollout"]["needsApproval"], false);
    // A window holds only the controller.
    eventually("", || scene.run("set image deployment/b app=app:3 --dry-run=server"));
    scene.revise(|| _ = scene.run(r#"patch configmap sizes -p {"data":{"memory":"96Mi"}}"#));
    assert_eq!(scene.status()["rollout"]["needsApproval"], true);
}

fn a_replacement_pod_keeps_its_edits_under_a_pause_and_a_halt(scene: &Scene) {
    let evicting = |limit, more: &str| {
        scene.enforce(&format!(
            "target: Pods, {}, rollout: {{existing: Evict, downtime: Allow, {more}}}",
            memory_limit(limit)
        ))
    };
    evicting("64Mi", "");
    scene.deploy(&["a", "b"]);
    eventually(2, || scene.status()["podEdits"][0]["workloads"].as_array().map_or(0, Vec::len));
    evicting(KILLS, "paused: true");
    assert_eq!(limit_of(&scene.replace_pod("b")), "64Mi");

    scene.await_healthy("deployments/b");
    evicting(KILLS, "");
    scene.await_slots(["a Reverted"]);
    scene.await_healthy("deployments/a");
    assert_eq!([limit_of(&scene.pods("a")[0]), limit_of(&scene.replace_pod("b"))], ["64Mi"; 2]);
}

fn an_operators_workload_is_counted_and_keeps_its_edits_under_a_pause(scene: &Scene) {
    scene.enforce(&format!("{}, rollout: {{existing: Paced}}", memory_limit("64Mi")));
    scene.run("create configmap database");
    let (mut set, uid) = (
        workload("StatefulSet", "db", "{}"),
        scene.get("configmaps/database")["metadata"]["uid"].take(),
    );
    set["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "database", "uid": uid, "controller": true}]);
    scene.apply([set]);
    scene.await_healthy("statefulsets/db");
    eventually(json!([1, 1]), || json!([scene.status()["matched"], scene.status()["upToDate"]]));

    scene.enforce(&format!("{}, rollout: {{existing: Paced, paused: true}}", memory_limit(KILLS)));
    assert_eq!(limit_of(&scene.replace_pod("db")), "64Mi");
    eventually(json!([1, 1]), || json!([scene.status()["matched"], scene.status()["pending"]]));
}

fn edits_that_would_strand_are_left_out_of_a_deploy_unless_they_are_strict(scene: &Scene) {
    scene.deploy(&["a"]);
    let misspelt = "mutators: [{plugin: node-selector, config: {labels: {pool: generl}}}]";
    scene.enforce(misspelt);
    mentions(&scene.run("set image deployment/a app=app:2"), &[KEPT, "did you mean pool=general?"]);
    assert_eq!(pod_spec(&scene.get("deployments/a"))["nodeSelector"], Value::Null);
    scene.enforce(&format!("strict: true, {misspelt}"));
    scene
        .kubectl("set image deployment/a app=app:3")
        .run()
        .fails(1, &["a strict policy's edits cannot be left out", "pool=generl"]);
    scene.enforce(&format!("{misspelt}, rollout: {{checkFit: false}}"));
    scene.run("set image deployment/a app=app:3");
    assert_eq!(pod_spec(&scene.get("deployments/a"))["nodeSelector"]["pool"], "generl");
}

fn a_replacement_pod_is_neither_stranded_nor_refused(scene: &Scene) {
    let tolerating = |taint: &str| {
        format!("target: Pods, mutators: [{{plugin: tolerations, config: {{taints: [{taint}]}}}}]")
    };
    scene.enforce(&tolerating("sandbox"));
    scene.apply([workload("Deployment", "a", "{nodeSelector: {pool: sandbox}}")]);
    scene.await_healthy("deployments/a");
    eventually(true, || scene.status()["podEdits"][0]["upToDate"] == true);
    let denying =
        "target: Pods, mutators: [{plugin: pod-resources, config: {requireBudget: true}}]";
    for changed in [&tolerating("sandbx"), denying] {
        scene.enforce(changed);
        let keys: Vec<_> = scene.replace_pod("a")["spec"]["tolerations"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["key"].clone())
            .collect();
        assert!(keys.contains(&"sandbox".into()) && !keys.contains(&"sandbx".into()), "{keys:?}");
        eventually("sandbox", || scene.pods("a")[0]["spec"]["nodeName"].clone());
        scene.await_healthy("deployments/a");
    }
}

fn an_unhealthy_workload_is_held_and_a_strict_policy_reaches_every_deploy(scene: &Scene) {
    let tolerating = |name, image| {
        workload(
            "Deployment",
            name,
            &format!(
                "{{tolerations: [{{key: gpu, operator: Exists}}], containers: [{{name: app, image: '{image}'}}]}}"
            ),
        )
    };
    scene.apply([tolerating("crashing", BAD_IMAGE), tolerating("other", "app:1")]);
    scene.await_healthy("deployments/other");
    let guarding = |more: &str| {
        scene.enforce(&format!("mutators: [{{plugin: guardrails, config: {{taints: [], action: Remove}}}}], rollout: {{existing: Paced, {more}}}"))
    };
    guarding("paused: true");
    scene.run("set image deployment/other app=app:2");
    assert_eq!(pod_spec(&scene.get("deployments/other"))["tolerations"], Value::Null);
    scene.await_healthy("deployments/other");
    guarding("");
    scene.await_condition(
        "Held",
        "True Unhealthy: 1 workload held, such as Deployment/unhealthy/crashing",
    );
    scene.await_condition("Progressing", "False Stalled");
    assert_eq!(scene.revisions("crashing"), 1);
}

fn no_step_gets_past_a_strict_policy(scene: &Scene) {
    scene.deploy(&["a"]);
    let recipe =
        std::fs::read_to_string(repository("examples/recipes/self-service/policy.yaml")).unwrap();
    let [mut placement, mut guardrails] = documents(&recipe).try_into().unwrap();
    placement["metadata"]["name"] = scene.name.into();
    placement["spec"]["rollout"] = yaml("{existing: Paced}");
    for policy in [&mut guardrails, &mut placement] {
        policy["spec"]["match"]["namespaces"] = json!([scene.name]);
        scene.operator.enforce(policy.clone());
    }
    scene.run("create configmap placement --from-literal=pool=sandbox --from-literal=taints=sandbox=true:NoSchedule");
    eventually("Denied", || scene.status()["failures"][0]["reason"].clone());
    let plan = scene.cluster.podloom("plan").run().text();
    assert!(
        plan.lines().any(|line| line.contains("self-service/a") && line.contains("DENIED")),
        "{plan}"
    );
    assert_eq!(scene.revisions("a"), 1);
}

fn a_budget_and_downtime_hold_a_step(scene: &Scene) {
    let budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: db}}}}";
    scene.apply([workload("StatefulSet", "db", "{}"), yaml(budget)]);
    scene.await_healthy("statefulsets/db");
    let pacing = |more: &str| {
        scene.enforce(&format!(
            "{}, rollout: {{existing: Paced, soakSeconds: 0, {more}}}",
            memory_limit("64Mi")
        ))
    };
    pacing("");
    scene.await_condition("Held", "True Downtime");
    pacing("downtime: Allow");
    scene.await_condition("Held", "True DisruptionBudget");
    assert_eq!(scene.limit("statefulsets/db"), Value::Null);
    scene.run("delete poddisruptionbudget db");
    scene.await_condition("Progressing", "False Complete");
    assert_eq!(limit_of(&scene.pods("db")[0]), "64Mi");
}

fn a_pod_that_must_not_be_disrupted_is_not_evicted(scene: &Scene) {
    scene.deploy(&["a"]);
    scene.run("annotate pods --all karpenter.sh/do-not-disrupt=true");
    scene.enforce(&format!(
        "target: Pods, {}, rollout: {{existing: Evict, downtime: Allow, soakSeconds: 0}}",
        memory_limit("64Mi")
    ));
    scene.await_condition("Held", "True DoNotDisrupt");
    scene.await_condition("Progressing", "False Stalled");
    assert_eq!(*limit_of(&scene.pods("a")[0]), Value::Null);
    scene.run("annotate pods --all karpenter.sh/do-not-disrupt-");
    scene.await_condition("Progressing", "False Complete");
    assert_eq!(limit_of(&scene.pods("a")[0]), "64Mi");
}

fn bare_pods_and_jobs_that_lack_the_edits_are_named(scene: &Scene) {
    scene.apply([workload("Pod", "bare", "{}"), workload("Job", "job", "{}")]);
    scene.deploy(&["a"]);
    scene.enforce("mutators: [{plugin: runtime-class, config: {name: gvisor}}], rollout: {existing: Paced, soakSeconds: 0}");
    scene.apply([workload("Pod", "later", "{}"), workload("Job", "later", "{}")]);
    scene.await_condition("Progressing", "False Complete: 2 bare Pods or Jobs");
    let told = scene.cluster.podloom("status unreached").run().ok();
    mentions(
        &told,
        &["1/1 workloads", "not reached: Job/unreached/job", "not reached: Pod/unreached/bare"],
    );
}

fn the_trial_takes_the_selected_and_then_the_least_risky(scene: &Scene) {
    scene.apply([replicated("Deployment", "b-pair", 2)]);
    scene.deploy(&["a-single", "c-picked"]);
    scene.await_healthy("deployments/b-pair");
    let pacing = |limit, more: &str| {
        scene.enforce(&format!(
            "{}, rollout: {{existing: Paced, maxInFlight: 3, {more}}}",
            memory_limit(limit)
        ))
    };
    pacing("64Mi", "soakSeconds: 600");
    scene.await_slots(["b-pair Soaking"]);
    mentions(
        &scene.cluster.podloom("status order").run().ok(),
        &["on trial: Deployment/order/b-pair: it soaks until"],
    );
    pacing("64Mi", "soakSeconds: 0");
    scene.await_condition("Progressing", "False Complete");
    pacing("96Mi", "soakSeconds: 600, canarySelector: {matchLabels: {app: c-picked}}");
    scene.await_slots(["c-picked Soaking"]);
}
