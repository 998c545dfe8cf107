//! What is in use in a cluster and what limits it. Only playing a rollout needs this.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::devices::{DeviceClaim, ResourceSlice, ResourceSlices};
use super::limits::{DisruptionBudget, Limit, Quota};
use super::node_pools::Autoscaler;
use super::pods::{PodFacts, SharedPodParts};
use super::storage::{
    AttachLimits, Claim, CsiDriver, PersistentVolume, PersistentVolumes, StorageClass,
};
use crate::model::journal::EditError;
use crate::model::read::{self, Read};
use crate::workload::{ObjectView, kinds};

pub const AUTOSCALER_NAMESPACE: &str = "kube-system";
pub const AUTOSCALER_STATUS: &str = "cluster-autoscaler-status";

/// A kind of object that the usage is read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UsagePart {
    Pods,
    Claims,
    Volumes,
    StorageClasses,
    CsiNodes,
    CsiDrivers,
    Slices,
    DeviceClaims,
    DeviceTemplates,
    LimitRanges,
    Quotas,
    Budgets,
    Autoscaler,
}

/// What is kept of one object.
#[derive(Clone, PartialEq)]
pub enum UsageEntry {
    Pod(PodFacts),
    Claim(Arc<Claim>),
    Volume(Arc<PersistentVolume>),
    StorageClass(Arc<StorageClass>),
    CsiNode(Arc<AttachLimits>),
    CsiDriver(CsiDriver),
    Slice(Arc<ResourceSlice>),
    DeviceClaim(Arc<DeviceClaim>),
    DeviceTemplate(Arc<DeviceClaim>),
    LimitRange(Arc<[Limit]>),
    Quota(Arc<Quota>),
    Budget(Arc<DisruptionBudget>),
    Autoscaler(Autoscaler),
}

/// By namespace, then by name.
type Namespaced<T> = HashMap<String, BTreeMap<String, Arc<T>>>;

#[derive(Clone, Default)]
pub struct ClusterUsage {
    pub pods: Vec<PodFacts>,
    pub claims: Namespaced<Claim>,
    pub volumes: PersistentVolumes,
    pub storage_classes: BTreeMap<String, Arc<StorageClass>>,
    /// By the name of their node.
    pub attach_limits: HashMap<String, Arc<AttachLimits>>,
    pub csi_drivers: HashMap<String, CsiDriver>,
    pub slices: ResourceSlices,
    pub device_claims: Namespaced<DeviceClaim>,
    pub device_templates: Namespaced<DeviceClaim>,
    pub limit_ranges: Namespaced<[Limit]>,
    pub quotas: Namespaced<Quota>,
    pub budgets: Namespaced<DisruptionBudget>,
    /// Where cluster-autoscaler runs.
    pub autoscaler: Option<Autoscaler>,
    /// Whether it comes from an API server, so that what is absent does not exist.
    pub is_listed: bool,
    /// The plurals of what the API server would not list.
    pub forbidden: Vec<&'static str>,
    /// Whether the Pods could be listed in only one namespace.
    pub lacks_other_pods: bool,
    /// Whether the Pods show that the API server adds tolerations for extended resources.
    pub adds_resource_tolerations: Option<bool>,
}

impl UsagePart {
    pub const ALL: [Self; 13] = [
        Self::Pods,
        Self::Claims,
        Self::Volumes,
        Self::StorageClasses,
        Self::CsiNodes,
        Self::CsiDrivers,
        Self::Slices,
        Self::DeviceClaims,
        Self::DeviceTemplates,
        Self::LimitRanges,
        Self::Quotas,
        Self::Budgets,
        Self::Autoscaler,
    ];

    /// Its API version, kind and plural.
    pub fn names(self) -> [&'static str; 3] {
        match self {
            Self::Pods => ["v1", "Pod", "pods"],
            Self::Claims => ["v1", "PersistentVolumeClaim", "persistentvolumeclaims"],
            Self::Volumes => ["v1", "PersistentVolume", "persistentvolumes"],
            Self::StorageClasses => ["storage.k8s.io/v1", "StorageClass", "storageclasses"],
            Self::CsiNodes => ["storage.k8s.io/v1", "CSINode", "csinodes"],
            Self::CsiDrivers => ["storage.k8s.io/v1", "CSIDriver", "csidrivers"],
            Self::Slices => ["resource.k8s.io/v1", "ResourceSlice", "resourceslices"],
            Self::DeviceClaims => ["resource.k8s.io/v1", "ResourceClaim", "resourceclaims"],
            Self::DeviceTemplates => {
                ["resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates"]
            }
            Self::LimitRanges => ["v1", "LimitRange", "limitranges"],
            Self::Quotas => ["v1", "ResourceQuota", "resourcequotas"],
            Self::Budgets => ["policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"],
            Self::Autoscaler => ["v1", "ConfigMap", "configmaps"],
        }
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::Volumes | Self::StorageClasses | Self::CsiNodes | Self::CsiDrivers | Self::Slices
        )
    }

    pub fn plural(self) -> &'static str {
        self.names()[2]
    }

    pub fn of(view: ObjectView) -> Option<Self> {
        let is_it = |part: &Self| {
            let [api_version, kind, _] = part.names();
            view.kind == kind && kinds::group(view.api_version) == kinds::group(api_version)
        };
        Self::ALL
            .into_iter()
            .find(is_it)
            .filter(|part| *part != Self::Autoscaler || view.name() == AUTOSCALER_STATUS)
    }
}

impl UsageEntry {
    /// `None` for an object that does not matter.
    pub fn read(view: ObjectView, shapes: &SharedPodParts) -> Result<Option<Self>, EditError> {
        let (Some(part), object) = (UsagePart::of(view), view.object) else { return Ok(None) };
        Ok(Some(match part {
            UsagePart::Pods => return Ok(PodFacts::read(view, shapes)?.map(Self::Pod)),
            UsagePart::Claims => Self::Claim(Claim::read(object)?.into()),
            UsagePart::Volumes => Self::Volume(PersistentVolume::read(object)?.into()),
            UsagePart::StorageClasses => Self::StorageClass(StorageClass::read(object)?.into()),
            UsagePart::CsiNodes => Self::CsiNode(AttachLimits::read(object)?.into()),
            UsagePart::CsiDrivers => Self::CsiDriver(CsiDriver::of(object)),
            UsagePart::Slices => Self::Slice(ResourceSlice::read(object)?.into()),
            UsagePart::DeviceClaims => Self::DeviceClaim(DeviceClaim::read(object)?.into()),
            UsagePart::DeviceTemplates => Self::DeviceTemplate(DeviceClaim::read(object)?.into()),
            UsagePart::LimitRanges => {
                Self::LimitRange(read::at::<Vec<_>>(object, &["spec", "limits"])?.into())
            }
            UsagePart::Quotas => Self::Quota(Quota::read(object)?.into()),
            UsagePart::Budgets => Self::Budget(DisruptionBudget::of(object).into()),
            UsagePart::Autoscaler => {
                Self::Autoscaler(Autoscaler::of(object["data"]["status"].as_str().unwrap_or("")))
            }
        }))
    }
}

/// A namespace's objects with their names.
pub fn in_namespace<'a, T: ?Sized>(
    all: &'a Namespaced<T>,
    namespace: &str,
) -> impl Iterator<Item = (&'a String, &'a Arc<T>)> + use<'a, T> {
    all.get(namespace).into_iter().flatten()
}

pub fn named<'a, T>(all: &'a Namespaced<T>, namespace: &str, name: &str) -> Option<&'a T> {
    all.get(namespace)?.get(name).map(Arc::as_ref)
}

impl ClusterUsage {
    pub fn insert(&mut self, namespace: &str, name: &str, entry: UsageEntry) {
        fn put<T: ?Sized>(all: &mut Namespaced<T>, namespace: &str, name: &str, value: Arc<T>) {
            all.entry(namespace.to_owned()).or_default().insert(name.to_owned(), value);
        }
        match entry {
            UsageEntry::Pod(pod) => self.add_pod(pod),
            UsageEntry::Claim(claim) => {
                self.volumes.note_claim(&claim);
                put(&mut self.claims, namespace, name, claim)
            }
            UsageEntry::Volume(volume) => self.volumes.insert(name, volume),
            UsageEntry::CsiNode(limits) => _ = self.attach_limits.insert(name.to_owned(), limits),
            UsageEntry::CsiDriver(driver) => _ = self.csi_drivers.insert(name.to_owned(), driver),
            UsageEntry::Slice(slice) => self.slices.insert(name, slice),
            UsageEntry::DeviceClaim(claim) => put(&mut self.device_claims, namespace, name, claim),
            UsageEntry::DeviceTemplate(claim) => {
                put(&mut self.device_templates, namespace, name, claim)
            }
            UsageEntry::StorageClass(class) => {
                _ = self.storage_classes.insert(name.to_owned(), class)
            }
            UsageEntry::LimitRange(limits) => put(&mut self.limit_ranges, namespace, name, limits),
            UsageEntry::Quota(quota) => put(&mut self.quotas, namespace, name, quota),
            UsageEntry::Budget(budget) => put(&mut self.budgets, namespace, name, budget),
            UsageEntry::Autoscaler(autoscaler) => self.autoscaler = Some(autoscaler),
        }
    }

    pub fn add_pod(&mut self, pod: PodFacts) {
        // One Pod without such a toleration shows that nothing adds it.
        self.adds_resource_tolerations =
            self.adds_resource_tolerations.into_iter().chain(pod.tolerates_its_resources).min();
        self.pods.push(pod);
    }

    /// The plural of each kind of class that may not be listed, with the field by which a pod names one.
    pub fn forbidden_classes(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let all =
            [("runtimeclasses", "runtimeClassName"), ("priorityclasses", "priorityClassName")];
        all.into_iter().filter(|(plural, _)| self.forbidden.contains(plural))
    }

    /// Whether no Pod is known, although some may be running.
    pub fn lacks_pods(&self) -> bool {
        self.pods.is_empty() && !self.has_all_pods()
    }

    /// Whether the Pods are known, so that a workload with none here has none.
    pub fn has_all_pods(&self) -> bool {
        self.has_all(UsagePart::Pods)
    }

    /// Whether an object of this kind that is absent does not exist.
    pub fn has_all(&self, part: UsagePart) -> bool {
        self.is_listed && !self.forbidden.contains(&part.plural())
    }
}
