//! A real control plane, with the test standing in for the kubelets.

use std::process::Command;
use std::sync::{Condvar, Mutex};

use super::*;

/// There are as many clusters as test threads, which `.cargo/config.toml` limits. More would starve each other.
static FREE_TURNS: LazyLock<(Mutex<usize>, Condvar)> = LazyLock::new(|| {
    let threads = std::env::var("RUST_TEST_THREADS").map_or(4, |text| text.parse().unwrap());
    (Mutex::new(threads), Condvar::new())
});

/// For Kubernetes' programs, which otherwise spend a quarter of their time on garbage and on waking threads.
pub(super) const GO_SETTINGS: [(&str, &str); 2] = [("GOGC", "400"), ("GOMAXPROCS", "1")];

/// Whether the tests' Kubernetes is 1.MINOR or later.
pub fn is_at_least(minor: u32) -> bool {
    let version = std::env::var("KUBERNETES_VERSION").unwrap_or_default();
    version.split('.').nth(1).is_none_or(|own| own.parse::<u32>().unwrap() >= minor)
}

/// The right to run a cluster.
pub(super) struct Turn(());

impl Turn {
    pub fn take() -> Self {
        let (free, freed) = &*FREE_TURNS;
        *freed.wait_while(free.lock().unwrap(), |free| *free == 0).unwrap() -= 1;
        Self(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *FREE_TURNS.0.lock().unwrap() += 1;
        FREE_TURNS.1.notify_one();
    }
}

pub struct Cluster {
    pub scratch: Scratch,
    pub kubeconfig: String,
    pub server: String,
    authorization: String,
    _turn: Turn,
}

/// The URL path of a kind, such as `deployments`, in the default namespace if it has namespaces.
fn collection(plural: &str) -> String {
    let prefix = match plural {
        "" => return String::new(),
        "nodes" | "namespaces" => "/api/v1",
        "pods" | "podtemplates" | "replicationcontrollers" | "events" => {
            "/api/v1/namespaces/default"
        }
        "priorityclasses" => "/apis/scheduling.k8s.io/v1",
        "jobs" | "cronjobs" => "/apis/batch/v1/namespaces/default",
        "schedulingpolicies" | "nodepolicies" => "/apis/podloom.dev/v1alpha1",
        "mutatingwebhookconfigurations" | "validatingwebhookconfigurations" => {
            "/apis/admissionregistration.k8s.io/v1"
        }
        _ => "/apis/apps/v1/namespaces/default",
    };
    format!("{prefix}/{plural}")
}

pub fn collection_of(object: &Value) -> String {
    let (version, kind) =
        (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
    let root = if version.contains('/') { "apis" } else { "api" };
    let namespace =
        object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
    let plural = format!("{}s", kind.to_lowercase()).replace("sss", "sses").replace("cys", "cies");
    format!("/{root}/{version}{}/{plural}", namespace.unwrap_or_default())
}

pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), object["metadata"]["name"].as_str().unwrap())
}

impl Cluster {
    pub fn start() -> Self {
        Self::with_flags("")
    }

    pub fn with_flags(flags: &str) -> Self {
        let (turn, scratch) = (Turn::take(), Scratch::new());
        control_plane("up", &scratch).env("API_SERVER_FLAGS", flags).run().ok();
        let config = yaml(&scratch.read("cluster/kubeconfig"));
        Self {
            server: config["clusters"][0]["cluster"]["server"].as_str().unwrap().to_owned(),
            authorization: format!(
                "Bearer {}",
                config["users"][0]["user"]["token"].as_str().unwrap()
            ),
            kubeconfig: scratch.path("cluster/kubeconfig"),
            scratch,
            _turn: turn,
        }
    }

    pub fn restart_api_server(&self) {
        control_plane("restart", &self.scratch).run().ok();
    }

    /// From now on kube-controller-manager is this one user, with no account for each controller.
    pub fn rename_controller_manager(&self, user: &str) {
        control_plane("rename", &self.scratch).env("CONTROLLER_MANAGER_USER", user).run().ok();
    }

    fn command(&self, mut command: Command, line: &str) -> Command {
        command
            .args(line.split_whitespace())
            .env("KUBECONFIG", &self.kubeconfig)
            .current_dir(self.scratch.root());
        command
            .env("KUBECACHEDIR", self.scratch.path("kubectl"))
            .env("HELM_CACHE_HOME", self.scratch.path("helm"))
            .envs(GO_SETTINGS);
        command
    }

    pub fn kubectl(&self, line: &str) -> Command {
        self.command(Command::new(tool("cluster", "kubectl")), line)
    }

    pub fn helm(&self, line: &str) -> Command {
        self.command(Command::new(tool("helm4", "helm")), line)
    }

    pub fn podloom(&self, line: &str) -> Command {
        self.command(podloom([""; 0]), line)
    }

    /// `kubectl apply`, returning its warnings.
    #[track_caller]
    pub fn apply(&self, objects: impl IntoIterator<Item = Value>) -> String {
        let output = self.kubectl("apply -f -").feed(list(objects));
        output.ok();
        output.stderr
    }

    /// `target` is a whole path, or a kind's plural, then optionally a name, a subresource and a query.
    pub fn request(&self, method: &str, target: &str, body: &Value) -> (u16, Value) {
        self.request_with(&[], method, target, body)
    }

    /// The same, with more or other headers, such as those that impersonate a user.
    pub fn request_with(
        &self,
        more: &[(&str, &str)],
        method: &str,
        target: &str,
        body: &Value,
    ) -> (u16, Value) {
        let (plural, rest) = target.split_at(target.find(['/', '?']).unwrap_or(target.len()));
        let content_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let headers = [
            ("authorization", self.authorization.as_str()),
            ("content-type", content_type),
            ("user-agent", "test"),
        ];
        let usual = headers.iter().filter(|(name, _)| more.iter().all(|(other, _)| other != name));
        let headers: Vec<_> = usual.chain(more).copied().collect();
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (status, text) = http::send(
            method,
            &format!("{}{}{rest}", self.server, collection(plural)),
            &headers,
            body,
        );
        (status, serde_json::from_str(&text).unwrap_or(text.into()))
    }

    #[track_caller]
    pub fn write(&self, method: &str, target: &str, body: &Value) -> Value {
        let (status, answer) = self.request(method, target, body);
        assert!((200..300).contains(&status), "{method} {target}: {status} {answer}");
        answer
    }

    /// Tries to create an object in its own namespace.
    pub fn try_create(&self, object: &Value) -> (u16, Value) {
        self.request("POST", &collection_of(object), object)
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.write("POST", &collection_of(object), object)
    }

    /// Adds a node with no not-ready taint left to lift, which the node controller would do at its own slow pace.
    pub fn add_node(&self, node: &Value) {
        self.create(node);
        self.write("PATCH", &path_of(node), &json!({"spec": node["spec"]}));
    }

    #[track_caller]
    pub fn patch(&self, target: &str, patch: &str) -> Value {
        self.write("PATCH", target, &yaml(patch))
    }

    /// Null if it cannot be read.
    pub fn get(&self, target: &str) -> Value {
        Some(self.request("GET", target, &Value::Null))
            .filter(|(status, _)| *status == 200)
            .unwrap_or_default()
            .1
    }

    pub fn items(&self, target: &str) -> Vec<Value> {
        self.get(target)["items"].as_array().cloned().unwrap_or_default()
    }

    pub fn of_app(&self, plural: &str, app: &str) -> Vec<Value> {
        self.items(&format!("{plural}?labelSelector=app={app}"))
    }

    /// The nodes of an app's pods; an empty name for one that is Pending.
    pub fn nodes_of(&self, app: &str) -> Vec<String> {
        let mut nodes: Vec<_> = self
            .of_app("pods", app)
            .iter()
            .map(|pod| pod["spec"]["nodeName"].as_str().unwrap_or("").to_owned())
            .collect();
        nodes.sort();
        nodes
    }

    pub fn has_event(&self, reason: &str, name: &str) -> bool {
        !self
            .items(&format!("events?fieldSelector=reason={reason},involvedObject.name={name}"))
            .is_empty()
    }

    /// Does what kubelets would: makes bound pods ready, and finishes deleting them.
    pub fn run_pods(&self) {
        self.run_these(&self.items("pods"));
    }

    pub fn run_these(&self, pods: &[Value]) {
        for pod in pods {
            let text = |key: &str| pod["metadata"][key].as_str().unwrap();
            let path = format!("/api/v1/namespaces/{}/pods/{}", text("namespace"), text("name"));
            if !pod["metadata"]["deletionTimestamp"].is_null() {
                // A StatefulSet may have made another of that name by now.
                let only = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": text("uid")}});
                self.request("DELETE", &path, &only);
            } else if !pod["spec"]["nodeName"].is_null() && pod["status"]["phase"] == "Pending" {
                let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
                let patch = json!({"metadata": {"uid": text("uid")}, "status": status});
                self.request("PATCH", &format!("{path}/status"), &patch);
            }
        }
    }

    /// Waits as [`eventually`] does, with pods being run meanwhile.
    #[track_caller]
    pub fn until<T: PartialEq<W> + std::fmt::Debug, W: std::fmt::Debug>(
        &self,
        wanted: W,
        mut look: impl FnMut() -> T,
    ) {
        eventually(wanted, || {
            self.run_pods();
            look()
        });
    }

    /// The Deployments that are not fully rolled out.
    pub fn rolling(&self) -> usize {
        let is_done = |deployment: &Value| {
            let counts = ["replicas", "updatedReplicas", "availableReplicas"]
                .map(|key| deployment["status"][key].as_u64().unwrap_or(0));
            deployment["status"]["observedGeneration"] == deployment["metadata"]["generation"]
                && counts.iter().all(|n| deployment["spec"]["replicas"] == *n)
        };
        self.items("deployments")
            .iter()
            .filter(|deployment| deployment["spec"]["paused"] != true && !is_done(deployment))
            .count()
    }

    /// A `general` node, a tainted `sandbox` node, and the RuntimeClass `gvisor`.
    pub fn furnish(&self) {
        self.apply([
            node("general", "{pool: general}", "[]"),
            node("sandbox", "{pool: sandbox}", "[{key: sandbox, value: 'true', effect: NoSchedule}]"),
            yaml("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: gvisor}, handler: runsc, overhead: {podFixed: {cpu: 50m}}}"),
        ]);
        let taints = |node| self.get(node)["spec"]["taints"].as_array().map_or(0, Vec::len);
        eventually([0, 1], || ["nodes/general", "nodes/sandbox"].map(taints));
    }
}

fn control_plane(verb: &str, scratch: &Scratch) -> Command {
    let mut command = Command::new(repository("tests/control-plane"));
    command.args([verb, &scratch.path("cluster")]).env("KUBEBUILDER_ASSETS", tool("cluster", ""));
    command.envs(GO_SETTINGS);
    command
}

impl Drop for Cluster {
    fn drop(&mut self) {
        control_plane("down", &self.scratch).run();
    }
}
