//! podloom's two API clients, on a real control plane that throttles or is reached through a proxy.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::proxy::{Arrival, Certificate, ConnectProxy, Gateway, listen};
use crate::support::*;

/// Two pages for a command, and over twenty for the operator.
const CLASSES: usize = 510;
const CLASS_LIST: &str = "/priorityclasses?";
const PLAN: &str = "plan -p policy.yaml -o json";

struct Fixture<'c> {
    cluster: &'c Cluster,
    /// The API server's own URL.
    server: String,
    /// What `plan` says with nothing in between.
    plan: Value,
}

#[test]
fn both_clients_wait_out_throttling_and_go_through_a_proxy() {
    let cluster = Cluster::start();
    cluster.furnish();
    for index in 0..CLASSES {
        let class = json!({"metadata": {"name": format!("z{index:03}")}, "value": index});
        cluster.write("POST", "priorityclasses", &class);
    }
    cluster.apply([workload("Deployment", "web", "{}")]);
    // Later plans must equal the first, and a plan counts the running pods.
    eventually(["general"], || cluster.nodes_of("web"));
    // Without the last page, this class would be missing and the Deployment stranded.
    let last = format!("{{plugin: priority-class, config: {{name: z{}}}}}", CLASSES - 1);
    cluster.scratch.write("policy.yaml", chain(&last));
    let plan = cluster.podloom(PLAN).run().json();
    mentions(&plan.to_string(), &["web", "\"fits\""]);
    let admin = yaml(&cluster.scratch.read("cluster/kubeconfig"));
    let server = admin["clusters"][0]["cluster"]["server"].as_str().unwrap().to_owned();
    let fixture = &Fixture { cluster: &cluster, server, plan };

    // These mostly wait, so they do it side by side.
    std::thread::scope(|scope| {
        for certificate in [Certificate::Issued, Certificate::SelfSigned] {
            scope.spawn(move || fixture.throttled_plan_is_complete(certificate));
            scope.spawn(move || fixture.only_a_throttled_write_is_repeated(certificate));
        }
        scope.spawn(|| fixture.proxy_carries_everything("http"));
        scope.spawn(|| fixture.proxy_carries_everything("https"));
        scope.spawn(|| fixture.silent_proxy_meets_the_connect_timeout());
    });
    let mut operator = Operator::install(&cluster, "");
    for certificate in [Certificate::Issued, Certificate::SelfSigned] {
        fixture.throttled_operator_becomes_ready(&mut operator, certificate);
    }
}

fn every_second(_: &str, earlier: &[Arrival]) -> Option<u16> {
    (earlier.len() % 2 == 1).then_some(429)
}

fn every_fifth_and_each_new_watch(line: &str, earlier: &[Arrival]) -> Option<u16> {
    let is_new_watch = line.contains("watch=true") && earlier.iter().all(|seen| seen.line != line);
    (earlier.len() % 5 == 4 || is_new_watch).then_some(429)
}

/// For requests that are made one after another.
#[track_caller]
fn each_refusal_is_repeated_after_its_delay(arrivals: &[Arrival]) {
    assert!(arrivals.iter().any(|arrival| arrival.refused), "{arrivals:#?}");
    for pair in arrivals.windows(2).filter(|pair| pair[0].refused) {
        assert_eq!(pair[1].line, pair[0].line);
        assert!(pair[1].at - pair[0].at >= Duration::from_secs(1), "{pair:#?}");
    }
}

#[track_caller]
fn classes_were_listed_once_despite_refusals(gateway: &Gateway) {
    let mut pages = gateway.arrivals(CLASS_LIST);
    each_refusal_is_repeated_after_its_delay(&pages);
    pages.retain(|page| !page.line.contains("watch=true"));
    let is_later = |page: &Arrival| page.line.contains("continue=");
    assert!(pages.iter().any(|page| is_later(page) && page.refused), "{pages:#?}");
    assert_eq!(pages.iter().filter(|page| !is_later(page) && !page.refused).count(), 1);
}

fn cluster_entry(server: &str, authority: &str) -> Value {
    json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(authority)})
}

impl Fixture<'_> {
    /// Runs podloom with this as the kubeconfig's cluster.
    fn run(&self, entry: Value, line: &str, stdin: &str) -> Output {
        let mut config = yaml(&self.cluster.scratch.read("cluster/kubeconfig"));
        config["clusters"][0]["cluster"] = entry;
        let scratch = Scratch::new();
        let path = scratch.write("kubeconfig", config.to_string());
        self.cluster
            .podloom(line)
            .env("KUBECONFIG", path)
            .env("NO_PROXY", "")
            .env("no_proxy", "")
            .feed(stdin)
    }

    fn throttled_plan_is_complete(&self, certificate: Certificate) {
        let gateway = Gateway::start(&self.server, certificate, every_second);
        let entry = cluster_entry(&gateway.url, &gateway.authority);
        assert_eq!(self.run(entry, PLAN, "").json(), self.plan);
        classes_were_listed_once_despite_refusals(&gateway);
    }

    fn only_a_throttled_write_is_repeated(&self, certificate: Certificate) {
        let gateway = Gateway::start(&self.server, certificate, |line, earlier| {
            let is_first = earlier.iter().all(|seen| seen.line != line);
            let status = if line.contains("unlucky") { 503 } else { 429 };
            (line.starts_with("PATCH") && is_first).then_some(status)
        });
        let apply = |name: &str| {
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
            let entry = cluster_entry(&gateway.url, &gateway.authority);
            self.run(entry, "apply -p policy.yaml", &map.to_string())
        };
        let name = format!("{certificate:?}").to_lowercase();
        mentions(&apply(&name).ok(), &["created"]);
        self.cluster.kubectl(&format!("get configmap {name}")).run().ok();
        each_refusal_is_repeated_after_its_delay(&gateway.arrivals("PATCH"));

        apply("unlucky").fails(2, &["not now"]);
        assert_eq!(gateway.arrivals("unlucky?").len(), 1);
    }

    fn throttled_operator_becomes_ready(&self, operator: &mut Operator, certificate: Certificate) {
        let gateway = Gateway::start(&self.server, certificate, every_fifth_and_each_new_watch);
        let mut config = yaml(&self.cluster.scratch.read("operator.kubeconfig"));
        config["clusters"][0]["cluster"] = cluster_entry(&gateway.url, &gateway.authority);
        self.cluster.scratch.write("operator.kubeconfig", config.to_string());
        operator.replicas.clear();
        operator.add_replica();
        let is_open_watch = |seen: &Arrival| seen.line.contains("watch=true") && !seen.refused;
        eventually(true, || gateway.arrivals(CLASS_LIST).iter().any(is_open_watch));
        classes_were_listed_once_despite_refusals(&gateway);
    }

    /// The proxy, and a kubeconfig's cluster whose server hangs up on whoever comes directly. The control
    /// plane's certificate is self-signed, so kube's client takes the first tunnel and the fallback the rest.
    fn behind_proxy(&self, scheme: &str, max_tunnels: usize) -> (ConnectProxy, Value) {
        let upstream = self.server.trim_start_matches("https://").to_owned();
        let proxy = ConnectProxy { upstream, max_tunnels, heads: Default::default() };
        let (tls, authority) = Certificate::Issued.acceptor();
        let address = proxy.start((scheme == "https").then_some(tls));
        let server = format!("https://{}", listen(|stream| async { drop(stream) }));
        let authorities = self.cluster.scratch.read("cluster/tls.crt") + &authority;
        let mut entry = cluster_entry(&server, &authorities);
        entry["proxy-url"] = format!("{scheme}://me:p%40ss@{address}").into();
        (proxy, entry)
    }

    fn proxy_carries_everything(&self, scheme: &str) {
        let (proxy, entry) = self.behind_proxy(scheme, usize::MAX);
        let request = entry["server"].as_str().unwrap().replace("https://", "CONNECT ");
        assert_eq!(self.run(entry, PLAN, "").json(), self.plan);
        let heads = proxy.heads.lock().unwrap();
        assert!(heads.len() >= 2, "{heads:?}");
        let credentials = format!("Basic {}", BASE64_STANDARD.encode("me:p@ss"));
        heads.iter().for_each(|head| mentions(head, &[&request, &credentials]));
    }

    fn silent_proxy_meets_the_connect_timeout(&self) {
        let (_, entry) = self.behind_proxy("http", 1);
        self.run(entry, PLAN, "").fails(2, &["cannot reach the cluster", "(Connect)", "elapsed"]);
    }
}
