//! The nodes that could be made: by Karpenter, by GKE for a ComputeClass, or by cluster-autoscaler.

mod autoscaler;
mod compute_class;
mod karpenter;
mod machines;
mod objects;
mod pool;
mod providers;
mod rules;

pub use autoscaler::{Autoscaler, GroupSize, is_group_label};
pub use compute_class::class_tolerations;
pub use machines::{Machine, is_accelerator};
pub use objects::{PoolEntry, PoolKind, PoolObjects};
pub use pool::NodePool;
pub use providers::{
    ARCH, CAPACITY_TYPE, CAPACITY_TYPES, HOSTNAME, INSTANCE_TYPE, KARPENTER_POOL, OS, REGION, ZONE,
    ZONE_ID,
};
pub use rules::rule;
