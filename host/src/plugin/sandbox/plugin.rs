//! Calls to a plugin. Each one that runs has a fresh instance.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use wasmtime::component::{ComponentExportIndex, ComponentNamedList, Lift, Lower, Resource};
use wasmtime::{Store, UpdateDeadline};

use super::clock::TICK;
use super::clues::Clues;
use super::code::{Code, reads_of};
use super::failure::{Failure, StoppedCall};
use super::host::{Call, nodes, pods, types};
use super::native;
use super::reuse::EarlierCalls;
use super::runtime::Limits;
use super::spent;
use super::subject::Subject;
use super::transcript::Transcript;
use crate::model::grant;
use crate::model::node::NodeDraft;
use crate::model::pod::PodDraft;
use crate::plugin::kind::PolicyKind;
use crate::support::error::{Problem, Result};
use crate::support::text::{clip, suggestion};
use crate::workload::kinds::ExtraReads;

/// `describe` and `validate` are off the request path, and the first call pays for cold pages.
const LOADING_DEADLINE: Duration = Duration::from_secs(2);
/// A call that sees more ticks than this is slow, and not just unlucky in its timing.
const BRIEF_TICKS: u64 = 2;
/// How many quick calls a plugin must make after a slow one before brief calls try it again.
const QUICK_CALLS_AFTER_SLOW: u32 = 200;

/// The most that one import call or one result may copy to the host.
fn transfer_bytes(limits: &Limits) -> usize {
    limits.caps.string_bytes.saturating_mul(4).max(1 << 20)
}

/// How long a call may take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallBudget {
    /// Up to the deadline.
    Full,
    /// A few milliseconds, so that it can run on a thread that serves other requests. Calls are pure, so
    /// an [interrupted](Failure::Interrupted) one is simply made again with the full budget elsewhere.
    /// The thread owes a [`wipe_spent`](super::wipe_spent) afterwards.
    Brief,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub name: String,
    pub version: String,
    pub summary: String,
    pub grants: Vec<String>,
    pub settings_schema: Value,
}

/// Why `validate` did not accept some settings.
pub enum Rejection {
    InvalidSetting { key: String, message: String },
    Failure(Failure),
}

/// What one call of `mutate` took, from making its instance to wiping it.
#[derive(Clone, Copy)]
pub struct CallCost {
    pub time: Duration,
    pub memory_bytes: usize,
}

pub struct CompiledPlugin {
    pub description: Description,
    pub policy_kind: PolicyKind,
    /// The SHA-256 of the component, in hex.
    pub digest: String,
    pub limits: Limits,
    pub reads: ExtraReads,
    /// Replaced when optimized code is ready. A call keeps the code that it began with. A [`native`] plugin has none.
    code: RwLock<Option<Arc<Code>>>,
    /// Until this is zero, a brief call gives up without running the plugin.
    quick_calls_needed: AtomicU32,
    earlier: EarlierCalls,

    /// Set by the first use of [`Self::metered`]. From then on every call is measured, and none is reused.
    costs: OnceLock<Mutex<Vec<CallCost>>>,
}

impl CompiledPlugin {
    pub(super) fn new(code: Code, digest: String, limits: Limits) -> Result<Self> {
        Self::with(code.policy_kind, code.reads(), Some(code), digest, limits)
    }

    /// The plugin that answers on this process's stdin and stdout.
    pub fn native(policy_kind: PolicyKind, limits: Limits) -> Result<Self> {
        let limits = Limits { reuse_bytes: 0, ..limits };
        Self::with(policy_kind, reads_of(|_| true), None, String::new(), limits)
    }

    fn with(
        policy_kind: PolicyKind,
        reads: ExtraReads,
        code: Option<Code>,
        digest: String,
        limits: Limits,
    ) -> Result<Self> {
        let plugin = Self {
            description: Description::default(),
            policy_kind,
            digest,
            limits,
            reads,
            code: RwLock::new(code.map(Arc::new)),
            quick_calls_needed: AtomicU32::new(0),
            earlier: EarlierCalls::new(limits.reuse_bytes),
            costs: OnceLock::new(),
        };
        Ok(Self { description: plugin.describe()?, ..plugin })
    }

    fn code(&self) -> Option<Arc<Code>> {
        self.code.read().clone()
    }

    pub(super) fn replace_code(&self, code: Code) {
        // Freed once the lock is open again.
        let _old = self.code.write().replace(Arc::new(code));
    }

    fn new_store(&self, code: &Code, subject: Subject, deadline: Duration) -> Store<Call> {
        let (engine, limits) = (&code.backend.engine, &self.limits);
        let call = Call { subject, memory_cap: limits.memory_bytes, ..Call::default() };
        let mut store = Store::new(engine, call);
        store.limiter(|call| call);
        store.set_hostcall_fuel(transfer_bytes(limits));
        store.set_epoch_deadline(1);
        // The first tick may come at once, so it does not count.
        let allowed = deadline.as_micros().div_ceil(TICK.as_micros()) as u64 + 1;
        store.epoch_deadline_callback(move |mut store| {
            store.data_mut().ticks += 1;
            Ok(match store.data().ticks < allowed {
                true => UpdateDeadline::Continue(1),
                false => UpdateDeadline::Interrupt,
            })
        });
        store
    }

    /// Makes the instance in a new store, and calls it.
    fn call<Params, Return>(
        &self,
        store: &mut Store<Call>,
        code: &Code,
        export: &ComponentExportIndex,
        params: Params,
        deadline: Duration,
    ) -> Result<Return, Failure>
    where
        Params: ComponentNamedList + Lower,
        (Return,): ComponentNamedList + Lift,
    {
        let _running = code.backend.clock.run();
        let result = code.linked.instantiate(&mut *store).and_then(|instance| {
            let function = instance.get_typed_func::<Params, (Return,)>(&mut *store, export)?;
            function.call(&mut *store, params)
        });
        let output = &store.data().output;
        if !output.is_empty() {
            let output = String::from_utf8_lossy(output);
            tracing::debug!(plugin = ?self.description.name, ?output, "a plugin printed");
        }
        result.map(|(value,)| value).map_err(|error| self.failure(&error, store.data(), deadline))
    }

    fn failure(&self, error: &wasmtime::Error, call: &Call, deadline: Duration) -> Failure {
        let stopped = StoppedCall {
            call_site: &call.call_site,
            output: &call.output,
            deadline,
            memory_cap: call.memory_cap,
            transfer_bytes: transfer_bytes(&self.limits),
        };
        Failure::from_trap(error, &stopped)
    }

    fn call_native<Return: DeserializeOwned>(
        &self,
        subject: &mut Subject,
        export: &str,
        config: &str,
    ) -> Result<Return, Failure> {
        let mut call = Call { subject: std::mem::take(subject), ..Call::default() };
        let result = native::call(&mut call, export, config);
        *subject = std::mem::take(&mut call.subject);
        result.map_err(|error| self.failure(&error, &call, self.limits.deadline))
    }

    fn call_without_subject<Params, Return>(
        &self,
        code: &Code,
        export: &ComponentExportIndex,
        params: Params,
        budget: CallBudget,
    ) -> Result<Return, Failure>
    where
        Params: ComponentNamedList + Lower,
        (Return,): ComponentNamedList + Lift,
    {
        let deadline = self.limits.deadline.max(LOADING_DEADLINE);
        let allowed = match budget {
            CallBudget::Full => deadline.saturating_mul(code.backend.allowance),
            CallBudget::Brief => TICK,
        };
        let mut store = self.new_store(code, Subject::Nothing, allowed);
        match self.call(&mut store, code, export, params, deadline) {
            Err(Failure::TimedOut(..)) if budget == CallBudget::Brief => Err(Failure::Interrupted),
            answer => answer,
        }
    }

    /// The names of what the component imports and exports.
    pub fn interfaces(&self) -> Value {
        self.code().map(|code| code.interfaces()).unwrap_or_default()
    }

    /// The version of the contract that it was built for.
    pub fn wit_version(&self) -> String {
        self.code().map(|code| code.wit_version.clone()).unwrap_or_default()
    }

    fn describe(&self) -> Result<Description> {
        let declared = match self.code() {
            Some(code) => self.call_without_subject(&code, &code.describe, (), CallBudget::Full),
            None => self.call_native(&mut Subject::Nothing, "describe", ""),
        };
        let declared: types::Description =
            declared.map_err(|failure| Problem::input(format!("in `describe` it {failure}")))?;
        if let Some(unknown) = declared.grants.iter().find(|grant| !grant::is_known(grant)) {
            return Err(Problem::input(format!(
                "it declares the unknown grant `{}`",
                clip(unknown, 100)
            ))
            .hint(suggestion(unknown, "grants", grant::FIELD_GRANTS)));
        }
        let settings_schema = serde_json::from_str(&declared.settings_schema)
            .map_err(|error| Problem::input(format!("its settings schema is not JSON: {error}")))?;
        let short = |text: &str| clip(text, 200).into_owned();
        Ok(Description {
            name: short(&declared.name),
            version: short(&declared.version),
            summary: short(&declared.summary),
            grants: declared.grants,
            settings_schema,
        })
    }

    pub fn validate(&self, config: &str, budget: CallBudget) -> Result<(), Rejection> {
        let answer = match self.code() {
            Some(code) => self.call_without_subject(&code, &code.validate, (config,), budget),
            None => self.call_native(&mut Subject::Nothing, "validate", config),
        };
        let answer: Result<(), types::InvalidSetting> = answer.map_err(Rejection::Failure)?;
        answer.map_err(|invalid| Rejection::InvalidSetting {
            key: self.bounded(&invalid.key),
            message: self.bounded(&invalid.message),
        })
    }

    fn bounded(&self, text: &str) -> String {
        clip(text, self.limits.caps.string_bytes).into_owned()
    }

    /// Runs `mutate`. The edits are left pending in the draft, for the caller to commit or roll back.
    pub fn mutate_pod(
        &self,
        draft: &mut PodDraft,
        config: &str,
        grants: &Arc<[String]>,
        budget: CallBudget,
    ) -> Result<(), Failure> {
        draft.journal.begin(grants.clone(), self.limits.caps);
        let mut subject = Subject::Pod(std::mem::take(draft));
        // What is metered must really run.
        let may_reuse = self.earlier.is_enabled() && self.costs.get().is_none();
        let reused = may_reuse.then(|| self.earlier.replay(&mut subject, config)).flatten();
        let result = match (reused, &mut subject) {
            (Some(verdict), _) => self.result_of(verdict),
            (None, Subject::Pod(draft)) if may_reuse => {
                draft.journal.roll_back();
                draft.journal.begin(grants.clone(), self.limits.caps);
                self.mutate::<pods::Pod>(&mut subject, config, budget, Some(Transcript::default()))
            }
            (None, _) => self.mutate::<pods::Pod>(&mut subject, config, budget, None),
        };
        if let Subject::Pod(returned) = subject {
            *draft = returned;
        }
        result?;
        draft.finish_call().map_err(|error| Failure::Edit(error, Clues::default()))
    }

    pub fn mutate_node(
        &self,
        draft: &mut NodeDraft,
        config: &str,
        grants: &Arc<[String]>,
        budget: CallBudget,
    ) -> Result<(), Failure> {
        draft.journal.begin(grants.clone(), self.limits.caps);
        let mut subject = Subject::Node(std::mem::take(draft));
        let result = self.mutate::<nodes::Node>(&mut subject, config, budget, None);
        if let Subject::Node(returned) = subject {
            *draft = returned;
        }
        result
    }

    fn mutate<R: 'static>(
        &self,
        subject: &mut Subject,
        config: &str,
        budget: CallBudget,
        transcript: Option<Transcript>,
    ) -> Result<(), Failure> {
        let Some(code) = self.code() else {
            return self.result_of(self.call_native(subject, "mutate", config)?);
        };
        let deadline = self.limits.deadline;
        let allowed = match budget {
            CallBudget::Full => deadline.saturating_mul(code.backend.allowance),
            CallBudget::Brief if self.quick_calls_needed.load(Relaxed) == 0 => TICK,
            CallBudget::Brief => return Err(Failure::Interrupted),
        };
        let metered = self.costs.get().map(|costs| (costs, Instant::now()));
        let mut store = self.new_store(&code, std::mem::take(subject), allowed);
        store.data_mut().transcript = transcript;
        // An owned handle fits both a `borrow` and an `own` parameter. Toolchains that never give a borrowed
        // handle back need `own`, which lets a plugin keep nothing, since the instance ends with the call.
        let params = (Resource::<R>::new_own(0), config);
        let verdict = self.call(&mut store, &code, &code.mutate, params, deadline);
        *subject = std::mem::take(&mut store.data_mut().subject);
        self.note_speed(store.data().ticks > BRIEF_TICKS);
        if let (Some(transcript), Ok(verdict)) = (store.data_mut().transcript.take(), &verdict) {
            self.earlier.keep(config, transcript, verdict);
        }
        let memory_bytes = store.data().memory_used;
        match budget {
            CallBudget::Brief => spent::set_aside(store),
            CallBudget::Full => drop(store),
        }
        if let Some((costs, started)) = metered {
            costs.lock().push(CallCost { time: started.elapsed(), memory_bytes });
        }
        match verdict {
            Ok(verdict) => self.result_of(verdict),
            Err(Failure::TimedOut(..)) if budget == CallBudget::Brief => Err(Failure::Interrupted),
            Err(failure) => Err(failure),
        }
    }

    #[cfg(test)]
    pub fn kept_bytes(&self) -> usize {
        self.earlier.bytes()
    }

    fn result_of(&self, verdict: types::Verdict) -> Result<(), Failure> {
        match verdict {
            types::Verdict::Done => Ok(()),
            types::Verdict::Denied(message) => Err(Failure::Denied(self.bounded(&message))),
            types::Verdict::Failed(message) => Err(Failure::Failed(self.bounded(&message))),
        }
    }

    /// Does some work, and returns with its result what each `mutate` in it took.
    pub fn metered<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<CallCost>) {
        let costs = self.costs.get_or_init(Mutex::default);
        let result = work();
        (result, std::mem::take(&mut *costs.lock()))
    }

    fn note_speed(&self, was_slow: bool) {
        if was_slow {
            self.quick_calls_needed.store(QUICK_CALLS_AFTER_SLOW, Relaxed);
        } else {
            let _ =
                self.quick_calls_needed.try_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        }
    }
}
