//! `podloom why`, on a real control plane and from what was saved of it.

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

/// Each row as `field=value: who`.
fn origins(report: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let row = |row: &Value| {
        let edits = row["edits"].as_array().unwrap().iter();
        let edits = edits.map(|edit| {
            format!(
                " {} {} {} {}",
                text(&edit["policy"]),
                text(&edit["plugin"]),
                text(&edit["at"]),
                text(&edit["old"])
            )
        });
        format!(
            "{}={}: {}{}",
            text(&row["field"]),
            text(&row["value"]),
            text(&row["source"]),
            edits.collect::<String>()
        )
    };
    report["templates"][0]["fields"].as_array().unwrap().iter().map(row).collect()
}

#[track_caller]
fn has_rows(report: &Value, wanted: &[&str]) {
    let rows = origins(report);
    assert!(wanted.iter().all(|row| rows.iter().any(|other| other == row)), "{rows:#?}");
}

fn pod_name(cluster: &Cluster, app: &str) -> String {
    eventually(1, || cluster.of_app("pods", app).len());
    cluster.of_app("pods", app)[0]["metadata"]["name"].as_str().unwrap().to_owned()
}

fn why(cluster: &Cluster, line: &str) -> Value {
    cluster.podloom(&format!("why {line} -o json")).run().json()
}

/// Once the scheduler has spoken.
fn stuck(cluster: &Cluster, object: &str) -> Value {
    eventually(true, || {
        why(cluster, object)["pods"][0]["message"]
            .as_str()
            .is_some_and(|text| text.contains("nodes are available"))
    });
    why(cluster, object)["pods"][0].take()
}

fn with_no_operator(cluster: &Cluster) {
    let requests = |cpu: &str| {
        format!("{{containers: [{{name: a, image: a, resources: {{requests: {{cpu: {cpu}}}}}}}]}}")
    };
    cluster.write("POST", "pods", &workload("Pod", "filler", &requests("63500m")));
    eventually(["general"], || cluster.nodes_of("filler"));
    let mut large = workload("Deployment", "large", &requests("2"));
    large["spec"]["replicas"] = 3.into();
    cluster.write("POST", "deployments", &large);
    eventually(3, || stuck(cluster, "deploy/large")["alike"].clone());
    let pod = stuck(cluster, "deployments.apps large");
    mentions(pod["message"].as_str().unwrap(), &["Insufficient cpu"]);
    assert_eq!(
        json!([pod["nodeGroups"], pod["blame"], pod["smallestChange"]]),
        json!([
            [{"reason": "1 has the untolerated taint sandbox=true:NoSchedule", "nodes": ["sandbox"]}, {"reason": "1 has less than 2 cpu free", "nodes": ["general"]}],
            null,
            "lower its cpu request to 500m",
        ])
    );
    // The advice is right, and is the most that can be had.
    for (cpu, node) in [("501m", ""), ("500m", "general")] {
        cluster.write("POST", "pods", &workload("Pod", cpu, &requests(cpu)));
        eventually(true, || cluster.get(&format!("pods/{cpu}"))["status"]["conditions"].is_array());
        assert_eq!(cluster.nodes_of(cpu), [node]);
    }
    cluster.kubectl("delete deployment large --cascade=foreground --wait=false").run().ok();
    cluster.kubectl("delete pods filler 501m 500m --force").run().ok();

    cluster.write("POST", "pods", &workload("Pod", "typo", "{nodeSelector: {pool: sandbx}}"));
    assert_eq!(
        stuck(cluster, "po/typo")["smallestChange"],
        "remove pool=sandbx from its nodeSelector, which opens 1 node"
    );
    let fails = |line: &str, words: &[&str]| cluster.podloom(line).run().fails(2, words);
    fails("why pod/tyop", &["no Pod `tyop` in namespace default", "`typo`"]);
    fails("why deploymnt/a", &["no kind `deploymnt`", "`deployment`"]);
    fails("why Deployment/shop/a", &["Deployment/a -n shop"]);
    fails("why service/kubernetes", &["no pod template", "pod/NAME"]);
    fails("why pod/typo --context prod", &["--kube-context"]);
    fails("status", &["not installed", "install the chart"]);
    fails("rollout pause a", &["not installed"]);

    let mut config = yaml(&cluster.scratch.read("cluster/kubeconfig"));
    config["users"][0]["user"]["as"] = "team".into();
    cluster.scratch.write("team", config.to_string());
    fails("why pod/typo --kubeconfig team", &["forbidden", "permission"]);
    cluster.kubectl("create role pods --verb=get --resource=pods").run().ok();
    cluster.kubectl("create rolebinding pods --role=pods --user=team").run().ok();
    let as_team = || cluster.podloom("why pod/typo --kubeconfig team").run();
    eventually(0, || as_team().code);
    mentions(
        &as_team().ok(),
        &[
            "nodeSelector.pool",
            "the scheduler says: 0/2 nodes",
            "Not seen: nodes, for lack of the permission",
        ],
    );
}

#[test]
fn why_names_who_set_each_field_and_what_keeps_a_pod_pending() {
    let cluster = Cluster::start();
    cluster.furnish();
    with_no_operator(&cluster);

    let operator = Operator::install(&cluster, "");
    let select = |pool: &str| {
        format!("{{plugin: node-selector, config: {{override: true, labels: {{pool: {pool}}}}}}}")
    };
    operator.enforce(policy(
        "templates",
        &format!(
            "mutators: [{{plugin: runtime-class, config: {{name: gvisor}}}}, {}]",
            select("general")
        ),
    ));
    let on_pods = format!(
        "{{order: 200, target: Pods, mutators: [{}, {{plugin: tolerations, config: {{taints: [extra], remove: [own]}}}}]}}",
        select("sandbox")
    );
    operator.enforce(policy("pods", &on_pods));
    let spec = "{nodeSelector: {pool: mine}, tolerations: [{key: own, operator: Exists}, {key: kept, operator: Exists}], \
                containers: [{name: a, image: a, resources: {limits: {cpu: 1}}}]}";
    cluster.apply([workload("Deployment", "web", spec)]);
    let name = pod_name(&cluster, "web");
    has_rows(
        &why(&cluster, "deployment/web"),
        &[
            "nodeSelector.pool=general: policy templates node-selector template mine",
            "tolerations=own: owner",
        ],
    );
    let pod = stuck(&cluster, &format!("pod/{name}"));
    assert_eq!(
        json!([pod["blame"]["policy"], pod["blame"]["plugin"]]),
        json!(["pods", "node-selector"])
    );
    let report = why(&cluster, &format!("pod/{name}"));
    has_rows(
        &report,
        &[
            "nodeSelector.pool=sandbox: policy pods node-selector pod general templates node-selector template mine",
            "runtimeClassName=gvisor: policy templates runtime-class template -",
            "tolerations=extra: policy pods tolerations pod -",
            "tolerations=-: policy pods tolerations pod own",
            "tolerations=kept: owner",
            "tolerations=node.kubernetes.io/not-ready:NoExecute for 300s: kubernetes",
            "overhead.cpu=50m: kubernetes",
            "containers[a].limits.cpu=1: owner",
            "containers[a].requests.cpu=1: kubernetes",
            "schedulerName=default-scheduler: kubernetes",
        ],
    );

    let saved = cluster
        .kubectl("get nodes,ns,runtimeclass,priorityclass,deploy,rs,pods -A -o yaml")
        .run()
        .ok();
    let mut offline = podloom([
        "why",
        &format!("pod/{name}"),
        "--context",
        &cluster.scratch.write("saved.yaml", saved),
        "-o",
        "json",
    ])
    .run()
    .json();
    offline["notSeen"] = json!([]);
    assert_eq!(offline, report);

    // Replicas have the same trace, and a setting turns it off.
    let trace = || {
        let created = cluster.write("POST", "pods?dryRun=All", &workload("Pod", "bare", "{}"));
        created["metadata"]["annotations"]["podloom.dev/trace"].as_str().unwrap().to_owned()
    };
    assert!(trace().contains("\"pods\"") && trace() == trace());
    operator.enforce(policy("pods", &on_pods.replace("order:", "trace: false, order:")));
    assert!(trace().contains("\"templates\"") && !trace().contains("\"pods\""));

    let mut gate = policy(
        "gate",
        "mutators: [{plugin: node-gate, config: {taint: 'gate:NoSchedule', autoTaintNewNodes: true, prerequisites: {labels: {driver: ready}}}}]",
    );
    gate["kind"] = "NodePolicy".into();
    operator.enforce(gate);
    cluster.create(&node("new", "{pool: gpu, kubernetes.io/os: linux}", "[]"));
    eventually(true, || {
        why(&cluster, "node/new")["waitingFor"].to_string().contains("driver=ready")
    });
    has_rows(
        &why(&cluster, "no/new"),
        &[
            "taints=gate:NoSchedule: policy gate node-gate node -",
            "labels.pool=gpu: owner",
            "labels.kubernetes.io/os=linux: kubernetes",
        ],
    );
    mentions(&cluster.podloom("status").run().ok(), &["gated: new: it waits for"]);
    assert_monitoring_names_real_metrics(&cluster, &operator);
}

/// By now the operator has served both kinds of policy, edited a Pod, and gated a node.
fn assert_monitoring_names_real_metrics(cluster: &Cluster, operator: &Operator) {
    let values = "monitoring: {serviceMonitor: {enabled: true}, alerts: {enabled: true}, dashboard: {enabled: true}}";
    let rendered = crate::install::chart::render("helm4", values).ok();
    let mut named: Vec<_> = rendered
        .split(|c: char| !(c.is_alphanumeric() || c == '_'))
        .filter(|word| word.starts_with("podloom_"))
        .collect();
    named.sort_unstable();
    named.dedup();
    assert!(named.len() > 10, "{named:?}");
    cluster.apply([workload("PodTemplate", "stepped", "{}")]);
    let mut stepping = paced("{plugin: scheduler, config: {gates: [a]}}", "checkFit: false");
    stepping["spec"]["match"] = yaml("names: [stepped]");
    operator.enforce(stepping);
    eventually([""; 0], || {
        let metrics = operator.replicas[0].get("/metrics").1;
        let is_served =
            |name: &&str| metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name));
        named.iter().copied().filter(|name| !is_served(name)).collect::<Vec<_>>()
    });
    mentions(
        &operator.replicas[0].get("/metrics").1,
        &["podloom_reviews_total{outcome=\"shed\"} 0"],
    );
}

#[test]
fn it_answers_as_a_kubectl_plugin() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(PODLOOM, scratch.path("kubectl-podloom")).unwrap();
    let kubectl = |line: &str| {
        let mut command = std::process::Command::new(tool("cluster", "kubectl"));
        command
            .args(line.split(' '))
            .env("PATH", path_with(scratch.root()))
            .current_dir(repository("examples"))
            .run()
    };
    mentions(
        &kubectl("podloom why pod/search --context why/cluster.yaml").ok(),
        &["to blame: policy `to-spot`"],
    );
    mentions(&kubectl("podloom status --help").ok(), &["Usage: kubectl podloom status"]);
}
