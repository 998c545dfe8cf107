//! Writes `podloom/api.py`.

use super::contract::{HandleApi, WitField, WitMethod, WitShape, WitType};
use super::{joined, pascal_case, snake_case};

fn annotation(shape: &WitShape) -> String {
    match shape {
        WitShape::Text => "str".into(),
        WitShape::Amount => "checks.Amount".into(),
        WitShape::Flag => "bool".into(),
        WitShape::Integer(_) => "int".into(),
        WitShape::Pairs => "dict[str, str]".into(),
        WitShape::List(item) => format!("list[{}]", annotation(item)),
        WitShape::Optional(item) => format!("{} | None", annotation(item)),
        WitShape::Record(name) | WitShape::Choice(name) => pascal_case(name),
    }
}

fn default(shape: &WitShape) -> &'static str {
    match shape {
        WitShape::Text | WitShape::Amount => " = \"\"",
        WitShape::Flag => " = False",
        WitShape::Pairs => " = dataclasses.field(default_factory=dict)",
        WitShape::List(_) => " = dataclasses.field(default_factory=list)",
        WitShape::Optional(_) => " = None",
        WitShape::Integer(_) | WitShape::Record(_) | WitShape::Choice(_) => "",
    }
}

/// From what componentize-py gives to what the SDK does.
fn lift(shape: &WitShape, value: &str) -> String {
    match shape {
        WitShape::Text | WitShape::Flag | WitShape::Integer(_) | WitShape::Pairs => {
            format!("{}({value})", annotation(shape))
        }
        WitShape::Amount => format!("str({value})"),
        WitShape::List(item) => format!("[{} for item in {value}]", lift(item, "item")),
        WitShape::Optional(item) => format!("None if {value} is None else {}", lift(item, value)),
        WitShape::Record(name) => format!("_lift_{}({value})", snake_case(name)),
        WitShape::Choice(_) => format!("{value}.name.lower().replace(\"_\", \"-\")"),
    }
}

/// The other way. `name` is for the error.
fn lower(shape: &WitShape, value: &str, name: &str) -> String {
    match shape {
        WitShape::Text | WitShape::Flag => {
            format!("checks.instance({value}, {}, \"{name}\")", annotation(shape))
        }
        WitShape::Amount => format!("checks.amount({value}, \"{name}\")"),
        WitShape::Integer(bits) => format!("checks.integer({value}, {bits}, \"{name}\")"),
        WitShape::Pairs => format!("checks.pairs({value}, \"{name}\")"),
        WitShape::List(item) => {
            format!("[{} for item in checks.items({value}, \"{name}\")]", lower(item, "item", name))
        }
        WitShape::Optional(item) => {
            format!("None if {value} is None else {}", lower(item, value, name))
        }
        WitShape::Record(record) => format!(
            "_lower_{}(checks.instance({value}, {}, \"{name}\"))",
            snake_case(record),
            annotation(shape)
        ),
        WitShape::Choice(choice) => {
            format!("checks.choice({value}, _{}, \"{name}\")", pascal_case(choice))
        }
    }
}

fn docstring(docs: &str, indent: &str) -> String {
    let lines: Vec<_> =
        docs.lines().map(|line| format!("{indent}{line}").trim_end().to_owned()).collect();
    let text = lines.join("\n").replace("`none`", "`None`").replace("`if-set`", "`if_set`");
    match text.trim_start() {
        "" => String::new(),
        text => format!("{indent}\"\"\"{text}\"\"\"\n"),
    }
}

/// componentize-py's own class for a type.
fn raw_class<Member>(of: &WitType<Member>) -> String {
    let name = pascal_case(&of.name);
    format!("_{name}: Any = import_module(\"wit_world.imports.{}\").{name}\n", of.interface)
}

fn choice(choice: &WitType<String>) -> String {
    let cases = joined(&choice.members, ", ", |case| format!("\"{case}\""));
    let (name, docs) = (pascal_case(&choice.name), docstring(&choice.docs, ""));
    format!("{}{name} = Literal[{cases}]\n{docs}", raw_class(choice))
}

fn record(record: &WitType<WitField>) -> String {
    let (class, name) = (pascal_case(&record.name), snake_case(&record.name));
    let fields = joined(&record.members, "", |WitField { name, docs, shape }| {
        let docs = docstring(docs, "    ");
        format!("    {}: {}{}\n{docs}", snake_case(name), annotation(shape), default(shape))
    });
    let arguments = |convert: &dyn Fn(&WitShape, &str, &str) -> String| {
        joined(&record.members, "", |field| {
            let name = snake_case(&field.name);
            format!("        {name}={},\n", convert(&field.shape, &format!("value.{name}"), &name))
        })
    };
    let (lifted, lowered) = (arguments(&|shape, value, _| lift(shape, value)), arguments(&lower));
    format!(
        "@dataclasses.dataclass(kw_only=True)\nclass {class}:\n{}{fields}\n\n{}\n\n\
         def _lift_{name}(value: Any) -> {class}:\n    return {class}(\n{lifted}    )\n\n\n\
         def _lower_{name}(value: {class}) -> Any:\n    return _{class}(\n{lowered}    )\n",
        docstring(&record.docs, "    "),
        raw_class(record),
    )
}

fn method(method: &WitMethod) -> String {
    let mut params = vec!["self".to_owned()];
    for param in &method.params {
        let declared = format!("{}: {}", snake_case(&param.name), annotation(&param.shape));
        let Some(usual) = param.usual_value() else {
            params.push(declared);
            continue;
        };
        if !params.iter().any(|earlier| earlier == "*") {
            params.push("*".to_owned());
        }
        params.push(format!("{declared} = \"{usual}\""));
    }
    let arguments = joined(&method.params, ", ", |param| {
        let name = snake_case(&param.name);
        lower(&param.shape, &name, &name)
    });
    let name = snake_case(&method.name);
    let call = format!("self._raw.{name}({arguments})");
    let (result, body) = match &method.result {
        Some(shape) => (
            annotation(shape),
            format!("result = {call}\n        return {}", lift(shape, "result")),
        ),
        None => ("None".to_owned(), call),
    };
    let mark = if method.may_be_refused() { "        places.mark_caller()\n" } else { "" };
    let (params, docs) = (params.join(", "), docstring(&method.docs, "        "));
    format!("    def {name}({params}) -> {result}:\n{docs}{mark}        {body}\n")
}

pub fn write(api: &HandleApi) -> String {
    let class = pascal_case(&api.name);
    let names = api.choices.iter().map(|of| &of.name).chain(api.records.iter().map(|of| &of.name));
    let public: String = names.map(|name| format!("\"{}\", ", pascal_case(name))).collect();
    format!(
        "# podloom made this file from the WIT.\n# ruff: noqa: E501\n# fmt: off\n\n\
         import dataclasses\nfrom importlib import import_module\n\
         from typing import Any, Literal\n\nfrom . import checks, places\n\n\
         __all__ = [{public}\"{class}\"]\n\n{}\n\n{}\n\n\
         class {class}:\n{}\n    def __init__(self, raw: Any) -> None:\n        self._raw = raw\n\n{}\n\n\
         Handle = {class}\n",
        joined(&api.choices, "\n", choice),
        joined(&api.records, "\n\n", record),
        docstring(&api.docs, "    "),
        joined(&api.methods, "\n", method),
    )
}
