//! What is wrong with a policy, and where in it.

use serde_json::Value;

use crate::model::edit::{Path, Step};
use crate::support::error::Problem;
use crate::support::text::near_match;

/// Something wrong at a place in a policy.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyError {
    pub path: Path,
    pub problem: Problem,
}

impl PolicyError {
    pub(super) fn new(path: Path, message: impl Into<String>) -> Self {
        Self { path, problem: Problem::input(message) }
    }

    pub(super) fn hint(self, hint: impl Into<String>) -> Self {
        Self { problem: self.problem.hint(hint), ..self }
    }

    pub fn into_problem(self) -> Problem {
        self.problem.at(self.path)
    }
}

/// The path of a key such as `a.b[0]` in `value`, as far as it leads. Keys may hold dots themselves.
pub fn follow(mut path: Path, mut value: &Value, mut key: &str) -> Path {
    loop {
        key = key.trim_start_matches('.');
        if let Some((index, rest)) = leading_index(key) {
            path = path.then(Step::Index(index));
            value = &value[index];
            key = rest;
        } else if let Some(field) = leading_field(value, key) {
            path = path.key(field.clone());
            value = &value[field];
            key = &key[field.len()..];
        } else {
            return path;
        }
    }
}

fn leading_index(key: &str) -> Option<(usize, &str)> {
    let (index, rest) = key.strip_prefix('[')?.split_once(']')?;
    Some((index.parse().ok()?, rest))
}

/// The longest of the value's fields that the key opens with.
fn leading_field<'v>(value: &'v Value, key: &str) -> Option<&'v String> {
    let opens = |field: &&String| {
        key.strip_prefix(*field).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    value.as_object()?.keys().filter(opens).max_by_key(|field| field.len())
}

/// serde's and the plugins' messages, with a next step where one can be derived.
pub fn explained(path: Path, message: &str) -> PolicyError {
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    let listed =
        message.rsplit_once(": use ").map(|(_, words)| words.split(", ").collect::<Vec<_>>());
    let near = match (quoted.as_slice(), listed) {
        ([word, others @ ..], _) if message.starts_with("unknown ") => {
            near_match(word, others.to_vec())
        }
        ([.., word], Some(words)) => near_match(word, words),
        _ => None,
    };
    let error = PolicyError::new(path, message);
    match near {
        Some(best) => error.hint(format!("did you mean `{best}`?")),
        None if message.starts_with("invalid type") && message.ends_with("expected a string") => {
            error.hint("if it is meant as text, put it in quotes")
        }
        None => error,
    }
}
