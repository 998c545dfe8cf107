//! A policy's expressions, each with its place: the conditions, and the computed settings.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::error::PolicyError;
use super::expression::{
    Declarations, Expression, ExpressionError, ExpressionSubject, FaultKind, Variables, compile,
};
use super::spec::{Match, Spec};
use crate::model::edit::{Path, Step};
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::CallBudget;
use crate::support::text::clip;

/// In one policy.
const MAX_EXPRESSIONS: usize = 256;

#[derive(Debug)]
pub struct PlacedExpression {
    pub policy: String,
    /// Below `spec`, such as `mutators[0].when`.
    pub place: String,
    pub expression: Expression,
}

/// An expression that has decided something, with its value.
#[derive(Clone, Debug)]
pub struct Evaluation<'p> {
    pub of: &'p PlacedExpression,
    pub value: Value,
}

#[derive(Debug, Default)]
pub struct MutatorRules {
    pub when: Option<PlacedExpression>,
    /// The `computed` settings as they are written.
    pub shape: Value,
    /// Each string in them, with its path there.
    pub computed: Vec<(Path, PlacedExpression)>,
}

#[derive(Debug, Default)]
pub struct PolicyRules {
    pub matches: Option<PlacedExpression>,
    pub excludes: Option<PlacedExpression>,
    pub mutators: Vec<Arc<MutatorRules>>,
    /// For each entry of `spec.workloads`.
    pub healthy: Vec<Option<Arc<PlacedExpression>>>,
}

impl PlacedExpression {
    /// Such as "mutators[0].when (`a > b`)".
    pub fn name(&self) -> String {
        let words: Vec<_> = self.expression.source.split_whitespace().collect();
        format!("{} (`{}`)", self.place, clip(&words.join(" "), 200))
    }

    /// An error names the expression. Where it fails only since a looked-up object is gone, it reads that
    /// object as it last was.
    pub fn evaluate<'p>(
        &'p self,
        variables: &Variables,
        budget: CallBudget,
        trace: &mut Vec<Evaluation<'p>>,
    ) -> Result<Value, ExpressionError> {
        let value = match self.expression.evaluate(variables, budget) {
            Err(ExpressionError::Failed(fault)) => {
                let cause = format!("{} failed: {}", self.name(), fault.cause);
                let former = variables.with_former_lookups();
                match former.map(|former| self.expression.evaluate(&former, budget)) {
                    Some(Ok(value)) => {
                        variables.note_missed_lookup(cause);
                        value
                    }
                    Some(Err(ExpressionError::Interrupted)) => {
                        return Err(ExpressionError::Interrupted);
                    }
                    _ => return Err(ExpressionError::Failed(fault.kind.because(cause))),
                }
            }
            other => other?,
        };
        trace.push(Evaluation { of: self, value: value.clone() });
        Ok(value)
    }

    pub fn holds<'p>(
        &'p self,
        variables: &Variables,
        budget: CallBudget,
        trace: &mut Vec<Evaluation<'p>>,
    ) -> Result<bool, ExpressionError> {
        let value = self.evaluate(variables, budget, trace)?;
        let cause = || {
            format!(
                "{} must give true or false, and gives {}",
                self.name(),
                clip(&value.to_string(), 100)
            )
        };
        value
            .as_bool()
            .ok_or_else(|| ExpressionError::Failed(FaultKind::NoCondition.because(cause())))
    }
}

fn strings(value: &Value, path: Path, found: &mut Vec<(Path, String)>) {
    match value {
        Value::String(text) => found.push((path, text.clone())),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| strings(item, path.clone().then(Step::Index(index)), found)),
        Value::Object(entries) => entries
            .iter()
            .for_each(|(key, item)| strings(item, path.clone().key(key.clone()), found)),
        _ => {}
    }
}

fn is_list(schema: &Value) -> bool {
    schema["type"] == "array" || schema["type"][0] == "array"
}

/// Maps are merged key by key, and anything else replaces. A null sets nothing, but leaves no list out, since
/// a plugin may take a missing list of what is allowed to allow everything. A map of such lists has no empty value
/// that would be safe, so the error has its path.
fn merge(settings: &mut Value, computed: Value, schema: &Value) -> Result<(), Path> {
    match computed {
        Value::Null if settings.is_null() && is_list(schema) => {
            *settings = Value::Array(Vec::new())
        }
        Value::Null if settings.is_null() && is_list(&schema["additionalProperties"]) => {
            return Err(Path::default());
        }
        Value::Null => {}
        Value::Object(entries) => {
            if !settings.is_object() && (settings.is_null() || !entries.is_empty()) {
                *settings = Map::new().into();
            }
            for (key, value) in entries {
                let mut slot = settings.get(&key).cloned().unwrap_or_default();
                let inner =
                    schema["properties"].get(&key).unwrap_or(&schema["additionalProperties"]);
                merge(&mut slot, value, inner)
                    .map_err(|below| Path::default().key(key.clone()).join(&below))?;
                if !slot.is_null() {
                    settings[key] = slot;
                }
            }
        }
        Value::Array(items) => {
            let mut merged = Vec::new();
            for item in items {
                let mut slot = Value::Null;
                merge(&mut slot, item, &schema["items"])?;
                merged.extend((!slot.is_null()).then_some(slot));
            }
            *settings = merged.into();
        }
        scalar => *settings = scalar,
    }
    Ok(())
}

impl MutatorRules {
    /// `config` with the computed settings over it. `values` are those of the expressions, in order.
    pub fn settings(
        &self,
        mut config: Value,
        values: Vec<Value>,
        schema: &Value,
    ) -> Result<Value, Path> {
        let mut computed = self.shape.clone();
        for ((path, _), value) in self.computed.iter().zip(values) {
            if let Some(slot) = path.make(&mut computed) {
                *slot = value;
            }
        }
        merge(&mut config, computed, schema).map(|()| config)
    }
}

impl PolicyRules {
    /// A mutator's expression that does not compile goes to `errors`. One under `match` or `exclude` leaves
    /// no way to tell what the policy is for.
    pub fn compile(
        name: &str,
        kind: PolicyKind,
        spec: &Spec,
        errors: &mut Vec<PolicyError>,
    ) -> Result<Self, PolicyError> {
        let own = match kind {
            PolicyKind::Pod => ExpressionSubject::Pod,
            PolicyKind::Node => ExpressionSubject::Node,
        };
        let mut count = 0;
        let mut placed = |place: Path, source: &str| {
            let path = Path::of(&["spec"]).join(&place);
            count += 1;
            if count > MAX_EXPRESSIONS {
                return Err(PolicyError::new(
                    path,
                    format!("a policy can have at most {MAX_EXPRESSIONS} expressions"),
                ));
            }
            let subject =
                if place.key_at(0) == Some("workloads") { ExpressionSubject::Object } else { own };
            let declarations = Declarations {
                subject,
                lookups: spec.lookups.keys().map(String::as_str).collect(),
            };
            let expression =
                compile(source, &declarations).map_err(|problem| PolicyError { path, problem })?;
            Ok(PlacedExpression { policy: name.to_owned(), place: place.to_string(), expression })
        };
        let mut condition = |key, side: &Match| {
            side.when.as_ref().map(|source| placed(Path::of(&[key, "when"]), source)).transpose()
        };
        let matches = condition("match", &spec.r#match)?;
        let excludes = condition("exclude", &spec.exclude)?;
        let mut rules = Self { matches, excludes, ..Self::default() };
        let mut kept =
            |place, source: &str| placed(place, source).map_err(|error| errors.push(error)).ok();
        for (index, mutator) in spec.mutators.iter().enumerate() {
            let at = Path::of(&["mutators"]).then(Step::Index(index));

            let (shape, mut sources) =
                (mutator.computed.clone().map(Value::from).unwrap_or_default(), Vec::new());
            strings(&shape, Path::default(), &mut sources);
            let when =
                mutator.when.as_ref().and_then(|source| kept(at.clone().key("when"), source));
            let compiled = |(path, source): (Path, String)| {
                Some((path.clone(), kept(at.clone().key("computed").join(&path), &source)?))
            };
            let computed = sources.into_iter().filter_map(compiled).collect();
            rules.mutators.push(MutatorRules { when, shape, computed }.into());
        }
        for (index, custom) in spec.workloads.iter().enumerate() {
            let at = Path::of(&["workloads"]).then(Step::Index(index)).key("healthy");
            let healthy = custom.healthy.as_ref().and_then(|source| kept(at, source));
            rules.healthy.push(healthy.map(Arc::new));
        }
        Ok(rules)
    }

    pub fn all(&self) -> impl Iterator<Item = &Expression> {
        let of_mutators = self
            .mutators
            .iter()
            .flat_map(|rules| rules.when.iter().chain(rules.computed.iter().map(|(_, one)| one)));
        self.matches
            .iter()
            .chain(&self.excludes)
            .chain(of_mutators)
            .map(|placed| &placed.expression)
    }
}
