//! What ties a pod to some nodes, besides the fields that plugins see: host ports, volumes and devices.

use std::sync::Arc;

use serde_json::Value;

use super::claims::PodClaims;
use crate::model::read;

#[derive(Clone, Debug, PartialEq)]
pub struct HostPort {
    pub number: u64,
    protocol: Box<str>,
    /// Absent for all of the node's addresses.
    address: Option<Box<str>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attachments {
    pub host_ports: Vec<HostPort>,
    pub claims: Option<Arc<PodClaims>>,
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

impl Attachments {
    /// Of a Pod or a template.
    pub fn of(pod: &Value) -> Self {
        let spec = &pod["spec"];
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
        Self {
            host_ports: ports.filter_map(host_port).collect(),
            claims: PodClaims::of(pod).map(Arc::new),
            has_deadline: !spec["activeDeadlineSeconds"].is_null(),
        }
    }
}
