//! Random YAML documents in every style that the editor must cope with.

use fastrand::Rng;

pub fn document(seed: u64) -> String {
    DocumentGenerator { rng: Rng::with_seed(seed), anchors: 0, mappings: Vec::new() }
        .members(0, 0, false)
}

struct DocumentGenerator {
    rng: Rng,
    /// How many anchors are complete, and which of them are mappings.
    anchors: usize,
    mappings: Vec<usize>,
}

impl DocumentGenerator {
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
