//! Policies: their documents, and the loaded form that holds compiled plugins.

mod build;
pub mod crd;
mod error;
pub mod expression;
mod files;
mod index;
mod loaded;
mod lookup_history;
pub mod lookups;
mod matching;
mod outline;
pub mod rollout_status;
mod rules;
mod schema;
mod set;
mod settings;
mod settings_schema;
pub mod spec;
pub mod status;
#[cfg(test)]
mod tests;
mod windows;

#[cfg(test)]
pub use build::load_whole;
pub use build::{build, load};
pub use error::PolicyError;
pub use expression::{ExpressionError, SPEC_FIELDS, Variables};
pub use files::{load_files, load_object, read_files, tested_policy};
pub use loaded::{LoadedMutator, Policy};
pub use lookup_history::LookupHistory;
pub use matching::Mismatch;
pub use outline::{check_match_lists, outline};
pub use rules::{Evaluation, PlacedExpression};
pub use set::{PolicyId, PolicySet, labels_of};
pub use settings_schema::SettingsSchema;
pub use spec::{API_VERSION, GROUP, VERSION};
