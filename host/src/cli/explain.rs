//! `podloom explain`.

use serde_json::json;

use super::args::{Input, Report};
use super::console::{self, Problems};
use crate::plugin::Catalog;
use crate::policy::API_VERSION;
use crate::report::explain::data::{Explanation, report};
use crate::report::explain::text;

pub fn run(input: &Input, output: Report, catalog: &Catalog) -> Result<(), Problems> {
    let (batch, sources) = input.open(catalog)?;
    let explanations = batch.objects(&sources, |document, located, examined, _| {
        let workload = located.view();
        (examined.left_alone.is_some() || !examined.parts.is_empty()).then(|| Explanation {
            file: document.file().to_owned(),
            line: document.line(&located.path),
            kind: workload.kind.to_owned(),
            namespace: workload.namespace().map(str::to_owned),
            name: workload.name().to_owned(),
            left_alone: examined.left_alone.clone(),
            templates: examined
                .parts
                .iter()
                .map(|part| {
                    report(&batch.policies, workload, part.template.as_ref(), &part.outcome)
                })
                .collect(),
        })
    })?;
    let explanations: Vec<_> = explanations.into_iter().flatten().collect();
    Ok(match output {
        Report::Json => console::json(
            &json!({"apiVersion": API_VERSION, "kind": "Explanation", "workloads": explanations}),
        ),
        Report::Text if explanations.is_empty() => {
            console::data("there is no workload in the input\n")
        }
        Report::Text => {
            console::data(explanations.iter().map(text::render).collect::<Vec<_>>().join("\n"))
        }
    }?)
}
