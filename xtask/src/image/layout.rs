//! An OCI image layout, in which each platform's image has one layer.

use serde_json::{Value, json};

use crate::VERSION;
use crate::archive::{Files, gzip, sha256};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

#[derive(Default)]
pub struct Layout {
    files: Files,
    manifests: Vec<Value>,
    /// The entries of the `manifest.json` that `docker load` reads.
    for_docker: Vec<Value>,
}

fn digest(contents: &[u8]) -> String {
    format!("sha256:{}", sha256(contents))
}

fn blob_path(descriptor: &Value) -> String {
    let digest = descriptor["digest"].as_str().expect("a descriptor has a digest");
    format!("blobs/{}", digest.replace(':', "/"))
}

/// With its keys sorted, since their order otherwise depends on serde_json's features.
fn text(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

fn index(manifests: &[Value]) -> String {
    text(json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}))
}

impl Layout {
    /// Stores a blob, and returns its descriptor.
    fn add_blob(&mut self, media_type: &str, contents: impl Into<Vec<u8>>) -> Value {
        let contents = contents.into();
        let descriptor =
            json!({"mediaType": media_type, "digest": digest(&contents), "size": contents.len()});
        self.files.add(&blob_path(&descriptor), 0o644, contents);
        descriptor
    }

    pub fn add_image(
        &mut self,
        files: &Files,
        architecture: &str,
        settings: Value,
    ) -> Result<(), String> {
        let plain = files.tar()?;
        let layer = self.add_blob("application/vnd.oci.image.layer.v1.tar+gzip", gzip(&plain));
        let config = json!({
            "architecture": architecture, "os": "linux", "config": settings,
            "rootfs": {"type": "layers", "diff_ids": [digest(&plain)]},
        });
        let config = self.add_blob("application/vnd.oci.image.config.v1+json", text(config));
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        let mut manifest = self.add_blob(MANIFEST, text(manifest));
        manifest["platform"] = json!({"architecture": architecture, "os": "linux"});
        self.manifests.push(manifest);
        self.for_docker.push(json!({
            "Config": blob_path(&config), "Layers": [blob_path(&layer)],
            "RepoTags": [format!("podloom:{VERSION}")],
        }));
        Ok(())
    }

    /// The archive. Its one tag names the image, or an index if there are several.
    pub fn pack(mut self) -> Result<Vec<u8>, String> {
        let mut tagged = if let [only] = &self.manifests[..] {
            self.files.add("manifest.json", 0o644, text(json!(self.for_docker)));
            only.clone()
        } else {
            self.add_blob(INDEX, index(&self.manifests))
        };
        tagged["annotations"] = json!({
            // The name that a kubelet asks containerd for, and the tag that oras looks for.
            "io.containerd.image.name": format!("docker.io/library/podloom:{VERSION}"),
            "org.opencontainers.image.ref.name": VERSION,
        });
        self.files.add("oci-layout", 0o644, text(json!({"imageLayoutVersion": "1.0.0"})));
        self.files.add("index.json", 0o644, index(&[tagged]));
        self.files.tar()
    }
}
