//! Container images in a real registry. They have no layers, since nothing runs them.

use super::*;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

/// An attestation, as `docker buildx` adds one to an index.
pub const ATTESTATION: &str = "unknown/unknown";

pub struct ImageRepository {
    pub host: String,
}

pub fn digest_of(text: &str) -> String {
    format!("sha256:{}", hex::encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes())))
}

fn platform(name: &str) -> Value {
    let (os, architecture) = name.split_once('/').unwrap();
    json!({"os": os, "architecture": architecture})
}

impl ImageRepository {
    fn put(&self, name: &str, media_type: &str, manifest: Value) -> Value {
        let (url, text) =
            (format!("http://{}/v2/app/manifests/{name}", self.host), manifest.to_string());
        let (status, answer) =
            http::send("PUT", &url, &[("content-type", media_type)], text.clone());
        assert_eq!(status, 201, "{answer}");
        json!({"mediaType": media_type, "digest": digest_of(&text), "size": text.len()})
    }

    fn put_single(&self, tag: &str, of: &str) -> Value {
        let config = platform(of).to_string();
        let digest = digest_of(&config);
        let upload = http::location(&format!("http://{}/v2/app/blobs/uploads/", self.host));
        assert_eq!(
            http::send("PUT", &format!("{upload}&digest={digest}"), &[], config.clone()).0,
            201
        );
        let config = json!({"mediaType": "application/vnd.oci.image.config.v1+json", "digest": digest, "size": config.len()});
        self.put(
            tag,
            MANIFEST,
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": []}),
        )
    }

    pub fn name(&self, tag: &str) -> String {
        format!("{}/app:{tag}", self.host)
    }

    /// One platform makes a single manifest, and more an index. Returns the digest.
    pub fn push(&self, tag: &str, platforms: &[&str]) -> String {
        let entry = |name: &&str| {
            let mut entry = self.put_single("part", name);
            entry["platform"] = platform(name);
            if *name == ATTESTATION {
                entry["annotations"] = json!({"vnd.docker.reference.type": "attestation-manifest"});
            }
            entry
        };
        let pushed = match platforms {
            [only] => self.put_single(tag, only),
            _ => {
                let entries: Vec<_> = platforms.iter().map(entry).collect();
                self.put(
                    tag,
                    INDEX,
                    json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": entries}),
                )
            }
        };
        pushed["digest"].as_str().unwrap().to_owned()
    }

    /// Pushes the tags `both`, `amd` and `attested`.
    pub fn stocked(host: &str) -> Self {
        let images = Self { host: host.to_owned() };
        images.push("both", &["linux/amd64", "linux/arm64", ATTESTATION]);
        images.push("amd", &["linux/amd64"]);
        images.push("attested", &["linux/amd64", ATTESTATION]);
        images
    }

    /// A Deployment with the image of this tag.
    pub fn deployment(&self, name: &str, tag: &str) -> Value {
        workload(
            "Deployment",
            name,
            &format!("{{containers: [{{name: app, image: '{}'}}]}}", self.name(tag)),
        )
    }
}
