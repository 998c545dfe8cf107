//! Finds the plugin that a policy names: a file in a plugin folder, a bundled component, or an OCI
//! artifact. All three go through the same loader.

use std::any::Any;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use parking_lot::Mutex;

use super::oci;
use super::sandbox::{CompiledPlugin, Sandbox};
use crate::model::names;
use crate::support::disk::{self, FileStamp};
use crate::support::error::{Context, Problem, Result};
use crate::support::text::suggestion;

macro_rules! bundled {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../bundled/", $name, ".wasm")))),*]
    };
}

const BUNDLED: &[(&str, &[u8])] = bundled![
    "architecture",
    "container-resources",
    "deny",
    "guardrails",
    "machine-class",
    "metadata",
    "namespace-placement",
    "node-affinity",
    "node-gate",
    "node-labels",
    "node-selector",
    "pod-resources",
    "priority-class",
    "runtime-class",
    "scheduler",
    "spread",
    "tolerations",
];

/// How a plugin's file ends. Where a folder has both, the first counts.
const ENDINGS: [&str; 2] = [".wasm", ".wasm.gz"];
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The name of the plugin in a file of this name.
pub fn plugin_name(file: &str) -> Option<&str> {
    ENDINGS.iter().find_map(|ending| file.strip_suffix(ending))
}

pub fn is_bundled_name(name: &str) -> bool {
    BUNDLED.iter().any(|(bundled, _)| *bundled == name)
}

/// Where a plugin's bytes are. A loaded plugin is reused for as long as its origin stays equal.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Bundled(usize),
    File(PathBuf, FileStamp),
    Registry(String),
}

#[derive(Default)]
struct CatalogEntry {
    /// Held while loading, so that two policies that name one plugin compile it once.
    loading: Mutex<()>,
    loaded: Mutex<Option<(Origin, Result<Arc<CompiledPlugin>>)>>,
}

/// Told a plugin's name and size when it must be compiled. What it returns is dropped when that ends.
pub type CompileObserver = fn(&str, usize) -> Box<dyn Any>;

pub struct Catalog {
    on_compile: CompileObserver,
    pub sandbox: Sandbox,
    folders: Vec<PathBuf>,
    max_bytes: u64,
    pub registry: oci::Registry,
    slots: Mutex<HashMap<String, Arc<CatalogEntry>>>,
}

impl Catalog {
    pub fn new(
        sandbox: Sandbox,
        folders: Vec<PathBuf>,
        max_bytes: u64,
        registry: oci::Registry,
        on_compile: CompileObserver,
    ) -> Result<Self> {
        for folder in &folders {
            std::fs::read_dir(folder)
                .cannot(format_args!("read the plugin folder {}", folder.display()))?;
        }
        Ok(Self { on_compile, sandbox, folders, max_bytes, registry, slots: Mutex::default() })
    }

    /// The names of the bundled plugins and of those in the plugin folders.
    pub fn names(&self) -> BTreeSet<String> {
        let files = self.folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
        let files =
            files.filter_map(|file| Some(plugin_name(file.file_name().to_str()?)?.to_owned()));
        files
            .filter(|name| !name.starts_with('.'))
            .chain(BUNDLED.iter().map(|(name, _)| (*name).into()))
            .collect()
    }

    /// A file shadows a bundled plugin of the same name.
    pub fn origin(&self, reference: &str) -> Result<Origin> {
        if reference.starts_with(oci::SCHEME) {
            return oci::parse(reference).map(|_| Origin::Registry(reference.to_owned()));
        }
        // A name holds no slash, so a policy cannot reach a file outside the plugin folders.
        let is_name = !reference.is_empty() && names::label_value(reference).is_ok();
        let mut files =
            self.folders.iter().filter(|_| is_name).flat_map(|folder| {
                ENDINGS.map(|ending| folder.join(format!("{reference}{ending}")))
            });
        let file =
            files.find_map(|path| FileStamp::of(&path).map(|stamp| Origin::File(path, stamp)));
        let bundled = || BUNDLED.iter().position(|(name, _)| *name == reference);
        if let Some(origin) = file.or_else(|| bundled().map(Origin::Bundled)) {
            return Ok(origin);
        }
        let hint = if is_name && plugin_name(reference).is_none() {
            suggestion(reference, "plugins", self.names().iter().map(String::as_str))
        } else {
            "name a bundled plugin, NAME for NAME.wasm in --plugin-dir, or oci://…".to_owned()
        };
        Err(Problem::input(format!("there is no plugin `{reference}`")).hint(hint))
    }

    /// The plugin if it can be had in a moment: one that is loaded, or a bundled one, which is small.
    pub fn at_hand(&self, reference: &str) -> Option<Result<Arc<CompiledPlugin>>> {
        self.peek(reference).or_else(|| self.is_bundled(reference).then(|| self.load(reference)))
    }

    pub fn is_bundled(&self, reference: &str) -> bool {
        matches!(self.origin(reference), Ok(Origin::Bundled(_)))
    }

    fn peek(&self, reference: &str) -> Option<Result<Arc<CompiledPlugin>>> {
        let origin = match self.origin(reference) {
            Ok(origin) => origin,
            Err(problem) => return Some(Err(problem)),
        };
        let slot = self.slots.lock().get(reference)?.clone();
        let loaded = slot.loaded.lock();
        loaded.as_ref().filter(|(source, _)| *source == origin).map(|(_, plugin)| plugin.clone())
    }

    pub fn load(&self, reference: &str) -> Result<Arc<CompiledPlugin>> {
        let origin = self.origin(reference)?;
        let slot = self.slots.lock().entry(reference.to_owned()).or_default().clone();
        let _loading = slot.loading.lock();
        if let Some(plugin) = self.peek(reference) {
            return plugin;
        }
        let plugin = match &origin {
            Origin::Bundled(index) => self.compile(reference, BUNDLED[*index].1),
            Origin::File(path, _) => self.load_file(path),
            // A failed pull is not remembered: the registry may be back next time.
            Origin::Registry(reference) => {
                self.compile(reference, &self.registry.pull(reference)?.1)
            }
        };
        *slot.loaded.lock() = Some((origin, plugin.clone()));
        plugin
    }

    /// Loads those of the plugins that are on this machine side by side, for [`Self::load`] to find.
    pub fn warm<'a>(&self, references: impl IntoIterator<Item = &'a str>) {
        let local: BTreeSet<_> = references
            .into_iter()
            .filter(|reference| !reference.starts_with(oci::SCHEME))
            .collect();
        // Not rayon's threads: compiling uses those, and one that waits for a slot would starve it.
        std::thread::scope(|scope| {
            let unloaded = local.into_iter().filter(|reference| self.peek(reference).is_none());
            for reference in unloaded.take(16) {
                let _ =
                    std::thread::Builder::new().spawn_scoped(scope, move || self.load(reference));
            }
        });
    }

    /// On the command line, unlike in a policy, a plugin may also be named by its path.
    pub fn load_argument(&self, plugin: &str) -> Result<Arc<CompiledPlugin>> {
        let is_path = !plugin.starts_with(oci::SCHEME)
            && (plugin_name(plugin).is_some() || plugin.contains('/'));
        if is_path { self.load_file(Path::new(plugin)) } else { self.load(plugin) }
    }

    pub fn load_file(&self, path: &Path) -> Result<Arc<CompiledPlugin>> {
        self.compile(&path.display().to_string(), &self.read_file(path)?)
    }

    /// The files of the plugins that have been loaded from the plugin folders.
    pub fn loaded_files(&self) -> BTreeSet<PathBuf> {
        let file = |slot: &Arc<CatalogEntry>| match &*slot.loaded.lock() {
            Some((Origin::File(path, _), _)) => Some(path.clone()),
            _ => None,
        };
        self.slots.lock().values().filter_map(file).collect()
    }

    /// The component in a file. The size limit holds both before and after it is unpacked.
    pub fn read_file(&self, path: &Path) -> Result<Vec<u8>> {
        let unpack = |bytes: Vec<u8>| match bytes.starts_with(&GZIP_MAGIC) {
            true => disk::read_limited(MultiGzDecoder::new(&bytes[..]), self.max_bytes),
            false => Ok(bytes),
        };
        disk::read_file(path, self.max_bytes).and_then(unpack).map_err(|error| {
            let problem =
                Problem::input(format!("cannot read the plugin {}: {error}", path.display()));
            match error.kind() {
                std::io::ErrorKind::FileTooLarge => problem.hint("raise --max-plugin-size"),
                _ => problem,
            }
        })
    }

    pub fn compile(&self, name: &str, bytes: &[u8]) -> Result<Arc<CompiledPlugin>> {
        let plugin = self.sandbox.load(bytes, || (self.on_compile)(name, bytes.len()));
        plugin.map_err(|problem| problem.at(format_args!("cannot load plugin `{name}`")))
    }

    /// Frees each plugin that is not in use, not bundled, and not in a plugin folder.
    pub fn forget_unused(&self, in_use: &BTreeSet<String>) {
        let on_offer = self.names();
        self.slots
            .lock()
            .retain(|reference, _| in_use.contains(reference) || on_offer.contains(reference));
    }
}
