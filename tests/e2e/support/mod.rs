pub mod cluster;
#[path = "../../../host/src/fuzz/damage.rs"]
pub mod damage;
pub mod generate;
pub mod http;
#[cfg(target_os = "linux")]
pub mod image;
pub mod images;
pub mod injector;
pub mod kubelet;
pub mod operator;
pub mod proxy;
#[cfg(target_os = "linux")]
pub mod real_node;
pub mod reports;
pub mod scene;
pub mod server;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt::Debug;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

pub use serde_json::{Value, json};

pub const PODLOOM: &str = env!("CARGO_BIN_EXE_podloom");

pub const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/cache");

pub const IMAGE_REGISTRY: &str = "PODLOOM_IMAGE_REGISTRY";

/// The commands would ask any registry about an image, so whatever a test starts may ask only those on loopback.
fn confined(command: &mut Command) -> &mut Command {
    match command.get_envs().any(|(name, _)| name == IMAGE_REGISTRY) {
        true => command,
        false => command.env(IMAGE_REGISTRY, "127.0.0.1:*"),
    }
}

pub fn repository(path: &str) -> String {
    format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))
}

/// A tool's path, installing it if need be. A tool that cannot be had fails the test.
pub fn tool(group: &str, name: &str) -> PathBuf {
    static FOLDERS: LazyLock<Mutex<HashMap<String, PathBuf>>> = LazyLock::new(Mutex::default);
    let mut folders = FOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
    let install =
        || PathBuf::from(Command::new(repository("xtask/tools")).arg(group).run().ok().trim());
    folders.entry(group.to_owned()).or_insert_with(install).join(name)
}

/// PATH with podloom and this folder in front.
pub fn path_with(folder: &Path) -> String {
    let build_folder = Path::new(PODLOOM).parent().unwrap();
    format!("{}:{}:{}", build_folder.display(), folder.display(), std::env::var("PATH").unwrap())
}

pub struct Output {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Output {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(self.code, 0, "stderr: {}\nstdout: {}", self.stderr, self.text());
        self.text()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, code: i32, words: &[&str]) {
        assert_eq!((self.code, self.text().as_str()), (code, ""), "{}", self.stderr);
        mentions(&self.stderr, words);
    }
}

#[track_caller]
pub fn mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no `{word}` in: {text}");
    }
}

pub trait Runner {
    fn feed(&mut self, stdin: impl AsRef<[u8]>) -> Output;

    fn run(&mut self) -> Output {
        self.feed("")
    }
}

impl Runner for Command {
    fn feed(&mut self, stdin: impl AsRef<[u8]>) -> Output {
        let spawned = confined(self)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        let (mut pipe, bytes) = (child.stdin.take().unwrap(), stdin.as_ref().to_vec());
        std::thread::spawn(move || pipe.write_all(&bytes));
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        Output { code: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr }
    }
}

pub fn podloom(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    podloom_at(PODLOOM, args)
}

/// As [`podloom`], with another build of it.
pub fn podloom_at(binary: &str, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(binary);
    command.args(args).env("PODLOOM_CACHE_DIR", CACHE);
    // An earlier release refuses the variable, and asks no registry about images.
    if binary == PODLOOM {
        confined(&mut command);
    } else {
        command.env_remove(IMAGE_REGISTRY);
    }
    command.env("KUBECONFIG", "/nonexistent").env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
    command
}

/// A process that ends with the test.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let log = fs::File::options().create(true).append(true).open(log).unwrap();
        Self(
            confined(command)
                .stdin(Stdio::null())
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    }

    pub fn terminate(&mut self) {
        rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::TERM,
        )
        .unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> String {
        self.root().join(name).display().to_string()
    }

    /// Writes a file in one step, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let (path, staged) = (self.path(name), self.path(".staged"));
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&staged, contents).unwrap();
        fs::rename(staged, &path).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// As [`Self::podloom`], under the `ulimit` options given.
    pub fn podloom_capped(&self, limits: &[&str], line: &str) -> Command {
        let limits: String = limits.iter().map(|limit| format!("ulimit {limit}; ")).collect();
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", &format!("{limits}exec \"$@\""), "sh", PODLOOM])
            .args(line.split_whitespace());
        shell.current_dir(self.root()).env("PODLOOM_CACHE_DIR", CACHE);
        shell
    }

    /// podloom, run in this folder with a line of arguments.
    pub fn podloom(&self, line: &str) -> Command {
        let mut command = podloom(line.split_whitespace());
        command.current_dir(self.root());
        command
    }
}

/// Read by another parser than podloom's.
#[track_caller]
pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

pub fn documents(text: &str) -> Vec<Value> {
    format!("\n{text}").split("\n---\n").map(yaml).filter(|document| !document.is_null()).collect()
}

pub fn policy(name: &str, spec: &str) -> Value {
    json!({"apiVersion": "podloom.dev/v1alpha1", "kind": "SchedulingPolicy", "metadata": {"name": name}, "spec": yaml(spec)})
}

/// Unless `rollout` says otherwise, it neither soaks nor minds downtime.
pub fn paced(mutators: &str, rollout: &str) -> Value {
    let mut paced = policy(
        "paced",
        &format!(
            "{{mutators: [{mutators}], rollout: {{existing: Paced, soakSeconds: 0, downtime: Allow}}}}"
        ),
    );
    json_patch::merge(&mut paced["spec"]["rollout"], &yaml(&format!("{{{rollout}}}")));
    paced
}

/// A policy with just these mutators, as text.
pub fn chain(mutators: &str) -> String {
    policy("test", &format!("mutators: [{mutators}]")).to_string()
}

pub const THREE_EDITS: &str = "{plugin: runtime-class, config: {name: gvisor}}, \
    {plugin: tolerations, config: {taints: ['sandbox=true:NoSchedule']}}, \
    {plugin: node-selector, config: {labels: {pool: sandbox}}}";

pub fn template_pointer(object: &Value) -> &'static str {
    match object["kind"].as_str().unwrap() {
        "Pod" => "",
        "PodTemplate" => "/template",
        "CronJob" => "/spec/jobTemplate/spec/template",
        _ => "/spec/template",
    }
}

pub fn pod_spec(object: &Value) -> &Value {
    &object.pointer(template_pointer(object)).unwrap()["spec"]
}

/// A valid workload whose pods have the label `app: NAME` and these spec fields.
pub fn workload(kind: &str, name: &str, spec: &str) -> Value {
    let mut template = json!({"metadata": {"labels": {"app": name}}, "spec": yaml(spec)});
    if template["spec"]["containers"].is_null() {
        template["spec"]["containers"] = json!([{"name": "app", "image": "app:1"}]);
    }
    if kind.ends_with("Job") {
        template["spec"]["restartPolicy"] = "Never".into();
    }
    let (version, mut object) = match kind {
        "Pod" => ("v1", template),
        "PodTemplate" => ("v1", json!({"template": template})),
        "ReplicationController" => ("v1", json!({"spec": {"template": template}})),
        "Job" => ("batch/v1", json!({"spec": {"template": template}})),
        "CronJob" => (
            "batch/v1",
            json!({"spec": {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": template}}}}),
        ),
        _ => (
            "apps/v1",
            json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": template}}),
        ),
    };
    (object["apiVersion"], object["kind"], object["metadata"]["name"]) =
        (version.into(), kind.into(), name.into());
    if kind == "StatefulSet" && !cluster::is_at_least(33) {
        object["spec"]["serviceName"] = name.into();
    }
    object
}

pub fn replicated(kind: &str, name: &str, replicas: u32) -> Value {
    let mut object = workload(kind, name, "{}");
    object["spec"]["replicas"] = replicas.into();
    object
}

pub fn node(name: &str, labels: &str, taints: &str) -> Value {
    let room = json!({"cpu": "64", "memory": "256Gi", "pods": "500"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": yaml(labels)},
        "spec": {"taints": yaml(taints)},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

pub fn list(items: impl IntoIterator<Item = Value>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items.into_iter().collect::<Vec<_>>()})
        .to_string()
}

/// Runs a command line over stdin with this policy.
pub fn with_policy(line: &str, policy: &str, stdin: impl AsRef<[u8]>) -> Output {
    let scratch = Scratch::new();
    scratch.write("policy.yaml", policy);
    scratch.podloom(&format!("{line} -p policy.yaml")).feed(stdin)
}

/// Builds one of the plugins in tests/plugins, and returns the folder with its component.
pub fn build_plugin(name: &str) -> String {
    let project = repository(&format!("tests/plugins/{name}"));
    podloom(["plugin", "build", &project])
        .env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/wasm"))
        .run()
        .ok();
    project
}

/// Gives each copy of the Rust SDK in this run the same date, so that cargo compiles only the first.
pub fn date_alike(sdk: &str) {
    static DATE: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);
    for entry in walkdir::WalkDir::new(sdk) {
        fs::File::open(entry.unwrap().path()).unwrap().set_modified(*DATE).unwrap();
    }
}

/// The folder with `unruly.wasm`.
pub fn unruly() -> &'static str {
    static FOLDER: LazyLock<String> = LazyLock::new(|| build_plugin("unruly"));
    &FOLDER
}

/// Waits until `look` gives `wanted`. The limit only ends a test that would hang.
#[track_caller]
pub fn eventually<T: PartialEq<W> + Debug, W: Debug>(wanted: W, mut look: impl FnMut() -> T) {
    let started = Instant::now();
    loop {
        let (asked, found) = (Instant::now(), look());
        if found == wanted {
            return;
        }
        assert!(
            started.elapsed() < Duration::from_secs(90),
            "waited for {wanted:?}, last saw {found:?}"
        );
        // A look that is dear, or made on a busy machine, must leave the processor to what it waits for.
        let pause = asked.elapsed() * 5;
        std::thread::sleep(pause.clamp(Duration::from_millis(150), Duration::from_millis(500)));
    }
}

pub fn free_port() -> u16 {
    // Below the range that the kernel hands out, so nothing else takes one before its server starts.
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 40) as u16 * 250;
    let mut ports =
        std::iter::repeat_with(|| first + NEXT.fetch_add(1, std::sync::atomic::Ordering::SeqCst));
    ports.find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Writes ca.crt, and tls.crt and tls.key for 127.0.0.1, under a new authority.
pub fn issue_certificate(scratch: &Scratch) {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, format!("test authority {}", fastrand::u64(..)));
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
            .unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let leaf = rcgen::CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    scratch.write("ca.crt", authority.pem());
    scratch.write("tls.key", key.serialize_pem());
    scratch.write("tls.crt", leaf.pem());
}

/// Lowers its flag when dropped, so that a failing test does not wait for its helper thread for ever.
pub struct Running<'a>(pub &'a std::sync::atomic::AtomicBool);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.store(false, std::sync::atomic::Ordering::SeqCst);
    }
}
