//! The chart as Helm renders it, and the registration that podloom makes without it.

use std::process::Command;

use crate::support::cluster::Cluster;
use crate::support::*;

const HELMS: [&str; 2] = ["helm3", "helm4"];

pub fn render(group: &str, values: &str) -> Output {
    Command::new(tool(group, "helm"))
        .args(["template", "x", &repository("deploy/chart"), "-n", "ops", "-f", "-"])
        .feed(values)
}

fn deployment(group: &str, values: &str) -> Value {
    of_kind(&render(group, values).ok(), "Deployment")
}

fn of_kind(rendered: &str, kind: &str) -> Value {
    documents(rendered).into_iter().find(|object| object["kind"] == kind).unwrap_or_default()
}

#[test]
fn placement_is_absent_until_set_and_unknown_values_are_errors() {
    for helm in HELMS {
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
        let failure_policy = |rendered| {
            of_kind(rendered, "MutatingWebhookConfiguration")["metadata"]["annotations"]["podloom.dev/failure-policy"].take()
        };
        assert_eq!([failure_policy(&plain), failure_policy(&set)], ["Fail", "Ignore"]);
        assert_eq!(
            webhook["namespaceSelector"]["matchExpressions"][0]["values"],
            json!(["dns", "kube-node-lease", "kube-system", "ops"])
        );
        render(helm, "webhook: {failurePolcy: Ignore}").fails(1, &["failurePolcy"]);
    }
}

#[test]
fn ports_reach_the_arguments_and_a_low_one_needs_no_root() {
    for helm in HELMS {
        let moved = deployment(helm, "{webhook: {port: 10250}, metrics: {port: 9090}}");
        let container = &pod_spec(&moved)["containers"][0];
        mentions(
            &container["args"].to_string(),
            &["--listen=0.0.0.0:10250", "--metrics-listen=0.0.0.0:9090"],
        );
        assert_eq!(
            container["ports"],
            yaml("[{name: webhook, containerPort: 10250}, {name: metrics, containerPort: 9090}]")
        );
        assert_eq!(pod_spec(&moved)["securityContext"]["sysctls"], Value::Null);

        mentions(
            &pod_spec(&deployment(helm, "ipv6: true"))["containers"][0]["args"].to_string(),
            &["--listen=[::]:8443", "--metrics-listen=[::]:8080"],
        );

        let own = "{name: net.ipv4.tcp_syncookies, value: '1'}";
        let low = format!("{{webhook: {{port: 443}}, podSecurityContext: {{sysctls: [{own}]}}}}");
        assert_eq!(
            pod_spec(&deployment(helm, &low))["securityContext"]["sysctls"],
            yaml(&format!("[{own}, {{name: net.ipv4.ip_unprivileged_port_start, value: '443'}}]"))
        );
        render(helm, "webhook: {port: 8080}").fails(1, &["must differ"]);
        render(helm, "webhook: {port: 70000}").fails(1, &["port"]);
        render(helm, "metrics: {prot: 1}").fails(1, &["prot"]);
    }
}

#[test]
fn on_the_host_network_an_old_pod_makes_way_and_unusable_ports_are_errors() {
    for helm in HELMS {
        let hosted = deployment(helm, "hostNetwork: true");
        assert_eq!(pod_spec(&hosted)["hostNetwork"], true);
        assert_eq!(pod_spec(&hosted)["dnsPolicy"], "ClusterFirstWithHostNet");
        assert_eq!(
            hosted["spec"]["strategy"]["rollingUpdate"],
            yaml("{maxUnavailable: 1, maxSurge: 0}")
        );
        let own_dns = deployment(helm, "{hostNetwork: true, dnsPolicy: Default}");
        assert_eq!(pod_spec(&own_dns)["dnsPolicy"], "Default");

        render(helm, "{hostNetwork: true, webhook: {port: 10250}}").fails(1, &["the kubelet's"]);
        let low = "hostNetwork: true, webhook: {port: 443}";
        render(helm, &format!("{{{low}}}")).fails(1, &["only root", "NET_BIND_SERVICE"]);
        let root = "podSecurityContext: {runAsUser: 0, runAsNonRoot: false}";
        let as_root = deployment(helm, &format!("{{{low}, {root}}}"));
        assert_eq!(pod_spec(&as_root)["securityContext"]["sysctls"], Value::Null);
    }
}

#[test]
fn the_fixed_user_can_be_removed_while_the_hardening_stays() {
    for helm in HELMS {
        for removal in ["{runAsUser: null, runAsGroup: null}", "null"] {
            let unfixed = deployment(helm, &format!("podSecurityContext: {removal}"));
            assert_eq!(
                pod_spec(&unfixed)["securityContext"],
                yaml("{runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}"),
                "{helm} {removal}"
            );
        }
        let values = "securityContext: {readOnlyRootFilesystem: false, runAsUser: 1000680000}";
        assert_eq!(
            pod_spec(&deployment(helm, values))["containers"][0]["securityContext"],
            yaml(
                "{allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, \
                  readOnlyRootFilesystem: false, runAsUser: 1000680000}"
            )
        );
    }
}

#[test]
fn webhook_annotations_join_cert_managers() {
    let values = "{webhook: {annotations: {admissions.enforcer/disabled: 'true'}}, \
                  tls: {existingSecret: s, certManagerCertificate: c}}";
    for helm in HELMS {
        let rendered = render(helm, values).ok();
        let mut configurations = documents(&rendered);
        configurations
            .retain(|object| object["kind"].as_str().unwrap().ends_with("WebhookConfiguration"));
        let annotated = configurations.iter().map(|object| {
            json!(
                ["admissions.enforcer/disabled", "cert-manager.io/inject-ca-from"]
                    .map(|key| &object["metadata"]["annotations"][key])
            )
        });
        assert_eq!(annotated.collect::<Vec<_>>(), vec![json!(["true", "ops/c"]); 3]);
    }
}

#[test]
fn the_network_policy_admits_both_ports_and_always_allows_dns() {
    let dns = "{ports: [{port: 53, protocol: UDP}, {port: 53}, {port: 5353, protocol: UDP}, {port: 5353}]}";
    for helm in HELMS {
        assert_eq!(of_kind(&render(helm, "{}").ok(), "NetworkPolicy"), Value::Null);

        let open = render(helm, "{networkPolicy: {enabled: true}, webhook: {port: 10250}}").ok();
        let spec = &of_kind(&open, "NetworkPolicy")["spec"];
        assert_eq!(spec["podSelector"], of_kind(&open, "Deployment")["spec"]["selector"]);
        assert_eq!(spec["ingress"], yaml("[{ports: [{port: 10250}]}, {ports: [{port: 8080}]}]"));
        assert_eq!(
            spec["egress"],
            yaml(&format!("[{dns}, {{ports: [{{port: 443}}, {{port: 6443}}, {{port: 8443}}]}}]"))
        );

        let (api, scraper) = ("[{ipBlock: {cidr: 10.0.0.0/28}}]", "[{namespaceSelector: {}}]");
        let values = format!(
            "networkPolicy: {{enabled: true, webhookFrom: {api}, metricsFrom: {scraper}, egress: [{{to: {api}}}]}}"
        );
        let spec = &of_kind(&render(helm, &values).ok(), "NetworkPolicy")["spec"];
        assert_eq!(spec["ingress"][0]["from"], yaml(api));
        assert_eq!(spec["ingress"][1]["from"], yaml(scraper));
        assert_eq!(spec["egress"], yaml(&format!("[{dns}, {{to: {api}}}]")));
        render(helm, "networkPolicy: {enable: true}").fails(1, &["enable"]);
    }
}

/// `--reuse-values` puts the values of the installed chart in place of the new chart's defaults.
#[test]
fn an_upgrade_that_reuses_the_values_of_0_1_0_renders_as_a_new_install_does() {
    let cluster = Cluster::start();
    let (old, new) = (cluster.scratch.path("old"), repository("deploy/chart"));
    cluster.scratch.write("old/Chart.yaml", "{apiVersion: v2, name: podloom, version: 0.1.0}");
    let values = std::fs::read(repository("tests/fixtures/chart-values-0.1.0.yaml")).unwrap();
    cluster.scratch.write("old/values.yaml", values);
    cluster.helm(&format!("install x {old} -n ops --create-namespace")).run().ok();

    for helm in HELMS {
        let upgrade = |flags: &str| {
            let line =
                format!("upgrade x {new} -n ops --reuse-values --dry-run=server -o json {flags}");
            let mut command = Command::new(tool(helm, "helm"));
            command.args(line.split_whitespace()).env("KUBECONFIG", &cluster.kubeconfig);
            command.env("KUBECACHEDIR", cluster.scratch.path("kubectl")).run().json()
        };
        let objects = |release: &Value| documents(release["manifest"].as_str().unwrap());
        let plain = upgrade("");
        assert_eq!(objects(&plain), documents(&render(helm, "{}").ok()));
        mentions(plain["info"]["notes"].as_str().unwrap(), &["podloom plan", "docs/outages.md"]);

        let set = upgrade(
            "--set networkPolicy.enabled=true,hostNetwork=true,replicas=1 \
             --set podSecurityContext.runAsUser=null,podSecurityContext.runAsGroup=null",
        );
        let values = "{networkPolicy: {enabled: true}, hostNetwork: true, replicas: 1, \
                      podSecurityContext: {runAsUser: null, runAsGroup: null}}";
        assert_eq!(objects(&set), documents(&render(helm, values).ok()));
        mentions(
            set["info"]["notes"].as_str().unwrap(),
            &["one replica", "ignore the NetworkPolicy"],
        );
        cluster.kubectl("create --dry-run=server -f -").feed(list(objects(&set))).ok();
    }
}

#[test]
fn with_cert_manager_podloom_may_touch_no_secret_or_validating_webhook() {
    let rendered = render("helm4", "tls: {existingSecret: s, certManagerCertificate: c}").ok();
    mentions(&rendered, &["--tls-cert=", "cert-manager.io/inject-ca-from: \"ops/c\""]);
    let rules = [of_kind(&rendered, "Role"), of_kind(&rendered, "ClusterRole")]
        .map(|object| object["rules"].to_string())
        .concat();
    assert!(!rules.contains("secrets") && !rules.contains("validatingwebhook"), "{rules}");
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
    let process = Process::start(&mut serve, &cluster.scratch.root().join("log"));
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
            configuration["webhooks"].as_array_mut().unwrap().iter_mut().for_each(|webhook| {
                (webhook["clientConfig"], webhook["objectSelector"]) = Default::default()
            });
            configuration["webhooks"].take()
        });
        assert_eq!(self_made, charted);
    }
    cluster
        .kubectl("create -f -")
        .feed(chain("{plugin: nothing}"))
        .fails(1, &["there is no plugin `nothing`"]);

    cluster.apply([yaml(&chain(THREE_EDITS))]);
    let narrow = || cluster.get("mutatingwebhookconfigurations/podloom-policies");
    eventually(json!(["pods.podloom.dev", "Fail"]), || {
        json!(
            ["name", "failurePolicy"]
                .map(|key| narrow().pointer(&format!("/webhooks/2/{key}")).cloned())
        )
    });
    drop(process);
    cluster.kubectl("delete mutatingwebhookconfiguration podloom").run().ok();
    eventually(Value::Null, narrow);
}

#[test]
fn values_switch_monitoring_on_and_eviction_off() {
    for helm in HELMS {
        let plain = render(helm, "{}").ok();
        assert!(
            !["monitoring.coreos.com", "podloom-dashboard"].iter().any(|word| plain.contains(word))
        );
        mentions(&plain, &["pods/eviction"]);
        assert!(!render(helm, "eviction: {enabled: false}").ok().contains("pods/eviction"));
        let parts = [
            ("serviceMonitor", "ServiceMonitor"),
            ("alerts", "PrometheusRule"),
            ("dashboard", "ConfigMap"),
        ];
        let [monitor, rules, dashboard] = parts.map(|(part, kind)| {
            let rendered = render(
                helm,
                &format!("monitoring: {{{part}: {{enabled: true, labels: {{release: '1'}}}}}}"),
            )
            .ok();
            assert_eq!(documents(&rendered).len(), documents(&plain).len() + 1);
            assert_eq!(of_kind(&rendered, kind)["metadata"]["labels"]["release"], "1");
            of_kind(&rendered, kind)
        });
        let service = of_kind(&plain, "Service");
        assert_eq!(monitor["spec"]["selector"]["matchLabels"], service["spec"]["selector"]);
        assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][1]["name"]);
        mentions(&rules.to_string(), &["> 900", "{{ $labels.policy }}"]);
        let panels: Value =
            serde_json::from_str(dashboard["data"]["podloom.json"].as_str().unwrap()).unwrap();
        assert_eq!(panels["uid"], "podloom");
    }
}
