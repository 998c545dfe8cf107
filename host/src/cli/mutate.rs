//! `podloom mutate`.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use super::args::MutateArgs;
use super::batch::Batch;
use super::console::{self, Problems};
use super::documents::Results;
use super::krm;
use crate::manifest::{Format, Piece, Source, to_yaml};
use crate::plugin::Catalog;
use crate::snapshot::ClusterSnapshot;
use crate::support::disk::Staged;
use crate::support::error::{Context, Problem, Result};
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

    if let Some(format) = args.output
        && !args.check
        && sources.iter().any(|source| source.format != format)
    {
        return convert(&batch, &sources, format);
    }
    let results = batch.rewrite(&sources)?;
    if args.check {
        check(&sources, &results)
    } else if args.in_place {
        Ok(write_in_place(&sources, results)?)
    } else {
        Ok(console::data(concatenate(&sources, &results))?)
    }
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
            console::data(batch.objects(sources, |_, _, _, object| to_yaml(&object))?.join("---\n"))
        }
        Format::Json => {
            let objects = batch
                .objects(sources, |_, located, _, object| (object, located.path.0.is_empty()))?;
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

/// Every file is written beside its original before the first is replaced, so a full disk or a signal
/// leaves all of them as they were.
fn write_in_place(sources: &[Source], results: Results<Option<String>>) -> Result<()> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGXFSZ] {
        signal_hook::flag::register(signal, interrupted.clone()).cannot("watch for signals")?;
    }
    let mut staged = Vec::new();
    for (source, pieces) in changed(sources, &results) {
        let name = &source.name;
        let path = source.path.as_deref().filter(|path| path.is_file());
        let path = path.ok_or_else(|| Problem::input(format!("{name} is not a regular file")))?;
        if !Source::open(path).is_ok_and(|now| now.text == source.text) {
            return Err(Problem::input(format!("{name} changed while podloom ran"))
                .hint("no file was written; run it again"));
        }
        let contents = Staged::new(path, &source.encode(source.assemble(pieces)))
            .cannot(format_args!("write {name}"));
        staged.push((name, contents.map_err(|problem| problem.hint("no file was changed"))?));
        if interrupted.load(Ordering::SeqCst) {
            return Err(Problem::input("interrupted").hint("no file was changed"));
        }
    }
    for (name, contents) in staged {
        contents.commit().cannot(format_args!("replace {name}"))?;
        tracing::debug!(file = ?name, "rewritten");
    }
    Ok(())
}
