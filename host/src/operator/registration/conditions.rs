//! The `matchConditions` that pick the writes which a scope holds.
//!
//! They ask what `webhook::route` and `policy::matching` ask, as far as the API server can tell from the
//! request alone. Where it cannot tell, the webhook is called.

use serde_json::json;

use super::cel::{FALSE, TRUE, all, any, bind, field_or, is_in, matches_any, meets, not};
use super::foreign::ForeignPatterns;
use super::scope::{Criteria, Purpose, Scope};
use crate::engine::write::StepRequest;
use crate::model::journal::RECORD_ANNOTATION;
use crate::workload::kinds::{self, BUILT_IN, WorkloadKind};

/// What a webhook is called for.
#[derive(Clone, Copy, PartialEq)]
pub enum Reviewed {
    Workloads,
    Pods,
    /// Those that move or resize a Pod.
    PodUpdates,
}

/// A test that the API server may be unable to decide.
struct Bounds {
    may_hold: String,
    must_hold: String,
}

fn in_namespaces(names: &[String]) -> String {
    let (globs, plain): (Vec<_>, Vec<_>) = names.iter().partition(|name| name.contains(['*', '?']));
    let as_regex = |glob: &String| glob.replace('.', "[.]").replace('*', ".*").replace('?', ".");
    match names.is_empty() {
        true => TRUE.to_owned(),
        false => any([
            is_in("inNamespace", plain),
            matches_any("inNamespace", globs.into_iter().map(as_regex)),
        ]),
    }
}

fn when(holds: bool, expression: &str) -> String {
    if holds { expression } else { FALSE }.to_owned()
}

impl Reviewed {
    pub fn name(self) -> &'static str {
        match self {
            Self::Workloads => "workloads",
            Self::Pods => "pods",
            Self::PodUpdates => "pod-updates",
        }
    }

    fn kinds(self, listed: &[String]) -> Bounds {
        let is_listed = |kind: &str| listed.iter().any(|name| name == kind);
        // Only what another operator owns can count as a custom kind.
        let lists_custom = listed.iter().any(|name| kinds::built_in("v1", name).is_none());
        if self == Self::Workloads {
            let is_one = is_in("request.kind.kind", listed);
            return Bounds {
                may_hold: any([is_one.clone(), when(lists_custom, "isForeign")]),
                must_hold: all([is_one, not("isForeign")]),
            };
        }
        if self == Self::PodUpdates {
            // A Pod's kind is that of its owners, for which nothing in an update vouches.
            return Bounds { may_hold: TRUE.to_owned(), must_hold: FALSE.to_owned() };
        }
        let controllers = |of_listed: bool| -> Vec<_> {
            BUILT_IN
                .iter()
                .filter(|kind| is_listed(kind.kind) == of_listed)
                .filter_map(|kind| kind.pod_controller)
                .collect()
        };
        let (of_listed, of_others) = (controllers(true), controllers(false));
        let of_listed_alone = of_listed.iter().filter(|kind| !of_others.contains(kind));
        Bounds {
            may_hold: any([
                is_in("madeBy", &of_listed),
                when(is_listed("Pod"), "madeBy == ''"),
                when(lists_custom, "(!inheritsEdits && size(controllerRefs) > 0)"),
            ]),
            must_hold: any([
                all(["inheritsEdits".to_owned(), is_in("madeBy", of_listed_alone)]),
                when(is_listed("Pod"), "size(controllerRefs) == 0"),
            ]),
        }
    }

    fn criteria(self, criteria: &Criteria) -> Bounds {
        let mut may_hold = vec![in_namespaces(&criteria.namespaces)];
        let mut must_hold = may_hold.clone();
        if !criteria.kinds.is_empty() {
            let kinds = self.kinds(&criteria.kinds);
            may_hold.push(kinds.may_hold);
            must_hold.push(kinds.must_hold);
        }
        if !criteria.labels.is_empty() {
            let selected = all(criteria.labels.iter().map(meets));
            // A custom kind's templates may be anywhere, and a controller adds labels to its Pods.
            let are_known =
                if self == Self::Workloads { "(isBuiltIn && !isForeign)" } else { TRUE };
            may_hold.push(any([not(are_known), selected.clone()]));
            must_hold.push(all([are_known.to_owned(), selected]));
        }
        Bounds { may_hold: all(may_hold), must_hold: all(must_hold) }
    }

    /// Whether the request may be within one of the scopes that have one of these purposes.
    fn within(self, scopes: &[&Scope], purposes: &[Purpose]) -> String {
        let holds = |scope: &&Scope| {
            let excluded = scope.exclude.as_ref().map(|exclude| self.criteria(exclude).must_hold);
            all([self.criteria(&scope.r#match).may_hold, not(excluded.as_deref().unwrap_or(FALSE))])
        };
        any(scopes.iter().filter(|scope| purposes.contains(&scope.purpose)).map(holds))
    }

    /// What must not get in without the webhook.
    pub fn required(self, scopes: &[&Scope]) -> String {
        let on_templates = self.within(scopes, &[Purpose::EditTemplates]);
        match self {
            Self::Workloads => all(["changesPods".to_owned(), on_templates]),
            Self::Pods => any([
                all([not("inheritsEdits"), on_templates]),
                self.within(scopes, &[Purpose::EditPods]),
            ]),
            Self::PodUpdates => all([moves_pod(), self.within(scopes, &[Purpose::GuardPods])]),
        }
    }

    /// What the webhook has a warning or a correction for, which can be done without.
    pub fn optional(self, scopes: &[&Scope]) -> String {
        match self {
            Self::Workloads => {
                let warning = [Purpose::AuditTemplates, Purpose::EditPods, Purpose::AuditPods];
                all(["changesPods".to_owned(), self.within(scopes, &warning)])
            }
            Self::Pods => any([
                all([not("inheritsEdits"), self.within(scopes, &[Purpose::AuditTemplates])]),
                self.within(scopes, &[Purpose::AuditPods]),
                all([
                    "has(object.spec.resources)".to_owned(),
                    self.within(scopes, &[Purpose::CoverPods]),
                ]),
            ]),
            Self::PodUpdates => FALSE.to_owned(),
        }
    }

    /// A whole expression, from one that uses the variables below.
    pub fn expression(
        self,
        condition: String,
        foreign: &ForeignPatterns,
        controllers: &[String],
    ) -> String {
        let mut variables = vec![
            ("inNamespace", field_or("request", &["namespace"], "''")),
            ("byControllers", is_in("request.userInfo.username", controllers)),
            ("controllerRefs", controller_refs("object")),
        ];
        if self == Self::Workloads {
            variables.extend(workload_variables());
            return bind(&variables, condition);
        }
        let is_made = format!("byControllers && controllerRefs.exists(o, {})", is_built_in_owner());
        let controller = "(inNamespace + '/' + madeBy + '/' + controllerRefs[0].name)";
        variables.extend([
            ("podLabels", field_or("object", &["metadata", "labels"], "{}")),
            ("madeBy", format!("{is_made} ? controllerRefs[0].kind : ''")),
            (
                "inheritsEdits",
                all(["madeBy != ''".to_owned(), not(&matches_any(controller, foreign.patterns()))]),
            ),
        ]);
        let is_mirror = format!(
            "has(object.spec.nodeName) && 'kubernetes.io/config.mirror' in {}",
            annotations("object")
        );
        all([bind(&variables, condition), not(&is_mirror)])
    }
}

/// A resize, or a change to one of the scheduling fields that a stored Pod can take. Only one with scheduling
/// gates can take a node selector or an affinity.
fn moves_pod() -> String {
    let differs = |key| {
        let of = |root| field_or(root, &["spec", key], "null");
        format!("{} != {}", of("object"), of("oldObject"))
    };
    let is_resize = format!("{} == 'resize'", field_or("request", &["subResource"], "''"));
    any([is_resize, differs("tolerations"), differs("nodeSelector"), differs("affinity")])
}

/// A step of a rollout, whatever its workload.
pub fn is_step() -> String {
    let has_manager =
        "has(request.options) && request.options != null && has(request.options.fieldManager)";
    format!(
        "({has_manager} && request.options.fieldManager.startsWith('{}'))",
        StepRequest::MANAGER_PREFIX
    )
}

/// A user's write to a workload with a record, which may take edits back or adopt them.
pub fn touches_record() -> String {
    format!(
        "(!byControllers && ({} != '' || (oldObject != null && {} != '')))",
        record("object"),
        record("oldObject")
    )
}

fn annotations(root: &str) -> String {
    field_or(root, &["metadata", "annotations"], "{}")
}

fn record(root: &str) -> String {
    format!(
        "[{}].map(a, '{RECORD_ANNOTATION}' in a ? a['{RECORD_ANNOTATION}'] : '')[0]",
        annotations(root)
    )
}

fn controller_refs(root: &str) -> String {
    format!(
        "{}.filter(o, has(o.controller) && o.controller)",
        field_or(root, &["metadata", "ownerReferences"], "[]")
    )
}

/// Of the owner reference `o`. It must agree with `kinds::built_in` on every forged reference too.
fn is_built_in_owner() -> String {
    let groups = |kind: &WorkloadKind| {
        ["", "extensions", kind.group].map(|group| format!("{group}/{}", kind.kind))
    };
    let names: std::collections::BTreeSet<_> = BUILT_IN.iter().flat_map(groups).collect();
    is_in("((o.apiVersion.contains('/') ? o.apiVersion.split('/')[0] : '') + '/' + o.kind)", names)
}

/// A field of a built-in workload's template.
fn in_template(root: &str, keys: &[&'static str]) -> String {
    let usual = ["spec", "template"];
    let at = |template: &[&'static str]| field_or(root, &[template, keys].concat(), "{}");
    let unusual =
        BUILT_IN.iter().filter(|kind| kind.template != usual && !kind.template.is_empty());
    let branches = unusual.map(|kind| {
        format!("request.kind.kind == {} ? {} : ", json!(kind.kind), at(kind.template))
    });
    format!("({}{})", branches.collect::<String>(), at(&usual))
}

fn workload_variables() -> [(&'static str, String); 5] {
    let is_foreign =
        |references: &str| format!("{references}.exists(o, {})", not(&is_built_in_owner()));
    let differs = format!(
        "(isBuiltIn ? {} != {} : object.exists(k, !(k in ['metadata', 'status']) && (!(k in oldObject) || object[k] != oldObject[k])))",
        in_template("object", &[]),
        in_template("oldObject", &[])
    );
    let brings_record = format!("{0} != '' && {0} != {1}", record("object"), record("oldObject"));
    // A workload that comes to have a foreign owner is held until its Pods are covered.
    let changes_pods = format!(
        "oldObject != null && has(object.metadata.deletionTimestamp) ? false \
         : isForeign ? isBuiltIn && !wasForeign \
         : byControllers && size(controllerRefs) > 0 ? false \
         : oldObject == null || wasForeign || {differs} || (!byControllers && {brings_record})"
    );
    let groups: std::collections::BTreeSet<_> = BUILT_IN.iter().map(|kind| kind.group).collect();
    [
        ("isBuiltIn", is_in(&field_or("request", &["kind", "group"], "''"), groups)),
        ("isForeign", is_foreign("controllerRefs")),
        (
            "wasForeign",
            format!("oldObject != null && {}", is_foreign(&controller_refs("oldObject"))),
        ),
        ("podLabels", in_template("object", &["metadata", "labels"])),
        ("changesPods", changes_pods),
    ]
}
