//! Functions on text.

use cel::ExecutionError;
use cel::common::value::CowVal;

use super::arguments::{Arguments, CallResult, Item, give_int, give_list, give_text, text_of};
use super::registry::LibraryDraft;
use crate::policy::expression::cost::{charge, charge_bytes};
use crate::policy::expression::values::{as_text, string};
use crate::support::crypto::sha256;

/// Those of the `cel` crate's whose result can be a few times as long as their arguments.
pub const GROWING: [&str; 2] = ["format", "strings.quote"];
/// The arguments of `format`, with text for the values of types that the `cel` crate does not know.
pub const PRINTABLE: &str = "@printable";

pub(super) fn declare(library: &mut LibraryDraft) {
    library.method("string.replace(string, string)", replace);
    library.method("string.replace(string, string, int)", replace);
    library.method("string.split(string)", split);
    library.method("string.split(string, int)", split);
    library.method("list.join()", join);
    library.method("list.join(string)", join);
    library.method("string.indexOf(string)", index_of);
    library.method("string.indexOf(string, int)", index_of);
    library.method("string.lastIndexOf(string)", last_index_of);
    library.method("string.lastIndexOf(string, int)", last_index_of);
    library.function("bucket(string, int)", bucket);
    library.internal(PRINTABLE, 1, printable);
}

fn printable<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    give_list(args.items(0)?.iter().map(|item| -> Item<'v> {
        match as_text(item.as_ref()) {
            Some(text) => string(&text),
            None => item.clone(),
        }
    }))
}

fn replace<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let (subject, old, new, most) = (args.text(0)?, args.text(1)?, args.text(2)?, args.limit(3)?);
    charge_bytes(subject.matches(old).take(most).count().saturating_mul(new.len()))?;
    give_text(subject.replacen(old, new, most))
}

fn split<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let (subject, between) = (args.text(0)?, args.text(1)?);
    // An empty separator also matches before the first character, which gives no part.
    let most = args.limit(2)?.saturating_add(usize::from(between.is_empty()));
    let parts = subject.splitn(most, between).skip(usize::from(between.is_empty()));
    let parts = parts.filter(|part| !(between.is_empty() && part.is_empty()));
    let parts = parts.map(|part| charge(1).map(|()| string(part) as Item<'v>));
    give_list(parts.collect::<Result<Vec<_>, _>>()?)
}

fn join<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let (parts, between) = (args.items(0)?, if args.len() > 1 { args.text(1)? } else { "" });
    charge_bytes(parts.len().saturating_mul(between.len()))?;
    let parts = parts.iter().map(|part| text_of(part.as_ref())).collect::<Result<Vec<_>, _>>()?;
    give_text(parts.join(between))
}

/// Where `args[1]` is in `args[0]`, in characters, or -1. `find` gets the byte at which the character `args[2]` starts.
fn position<'b, 'v>(
    args: Vec<CowVal<'b, 'v>>,
    find: fn(&str, &str, Option<usize>) -> Option<usize>,
) -> CallResult<'b, 'v> {
    let (subject, part) = (args.text(0)?, args.text(1)?);
    let from = match (args.len() > 2).then(|| args.int(2)).transpose()? {
        None => None,
        Some(from) if part.is_empty() => return give_int(from),
        Some(from @ ..0) => {
            let cause = format!("index out of range: {from}");
            return Err(ExecutionError::function_error("indexOf", cause));
        }
        Some(from) => match subject.char_indices().nth(from as usize) {
            Some((byte, _)) => Some(byte),
            None => return give_int(-1),
        },
    };
    give_int(find(subject, part, from).map_or(-1, |at| subject[..at].chars().count() as i64))
}

fn index_of<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    position(args, |subject, part, from| {
        let from = from.unwrap_or(0);
        subject[from..].find(part).map(|at| from + at)
    })
}

fn last_index_of<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    position(args, |subject, part, from| {
        let end = from.map_or(subject.len(), |from| subject.floor_char_boundary(from + part.len()));
        subject[..end].rfind(part)
    })
}

/// A number below `args[1]` that depends on the text alone. It must never change, or workloads would move.
fn bucket<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let buckets = u64::try_from(args.int(1)?).ok().filter(|buckets| *buckets > 0);
    let buckets = buckets
        .ok_or_else(|| ExecutionError::function_error("bucket", "it needs at least one bucket"))?;
    let hash = u64::from_str_radix(&sha256(args.text(0)?.as_bytes())[..16], 16).unwrap_or(0);
    give_int((hash % buckets) as i64)
}
