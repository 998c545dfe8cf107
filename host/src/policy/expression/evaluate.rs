//! Runs a compiled expression.

use std::fmt;
use std::sync::LazyLock;

use cel::common::value::CowVal;
use cel::context::VariableResolver;
use cel::{Context, ExecutionError, IdedExpr};
use serde_json::Value;

use super::fault::{ExpressionFault, FaultKind};
use super::library::LIBRARY;
use super::references::{Reference, Usage};
use super::values::{CelValue, to_json};
use super::variables::{Missing, Variables};
use super::{cost, pod};
use crate::plugin::sandbox::CallBudget;
use crate::workload::kinds::ExtraReads;

/// In the units of [`cost`]. A brief attempt that runs out is made again with the full budget.
const FULL_BUDGET: usize = 250_000;
const BRIEF_BUDGET: usize = 10_000;

/// Shared, since threads that each took a reference to the environment would contend for its count.
static ROOT_SCOPE: LazyLock<Context> = LazyLock::new(|| Context::with_env(LIBRARY.env.clone()));

pub struct Expression {
    pub source: String,
    pub(super) tree: IdedExpr,
    /// In the tree, each is the variable `#N` for its place here.
    pub(super) references: Vec<Reference>,
    /// The values that are written out as calls. Each is the variable `$N`.
    pub(super) constants: Vec<CelValue>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExpressionError {
    Failed(ExpressionFault),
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
        match unfetched.and_then(|one| Some((one, one.fetch(self.variables).err()?))) {
            Some((_, Missing::Namespace)) => ExpressionError::UnknownNamespace,
            Some((_, Missing::Fact)) => ExpressionError::Interrupted,
            Some((reference, missing)) => {
                let kind = match missing {
                    Missing::Key { .. } => FaultKind::MissingKey,
                    Missing::NoMap { is_null: true, .. } => FaultKind::Null,
                    Missing::NoMap { .. } => FaultKind::WrongType,
                    _ => FaultKind::Unreadable,
                };
                ExpressionError::Failed(kind.because(missing.describe(&reference.path)))
            }
            None => ExpressionError::Failed(error.into()),
        }
    }
}

impl VariableResolver for ReferenceResolver<'_, '_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        if let Some(place) = name.strip_prefix('$') {
            let value = self.expression.constants.get(place.parse::<usize>().ok()?)?;
            cost::charge_size(value.as_ref()).ok()?;
            return Some(CowVal::Borrowed(value.as_ref()));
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
                let cause = format!("it gives {what}, which no setting can hold");
                ExpressionError::Failed(FaultKind::WrongType.because(cause))
            })
        });
        result.unwrap_or_else(|| match budget {
            CallBudget::Brief => Err(ExpressionError::Interrupted),
            CallBudget::Full => Err(ExpressionError::Failed(
                FaultKind::TooCostly
                    .because(format!("it is over the cost limit of {FULL_BUDGET} steps")),
            )),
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
