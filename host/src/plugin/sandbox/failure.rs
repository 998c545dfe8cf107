//! The ways in which a call can end badly.

use std::time::Duration;

use wasmtime::Trap;

use super::clues::{CallSite, Clues};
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
    #[error("exceeded its {} ms deadline{}", .0.as_millis(), .1)]
    TimedOut(Duration, Clues),
    #[error("exceeded its memory cap of {} MiB{}", .0 >> 20, .1)]
    OutOfMemory(usize, Clues),
    #[error("trapped: {0}")]
    Trapped(String),
    #[error("{0}{1}")]
    Edit(EditError, Clues),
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

/// Stops a call whose memory grows too far.
#[derive(Debug, thiserror::Error)]
#[error("its memory is past the cap")]
pub(super) struct PastMemoryCap;

/// What is known of a call that trapped.
pub(super) struct StoppedCall<'a> {
    pub call_site: &'a CallSite,
    /// What the plugin printed, such as a panic or a traceback.
    pub output: &'a [u8],
    pub deadline: Duration,
    pub memory_cap: usize,
    /// The most that one import call may copy to the host.
    pub transfer_bytes: usize,
}

impl Failure {
    pub(super) fn from_trap(error: &wasmtime::Error, call: &StoppedCall) -> Self {
        let output = &*String::from_utf8_lossy(call.output);
        let (of_method, of_own_code) = (
            Clues::of_method(error, call.call_site, output),
            Clues::of_own_code(error, call.call_site, output),
        );
        match error.downcast_ref::<EditError>() {
            // The object is at fault, and not the plugin.
            Some(error @ EditError::Malformed { .. }) => {
                return Self::Edit(error.clone(), Clues::default());
            }
            Some(EditError::MissingFact) => return Self::Interrupted,
            Some(error) => return Self::Edit(error.clone(), of_method),
            None if error.is::<PastMemoryCap>() => {
                return Self::OutOfMemory(call.memory_cap, of_own_code);
            }
            None => {}
        }
        let cause = error.root_cause().to_string();
        let (cause, clues) = match error.downcast_ref::<Trap>() {
            Some(Trap::Interrupt) => return Self::TimedOut(call.deadline, of_own_code),
            Some(Trap::StackOverflow | Trap::MemoryOutOfBounds) => {
                ("its stack overflowed, or it reached outside its memory".into(), of_own_code)
            }
            Some(Trap::UnreachableCodeReached) => ("it aborted".into(), Clues::of_abort(output)),
            // This is how wasmtime words it.
            _ if cause.starts_with("too much data") => {
                let cap = format!("{} MiB passed to the host at once", call.transfer_bytes >> 20);
                return Self::Edit(EditError::OverCap(cap), of_method);
            }
            _ => (clip(&cause, 512), of_own_code),
        };
        Self::Trapped(match exception::without_panic(output) {
            Some(traceback) => format!("it raised an exception:\n{traceback}"),
            None => format!("{cause}{clues}"),
        })
    }

    /// The `outcome` label in metrics.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Denied(_) => "denied",
            Self::Failed(_) => "failed",
            Self::TimedOut(..) | Self::Interrupted => "timeout",
            Self::OutOfMemory(..) => "memory",
            Self::Trapped(_) => "trap",
            Self::Edit(EditError::NoGrant(_), _) => "no_grant",
            Self::Edit(EditError::OverCap(_), _) => "over_cap",
            Self::Edit(..) => "invalid",
            Self::NotLoaded(_) => "not_loaded",
            Self::Expression { .. } => "expression",
        }
    }

    pub fn next_step(&self) -> &'static str {
        match self {
            Self::Denied(_) => "change the workload, or exclude it from the policy",
            Self::TimedOut(..) => "fix the plugin or raise --plugin-timeout",
            Self::OutOfMemory(..) => "fix the plugin or raise --plugin-memory",
            Self::Edit(EditError::NoGrant(_), _) => {
                "the plugin must declare that grant, and the mutator's `grants`, if given, must list it"
            }
            Self::Edit(EditError::OverCap(_), _) => "fix the plugin, or see the --max-* flags",
            Self::Edit(EditError::Malformed { .. }, _) => {
                "correct that field; the API server would refuse it too"
            }
            Self::NotLoaded(_) => "see the policy's status",
            Self::Expression { hint, .. } => hint,
            _ => "fix the plugin or its settings, or set `onError: Skip` on the mutator",
        }
    }
}
