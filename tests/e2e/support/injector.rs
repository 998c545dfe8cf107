//! A webhook that adds a sidecar to every Pod, as a service mesh does.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::*;

fn answer(
    stream: StreamOwned<ServerConnection, TcpStream>,
    sidecar: &Value,
) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let lengths: Vec<usize> =
        head.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).collect();
    let mut body = vec![0; lengths.iter().sum()];
    reader.read_exact(&mut body)?;
    let mut review: Value = serde_json::from_slice(&body)?;
    let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": sidecar}]).to_string();
    let uid = review["request"].take()["uid"].take();
    review["response"] = json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)});
    let (body, stream) = (review.to_string(), reader.get_mut());
    let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close";
    write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    stream.flush()
}

/// Serves on loopback until the tests end, and returns its registration.
pub fn start_injector(name: &str, sidecar: Value) -> Value {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(certified.signing_key.serialize_der());
    #[allow(deprecated, reason = "it is the provider that podloom is built with")]
    let config = ServerConfig::builder().with_no_client_auth();
    let config =
        Arc::new(config.with_single_cert(vec![certified.cert.der().clone()], key.into()).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let _ = answer(
                StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream),
                &sidecar,
            );
        }
    });
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": name},
        "webhooks": [{
            "name": "injector.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(certified.cert.pem())},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        }],
    })
}
