//! What every oracle shares.

/// How far an input got. A seeded test counts these, so that it cannot pass by refusals alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Refused,
    Checked,
}

pub type Oracle = fn(&[u8]) -> Reach;

/// Messages quote their input, and a fuzzer learns the words that an oracle looks for.
pub fn tells_of_a_trap(message: &str, input: &[u8]) -> bool {
    message.contains(" trapped: ") && !String::from_utf8_lossy(input).contains("trap")
}
