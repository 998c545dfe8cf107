//! Text that kubectl's YAML 1.1 parser reads otherwise than our YAML 1.2 one. It is refused, since it
//! could show kubectl a field that no policy has seen.

use super::layout::{Node, ParseError, Shape, next_line};

/// kubectl ends a line at each of these.
const LINE_BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];
const BOM: char = '\u{feff}';

pub fn check(text: &str, root: &Node) -> Result<(), ParseError> {
    check_characters(text, root)?;
    check_question_marks(text, root)
}

/// Inside brackets, kubectl takes `?a` for the key `a`.
fn check_question_marks(text: &str, root: &Node) -> Result<(), ParseError> {
    if !text.contains('?') {
        return Ok(());
    }
    let is_marked = |node: &&Node| {
        matches!(node.shape, Shape::Scalar) && text[node.start..node.end].starts_with('?')
    };
    let mut marked = None;
    root.walk(&mut |node| {
        marked = marked.or_else(|| match &node.shape {
            Shape::Map { flow: true, entries } => {
                entries.iter().map(|entry| &entry.key).find(is_marked)
            }
            Shape::List { flow: true, items } => items.iter().find(is_marked),
            _ => None,
        });
    });
    let cause = "kubectl reads this `?` as the mark of a key, and other tools as text";
    marked.map_or(Ok(()), |node| Err(ParseError::new(node.start, cause, "put the text in quotes")))
}

fn check_characters(text: &str, root: &Node) -> Result<(), ParseError> {
    if text.is_ascii() {
        return Ok(());
    }
    let is_suspect = |(at, c): &(usize, char)| {
        LINE_BREAKS.contains(c) || (*c == BOM && text[..*at].ends_with(['\n', '\r']))
    };
    let mut suspects = text.char_indices().filter(is_suspect).peekable();
    if suspects.peek().is_none() {
        return Ok(());
    }
    let mut scalars = Vec::new();
    root.walk(&mut |node| {
        if matches!(node.shape, Shape::Scalar | Shape::BlockScalar) {
            scalars.push(node);
        }
    });
    let stays_text = |at: usize, c: char| {
        let context = scalars[..scalars.partition_point(|node| node.start <= at)].last();
        context.filter(|node| at < node.end).is_some_and(|node| match node.shape {
            Shape::BlockScalar => stays_in_block(text, node, at + c.len_utf8()),
            _ => text[node.start..].starts_with(['"', '\'']),
        })
    };
    let Some((at, c)) = suspects.find(|(at, c)| !stays_text(*at, *c)) else { return Ok(()) };
    let reading = if c == BOM { "a part of the key" } else { "a line break" };
    let cause = format!(
        "an invisible U+{:04X}, which kubectl reads as {reading} and other tools do not",
        c as u32
    );
    Err(ParseError::new(at, cause, "delete it, or write it as a \\u escape in double quotes"))
}

/// Whether the line that kubectl starts at `offset` is still a part of the block scalar.
fn stays_in_block(text: &str, block: &Node, offset: usize) -> bool {
    let rest = &text[offset..];
    let body = &text[next_line(text, block.lead)..];
    let margin = body.len() - body.trim_start_matches(' ').len();
    rest.len() < body.len()
        && (rest.starts_with(['\n', '\r']) || (margin > 0 && rest.starts_with(&body[..margin])))
}

/// Checks the name of the first anchor from `offset` on. kubectl ends one at most punctuation.
pub fn check_anchor(text: &str, mut offset: usize) -> Result<(), ParseError> {
    while let Some(found) = text[offset..].find(['&', '#']) {
        offset += found;
        if let Some(rest) = text[offset..].strip_prefix('&') {
            let name = rest.split([' ', '\t', '\r', '\n', ',', ']', '}']).next().unwrap_or("");
            if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
                break;
            }
            let cause = format!("kubectl does not read `{name}` as the name of an anchor");
            return Err(ParseError::new(offset, cause, "use letters, digits, `-` and `_`"));
        }
        offset = next_line(text, offset);
    }
    Ok(())
}
