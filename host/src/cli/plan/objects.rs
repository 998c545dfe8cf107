//! The objects that a plan is made from, whether they come from files or from the API server.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use crate::cli::context::{self, ObjectName};
use crate::engine::assess::{StoredWorkload, is_planned};
use crate::model::journal::EditError;
use crate::operator::excluded_namespaces;
use crate::plugin::PolicyKind;
use crate::policy::lookups::visible;
use crate::policy::spec::LookupSpec;
use crate::policy::{API_VERSION, PolicySet};
use crate::snapshot::pods::SharedPodParts;
use crate::snapshot::usage::{UsageEntry, UsagePart};
use crate::snapshot::{ClusterSnapshot, SnapshotEntry};
use crate::support::text::count;
use crate::workload::health::ArgoStatus;
use crate::workload::kinds::{self, KindRegistry};
use crate::workload::{ObjectView, WorkloadKey};

/// What a plan keeps of an object. One object may give several.
pub enum PlanEntry {
    Snapshot(String, SnapshotEntry),
    /// With its key, unless it is a Pod.
    Usage(Option<WorkloadKey>, UsageEntry),
    /// An object of a custom kind is kept until the policies say whether it is a workload.
    Workload(Box<StoredWorkload>),
    Referrer(Box<ArgoStatus>),
    Policy(Box<Value>),
    Excluded(Vec<String>),
    Visible(Box<VisibleObject>),
    Ignored {
        kind: Box<str>,
        name: Box<str>,
    },
}

/// What a lookup would see of an object.
pub struct VisibleObject {
    group: String,
    kind: String,
    json: String,
}

#[derive(Default)]
pub struct PlanObjects {
    pub snapshot: ClusterSnapshot,
    pub workloads: Vec<StoredWorkload>,
    /// By the key of the workload that they refer to.
    pub referrers: HashMap<String, Vec<ArgoStatus>>,
    /// The documents of the installed SchedulingPolicies, by name.
    pub policies: BTreeMap<String, Value>,
    /// The namespaces that the installed operator leaves alone.
    pub excluded: BTreeSet<String>,
    /// About the files.
    pub warnings: Vec<String>,
    visible: Vec<VisibleObject>,
    /// For each kind that is of no use, how many there were and the name of the first.
    ignored: BTreeMap<String, (usize, String)>,
    /// Where each is in `workloads`, by its group and key.
    positions: HashMap<(String, WorkloadKey), usize>,
}

/// A cluster has too many of these to keep each in case an installed policy looks it up.
fn is_plentiful(api_version: &str, kind: &str) -> bool {
    kinds::built_in(api_version, kind).is_some()
        || matches!(kind, "CSINode" | "ResourceSlice" | "ResourceClaim")
        || matches!(kind, "Node" | "PersistentVolume" | "PersistentVolumeClaim" | "Event")
}

impl PlanEntry {
    /// For an object in a file, where it is not known yet what the installed policies look up.
    pub fn from_file(
        mut object: Value,
        shapes: &SharedPodParts,
        given: &PolicySet,
    ) -> Result<(ObjectName, Vec<Self>), EditError> {
        let name = context::admit(&mut object)?;
        let view = ObjectView::of(&object);
        let is_kept = !(is_plentiful(view.api_version, view.kind) || view.kind == "Secret")
            || given.lookups().any(|lookup| lookup.has_kind_of(view));
        let seen = is_kept.then(|| VisibleObject {
            group: kinds::group(view.api_version).to_owned(),
            kind: view.kind.to_owned(),
            json: visible(object.clone()).to_string(),
        });
        let mut entries = Self::read(object, shapes)?;
        entries.extend(seen.map(|seen| Self::Visible(seen.into())));
        Ok((name, entries))
    }

    pub fn read(object: Value, shapes: &SharedPodParts) -> Result<Vec<Self>, EditError> {
        let (view, mut entries) = (ObjectView::of(&object), Vec::with_capacity(1));
        if let Some(entry) = UsageEntry::read(view, shapes)? {
            let key = || WorkloadKey::of(view, view.namespace().unwrap_or("default"));
            entries.push(Self::Usage((!view.is_pod()).then(key), entry));
        }
        entries
            .extend(SnapshotEntry::of_pools(view)?.map(|one| Self::Snapshot(String::new(), one)));
        entries.extend(excluded_namespaces(view).map(Self::Excluded));
        if kinds::known(view.api_version, view.kind).is_some() {
            entries.extend(
                view.workload_ref()
                    .and_then(|_| ArgoStatus::of(&object))
                    .map(|status| Self::Referrer(status.into())),
            );
            entries.extend(
                is_planned(view, &KindRegistry::default())
                    .then(|| Self::Workload(StoredWorkload::new(object).into())),
            );
        } else if entries.is_empty() && UsagePart::of(view).is_none() {
            entries.push(match SnapshotEntry::read(view)? {
                Some(entry) => Self::Snapshot(view.name().to_owned(), entry),
                None if (view.api_version, view.kind) == (API_VERSION, PolicyKind::Pod.name()) => {
                    Self::Policy(object.into())
                }
                None if kinds::group(view.api_version).is_empty() => {
                    Self::Ignored { kind: view.kind.into(), name: view.name().into() }
                }
                None => Self::Workload(StoredWorkload::new(object).into()),
            });
        }
        Ok(entries)
    }
}

impl PlanObjects {
    /// An object replaces an earlier one of the same name.
    pub fn insert(&mut self, entry: PlanEntry) {
        match entry {
            PlanEntry::Snapshot(name, entry) => self.snapshot.insert(name, entry),
            PlanEntry::Usage(key, entry) => {
                let (namespace, name) =
                    key.as_ref().map_or(("", ""), |key| (key.namespace(), key.name()));
                Arc::make_mut(&mut self.snapshot.usage).insert(namespace, name, entry);
            }
            PlanEntry::Workload(workload) => {
                let identity =
                    (kinds::group(&workload.api_version).to_owned(), workload.key.clone());
                let position = *self.positions.entry(identity).or_insert(self.workloads.len());
                // Objects with no name, or with one that is yet to be generated, are all different.
                let is_named = !workload.key.as_str().ends_with(['/', '-']);
                match self.workloads.get_mut(position).filter(|_| is_named) {
                    Some(earlier) => *earlier = *workload,
                    None => self.workloads.push(*workload),
                }
            }
            PlanEntry::Referrer(status) => {
                let others = self.referrers.entry(status.workload.clone()).or_default();
                others.retain(|other| other.name != status.name);
                others.push(*status);
            }
            PlanEntry::Policy(document) => {
                _ = self.policies.insert(ObjectView::of(&document).name().to_owned(), *document)
            }
            PlanEntry::Visible(seen) => self.visible.push(*seen),
            PlanEntry::Excluded(names) => self.excluded.extend(names),
            PlanEntry::Ignored { kind, name } => self.ignore(&kind, &name),
        }
    }

    /// Those that are known to exist. One may come more than once.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        let of_pods = self.snapshot.usage.pods.iter().map(|pod| &*pod.shape.namespace);
        let of_workloads = self.workloads.iter().map(|stored| stored.key.namespace());
        self.snapshot.namespaces.keys().map(String::as_str).chain(of_workloads).chain(of_pods)
    }

    /// The objects that a lookup chooses from: those of the cluster, then those of the files.
    pub fn looked_up(
        &self,
        lookup: &LookupSpec,
        given: &PolicySet,
    ) -> Result<Vec<Arc<Value>>, String> {
        let (group, kind) = (kinds::group(lookup.api_version()), &lookup.kind);
        let is_kept = !is_plentiful(lookup.api_version(), kind)
            || given.lookups().any(|other| other.kind == *kind);
        if !is_kept && !self.snapshot.has_all_lookups {
            return Err(format!(
                "a plan keeps no {kind} of the files for an installed policy; give that policy with -p too"
            ));
        }
        let of_kind = self.visible.iter().filter(|seen| seen.group == group && seen.kind == *kind);
        let of_files =
            of_kind.filter_map(|seen| serde_json::from_str::<Value>(&seen.json).ok().map(Arc::new));
        Ok(self.snapshot.looked_up.iter().cloned().chain(of_files).collect())
    }

    fn ignore(&mut self, kind: &str, name: &str) {
        let kind = if kind.is_empty() { "(none)" } else { kind };
        self.ignored.entry(kind.to_owned()).or_insert_with(|| (0, name.to_owned())).0 += 1;
    }

    /// Drops the objects that are no workloads after all, and says what has been ignored.
    pub fn settle(&mut self, policies: &PolicySet) -> Vec<String> {
        let kinds = policies.kinds();
        (self.positions, self.visible) = Default::default();
        let is_other = |stored: &mut StoredWorkload| {
            !kinds.is_workload(&stored.api_version, stored.key.kind())
        };
        for stored in self.workloads.extract_if(.., is_other).collect::<Vec<_>>() {
            self.ignore(
                &format!("{} in {}", stored.key.kind(), stored.api_version),
                stored.key.name(),
            );
        }
        self.ignored.retain(|ignored, _| {
            !policies.lookups().any(|lookup| ignored.split(' ').next() == Some(&lookup.kind))
        });
        let warning = |(kind, (objects, first)): (&String, &(usize, String))| {
            let which = if *objects == 1 { "named" } else { "such as" };
            format!(
                "a plan has no use for the kind {kind}, and ignores {} in --context, {which} `{first}`",
                count(*objects, "object")
            )
        };
        self.warnings.drain(..).chain(self.ignored.iter().map(warning)).collect()
    }
}
