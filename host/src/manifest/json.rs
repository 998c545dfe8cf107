//! The layout of one JSON value. YAML parsers refuse some JSON, such as surrogate pairs, so it has a
//! reader of its own, which relies on serde_json having checked the syntax.

use std::collections::HashMap;

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::layout::{
    self, KeyRole, MAX_DEPTH, MAX_NODES, MAX_REPEATED_KEYS, MapEntry, Node, ParseError, Parsed,
    Shape,
};

const HINT: &str = "correct the JSON here";

struct JsonReader<'a> {
    text: &'a str,
    at: usize,
    nodes: usize,
    ambiguities: Vec<ParseError>,
}

pub fn parse(text: &str) -> Result<Parsed, ParseError> {
    serde_json::from_str::<IgnoredAny>(text)
        .map_err(|error| ParseError::new(0, error.to_string(), HINT))?;
    let new_reader = || JsonReader { text, at: 0, nodes: 0, ambiguities: Vec::new() };
    let (mut counter, mut reader) = (new_reader(), new_reader());
    layout::refuse_too_many(text, || std::iter::from_fn(|| counter.next_start()))?;
    let (value, root) = reader.node(0)?;
    Ok(Parsed { value, root, anchors: HashMap::new(), ambiguities: reader.ambiguities })
}

impl JsonReader<'_> {
    /// The next byte that is neither blank nor a separator.
    fn peek(&mut self) -> Option<u8> {
        let rest = &self.text.as_bytes()[self.at..];
        self.at += rest.iter().take_while(|byte| b" \t\r\n,:".contains(byte)).count();
        self.text.as_bytes().get(self.at).copied()
    }

    fn closes(&mut self) -> bool {
        let closes = matches!(self.peek(), Some(b'}' | b']'));
        self.at += usize::from(closes);
        closes
    }

    /// Steps into the next collection or over the next scalar, and says where that starts.
    fn next_start(&mut self) -> Option<usize> {
        while self.closes() {}
        let (first, start) = (self.peek()?, self.at);
        let mut values =
            serde_json::Deserializer::from_str(&self.text[start..]).into_iter::<IgnoredAny>();
        self.at += match first {
            b'{' | b'[' => 1,
            _ => values.next()?.ok().map(|_| values.byte_offset())?,
        };
        Some(start)
    }

    fn node(&mut self, depth: usize) -> Result<(Value, Node), ParseError> {
        let first = self.peek();
        let start = self.at;
        self.nodes += 1;
        if depth > MAX_DEPTH {
            return Err(ParseError::too_deep(start));
        } else if self.nodes > MAX_NODES {
            return Err(ParseError::too_many(start));
        }
        let (value, shape) = match first {
            Some(b'{') => self.map(depth)?,
            Some(b'[') => {
                self.at += 1;
                let mut both = (Vec::new(), Vec::new());
                while !self.closes() {
                    both.extend([self.node(depth + 1)?]);
                }
                layout::finish_list(both.0, both.1, true, self.nodes)
            }
            _ => {
                let mut values =
                    serde_json::Deserializer::from_str(&self.text[start..]).into_iter::<Value>();
                let value = values.next().and_then(Result::ok);
                self.at += values.byte_offset();
                let cause = "a number out of range, or a broken \\u escape";
                (value.ok_or_else(|| ParseError::new(start, cause, HINT))?, Shape::Scalar)
            }
        };
        Ok((value, Node { lead: start, start, end: self.at, anchor: 0, shape }))
    }

    fn map(&mut self, depth: usize) -> Result<(Value, Shape), ParseError> {
        self.at += 1;
        let (mut map, mut entries) = (Map::new(), Vec::new());
        while !self.closes() {
            let (name, key) = self.node(depth)?;
            let (value, node) = self.node(depth + 1)?;
            let name = if let Value::String(name) = name { name } else { String::new() };
            let (position, repeated) = layout::insert(&mut map, name, value);
            self.ambiguities.extend(repeated.map(|name| ParseError::duplicate(key.start, &name)));
            if self.ambiguities.len() > MAX_REPEATED_KEYS {
                return Err(ParseError::too_many_repeats(key.start));
            }
            entries.push(MapEntry { key, value: node, role: KeyRole::Own(position) });
        }
        Ok(layout::finish_map(map, entries, true, self.nodes))
    }
}
