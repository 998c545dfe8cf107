//! podloom as a KRM function: a ResourceList in, the same with edits and results out.

use std::sync::Arc;

use serde_json::{Value, json};

use super::args::Input;
use super::batch::Batch;
use super::batch::Unreached;
use super::console::{self, Problems};
use super::remarks::Remarks;
use crate::manifest::{Document, Located, Piece, Source};
use crate::model::edit::Path;
use crate::model::names;
use crate::plugin::Catalog;
use crate::policy::{self, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::support::error::{Problem, Result};
use crate::support::text::count;
use crate::workload::ObjectView;

/// The source's one document, if that is a ResourceList.
pub fn resource_list(source: &Source) -> Option<Piece> {
    let pieces = source.text.contains("ResourceList").then(|| source.pieces())?.ok()?;
    let parsed = pieces.iter().map(|piece| (piece, Document::parse(source, piece)));
    let mut written =
        parsed.filter(|(_, found)| !found.as_ref().is_ok_and(|it| it.value().is_null()));
    let (piece, Ok(first)) = written.next()? else { return None };
    let ObjectView { api_version, kind, .. } = ObjectView::of(first.value());
    let is_list = kind == "ResourceList" && api_version.starts_with("config.kubernetes.io/");
    (is_list && written.next().is_none()).then(|| piece.clone())
}

pub fn run_bare(catalog: &Catalog) -> Result<(), Problems> {
    let source = Source::open("-".as_ref())?;
    source.each_document(|_| Ok(()))?;
    let piece = resource_list(&source).ok_or_else(usage)?;
    run(&Input::default(), None, &source, &piece, catalog)
}

/// `given` are the policies from the command line, which stand in place of the functionConfig.
pub fn run(
    input: &Input,
    given: Option<PolicySet>,
    source: &Source,
    piece: &Piece,
    catalog: &Catalog,
) -> Result<(), Problems> {
    let document = Document::parse(source, piece)?;
    let mut edited = document.value().clone();
    let mut results = Vec::new();
    let policies =
        given.map_or_else(|| function_config(&document, catalog), Ok).map_err(Problems::from);
    let batch = policies.and_then(|policies| {
        Batch::new(input, policies, ClusterSnapshot::default(), std::slice::from_ref(source))
            .inspect(|batch| batch.fetch_images(catalog, std::slice::from_ref(source)))
    });
    let problems = match batch {
        Ok(batch) => edit_items(&batch, &document, &mut edited, &mut results)?,
        Err(Problems(problems)) => {
            results.extend(
                problems
                    .iter()
                    .map(|problem| json!({"message": problem.to_string(), "severity": "error"})),
            );
            problems
        }
    };
    let mut output = if problems.is_empty() { edited } else { document.value().clone() };
    if !results.is_empty() {
        let earlier = output["results"].as_array().cloned().unwrap_or_default();
        output["results"] = earlier.into_iter().chain(results).collect();
    }
    // The protocol wants the list back even on failure. kustomize hides its results, so the errors go
    // to stderr as well.
    console::data(source.assemble(&[(piece.clone(), Some(document.rewrite(&output)?))]))?;
    if problems.is_empty() { Ok(()) } else { Err(Problems(problems)) }
}

fn function_config(document: &Document, catalog: &Catalog) -> Result<PolicySet> {
    let path = Path::of(&["functionConfig"]);
    let Some(object) = path
        .get(document.value())
        .filter(|config| config.as_object().is_some_and(|map| !map.is_empty()))
    else {
        return Err(Problem::input("the ResourceList has no functionConfig")
            .hint("give a SchedulingPolicy as the function's config"));
    };
    // A function's config may have any metadata, or none, and the name serves only in messages.
    let mut object = object.clone();
    if object["metadata"]["name"].as_str().is_none_or(|name| names::dns_subdomain(name).is_err()) {
        object["metadata"] = json!({"name": "function-config"});
    }
    let located = Located { path, object: &object, api_version: "", kind: "" };
    let policy = policy::load_object(document, &located, &mut |mutator| {
        Some(catalog.load(&mutator.plugin))
    })?;
    console::warnings(&policy.warnings);
    Ok(PolicySet::new([Arc::new(policy)]))
}

fn edit_items(
    batch: &Batch,
    document: &Document,
    edited: &mut Value,
    results: &mut Vec<Value>,
) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    let mut remarks = Remarks::default();
    for located in document.objects()? {
        let annotations = &located.object["metadata"]["annotations"];
        if annotations["config.kubernetes.io/local-config"] == "true" {
            continue;
        }
        let mut report = |severity, message| results.push(result(&located, severity, message));
        match batch.examine(document, &located) {
            Err(problem) => {
                report("error", problem.to_string());
                problems.push(problem);
            }
            Ok(examined) => {
                let steps = examined.parts.iter().flat_map(|part| part.outcome.enforced());
                for step in steps.filter(|step| !step.entries.edits.is_empty()) {
                    let edits = count(step.entries.edits.len(), "edit");
                    report("info", format!("{} made {edits}", step.author()));
                }
                let Remarks { notes, warnings, unreached } = &examined.remarks;
                notes.iter().for_each(|note| report("info", note.to_string()));
                for warning in warnings.iter().chain(&Unreached::warnings(unreached)) {
                    report("warning", warning.to_string());
                }
                if let Some(object) = located.path.make(edited) {
                    examined.apply(object);
                }
                remarks.append(examined.remarks);
            }
        }
    }
    remarks.print();
    Ok(problems)
}

/// An entry for the list's `results`, about one of its items.
fn result(located: &Located, severity: &str, message: String) -> Value {
    let workload = located.view();
    let mut reference =
        json!({"apiVersion": located.api_version, "kind": located.kind, "name": workload.name()});
    if let Some(namespace) = workload.namespace() {
        reference["namespace"] = namespace.into();
    }
    let mut result = json!({"message": message, "severity": severity, "resourceRef": reference});
    let annotations = &located.object["metadata"]["annotations"];
    if let Some(path) = annotations["internal.config.kubernetes.io/path"].as_str() {
        result["file"] = json!({"path": path});
    }
    result
}

pub fn usage() -> Problem {
    Problem::input("no command was given, and there is no ResourceList on stdin")
        .hint("`podloom --help` lists the commands")
}
