//! A new image under a chart or CRDs that are older than it.

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

#[test]
fn an_operator_waits_for_its_chart_and_its_crds_and_says_so() {
    let cluster = Cluster::start();
    let released = repository("tests/released/f03f0f4/chart");
    let mut operator = Operator::without_replicas(&cluster, PODLOOM, &released, "");
    operator.expect_refusals();
    operator.add_unready_replica();
    cluster.apply([policy("first", "mutators: [{plugin: scheduler, config: {name: other}}]")]);
    let lease = || cluster.get("/apis/coordination.k8s.io/v1/namespaces/podloom/leases/podloom");
    let waits_for = |words: &[&str]| {
        eventually(true, || operator.replicas[0].get("/readyz").1.contains(words[0]));
        let (status, why) = operator.replicas[0].get("/readyz");
        assert_eq!(status, 503);
        mentions(&why, words);
        eventually(true, || operator.log().contains(words[0]));
        let webhooks = cluster.get("mutatingwebhookconfigurations/podloom")["webhooks"].take();
        let written =
            [lease(), operator.status("first"), webhooks[0]["clientConfig"]["caBundle"].clone()];
        assert_eq!(json!(written), json!([null, null, null]));
    };
    waits_for(&["the chart is that of podloom 0.1.0", "upgrade the Helm release"]);

    let chart = repository("deploy/chart");
    cluster
        .helm(&format!("upgrade podloom {chart} -n podloom --reset-then-reuse-values"))
        .run()
        .ok();
    waits_for(&[
        "the CRD schedulingpolicies.podloom.dev is older",
        "it lacks spec.",
        "podloom crd",
    ]);

    cluster.kubectl("apply -f -").feed(podloom(["crd"]).run().ok()).ok();
    eventually(200, || operator.replicas[0].get("/readyz").0);
    eventually("True Loaded: ", || operator.condition("first", "Ready"));
    assert!(lease().is_object());
    let pod = cluster.write("POST", "pods?dryRun=All", &workload("Pod", "any", "{}"));
    assert_eq!(pod["spec"]["schedulerName"], "other");
}
