//! One YAML document, from the parser's events to a value and its layout.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle, Tag};
use serde_json::{Map, Value};

use super::layout::{
    self, KeyRole, MAX_DEPTH, MAX_NODES, MAX_REPEATED_KEYS, MapEntry, Node, ParseError, Parsed,
    Shape,
};
use super::{dialect, scalar};

/// How much anchors and aliases may copy, beyond ten times the document's own size.
const EXPANSION_BYTES: usize = 4 << 20;
/// What each value adds to that count, beside the length of its text.
const NODE_BYTES: usize = 8;

/// The size and height of an anchored value.
#[derive(Clone, Copy)]
struct AnchorSize {
    bytes: usize,
    nodes: usize,
    height: usize,
}

struct YamlReader<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    /// The end of the last token that was read.
    cursor: usize,
    anchors: HashMap<usize, Value>,
    anchor_sizes: HashMap<usize, AnchorSize>,
    ambiguities: Vec<ParseError>,
    nodes: usize,
    copied: usize,
    repeats: usize,
}

type SpannedEvent<'a> = (Event<'a>, Span);

pub fn parse(text: &str) -> Result<Parsed, ParseError> {
    layout::refuse_too_many(text, || value_starts(text))?;
    let mut reader = YamlReader {
        text,
        events: Parser::new_from_str(text),
        cursor: 0,
        anchors: HashMap::new(),
        anchor_sizes: HashMap::new(),
        ambiguities: Vec::new(),
        nodes: 0,
        copied: 0,
        repeats: 0,
    };
    let mut top = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (
                Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. },
                _,
            ) => {}
            (_, span) if top.is_some() => {
                let cause = "a second document starts here, where kubectl does not look for one";
                return Err(ParseError::new(
                    range(&span).0,
                    cause,
                    "end each line with LF or CRLF",
                ));
            }
            item => top = Some(reader.node(item, None, 0)?),
        }
    }
    let (value, root) = top.unwrap_or_default();
    dialect::check(text, &root)?;
    Ok(Parsed { value, root, anchors: reader.anchors, ambiguities: reader.ambiguities })
}

fn value_starts(text: &str) -> impl Iterator<Item = usize> {
    let events = Parser::new_from_str(text).map_while(Result::ok);
    events.filter_map(|(event, span)| match event {
        Event::Scalar { .. } | Event::SequenceStart { .. } | Event::MappingStart { .. } => {
            Some(range(&span).0)
        }
        _ => None,
    })
}

fn range(span: &Span) -> (usize, usize) {
    span.byte_range().map_or((0, 0), |range| (range.start, range.end))
}

fn measure(value: &Value) -> AnchorSize {
    let over = |children: &mut dyn Iterator<Item = (usize, &Value)>| {
        children.fold(
            AnchorSize { bytes: NODE_BYTES, nodes: 1, height: 1 },
            |sum, (key_bytes, child)| {
                let child = measure(child);
                AnchorSize {
                    bytes: sum.bytes + key_bytes + child.bytes,
                    nodes: sum.nodes + usize::from(key_bytes > 0) + child.nodes,
                    height: sum.height.max(child.height + 1),
                }
            },
        )
    };
    match value {
        Value::Array(items) => over(&mut items.iter().map(|item| (0, item))),
        Value::Object(map) => over(&mut map.iter().map(|(key, item)| (key.len(), item))),
        scalar => AnchorSize {
            bytes: NODE_BYTES + scalar.as_str().map_or(0, str::len),
            nodes: 1,
            height: 0,
        },
    }
}

/// What a scalar stands for. `None` for the string that is written.
fn typed(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Option<Value> {
    match tag {
        None if matches!(style, ScalarStyle::Plain { .. }) => scalar::resolve(text),
        Some(tag) if matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")) => {
            scalar::resolve(text)
        }
        // kubectl decodes it, so that even a key can be written this way.
        Some(tag) if tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() == Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
            String::from_utf8(bytes).ok().map(Value::from)
        }
        _ => None,
    }
}

impl<'a> YamlReader<'a> {
    #[inline(always)]
    fn next(&mut self) -> Result<SpannedEvent<'a>, ParseError> {
        const HINT: &str = "check the indentation and quotes here and on the lines above";
        match self.events.next() {
            Some(Ok(item)) => Ok(item),
            Some(Err(error)) => {
                let offset = error.marker().byte_offset().unwrap_or(self.cursor);
                let hint = self.likely_cause(offset).unwrap_or(HINT);
                Err(ParseError::new(offset, format!("not valid YAML: {}", error.info()), hint))
            }
            None => Err(ParseError::new(self.cursor, "the document ends early", HINT)),
        }
    }

    /// What text from a template, a chat or a web page tends to bring along. A parser may notice it only
    /// on the line after.
    #[cold]
    fn likely_cause(&self, offset: usize) -> Option<&'static str> {
        let through =
            &self.text[..layout::next_line(self.text, self.text.floor_char_boundary(offset))];
        through.lines().rev().take(2).find_map(|line| match line.trim_start_matches(' ') {
            line if line.starts_with("```") => Some("delete the Markdown fence"),
            line if line.starts_with("//") => Some("neither JSON nor YAML has `//` comments"),
            line if line.starts_with('\t') => Some("indent with spaces, not tabs"),
            line if line.contains('\u{a0}') => {
                Some("replace the no-break space (U+00A0) on this line or the one above")
            }
            line if line.contains("{{") => {
                Some("render the template first, as with `helm template`")
            }
            _ => None,
        })
    }

    /// The position after the next `indicator`, passing over blanks, comments, anchors and tags.
    fn after(&self, indicator: u8) -> Option<usize> {
        let (bytes, mut at) = (self.text.as_bytes(), self.cursor);
        loop {
            match *bytes.get(at)? {
                byte if byte == indicator => return Some(at + 1),
                b' ' | b'\t' | b'\r' | b'\n' => at += 1,
                b'#' => at = layout::next_line(self.text, at),
                b'&' | b'!' => at += self.text[at..].find([' ', '\t', '\r', '\n'])?,
                _ => return None,
            }
        }
    }

    /// Where a value with no text ends: after the anchors and tags on its line.
    fn end_of_empty_value(&self, lead: usize) -> usize {
        let mut end = lead;
        loop {
            let rest = self.text[end..].trim_start_matches([' ', '\t']);
            if !rest.starts_with(['&', '!']) {
                return end;
            }
            let length = rest.find([' ', '\t', '\r', '\n', ',', ']', '}']).unwrap_or(rest.len());
            end = self.text.len() - rest.len() + length;
        }
    }

    /// A block scalar's span runs on over blank lines. This ends it after those that its value keeps.
    fn end_of_block_scalar(&self, lead: usize, end: usize, value: &str) -> usize {
        let written =
            lead + self.text[lead..end.max(lead)].trim_end_matches([' ', '\t', '\r', '\n']).len();
        let content = value.trim_end_matches([' ', '\t', '\n']);
        let tail = &value[content.len()..];
        let blank_lines = tail.strip_suffix('\n').unwrap_or(tail).matches('\n').count()
            + usize::from(content.is_empty() && !tail.is_empty());
        (0..blank_lines).fold(written, |at, _| layout::next_line(self.text, at))
    }

    fn count_copy(&mut self, size: AnchorSize, offset: usize) -> Result<(), ParseError> {
        self.copied += size.bytes;
        if self.copied > EXPANSION_BYTES + 10 * self.text.len() {
            let cause = "aliases expand past the limit of 4 MiB plus ten times the document's size";
            return Err(ParseError::new(offset, cause, "use fewer nested aliases"));
        }
        self.count(size.nodes, offset)
    }

    /// Values that an alias copies take as much memory as written ones, so both count.
    fn count(&mut self, nodes: usize, offset: usize) -> Result<(), ParseError> {
        self.nodes += nodes;
        if self.nodes > MAX_NODES { Err(ParseError::too_many(offset)) } else { Ok(()) }
    }

    /// Reads one value. `indicator` is the `:`, `-` or `,` that may come before it.
    fn node(
        &mut self,
        item: SpannedEvent<'a>,
        indicator: Option<u8>,
        depth: usize,
    ) -> Result<(Value, Node), ParseError> {
        let (event, span) = item;
        let (mut start, mut end) = range(&span);
        if depth > MAX_DEPTH {
            return Err(ParseError::too_deep(start));
        }
        self.count(1, start)?;
        let lead = indicator.and_then(|indicator| self.after(indicator)).unwrap_or(self.cursor);
        self.cursor = lead;
        let (value, anchor, shape) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_block =
                    matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. });
                if is_block {
                    (start, end) = (lead, self.end_of_block_scalar(lead, end, &value));
                } else if matches!(style, ScalarStyle::Plain { implicit, .. } if implicit || value.is_empty())
                {
                    end = self.end_of_empty_value(lead);
                    start = end;
                }
                let typed = typed(&value, style, tag.as_deref());
                (
                    typed.unwrap_or_else(|| value.into_owned().into()),
                    anchor_id,
                    if is_block { Shape::BlockScalar } else { Shape::Scalar },
                )
            }
            Event::Alias { anchor_id, .. } => {
                (self.expand(anchor_id, start, depth)?, 0, Shape::Alias(anchor_id))
            }
            Event::SequenceStart { style, anchor_id, .. } => {
                let flow = style == StructureStyle::Flow;
                if flow {
                    self.cursor = end;
                }
                let (values, items) = self.list(flow, depth)?;
                start = items.first().filter(|_| !flow).map_or(start, |first| {
                    self.text.floor_char_boundary(first.lead.saturating_sub(1))
                });
                end = self.cursor;
                let (value, shape) = layout::finish_list(values, items, flow, self.nodes);
                (value, anchor_id, shape)
            }
            Event::MappingStart { style, anchor_id, .. } => {
                let flow = style == StructureStyle::Flow;
                let braced = flow && end > start && self.text[start..].starts_with('{');
                // An empty first key, as after a bare `?`, is placed at the cursor.
                self.cursor = if braced { end } else { start.max(lead) };
                let (map, entries) = self.map(braced, depth)?;
                end = self.cursor;
                let (value, shape) = layout::finish_map(map, entries, flow, self.nodes);
                (value, anchor_id, shape)
            }
            _ => {
                return Err(ParseError::new(
                    start,
                    "YAML that kubectl does not read",
                    "simplify this value",
                ));
            }
        };
        if anchor != 0 {
            dialect::check_anchor(&self.text[..end.max(lead)], lead)?;
            let size = measure(&value);
            self.count_copy(size, start)?;
            self.anchor_sizes.insert(anchor, size);
            self.anchors.insert(anchor, value.clone());
        }
        // The parser may place the start of a mapping past a key that has no text.
        let start = start.min(end);
        self.cursor = end;
        Ok((value, Node { lead, start, end, anchor, shape }))
    }

    fn expand(&mut self, anchor: usize, offset: usize, depth: usize) -> Result<Value, ParseError> {
        let cycle = || {
            ParseError::new(offset, "an alias inside the value that it names", "remove the alias")
        };
        let size = *self.anchor_sizes.get(&anchor).ok_or_else(cycle)?;
        if depth + size.height > MAX_DEPTH {
            return Err(ParseError::too_deep(offset));
        }
        self.count_copy(size, offset)?;
        self.anchors.get(&anchor).cloned().ok_or_else(cycle)
    }

    fn list(&mut self, flow: bool, depth: usize) -> Result<(Vec<Value>, Vec<Node>), ParseError> {
        let (mut values, mut items) = (Vec::new(), Vec::new());
        loop {
            let item = self.next()?;
            if let (Event::SequenceEnd { .. }, _) = &item {
                self.close(flow.then_some(b']'));
                return Ok((values, items));
            }
            let (value, node) = self.node(item, Some(if flow { b',' } else { b'-' }), depth + 1)?;
            values.push(value);
            items.push(node);
        }
    }

    fn close(&mut self, bracket: Option<u8>) {
        if let Some(bracket) = bracket {
            self.cursor = self.after(b',').unwrap_or(self.cursor);
            self.cursor = self.after(bracket).unwrap_or(self.cursor);
        }
    }

    fn map(
        &mut self,
        braced: bool,
        depth: usize,
    ) -> Result<(Map<String, Value>, Vec<MapEntry>), ParseError> {
        let (mut map, mut entries) = (Map::with_capacity(4), Vec::<MapEntry>::with_capacity(4));
        loop {
            let item = self.next()?;
            if let (Event::MappingEnd { .. }, _) = &item {
                self.close(braced.then_some(b'}'));
                return Ok((map, entries));
            }
            let (name, key) = self.node(item, None, depth + 1)?;
            let item = self.next()?;
            let (value, node) = self.node(item, Some(b':'), depth + 1)?;
            let name = match name {
                Value::String(name) => name,
                Value::Array(_) | Value::Object(_) => {
                    let hint = "if this is a template, render it first, as with `helm template`";
                    return Err(ParseError::new(
                        key.start,
                        "a key that is itself a mapping or a list",
                        hint,
                    ));
                }
                scalar => scalar.to_string(),
            };
            let role = if self.text.get(key.start..key.end) == Some("<<") {
                self.count(measure(&value).nodes, key.start)?;
                let offered = merged(value, key.start)?;
                for (name, value) in offered.clone() {
                    if let (_, Some(name)) = self.insert(&mut map, name, value, key.start)? {
                        self.ambiguities.push(ParseError::late_merge(key.start, &name));
                    }
                }
                KeyRole::Merge(Box::new(offered))
            } else {
                let (position, repeated) = self.insert(&mut map, name, value, key.start)?;
                let written =
                    |entry: &MapEntry| matches!(entry.role, KeyRole::Own(at) if at == position);
                if let Some(name) = repeated.filter(|_| entries.iter().any(written)) {
                    self.ambiguities.push(ParseError::duplicate(key.start, &name));
                }
                KeyRole::Own(position)
            };
            entries.push(MapEntry { key, value: node, role });
        }
    }

    fn insert(
        &mut self,
        map: &mut Map<String, Value>,
        key: String,
        value: Value,
        offset: usize,
    ) -> Result<(usize, Option<String>), ParseError> {
        let (position, repeated) = layout::insert(map, key, value);
        // In a small mapping the search for the first position is cheap, so repeats there are free.
        self.repeats += usize::from(repeated.is_some() && map.len() > 100);
        if self.repeats > MAX_REPEATED_KEYS {
            return Err(ParseError::too_many_repeats(offset));
        }
        Ok((position, repeated))
    }
}

/// What a `<<` offers. In a list of mappings, the first to have a key wins.
fn merged(value: Value, offset: usize) -> Result<Map<String, Value>, ParseError> {
    let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
    let mut offered = Map::new();
    for source in sources {
        let Value::Object(source) = source else {
            return Err(ParseError::new(
                offset,
                "`<<` takes a mapping or a list of mappings",
                "check its alias",
            ));
        };
        for (key, value) in source {
            offered.entry(key).or_insert(value);
        }
    }
    Ok(offered)
}
