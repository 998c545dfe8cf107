//! From a component's bytes to a linked plugin, or to why they are none.

use std::sync::Arc;
use std::time::Instant;

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre};

use super::backend::Backend;
use super::code::Code;
use super::host::Call;
use super::plugin::CompiledPlugin;
use super::runtime::Sandbox;
use super::wasi;
use crate::plugin::kind::PolicyKind;
use crate::support::crypto::sha256;
use crate::support::error::{Problem, Result};
use crate::support::memory::AllocationBurst;
use crate::support::text::clip;

const WIT_PACKAGE: &str = "podloom:plugin/";
const WIT_MAJOR: u32 = 1;
const WIT_MINOR: u32 = 2;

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
            "it is built for version {version} of the plugin contract, \
             and this podloom has {WIT_MAJOR}.{WIT_MINOR}"
        ))
        .hint("upgrade podloom, or build the plugin against this version's WIT")),
    }
}

fn uncompilable(error: wasmtime::Error) -> Problem {
    Problem::input(format!("it cannot be compiled: {}", clip(&format!("{error:#}"), 512)))
        .hint("check that the file is complete, and that it fits --plugin-memory")
}

impl Sandbox {
    /// `compiling` is called, and its result kept, while code is compiled rather than read from the cache.
    pub fn load<T>(&self, bytes: &[u8], compiling: impl Fn() -> T) -> Result<Arc<CompiledPlugin>> {
        check_header(bytes)?;
        let digest = sha256(bytes);
        let finish = |backend: &Arc<Backend>, component: Component| {
            CompiledPlugin::new(backend.code(&component)?, digest.clone(), self.limits)
                .map(Arc::new)
        };
        if let Some(component) = self.optimizing.cached(&digest) {
            return finish(&self.optimizing, component);
        }
        if bytes.len() > self.limits.quick_above_bytes {
            let quick = self.baseline().and_then(|backend| {
                let compile = || backend.compile(bytes, &digest, &compiling);
                Ok((backend.cached(&digest).map_or_else(compile, Ok)?, backend))
            });
            match quick {
                Ok((component, backend)) => {
                    return finish(&backend, component)
                        .inspect(|new| self.optimize_later(new, bytes));
                }
                // It lacks some instructions, and some processors.
                Err(error) => {
                    tracing::debug!(digest, error = %format_args!("{error:#}"), "the baseline compiler gave up")
                }
            }
        }
        let component = self.optimizing.compile(bytes, &digest, compiling).map_err(uncompilable)?;
        finish(&self.optimizing, component)
    }

    fn optimize_later(&self, plugin: &Arc<CompiledPlugin>, bytes: &[u8]) {
        let Some(optimizer) = self.optimizer.get() else { return };
        let (plugin, bytes, backend) =
            (Arc::downgrade(plugin), bytes.to_vec(), self.optimizing.clone());
        // First in, first out. A plugin that was replaced while it waited is passed over.
        optimizer.spawn_fifo(move || {
            let Some(plugin) = plugin.upgrade() else { return };
            let compiled = backend.compile(&bytes, &plugin.digest, || ()).map_err(uncompilable);
            let name = &plugin.description.name;
            match compiled.and_then(|component| backend.code(&component)) {
                Ok(code) => {
                    plugin.replace_code(code);
                    tracing::info!(plugin = ?name, "a plugin now runs optimized code");
                }
                Err(cause) => tracing::warn!(plugin = ?name, %cause, "cannot optimize a plugin"),
            }
        });
    }
}

impl Backend {
    fn cached(&self, digest: &str) -> Option<Component> {
        self.cache.load(&self.engine, digest)
    }

    fn compile<T>(
        &self,
        bytes: &[u8],
        digest: &str,
        compiling: impl Fn() -> T,
    ) -> wasmtime::Result<Component> {
        let (_progress, _burst) = (compiling(), AllocationBurst::begin());
        let started = Instant::now();
        let code = self.precompile(bytes)?;
        // SAFETY: wasmtime has just made this code, and checks that its settings match.
        let component = unsafe { Component::deserialize(&self.engine, &code) }?;
        tracing::debug!(digest, millis = started.elapsed().as_millis(), "compiled a plugin");
        self.cache.store(digest, code);
        Ok(component)
    }

    fn code(self: &Arc<Self>, component: &Component) -> Result<Code> {
        let (policy_kind, wit_version, interface) = self.entry_point(component)?;
        let export = |name: &str| {
            let missing = || Problem::input(format!("it does not export `{name}`"));
            component.get_export_index(Some(&interface), name).ok_or_else(missing)
        };
        Ok(Code {
            backend: self.clone(),
            policy_kind,
            wit_version,
            linked: self.link(component)?,
            validate: export("validate")?,
            mutate: export("mutate")?,
            describe: export("describe")?,
        })
    }

    /// Its kind, its version of the contract, and the interface that it exports.
    fn entry_point(
        &self,
        component: &Component,
    ) -> Result<(PolicyKind, String, ComponentExportIndex)> {
        let signature = component.component_type();
        let names: Vec<&str> = signature.exports(&self.engine).map(|(name, _)| name).collect();
        for name in &names {
            let policy_kind = match name.split('@').next() {
                Some("podloom:plugin/pod-plugin") => PolicyKind::Pod,
                Some("podloom:plugin/node-plugin") => PolicyKind::Node,
                _ => continue,
            };
            check_version(name)?;
            if let Some(index) = component.get_export_index(None, *name) {
                let version = name.split_once('@').map_or("", |(_, version)| version);
                return Ok((policy_kind, version.to_owned(), index));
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
