//! The volumes and devices that a pod claims.

use serde_json::Value;

use crate::model::journal::EditError;
use crate::model::quantity::Quantity;
use crate::model::read::{self, Read};
use crate::model::types::LabelSelector;

/// A set of access modes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AccessModes(u8);

/// What a PersistentVolumeClaim asks of its volume.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeRequest {
    /// Absent for the cluster's default.
    pub storage_class: Option<String>,
    pub size: Quantity,
    pub modes: AccessModes,
    pub is_block: bool,
    pub selector: Option<Box<LabelSelector>>,
}

/// A PersistentVolumeClaim that is made for each pod.
#[derive(Clone, Debug, PartialEq)]
pub struct ClaimTemplate {
    pub name: String,
    pub request: VolumeRequest,
}

/// An entry of a pod's `resourceClaims`.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceClaimSource {
    /// The ResourceClaim that it names, or that has been made for this Pod.
    pub claim: Option<String>,
    pub template: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodClaims {
    /// The PersistentVolumeClaims that it names.
    pub volumes: Vec<String>,
    pub ephemeral: Vec<ClaimTemplate>,
    pub devices: Vec<DeviceClaimSource>,
    /// For a Pod with ephemeral volumes: its name, with which those of their claims start.
    pub pod_name: Option<String>,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl AccessModes {
    const NAMES: [&str; 4] = ["ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany", "ReadWriteMany"];

    pub fn covers(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn is_for_one_pod(self) -> bool {
        self.0 == 0b10
    }

    /// Absent where no mode is stated.
    pub fn is_for_one_node(self) -> Option<bool> {
        (self.0 != 0).then_some(self.0 & 0b1100 == 0)
    }
}

impl Read for AccessModes {
    fn read(modes: &Value) -> Result<Self, EditError> {
        let bit = |mode: &String| Self::NAMES.iter().position(|name| name == mode);
        Ok(Self(Vec::read(modes)?.iter().filter_map(bit).fold(0, |all, bit| all | 1 << bit)))
    }
}

/// Of a volume or a claim. The old annotation still wins over the field.
pub fn storage_class(object: &Value) -> Result<Option<String>, EditError> {
    let annotated = &object["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"];
    Ok(annotated.as_str().map(str::to_owned).or(read::at(object, &["spec", "storageClassName"])?))
}

impl Read for VolumeRequest {
    fn read(claim: &Value) -> Result<Self, EditError> {
        Ok(Self {
            storage_class: storage_class(claim)?,
            size: read::at(claim, &["spec", "resources", "requests", "storage"])?,
            modes: read::at(claim, &["spec", "accessModes"])?,
            is_block: claim["spec"]["volumeMode"] == "Block",
            selector: read::at::<Option<_>>(claim, &["spec", "selector"])?.map(Box::new),
        })
    }
}

impl ClaimTemplate {
    pub fn of(name: &Value, claim: &Value) -> Self {
        let request = VolumeRequest::read(claim).unwrap_or_default();
        Self { name: name.as_str().unwrap_or("").to_owned(), request }
    }
}

impl PodClaims {
    /// Of a Pod or a template. Absent if it claims nothing.
    pub fn of(pod: &Value) -> Option<Self> {
        let (spec, text) = (&pod["spec"], |value: &Value| value.as_str().map(str::to_owned));
        let mut claims = Self::default();
        for volume in items(&spec["volumes"]) {
            claims.volumes.extend(text(&volume["persistentVolumeClaim"]["claimName"]));
            let template = volume["ephemeral"].get("volumeClaimTemplate");
            claims.ephemeral.extend(template.map(|one| ClaimTemplate::of(&volume["name"], one)));
        }
        if !claims.ephemeral.is_empty() && pod["kind"] == "Pod" {
            claims.pod_name = text(&pod["metadata"]["name"]);
        }
        for entry in items(&spec["resourceClaims"]) {
            let mut statuses = items(&pod["status"]["resourceClaimStatuses"]).iter();
            let named = statuses.find(|status| status["name"] == entry["name"]).unwrap_or(entry);
            claims.devices.push(DeviceClaimSource {
                claim: text(&named["resourceClaimName"]),
                template: text(&entry["resourceClaimTemplateName"]),
            });
        }
        (claims != Self::default()).then_some(claims)
    }

    /// The names of the claims of both kinds that other pods may use too.
    pub fn named(&self) -> impl Iterator<Item = &String> {
        self.volumes.iter().chain(self.devices.iter().filter_map(|source| source.claim.as_ref()))
    }
}
