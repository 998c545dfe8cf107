//! Finds what seems to describe pods in an object of no known kind, and the entry of `spec.workloads`
//! that would reach it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::object::ObjectView;
use super::patterns::{MAX_PLACES, Pattern, Segment};
use super::template::Template;
use super::{kinds, operators, pod_spec};
use crate::model::edit::Path;
use crate::model::names;
use crate::model::pod::{PodDraft, view};

/// No hint lists more places.
const MAX_PATTERNS: usize = 32;
/// A mapping that has containers, or is the `spec` of a template, is taken to accept these.
const USUAL_FIELDS: [&str; 3] = ["nodeSelector", "tolerations", "affinity"];

/// Their classes, claims, schemas and settings have fields of the same names, and make no pods.
const PODLESS_GROUPS: [&str; 5] = [
    "node.k8s.io",
    "resource.k8s.io",
    "apiextensions.k8s.io",
    "kustomize.config.k8s.io",
    "podloom.dev",
];

/// Where Flux, Argo CD, Crossplane and others keep the values for a Helm chart.
const CHART_VALUES_KEYS: [&str; 3] = ["values", "valuesObject", "helmValues"];

/// An entry for `spec.workloads`.
pub struct SuggestedEntry {
    pub group: String,
    pub kind: String,
    pub templates: BTreeSet<Pattern>,
    pod_specs: Vec<(Pattern, Vec<&'static str>)>,
}

impl SuggestedEntry {
    /// With these templates in place of its own, and no pod spec that lies in one of them.
    pub fn with_templates(&self, templates: &BTreeSet<Pattern>) -> Self {
        let mut pod_specs = self.pod_specs.clone();
        pod_specs.retain(|(at, _)| !templates.iter().any(|above| at.0.starts_with(&above.0)));
        let templates = templates.iter().take(MAX_PATTERNS).cloned().collect();
        Self { group: self.group.clone(), kind: self.kind.clone(), templates, pod_specs }
    }

    pub fn to_value(&self) -> Value {
        let mut entry = json!({"group": self.group, "kind": self.kind});
        if !self.templates.is_empty() {
            entry["templatePaths"] = self.templates.iter().map(Pattern::to_string).collect();
        }
        if !self.pod_specs.is_empty() {
            let pod_spec =
                |(at, fields): &(Pattern, _)| json!({"path": at.to_string(), "fields": fields});
            entry["podSpecs"] = self.pod_specs.iter().map(pod_spec).collect();
        }
        entry
    }
}

#[derive(Default)]
pub struct Lookalikes {
    /// The first place that was found in a chart's values. No entry names those.
    in_chart_values: Option<Pattern>,
    templates: BTreeSet<Pattern>,
    pod_specs: BTreeMap<Pattern, BTreeSet<&'static str>>,
}

fn has_containers(spec: &Value) -> bool {
    spec["containers"].as_array().is_some_and(|list| list.iter().any(Value::is_object))
}

/// Whether a value has the shape that this field has in a pod. `resources` is mostly a container's,
/// and a schema or a label selector may have any of these names.
fn has_shape_of(field: &str, value: &Value) -> bool {
    let branches = ["nodeAffinity", "podAffinity", "podAntiAffinity"];
    match (field, value) {
        ("nodeSelector", Value::Object(labels)) => labels.values().all(Value::is_string),
        ("affinity", Value::Object(map)) => map.keys().all(|key| branches.contains(&key.as_str())),
        ("tolerations" | "topologySpreadConstraints" | "schedulingGates", Value::Array(list)) => {
            list.iter().all(Value::is_object)
        }
        ("priorityClassName" | "runtimeClassName" | "schedulerName", Value::String(_)) => true,
        _ => false,
    }
}

fn is_readable(view: Value) -> bool {
    PodDraft::new(view.into(), Default::default()).is_well_formed()
}

impl Lookalikes {
    pub fn of(object: ObjectView) -> Self {
        let mut found = Self::default();
        found.search(object.object, &mut Vec::new());
        let group = kinds::group(object.api_version);
        // A chart's values have no kind.
        if object.kind.is_empty() || PODLESS_GROUPS.contains(&group) {
            found.pod_specs.clear();
        }
        found.set_chart_values_aside();
        match operators::pod_specs(group, object.kind) {
            Some(known) => found.replaced_by(known, object.object),
            None => found,
        }
    }

    fn set_chart_values_aside(&mut self) {
        let is_in_values = |at: &Pattern| {
            at.0.iter()
                .any(|one| matches!(one, Segment::Key(key) if CHART_VALUES_KEYS.contains(&&**key)))
        };
        let mut all = self.templates.iter().chain(self.pod_specs.keys());
        self.in_chart_values = all.find(|at| is_in_values(at)).cloned();
        self.templates.retain(|at| !is_in_values(at));
        self.pod_specs.retain(|at, _| !is_in_values(at));
    }

    fn search(&mut self, value: &Value, segments: &mut Vec<Segment>) {
        if self.templates.len() + self.pod_specs.len() >= MAX_PATTERNS {
            return;
        }
        let mut enter = |found: &mut Self, segment, child: &Value| {
            segments.push(segment);
            match has_containers(&child["spec"]) {
                true => drop(found.templates.insert(Pattern(segments.clone()))),
                false => found.search(child, segments),
            }
            segments.pop();
        };
        let is_nested = |child: &Value| child.is_object() || child.is_array();
        match value {
            Value::Array(items) => items
                .iter()
                .filter(|item| is_nested(item))
                .for_each(|item| enter(self, Segment::Items, item)),
            Value::Object(map) => {
                for (key, child) in
                    map.iter().filter(|(key, child)| *key != "status" && is_nested(child))
                {
                    enter(self, Segment::Key(key.clone()), child);
                }
                self.note_fields(value, segments);
            }
            _ => {}
        }
    }

    fn note_fields(&mut self, spec: &Value, segments: &[Segment]) {
        let shown = pod_spec::FIELDS.into_iter().filter(|field| has_shape_of(field, &spec[field]));
        let mut fields: Vec<_> = shown.collect();
        let is_in_template = match segments {
            [.., Segment::Key(above), Segment::Key(key)] => {
                // Both `template` and names such as `podTemplate`.
                key == "spec" && above.ends_with("emplate")
            }
            _ => false,
        };
        if has_containers(spec) || (is_in_template && !fields.is_empty()) {
            fields.extend(USUAL_FIELDS);
        }
        if !fields.is_empty() {
            self.pod_specs.entry(Pattern(segments.to_vec())).or_default().extend(fields);
        }
    }

    /// The places that a known operator reads. A field that the object sets above them stays there,
    /// since Spark refuses a node selector at both levels.
    fn replaced_by(self, known: operators::Places, object: &Value) -> Self {
        let known = known
            .iter()
            .filter_map(|(path, fields)| Some((path.parse::<Pattern>().ok()?, *fields)));
        let known: BTreeMap<_, _> = known.collect();
        let mut pod_specs = BTreeMap::new();
        for (pattern, listed) in
            known.iter().filter(|(at, _)| !pod_spec::places(at, object).is_empty())
        {
            let mut fields: BTreeSet<_> = listed.iter().copied().collect();
            let is_above = |at: &Pattern| pattern.0.starts_with(&at.0) && !known.contains_key(at);
            for (above, taken) in self.pod_specs.iter().filter(|(at, _)| is_above(at)) {
                fields.retain(|field| !taken.contains(field));
                pod_specs.insert(above.clone(), taken.clone());
            }
            pod_specs.insert(pattern.clone(), fields);
        }
        Self { pod_specs, ..Self::default() }
    }

    /// What was found first, as a clause.
    pub fn evidence(&self) -> Option<String> {
        let template = self.templates.first().map(|at| format!("{at} looks like a pod template"));
        template.or_else(|| {
            let at = self.pod_specs.keys().chain(&self.in_chart_values).next()?;
            let at = if at.0.is_empty() { "it".to_owned() } else { at.to_string() };
            Some(format!("{at} seems to take a pod's scheduling fields"))
        })
    }

    pub fn has_template(&self) -> bool {
        !self.templates.is_empty()
    }

    pub fn is_only_chart_values(&self) -> bool {
        self.in_chart_values.is_some() && self.templates.is_empty() && self.pod_specs.is_empty()
    }

    /// The first template that is none of these, and holds none of them.
    pub fn template_beside(&self, reached: &[Template], view: ObjectView) -> Option<&Pattern> {
        let is_reached = |path: &Path| reached.iter().any(|one| one.path.0.starts_with(&path.0));
        let mut all = self.templates.iter();
        all.find(|pattern| !kinds::template_places(pattern, view.object).iter().all(is_reached))
    }

    /// An entry that loads, and with which every place that it names can be read. What is written
    /// with placeholders, for example, is left out of it.
    pub fn entry(&self, view: ObjectView) -> Option<SuggestedEntry> {
        let (object, group) = (view.object, kinds::group(view.api_version));
        if !group.is_empty() {
            names::dns_subdomain(group).ok()?;
        }
        let mut room = MAX_PLACES;
        let mut all_hold = |paths: &[Path], holds: &dyn Fn(&Value) -> bool| {
            let works = paths.len() <= room
                && paths.iter().all(|path| holds(path.get(object).unwrap_or(&Value::Null)));
            room -= if works { paths.len() } else { 0 };
            works
        };
        let mut templates = BTreeSet::new();
        for pattern in &self.templates {
            let paths = kinds::template_places(pattern, object);
            if all_hold(&paths, &|template| is_readable(view::project(template))) {
                templates.insert(pattern.clone());
            }
        }
        let mut pod_specs = Vec::new();
        for (pattern, fields) in self.pod_specs.iter().filter(|(at, _)| !at.0.is_empty()) {
            let fields: Vec<_> =
                pod_spec::FIELDS.into_iter().filter(|f| fields.contains(f)).collect();
            let paths = pod_spec::places(pattern, object);
            if all_hold(&paths, &|spec| is_readable(pod_spec::project(spec, &fields))) {
                pod_specs.push((pattern.clone(), fields));
            }
        }
        let (group, kind) = (group.to_owned(), view.kind.to_owned());
        let names_a_place = !(templates.is_empty() && pod_specs.is_empty());
        names_a_place.then_some(SuggestedEntry { group, kind, templates, pod_specs })
    }
}
