//! The operator as a process beside a control plane, with the chart's ServiceAccount and arguments.

use std::io::{BufRead, BufReader, copy};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use super::cluster::{Cluster, path_of};
use super::*;

pub struct Operator<'c> {
    cluster: &'c Cluster,
    binary: String,
    args: Vec<String>,
    pub replicas: Vec<Replica>,
    /// The replicas' ports, which stand for the Service's endpoints.
    endpoints: Arc<Mutex<Vec<u16>>>,
    /// How much of the log is from while it had all its rights.
    entitled_until: usize,
}

pub struct Replica {
    pub process: Process,
    metrics_port: u16,
}

impl Replica {
    pub fn get(&self, path: &str) -> (u16, String) {
        http::get(&format!("http://127.0.0.1:{}{path}", self.metrics_port))
    }

    /// Whether it tells a client not to send another request on the same connection.
    pub fn closes_connections(&self) -> bool {
        let mut stream = TcpStream::connect(("127.0.0.1", self.metrics_port)).unwrap();
        stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: podloom\r\n\r\n").unwrap();
        let mut head = BufReader::new(stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        head.any(|line| line == "connection: close")
    }

    pub fn leads(&self) -> bool {
        self.get("/metrics").1.contains("podloom_leader 1")
    }
}

/// Hands each connection to the next replica that accepts it, as a Service would.
fn balance(listener: TcpListener, endpoints: Arc<Mutex<Vec<u16>>>) {
    for client in listener.incoming().flatten() {
        let mut ports = endpoints.lock().unwrap();
        let by = usize::from(!ports.is_empty());
        ports.rotate_left(by);
        let Some(server) =
            ports.iter().find_map(|port| TcpStream::connect(("127.0.0.1", *port)).ok())
        else {
            continue;
        };
        for (mut from, mut to) in
            [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
        {
            to.set_nodelay(true).unwrap();
            std::thread::spawn(move || {
                let _ = copy(&mut from, &mut to);
                to.shutdown(Shutdown::Both)
            });
        }
    }
}

/// A policy that changes nothing. The controller reports on it in a pass like any other, and takes a pass's steps
/// before it begins the next. So a report on a second `round` proves that a whole pass has ended.
pub fn witness(kind: &str, round: u32) -> Value {
    let spec =
        format!("{{mode: Audit, order: {round}, match: {{names: [nothing]}}, mutators: []}}");
    let mut witness = policy("witness-of-passes", &spec);
    witness["kind"] = kind.into();
    witness
}

impl<'c> Operator<'c> {
    /// Installs the chart with these `--set` values and starts one replica.
    pub fn install(cluster: &'c Cluster, values: &str) -> Self {
        Self::install_from(cluster, PODLOOM, &repository("deploy/chart"), values)
    }

    /// As [`Self::install`], with any build and chart. A chart that is installed already is upgraded.
    pub fn install_from(cluster: &'c Cluster, binary: &str, chart: &str, values: &str) -> Self {
        let mut operator = Self::without_replicas(cluster, binary, chart, values);
        operator.add_replica();
        operator
    }

    pub fn without_replicas(cluster: &'c Cluster, binary: &str, chart: &str, values: &str) -> Self {
        let (listener, endpoints) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u16>>>::default());
        let (url, shared) =
            (format!("https://{}", listener.local_addr().unwrap()), endpoints.clone());
        std::thread::spawn(move || balance(listener, shared));

        let restricted = "{pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}";
        cluster.apply([yaml(&format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: podloom, labels: {restricted}}}}}"
        ))]);
        let line = format!(
            "upgrade --install podloom {chart} -n podloom --set webhook.url={url} {values}"
        );
        let installed = cluster.helm(&line).run();
        installed.ok();
        assert!(!installed.stderr.contains("PodSecurity"), "{}", installed.stderr);

        let mut config = yaml(&cluster.scratch.read("cluster/kubeconfig"));
        config["users"][0]["user"]["token"] =
            cluster.kubectl("create token podloom -n podloom").run().ok().trim().into();
        let kubeconfig = cluster.scratch.write("operator.kubeconfig", config.to_string());
        let deployment = cluster.kubectl("get deployment podloom -n podloom -o json").run().json();
        let args =
            pod_spec(&deployment)["containers"][0]["args"].as_array().unwrap().iter().map(|arg| {
                arg.as_str()
                    .unwrap()
                    .replace("/var/run/podloom/cache", CACHE)
                    .replace("/var/run/podloom", &cluster.scratch.path(""))
            });
        let args = args.chain([format!("--kubeconfig={kubeconfig}")]).collect();
        Self {
            cluster,
            binary: binary.to_owned(),
            args,
            replicas: Vec::new(),
            endpoints,
            entitled_until: usize::MAX,
        }
    }

    pub fn add_replica(&mut self) {
        let (replica, port) = self.start_replica();
        eventually((200, "ok\n".to_owned()), || replica.get("/readyz"));
        self.endpoints.lock().unwrap().push(port);
        self.replicas.push(replica);
    }

    /// It gets requests from the start, which a Service would spare it.
    pub fn add_unready_replica(&mut self) {
        let (replica, port) = self.start_replica();
        self.endpoints.lock().unwrap().push(port);
        self.replicas.push(replica);
    }

    /// It gets no requests, as one that is not ready gets none from a Service.
    pub fn start_outside_service(&self) -> Replica {
        self.start_replica().0
    }

    /// With its webhook's port.
    fn start_replica(&self) -> (Replica, u16) {
        let (port, metrics_port) = (free_port(), free_port());
        let local = |arg: &String| {
            arg.replace("0.0.0.0:8443", &format!("127.0.0.1:{port}"))
                .replace("0.0.0.0:8080", &format!("127.0.0.1:{metrics_port}"))
        };
        let process = Process::start(
            &mut podloom_at(&self.binary, self.args.iter().map(local)),
            &self.cluster.scratch.root().join("operator.log"),
        );
        (Replica { process, metrics_port }, port)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.cluster.scratch.path("operator.log")).unwrap_or_default()
    }

    /// From now on it may be refused: when the chart is uninstalled under it, or by an API server that has
    /// restarted and not yet read its roles.
    pub fn expect_refusals(&mut self) {
        self.entitled_until = self.log().len();
    }

    /// Applies a policy and waits until it is in force.
    #[track_caller]
    pub fn enforce(&self, policy: Value) {
        self.cluster.apply([policy.clone()]);
        let plural =
            if policy["kind"] == "NodePolicy" { "nodepolicies" } else { "schedulingpolicies" };
        let target = format!("{plural}/{}", policy["metadata"]["name"].as_str().unwrap());
        eventually(json!([true, "Loaded"]), || {
            let stored = self.cluster.get(&target);
            json!([
                stored["status"]["observedGeneration"] == stored["metadata"]["generation"],
                stored["status"]["conditions"][0]["reason"]
            ])
        });
    }

    /// Checks that `look` gives `wanted` until the rollout controller has made two whole passes, however long
    /// that takes. First wait for a status that shows it to have seen the workloads in question.
    #[track_caller]
    pub fn keeps<T: PartialEq<W> + Debug, W: Debug>(&self, wanted: W, look: impl FnMut() -> T) {
        self.keeps_through_passes("SchedulingPolicy", wanted, look);
    }

    /// The same for the controller of nodes.
    #[track_caller]
    pub fn keeps_nodes<T: PartialEq<W> + Debug, W: Debug>(
        &self,
        wanted: W,
        look: impl FnMut() -> T,
    ) {
        self.keeps_through_passes("NodePolicy", wanted, look);
    }

    #[track_caller]
    fn keeps_through_passes<T: PartialEq<W> + Debug, W: Debug>(
        &self,
        kind: &str,
        wanted: W,
        mut look: impl FnMut() -> T,
    ) {
        let path = path_of(&self.cluster.create(&witness(kind, 0)));
        for round in 1..=3 {
            let stored = self.cluster.write("PATCH", &path, &witness(kind, round));
            eventually(stored["metadata"]["generation"].clone(), || {
                let observed = self.cluster.get(&path)["status"]["observedGeneration"].take();
                assert_eq!(look(), wanted);
                observed
            });
        }
        self.cluster.write("DELETE", &path, &Value::Null);
    }

    pub fn status(&self, policy: &str) -> Value {
        self.cluster.get(&format!("schedulingpolicies/{policy}"))["status"].clone()
    }

    /// Up to date, pending, failed, and in flight.
    pub fn progress(&self, policy: &str) -> [u64; 4] {
        let status = self.status(policy);
        let count = |key: &str| status[key].as_u64().unwrap_or(u64::MAX);
        [
            count("upToDate"),
            count("pending"),
            count("failed"),
            status["inFlight"].as_array().map_or(0, Vec::len) as u64,
        ]
    }

    /// A condition as `Status Reason: message`.
    pub fn condition(&self, policy: &str, kind: &str) -> String {
        let status = self.status(policy);
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let found = conditions.find(|condition| condition["type"] == kind);
        let text = |key: &str| found.and_then(|condition| condition[key].as_str()).unwrap_or("");
        format!("{} {}: {}", text("status"), text("reason"), text("message"))
    }
}

impl Drop for Operator<'_> {
    fn drop(&mut self) {
        let log = self.log();
        if std::thread::panicking() {
            // Whole, it would push the failure itself out of a CI's view.
            let mut last: Vec<_> = log.lines().rev().take(40).collect();
            last.reverse();
            eprintln!("the end of the operator's log:\n{}", last.join("\n"));
        } else {
            let mut entitled = log.get(..self.entitled_until).unwrap_or(&log).lines();
            assert_eq!(entitled.find(|line| line.contains("is forbidden: User")), None);
            assert!(!log.contains("panicked"), "{log}");
            assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
        }
    }
}
