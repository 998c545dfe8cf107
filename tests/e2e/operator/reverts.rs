//! A bad edit reaches one workload, and podloom puts that one back.

use crate::support::kubelet::{BAD_IMAGE, ENDS_SLOWLY, HANGS, KILLS, KILLS_LATER};
use crate::support::scene::{Scene, memory_limit, play_stories};
use crate::support::*;

#[test]
fn a_workload_that_fails_after_a_step_is_put_back() {
    play_stories(&[
        ("late", a_late_crash_halts_the_rollout_at_the_workload_on_trial),
        ("later", a_crash_after_the_soak_is_put_back_too),
        ("stateful", a_stateful_set_loses_its_stuck_pod_in_a_revert_and_in_an_undo),
        ("cron", a_cron_job_is_watched_until_its_next_job_ends),
        ("quota", a_pod_that_waits_for_the_quota_of_a_terminating_one_is_no_failure),
        ("shared", only_the_policy_to_blame_halts_after_a_shared_restart),
    ]);
}

#[test]
fn a_halt_lasts_as_long_as_its_edit_and_an_owner_can_go_back() {
    play_stories(&[
        ("halt", a_change_that_gives_the_failed_workload_the_same_edits_ends_no_halt),
        ("pending", an_undo_does_not_wait_for_a_workload_that_was_broken_before),
        ("rollback", a_rollback_brings_back_the_earlier_template_under_a_policy_that_is_not_paced),
        ("older", a_rollback_reaches_a_template_from_before_the_first_edit),
        ("waiting", an_undo_takes_the_edits_off_a_workload_whose_pod_waits_for_a_node),
        ("deployed", a_failure_after_a_deploy_halts_only_if_the_edit_is_to_blame),
    ]);
}

fn pacing(scene: &Scene, limit: &str, more: &str) {
    scene.enforce(&format!("{}, rollout: {{existing: Paced, {more}}}", memory_limit(limit)));
}

fn template(scene: &Scene, target: &str) -> Value {
    scene.get(target)["spec"]["template"].take()
}

fn a_late_crash_halts_the_rollout_at_the_workload_on_trial(scene: &Scene) {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    scene.deploy(&names);
    let original = template(scene, "deployments/a");
    pacing(scene, KILLS_LATER, "maxInFlight: 4");
    scene.await_slots(["a Reverted"]);
    scene.await_healthy("deployments/a");
    assert_eq!(
        (template(scene, "deployments/a"), names.map(|name| scene.revisions(name))),
        (original, [2, 1, 1, 1, 1, 1, 1, 1])
    );
    mentions(
        &scene.await_condition("Halted", "True RolloutHalted: Deployment/late/a"),
        &["OOMKilled", "it was put back"],
    );
    eventually(true, || scene.has_event("PutBack", "OOMKilled"));
    mentions(&scene.cluster.podloom("status late").run().ok(), &["put back: Deployment/late/a"]);
}

fn a_crash_after_the_soak_is_put_back_too(scene: &Scene) {
    scene.deploy(&["a"]);
    pacing(scene, KILLS_LATER, "soakSeconds: 0");
    scene.await_slots(["a Reverted"]);
    scene.await_healthy("deployments/a");
    assert_eq!(scene.limit("deployments/a"), Value::Null);
}

fn a_stateful_set_loses_its_stuck_pod_in_a_revert_and_in_an_undo(scene: &Scene) {
    let mut set = workload("StatefulSet", "db", "{}");
    set["spec"]["replicas"] = 2.into();
    scene.apply([set]);
    scene.await_healthy("statefulsets/db");
    let first = scene.get("pods/db-0")["metadata"]["uid"].take();
    pacing(scene, KILLS, "");
    scene.await_slots(["db Reverted"]);
    scene.await_healthy("statefulsets/db");

    pacing(scene, HANGS, "onFailure: Keep, timeoutSeconds: 10");
    scene.await_slots(["db Kept"]);
    assert_eq!(scene.limit("statefulsets/db"), HANGS);
    scene.delete_policy();
    scene.await_healthy("statefulsets/db");
    assert_eq!(
        (scene.limit("statefulsets/db"), scene.get("pods/db-0")["metadata"]["uid"].take()),
        (Value::Null, first)
    );
}

fn a_cron_job_is_watched_until_its_next_job_ends(scene: &Scene) {
    let mut cron = workload("CronJob", "cron", "{}");
    cron["spec"]["jobTemplate"]["spec"]["backoffLimit"] = 0.into();
    scene.apply([cron]);
    let phase = || scene.status()["watched"][0]["phase"].clone();
    pacing(scene, "64Mi", "");
    eventually("Watching", phase);
    scene.run("create job good --from=cronjob/cron");
    eventually(Value::Null, phase);

    // Times are to the second, and that Job must not count for the next edit.
    std::thread::sleep(std::time::Duration::from_secs(1));
    pacing(scene, KILLS, "");
    eventually("Watching", phase);
    scene.run("create job bad --from=cronjob/cron");
    scene.await_slots(["cron Reverted"]);
    assert_eq!(scene.limit("cronjobs/cron"), "64Mi");
    scene.await_condition("Halted", "True RolloutHalted: CronJob/cron/cron: its Job bad failed");
}

fn a_pod_that_waits_for_the_quota_of_a_terminating_one_is_no_failure(scene: &Scene) {
    scene.deploy(&[ENDS_SLOWLY]);
    scene.run("create quota full --hard=pods=1");
    eventually("1", || scene.kubectl("get quota full -o jsonpath={.status.used.pods}").run().ok());
    scene.enforce(&format!(
        "target: Pods, {}, rollout: {{existing: Evict, downtime: Allow, soakSeconds: 0}}",
        memory_limit("64Mi")
    ));
    eventually(true, || scene.has_event("FailedCreate", "exceeded quota"));
    scene.await_condition("Progressing", "False Complete");
}

fn only_the_policy_to_blame_halts_after_a_shared_restart(scene: &Scene) {
    scene.deploy(&["a"]);
    let harmless = "mutators: [{plugin: tolerations, config: {taints: [t]}}], rollout: {existing: Paced, soakSeconds: 0}";
    let bad = format!("{}, rollout: {{existing: Paced}}", memory_limit(KILLS));
    scene.cluster.apply([scene.policy("harmless", harmless), scene.policy(scene.name, &bad)]);
    scene.await_condition("Halted", "True");
    eventually(true, || {
        scene.operator.condition("harmless", "Progressing").starts_with("False Complete")
    });
    scene.await_slots(["a Reverted"]);
    let spec = template(scene, "deployments/a")["spec"].take();
    assert_eq!(
        (&spec["tolerations"][0]["key"], scene.limit("deployments/a")),
        (&"t".into(), Value::Null)
    );
}

fn a_change_that_gives_the_failed_workload_the_same_edits_ends_no_halt(scene: &Scene) {
    scene.deploy(&["a", "b", "c"]);
    scene.add_namespace("unmatched");
    scene.run("create configmap limit --from-literal=memory=10Mi");
    scene.cluster.kubectl("create configmap limit -n unmatched").run().ok();
    let enforce = |more: &str| {
        scene.enforce(&format!(
            "lookups: {{limit: {{kind: ConfigMap, name: limit}}}}, rollout: {{existing: Paced, soakSeconds: 0}}, \
             mutators: [{{plugin: container-resources, computed: {{limits: {{memory: lookups.limit.data.memory}}}}}}], {more}"
        ))
    };
    enforce("");
    scene.await_slots(["a Reverted"]);
    let started = || scene.status()["inFlight"][0]["started"].clone();
    let first = started();
    scene.revise(|| enforce("exclude: {names: [c]}"));
    scene.revise(|| {
        _ = scene.cluster.kubectl("annotate configmap limit -n unmatched a=b").run().ok()
    });
    scene.await_slots(["a Reverted"]);
    assert_eq!(started(), first);
    for name in ["a", "b"] {
        mentions(
            &scene.run(&format!("set image deployment/{name} app=app:2")),
            &["its rollout is halted"],
        );
        scene.await_healthy(&format!("deployments/{name}"));
        assert_eq!(scene.limit(&format!("deployments/{name}")), Value::Null);
    }

    assert_eq!(
        scene.cluster.podloom("rollout retry halt").run().ok(),
        "policy `halt` tries again\n"
    );
    eventually(true, || started().is_string() && started() != first);
    scene.await_slots(["a Reverted"]);
    scene.run(r#"patch configmap limit -p {"data":{"memory":"64Mi"}}"#);
    scene.await_condition("Progressing", "False Complete");
    assert_eq!(
        ["a", "b", "c"].map(|name| scene.limit(&format!("deployments/{name}"))),
        [json!("64Mi"), json!("64Mi"), Value::Null]
    );
    scene.cluster.podloom("rollout retry halt").run().fails(1, &["is not halted"]);
}

fn an_undo_does_not_wait_for_a_workload_that_was_broken_before(scene: &Scene) {
    let pending = |name| workload("Deployment", name, "{nodeSelector: {pool: absent}}");
    scene.apply([pending("older")]);
    pacing(scene, "64Mi", "canary: 1");
    scene.apply([pending("newer")]);
    scene.await_condition("Held", "True Unhealthy");
    assert_eq!(scene.limit("deployments/newer"), "64Mi");
    scene.delete_policy();
    assert_eq!(
        [scene.limit("deployments/older"), scene.limit("deployments/newer")],
        [Value::Null, Value::Null]
    );
}

fn a_rollback_brings_back_the_earlier_template_under_a_policy_that_is_not_paced(scene: &Scene) {
    scene.deploy(&["a"]);
    let original = template(scene, "deployments/a");
    scene.enforce(&memory_limit(KILLS));
    scene.run("set image deployment/a app=app:2");
    scene.await_condition("Progressing", "False WorkloadsFailed");
    assert_eq!(scene.status()["failures"][0]["reason"], "FailedAfterDeploy");
    let alerted = r#"podloom_policy_workloads{policy="rollback",state="failed_after_deploy"} 1"#;
    eventually(true, || scene.operator.replicas[0].get("/metrics").1.contains(alerted));
    scene.run("rollout undo deployment/a");
    scene.await_healthy("deployments/a");
    assert_eq!((template(scene, "deployments/a"), scene.revisions("a")), (original, 2));
    scene.await_condition("Progressing", "False NotPaced");
}

fn a_rollback_reaches_a_template_from_before_the_first_edit(scene: &Scene) {
    let targets = ["deployments/a", "statefulsets/b"];
    scene.apply([workload("Deployment", "a", "{}"), workload("StatefulSet", "b", "{}")]);
    let originals = targets.map(|target| {
        scene.await_healthy(target);
        let original = template(scene, target);
        scene.run(&format!("set image {target} app={BAD_IMAGE}"));
        original
    });
    scene.enforce(&memory_limit("64Mi"));
    for (target, original) in targets.into_iter().zip(originals) {
        scene.run(&format!("rollout undo {target}"));
        assert_eq!(template(scene, target), original);
    }
}

fn an_undo_takes_the_edits_off_a_workload_whose_pod_waits_for_a_node(scene: &Scene) {
    scene.deploy(&["a"]);
    let original = template(scene, "deployments/a");
    let mutators = "mutators: [{plugin: node-selector, config: {labels: {pool: absent}}}]";
    scene.enforce(&format!("{mutators}, rollout: {{existing: Paced, checkFit: false}}"));
    let waits = |pod: &Value| pod["status"]["conditions"][0]["reason"] == "Unschedulable";
    eventually(true, || scene.pods("a").iter().any(waits));
    scene.run("rollout undo deployment/a");
    assert_eq!(template(scene, "deployments/a"), original);
    scene.await_slots(["a Reverted"]);
}

fn a_failure_after_a_deploy_halts_only_if_the_edit_is_to_blame(scene: &Scene) {
    scene.deploy(&["a", "b"]);
    // A strict policy's edits reach a deploy although the rollout is paused.
    let enforce = |limit| {
        scene.enforce(&format!(
            "strict: true, {}, rollout: {{existing: Paced, paused: true}}",
            memory_limit(limit)
        ))
    };
    enforce("64Mi");
    scene.run(&format!("set image deployment/a app={BAD_IMAGE}"));
    eventually("FailedAfterDeploy", || scene.status()["failures"][0]["reason"].clone());
    scene.await_condition("Halted", "False");
    enforce(KILLS);
    scene.run("set image deployment/b app=app:2");
    scene.await_slots(["b Reverted"]);
    assert_eq!(pod_spec(&scene.get("deployments/b"))["containers"][0]["image"], "app:2");
    assert_eq!(scene.limit("deployments/b"), Value::Null);
}
