//! The names of things in a registry: references, digests and media types.

use oci_client::Reference;

use crate::support::crypto::sha256;
use crate::support::error::{Problem, Result};

pub const SCHEME: &str = "oci://";
pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", sha256(bytes))
}

pub fn parse(reference: &str) -> Result<Reference> {
    let bare = reference.strip_prefix(SCHEME).unwrap_or(reference);
    let malformed = |cause: &dyn std::fmt::Display| {
        Problem::input(format!("`{reference}` is not an OCI reference: {cause}"))
            .hint("write oci://HOST/REPOSITORY:TAG or oci://HOST/REPOSITORY@sha256:DIGEST")
    };
    let parsed: Reference = bare.parse().map_err(|error| malformed(&error))?;
    // The parser would quietly assume Docker Hub.
    if !bare.starts_with(&format!("{}/", parsed.registry())) {
        return Err(malformed(&"it names no registry"));
    }
    Ok(parsed)
}

/// The reference with its tag replaced by a digest.
pub fn pinned(reference: &str, digest: &str) -> Result<String> {
    let image = parse(reference)?;
    Ok(format!("{SCHEME}{}/{}@{digest}", image.registry(), image.repository()))
}
