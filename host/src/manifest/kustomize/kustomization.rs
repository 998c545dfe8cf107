//! The files that one Kustomization or Component lists.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::manifest::patch::Patch;
use crate::manifest::source::Source;
use crate::support::error::Result;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const PATCH: &str = "a patch";
const SETTINGS: &str = "settings for the build";
const DATA: &str = "data";

/// The other places that name a file, by the keys that lead to its name.
const LISTS: [(&[&str], &str); 11] = [
    (&["configMapGenerator", "files"], DATA),
    (&["secretGenerator", "files"], DATA),
    (&["helmCharts", "valuesFile"], DATA),
    (&["helmCharts", "additionalValuesFiles"], DATA),
    (&["helmChartInflationGenerator", "values"], DATA),
    (&["replacements", "path"], SETTINGS),
    (&["openapi", "path"], SETTINGS),
    (&["configurations"], SETTINGS),
    (&["crds"], SETTINGS),
    (&["generators"], SETTINGS),
    (&["validators"], SETTINGS),
];

/// All its paths are real ones, of files and folders that exist.
#[derive(Default)]
pub struct Kustomization {
    /// Its file, as messages name it.
    pub name: String,
    folder: PathBuf,
    pub resources: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    pub patches: Vec<Patch>,
    pub name_prefix: String,
    pub name_suffix: String,
    /// Files that are no objects of the build, with what each is.
    pub others: Vec<(PathBuf, &'static str)>,
}

/// What the keys lead to, through any lists on the way. kustomize ignores the case of keys.
fn values_at<'v>(value: &'v Value, keys: &[&str]) -> Vec<&'v Value> {
    match (value, keys.split_first()) {
        (Value::Array(items), _) => items.iter().flat_map(|item| values_at(item, keys)).collect(),
        (_, None) => vec![value],
        (Value::Object(map), Some((key, rest))) => {
            let named = map.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key));
            named.flat_map(|(_, child)| values_at(child, rest)).collect()
        }
        _ => Vec::new(),
    }
}

fn texts_at<'v>(value: &'v Value, keys: &[&str]) -> Vec<&'v str> {
    values_at(value, keys).into_iter().filter_map(Value::as_str).collect()
}

/// From the working folder, where that is shorter.
fn shown(path: &Path) -> PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).to_owned()
}

impl Kustomization {
    /// `None` for a folder that has none.
    pub fn read(folder: &Path) -> Option<Result<Self>> {
        let file =
            shown(&FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())?);
        let read = |values: Vec<Value>| {
            let (name, folder) = (file.display().to_string(), folder.to_owned());
            let mut kustomization = Self { name, folder, ..Self::default() };
            kustomization.add(&values.into());
            kustomization
        };
        Some(Source::open(&file).and_then(|source| source.values()).map(read))
    }

    fn resolve(&self, name: &str) -> Option<PathBuf> {
        self.folder.join(name).canonicalize().ok()
    }

    fn add(&mut self, listing: &Value) {
        let paths =
            |key| texts_at(listing, &[key]).into_iter().filter_map(|name| self.resolve(name));
        (self.resources, self.components) =
            (paths("resources").chain(paths("bases")).collect(), paths("components").collect());
        [self.name_prefix, self.name_suffix] =
            ["namePrefix", "nameSuffix"].map(|key| texts_at(listing, &[key]).concat());
        for (keys, what) in LISTS {
            for text in texts_at(listing, keys) {
                // A generator may give a file another name, as KEY=FILE.
                let name = text.split_once('=').map_or(text, |(_, file)| file);
                self.others.extend(self.resolve(name).map(|file| (file, what)));
            }
        }
        for key in ["patches", "patchesStrategicMerge", "patchesJson6902"] {
            values_at(listing, &[key]).into_iter().for_each(|entry| self.add_patches(entry));
        }
        let mut seen = HashSet::new();
        for text in texts_at(listing, &["transformers"]) {
            self.add_transformers(text, &mut seen);
        }
    }

    /// The documents of a file that `text` names, which is noted as `what`, or else those in `text` itself.
    fn take(&mut self, text: &str, what: &'static str) -> (String, Vec<Value>) {
        let (name, source) = match self.resolve(text).filter(|file| file.is_file()) {
            Some(file) => {
                let source = Source::open(&file);
                self.others.push((file.clone(), what));
                (shown(&file).display().to_string(), source)
            }
            None => (self.name.clone(), Source::from_bytes(String::new(), None, text.into())),
        };
        // kustomize itself reports what is wrong in one.
        (name, source.and_then(|source| source.values()).unwrap_or_default())
    }

    /// An entry is a file's name or a patch's text, or has one of those beside a `target`.
    fn add_patches(&mut self, entry: &Value) {
        let target = values_at(entry, &["target"]).first().copied().unwrap_or(&Value::Null);
        let keys = ["path", "paths", "patch", "patches", "jsonOp"];
        let texts = keys.into_iter().flat_map(|key| texts_at(entry, &[key])).chain(entry.as_str());
        for text in texts {
            let (origin, documents) = self.take(text, PATCH);
            let patches = documents.iter().map(|document| Patch::new(&origin, target, document));
            self.patches.extend(patches);
        }
    }

    /// `text` is a file of transformers, a folder whose kustomization lists them, or one's own text.
    fn add_transformers(&mut self, text: &str, seen: &mut HashSet<PathBuf>) {
        if let Some(folder) = self.resolve(text).filter(|path| path.is_dir()) {
            let files =
                FILE_NAMES.iter().map(|name| folder.join(name)).filter(|file| file.is_file());
            let unseen = files.filter(|file| seen.insert(file.clone()));
            let listing: Value = unseen.flat_map(|file| Source::open(&file)?.values()).collect();
            for name in
                [texts_at(&listing, &["resources"]), texts_at(&listing, &["bases"])].concat()
            {
                self.add_transformers(&folder.join(name).to_string_lossy(), seen);
            }
            return;
        }
        for transformer in self.take(text, SETTINGS).1 {
            if transformer["kind"].as_str().is_some_and(|kind| kind.starts_with("Patch")) {
                self.add_patches(&transformer);
            }
            let replacements = texts_at(&transformer, &["replacements", "path"]).into_iter();
            let files: Vec<_> = replacements.filter_map(|name| self.resolve(name)).collect();
            self.others.extend(files.into_iter().map(|file| (file, SETTINGS)));
        }
    }
}
