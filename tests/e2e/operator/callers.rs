//! Who the webhook believes, and what `podloom status` says of an operator that is gone.

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::server::review;
use crate::support::*;

const NARROW: &str = "mutatingwebhookconfigurations/podloom-policies";

fn url_of(cluster: &Cluster, configuration: &str) -> String {
    let url = cluster.get(configuration)["webhooks"][0]["clientConfig"]["url"].take();
    url.as_str().unwrap_or("").to_owned()
}

fn post(url: &str, object: &Value) -> (u16, String) {
    http::send("POST", url, &[], review(object).to_string())
}

#[test]
fn only_the_path_in_the_registration_is_believed() {
    let cluster = Cluster::start();
    cluster.kubectl("create namespace podloom").run().ok();
    // A replica of 0.1.0, which knows only the bare route.
    let mut older = workload("Pod", "older", "{}");
    older["metadata"]["labels"] =
        json!({"app.kubernetes.io/name": "podloom", "app.kubernetes.io/version": "0.1.0"});
    let pods = "/api/v1/namespaces/podloom/pods";
    eventually(201, || cluster.request("POST", pods, &older).0);
    cluster.patch(&format!("{pods}/older/status"), "{status: {phase: Running}}");
    let mut operator = Operator::install(&cluster, "");
    operator.enforce(policy("p", "mutators: [{plugin: node-selector, config: {labels: {a: b}}}]"));
    let mut gate = policy(
        "gate",
        "mutators: [{plugin: node-gate, config: {taint: 'wait:NoSchedule', autoTaintNewNodes: true, prerequisites: {daemonSets: [x/y]}}}]",
    );
    gate["kind"] = "NodePolicy".into();
    operator.enforce(gate);
    let bare = url_of(&cluster, "mutatingwebhookconfigurations/podloom");
    let pod = workload("Pod", "web", "{}");
    let is_edited =
        || cluster.write("POST", "pods?dryRun=All", &pod)["spec"]["nodeSelector"]["a"] == "b";
    assert_eq!((url_of(&cluster, NARROW), is_edited()), (bare.clone(), true));

    operator.add_replica();
    cluster.kubectl("delete pod older -n podloom --force").run().ok();
    for _ in &operator.replicas {
        eventually(403, || {
            assert!(is_edited());
            post(&bare, &pod).0
        });
    }
    let secret = url_of(&cluster, NARROW);
    mentions(&post(&secret, &pod).1, &["JSONPatch"]);

    let mut foreign = workload("StatefulSet", "posed", "{}");
    foreign["metadata"]["ownerReferences"] =
        yaml("[{apiVersion: example.com/v1, kind: Database, name: d, uid: u, controller: true}]");
    let joining = node("joining", "{}", "[]");
    for url in [bare.clone(), format!("{bare}/"), format!("{bare}/{:032}", 0), format!("{secret}0")]
    {
        eventually([403; 2], || [&pod, &foreign].map(|object| post(&url, object).0));
        assert!(!post(&url, &joining).1.contains("patch"));
    }
    assert!(!cluster.get(NARROW).to_string().contains("posed"));
    mentions(&cluster.write("POST", "nodes?dryRun=All", &joining)["spec"].to_string(), &["wait"]);

    // An outage shows the path to whoever is refused, so the next leader replaces it.
    assert_eq!(
        cluster.podloom("status -o json").run().json()["operator"],
        json!({"state": "Running"})
    );
    operator.replicas.clear();
    cluster.kubectl("create -f -").feed(pod.to_string()).fails(1, &[&secret]);
    eventually("Down", || {
        cluster.podloom("status -o json").run().json()["operator"]["state"].take()
    });
    assert!(cluster.podloom("status").run().ok().starts_with("The operator is down"));
    let watched = cluster.podloom("status p --watch --timeout 1s").run();
    assert_eq!((watched.code, watched.text().contains("The operator is down")), (1, true));
    operator.add_replica();
    mentions(&cluster.podloom("status p --watch").run().ok(), &["Complete"]);
    eventually(403, || {
        assert!(is_edited());
        post(&secret, &pod).0
    });
}
