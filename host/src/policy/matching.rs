//! Whether a policy applies to a workload or a node.

use std::fmt;

use serde_json::Value;
use wildmatch::WildMatch;

use super::expression::{ExpressionError, Variables};
use super::loaded::Policy;
use super::rules::{Evaluation, PlacedExpression};
use super::spec::Match;
use crate::model::journal::json;
use crate::model::pod::PodContext;
use crate::model::types::{LabelSelector, Namespace, Owner};
use crate::plugin::sandbox::CallBudget;
use crate::workload::{Template, kinds};

pub(super) const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Debug, PartialEq)]
pub enum Mismatch<'p> {
    Kind(&'p [String]),
    Namespace(&'p [String]),
    NamespaceLabels(&'p LabelSelector),
    Labels(&'p LabelSelector),
    Name(&'p [String]),
    Condition,
    Excluded,
    Retiring,
    /// A custom kind or template path that only another policy names.
    NotDeclared,
    /// The answer hangs on the labels of a namespace that is not known.
    Undecidable,
    /// An expression gave no answer.
    Failed(ExpressionError),
}

impl Mismatch<'_> {
    fn is_certain(&self) -> bool {
        !matches!(self, Self::Undecidable | Self::Failed(_))
    }
}

impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kind(kinds) => write!(f, "its kind is not in match.kinds ({})", kinds.join(", ")),
            Self::Namespace(names) => {
                write!(f, "its namespace is not in match.namespaces ({})", names.join(", "))
            }
            Self::NamespaceLabels(selector) => {
                write!(f, "its namespace does not meet match.namespaceSelector {}", json(selector))
            }
            Self::Labels(selector) => {
                write!(f, "its labels do not meet match.selector {}", json(selector))
            }
            Self::Name(names) => write!(f, "its name is not in match.names ({})", names.join(", ")),
            Self::Condition => f.write_str("match.when is false"),
            Self::Failed(ExpressionError::Failed(fault)) => f.write_str(&fault.cause),
            Self::Failed(_) => f.write_str("an expression gave no answer"),
            Self::Excluded => f.write_str("`exclude` matches it"),
            Self::Retiring => f.write_str("the policy is being deleted"),
            Self::NotDeclared => {
                f.write_str("the policy's spec.workloads does not name this template")
            }
            Self::Undecidable => f.write_str("its namespace's labels are not known"),
        }
    }
}

fn selects<'a>(selector: &LabelSelector, label: impl Fn(&str) -> Option<&'a str>) -> bool {
    selector.match_labels.iter().all(|(key, value)| label(key) == Some(value))
        && selector.match_expressions.iter().all(|rule| rule.accepts(label(&rule.key)))
}

impl Match {
    fn test(&self, kind: &str, namespace: &Namespace, labels: &Value) -> Result<(), Mismatch<'_>> {
        if !self.kinds.is_empty() && !self.kinds.iter().any(|listed| listed == kind) {
            return Err(Mismatch::Kind(&self.kinds));
        }
        let is_listed = |pattern: &String| WildMatch::new(pattern).matches(&namespace.name);
        if !self.namespaces.is_empty() && !self.namespaces.iter().any(is_listed) {
            return Err(Mismatch::Namespace(&self.namespaces));
        }
        if let Some(selector) = &self.selector
            && !selects(selector, |key| labels[key].as_str())
        {
            return Err(Mismatch::Labels(selector));
        }
        let Some(selector) = &self.namespace_selector else { return Ok(()) };
        let mut keys = selector
            .match_labels
            .keys()
            .chain(selector.match_expressions.iter().map(|rule| &rule.key));
        if !namespace.known && keys.any(|key| key != NAME_LABEL) {
            return Err(Mismatch::Undecidable);
        }
        let label = |key: &str| {
            if key == NAME_LABEL { Some(&namespace.name) } else { namespace.labels.get(key) }
        };
        if selects(selector, |key| label(key).map(String::as_str)) {
            return Ok(());
        }
        Err(Mismatch::NamespaceLabels(selector))
    }

    /// Whether anything in this namespace can meet it.
    pub fn reaches(&self, namespace: &Namespace) -> bool {
        let (namespaces, namespace_selector) =
            (self.namespaces.clone(), self.namespace_selector.clone());
        let by_namespace = Self { namespaces, namespace_selector, ..Self::default() };
        by_namespace.test("", namespace, &Value::Null).err().is_none_or(|why| !why.is_certain())
    }

    /// Whether it goes by kind, namespace and labels alone.
    pub fn is_coarse(&self) -> bool {
        self.names.is_empty() && self.when.is_none()
    }

    fn is_empty(&self) -> bool {
        let mut selectors = self.selector.iter().chain(&self.namespace_selector);
        self.is_coarse()
            && self.kinds.is_empty()
            && self.namespaces.is_empty()
            && selectors.all(|selector| *selector == LabelSelector::default())
    }

    pub fn reads_namespace(&self) -> bool {
        !self.namespaces.is_empty() || self.namespace_selector.is_some()
    }
}

impl Policy {
    /// The kind that `match.kinds` and the plugins see. No other policy has a say in it.
    pub fn kind_of<'t>(&self, template: &'t Template) -> &'t str {
        let PodContext { workload, owner, .. } = &*template.context;
        let is_declared = |owner: &&Owner| {
            let group = kinds::group(&owner.api_version);
            self.spec
                .workloads
                .iter()
                .any(|custom| custom.kind == owner.kind && custom.group == group)
        };
        let owner = owner.as_ref().filter(|_| workload.is_pod && workload.kind != "DaemonSet");
        let mut listed = self.spec.r#match.kinds.iter().chain(&self.spec.exclude.kinds);
        let second = template.also_counts_as.filter(|kind| listed.any(|other| other == kind));
        owner
            .filter(is_declared)
            .map(|owner| owner.kind.as_str())
            .or(second)
            .unwrap_or(&workload.kind)
    }

    /// False only where kind, namespace and labels rule the policy out. `labels` are the pod's or the node's.
    #[cfg(any(test, feature = "fuzz"))]
    pub fn may_match(&self, kind: &str, namespace: &Namespace, labels: &Value) -> bool {
        let (r#match, exclude) = (&self.spec.r#match, &self.spec.exclude);
        let is_excluded = !exclude.is_empty()
            && exclude.is_coarse()
            && exclude.test(kind, namespace, labels).is_ok();
        !self.retiring && !is_excluded && r#match.test(kind, namespace, labels).is_ok()
    }

    /// For those who only ask, and run no plugin.
    pub fn matches_template(&self, template: &Template) -> bool {
        let variables = Variables::new(&template.view, Some(&template.context), &*self.lookups);
        self.matches(self.kind_of(template), &variables, CallBudget::Full, &mut Vec::new()).is_ok()
    }

    pub fn matches<'p>(
        &'p self,
        kind: &str,
        variables: &Variables,
        budget: CallBudget,
        trace: &mut Vec<Evaluation<'p>>,
    ) -> Result<(), Mismatch<'p>> {
        if self.retiring {
            return Err(Mismatch::Retiring);
        }
        let no_namespace = Namespace::default();
        let namespace = variables.context.map_or(&no_namespace, |context| &context.namespace);
        let mut test = |side: &'p Match, when: &'p Option<PlacedExpression>| {
            let is_named = |pattern: &String| WildMatch::new(pattern).matches(variables.name());
            if !side.names.is_empty() && !side.names.iter().any(is_named) {
                return Err(Mismatch::Name(&side.names));
            }
            side.test(kind, namespace, &variables.view["metadata"]["labels"])?;
            let Some(when) = when else { return Ok(()) };
            match when.holds(variables, budget, trace) {
                Ok(true) => Ok(()),
                Ok(false) => Err(Mismatch::Condition),
                Err(ExpressionError::UnknownNamespace) => Err(Mismatch::Undecidable),
                Err(error) => Err(Mismatch::Failed(error)),
            }
        };
        let matched = test(&self.spec.r#match, &self.rules.matches);
        // An empty `exclude` excludes nothing, though an empty `match` matches everything.
        if self.spec.exclude.is_empty() || matched.as_ref().is_err_and(Mismatch::is_certain) {
            return matched;
        }
        match test(&self.spec.exclude, &self.rules.excludes) {
            Ok(()) => Err(Mismatch::Excluded),
            Err(why) if why.is_certain() => matched,
            Err(why) => matched.and(Err(why)),
        }
    }
}
