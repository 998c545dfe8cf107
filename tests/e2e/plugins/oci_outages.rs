//! A real registry behind a front that wants tokens, and that can be made to fail.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::plugins::oci::Registry;
use crate::support::*;

/// Requests whose path starts with the first part get the status and the body that follow.
type Fault = (&'static str, u16, &'static str);

fn answer(
    mut client: TcpStream,
    registry: &str,
    (prefix, status, body): Fault,
) -> std::io::Result<()> {
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or("");
    let (status, body) = match path {
        _ if path.starts_with(prefix) => (status, body),
        _ if path.starts_with("/token") => (200, r#"{"token": "pass"}"#),
        _ if !head.iter().any(|line| line.ends_with("Bearer pass")) => (401, ""),
        _ => {
            let mut upstream = TcpStream::connect(registry)?;
            write!(upstream, "{}\r\nConnection: close\r\n\r\n", head.join("\r\n"))?;
            return std::io::copy(&mut upstream, &mut client).map(drop);
        }
    };
    let challenge =
        format!("WWW-Authenticate: Bearer realm=\"http://{}/token\"", client.local_addr()?);
    let length = body.len();
    write!(
        client,
        "HTTP/1.1 {status} -\r\n{challenge}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    )
}

#[test]
fn a_rate_limit_or_a_token_service_that_is_down_falls_back_to_the_cache_and_a_refusal_does_not() {
    let (registry, scratch) = (Registry::start(false), Scratch::new());
    registry.push("runtime-class", "1");
    let front = TcpListener::bind("127.0.0.1:0").unwrap();
    let (host, fault) = (front.local_addr().unwrap(), Arc::new(Mutex::new(("/none", 0, ""))));
    let (upstream, current) = (registry.host.clone(), fault.clone());
    std::thread::spawn(move || {
        for client in front.incoming().flatten() {
            let _ = answer(client, &upstream, *current.lock().unwrap());
        }
    });
    let pull = || {
        let line =
            format!("plugin pull oci://{host}/team/class:1 --plain-http {host} --cache-dir cache");
        scratch.podloom(&line).env("DOCKER_CONFIG", scratch.root()).run()
    };
    let pinned = pull().ok();

    const LIMITED: &str = r#"{"errors": [{"code": "TOOMANYREQUESTS", "message": "slow down"}]}"#;
    for outage in [
        ("/v2/team", 429, LIMITED),
        ("/v2/", 429, "slow down"),
        ("/token", 503, ""),
        ("/token", 429, ""),
    ] {
        *fault.lock().unwrap() = outage;
        let output = pull();
        assert_eq!(output.ok(), pinned, "{outage:?}");
        mentions(&output.stderr, &["the digest that this tag last had"]);
    }
    *fault.lock().unwrap() = ("/v2/team/class/referrers/", 503, "");
    let key =
        rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().public_key_pem();
    let verified = scratch
        .podloom(&format!(
            "plugin pull oci://{host}/team/class:1 --plain-http {host} --cache-dir cache"
        ))
        .args(["--cosign-key", &scratch.write("key.pub", key)])
        .env("DOCKER_CONFIG", scratch.root())
        .run();
    verified.fails(2, &["503"]);
    assert!(!verified.stderr.contains("not signed"), "{}", verified.stderr);

    *fault.lock().unwrap() = ("/token", 401, "");
    pull().fails(2, &["docker login"]);
}
