//! A component on its way from bytes to calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{
    Component, ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Lower, Resource,
};
use wasmtime::{Store, UpdateDeadline};

use super::clock::TICK;
use super::host::{Call, Subject, nodes, pods, types};
use super::{Failure, Sandbox, wasi};
use crate::memory::Burst;
use crate::model::grant;
use crate::model::journal::Fault;
use crate::model::node::NodeDraft;
use crate::model::pod::PodDraft;
use crate::problem::{Problem, Result};
use crate::text::{clip, sha256, suggestion};

const WIT_PACKAGE: &str = "podloom:plugin/";
const WIT_MAJOR: u32 = 1;
const WIT_MINOR: u32 = 0;
/// The most that one import call or one result may copy to the host.
const TRANSFER_BYTES: usize = 1 << 20;
/// `describe` and `validate` are off the request path, and the first call pays for cold pages.
const LOADING_DEADLINE: Duration = Duration::from_secs(2);
/// A call that sees more ticks than this is slow, and not just unlucky in its timing.
const BRIEF_TICKS: u64 = 2;
/// How many quick calls a plugin must make after a slow one before brief calls try it again.
const PROBATION: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum World {
    Pod,
    Node,
}

/// How long a call may take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// Up to the deadline.
    Full,
    /// A few milliseconds, so that it can run on a thread that serves other requests. Calls are pure, so
    /// an [interrupted](Failure::Interrupted) one is simply made again at full pace elsewhere.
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
    Setting { key: String, message: String },
    Failure(Failure),
}

pub struct CompiledPlugin {
    pub description: Description,
    pub world: World,
    /// The SHA-256 of the component, in hex.
    pub digest: String,
    sandbox: Arc<Sandbox>,
    linked: InstancePre<Call>,
    validate: ComponentExportIndex,
    mutate: ComponentExportIndex,
    probation: AtomicU32,
}

fn check_header(bytes: &[u8]) -> Result<()> {
    match bytes {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => Ok(()),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => Err(Problem::input(
            "it is a core module, not a component",
        )
        .hint("build it with `podloom plugin build`, or wrap it with `wasm-tools component new`")),
        _ => {
            Err(Problem::input("it is not WebAssembly")
                .hint("build it with `podloom plugin build`"))
        }
    }
}

fn check_version(name: &str) -> Result<()> {
    let Some((_, version)) = name.strip_prefix(WIT_PACKAGE).and_then(|rest| rest.split_once('@'))
    else {
        return Ok(());
    };
    let mut numbers = version.split('.').map(str::parse::<u32>);
    match (numbers.next(), numbers.next()) {
        (Some(Ok(WIT_MAJOR)), Some(Ok(..=WIT_MINOR))) => Ok(()),
        _ => Err(Problem::input(format!(
            "it is built for version {version} of the plugin contract, and this podloom has {WIT_MAJOR}.{WIT_MINOR}"
        ))
        .hint("upgrade podloom, or build the plugin against this version's WIT")),
    }
}

impl Sandbox {
    /// `compiling` is called, and its result kept, while code is compiled rather than read from the cache.
    pub fn load<T>(
        self: &Arc<Self>,
        bytes: &[u8],
        compiling: impl FnOnce() -> T,
    ) -> Result<CompiledPlugin> {
        check_header(bytes)?;
        let digest = sha256(bytes);
        let component = match self.cache.load(&self.engine, &digest) {
            Some(component) => component,
            None => {
                let (_progress, _burst, started) = (compiling(), Burst::begin(), Instant::now());
                let component = Component::from_binary(&self.engine, bytes).map_err(|error| {
                    Problem::input(format!(
                        "it cannot be compiled: {}",
                        clip(&format!("{error:#}"), 512)
                    ))
                    .hint("check that the file is complete, and that it fits --plugin-memory")
                })?;
                tracing::debug!(
                    digest,
                    millis = started.elapsed().as_millis(),
                    "compiled a plugin"
                );
                self.cache.store(&digest, &component);

                component
            }
        };
        let (world, interface) = self.entry_point(&component)?;
        let export = |name: &str| {
            let missing = || Problem::input(format!("it does not export `{name}`"));
            component.get_export_index(Some(&interface), name).ok_or_else(missing)
        };
        let mut plugin = CompiledPlugin {
            description: Description::default(),
            world,
            digest,
            sandbox: self.clone(),
            linked: self.link(&component)?,
            validate: export("validate")?,
            mutate: export("mutate")?,
            probation: AtomicU32::new(0),
        };
        plugin.description = plugin.describe(&export("describe")?)?;
        Ok(plugin)
    }

    fn entry_point(&self, component: &Component) -> Result<(World, ComponentExportIndex)> {
        let signature = component.component_type();
        let names: Vec<&str> = signature.exports(&self.engine).map(|(name, _)| name).collect();
        for name in &names {
            let world = match name.split('@').next() {
                Some("podloom:plugin/pod-plugin") => World::Pod,
                Some("podloom:plugin/node-plugin") => World::Node,
                _ => continue,
            };
            check_version(name)?;
            if let Some(index) = component.get_export_index(None, *name) {
                return Ok((world, index));
            }
        }
        let exports = if names.is_empty() { "nothing".into() } else { names.join(", ") };
        Err(Problem::input(format!(
            "it is a component for another world: it exports {}",
            clip(&exports, 200)
        ))
        .hint("build it for `pod-mutator` or `node-mutator`; `podloom plugin new` shows how"))
    }

    fn link(&self, component: &Component) -> Result<InstancePre<Call>> {
        let unlinkable = |error: wasmtime::Error| {
            Problem::input(format!("it needs what the sandbox does not offer: {error:#}"))
                .hint("a plugin can import only podloom's interfaces and WASI 0.2")
        };
        let mut linker = self.linker.clone();
        for (name, import) in component.component_type().imports(&self.engine) {
            check_version(name)?;
            if let (true, ComponentItem::ComponentInstance(import)) =
                (name.starts_with("wasi:") && name.contains("@0.2."), &import.ty)
            {
                wasi::define(&mut linker, &self.engine, name, import).map_err(unlinkable)?;
            }
        }
        linker.instantiate_pre(component).map_err(unlinkable)
    }
}

impl CompiledPlugin {
    fn call<Params, Return>(
        &self,
        export: &ComponentExportIndex,
        subject: &mut Subject,
        params: Params,
        deadline: Duration,
    ) -> Result<Return, Failure>
    where
        Params: ComponentNamedList + Lower,
        (Return,): ComponentNamedList + Lift,
    {
        let Sandbox { engine, clock, limits, .. } = &*self.sandbox;
        let _running = clock.run();
        let call = Call {
            subject: std::mem::take(subject),
            memory_cap: limits.memory_bytes,
            ..Call::default()
        };
        let mut store = Store::new(engine, call);
        store.limiter(|call| call);
        store.set_hostcall_fuel(TRANSFER_BYTES.max(4 * limits.caps.string_bytes));
        store.set_epoch_deadline(1);
        // The first tick may come at once, so it does not count.
        let allowed = deadline.as_micros().div_ceil(TICK.as_micros()) as u64 + 1;
        store.epoch_deadline_callback(move |mut store| {
            store.data_mut().ticks += 1;
            Ok(if store.data().ticks < allowed {
                UpdateDeadline::Continue(1)
            } else {
                UpdateDeadline::Interrupt
            })
        });
        let result = self.linked.instantiate(&mut store).and_then(|instance| {
            instance
                .get_typed_func::<Params, (Return,)>(&mut store, export)?
                .call(&mut store, params)
        });
        let call = store.into_data();
        *subject = call.subject;
        if export == &self.mutate && (call.ticks > BRIEF_TICKS || self.probation.load(Relaxed) > 0)
        {
            self.probation.update(Relaxed, Relaxed, |left| {
                if call.ticks > BRIEF_TICKS { PROBATION } else { left.saturating_sub(1) }
            });
        }
        if !call.output.is_empty() {
            let output = String::from_utf8_lossy(&call.output);
            tracing::debug!(plugin = ?self.description.name, ?output, "a plugin printed");
        }
        result
            .map(|(value,)| value)
            .map_err(|error| Failure::from_trap(&error, &call.output, deadline))
    }

    /// The names of what the component imports and exports.
    pub fn interfaces(&self) -> Value {
        let (signature, engine) = (self.linked.component().component_type(), &self.sandbox.engine);
        let imports: Vec<_> = signature.imports(engine).map(|(name, _)| name).collect();
        let exports: Vec<_> = signature.exports(engine).map(|(name, _)| name).collect();
        serde_json::json!({"imports": imports, "exports": exports})
    }

    fn loading_deadline(&self) -> Duration {
        self.sandbox.limits.deadline.max(LOADING_DEADLINE)
    }

    fn describe(&self, export: &ComponentExportIndex) -> Result<Description> {
        let own: types::Description = self
            .call(export, &mut Subject::Nothing, (), self.loading_deadline())
            .map_err(|failure| Problem::input(format!("in `describe` it {failure}")))?;
        if let Some(unknown) = own.grants.iter().find(|grant| !grant::is_known(grant)) {
            return Err(Problem::input(format!(
                "it declares the unknown grant `{}`",
                clip(unknown, 100)
            ))
            .hint(suggestion(unknown, "grants", grant::FIELD_GRANTS)));
        }
        let settings_schema = serde_json::from_str(&own.settings_schema)
            .map_err(|error| Problem::input(format!("its settings schema is not JSON: {error}")))?;
        let short = |text: &str| clip(text, 200).into_owned();
        Ok(Description {
            name: short(&own.name),
            version: short(&own.version),
            summary: short(&own.summary),
            grants: own.grants,
            settings_schema,
        })
    }

    pub fn validate(&self, config: &str) -> Result<(), Rejection> {
        let answer: Result<(), types::InvalidSetting> = self
            .call(&self.validate, &mut Subject::Nothing, (config,), self.loading_deadline())
            .map_err(Rejection::Failure)?;
        answer.map_err(|own| Rejection::Setting {
            key: self.bounded(&own.key),
            message: self.bounded(&own.message),
        })
    }

    fn bounded(&self, text: &str) -> String {
        clip(text, self.sandbox.limits.caps.string_bytes).into_owned()
    }

    /// Runs `mutate`. The edits are left pending in the draft, for the caller to commit or roll back.
    pub fn mutate_pod(
        &self,
        draft: &mut PodDraft,
        config: &str,
        grants: &Arc<[String]>,
        pace: Pace,
    ) -> Result<(), Failure> {
        draft.journal.begin(grants.clone(), self.sandbox.limits.caps);
        let mut subject = Subject::Pod(std::mem::take(draft));
        let result = self.mutate::<pods::Pod>(&mut subject, config, pace);
        if let Subject::Pod(returned) = subject {
            *draft = returned;
        }
        result?;
        draft.check_result().map_err(Failure::Fault)
    }

    pub fn mutate_node(
        &self,
        draft: &mut NodeDraft,
        config: &str,
        grants: &Arc<[String]>,
        pace: Pace,
    ) -> Result<(), Failure> {
        draft.journal.begin(grants.clone(), self.sandbox.limits.caps);
        let mut subject = Subject::Node(std::mem::take(draft));
        let result = self.mutate::<nodes::Node>(&mut subject, config, pace);
        if let Subject::Node(returned) = subject {
            *draft = returned;
        }
        result
    }

    fn mutate<R: 'static>(
        &self,
        subject: &mut Subject,
        config: &str,
        pace: Pace,
    ) -> Result<(), Failure> {
        let deadline = match pace {
            Pace::Full => self.sandbox.limits.deadline,
            Pace::Brief if self.probation.load(Relaxed) == 0 => TICK,
            Pace::Brief => return Err(Failure::Interrupted),
        };
        let verdict =
            self.call(&self.mutate, subject, (Resource::<R>::new_borrow(0), config), deadline);
        match verdict {
            Ok(types::Verdict::Done) => Ok(()),
            Ok(types::Verdict::Denied(message)) => Err(Failure::Denied(self.bounded(&message))),
            Ok(types::Verdict::Failed(message)) => Err(Failure::Failed(self.bounded(&message))),
            Err(Failure::TimedOut(_)) if pace == Pace::Brief => Err(Failure::Interrupted),
            Err(Failure::Trapped(cause)) if cause.starts_with("too much data") => {
                Err(Failure::Fault(Fault::OverCap("1 MiB passed to the host at once".to_owned())))
            }
            Err(failure) => Err(failure),
        }
    }
}
