//! Expressions and lookups in the operator, on a real control plane.

use fastrand::Rng;

use super::{POOL_BY_TEAM, config_map, namespace};
use crate::support::cluster::Cluster;
use crate::support::generate::{EVERY_PLUGIN, generated_workload, rounds};
use crate::support::operator::Operator;
use crate::support::*;

const CONDITIONS: [&str; 18] = [
    "'cpu' in requests && requests.cpu.isGreaterThan(quantity('2'))",
    "limits.?memory.orValue(quantity('0')) >= quantity('1G')",
    "pod.spec.containers.all(c, has(c.resources.requests))",
    "pod.spec.initContainers.exists(c, c.resources.?requests.cpu.orValue('') == '500m')",
    "size(pod.spec.tolerations) > 0",
    "size(pod.spec.volumes) == 0 && pod.spec.serviceAccountName == 'default'",
    "pod.spec.volumes.exists(v, has(v.persistentVolumeClaim))",
    "pod.spec.volumes.map(v, v.name) == ['cache', 'data', 'tmp']",
    "has(pod.spec.affinity)",
    "has(pod.spec.nodeSelector)",
    "has(pod.spec.priorityClassName)",
    "pod.spec.schedulerName == 'default-scheduler'",
    "pod.spec.?runtimeClassName.orValue('') == 'kata'",
    "size(pod.metadata.labels) == 1 && size(pod.metadata.annotations) == 0",
    "workload.kind in ['Deployment', 'Job']",
    "workload.metadata.labels.?tier.orValue('') == 'a'",
    "size(workload.metadata.annotations) == 0",
    "bucket(workload.metadata.name, 2) == 0",
];

fn pools(cluster: &Cluster) -> Value {
    let deployments = cluster.items("deployments");
    deployments
        .iter()
        .map(|one| one["spec"]["template"]["spec"]["nodeSelector"]["pool"].clone())
        .collect()
}

#[test]
fn a_change_of_a_label_or_of_a_looked_up_object_restarts_only_by_paced_steps() {
    let cluster = Cluster::start();
    cluster.apply([namespace("platform", "{}"), namespace("default", "{team: ml}")]);
    cluster.create(&config_map("platform", "pools", "{ml: one}"));
    for pool in ["one", "two", "three"] {
        cluster.add_node(&node(pool, &format!("{{pool: {pool}, managed: 'yes'}}"), "[]"));
    }
    let mut operator = Operator::install(&cluster, "");
    operator.expect_refusals();
    let mut rules = policy("rules", POOL_BY_TEAM);
    rules["spec"]["exclude"]["when"] = "'opt-out' in workload.metadata.labels".into();
    cluster.apply([rules.clone()]);
    eventually(true, || operator.condition("rules", "Ready").starts_with("False LookupFailed"));
    mentions(
        &operator.condition("rules", "Ready"),
        &["lookup `pools`", "resource: configmaps", "`lookups`"],
    );
    let (status, refusal) =
        cluster.request("POST", "deployments", &workload("Deployment", "a", "{}"));
    assert_eq!(status, 500, "{refusal}");
    mentions(refusal["message"].as_str().unwrap(), &["lookup `pools` cannot be read"]);

    let grant = "--set lookups[0].resource=configmaps --set lookups[0].names={pools}";
    let chart = repository("deploy/chart");
    cluster.helm(&format!("upgrade podloom {chart} -n podloom --reuse-values {grant}")).run().ok();
    operator.enforce(rules.clone());
    cluster.apply(["a", "b"].map(|name| workload("Deployment", name, "{}")));
    cluster.until(0, || cluster.rolling());
    assert_eq!(pools(&cluster), json!(["one", "one"]));

    let point_to = |pool: &str| {
        cluster
            .patch("/api/v1/namespaces/platform/configmaps/pools", &format!("data: {{ml: {pool}}}"))
    };
    point_to("two");
    eventually([0, 2, 0, 0], || operator.progress("rules"));
    cluster.kubectl("label deployment a opt-out=yes").run().ok();
    cluster.kubectl("annotate deployment b note=a").run().ok();
    cluster.apply(["a", "b"].map(|name| workload("Deployment", name, "{}")));
    eventually(json!(1), || operator.status("rules")["matched"].clone());
    operator.keeps(json!(["one", "one"]), || pools(&cluster));
    assert_eq!(cluster.items("replicasets").len(), 2);
    assert_eq!(
        pod_spec(&cluster.write("POST", "pods?dryRun=All", &workload("Pod", "p", "{}")))["nodeSelector"]
            ["pool"],
        "two"
    );
    mentions(&cluster.podloom("plan").run().ok(), &["default/b", "nodeSelector.pool: one → two"]);

    json_patch::merge(&mut rules["spec"]["rollout"], &yaml("{existing: Paced, soakSeconds: 0}"));
    operator.enforce(rules);
    cluster.until(json!([null, "two"]), || pools(&cluster));
    cluster.kubectl("label deployment a opt-out-").run().ok();
    cluster.until((json!(["two", "two"]), [2, 0, 0, 0]), || {
        (pools(&cluster), operator.progress("rules"))
    });

    // No pod becomes ready now, so the second workload must wait.
    point_to("three");
    eventually(json!(["three", "two"]), || pools(&cluster));
    operator.keeps(json!(["three", "two"]), || pools(&cluster));
    cluster.until([2, 0, 0, 0], || operator.progress("rules"));

    cluster.kubectl("delete configmap pools -n platform").run().ok();
    eventually(true, || operator.condition("rules", "Ready").starts_with("False LookupFailed"));
    assert_eq!(pools(&cluster), json!(["three", "three"]));
    cluster.kubectl("delete schedulingpolicy rules --wait=false").run().ok();
    cluster.until(json!([null, null]), || pools(&cluster));
}

fn explained(policy: &Value, context: &str, objects: &[Value]) -> Vec<Value> {
    let line = format!("explain -o json --context {context}");
    let report = with_policy(&line, &policy.to_string(), list(objects.to_vec())).json();
    report["workloads"].as_array().unwrap().iter().map(|one| one["templates"][0].clone()).collect()
}

#[test]
fn a_pod_gets_the_decisions_of_its_template_and_a_second_run_settles_or_says_so() {
    let (cluster, mut rng) = (Cluster::start(), Rng::with_seed(14));
    cluster.add_node(&node("a", "{pool: mine, zone: a, z: a, kubernetes.io/arch: amd64}", "[]"));
    let classes = [
        "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata}, handler: kata, overhead: {podFixed: {cpu: 1}}}",
        "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: gvisor}, handler: runsc}",
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 9}",
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 1, globalDefault: true}",
    ];
    let classes = classes.map(yaml);
    cluster.apply(classes.clone());
    let generated = (0..).map(|number| generated_workload(&mut rng, &format!("w{number}")));
    let has_pods = |object: &Value| !["Pod", "CronJob"].map(Value::from).contains(&object["kind"]);
    let mut workloads: Vec<_> = generated.filter(has_pods).take(rounds(40)).collect();
    for workload in &mut workloads {
        workload["metadata"]["labels"] = json!({"tier": rng.choice(["a", "b"])});
        if rng.bool() {
            workload["spec"]["template"]["spec"]["volumes"] = yaml("[{name: tmp, emptyDir: {}}]");
        }
        if workload["kind"] == "StatefulSet" {
            let spec =
                yaml("{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}");
            let claims =
                ["data", "cache"].map(|name| json!({"metadata": {"name": name}, "spec": spec}));
            workload["spec"]["volumeClaimTemplates"] = json!(claims);
        }
        cluster.write(
            "POST",
            &format!("{}s", workload["kind"].as_str().unwrap().to_lowercase()),
            workload,
        );
    }

    // Each condition decides on one label, and the API server makes the Pods.
    let marker = |(place, when): (usize, &&str)| json!({"plugin": "scheduler", "when": when, "config": {"gates": [format!("example.com/c{place}")]}});
    let mut marking = policy("marks", "{target: Pods}");
    marking["spec"]["mutators"] = CONDITIONS.iter().enumerate().map(marker).collect();
    let pod_of = |workload: &Value| {
        cluster.of_app("pods", workload["metadata"]["name"].as_str().unwrap()).pop()
    };
    eventually(true, || workloads.iter().all(|workload| pod_of(workload).is_some()));
    let mut pods: Vec<_> = workloads.iter().flat_map(pod_of).collect();
    for pod in &mut pods {
        (pod["apiVersion"], pod["kind"], pod["spec"]["nodeName"]) =
            ("v1".into(), "Pod".into(), Value::Null);
    }
    let owners =
        cluster.kubectl("get deploy,rs,sts,ds,job,priorityclass,runtimeclass -o json").run().ok();
    let context = cluster.scratch.write("context.json", owners);
    let decisions = |objects: &[Value]| -> Vec<Vec<Value>> {
        let values = |report: &Value| {
            report["expressions"]
                .as_array()
                .unwrap()
                .iter()
                .map(|one| one["value"].clone())
                .collect()
        };
        explained(&marking, &context, objects).iter().map(values).collect()
    };
    let (of_templates, of_pods) = (decisions(&workloads), decisions(&pods));
    for (place, when) in CONDITIONS.iter().enumerate() {
        for (index, pod) in pods.iter().enumerate() {
            assert_eq!(
                of_pods[index][place], of_templates[index][place],
                "{when}\n{pod}\n{}",
                workloads[index]
            );
        }
        assert!(of_templates.iter().any(|values| values[place] == true), "{when}");
    }

    // The operator finds the owners by itself.
    let operator = Operator::install(&cluster, "");
    operator.enforce(marking.clone());
    cluster.kubectl("delete pods --all --force --wait=false").run().ok();
    for (workload, values) in workloads.iter().zip(&of_templates) {
        // A DaemonSet's Pods take no gates, and a Job does not replace its Pod at once.
        if workload["kind"] == "Deployment" || workload["kind"] == "StatefulSet" {
            let holding = values.iter().enumerate().filter(|(_, value)| **value == true);
            let wanted: Vec<_> = holding
                .map(|(place, _)| json!({"name": format!("example.com/c{place}")}))
                .collect();
            eventually(wanted, || {
                let mut gates = pod_of(workload)
                    .and_then(|pod| pod["spec"]["schedulingGates"].as_array().cloned())
                    .unwrap_or_default();
                gates.retain(|gate| gate["name"] != "own");
                gates
            });
        }
    }

    let mut unsettled = 0;
    for _ in 0..rounds(15) {
        let mut conditional = |_| {
            let mut mutator = yaml(rng.choice(EVERY_PLUGIN).unwrap());
            mutator["when"] =
                format!("{}({})", rng.choice(["", "!"]).unwrap(), rng.choice(CONDITIONS).unwrap())
                    .into();
            mutator
        };
        marking["spec"]["mutators"] = (0..5).map(&mut conditional).collect();
        let again = |objects: String| {
            with_policy(&format!("mutate --context {context}"), &marking.to_string(), objects)
                .json()
        };
        let once = again(list(workloads.clone()));
        let twice = again(once.to_string());
        for (index, report) in explained(&marking, &context, &workloads).iter().enumerate() {
            assert_eq!(
                report["settles"],
                once["items"][index] == twice["items"][index],
                "{marking}"
            );
            unsettled += usize::from(report["settles"] == false);
        }
    }
    assert!(unsettled > 0);
}
