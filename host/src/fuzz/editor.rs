//! The manifest reader and editor.

use fastrand::Rng;
use serde_json::{Value, json};

use super::oracle::Reach;
use crate::manifest::{Document, Piece, Source, to_yaml};
use crate::support::error::Result;

const EDITS_PER_INPUT: usize = 3;

fn source(bytes: Vec<u8>) -> Result<Source> {
    Source::from_bytes("input".into(), None, bytes)
}

/// The values of the documents that are not empty.
pub(super) fn read(bytes: Vec<u8>) -> Result<Vec<Value>> {
    source(bytes)?.values()
}

/// JSON's `1.0` is `1` in YAML, as for kubectl.
fn with_floats(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.iter().map(with_floats).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| (key, with_floats(item))).collect(),
        other => other.clone(),
    }
}

fn objects(source: &Source, pieces: &[Piece]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for piece in pieces {
        let document = Document::parse(source, piece)?;
        objects.extend(document.objects()?.iter().map(|located| located.to_object()));
    }
    Ok(objects)
}

/// An edited file reads as the input with the edit applied, or else the edit is refused.
pub fn editor(input: &[u8]) -> Reach {
    let (Ok(source), Ok(values)) = (source(input.to_vec()), read(input.to_vec())) else {
        return Reach::Refused;
    };
    let pieces = source.pieces().unwrap();
    let items = source.pieces_cut_from(0).unwrap();
    if let (Ok(whole), Ok(cut)) = (objects(&source, &pieces), objects(&source, &items)) {
        assert_eq!(whole, cut, "a list reads otherwise when it is cut into its items");
    }
    let mut rng = Rng::with_seed(input.len() as u64);
    let documents = pieces.iter().map(|piece| (piece, Document::parse(&source, piece).unwrap()));
    let written = documents.filter(|(_, document)| !document.value().is_null());
    for (index, (piece, document)) in written.enumerate() {
        let old = document.value();
        if old.as_object().is_none_or(|map| map.is_empty()) {
            continue;
        }
        let anew = read(to_yaml(old).into()).unwrap();
        assert_eq!(with_floats(&anew[0]), with_floats(old), "written anew");
        for _ in 0..EDITS_PER_INPUT {
            let mut wanted = values.clone();
            (0..rng.usize(1..4)).for_each(|_| change(&mut rng, &mut wanted[index]));
            let Ok(text) = document.rewrite(&wanted[index]) else { return Reach::Refused };
            let edited = source.assemble(&[(piece.clone(), Some(text))]);
            let bytes = source.encode(edited.clone());
            if self::source(bytes.clone()).is_ok_and(|new| new.format != source.format) {
                // Without one of its keys, YAML in braces may be JSON.
                let reread = read(bytes).map(|values| with_floats(&values.into()));
                assert_eq!(reread, Ok(with_floats(&wanted.into())), "{edited:?}");
            } else {
                assert_eq!(read(bytes), Ok(wanted), "{edited:?}");
            }
        }
    }
    Reach::Checked
}

/// Adds, removes or replaces one value somewhere in the tree.
fn change(rng: &mut Rng, value: &mut Value) {
    let fresh = rng
        .choice([
            json!("on"),
            json!("a'b\n"),
            json!(7),
            json!({"x": [1, {"y": "z"}]}),
            json!([["a"], {}]),
        ])
        .unwrap();
    match (value, rng.u8(..6)) {
        (Value::Object(map), 0) => drop(map.insert(format!("new{}", rng.u8(..3)), fresh)),
        (Value::Array(items), 0) => items.push(fresh),
        (Value::Object(map), 1) if map.len() > 1 => {
            drop(map.shift_remove(&rng.choice(map.keys()).unwrap().clone()))
        }
        (Value::Array(items), 1) if !items.is_empty() => {
            drop(items.remove(rng.usize(..items.len())))
        }
        (Value::Object(map), _) if !map.is_empty() => {
            let child = rng.choice(map.values_mut()).unwrap();
            if rng.u8(..8) == 0 { *child = fresh } else { change(rng, child) }
        }
        (Value::Array(items), _) if !items.is_empty() => {
            let index = rng.usize(..items.len());
            change(rng, &mut items[index]);
        }
        (value, _) => *value = fresh,
    }
}
