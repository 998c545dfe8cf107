//! Opens the manifests and the policies that the command line names.

use std::path::PathBuf;

use super::args::Input;
use super::batch::Batch;
use super::console::{self, Problems, Remarks};
use crate::manifest::{self, Source, kustomize};
use crate::plugin::Catalog;
use crate::policy::{self, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::support::error::{Problem, Result};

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
        let is_skipped = |file: &PathBuf| !files.contains(file) && manifest::is_dangling(file);
        let (skipped, found): (Vec<_>, Vec<_>) =
            Source::files(files)?.into_iter().partition(is_skipped);
        let dangling =
            |link: &PathBuf| format!("{}: skipped: this link leads to no file", link.display());
        remarks.warnings.extend(skipped.iter().map(dangling));

        let mut sources =
            found.iter().map(|file| Source::open(file)).collect::<Result<Vec<_>>>()?;
        remarks.warnings.extend(kustomize::assign_roles(&mut sources));
        for source in &mut sources {
            source.mark_if_opaque();
            remarks.notes.extend(
                source.exemption().map(|why| format!("{}: left alone: {why}", source.name)),
            );
        }
        remarks.print();
        Ok(sources)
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
