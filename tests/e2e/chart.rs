//! The chart as Helm renders it, and the registration that podloom makes without it.

use std::process::Command;

use crate::support::cluster::Cluster;
use crate::support::*;

fn render(group: &str, values: &str) -> Output {
    Command::new(tool(group, "helm"))
        .args(["template", "x", &repository("deploy/chart"), "-n", "ops", "-f", "-"])
        .feed(values)
}

fn of_kind(rendered: &str, kind: &str) -> Value {
    documents(rendered).into_iter().find(|object| object["kind"] == kind).unwrap_or_default()
}

#[test]
fn placement_is_absent_until_set_and_unknown_values_are_errors() {
    for helm in ["helm3", "helm4"] {
        let plain = render(helm, "{}").ok();
        let keys = ["nodeSelector", "tolerations", "affinity", "priorityClassName"];
        assert!(keys.iter().all(|key| pod_spec(&of_kind(&plain, "Deployment")).get(key).is_none()));
        assert!(!plain.contains("caBundle:") && of_kind(&plain, "Secret").is_null());

        let values = "{nodeSelector: {a: 'yes'}, tolerations: [{key: a}], gateTaints: ['g=1:NoSchedule'], affinity: {nodeAffinity: {}}, \
                      priorityClassName: high, webhook: {failurePolicy: Ignore}, excludedNamespaces: [dns]}";
        let set = render(helm, values).ok();
        let expected = "[{a: 'yes'}, [{key: a}, {key: g, operator: Exists, effect: NoSchedule}], {nodeAffinity: {}}, high]";
        assert_eq!(
            json!(keys.map(|key| pod_spec(&of_kind(&set, "Deployment"))[key].clone())),
            yaml(expected)
        );
        let webhook = &of_kind(&set, "MutatingWebhookConfiguration")["webhooks"][0];
        assert_eq!(webhook["failurePolicy"], "Ignore");
        assert_eq!(
            webhook["namespaceSelector"]["matchExpressions"][0]["values"],
            json!(["dns", "kube-node-lease", "kube-system", "ops"])
        );
        render(helm, "webhook: {failurePolcy: Ignore}").fails(1, &["failurePolcy"]);
    }
}

#[test]
fn with_cert_manager_podloom_may_touch_no_secret_or_registration() {
    let rendered = render("helm4", "tls: {existingSecret: s, certManagerCertificate: c}").ok();
    mentions(&rendered, &["--tls-cert=", "cert-manager.io/inject-ca-from: \"ops/c\""]);
    let rules = [of_kind(&rendered, "Role"), of_kind(&rendered, "ClusterRole")]
        .map(|object| object["rules"].to_string())
        .concat();
    assert!(!rules.contains("secrets") && !rules.contains("webhookconfigurations"), "{rules}");
}

#[test]
fn the_charts_crds_are_those_of_the_rust_types() {
    let committed = std::fs::read_to_string(repository("deploy/chart/crds/podloom.yaml")).unwrap();
    assert!(
        podloom(["crd"]).run().ok() == committed,
        "run `podloom crd > deploy/chart/crds/podloom.yaml`"
    );
}

#[test]
fn without_the_chart_podloom_registers_what_the_chart_would() {
    let cluster = Cluster::start();
    cluster.kubectl("create namespace ops").run().ok();
    cluster.kubectl("create -f -").feed(podloom(["crd"]).run().ok()).ok();
    let address = format!("127.0.0.1:{}", free_port());
    let mut serve = cluster
        .podloom(&format!("serve -n ops --listen {address} --webhook-url https://{address}"));
    let _process = Process::start(&mut serve, &cluster.scratch.root().join("log"));
    eventually(200, || http::get(&format!("https://{address}/readyz")).0);

    let rendered = render("helm4", "{}").ok();
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let (plural, mut charted) = (kind.to_lowercase() + "s", of_kind(&rendered, kind));
        charted["metadata"]["name"] = "charted".into();
        let both = [
            cluster.write("POST", &format!("{plural}?dryRun=All"), &charted),
            cluster.get(&format!("{plural}/podloom")),
        ];
        let [charted, self_made] = both.map(|mut configuration| {
            configuration["webhooks"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .for_each(|webhook| webhook["clientConfig"] = Value::Null);
            configuration["webhooks"].take()
        });
        assert_eq!(self_made, charted);
    }
    cluster
        .kubectl("create -f -")
        .feed(chain("{plugin: nothing}"))
        .fails(1, &["there is no plugin `nothing`"]);
}
