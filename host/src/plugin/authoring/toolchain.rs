//! Builds Rust plugins into components. The project's own xtask compiles this file too, so it uses
//! nothing from the rest of the crate.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use wit_component::ComponentEncoder;

const TARGET: &str = "wasm32-unknown-unknown";
/// The release for which conda-forge has both the compiler and this target's library.
const FALLBACK_RUST: &str = "1.96.0";

fn has_target(rustc: &Path) -> bool {
    let output =
        Command::new(rustc).args(["--print", "target-libdir", "--target", TARGET]).output();
    output.is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
}

fn fallback_home() -> Option<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(cache.join(format!("podloom/toolchain/rust-{FALLBACK_RUST}")))
}

fn host_triple(rustc: &Path) -> Option<String> {
    let output = Command::new(rustc).args(["--print", "host-tuple"]).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The user's own compiler if it has the target, or else conda-forge's, fetched on first use.
fn wasm_rustc() -> Result<PathBuf, String> {
    let installed = env::var_os("RUSTC").map_or_else(|| PathBuf::from("rustc"), PathBuf::from);
    if has_target(&installed) {
        return Ok(installed);
    }
    let advice = format!(
        "no Rust compiler with the {TARGET} target was found: run `rustup target add {TARGET}`, \
         or install micromamba so that one can be fetched from conda-forge"
    );
    let (home, triple) = fallback_home().zip(host_triple(&installed)).ok_or(&advice)?;
    let fallback = home.join("bin/rustc");
    if !has_target(&fallback) {
        eprintln!("fetching Rust {FALLBACK_RUST} with {TARGET} into {}", home.display());
        let packages =
            ["rust".to_owned(), format!("rust-std-{TARGET}"), format!("rust-std-{triple}")];
        Command::new("micromamba")
            .args([
                "create",
                "--yes",
                "--quiet",
                "--no-deps",
                "--override-channels",
                "-c",
                "conda-forge",
                "-p",
            ])
            .arg(&home)
            .args(packages.map(|package| format!("{package}={FALLBACK_RUST}")))
            .stdout(std::io::stderr())
            .status()
            .map_err(|_| &advice)?;
    }
    if has_target(&fallback) { Ok(fallback) } else { Err(advice) }
}

/// Runs `cargo build` in `project` and returns each library's name with its component.
pub fn build(project: &Path, cargo_args: &[String]) -> Result<Vec<(String, Vec<u8>)>, String> {
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home =
        cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo"))).unwrap_or_default();
    // Panic messages hold source paths, which should say nothing of the machine that built them.
    let registries =
        std::fs::read_dir(cargo_home.join("registry/src")).into_iter().flatten().flatten();
    let mut flags: Vec<_> = registries
        .map(|entry| format!("--remap-path-prefix={}=crates", entry.path().display()))
        .collect();
    // A smaller stack than the default megabyte leaves less memory to map and reset for each call.
    flags.push("-Clink-arg=-zstack-size=262144".to_owned());

    let output = Command::new("cargo")
        .current_dir(project)
        .args(["build", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"])
        .args(cargo_args)
        .env("RUSTC", wasm_rustc()?)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| {
            format!("cannot run cargo ({error}): install Rust from https://rustup.rs")
        })?;
    if !output.status.success() {
        return Err("cargo could not build the plugin".to_owned());
    }
    let messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let files =
        messages.flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default());
    let modules =
        files.filter_map(|file| file.as_str().filter(|f| f.ends_with(".wasm")).map(PathBuf::from));
    modules
        .map(|module| {
            let name = module.file_stem().unwrap_or_default().to_string_lossy().replace('_', "-");
            let bytes =
                std::fs::read(&module).map_err(|error| format!("{}: {error}", module.display()))?;
            let encoder = ComponentEncoder::default().validate(true).module(&bytes);
            let component = encoder.and_then(|mut encoder| encoder.encode());
            let component =
                component.map_err(|why| format!("`{name}` is no component: {why:#}"))?;
            Ok((name, component))
        })
        .collect()
}
