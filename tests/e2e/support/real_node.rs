//! A cluster with one real kubelet and containerd, and podloom in its pods.
//!
//! It has a network of its own, so only commands from [`RealNode::command`] reach it.

use super::cluster::{GO_SETTINGS, Turn};
use super::*;

/// busybox, asleep.
pub const IDLE_IMAGE: &str = "local.test/idle:1";

/// Where pods reach the node, and whatever [`RealNode::command`] starts on it.
pub const NODE_ADDRESS: &str = "10.244.0.1";

pub struct RealNode {
    pub scratch: Scratch,
    _turn: Turn,
}

/// A Deployment of one pod that really runs. An init container keeps each pod unready for two seconds.
pub fn app(name: &str) -> Value {
    let spec = format!(
        "{{terminationGracePeriodSeconds: 0, containers: [{{name: app, image: '{IDLE_IMAGE}'}}], \
         initContainers: [{{name: wait, image: '{IDLE_IMAGE}', command: [/bin/busybox, sleep, '2']}}]}}"
    );
    workload("Deployment", name, &spec)
}

/// An object's condition of this type, or null.
pub fn condition(object: &Value, kind: &str) -> Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
}

impl RealNode {
    /// Starts a node that holds the image of the binary under test. None without root.
    pub fn start() -> Option<Self> {
        if !rustix::process::geteuid().is_root() {
            let notice = "the tests on a real kubelet DID NOT RUN: they need root";
            assert!(std::env::var_os("REQUIRE_REAL_NODE").is_none(), "{notice}");
            // The test harness would hide what `eprintln!` says.
            let _ = writeln!(std::io::stderr(), "warning: {notice}");
            return None;
        }
        let archive = image::archive();
        let turn = Turn::take();
        let node = Self { scratch: Scratch::new(), _turn: turn };
        node.script("up").arg(archive).env("OWNER_PID", std::process::id().to_string()).run().ok();
        Some(node)
    }

    fn script(&self, verb: &str) -> Command {
        let mut command = Command::new(repository("tests/real-node"));
        command.args([verb, &self.scratch.path("node")]).envs(GO_SETTINGS);
        command
    }

    /// A program that runs in the node's network.
    pub fn command(&self, program: impl AsRef<OsStr>, line: &str) -> Command {
        let mut command = self.script("run");
        command.arg(program).args(line.split_whitespace()).current_dir(self.scratch.root());
        command.env("KUBECACHEDIR", self.scratch.path("kubectl"));
        command.env("HELM_CACHE_HOME", self.scratch.path("helm"));
        command
    }

    pub fn kubectl(&self, line: &str) -> Command {
        self.command(tool("cluster", "kubectl"), line)
    }

    pub fn helm(&self, line: &str) -> Command {
        self.command(tool("helm4", "helm"), line)
    }

    #[track_caller]
    pub fn apply(&self, objects: impl IntoIterator<Item = Value>) {
        self.kubectl("apply -f -").feed(list(objects)).ok();
    }

    /// `kubectl get`, such as of `deployment web`. Null if there is no such object.
    #[track_caller]
    pub fn get(&self, target: &str) -> Value {
        let text = self.kubectl(&format!("get {target} --ignore-not-found -o json")).run().ok();
        if text.is_empty() { Value::Null } else { serde_json::from_str(&text).unwrap() }
    }

    /// `kubectl get`, such as of `pods -l app=web`.
    #[track_caller]
    pub fn items(&self, target: &str) -> Vec<Value> {
        self.get(target)["items"].as_array().cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn names(&self, target: &str) -> Vec<String> {
        let name = |item: &Value| item["metadata"]["name"].as_str().unwrap().to_owned();
        self.items(target).iter().map(name).collect()
    }

    /// Waits until a Deployment, such as `web` or `podloom -n podloom`, has finished its rollout.
    #[track_caller]
    pub fn await_rollout(&self, deployment: &str) {
        self.kubectl(&format!("rollout status --timeout=240s deployment {deployment}")).run().ok();
    }

    /// Waits until podloom's pods are all new and ready, and the old ones have ended.
    #[track_caller]
    pub fn await_podloom(&self) {
        self.await_rollout("podloom -n podloom");
        let replicas = self.get("deployment podloom -n podloom")["spec"]["replicas"].clone();
        eventually(replicas, || json!(self.podloom_pods().len()));
    }

    pub fn podloom_pods(&self) -> Vec<Value> {
        self.items("pods -n podloom -l app.kubernetes.io/name=podloom")
    }

    /// Installs the chart, or upgrades it and keeps the earlier values, and waits for the pods.
    #[track_caller]
    pub fn deploy_podloom(&self, values: &str) {
        let chart = repository("deploy/chart");
        let line = format!("upgrade --install podloom {chart} -n podloom --reuse-values -f -");
        self.helm(&line).feed(values).ok();
        self.await_podloom();
    }

    /// Runs `during` while podloom has no pod, then brings it back.
    #[track_caller]
    pub fn without_podloom(&self, during: impl FnOnce()) {
        let replicas = self.get("deployment podloom -n podloom")["spec"]["replicas"].clone();
        let scale = |to: &Value| {
            self.kubectl(&format!("scale deployment podloom -n podloom --replicas={to}"))
                .run()
                .ok();
            self.await_podloom();
        };
        scale(&json!(0));
        during();
        scale(&replicas);
    }

    /// Waits until every replica serves the policy, or until none knows it. Its status speaks for the leader alone.
    #[track_caller]
    pub fn await_replicas(&self, policy: &str, is_served: bool) {
        let series =
            format!(r#"podloom_policy_ready{{kind="SchedulingPolicy",policy="{policy}"}}"#);
        for pod in self.podloom_pods() {
            let (name, port) = (
                pod["metadata"]["name"].as_str().unwrap(),
                &pod["spec"]["containers"][0]["ports"][1]["containerPort"],
            );
            let line =
                format!("get --raw /api/v1/namespaces/podloom/pods/{name}:{port}/proxy/metrics");
            eventually((0, is_served.then(|| " 1".to_owned())), || {
                let metrics = self.kubectl(&line).run();
                (
                    metrics.code,
                    metrics
                        .text()
                        .lines()
                        .find_map(|line| line.strip_prefix(&series))
                        .map(str::to_owned),
                )
            });
        }
    }

    /// Applies a SchedulingPolicy and waits until it is Ready.
    #[track_caller]
    pub fn enforce(&self, policy: Value) {
        self.apply([policy.clone()]);
        eventually(json!([true, "True"]), || {
            let stored = self.policy(policy["metadata"]["name"].as_str().unwrap());
            let is_seen =
                stored["status"]["observedGeneration"] == stored["metadata"]["generation"];
            json!([is_seen, condition(&stored, "Ready")["status"]])
        });
        self.await_replicas(policy["metadata"]["name"].as_str().unwrap(), true);
    }

    pub fn policy(&self, name: &str) -> Value {
        self.get(&format!("schedulingpolicy {name}"))
    }

    /// Waits for the undo too, if there is one.
    #[track_caller]
    pub fn delete_policy(&self, name: &str) {
        self.kubectl(&format!("delete schedulingpolicy {name} --timeout=120s")).run().ok();
        self.await_replicas(name, false);
    }

    fn explain_failure(&self) {
        for line in [
            "get pods,schedulingpolicies -A -o wide",
            "get events -A --field-selector type=Warning,reason!=MissingClusterDNS",
            "logs -n podloom -l app.kubernetes.io/name=podloom --prefix --tail=40",
        ] {
            let output = self.kubectl(&format!("{line} --request-timeout=10s")).run();
            eprintln!("$ kubectl {line}\n{}{}", output.text(), output.stderr);
        }
        let mut tail = Command::new("tail");
        tail.args(["-n15", "up.log", "containerd.log", "kubelet.log", "kube-apiserver.log"]);
        if let Ok(output) = tail.current_dir(self.scratch.path("node")).output() {
            eprintln!("{}", String::from_utf8_lossy(&output.stdout));
        }
    }
}

impl Drop for RealNode {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.explain_failure();
        }
        self.script("down").run();
    }
}
