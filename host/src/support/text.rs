//! Small helpers for text that people read.

use std::borrow::Cow;
use std::fmt::Write;

/// The candidate that `word` is most likely a misspelling of.
pub fn near_match<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    if word.len() > 320 {
        return None;
    }
    let lower = word.to_lowercase();
    let scored = candidates
        .into_iter()
        .filter(|candidate| *candidate != word)
        .map(|candidate| (strsim::osa_distance(&lower, &candidate.to_lowercase()), candidate));
    let (distance, best) = scored.min()?;
    (distance <= (word.len() / 3).clamp(1, 3) && distance < word.len()).then_some(best)
}

/// "did you mean …?", or else the whole list under the heading `all`.
pub fn suggestion<'a>(
    word: &str,
    all: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> String {
    let candidates: Vec<_> = candidates.into_iter().collect();
    match near_match(word, candidates.iter().copied()) {
        Some(best) => format!("did you mean `{best}`?"),
        None if candidates.is_empty() => format!("there are no {all}"),
        None => format!("the {all} are {}", candidates.join(", ")),
    }
}

/// Escapes what could move a cursor, start a line or reorder text, so that a user's words stay words.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(unsafe_char) {
        return text.into();
    }
    let escape =
        |c: char| if unsafe_char(c) { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(escape).collect::<String>().into()
}

/// At most `bytes` long, with `...` where it was cut.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(bytes.saturating_sub(3))]).into()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

pub fn sha256(bytes: &[u8]) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref())
}

/// Rows in aligned columns.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let width =
        |column: usize| rows.iter().map(|row| printable(&row[column]).chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0).min(80));
    let line = |row: &[String; N]| {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| format!("{:width$}", printable(cell)));
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// A time such as `250ms`, `10s`, `5m`, `12h` or `90d`.
pub fn duration(text: &str) -> Result<std::time::Duration, String> {
    let (number, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
    let millis = units.iter().find(|(own, _)| *own == unit).zip(number.parse::<u32>().ok());
    let millis = millis
        .map(|((_, scale), number)| scale * u64::from(number))
        .filter(|ms| *ms <= 3650 * 86_400_000);
    millis
        .map(std::time::Duration::from_millis)
        .ok_or_else(|| "expected a time such as 250ms, 10s, 5m or 90d".into())
}
