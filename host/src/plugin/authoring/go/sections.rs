//! Go's core module, rewritten section by section. Its code is never touched.

use std::collections::BTreeMap;

use wasm_encoder::{
    ConstExpr, DataSection, ExportKind, ExportSection, FuncType, GlobalSection, GlobalType,
    MemorySection, Module, NameMap, NameSection, RawSection, SectionId, ValType,
};
use wasmparser::{Export, Parser, Payload, TypeRef};
use wasmtime::{Val, bail, format_err};

use super::wasi;
use crate::plugin::sandbox::AUTHORS_MODULE;

const PAGE_BYTES: usize = 1 << 16;
/// Zeros are left out of the data in blocks of this size, which bounds the number of segments.
const BLOCK_BYTES: usize = 1 << 10;

#[derive(Default)]
pub struct GoModule<'a> {
    sections: Vec<RawSection<'a>>,
    exports: Vec<Export<'a>>,
    pub wasi_imports: BTreeMap<String, FuncType>,
    pub imported_functions: u32,
    pub own_functions: u32,
    pub globals: u32,
}

/// All that a module's start left behind. Go changes no table.
pub struct StartedState {
    pub memory: Vec<u8>,
    pub globals: Vec<Val>,
    /// WASI's monotonic clock.
    pub clock: i64,
    /// The author's functions, by their indices.
    pub names: NameMap,
}

pub fn global_export(index: u32) -> String {
    format!("podloom_global_{index}")
}

fn is_for_the_build(export: &Export) -> bool {
    export.name == "_initialize" || export.name.starts_with("podloom_")
}

fn export_section<'e>(exports: impl Iterator<Item = &'e Export<'e>>) -> ExportSection {
    let mut section = ExportSection::new();
    for export in exports {
        section.export(export.name, export.kind.into(), export.index);
    }
    section
}

fn global_section(values: &[Val]) -> GlobalSection {
    let mut section = GlobalSection::new();
    for value in values {
        // Go's globals are its registers, which are all integers.
        let (val_type, start) = match value.i32() {
            Some(number) => (ValType::I32, ConstExpr::i32_const(number)),
            None => (ValType::I64, ConstExpr::i64_const(value.i64().unwrap_or_default())),
        };
        section.global(GlobalType { val_type, mutable: true, shared: false }, &start);
    }
    section
}

fn data_section(memory: &[u8]) -> DataSection {
    let used: Vec<_> = memory.chunks(BLOCK_BYTES).map(|block| *block != [0; BLOCK_BYTES]).collect();
    let (mut section, mut start) = (DataSection::new(), 0);
    for run in used.chunk_by(bool::eq) {
        let end = start + run.len() * BLOCK_BYTES;
        if run[0] {
            section.active(0, &ConstExpr::i32_const(start as i32), memory[start..end].to_vec());
        }
        start = end;
    }
    section
}

impl<'a> GoModule<'a> {
    pub fn parse(bytes: &'a [u8]) -> wasmtime::Result<Self> {
        let (mut module, mut types) = (Self::default(), Vec::new());
        for payload in Parser::new(0).parse_all(bytes) {
            let payload = payload?;
            if let Some((id, range)) = payload.as_section() {
                module.sections.push(RawSection { id, data: &bytes[range] });
            }
            match payload {
                Payload::TypeSection(all) => {
                    types = all.into_iter_err_on_gc_types().collect::<Result<_, _>>()?
                }
                Payload::ImportSection(all) => {
                    for import in all.into_imports() {
                        let import = import?;
                        let TypeRef::Func(index) = import.ty else {
                            bail!("it imports no function")
                        };
                        module.imported_functions += 1;
                        if import.module == wasi::MODULE {
                            let signature = types.get(index as usize).cloned();
                            let signature = signature.and_then(|of| FuncType::try_from(of).ok());
                            let signature =
                                signature.ok_or_else(|| format_err!("it lacks a type"))?;
                            module.wasi_imports.insert(import.name.to_owned(), signature);
                        }
                    }
                }
                Payload::FunctionSection(all) => module.own_functions = all.count(),
                Payload::GlobalSection(all) => module.globals = all.count(),
                Payload::ExportSection(all) => {
                    module.exports = all.into_iter().collect::<Result<_, _>>()?
                }
                _ => {}
            }
        }
        Ok(module)
    }

    /// The module with its globals exported, so that they can be read.
    pub fn opened(&self) -> Vec<u8> {
        let mut exports = export_section(self.exports.iter());
        for index in 0..self.globals {
            exports.export(&global_export(index), ExportKind::Global, index);
        }
        let mut module = Module::new();
        for section in &self.sections {
            match section.id == SectionId::Export as u8 {
                true => module.section(&exports),
                false => module.section(section),
            };
        }
        module.finish()
    }

    /// A module whose every instance begins where this one's start ended.
    pub fn resumed_from(&self, state: &StartedState) -> Vec<u8> {
        let mut module = Module::new();
        for section in &self.sections {
            let is = |id: SectionId| section.id == id as u8;
            if is(SectionId::Memory) {
                let pages = (state.memory.len() / PAGE_BYTES) as u64;
                module.section(MemorySection::new().memory(wasi::memory_type(pages)));
            } else if is(SectionId::Global) {
                module.section(&global_section(&state.globals));
            } else if is(SectionId::Export) {
                module
                    .section(&export_section(self.exports.iter().filter(|e| !is_for_the_build(e))));
            } else if is(SectionId::Data) {
                module.section(&data_section(&state.memory));
            } else {
                module.section(section);
            }
        }
        let mut names = NameSection::new();
        names.module(AUTHORS_MODULE);
        names.functions(&state.names);
        module.section(&names);
        module.finish()
    }
}
