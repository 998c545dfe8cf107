//! `cargo xtask image`: the container image as an archive, made with no container engine.
//!
//! Its bytes depend only on the binary, the libraries that it loads, and the lock file.

mod archive;
mod executable;

use std::fs;
use std::path::{Path, PathBuf};

use archive::Files;
use executable::Executable;
use serde_json::{Value, json};

const USAGE: &str = "usage: cargo xtask image [--binary FILE] --output FILE.tar";
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn command(args: &[String]) -> Result<(), String> {
    let (mut binary, mut output) = (None, None);
    for pair in args.chunks(2) {
        match pair {
            [flag, path] if flag == "--binary" => binary = Some(PathBuf::from(path)),
            [flag, path] if flag == "--output" => output = Some(PathBuf::from(path)),
            _ => return Err(USAGE.to_owned()),
        }
    }
    let output = output.ok_or(USAGE)?;
    let binary = binary.map_or_else(build_release, Ok)?;
    let image = build(&binary)?;
    fs::write(&output, &image)
        .map_err(|error| format!("cannot write {}: {error}", output.display()))?;
    println!("{}: podloom:{VERSION}, {:.1} MB", output.display(), image.len() as f64 / 1e6);
    Ok(())
}

/// Asks Cargo where the binary is, since settings can move the target folder.
fn build_release() -> Result<PathBuf, String> {
    if !cfg!(target_os = "linux") {
        return Err("the image holds a Linux binary: build it on Linux, or with deploy/Dockerfile"
            .to_owned());
    }
    let build = crate::command("cargo")
        .args(["build", "--release", "--locked", "--package=podloom"])
        .arg("--message-format=json-render-diagnostics")
        .stderr(std::process::Stdio::inherit())
        .output()
        .map_err(|error| format!("cannot run cargo: {error}"))?;
    serde_json::Deserializer::from_slice(&build.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .filter(|_| build.status.success())
        .ok_or_else(|| "the release build failed".to_owned())
}

fn build(binary: &Path) -> Result<Vec<u8>, String> {
    let executable = Executable::read(binary)?;
    let mut files = Files::default();
    for (path, contents) in executable.libraries()? {
        files.add(&path, 0o755, contents);
    }
    files.add("podloom", 0o755, executable.stripped);
    files.add("etc/ssl/certs/ca-certificates.crt", 0o644, authorities());
    files.add("etc/nsswitch.conf", 0o644, "hosts: files dns\n");
    files.add_folder("tmp", 0o1777);

    let settings = json!({
        // A number, or the kubelet cannot check runAsNonRoot.
        "User": "65532:65532",
        "Entrypoint": ["/podloom"],
        // The cache of compiled plugins goes under HOME, whichever user runs the image.
        "Env": ["HOME=/tmp", format!("LD_LIBRARY_PATH=/{}", executable::LIBRARY_FOLDER)],
    });
    archive::image(&files, executable.architecture, settings, "podloom", VERSION)
        .map_err(|error| format!("cannot pack the image: {error}"))
}

/// Mozilla's roots. The build machine's own bundle may hold private authorities, and differs between machines.
fn authorities() -> String {
    let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
    let style = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    roots.map(|root| pem::encode_config(&pem::Pem::new("CERTIFICATE", &**root), style)).collect()
}
