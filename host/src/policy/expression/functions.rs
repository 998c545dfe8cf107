//! The functions that an expression may call.
//!
//! Those named with `@` cannot be written. The compiler puts them in, to count the cost, or in place of a
//! namesake that does not count it.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::ast::operators;
use cel::common::functions::Function;
use cel::common::types::{CelBool, CelInt, CelList, CelMap, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError};
use parking_lot::RwLock;
use regex_lite::{Regex, RegexBuilder};

use super::cost::{charge, charge_bytes, charge_size};
use super::quantity::{self, are_equal};
use super::values::string;
use crate::support::crypto::sha256;

/// Charges for a value by its size, and gives it back.
pub const SIZED: &str = "@sized";
/// Charges for a whole loop before it starts, and gives back what it goes through.
pub const RANGE: &str = "@range";
const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_CACHED_PATTERNS: usize = 256;

const FUNCTIONS: [&str; 16] = [
    "size",
    "int",
    "uint",
    "double",
    "string",
    "bytes",
    "bool",
    "dyn",
    "type",
    "matches",
    "quantity",
    "isQuantity",
    "bucket",
    "optional.of",
    "optional.none",
    "optional.ofNonZeroValue",
];
const METHODS: [&str; 13] = [
    "size",
    "contains",
    "startsWith",
    "endsWith",
    "charAt",
    "lowerAscii",
    "upperAscii",
    "trim",
    "substring",
    "hasValue",
    "value",
    "or",
    "orValue",
];
/// These the parser expands. They are here for a spelling check.
const MACROS: [&str; 8] =
    ["has", "all", "exists", "exists_one", "filter", "map", "optMap", "optFlatMap"];

/// Each with the numbers of arguments that it takes, the receiver included.
const COUNTED: [(&str, &[usize], Function); 6] = [
    ("matches", &[2], matches),
    ("replace", &[3, 4], replace),
    ("split", &[2, 3], split),
    ("join", &[1, 2], join),
    ("indexOf", &[2], |args| position(&args, |text, part| text.find(part))),
    ("lastIndexOf", &[2], |args| position(&args, |text, part| text.rfind(part))),
];

/// Operators that compare, each with the function that does so with quantities in mind.
const COMPARISONS: [(&str, &str, Function); 7] = [
    (operators::EQUALS, "@equals", |args| {
        Ok(truth(are_equal(args[0].as_ref(), args[1].as_ref())?))
    }),
    (operators::NOT_EQUALS, "@differs", |args| {
        Ok(truth(!are_equal(args[0].as_ref(), args[1].as_ref())?))
    }),
    (operators::IN, "@listed", listed),
    (operators::LESS, "@less", |args| ordered(&args, Ordering::is_lt)),
    (operators::LESS_EQUALS, "@atMost", |args| ordered(&args, Ordering::is_le)),
    (operators::GREATER, "@greater", |args| ordered(&args, Ordering::is_gt)),
    (operators::GREATER_EQUALS, "@atLeast", |args| ordered(&args, Ordering::is_ge)),
];

pub static ENV: LazyLock<Arc<Env>> =
    LazyLock::new(|| environment().expect("the declarations are distinct").into());

fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings)?;
    env.add_extension(quantity::extension)?;
    let mut declare = |name: &str, arguments: usize, function: Function| {
        env.add_overload(
            name,
            &format!("{name}/{arguments}"),
            (0..arguments).map(|_| DYN_TYPE).collect(),
            function,
        )
    };
    for (name, counts, function) in COUNTED {
        counts
            .iter()
            .try_for_each(|arguments| declare(&format!("@{name}"), *arguments, function))?;
    }
    COMPARISONS.into_iter().try_for_each(|(_, name, function)| declare(name, 2, function))?;
    declare("bucket", 2, bucket)?;
    declare(RANGE, 2, range)?;
    declare(SIZED, 1, |mut args| charge_size(args[0].as_ref()).map(|()| args.swap_remove(0)))?;
    Ok(env)
}

/// All that may be called, as functions or else as methods.
pub fn names(as_method: bool) -> Vec<&'static str> {
    let of_quantities = quantity::METHODS.iter().map(|(name, ..)| *name);
    match as_method {
        true => METHODS
            .into_iter()
            .chain(COUNTED.iter().map(|(name, ..)| *name))
            .chain(of_quantities)
            .collect(),
        false => FUNCTIONS.into(),
    }
}

pub fn macros() -> impl Iterator<Item = &'static str> {
    MACROS.into_iter()
}

/// For a function that has a counting namesake: the numbers of arguments that it takes.
pub fn counted_arities(name: &str) -> Option<&'static [usize]> {
    COUNTED.iter().find(|(other, ..)| *other == name).map(|(_, counts, _)| *counts)
}

/// The function that takes the place of an operator.
pub fn comparison(operator: &str) -> Option<&'static str> {
    COMPARISONS.iter().find(|(other, ..)| *other == operator).map(|(_, name, _)| *name)
}

type CallResult<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

fn wrong_type(value: &dyn Val, want: &str) -> ExecutionError {
    ExecutionError::UnexpectedType {
        got: value.get_type().name().to_owned(),
        want: want.to_owned(),
    }
}

fn text<'a>(value: &'a (dyn Val + '_)) -> Result<&'a str, ExecutionError> {
    value
        .downcast_ref::<CelString>()
        .map(CelString::inner)
        .ok_or_else(|| wrong_type(value, "string"))
}

fn number(value: &dyn Val) -> Result<i64, ExecutionError> {
    value
        .downcast_ref::<CelInt>()
        .map(|number| *number.inner())
        .ok_or_else(|| wrong_type(value, "int"))
}

/// An optional last argument, where a negative one means no limit.
fn limit(args: &[CowVal], place: usize) -> Result<usize, ExecutionError> {
    args.get(place)
        .map_or(Ok(usize::MAX), |most| Ok(number(most.as_ref())?.try_into().unwrap_or(usize::MAX)))
}

/// Pays for a loop, whose body weighs `args[1]`. A map is gone through in the order of its keys, or a
/// computed list would differ from run to run.
fn range<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let steps = args[0].as_sizer().map_or(0, |sized| *sized.size().inner());
    charge(steps.saturating_mul(number(args[1].as_ref())?) as usize)?;
    let Some(map) = args[0].downcast_ref::<CelMap>() else { return Ok(args.swap_remove(0)) };
    let mut keys: Vec<_> = map.inner().keys().collect();
    keys.sort();
    Ok(CowVal::owned(CelList::from(
        keys.into_iter().map(|key| key.inner().clone_as_boxed()).collect::<Vec<_>>(),
    )))
}

pub fn pattern(source: &str) -> Result<Arc<Regex>, String> {
    static COMPILED: LazyLock<RwLock<HashMap<String, Arc<Regex>>>> = LazyLock::new(RwLock::default);
    if let Some(regex) = COMPILED.read().get(source) {
        return Ok(regex.clone());
    }
    let regex = Arc::new(
        RegexBuilder::new(source)
            .size_limit(MAX_PATTERN_BYTES)
            .build()
            .map_err(|error| error.to_string())?,
    );
    let mut compiled = COMPILED.write();
    if compiled.len() >= MAX_CACHED_PATTERNS {
        compiled.clear();
    }
    compiled.insert(source.to_owned(), regex.clone());
    Ok(regex)
}

fn truth<'b, 'v>(holds: bool) -> CowVal<'b, 'v> {
    CowVal::owned(CelBool::from(holds))
}

fn ordered<'b, 'v>(args: &[CowVal<'b, 'v>], holds: fn(Ordering) -> bool) -> CallResult<'b, 'v> {
    quantity::compare(args[0].as_ref(), args[1].as_ref()).map(|order| truth(holds(order)))
}

fn listed<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let Some(list) = args[1].downcast_ref::<CelList>() else {
        let map =
            args[1].as_container().ok_or_else(|| wrong_type(args[1].as_ref(), "list or map"))?;
        return map.contains(args[0].as_ref()).map(truth);
    };
    let mut found = list.inner().iter().map(|item| are_equal(item.as_ref(), args[0].as_ref()));
    found.find(|equal| !matches!(equal, Ok(false))).unwrap_or(Ok(false)).map(truth)
}

/// At least as many as the compiled pattern has. A counted repetition makes a short pattern a long program.
fn states(source: &str) -> usize {
    let most = source.len() + MAX_PATTERN_BYTES / 32;
    let repeat = |states: usize, (at, _)| {
        let (before, after): (&str, &str) = (&source[..at], &source[at + 1..]);
        let highest = after.split('}').next()?.rsplit(',').find(|count| !count.is_empty())?;
        // After one character or class, only that is repeated. After anything else, it may be all.
        let is_single = before.ends_with(|c: char| c.is_alphanumeric() || c == ']' || c == '.');
        let count: usize = highest.parse().ok()?;
        if is_single { states.checked_add(count) } else { states.checked_mul(count.max(1)) }
    };
    source.match_indices('{').try_fold(source.len(), repeat).map_or(most, |states| states.min(most))
}

fn matches<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let (subject, source) = (text(args[0].as_ref())?, text(args[1].as_ref())?);
    charge_bytes((subject.len() + 64).saturating_mul(states(source)))?;
    let regex =
        pattern(source).map_err(|cause| ExecutionError::function_error("matches", cause))?;
    Ok(CowVal::owned(CelBool::from(regex.is_match(subject))))
}

fn replace<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let (subject, old, new) =
        (text(args[0].as_ref())?, text(args[1].as_ref())?, text(args[2].as_ref())?);
    let most = limit(&args, 3)?;
    charge_bytes(subject.matches(old).take(most).count().saturating_mul(new.len()))?;
    Ok(CowVal::owned(CelString::from(subject.replacen(old, new, most))))
}

fn split<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let (subject, between) = (text(args[0].as_ref())?, text(args[1].as_ref())?);
    // An empty separator also matches before the first character, which gives no part.
    let most = limit(&args, 2)?.saturating_add(usize::from(between.is_empty()));
    let parts = subject.splitn(most, between).skip(usize::from(between.is_empty()));
    let parts = parts.filter(|part| !(between.is_empty() && part.is_empty()));
    let parts =
        parts.map(|part| charge(1).map(|()| string(part))).collect::<Result<Vec<_>, _>>()?;
    Ok(CowVal::owned(CelList::from(parts)))
}

fn join<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let list =
        args[0].downcast_ref::<CelList>().ok_or_else(|| wrong_type(args[0].as_ref(), "list"))?;
    let between = args.get(1).map_or(Ok(""), |between| text(between.as_ref()))?;
    charge_bytes(list.inner().len().saturating_mul(between.len()))?;
    let parts =
        list.inner().iter().map(|part| text(part.as_ref())).collect::<Result<Vec<_>, _>>()?;
    Ok(CowVal::owned(CelString::from(parts.join(between))))
}

/// In characters, or -1.
fn position<'b, 'v>(
    args: &[CowVal<'b, 'v>],
    find: fn(&str, &str) -> Option<usize>,
) -> CallResult<'b, 'v> {
    let subject = text(args[0].as_ref())?;
    let found = find(subject, text(args[1].as_ref())?);
    Ok(CowVal::owned(CelInt::from(found.map_or(-1, |at| subject[..at].chars().count() as i64))))
}

/// A number below `args[1]` that depends on the text alone. It must never change, or workloads would move.
fn bucket<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let buckets = u64::try_from(number(args[1].as_ref())?).ok().filter(|buckets| *buckets > 0);
    let buckets = buckets
        .ok_or_else(|| ExecutionError::function_error("bucket", "it needs at least one bucket"))?;
    let hash =
        u64::from_str_radix(&sha256(text(args[0].as_ref())?.as_bytes())[..16], 16).unwrap_or(0);
    Ok(CowVal::owned(CelInt::from((hash % buckets) as i64)))
}
