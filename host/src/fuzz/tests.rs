//! Quick, seeded runs of the oracles. FUZZ_SCALE multiplies their rounds.

use fastrand::Rng;
use serde_json::{Value, json};

use super::oracle::{Oracle, Reach};
use super::{admission, documents, editor, policy, values};

/// The share of the generated inputs that the oracle could check, in percent.
fn checked(oracle: Oracle, rounds: u64, generate: impl Fn(&mut Rng) -> String) -> u64 {
    let rounds = rounds * std::env::var("FUZZ_SCALE").map_or(1, |scale| scale.parse().unwrap());
    let is_checked = |seed: &u64| {
        let input = generate(&mut Rng::with_seed(*seed));
        let reach = std::panic::catch_unwind(|| oracle(input.as_bytes()));
        reach.unwrap_or_else(|_| panic!("seed {seed}: {input:?}")) == Reach::Checked
    };
    (0..rounds).filter(is_checked).count() as u64 * 100 / rounds
}

fn generated(rng: &mut Rng) -> String {
    let text = documents::document(rng.u64(..));
    match rng.u8(..8) {
        0 => text.replace('\n', "\r\n"),
        1 => format!("{:#}", editor::read(text.into()).unwrap()[0]),
        2 => text.trim_end().to_owned(),
        3 => format!("a: 1\n---\n{text}---\nb: 2\n"),
        _ => text,
    }
}

/// Replaces one value somewhere in the tree with one of another type.
fn damage(rng: &mut Rng, value: &mut Value) {
    let children: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(map) => map.values_mut().collect(),
        _ => Vec::new(),
    };
    let junk = json!([null, -1, 0, "~/\n", "spec", [[]], {}, [null], 1e300, true]);
    match rng.choice(children).filter(|_| rng.u8(..12) > 0) {
        Some(child) => damage(rng, child),
        None => *value = rng.choice(junk.as_array().unwrap()).unwrap().clone(),
    }
}

/// Makes damaged copies of an oracle's seeds.
fn damaged_seeds(oracle: &str) -> impl Fn(&mut Rng) -> String {
    let folder = format!("{}/../tests/fuzz/seeds/{oracle}", env!("CARGO_MANIFEST_DIR"));
    let mut files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|e| e.unwrap().path()).collect();
    files.sort();
    let read = |file| editor::read(std::fs::read(file).unwrap()).unwrap();
    let seeds: Vec<Value> = files.iter().flat_map(read).collect();
    move |rng| {
        let mut value = rng.choice(&seeds).unwrap().clone();
        damage(rng, &mut value);
        value.to_string()
    }
}

#[test]
fn every_style_of_document_is_edited_rightly() {
    assert_eq!(checked(editor::editor, 2000, generated), 100);
}

#[test]
fn damaged_text_is_refused_or_edited_rightly() {
    let junk = [
        "", " ", "\n", "\r", "\t", "? ", ": ", "- ", "&b ", "*a0", "!t ", "[", "}", ",", "#", "|2",
        "\"", "é", "<<: ", "\u{feff}",
    ];
    let damaged = |rng: &mut Rng| {
        let mut text = generated(rng);
        for _ in 0..rng.usize(1..4) {
            let at = text.floor_char_boundary(rng.usize(..=text.len()));
            let end = text.floor_char_boundary(at + rng.usize(..3));
            text.replace_range(at..end, rng.choice(junk).unwrap());
        }
        text
    };
    assert!(checked(editor::editor, 5000, damaged) > 20);
}

#[test]
fn any_text_is_refused_as_a_quantity_or_taint_or_survives_printing() {
    let parts = "0 7 99999999999999999 000000000001 . e E - + i Ki m n é = : / :NoSchedule";
    let parts: Vec<_> = parts.split(' ').collect();
    let text = |rng: &mut Rng| (0..rng.usize(..6)).map(|_| *rng.choice(&parts).unwrap()).collect();
    assert!(checked(values::values, 100_000, text) > 5);
}

#[test]
fn a_damaged_record_reaches_nothing_and_bypasses_nothing() {
    assert!(checked(admission::record, 150, damaged_seeds("record")) > 5);
}

#[test]
fn a_damaged_review_gets_a_patch_that_applies_or_none() {
    assert!(checked(admission::review, 600, damaged_seeds("review")) > 20);
}

#[test]
fn a_damaged_policy_is_refused_or_runs() {
    assert!(checked(policy::policy, 1000, damaged_seeds("policy")) > 2);
}
