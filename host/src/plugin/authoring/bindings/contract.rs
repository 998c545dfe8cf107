//! What the WIT says of a pod's or a node's handle, in the few shapes that it uses.

use wit_parser::abi::{AbiVariant, WasmSignature};
use wit_parser::{Docs, Resolve, SourceMap, Type, TypeDefKind, TypeOwner};

use crate::support::error::{ErrorKind, Problem, Result};

pub enum WitShape {
    Text,
    /// A string that holds a quantity.
    Amount,
    Flag,
    /// With its number of bits.
    Integer(u8),
    Pairs,
    List(Box<WitShape>),
    Optional(Box<WitShape>),
    Record(String),
    Choice(String),
}

/// A record's field, or a method's parameter.
pub struct WitField {
    pub name: String,
    pub docs: String,
    pub shape: WitShape,
}

/// A record, or an enum.
pub struct WitType<Member> {
    pub name: String,
    pub docs: String,
    pub interface: String,
    pub members: Vec<Member>,
}

pub struct WitMethod {
    pub name: String,
    pub docs: String,
    pub params: Vec<WitField>,
    pub result: Option<WitShape>,
    pub core: WasmSignature,
}

#[derive(Default)]
pub struct HandleApi {
    /// `pod` or `node`.
    pub name: String,
    /// The package's.
    pub version: String,
    pub docs: String,
    pub methods: Vec<WitMethod>,
    /// Each comes after those that it holds.
    pub records: Vec<WitType<WitField>>,
    pub choices: Vec<WitType<String>>,
}

impl WitMethod {
    /// Whether the host may refuse a call for its arguments, so that the SDK should name the caller's line first.
    pub fn may_be_refused(&self) -> bool {
        !self.params.is_empty()
    }
}

impl WitField {
    /// For a parameter that a caller may leave out.
    pub fn usual_value(&self) -> Option<&'static str> {
        match self.name.as_str() {
            "if-set" => Some("keep"),
            "reason" => Some(""),
            _ => None,
        }
    }
}

/// Whether the pairs that a field or a method of this name has are resource names with quantities.
pub fn holds_amounts(name: &str) -> bool {
    ["requests", "limits", "overhead", "allocatable"].contains(&name)
}

fn text(docs: &Docs) -> String {
    docs.contents.clone().unwrap_or_default()
}

fn unreadable(cause: impl std::fmt::Display) -> Problem {
    Problem::new(ErrorKind::System, format!("cannot make an SDK from podloom's WIT: {cause}"))
}

impl HandleApi {
    /// `handle` is the name of a resource in these files.
    pub fn read(files: &[(&str, &str)], handle: &str) -> Result<Self> {
        let (mut sources, mut wit) = (SourceMap::default(), Resolve::default());
        files.iter().for_each(|(name, text)| sources.push_str(name, *text));
        let package = wit
            .push_group(sources.parse().map_err(|(_, error)| unreadable(error))?)
            .map_err(unreadable)?;
        let version = wit.packages[package].name.version.iter().map(ToString::to_string).collect();
        let prefix = format!("[method]{handle}.");
        let mut api = Self { name: handle.to_owned(), version, ..Self::default() };
        for (_, interface) in &wit.interfaces {
            for (name, function) in &interface.functions {
                let Some(name) = name.strip_prefix(&prefix) else { continue };
                let params = function.params.iter().skip(1);
                let params =
                    params.map(|param| api.field(&wit, &param.name, param.ty, String::new()));
                let params = params.collect::<Result<_>>()?;
                let result = function.result.map(|result| api.shape(&wit, result)).transpose()?;
                let docs = text(&function.docs);
                let core = wit.wasm_signature(AbiVariant::GuestImport, function);
                api.methods.push(WitMethod { name: name.to_owned(), docs, params, result, core });
                api.docs = text(&interface.docs);
            }
        }
        Ok(api)
    }

    fn field(&mut self, wit: &Resolve, name: &str, of: Type, docs: String) -> Result<WitField> {
        let shape = match self.shape(wit, of)? {
            WitShape::Optional(_) if name == "amount" => {
                WitShape::Optional(WitShape::Amount.into())
            }
            shape => shape,
        };
        Ok(WitField { name: name.to_owned(), docs, shape })
    }

    /// Also lists each record and enum that it meets.
    fn shape(&mut self, wit: &Resolve, of: Type) -> Result<WitShape> {
        let definition = match of {
            Type::String => return Ok(WitShape::Text),
            Type::Bool => return Ok(WitShape::Flag),
            Type::S32 => return Ok(WitShape::Integer(32)),
            Type::S64 => return Ok(WitShape::Integer(64)),
            Type::Id(id) => &wit.types[id],
            other => return Err(unreadable(format_args!("it uses {other:?}"))),
        };
        let (name, docs) = (definition.name.clone().unwrap_or_default(), text(&definition.docs));
        let interface = match definition.owner {
            TypeOwner::Interface(id) => wit.interfaces[id].name.clone().unwrap_or_default(),
            _ => String::new(),
        };
        Ok(match &definition.kind {
            _ if name == "pairs" => WitShape::Pairs,
            TypeDefKind::Type(same) => self.shape(wit, *same)?,
            TypeDefKind::List(item) => WitShape::List(self.shape(wit, *item)?.into()),
            TypeDefKind::Option(item) => WitShape::Optional(self.shape(wit, *item)?.into()),
            TypeDefKind::Record(record) => {
                if !self.records.iter().any(|known| known.name == name) {
                    let fields = record.fields.iter();
                    let fields = fields.map(|f| self.field(wit, &f.name, f.ty, text(&f.docs)));
                    let members = fields.collect::<Result<_>>()?;
                    self.records.push(WitType { name: name.clone(), docs, interface, members });
                }
                WitShape::Record(name)
            }
            TypeDefKind::Enum(choice) => {
                if !self.choices.iter().any(|known| known.name == name) {
                    let members = choice.cases.iter().map(|case| case.name.clone()).collect();
                    self.choices.push(WitType { name: name.clone(), docs, interface, members });
                }
                WitShape::Choice(name)
            }
            other => return Err(unreadable(format_args!("it uses a {}", other.as_str()))),
        })
    }
}
