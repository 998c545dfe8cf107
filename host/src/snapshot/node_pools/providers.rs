//! The labels that each cloud gives a new node although its pool does not list them.

use super::rules::rule;
use crate::model::types::Requirement;

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const OS: &str = "kubernetes.io/os";
pub const ARCH: &str = "kubernetes.io/arch";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const KARPENTER_POOL: &str = "karpenter.sh/nodepool";
pub const CAPACITY_TYPES: [&str; 3] = ["on-demand", "spot", "reserved"];
const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";

const ALIASES: [(&str, &str); 5] = [
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("failure-domain.beta.kubernetes.io/region", REGION),
    ("beta.kubernetes.io/arch", ARCH),
    ("beta.kubernetes.io/os", OS),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
];
const EC2_LABELS: &str = "instance-category instance-family instance-generation instance-size instance-cpu \
    instance-cpu-manufacturer instance-cpu-sustained-clock-speed-mhz instance-memory instance-hypervisor \
    instance-encryption-in-transit-supported instance-capability-flex instance-local-nvme instance-ebs-bandwidth \
    instance-network-bandwidth instance-gpu-name instance-gpu-manufacturer instance-gpu-count instance-gpu-memory \
    instance-accelerator-name instance-accelerator-manufacturer instance-accelerator-count instance-tenancy \
    capacity-reservation-id capacity-reservation-type capacity-reservation-interruptible placement-group-id \
    placement-group-partition";
const AZURE_LABELS: &str = "sku-name sku-family sku-series sku-version sku-cpu sku-memory sku-networking-accelerated \
    sku-storage-premium-capable sku-storage-ephemeralos-maxsize sku-gpu-name sku-gpu-manufacturer sku-gpu-count \
    placement-scope";
const AKS_LABELS: &str = "sku-cpu sku-memory cluster os-sku fips_enabled";
const GKE_LABELS: &str = "machine-family gke-spot gke-provisioning gke-accelerator gke-accelerator-count \
    gke-gpu-driver-version gke-tpu-accelerator gke-tpu-topology gke-os-distribution gke-container-runtime";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    Aws,
    EksAuto,
    Azure,
    Gke,
    Other,
}

impl Provider {
    /// By the API group of a NodeClass, or by a label's key.
    pub fn of(name: &str) -> Option<Self> {
        let domain = name.split('/').next();
        [Self::Aws, Self::EksAuto, Self::Azure].into_iter().find(|one| Some(one.domain()) == domain)
    }

    pub fn domain(self) -> &'static str {
        match self {
            Self::Aws => "karpenter.k8s.aws",
            Self::EksAuto => "eks.amazonaws.com",
            Self::Azure => "karpenter.azure.com",
            Self::Gke => "cloud.google.com",
            Self::Other => "karpenter.sh",
        }
    }

    pub fn key(self, name: &str) -> String {
        format!("{}/{name}", self.domain())
    }

    /// The standard key for a beta one, or for the zone key of this cloud's disk driver.
    pub fn standard(self, key: &str) -> &str {
        let of_disks = match key {
            "topology.ebs.csi.aws.com/zone" => Self::Aws,
            "topology.ebs.csi.eks.amazonaws.com/zone" => Self::EksAuto,
            "topology.disk.csi.azure.com/zone" => Self::Azure,
            "topology.gke.io/zone" => Self::Gke,
            _ => {
                return ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, key)| key);
            }
        };
        if self == of_disks || self == Self::Other { ZONE } else { key }
    }

    /// The keys that a node has only on some machines, and with any value.
    pub fn optional_keys(self) -> Vec<String> {
        let under = |domain: &str, names: &str| -> Vec<_> {
            names.split_whitespace().map(|name| format!("{domain}/{name}")).collect()
        };
        let (own, windows) = (self.domain(), vec![WINDOWS_BUILD.to_owned()]);
        match self {
            Self::Aws => [under(own, EC2_LABELS), windows].concat(),
            Self::EksAuto => under(own, EC2_LABELS),
            Self::Azure => {
                [under(own, AZURE_LABELS), under("kubernetes.azure.com", AKS_LABELS), windows]
                    .concat()
            }
            Self::Gke => under(own, GKE_LABELS),
            Self::Other => windows,
        }
    }

    /// The labels that every node has, with their values where those are a closed set.
    pub fn rules(self) -> Vec<Requirement> {
        let one_of = |key: &str, values: &str| rule(key, "In", values.split(' '));
        let any = |key: &str| rule::<&str>(key, "Exists", []);
        let mut rules = Vec::from([HOSTNAME, ZONE, REGION, INSTANCE_TYPE].map(any));
        let is_only_linux = matches!(self, Self::EksAuto | Self::Gke);
        rules.push(one_of(OS, if is_only_linux { "linux" } else { "linux windows" }));
        rules.push(one_of(ARCH, "amd64 arm64"));
        let capacity = rule(CAPACITY_TYPE, "In", CAPACITY_TYPES);
        rules.extend(match self {
            Self::Aws => vec![capacity, any(ZONE_ID)],
            Self::EksAuto => {
                vec![capacity, any(ZONE_ID), one_of(&self.key("compute-type"), "auto")]
            }
            Self::Azure => vec![
                one_of(CAPACITY_TYPE, "on-demand spot"),
                one_of("kubernetes.azure.com/mode", "user system"),
                one_of("kubernetes.azure.com/scalesetpriority", "regular spot"),
                one_of("kubernetes.azure.com/priority", "regular spot"),
            ],
            Self::Gke => Vec::new(),
            Self::Other => vec![capacity],
        });
        rules
    }

    /// Whether Karpenter keeps this key to itself, unless it is a well-known one.
    pub fn restricts(self, key: &str) -> bool {
        let domain = key.split('/').next().unwrap_or("");
        let is_own = matches!(self, Self::Aws | Self::Azure) && domain == self.domain();
        key == HOSTNAME
            || (is_own || domain == "karpenter.sh")
                && ![KARPENTER_POOL, CAPACITY_TYPE].contains(&key)
    }

    /// The resources that a driver adds to machines with no accelerator.
    pub fn adds_resource(self, name: &str) -> bool {
        matches!(self, Self::Aws | Self::EksAuto) && name.starts_with("vpc.amazonaws.com/")
    }
}
