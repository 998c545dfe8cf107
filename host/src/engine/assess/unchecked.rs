//! What a verdict does not cover, for one workload.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Serialize, Serializer};

use crate::engine::fit::Fit;
use crate::engine::simulation::{SkipReason, WorkloadRollout};
use crate::model::{defaults, read};
use crate::snapshot::platforms::USUAL_PLATFORM;
use crate::snapshot::usage::UsagePart;
use crate::snapshot::{ClusterSnapshot, NodeId, NodeIndex};
use crate::workload::Template;
use crate::workload::attachments::items;
use crate::workload::strategy::Strategy;
use crate::workload::unmodelled::Unmodelled;

#[derive(Clone, Debug, PartialEq)]
pub enum Unchecked {
    RunningPods,
    OwnPods,
    OtherNamespaces,
    /// With the plural of what may not be listed.
    Forbidden(&'static str),
    Volume(Box<str>),
    AttachLimits,
    /// With the reason.
    Devices(Box<str>),
    /// Those of nodes that a pool has yet to add.
    NewDevices,
    Unmodelled(Unmodelled),
    CriticalQuota,
    NodeSizes,
    NewNodes,
    /// With its kind and name.
    NodeClass(Box<str>),
    EmptyGroups,
    ResourceTolerations,
    Scheduler(Box<str>),
    Gates,
    Strategy,
    Rollout(SkipReason),
    /// An image that may not run on some of its new nodes, or on any of them. With the whole sentence.
    Image {
        is_on_all: bool,
        why: Box<str>,
    },
    EditedClaims,
}

/// For a pod with an image that is not known, after a change in the platforms that it may get.
#[derive(Clone)]
pub struct UntriedPlatforms {
    platforms: BTreeSet<String>,
    why: String,
}

impl UntriedPlatforms {
    pub(super) fn of(
        before: &Fit,
        earlier: &NodeIndex,
        after: &Fit,
        later: &NodeIndex,
    ) -> Option<Box<Self>> {
        let why = after.unknown_image.as_ref()?.to_string();
        let platforms = after.platforms(later);
        (platforms != before.platforms(earlier)).then(|| Self { platforms, why }.into())
    }

    /// `None` if each of the platforms is the usual one, or one on which its Pods run.
    pub(super) fn unchecked(&self, index: &NodeIndex, running: &[NodeId]) -> Option<Unchecked> {
        let running = index.set(running);
        let is_new = |platform: &&String| {
            *platform != USUAL_PLATFORM
                && !index.platforms.among(&running).any(|one| one == *platform)
        };
        let new: Vec<_> = self.platforms.iter().filter(is_new).map(String::as_str).collect();
        (!new.is_empty()).then(|| Unchecked::Image {
            is_on_all: new.len() == self.platforms.len(),
            why: format!("it may not run on {}, and {}", new.join(" or "), self.why).into(),
        })
    }
}

impl Unchecked {
    /// A word or two, for a table.
    pub fn label(&self) -> &'static str {
        match self {
            Self::RunningPods => "running pods",
            Self::OwnPods => "its pods",
            Self::OtherNamespaces => "other namespaces",
            Self::Forbidden(plural) => plural,
            Self::Volume(_) | Self::Unmodelled(Unmodelled::InlineDisk(_)) => "volumes",
            Self::AttachLimits => "attach limits",
            Self::Devices(_) | Self::NewDevices | Self::EditedClaims => "devices",
            Self::Image { .. } => "image",
            Self::Unmodelled(Unmodelled::Gang(_)) => "gang scheduling",
            Self::Unmodelled(Unmodelled::Field(_)) => "unknown field",
            Self::CriticalQuota => "quotas",
            Self::NodeSizes => "node sizes",
            Self::NewNodes => "new nodes",
            Self::NodeClass(_) => "node class",
            Self::EmptyGroups => "empty groups",
            Self::ResourceTolerations => "added tolerations",
            Self::Scheduler(_) => "scheduler",
            Self::Gates => "gates",
            Self::Strategy => "strategy",
            Self::Rollout(_) => "rollout",
        }
    }

    /// Whether a verdict hangs on it, given whether the edit takes the workload off nodes where it runs. On nodes
    /// that stay eligible, what is not modelled is no new obstacle.
    pub fn decides(&self, is_moved: bool) -> bool {
        match self {
            Self::Rollout(SkipReason::TooLarge) | Self::NewDevices | Self::CriticalQuota => true,
            Self::EditedClaims => true,
            Self::Image { is_on_all, .. } => *is_on_all,
            Self::Volume(_) | Self::Devices(_) | Self::Unmodelled(_) => is_moved,
            Self::Scheduler(_) | Self::Gates | Self::Rollout(SkipReason::NoPods) => is_moved,
            _ => false,
        }
    }

    /// For a verdict that hangs on it.
    pub(super) fn next_step(&self) -> &'static str {
        match self {
            Self::Volume(_) => {
                "give `plan` its claims, their volumes and the StorageClasses, or check it yourself and set rollout.checkFit: false"
            }
            Self::Image { .. } => {
                "list its registry with --image-registry and see that it answers, or check it yourself and set rollout.checkFit: false"
            }
            Self::CriticalQuota => "give `plan` the ResourceQuotas",
            _ => {
                "check it yourself and set rollout.checkFit: false, or leave this workload out of the policy"
            }
        }
    }

    /// What is known to be missing before the rollout is played.
    pub fn of(
        snapshot: &ClusterSnapshot,
        rollout: &WorkloadRollout,
        template: &Template,
        fit: &Fit,
    ) -> Vec<Self> {
        let (index, usage, spec) = (snapshot.node_index(), &snapshot.usage, &template.view["spec"]);
        let (claims, volumes) = (rollout.spec.attachments.claims.as_deref(), &rollout.volumes);
        let has_volumes = claims
            .is_some_and(|all| !(all.volumes.is_empty() && all.ephemeral.is_empty()))
            || !rollout.spec.claim_templates.is_empty();
        let attaches = volumes.uses.as_ref().is_some_and(|uses| !uses.attached.is_empty());
        let matters = |part: &UsagePart| match part {
            UsagePart::Pods | UsagePart::LimitRanges | UsagePart::Quotas => true,
            UsagePart::Claims | UsagePart::Volumes | UsagePart::StorageClasses => has_volumes,
            UsagePart::CsiNodes | UsagePart::CsiDrivers => attaches,
            UsagePart::Slices | UsagePart::DeviceClaims | UsagePart::DeviceTemplates => {
                claims.is_some_and(|all| !all.devices.is_empty())
            }
            UsagePart::Budgets => !rollout.spec.is_gradual,
            UsagePart::Autoscaler => false,
        };
        let forbidden = UsagePart::ALL.into_iter().filter(matters).map(UsagePart::plural);
        let mut all: Vec<_> = forbidden
            .filter(|plural| usage.forbidden.contains(plural))
            .map(Self::Forbidden)
            .collect();
        let classes = usage.forbidden_classes().filter(|(_, field)| spec[field].is_string());
        all.extend(classes.map(|(plural, _)| Self::Forbidden(plural)));
        let requests = || fit.pod.amounts.requests.iter().filter(|(_, amount)| !amount.is_zero());
        let is_unsized = |node: NodeId| index.unnamed[node] == u128::MAX;
        let scheduler = read::spec_name(&template.view, "schedulerName").ok().flatten();
        let backed = requests().find(|(name, _)| index.is_device(name));
        let backed = backed.map(|(name, _)| format!("a DeviceClass hands out {name}"));
        let assumes_tolerations =
            usage.adds_resource_tolerations.is_none() && fit.needs_resource_tolerations(index);
        all.extend(
            [
                (usage.lacks_pods() && !usage.is_listed).then_some(Self::RunningPods),
                usage.lacks_other_pods.then_some(Self::OtherNamespaces),
                rollout.volumes.unknown.as_deref().map(|claim| Self::Volume(claim.into())),
                (attaches && usage.attach_limits.is_empty() && !usage.is_listed)
                    .then_some(Self::AttachLimits),
                volumes.unknown_devices.clone().or(backed).map(|why| Self::Devices(why.into())),
                rollout.spec.unmodelled.clone().map(Self::Unmodelled),
                (requests().next().is_some()
                    && index.has_unsized
                    && NodeId::all_in(&fit.nodes).any(is_unsized))
                .then_some(Self::NodeSizes),
                assumes_tolerations.then_some(Self::ResourceTolerations),
                scheduler
                    .filter(|name| name != defaults::SCHEDULER)
                    .map(|name| Self::Scheduler(name.into())),
                items(&spec["schedulingGates"]).next().map(|_| Self::Gates),
                (rollout.spec.strategy == Strategy::Unknown).then_some(Self::Strategy),
            ]
            .into_iter()
            .flatten(),
        );
        all
    }

    /// What may not be listed, and could have turned a bad verdict into a good one.
    pub(super) fn of_growth(snapshot: &ClusterSnapshot) -> impl Iterator<Item = Self> {
        let helps = |plural: &&&str| {
            matches!(**plural, "nodepools" | "computeclasses" | "deviceclasses" | "configmaps")
        };
        let empty = snapshot.usage.autoscaler.iter().flat_map(|all| all.empty_groups().take(1));
        let forbidden = snapshot.usage.forbidden.iter().filter(helps);
        forbidden.map(|plural| Self::Forbidden(plural)).chain(empty.map(|_| Self::EmptyGroups))
    }
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image { why, .. } => f.write_str(why),
            Self::EditedClaims => f.write_str("a policy changes its resource claims, and only those that it has now were counted"),
            Self::RunningPods => f.write_str("the context has no Pods, so only the workloads in it were taken to use room"),
            Self::OwnPods => f.write_str("the context has none of its Pods, so they were taken to run wherever they fit"),
            Self::OtherNamespaces => f.write_str("you may list the Pods of only one namespace, so those of the others were taken to use no room"),
            Self::Forbidden(plural) => write!(f, "you lack the permission to list {plural}"),
            Self::Volume(claim) => write!(f, "it is not known where the volume of claim `{claim}` is"),
            Self::AttachLimits => f.write_str("the context has no CSINodes, so a node was taken to attach any number of volumes"),
            Self::Devices(why) => write!(f, "its devices were not counted, since {why}"),
            Self::NewDevices => f.write_str("it is not known which devices a new node would have"),
            Self::Unmodelled(Unmodelled::Gang(key)) => write!(f, "podloom does not model the gang scheduling that `{key}` asks for"),
            Self::Unmodelled(Unmodelled::Field(field)) => write!(f, "podloom does not know its pods' field `{field}`"),
            Self::Unmodelled(Unmodelled::InlineDisk(kind)) => write!(f, "it is not known where its `{kind}` disk is"),
            Self::CriticalQuota => f.write_str("GKE admits a system priority class only where a ResourceQuota covers it, and the quotas are not known"),
            Self::NodeSizes => f.write_str("a Node states no allocatable resources, so any request fits it"),
            Self::NewNodes => f.write_str("the provider may have no machine for it"),
            Self::NodeClass(class) => write!(f, "{class} is not in the context or may not be listed, so its zones are not known"),
            Self::EmptyGroups => f.write_str("cluster-autoscaler has node groups with no node, whose labels are not known"),
            Self::ResourceTolerations => f.write_str(
                "it needs the API server to add a toleration for its extended resource, as ExtendedResourceToleration does",
            ),
            Self::Scheduler(name) => write!(f, "the scheduler `{name}` may decide otherwise than the default one"),
            Self::Gates => f.write_str("its Pods wait until something removes their scheduling gates"),
            Self::Strategy => f.write_str("its operator was taken to replace one pod at a time"),
            Self::Rollout(SkipReason::TooLarge) => f.write_str("its rollout was not played, since it is too large"),
            Self::Rollout(SkipReason::NoPods) => f.write_str("its rollout was not played, since its Pods cannot be told from others"),
        }
    }
}

impl Serialize for Unchecked {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
