//! A failed rollout spreads no further, and many policies do not add up to a fleet's restart.

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

fn select(pool: &str) -> String {
    format!("{{plugin: node-selector, config: {{labels: {{pool: {pool}}}}}}}")
}

fn for_app(name: &str, app: &str, mutator: &str) -> Value {
    let mut policy = paced(mutator, "");
    policy["metadata"]["name"] = name.into();
    policy["spec"]["match"] = json!({"selector": {"matchLabels": {"app": app}}});
    policy
}

fn pool(cluster: &Cluster, name: &str) -> Value {
    pod_spec(&cluster.get(&format!("deployments/{name}")))["nodeSelector"]["pool"].clone()
}

#[test]
fn a_halt_outlasts_whatever_hides_it_and_deploys_keep_their_edits() {
    let cluster = Cluster::start();
    cluster.furnish();
    let operator = Operator::install(&cluster, "");
    operator.enforce(paced(&select("general"), ""));
    cluster.apply(["a", "b", "c"].map(|name| {
        let mut deployment = workload("Deployment", name, "{}");
        deployment["spec"]["strategy"] = json!({"type": "Recreate"});
        deployment
    }));
    cluster.until(0, || cluster.rolling());
    let run = |line: &str| {
        let output = cluster.kubectl(line).run();
        output.ok();
        output.stderr
    };
    let halt = || operator.condition("paced", "Halted");
    let spreads_no_further = || {
        operator.keeps(json!([true, "general", "general"]), || {
            cluster.run_pods();
            json!([halt().starts_with("True"), pool(&cluster, "b"), pool(&cluster, "c")])
        });
    };

    operator
        .enforce(paced(&select("absent"), "checkFit: false, timeoutSeconds: 5, onFailure: Keep"));
    cluster.until(true, || halt().contains("didn't match Pod's node affinity/selector"));
    assert_eq!(operator.progress("paced"), [0, 2, 1, 1]);
    for (hide, show) in
        [("rollout pause", "rollout resume"), ("scale --replicas=0", "scale --replicas=1")]
    {
        run(&format!("{hide} deployment/a"));
        spreads_no_further();
        run(&format!("{show} deployment/a"));
    }

    let told = ["its rollout is halted", "keeps the edits that it had from policy `paced`"];
    mentions(&run("set image deployment/b app=app:2"), &told);
    cluster.until(2, || cluster.of_app("replicasets", "b").len());
    cluster.until(1, || cluster.rolling());
    mentions(&run("rollout undo deployment/b"), &told);
    let mut replacement =
        workload("Deployment", "c", "{containers: [{name: app, image: 'app:2'}]}");
    replacement["spec"]["strategy"] = json!({"type": "Recreate"});
    mentions(&cluster.kubectl("replace -f -").feed(replacement.to_string()).stderr, &told);
    let new = cluster
        .kubectl("create --dry-run=server -o json -f -")
        .feed(workload("Deployment", "new", "{}").to_string());
    mentions(&new.stderr, &["takes the edits of policy `paced`, whose rollout is halted"]);
    assert_eq!(pod_spec(&new.json())["nodeSelector"]["pool"], "absent");

    // A rollback mends the broken workload, which shows nothing good about the edit.
    run("rollout undo deployment/a");
    cluster.until((0, json!("general")), || (cluster.rolling(), pool(&cluster, "a")));
    spreads_no_further();
    assert_eq!(pool(&cluster, "a"), "general");
    run("delete deployment a");
    spreads_no_further();

    // With that workload gone, nothing can show that the policy would now treat it otherwise.
    operator.enforce(paced(THREE_EDITS, ""));
    mentions(&halt(), &["True", "it has been deleted", "podloom rollout retry paced"]);
    cluster.podloom("rollout retry paced").run().ok();
    cluster.until([2, 0, 0, 0], || operator.progress("paced"));
    assert_eq!(run("set image deployment/b app=app:3"), "");
}

#[test]
fn refusals_are_quoted_at_once_and_a_referring_rollout_is_awaited() {
    let cluster = Cluster::start();
    cluster.furnish();
    let argo = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: rollouts.argoproj.io}, \
        spec: {group: argoproj.io, scope: Namespaced, names: {kind: Rollout, plural: rollouts}, versions: [{name: v1alpha1, served: true, \
        storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}";
    let mut referred = workload("Deployment", "referred", "{}");
    referred["spec"]["replicas"] = 0.into();
    cluster.apply([
        yaml(argo),
        referred,
        workload("Deployment", "quota", "{}"),
        workload("StatefulSet", "range", "{}"),
        workload("Deployment", "guarded", "{}"),
    ]);
    cluster.until(3, || cluster.items("pods?fieldSelector=status.phase=Running").len());
    let guard = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: guard}, \
        spec: {matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments], \
        resourceNames: [guarded]}]}, validations: [{expression: '!has(object.spec.template.spec.nodeSelector)', message: no selectors here}]}}";
    cluster.apply([
        guard,
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: guard}, \
         spec: {policyName: guard, validationActions: [Deny]}}",
        "{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: canary}, \
         spec: {replicas: 5, workloadRef: {apiVersion: apps/v1, kind: Deployment, name: referred}}}",
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: small}, spec: {hard: {requests.memory: 1Gi}}}",
        "{apiVersion: v1, kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: Container, max: {cpu: 1}}]}}",
    ].map(yaml));
    let report = |phase: &str| {
        let generation = cluster.get("deployments/referred")["metadata"]["generation"].to_string();
        let status = json!({"status": {"observedGeneration": "1", "workloadObservedGeneration": generation, "phase": phase, "message": "analysis"}});
        cluster
            .kubectl(&format!("patch rollout canary --subresource=status --type=merge -p {status}"))
            .run()
            .ok();
    };
    report("Healthy");
    let operator = Operator::install(&cluster, "");
    let asking = |amounts: &str| format!("{{plugin: container-resources, config: {amounts}}}");
    // Under this quota the fit check would hold them all, before the API server could refuse anything.
    let unchecked = |mut policy: Value| {
        policy["spec"]["rollout"]["checkFit"] = false.into();
        policy
    };
    cluster.apply(
        [
            for_app("quota", "quota", &asking("{requests: {memory: 2Gi}}")),
            for_app("range", "range", &asking("{limits: {cpu: 2}}")),
            for_app("guarded", "guarded", &select("general")),
            for_app("referred", "referred", &select("general")),
        ]
        .map(unchecked),
    );

    // The policies allow ten minutes, and the test waits for far less.
    cluster.until(true, || operator.condition("quota", "Halted").contains("its Pods are refused"));
    mentions(&operator.condition("quota", "Halted"), &["exceeded quota: small"]);
    assert_eq!(operator.progress("quota"), [0, 0, 1, 1]);
    cluster.until(true, || {
        operator.condition("range", "Halted").contains("maximum cpu usage per Container is 1")
    });
    eventually(true, || operator.condition("guarded", "Held").starts_with("True Refused"));
    mentions(&operator.condition("guarded", "Held"), &["no selectors here"]);

    eventually((json!("general"), [1, 0, 0, 1]), || {
        (pool(&cluster, "referred"), operator.progress("referred"))
    });
    report("Progressing");
    operator.keeps([1, 0, 0, 1], || operator.progress("referred"));
    report("Degraded");
    eventually(true, || {
        operator
            .condition("referred", "Halted")
            .contains("the Rollout canary is Degraded: analysis")
    });
    eventually(Value::Null, || pool(&cluster, "referred"));
}

#[test]
fn many_policies_keep_to_the_clusters_limit_and_restart_a_workload_once() {
    let cluster = Cluster::start();
    cluster.furnish();
    let names = ["a", "b", "c", "d", "e"];
    cluster.apply(names.map(|name| workload("Deployment", name, "{}")));
    cluster.until(0, || cluster.rolling());
    let operator = Operator::install(&cluster, "--set maxInFlight=2");
    let tolerate = |taint: &str| format!("{{plugin: tolerations, config: {{taints: [{taint}]}}}}");
    let everywhere = |name: &str, taint: &str| {
        let mut policy = paced(&tolerate(taint), "maxInFlight: 5");
        policy["metadata"]["name"] = name.into();
        policy
    };
    let revisions = || names.map(|name| cluster.of_app("replicasets", name).len());
    // This compiles the plugin, which would otherwise keep the first of the policies waiting.
    cluster.kubectl("create --dry-run=server -f -").feed(chain(&tolerate("t"))).ok();

    cluster.apply(names.map(|name| for_app(name, name, &tolerate(name))));
    eventually(2, || cluster.rolling());
    operator.keeps(2, || cluster.rolling());
    assert!(operator.condition("e", "Held").starts_with("False ClusterLimit"));
    cluster.until([[1, 0, 0, 0]; 5], || names.map(|name| operator.progress(name)));

    let overlapping = ["p1", "p2", "p3", "p4", "p5"];
    cluster.apply(overlapping.map(|name| everywhere(name, name)));
    cluster.until([[5, 0, 0, 0]; 5], || overlapping.map(|name| operator.progress(name)));
    assert_eq!(revisions(), [3; 5]);

    // Undoing p1 restarts nothing while a twin asks for the same edit, and takes slots once that is gone too.
    operator.enforce(everywhere("twin", "p1"));
    cluster.kubectl("delete schedulingpolicy p1 twin --wait=false").run().ok();
    eventually(1, || cluster.rolling());
    operator.keeps(1, || cluster.rolling());
    cluster.until(9, || cluster.items("schedulingpolicies").len());
    assert_eq!(revisions(), [4; 5]);
}

#[test]
fn a_halt_is_noticed_and_mended_while_another_policys_plugin_loops() {
    let cluster = Cluster::start();
    cluster.furnish();
    cluster
        .scratch
        .write("plugins/unruly.wasm", std::fs::read(format!("{}/unruly.wasm", unruly())).unwrap());
    let mut idle = workload("Deployment", "idle", "{}");
    idle["spec"]["replicas"] = 0.into();
    for number in 0..200 {
        idle["metadata"]["name"] = format!("idle-{number}").into();
        cluster.write("POST", "deployments", &idle);
    }
    cluster.apply([workload("Deployment", "web", "{}")]);
    cluster.until(0, || cluster.rolling());
    let operator = Operator::install(
        &cluster,
        "--set plugins.configMap=plugins --set extraArgs={--plugin-timeout=500ms}",
    );
    let looping = "{mode: Audit, match: {selector: {matchLabels: {app: idle}}}, mutators: [{plugin: unruly, config: {act: loop}}]}";
    cluster.apply([policy("looping", looping)]);

    let mut misplaced = for_app("paced", "web", &select("absent"));
    misplaced["spec"]["rollout"] = yaml("{existing: Paced, checkFit: false, timeoutSeconds: 3}");
    operator.enforce(misplaced);
    cluster.until(true, || operator.condition("paced", "Halted").starts_with("True"));
    operator.enforce(for_app("paced", "web", &select("general")));
    cluster.until([1, 0, 0, 0], || operator.progress("paced"));
    // It has no status until it has been through all of its workloads.
    assert_eq!(
        cluster.get("schedulingpolicies/looping")["status"],
        json!({"observedGeneration": -1})
    );
}
