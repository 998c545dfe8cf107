//! `cel.bind`, and the loops with two variables. The parser expands each into a loop of the one kind that CEL has.

use std::collections::HashMap;

use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedEntryExpr, ListExpr, LiteralValue,
    MapEntryExpr, MapExpr, operators,
};
use cel::common::types::CelMap;
use cel::common::value::CowVal;
use cel::parser::{Macro, MacroExprHelper, ParseError};
use cel::{ExecutionError, IdedExpr};

use super::arguments::{Arguments, CallResult, give, wrong_type};
use super::registry::LibraryDraft;

/// Every macro, with how it is written.
pub const MACROS: [(&str, &str); 14] = [
    ("has", "has(pod.spec.nodeName)"),
    ("all", "list.all(item, test) or map.all(key, value, test)"),
    ("exists", "list.exists(item, test) or map.exists(key, value, test)"),
    ("exists_one", "list.exists_one(item, test) or map.exists_one(key, value, test)"),
    ("existsOne", "list.existsOne(item, test) or map.existsOne(key, value, test)"),
    ("filter", "list.filter(item, test)"),
    ("map", "list.map(item, result) or list.map(item, test, result)"),
    ("sortBy", "list.sortBy(item, key)"),
    (
        "transformList",
        "map.transformList(key, value, result), with or without a test before the result",
    ),
    (
        "transformMap",
        "map.transformMap(key, value, result), with or without a test before the result",
    ),
    ("transformMapEntry", "map.transformMapEntry(key, value, {newKey: newValue})"),
    ("optMap", "optional.optMap(value, result)"),
    ("optFlatMap", "optional.optFlatMap(value, result)"),
    ("cel.bind", "cel.bind(name, value, result)"),
];
/// The `cel` crate's name for what a loop collects.
const RESULT: &str = "@result";
/// Makes one map of a list of maps.
const MERGED: &str = "@merged";

#[derive(Clone, Copy, PartialEq)]
enum Collects {
    All,
    Any,
    One,
    List,
    Values,
    Entries,
}

struct Expander<'a, 'h>(&'a mut MacroExprHelper<'h>);

pub(super) fn declare(library: &mut LibraryDraft) {
    library.internal(MERGED, 1, merged);
    library.add_macro(Macro::receiver("bind", 3, |helper, target, args| {
        let is_cel =
            matches!(target, Some(IdedExpr { expr: Expr::Ident(name), .. }) if name == "cel");
        is_cel.then(|| Expander(helper).bind(std::mem::take(args))).transpose()
    }));
    for (name, counts, collects) in [
        ("all", 3..=3, Collects::All),
        ("exists", 3..=3, Collects::Any),
        ("exists_one", 3..=3, Collects::One),
        ("existsOne", 3..=3, Collects::One),
        ("transformList", 3..=4, Collects::List),
        ("transformMap", 3..=4, Collects::Values),
        ("transformMapEntry", 3..=4, Collects::Entries),
    ] {
        for count in counts {
            library.add_macro(Macro::receiver(name, count, move |helper, target, args| {
                let range = target.take().unwrap_or_default();
                Expander(helper).two_variables(collects, range, std::mem::take(args)).map(Some)
            }));
        }
    }
}

impl Expander<'_, '_> {
    fn name(&self, variable: &IdedExpr) -> Result<String, ParseError> {
        match &variable.expr {
            Expr::Ident(name) => Ok(name.clone()),
            _ => Err(self.0.new_error(variable.id, "argument must be a simple name")),
        }
    }

    fn ident(&mut self, name: &str) -> IdedExpr {
        self.0.next_expr(Expr::Ident(name.to_owned()))
    }

    fn truth(&mut self, holds: bool) -> IdedExpr {
        self.0.next_expr(Expr::Literal(LiteralValue::Boolean(holds.into())))
    }

    fn list(&mut self, item: Option<IdedExpr>) -> IdedExpr {
        let elements = item.into_iter().collect();
        self.0.next_expr(Expr::List(ListExpr { elements, optional_indices: Vec::new() }))
    }

    fn call<const N: usize>(&mut self, function: &str, args: [IdedExpr; N]) -> IdedExpr {
        let call = CallExpr { func_name: function.to_owned(), target: None, args: args.into() };
        self.0.next_expr(Expr::Call(call))
    }

    /// A loop over nothing, which starts with the value.
    fn bind(mut self, mut args: Vec<IdedExpr>) -> Result<IdedExpr, ParseError> {
        let (result, accu_init) = (args.remove(2), args.remove(1));
        let bind = ComprehensionExpr {
            iter_range: self.list(None),
            iter_var: "#unused".to_owned(),
            iter_var2: None,
            accu_var: self.name(&args[0])?,
            accu_init,
            loop_cond: self.truth(false),
            loop_step: self.truth(false),
            result,
        };
        Ok(self.0.next_expr(Expr::Comprehension(bind.into())))
    }

    /// The `cel` crate knows these shapes: only in them does a later item absorb an error, or a list grow in place.
    fn fold(&mut self, all: &mut ComprehensionExpr, is_all: bool, test: IdedExpr) {
        let mut undecided = self.ident(RESULT);
        if !is_all {
            undecided = self.call(operators::LOGICAL_NOT, [undecided]);
        }
        let operator = if is_all { operators::LOGICAL_AND } else { operators::LOGICAL_OR };
        let so_far = self.ident(RESULT);
        all.accu_init = self.truth(is_all);
        all.loop_cond = self.call(operators::NOT_STRICTLY_FALSE, [undecided]);
        all.loop_step = self.call(operator, [so_far, test]);
    }

    fn append(&mut self, all: &mut ComprehensionExpr, test: Option<IdedExpr>, item: IdedExpr) {
        let added = [self.ident(RESULT), self.list(Some(item))];
        all.accu_init = self.list(None);
        all.loop_cond = self.truth(true);
        all.loop_step = self.call(operators::ADD, added);
        if let Some(test) = test {
            let branches = [test, std::mem::take(&mut all.loop_step), self.ident(RESULT)];
            all.loop_step = self.call(operators::CONDITIONAL, branches);
        }
    }

    fn two_variables(
        mut self,
        collects: Collects,
        iter_range: IdedExpr,
        mut args: Vec<IdedExpr>,
    ) -> Result<IdedExpr, ParseError> {
        let (key, value) = (self.name(&args[0])?, self.name(&args[1])?);
        if key == value {
            return Err(self.0.new_error(args[1].id, "the two variables need different names"));
        }
        let body = args.pop().unwrap_or_default();
        let test = args.drain(2..).next();
        let mut all = ComprehensionExpr {
            iter_range,
            iter_var: key.clone(),
            iter_var2: Some(value),
            accu_var: RESULT.to_owned(),
            result: self.ident(RESULT),
            ..Default::default()
        };
        match collects {
            Collects::All | Collects::Any => self.fold(&mut all, collects == Collects::All, body),
            Collects::One => {
                let mark = self.truth(true);
                self.append(&mut all, Some(body), mark)
            }
            Collects::List | Collects::Entries => self.append(&mut all, test, body),
            Collects::Values => {
                let entry = MapEntryExpr { key: self.ident(&key), value: body, optional: false };
                let entry = IdedEntryExpr { id: entry.key.id, expr: EntryExpr::MapEntry(entry) };
                let map = self.0.next_expr(Expr::Map(MapExpr { entries: vec![entry] }));
                self.append(&mut all, test, map)
            }
        }
        let collected = self.0.next_expr(Expr::Comprehension(all.into()));
        Ok(match collects {
            Collects::One => {
                let one = self.0.next_expr(Expr::Literal(LiteralValue::Int(1.into())));
                let found = self.call("size", [collected]);
                self.call(operators::EQUALS, [found, one])
            }
            Collects::Values | Collects::Entries => self.call(MERGED, [collected]),
            Collects::All | Collects::Any | Collects::List => collected,
        })
    }
}

fn merged<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let mut all = HashMap::new();
    for item in args.items(0)? {
        let map = item.downcast_ref::<CelMap>().ok_or_else(|| wrong_type(item.as_ref(), "map"))?;
        for (key, value) in map.inner() {
            if all.insert(key.clone(), value.clone()).is_some() {
                let key = cel::Value::try_from(key.inner()).unwrap_or(cel::Value::Null);
                return Err(ExecutionError::DuplicateKey(key));
            }
        }
    }
    give(CelMap::from(all))
}
