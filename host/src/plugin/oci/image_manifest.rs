//! What an image's manifest says of the platforms that it is built for.

use serde::Deserialize;

/// They go into a workload's record. No real image comes near either limit.
const MAX_PLATFORMS: usize = 64;
const MAX_NAME_BYTES: usize = 32;

/// An entry's `platform`, or the same fields of a single image's config.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StatedPlatform {
    os: Box<str>,
    architecture: Box<str>,
}

#[derive(Default, Deserialize)]
struct EntryAnnotations {
    /// Marks an attestation.
    #[serde(rename = "vnd.docker.reference.type")]
    reference_type: Option<serde::de::IgnoredAny>,
}

/// An index's entry, reduced as it is read so that a long index takes little memory.
#[derive(Deserialize)]
#[serde(from = "WholeEntry")]
struct IndexEntry(Option<Box<str>>);

#[derive(Deserialize)]
struct WholeEntry {
    platform: Option<StatedPlatform>,
    annotations: Option<EntryAnnotations>,
}

#[derive(Deserialize)]
struct ConfigLink {
    digest: String,
}

#[derive(Deserialize)]
struct AnyManifest {
    manifests: Option<Vec<IndexEntry>>,
    config: Option<ConfigLink>,
}

pub enum ImageManifest {
    Index(Vec<String>),
    /// With the digest of its config, which names its platform.
    Single(String),
}

impl StatedPlatform {
    /// As a node's labels would spell it.
    fn name(&self) -> Option<String> {
        let architecture = match &*self.architecture {
            "x86_64" | "x86-64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let is_name = |word: &str| {
            (1..=MAX_NAME_BYTES).contains(&word.len())
                && word != "unknown"
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric())
        };
        (is_name(&self.os) && is_name(architecture))
            .then(|| format!("{}/{architecture}", self.os).to_lowercase())
    }
}

impl From<WholeEntry> for IndexEntry {
    fn from(WholeEntry { platform, annotations }: WholeEntry) -> Self {
        let is_image = annotations.is_none_or(|all| all.reference_type.is_none());
        Self(platform.filter(|_| is_image).and_then(|one| one.name()).map(Into::into))
    }
}

fn listed(mut platforms: Vec<String>) -> Result<Vec<String>, String> {
    platforms.sort();
    platforms.dedup();
    match platforms.len() {
        0 => Err("it names no platform".to_owned()),
        1..=MAX_PLATFORMS => Ok(platforms),
        _ => Err(format!("it names more than {MAX_PLATFORMS} platforms")),
    }
}

impl ImageManifest {
    /// An index's entries are never fetched, so one that leads back to itself does no harm.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let is_digest = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b':');
        match serde_json::from_slice(bytes) {
            Ok(AnyManifest { manifests: Some(entries), .. }) => {
                listed(entries.into_iter().filter_map(|entry| entry.0.map(String::from)).collect())
                    .map(Self::Index)
            }
            Ok(AnyManifest { config: Some(config), .. }) if is_digest(&config.digest) => {
                Ok(Self::Single(config.digest))
            }
            _ => Err("its registry sends no image manifest".to_owned()),
        }
    }
}

pub fn platform_in_config(bytes: &[u8]) -> Result<Vec<String>, String> {
    let stated: StatedPlatform = serde_json::from_slice(bytes).unwrap_or_default();
    listed(stated.name().into_iter().collect())
}
