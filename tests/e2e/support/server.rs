//! `podloom serve -p` as a process, and reviews to send it.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

pub struct Server {
    pub scratch: Scratch,
    pub process: Process,
    pub port: u16,
    scheme: &'static str,
}

pub fn review(object: &Value) -> Value {
    let (group, version) =
        object["apiVersion"].as_str().unwrap().rsplit_once('/').unwrap_or(("", "v1"));
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1", "operation": "CREATE", "namespace": "default", "userInfo": {"username": "someone"},
        "kind": {"group": group, "version": version, "kind": object["kind"]}, "object": object,
    }})
}

impl Server {
    pub fn start(scratch: Scratch, policy: &str, flags: &str) -> Self {
        scratch.write("policy.yaml", policy);
        let (port, scheme) = (free_port(), if flags.contains("--tls") { "https" } else { "http" });
        let mut command =
            scratch.podloom(&format!("serve -p policy.yaml --listen 127.0.0.1:{port} {flags}"));
        let server = Self {
            process: Process::start(&mut command, &scratch.root().join("log")),
            scratch,
            port,
            scheme,
        };
        eventually(200, || http::get(&server.url("/readyz")).0);
        server
    }

    pub fn start_with_tls(policy: &str) -> Self {
        let scratch = Scratch::new();
        issue_certificate(&scratch);
        Self::start(scratch, policy, "--tls-cert tls.crt --tls-key tls.key")
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://127.0.0.1:{}{path}", self.scheme, self.port)
    }

    pub fn authority(&self) -> String {
        BASE64_STANDARD.encode(self.scratch.read("ca.crt"))
    }

    pub fn post(&self, body: String) -> (u16, String) {
        http::send("POST", &self.url("/mutate"), &[], body)
    }

    /// The response, with its patch decoded.
    #[track_caller]
    pub fn answer(&self, review: &Value) -> Value {
        let (status, body) = self.post(review.to_string());
        assert_eq!(status, 200, "{body}");
        let mut response = serde_json::from_str::<Value>(&body).unwrap()["response"].clone();
        if let Some(patch) = response["patch"].as_str() {
            response["patch"] =
                serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        }
        response
    }
}
