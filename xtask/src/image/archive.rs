//! The archive: an OCI image layout with one layer, and the `manifest.json` that `docker load` reads.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// Modes and contents by path. They are packed in order, owned by root and with no time, so that the
/// same files always give the same bytes.
#[derive(Default)]
pub struct Files(BTreeMap<String, (u32, Vec<u8>)>);

impl Files {
    pub fn add(&mut self, path: &str, mode: u32, contents: impl Into<Vec<u8>>) {
        for (end, _) in path.match_indices('/') {
            self.add_folder(&path[..end], 0o755);
        }
        self.0.insert(path.to_owned(), (mode, contents.into()));
    }

    pub fn add_folder(&mut self, path: &str, mode: u32) {
        self.0.insert(format!("{path}/"), (mode, Vec::new()));
    }

    /// Stores a blob, and returns its descriptor.
    fn add_blob(&mut self, media_type: &str, contents: impl Into<Vec<u8>>) -> Value {
        let contents = contents.into();
        let descriptor =
            json!({"mediaType": media_type, "digest": digest(&contents), "size": contents.len()});
        self.add(&blob_path(&descriptor), 0o644, contents);
        descriptor
    }

    fn tar(&self) -> io::Result<Vec<u8>> {
        let mut builder = tar::Builder::new(Vec::new());
        for (path, (mode, contents)) in &self.0 {
            let mut header = tar::Header::new_ustar();
            if path.ends_with('/') {
                header.set_entry_type(tar::EntryType::Directory);
            } else {
                header.set_entry_type(tar::EntryType::Regular);
            }
            header.set_mode(*mode);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(0);
            header.set_size(contents.len() as u64);
            builder.append_data(&mut header, path, contents.as_slice())?;
        }
        builder.into_inner()
    }
}

fn digest(contents: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(contents))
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

pub fn image(
    files: &Files,
    architecture: &str,
    settings: Value,
    name: &str,
    tag: &str,
) -> io::Result<Vec<u8>> {
    let plain = files.tar()?;
    let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
    gzip.write_all(&plain)?;

    let mut layout = Files::default();
    let layer = layout.add_blob("application/vnd.oci.image.layer.v1.tar+gzip", gzip.finish()?);
    let config = json!({
        "architecture": architecture, "os": "linux", "config": settings,
        "rootfs": {"type": "layers", "diff_ids": [digest(&plain)]},
    });
    let config = layout.add_blob("application/vnd.oci.image.config.v1+json", text(config));
    let manifest =
        json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
    let mut manifest = layout.add_blob(MANIFEST, text(manifest));
    manifest["platform"] = json!({"architecture": architecture, "os": "linux"});
    manifest["annotations"] = json!({
        // The name that a kubelet asks containerd for, and the tag that oras looks for.
        "io.containerd.image.name": format!("docker.io/library/{name}:{tag}"),
        "org.opencontainers.image.ref.name": tag,
    });

    let index = json!({
        "schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json",
        "manifests": [manifest],
    });
    let for_docker = json!([{
        "Config": blob_path(&config), "Layers": [blob_path(&layer)],
        "RepoTags": [format!("{name}:{tag}")],
    }]);
    layout.add("oci-layout", 0o644, text(json!({"imageLayoutVersion": "1.0.0"})));
    layout.add("index.json", 0o644, text(index));
    layout.add("manifest.json", 0o644, text(for_docker));
    layout.tar()
}
