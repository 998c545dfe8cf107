//! Registries that hang, throttle or send nonsense, and credential helpers.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{TO_ARM, selected};
use crate::support::server::{Server, review};
use crate::support::*;

const ARM_INDEX: &str =
    r#"{"manifests": [{"platform": {"os": "linux", "architecture": "arm64"}}]}"#;

/// It answers by the name of the repository.
struct OddRegistry {
    host: String,
    log: Arc<RequestLog>,
}

#[derive(Default)]
struct RequestLog {
    count: AtomicUsize,
    has_been_hung_up_on: AtomicBool,
}

fn answer(mut client: TcpStream, log: &RequestLog) -> std::io::Result<()> {
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let first = head.first().cloned().unwrap_or_default();
    log.count.fetch_add(1, SeqCst);
    let has = |text: &str| head.iter().any(|line| line.contains(text));
    let realm =
        format!("WWW-Authenticate: Bearer realm=\"http://{}/token\"\r\n", client.local_addr()?);
    let (status, headers, body) = match first.split('/').nth(2).unwrap_or("") {
        _ if has(" /token") && has(&BASE64_STANDARD.encode("ann:secret")) => {
            (200, "", r#"{"token": "pass"}"#)
        }
        _ if has(" /token") => (401, "", ""),
        "library" if has("Bearer pass") => (200, "", ARM_INDEX),
        "library" => (401, &*realm, ""),
        "hangs" => {
            let waited = std::io::copy(&mut client, &mut std::io::sink());
            log.has_been_hung_up_on.store(true, SeqCst);
            return waited.map(drop);
        }
        "throttles" => (429, "Retry-After: 100\r\n", ""),
        "redirects" => (307, "Location: /v2/redirects/manifests/again\r\n", ""),
        "circular" => (
            200,
            "",
            r#"{"manifests": [{"mediaType": "application/vnd.oci.image.index.v1+json", "digest": "1"}]}"#,
        ),
        "endless" if has("GET ") => {
            client.write_all(b"HTTP/1.1 200 -\r\nConnection: close\r\n\r\n{\"manifests\": [")?;
            loop {
                client.write_all("{},".repeat(10_000).as_bytes())?;
            }
        }
        "escapes" => (200, "", r#"{"config": {"digest": "../../../token"}}"#),
        "garbled" => (200, "", "<html>"),
        _ => (200, "", ARM_INDEX),
    };
    let (length, body) = (body.len(), if has("HEAD ") { "" } else { body });
    write!(
        client,
        "HTTP/1.1 {status} -\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    )
}

impl OddRegistry {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (host, log) =
            (listener.local_addr().unwrap().to_string(), Arc::<RequestLog>::default());
        let shared = log.clone();
        std::thread::spawn(move || {
            for (client, log) in listener.incoming().flatten().zip(std::iter::repeat(shared)) {
                std::thread::spawn(move || answer(client, &log));
            }
        });
        Self { host, log }
    }

    fn deployment(&self, image: &str) -> Value {
        let spec = format!("{{containers: [{{name: app, image: '{}/{image}'}}]}}", self.host);
        workload("Deployment", "web", &spec)
    }

    /// How many requests have come since the last call.
    fn asked(&self) -> usize {
        self.log.count.swap(0, SeqCst)
    }
}

#[test]
fn a_registry_that_misbehaves_costs_few_requests_and_moves_nothing() {
    let registry = OddRegistry::start();
    let line = format!("mutate --plain-http {} --registry-timeout", registry.host);
    let wrong_digest = format!("sound@sha256:{}", "0".repeat(64));
    for (image, why, most_requests) in [
        ("endless", "more than 4 MiB", 2),
        ("circular", "names no platform", 2),
        ("redirects", "redirect", 11),
        ("escapes", "no image manifest", 2),
        ("garbled", "no image manifest", 2),
        (&wrong_digest, "instead", 1),
    ] {
        let output = with_policy(
            &format!("{line} 10s"),
            &chain(TO_ARM),
            registry.deployment(image).to_string(),
        );
        assert_eq!(selected(&output.json()), "", "{image}");
        mentions(&output.stderr, &[why]);
        assert!((1..=most_requests).contains(&registry.asked()), "{image}");
    }
    for (name, limit, why) in
        [("hangs", "1s", "did not answer within 1s"), ("throttles", "10s", "limits the rate")]
    {
        let many = (0..100).map(|tag| registry.deployment(&format!("{name}:{tag}")));
        let output = with_policy(&format!("{line} {limit}"), &chain(TO_ARM), list(many));
        assert!(!output.ok().contains("nodeSelector"));
        mentions(&output.stderr, &[why, "99 other images"]);
        assert!((1..=16).contains(&registry.asked()), "{name}");
    }
}

#[test]
fn a_review_is_answered_while_the_registry_hangs_and_only_a_listed_one_is_asked() {
    let registry = OddRegistry::start();
    let flags = format!("--plain-http {0} --image-registry {0}", registry.host);
    let server = Server::start(Scratch::new(), &chain(TO_ARM), &flags);
    let answer = server.answer(&review(&registry.deployment("hangs")));
    assert_eq!(answer["allowed"], true);
    assert!(!answer["patch"].to_string().contains("nodeSelector"));
    mentions(&answer["warnings"].to_string(), &["cannot be read"]);
    // The review has not waited for the fetch to end.
    assert!(!registry.log.has_been_hung_up_on.load(SeqCst));
    mentions(
        &server.answer(&review(&registry.deployment("sound")))["patch"].to_string(),
        &["arm64"],
    );

    registry.asked();
    let (scratch, port) = (Scratch::new(), free_port());
    scratch.write("policy.yaml", chain(TO_ARM));
    let line =
        format!("serve -p policy.yaml --listen 127.0.0.1:{port} --plain-http {}", registry.host);
    let mut serve = scratch.podloom(&line);
    let _default = Process::start(serve.env_remove(IMAGE_REGISTRY), &scratch.root().join("log"));
    eventually(200, || http::get(&format!("http://127.0.0.1:{port}/readyz")).0);
    let body = review(&registry.deployment("sound")).to_string();
    let (_, answer) = http::send("POST", &format!("http://127.0.0.1:{port}/mutate"), &[], body);
    mentions(&answer, &["\"allowed\":true", "cannot be read"]);
    assert_eq!(registry.asked(), 0);
}

#[test]
fn an_empty_answer_of_a_credential_helper_does_not_end_the_search() {
    let (registry, scratch) = (OddRegistry::start(), Scratch::new());
    let helper = format!(
        r#"#!/bin/sh
read key
if [ "$key" = "{}" ]; then user=ann secret=secret; fi
echo "{{\"Username\": \"$user\", \"Secret\": \"$secret\"}}"
"#,
        registry.host
    );
    let helper = scratch.write("docker-credential-test", helper);
    std::fs::set_permissions(helper, std::fs::Permissions::from_mode(0o755)).unwrap();
    scratch.write("config.json", r#"{"credsStore": "test"}"#);
    scratch.write("policy.yaml", chain(TO_ARM));
    let mut mutate =
        scratch.podloom(&format!("mutate -p policy.yaml --plain-http {}", registry.host));
    mutate.env("DOCKER_CONFIG", scratch.root()).env("PATH", path_with(scratch.root()));
    let output = mutate.feed(registry.deployment("library/app").to_string());
    assert_eq!(selected(&output.json()), "arm64", "{}", output.stderr);
}
