//! `podloom explain`.

use serde_json::json;

use super::args::{Input, Report};
use super::batch::OnRefusal;
use super::console::{self, Problems};
use crate::plugin::Catalog;
use crate::policy::API_VERSION;
use crate::report::explain::data::{Explanation, report};
use crate::report::explain::text;
use crate::support::error::ErrorKind;

pub fn run(
    input: &Input,
    output: Report,
    keep_going: bool,
    catalog: &Catalog,
) -> Result<(), Problems> {
    console::show_all();
    let (batch, sources) = input.open(catalog)?;
    let on_refusal = if keep_going { OnRefusal::Report } else { OnRefusal::Fail };
    let results = batch.objects(&sources, on_refusal, |document, located, examined, _| {
        let workload = located.view();
        let is_workload = examined.left_alone.is_some() || !examined.parts.is_empty();
        let explanation = is_workload.then(|| Explanation {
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
        });
        (explanation, examined.problem.clone())
    });
    let results = results.inspect_err(|Problems(all)| {
        if all.iter().all(|problem| problem.kind == ErrorKind::Refused) {
            let note = "with --keep-going, podloom shows the edits that led to a refusal";
            console::notes(&[note.to_owned().into()]);
        }
    });
    let (explanations, refusals): (Vec<_>, Vec<_>) = results?.into_iter().unzip();
    let explanations: Vec<_> = explanations.into_iter().flatten().collect();
    match output {
        Report::Json => console::json(
            &json!({"apiVersion": API_VERSION, "kind": "Explanation", "workloads": explanations}),
        ),
        Report::Text if explanations.is_empty() => {
            console::data("there is no workload in the input\n")
        }
        Report::Text => {
            console::data(explanations.iter().map(text::render).collect::<Vec<_>>().join("\n"))
        }
    }?;
    let refusals: Vec<_> = refusals.into_iter().flatten().collect();
    if refusals.is_empty() { Ok(()) } else { Err(Problems(refusals)) }
}
