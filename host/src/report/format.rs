//! Wording that the reports share.

use crate::model::types::Amounts;

pub fn amounts(side: &Amounts) -> String {
    let parts: Vec<_> = side.iter().map(|(name, amount)| format!("{name}={amount}")).collect();
    if parts.is_empty() { "none".to_owned() } else { parts.join(",") }
}

/// `old -> new`, or just the one if they are the same.
pub fn moved(old: String, new: String) -> String {
    if old == new { old } else { format!("{old} -> {new}") }
}
