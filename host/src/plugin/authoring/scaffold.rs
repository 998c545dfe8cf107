//! New plugin projects. Each gets its own copy of an SDK and of the WIT, so it builds anywhere.

use std::fs;
use std::path::Path;

use super::bindings::{HandleApi, python, typescript};
use crate::model::names;
use crate::support::error::{Context, Problem, Result};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Rust,
    Python,
    /// The project takes plain JavaScript too
    #[value(alias = "javascript")]
    Typescript,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum PluginWorld {
    /// Edits pod templates, in a SchedulingPolicy
    Pod,
    /// Edits nodes, in a NodePolicy
    Node,
}

/// The name that the templates use.
const PLACEHOLDER: &str = "team-pool";

macro_rules! template {
    ($file:expr) => {
        include_str!(concat!("../../../scaffold/", $file))
    };
}

macro_rules! embed {
    ($folder:literal: $($file:literal),* $(,)?) => {
        &[$(($file, include_str!(concat!("../../../", $folder, "/", $file)))),*]
    };
}

type Files = &'static [(&'static str, &'static str)];

const POD: Files = embed!("scaffold/pod": "cases.yaml", "policy.yaml");
const NODE: Files = embed!("scaffold/node": "cases.yaml", "policy.yaml");
const RUST: Files = &[
    ("Cargo.toml", template!("rust/manifest.toml")),
    ("sdk/Cargo.toml", include_str!("../../../vendor/sdk/manifest.toml")),
];
const PYTHON: Files = embed!("scaffold/python":
    "requirements.txt", "podloom/__init__.py", "podloom/checks.py", "podloom/component.py",
    "podloom/mutator.py", "podloom/settings.py", "podloom/tracebacks.py",
);
const TYPESCRIPT: Files = embed!("scaffold/typescript":
    "package.json", "tsconfig.json", "sdk/build.mjs", "sdk/checks.ts", "sdk/component.ts",
    "sdk/console.ts", "sdk/index.ts", "sdk/mutator.ts", "sdk/settings.ts",
);
const WIT: Files = embed!("vendor/wit/v1": "plugin.wit", "pods.wit", "nodes.wit");
const SDK: Files = embed!("vendor/sdk/src":
    "lib.rs", "arena.rs", "guest.rs", "handle.rs", "plugin.rs", "testing.rs",
    "model/mod.rs", "model/check.rs", "model/defaults.rs", "model/edit.rs", "model/footprint.rs",
    "model/grant.rs", "model/journal.rs", "model/limit_range.rs", "model/names.rs", "model/node.rs",
    "model/node_rules.rs", "model/pod_labels.rs", "model/quantity.rs", "model/read.rs",
    "model/totals.rs", "model/types.rs", "model/wire.rs",
    "model/pod/mod.rs", "model/pod/details.rs", "model/pod/fields.rs", "model/pod/placement.rs", "model/pod/resources.rs",
    "model/pod/claims.rs", "model/pod/facts.rs", "model/pod/lifecycle.rs",
    "model/pod/removals.rs", "model/pod/result.rs", "model/pod/tolerations.rs", "model/pod/view.rs",
);

/// A project's files, each with its path.
#[derive(Default)]
struct Project(Vec<(String, String)>);

/// What a README says that depends on the language.
struct Guide {
    source: &'static str,
    sdk: &'static str,
    setup: &'static str,
}

impl PluginWorld {
    fn either<T>(self, pod: T, node: T) -> T {
        match self {
            Self::Pod => pod,
            Self::Node => node,
        }
    }
}

impl Language {
    fn guide(self) -> Guide {
        match self {
            Self::Rust => Guide { source: "src/lib.rs", sdk: "sdk/", setup: "" },
            Self::Python => Guide {
                source: "plugin.py",
                sdk: "podloom/",
                setup: "pip install -r requirements.txt\n",
            },
            Self::Typescript => Guide { source: "plugin.ts", sdk: "sdk/", setup: "npm install\n" },
        }
    }

    /// The commands, a line each, that install its tools in a new project.
    pub fn setup(self) -> &'static str {
        self.guide().setup
    }
}

impl Project {
    fn file(&mut self, path: &str, text: impl Into<String>) {
        self.0.push((path.to_owned(), text.into()));
    }

    fn files(&mut self, folder: &str, files: Files) {
        files.iter().for_each(|(file, text)| self.file(&format!("{folder}{file}"), *text));
    }

    /// The contract, below a package of one world, so that no build has to be told which.
    fn wit(&mut self, folder: &str, handle: &str, adapt: fn(&str) -> String) {
        let world = format!(
            "package local:plugin;\n\nworld plugin {{\n    include podloom:plugin/{handle}-mutator@1.2.0;\n}}\n"
        );
        self.file(&format!("{folder}/world.wit"), world);
        WIT.iter().for_each(|(file, text)| {
            self.file(&format!("{folder}/deps/podloom/{file}"), adapt(text))
        });
    }

    fn new(language: Language, world: PluginWorld) -> Result<Self> {
        let (mut project, handle) = (Self::default(), world.either("pod", "node"));
        let (source, ignored) = match language {
            Language::Rust => {
                project.files("", RUST);
                project.files("sdk/src/", SDK);
                project.files("sdk/wit/v1/", WIT);
                (world.either(template!("rust/pod.rs"), template!("rust/node.rs")), "/target\n")
            }
            Language::Python => {
                project.files("", PYTHON);
                project.file("podloom/api.py", python::write(&HandleApi::read(WIT, handle)?));
                project.wit("podloom/wit", handle, str::to_owned);
                let source = world.either(template!("python/pod.py"), template!("python/node.py"));
                (source, "__pycache__\n/.venv\n")
            }
            Language::Typescript => {
                project.files("", TYPESCRIPT);
                project.file("sdk/api.ts", typescript::write(&HandleApi::read(WIT, handle)?));
                // componentize-qjs never gives a borrowed handle back, so the plugin owns its handle.
                project.wit("sdk/wit", handle, |text| {
                    text.replace("borrow<pod>", "pod").replace("borrow<node>", "node")
                });
                let source =
                    world.either(template!("typescript/pod.ts"), template!("typescript/node.ts"));
                (source, "/node_modules\n")
            }
        };
        let guide = language.guide();
        let readme = template!("README.md")
            .replace("SETUP\n", guide.setup)
            .replace("SOURCE", guide.source)
            .replace("`SDK`", &format!("`{}`", guide.sdk));
        project.file("README.md", readme);
        project.file(guide.source, source);
        project.file(".gitignore", format!("{ignored}/*.wasm\n"));
        project.files("", world.either(POD, NODE));
        Ok(project)
    }
}

pub fn create(name: &str, language: Language, world: PluginWorld) -> Result<()> {
    let is_word = name.len() <= 63
        && !name.contains('.')
        && name.starts_with(|c: char| c.is_ascii_lowercase());
    if !is_word || names::dns_subdomain(name).is_err() {
        return Err(Problem::input(format!("`{name}` cannot name a plugin"))
            .hint("use at most 63 lower-case letters, digits and `-`, starting with a letter"));
    }
    let summary = world.either(
        "Runs each team's pods on that team's node pool",
        "Reserves each team's nodes with a taint",
    );
    let Project(files) = Project::new(language, world)?;
    fs::create_dir(name).cannot(format_args!("make the folder {name}"))?;
    for (file, text) in files {
        let path = Path::new(name).join(&file);
        // The SDKs and the WIT are copied as they are.
        let is_own = !file.contains('/') || file == language.guide().source;
        let text =
            if is_own { text.replace("SUMMARY", summary).replace(PLACEHOLDER, name) } else { text };
        fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| fs::write(&path, text))
            .cannot(format_args!("write {}", path.display()))?;
    }
    Ok(())
}
