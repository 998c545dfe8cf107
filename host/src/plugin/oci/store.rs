//! Fetched manifests and blobs on disk, by digest. Each is checked whenever it is read.

use std::fs;
use std::path::{Path, PathBuf};

use super::reference::digest;
use crate::plugin::sandbox;
use crate::support::crypto::sha256;
use crate::support::disk;
use crate::support::error::{Problem, Result};

pub struct Store(Option<PathBuf>);

impl Store {
    pub fn new(cache_folder: Option<&Path>) -> Self {
        Self(
            cache_folder
                .map(|folder| folder.join("oci"))
                .filter(|folder| sandbox::private_folder(folder).is_ok()),
        )
    }

    fn blob_path(&self, digest: &str) -> Option<PathBuf> {
        let hex = digest
            .strip_prefix("sha256:")
            .filter(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit()))?;
        Some(self.0.as_ref()?.join(format!("sha256-{hex}")))
    }

    fn name_path(&self, name: &str) -> Option<PathBuf> {
        Some(self.0.as_ref()?.join(format!("name-{}", sha256(name.as_bytes()))))
    }

    fn write(path: Option<PathBuf>, bytes: &[u8]) {
        if let Some(path) = path
            && let Err(error) = disk::replace(&path, bytes)
        {
            tracing::debug!(%error, "cannot write to the plugin cache");
        }
    }

    fn get(&self, wanted: &str) -> Option<Vec<u8>> {
        fs::read(self.blob_path(wanted)?).ok().filter(|bytes| digest(bytes) == wanted)
    }

    pub fn get_or(&self, wanted: &str, fetch: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        if let Some(bytes) = self.get(wanted) {
            return Ok(bytes);
        }
        let bytes = fetch()?;
        if digest(&bytes) != wanted {
            return Err(mismatch(&format!("asked for {wanted}, received {}", digest(&bytes))));
        }
        Self::write(self.blob_path(wanted), &bytes);
        Ok(bytes)
    }

    /// What was last stored under a name that can move, such as a tag.
    pub fn named(&self, name: &str) -> Option<Vec<u8>> {
        self.get(&fs::read_to_string(self.name_path(name)?).ok()?)
    }

    pub fn put_named(&self, name: &str, bytes: &[u8]) -> String {
        let digest = digest(bytes);
        Self::write(self.blob_path(&digest), bytes);
        Self::write(self.name_path(name), digest.as_bytes());
        digest
    }
}

pub fn mismatch(detail: &str) -> Problem {
    Problem::input(format!("digest mismatch: {detail}"))
        .hint("the registry's copy is damaged or was altered; push the plugin again")
}
