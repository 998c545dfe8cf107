//! A WASI 0.2 with nothing behind it, for components whose toolchain imports WASI whether they use it
//! or not. There are no files, sockets or environment. The clock is fixed, randomness is seeded,
//! sleeping returns at once, and output is captured. `wasmtime-wasi` could be set up to deny as much,
//! but would link the code that does real I/O and cost more for each call than the call itself.

use wasmtime::component::types::{ComponentFunc, ComponentInstance, ComponentItem};
use wasmtime::component::{Linker, Resource, ResourceType, Type, Val};
use wasmtime::{Engine, Result, StoreContextMut, bail};

use super::host::Call;

const MAX_RANDOM_BYTES: u64 = 64 << 10;

/// Stands for every WASI resource; none has any state.
struct Handle;

/// Defines all that a component imports under one WASI interface name.
pub fn define(
    linker: &mut Linker<Call>,
    engine: &Engine,
    name: &str,
    import: &ComponentInstance,
) -> Result<()> {
    let mut instance = linker.instance(name)?;
    let interface = name.trim_start_matches("wasi:").split('@').next().unwrap_or(name);
    for (item, export) in import.exports(engine) {
        match export.ty {
            ComponentItem::Resource(_) => {
                instance.resource(item, ResourceType::host::<Handle>(), |_, _| Ok(()))?
            }
            ComponentItem::ComponentFunc(_) => {
                let (interface, function) = (interface.to_owned(), item.to_owned());
                instance.func_new(item, move |mut store, signature, params, results| {
                    let answer = answer(&mut store, &interface, &function, &signature, params)?;
                    // Handles that were only lent must be given back before the call returns.
                    params.iter().try_for_each(|param| release(&mut store, param))?;
                    if let (Some(slot), Some(answer)) = (results.first_mut(), answer) {
                        *slot = answer;
                    }
                    Ok(())
                })?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn release(store: &mut StoreContextMut<Call>, param: &Val) -> Result<()> {
    match param {
        Val::Resource(handle) => handle.resource_drop(store),
        Val::List(items) => items.iter().try_for_each(|item| release(store, item)),
        _ => Ok(()),
    }
}

/// SplitMix64, from the same seed in every call.
fn random(call: &mut Call) -> u64 {
    call.random_state = call.random_state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mixed = (call.random_state ^ (call.random_state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

fn answer(
    store: &mut StoreContextMut<Call>,
    interface: &str,
    function: &str,
    signature: &ComponentFunc,
    params: &[Val],
) -> Result<Option<Val>> {
    let call = store.data_mut();
    let done = |value: Option<Val>| Val::Result(Ok(value.map(Box::new)));
    let refused = |error: Val| Val::Result(Err(Some(Box::new(error))));
    let method = function.rsplit('.').next().unwrap_or(function);
    match (method, params) {
        ("subscribe-duration", [Val::U64(nanos)]) => call.nanos = call.nanos.saturating_add(*nanos),
        ("subscribe-instant", [Val::U64(nanos)]) => call.nanos = call.nanos.max(*nanos),
        _ => {}
    }
    Ok(Some(match (interface, method, params) {
        ("cli/exit", ..) => bail!("it exited instead of returning"),
        ("clocks/monotonic-clock", "now", _) => Val::U64(call.nanos),
        ("clocks/monotonic-clock", "resolution", _) => Val::U64(1),
        ("clocks/wall-clock", ..) => Val::Record(vec![
            ("seconds".into(), Val::U64(0)),
            ("nanoseconds".into(), Val::U32((method == "resolution").into())),
        ]),
        ("random/insecure-seed", ..) => {
            Val::Tuple(vec![Val::U64(random(call)), Val::U64(random(call))])
        }
        ("random/random" | "random/insecure", _, []) => Val::U64(random(call)),
        ("random/random" | "random/insecure", _, [Val::U64(count @ ..=MAX_RANDOM_BYTES)]) => {
            Val::List((0..*count).map(|_| Val::U8(random(call) as u8)).collect())
        }
        ("io/poll", "block", _) => return Ok(None),
        ("io/poll", "ready", _) => Val::Bool(true),
        ("io/poll", "poll", [Val::List(all)]) => {
            Val::List((0..all.len() as u32).map(Val::U32).collect())
        }
        ("io/streams", "check-write", _) => done(Some(Val::U64(1024))),
        ("io/streams", "flush" | "blocking-flush", _) => done(None),
        ("io/streams", "write" | "blocking-write-and-flush", [_, Val::List(bytes)]) => {
            let bytes = bytes
                .iter()
                .filter_map(|byte| if let Val::U8(byte) = byte { Some(*byte) } else { None });
            call.print(&bytes.collect::<Vec<u8>>());
            done(None)
        }
        // The rest has nothing to give, and its result type shows how to say so.
        _ => match signature.results().next() {
            Some(Type::Own(_)) => {
                Val::Resource(Resource::<Handle>::new_own(0).try_into_resource_any(store)?)
            }
            Some(Type::Option(_)) => Val::Option(None),
            Some(Type::List(_)) if !interface.starts_with("random/") => Val::List(Vec::new()),
            Some(Type::Result(_)) if interface == "io/streams" => {
                refused(Val::Variant("closed".into(), None))
            }
            Some(Type::Result(_)) if interface.starts_with("sockets/") => {
                refused(Val::Enum("access-denied".into()))
            }
            _ => bail!(
                "it called `{function}` of wasi:{interface}, which the sandbox does not offer"
            ),
        },
    }))
}
