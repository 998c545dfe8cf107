//! `target: Pods` in the controller: its status, and `existing: Evict`.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

const EDITS: &str = "{plugin: runtime-class, config: {name: gvisor}}, \
    {plugin: tolerations, config: {taints: ['sandbox=true:NoSchedule']}}, \
    {plugin: node-selector, config: {labels: {pool: POOL}}}, \
    {plugin: spread, config: {topologyKey: pool, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [pod-template-hash], override: true}}";

fn on_pods(pool: &str, rollout: &str) -> Value {
    policy(
        "pods",
        &format!(
            "{{target: Pods, mutators: [{}], rollout: {{soakSeconds: 0, {rollout}}}}}",
            EDITS.replace("POOL", pool)
        ),
    )
}

fn budget(app: &str, available: u32) -> Value {
    let spec = json!({"minAvailable": available, "selector": {"matchLabels": {"app": app}}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app, "namespace": "default"}, "spec": spec})
}

fn uids(cluster: &Cluster, apps: &[&str]) -> BTreeSet<String> {
    apps.iter()
        .flat_map(|app| cluster.of_app("pods", app))
        .map(|pod| pod["metadata"]["uid"].to_string())
        .collect()
}

#[test]
fn an_evict_rollout_keeps_to_budgets_outlives_its_leader_and_is_undone() {
    let cluster = Cluster::start();
    cluster.furnish();
    let mut held_back = replicated("StatefulSet", "manual", 1);
    held_back["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    let left_alone = ["bare", "job", "manual"];
    cluster.apply([
        replicated("Deployment", "web", 3),
        replicated("StatefulSet", "db", 2),
        budget("web", 2),
        budget("db", 2),
        held_back,
    ]);
    cluster.apply([workload("Pod", "bare", "{}"), workload("Job", "job", "{}")]);
    let is_ready = |pod: &&Value| {
        pod["metadata"]["deletionTimestamp"].is_null() && pod["status"]["phase"] == "Running"
    };
    let ready = |app: &str| cluster.of_app("pods", app).iter().filter(is_ready).count();
    cluster.until(8, || cluster.items("pods").iter().filter(is_ready).count());
    let (untouched, templates) =
        (uids(&cluster, &left_alone), cluster.get("deployments/web")["spec"].clone());

    let mut operator = Operator::install(&cluster, "");
    operator.enforce(on_pods("sandbox", ""));
    eventually(json!({"matched": 8, "upToDate": 0}), || operator.status("pods")["pods"].clone());
    cluster.kubectl("scale deployment web --replicas=4").run().ok();
    cluster.until(json!({"matched": 9, "upToDate": 1}), || operator.status("pods")["pods"].clone());
    assert_eq!(operator.progress("pods"), [0, 3, 0, 0]);
    mentions(
        &cluster.podloom("status pods").run().ok(),
        &[
            "1/9 pods",
            "NotPaced",
            "out of line: Deployment/default/web: ",
            "nodeSelector.pool: (none) → sandbox",
        ],
    );
    cluster.until(4, || ready("web"));
    cluster.apply([budget("web", 3)]);

    // From here on, no look may find more than one Pod of `web` unavailable, or any of `db` while its budget allows none.
    let least = RefCell::new([("web", 3), ("db", 2)]);
    let watching = |look: &dyn Fn() -> bool| {
        cluster.until(true, || {
            least.borrow().iter().for_each(|(app, least)| assert!(ready(app) >= *least, "{app}"));
            look()
        });
    };
    cluster
        .scratch
        .write("evict.json", on_pods("sandbox", "existing: Evict, maxInFlight: 2").to_string());
    let before = uids(&cluster, &["web", "db"]);
    operator.enforce(on_pods("nowhere", "existing: Evict"));
    watching(&|| operator.progress("pods") == [0, 0, 3, 0]);
    mentions(&operator.condition("pods", "Held"), &["WouldStrand", "pool=nowhere"]);
    assert_eq!(uids(&cluster, &["web", "db"]), before);
    let planned = cluster.podloom("plan -p evict.json").run().ok();
    mentions(
        &planned,
        &["would not be evicted", "PodDisruptionBudget `db`", "6 pods would restart"],
    );

    // No new Pod becomes ready here, so the leader dies in the middle of a replacement.
    operator.add_replica();
    operator.enforce(on_pods("sandbox", "existing: Evict, maxInFlight: 2"));
    eventually(3, || ready("web"));
    let leader = operator.replicas.iter().position(|replica| replica.leads()).unwrap();
    operator.replicas.remove(leader);
    eventually(true, || operator.replicas[0].leads());
    assert_eq!([ready("web"), ready("db")], [3, 2]);
    watching(&|| operator.condition("pods", "Progressing").starts_with("False Stalled"));
    mentions(
        &operator.condition("pods", "Held"),
        &["DisruptionBudget: 1 workload held, such as StatefulSet/default/db"],
    );
    assert_eq!(cluster.nodes_of("web"), ["sandbox"; 4]);
    assert_eq!(
        uids(&cluster, &["web"]).intersection(&before).count(),
        1,
        "the Pod that had the edits stays"
    );

    least.borrow_mut()[1].1 = 1;
    cluster.apply([budget("db", 1)]);
    watching(&|| operator.condition("pods", "Progressing").starts_with("False Complete"));
    assert_eq!(
        (operator.status("pods")["pods"]["upToDate"].clone(), cluster.nodes_of("db")),
        (json!(6), vec!["sandbox".to_owned(); 2])
    );
    assert!(cluster.has_event("Evicted", "web") && cluster.has_event("RolloutStarted", "pods"));

    cluster.kubectl("delete schedulingpolicy pods --wait=false").run().ok();
    watching(&|| operator.status("pods").is_null());
    for pod in cluster.items("pods") {
        assert_eq!(
            [
                &pod["spec"]["runtimeClassName"],
                &pod["metadata"]["annotations"]["podloom.dev/trace"]
            ],
            [&Value::Null; 2],
            "{pod}"
        );
    }
    assert_eq!((uids(&cluster, &left_alone), ready("web"), ready("db")), (untouched, 4, 2));
    assert_eq!(cluster.get("deployments/web")["spec"]["template"], templates["template"]);
}

#[test]
fn settings_that_cannot_work_are_refused_when_the_policy_loads() {
    let window = |fields: &str| format!("rollout: {{windows: [{{{fields}}}]}}");
    let cases: [(String, &[&str]); 6] = [
        ("rollout: {existing: Evict}".into(), &["rollout.existing", "target: Pods", "Paced"]),
        ("{target: Pods, trace: false, rollout: {existing: Evict}}".into(), &["needs the trace"]),
        ("rollout: {canary: 0}".into(), &["rollout.canary", "paused"]),
        (window("schedule: '0 22 * *', duration: 1h"), &["windows[0].schedule", "five fields"]),
        (window("schedule: '@daily', duration: 1h, timeZone: Europe/Pari"), &["windows[0].timeZone", "Europe/Paris"]),
        ("workloads: [{group: a.io, kind: A, templatePaths: [spec.template], healthy: objetc.status.ready}]".into(), &["workloads[0].healthy", "`object`"]),
    ];
    for (spec, words) in cases {
        with_policy("mutate", &policy("a", &spec).to_string(), "").fails(2, words);
    }
}
