//! Rewrites a checked expression to fetch only what it reads, and to count its cost.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};

use super::constants;
use super::cost::BYTES_PER_UNIT;
use super::library::{GROWING, LIBRARY, Library, PRINTABLE, RANGE, SEARCHED, SIZED, comparison};
use super::lowering::{call_of, defer_default, pair_variables};
use super::references::{Reference, Usage};
use super::syntax::{TYPES, children, literal_key, literal_text};
use super::values::CelValue;

#[derive(Default)]
pub struct Rewriter {
    /// Without quantities, CEL's own comparisons are right.
    has_quantities: bool,
    /// The variables of the loops that enclose the present node.
    bound: Vec<String>,
    pub references: Vec<Reference>,
    /// The values that are written out as calls, which need not be parsed for every pod.
    pub constants: Vec<CelValue>,
}

/// A name followed by keys that are spelt out.
struct KeyChain {
    path: Vec<String>,
    optional_from: Option<usize>,
}

/// The cost of evaluating it once: a unit for each node, and more for long literals.
fn weight(expr: &mut IdedExpr) -> usize {
    let own = match &expr.expr {
        Expr::Literal(LiteralValue::String(text)) => text.inner().len(),
        Expr::Literal(LiteralValue::Bytes(bytes)) => bytes.inner().len(),
        _ => 0,
    };
    1 + own / BYTES_PER_UNIT + children(expr).into_iter().map(weight).sum::<usize>()
}

/// Replaces `expr` with `function(expr)`, or with `function(expr, more)`.
fn wrap(expr: &mut IdedExpr, function: &str, more: Option<usize>) {
    let number = more.map(|number| IdedExpr {
        id: expr.id,
        expr: Expr::Literal(LiteralValue::Int((number as i64).into())),
    });
    let inner = IdedExpr { id: expr.id, expr: std::mem::take(&mut expr.expr) };
    *expr = call_of(expr.id, function, [inner].into_iter().chain(number));
}

impl KeyChain {
    fn of(expr: &IdedExpr) -> Option<Self> {
        match &expr.expr {
            Expr::Ident(name) => Some(Self { path: vec![name.clone()], optional_from: None }),
            Expr::Select(select) if !select.test => {
                Some(Self::of(&select.operand)?.then(&select.field, false))
            }
            Expr::Call(call) => {
                let (key, _) = literal_key(call)?;
                Some(Self::of(&call.args[0])?.then(key, call.func_name != operators::INDEX))
            }
            _ => None,
        }
    }

    fn then(mut self, key: &str, is_optional: bool) -> Self {
        self.optional_from = self.optional_from.or(is_optional.then_some(self.path.len()));
        self.path.push(key.to_owned());
        self
    }

    /// The chain that a node is, or that it tests for.
    fn used_by(expr: &IdedExpr, usage: Usage) -> Option<(Self, Usage)> {
        match &expr.expr {
            Expr::Select(select) if select.test => {
                Some((Self::of(&select.operand)?.then(&select.field, false), Usage::Presence))
            }
            Expr::Call(CallExpr { func_name, args, .. }) if func_name == operators::IN => {
                let holder = Self::of(&args[1]).filter(|holder| holder.optional_from.is_none())?;
                Some((holder.then(literal_text(&args[0])?, false), Usage::Membership))
            }
            _ => Some((Self::of(expr)?, usage)),
        }
    }
}

impl Rewriter {
    pub fn new(has_quantities: bool) -> Self {
        Self { has_quantities, ..Self::default() }
    }

    /// For an expression whose one variable is given whole.
    pub fn binding(variable: &str) -> Self {
        Self { bound: vec![variable.to_owned()], ..Self::default() }
    }

    pub fn rewrite(&mut self, expr: &mut IdedExpr, usage: Usage) {
        if let Some((KeyChain { path, optional_from }, usage)) = KeyChain::used_by(expr, usage) {
            if self.bound.contains(&path[0]) {
                // A loop's accumulator is named with `@`. Charging its size at each step would be quadratic.
                if !path[0].starts_with('@') {
                    let is_searched = usage == Usage::Searched && optional_from.is_none();
                    wrap(expr, if is_searched { SEARCHED } else { SIZED }, None);
                }
            } else if !TYPES.contains(&path[0].as_str()) {
                expr.expr = Expr::Ident(format!("#{}", self.references.len()));
                self.references.push(Reference { path, optional_from, usage });
            }
            return;
        }
        defer_default(expr);
        match &mut expr.expr {
            Expr::Call(call) => {
                if let Some(Ok(value)) = constants::value_of(call) {
                    expr.expr = Expr::Ident(format!("${}", self.constants.len()));
                    return self.constants.push(value);
                }
                self.rewrite_call(call);
                let name = call.func_name.as_str();
                if [operators::INDEX, operators::OPT_INDEX].contains(&name)
                    || GROWING.contains(&name)
                {
                    wrap(expr, SIZED, None);
                }
            }
            Expr::Comprehension(all) => {
                pair_variables(expr.id, all);
                self.rewrite(&mut all.iter_range, Usage::Value);
                self.rewrite(&mut all.accu_init, Usage::Value);
                let outer = self.bound.len();
                self.bound.extend([all.iter_var.clone(), all.accu_var.clone()]);
                for part in [&mut all.loop_cond, &mut all.loop_step, &mut all.result] {
                    self.rewrite(part, Usage::Value);
                }
                self.bound.truncate(outer);
                wrap(&mut all.iter_range, RANGE, Some(weight(&mut all.loop_step)));
            }
            _ => children(expr).into_iter().for_each(|child| self.rewrite(child, Usage::Value)),
        }
    }

    fn rewrite_call(&mut self, call: &mut CallExpr) {
        let searched = match call.func_name.as_str() {
            operators::INDEX | operators::OPT_INDEX => Some(0),
            operators::IN => Some(1),
            _ => None,
        };
        let is_method = call.target.is_some();
        if LIBRARY.overloads(&call.func_name, is_method).any(|overload| overload.is_own) {
            call.args.splice(..0, call.target.take().map(|target| *target));
            call.func_name = Library::own_name(&call.func_name, is_method);
        } else if self.has_quantities
            && let Some(function) = comparison(&call.func_name)
        {
            function.clone_into(&mut call.func_name);
        } else if call.func_name == "format" {
            call.args.iter_mut().for_each(|values| wrap(values, PRINTABLE, None));
        }
        call.target.iter_mut().for_each(|target| self.rewrite(target, Usage::Value));
        for (place, arg) in call.args.iter_mut().enumerate() {
            self.rewrite(arg, if searched == Some(place) { Usage::Searched } else { Usage::Value });
        }
    }
}
