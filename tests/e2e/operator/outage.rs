//! What the API server sends to the webhook, and so what goes on while podloom is down.

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

const NARROW: &str = "mutatingwebhookconfigurations/podloom-policies";
const TOLERATE: &str = "{plugin: tolerations, config: {taints: [edited]}}";

fn namespace(name: &str, labels: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, labels: {labels}}}}}"
    ))
}

fn placed(namespace: &str, mut object: Value) -> Value {
    object["metadata"]["namespace"] = namespace.into();
    object
}

fn owned(mut object: Value, owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    object["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true,
    }]);
    object
}

fn is_edited(object: &Value) -> bool {
    // The items of a list name no kind.
    let spec = if object["kind"].is_null() { &object["spec"] } else { pod_spec(object) };
    spec["tolerations"].to_string().contains("edited")
}

fn await_handover(cluster: &Cluster) {
    eventually(true, || {
        let chart = cluster.get("mutatingwebhookconfigurations/podloom");
        chart["webhooks"][0]["objectSelector"].to_string().contains("switched-off")
    });
}

/// Deletes an app's pods, and waits until as many others are there.
fn heal(cluster: &Cluster, app: &str, count: usize) {
    let old = cluster.of_app("pods", app);
    cluster.kubectl(&format!("delete pods -l app={app} --force")).run().ok();
    cluster.until(count, || {
        let is_new =
            |pod: &&Value| old.iter().all(|gone| gone["metadata"]["uid"] != pod["metadata"]["uid"]);
        cluster.of_app("pods", app).iter().filter(is_new).count()
    });
}

#[test]
fn while_podloom_is_down_only_what_it_would_edit_is_refused() {
    let cluster = Cluster::start();
    cluster.furnish();
    cluster.apply([
        namespace("other", "{}"),
        namespace("tiered", "{tier: low}"),
        namespace("opted-out", "{tier: low, opt: out}"),
        namespace("team-a", "{}"),
    ]);
    let owner = cluster.kubectl("create configmap owner -o json").run().json();
    cluster.apply([
        workload("Deployment", "web", "{}"),
        owned(workload("StatefulSet", "older", "{}"), &owner),
    ]);
    let mut operator = Operator::install(&cluster, "");
    await_handover(&cluster);

    operator.replicas.clear();
    heal(&cluster, "web", 1);
    cluster.apply([workload("Deployment", "unedited", "{}"), workload("Pod", "bare", "{}")]);
    operator.add_replica();

    for (name, spec) in [
        (
            "named",
            "match: {namespaces: [default, 'team-*']}, exclude: {selector: {matchLabels: {app: skipped}}}",
        ),
        (
            "tiered",
            "match: {namespaceSelector: {matchLabels: {tier: low}}, kinds: [Deployment]}, exclude: {namespaceSelector: {matchLabels: {opt: out}}}",
        ),
        (
            "pods",
            "target: Pods, match: {namespaces: [default], selector: {matchLabels: {app: skipped}}, kinds: [StatefulSet]}",
        ),
        ("audit", "mode: Audit"),
    ] {
        operator.enforce(policy(name, &format!("{{{spec}, mutators: [{TOLERATE}]}}")));
    }
    // Their first Pods follow within milliseconds, and must be edited too.
    for (kind, name) in [
        ("StatefulSet", "owned"),
        ("Deployment", "web-x"),
        ("DaemonSet", "daemon"),
        ("Job", "generated"),
    ] {
        let mut object = owned(workload(kind, name, "{}"), &owner);
        if kind == "Job" {
            (object["metadata"]["name"], object["metadata"]["generateName"]) =
                (Value::Null, "run-".into());
        }
        assert!(!is_edited(&cluster.write("POST", &(kind.to_lowercase() + "s"), &object)));
        eventually(false, || cluster.of_app("pods", name).is_empty());
        assert!(cluster.of_app("pods", name).iter().all(is_edited), "{kind}");
    }
    let mut cron = workload("CronJob", "cron", "{}");
    (cron["spec"]["schedule"], cron["spec"]["suspend"]) = ("@every 1s".into(), true.into());
    cluster.apply([
        cron,
        workload("Deployment", "skipped", "{}"),
        workload("StatefulSet", "skipped", "{}"),
    ]);
    cluster.until(0, || cluster.rolling());

    // Each write with whether podloom edits it, which is whether it must be refused later.
    let pod_of = |target: &str, app: &str| {
        let mut controller = cluster.get(target);
        if let Some(first) = controller["items"].get(0).cloned() {
            controller = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": first["metadata"]});
        }
        let mut pod = owned(workload("Pod", app, "{}"), &controller);
        pod["metadata"]["name"] = "probe".into();
        pod
    };
    let new = |namespace: &str, kind: &str| placed(namespace, workload(kind, "new", "{}"));
    let mut skipped = workload("CronJob", "skipped", "{}");
    skipped["metadata"]["name"] = "new".into();
    let web_pod = pod_of("replicasets?labelSelector=app=web", "web");
    let controllers = "--as=system:kube-controller-manager --as-group=system:masters";
    let writes = [
        ("", new("default", "Deployment"), true),
        ("", new("default", "CronJob"), true),
        ("", new("default", "PodTemplate"), true),
        ("", new("default", "Pod"), true),
        ("", new("team-a", "Job"), true),
        ("", new("tiered", "Deployment"), true),
        ("", web_pod.clone(), true),
        ("", owned(new("default", "ReplicaSet"), &cluster.get("deployments/web")), true),
        (controllers, pod_of("statefulsets/owned", "owned"), true),
        (controllers, pod_of("statefulsets/older", "older"), true),
        (controllers, pod_of("replicasets?labelSelector=app=web-x", "web-x"), true),
        (controllers, pod_of("statefulsets/skipped", "skipped"), true),
        (controllers, web_pod, false),
        (controllers, pod_of("replicasets?labelSelector=app=skipped", "skipped"), false),
        ("", skipped, false),
        ("", new("tiered", "StatefulSet"), false),
        ("", new("tiered", "Pod"), false),
        ("", new("opted-out", "Deployment"), false),
        ("", new("other", "Deployment"), false),
        ("", new("other", "Pod"), false),
    ];
    let send = |user: &str, object: &Value| {
        cluster
            .kubectl(&format!("create --dry-run=server --validate=false -o json -f - {user}"))
            .feed(object.to_string())
    };
    for (user, object, edited) in &writes {
        assert_eq!(is_edited(&send(user, object).json()), *edited, "{object}");
    }
    mentions(&send("", &new("other", "Deployment")).stderr, &["policy `audit`", "would add"]);
    cluster.kubectl("set image deployment/web app=app:2").run().ok();

    operator.replicas.clear();
    for (user, object, edited) in &writes {
        let answer = send(user, object);
        assert_eq!(
            answer.stderr.contains("failed calling webhook"),
            *edited,
            "{object}: {}",
            answer.stderr
        );
        assert_eq!(answer.code, i32::from(*edited), "{object}: {}", answer.stderr);
    }
    cluster.until(0, || cluster.rolling());
    cluster.kubectl("scale deployment/web --replicas=2").run().ok();
    cluster.patch("deployments/web", "{metadata: {labels: {touched: 'yes'}}, spec: {replicas: 3}}");
    cluster.until(3, || cluster.nodes_of("web").len());
    heal(&cluster, "web", 3);
    assert!(cluster.of_app("pods", "web").iter().all(is_edited));
    cluster.patch("cronjobs/cron", "{spec: {suspend: false}}");
    eventually(true, || cluster.of_app("pods", "cron").iter().any(is_edited));
    cluster.patch("cronjobs/cron", "{spec: {suspend: true}}");
    let unseen = owned(workload("StatefulSet", "unseen", "{}"), &owner).to_string();
    for (line, stdin) in [
        ("set image deployment/web app=app:3", ""),
        ("create -f -", &unseen),
        (r#"patch statefulset/owned --type=merge -p {"metadata":{"ownerReferences":null}}"#, ""),
        ("annotate --overwrite deployment/web podloom.dev/record=forged", ""),
    ] {
        cluster.kubectl(line).feed(stdin).fails(1, &["failed calling webhook"]);
    }

    // The way out that the manual gives. podloom registers again when it is back.
    cluster.kubectl(&format!("delete {NARROW}")).run().ok();
    eventually(0, || send("", &new("default", "Pod")).code);
    operator.add_replica();
    assert!(is_edited(&send("", &new("default", "Pod")).json()));
    eventually(true, || {
        is_edited(&send(controllers, &pod_of("statefulsets/older", "older")).json())
    });

    operator.expect_refusals();
    cluster.helm("uninstall podloom -n podloom").run().ok();
    eventually(0, || cluster.items("mutatingwebhookconfigurations").len());
}

#[test]
fn the_registration_causes_no_drift_and_a_policy_waits_for_it() {
    let cluster = Cluster::start();
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: pools.example.com}, \
        spec: {group: example.com, scope: Namespaced, names: {kind: Pool, plural: pools}, versions: [{name: v1, served: true, \
        storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}";
    cluster.apply([yaml(crd)]);
    let extra = "--set webhook.extraWorkloads[0].group=example.com,webhook.extraWorkloads[0].resource=pools";
    let operator = Operator::install(&cluster, extra);
    let custom = "workloads: [{group: example.com, kind: Pool, templatePaths: [worker]}]";
    let selector = "match: {selector: {matchLabels: {app: web}}}";
    operator.enforce(policy("first", &format!("{{{custom}, {selector}, mutators: [{TOLERATE}]}}")));
    await_handover(&cluster);

    let mut pool = yaml("{apiVersion: example.com/v1, kind: Pool, metadata: {name: p}}");
    cluster.apply([pool.clone()]);
    pool["worker"] = workload("PodTemplate", "web", "{}")["template"].take();
    mentions(&cluster.kubectl("apply -o json -f -").feed(pool.to_string()).ok(), &["edited"]);

    let owner = cluster.kubectl("create configmap owner -o json").run().json();
    std::thread::scope(|scope| {
        for index in 0..40 {
            let mut job = owned(workload("Job", &format!("burst{index}"), "{}"), &owner);
            job["spec"]["suspend"] = true.into();
            let cluster = &cluster;
            scope.spawn(move || cluster.write("POST", "jobs", &job));
        }
    });
    let narrow = cluster.get(NARROW);
    assert_eq!(narrow["webhooks"][2].to_string().matches("default/Job/burst").count(), 40);
    assert!(narrow["metadata"]["generation"].as_u64() < Some(40), "the Jobs share writes");

    let versions = || -> Vec<_> {
        let all = cluster.items("mutatingwebhookconfigurations");
        all.iter().map(|configuration| configuration["metadata"]["generation"].clone()).collect()
    };
    let before = versions();
    let manifest = cluster.helm("get manifest podloom -n podloom").run().ok();
    let registrations = documents(&manifest)
        .into_iter()
        .filter(|object| object["kind"] == "MutatingWebhookConfiguration");
    // As a GitOps tool applies it. Helm adds annotations of its own, so only the webhooks are compared.
    let applied = cluster
        .kubectl("apply --server-side --field-manager=gitops -o json -f -")
        .feed(list(registrations))
        .json();
    assert_eq!(applied["items"][1]["webhooks"], cluster.get(NARROW)["webhooks"]);
    cluster
        .helm(&format!("upgrade podloom {} -n podloom --reuse-values", repository("deploy/chart")))
        .run()
        .ok();
    // Drift would show at once, since the apply or the upgrade would itself have changed a configuration.
    assert_eq!(versions(), before);

    let rename = |name: &str| {
        let patch = json!([{"op": "replace", "path": "/webhooks/0/name", "value": name}]);
        cluster
            .kubectl(&format!("patch mutatingwebhookconfiguration podloom --type=json -p {patch}"))
            .run()
            .ok();
    };
    rename("other.podloom.dev");
    cluster.apply([policy("second", &format!("mutators: [{TOLERATE}]"))]);
    eventually(1, || operator.status("second")["observedGeneration"].take());
    mentions(
        &operator.condition("second", "Ready"),
        &["False Registering", "has no webhook for workloads"],
    );
    assert!(operator.condition("first", "Ready").starts_with("True"));
    rename("workloads.podloom.dev");
    eventually("True Loaded: ", || operator.condition("second", "Ready"));
    assert!(is_edited(&cluster.write("POST", "pods?dryRun=All", &workload("Pod", "any", "{}"))));
}

#[test]
fn a_webhook_url_that_loopback_cannot_serve_gets_a_warning() {
    // With no cluster to be found, it ends before it listens.
    for (flags, warns) in [
        ("--webhook-url https://podloom.invalid:8443", true),
        ("--webhook-url https://podloom.invalid:8443 --listen 0.0.0.0:8443", false),
        ("--webhook-url https://[::1]:8443", false),
    ] {
        let stderr = Scratch::new().podloom(&format!("serve {flags}")).run().stderr;
        assert_eq!(stderr.contains("--listen is a loopback address"), warns, "{stderr}");
    }
}
