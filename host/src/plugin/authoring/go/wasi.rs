//! WASI preview 1 with nothing behind it, as a core module. It answers as the sandbox's WASI 0.2 does, but
//! without leaving the component, which Go's collector must not do while podloom is handing it a value.

use std::collections::BTreeMap;

use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, EntityType, ExportKind, ExportSection, FuncType, Function,
    FunctionSection, GlobalSection, GlobalType, ImportSection, InstructionSink, MemArg, MemoryType,
    Module, TypeSection, ValType,
};

pub const MODULE: &str = "wasi_snapshot_preview1";
/// The export that holds the monotonic clock.
pub const CLOCK_EXPORT: &str = "clock";

const PRINT: u32 = 0;
const CLOCK: u32 = 0;
const RANDOM_STATE: u32 = 1;
const BAD_DESCRIPTOR: i32 = 8;

pub struct StandIn<'a> {
    /// What the plugin imports.
    pub functions: &'a BTreeMap<String, FuncType>,
    /// The interface that has `print`.
    pub diagnostics: &'a str,
}

pub fn memory_type(pages: u64) -> MemoryType {
    MemoryType {
        minimum: pages,
        maximum: None,
        memory64: false,
        shared: false,
        page_size_log2: None,
    }
}

fn at(offset: u64) -> MemArg {
    MemArg { offset, align: 0, memory_index: 0 }
}

/// The wall clock stands at 1970. The other moves a microsecond at each look, since Go waits on it.
fn clock_time_get(code: &mut InstructionSink) {
    let (is_monotonic, result) = (0, 2);
    code.global_get(CLOCK).i64_const(1000).i64_add().global_set(CLOCK);
    code.local_get(result).global_get(CLOCK).i64_const(0).local_get(is_monotonic).select();
    code.i64_store(at(0));
}

/// Go puts its timeout first. Sleeping moves the clock, and returns at once with no event.
fn poll_oneoff(code: &mut InstructionSink) {
    let (subscriptions, events_found) = (0, 3);
    code.global_get(CLOCK).local_get(subscriptions).i64_load(at(24)).i64_add().global_set(CLOCK);
    code.local_get(events_found).i32_const(0).i32_store(at(0));
}

/// Only stdout and stderr can be open, and Go writes one buffer at a time.
fn fd_write(code: &mut InstructionSink) {
    let (buffer, written) = (1, 3);
    code.local_get(buffer).i32_load(at(0)).local_get(buffer).i32_load(at(4)).call(PRINT);
    code.local_get(written).local_get(buffer).i32_load(at(4)).i32_store(at(0));
}

/// The top bytes of Knuth's linear congruential generator.
fn random_get(code: &mut InstructionSink) {
    let (buffer, left) = (0, 1);
    code.loop_(BlockType::Empty).local_get(left).if_(BlockType::Empty);
    code.global_get(RANDOM_STATE).i64_const(6_364_136_223_846_793_005).i64_mul();
    code.i64_const(1_442_695_040_888_963_407).i64_add().global_set(RANDOM_STATE);
    code.local_get(left).i32_const(1).i32_sub().local_tee(left).local_get(buffer).i32_add();
    code.global_get(RANDOM_STATE).i64_const(56).i64_shr_u().i64_store8(at(0));
    code.br(1).end().end();
}

fn no_strings(code: &mut InstructionSink) {
    for size in [0, 1] {
        code.local_get(size).i32_const(0).i32_store(at(0));
    }
}

fn body(name: &str) -> Function {
    let mut function = Function::new([]);
    let (code, mut error) = (&mut function.instructions(), 0);
    match name {
        "clock_time_get" => clock_time_get(code),
        "poll_oneoff" => poll_oneoff(code),
        "fd_write" => fd_write(code),
        "random_get" => random_get(code),
        "args_sizes_get" | "environ_sizes_get" => no_strings(code),
        "args_get" | "environ_get" | "sched_yield" => {}
        // It is the only one that returns no error code.
        "proc_exit" => {
            code.unreachable().end();
            return function;
        }
        _ => error = BAD_DESCRIPTOR,
    }
    code.i32_const(error).end();
    function
}

impl StandIn<'_> {
    /// Its clock starts at `nanos`.
    pub fn module(&self, nanos: i64) -> Vec<u8> {
        let (mut types, mut imports) = (TypeSection::new(), ImportSection::new());
        types.ty().function([ValType::I32; 2], []);
        imports.import("env", "memory", memory_type(0));
        imports.import(self.diagnostics, "print", EntityType::Function(0));

        let (mut globals, mut exports) = (GlobalSection::new(), ExportSection::new());
        let number = GlobalType { val_type: ValType::I64, mutable: true, shared: false };
        // As the seed it keeps a call from drawing the numbers that the init functions drew.
        globals.global(number, &ConstExpr::i64_const(nanos));
        globals.global(number, &ConstExpr::i64_const(nanos));
        exports.export(CLOCK_EXPORT, ExportKind::Global, CLOCK);

        let (mut functions, mut code) = (FunctionSection::new(), CodeSection::new());
        for (index, (name, signature)) in (PRINT + 1..).zip(self.functions) {
            types.ty().func_type(signature);
            functions.function(index);
            exports.export(name, ExportKind::Func, index);
            code.function(&body(name));
        }
        let mut module = Module::new();
        module.section(&types).section(&imports).section(&functions).section(&globals);
        module.section(&exports).section(&code);
        module.finish()
    }
}
