//! An author's cases, run against the real component through the real chain.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::engine::chain::nodes::{self, NodeContext};
use crate::engine::chain::{self, Outcome, Stop};
use crate::manifest::{Document, Source};
use crate::model::edit::{self, Step};
use crate::model::pod::view;
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::{CallBudget, CompiledPlugin, Failure};
use crate::policy::{self, PolicyError, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::support::disk;
use crate::support::error::{Context, Problem, Result};
use crate::workload::{ObjectView, kinds};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    config: Map<String, Value>,
    /// The workload's kind. Default Deployment.
    kind: Option<String>,
    /// The pod's or the node's own.
    metadata: Map<String, Value>,
    spec: Map<String, Value>,
    status: Map<String, Value>,
    /// The metadata of the workload's namespace.
    namespace: Option<Map<String, Value>>,
    /// Further objects, as `--context` takes them.
    context: Vec<Value>,
    expect: Option<Map<String, Value>>,
}

pub struct Difference {
    pub what: &'static str,
    pub expected: Value,
    pub actual: Value,
}

#[derive(Default)]
pub struct CaseResult {
    pub name: String,
    pub differences: Vec<Difference>,
    pub error: Option<String>,
    pub updated: bool,
}

impl CaseResult {
    pub fn passed(&self) -> bool {
        self.differences.is_empty() && self.error.is_none()
    }
}

pub fn run(file: &Path, plugin: &Arc<CompiledPlugin>, update: bool) -> Result<Vec<CaseResult>> {
    let source = Source::open(file)?;
    let pieces = source.pieces()?;
    let not_a_list =
        || Problem::input("expected one document with a list of cases").at(&source.name);
    let mut documents = pieces
        .iter()
        .map(|piece| Ok((piece, Document::parse(&source, piece)?)))
        .collect::<Result<Vec<_>>>()?;
    documents.retain(|(_, document)| !document.value().is_null());
    let [(piece, document)] = &documents[..] else { return Err(not_a_list()) };
    document.refuse_duplicates()?;
    let mut written = document
        .value()
        .as_array()
        .filter(|cases| !cases.is_empty())
        .ok_or_else(not_a_list)?
        .clone();

    let mut results = Vec::new();
    for (index, as_written) in written.iter_mut().enumerate() {
        let place = document.place(&edit::Path::default().then(Step::Index(index)));
        let case = Case::deserialize(&*as_written)
            .map_err(|error| Problem::input(error.to_string()).at(&place))?;
        let mut result = CaseResult {
            name: if case.name.is_empty() { place } else { case.name.clone() },
            ..Default::default()
        };
        match case.observe(plugin, &mut result) {
            Err(error) => result.error = Some(error),
            Ok(actual)
                if case.expect.as_ref().is_some_and(|expected| agrees(expected, &actual)) => {}
            Ok(actual) if update => {
                as_written["expect"] = actual.into();
                result.updated = true;
            }
            Ok(actual) => {
                let expected = case.expect.map_or(Value::Null, Value::from);
                result.differences.push(Difference {
                    what: "expected, then actual",
                    expected,
                    actual: actual.into(),
                });
            }
        }
        results.push(result);
    }
    if results.iter().any(|result| result.updated) {
        let mut text = source.text.clone();
        text.replace_range(piece.range.clone(), &document.rewrite(&written.into())?);
        disk::replace(file, &source.encode(text)).cannot(format_args!("write {}", source.name))?;
    }
    Ok(results)
}

/// A message need only hold the expected words.
fn agrees(expected: &Map<String, Value>, actual: &Map<String, Value>) -> bool {
    expected.len() == actual.len()
        && expected.iter().all(|(key, wanted)| match (wanted, actual.get(key)) {
            (Value::String(words), Some(Value::String(message))) => message.contains(words),
            (wanted, actual) => Some(wanted) == actual,
        })
}

impl Case {
    fn object(&self, policy_kind: PolicyKind) -> Result<(Value, edit::Path), String> {
        let mut subject = json!({"metadata": self.metadata, "spec": self.spec});
        if policy_kind == PolicyKind::Node {
            subject["metadata"]["name"] =
                self.metadata.get("name").cloned().unwrap_or("node-1".into());
            subject["apiVersion"] = "v1".into();
            subject["kind"] = "Node".into();
            subject["status"] = self.status.clone().into();
            return Ok((subject, edit::Path::default()));
        }
        let kind = self.kind.as_deref().unwrap_or("Deployment");
        let built_in = kinds::built_in("v1", kind)
            .ok_or(format!("`{kind}` is not a built-in workload kind"))?;
        let path = edit::Path::of(built_in.template);
        if !self.spec.contains_key("containers") {
            subject["spec"]["containers"] = json!([{"name": "app", "image": "app:1"}]);
        }
        let mut object = Value::Null;
        if let Some(slot) = path.make(&mut object) {
            *slot = subject;
        }
        object["apiVersion"] = "v1".into();
        object["kind"] = kind.into();
        object["metadata"]["name"] = "web".into();
        Ok((object, path))
    }

    /// One policy, which runs the plugin with the case's settings.
    fn policies(
        &self,
        plugin: &Arc<CompiledPlugin>,
        errors: &mut Vec<PolicyError>,
    ) -> Result<PolicySet, String> {
        let mutator = json!({"plugin": plugin.description.name, "config": self.config});
        let document = json!({
            "apiVersion": policy::API_VERSION, "kind": plugin.policy_kind.name(),
            "metadata": {"name": "test"}, "spec": {"mutators": [mutator]},
        });
        let outline = policy::outline(&document, errors).map_err(|error| error.problem.message)?;
        let policy = policy::build(outline, &mut |_| Some(Ok(plugin.clone())), errors);
        Ok(PolicySet::new([Arc::new(policy)]))
    }

    fn snapshot(&self) -> Result<ClusterSnapshot, String> {
        let mut snapshot = ClusterSnapshot::default();
        let namespace = self
            .namespace
            .iter()
            .map(|metadata| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        for object in namespace.chain(self.context.iter().cloned()) {
            snapshot.add(ObjectView::of(&object)).map_err(|error| error.to_string())?;
        }
        Ok(snapshot)
    }

    fn namespace_name(&self) -> &str {
        let Some(metadata) = &self.namespace else { return "default" };
        metadata.get("name").and_then(Value::as_str).unwrap_or("")
    }

    /// The object after one run of the chain, and how that run went.
    fn evaluate<'p>(
        &self,
        policy_kind: PolicyKind,
        policies: &'p PolicySet,
        snapshot: &ClusterSnapshot,
        object: &Value,
    ) -> Result<(Value, Outcome<'p>), String> {
        let mut after = object.clone();
        if policy_kind == PolicyKind::Node {
            let before = Arc::new(nodes::project(object));
            let context = NodeContext::of(object, snapshot);
            let outcome =
                nodes::evaluate(policies, before.clone(), context, CallBudget::Full).outcome;
            view::write_back(&mut after, &before, &outcome.after);
            return Ok((after, outcome));
        }
        let workload = ObjectView::of(object);
        let context = snapshot.context(workload, self.namespace_name());
        let templates =
            workload.templates(policies.kinds(), &context).map_err(|error| error.to_string())?;
        let template =
            templates.into_iter().flatten().next().ok_or("the case has no pod template")?;
        let outcome = chain::evaluate(policies.of(PolicyKind::Pod), &template, CallBudget::Full);
        template.write_back(&mut after, &outcome.after);
        Ok((after, outcome))
    }

    /// What the plugin does, in the form of `expect`. The error is a fault that no case may expect.
    fn observe(
        &self,
        plugin: &Arc<CompiledPlugin>,
        result: &mut CaseResult,
    ) -> Result<Map<String, Value>, String> {
        let only =
            |key: &str, message: String| Ok(Map::from_iter([(key.to_owned(), message.into())]));
        let mut errors = Vec::new();
        let policies = self.policies(plugin, &mut errors)?;
        if let Some(error) = errors.pop() {
            return only("invalid", error.problem.message);
        }
        let snapshot = self.snapshot()?;
        let (object, path) = self.object(plugin.policy_kind)?;
        let step = |object: &Value| self.evaluate(plugin.policy_kind, &policies, &snapshot, object);

        let (after, outcome) = step(&object)?;
        match &outcome.stop {
            Some(Stop::Plugin { failure: Failure::Denied(message), .. }) => {
                return only("denied", message.clone());
            }
            Some(stop) => return Err(stop.problem().message),
            None => {}
        }
        let (again, second) = step(&after)?;
        let template = |object: &Value| path.get(object).cloned().unwrap_or_default();
        if let Some(stop) = &second.stop {
            return Err(format!("on a second run, {}", stop.problem().message));
        } else if again != after {
            result.differences.push(Difference {
                what: "first run, then second",
                expected: template(&after),
                actual: template(&again),
            });
            return Err("a second run changes the result".to_owned());
        }
        let mut observed = changed_fields(&template(&object), &template(&after));
        let warnings: Vec<_> =
            outcome.steps.iter().flat_map(|step| step.entries.warnings.clone()).collect();
        if !warnings.is_empty() {
            observed.insert("warnings".to_owned(), warnings.into());
        }
        Ok(observed)
    }
}

/// The fields of `metadata` and `spec` that differ, with their new values; null for one that is gone.
fn changed_fields(before: &Value, after: &Value) -> Map<String, Value> {
    let part = |part: &str| {
        let keys = [&after[part], &before[part]]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(Map::keys);
        let changed: Map<_, _> = keys
            .filter(|key| before[part][key] != after[part][key])
            .map(|key| (key.clone(), after[part][key].clone()))
            .collect();
        (!changed.is_empty()).then(|| (part.to_owned(), changed.into()))
    };
    ["metadata", "spec"].into_iter().filter_map(part).collect()
}
