//! The image and the chart on a real kubelet.
//!
//! The stages share one cluster, since starting it is slow. Until podloom is uninstalled, each leaves it
//! running, with no policy and no workload.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use crate::support::image::VERSION;
use crate::support::operator::witness;
use crate::support::real_node::{NODE_ADDRESS, RealNode, app, condition};
use crate::support::*;

type Stage = (&'static str, fn(&RealNode));

const STAGES: &[Stage] = &[
    ("install", install),
    ("pace, halt and undo", pace_halt_and_undo),
    ("put back a workload whose container is killed late", put_back_after_a_late_kill),
    ("follow the manual's incident", follow_the_incident),
    ("see that a forged mirror pod never runs", forge_a_mirror_pod),
    ("drop a plugin in", drop_a_plugin_in),
    ("pull by name over TLS", pull_by_name_over_tls),
    ("upgrade under load", upgrade_under_load),
    ("come back from an outage", come_back_from_an_outage),
    ("move to the host's network", move_to_the_host_network),
    ("uninstall", uninstall),
    ("install a release from a registry", super::dist::install_from_a_registry),
];

const SELECT_POOL: &str = "{plugin: node-selector, config: {labels: {pool: general}}}";
const REGISTRATIONS: &str = "mutatingwebhookconfigurations,validatingwebhookconfigurations";

#[test]
fn podloom_runs_in_pods_from_install_to_uninstall() {
    let Some(node) = RealNode::start() else { return };
    for (name, stage) in STAGES {
        let started = Instant::now();
        eprintln!("stage: {name}");
        stage(&node);
        eprintln!("  took {:.0?}", started.elapsed());
    }
}

/// What the API server would store for a new Deployment.
fn admit(node: &RealNode) -> Output {
    node.kubectl("create --dry-run=server -o json -f -").feed(app("probe").to_string())
}

/// The pod spec of the first Deployment that gets in, once the API server has caught up with podloom's pods.
fn first_admitted(node: &RealNode) -> Value {
    let mut last = None;
    eventually(0, || last.insert(admit(node)).code);
    pod_spec(&last.unwrap().json()).clone()
}

/// Until the API server knows the new pods, it lets any policy pass.
fn await_refusal(node: &RealNode, policy: &str, words: &str) {
    eventually(true, || {
        node.kubectl("create --dry-run=server -f -").feed(policy).stderr.contains(words)
    });
}

fn install(node: &RealNode) {
    node.kubectl("label node node1 pool=general").run().ok();
    node.kubectl("create namespace podloom").run().ok();
    node.kubectl("label namespace podloom pod-security.kubernetes.io/enforce=restricted")
        .run()
        .ok();
    node.kubectl("create configmap plugins -n podloom").run().ok();
    node.deploy_podloom("plugins: {configMap: plugins}");

    let pods = node.podloom_pods();
    assert_eq!(pods.len(), 2);
    assert!(pods.iter().all(|pod| pod["status"]["containerStatuses"][0]["restartCount"] == 0));
    await_refusal(node, &chain("{plugin: nothing}"), "there is no plugin `nothing`");
}

fn pace_halt_and_undo(node: &RealNode) {
    let templates = || ["a", "b"].map(|name| node.get(&format!("deploy {name}"))["spec"].take());
    let settled_pods = || {
        ["a", "b"].map(|name| {
            node.await_rollout(name);
            eventually(1, || node.items(&format!("pods -l app={name}")).len());
            node.items(&format!("pods -l app={name}")).remove(0)
        })
    };
    node.apply([app("a"), app("b")]);
    settled_pods();
    let originals = templates();

    node.enforce(paced(SELECT_POOL, "maxInFlight: 1"));
    eventually(json!([2, "Complete"]), || {
        let policy = node.policy("paced");
        json!([policy["status"]["upToDate"], condition(&policy, "Progressing")["reason"]])
    });
    let [a, b] = settled_pods();
    assert!([&a, &b].iter().all(|pod| pod["spec"]["nodeSelector"] == json!({"pool": "general"})));
    let (ready, made) = (condition(&a, "Ready"), &b["metadata"]["creationTimestamp"]);
    assert!(ready["lastTransitionTime"].as_str().unwrap() <= made.as_str().unwrap(), "{a}\n{b}");

    // Only a kubelet can find out that its runtime has no such handler.
    node.apply([yaml(
        "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: absent}, handler: absent}",
    )]);
    let broken = format!("{SELECT_POOL}, {{plugin: runtime-class, config: {{name: absent}}}}");
    node.enforce(paced(&broken, "maxInFlight: 1"));
    eventually("True", || condition(&node.policy("paced"), "Halted")["status"].clone());
    let halt = condition(&node.policy("paced"), "Halted");
    mentions(halt["message"].as_str().unwrap(), &["Deployment/default/a", "no runtime for"]);
    let name = |pod: &Value| pod["metadata"]["name"].as_str().unwrap().to_owned();
    eventually("Reverted", || node.policy("paced")["status"]["inFlight"][0]["phase"].clone());
    (1..=3).for_each(|round| node.enforce(witness("SchedulingPolicy", round)));
    node.delete_policy("witness-of-passes");
    assert_eq!(node.names("pods -l app=b"), [name(&b)]);
    assert_eq!(condition(&node.get(&format!("pod {}", name(&a))), "Ready")["status"], "True");

    node.delete_policy("paced");
    assert_eq!(templates(), originals);
    for pod in settled_pods() {
        assert!(pod["spec"]["nodeSelector"].is_null() && pod["spec"]["runtimeClassName"].is_null());
    }
    node.kubectl("delete deployment a b").run().ok();
}

/// Limits are not enforced on this node, so the container reads its own and does what the kernel would.
fn put_back_after_a_late_kill(node: &RealNode) {
    let names = ["a", "b", "c"];
    node.apply(names.map(|name| {
        let mut deployment = app(name);
        let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
        let script = "[ $LIMIT -gt 20000000 ] && exec /bin/busybox sleep 9999; /bin/busybox sleep 8; exit 137";
        container["command"] = json!(["/bin/busybox", "sh", "-c", script]);
        container["env"] = yaml("[{name: LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory}}}]");
        deployment
    }));
    names.into_iter().for_each(|name| node.await_rollout(name));
    let original = node.get("deploy a")["spec"].take();

    let limit = "{plugin: container-resources, config: {limits: {memory: 16Mi}}}";
    node.enforce(paced(limit, "maxInFlight: 3, soakSeconds: 60"));
    for phase in ["Soaking", "Reverted"] {
        eventually(phase, || node.policy("paced")["status"]["inFlight"][0]["phase"].clone());
    }
    node.await_rollout("a");
    let halt = condition(&node.policy("paced"), "Halted");
    mentions(halt["message"].as_str().unwrap(), &["Deployment/default/a", "a container ended"]);
    assert_eq!(node.get("deploy a")["spec"], original);
    assert_eq!(
        ["b", "c"].map(|name| node.get(&format!("deploy {name}"))["metadata"]["generation"].take()),
        [1, 1]
    );
    node.delete_policy("paced");
    node.kubectl("delete deployment a b c").run().ok();
}

fn follow_the_incident(node: &RealNode) {
    node.apply([app("api"), app("web")]);
    ["api", "web"].into_iter().for_each(|name| node.await_rollout(name));
    crate::manual::tutorial::follow_on_call(&|program| node.command(program, ""));
    for pod in
        node.items("pods").iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
    {
        assert_eq!(
            [&pod["spec"]["runtimeClassName"], &pod["status"]["phase"]],
            ["standard", "Running"]
        );
    }
    node.kubectl("delete deployment api web").run().ok();
    node.delete_policy("runtime");
}

/// podloom leaves every mirror pod alone, which is safe only because of what the kubelet does here.
fn forge_a_mirror_pod(node: &RealNode) {
    let mut pod = workload("Pod", "forged", &pod_spec(&app("forged")).to_string());
    pod["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "a"});
    pod["spec"]["nodeName"] = "node1".into();
    node.apply([pod]);
    eventually(true, || {
        let found = node.get("pod forged");
        assert!(found["status"]["startTime"].is_null(), "{found}");
        found.is_null()
    });
}

fn drop_a_plugin_in(node: &RealNode) {
    let policy = chain("{plugin: dropped, config: {name: custom}}");
    await_refusal(node, &policy, "there is no plugin `dropped`");
    let containers = || -> Vec<Value> {
        let id = |pod: &Value| pod["status"]["containerStatuses"][0]["containerID"].clone();
        node.podloom_pods().iter().map(id).collect()
    };
    let before = containers();

    let file = format!("dropped.wasm={}", repository("host/bundled/scheduler.wasm"));
    let line = format!("create configmap plugins -n podloom --from-file={file}");
    let filled = node.kubectl(&format!("{line} --dry-run=client -o json")).run().ok();
    node.kubectl("replace -f -").feed(filled).ok();
    eventually(0, || node.kubectl("create -f -").feed(&policy).code);
    // The kubelet updates each replica's folder in its own time.
    node.await_replicas("test", true);
    eventually(true, || admit(node).text().contains(r#""schedulerName": "custom""#));
    assert_eq!(containers(), before);
    node.delete_policy("test");
}

/// No public authority signs for a test, so the test's own takes the place of the image's roots.
fn pull_by_name_over_tls(node: &RealNode) {
    let (scratch, host) = (&node.scratch, "registry.test");
    let certified = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
    let tls = json!({
        "certificate": scratch.write("registry.crt", certified.cert.pem()),
        "key": scratch.write("registry.key", certified.signing_key.serialize_pem()),
    });
    let config = json!({
        "version": "0.1", "storage": {"inmemory": {}},
        "http": {"addr": format!("{NODE_ADDRESS}:5000"), "tls": tls},
    });
    scratch.write("registry.json", config.to_string());
    let dns = format!(
        "--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/test/ \
         --host-record={host},{NODE_ADDRESS}"
    );
    let _servers = [
        node.command(tool("registry", "docker-registry"), "serve registry.json"),
        node.command(tool("node", "dnsmasq"), &dns),
    ]
    .map(|mut server| Process::start(&mut server, &scratch.root().join("servers.log")));
    eventually("up", || {
        let log = scratch.read("servers.log");
        let is_up = log.contains("listening on") && log.contains("dnsmasq: started");
        if is_up { "up".to_owned() } else { log }
    });

    node.kubectl("create configmap roots --from-file=ca-certificates.crt=registry.crt").run().ok();
    let pull = |name: &str, mounts: &str| {
        let spec = format!(
            "{{restartPolicy: Never, dnsPolicy: None, dnsConfig: {{nameservers: ['{NODE_ADDRESS}']}}, \
             volumes: [{{name: roots, configMap: {{name: roots}}}}], \
             containers: [{{name: pull, image: 'podloom:{VERSION}', volumeMounts: [{mounts}], \
             args: [plugin, pull, 'oci://{host}:5000/absent:1']}}]}}"
        );
        node.apply([workload("Pod", name, &spec)]);
        eventually("Failed", || node.get(&format!("pod {name}"))["status"]["phase"].clone());
        node.kubectl(&format!("logs {name}")).run().ok()
    };
    mentions(&pull("public-roots", ""), &["UnknownIssuer", "--registry-ca"]);
    // These are the registry's own words.
    let mount = "{name: roots, mountPath: /etc/ssl/certs}";
    mentions(&pull("own-roots", mount), &["manifest unknown"]);
    node.kubectl("delete pod public-roots own-roots").run().ok();
}

/// The new pods also take port 443 and the image's own user, under the restricted Pod Security level.
fn upgrade_under_load(node: &RealNode) {
    const BATCH: usize = 50;
    // Several, so that the API server is using kept-alive connections when an old pod ends.
    const SENDERS: usize = 5;
    node.enforce(yaml(&chain(SELECT_POOL)));
    let batch = list((0..BATCH).map(|index| app(&format!("load-{index}"))));
    let send = || {
        let edit = "-o jsonpath={.spec.template.spec.nodeSelector.pool}";
        node.kubectl(&format!("create --dry-run=server --validate=false {edit} -f -")).feed(&batch)
    };
    let all_edited = "general".repeat(BATCH);
    eventually(all_edited.as_str(), || send().text());

    let (old, running) = (node.names("pods -n podloom"), AtomicBool::new(true));
    let batches: Vec<Output> = std::thread::scope(|scope| {
        let load = || std::iter::from_fn(|| running.load(SeqCst).then(send)).collect::<Vec<_>>();
        let senders = [(); SENDERS].map(|()| scope.spawn(load));
        let stop = Running(&running);
        node.deploy_podloom(
            "{webhook: {port: 443}, podSecurityContext: {runAsUser: null, runAsGroup: null}}",
        );
        drop(stop);
        senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    });
    eprintln!("  {} requests", batches.len() * BATCH);
    assert!(batches.len() > SENDERS, "the load did not last through the upgrade");
    for batch in batches {
        assert_eq!(batch.ok(), all_edited);
    }
    assert!(node.names("pods -n podloom").iter().all(|name| !old.contains(name)));
    for pod in node.podloom_pods() {
        assert_eq!(pod["spec"]["containers"][0]["ports"][0]["containerPort"], 443);
        assert_eq!(pod["spec"]["securityContext"]["runAsUser"], Value::Null);
    }
    node.delete_policy("test");
}

fn come_back_from_an_outage(node: &RealNode) {
    let running = |count: usize| {
        node.await_rollout("web");
        eventually(count, || {
            node.items("pods -l app=web --field-selector status.phase=Running").len()
        });
    };
    let heal = |count: usize| {
        node.kubectl("delete pods -l app=web").run().ok();
        running(count);
    };
    node.apply([app("web")]);
    running(1);
    // The leader may not have caught up with the deletion of the last policy yet.
    eventually(json!([]), || {
        let registration = node.get("mutatingwebhookconfiguration podloom-policies");
        let coverage = registration["metadata"]["annotations"]["podloom.dev/coverage"].as_str();
        yaml(coverage.unwrap())["scopes"].clone()
    });
    node.without_podloom(|| {
        heal(1);
        admit(node).ok();
    });

    let mut policy = yaml(&chain(SELECT_POOL));
    policy["spec"]["match"] = json!({"namespaces": ["default"]});
    node.enforce(policy);
    node.kubectl("create namespace other").run().ok();
    node.kubectl("rollout restart deployment/web").run().ok();
    node.without_podloom(|| {
        node.kubectl("scale deployment/web --replicas=2").run().ok();
        running(2);
        heal(2);
        for pod in node.items("pods -l app=web") {
            assert_eq!(pod["spec"]["nodeSelector"]["pool"], "general");
        }
        node.kubectl("create -n other --dry-run=server -f -").feed(app("probe").to_string()).ok();
        admit(node).fails(1, &["failed calling webhook"]);
        let bare = workload("Pod", "bare", "{}").to_string();
        node.kubectl("create -f -").feed(bare).fails(1, &["failed calling webhook"]);
    });
    assert_eq!(first_admitted(node)["nodeSelector"]["pool"], "general");
    node.kubectl("delete deployment web").run().ok();
    node.delete_policy("test");
}

fn move_to_the_host_network(node: &RealNode) {
    node.kubectl("label namespace podloom pod-security.kubernetes.io/enforce-").run().ok();
    node.deploy_podloom(
        "{hostNetwork: true, replicas: 1, webhook: {port: 9443}, metrics: {port: 9080}}",
    );
    // The new pod wants the ports that the old one holds, and there is no other node.
    node.deploy_podloom("podAnnotations: {round: second}");
    let pod = node.podloom_pods().remove(0);
    assert_eq!(pod["metadata"]["annotations"]["round"], "second");
    assert_eq!(pod["status"]["podIP"], NODE_ADDRESS);

    node.enforce(yaml(&chain(SELECT_POOL)));
    assert_eq!(first_admitted(node)["nodeSelector"]["pool"], "general");
    node.delete_policy("test");
}

fn uninstall(node: &RealNode) {
    // With a policy in force, podloom is registered for the most.
    node.enforce(yaml(&chain(SELECT_POOL)));
    assert!(!node.names(REGISTRATIONS).is_empty());
    node.helm("uninstall podloom -n podloom").run().ok();
    eventually(0, || node.podloom_pods().len());
    eventually([""; 0], || node.names(REGISTRATIONS));
    assert_eq!(first_admitted(node)["nodeSelector"], Value::Null);
}
