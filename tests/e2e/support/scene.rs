//! Several stories at once on one control plane, each with a namespace and a policy of its name.

use super::cluster::Cluster;
use super::kubelet::with_kubelets;
use super::operator::Operator;
use super::*;

pub struct Scene<'a> {
    pub cluster: &'a Cluster,
    pub operator: &'a Operator<'a>,
    pub name: &'a str,
}

pub type Story = (&'static str, fn(&Scene));

pub fn play_stories(stories: &[Story]) {
    let cluster = Cluster::start();
    cluster.furnish();
    let values = r#"--set maxInFlight=50 --set-json lookups=[{"resource":"configmaps"}]"#;
    let operator = Operator::install(&cluster, values);
    tell(&cluster, &operator, stories);
}

/// The same with an operator of the test's own.
pub fn tell(cluster: &Cluster, operator: &Operator, stories: &[Story]) {
    with_kubelets(cluster, || {
        std::thread::scope(|scope| {
            for (name, story) in stories {
                let scene = Scene { cluster, operator, name };
                let told = move || {
                    scene.add_namespace(name);
                    story(&scene)
                };
                std::thread::Builder::new()
                    .name(name.to_string())
                    .spawn_scoped(scope, told)
                    .unwrap();
            }
        })
    });
}

pub fn memory_limit(amount: &str) -> String {
    format!("mutators: [{{plugin: container-resources, config: {{limits: {{memory: {amount}}}}}}}]")
}

impl Scene<'_> {
    pub fn add_namespace(&self, name: &str) {
        self.cluster
            .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        eventually(false, || {
            self.cluster
                .get(&format!("/api/v1/namespaces/{name}/serviceaccounts/default"))
                .is_null()
        });
    }

    pub fn kubectl(&self, line: &str) -> Command {
        self.cluster.kubectl(&format!("-n {} {line}", self.name))
    }

    /// Returns the warnings.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let output = self.kubectl(line).run();
        output.ok();
        output.stderr
    }

    #[track_caller]
    pub fn apply(&self, objects: impl IntoIterator<Item = Value>) -> String {
        let output = self.kubectl("apply -f -").feed(list(objects));
        output.ok();
        output.stderr
    }

    /// Makes Deployments of one replica, and waits until they are up.
    pub fn deploy(&self, names: &[&str]) {
        self.apply(names.iter().map(|name| workload("Deployment", name, "{}")));
        names.iter().for_each(|name| self.await_healthy(&format!("deployments/{name}")));
    }

    /// Such as `deployments/web` or `pods`.
    pub fn get(&self, target: &str) -> Value {
        let group = match target.split(['/', '?']).next().unwrap() {
            "pods" | "events" | "configmaps" => "api/v1",
            "jobs" | "cronjobs" => "apis/batch/v1",
            _ => "apis/apps/v1",
        };
        self.cluster.get(&format!("/{group}/namespaces/{}/{target}", self.name))
    }

    pub fn items(&self, target: &str) -> Vec<Value> {
        self.get(target)["items"].as_array().cloned().unwrap_or_default()
    }

    pub fn pods(&self, app: &str) -> Vec<Value> {
        let mut pods = self.items(&format!("pods?labelSelector=app={app}"));
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods
    }

    /// Deletes an app's only Pod, and returns the one that takes its place.
    pub fn replace_pod(&self, app: &str) -> Value {
        let old = self.pods(app).remove(0)["metadata"].take();
        self.run(&format!("delete pod {} --wait=false", old["name"].as_str().unwrap()));
        let new = || self.pods(app).into_iter().find(|pod| pod["metadata"]["uid"] != old["uid"]);
        eventually(true, || new().is_some());
        new().unwrap()
    }

    #[track_caller]
    pub fn await_healthy(&self, target: &str) {
        eventually((target, true), || {
            let object = self.get(target);
            let (status, wanted) = (&object["status"], &object["spec"]["replicas"]);
            let counts = ["replicas", "updatedReplicas", "availableReplicas"];
            (
                target,
                status["observedGeneration"] == object["metadata"]["generation"]
                    && counts.iter().all(|key| status[key] == *wanted),
            )
        });
    }

    /// The memory limit in a workload's template.
    pub fn limit(&self, target: &str) -> Value {
        pod_spec(&self.get(target))["containers"][0]["resources"]["limits"]["memory"].clone()
    }

    pub fn revisions(&self, app: &str) -> usize {
        self.items(&format!("replicasets?labelSelector=app={app}")).len()
    }

    /// `spec` is the inside of a flow mapping.
    pub fn policy(&self, name: &str, spec: &str) -> Value {
        let mut policy = policy(name, &format!("{{{spec}}}"));
        policy["spec"]["match"]["namespaces"] = json!([self.name]);
        policy
    }

    #[track_caller]
    pub fn enforce(&self, spec: &str) {
        self.operator.enforce(self.policy(self.name, spec));
    }

    #[track_caller]
    pub fn delete_policy(&self) {
        self.run(&format!("delete schedulingpolicy {} --timeout=90s", self.name));
    }

    pub fn status(&self) -> Value {
        self.operator.status(self.name)
    }

    /// Waits for a condition to read like `Status Reason: message`, as far as `start` goes.
    #[track_caller]
    pub fn await_condition(&self, kind: &str, start: &str) -> String {
        let mut found = String::new();
        eventually(start, || {
            found = self.operator.condition(self.name, kind);
            if found.starts_with(start) {
                start.to_owned()
            } else {
                format!("{found} in {}", self.status())
            }
        });
        found
    }

    /// Waits until these are the workloads in flight, each as `name phase`.
    #[track_caller]
    pub fn await_slots<const N: usize>(&self, wanted: [&str; N]) {
        let describe = |slot: &Value| {
            let name = slot["workload"].as_str().unwrap().rsplit('/').next().unwrap();
            format!("{name} {}", slot["phase"].as_str().unwrap())
        };
        eventually(wanted, || {
            self.status()["inFlight"].as_array().unwrap().iter().map(describe).collect::<Vec<_>>()
        });
    }

    /// Does something that makes a new revision of the policy, and waits until the controller has judged that.
    #[track_caller]
    pub fn revise(&self, change: impl FnOnce()) {
        let revision = || self.status()["rollout"]["revision"].take();
        let before = revision();
        change();
        eventually(true, || revision() != before);
    }

    pub fn has_event(&self, reason: &str, words: &str) -> bool {
        let events = self.items(&format!("events?fieldSelector=reason={reason}"));
        events.iter().any(|event| event["message"].as_str().unwrap().contains(words))
    }
}
