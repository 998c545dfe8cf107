//! Oracles for untrusted input. Each takes any bytes, and panics if podloom gets them wrong.
//!
//! `tests/fuzz` drives them with libFuzzer, and `tests` with a seeded generator.

mod admission;
#[cfg(test)]
mod documents;
mod editor;
pub(crate) mod engine;
mod policy;
#[cfg(test)]
mod tests;
mod values;

/// How far an input got. A seeded test counts these, so that it cannot pass by refusals alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Refused,
    Checked,
}

pub type Oracle = fn(&[u8]) -> Reach;

/// Each has a folder of its name in `tests/fuzz/seeds`.
pub const ORACLES: [(&str, Oracle); 5] = [
    ("editor", editor::editor),
    ("values", values::values),
    ("record", admission::record),
    ("review", admission::review),
    ("policy", policy::policy),
];

/// Messages quote their input, and a fuzzer learns the words that an oracle looks for.
fn tells_of_a_trap(message: &str, input: &[u8]) -> bool {
    message.contains(" trapped: ") && !String::from_utf8_lossy(input).contains("trap")
}
