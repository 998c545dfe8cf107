//! What `mutate`, `diff`, `explain` and `apply` share: every object of the input, evaluated.

use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::Value;

use super::args::Input;
use super::console::{self, Problems};
use crate::catalog::Catalog;
use crate::chain::{self, Outcome, Stop, Template, nodes};
use crate::inventory::{Inventory, malformed};
use crate::manifest::{Document, Located, Piece, Source};
use crate::model::edit::Path;
use crate::model::journal::Fault;
use crate::model::names;
use crate::model::pod::view;
use crate::policy::{self, PolicySet, kinds};
use crate::problem::{Problem, Result};
use crate::progress;
use crate::sandbox::{Failure, Pace, World};

pub struct Batch {
    pub policies: PolicySet,
    pub inventory: Inventory,
    /// For objects that name none.
    pub namespace: Option<String>,
    require_namespace: bool,
}

/// One pod template, or one Node.
pub struct Part<'p> {
    pub before: Arc<Value>,
    /// Absent for a Node.
    pub template: Option<Template>,
    pub outcome: Outcome<'p>,
}

#[derive(Default)]
pub struct Examined<'p> {
    pub parts: Vec<Part<'p>>,
    pub left_alone: Option<String>,
    pub warnings: Vec<String>,
}

/// What was made of each piece of each source.
pub type Results<T> = Vec<Vec<(Piece, T)>>;

impl Part<'_> {
    pub fn path(&self) -> Path {
        self.template.as_ref().map(|template| template.path.clone()).unwrap_or_default()
    }
}

impl Examined<'_> {
    pub fn changes(&self) -> bool {
        self.parts
            .iter()
            .any(|part| part.outcome.edit_count() > 0 && *part.before != part.outcome.after)
    }

    pub fn apply(&self, object: &mut Value) {
        for part in &self.parts {
            if let Some(slot) = part.path().make(object) {
                view::write_back(slot, &part.before, &part.outcome.after);
            }
        }
    }
}

impl Input {
    pub fn sources(&self) -> Result<Vec<Source>> {
        let stdin = [PathBuf::from("-")];
        let files = if self.files.is_empty() { &stdin[..] } else { &self.files };
        if files
            .iter()
            .chain(&self.policies)
            .chain(&self.context)
            .filter(|path| **path == stdin[0])
            .count()
            > 1
        {
            return Err(
                Problem::input("stdin can be read only once").hint("name a file for the others")
            );
        }
        Source::open_all(files)
    }

    pub fn load_policies(&self, catalog: &Catalog) -> Result<PolicySet> {
        if self.policies.is_empty() {
            return Err(Problem::input("no policy was given").hint("name one with -p POLICY"));
        }
        policy::load_files(&self.policies, catalog, &mut |own| Some(catalog.load(&own.plugin)))
    }

    /// The policies and the sources, ready to be processed.
    pub fn open(&self, catalog: &Catalog) -> Result<(Batch, Vec<Source>), Problems> {
        let (policies, sources) = (self.load_policies(catalog)?, self.sources()?);
        Ok((Batch::new(self, policies, Inventory::default(), &sources)?, sources))
    }
}

/// Runs `work` on every document that `wanted` picks by its text, in parallel, and gathers all problems.
pub fn process<T: Send>(
    sources: &[Source],
    wanted: impl Fn(&str) -> bool + Sync,
    work: impl Fn(&Document) -> Result<T, Problems> + Sync,
) -> Result<Results<T>, Problems> {
    let cut = |source: &Source, pieces: Result<Vec<Piece>>| {
        pieces.map(|all| {
            all.into_iter()
                .filter(|piece| wanted(&source.text[piece.range.clone()]))
                .collect::<Vec<_>>()
        })
    };
    let pieces = sources
        .iter()
        .map(|source| cut(source, source.fine_pieces()))
        .collect::<Result<Vec<_>>>()?;
    let bar = progress::documents(pieces.iter().map(Vec::len).sum());
    // The outer error is for an item that may parse only as a part of its list.
    let run = |source: &Source, pieces: Vec<Piece>| -> Result<Vec<_>, ()> {
        let one = |piece: Piece| {
            let done = match Document::parse(source, &piece) {
                Err(_) if piece.is_list_item() => return Err(()),
                parsed => parsed.map_err(Problems::from).and_then(|document| work(&document)),
            };
            bar.inc(1);
            Ok(done.map(|done| (piece, done)))
        };
        pieces.into_par_iter().map(one).collect()
    };
    let whole = |source: &Source| {
        run(source, cut(source, source.pieces()).unwrap_or_default()).unwrap_or_default()
    };
    let done: Vec<_> = sources
        .par_iter()
        .zip(pieces)
        .map(|(s, pieces)| run(s, pieces).unwrap_or_else(|()| whole(s)))
        .collect();

    let mut problems = Vec::new();
    let mut sift = |own: Vec<Result<_, Problems>>| {
        own.into_iter().filter_map(|r| r.map_err(|p| problems.extend(p.0)).ok()).collect()
    };
    let results = done.into_iter().map(&mut sift).collect();
    if problems.is_empty() { Ok(results) } else { Err(Problems(problems)) }
}

/// Prints the warnings that came with the results, and returns the rest.
pub fn warn<T>(results: Results<(T, Vec<String>)>) -> Results<T> {
    let mut warnings = Vec::new();
    let mut split = |(piece, (own, more)): (Piece, (T, Vec<String>))| {
        warnings.extend(more);
        (piece, own)
    };
    let results =
        results.into_iter().map(|source| source.into_iter().map(&mut split).collect()).collect();
    console::warnings(&warnings);
    results
}

impl Batch {
    /// Objects in `--context` go over those in `inventory`, and those in the sources over both.
    pub fn new(
        input: &Input,
        policies: PolicySet,
        mut inventory: Inventory,
        sources: &[Source],
    ) -> Result<Self, Problems> {
        if let Some(Err(cause)) = input.namespace.as_deref().map(names::dns_subdomain) {
            return Err(Problem::input(cause).at("--namespace").into());
        }
        // Only pieces that mention such a kind are parsed twice.
        let for_nodes = policies.of(World::Node).next().is_some();
        let wanted = |text: &str| {
            for_nodes
                || ["Namespace", "RuntimeClass", "PriorityClass"]
                    .iter()
                    .any(|kind| text.contains(kind))
        };
        for sources in [&Source::open_all(&input.context)?, sources] {
            let sources =
                if sources.iter().any(|source| wanted(&source.text)) { sources } else { &[] };
            let found = process(sources, wanted, |document| {
                let mut own = Inventory::default();
                own.add_document(document)?;
                Ok(own)
            });
            found?.into_iter().flatten().for_each(|(_, own)| inventory.absorb(own));
        }
        Ok(Self {
            policies,
            inventory,
            namespace: input.namespace.clone(),
            require_namespace: input.require_namespace,
        })
    }

    pub fn examine<'b>(&'b self, document: &Document, located: &Located) -> Result<Examined<'b>> {
        let workload = located.workload();
        let place =
            |path: &Path| format!("{}: {workload}", document.place(&located.path.join(path)));
        let mut examined = Examined { left_alone: workload.exemption(), ..Default::default() };
        if examined.left_alone.is_some() {
            return Ok(examined);
        }
        let setting =
            self.inventory.setting(workload, self.namespace.as_deref().unwrap_or("default"));
        match workload
            .templates(&self.policies, &setting)
            .map_err(|fault| malformed(document, located, &fault))?
        {
            Some(templates) => {
                examined.warnings.extend(
                    self.check_namespace(located).map_err(|p| p.at(place(&Path::default())))?,
                );
                examined.parts.extend(templates.into_iter().map(|template| Part {
                    outcome: chain::evaluate(self.policies.of(World::Pod), &template, Pace::Full),
                    before: template.view.clone(),
                    template: Some(template),
                }));
            }
            None if (located.api_version, located.kind) == ("v1", "Node")
                && self.policies.of(World::Node).next().is_some() =>
            {
                let (before, setting) = (
                    Arc::new(nodes::project(located.object)),
                    self.inventory.node_setting(located.object),
                );
                let outcome =
                    nodes::evaluate(&self.policies, before.clone(), setting, Pace::Full).outcome;
                examined.parts.push(Part { before, template: None, outcome });
            }
            None => examined.warnings.extend(
                unknown_kind(located).map(|text| format!("{}: {text}", place(&Path::default()))),
            ),
        }
        for part in &examined.parts {
            match &part.outcome.stop {
                Some(
                    stop @ Stop::Plugin {
                        failure: Failure::Fault(Fault::Malformed { path, .. }),
                        ..
                    },
                ) => {
                    return Err(stop.problem().at(place(&part.path().join(path))));
                }
                Some(stop @ Stop::Undecidable(_)) => {
                    let name = &setting.namespace.name;
                    return Err(stop
                        .problem()
                        .at(format_args!("{}: namespace `{name}`", place(&Path::default()))));
                }
                Some(stop) => return Err(stop.problem().at(place(&Path::default()))),
                None => examined.warnings.extend(
                    part.outcome
                        .warnings()
                        .map(|text| format!("{}: {text}", place(&Path::default()))),
                ),
            }
            tracing::debug!(object = ?workload.to_string(), edits = part.outcome.edit_count(), "evaluated");
        }
        Ok(examined)
    }

    fn check_namespace(&self, located: &Located) -> Result<Option<String>> {
        let mut policies = self.policies.of(World::Pod);
        let reader = policies
            .find(|own| own.spec.r#match.reads_namespace() || own.spec.exclude.reads_namespace());
        let Some(policy) =
            reader.filter(|_| self.namespace.is_none() && located.workload().namespace().is_none())
        else {
            return Ok(None);
        };
        let cause = format!("policy `{}` matches by namespace", policy.name);
        if self.require_namespace {
            return Err(Problem::input(format!("{cause}, and the object names none"))
                .hint("give it with -n"));
        }
        Ok(Some(format!(
            "{cause}; objects that name none are taken to be in `default`, unless -n gives another"
        )))
    }

    /// The document's value after all edits, if there are any, with the warnings.
    pub fn mutate(&self, document: &Document) -> Result<(Option<Value>, Vec<String>), Problems> {
        let (mut changed, mut warnings, mut problems) = (None, Vec::new(), Vec::new());
        for located in document.objects()? {
            match self.examine(document, &located) {
                Err(problem) => problems.push(problem),
                Ok(examined) => {
                    let root = examined
                        .changes()
                        .then(|| changed.get_or_insert_with(|| document.value().clone()));
                    root.and_then(|root| located.path.make(root))
                        .into_iter()
                        .for_each(|object| examined.apply(object));
                    warnings.extend(examined.warnings);
                }
            }
        }
        if problems.is_empty() { Ok((changed, warnings)) } else { Err(Problems(problems)) }
    }

    /// Each changed piece's new text.
    pub fn rewrite(&self, sources: &[Source]) -> Result<Results<Option<String>>, Problems> {
        let results = process(
            sources,
            |_| true,
            |document| {
                let (changed, warnings) = self.mutate(document)?;
                Ok((changed.map(|new| document.rewrite(&new)).transpose()?, warnings))
            },
        );
        results.map(warn)
    }

    /// Every object after its edits, each passed through `finish`.
    pub fn objects<T: Send>(
        &self,
        sources: &[Source],
        finish: impl Fn(&Document, &Located, &Examined, Value) -> T + Sync,
    ) -> Result<Vec<T>, Problems> {
        let results = process(
            sources,
            |_| true,
            |document| {
                let (mut objects, mut warnings) = (Vec::new(), Vec::new());
                for located in document.objects()? {
                    let (examined, mut object) =
                        (self.examine(document, &located)?, located.to_object());
                    if examined.changes() {
                        examined.apply(&mut object);
                        document.refuse_ambiguous_edit(&located.path, &object)?;
                    }
                    objects.push(finish(document, &located, &examined, object));
                    warnings.extend(examined.warnings);
                }
                Ok((objects, warnings))
            },
        );
        Ok(warn(results?).into_iter().flatten().flat_map(|(_, objects)| objects).collect())
    }
}

fn unknown_kind(located: &Located) -> Option<String> {
    let patterns = kinds::lookalikes(located.object);
    let first = patterns.first()?;
    let (group, kind) = (kinds::group(located.api_version), located.kind);
    let advice = match crate::text::near_match(kind, kinds::names()) {
        _ if kind.is_empty() => "it has no `kind`".to_owned(),
        Some(best) if matches!(group, "" | "apps" | "batch") => {
            format!("did you mean the kind `{best}`?")
        }
        _ => format!(
            "to edit it, add to the policy's spec.workloads: {{group: {group}, kind: {kind}, templatePaths: {}}}",
            Value::from(patterns.clone())
        ),
    };
    Some(format!("left as it is, though {first} looks like a pod template; {advice}"))
}
