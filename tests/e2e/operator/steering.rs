//! `podloom status` and `podloom rollout`, on a rollout of custom kinds.

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

const ROLLOUTS: &str = "/apis/argoproj.io/v1alpha1/namespaces/default/rollouts";
const FLEETS: &str = "/apis/example.com/v1alpha1/namespaces/default/fleets";

fn definition(group: &str, kind: &str) -> Value {
    let (plural, schema) = (
        format!("{}s", kind.to_lowercase()),
        "{type: object, x-kubernetes-preserve-unknown-fields: true}",
    );
    let version = format!(
        "{{name: v1alpha1, served: true, storage: true, subresources: {{status: {{}}}}, schema: {{openAPIV3Schema: {schema}}}}}"
    );
    yaml(&format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.{group}}}, \
         spec: {{group: {group}, scope: Namespaced, names: {{plural: {plural}, kind: {kind}}}, versions: [{version}]}}}}"
    ))
}

/// Does what the kind's own controller would, once it has seen the present spec.
fn report(cluster: &Cluster, path: &str, phase: &str) {
    let generation = cluster.get(path)["metadata"]["generation"].clone();
    let seen = if path.starts_with(ROLLOUTS) { generation.to_string().into() } else { generation };
    cluster.write(
        "PATCH",
        &format!("{path}/status"),
        &json!({"status": {"observedGeneration": seen, "phase": phase, "message": "as told"}}),
    );
}

#[test]
fn a_rollout_of_custom_kinds_is_watched_paused_approved_and_undone() {
    let cluster = Cluster::start();
    cluster.apply([definition("argoproj.io", "Rollout"), definition("example.com", "Fleet")]);
    let mut rollout = workload("Deployment", "web", "{}");
    (rollout["apiVersion"], rollout["kind"]) = ("argoproj.io/v1alpha1".into(), "Rollout".into());
    let template = rollout["spec"]["template"].clone();
    let spec = json!({"groups": [{"template": template}, {"template": template}]});
    let fleet = json!({"apiVersion": "example.com/v1alpha1", "kind": "Fleet", "metadata": {"name": "ships"}, "spec": spec});
    eventually(201, || cluster.request("POST", ROLLOUTS, &rollout).0);
    eventually(201, || cluster.request("POST", FLEETS, &fleet).0);
    let (web, ships) = (format!("{ROLLOUTS}/web"), format!("{FLEETS}/ships"));
    report(&cluster, &web, "Healthy");
    report(&cluster, &ships, "Up");
    let pools = || {
        let pool = |template: &Value| template["spec"]["nodeSelector"]["pool"].clone();
        json!([
            pool(&cluster.get(&ships)["spec"]["groups"][1]["template"]),
            pool(&cluster.get(&web)["spec"]["template"])
        ])
    };
    let kinds = r#"[{"group":"argoproj.io","resource":"rollouts","paced":true},{"group":"example.com","resource":"fleets","paced":true}]"#;
    let operator =
        Operator::install(&cluster, &format!("--set-json webhook.extraWorkloads={kinds}"));
    let run = |line: &str| cluster.podloom(line).run();
    let state = || run("status paced -o json").json()["policies"][0]["state"].clone();
    assert_eq!(run("status").ok(), "No policy is installed.\n");

    // Without the new settings, a Paced policy leaves both kinds alone, as it always has.
    let mut policy = paced("{plugin: node-selector, config: {labels: {pool: a}}}", "");
    policy["spec"]["workloads"] =
        yaml("[{group: example.com, kind: Fleet, templatePaths: ['spec.groups[*].template']}]");
    operator.enforce(policy.clone());
    assert_eq!((operator.progress("paced"), state()), ([0; 4], json!("Complete")));

    policy["spec"]["workloads"][0]["healthy"] = "object.status.phase == 'Up'".into();
    policy["spec"]["rollout"] = yaml(
        "{existing: Paced, soakSeconds: 0, argoRollouts: true, canary: 1, windows: [{schedule: '0 0 29 2 *', duration: 1m}]}",
    );
    operator.enforce(policy.clone());
    mentions(
        &run("status").ok(),
        &[
            "Enforce, Paced",
            "OutsideWindow",
            "0/2 workloads",
            "-02-29T00:00:00Z",
            "out of line: Rollout/default/web: nodeSelector.pool: (none) → a",
        ],
    );
    assert_eq!(run("status --watch --timeout 1s").code, 1);
    assert_eq!(run("rollout pause paced").ok(), "policy `paced` is paused\n");
    policy["spec"]["rollout"]["windows"] =
        yaml("[{schedule: '* * * * *', duration: 2m, timeZone: Asia/Kolkata}]");
    operator.enforce(policy.clone());
    // A new revision starts no workload for two seconds, whether it is paused or not.
    std::thread::sleep(std::time::Duration::from_secs(2));
    operator.keeps((json!([null, null]), json!("Paused")), || (pools(), state()));

    run("rollout resume paced").ok();
    eventually(json!(["a", null]), pools);
    report(&cluster, &ships, "Starting");
    eventually(true, || {
        run("status").ok().contains("in flight: Fleet/default/ships: workloads[0].healthy (`object.status.phase == 'Up'`) is false")
    });
    mentions(
        &cluster.kubectl("get schedulingpolicies").run().ok(),
        &["Enforce", "RollingOut", "Fleet/default/ships"],
    );
    report(&cluster, &ships, "Up");
    eventually("AwaitingApproval", state);
    assert_eq!(pools(), json!(["a", null]));
    run("rollout approve paced --revision other").fails(1, &["its revision is"]);
    run("rollout approve pcaed").fails(2, &["no SchedulingPolicy `pcaed`", "`paced`"]);
    run("rollout approve paced").ok();
    eventually(json!(["a", "a"]), pools);

    let watched = std::thread::scope(|scope| {
        let watch = scope.spawn(|| run("status paced --watch --timeout 60s"));
        report(&cluster, &web, "Degraded");
        watch.join().unwrap()
    });
    assert_eq!(watched.code, 1);
    mentions(&watched.stderr, &["has halted", "Rollout/default/web", "Degraded: as told"]);
    run("rollout pause paced").ok();
    eventually(true, || state() != "Unknown");
    assert_eq!(state(), "RolloutHalted");
    run("rollout approve paced").fails(1, &["RolloutHalted"]);

    // The failed workload has been put back, and the undo of the other waits for the pause to end.
    cluster.kubectl("delete schedulingpolicy paced --wait=false").run().ok();
    eventually((json!(["a", null]), json!("Paused")), || (pools(), state()));
    report(&cluster, &web, "Healthy");
    run("rollout resume paced").ok();
    eventually(json!([null, null]), pools);
    let mut watch = Process::start(
        &mut cluster.podloom("status paced --watch --timeout 60s"),
        &cluster.scratch.root().join("watch.log"),
    );
    let printed = || cluster.scratch.read("watch.log");
    // A watch that starts after the policy has gone is an error.
    eventually(true, || printed().contains("to undo"));
    report(&cluster, &ships, "Up");
    assert!(watch.0.wait().unwrap().success(), "{}", printed());
    mentions(&printed(), &["paced: deleted"]);
    assert_eq!(cluster.get(&ships)["spec"], spec);
    for reason in ["RolloutStarted", "AwaitingApproval", "RolloutComplete"] {
        eventually(true, || cluster.has_event(reason, "paced"));
    }
}
