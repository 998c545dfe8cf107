//! Which nodes a pod's images can run on. The scheduler does not look at that, so a pod crashes on any other.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use serde_json::Value;

use crate::model::pod::PodContext;
use crate::model::types::Requirement;
use crate::snapshot::NodeIndex;
use crate::snapshot::node_pools::{ARCH, OS, rule};
use crate::workload::Template;
use crate::workload::fact_ledger::UnknownImage;

/// Where a pod's images are to be found, should they matter.
#[derive(Clone)]
pub struct PodImages {
    view: Arc<Value>,
    context: Arc<PodContext>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BuiltImage {
    pub name: String,
    /// Each is written `os/arch`.
    pub platforms: Vec<String>,
}

impl PodImages {
    pub fn of(template: &Template) -> Self {
        Self { view: template.view.clone(), context: template.context.clone() }
    }

    /// Those that are known, and one that is not. Where all nodes are alike no edit can move a pod to another
    /// platform, so no registry is asked.
    pub(super) fn read(&self, index: &NodeIndex) -> (Vec<BuiltImage>, Option<UnknownImage>) {
        let (mut known, mut unknown) = (Vec::new(), None);
        // A missing fact has been noted, and the caller will try again with it.
        let all = index.platforms.is_mixed.then(|| self.context.images(&self.view).ok()).flatten();
        for (name, platforms) in all.unwrap_or_default() {
            match platforms {
                Ok(platforms) => known.extend(BuiltImage::new(name, platforms)),
                Err(why) => _ = unknown.get_or_insert(UnknownImage { image: name, why }),
            }
        }
        (known, unknown)
    }
}

impl BuiltImage {
    /// `None` for WebAssembly, which a runtime for it runs anywhere.
    pub fn new(name: String, platforms: Vec<String>) -> Option<Self> {
        (!platforms.iter().any(|one| one.ends_with("/wasm"))).then_some(Self { name, platforms })
    }

    /// Each as an os and an architecture.
    fn hosts(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.platforms.iter().filter_map(|one| one.split_once('/'));
        all.map(|(os, arch)| (os, if arch == "386" { "amd64" } else { arch }))
    }

    pub fn runs_on(&self, platform: &str) -> bool {
        self.hosts().any(|host| Some(host) == platform.split_once('/'))
    }

    /// A node that does not state its architecture may have any.
    pub(super) fn nodes(&self, index: &NodeIndex) -> FixedBitSet {
        let suitable = index.platforms.nodes.iter().filter(|(platform, _)| self.runs_on(platform));
        suitable.fold(index.others(index.having(ARCH).into_owned()), |all, (_, nodes)| &all | nodes)
    }

    /// What a node that a pool makes must meet.
    pub(super) fn rules(&self) -> [Requirement; 2] {
        let (mut systems, mut architectures): (Vec<_>, Vec<_>) = self.hosts().unzip();
        for values in [&mut systems, &mut architectures] {
            values.sort_unstable();
            values.dedup();
        }
        [rule(OS, "In", systems), rule(ARCH, "In", architectures)]
    }
}

impl std::fmt::Display for BuiltImage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = crate::support::text::clip(&self.name, 200);
        write!(f, "the image `{name}`, which is built only for {}", self.platforms.join(", "))
    }
}
