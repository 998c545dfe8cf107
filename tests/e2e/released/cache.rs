//! A cache folder as a release left it, which must still serve a signed plugin with its registry down.
//!
//! Only `oci/` is kept. Code in `compiled/` is large, and is for one wasmtime version and one processor,
//! so elsewhere it would never be read. Losing it costs only a compilation.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use super::compare::differences;
use super::runs::{in_lines, run};
use super::{Release, copy_folder};
use crate::support::*;

/// The cache knows a tag by its registry, so the address is fixed. It is below those of [`free_port`].
const REGISTRY: &str = "127.0.0.1:19500";

/// Waits for the address, which a test run in another checkout may hold for a moment.
fn hold_address() -> TcpListener {
    let mut listener = None;
    eventually(true, || {
        listener = TcpListener::bind(REGISTRY).ok();
        listener.is_some()
    });
    listener.unwrap()
}

fn mutate(release: &Release, binary: &str, cache: &str, flags: &str) -> Value {
    let (policy, key) = (release.path("cache/policy.json"), release.path("cache/cosign.pub"));
    let line = format!("mutate -p {policy} --cache-dir {cache} --plain-http {REGISTRY} {flags}");
    run(release, binary, &format!("{line} --cosign-key {key} -o json nodes.yaml")).json()
}

/// Signs an artifact with a throw-away key, and returns the public half.
fn sign(scratch: &Scratch, artifact: &str) -> String {
    let offline = "--tlog-upload=false --use-signing-config=false --allow-http-registry --yes";
    for line in ["generate-key-pair", &format!("sign --key cosign.key {offline} {artifact}")] {
        let mut cosign = Command::new(tool("oci", "cosign"));
        cosign.args(line.split(' ')).current_dir(scratch.root());
        cosign.env("COSIGN_PASSWORD", "").env("HOME", scratch.root()).run().ok();
    }
    scratch.read("cosign.pub")
}

pub fn record(release: &Release, binary: &str) {
    let scratch = Scratch::new();
    let storage = json!({"filesystem": {"rootdirectory": scratch.path("data")}});
    let config = json!({"version": "0.1", "storage": storage, "http": {"addr": REGISTRY}});
    let mut serve = Command::new(tool("registry", "docker-registry"));
    serve.args(["serve", &scratch.write("registry.json", config.to_string())]);
    drop(hold_address());
    let _registry = Process::start(&mut serve, &scratch.root().join("log"));
    eventually(true, || TcpStream::connect(REGISTRY).is_ok());

    let (file, tag) =
        (release.path("plugins/every-node-call.wasm"), format!("oci://{REGISTRY}/kept:1"));
    let (pushing, pulling) = (scratch.path("pushing"), scratch.path("pulling"));
    let push = format!("plugin push {file} {tag} --plain-http {REGISTRY} --cache-dir {pushing}");
    let digest = run(release, binary, &push).ok();
    release.write("cache/cosign.pub", sign(&scratch, digest.trim().trim_start_matches("oci://")));
    let mutator = |plugin: &str, taint: &str| json!({"plugin": plugin, "config": {"taint": taint}});
    let mut policy = policy("pulled", "{}");
    policy["kind"] = "NodePolicy".into();
    policy["spec"]["mutators"] =
        json!([mutator(&tag, "by-tag:NoSchedule"), mutator(digest.trim(), "by-digest:NoSchedule")]);
    release.write("cache/policy.json", in_lines(&policy));
    release.write("cache/edits.json", in_lines(&mutate(release, binary, &pulling, "")));
    copy_folder(format!("{pulling}/oci"), release.path("cache/oci"));
}

#[test]
fn a_released_cache_serves_its_plugins_while_the_registry_is_down() {
    let _never_answers = hold_address();
    for release in Release::all() {
        let cache = Scratch::new();
        // podloom distrusts a folder that others can write to, which the umask may allow.
        Command::new("mkdir").args(["-m", "700", &cache.path("oci")]).run().ok();
        copy_folder(release.path("cache/oci"), cache.path("oci"));
        let edits = mutate(&release, PODLOOM, &cache.path(""), "--registry-timeout 1s");
        release.assert_kept(differences("edits", &release.json("cache/edits.json"), &edits));
    }
}
