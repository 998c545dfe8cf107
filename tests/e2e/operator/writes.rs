//! Ordinary writes lose nothing, restart nothing and get past nothing.

use crate::support::cluster::{Cluster, is_at_least};
use crate::support::operator::Operator;
use crate::support::*;

const RECORD: &str = "podloom.dev/record";
const FORCED: &str = "apply --server-side --force-conflicts";
/// They replace a selector and a request, and add a toleration.
const OVERRIDES: &str = "{plugin: node-selector, config: {labels: {pool: sandbox}, override: true}}, \
    {plugin: container-resources, config: {requests: {cpu: 200m}, override: true}}, \
    {plugin: tolerations, config: {taints: [sandbox]}}";
const OWN: &str = "{nodeSelector: {pool: general}, tolerations: [{key: own, operator: Exists}], \
    containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 100m}}}]}";

fn send(cluster: &Cluster, verb: &str, object: &Value) {
    cluster.kubectl(&format!("{verb} -f -")).feed(object.to_string()).ok();
}

fn with_image(mut object: Value, image: &str) -> Value {
    object["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    object
}

/// As `kubectl get -o yaml` gives it, less the version that would make a later write conflict.
fn export(cluster: &Cluster, name: &str) -> Value {
    let mut object = cluster.kubectl(&format!("get deployment {name} -o json")).run().json();
    object["metadata"].as_object_mut().unwrap().remove("resourceVersion");
    object
}

fn placement(object: &Value) -> Value {
    let spec = pod_spec(object);
    json!([spec["nodeSelector"], spec["tolerations"], spec["containers"][0]["resources"]])
}

/// Deletes the policy, and waits until the webhook goes without it.
fn withdraw(cluster: &Cluster, name: &str, probe: &str) {
    cluster.kubectl(&format!("delete schedulingpolicy {name}")).run().ok();
    let edited = placement(&cluster.get(probe));
    eventually(true, || {
        let line = format!("set image {probe} app=probe --dry-run=server -o json");
        placement(&cluster.kubectl(&line).run().json()) != edited
    });
}

/// What the workload has after its next template change.
fn undone(cluster: &Cluster, target: &str) -> Value {
    placement(&cluster.kubectl(&format!("set image {target} app=last -o json")).run().json())
}

#[test]
fn a_manifest_that_came_from_the_cluster_claims_none_of_its_edits() {
    let cluster = Cluster::start();
    cluster.furnish();
    let operator = Operator::install(&cluster, "");
    operator.enforce(policy("p", &format!("mutators: [{OVERRIDES}]")));
    let mut names = Vec::new();
    for first in ["create", "apply", FORCED] {
        for back in ["replace", "apply", FORCED] {
            for later in ["nothing", "clean", "exported"] {
                let name = format!("w{}", names.len());
                let mut clean = workload("Deployment", &name, OWN);
                clean["spec"]["replicas"] = 0.into();
                send(&cluster, first, &clean);
                let exported = export(&cluster, &name);
                assert_ne!(placement(&exported), placement(&clean));
                send(&cluster, back, &with_image(exported.clone(), "app:2"));
                match later {
                    "clean" => send(&cluster, back, &with_image(clean, "app:3")),
                    "exported" => ["app:2", "app:3"].into_iter().for_each(|image| {
                        send(&cluster, back, &with_image(exported.clone(), image))
                    }),
                    _ => {}
                }
                assert_eq!(placement(&export(&cluster, &name)), placement(&exported));
                names.push((name, [first, back, later], exported));
            }
        }
    }
    withdraw(&cluster, "p", "deployments/w0");
    let own = placement(&workload("Deployment", "any", OWN));
    for (name, writes @ [_, back, later], exported) in names {
        assert_eq!(undone(&cluster, &format!("deployments/{name}")), own, "{writes:?}");
        if later == "exported" {
            // By now the export has edits that the workload has lost.
            send(&cluster, back, &with_image(exported, "app:4"));
            assert_eq!(placement(&cluster.get(&format!("deployments/{name}"))), own, "{writes:?}");
        }
    }
}

#[test]
fn a_toleration_that_a_manifest_comes_to_state_is_its_owners() {
    let cluster = Cluster::start();
    cluster.furnish();
    let operator = Operator::install(&cluster, "");
    operator.enforce(policy("p", "mutators: [{plugin: tolerations, config: {taints: [sandbox]}}]"));
    cluster.apply([workload("Deployment", "probe", "{}")]);
    let mut expected = Vec::new();
    for verb in ["apply", "apply --server-side", "replace"] {
        for spec in ["{}", OWN] {
            for states_it in [true, false] {
                let name = format!("w{}", expected.len());
                let mut manifest = workload("Deployment", &name, spec);
                manifest["spec"]["replicas"] = 0.into();
                send(&cluster, &verb.replace("replace", "create"), &manifest);
                if states_it {
                    manifest["spec"]["template"]["spec"]["tolerations"] =
                        pod_spec(&export(&cluster, &name))["tolerations"].clone();
                }
                send(&cluster, verb, &manifest);
                expected.push((name, pod_spec(&manifest)["tolerations"].clone(), verb));
            }
        }
    }
    withdraw(&cluster, "p", "deployments/probe");
    for (name, tolerations, verb) in expected {
        assert_eq!(
            undone(&cluster, &format!("deployments/{name}"))[1],
            tolerations,
            "{name} {verb}"
        );
    }
}

#[test]
fn a_workload_that_is_made_again_over_its_orphans_restarts_nothing() {
    let cluster = Cluster::start();
    cluster.furnish();
    let operator = Operator::install(&cluster, "");
    let kinds = ["Deployment", "StatefulSet", "DaemonSet"];
    let named = |age: &str| {
        kinds.map(|kind| workload(kind, &format!("{age}-{}", kind.to_lowercase()), OWN))
    };
    cluster.apply(named("older"));
    operator.enforce(policy("p", &format!("mutators: [{OVERRIDES}]")));
    cluster.apply(named("edited"));
    cluster.until(6, || cluster.items("pods?fieldSelector=status.phase=Running").len());
    let changed = OVERRIDES.replace("200m", "300m");
    operator.enforce(policy("p", &format!("{{strict: true, mutators: [{changed}]}}")));

    let all = [named("older"), named("edited")].concat();
    let target = |object: &Value| {
        let (kind, name) = (object["kind"].as_str().unwrap(), &object["metadata"]["name"]);
        format!("{}s/{}", kind.to_lowercase(), name.as_str().unwrap())
    };
    let state = || {
        let uids = |plural: &str| -> Vec<_> {
            cluster.items(plural).iter().map(|object| object["metadata"]["uid"].clone()).collect()
        };
        let stored: Vec<_> = all.iter().map(|one| placement(&cluster.get(&target(one)))).collect();
        json!([uids("pods"), uids("replicasets"), uids("controllerrevisions"), stored])
    };
    let before = state();
    for verb in ["apply", "apply --server-side"] {
        cluster.kubectl("delete --cascade=orphan -f -").feed(list(all.clone())).ok();
        cluster.kubectl(&format!("{verb} -f -")).feed(list(all.clone())).ok();
        eventually(true, || {
            all.iter().all(|one| cluster.get(&target(one))["status"]["observedGeneration"] == 1)
        });
        assert_eq!(state(), before, "{verb}");
    }

    // A change of its owner's restarts it in any case, so it takes the present edits.
    cluster.kubectl("delete --cascade=orphan statefulset older-statefulset").run().ok();
    cluster.apply([with_image(named("older")[1].clone(), "app:2")]);
    let requests = |target: &str| placement(&cluster.get(target))[2]["requests"]["cpu"].clone();
    assert_eq!(requests("statefulsets/older-statefulset"), "300m");

    // A revision that no Pod ran with gets nothing past a strict policy.
    let made_up = workload("StatefulSet", "made-up", OWN);
    let defaulted =
        cluster.write("POST", "/apis/apps/v1/namespaces/podloom/statefulsets?dryRun=All", &made_up);
    let mut revision = yaml("{revision: 1, metadata: {name: made-up-1, labels: {app: made-up}}}");
    revision["data"] = json!({"spec": {"template": defaulted["spec"]["template"]}});
    cluster.write("POST", "controllerrevisions", &revision);
    cluster.apply([workload("Pod", "made-up", OWN)]);
    cluster.apply([made_up]);
    assert_eq!(requests("statefulsets/made-up"), "300m");

    withdraw(&cluster, "p", "statefulsets/made-up");
    for manifest in named("edited") {
        assert_eq!(undone(&cluster, &target(&manifest)), placement(&manifest));
    }
}

#[test]
fn a_controller_manager_of_another_name_makes_one_replica_set() {
    let cluster = Cluster::start();
    cluster.furnish();
    cluster.rename_controller_manager("manager");
    let mut cron = workload("CronJob", "cron", "{}");
    cron["spec"]["suspend"] = true.into();
    let mut web = workload("Deployment", "web", "{}");
    web["spec"]["paused"] = true.into();
    cluster.apply([web, cron]);
    let mut operator = Operator::install(&cluster, "");
    operator.enforce(policy("p", &format!("mutators: [{THREE_EDITS}]")));

    // Nothing says that this user is the controller manager, so its Pods are edited as anyone's are.
    cluster.patch("deployments/web", "{spec: {paused: false}}");
    cluster.until(0, || cluster.rolling());
    assert_eq!(cluster.nodes_of("web"), ["sandbox"]);
    let [replica_set] = &cluster.of_app("replicasets", "web")[..] else {
        panic!("it made several")
    };
    assert_eq!(replica_set["spec"]["template"]["spec"]["nodeSelector"], Value::Null);
    let job = cluster.kubectl("create job by-hand --from=cronjob/cron -o json").run().json();
    assert_eq!(pod_spec(&job)["nodeSelector"], Value::Null);

    let mut forged =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "spec": replica_set["spec"]});
    forged["metadata"] = json!({"name": "web-forged", "ownerReferences": replica_set["metadata"]["ownerReferences"]});
    let selector = |object: &Value| {
        pod_spec(&cluster.write("POST", "replicasets?dryRun=All", object))["nodeSelector"].clone()
    };
    assert_eq!(selector(&forged), Value::Null);
    assert_eq!(selector(&with_image(forged.clone(), "other")), json!({"pool": "sandbox"}));
    forged["metadata"]["ownerReferences"][0]["uid"] = "another".into();
    assert_eq!(selector(&forged), json!({"pool": "sandbox"}));

    // Once it is named, its Pods inherit, and so need no podloom.
    operator.replicas[0].process.terminate();
    eventually(false, || operator.replicas[0].leads());
    drop(operator);
    let mut operator = Operator::install(&cluster, "--set controllerManagerUsers={manager}");
    eventually(true, || {
        cluster
            .get("mutatingwebhookconfigurations/podloom-policies")
            .to_string()
            .contains(r#"\"manager\""#)
    });
    operator.replicas.clear();
    cluster.kubectl("delete pods -l app=web --force").run().ok();
    cluster.until(["general"], || cluster.nodes_of("web"));
    assert_eq!(cluster.get("deployments/web")["metadata"]["annotations"][RECORD], Value::Null);
}

#[test]
fn a_strict_policy_judges_what_is_added_to_a_running_pod() {
    let cluster = Cluster::start();
    cluster.furnish();
    let sized = "containers: [{name: app, image: a, resources: {requests: {cpu: 200m}}}]";
    let pod = |name: &str, more: &str| workload("Pod", name, &format!("{{{sized}, {more}}}"));
    let forbidden = "{key: sandbox, operator: Exists}";
    cluster.apply([pod("older", &format!("tolerations: [{forbidden}]"))]);
    let mut operator = Operator::install(&cluster, "");
    let fixed = "{plugin: container-resources, config: {requests: {cpu: 200m}, override: true}}";
    let guard = "{plugin: guardrails, config: {taints: [harmless, more]}}";
    let outside = "exclude: {selector: {matchLabels: {app: free}}}";
    operator.enforce(policy("guard", &format!("{{{outside}, mutators: [{fixed}, {guard}]}}")));
    operator.enforce(policy(
        "loose",
        "mutators: [{plugin: scheduler, config: {name: default-scheduler}}]",
    ));
    let gated = "schedulingGates: [{name: example.com/wait}]";
    cluster.apply([pod("web", ""), pod("free", ""), pod("gated", gated)]);
    cluster.until(3, || cluster.items("pods?fieldSelector=status.phase=Running").len());

    let patch = |name: &str, flags: &str, operation: Value| {
        let line = format!("patch pod {name} {flags} --type=json -p {}", json!([operation]));
        cluster.kubectl(&line).run()
    };
    let tolerate = |name: &str, toleration: &str| {
        patch(
            name,
            "",
            json!({"op": "add", "path": "/spec/tolerations/-", "value": yaml(toleration)}),
        )
    };
    let resize = |name: &str, resource: &str, amount: &str| {
        let path = format!("/spec/containers/0/resources/requests/{resource}");
        patch(name, "--subresource=resize", json!({"op": "add", "path": path, "value": amount}))
    };
    tolerate("web", forbidden).fails(1, &["policy `guard`", "sandbox"]);
    tolerate("gated", forbidden).fails(1, &["policy `guard`", "sandbox"]);
    if is_at_least(33) {
        resize("web", "cpu", "4").fails(1, &["policy `guard`", "requests.cpu"]);
        resize("web", "memory", "1Gi").ok();
    }
    tolerate("web", "{key: harmless, operator: Exists}").ok();
    tolerate("older", "{key: harmless, operator: Exists}").ok();
    tolerate("older", "{key: worse, operator: Exists}").fails(1, &["policy `guard`", "worse"]);

    operator.replicas.clear();
    tolerate("web", "{key: more, operator: Exists}").fails(1, &["failed calling webhook"]);
    tolerate("free", forbidden).ok();
    if is_at_least(33) {
        resize("free", "cpu", "4").ok();
    }
    patch("gated", "", json!({"op": "remove", "path": "/spec/schedulingGates"})).ok();
    for line in ["label pod web a=b", "set image pod/web app=b", "delete pod web --force"] {
        cluster.kubectl(line).run().ok();
    }
}
