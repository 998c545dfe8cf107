//! Parses an expression, and finds the parts of its tree.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, SourceInfo, operators};

use super::library::LIBRARY;
use crate::support::error::Problem;
use crate::support::text::clip;

const MAX_DEPTH: usize = 48;
/// The parser recurses once for each operator, with large frames.
const PARSER_STACK_BYTES: usize = 64 << 20;
/// Names that are no variables.
pub const TYPES: [&str; 11] = [
    "int",
    "uint",
    "double",
    "bool",
    "string",
    "bytes",
    "list",
    "map",
    "null_type",
    "optional_type",
    "type",
];

pub fn position(source: &str, line: usize, column: usize) -> String {
    match source.trim_end().contains('\n') {
        true => format!("line {line}, column {column} of the expression"),
        false => format!("column {column} of the expression"),
    }
}

pub fn literal_text(expr: &IdedExpr) -> Option<&str> {
    let Expr::Literal(LiteralValue::String(text)) = &expr.expr else { return None };
    Some(text.inner())
}

/// The key in `a['key']`, `a[?'key']` or `a.?key`, with the id of its node.
pub fn literal_key(call: &CallExpr) -> Option<(&str, u64)> {
    let selects = [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT];
    let key = call.args.get(1).filter(|_| selects.contains(&call.func_name.as_str()))?;
    Some((literal_text(key)?, key.id))
}

/// For a method of a bare name, such as `sets.contains(a, b)`: that name, and the two with their dot.
pub fn qualified(call: &CallExpr) -> Option<(&str, String)> {
    let Expr::Ident(prefix) = &call.target.as_ref()?.expr else { return None };
    Some((prefix, format!("{prefix}.{}", call.func_name)))
}

/// The parser reads `optional.of(x)` as a method of a variable named `optional`.
fn join_names(expr: &mut IdedExpr) {
    if let Expr::Call(call) = &mut expr.expr
        && let Some((_, name)) = qualified(call).filter(|(_, name)| LIBRARY.has(name, false))
    {
        (call.func_name, call.target) = (name, None);
    }
    children(expr).into_iter().for_each(join_names);
}

pub fn children(expr: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut expr.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => {
            let entries = map.entries.iter_mut().filter_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => Some([&mut entry.key, &mut entry.value]),
                EntryExpr::StructField(_) => None,
            });
            entries.flatten().collect()
        }
        Expr::Comprehension(all) => vec![
            &mut all.iter_range,
            &mut all.accu_init,
            &mut all.loop_cond,
            &mut all.loop_step,
            &mut all.result,
        ],
        _ => Vec::new(),
    }
}

fn is_within(expr: &mut IdedExpr, depth: usize) -> bool {
    depth > 0 && children(expr).into_iter().all(|child| is_within(child, depth - 1))
}

/// For a message of the parser's.
fn syntax_hint(message: &str, source: &str) -> &'static str {
    // Text between quotes is at the odd places.
    let code: String = source.split(['\'', '"']).step_by(2).collect();
    let count = |marks: &[char]| code.matches(marks).count();
    let has_word = |words: &[&str]| code.split_whitespace().any(|word| words.contains(&word));
    if message.contains("has()") {
        "`has` takes a field, as in has(pod.spec.nodeName); for a key in brackets, write 'key' in map"
    } else if message.contains("simple name") || message.contains("different names") {
        "the first arguments name the variables, as in list.all(item, ...) or map.all(key, value, ...)"
    } else if ['\'', '"'].iter().any(|quote| source.matches(*quote).count() % 2 == 1) {
        "a quote is not closed"
    } else if count(&['(', '[', '{']) != count(&[')', ']', '}']) {
        "a bracket has no partner"
    } else if has_word(&["and", "or", "not"]) {
        "CEL writes and, or and not as &&, || and !"
    } else if has_word(&["="]) {
        "CEL compares with ==, and names a value with cel.bind(name, value, result)"
    } else if message.contains("at the end") {
        "the expression ends too soon"
    } else {
        "this is CEL, where text needs quotes of its own, as in \"'text'\""
    }
}

fn parse_here(source: &str) -> Result<(IdedExpr, SourceInfo), Problem> {
    let too_deep = || {
        Problem::input(format!("the expression is nested more than {MAX_DEPTH} levels deep"))
            .hint("split it up, or use `in` with a list")
    };
    let (mut expr, positions) =
        LIBRARY.env.parser().parse_with_source_info(source).map_err(|errors| {
            let Some(error) = errors.errors.first() else {
                return Problem::input("the expression cannot be parsed");
            };
            if error.msg.contains("Recursion limit") {
                return too_deep();
            }
            let message = error
                .msg
                .split(" expecting {")
                .next()
                .unwrap_or("")
                .replace("'<EOF>'", "at the end");
            let (line, column) = (error.pos.0.unsigned_abs(), error.pos.1.unsigned_abs());
            let problem = Problem::input(clip(&message, 200)).at(position(source, line, column));
            let text = source.split('\n').nth(line.saturating_sub(1)).unwrap_or("");
            problem.hint(match text.chars().nth(column.saturating_sub(1)) {
            // Text that was pasted from a page brings these, and they look like the plain ones.
            Some(odd) if !odd.is_ascii() && !odd.is_alphanumeric() => format!(
                "the character there is U+{:04X}; CEL takes only plain spaces and straight quotes",
                u32::from(odd)
            ),
            _ => syntax_hint(&message, source).to_owned(),
        })
        })?;
    if !is_within(&mut expr, MAX_DEPTH) {
        return Err(too_deep());
    }
    join_names(&mut expr);
    Ok((expr, positions))
}

pub fn parse(source: &str) -> Result<(IdedExpr, SourceInfo), Problem> {
    let parsed = std::thread::scope(|scope| {
        let parser = std::thread::Builder::new()
            .stack_size(PARSER_STACK_BYTES)
            .spawn_scoped(scope, || parse_here(source));
        parser.ok()?.join().ok()
    });
    parsed.unwrap_or_else(|| Err(Problem::input("the expression cannot be parsed")))
}
