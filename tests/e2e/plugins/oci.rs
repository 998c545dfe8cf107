//! Plugins in a real registry, beside the real oras and cosign.

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

/// The user `ann` with the password `secret`.
const HTPASSWD: &str = "ann:$2b$04$kIyd9fdRieXIeXDwk5nxkO2dkejL0uZ3OZF64Tulepn3ZtMSlTvfO";

pub struct Registry {
    scratch: Scratch,
    pub host: String,
    process: Option<Process>,
    /// What podloom needs to reach it.
    flags: String,
}

fn bundled(name: &str) -> String {
    repository(&format!("host/bundled/{name}.wasm"))
}

impl Registry {
    pub fn start(private: bool) -> Self {
        let (scratch, host) = (Scratch::new(), format!("127.0.0.1:{}", free_port()));
        let storage = json!({"filesystem": {"rootdirectory": scratch.path("data")}});
        let mut config = json!({"version": "0.1", "storage": storage, "http": {"addr": host}});
        if private {
            issue_certificate(&scratch);
            config["http"]["tls"] =
                json!({"certificate": scratch.path("tls.crt"), "key": scratch.path("tls.key")});
            config["auth"] =
                json!({"htpasswd": {"realm": "test", "path": scratch.write("htpasswd", HTPASSWD)}});
        }
        let mut serve = Command::new(tool("registry", "docker-registry"));
        let process = Process::start(
            serve.args(["serve", &scratch.write("registry.json", config.to_string())]),
            &scratch.root().join("log"),
        );
        eventually(true, || std::net::TcpStream::connect(&host).is_ok());
        let flags = if private {
            "--registry-ca ca.crt".to_owned()
        } else {
            format!("--plain-http {host}")
        };
        Self { scratch, host, process: Some(process), flags }
    }

    /// `REPO` in the line stands for the test's repository.
    fn command(&self, mut command: Command, line: &str) -> Command {
        command.args(line.replace("REPO", &format!("{}/team/class", self.host)).split_whitespace());
        command
            .current_dir(self.scratch.root())
            .env("DOCKER_CONFIG", self.scratch.root())
            .env("HOME", self.scratch.root());
        command
    }

    fn podloom(&self, line: &str) -> Output {
        self.command(podloom(["--cache-dir", "cache"]), &format!("{line} {}", self.flags)).run()
    }

    pub fn tool(&self, name: &str, line: &str) -> Output {
        self.command(Command::new(tool("oci", name)), line).env("COSIGN_PASSWORD", "").run()
    }

    /// Returns the reference by digest, without its scheme.
    pub fn push(&self, plugin: &str, tag: &str) -> String {
        self.podloom(&format!("plugin push {} oci://REPO:{tag}", bundled(plugin)))
            .ok()
            .trim()
            .replace("oci://", "")
    }

    fn mutate(&self, reference: &str, flags: &str) -> Output {
        let reference = reference.replace("REPO", &format!("{}/team/class", self.host));
        self.scratch.write(
            "policy.yaml",
            chain(&format!("{{plugin: 'oci://{reference}', config: {{name: a}}}}")),
        );
        self.scratch.write("pod.yaml", workload("Pod", "web", "{}").to_string());
        self.podloom(&format!("mutate -p policy.yaml pod.yaml {flags}"))
    }
}

#[test]
fn what_podloom_pushes_oras_pulls_and_the_cache_serves_offline() {
    let mut registry = Registry::start(false);
    let pinned = registry.push("runtime-class", "1");
    registry.tool("oras", "pull --plain-http REPO:1").ok();
    assert_eq!(
        fs::read(registry.scratch.path("runtime-class.wasm")).unwrap(),
        fs::read(bundled("runtime-class")).unwrap()
    );
    let manifest = registry.tool("oras", "manifest fetch --plain-http REPO:1").json();
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    let config = registry.tool("oras", "manifest fetch-config --plain-http REPO:1").json();
    assert_eq!(config["component"]["exports"], json!(["podloom:plugin/pod-plugin@1.2.0"]));
    assert_eq!(registry.podloom("plugin pull oci://REPO:1").ok().trim(), format!("oci://{pinned}"));
    assert!(fs::exists(registry.scratch.path("class.wasm")).unwrap());

    registry.tool("oras", "push --plain-http REPO:text registry.json").ok();
    registry.mutate("REPO:text", "").fails(2, &["not a Wasm artifact"]);
    registry.mutate("REPO:missing", "").fails(2, &["manifest unknown", "check the repository"]);
    registry.mutate("REPO:1", "--max-plugin-size 1k").fails(2, &["above the limit"]);
    registry
        .command(podloom([""; 0]), "plugin pull oci://REPO:1")
        .run()
        .fails(2, &["--plain-http"]);

    registry.push("priority-class", "2");
    let layer =
        registry.tool("oras", "manifest fetch --plain-http REPO:2").json()["layers"][0]["digest"]
            .as_str()
            .unwrap()[7..]
            .to_owned();
    let stored = format!("data/docker/registry/v2/blobs/sha256/{}/{layer}/data", &layer[..2]);
    let mut damaged = fs::read(registry.scratch.path(&stored)).unwrap();
    damaged[1000] ^= 1;
    registry.scratch.write(&stored, damaged);
    registry.mutate("REPO:2", "").fails(2, &["digest mismatch", "push the plugin again"]);

    registry.process = None;
    for reference in ["REPO:1", &pinned] {
        assert_eq!(registry.mutate(reference, "").json()["spec"]["runtimeClassName"], "a");
    }
    registry.mutate("REPO:3", "").fails(2, &["check that the registry is up"]);
    let _hangs = std::net::TcpListener::bind(&registry.host).unwrap();
    registry.mutate("REPO:3", "--registry-timeout 1s").fails(2, &["did not answer within 1s"]);
}

#[test]
fn a_private_registry_needs_its_ca_and_docker_credentials() {
    let registry = Registry::start(true);
    let push = format!("plugin push {} oci://REPO:1", bundled("runtime-class"));
    registry.command(podloom([""; 0]), &push).run().fails(2, &["--registry-ca"]);
    registry.podloom(&push).fails(2, &["docker login"]);
    registry.scratch.write(
        "config.json",
        json!({"auths": {&registry.host: {"auth": BASE64_STANDARD.encode("ann:secret")}}})
            .to_string(),
    );
    registry.podloom(&push).ok();
    assert_eq!(registry.mutate("REPO:1", "").json()["spec"]["runtimeClassName"], "a");

    // The entry with the longest path that the repository has counts.
    let entry = |password| json!({"auth": BASE64_STANDARD.encode(format!("ann:{password}"))});
    for (path, is_accepted) in [("team", true), ("team/class", true), ("tea", false)] {
        let auths = json!({&registry.host: entry("wrong"), format!("{}/{path}", registry.host): entry("secret")});
        registry.scratch.write("config.json", json!({"auths": auths}).to_string());
        assert_eq!(registry.podloom("plugin pull oci://REPO:1").code == 0, is_accepted, "{path}");
    }
}

#[test]
fn with_a_key_only_what_cosign_signed_with_it_loads() {
    let mut registry = Registry::start(false);
    for name in ["ours", "theirs"] {
        registry.tool("cosign", &format!("generate-key-pair --output-key-prefix {name}")).ok();
    }
    for (plugin, bundle_format) in [("runtime-class", false), ("priority-class", true)] {
        let pinned = registry.push(plugin, plugin);
        let sign = |key: &str| {
            let offline =
                "--tlog-upload=false --use-signing-config=false --allow-http-registry --yes";
            registry.tool("cosign", &format!("sign --key {key}.key --new-bundle-format={bundle_format} {offline} {pinned}")).ok()
        };
        let load = || registry.mutate(&format!("REPO:{plugin}"), "--cosign-key ours.pub");
        registry.mutate(&pinned, "").ok();
        load().fails(2, &["it is not signed\n", "cosign sign"]);
        sign("theirs");
        load().fails(2, &["not signed by the configured key"]);
        sign("ours");
        load().ok();
    }
    // A signature that is copied to another artifact does not vouch for it.
    let tag = |pinned: String| pinned.split_once('@').unwrap().1.replace(':', "-") + ".sig";
    let (signed, other) =
        (tag(registry.push("runtime-class", "a")), tag(registry.push("scheduler", "b")));
    registry.tool("oras", &format!("tag --plain-http REPO:{signed} {other}")).ok();
    registry
        .mutate("REPO:b", "--cosign-key ours.pub")
        .fails(2, &["not signed by the configured key"]);

    registry.process = None;
    registry.mutate("REPO:runtime-class", "--cosign-key ours.pub").ok();
    registry.mutate("REPO:runtime-class", "--cosign-key theirs.pub").fails(2, &["cannot pull"]);
}

#[test]
fn every_replica_runs_the_digest_that_the_tag_first_had() {
    let (cluster, registry) = (Cluster::start(), Registry::start(false));
    let first = registry.push("runtime-class", "latest");
    let mut operator =
        Operator::install(&cluster, &format!("--set extraArgs={{--plain-http={}}}", registry.host));
    let pulled = yaml(&chain(&format!(
        "{{plugin: 'oci://{}/team/class:latest', config: {{name: a}}}}",
        registry.host
    )));
    mentions(&cluster.apply([pulled.clone()]), &["must first be pulled"]);
    operator.enforce(pulled);
    assert_eq!(operator.status("test")["plugins"][0]["digest"], first.split_once('@').unwrap().1);

    registry.push("priority-class", "latest");
    operator.replicas.clear();
    operator.add_replica();
    let stored = cluster.write("POST", "deployments", &workload("Deployment", "web", "{}"));
    assert_eq!(
        (&pod_spec(&stored)["runtimeClassName"], &pod_spec(&stored)["priorityClassName"]),
        (&json!("a"), &Value::Null)
    );
}
