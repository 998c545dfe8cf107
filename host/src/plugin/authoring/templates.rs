//! The files that podloom carries for plugin projects.

use std::collections::BTreeMap;

use super::bindings::{HandleApi, go, python, typescript};
use super::language::{Language, PluginWorld};
use crate::support::error::Result;

/// Texts by their paths.
pub type ProjectFiles = BTreeMap<String, String>;

type Embedded = &'static [(&'static str, &'static str)];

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

const WIT: Embedded = embed!("vendor/wit/v1": "plugin.wit", "pods.wit", "nodes.wit");
const RUST_SDK: Embedded = embed!("vendor/sdk/src":
    "lib.rs", "arena.rs", "guest.rs", "handle.rs", "plugin.rs", "removals.rs", "testing.rs",
    "model/mod.rs", "model/check.rs", "model/defaults.rs", "model/edit.rs", "model/footprint.rs",
    "model/grant.rs", "model/journal.rs", "model/limit_range.rs", "model/names.rs", "model/node.rs",
    "model/node_rules.rs", "model/pod_labels.rs", "model/quantity.rs", "model/read.rs",
    "model/totals.rs", "model/types.rs", "model/wire.rs",
    "model/pod/mod.rs", "model/pod/details.rs", "model/pod/fields.rs", "model/pod/placement.rs", "model/pod/resources.rs",
    "model/pod/claims.rs", "model/pod/earlier.rs", "model/pod/facts.rs", "model/pod/lifecycle.rs",
    "model/pod/removals.rs", "model/pod/result.rs", "model/pod/tolerations.rs", "model/pod/view.rs",
);
const GO_SDK: Embedded = embed!("scaffold/go/sdk":
    "go.mod", "abi_wasm.go", "calls.go", "host_native.go", "host_wasm.go", "plugin.go", "quantity.go",
    "settings.go", "tags.go", "uint128.go", "internal/native/native.go", "podloomtest/podloomtest.go",
);
const PYTHON_SDK: Embedded = embed!("scaffold/python/podloom":
    "__init__.py", "checks.py", "component.py", "mutator.py", "places.py", "quantity.py", "refusals.py",
    "settings.py", "tracebacks.py",
);
const TYPESCRIPT_SDK: Embedded = embed!("scaffold/typescript/sdk":
    "build.mjs", "checks.ts", "component.ts", "console.ts", "index.ts", "mutator.ts", "places.ts",
    "quantity.ts", "refusals.ts", "runtime.mjs", "settings.ts",
);

fn add(files: &mut ProjectFiles, folder: &str, embedded: &[(&str, &str)]) {
    files.extend(embedded.iter().map(|(file, text)| (format!("{folder}{file}"), (*text).into())));
}

/// The contract, below a package of one world, so that no build has to be told which.
fn add_wit(files: &mut ProjectFiles, api: &HandleApi) {
    let HandleApi { name, version, .. } = api;
    let world = format!(
        "package local:plugin;\n\nworld plugin {{\n    include podloom:plugin/{name}-mutator@{version};\n}}\n"
    );
    files.insert("wit/world.wit".into(), world);
    add(files, "wit/deps/podloom/", WIT);
}

/// A copy of the SDK, with paths from its own folder.
pub fn sdk(language: Language, world: PluginWorld) -> Result<ProjectFiles> {
    let (mut files, api) = (ProjectFiles::new(), HandleApi::read(WIT, world.handle())?);
    match language {
        Language::Rust => {
            add(
                &mut files,
                "",
                &[("Cargo.toml", include_str!("../../../vendor/sdk/manifest.toml"))],
            );
            add(&mut files, "src/", RUST_SDK);
            add(&mut files, "wit/v1/", WIT);
        }
        Language::Go => {
            add(&mut files, "", GO_SDK);
            files.insert("api.go".into(), go::api(&api));
            files.insert("imports_wasm.go".into(), go::imports(&api));
            files.insert("imports_native.go".into(), go::native_imports(&api));
            add_wit(&mut files, &api);
        }
        Language::Python => {
            add(&mut files, "", PYTHON_SDK);
            files.insert("api.py".into(), python::write(&api));
            add_wit(&mut files, &api);
        }
        Language::Typescript => {
            add(&mut files, "", TYPESCRIPT_SDK);
            files.insert("api.ts".into(), typescript::write(&api));
            add_wit(&mut files, &api);
            // componentize-qjs never gives a borrowed handle back, so the plugin owns its handle.
            for text in files.values_mut() {
                *text = text.replace("borrow<pod>", "pod").replace("borrow<node>", "node");
            }
        }
    }
    Ok(files)
}

/// The files of a new project that are its author's own, with placeholders for its name and summary.
pub fn own(language: Language, world: PluginWorld) -> ProjectFiles {
    let (source, beside, ignored): (_, Embedded, _) = match language {
        Language::Rust => (
            world.either(template!("rust/pod.rs"), template!("rust/node.rs")),
            &[("Cargo.toml", template!("rust/manifest.toml"))],
            "/target\n",
        ),
        Language::Go => (
            world.either(template!("go/pod.go"), template!("go/node.go")),
            embed!("scaffold/go": "go.mod", "plugin_test.go"),
            "",
        ),
        Language::Python => (
            world.either(template!("python/pod.py"), template!("python/node.py")),
            embed!("scaffold/python": "requirements.txt"),
            "__pycache__\n/.venv\n",
        ),
        Language::Typescript => (
            world.either(template!("typescript/pod.ts"), template!("typescript/node.ts")),
            embed!("scaffold/typescript": "package.json", "tsconfig.json"),
            "/node_modules\n",
        ),
    };
    let layout = language.layout();
    let readme = template!("README.md")
        .replace("SETUP\n", layout.setup)
        .replace("SOURCE", layout.source)
        .replace("`SDK`", &format!("`{}/`", layout.sdk));
    let ignored = format!("{ignored}/*.wasm\n/*.wasm.gz\n");
    let cases: Embedded = world.either(
        embed!("scaffold/pod": "cases.yaml", "policy.yaml"),
        embed!("scaffold/node": "cases.yaml", "policy.yaml"),
    );
    let mut files = ProjectFiles::new();
    add(
        &mut files,
        "",
        &[(layout.source, source), ("README.md", &readme), (".gitignore", &ignored)],
    );
    add(&mut files, "", beside);
    add(&mut files, "", cases);
    files
}

/// The digest and the path of each SDK file of the releases that kept no record of what they copied.
pub fn released_files() -> impl Iterator<Item = (&'static str, &'static str)> {
    template!("released.sha256").lines().filter_map(|line| line.split_once("  "))
}
