//! Why an evaluation failed, in the words of someone who wrote the expression, and what would mend it.

use cel::{ExecutionError, Value};

use super::library::LIBRARY;
use crate::support::text::clip;

#[derive(Clone, Debug, PartialEq)]
pub struct ExpressionFault {
    pub cause: String,
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    MissingKey,
    MissingItem,
    /// A value that the expression goes on to use is null.
    Null,
    /// A lookup, or a part of the workload, cannot be read.
    Unreadable,
    WrongType,
    /// A function or an operator refuses a value of the right type.
    WrongValue,
    TooCostly,
    NoCondition,
    /// The expression has a value, which is no setting of the plugin's.
    RefusedSetting,
}

impl FaultKind {
    pub fn because(self, cause: impl Into<String>) -> ExpressionFault {
        ExpressionFault { cause: cause.into(), kind: self }
    }

    pub fn hint(self) -> &'static str {
        match self {
            Self::MissingKey => {
                "test for the key with `has` or `in`, or give it a default with `.?` and `orValue`"
            }
            Self::MissingItem => {
                "test the list's size first, or give the item a default, as in list[?0].orValue(...)"
            }
            Self::Null => "test the value with `!= null` before you use it",
            Self::Unreadable => {
                "the expression may be right; make what it reads available, or set `onError: Skip` on the mutator"
            }
            Self::WrongType => {
                "convert one of the values first, with int(), double(), string() or quantity()"
            }
            Self::WrongValue => {
                "test the value before you use it, or set `onError: Skip` on the mutator"
            }
            Self::TooCostly => {
                "read less by narrowing a lookup, put fewer loops inside each other, or work out a repeated part once with cel.bind"
            }
            Self::NoCondition => "compare the value with something, as in `... == 'yes'`",
            Self::RefusedSetting => {
                "make the expression give what the setting takes, which `podloom plugin inspect` shows"
            }
        }
    }
}

/// A value's type, and the value too if it is short. The `cel` crate shows those of podloom's own types as null.
fn describe(value: &Value) -> String {
    match value {
        Value::Int(number) => format!("the int {number}"),
        Value::UInt(number) => format!("the uint {number}"),
        Value::Float(number) => format!("the double {number:?}"),
        Value::String(text) => format!("the string '{}'", clip(text, 60)),
        Value::Bool(truth) => format!("the bool {truth}"),
        Value::List(_) => "a list".to_owned(),
        Value::Map(_) => "a map".to_owned(),
        Value::Bytes(_) => "bytes".to_owned(),
        Value::Null => "null".to_owned(),
        _ => "an optional value".to_owned(),
    }
}

fn symbol(operator: &str) -> &str {
    match operator {
        "add" => "+",
        "sub" => "-",
        "mul" => "*",
        "div" => "/",
        "rem" => "%",
        "_[_]" => "[]",
        other => other.trim_matches(['_', '@']),
    }
}

fn of_types<'a>(mut names: impl Iterator<Item = &'a str>) -> FaultKind {
    match names.find(|name| matches!(*name, "null_type" | "optional_type")) {
        Some("null_type") => FaultKind::Null,
        Some(_) => FaultKind::MissingKey,
        None => FaultKind::WrongType,
    }
}

impl From<ExecutionError> for ExpressionFault {
    fn from(error: ExecutionError) -> Self {
        use ExecutionError as E;
        use FaultKind::*;
        match error {
            E::NoSuchKey(key) => {
                MissingKey.because(format!("there is no key `{}`", clip(&key, 200)))
            }
            E::IndexOutOfBounds(index) => {
                MissingItem.because(format!("the list has no item at {}", describe(&index)))
            }
            E::NoSuchOverload(call) => {
                let (name, types) = (symbol(call.function()), call.argument_types());
                let is_method = call.is_member_function() || call.function().starts_with("@@");
                let usage = match LIBRARY.usages(name, is_method) {
                    usages if usages.is_empty() => usages,
                    usages => format!("; write {usages}"),
                };
                let cause = format!("`{name}` does not take ({}){usage}", types.join(", "));
                of_types(types.iter().map(String::as_str)).because(cause)
            }
            E::UnexpectedType { got, want } => of_types([got.as_str()].into_iter())
                .because(format!("expected {want}, found {got}")),
            E::UnsupportedBinaryOperator(operator, Value::Null, _)
            | E::UnsupportedBinaryOperator(operator, _, Value::Null) => WrongType.because(format!(
                "`{}` takes no quantity and no null; a quantity has add(), sub(), asInteger() and \
                 asApproximateFloat()",
                symbol(operator)
            )),
            E::UnsupportedBinaryOperator(operator, left, right) => WrongType.because(format!(
                "`{}` does not take {} and {}",
                symbol(operator),
                describe(&left),
                describe(&right)
            )),
            E::DivisionByZero(_) | E::RemainderByZero(_) => WrongValue.because("division by zero"),
            E::Overflow(operator, ..) => {
                WrongValue.because(format!("`{}` overflows 64 bits", symbol(operator)))
            }
            E::DuplicateKey(key) => {
                WrongValue.because(format!("a map has {} as a key twice", describe(&key)))
            }
            E::FunctionError { function, .. } if function == "value" => {
                MissingKey.because("`value` is called on an optional that has none")
            }
            E::FunctionError { function, message } => {
                WrongValue.because(format!("`{}`: {}", symbol(&function), clip(&message, 300)))
            }
            other => WrongType.because(clip(&other.to_string(), 300)),
        }
    }
}
