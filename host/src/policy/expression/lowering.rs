//! Spells out what the `cel` crate does not evaluate as Kubernetes does, in terms that it does.

use cel::IdedExpr;
use cel::common::ast::{
    CallExpr, ComprehensionExpr, Expr, ListExpr, LiteralValue, SelectExpr, operators,
};

use super::constants;
use super::library::ENTRIES;
use super::syntax::children;

/// The variable that holds an optional value while it is tested.
const TESTED: &str = "@tested";

pub fn call_of(id: u64, function: &str, args: impl IntoIterator<Item = IdedExpr>) -> IdedExpr {
    let args = args.into_iter().collect();
    IdedExpr {
        id,
        expr: Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args }),
    }
}

fn cannot_fail(expr: &mut IdedExpr) -> bool {
    match &expr.expr {
        Expr::Literal(_) => true,
        Expr::Call(call) => constants::value_of(call).is_some_and(|value| value.is_ok()),
        Expr::List(_) | Expr::Map(_) => children(expr).is_empty(),
        _ => false,
    }
}

/// The crate evaluates the argument of `or` and `orValue` even where it is not needed, and fails if that does.
pub fn defer_default(expr: &mut IdedExpr) {
    let node = |inner: Expr| IdedExpr { id: expr.id, expr: inner };
    let Expr::Call(CallExpr { func_name, target: Some(optional), args }) = &mut expr.expr else {
        return;
    };
    let ("or" | "orValue", [default]) = (func_name.as_str(), &mut args[..]) else { return };
    if cannot_fail(default) {
        return;
    }
    let tested = || node(Expr::Ident(TESTED.to_owned()));
    let method = |name: &str| {
        let target = Some(tested().into());
        node(Expr::Call(CallExpr { func_name: name.to_owned(), target, args: Vec::new() }))
    };
    let present = if func_name == "or" { tested() } else { method("value") };
    let branches = [method("hasValue"), present, std::mem::take(default)];
    let never = || node(Expr::Literal(LiteralValue::Boolean(false.into())));
    expr.expr = Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: node(Expr::List(ListExpr::default())),
        iter_var: "#unused".to_owned(),
        iter_var2: None,
        accu_var: TESTED.to_owned(),
        accu_init: std::mem::take(optional),
        loop_cond: never(),
        loop_step: never(),
        result: call_of(expr.id, operators::CONDITIONAL, branches),
    }));
}

/// Puts `value` wherever `name` stands for the variable that it does here.
fn substitute(expr: &mut IdedExpr, name: &str, value: &Expr) {
    let reached = match &expr.expr {
        Expr::Ident(other) if other == name => return expr.expr = value.clone(),
        // Only a loop's first two parts are outside the reach of its own variables.
        Expr::Comprehension(all)
            if all.iter_var == name
                || all.accu_var == name
                || all.iter_var2.as_deref() == Some(name) =>
        {
            2
        }
        _ => usize::MAX,
    };
    children(expr).into_iter().take(reached).for_each(|child| substitute(child, name, value));
}

/// The crate's loops have one variable. So one with two goes through entries, and reads their fields.
pub fn pair_variables(id: u64, all: &mut ComprehensionExpr) {
    let Some(value) = all.iter_var2.take() else { return };
    let entry = format!("%{id}");
    let key = std::mem::replace(&mut all.iter_var, entry.clone());
    for (name, field) in [(key, "key"), (value, "value")] {
        let operand = IdedExpr { id, expr: Expr::Ident(entry.clone()) }.into();
        let select = SelectExpr { operand, field: field.to_owned(), test: false };
        substitute(&mut all.loop_step, &name, &Expr::Select(select));
    }
    all.iter_range = call_of(id, ENTRIES, [std::mem::take(&mut all.iter_range)]);
}
