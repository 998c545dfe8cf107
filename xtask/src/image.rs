//! `cargo xtask image`: the container image as an archive, made with no container engine.
//!
//! Its bytes depend only on the binary, the libraries that it loads, and the lock file.

mod executable;
mod layout;

use std::path::{Path, PathBuf};

pub use executable::{Executable, LIBRARIES_BESIDE};
use layout::Layout;
use serde_json::json;

use crate::archive::{self, Files};
use crate::{VERSION, flags, release_build};

const USAGE: &str = "usage: cargo xtask image [--binary FILE] --output FILE.tar";

pub fn command(args: &[String]) -> Result<(), String> {
    let [binary, output] = flags(args, ["--binary", "--output"]).ok_or(USAGE)?;
    let output = Path::new(output.last().ok_or(USAGE)?);
    let binary = match binary.last() {
        Some(given) => PathBuf::from(given),
        None if cfg!(target_os = "linux") => release_build::plain()?,
        None => {
            return Err(
                "the image holds a Linux binary: build it on Linux, or with deploy/Dockerfile"
                    .to_owned(),
            );
        }
    };
    let image = build(&[&Executable::read(&binary)?])?;
    archive::write(output, &image)?;
    println!("{}: podloom:{VERSION}, {:.1} MB", output.display(), image.len() as f64 / 1e6);
    Ok(())
}

/// An archive with an image for each executable.
pub fn build(executables: &[&Executable]) -> Result<Vec<u8>, String> {
    let settings = json!({
        // A number, or the kubelet cannot check runAsNonRoot.
        "User": "65532:65532",
        "Entrypoint": ["/podloom"],
        // The cache of compiled plugins goes under HOME, whichever user runs the image.
        "Env": ["HOME=/tmp", format!("LD_LIBRARY_PATH=/{}", executable::LIBRARY_FOLDER)],
    });
    let mut layout = Layout::default();
    for executable in executables {
        let mut files = Files::default();
        for (path, contents) in executable.libraries()? {
            files.add(&path, 0o755, contents);
        }
        files.add("podloom", 0o755, &*executable.stripped);
        files.add("etc/ssl/certs/ca-certificates.crt", 0o644, authorities());
        files.add("etc/nsswitch.conf", 0o644, "hosts: files dns\n");
        files.add_folder("tmp", 0o1777);
        layout.add_image(&files, executable.architecture, settings.clone())?;
    }
    layout.pack()
}

/// Mozilla's roots. The build machine's own bundle may hold private authorities, and differs between machines.
fn authorities() -> String {
    let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
    let style = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    roots.map(|root| pem::encode_config(&pem::Pem::new("CERTIFICATE", &**root), style)).collect()
}
