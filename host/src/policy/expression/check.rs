//! Refuses an expression that names a variable, a field or a function which does not exist.
//!
//! A misspelt field in `has()` or after `.?` would otherwise be false for every workload, without a word.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, SourceInfo, operators};

use super::constants;
use super::fields::{ExpressionSubject, ITEM, fields_at, spell};
use super::library::{LIBRARY, MACROS, PATTERN_FUNCTIONS, pattern};
use super::syntax::{TYPES, children, literal_key, literal_text, position, qualified};
use crate::support::error::Problem;
use crate::support::text::{near_match, suggestion};

const NO_CLOCK: &str =
    "there is no clock, because the same workload must always get the same edits";
/// Those that CEL has elsewhere, each with what to do instead.
const ABSENT_LIBRARIES: [(&str, &str); 3] = [
    (
        "math",
        "Kubernetes has no `math` either; for the greatest or the least, write [a, b].max() or [a, b].min()",
    ),
    ("base64", "Kubernetes has no `base64` either"),
    (
        "authorizer",
        "an expression cannot ask who writes a workload, because its edits must not depend on that",
    ),
];

/// What the names in a policy's expressions can stand for.
pub struct Declarations<'a> {
    pub subject: ExpressionSubject,
    pub lookups: Vec<&'a str>,
}

/// Where in the variables a value comes from, if that can be told.
type Origin = Option<Vec<String>>;

pub struct Checker<'a> {
    declarations: &'a Declarations<'a>,
    source: &'a str,
    positions: SourceInfo,
    /// The variables of the loops that enclose the present node.
    bound: Vec<(String, Origin)>,
    /// Whether any value in the expression can be a quantity.
    pub has_quantities: bool,
}

fn below(origin: Origin, key: &str) -> Origin {
    origin.map(|path| [path, vec![key.to_owned()]].concat())
}

/// Whether a loop collects nothing but its own items, as `filter` does.
fn keeps_items(all: &ComprehensionExpr) -> bool {
    fn argument(expr: &IdedExpr) -> Option<&IdedExpr> {
        let Expr::Call(call) = &expr.expr else { return None };
        call.args.get(1)
    }
    // The step is `condition ? @result + [item] : @result`.
    let Some(Expr::List(added)) = argument(&all.loop_step).and_then(argument).map(|one| &one.expr)
    else {
        return false;
    };
    matches!(&added.elements[..], [IdedExpr { expr: Expr::Ident(name), .. }] if name == all.iter_var2.as_ref().unwrap_or(&all.iter_var))
}

impl<'a> Checker<'a> {
    pub fn new(declarations: &'a Declarations<'a>, source: &'a str, positions: SourceInfo) -> Self {
        Self { declarations, source, positions, bound: Vec::new(), has_quantities: false }
    }

    /// The text before a name.
    fn before(&self, id: u64, name: &str) -> &str {
        // A call's or a field's own position is that of a bracket or a dot beside its name.
        let near = self.source.floor_char_boundary(
            self.positions.offset_for(id).map_or(0, |(start, _)| start as usize),
        );
        let found =
            self.source.match_indices(name).map(|(at, _)| at).min_by_key(|at| at.abs_diff(near));
        &self.source[..found.unwrap_or(near)]
    }

    fn error(&self, id: u64, name: &str, message: String) -> Problem {
        let before = self.before(id, name);
        let column = before.rsplit('\n').next().unwrap_or("").chars().count() + 1;
        Problem::input(message).at(position(self.source, before.split('\n').count(), column))
    }

    fn fields(&self, path: &[String]) -> Option<&[&str]> {
        match &path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["lookups"] => Some(&self.declarations.lookups),
            path => fields_at(self.declarations.subject, path),
        }
    }

    fn binding(&self, name: &str) -> Option<&Origin> {
        self.bound.iter().rfind(|(other, _)| other == name).map(|(_, origin)| origin)
    }

    fn unknown_variable(&self, id: u64, name: &str) -> Problem {
        let bound = self.bound.iter().map(|(name, _)| name.as_str());
        let global = self.fields(&[]).into_iter().flatten().copied();
        let known: Vec<_> =
            global.chain(bound.filter(|name| !name.starts_with(['@', '#']))).collect();
        let is_of_admission = self.source.contains(&format!("{name}.object")) || name == "object";
        let is_word = |c: char| c.is_alphanumeric() || c == '-';
        let hint = match suggestion(name, "variables", known.iter().copied()) {
            _ if is_of_admission && known.contains(&"pod") => {
                "the pod's fields are in `pod`, and the workload's name and labels in `workload`"
                    .to_owned()
            }
            _ if name == "now" => NO_CLOCK.to_owned(),
            _ if name == "variables" => {
                "name a value with cel.bind(name, value, result)".to_owned()
            }
            hint if near_match(name, known).is_some() => hint,
            _ if self.source.trim().chars().all(is_word) => {
                format!("text needs quotes of its own, as in \"'{}'\"", self.source.trim())
            }
            _ if self.before(id, name).ends_with('-') => {
                "a key with a dash goes in brackets, as in labels['cost-center']".to_owned()
            }
            hint => hint,
        };
        self.error(id, name, format!("there is no variable `{name}`")).hint(hint)
    }

    fn variable(&mut self, id: u64, name: &str) -> Result<Origin, Problem> {
        if let Some(origin) = self.binding(name) {
            return Ok(origin.clone());
        } else if !(TYPES.contains(&name)
            || self.fields(&[]).is_some_and(|all| all.contains(&name)))
        {
            return Err(self.unknown_variable(id, name));
        }
        self.has_quantities |= matches!(name, "requests" | "limits");
        Ok(Some(vec![name.to_owned()]))
    }

    fn field(&self, holder: Origin, key: &str, id: u64) -> Result<Origin, Problem> {
        let Some(path) = &holder else { return Ok(None) };
        let unseen = || {
            self.error(id, key, format!("an expression sees no field `{key}` in {}", spell(path)))
        };
        match self.fields(path) {
            None if TYPES.contains(&path[0].as_str()) => Err(self.unknown_variable(id, &path[0])),
            None if self.is_list(&holder) => {
                Err(unseen().hint(format!("it is a list; try .exists(item, item.{key} == ...)")))
            }
            Some([]) if path[0] == "pod" => {
                Err(unseen().hint("an expression sees a volume's name and type, and no more"))
            }
            Some(known) if !known.contains(&key) => Err(match path[0].as_str() {
                "lookups" => self
                    .error(id, key, format!("spec.lookups has no entry `{key}`"))
                    .hint(suggestion(key, "lookups", known.iter().copied())),
                _ => unseen().hint(suggestion(key, "fields", known.iter().copied())),
            }),
            _ => Ok(below(holder, key)),
        }
    }

    fn item_fields(&self, list: &Origin) -> Option<&[&str]> {
        self.fields(&below(list.clone(), ITEM)?)
    }

    fn is_list(&self, origin: &Origin) -> bool {
        origin.as_ref().is_some_and(|path| self.fields(path).is_none())
            && self.item_fields(origin).is_some()
    }

    pub fn check(&mut self, expr: &mut IdedExpr) -> Result<Origin, Problem> {
        match &mut expr.expr {
            Expr::Ident(name) => self.variable(expr.id, name),
            Expr::Select(select) => {
                let holder = self.check(&mut select.operand)?;
                self.field(holder, &select.field, expr.id)
            }
            Expr::Call(call) => self.call(expr.id, call),
            Expr::Comprehension(all) => {
                let (range, first) =
                    (self.check(&mut all.iter_range)?, self.check(&mut all.accu_init)?);
                let outer = self.bound.len();
                // `optMap` binds its variable as the accumulator.
                self.bound.push((all.accu_var.clone(), first));
                self.bound.push((all.iter_var.clone(), below(range.clone(), ITEM)));
                if let Some(second) = &all.iter_var2 {
                    // The first is then a key or an index.
                    self.bound.push((all.iter_var.clone(), None));
                    self.bound.push((second.clone(), below(range.clone(), ITEM)));
                }
                for part in [&mut all.loop_cond, &mut all.loop_step, &mut all.result] {
                    self.check(part)?;
                }
                self.bound.truncate(outer);
                Ok(range
                    .filter(|_| keeps_items(all))
                    .filter(|list| self.is_list(&Some(list.clone()))))
            }
            Expr::Struct(message) => {
                let name = &message.type_name;
                let problem = self.error(expr.id, name, format!("there is no type `{name}`"));
                Err(problem.hint("write a map, such as {'key': 'value'}"))
            }
            Expr::Unspecified => Err(self.error(expr.id, "", "this is no expression".to_owned())),
            _ => children(expr)
                .into_iter()
                .try_for_each(|child| self.check(child).map(drop))
                .map(|()| None),
        }
    }

    fn call(&mut self, id: u64, call: &mut CallExpr) -> Result<Origin, Problem> {
        self.function(id, call)?;
        self.has_quantities |= call.func_name == "quantity";
        let operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
        let origins = operands.map(|one| self.check(one)).collect::<Result<Vec<_>, _>>()?;
        let mut origins = origins.into_iter();
        let (first, second) = (origins.next().flatten(), origins.next().flatten());
        if let Some((key, id)) = literal_key(call) {
            return self.field(first, key, id);
        }
        Ok(match (call.func_name.as_str(), &call.args[..]) {
            (operators::INDEX | operators::OPT_INDEX, _) => below(first, ITEM),
            ("value" | "orValue" | "slice" | "distinct" | "reverse", _) => first,
            ("first" | "last", _) => below(first, ITEM),
            (operators::ADD, _) if self.item_fields(&first) == self.item_fields(&second) => {
                first.filter(|_| self.is_list(&second))
            }
            (operators::IN, [sought, _]) if !self.is_list(&second) => {
                literal_text(sought).map(|key| self.field(second, key, sought.id)).transpose()?;
                None
            }
            _ => None,
        })
    }

    fn function(&self, id: u64, call: &CallExpr) -> Result<(), Problem> {
        let (name, is_method) = (call.func_name.as_str(), call.target.is_some());
        let is_operator = name.starts_with(['_', '@', '!', '-'])
            && !name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let is_variable = |word| {
            self.binding(word).is_some() || self.fields(&[]).is_some_and(|all| all.contains(&word))
        };
        if let Some((prefix, whole)) = qualified(call).filter(|(prefix, _)| !is_variable(*prefix)) {
            if prefix == "cel" || LIBRARY.has_namespace(prefix) {
                return Err(self.error_of_call(id, &whole, false));
            } else if let Some((_, hint)) = ABSENT_LIBRARIES.iter().find(|(one, _)| *one == prefix)
            {
                let problem = self.error(id, prefix, format!("there is no function `{whole}`"));
                return Err(problem.hint(*hint));
            }
        }
        let arguments = call.args.len() + usize::from(is_method);
        if !(is_operator
            || LIBRARY.overloads(name, is_method).any(|one| one.takes.len() == arguments))
        {
            return Err(self.error_of_call(id, name, is_method));
        }
        let second = call.args.get(usize::from(!is_method)).and_then(literal_text);
        if let Some(Err(cause)) = second.filter(|_| PATTERN_FUNCTIONS.contains(&name)).map(pattern)
        {
            return Err(self.error(id, name, cause));
        }
        let refusal = constants::value_of(call).and_then(Result::err);
        refusal.map_or(Ok(()), |fault| Err(self.error(id, name, fault.cause)))
    }

    /// For a call that fits no function.
    fn error_of_call(&self, id: u64, name: &str, is_method: bool) -> Problem {
        let error = |message: String| self.error(id, name, message);
        if let Some((_, usage)) = MACROS.iter().find(|(known, _)| *known == name) {
            return error(format!("`{name}` is not used like this")).hint(format!("write {usage}"));
        } else if LIBRARY.has(name, is_method) {
            return error(format!("`{name}` does not take this many arguments"))
                .hint(format!("write {}", LIBRARY.usages(name, is_method)));
        }
        let mut known = LIBRARY.names(is_method);
        known.extend(MACROS.map(|(name, _)| name));
        let hint = match near_match(name, known) {
            _ if LIBRARY.has(name, !is_method) => {
                format!("write {}", LIBRARY.usages(name, !is_method))
            }
            _ if name == "now" => NO_CLOCK.to_owned(),
            Some(near) => format!("did you mean `{near}`?"),
            None => "the manual lists the functions, in docs/expressions.md".to_owned(),
        };
        let what = if is_method { "method" } else { "function" };
        error(format!("there is no {what} `{name}`")).hint(hint)
    }
}
