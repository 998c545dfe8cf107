//! Write podloom plugins in Rust.
//!
//! A plugin is a settings struct, the [`Mutator`] trait and the [`export!`] macro. [`testing`] runs
//! it natively under the host's own merge rules.
//!
//! ```
//! use podloom_sdk::prelude::*;
//!
//! #[derive(Deserialize, JsonSchema)]
//! #[serde(deny_unknown_fields)]
//! struct Pool {
//!     /// The node pool to run on.
//!     name: String,
//! }
//!
//! impl Mutator for Pool {
//!     const GRANTS: &[&str] = &["node-selector"];
//!
//!     fn mutate(&self, pod: &mut Pod) -> Verdict {
//!         pod.set_node_selector("pool", Some(&self.name), IfSet::Keep, "the team's pool");
//!         Ok(())
//!     }
//! }
//!
//! podloom_sdk::export!(Pool);
//!
//! use podloom_sdk::testing::{Fixture, json};
//!
//! let outcome = Fixture::deployment(json!({})).run::<Pool>(json!({"name": "blue"})).unwrap();
//! assert_eq!(outcome.spec["nodeSelector"]["pool"], "blue");
//! ```

#[cfg(all(target_arch = "wasm32", feature = "arena"))]
mod arena;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod guest;
mod handle;
mod model;
mod plugin;
pub mod removals;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

pub use handle::{Node, Pod};
pub use model::node_rules::{NodeConflict, NodeRules};
pub use model::quantity::Quantity;
pub use model::types::*;
pub use plugin::{AtKey, InvalidSetting, Mutator, NodeMutator, Refusal, Verdict};

/// Checks for names, as the API server makes them. Each error is a sentence that quotes the name.
pub mod names {
    pub use crate::model::names::{
        annotation_key, container_resource, dns_subdomain, is_extended_resource, label,
        label_value, pod_resource, qualified_name,
    };
    pub use crate::model::node_rules::same_node_label;
}

/// What Kubernetes and other controllers add to a Pod. None of it is the choice of the Pod's owner.
pub mod defaults {
    pub use crate::model::defaults::{
        SCHEDULER, daemon_set_tolerations, eviction_tolerations, extended_resource_tolerations,
        pod_tolerations,
    };
    pub use crate::model::limit_range::{ANNOTATION as LIMIT_RANGE_ANNOTATION, LimitRangeDefaults};
    pub use crate::model::pod_labels::{OF_CONTROLLERS as CONTROLLER_LABELS, differs_between_pods};
}

/// What nearly every plugin imports.
pub mod prelude {
    pub use schemars::JsonSchema;
    pub use serde::Deserialize;

    pub use crate::{
        AtKey, Attraction, Bound, IfSet, InvalidSetting, LabelSelector, Labels, Mutator, Node,
        NodeMutator, NodePreference, NodeTerm, Pod, PodPreference, PodTerm, Quantity, Refusal,
        Requirement, SpreadConstraint, Taint, Toleration, Verdict, names,
    };
}

/// Makes a [`Mutator`] the component's entry point; `export!(node Type)` does so for a
/// [`NodeMutator`]. The plugin's name, version and summary are those of its Cargo package.
#[macro_export]
macro_rules! export {
    (node $plugin:ty) => {
        $crate::export!(@ $plugin, NodeMutator, node_world, NodeEntry);
    };
    (@ $plugin:ty, $trait:ident, $world:ident, $entry:ident) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            struct Package;

            impl $crate::guest::Package for Package {
                const NAME: &str = env!("CARGO_PKG_NAME");
                const VERSION: &str = env!("CARGO_PKG_VERSION");
                const SUMMARY: &str = env!("CARGO_PKG_DESCRIPTION");
            }

            type Entry = $crate::guest::$entry<$plugin, Package>;
            $crate::guest::$world::export!(Entry with_types_in $crate::guest::$world);
        };

        // A native build exports nothing; this keeps the plugin from counting as dead code.
        #[cfg(not(target_arch = "wasm32"))]
        const _: &[&str] = <$plugin as $crate::$trait>::GRANTS;
    };
    ($plugin:ty) => {
        $crate::export!(@ $plugin, Mutator, pod_world, PodEntry);
    };
}
