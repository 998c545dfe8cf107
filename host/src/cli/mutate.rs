//! `podloom mutate`.

use std::io::IsTerminal;

use serde_json::json;

use super::args::MutateArgs;
use super::batch::{Batch, OnRefusal};
use super::console::{self, Problems};
use super::documents::Results;
use super::{in_place, krm};
use crate::manifest::{Format, Piece, Source, to_yaml};
use crate::plugin::Catalog;
use crate::snapshot::ClusterSnapshot;
use crate::support::error::{Problem, Result};
use crate::support::text::count;

type Rewritten = [(Piece, Option<String>)];

pub fn run(args: &MutateArgs, catalog: &Catalog) -> Result<(), Problems> {
    let input = &args.input;
    // With no policy, only a ResourceList on stdin can bring one.
    let on_stdin = input.files.iter().all(|path| path.as_os_str() == "-");
    let brings_policy = input.policies.is_empty() && on_stdin && !std::io::stdin().is_terminal();
    let policies = if brings_policy { None } else { Some(input.load_policies(catalog)?) };
    if args.in_place
        && (input.files.is_empty() || input.files.iter().any(|path| path.as_os_str() == "-"))
    {
        return Err(Problem::input("stdin cannot be edited in place")
            .hint("name files, or leave out -i")
            .into());
    }
    let sources = input.sources()?;
    if let [source] = &sources[..]
        && on_stdin
        && !args.check
        && args.output.is_none()
        && let Some(piece) = krm::resource_list(source)
    {
        return krm::run(input, policies, source, &piece, catalog);
    }
    let policies = policies.map_or_else(|| input.load_policies(catalog), Ok)?;
    let batch = Batch::new(input, policies, ClusterSnapshot::default(), &sources)?;
    batch.fetch_images(catalog, &sources);

    if let Some(format) = args.output
        && !args.check
        && !is_already(&sources, format)
    {
        return convert(&batch, &sources, format);
    }
    let results = batch.rewrite(&sources)?;
    if args.check {
        check(&sources, &results)
    } else if args.in_place {
        let rewritten =
            changed(&sources, &results).map(|(source, pieces)| (source, source.assemble(pieces)));
        Ok(in_place::write(&input.files, rewritten)?)
    } else {
        Ok(console::data(concatenate(&sources, &results))?)
    }
}

/// Whether the input's own text can be kept. JSON is asked for by programs that read one value.
fn is_already(sources: &[Source], format: Format) -> bool {
    let is_one_value =
        || matches!(sources, [only] if only.pieces().is_ok_and(|all| all.len() == 1));
    sources.iter().all(|source| source.format == format)
        && (format == Format::Yaml || is_one_value())
}

fn changed<'a>(
    sources: &'a [Source],
    results: &'a Results<Option<String>>,
) -> impl Iterator<Item = (&'a Source, &'a Rewritten)> {
    let all = sources.iter().zip(results.iter().map(Vec::as_slice));
    all.filter(|(_, pieces)| pieces.iter().any(|(_, text)| text.is_some()))
}

/// One source keeps its encoding. Several become one UTF-8 stream.
fn concatenate(sources: &[Source], results: &Results<Option<String>>) -> Vec<u8> {
    if let ([source], [pieces]) = (sources, &results[..]) {
        return source.encode(source.assemble(pieces));
    }
    let all_json = sources.iter().all(|source| source.format == Format::Json);
    let mut out = String::new();
    let mut append = |text: &str, is_json: bool| {
        // kubectl takes a stream that opens with `{` for JSON throughout.
        if !all_json && (is_json || !out.is_empty()) && !text.starts_with("---") {
            out.push_str("---\n");
        }
        out.extend([text, if text.ends_with('\n') || text.is_empty() { "" } else { "\n" }]);
    };
    for (source, pieces) in sources.iter().zip(results) {
        let text = source.assemble(pieces);
        if source.format == Format::Json && !all_json {
            let values = serde_json::Deserializer::from_str(&text)
                .into_iter::<&serde_json::value::RawValue>();
            values.flatten().for_each(|value| append(value.get(), true));
        } else {
            append(&text, false);
        }
    }
    out.into_bytes()
}

fn convert(batch: &Batch, sources: &[Source], format: Format) -> Result<(), Problems> {
    Ok(match format {
        Format::Yaml => {
            let texts =
                batch.objects(sources, OnRefusal::Fail, |_, _, _, object| to_yaml(&object))?;
            console::data(texts.join("---\n"))
        }
        Format::Json => {
            let objects = batch.objects(sources, OnRefusal::Fail, |_, located, _, object| {
                (object, located.path.0.is_empty())
            })?;
            match objects.into_iter().unzip::<_, _, Vec<_>, Vec<_>>() {
                (only, stands_alone) if stands_alone == [true] => console::json(&only[0]),
                (all, _) => {
                    console::json(&json!({"apiVersion": "v1", "kind": "List", "items": all}))
                }
            }
        }
    }?)
}

fn check(sources: &[Source], results: &Results<Option<String>>) -> Result<(), Problems> {
    let names: Vec<_> = changed(sources, results).map(|(source, _)| &source.name).collect();
    if names.is_empty() {
        return Ok(());
    }
    names.iter().for_each(|name| console::remark(&format!("would change {name}")));
    let problem = Problem::refusal(format!("{} would change", count(names.len(), "file")));
    Err(problem.hint("`podloom diff` shows how, and `podloom mutate -i` makes the changes").into())
}
