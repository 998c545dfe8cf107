//! Small helpers for text that people read.

use std::borrow::Cow;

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

/// Rows in aligned columns.
pub fn table<Row: AsRef<[String]>>(rows: &[Row]) -> String {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.as_ref().get(column));
        cells.map(|cell| printable(cell).chars().count()).max().unwrap_or(0).min(80)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, |row| row.as_ref().len())).map(width).collect();
    let line = |row: &Row| {
        let cells = row
            .as_ref()
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{:width$}", printable(cell)));
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// Text that fits one line of a status or an Event.
pub fn one_line(text: &str) -> String {
    clip(&printable(text), 900).into_owned()
}
