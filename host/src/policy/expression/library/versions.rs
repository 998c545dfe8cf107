//! Semantic versions.

use std::cmp::Ordering;

use cel::ExecutionError;
use cel::common::types::CelBool;
use cel::common::value::CowVal;
use semver::Version;

use super::arguments::{Arguments, CallResult, give_bool, give_int, give_parsed};
use super::registry::LibraryDraft;
use crate::policy::expression::opaque::Opaque;

pub(super) fn declare(library: &mut LibraryDraft) {
    library.function("semver(string)", |args| give_parsed("semver", parsed(&args)?));
    library.function("semver(string, bool)", |args| give_parsed("semver", parsed(&args)?));
    library.function("isSemver(string)", |args| give_bool(parsed(&args)?.is_ok()));
    library.function("isSemver(string, bool)", |args| give_bool(parsed(&args)?.is_ok()));
    library.method("semver.major()", |args| give_part(at(&args, 0)?.major));
    library.method("semver.minor()", |args| give_part(at(&args, 0)?.minor));
    library.method("semver.patch()", |args| give_part(at(&args, 0)?.patch));
    library.method("semver.isGreaterThan(semver)", |args| give_bool(order(&args)?.is_gt()));
    library.method("semver.isLessThan(semver)", |args| give_bool(order(&args)?.is_lt()));
    library.method("semver.compareTo(semver)", |args| give_int(order(&args)? as i64));
}

fn at<'a>(args: &'a Vec<CowVal>, place: usize) -> Result<&'a Version, ExecutionError> {
    args.opaque(place, |value| if let Opaque::Version(one) = value { Some(one) } else { None })
}

fn order(args: &Vec<CowVal>) -> Result<Ordering, ExecutionError> {
    Ok(at(args, 0)?.cmp_precedence(at(args, 1)?))
}

fn give_part<'b, 'v>(part: u64) -> CallResult<'b, 'v> {
    give_int(part.cast_signed())
}

/// Without a `v` and leading zeros, and with the numbers that it leaves out.
fn normalized(text: &str) -> String {
    let parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').collect();
    let trim = |part: &&str| {
        let rest = part.trim_start_matches('0');
        let needs_zero = part.len() > 1 && !rest.starts_with(|c: char| c.is_ascii_digit());
        match (needs_zero, part.len()) {
            (true, _) => format!("0{rest}"),
            (false, 2..) => rest.to_owned(),
            (false, _) => (*part).to_owned(),
        }
    };
    let mut parts: Vec<_> = parts.iter().map(trim).collect();
    parts.resize(3, "0".to_owned());
    parts.join(".")
}

fn parsed(args: &Vec<CowVal>) -> Result<Result<Opaque, String>, ExecutionError> {
    let text = args.text(0)?;
    let is_lenient = args.get(1).and_then(|flag| flag.downcast_ref::<CelBool>());
    let is_lenient = is_lenient.is_some_and(|flag| *flag.inner());
    let version = if is_lenient { normalized(text).parse() } else { text.parse() };
    Ok(version.map(Opaque::Version).map_err(|_: semver::Error| {
        match !is_lenient && normalized(text).parse::<Version>().is_ok() {
            true => format!("`{text}` is not a version such as 1.2.3; semver(text, true) takes it"),
            false => format!("`{text}` is not a version such as 1.2.3"),
        }
    }))
}
