//! Opens the manifests and the policies that the command line names.

use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::args::Input;
use super::batch::Batch;
use super::console::{self, Diagnostic, Problems};
use super::remarks::Remarks;
use crate::manifest::{self, Source, is_part_of_chart, kustomize, lacks_type_keys};
use crate::plugin::Catalog;
use crate::policy::{self, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::support::error::{Problem, Result};
use crate::support::text::count;

fn note_of(passed_over: &[PathBuf]) -> Option<Diagnostic> {
    passed_over.iter().for_each(|file| tracing::debug!(?file, "passed over"));
    let which = match passed_over {
        [] => return None,
        [only] => only.display().to_string(),
        [first, rest @ ..] => {
            format!("{} and {}, which -v lists", first.display(), count(rest.len(), "more file"))
        }
    };
    Some(format!("passed over what belongs to a Helm chart or is no manifest: {which}").into())
}

impl Input {
    pub fn sources(&self) -> Result<Vec<Source>> {
        let stdin = [PathBuf::from("-")];
        let files = if self.files.is_empty() { &stdin[..] } else { &self.files };
        let named = files.iter().chain(&self.policies).chain(&self.context);
        if named.filter(|path| **path == stdin[0]).count() > 1 {
            return Err(
                Problem::input("stdin can be read only once").hint("name a file for the others")
            );
        }
        let mut remarks = Remarks::default();
        let mut found = Source::files(files)?;
        let patterns: Vec<_> = (self.exclude.iter())
            .map(|pattern| WildMatch::new(pattern.trim_start_matches("./").trim_end_matches('/')))
            .collect();
        found.retain(|file| patterns.is_empty() || !self.excludes(file, &patterns));
        // A file that is named is read, whatever it seems to be.
        let is_in_folder = |file: &PathBuf| !files.contains(file);
        for link in found.extract_if(.., |file| is_in_folder(file) && manifest::is_dangling(file)) {
            let text = "skipped: this link leads to no file".to_owned();
            remarks.warnings.push(Diagnostic { place: Some(link.display().to_string()), text });
        }
        let of_charts = found.extract_if(.., |file| is_in_folder(file) && is_part_of_chart(file));
        let mut passed_over: Vec<_> = of_charts.collect();

        let mut sources = Vec::new();
        for file in found {
            match Source::open(&file) {
                Err(_) if is_in_folder(&file) && lacks_type_keys(&file) => passed_over.push(file),
                opened => sources.push(opened?),
            }
        }
        remarks
            .warnings
            .extend(kustomize::assign_roles(&mut sources).into_iter().map(Diagnostic::from));
        for source in &mut sources {
            source.mark_if_opaque();
            remarks.notes.extend(source.exemption().map(|why| Diagnostic {
                place: Some(source.name.clone()),
                text: format!("left alone: {why}"),
            }));
        }
        let is_other =
            |source: &mut Source| source.path.iter().any(is_in_folder) && source.is_no_manifest();
        passed_over.extend(sources.extract_if(.., is_other).flat_map(|source| source.path));
        remarks.notes.extend(note_of(&passed_over));
        remarks.print();
        Ok(sources)
    }

    /// Whether a pattern matches one or several names in a row of the file's path. The names of the folder
    /// that was given, and of those above it, are not enough by themselves.
    fn excludes(&self, file: &Path, patterns: &[WildMatch]) -> bool {
        let names: Vec<_> = file.iter().collect();
        let given = self.files.iter().filter(|given| file.starts_with(given));
        let given = given.map(|given| given.iter().count()).max().unwrap_or(0);
        let ends = (given + 1).min(names.len())..=names.len();
        let mut runs = ends.flat_map(|end| (0..end).map(move |start| start..end));
        runs.any(|run| {
            let run = PathBuf::from_iter(&names[run]);
            patterns.iter().any(|pattern| pattern.matches(&run.to_string_lossy()))
        })
    }

    pub fn load_policies(&self, catalog: &Catalog) -> Result<PolicySet> {
        if self.policies.is_empty() {
            return Err(Problem::input("no policy was given").hint("name one with -p POLICY"));
        }
        policy::load_files(&self.policies, catalog)
            .inspect(|set| console::warnings(&set.warnings()))
    }

    /// The policies and the sources, ready to be processed.
    pub fn open(&self, catalog: &Catalog) -> Result<(Batch, Vec<Source>), Problems> {
        let policies = self.load_policies(catalog)?;
        let sources = self.sources()?;
        let batch = Batch::new(self, policies, ClusterSnapshot::default(), &sources)?;
        batch.fetch_images(catalog, &sources);
        Ok((batch, sources))
    }
}
