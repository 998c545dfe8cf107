//! Runs a compiled expression.

use std::fmt;
use std::sync::LazyLock;

use cel::common::value::CowVal;
use cel::context::VariableResolver;
use cel::{Context, ExecutionError, IdedExpr};
use serde_json::Value;

use super::functions::ENV;
use super::quantity::CelQuantity;
use super::references::{Reference, Usage};
use super::values::to_json;
use super::variables::{Missing, Variables};
use super::{cost, pod};
use crate::plugin::sandbox::CallBudget;
use crate::support::text::clip;
use crate::workload::kinds::ExtraReads;

/// In the units of [`cost`]. A brief attempt that runs out is made again with the full budget.
const FULL_BUDGET: usize = 250_000;
const BRIEF_BUDGET: usize = 10_000;

/// Shared, since threads that each took a reference to the environment would contend for its count.
static ROOT_SCOPE: LazyLock<Context> = LazyLock::new(|| Context::with_env(ENV.clone()));

pub struct Expression {
    pub source: String,
    pub(super) tree: IdedExpr,
    /// In the tree, each is the variable `#N` for its place here.
    pub(super) references: Vec<Reference>,
    /// Those that are written out. Each is the variable `$N`.
    pub(super) quantities: Vec<CelQuantity>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExpressionError {
    Failed(String),
    /// It reads the labels or annotations of a namespace that is not known.
    UnknownNamespace,
    /// A brief attempt was not enough, or a fact has yet to be fetched.
    Interrupted,
}

struct ReferenceResolver<'a, 'v> {
    expression: &'a Expression,
    variables: &'a Variables<'v>,
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

impl ReferenceResolver<'_, '_> {
    fn reference(&self, name: &str) -> Option<&Reference> {
        self.expression.references.get(name.strip_prefix('#')?.parse::<usize>().ok()?)
    }

    fn explain(&self, error: ExecutionError) -> ExpressionError {
        let unfetched = match &error {
            ExecutionError::UndeclaredReference(name) => self.reference(name),
            _ => None,
        };
        ExpressionError::Failed(
            match (unfetched.and_then(|one| Some((one, one.fetch(self.variables).err()?))), error) {
                (Some((_, Missing::Namespace)), _) => return ExpressionError::UnknownNamespace,
                (Some((_, Missing::Fact)), _) => return ExpressionError::Interrupted,
                (Some((reference, missing)), _) => missing.describe(&reference.path),
                (_, ExecutionError::NoSuchKey(key)) => {
                    format!("there is no key `{}`", clip(&key, 200))
                }
                // The crate shows a quantity as null.
                (_, ExecutionError::UnsupportedBinaryOperator(operator, left, right))
                    if left == cel::Value::Null || right == cel::Value::Null =>
                {
                    format!(
                        "`{operator}` takes no quantity and no null; a quantity has add(), sub(), \
                         asInteger() and asApproximateFloat()"
                    )
                }
                (_, other) => clip(&other.to_string(), 300).into_owned(),
            },
        )
    }
}

impl VariableResolver for ReferenceResolver<'_, '_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        if let Some(place) = name.strip_prefix('$') {
            let quantity = self.expression.quantities.get(place.parse::<usize>().ok()?)?;
            return Some(CowVal::owned(*quantity));
        }
        let reference = self.reference(name)?;
        // Nothing is fetched once the budget is spent.
        cost::charge(0).ok()?;
        let value = reference.fetch(self.variables).ok()?;
        let is_searched = reference.usage == Usage::Searched && value.is_borrowed();
        if is_searched {
            cost::charge_search(value.as_ref())
        } else {
            cost::charge_size(value.as_ref())
        }
        .ok()?;
        Some(value)
    }
}

impl Expression {
    pub fn evaluate(
        &self,
        variables: &Variables,
        budget: CallBudget,
    ) -> Result<Value, ExpressionError> {
        let resolver = ReferenceResolver { expression: self, variables };
        let units = if budget == CallBudget::Brief { BRIEF_BUDGET } else { FULL_BUDGET };
        let result = cost::within(units, || {
            let mut context = ROOT_SCOPE.new_inner_scope();
            context.set_variable_resolver(&resolver);
            let value = cel::Value::resolve_val(&self.tree, &context)
                .map_err(|error| resolver.explain(error))?;
            to_json(value.as_ref()).map_err(|what| {
                ExpressionError::Failed(format!("it gives {what}, which no setting can hold"))
            })
        });
        result.unwrap_or_else(|| match budget {
            CallBudget::Brief => Err(ExpressionError::Interrupted),
            CallBudget::Full => Err(ExpressionError::Failed(format!(
                "it is over the cost limit of {FULL_BUDGET} steps"
            ))),
        })
    }

    /// The optional parts of a workload that it reads. They are gathered only on demand.
    pub fn reads(&self) -> ExtraReads {
        let any = |test: fn(&[&str]) -> bool| {
            self.references
                .iter()
                .any(|one| test(&one.path.iter().map(String::as_str).collect::<Vec<_>>()))
        };
        ExtraReads {
            workload_metadata: any(|path| {
                matches!(
                    path,
                    ["workload"]
                        | ["workload", "metadata"]
                        | ["workload", _, "labels" | "annotations", ..]
                )
            }),
            pod_details: any(|path| match path {
                ["pod"] | ["pod", "spec"] => true,
                ["pod", "spec", field, ..] => pod::needs_details(field),
                _ => false,
            }),
            replicas: any(|path| path[0] == "replicas"),
            platforms: any(|path| path[0] == "platforms"),
            fit: false,
        }
    }

    /// Whether its value can hang on the workload's namespace.
    pub fn reads_namespace(&self) -> bool {
        self.references.iter().any(|one| one.path[0] == "namespaceObject")
    }
}
