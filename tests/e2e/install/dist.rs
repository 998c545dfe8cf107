//! `cargo xtask dist`, and its files in use.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use super::image::unpack;
use crate::support::image::{VERSION, xtask};
use crate::support::real_node::{RealNode, app};
use crate::support::*;

/// On the node's own loopback.
const REGISTRY: &str = "localhost:5001";
const IS_AMD64: bool = cfg!(target_arch = "x86_64");
const NATIVE: &str = if IS_AMD64 { "amd64" } else { "arm64" };
const FOREIGN: &str = if IS_AMD64 { "arm64" } else { "amd64" };

fn dist(binaries: &[&str], output: &str, more: &[&str]) -> Output {
    let image = format!("{REGISTRY}/Team/podloom");
    let mut args = vec!["--repository", "https://example.com/Team/podloom/", "--image", &image];
    args.extend(binaries.iter().flat_map(|binary| ["--binary", binary]));
    xtask("dist", &[&args, more, &["--output", output]].concat())
}

/// Nothing here builds for other platforms, so these two have only their headers right.
fn stand_ins(scratch: &Scratch) -> [String; 2] {
    let mut linux = fs::read("/bin/sh").unwrap();
    linux[18] = if IS_AMD64 { 183 } else { 62 };
    scratch.write("linux/podloom-libraries/lib/libc.so.6", "brought along");
    let mac = [0xfeed_facf_u32, 0x0100_000c, 0, 2, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
    [scratch.write("linux/podloom", linux), scratch.write("mac/podloom", mac)]
}

/// A file of the release. That is made once, since it takes seconds.
fn released(name: &str) -> String {
    static FOLDER: LazyLock<&str> = LazyLock::new(|| {
        let (folder, scratch) = (concat!(env!("CARGO_TARGET_TMPDIR"), "/dist"), Scratch::new());
        let [linux, mac] = stand_ins(&scratch);
        let _ = fs::remove_dir_all(folder);
        dist(&[&linux, PODLOOM, &mac], folder, &["--tag", &format!("v{VERSION}")]).ok();
        folder
    });
    format!("{}/{}", *FOLDER, name.replace("VERSION", VERSION))
}

#[test]
fn the_unpacked_archive_runs_the_main_job_and_completes_a_command() {
    let scratch = Scratch::new();
    unpack(&released(&format!("podloom-VERSION-linux-{NATIVE}.tar.gz")), &scratch.path(""));
    let script = "./podloom mutate -p examples/policy.yaml examples/app.yaml; \
        source completions/podloom.bash; COMP_WORDS=(podloom sur) COMP_CWORD=1; \
        _podloom podloom sur podloom; echo \"completed: ${COMPREPLY[*]}\"";
    let mut shell = Command::new("bash");
    shell.args(["-ec", script]).current_dir(scratch.root()).env("PODLOOM_CACHE_DIR", CACHE);
    mentions(&shell.run().ok(), &["runtimeClassName: gvisor", "completed: survey"]);
}

#[test]
fn the_checksums_the_krew_manifest_and_the_bill_of_materials_describe_the_files() {
    let checked =
        Command::new("sha256sum").args(["-c", "SHA256SUMS"]).current_dir(released("")).run().ok();
    assert_eq!(checked.lines().count() + 1, fs::read_dir(released("")).unwrap().count());

    let read = |name: &str| fs::read_to_string(released(name)).unwrap();
    let (sums, krew) = (read("SHA256SUMS"), yaml(&read("podloom.yaml")));
    let platforms = krew["spec"]["platforms"].as_array().unwrap();
    assert_eq!(platforms.len(), 3);
    for platform in platforms {
        let label = |key: &str| platform["selector"]["matchLabels"][key].as_str().unwrap();
        let name = format!("podloom-{VERSION}-{}-{}.tar.gz", label("os"), label("arch"));
        let url = format!("https://example.com/Team/podloom/releases/download/v{VERSION}/{name}");
        assert_eq!(platform["uri"], url);
        mentions(&sums, &[&format!("{}  {name}", platform["sha256"].as_str().unwrap())]);
    }

    let bill: Value = serde_json::from_str(&read("podloom-VERSION.cdx.json")).unwrap();
    let find =
        |name: &str| bill["components"].as_array().unwrap().iter().find(|one| one["name"] == name);
    assert_eq!(
        find("wasmtime").unwrap()["licenses"][0]["expression"],
        "Apache-2.0 WITH LLVM-exception"
    );
    // Of a bundled plugin, of a Mac, and of the image; then of the tests alone.
    let names = ["tolerations", "security-framework", "/lib/libc.so.6", "pulldown-cmark"];
    assert_eq!(names.map(|name| find(name).is_some()), [true, true, true, false]);
    assert!(!bill.to_string().contains(env!("CARGO_MANIFEST_DIR").trim_end_matches("host")));
}

#[test]
fn a_release_that_would_be_wrong_is_refused_and_nothing_is_written() {
    let scratch = Scratch::new();
    let ([linux, mac], output) = (stand_ins(&scratch), scratch.path("dist"));
    dist(&[&linux, &mac], &output, &[]).fails(1, &["a binary that runs here"]);
    dist(&[&mac, &mac], &output, &[]).fails(1, &["two binaries are for darwin-arm64"]);
    dist(&["/bin/true"], &output, &[]).fails(1, &["is not podloom"]);
    dist(&[PODLOOM], &output, &["--tag", "v9.9.9"]).fails(1, &["v9.9.9", VERSION]);
    dist(&[PODLOOM], &scratch.path("mac"), &[]).fails(1, &["is not empty"]);
    assert!(!fs::exists(&output).unwrap());
}

/// With the commands of the release workflow.
pub fn install_from_a_registry(node: &RealNode) {
    let config = json!({"version": "0.1", "storage": {"filesystem": {"rootdirectory": "blobs"}}, "http": {"addr": REGISTRY}});
    node.scratch.write("releases.json", config.to_string());
    let mut serve = node.command(tool("registry", "docker-registry"), "serve releases.json");
    let _registry = Process::start(&mut serve, &node.scratch.root().join("releases.log"));
    eventually(true, || node.scratch.read("releases.log").contains("listening on"));

    let (name, oras) = (format!("{REGISTRY}/team/podloom"), |line: String| {
        node.command(tool("oci", "oras"), &line).run()
    });
    let archive = released("podloom-VERSION-image.tar");
    oras(format!("cp --from-oci-layout {archive}:{VERSION} {name}:{VERSION}")).ok();
    let chart = released("podloom-VERSION.tgz");
    node.helm(&format!("push {chart} oci://{name}/charts --plain-http")).run().ok();
    let index = oras(format!("manifest fetch {name}:{VERSION}")).json();
    let platforms =
        index["manifests"].as_array().unwrap().iter().map(|one| &one["platform"]["architecture"]);
    assert_eq!(platforms.collect::<Vec<_>>(), ["amd64", "arm64"]);
    let foreign =
        oras(format!("manifest fetch-config {name}:{VERSION} --platform linux/{FOREIGN}"));
    assert_eq!(foreign.json()["architecture"], FOREIGN);

    let source = format!("oci://{name}/charts/podloom --version {VERSION} --plain-http");
    node.helm(&format!("install podloom {source} -n podloom --set replicas=1")).run().ok();
    node.await_podloom();
    let running = node.podloom_pods()[0]["status"]["containerStatuses"][0]["imageID"].clone();
    mentions(running.as_str().unwrap(), &[&format!("{name}@sha256:")]);
    node.enforce(yaml(&chain("{plugin: node-selector, config: {labels: {from: release}}}")));
    eventually(true, || {
        let admitted =
            node.kubectl("create --dry-run=server -o json -f -").feed(app("probe").to_string());
        admitted.text().contains(r#""from": "release""#)
    });
}
