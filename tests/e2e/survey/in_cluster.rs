//! On a real control plane: what a user with one namespace's rights gets, and the operator's PolicyReports.

use crate::plan::fixtures::{budget, in_zone, sized};
use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

const REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/namespaces/default/policyreports";

/// It takes any fields. To try the working group's own CRD, name its file in POLICY_REPORT_CRD.
fn report_definition() -> Value {
    let any = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: policyreports.wgpolicyk8s.io}, \
        spec: {group: wgpolicyk8s.io, scope: Namespaced, names: {kind: PolicyReport, plural: policyreports}, versions: [{name: v1alpha2, \
        served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}";
    let text = std::env::var("POLICY_REPORT_CRD")
        .map_or(any.to_owned(), |path| std::fs::read_to_string(path).unwrap());
    documents(&text).remove(0)
}

fn with_one_namespaces_rights(cluster: &Cluster) {
    cluster.kubectl("create serviceaccount dev").run().ok();
    cluster
        .kubectl("create rolebinding dev --clusterrole=view --serviceaccount=default:dev")
        .run()
        .ok();
    let mut config = yaml(&cluster.scratch.read("cluster/kubeconfig"));
    config["users"][0]["user"]["token"] =
        cluster.kubectl("create token dev").run().ok().trim().into();
    cluster.scratch.write("dev.kubeconfig", config.to_string());
    cluster.scratch.write(
        "policy.json",
        paced("{plugin: priority-class, config: {name: usual}}", "").to_string(),
    );
    let run = |line: &str| cluster.podloom(&format!("{line} --kubeconfig dev.kubeconfig")).run();

    run("survey").fails(2, &["cannot list nodes", "with -n"]);
    run("survey -n kube-system")
        .fails(2, &["you may list no workloads in the namespace `kube-system`"]);
    let text = run("survey -n default").ok();
    mentions(
        &text,
        &[
            "error pending: Deployment default/stuck",
            "the scheduler says",
            "error blocksDrain: Deployment default/web",
        ],
    );
    mentions(
        &text,
        &[
            "since you lack the permission to list nodes: cannotReschedule, cannotRollOut, oneNode",
            "list schedulingpolicies: outOfPolicy",
        ],
    );
    let plan = run("plan -n default -p policy.json");
    mentions(
        &plan.text(),
        &["UNKNOWN", "priorityClassName: (none) → usual", "you lack the permission to list nodes"],
    );
    assert_eq!(plan.code, 1);
    run("plan -n default --drain pool=a").fails(2, &["you may not list nodes"]);
    mentions(
        &run("why deployment/stuck").ok(),
        &["the scheduler says", "nodes, for lack of the permission"],
    );

    cluster.kubectl("create clusterrole nodes --verb=list --resource=nodes").run().ok();
    cluster
        .kubectl("create clusterrolebinding nodes --clusterrole=nodes --serviceaccount=default:dev")
        .run()
        .ok();
    eventually(true, || run("survey -n default").ok().contains("2 lack pool=z"));
    mentions(
        &run("survey -n default").ok(),
        &["Not seen, for lack of permission: other namespaces' pods, runtimeclasses"],
    );
    let rows =
        serde_json::from_slice::<Value>(&run("plan -n default -p policy.json -o json").stdout)
            .unwrap()["workloads"]
            .take();
    let web = rows.as_array().unwrap().iter().find(|row| row["name"] == "web").unwrap();
    assert_eq!(web["verdict"], "fits");
    mentions(&web["unchecked"].to_string(), &["to list priorityclasses", "only one namespace"]);
    mentions(
        &run("plan -n default --lose pool=a").text(),
        &["Deployment default/web", "other namespaces"],
    );
    mentions(
        &run("why deployment/stuck").ok(),
        &["2 lack pool=z", "the cluster's pods, for lack of the permission"],
    );
}

fn policy_reports(cluster: &Cluster) {
    let operator =
        Operator::install(cluster, "--set policyReports.enabled=true --set policyReports.max=2");
    let tolerate = |rest: &str| {
        policy(
            "tolerate",
            &format!("{{mutators: [{{plugin: tolerations, config: {{taints: [x]}}}}], {rest}}}"),
        )
    };
    let said = || {
        let say = |report: &Value| {
            format!("{} {}", report["scope"]["name"], report["results"][0]["result"])
                .replace('"', "")
        };
        let mut all: Vec<_> = cluster.items(REPORTS).iter().map(say).collect();
        all.sort();
        all
    };
    operator.enforce(tolerate("match: {names: [web]}"));
    eventually(["web warn"], said);
    let (report, web) = (cluster.items(REPORTS).remove(0), cluster.get("deployments/web"));
    assert_eq!(report["metadata"]["ownerReferences"][0]["uid"], web["metadata"]["uid"]);
    assert_eq!(
        json!([report["summary"]["warn"], report["results"][0]["policy"]]),
        json!([1, "tolerate"])
    );
    mentions(report["results"][0]["message"].as_str().unwrap(), &["tolerations: + x"]);

    // Of three workloads the one that passes gives way, and a report whose results stay the same is not written again.
    operator.enforce(tolerate("match: {kinds: [Deployment]}"));
    eventually(["stuck warn", "web warn"], said);
    cluster.apply([sized("Deployment", "api", 1, "")]);
    eventually(3, || operator.status("tolerate")["matched"].take());
    cluster.kubectl("delete deployment stuck").run().ok();
    eventually(["api pass", "web warn"], said);
    let path = format!("{REPORTS}/{}", report["metadata"]["name"].as_str().unwrap());
    assert_eq!(
        cluster.get(&path)["metadata"]["resourceVersion"],
        report["metadata"]["resourceVersion"]
    );
    cluster.apply([sized("Deployment", "other", 1, "")]);
    cluster.kubectl("rollout restart deployment web").run().ok();
    eventually(["api pass", "other pass"], said);

    cluster.kubectl("delete schedulingpolicy tolerate").run().ok();
    eventually(0, || said().len());
}

#[test]
fn one_namespaces_rights_go_as_far_as_they_can_and_the_operator_keeps_policy_reports() {
    let cluster = Cluster::start();
    cluster.create(&report_definition());
    [in_zone("a1", 8, "a"), in_zone("b1", 8, "b")].iter().for_each(|node| cluster.add_node(node));
    let stuck = sized("Deployment", "stuck", 1, "template: {spec: {nodeSelector: {pool: z}}}");
    cluster.apply([
        sized("Deployment", "web", 2, ""),
        stuck,
        budget("web", "web", "minAvailable: 2"),
    ]);
    cluster.until(1, || cluster.rolling());
    eventually(true, || {
        cluster
            .of_app("pods", "stuck")
            .iter()
            .any(|pod| pod["status"]["conditions"][0]["status"] == "False")
    });
    with_one_namespaces_rights(&cluster);
    policy_reports(&cluster);
}
