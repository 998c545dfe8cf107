//! Which registries may be asked about images, and which mirrors stand in for them.

use std::str::FromStr;

use oci_client::Reference;
use wildmatch::WildMatch;

const NONE: &str = "none";

/// A registry that is asked in place of another.
#[derive(Clone, Debug)]
pub struct Mirror {
    origin: String,
    host: String,
    /// Goes before the repository's name. It is empty, or ends in a slash.
    prefix: String,
}

#[derive(Clone, Default)]
pub struct ImageSources {
    /// Hosts, in which `*` stands for any text.
    pub listed: Vec<String>,
    pub mirrors: Vec<Mirror>,
}

/// Docker Hub has several names.
fn usual_name(host: &str) -> String {
    match host.to_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" => "docker.io".to_owned(),
        other => other.to_owned(),
    }
}

/// A value of `--image-registry`.
pub fn host_pattern(text: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-_:*[]".contains(c);
    if text.is_empty() || !text.chars().all(is_allowed) {
        return Err("write HOST or HOST:PORT, with no scheme and no path".to_owned());
    }
    Ok(usual_name(text))
}

impl FromStr for Mirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage =
            || "write HOST=MIRROR or HOST=MIRROR/PATH, with no scheme and no `*`".to_owned();
        let (origin, mirror) = text.split_once('=').ok_or_else(usage)?;
        let (host, path) = mirror.split_once('/').unwrap_or((mirror, ""));
        if text.contains('*') || text.contains("//") {
            return Err(usage());
        }
        let prefix = path.split_terminator('/').map(|part| format!("{part}/")).collect();
        Ok(Self { origin: host_pattern(origin)?, host: host_pattern(host)?, prefix })
    }
}

impl ImageSources {
    /// With every registry listed, unless the user has listed some.
    pub fn or_any(mut self) -> Self {
        self.listed.extend(self.listed.is_empty().then(|| "*".to_owned()));
        self
    }

    pub fn lists_some(&self) -> bool {
        self.listed.iter().any(|host| host != NONE)
    }

    fn lists(&self, host: &str) -> bool {
        self.listed.iter().any(|listed| listed != NONE && WildMatch::new(listed).matches(host))
    }

    /// Where to ask about an image. `None` unless its registry, or that one's mirror, is listed.
    pub(super) fn locate(&self, image: Reference) -> Option<Reference> {
        let origin = usual_name(image.registry());
        let Some(mirror) = self.mirrors.iter().rfind(|mirror| mirror.origin == origin) else {
            return self.lists(&origin).then_some(image);
        };
        let (host, name) =
            (mirror.host.clone(), format!("{}{}", mirror.prefix, image.repository()));
        (self.lists(&origin) || self.lists(&host)).then(|| match image.digest() {
            Some(digest) => Reference::with_digest(host, name, digest.to_owned()),
            None => Reference::with_tag(host, name, image.tag().unwrap_or("latest").to_owned()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_listed_registry_or_its_mirror_is_asked() {
        let locate = |listed: &str, mirror: &str, image: &str| {
            let listed = listed.split_terminator(',').flat_map(host_pattern).collect();
            let sources = ImageSources { listed, mirrors: mirror.parse().into_iter().collect() };
            sources.locate(image.parse().unwrap()).map(|found| found.whole()).unwrap_or_default()
        };
        assert_eq!(locate("", "", "nginx"), "");
        assert_eq!(locate("none", "", "nginx"), "");
        assert_eq!(locate("index.docker.io", "", "nginx"), "docker.io/library/nginx:latest");
        assert_eq!(locate("*.a.example", "", "eu.a.example/x:1"), "eu.a.example/x:1");
        assert_eq!(locate("*.a.example", "", "eu.a.example.b.example/x:1"), "");
        assert_eq!(locate("a.example", "", "a.example:81/x:1"), "");
        for listed in ["docker.io", "m.example"] {
            let mirrored = locate(listed, "docker.io=m.example/hub/", "nginx:1");
            assert_eq!(mirrored, "m.example/hub/library/nginx:1");
        }
        assert_eq!(locate("b.example", "docker.io=m.example", "nginx:1"), "");
        assert!(ImageSources::default().or_any().locate("nginx".parse().unwrap()).is_some());
    }
}
