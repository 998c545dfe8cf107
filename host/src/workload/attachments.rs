//! What ties a pod to some nodes, besides the fields that plugins see: host ports, volumes and devices.

use serde_json::Value;

use crate::model::read;

#[derive(Clone, Debug, PartialEq)]
pub struct HostPort {
    pub number: u64,
    protocol: Box<str>,
    /// Absent for all of the node's addresses.
    address: Option<Box<str>>,
}

/// A claim that is made for each pod.
#[derive(Clone, Debug, PartialEq)]
pub struct ClaimTemplate {
    pub name: String,
    /// Absent for the cluster's default.
    pub storage_class: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attachments {
    pub host_ports: Vec<HostPort>,
    /// The PersistentVolumeClaims that all of its pods share.
    pub claims: Vec<String>,
    pub ephemeral_claims: Vec<ClaimTemplate>,
    pub claims_devices: bool,
    /// Quotas can count such pods apart.
    pub has_deadline: bool,
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

impl HostPort {
    pub fn clashes(&self, other: &Self) -> bool {
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && self.address.as_ref().zip(other.address.as_ref()).is_none_or(|(a, b)| a == b)
    }
}

impl ClaimTemplate {
    pub fn of(name: &Value, claim: &Value) -> Self {
        Self {
            name: name.as_str().unwrap_or("").to_owned(),
            storage_class: claim["spec"]["storageClassName"].as_str().map(str::to_owned),
        }
    }
}

impl Attachments {
    pub fn of(spec: &Value) -> Self {
        let sidecars = items(&spec["initContainers"]).filter(|init| read::is_sidecar(init));
        let ports = sidecars.chain(items(&spec["containers"])).flat_map(|one| items(&one["ports"]));
        let host_port = |port: &Value| {
            let implied = port["containerPort"].as_u64().filter(|_| spec["hostNetwork"] == true);
            let address =
                port["hostIP"].as_str().filter(|address| !matches!(*address, "" | "0.0.0.0"));
            Some(HostPort {
                number: port["hostPort"].as_u64().filter(|number| *number > 0).or(implied)?,
                protocol: port["protocol"].as_str().unwrap_or("TCP").into(),
                address: address.map(Into::into),
            })
        };
        let volumes = items(&spec["volumes"]);
        let claim = |volume: &Value| {
            Some(volume["persistentVolumeClaim"]["claimName"].as_str()?.to_owned())
        };
        let ephemeral = |volume: &Value| {
            Some(ClaimTemplate::of(
                &volume["name"],
                volume["ephemeral"].get("volumeClaimTemplate")?,
            ))
        };
        Self {
            host_ports: ports.filter_map(host_port).collect(),
            claims: volumes.clone().filter_map(claim).collect(),
            ephemeral_claims: volumes.filter_map(ephemeral).collect(),
            claims_devices: items(&spec["resourceClaims"]).next().is_some(),
            has_deadline: !spec["activeDeadlineSeconds"].is_null(),
        }
    }
}
