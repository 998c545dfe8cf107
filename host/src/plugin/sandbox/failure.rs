//! The ways in which a call can end badly.

use std::time::Duration;

use wasmtime::Trap;

use super::exception;
use crate::model::journal::EditError;
use crate::support::text::clip;

/// Each message completes "plugin `NAME` …".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("denied it: {0}")]
    Denied(String),
    #[error("failed: {0}")]
    Failed(String),
    #[error("exceeded its {} ms deadline", .0.as_millis())]
    TimedOut(Duration),
    #[error("exceeded its memory cap of {} MiB", .0 >> 20)]
    OutOfMemory(usize),
    #[error("trapped: {0}")]
    Trapped(String),
    #[error("{0}")]
    Edit(EditError),
    #[error("is not loaded: {0}")]
    NotLoaded(String),
    /// With the expression that gave no answer, or one that the plugin does not accept.
    #[error("cannot be run: {cause}")]
    Expression { cause: String, hint: &'static str },
    /// A [`Brief`](super::CallBudget::Brief) call gave up, or a fact has yet to be fetched. It says nothing about
    /// the plugin's result.
    #[error("needs more time than a brief call has")]
    Interrupted,
}

impl Failure {
    /// Why a call trapped. `output` is what the plugin printed, such as a panic or a traceback.
    pub(super) fn from_trap(error: &wasmtime::Error, output: &[u8], deadline: Duration) -> Self {
        if let Some(error) = error.downcast_ref::<EditError>() {
            return Self::Edit(error.clone());
        } else if let Some(failure) = error.downcast_ref::<Self>() {
            return failure.clone();
        }
        let cause = match error.downcast_ref::<Trap>() {
            Some(Trap::Interrupt) => return Self::TimedOut(deadline),
            Some(Trap::StackOverflow | Trap::MemoryOutOfBounds) => {
                "its stack overflowed, or it reached outside its memory".to_owned()
            }
            Some(Trap::UnreachableCodeReached) => "it aborted".to_owned(),
            _ => clip(&error.root_cause().to_string(), 512).into_owned(),
        };
        let output = String::from_utf8_lossy(output);
        if let Some(traceback) = exception::without_panic(&output) {
            return Self::Trapped(format!("it raised an exception:\n{traceback}"));
        }
        match output.trim() {
            "" => Self::Trapped(cause),
            output => Self::Trapped(format!("{cause}, after printing:\n{output}")),
        }
    }

    /// The `outcome` label in metrics.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Denied(_) => "denied",
            Self::Failed(_) => "failed",
            Self::TimedOut(_) | Self::Interrupted => "timeout",
            Self::OutOfMemory(_) => "memory",
            Self::Trapped(_) => "trap",
            Self::Edit(EditError::NoGrant(_)) => "no_grant",
            Self::Edit(EditError::OverCap(_)) => "over_cap",
            Self::Edit(_) => "invalid",
            Self::NotLoaded(_) => "not_loaded",
            Self::Expression { .. } => "expression",
        }
    }

    pub fn next_step(&self) -> &'static str {
        match self {
            Self::Denied(_) => "change the workload, or exclude it from the policy",
            Self::TimedOut(_) => "fix the plugin or raise --plugin-timeout",
            Self::OutOfMemory(_) => "fix the plugin or raise --plugin-memory",
            Self::Edit(EditError::NoGrant(_)) => {
                "the plugin must declare that grant, and the mutator's `grants`, if given, must list it"
            }
            Self::Edit(EditError::OverCap(_)) => "fix the plugin, or see the --max-* flags",
            Self::Edit(EditError::Malformed { .. }) => {
                "correct that field; the API server would refuse it too"
            }
            Self::NotLoaded(_) => "see the policy's status",
            Self::Expression { hint, .. } => hint,
            _ => "fix the plugin or its settings, or set `onError: Skip` on the mutator",
        }
    }
}
