//! Starts Go's runtime and runs the init functions while the plugin is built, so that no call has to.

use std::sync::mpsc;
use std::time::Duration;

use wasm_encoder::NameMap;
use wasmtime::{
    Caller, Config, Engine, ExternType, Instance, Linker, Memory, Module, OptLevel, Store,
    StoreLimits, StoreLimitsBuilder, Strategy, Trap, Val, bail, format_err,
};

use super::sections::{GoModule, StartedState, global_export};
use super::wasi::{self, StandIn};
use crate::support::error::{Problem, Result};

const DEADLINE: Duration = Duration::from_secs(20);
const MAX_OUTPUT_BYTES: usize = 64 << 10;
/// Where Go's linker puts the first function in the table.
const FIRST_FUNCTION: u32 = 0x1000;

#[derive(Default)]
struct Start {
    limits: StoreLimits,
    memory: Option<Memory>,
    /// Made after the plugin's instance, since it needs that one's memory.
    wasi: Option<Instance>,
    output: Vec<u8>,
}

fn lacks(what: &str) -> wasmtime::Error {
    format_err!("it has no `{what}`")
}

/// The code runs once, so the time to compile it is all that counts.
fn compile(bytes: &[u8]) -> wasmtime::Result<Module> {
    let with = |compiler| {
        let mut config = Config::new();
        config.strategy(compiler).cranelift_opt_level(OptLevel::None).epoch_interruption(true);
        config
            .wasm_backtrace_max_frames(None)
            .generate_address_map(false)
            .native_unwind_info(false);
        Module::new(&Engine::new(&config)?, bytes)
    };
    with(Strategy::Winch).or_else(|_| with(Strategy::Cranelift))
}

fn print(mut caller: Caller<Start>, address: u32, length: u32) -> wasmtime::Result<()> {
    let memory = caller.data().memory.ok_or_else(|| lacks("memory"))?;
    let (bytes, start) = memory.data_and_store_mut(&mut caller);
    let text = bytes.iter().skip(address as usize).take(length as usize);
    start.output.extend(text);
    start.output.drain(..start.output.len().saturating_sub(MAX_OUTPUT_BYTES));
    Ok(())
}

fn instantiate(
    store: &mut Store<Start>,
    module: &Module,
    wasi: &StandIn,
) -> wasmtime::Result<Instance> {
    let mut linker = Linker::<Start>::new(store.engine());
    // Go imports some functions twice.
    linker.allow_shadowing(true);
    for import in module.imports() {
        let ExternType::Func(signature) = import.ty() else { continue };
        let (is_wasi, name) = (import.module() == wasi::MODULE, import.name().to_owned());
        linker.func_new(
            import.module(),
            import.name(),
            signature,
            move |mut caller, params, results| {
                let wasi = caller.data().wasi.filter(|_| is_wasi);
                match wasi.and_then(|wasi| wasi.get_func(&mut caller, &name)) {
                    Some(function) => function.call(&mut caller, params, results),
                    None => bail!("it called `{name}`, which nothing answers during the build"),
                }
            },
        )?;
    }
    let plugin = linker.instantiate(&mut *store, module)?;
    let memory = plugin.get_memory(&mut *store, "memory").ok_or_else(|| lacks("memory"))?;
    linker.define(&*store, "env", "memory", memory)?.func_wrap(wasi.diagnostics, "print", print)?;
    let stand_in = Module::new(store.engine(), wasi.module(0))?;
    store.data_mut().wasi = Some(linker.instantiate(&mut *store, &stand_in)?);
    store.data_mut().memory = Some(memory);
    Ok(plugin)
}

fn global(
    store: &mut Store<Start>,
    instance: Option<Instance>,
    name: &str,
) -> wasmtime::Result<Val> {
    let global = instance.and_then(|instance| instance.get_global(&mut *store, name));
    Ok(global.ok_or_else(|| lacks(name))?.get(store))
}

/// Go's runtime has the tables that tell the author's functions from the library's.
fn authors_functions(
    store: &mut Store<Start>,
    plugin: Instance,
    memory: Memory,
    module: &GoModule,
) -> wasmtime::Result<NameMap> {
    let name_of = plugin.get_typed_func::<u32, u32>(&mut *store, "podloom_name_function")?;
    let mut names = NameMap::new();
    for index in 0..module.own_functions {
        let address = name_of.call(&mut *store, FIRST_FUNCTION + index)? as usize;
        if address != 0 {
            let mut string = [0; 8];
            memory.read(&*store, address, &mut string)?;
            let string = u64::from_le_bytes(string);
            let mut name = vec![0; usize::from((string >> 32) as u16)];
            memory.read(&*store, string as u32 as usize, &mut name)?;
            names.append(module.imported_functions + index, &String::from_utf8_lossy(&name));
        }
    }
    Ok(names)
}

fn start(
    store: &mut Store<Start>,
    compiled: &Module,
    module: &GoModule,
    wasi: &StandIn,
) -> wasmtime::Result<StartedState> {
    let plugin = instantiate(store, compiled, wasi)?;
    for export in ["_initialize", "podloom_prepare"] {
        plugin.get_typed_func::<(), ()>(&mut *store, export)?.call(&mut *store, ())?;
    }
    let memory = store.data().memory.ok_or_else(|| lacks("memory"))?;
    let globals =
        (0..module.globals).map(|index| global(store, Some(plugin), &global_export(index)));
    Ok(StartedState {
        globals: globals.collect::<wasmtime::Result<_>>()?,
        clock: global(store, store.data().wasi, wasi::CLOCK_EXPORT)?.i64().unwrap_or_default(),
        memory: memory.data(&*store).to_vec(),
        // Last, since it runs the plugin further.
        names: authors_functions(store, plugin, memory, module)?,
    })
}

pub fn take(module: &GoModule, wasi: &StandIn, memory_bytes: usize) -> Result<StartedState> {
    let compiled = compile(&module.opened())
        .map_err(|error| Problem::input(format!("what Go built cannot be compiled: {error:#}")))?;
    let limits = StoreLimitsBuilder::new().memory_size(memory_bytes).build();
    let mut store = Store::new(compiled.engine(), Start { limits, ..Start::default() });
    store.limiter(|start| &mut start.limits);
    store.set_epoch_deadline(1);
    let ((_running, ended), engine) = (mpsc::channel::<()>(), compiled.engine().clone());
    // The wait also ends when this function returns, and the tick then does nothing.
    let _ = std::thread::Builder::new().spawn(move || {
        let _ = ended.recv_timeout(DEADLINE);
        engine.increment_epoch();
    });
    start(&mut store, &compiled, module, wasi).map_err(|error| {
        let cause = match error.downcast_ref::<Trap>() {
            Some(Trap::Interrupt) => format!("they took more than {} s", DEADLINE.as_secs()),
            Some(Trap::UnreachableCodeReached) => "they aborted".to_owned(),
            _ => error.root_cause().to_string(),
        };
        let printed = match String::from_utf8_lossy(&store.data().output).trim() {
            "" => String::new(),
            output => format!(", after printing:\n{output}"),
        };
        Problem::input(format!("cannot run the plugin's init functions: {cause}{printed}"))
    })
}
