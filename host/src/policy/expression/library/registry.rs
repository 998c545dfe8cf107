//! One table of functions, for calling them, for checking a call and for saying how one is used.
//!
//! A name that starts with `@` cannot be written. The compiler puts those in.

use std::sync::Arc;

use cel::Env;
use cel::common::functions::Function;
use cel::common::types::{self, Type};
use cel::parser::Macro;

use crate::policy::expression::opaque::{CIDR_TYPE, FORMAT_TYPE, IP_TYPE, URL_TYPE, VERSION_TYPE};
use crate::policy::expression::quantity::QUANTITY_TYPE;
use crate::policy::expression::time::{DURATION_TYPE, TIMESTAMP_TYPE};

const DISTINCT: &str = "the declarations are distinct";

pub struct Overload {
    /// Such as `list.indexOf(any)`.
    pub usage: &'static str,
    pub name: &'static str,
    pub is_method: bool,
    /// The names of its arguments' types, the receiver's first.
    pub takes: Vec<&'static str>,
    /// Whether it is called by [`Library::own_name`]. The `cel` crate's namesake, if there is
    /// one, does not count its cost.
    pub is_own: bool,
}

pub struct Library {
    pub env: Arc<Env>,
    overloads: Vec<Overload>,
}

pub(super) struct LibraryDraft {
    env: Env,
    overloads: Vec<Overload>,
}

fn type_named(name: &str) -> Type {
    match name {
        "any" => types::DYN_TYPE,
        "bool" => types::BOOL_TYPE,
        "int" => types::INT_TYPE,
        "string" => types::STRING_TYPE,
        "list" => types::LIST_TYPE,
        "quantity" => QUANTITY_TYPE.to_owned(),
        "semver" => VERSION_TYPE.to_owned(),
        "ip" => IP_TYPE.to_owned(),
        "cidr" => CIDR_TYPE.to_owned(),
        "url" => URL_TYPE.to_owned(),
        "format" => FORMAT_TYPE.to_owned(),
        "duration" => DURATION_TYPE.to_owned(),
        "timestamp" => TIMESTAMP_TYPE.to_owned(),
        other => unreachable!("no declaration names the type `{other}`"),
    }
}

impl Overload {
    fn new(usage: &'static str, is_method: bool) -> Self {
        let (head, arguments) = usage.trim_end_matches(')').split_once('(').unwrap_or((usage, ""));
        let (receiver, name) = head.split_once('.').filter(|_| is_method).unwrap_or(("", head));
        let takes = [receiver].into_iter().chain(arguments.split(", "));
        let takes = takes.filter(|name| !name.is_empty()).collect();
        Self { usage, name, is_method, takes, is_own: false }
    }
}

impl LibraryDraft {
    fn add(&mut self, name: &str, overload: Overload, run: Function) {
        let takes = overload.takes.iter().copied().map(type_named).collect();
        self.env.add_overload(name, overload.usage, takes, run).expect(DISTINCT);
        self.overloads.push(overload);
    }

    pub fn function(&mut self, usage: &'static str, run: Function) {
        let overload = Overload { is_own: true, ..Overload::new(usage, false) };
        self.add(&Library::own_name(overload.name, false), overload, run);
    }

    /// One more overload of a function that the `cel` crate has.
    pub fn conversion(&mut self, usage: &'static str, run: Function) {
        let overload = Overload::new(usage, false);
        self.add(overload.name, overload, run);
    }

    pub fn method(&mut self, usage: &'static str, run: Function) {
        let overload = Overload { is_own: true, ..Overload::new(usage, true) };
        self.add(&Library::own_name(overload.name, true), overload, run);
    }

    /// A function that only the compiler calls. It takes values of any type.
    pub fn internal(&mut self, name: &str, arguments: usize, run: Function) {
        let takes = (0..arguments).map(|_| types::DYN_TYPE).collect();
        self.env.add_overload(name, name, takes, run).expect(DISTINCT);
    }

    pub fn provided_function(&mut self, usage: &'static str) {
        self.overloads.push(Overload::new(usage, false));
    }

    pub fn provided_method(&mut self, usage: &'static str) {
        self.overloads.push(Overload::new(usage, true));
    }

    pub fn add_macro(&mut self, added: Macro) {
        self.env.add_macro(added).expect(DISTINCT);
    }
}

impl Library {
    pub(super) fn build(declare: impl FnOnce(&mut LibraryDraft)) -> Self {
        let mut draft = LibraryDraft { env: Env::stdlib(), overloads: Vec::new() };
        draft.env.add_extension(cel::extensions::strings).expect(DISTINCT);
        draft.env.add_extension(cel::extensions::lists).expect(DISTINCT);
        declare(&mut draft);
        Self { env: draft.env.into(), overloads: draft.overloads }
    }

    /// The name under which one of podloom's own is called. A method has a mark more.
    pub fn own_name(name: &str, is_method: bool) -> String {
        format!("{}{name}", if is_method { "@@" } else { "@" })
    }

    pub fn overloads(&self, name: &str, is_method: bool) -> impl Iterator<Item = &Overload> {
        self.overloads.iter().filter(move |one| one.name == name && one.is_method == is_method)
    }

    pub fn has(&self, name: &str, is_method: bool) -> bool {
        self.overloads(name, is_method).next().is_some()
    }

    /// How it is called, such as `list.flatten() or list.flatten(int)`. Empty for a name that it lacks.
    pub fn usages(&self, name: &str, is_method: bool) -> String {
        let usages: Vec<_> = self.overloads(name, is_method).map(|one| one.usage).collect();
        usages.join(" or ")
    }

    /// All that may be written, as functions or else as methods.
    pub fn names(&self, is_method: bool) -> Vec<&'static str> {
        let of_style = self.overloads.iter().filter(|one| one.is_method == is_method);
        let mut names: Vec<_> = of_style.map(|one| one.name).collect();
        names.retain(|name| !name.starts_with('@'));
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Whether some function's name starts with this word and a dot, as `sets.contains` does.
    pub fn has_namespace(&self, word: &str) -> bool {
        let mut prefixes = self.overloads.iter().filter_map(|one| one.name.split_once('.'));
        prefixes.any(|(prefix, _)| prefix == word)
    }
}
