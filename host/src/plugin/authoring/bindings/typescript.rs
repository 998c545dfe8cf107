//! Writes `sdk/api.ts`.

use super::contract::{HandleApi, WitField, WitMethod, WitShape, WitType};
use super::{camel_case, joined, pascal_case};

/// The type of a result or of a field.
fn result_type(shape: &WitShape) -> String {
    match shape {
        WitShape::Text => "string".into(),
        WitShape::Amount => "checks.Amount".into(),
        WitShape::Flag => "boolean".into(),
        WitShape::Integer(_) => "number".into(),
        WitShape::Pairs => "checks.Pairs".into(),
        WitShape::List(item) => format!("{}[]", result_type(item)),
        WitShape::Optional(item) => format!("{} | undefined", result_type(item)),
        WitShape::Record(name) | WitShape::Choice(name) => pascal_case(name),
    }
}

/// Removing a field takes `null`, so that a lookup which found nothing does not remove one.
fn param_type(shape: &WitShape) -> String {
    match shape {
        WitShape::Optional(item) => format!("{} | null", param_type(item)),
        WitShape::Record(_) | WitShape::List(_) => format!("checks.Input<{}>", result_type(shape)),
        _ => result_type(shape),
    }
}

/// From what componentize-qjs gives to what the SDK does.
fn lift(shape: &WitShape, value: &str) -> String {
    match shape {
        WitShape::Text | WitShape::Amount | WitShape::Flag | WitShape::Choice(_) => {
            value.to_owned()
        }
        WitShape::Integer(_) => format!("Number({value})"),
        WitShape::Pairs => format!("checks.pairs({value})"),
        WitShape::List(item) => format!("{value}.map((item: Raw) => {})", lift(item, "item")),
        WitShape::Optional(item) => format!("{value} === null ? undefined : {}", lift(item, value)),
        WitShape::Record(name) => format!("lift{}({value})", pascal_case(name)),
    }
}

/// The other way. `name` is for the error.
fn lower(shape: &WitShape, value: &str, name: &str) -> String {
    match shape {
        WitShape::Text => format!("checks.text({value}, \"{name}\")"),
        WitShape::Amount => format!("checks.amount({value}, \"{name}\")"),
        WitShape::Flag => format!("checks.flag({value}, \"{name}\")"),
        WitShape::Integer(64) => format!("BigInt(checks.integer({value}, 64, \"{name}\"))"),
        WitShape::Integer(bits) => format!("checks.integer({value}, {bits}, \"{name}\")"),
        WitShape::Pairs => format!("checks.entries({value}, \"{name}\")"),
        WitShape::List(item) => {
            format!(
                "checks.items({value}, \"{name}\").map((item) => {})",
                lower(item, "item", name)
            )
        }
        WitShape::Optional(item) => {
            format!("{value} === null ? null : {}", lower(item, value, name))
        }
        WitShape::Record(record) => format!("lower{}({value}, \"{name}\")", pascal_case(record)),
        WitShape::Choice(choice) => {
            format!("checks.choice({value}, {}Cases, \"{name}\")", camel_case(choice))
        }
    }
}

/// What a field that is left out stands for.
fn default(shape: &WitShape) -> &'static str {
    match shape {
        WitShape::Text | WitShape::Amount => " = \"\"",
        WitShape::Flag => " = false",
        WitShape::Pairs | WitShape::Record(_) => " = {}",
        WitShape::List(_) => " = []",
        WitShape::Optional(_) => " = null",
        WitShape::Integer(_) | WitShape::Choice(_) => "",
    }
}

fn comment(docs: &str, indent: &str) -> String {
    let docs = docs.replace("`none`", "`null`").replace("`if-set`", "`ifSet`");
    let lines = docs.lines().map(|line| format!("{indent} * {line}").trim_end().to_owned() + "\n");
    match docs.is_empty() {
        true => String::new(),
        false => format!("{indent}/**\n{}{indent} */\n", lines.collect::<String>()),
    }
}

fn choice(choice: &WitType<String>) -> String {
    let cases = |joint| joined(&choice.members, joint, |case| format!("\"{case}\""));
    format!(
        "{}export type {} = {};\nconst {}Cases = [{}];\n",
        comment(&choice.docs, ""),
        pascal_case(&choice.name),
        cases(" | "),
        camel_case(&choice.name),
        cases(", "),
    )
}

fn record(record: &WitType<WitField>) -> String {
    let each = |joint, write: &dyn Fn(&WitField, String) -> String| {
        joined(&record.members, joint, |field| write(field, camel_case(&field.name)))
    };
    let fields = each("", &|field, name| {
        format!("{}  {name}: {};\n", comment(&field.docs, "  "), result_type(&field.shape))
    });
    let lifted = each("", &|field, name| {
        format!("    {name}: {},\n", lift(&field.shape, &format!("raw.{name}")))
    });
    let lowered =
        each("", &|field, name| format!("    {name}: {},\n", lower(&field.shape, &name, &name)));
    let given = each(", ", &|field, name| name + default(&field.shape));
    let keys = each(", ", &|_, name| format!("\"{name}\""));
    let (name, docs) = (pascal_case(&record.name), comment(&record.docs, ""));
    // Exported, since some go unused. The bundler drops those, and index.ts hands on only types.
    format!(
        "{docs}export interface {name} {{\n{fields}}}\n\n\
         export function lift{name}(raw: Raw): {name} {{\n  return {{\n{lifted}  }};\n}}\n\n\
         export function lower{name}(input: checks.Input<{name}>, what: string): Raw {{\n  \
         const {{ {given} }} = checks.record(input, what, [{keys}]);\n  return {{\n{lowered}  }};\n}}\n"
    )
}

fn method(method: &WitMethod) -> String {
    let (usual, needed): (Vec<_>, Vec<_>) =
        method.params.iter().partition(|param| param.usual_value().is_some());
    let declare = |param: &WitField, mark| {
        format!("{}{mark}: {}", camel_case(&param.name), param_type(&param.shape))
    };
    let mut params: Vec<_> = needed.iter().map(|param| declare(param, "")).collect();
    let mut body = if method.may_be_refused() { "markCaller();\n    " } else { "" }.to_owned();
    if !usual.is_empty() {
        params.push(format!("options: {{ {} }} = {{}}", joined(&usual, "; ", |p| declare(p, "?"))));
        let defaults = joined(&usual, ", ", |param| {
            format!("{} = \"{}\"", camel_case(&param.name), param.usual_value().unwrap_or_default())
        });
        let keys = joined(&usual, ", ", |param| format!("\"{}\"", camel_case(&param.name)));
        body += &format!(
            "const {{ {defaults} }} = checks.record(options, \"options\", [{keys}]);\n    "
        );
    }
    let arguments = joined(&method.params, ", ", |param| {
        let name = camel_case(&param.name);
        lower(&param.shape, &name, &name)
    });
    let name = camel_case(&method.name);
    let call = format!("this.#raw.{name}({arguments})");
    body += &match &method.result {
        Some(shape) => format!("const result = {call};\n    return {};", lift(shape, "result")),
        None => format!("{call};"),
    };
    let result = method.result.as_ref().map_or("void".to_owned(), result_type);
    let (params, docs) = (params.join(", "), comment(&method.docs, "  "));
    format!("{docs}  {name}({params}): {result} {{\n    {body}\n  }}\n")
}

pub fn write(api: &HandleApi) -> String {
    let class = pascal_case(&api.name);
    format!(
        "// podloom made this file from the WIT.\n\n\
         import * as checks from \"./checks.ts\";\nimport {{ markCaller }} from \"./places.ts\";\n\n\
         // biome-ignore lint/suspicious/noExplicitAny: the runtime's own values, which this file gives types\n\
         type Raw = any;\n\n{}\n{}\n{}export class {class} {{\n  readonly #raw: Raw;\n\n  \
         constructor(raw: unknown) {{\n    this.#raw = raw;\n  }}\n\n{}}}\n\n\
         export {{ {class} as Handle }};\n",
        joined(&api.choices, "\n", choice),
        joined(&api.records, "\n", record),
        comment(&api.docs, ""),
        joined(&api.methods, "\n", method),
    )
}
