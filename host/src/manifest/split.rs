//! Cuts a source into pieces that parse on their own.

use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::source::{Format, Role, Source};
use crate::support::error::{Problem, Result};

/// A smaller list is parsed whole.
const LARGE_LIST_BYTES: usize = 128 << 10;

#[derive(Clone, Debug)]
pub struct Piece {
    pub range: Range<usize>,
    pub(super) first_line: usize,
    /// For one item of a list, the `apiVersion` and `kind` that it inherits.
    pub(super) item_of: Option<(String, String)>,
}

impl Piece {
    /// An item may fail to parse only because it was cut from its list, by using another's anchor.
    pub fn is_list_item(&self) -> bool {
        self.item_of.is_some()
    }

    /// The items of a typed List need not state their kind.
    pub fn inherited_kind(&self) -> Option<&str> {
        self.item_of.as_ref().map(|(_, kind)| kind.as_str())
    }
}

/// Each line with its break, and where it starts.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1).chain([text.len()]);
    let mut next = 0;
    ends.filter_map(move |end| {
        let start = std::mem::replace(&mut next, end);
        (start < end).then(|| (start, &text[start..end]))
    })
}

fn offset(whole: &str, part: &str) -> usize {
    part.as_ptr() as usize - whole.as_ptr() as usize
}

fn is_blank(text: &str) -> bool {
    matches!(text.trim_start().bytes().next(), None | Some(b'#'))
}

/// A `#` starts a comment only after a blank, so `...#a` is text of another kind.
fn holds_only(line: &str, word: &str) -> bool {
    let is_apart = |rest: &str| rest.bytes().next().is_none_or(|next| next.is_ascii_whitespace());
    line.strip_prefix(word).is_some_and(|rest| is_apart(rest) && is_blank(rest))
}

fn is_directive(line: &str) -> bool {
    line.starts_with("%YAML") || line.starts_with("%TAG")
}

/// Whether kubectl would hand this text to its parser in one piece.
pub fn stays_whole(text: &str) -> bool {
    !lines(text).any(|(_, line)| line.starts_with("---") || is_directive(line))
}

fn json_documents(source: &Source) -> Result<Vec<Piece>> {
    let values = serde_json::Deserializer::from_str(&source.text).into_iter::<&RawValue>();
    let values = values.collect::<Result<Vec<_>, _>>().map_err(|error| {
        Problem::input(format!("not valid JSON: {error}"))
            .at(format_args!("{}:{}", source.name, error.line()))
            .hint("look for a missing or extra comma, quote or bracket")
    })?;
    Ok(json_pieces(source, 0, 1, &values, None))
}

fn json_pieces(
    source: &Source,
    mut counted: usize,
    mut first_line: usize,
    values: &[&RawValue],
    item_of: Option<(String, String)>,
) -> Vec<Piece> {
    let piece = |value: &&RawValue| {
        let start = offset(&source.text, value.get());
        first_line += source.text[counted..start].bytes().filter(|byte| *byte == b'\n').count();
        counted = start;
        Piece { range: start..start + value.get().len(), first_line, item_of: item_of.clone() }
    };
    values.iter().map(piece).collect()
}

/// kubectl cuts at every line that opens with `---`, before any YAML is parsed.
fn yaml_documents(source: &Source) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    let (mut start, mut first_line, mut ended) = (0, 1, false);
    for (index, (at, line)) in lines(&source.text).enumerate() {
        let refuse = |cause: &str, hint: &str| {
            Err(Problem::input(cause).at(format_args!("{}:{}", source.name, index + 1)).hint(hint))
        };
        if let Some(rest) = line.strip_prefix("---") {
            if !is_blank(rest) {
                return refuse(
                    "text after `---`, which kubectl refuses",
                    "move it to the next line",
                );
            }
            pieces.push(Piece { range: start..at, first_line, item_of: None });
            (start, first_line, ended) = (at + line.len(), index + 2, false);
        } else if is_directive(line) {
            return refuse("a YAML directive, which kubectl refuses", "delete this line");
        } else if holds_only(line, "...") {
            ended = true;
        } else if ended && !is_blank(line) {
            return refuse(
                "kubectl silently drops a document that follows `...`",
                "put `---` before it",
            );
        }
    }
    pieces.push(Piece { range: start..source.text.len(), first_line, item_of: None });
    pieces.retain(|piece| !piece.range.is_empty());
    Ok(pieces)
}

/// Cuts a List into a piece for each item, so that it costs no more time or memory than as many
/// documents. `None` if it is no List, or cannot be cut.
pub fn items(source: &Source, document: &Piece) -> Option<Vec<Piece>> {
    let written = &source.text[document.range.clone()];

    match source.format {
        Format::Yaml => yaml_items(written, document),
        Format::Json => {
            #[derive(Deserialize)]
            #[serde(rename_all = "camelCase")]
            struct List<'a> {
                api_version: String,
                kind: String,
                #[serde(borrow)]
                items: Vec<&'a RawValue>,
            }
            let list: List = serde_json::from_str(written).ok()?;
            let kind =
                list_item_kind(&serde_json::json!({"kind": list.kind, "items": []}))?.to_owned();
            let item_of = Some((list.api_version, kind));
            Some(json_pieces(
                source,
                document.range.start,
                document.first_line,
                &list.items,
                item_of,
            ))
        }
    }
}

fn yaml_items(written: &str, document: &Piece) -> Option<Vec<Piece>> {
    let mut rest = lines(written).enumerate().filter(|(_, (_, line))| !is_blank(line));
    rest.find(|(_, (_, line))| holds_only(line, "items:"))?;
    let (mut starts, mut end, mut dash_column) = (Vec::new(), written.len(), None);
    for (index, (at, line)) in rest {
        let content = line.trim_start_matches(' ');
        let column = line.len() - content.len();
        let is_dash = content.strip_prefix('-').is_some_and(|r| r.starts_with(char::is_whitespace));
        if column == *dash_column.get_or_insert(column) && is_dash {
            starts.push((at, index));
        } else if Some(column) <= dash_column {
            end = at;
            break;
        }
    }
    let frame =
        super::yaml::parse(&[&written[..starts.first()?.0], &written[end..]].concat()).ok()?;
    // The frame is the List without its items. An anchor or an alias in it would tie it to them.
    if !frame.value["items"].is_null() || !frame.anchors.is_empty() || !frame.ambiguities.is_empty()
    {
        return None;
    }
    let item_of =
        (text(&frame.value, "apiVersion").to_owned(), list_item_kind(&frame.value)?.to_owned());
    let ends = starts.iter().skip(1).map(|(at, _)| *at).chain([end]);
    let piece = |(&(start, line), end): (&(usize, usize), usize)| Piece {
        range: document.range.start + start..document.range.start + end,
        first_line: document.first_line + line,
        item_of: Some(item_of.clone()),
    };
    Some(starts.iter().zip(ends).map(piece).collect())
}

pub fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or("")
}

/// For a list, the kind of items that name none: `Pod` for a PodList, and nothing for a List.
pub fn list_item_kind(object: &Value) -> Option<&str> {
    let kind =
        text(object, "kind").strip_suffix("List").filter(|_| object.get("items").is_some())?;
    Some(if kind == "Resource" { "" } else { kind })
}

impl Source {
    /// The documents.
    pub fn pieces(&self) -> Result<Vec<Piece>> {
        match self.format {
            _ if matches!(self.role, Role::Opaque(_)) => Ok(Vec::new()),
            Format::Yaml => yaml_documents(self),
            Format::Json => json_documents(self),
        }
    }

    /// The documents, with each large list cut into its items.
    pub fn fine_pieces(&self) -> Result<Vec<Piece>> {
        self.pieces_cut_from(LARGE_LIST_BYTES)
    }

    /// The items, if the source is one large List in JSON.
    pub fn json_list_items(&self) -> Option<Vec<Piece>> {
        let whole = Piece { range: 0..self.text.len(), first_line: 1, item_of: None };
        (self.format == Format::Json && self.text.len() >= LARGE_LIST_BYTES)
            .then(|| items(self, &whole))?
    }

    pub fn pieces_cut_from(&self, list_bytes: usize) -> Result<Vec<Piece>> {
        let cut = |piece: Piece| {
            let is_large = piece.range.len() >= list_bytes;
            is_large.then(|| items(self, &piece)).flatten().unwrap_or_else(|| vec![piece])
        };
        Ok(self.pieces()?.into_iter().flat_map(cut).collect())
    }

    /// The whole text, with new text for the pieces that have some. They must be in order.
    pub fn assemble(&self, pieces: &[(Piece, Option<String>)]) -> String {
        let rewritten =
            pieces.iter().filter_map(|(piece, text)| Some((&piece.range, text.as_deref()?)));
        let grown: usize =
            rewritten.clone().map(|(range, text)| text.len().saturating_sub(range.len())).sum();
        let mut out = String::with_capacity(self.text.len() + grown);
        let mut copied = 0;
        for (range, text) in rewritten {
            out.extend([&self.text[copied..range.start], text]);
            copied = range.end;
        }
        out + &self.text[copied..]
    }

    pub(super) fn line_in(&self, piece: &Piece, offset: usize) -> usize {
        let written = self.text[piece.range.clone()].trim_end().as_bytes();
        piece.first_line
            + written[..offset.min(written.len())].iter().filter(|byte| **byte == b'\n').count()
    }
}
