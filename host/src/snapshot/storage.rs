//! Volumes, their claims and their classes, as far as they tie a pod to some nodes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::pods::stable_hash;
use super::selector::{LabelSet, Selector};
use crate::model::journal::EditError;
use crate::model::quantity::Quantity;
use crate::model::read::{self, Read};
use crate::model::types::{NodeTerm, Requirement};
use crate::workload::attachments::items;
use crate::workload::claims::{AccessModes, VolumeRequest, storage_class};

/// Each label that confines a volume, and the node label that also satisfies it.
const ZONE_LABELS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

/// The disks that Kubernetes once handled itself: a volume's field, a class's provisioner, and their CSI driver.
const MIGRATED: [[&str; 3]; 5] = [
    ["awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"],
    ["gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"],
    ["azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"],
    ["cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"],
    ["vsphereVolume", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"],
];
/// Volumes that are mounted with no disk to attach.
const MOUNTED: [&str; 6] = ["local", "hostPath", "nfs", "azureFile", "cephfs", "glusterfs"];

#[derive(Debug, PartialEq)]
pub struct PersistentVolume {
    /// A node must meet one term of each list.
    pub reach: Vec<Vec<NodeTerm>>,
    pub driver: Option<Arc<str>>,
    pub modes: AccessModes,
    /// Whether a controller attaches it to a node, unless its CSIDriver says otherwise.
    pub is_attached: bool,
    /// Absent once it has been bound.
    offer: Option<Box<VolumeOffer>>,
}

#[derive(Debug, PartialEq)]
struct VolumeOffer {
    class: String,
    size: Quantity,
    is_block: bool,
    labels: LabelSet,
    /// The namespace and name of the only claim that may have it.
    reserved_for: Option<(String, String)>,
}

#[derive(Clone, Default)]
pub struct PersistentVolumes {
    all: HashMap<String, Arc<PersistentVolume>>,
    unbound: BTreeMap<String, Arc<PersistentVolume>>,
    /// The hashes of the names that claims give, since a volume that was written by hand need not say that it is bound.
    claimed: HashSet<u64>,
}

#[derive(Debug, PartialEq)]
pub struct Claim {
    pub volume: Option<String>,
    pub request: VolumeRequest,
    /// The node for which the scheduler has asked to have its volume made.
    pub selected_node: Option<String>,
    /// Whether an API server has it.
    pub is_stored: bool,
    pub is_being_deleted: bool,
}

#[derive(Debug, PartialEq)]
pub struct StorageClass {
    pub is_default: bool,
    /// Absent for one that makes no volumes.
    pub provisioner: Option<Arc<str>>,
    /// Whether a claim is bound only once its first pod has a node.
    pub waits_for_pod: bool,
    /// Empty for anywhere.
    pub topologies: Vec<NodeTerm>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CsiDriver {
    pub attaches: bool,
    /// Whether the scheduler asks where it has room for a new volume.
    pub reports_capacity: bool,
}

/// How many volumes each driver of a CSINode can attach.
#[derive(Debug, PartialEq)]
pub struct AttachLimits(Vec<(String, usize)>);

fn term(rules: impl IntoIterator<Item = (String, &'static str, Vec<String>)>) -> NodeTerm {
    let rule = |(key, operator, values): (_, &str, _)| Requirement {
        key,
        operator: operator.to_owned(),
        values,
    };
    NodeTerm { match_expressions: rules.into_iter().map(rule).collect(), match_fields: Vec::new() }
}

impl Read for PersistentVolume {
    fn read(volume: &Value) -> Result<Self, EditError> {
        let terms: Vec<NodeTerm> =
            read::at(volume, &["spec", "nodeAffinity", "required", "nodeSelectorTerms"])?;
        let mut reach = Vec::from_iter((!terms.is_empty()).then_some(terms));
        for (key, newer) in ZONE_LABELS {
            let Some(zones) = volume["metadata"]["labels"][key].as_str() else { continue };
            let within = |key: &str| {
                term([(key.to_owned(), "In", zones.split("__").map(str::to_owned).collect())])
            };
            let unzoned =
                term(ZONE_LABELS.map(|(key, _)| (key.to_owned(), "DoesNotExist", Vec::new())));
            reach.push(vec![within(key), within(newer), unzoned]);
        }
        let (spec, has) = (&volume["spec"], |kind: &str| !volume["spec"][kind].is_null());
        let migrated = MIGRATED.iter().find(|[field, ..]| has(field)).map(|[.., driver]| *driver);
        let is_unbound = volume["metadata"]["deletionTimestamp"].is_null()
            && spec["claimRef"]["uid"].is_null()
            && matches!(volume["status"]["phase"].as_str(), None | Some("Available" | "Pending"));
        Ok(Self {
            reach,
            driver: spec["csi"]["driver"].as_str().or(migrated).map(Arc::from),
            modes: read::at(volume, &["spec", "accessModes"])?,
            is_attached: !MOUNTED.into_iter().any(has),
            offer: is_unbound.then(|| VolumeOffer::read(volume).map(Box::new)).transpose()?,
        })
    }
}

impl Read for VolumeOffer {
    fn read(volume: &Value) -> Result<Self, EditError> {
        let of_claim = |key| read::at::<Option<String>>(volume, &["spec", "claimRef", key]);
        Ok(Self {
            class: storage_class(volume)?.unwrap_or_default(),
            size: read::at(volume, &["spec", "capacity", "storage"])?,
            is_block: volume["spec"]["volumeMode"] == "Block",
            labels: LabelSet::new(&read::at(volume, &["metadata", "labels"])?),
            reserved_for: of_claim("namespace")?.zip(of_claim("name")?),
        })
    }
}

impl PersistentVolumes {
    pub fn insert(&mut self, name: &str, volume: Arc<PersistentVolume>) {
        match volume.offer {
            Some(_) => self.unbound.insert(name.to_owned(), volume.clone()),
            None => self.unbound.remove(name),
        };
        self.all.insert(name.to_owned(), volume);
    }

    pub fn note_claim(&mut self, claim: &Claim) {
        self.claimed.extend(claim.volume.as_ref().map(stable_hash));
    }

    pub fn get(&self, name: &str) -> Option<&PersistentVolume> {
        self.all.get(name).map(Arc::as_ref)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    fn offers(&self) -> impl Iterator<Item = (&String, &PersistentVolume, &VolumeOffer)> {
        self.unbound.iter().filter_map(|(name, one)| Some((name, &**one, one.offer.as_deref()?)))
    }

    pub fn reserved_for(&self, namespace: &str, claim: &str) -> Option<&PersistentVolume> {
        let is_it = |(space, name): &(String, String)| space == namespace && name == claim;
        Some(self.offers().find(|(.., offer)| offer.reserved_for.as_ref().is_some_and(is_it))?.1)
    }

    /// Those that a claim of this class could be bound to.
    pub fn free_for(
        &self,
        class: &str,
        request: &VolumeRequest,
    ) -> Vec<(&String, &PersistentVolume)> {
        let selector = request.selector.as_deref().map(Selector::new).unwrap_or_default();
        let suitable = self.offers().filter(|(name, volume, offer)| {
            (offer.class == class
                && offer.size >= request.size
                && offer.is_block == request.is_block)
                && (volume.modes.covers(request.modes) && selector.matches(&offer.labels))
                && (offer.reserved_for.is_none() && !self.claimed.contains(&stable_hash(name)))
        });
        suitable.map(|(name, volume, _)| (name, volume)).collect()
    }
}

impl Read for Claim {
    fn read(claim: &Value) -> Result<Self, EditError> {
        let (metadata, volume) = (&claim["metadata"], read::spec_name(claim, "volumeName")?);
        let selected = metadata["annotations"]["volume.kubernetes.io/selected-node"].as_str();
        Ok(Self {
            request: VolumeRequest::read(claim)?,
            selected_node: selected.filter(|_| volume.is_none()).map(str::to_owned),
            is_stored: !(metadata["uid"].is_null() && claim["status"]["phase"].is_null()),
            is_being_deleted: !metadata["deletionTimestamp"].is_null(),
            volume,
        })
    }
}

impl CsiDriver {
    pub fn of(driver: &Value) -> Self {
        let spec = &driver["spec"];
        Self {
            attaches: spec["attachRequired"] != false,
            reports_capacity: spec["storageCapacity"] == true,
        }
    }
}

impl AttachLimits {
    pub fn of(&self, driver: &str) -> Option<usize> {
        self.0.iter().find(|(name, _)| name == driver).map(|(_, limit)| *limit)
    }
}

impl Read for AttachLimits {
    fn read(node: &Value) -> Result<Self, EditError> {
        let mut limits = Vec::new();
        read::each_item(node, &["spec", "drivers"], |driver| {
            if let Some(count) = read::at::<Option<i32>>(driver, &["allocatable", "count"])? {
                limits.push((read::at(driver, &["name"])?, count.max(0) as usize));
            }
            Ok(())
        })?;
        Ok(Self(limits))
    }
}

impl Read for StorageClass {
    fn read(class: &Value) -> Result<Self, EditError> {
        let rule =
            |rule: &Value| Ok((read::at(rule, &["key"])?, "In", read::at(rule, &["values"])?));
        let topology = |entry: &Value| {
            items(&entry["matchLabelExpressions"])
                .map(rule)
                .collect::<Result<Vec<_>, _>>()
                .map(term)
        };
        let stated: String = read::at(class, &["provisioner"])?;
        let migrated = MIGRATED.iter().find(|[_, old, _]| *old == stated);
        let provisioner = migrated.map_or(&*stated, |[.., driver]| driver);
        Ok(Self {
            is_default: class["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"]
                == "true",
            provisioner: (provisioner != "kubernetes.io/no-provisioner")
                .then(|| provisioner.into()),
            waits_for_pod: class["volumeBindingMode"] == "WaitForFirstConsumer",
            topologies: items(&class["allowedTopologies"])
                .map(topology)
                .collect::<Result<_, EditError>>()?,
        })
    }
}
