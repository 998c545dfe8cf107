//! What the webhook does to writes on a real API server.

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

const RECORD: &str = "podloom.dev/record";

fn sandboxing(extra: &str) -> Value {
    let priority = "{plugin: priority-class, config: {name: batch}}";
    policy("sandbox", &format!("{{mutators: [{THREE_EDITS}, {priority}], {extra}}}"))
}

fn priority_classes() -> [Value; 2] {
    let class = |rest: &str| {
        yaml(&format!("{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, {rest}}}"))
    };
    [
        class("metadata: {name: batch}, value: 10, preemptionPolicy: Never"),
        class("metadata: {name: usual}, value: 5, globalDefault: true"),
    ]
}

fn dry_run(cluster: &Cluster, object: Value) -> Value {
    let plural = object["kind"].as_str().unwrap().to_lowercase() + "s";
    pod_spec(&cluster.write("POST", &format!("{plural}?dryRun=All"), &object)).clone()
}

#[test]
fn new_workloads_are_placed_and_older_ones_left_running() {
    let cluster = Cluster::start();
    cluster.furnish();
    cluster.apply(priority_classes());
    let older_job = workload("Job", "older-job", "{tolerations: [{key: own, operator: Exists}]}");
    cluster.apply([workload("Deployment", "older", "{}"), older_job.clone()]);
    let operator = Operator::install(&cluster, "");
    operator.enforce(sandboxing(""));

    let kinds = ["Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "Pod"];
    let all = kinds.map(|kind| {
        workload(kind, &kind.to_lowercase(), "{tolerations: [{key: own, operator: Exists}]}")
    });
    cluster.apply(all.clone());
    cluster.kubectl("create job from-cron --from=cronjob/cronjob").run().ok();
    for app in ["deployment", "statefulset", "cronjob", "job", "pod"] {
        cluster.until(["sandbox"], || cluster.nodes_of(app));
        let pod = &cluster.of_app("pods", app)[0]["spec"];
        let classes = json!([
            pod["runtimeClassName"],
            pod["overhead"],
            pod["priority"],
            pod["preemptionPolicy"]
        ]);
        assert_eq!(classes, json!(["gvisor", {"cpu": "50m"}, 10, "Never"]), "{app}");
    }
    cluster.until(["general", "sandbox"], || cluster.nodes_of("daemonset"));

    // Applying the same again, even to the immutable Job, changes nothing.
    for line in ["apply -f -", "diff -f -"] {
        cluster.kubectl(line).feed(list(all[..5].to_vec())).ok();
    }
    assert_eq!(cluster.of_app("replicasets", "deployment").len(), 1);

    cluster.kubectl("label deployment/older job/older-job touched=yes").run().ok();
    cluster.patch("deployments/older", "{spec: {replicas: 2}}");
    cluster.until(["general", "general"], || cluster.nodes_of("older"));
    assert_eq!(cluster.of_app("replicasets", "older").len(), 1);
    cluster.apply([older_job]);
    cluster.kubectl("delete job older-job --cascade=foreground --wait=false").run().ok();
    cluster.until(Value::Null, || cluster.get("jobs/older-job"));
    eventually([4, 1, 0, 0], || operator.progress("sandbox"));

    cluster.kubectl("set image deployment/older app=app:2").run().ok();
    cluster.until(["sandbox", "sandbox"], || cluster.nodes_of("older"));
    assert_eq!(cluster.of_app("replicasets", "older").len(), 2);

    // The edits of a policy that is not Paced go with the next template change.
    cluster.kubectl("delete schedulingpolicy sandbox").run().ok();
    eventually(Value::Null, || {
        dry_run(&cluster, workload("Pod", "probe", "{}"))["nodeSelector"].clone()
    });
    cluster.kubectl("label deployment/older again=yes").run().ok();
    assert_eq!(
        pod_spec(&cluster.get("deployments/older"))["nodeSelector"],
        json!({"pool": "sandbox"})
    );
    cluster.kubectl("set image deployment/older app=app:3").run().ok();
    assert_eq!(pod_spec(&cluster.get("deployments/older"))["nodeSelector"], Value::Null);

    operator.enforce(sandboxing("target: Pods"));
    cluster.apply([workload("Deployment", "gitops", "{}")]);
    cluster.until(["sandbox"], || cluster.nodes_of("gitops"));
    let stored = cluster.get("deployments/gitops");
    assert_eq!(
        (&pod_spec(&stored)["nodeSelector"], &stored["metadata"]["annotations"][RECORD]),
        (&Value::Null, &Value::Null)
    );
    mentions(
        &operator.replicas[0].get("/metrics").1,
        &[
            r#"podloom_plugin_calls_total{policy="sandbox",plugin="node-selector",outcome="changed"}"#,
        ],
    );
    mentions(
        &cluster.kubectl("get schedulingpolicies").run().ok(),
        &["READY", "UP-TO-DATE", "True"],
    );
}

#[test]
fn policies_are_checked_and_cannot_be_slipped_past() {
    let cluster = Cluster::start();
    cluster.furnish();
    cluster.apply(priority_classes());
    let operator = Operator::install(&cluster, "");

    for (spec, words) in [
        (
            "{mutators: [{plugin: runtime-class, config: {name: Not_A_Name}}]}",
            ["runtime-class", "Not_A_Name"],
        ),
        (
            "{mutators: [{plugin: runtime-klass}]}",
            ["runtime-klass", "did you mean `runtime-class`"],
        ),
        (
            "{match: {namespace: [a]}, mutators: []}",
            ["spec.match.namespace", "did you mean `namespaces`"],
        ),
    ] {
        cluster
            .kubectl("apply --validate=false -f -")
            .feed(policy("bad", spec).to_string())
            .fails(1, &words);
    }

    operator.enforce(policy("fresh", "{match: {namespaceSelector: {matchLabels: {tier: low}}}, mutators: [{plugin: pod-resources, config: {requireBudget: true}}]}"));
    let mut newcomer = workload("Deployment", "web", "{}");
    newcomer["metadata"]["namespace"] = "just-made".into();
    let namespace =
        yaml("{apiVersion: v1, kind: Namespace, metadata: {name: just-made, labels: {tier: low}}}");
    let denied = cluster.kubectl("create -f -").feed(list([namespace, newcomer]));
    mentions(
        &denied.stderr,
        &["policy `fresh`: plugin `pod-resources` denied it: no resource budget"],
    );

    operator.enforce(policy("typo", "{match: {selector: {matchLabels: {app: lost}}}, mutators: [{plugin: node-selector, config: {labels: {pool: sandbx}}}]}"));
    let warnings = cluster.apply([workload("Deployment", "lost", "{}")]);
    mentions(
        &warnings,
        &["Warning: podloom:", "0 of 2 nodes: 2 lack pool=sandbx (did you mean pool=sandbox?)"],
    );

    operator.enforce(sandboxing("denyNodeName: true"));
    cluster
        .kubectl("create -f -")
        .feed(workload("Pod", "pinned", "{nodeName: general}").to_string())
        .fails(1, &["nodeName"]);
    let owned = |kind: &str, owner_version: &str, owner_kind: &str, uid: &Value| {
        let mut object = workload(kind, "owned", "{}");
        let owner = json!({"apiVersion": owner_version, "kind": owner_kind, "name": "lost", "uid": uid, "controller": true});
        object["metadata"]["ownerReferences"] = json!([owner]);
        object
    };
    let uid = &cluster.get("deployments/lost")["metadata"]["uid"];
    for forged in [
        owned("Pod", "apps/v1", "DaemonSet", uid),
        owned("Pod", "apps/v1", "Deployment", uid),
        owned("ReplicaSet", "apps/v1", "Deployment", uid),
    ] {
        assert_eq!(dry_run(&cluster, forged)["nodeSelector"], json!({"pool": "sandbox"}));
    }

    // Another operator's workload keeps its template, and its Pods are edited.
    let owner = cluster.kubectl("create configmap lost -o json").run().json();
    cluster.apply([owned("StatefulSet", "v1", "ConfigMap", &owner["metadata"]["uid"])]);
    cluster.until(["sandbox"], || cluster.nodes_of("owned"));
    assert_eq!(pod_spec(&cluster.get("statefulsets/owned"))["nodeSelector"], Value::Null);
    let disowned = cluster.patch("statefulsets/owned", "{metadata: {ownerReferences: null}}");
    assert_eq!(pod_spec(&disowned)["nodeSelector"], json!({"pool": "sandbox"}));

    let record = disowned["metadata"]["annotations"][RECORD].clone();
    let overwritten = cluster.write(
        "PATCH",
        "statefulsets/owned",
        &json!({"metadata": {"annotations": {RECORD: "{garbage"}}}),
    );
    assert_eq!(
        (&overwritten["metadata"]["annotations"][RECORD], &overwritten["spec"]),
        (&record, &disowned["spec"])
    );
    let posed =
        cluster.write("PATCH", "deployments/lost?fieldManager=podloom-rollout-0", &json!({}));
    assert_eq!(pod_spec(&posed)["runtimeClassName"], Value::Null);

    // A later mutation by someone else makes the API server call podloom again.
    let configuration = "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: z-second}}";
    let second = policy("second", "{mutators: [{plugin: scheduler, config: {name: other}}]}");
    let server = crate::support::server::Server::start_with_tls(&second.to_string());
    let (mut registration, mut webhook) = (
        yaml(configuration),
        cluster.get("mutatingwebhookconfigurations/podloom")["webhooks"][0].clone(),
    );
    webhook["objectSelector"] = json!({});
    webhook["clientConfig"] = json!({"url": server.url("/mutate"), "caBundle": server.authority()});
    webhook["rules"] =
        yaml("[{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]");
    registration["webhooks"] = json!([webhook]);
    cluster.apply([registration]);
    eventually("other", || {
        dry_run(&cluster, workload("Pod", "twice", "{}"))["schedulerName"].clone()
    });
    let tolerations = dry_run(&cluster, workload("Pod", "twice", "{}"))["tolerations"].to_string();
    assert_eq!(tolerations.matches("\"sandbox\"").count(), 1);

    operator.enforce(sandboxing("mode: Audit, rollout: {existing: Paced}"));
    mentions(
        &cluster.apply([workload("Deployment", "audited", "{}")]),
        &["(audit) would set spec.runtimeClassName"],
    );
    eventually(true, || cluster.has_event("WouldChange", "audited"));
    eventually([1, 2, 0, 0], || operator.progress("sandbox"));
    operator.keeps(Value::Null, || {
        pod_spec(&cluster.get("deployments/audited"))["runtimeClassName"].clone()
    });
    mentions(
        &operator.replicas[0].get("/metrics").1,
        &[r#"podloom_policy_workloads{policy="sandbox",state="pending"} 2"#],
    );
}

#[test]
fn an_owner_is_warned_of_whatever_would_strand_or_refuse_the_pods() {
    let cluster = Cluster::start();
    cluster.furnish();
    let operator = Operator::install(&cluster, "");
    let tolerant = |mode: &str| {
        policy(
            "tolerant",
            &format!(
                "{{mode: {mode}, mutators: [{{plugin: tolerations, config: {{taints: [sandbox]}}}}]}}"
            ),
        )
    };
    let run = |line: &str| cluster.kubectl(line).run().stderr;
    let tolerations = || pod_spec(&cluster.get("deployments/web"))["tolerations"].clone();
    operator.enforce(tolerant("Enforce"));
    assert_eq!(
        cluster.apply([workload("Deployment", "web", "{nodeSelector: {pool: sandbox}}")]),
        ""
    );
    let added = tolerations();

    operator.enforce(tolerant("Audit"));
    assert_eq!(run("set image deployment/web app=app:2"), "");
    assert_eq!(tolerations(), added);

    cluster.kubectl("delete schedulingpolicy tolerant").run().ok();
    let taken_back = ["untolerated taint sandbox", "caused by taking back an earlier edit"];
    eventually(true, || !run("set image deployment/web app=app:3 --dry-run=server").is_empty());
    mentions(&run("set image deployment/web app=app:3"), &taken_back);
    assert_eq!(tolerations(), Value::Null);
    eventually(3, || cluster.of_app("replicasets", "web").len());
    // It is down, so a rollback returns the template with the edit that it relies on.
    run("rollout undo deployment/web");
    assert_eq!(tolerations(), added);

    let on_pods =
        |mutator: &str| policy("pods", &format!("{{target: Pods, mutators: [{mutator}]}}"));
    operator.enforce(on_pods("{plugin: node-selector, config: {labels: {pool: none}}}"));
    mentions(
        &cluster.apply([workload("Deployment", "lost", "{}")]),
        &["0 of 2 nodes", "caused by policy `pods`"],
    );
    operator.enforce(on_pods("{plugin: pod-resources, config: {requireBudget: true}}"));
    mentions(
        &cluster.apply([workload("Deployment", "free", "{}")]),
        &["its Pods would be refused", "no resource budget"],
    );
}

#[test]
fn replicas_share_an_answer_until_their_namespace_or_a_policy_changes() {
    let cluster = Cluster::start();
    cluster.furnish();
    let operator = Operator::install(&cluster, "");
    let placing = |prefix: &str| {
        let pool = format!("'{prefix}' + namespaceObject.metadata.labels.?team.orValue('none')");
        let mutator =
            format!("{{plugin: node-selector, computed: {{labels: {{pool: {pool:?}}}}}}}");
        policy("pools", &format!("{{target: Pods, mutators: [{mutator}]}}"))
    };
    let count = |series: &str| {
        let metrics = operator.replicas[0].get("/metrics").1;
        let values = metrics.lines().filter(|line| line.starts_with(series));
        values.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>()
    };
    let pool = || dry_run(&cluster, workload("Pod", "web", "{}"))["nodeSelector"]["pool"].clone();
    let shares = |wanted: &str| {
        eventually(json!(wanted), pool);
        let before = count("podloom_reused_answers_total");
        eventually(true, || {
            (0..4).for_each(|_| assert_eq!(pool(), wanted));
            count("podloom_reused_answers_total") > before
        });
    };

    operator.enforce(placing("a-"));
    shares("a-none");
    let calls = count("podloom_plugin_calls_total");
    (0..10).for_each(|_| drop(pool()));
    assert!(count("podloom_plugin_calls_total") >= calls + 10);
    cluster.kubectl("label namespace default team=red").run().ok();
    shares("a-red");
    operator.enforce(placing("b-"));
    shares("b-red");
}
