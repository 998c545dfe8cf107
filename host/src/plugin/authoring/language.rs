//! The languages and worlds that a plugin project can have, and how a project shows its language.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::support::error::{Problem, Result};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Language {
    Rust,
    Go,
    Python,
    /// The project takes plain JavaScript too
    #[value(alias = "javascript")]
    Typescript,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum PluginWorld {
    /// Edits pod templates, in a SchedulingPolicy
    Pod,
    /// Edits nodes, in a NodePolicy
    Node,
}

/// Where a language's projects keep things.
pub struct ProjectLayout {
    /// The plugin itself.
    pub source: &'static str,
    /// The folder with the copy of the SDK.
    pub sdk: &'static str,
    /// The commands, a line each, that install its tools in a new project.
    pub setup: &'static str,
    /// How the names of the files end that a build reads.
    pub inputs: &'static [&'static str],
    /// The file, and the words in it, by which a project refers to its copy of the SDK.
    sdk_reference: (&'static str, &'static str),
}

impl PluginWorld {
    pub fn either<T>(self, pod: T, node: T) -> T {
        match self {
            Self::Pod => pod,
            Self::Node => node,
        }
    }

    /// The resource in the WIT.
    pub fn handle(self) -> &'static str {
        self.either("pod", "node")
    }
}

impl Language {
    pub fn layout(self) -> ProjectLayout {
        match self {
            Self::Rust => ProjectLayout {
                source: "src/lib.rs",
                sdk: "sdk",
                setup: "",
                inputs: &[".rs", "Cargo.toml", "Cargo.lock"],
                sdk_reference: ("Cargo.toml", "\"sdk\""),
            },
            Self::Go => ProjectLayout {
                source: "plugin.go",
                sdk: "sdk",
                setup: "",
                inputs: &[".go", "go.mod"],
                sdk_reference: ("go.mod", "podloom => ./sdk"),
            },
            Self::Python => ProjectLayout {
                source: "plugin.py",
                sdk: "podloom",
                setup: "pip install -r requirements.txt\n",
                inputs: &[".py"],
                sdk_reference: ("plugin.py", "from podloom"),
            },
            Self::Typescript => ProjectLayout {
                source: "plugin.ts",
                sdk: "sdk",
                setup: "npm install\n",
                inputs: &[".ts", ".js", ".mjs", "package.json", "tsconfig.json"],
                sdk_reference: ("tsconfig.json", "./sdk/index.ts"),
            },
        }
    }

    /// Whether the project in this folder is written against a copy of the SDK, which it may lack.
    pub fn expects_sdk(self, folder: &Path) -> bool {
        let (file, words) = self.layout().sdk_reference;
        fs::read_to_string(folder.join(file)).is_ok_and(|text| text.contains(words))
    }

    /// The language of the project in this folder, if podloom can build one there.
    pub fn of(folder: &Path) -> Option<Self> {
        let has = |file| folder.join(file).is_file();
        [Self::Rust, Self::Python, Self::Typescript, Self::Go].into_iter().find(|language| {
            language.expects_sdk(folder)
                || has(match language {
                    Self::Rust => "Cargo.toml",
                    Self::Python => "plugin.py",
                    Self::Typescript => "sdk/build.mjs",
                    Self::Go => "sdk/host_wasm.go",
                })
        })
    }

    pub fn of_project(folder: &Path) -> Result<Self> {
        Self::of(folder).ok_or_else(|| {
            Problem::input(format!("{} holds no plugin project", folder.display()))
                .hint("run this in a folder that `podloom plugin new` made")
        })
    }
}
