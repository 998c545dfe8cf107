use fastrand::Rng;
use serde_json::{Value, json};

use super::{Document, Source, render};

fn with_document<T>(text: &str, work: impl FnOnce(&Document) -> T) -> Result<T, String> {
    let source =
        Source::from_bytes("test".into(), None, text.into()).map_err(|problem| problem.message)?;
    let piece =
        source.pieces().map_err(|problem| problem.message)?.into_iter().next().ok_or("empty")?;
    Ok(work(&Document::parse(&source, &piece).map_err(|problem| problem.message)?))
}

fn read(text: &str) -> Value {
    with_document(text, |document| document.value().clone()).unwrap()
}

/// `patch` is a JSON merge patch, written as YAML.
#[track_caller]
fn assert_edit(before: &str, patch: &str, after: &str) {
    let mut new = read(before);
    json_patch::merge(&mut new, &read(patch));
    assert_eq!(with_document(before, |document| document.rewrite(&new)).unwrap().unwrap(), after);
}

#[test]
fn scalars_read_as_kubectl_reads_them() {
    let text = "[yes, Off, n, 010, 0o10, 08, 1_000, 0x10, 1e3, 0.5, 2024-01-01, 1:30, '1', !!str 1, ~, 1.2.3, 0x]";
    let expected = json!([
        true,
        false,
        false,
        8,
        8,
        8,
        1000,
        16,
        1000,
        0.5,
        "2024-01-01",
        "1:30",
        "1",
        "1",
        null,
        "1.2.3",
        "0x"
    ]);
    assert_eq!(read(text), expected);
    assert_eq!(read("{on: 1, 2: 3}"), json!({"true": 1, "2": 3}));
    let merges = read(
        "x: &x {a: x}\nz: &z {a: z}\nlate: {a: own, <<: *x}\nearly: {<<: *x, a: own}\nlist: {<<: [*x, *z]}",
    );
    assert_eq!(
        [&merges["late"]["a"], &merges["early"]["a"], &merges["list"]["a"]],
        ["x", "own", "x"]
    );
}

#[test]
fn strings_that_some_yaml_reads_as_another_type_are_quoted() {
    for text in [
        "yes",
        "N",
        "null",
        "",
        "1",
        "010",
        "1e3",
        "1E",
        "1:30",
        "2024-01-01",
        "1.0",
        "=",
        "<<",
        "a: b",
        "#",
        "a\nb",
    ] {
        assert_eq!(render::string(text, false), Value::from(text).to_string());
    }
    assert_eq!(
        ["500m", "a.io/b", "\u{85}"].map(|text| render::string(text, false)),
        ["500m", "a.io/b", "\"\\u0085\""]
    );
}

#[test]
fn new_text_follows_the_style_around_it() {
    assert_edit(
        "s:\n    l:\n    - a\n",
        "s: {m: {k: [b]}}",
        "s:\n    l:\n    - a\n    m:\n        k:\n        - b\n",
    );
    assert_edit("a: 'x' # c\nb: \"x\"\n", "{a: it's, b: z}", "a: 'it''s' # c\nb: \"z\"\n");
    assert_edit(
        "a: [] # none\nb:\nc: ~",
        "{a: [1], b: {k: v}, c: 2}",
        "a: # none\n  - 1\nb:\n  k: v\nc: 2",
    );
    assert_edit("a: [!!str 5, 1]\n", "a: [1]", "a: [1]\n");
    assert_edit(
        "a: {b: 1, c: [2], }\n",
        "a: {b: null, c: [2, 3], d: 'no'}",
        "a: {c: [2, 3], d: \"no\", }\n",
    );
    assert_edit(
        "a:\n  b: 1\n    # about b\n# about c\nc: 1\n",
        "a: {z: 2}",
        "a:\n  b: 1\n    # about b\n  z: 2\n# about c\nc: 1\n",
    );
    assert_edit(
        "l:\n- a: 1\n  b: 2\n# stays\n- c # goes\n- d\n",
        "l: [{b: 2}, d, e]",
        "l:\n- b: 2\n# stays\n- d\n- e\n",
    );
}

#[test]
fn a_block_scalar_keeps_its_blank_lines() {
    assert_edit(
        "s:\n  t: |+\n    a\n\nz: 1\n",
        "s: {k: v}",
        "s:\n  t: |+\n    a\n\n  k: v\nz: 1\n",
    );
    assert_edit(
        "s:\n  t: |\n    a\n    # text\n\nz: 1\n",
        "s: {k: v}",
        "s:\n  t: |\n    a\n    # text\n  k: v\n\nz: 1\n",
    );
    assert_edit("t: |+\n  a\nk: v\n\n  # about k\n\nz: 1\n", "k: null", "t: |+\n  a\nz: 1\n");
    assert_edit("t: |+\n  a\n\nk: v", "k: null", "t: |+\n  a\n\n");
    assert_edit("t: >\n  a", "k: v", "t: >\n  a\nk: v");
}

#[test]
fn an_edit_does_not_leak_through_an_anchor() {
    assert_edit("a: &x\n  k: 1\nb: *x\n", "a: {j: 2}", "a: &x\n  k: 1\n  j: 2\nb: {k: 1}\n");
    assert_edit(
        "a: &x {k: 1}\nb: *x\nc: *x\n",
        "b: {j: 2}",
        "a: &x {k: 1}\nb:\n  k: 1\n  j: 2\nc: *x\n",
    );
    assert_edit(
        "a: &x {k: 1}\nb:\n  <<: *x\n",
        "b: {k: 2}",
        "a: &x {k: 1}\nb:\n  <<: *x\n  k: 2\n",
    );
    assert_edit(
        "a: &x {k: 1, j: 2}\nb:\n  <<: *x\n",
        "b: {k: null}",
        "a: &x {k: 1, j: 2}\nb:\n  <<: {j: 2}\n",
    );
    assert_edit("a: {k: &x v}\nb: *x\n", "a: null", "b: v\n");
}

#[test]
fn a_repeated_key_is_refused_before_either_value_is_edited() {
    let edited = with_document("a: {x: 1, z: 2}\na: {x: 1}\n", |document| {
        document.rewrite(&json!({"a": {"x": 3}}))
    });
    assert!(
        edited.unwrap().unwrap_err().message.starts_with("test:2: the key `a` is written twice")
    );
}

/// Writes random documents in every style that the editor must cope with.
struct Scribbler {
    rng: Rng,
    /// How many anchors are complete, and which of them are mappings.
    anchors: usize,
    mappings: Vec<usize>,
}

impl Scribbler {
    fn pick<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options[self.rng.usize(..options.len())]
    }

    fn flow(&mut self, depth: usize) -> String {
        let (count, gap) =
            (self.rng.usize(..3), self.pick(&[", ", " ,", ",\n                    "]));
        match self.rng.u8(..if depth > 3 { 4 } else { 6 }) {
            0 if self.anchors > 0 => format!("*a{} ", self.rng.usize(..self.anchors)),
            4 => format!(
                "[{}]",
                (0..count).map(|_| self.flow(depth + 1)).collect::<Vec<_>>().join(gap)
            ),
            5 => format!(
                "{{{}}}",
                (0..count)
                    .map(|n| format!("k{n}: {}", self.flow(depth + 1)))
                    .collect::<Vec<_>>()
                    .join(gap)
            ),
            _ => self
                .pick(&["a", "é ü", "'q''r'", "\"d\\n\"", "1", "~", "yes", "!!str 5", "''"])
                .to_owned(),
        }
    }

    fn members(&mut self, indent: usize, depth: usize, is_list: bool) -> String {
        let (pad, mut text) = (" ".repeat(indent), String::new());
        if !is_list && self.rng.u8(..4) == 0 && !self.mappings.is_empty() {
            text +=
                &format!("{pad}<<: *a{}\n", self.mappings[self.rng.usize(..self.mappings.len())]);
        }
        for n in 0..self.rng.usize(1..4) {
            let lead = if is_list {
                "-".to_owned()
            } else {
                self.pick(&["k#:", "k#:", "'k#' :"]).replace('#', &n.to_string())
            };
            text += &format!("{pad}{lead}{}", self.value(indent, depth + 1, is_list));
            text += self.pick(&["", "", "", "\n", "# note\n"]);
        }
        text
    }

    /// What follows a `:` or a `-` at `indent`, to the end of its last line.
    fn value(&mut self, indent: usize, depth: usize, after_dash: bool) -> String {
        let (end, pad) = (self.pick(&["\n", "\n", "  # c: [\n"]), " ".repeat(indent + 2));
        let form = self.rng.u8(..if depth > 3 { 5 } else { 10 });
        let deeper = indent + self.rng.usize(1..5);
        let text = match form {
            0 => end.to_owned(),
            1 => format!(
                " {}{end}{pad}one\n{pad}# two\n{}",
                self.pick(&["|", "|-", "|+", ">"]),
                self.pick(&["", "\n"])
            ),
            2 => format!("{end}{pad}on the next\n{pad}line\n"),
            3 | 4 => format!(" {}{end}", self.flow(depth)),
            5 | 6 if after_dash => {
                return format!(" {}", self.members(indent + 2, depth, form == 5).trim_start());
            }
            5 => format!("{end}{}", self.members(indent, depth, true)),
            _ => format!("{end}{}", self.members(deeper, depth, form == 7)),
        };
        if self.rng.u8(..5) > 0 || text.starts_with(" *") {
            return text;
        }
        self.mappings.extend((form > 7).then_some(self.anchors));
        self.anchors += 1;
        format!(" &a{}{text}", self.anchors - 1)
    }
}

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

fn scribbled(seed: u64) -> (Rng, String) {
    let mut scribbler = Scribbler { rng: Rng::with_seed(seed), anchors: 0, mappings: Vec::new() };
    let mut text = scribbler.members(0, 0, false);
    match seed % 8 {
        0 => text = text.replace('\n', "\r\n"),
        1 => text = serde_json::to_string_pretty(&read(&text)).unwrap(),
        2 => text = text.trim_end().to_owned(),
        _ => {}
    }
    (scribbler.rng, text)
}

fn rounds(usual: u64) -> u64 {
    usual * std::env::var("FUZZ_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

#[test]
fn any_text_is_refused_as_a_quantity_or_taint_or_survives_printing() {
    use crate::model::{quantity::Quantity, types::Taint};
    let (mut rng, mut read) = (Rng::with_seed(1), 0);
    let parts = [
        "0",
        "7",
        "99999999999999999",
        "000000000001",
        ".",
        "e",
        "E",
        "-",
        "+",
        "i",
        "Ki",
        "m",
        "n",
        "é",
        "=",
        ":",
        "/",
        ":NoSchedule",
    ];
    for _ in 0..rounds(100_000) {
        let text: String = (0..rng.usize(..6)).map(|_| rng.choice(parts).unwrap()).collect();
        if let Ok(quantity) = text.parse::<Quantity>() {
            assert_eq!(quantity.to_string().parse(), Ok(quantity), "{text}");
            assert!(quantity.plus_percent(u32::MAX).ceil() * u64::MAX + quantity >= quantity);
            if let Some(float) = text.parse::<f64>().ok().filter(|float| *float < 1e9) {
                assert!((quantity.millis() as f64 - float * 1000.0).abs() <= 1.0, "{text}");
            }
            read += 1;
        }
        if let Ok(taint) = text.parse::<Taint>() {
            assert_eq!(
                (taint.toleration().check(), taint.to_string().parse()),
                (Ok(()), Ok(taint))
            );
        }
    }
    assert!(read > 5000, "{read}");
}

#[test]
fn edited_text_reads_as_the_edited_value() {
    for seed in 0..rounds(5000) {
        let (mut rng, text) = scribbled(seed);
        let mut new = with_document(&text, |document| document.value().clone())
            .unwrap_or_else(|error| panic!("{error}\n{text}"));
        (0..rng.usize(1..5)).for_each(|_| change(&mut rng, &mut new));
        let edited = with_document(&text, |document| document.rewrite(&new)).unwrap();
        let edited =
            edited.unwrap_or_else(|problem| panic!("seed {seed}: {problem}\n{text}\nto {new}"));
        assert_eq!(read(&edited), new, "seed {seed}");
    }
}

#[test]
fn damaged_text_is_refused_or_edited_rightly() {
    let mut edited = 0;
    for seed in 0..rounds(10_000) {
        let (mut rng, mut text) = scribbled(seed);
        for _ in 0..rng.usize(1..4) {
            let at = text.floor_char_boundary(rng.usize(..=text.len()));
            let junk = [
                "", " ", "\n", "\r", "\t", "? ", ": ", "- ", "&b ", "*a0", "!t ", "[", "}", ",",
                "#", "|2", "\"", "é", "<<: ", "\u{feff}",
            ];
            text.replace_range(
                at..text.floor_char_boundary(at + rng.usize(..3)),
                rng.choice(junk).unwrap(),
            );
        }
        let Ok(mut new) = with_document(&text, |document| document.value().clone()) else {
            continue;
        };
        change(&mut rng, &mut new);
        let attempt = std::panic::catch_unwind(|| {
            with_document(&text, |document| document.rewrite(&new)).unwrap()
        });
        if let Ok(result) = attempt.unwrap_or_else(|_| panic!("seed {seed}: {text:?}")) {
            let result = with_document(&result, |document| document.value().clone());
            assert!(
                result.as_ref().is_ok_and(|own| *own == new) || text.trim().is_empty(),
                "seed {seed}: {text:?} gave {result:?}"
            );
            edited += 1;
        }
    }
    assert!(edited > 2000, "{edited}");
}
