//! One parsed document, and the Kubernetes objects in it.

use std::borrow::Cow;

use serde_json::Value;

use super::excerpt::Excerpt;
use super::layout::{ParseError, Parsed};
use super::source::{Format, Source};
use super::split::{self, Piece, list_item_kind, text};
use super::{json, splice, yaml};
use crate::model::edit::{Path, Step};
use crate::support::error::{Problem, Result};

pub struct Document<'a> {
    source: &'a Source,
    piece: &'a Piece,
    /// The piece's text, ending in a line break as it does for kubectl.
    text: Cow<'a, str>,
    pub(super) parsed: Parsed,
}

/// One Kubernetes object in a document.
pub struct Located<'a> {
    pub path: Path,
    pub object: &'a Value,
    /// Items of a typed list, such as a PodList, need not repeat these.
    pub api_version: &'a str,
    pub kind: &'a str,
}

impl Located<'_> {
    /// A copy that stands on its own.
    pub fn to_object(&self) -> Value {
        let mut object = self.object.clone();
        for (key, value) in [("apiVersion", self.api_version), ("kind", self.kind)] {
            if !value.is_empty() {
                object[key] = value.into();
            }
        }
        object
    }
}

fn parse(format: Format, text: &str) -> Result<Parsed, ParseError> {
    match format {
        Format::Yaml => yaml::parse(text),
        Format::Json => json::parse(text),
    }
}

impl<'a> Document<'a> {
    pub fn parse(source: &'a Source, piece: &'a Piece) -> Result<Self> {
        let mut text = Cow::from(&source.text[piece.range.clone()]);
        if source.format == Format::Yaml && !text.ends_with('\n') {
            text.to_mut().push_str(source.line_break());
        }
        let parsed = parse(source.format, &text).map_err(|error| error.explain(source, piece))?;
        Ok(Self { source, piece, text, parsed })
    }

    pub fn value(&self) -> &Value {
        &self.parsed.value
    }

    pub fn source(&self) -> &'a Source {
        self.source
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// The line of the field at `path`, or of the nearest one above it that is written.
    pub fn line(&self, path: &Path) -> usize {
        self.source.line_in(self.piece, self.parsed.root.locate(&path.0, self.value()))
    }

    pub fn place(&self, path: &Path) -> String {
        format!("{}:{}", self.file(), self.line(path))
    }

    /// Fails at the first key that is given twice, since tools disagree on which value counts.
    pub fn refuse_duplicates(&self) -> Result<()> {
        self.parsed
            .ambiguities
            .first()
            .map_or(Ok(()), |m| Err(m.clone().explain(self.source, self.piece)))
    }

    /// Fails as [`Self::rewrite`] would if the object at `path` became `new` and tools disagree on a key
    /// that this changes.
    pub fn refuse_ambiguous_edit(&self, path: &Path, new: &Value) -> Result<()> {
        if self.parsed.ambiguities.is_empty() {
            return Ok(());
        }
        let mut whole = self.value().clone();
        path.make(&mut whole).into_iter().for_each(|slot| *slot = new.clone());
        let spliced = splice::splice(&self.text, &self.parsed, self.source.format, &whole);
        spliced.map(drop).map_err(|error| error.explain(self.source, self.piece))
    }

    /// The document's object, or the items of its list. Nothing for an empty document.
    pub fn objects(&self) -> Result<Vec<Located<'_>>> {
        let (root, top) = (self.value(), Path::default());
        let Some((api_version, kind)) = &self.piece.item_of else {
            return match (root, list_item_kind(root)) {
                (Value::Null, _) => Ok(Vec::new()),
                (_, Some(kind)) => self.items(Path::of(&["items"]), text(root, "apiVersion"), kind),
                _ => Ok(vec![self.located(top, root, "", "")?]),
            };
        };
        match self.source.format {
            Format::Yaml => self.items(top, api_version, kind),
            Format::Json => Ok(vec![self.located(top, root, api_version, kind)?]),
        }
    }

    fn items<'s>(
        &'s self,
        list: Path,
        api_version: &'s str,
        kind: &'s str,
    ) -> Result<Vec<Located<'s>>> {
        let items = match list.get(self.value()) {
            None => return Ok(Vec::new()),
            Some(Value::Array(items)) => items.iter().enumerate(),
            Some(_) => return Err(Problem::input("`items` is not a list").at(self.place(&list))),
        };
        items
            .map(|(i, item)| {
                self.located(list.clone().then(Step::Index(i)), item, api_version, kind)
            })
            .collect()
    }

    fn located<'s>(
        &self,
        path: Path,
        object: &'s Value,
        api_version: &'s str,
        kind: &'s str,
    ) -> Result<Located<'s>> {
        let refuse =
            |cause: &str, hint: &str| Err(Problem::input(cause).at(self.place(&path)).hint(hint));
        if !object.is_object() {
            let hint =
                "write each object as a mapping in a document of its own, or as an item of a List";
            return refuse("this is not a Kubernetes object", hint);
        }
        if list_item_kind(object).is_some() {
            return refuse(
                "a List inside a List, which kubectl refuses",
                "move its items to the outer List",
            );
        }
        let stated_or = |key, inherited| {
            Some(text(object, key)).filter(|stated| !stated.is_empty()).unwrap_or(inherited)
        };
        let inherited_version = if kind.is_empty() { "" } else { api_version };
        Ok(Located {
            path,
            object,
            api_version: stated_or("apiVersion", inherited_version),
            kind: stated_or("kind", kind),
        })
    }

    /// The piece's text with only the differences between its value and `new` rewritten.
    pub fn rewrite(&self, new: &Value) -> Result<String> {
        self.splice(new)?.verify(new)
    }

    /// As [`Self::rewrite`], but the document is freed before the result is read back.
    pub fn into_rewritten(self, new: &Value) -> Result<String> {
        let spliced = self.splice(new)?;
        drop(self);
        spliced.verify(new)
    }

    fn splice<'v>(&self, new: &'v Value) -> Result<Spliced<'a, 'v>> {
        let Self { source, piece, .. } = *self;
        let (mut text, excerpt) = splice::splice(&self.text, &self.parsed, source.format, new)
            .map_err(|error| error.explain(source, piece))?;
        // Or the `---` that follows would join its last line.
        if source.format == Format::Yaml && !text.ends_with('\n') {
            text.push_str(source.line_break());
        }
        let was_unterminated = matches!(self.text, Cow::Owned(_));
        Ok(Spliced {
            source,
            piece,
            text,
            excerpt,
            start: self.parsed.root.start,
            was_unterminated,
        })
    }
}

/// A piece's new text, which has yet to be checked.
struct Spliced<'a, 'v> {
    source: &'a Source,
    piece: &'a Piece,
    text: String,
    excerpt: Option<Excerpt<'v>>,
    /// Where the document's value starts in the piece.
    start: usize,
    was_unterminated: bool,
}

impl Spliced<'_, '_> {
    /// Reading the result back turns any gap in the editor into an error instead of a wrong manifest.
    fn verify(self, new: &Value) -> Result<String> {
        let Self { source, piece, mut text, excerpt, start, was_unterminated } = self;
        let is_right = excerpt.is_some_and(|excerpt| excerpt.reads_as(new))
            || parse(source.format, &text).is_ok_and(|reread| reread.value == *new);
        if !is_right || !split::stays_whole(&text) {
            let cause =
                "this document's layout cannot be edited without changing more than the edits";
            let hint = "write the pod spec in plain block style, or use `-o json`";
            return Err(ParseError::new(start, cause, hint).explain(source, piece));
        }
        // A file that lacked its last line break goes on lacking it, unless that line is blank.
        // Nor is half of a CRLF left behind, in a file that mixes both kinds of break.
        let unterminated =
            text.strip_suffix(source.line_break()).filter(|rest| !rest.ends_with(['\n', '\r']));
        if let Some(rest) = unterminated.filter(|_| was_unterminated) {
            text.truncate(rest.len());
        }
        Ok(text)
    }
}

impl Source {
    /// Calls `visit` with each document in turn.
    pub fn each_document(&self, mut visit: impl FnMut(&Document) -> Result<()>) -> Result<()> {
        self.pieces()?.iter().try_for_each(|piece| visit(&Document::parse(self, piece)?))
    }

    /// The values of the documents that are not empty.
    pub fn values(&self) -> Result<Vec<Value>> {
        let value = |piece| Ok(Document::parse(self, piece)?.parsed.value);
        self.pieces()?.iter().map(value).filter(|value| *value != Ok(Value::Null)).collect()
    }
}

impl ParseError {
    fn explain(self, source: &Source, piece: &Piece) -> Problem {
        let line = source.line_in(piece, self.offset);
        Problem::input(self.cause).at(format_args!("{}:{line}", source.name)).hint(self.hint)
    }
}
