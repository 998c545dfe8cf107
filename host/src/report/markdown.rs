//! Markdown in which a user's text stays text.

use crate::support::text::{clip, printable};

/// GitHub takes 65,536 characters in a comment. These two leave room for the rest, and for a line of the caller's own.
pub const ROOM_FOR_WORKLOADS: usize = 48_000;
pub const ROOM_FOR_NOTES: usize = 3_000;
const MAX_PER_ROW: usize = 8;

/// Only in a code span is a user's text safe from becoming a link, a mention or markup.
pub fn code(text: &str) -> String {
    let text = clip(&printable(text), 600).into_owned();
    let fence = "`".repeat(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let gap = if text.contains('`') { " " } else { "" };
    format!("{fence}{gap}{text}{gap}{fence}")
}

/// A table would end the cell at a bar, even inside a code span. A backslash before one must not undo its escape.
pub fn cell(text: &str) -> String {
    code(&text.replace("\\|", "\\ |")).replace('|', "\\|")
}

/// The first few, and a last entry that counts the rest.
pub fn abridged(mut all: Vec<String>) -> Vec<String> {
    let left = all.split_off(MAX_PER_ROW.min(all.len())).len();
    all.extend((left > 0).then(|| format!("and {left} more")));
    all
}

/// Lines for an indented code block, which nothing in them can end.
pub fn block(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("    {}\n", clip(&printable(&line), 600))).collect()
}
