//! Loads the policies that are written in files, with the line of whatever is wrong.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::build::{Resolver, load_whole};
use super::loaded::Policy;
use super::outline::check_match_lists;
use super::set::PolicySet;
use crate::manifest::{Document, Located, Source};
use crate::model::edit::Path;
use crate::plugin::Catalog;
use crate::support::error::{Problem, Result};
use crate::workload::attachments::items;

/// Loads a policy that is written in a document, or gives its first error with its line.
pub fn load_object(document: &Document, located: &Located, resolve: Resolver) -> Result<Policy> {
    let object = located.to_object();
    let placed = |mut policy: Policy| {
        for warning in &mut policy.warnings {
            let place = document.place(&located.path.join(&Path::of(&["metadata"])));
            *warning = format!("{place}: policy `{}`: {warning}", policy.name);
        }
        policy
    };
    let loaded = check_match_lists(&object).and_then(|()| load_whole(&object, resolve));
    loaded.map(placed).map_err(|error| {
        let place = document.place(&located.path.join(&error.path));
        match object["metadata"]["name"].as_str().filter(|_| error.path.key_at(0) != Some("kind")) {
            Some(name) => error.into_problem().at(format_args!("{place}: policy `{name}`")),
            None => error.into_problem().at(place),
        }
    })
}

/// For `NAME.test.yaml`, which holds a policy's cases and no policy, the file `NAME.yaml` beside it.
pub fn tested_policy(file: &std::path::Path) -> Option<PathBuf> {
    let name = file.file_stem()?.to_str()?.strip_suffix(".test")?;
    Some(file.with_file_name(format!("{name}.{}", file.extension()?.to_str()?)))
}

/// A policy may have such a name too, as one for a test cluster does.
fn holds_cases(source: &Source) -> bool {
    source.path.as_deref().and_then(tested_policy).is_some()
        && !source.text.contains(super::API_VERSION)
}

/// Reads each policy in the files. Every file must hold one, and no two may have the same kind and name.
pub fn read_files<T>(
    paths: &[PathBuf],
    mut read: impl FnMut(&Document, &Located) -> Result<T>,
) -> Result<Vec<T>> {
    let mut sources = Source::open_all(paths)?;
    if !sources.iter().all(holds_cases) {
        sources.retain(|source| !holds_cases(source));
    }
    let (mut policies, mut names) = (Vec::new(), HashSet::new());
    for source in sources {
        let before = policies.len();
        source.each_document(|document| {
            document.refuse_duplicates()?;
            for located in document.objects()? {
                policies.push(read(document, &located)?);
                let name = located.view().name().to_owned();
                if !names.insert((located.kind.to_owned(), name.clone())) {
                    let taken = Problem::input(format!("there is already a policy `{name}`"));
                    return Err(taken
                        .at(document.place(&located.path))
                        .hint("give each its own name"));
                }
            }
            Ok(())
        })?;
        if policies.len() == before {
            return Err(Problem::input("there is no policy in this file").at(&source.name));
        }
    }
    Ok(policies)
}

pub fn load_files(paths: &[PathBuf], catalog: &Catalog) -> Result<PolicySet> {
    let policies = read_files(paths, |document, located| {
        let mutators = items(&located.object["spec"]["mutators"]);
        catalog.warm(mutators.filter_map(|mutator| mutator["plugin"].as_str()));
        load_object(document, located, &mut |mutator| Some(catalog.load(&mutator.plugin)))
    })?;
    Ok(PolicySet::new(policies.into_iter().map(Arc::new)))
}
