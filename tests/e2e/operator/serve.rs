//! `podloom serve -p`, spoken to directly.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::damage::damage;
use crate::support::generate::{EVERY_PLUGIN, generated_workload, rounds};
use crate::support::server::{Server, review};
use crate::support::*;

#[test]
fn the_patch_is_minimal_over_both_http_versions_and_a_new_certificate() {
    let server = Server::start_with_tls(
        &policy("test", &format!("{{trace: false, mutators: [{THREE_EDITS}]}}")).to_string(),
    );
    let pod = review(&workload(
        "Pod",
        "web",
        "{tolerations: [{key: own, operator: Exists}], nodeSelector: {a/b: c}, volumes: [{name: v}]}",
    ));
    let expected = yaml("[
        {op: add, path: /spec/tolerations/1, value: {key: sandbox, operator: Equal, value: 'true', effect: NoSchedule}},
        {op: add, path: /spec/nodeSelector/pool, value: sandbox},
        {op: add, path: /spec/runtimeClassName, value: gvisor}]");
    assert_eq!(
        server.answer(&pod),
        json!({"uid": "1", "allowed": true, "patchType": "JSONPatch", "patch": expected})
    );

    let curl = |url: String, flags: &[&str]| {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--noproxy", "*", "--data-binary", "@-", "-w", " %{http_version}"]);
        curl.args(flags).arg(url).feed(pod.to_string()).text()
    };
    let authority = server.scratch.path("ca.crt");
    let over_tls = || curl(server.url("/mutate?timeout=10s"), &["--http2", "--cacert", &authority]);
    mentions(&over_tls(), &["JSONPatch", "} 1.1"]);
    issue_certificate(&server.scratch);
    eventually(true, || over_tls().contains("JSONPatch"));

    // curl cannot be made to offer HTTP/2 alone in a handshake.
    let mut openssl = Command::new("openssl");
    openssl.args(["s_client", "-alpn", "h2", "-connect", &format!("127.0.0.1:{}", server.port)]);
    mentions(&String::from_utf8_lossy(&openssl.feed("").stdout), &["ALPN protocol: h2"]);
    let bare = Server::start(Scratch::new(), &chain(THREE_EDITS), "");
    mentions(&curl(bare.url("/mutate"), &["--http2-prior-knowledge"]), &["JSONPatch", "} 2"]);
}

#[test]
fn bad_requests_get_clear_answers_and_the_server_lives() {
    let server = Server::start(Scratch::new(), &chain(THREE_EDITS), "");
    let mut silent = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    let mut slow = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    slow.write_all(b"POST /mutate HTTP/1.1\r\nhost: x\r\ncontent-length: 100\r\n\r\n{").unwrap();

    let good = review(&workload("Deployment", "web", "{}"));
    for body in [
        String::new(),
        "{}".into(),
        "[".repeat(100_000),
        good.to_string().replace("\"object\"", "\"other\""),
    ] {
        let (status, text) = server.post(body);
        assert_eq!(status, 400);
        mentions(&text, &["not an AdmissionReview"]);
    }
    let mut large = good.clone();
    large["request"]["object"]["metadata"]["annotations"]["big"] = "x".repeat(7 << 20).into();
    assert_eq!(server.answer(&large)["allowed"], true);
    let mut oversized = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    write!(
        oversized,
        "POST /mutate HTTP/1.1\r\nhost: x\r\ncontent-length: {}\r\n\r\n",
        (16 << 20) + 1
    )
    .unwrap();
    let mut wrong_type = good.clone();
    wrong_type["request"]["object"]["spec"]["template"]["spec"]["tolerations"] = "none".into();
    mentions(
        &server.answer(&wrong_type)["status"]["message"].to_string(),
        &["spec.tolerations: expected a list"],
    );

    for (stream, words) in
        [(&mut oversized, &["413", "16 MiB"][..]), (&mut slow, &["408"]), (&mut silent, &[])]
    {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        mentions(&answer, words);
    }
    assert_eq!(
        (http::get(&server.url("/mutate")).0, http::get(&server.url("/other")).0),
        (405, 404)
    );
    mentions(
        &http::get(&server.url("/metrics")).1,
        &[r#"podloom_reviews_total{outcome="malformed"} 6"#],
    );
}

#[test]
fn connections_and_large_reviews_past_their_limits_are_shed() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let server = Server::start(Scratch::new(), &chain(THREE_EDITS), "");
    let connect = || TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    let shed = || {
        http::get(&server.url("/metrics")).1.contains("podloom_reviews_total{outcome=\"shed\"} 1\n")
    };

    // The test's own client holds the one other connection.
    let mut crowd: Vec<_> = (1..1024).map(|_| connect()).collect();
    assert!(!shed());
    crowd.push(connect());
    eventually(true, shed);
    crowd.clear();

    let mut large = review(&workload("Deployment", "web", "{}"));
    large["request"]["object"]["metadata"]["annotations"]["big"] = "x".repeat(200 << 10).into();
    eventually(200, || server.post(large.to_string()).0);
    for _ in 0..2 {
        let mut unfinished = connect();
        write!(
            unfinished,
            "POST /mutate HTTP/1.1\r\nhost: x\r\ncontent-length: {}\r\n\r\n",
            16 << 20
        )
        .unwrap();
        unfinished.write_all(&vec![b' '; (16 << 20) - 1]).unwrap();
        crowd.push(unfinished);
    }
    large["request"]["object"]["metadata"]["annotations"]["big"] = "x".repeat(400 << 10).into();
    eventually(true, || server.post(large.to_string()).1.contains("too many large reviews"));
    // The client may first try the connection that was closed on that refusal.
    let small = review(&workload("Pod", "web", "{}")).to_string();
    assert!((0..2).any(|_| server.post(small.clone()).1.contains(r#""allowed":true"#)));
}

#[test]
fn damaged_reviews_get_an_answer_whose_patch_applies() {
    let server = Server::start(Scratch::new(), &chain(&EVERY_PLUGIN.join(",")), "");
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..rounds(600) {
        let mut sent = review(&generated_workload(&mut rng, "web"));
        if rng.bool() && sent["request"]["kind"]["kind"] != "Pod" {
            let mut old = sent["request"]["object"].clone();
            let patch =
                serde_json::from_value::<json_patch::Patch>(server.answer(&sent)["patch"].clone())
                    .unwrap_or_default();
            json_patch::patch(&mut old, &patch).unwrap();
            if let Some(Value::String(text)) =
                old.pointer_mut("/metadata/annotations/podloom.dev~1record")
            {
                let mut record = serde_json::from_str(text).unwrap();
                damage(&mut rng, &mut record);
                *text = record.to_string();
            }
            (sent["request"]["operation"], sent["request"]["oldObject"]) = ("UPDATE".into(), old);
        }
        let part = rng
            .choice(["/request", "/request/object", "/request/object/spec", "/request/object/spec"])
            .unwrap();
        damage(&mut rng, sent.pointer_mut(part).unwrap());
        let (status, text) = server.post(sent.to_string());
        assert!(status == 200 || status == 400, "{status} {text} for {sent}");
        if let Some(patch) = (status == 200)
            .then(|| server.answer(&sent))
            .as_ref()
            .and_then(|answer| answer.get("patch"))
        {
            let patch: json_patch::Patch = serde_json::from_value(patch.clone()).unwrap();
            json_patch::patch(&mut sent["request"]["object"].clone(), &patch)
                .unwrap_or_else(|error| panic!("{error}: {sent}"));
        }
    }
}

#[test]
fn a_looping_plugin_is_shed_while_other_requests_are_served() {
    let hostile = policy(
        "hostile",
        "{match: {kinds: [Job]}, mutators: [{plugin: unruly, config: {act: loop}}]}",
    );
    let rude = policy(
        "rude",
        "{match: {kinds: [CronJob]}, mode: Audit, mutators: [{plugin: unruly, config: {act: deny}}]}",
    );
    let policies = list([hostile, rude, policy("fine", &format!("mutators: [{THREE_EDITS}]"))]);
    let server = Server::start(Scratch::new(), &policies, &format!("--plugin-dir {}", unruly()));
    let warnings = server.answer(&review(&workload("CronJob", "web", "{}")))["warnings"].clone();
    mentions(warnings[0].as_str().unwrap(), &[r"not\u{1b}[2J here\nerror: forged"]);

    let job = review(&workload("Job", "web", "{}")).to_string();
    let answers: Vec<_> = std::thread::scope(|scope| {
        let flood: Vec<_> = (0..120).map(|_| scope.spawn(|| server.post(job.clone()))).collect();
        while flood.iter().any(|thread| !thread.is_finished()) {
            assert_eq!(http::get(&server.url("/healthz")).0, 200);
            assert_eq!(server.answer(&review(&workload("Pod", "web", "{}")))["allowed"], true);
        }
        flood.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let with = |status, words| {
        answers.iter().filter(|answer| answer.0 == status && answer.1.contains(words)).count()
    };
    let (failed, shed) = (with(200, "exceeded its 250 ms deadline"), with(503, "overloaded"));
    assert!(failed > 0 && shed > 0 && failed + shed == answers.len(), "{answers:?}");
}

#[test]
fn plugins_and_policies_are_swapped_under_load_without_losing_a_request() {
    let scratch = Scratch::new();
    let bundled =
        |name: &str| std::fs::read(repository(&format!("host/bundled/{name}.wasm"))).unwrap();
    // The layout of a mounted ConfigMap, whose update swaps the `..data` link.
    let publish = |scratch: &Scratch, version: usize, bytes: &[u8]| {
        scratch.write(&format!("plugins/..{version}/mine.wasm"), bytes);
        std::os::unix::fs::symlink(format!("..{version}"), scratch.path("plugins/..next")).unwrap();
        std::fs::rename(scratch.path("plugins/..next"), scratch.path("plugins/..data")).unwrap();
    };
    publish(&scratch, 0, &bundled("runtime-class"));
    std::os::unix::fs::symlink("..data/mine.wasm", scratch.path("plugins/mine.wasm")).unwrap();
    let mine = |name: &str| {
        chain(&format!(
            "{{plugin: mine, config: {{name: {name}}}, grants: [runtime-class, priority-class]}}"
        ))
    };
    let mut server = Server::start(scratch, &mine("a"), "--plugin-dir plugins");
    let pod = review(&workload("Pod", "web", "{}"));
    let edit = || {
        let patch = &server.answer(&pod)["patch"][0];
        format!("{}={}", patch["path"].as_str().unwrap(), patch["value"].as_str().unwrap())
    };
    let is_ready = || {
        http::get(&server.url("/metrics"))
            .1
            .contains(r#"podloom_policy_ready{kind="SchedulingPolicy",policy="test"} 1"#)
    };

    let running = AtomicBool::new(true);
    std::thread::scope(|scope| {
        let _guard = Running(&running);
        scope.spawn(|| {
            while running.load(SeqCst) {
                edit();
            }
        });
        for version in 1..=4 {
            let (plugin, field) =
                [("runtime-class", "runtime"), ("priority-class", "priority")][version % 2];
            publish(&server.scratch, version, &bundled(plugin));
            eventually(format!("/spec/{field}ClassName=a"), edit);
        }
        server.scratch.write("policy.yaml", mine("b"));
        eventually("/spec/runtimeClassName=b", edit);
        publish(&server.scratch, 5, b"half a fi");
        eventually(false, is_ready);
        publish(&server.scratch, 6, &bundled("runtime-class"));
        eventually(true, is_ready);
        std::fs::remove_file(server.scratch.path("plugins/mine.wasm")).unwrap();
        eventually(false, is_ready);
        server.scratch.write("policy.yaml", "{broken");
        eventually(true, || server.scratch.read("log").contains("cannot read the policy files"));
        assert_eq!(edit(), "/spec/runtimeClassName=b");
        server.scratch.write("policy.yaml", format!("{}\n---\n{}", mine("b"), chain("")));
        eventually(true, || server.scratch.read("log").contains("already a policy `test`"));
        assert_eq!(edit(), "/spec/runtimeClassName=b");
    });
    server.process.terminate();
    assert!(server.process.0.wait().unwrap().success());
}

#[test]
fn a_policys_test_file_in_the_same_folder_is_passed_over() {
    let scratch = Scratch::new();
    scratch.write("policy.test.yaml", "- expect: {}");
    let policy = chain("{plugin: runtime-class, config: {name: gvisor}}");
    let server = Server::start(scratch, &policy, "-p .");
    let answer = server.answer(&review(&workload("Pod", "web", "{}")));
    assert_eq!(answer["patch"][0]["value"], "gvisor");
}
