//! The policies and the snapshot that a run over files works with.

use super::references::References;
use crate::cli::args::Input;
use crate::cli::console::Problems;
use crate::cli::documents;
use crate::cli::images::with_images;
use crate::manifest::{Document, Source};
use crate::model::names;
use crate::plugin::{Catalog, PolicyKind};
use crate::policy::PolicySet;
use crate::snapshot::ClusterSnapshot;
use crate::support::error::{Problem, Result};

/// One of these is in the text of every object that tells which nodes there are, or can be.
const NODE_MARKS: [&str; 3] = ["Node", "ComputeClass", "DeviceClass"];

pub struct Batch {
    pub policies: PolicySet,
    pub snapshot: ClusterSnapshot,
    /// For objects that name none.
    pub namespace: Option<String>,
    pub(super) require_namespace: bool,
    pub(super) references: References,
}

impl Batch {
    /// Objects in `--context` go over those in `snapshot`, and those in the sources over both.
    pub fn new(
        input: &Input,
        policies: PolicySet,
        mut snapshot: ClusterSnapshot,
        sources: &[Source],
    ) -> Result<Self, Problems> {
        if let Some(Err(cause)) = input.namespace.as_deref().map(names::dns_subdomain) {
            return Err(Problem::input(cause).at("--namespace").into());
        }
        // Only pieces that mention such a kind are parsed twice.
        let for_nodes = policies.of(PolicyKind::Node).next().is_some();
        let has_owned_pods = policies.kinds().reads.workload_metadata
            && sources.iter().any(|source| source.text.contains("ownerReferences"));
        let reads = policies.kinds().reads;
        let namespace = input.namespace.as_deref().unwrap_or("default");
        let wanted = |text: &str| {
            for_nodes
                || (reads.replicas
                    && (text.contains("scaleTargetRef") || text.contains("replicas")))
                || (reads.fit && NODE_MARKS.iter().any(|mark| text.contains(mark)))
                || has_owned_pods
                || policies.lookups().any(|lookup| text.contains(&lookup.kind))
                || ["Namespace", "RuntimeClass", "PriorityClass"]
                    .iter()
                    .any(|kind| text.contains(kind))
        };
        for sources in [&Source::open_all(&input.context)?, sources] {
            let sources =
                if sources.iter().any(|source| wanted(&source.text)) { sources } else { &[] };
            let found = documents::process(sources, wanted, |document| {
                let mut part = ClusterSnapshot::default();
                if document.source().exemption().is_none() {
                    // A malformed Node only goes unseen by the fit query.
                    if !(reads.fit && part.add_document(document, true).is_ok()) {
                        part = ClusterSnapshot::default();
                        part.add_document(document, false)?;
                    }
                    for located in document.objects()? {
                        part.add_for_expressions(&located, &policies);
                        if reads.replicas {
                            part.on_demand.store.add_scale(located.view(), namespace);
                        }
                    }
                }
                Ok(part)
            })?;
            for (_, part) in found.into_iter().flatten() {
                snapshot.absorb(part);
            }
        }
        snapshot.has_all_lookups |= !input.context.is_empty();
        Ok(Self {
            policies: snapshot.answer_lookups(policies),
            snapshot,
            namespace: input.namespace.clone(),
            require_namespace: input.require_namespace,
            references: References::find(sources)?,
        })
    }

    /// Fetches the images that the policies ask about in these sources, by a run whose results are thrown away.
    pub fn fetch_images(&self, catalog: &Catalog, sources: &[Source]) {
        let reads = self.policies.kinds().reads;
        if reads.platforms || (reads.fit && self.snapshot.node_index().platforms.is_mixed) {
            let try_out = |document: &Document| {
                document.objects()?.iter().for_each(|located| _ = self.evaluate(document, located));
                Ok(())
            };
            with_images(catalog, &self.snapshot, || _ = documents::process_all(sources, try_out));
            self.snapshot.on_demand.stop_waiting();
        }
    }
}
