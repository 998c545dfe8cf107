//! What the policies can match, in a form that a webhook configuration can hold.
//!
//! A scope may be wider than its policies, which only costs a review. It is never narrower.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::journal::json;
use crate::model::types::{LabelSelector, Requirement};
use crate::plugin::PolicyKind;
use crate::policy::spec::{Match, Spec, Target};
use crate::policy::{Policy, PolicySet};
use crate::snapshot::selector::Selector;

/// Each is a set of webhooks, which the API server goes through for every write.
const MAX_SELECTORS: usize = 16;
/// Of all scopes as JSON. A CEL expression may have 100,000 characters.
const MAX_BYTES: usize = 24 << 10;

/// A `match` or an `exclude`, less its namespace selector. An empty part holds for everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Criteria {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<Requirement>,
}

/// Why the webhook wants to see what a scope holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    EditTemplates,
    EditPods,
    AuditTemplates,
    AuditPods,
    /// Pod-level resources that were written in a template may need raising in its Pods.
    CoverPods,
    /// A strict policy judges the updates of running Pods.
    GuardPods,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Scope {
    pub purpose: Purpose,
    /// A condition cannot read a namespace's labels, so this goes into a webhook's own selector.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespace_labels: Vec<Requirement>,
    pub r#match: Criteria,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exclude: Option<Criteria>,
}

fn rules(selector: &Option<LabelSelector>) -> Vec<Requirement> {
    selector.iter().flat_map(|selector| Selector::new(selector).0).collect()
}

fn negated(rule: &Requirement) -> Requirement {
    let operator = match rule.operator.as_str() {
        "In" => "NotIn",
        "NotIn" => "In",
        "Exists" => "DoesNotExist",
        _ => "Exists",
    };
    Requirement { operator: operator.into(), ..rule.clone() }
}

impl Criteria {
    fn of(stated: &Match) -> Self {
        Self {
            namespaces: stated.namespaces.clone(),
            kinds: stated.kinds.clone(),
            labels: rules(&stated.selector),
        }
    }
}

/// One for each way in which a namespace can fail the `exclude`'s selector, and one for those that meet it.
fn of_policy(policy: &Policy, purpose: Purpose) -> Vec<Scope> {
    let Spec { r#match, exclude, .. } = &policy.spec;
    let scope = |namespace_labels, exclude| Scope {
        purpose,
        namespace_labels,
        r#match: Criteria::of(r#match),
        exclude,
    };
    // The API server cannot tell what a name or an expression excludes, so such an `exclude` narrows nothing.
    if !exclude.is_coarse() {
        return vec![scope(rules(&r#match.namespace_selector), None)];
    }
    let (mut met, excluding) =
        (rules(&r#match.namespace_selector), rules(&exclude.namespace_selector));
    let mut scopes = Vec::new();
    for rule in &excluding {
        scopes.push(scope([&met[..], &[negated(rule)]].concat(), None));
        met.push(rule.clone());
    }
    let rest = Some(Criteria::of(exclude)).filter(|rest| *rest != Criteria::default());
    if rest.is_some() || excluding.is_empty() {
        scopes.push(scope(met, rest));
    }
    scopes
}

/// `sized` are the namespaces whose templates have pod-level resources of podloom's, whatever has become of
/// the policy that wrote them.
pub fn scopes(policies: &PolicySet, sized: BTreeSet<String>) -> Vec<Scope> {
    let mut all = Vec::new();
    // While a deleted policy evicts, a Pod that is replaced out of turn keeps its edits.
    for policy in policies.of(PolicyKind::Pod).filter(|policy| !policy.retiring || policy.evicts())
    {
        let purpose = match (policy.audits(), policy.spec.target) {
            (false, Target::Templates) => Purpose::EditTemplates,
            (false, Target::Pods) => Purpose::EditPods,
            (true, Target::Templates) => Purpose::AuditTemplates,
            (true, Target::Pods) => Purpose::AuditPods,
        };
        all.extend(of_policy(policy, purpose));
        if purpose == Purpose::EditTemplates && policy.sizes_pods() {
            all.extend(of_policy(policy, Purpose::CoverPods));
        }
        if policy.is_strict() {
            all.extend(of_policy(policy, Purpose::GuardPods));
        }
    }
    if !sized.is_empty() {
        let r#match = Criteria { namespaces: sized.into_iter().collect(), ..Criteria::default() };
        all.push(Scope {
            purpose: Purpose::CoverPods,
            namespace_labels: Vec::new(),
            r#match,
            exclude: None,
        });
    }
    within_limits(all)
}

/// Gives up precision, the least telling first, until the scopes fit.
fn within_limits(mut scopes: Vec<Scope>) -> Vec<Scope> {
    let widenings: [fn(&mut Scope); 4] = [
        |scope| {
            (scope.r#match.labels, scope.r#match.kinds, scope.exclude) =
                (Vec::new(), Vec::new(), None)
        },
        |scope| scope.namespace_labels.truncate(1),
        |scope| scope.namespace_labels.clear(),
        |scope| scope.r#match.namespaces.clear(),
    ];
    for widen in widenings {
        scopes = merged(scopes);
        let selectors: BTreeSet<_> =
            scopes.iter().map(|scope| json(&scope.namespace_labels).to_string()).collect();
        if selectors.len() <= MAX_SELECTORS && json(&scopes).to_string().len() <= MAX_BYTES {
            return scopes;
        }
        scopes.iter_mut().for_each(widen);
    }
    merged(scopes)
}

/// Joins scopes that differ in one list of names alone, as a policy for each team does, and drops those
/// that another holds whole.
fn merged(mut scopes: Vec<Scope>) -> Vec<Scope> {
    fn only_values(rules: &mut [Requirement]) -> Option<&mut Vec<String>> {
        let [rule] = rules else { return None };
        (rule.operator == "In").then_some(&mut rule.values)
    }
    type NameList = fn(&mut Scope) -> Option<&mut Vec<String>>;
    let lists: [NameList; 3] = [
        |scope| Some(&mut scope.r#match.namespaces).filter(|names| !names.is_empty()),
        |scope| only_values(&mut scope.namespace_labels),
        |scope| only_values(&mut scope.r#match.labels),
    ];
    for list in lists {
        let mut alike = BTreeMap::<String, (Scope, BTreeSet<String>)>::new();
        for mut scope in scopes {
            let whole = scope.clone();
            let names = list(&mut scope).map(std::mem::take);
            let rest = format!("{} {}", names.is_some(), json(&scope));
            alike
                .entry(rest)
                .or_insert((whole, BTreeSet::new()))
                .1
                .extend(names.into_iter().flatten());
        }
        let join = |(mut scope, names): (Scope, BTreeSet<String>)| {
            if let Some(list) = list(&mut scope) {
                *list = names.into_iter().collect();
            }
            scope
        };
        scopes = alike.into_values().map(join).collect();
    }
    let is_whole = |scope: &Scope| {
        scope.namespace_labels.is_empty()
            && scope.r#match == Criteria::default()
            && scope.exclude.is_none()
    };
    let whole: Vec<_> =
        scopes.iter().filter(|scope| is_whole(scope)).map(|scope| scope.purpose).collect();
    scopes.retain(|scope| is_whole(scope) || !whole.contains(&scope.purpose));
    scopes
}
