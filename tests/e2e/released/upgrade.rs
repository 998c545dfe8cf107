//! Today's operator, started on what a released one stored.

use std::collections::BTreeMap;
use std::net::TcpListener;

use super::Release;
use super::compare::differences;
use super::etcd::{self, id};
use super::stored::{self, EVICTION, in_flight, is_gated, join, member, phase, report_driver};
use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

/// Objects by `KIND/NAME`.
type Objects = BTreeMap<String, Value>;

fn by_id(objects: impl IntoIterator<Item = Value>) -> Objects {
    objects.into_iter().map(|object| (id(&object), object)).collect()
}

fn template(object: &Value) -> &Value {
    object.pointer(template_pointer(object)).unwrap()
}

#[test]
fn an_upgrade_restarts_nothing_and_carries_on_where_the_release_stopped() {
    std::thread::scope(|scope| {
        for release in Release::all() {
            scope.spawn(|| carry_on_from(release));
        }
    });
}

fn carry_on_from(release: Release) {
    let cluster = Cluster::start();
    let lines = release.read("cluster/objects.jsonl");
    let objects: Vec<Value> = lines.lines().map(|l| serde_json::from_str(l).unwrap()).collect();
    // The cluster is still empty, so these have the API server's defaults and nothing of podloom's.
    let written = ["older", "newer"].map(|file| manifests(&release, file)).concat();
    let owners = dry_run(&cluster, "create", written);
    etcd::restore(&cluster, &objects);
    let stored = by_id(objects);

    let operator = upgrade(&release, &cluster, &stored);
    nothing_restarts(&release, &cluster, &operator, &stored);
    corrections_wait_for_a_template_change(&release, &cluster, &operator);
    applying_again_keeps_the_templates(&release, &cluster, &stored);
    let metrics = stored::metrics(&cluster, &operator);
    release.assert_kept(metrics.lacks(&release.read("cluster/metrics.txt")));
    hurry(&cluster, &["settled", "rolling", "halted", "unpaced", "corrected", "witness"]);
    the_gate_and_the_rollout_go_on(&cluster, &operator);
    if stored.contains_key("SchedulingPolicy/approved") {
        an_approval_holds_and_a_canary_still_needs_one(&cluster, &operator);
        hurry(&cluster, &["awaiting", "approved", "evicted"]);
        a_trace_is_read_and_an_eviction_undone(&cluster);
    }
    undo_restores(&release, &cluster, &operator, owners);
}

/// What the owners applied, less Pods and Jobs, which cannot change.
fn manifests(release: &Release, file: &str) -> Vec<Value> {
    let list = yaml(&release.read(&format!("inputs/cluster/{file}.yaml")));
    let items = list["items"].as_array().unwrap().iter();
    items.filter(|item| item["kind"] != "Pod" && item["kind"] != "Job").cloned().collect()
}

/// A Paced policy, and the release's webhook's results under it for workloads that it got wrong.
fn corrected(release: &Release) -> Vec<Value> {
    let lines =
        std::fs::read_to_string(release.path("cluster/corrected.jsonl")).unwrap_or_default();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// What the API server would store.
fn dry_run(cluster: &Cluster, verb: &str, manifests: Vec<Value>) -> Objects {
    let count = manifests.len();
    let text = cluster
        .kubectl(&format!("{verb} --dry-run=server -o json -f -"))
        .feed(list(manifests))
        .ok();
    // `apply` prints one List, and `create` one object after another.
    let printed =
        serde_json::Deserializer::from_str(&text).into_iter::<Value>().map(Result::unwrap);
    let objects =
        by_id(printed.flat_map(|one| one["items"].as_array().cloned().unwrap_or(vec![one])));
    assert_eq!(objects.len(), count);
    objects
}

/// As the release left them. Its status for this policy is the one that it wrote for `settled`, which has the
/// same plugins and had also reached all its workloads.
fn store_corrected(release: &Release, cluster: &Cluster, stored: &Objects) {
    let objects = corrected(release);
    let Some((policy, workloads)) = objects.split_first() else { return };
    cluster.apply([policy.clone()]);
    let mut status = stored["SchedulingPolicy/settled"]["status"].clone();
    let mutators = policy["spec"]["mutators"].as_array().unwrap();
    let is_used = |plugin: &Value| mutators.iter().any(|one| one["plugin"] == plugin["plugin"]);
    status["plugins"].as_array_mut().unwrap().retain(is_used);
    for condition in status["conditions"].as_array_mut().unwrap() {
        condition["observedGeneration"] = 1.into();
    }
    status["observedGeneration"] = 1.into();
    (status["matched"], status["upToDate"]) = (workloads.len().into(), workloads.len().into());
    cluster.write("PATCH", "schedulingpolicies/corrected/status", &json!({"status": status}));
}

/// Upgrades the released chart as the manual says, and waits until every controller has been at work.
fn upgrade<'c>(release: &Release, cluster: &'c Cluster, stored: &Objects) -> Operator<'c> {
    // Without these two, an operator that does nothing would pass.
    cluster.apply([member("witness", "witness-of-steps")]);
    corrected(release).into_iter().skip(1).for_each(|workload| drop(cluster.apply([workload])));
    join(cluster, "witness");
    cluster.until(2, || cluster.rolling());

    let down = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("--set webhook.url=https://{}", down.local_addr().unwrap());
    let chart = release.path("chart");
    cluster
        .helm(&format!("install podloom {chart} -n podloom --create-namespace {url}"))
        .run()
        .ok();
    store_corrected(release, cluster, stored);
    cluster.kubectl("apply -f -").feed(podloom(["crd"]).run().ok()).ok();
    let operator = Operator::install(cluster, EVICTION);

    let spec = "{match: {selector: {matchLabels: {group: witness}}}, rollout: {existing: Paced}, \
        mutators: [{plugin: tolerations, config: {taints: [witness]}}]}";
    operator.enforce(policy("witness", spec));
    cluster.until(true, || {
        pod_spec(&cluster.get("deployments/witness-of-steps"))["tolerations"].is_array()
    });
    eventually(true, || is_gated(cluster, "witness"));
    operator
}

/// What has changed that restarts a pod, or would let one onto a gated node.
fn disturbances(cluster: &Cluster, stored: &Objects) -> Vec<String> {
    let now = by_id(etcd::dump(cluster));
    let essence = |object: &Value| {
        let metadata = &object["metadata"];
        let (uid, deleted) = (&metadata["uid"], &metadata["deletionTimestamp"]);
        json!({"uid": uid, "generation": metadata["generation"], "deleted": deleted, "spec": object["spec"], "template": object["template"]})
    };
    let compare = |(id, old): (&String, &Value)| match now.get(id) {
        Some(new) => differences(id, &essence(old), &essence(new)),
        None => vec![format!("{id} is gone")],
    };
    let is_revision =
        |id: &str| id.starts_with("ReplicaSet/") || id.starts_with("ControllerRevision/");
    let new = now.keys().filter(|id| is_revision(id) && !stored.contains_key(*id));
    let new = new.filter(|id| !id.contains("/witness-")).map(|id| format!("{id} is new"));
    stored.iter().flat_map(compare).chain(new).collect()
}

fn nothing_restarts(release: &Release, cluster: &Cluster, operator: &Operator, stored: &Objects) {
    release.assert_kept(disturbances(cluster, stored));
    // A new revision of the policy gives the failed workload a fresh timeout, after which it halts again.
    eventually(true, || operator.condition("halted", "Halted").starts_with("True"));
    let slots = |name: &str| in_flight(&stored[&format!("SchedulingPolicy/{name}")]["status"]);
    let names = ["rolling", "halted"];
    operator.keeps(names.map(slots), || names.map(|name| in_flight(&operator.status(name))));
    assert_eq!(operator.progress("settled"), [8, 0, 0, 0]);
    for (id, policy) in stored.iter().filter(|(id, _)| id.starts_with("SchedulingPolicy/")) {
        let conditions = policy["status"]["conditions"].as_array().unwrap();
        for old in conditions.iter().filter(|condition| condition["type"] != "Held") {
            let [kind, status, reason] =
                ["type", "status", "reason"].map(|k| old[k].as_str().unwrap());
            let now = operator.condition(policy["metadata"]["name"].as_str().unwrap(), kind);
            assert!(
                now.starts_with(&format!("{status} {reason}:")),
                "{id} had {old}, and has {now}"
            );
        }
    }
    release.assert_kept(disturbances(cluster, stored));
}

fn corrections_wait_for_a_template_change(
    release: &Release,
    cluster: &Cluster,
    operator: &Operator,
) {
    let objects = corrected(release);
    let Some((policy, workloads)) = objects.split_first() else { return };
    assert_eq!(operator.status("corrected")["matched"], workloads.len());
    // Offline, since the cluster also has a policy that does not load.
    let stored = cluster.kubectl("get nodes,deployments -o json").run().ok();
    let plan = with_policy("plan --context -", &policy.to_string(), stored).text();
    for workload in workloads {
        let name = workload["metadata"]["name"].as_str().unwrap();
        mentions(&plan, &[name]);
        let placement =
            |object: &Value| ["nodeSelector", "resources"].map(|key| pod_spec(object)[key].clone());
        assert_eq!(placement(&cluster.get(&format!("deployments/{name}"))), placement(workload));
        let restart = "{spec: {template: {metadata: {annotations: {restarted: now}}}}}";
        let restarted = cluster.patch(&format!("deployments/{name}"), restart);
        assert_ne!(placement(&restarted), placement(workload), "{name}");
    }
}

/// Dry runs, because a real apply would renew the records that the undo must read as they were released.
fn applying_again_keeps_the_templates(release: &Release, cluster: &Cluster, stored: &Objects) {
    for (file, apply) in [("older", "apply"), ("newer", "apply --server-side")] {
        let answers = dry_run(cluster, apply, manifests(release, file));
        let compare =
            |(id, new): (&String, &Value)| differences(id, template(&stored[id]), template(new));
        release.assert_kept(answers.iter().flat_map(compare).collect());
    }
}

/// Spares those of the policies that exist their soaks, approvals and holds for downtime. It changes no edit.
fn hurry(cluster: &Cluster, names: &[&str]) {
    let paths = names.iter().map(|name| format!("schedulingpolicies/{name}"));
    for path in paths.filter(|path| !cluster.get(path).is_null()) {
        cluster.patch(&path, "{spec: {rollout: {soakSeconds: 0, downtime: Allow, canary: null}}}");
    }
}

fn the_gate_and_the_rollout_go_on(cluster: &Cluster, operator: &Operator) {
    for name in ["waiting", "rebooted"] {
        assert!(is_gated(cluster, name), "{name}");
        report_driver(cluster, name, 2021);
        eventually(false, || is_gated(cluster, name));
    }
    assert!(!is_gated(cluster, "serving"));
    cluster.apply([node("late", "{pool: late, workers: 'yes'}", "[]")]);
    cluster.until([2, 0, 0, 0], || operator.progress("rolling"));
    assert_eq!(in_flight(&operator.status("halted")), ["Deployment/default/halted-a"]);
}

fn an_approval_holds_and_a_canary_still_needs_one(cluster: &Cluster, operator: &Operator) {
    cluster.podloom("rollout resume approved").run().ok();
    cluster.until("Complete", || phase(operator, "approved"));
    assert_eq!(phase(operator, "awaiting"), "AwaitingApproval");
    let edited = |name: &str| {
        pod_spec(&cluster.get(&format!("deployments/{name}")))["tolerations"].is_array()
    };
    assert_eq!(["approved-b", "awaiting-a", "awaiting-b"].map(edited), [true, true, false]);
    cluster.podloom("rollout approve awaiting").run().ok();
    cluster.until(true, || edited("awaiting-b"));
}

fn a_trace_is_read_and_an_eviction_undone(cluster: &Cluster) {
    let pods = || cluster.of_app("pods", "evicted");
    let name = pods()[0]["metadata"]["name"].as_str().unwrap().to_owned();
    let why = cluster.podloom(&format!("why pod/{name} -o json")).run().json();
    mentions(
        &why.to_string(),
        &[r#""policy":"evicted","plugin":"tolerations","old":null,"at":"pod""#],
    );
    cluster.kubectl("delete schedulingpolicy evicted --wait=false").run().ok();
    let is_edited = |pod: &Value| pod["spec"]["tolerations"].to_string().contains("evicted");
    cluster.until([false], || pods().iter().map(is_edited).collect::<Vec<_>>());
}

fn undo_restores(release: &Release, cluster: &Cluster, operator: &Operator, mut owners: Objects) {
    // This revision has the first image, and edits that only an older part of the record knows of.
    cluster.kubectl("rollout undo deployment/web --to-revision=2").run().ok();
    let web = owners.get_mut("Deployment/web").unwrap();
    web["spec"]["template"]["spec"]["containers"][0]["image"] = "app:1".into();

    cluster
        .patch("schedulingpolicies/unpaced", "{spec: {mutators: [], rollout: {existing: Paced}}}");
    let generation = cluster.get("schedulingpolicies/unpaced")["metadata"]["generation"].take();
    cluster.until((generation, json!(0)), || {
        let status = operator.status("unpaced");
        (status["observedGeneration"].clone(), status["pending"].clone())
    });
    cluster.kubectl("delete schedulingpolicies --all --wait=false").run().ok();
    cluster.until(0, || cluster.items("schedulingpolicies").len());

    let now = by_id(etcd::dump(cluster));
    let compare = |(id, own): (&String, &Value)| differences(id, template(own), template(&now[id]));
    release.assert_kept(owners.iter().flat_map(compare).collect());
}
