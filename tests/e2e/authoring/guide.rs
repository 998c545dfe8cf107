//! The author's guide, followed in a temporary folder, and then in a cluster.

use std::fs;

use super::{shell, without_sdk};
use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

/// Each language's heading, the project that it makes, and its plugin's source.
const PROJECTS: [(&str, &str, &str); 4] = [
    ("## Rust", "team-pool", "src/lib.rs"),
    ("## Go", "go-pool", "plugin.go"),
    ("## TypeScript", "ts-pool", "plugin.ts"),
    ("## Python", "py-pool", "plugin.py"),
];

/// The first block of this language below a heading of the guide.
fn block(heading: &str, language: &str) -> String {
    let guide = fs::read_to_string(repository("docs/writing-plugins.md")).unwrap();
    let section = guide.split_once(heading).unwrap().1;
    let rest = section.split_once(&format!("```{language}\n")).unwrap().1;
    rest.split_once("```").unwrap().0.to_owned()
}

fn of_team(name: &str) -> Value {
    let mut web = workload("Deployment", name, "{}");
    web["spec"]["template"]["metadata"]["labels"]["team"] = "search".into();
    web
}

#[test]
fn it_leads_to_a_plugin_in_a_running_operator_in_each_language() {
    let scratch = Scratch::new();
    for (heading, name, source) in PROJECTS {
        let followed = shell(&scratch, "", &block(heading, "sh"));
        mentions(&followed.ok(), &["5 passed, 0 failed"]);
        mentions(&followed.stderr, &["of the 250 ms allowed", "MiB of 64 MiB"]);
        mentions(&scratch.read(&format!("{name}/README.md")), &[name, source]);
        mentions(&scratch.read(&format!("{name}/.gitignore")), &["*.wasm"]);
        let cases = scratch.read(&format!("{name}/cases.yaml"));
        assert_eq!(cases, scratch.read("team-pool/cases.yaml"));
    }
    let samples = [("go", 30), ("ts", 20), ("python", 20)];
    for ((language, lines), (heading, name, source)) in samples.into_iter().zip(&PROJECTS[1..]) {
        let source = scratch.read(&format!("{name}/{source}"));
        assert!(source.lines().count() < lines);
        assert_eq!(source, block(heading, language));
    }
    assert!(fs::metadata(scratch.path("team-pool/team-pool.wasm")).unwrap().len() < 150_000);
    assert!(scratch.read("team-pool/src/lib.rs").lines().count() < 40);

    // podloom gathers for a plugin only what its imports could read.
    let in_go = fs::read(scratch.path("go-pool/go-pool.wasm")).unwrap();
    let imports = |method: &str| {
        memchr::memmem::find(&in_go, format!("[method]pod.{method}").as_bytes()).is_some()
    };
    assert!(imports("labels") && !imports("could-run"));

    let cluster = Cluster::start();
    cluster
        .scratch
        .write("plugins/wasi.wasm", fs::read(format!("{}/wasi.wasm", without_sdk())).unwrap());
    let mut operator = Operator::install(&cluster, "--set plugins.configMap=podloom-plugins");
    settings_that_break_a_schema_are_refused(&cluster);
    for (_, name, _) in PROJECTS {
        let component = fs::read(scratch.path(&format!("{name}/{name}.wasm"))).unwrap();
        if ["go-pool", "ts-pool"].contains(&name) {
            mount_compressed(&cluster, &scratch, name);
        } else {
            cluster.scratch.write(&format!("plugins/{name}.wasm"), &component);
        }
        operator.enforce(yaml(&scratch.read(&format!("{name}/policy.yaml"))));
        let stored = cluster.write("POST", "deployments", &of_team(name));
        assert_eq!(pod_spec(&stored)["nodeSelector"], json!({"pool": "search"}));
        mentions(&stored["metadata"]["annotations"].to_string(), &[name]);
        if name == "py-pool" {
            a_replica_that_is_compiling_is_live_and_gives_no_wrong_answer(
                &cluster,
                &mut operator,
                component,
            );
        }
        cluster.kubectl(&format!("delete schedulingpolicy {name}")).run().ok();
    }
}

/// The API server must take the file in a ConfigMap. The test then plays the kubelet, which would mount it.
fn mount_compressed(cluster: &Cluster, scratch: &Scratch, name: &str) {
    shell(scratch, name, &format!("gzip -9 -k {name}.wasm")).ok();
    let file = scratch.path(&format!("{name}/{name}.wasm.gz"));
    cluster.kubectl(&format!("create configmap {name} --from-file={file}")).run().ok();
    cluster.scratch.write(&format!("plugins/{name}.wasm.gz"), fs::read(file).unwrap());
}

/// The plugin's schema requires `act`, although it can do without.
fn settings_that_break_a_schema_are_refused(cluster: &Cluster) {
    let (status, refusal) = cluster.try_create(&policy("new", "mutators: [{plugin: wasi}]"));
    assert_eq!(status, 400);
    mentions(&refusal.to_string(), &["spec.mutators[0].config", "missing field `act`"]);
}

fn a_replica_that_is_compiling_is_live_and_gives_no_wrong_answer(
    cluster: &Cluster,
    operator: &mut Operator,
    mut component: Vec<u8>,
) {
    // A custom section, so that it is in no cache.
    component.extend([0, 10, 1, b'x']);
    component.extend(fastrand::u64(..).to_le_bytes());
    operator.replicas.clear();
    cluster.scratch.write("plugins/py-pool.wasm", component);
    operator.add_unready_replica();
    let replica = &operator.replicas[0];
    eventually(200, || replica.get("/healthz").0);
    assert_eq!(replica.get("/readyz").0, 503);
    eventually(201, || {
        assert_eq!(replica.get("/healthz").0, 200);
        let (status, answer) = cluster.request("POST", "deployments?dryRun=All", &of_team("early"));
        assert!(status == 500 || pod_spec(&answer)["nodeSelector"]["pool"] == "search", "{answer}");
        status
    });
    eventually(200, || replica.get("/readyz").0);
}
