//! Pulls and pushes plugins.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::cosign::{self, PublicKey};
use super::image_sources::ImageSources;
use super::reference::{MANIFEST_TYPE, digest, parse};
use super::remote::Remote;
use super::store::Store;
use crate::support::error::{ErrorKind, Problem, Result};

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";

#[derive(Clone, Default)]
pub struct Registry {
    /// Hosts that are reached without TLS.
    pub plain_http: Vec<String>,
    /// PEM certificates to trust beside the system's.
    pub authorities: Vec<u8>,
    pub key: Option<PublicKey>,
    pub timeout: Duration,
    pub max_bytes: u64,
    pub cache_folder: Option<PathBuf>,
    pub images: ImageSources,
}

impl Registry {
    fn connect(&self, reference: &str) -> Result<(Remote, Store)> {
        let remote =
            Remote::new(parse(reference)?, &self.plain_http, &self.authorities, self.timeout)?;
        Ok((remote, Store::new(self.cache_folder.as_deref())))
    }

    /// The digest of the manifest that a reference names now, or last named if the registry is down.
    pub fn resolve(&self, reference: &str) -> Result<String> {
        let (remote, store) = self.connect(reference)?;
        let found = resolve(&remote, &store);
        found.map_err(|problem| problem.at(format_args!("cannot pull {reference}")))
    }

    /// The manifest's digest, and the component.
    pub fn pull(&self, reference: &str) -> Result<(String, Vec<u8>)> {
        let (remote, store) = self.connect(reference)?;
        let pull = || -> Result<_> {
            let digest = resolve(&remote, &store)?;
            if let Some(key) = &self.key {
                cosign::verify(key, &digest, &remote, &store)?;
            }
            let manifest = store.get_or(&digest, || remote.manifest(&digest))?;
            let (layer, size) = component_layer(&manifest)?;
            if size > self.max_bytes {
                let message = format!("it is {size} bytes, above the limit of {}", self.max_bytes);
                return Err(Problem::input(message).hint("raise --max-plugin-size"));
            }
            Ok((digest, store.get_or(&layer, || remote.blob(&layer, size))?))
        };
        pull().map_err(|problem| problem.at(format_args!("cannot pull {reference}")))
    }

    /// Uploads a component that has these imports and exports, and returns its manifest's digest.
    pub fn push(
        &self,
        reference: &str,
        name: &str,
        component: &[u8],
        interfaces: Value,
    ) -> Result<String> {
        let (remote, _) = self.connect(reference)?;
        // A fixed date makes the digest depend on the component alone.
        let config = json!({
            "created": "1970-01-01T00:00:00Z",
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [digest(component)],
            "component": interfaces,
        });
        let config = config.to_string().into_bytes();
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": {"mediaType": CONFIG_TYPE, "digest": digest(&config), "size": config.len()},
            "layers": [{
                "mediaType": LAYER_TYPE,
                "digest": digest(component),
                "size": component.len(),
                "annotations": {"org.opencontainers.image.title": format!("{name}.wasm")},
            }],
        });
        let manifest = manifest.to_string().into_bytes();
        let pushed = remote.push(&[component, &config], &manifest);
        pushed
            .map(|()| digest(&manifest))
            .map_err(|problem| problem.at(format_args!("cannot push {reference}")))
    }
}

fn resolve(remote: &Remote, store: &Store) -> Result<String> {
    if let Some(digest) = remote.image.digest() {
        return Ok(digest.to_owned());
    }
    let name = remote.image.whole();
    match (remote.manifest(remote.image.tag().unwrap_or("latest")), store.named(&name)) {
        (Ok(manifest), _) => Ok(store.put_named(&name, &manifest)),
        (Err(problem @ Problem { kind: ErrorKind::Unavailable, .. }), Some(manifest)) => {
            tracing::warn!(
                reference = name,
                cause = ?problem.message,
                "using the digest that this tag last had"
            );
            Ok(digest(&manifest))
        }
        (Err(problem), _) => Err(problem),
    }
}

fn component_layer(manifest: &[u8]) -> Result<(String, u64)> {
    let manifest: Value = serde_json::from_slice(manifest).unwrap_or_default();
    let mut layers = manifest["layers"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|layer| layer["mediaType"] == LAYER_TYPE);
    let only = layers.next().filter(|_| layers.next().is_none());
    only.and_then(|layer| Some((layer["digest"].as_str()?.to_owned(), layer["size"].as_u64()?)))
        .ok_or_else(|| {
            Problem::input(format!("it is not a Wasm artifact with one {LAYER_TYPE} layer"))
                .hint("push the plugin with `podloom plugin push`")
        })
}
