//! Regular expressions.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::ExecutionError;
use cel::common::value::CowVal;
use parking_lot::RwLock;
use regex_lite::{Regex, RegexBuilder};

use super::arguments::{Arguments, CallResult, give_bool, give_list, give_text};
use super::registry::LibraryDraft;
use crate::policy::expression::cost::charge_bytes;
use crate::policy::expression::values::string;

/// Those whose second argument, counting the receiver, is a pattern.
pub const PATTERN_FUNCTIONS: [&str; 3] = ["matches", "find", "findAll"];
const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_CACHED_PATTERNS: usize = 256;

pub(super) fn declare(library: &mut LibraryDraft) {
    library.function("matches(string, string)", matches);
    library.method("string.matches(string)", matches);
    library.method("string.find(string)", |args| {
        let subject = args.text(0)?;
        let found = paid_pattern("find", subject, args.text(1)?)?.find(subject);
        give_text(found.map_or("", |found| found.as_str()))
    });
    library.method("string.findAll(string)", find_all);
    library.method("string.findAll(string, int)", find_all);
}

pub fn pattern(source: &str) -> Result<Arc<Regex>, String> {
    static COMPILED: LazyLock<RwLock<HashMap<String, Arc<Regex>>>> = LazyLock::new(RwLock::default);
    if let Some(regex) = COMPILED.read().get(source) {
        return Ok(regex.clone());
    }
    let regex = RegexBuilder::new(source).size_limit(MAX_PATTERN_BYTES).build();
    let regex = Arc::new(regex.map_err(|error| format!("this is no regular expression: {error}"))?);
    let mut compiled = COMPILED.write();
    if compiled.len() >= MAX_CACHED_PATTERNS {
        compiled.clear();
    }
    compiled.insert(source.to_owned(), regex.clone());
    Ok(regex)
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

/// Pays for one search of `subject`.
fn paid_pattern(function: &str, subject: &str, source: &str) -> Result<Arc<Regex>, ExecutionError> {
    charge_bytes((subject.len() + 64).saturating_mul(states(source)))?;
    pattern(source).map_err(|cause| ExecutionError::function_error(function, cause))
}

fn matches<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let subject = args.text(0)?;
    give_bool(paid_pattern("matches", subject, args.text(1)?)?.is_match(subject))
}

fn find_all<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let (subject, source) = (args.text(0)?, args.text(1)?);
    let (regex, states) = (paid_pattern("findAll", subject, source)?, states(source));
    let mut all = Vec::new();
    for found in regex.find_iter(subject).take(args.limit(2)?) {
        // The next search may read all the rest, however near its match is.
        charge_bytes((subject.len() - found.end()).saturating_mul(states))?;
        all.push(string(found.as_str()));
    }
    give_list(all.into_iter().map(|found| found as _))
}
