//! The traits that a plugin implements.

use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{Node, Pod};

/// A pod plugin. The implementing type is its settings, read from the mutator's `config`.
pub trait Mutator: DeserializeOwned + JsonSchema {
    /// Every grant that the plugin's edits need. Each edit method of [`Pod`] names its own.
    const GRANTS: &[&str];

    /// Checks the settings when a policy loads, beyond what their types enforce.
    fn validate(&self) -> Result<(), InvalidSetting> {
        Ok(())
    }

    /// Edits one pod template. A second run on the result should change nothing.
    fn mutate(&self, pod: &mut Pod) -> Verdict;
}

/// A node plugin. The implementing type is its settings.
pub trait NodeMutator: DeserializeOwned + JsonSchema {
    /// Every grant that the plugin's edits need. Each edit method of [`Node`] names its own.
    const GRANTS: &[&str];

    /// Checks the settings when a policy loads, beyond what their types enforce.
    fn validate(&self) -> Result<(), InvalidSetting> {
        Ok(())
    }

    /// Edits one node. It runs whenever the node or its pods change.
    fn mutate(&self, node: &mut Node) -> Verdict;
}

/// How a call ends. With an error, none of its edits count.
pub type Verdict = Result<(), Refusal>;

/// Why a plugin did not finish.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Refusal {
    /// The workload may not run as it is. `onError: Skip` does not skip this.
    Denied(String),
    /// The plugin could not do its work, and the mutator's `onError` applies.
    Failed(String),
}

/// A setting that is wrong.
#[derive(Clone, Debug, PartialEq)]
pub struct InvalidSetting {
    pub(crate) key: String,
    pub(crate) message: String,
}

impl InvalidSetting {
    /// `key` is a path in the settings, such as `taints[0]`.
    pub fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self { key: key.into(), message: message.into() }
    }
}

impl fmt::Display for InvalidSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.key, self.message)
    }
}

impl std::error::Error for InvalidSetting {}

/// Ties a failed check to the setting that it was about.
///
/// ```
/// use podloom_sdk::{AtKey, names};
///
/// let error = names::dns_subdomain("Not_A_Name").at_key("name").unwrap_err();
/// assert!(error.to_string().starts_with("name: `Not_A_Name` is not a DNS subdomain"));
/// ```
pub trait AtKey<T> {
    /// Turns the error into an [`InvalidSetting`] for `key`.
    fn at_key(self, key: impl fmt::Display) -> Result<T, InvalidSetting>;
}

impl<T> AtKey<T> for Result<T, String> {
    fn at_key(self, key: impl fmt::Display) -> Result<T, InvalidSetting> {
        self.map_err(|message| InvalidSetting::new(key.to_string(), message))
    }
}

pub(crate) fn settings<T: DeserializeOwned>(config: &str) -> Result<T, InvalidSetting> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(config)).map_err(|e| {
        let key = e.path().to_string();
        let message = e.inner().to_string();
        // The position is one in the JSON that the host made, which the user never sees.
        let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        InvalidSetting::new(key.trim_start_matches('.'), message)
    })
}
