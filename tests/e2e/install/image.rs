//! `cargo xtask image`. The tests on a real kubelet run what it makes.

use std::fs;
use std::process::Command;

use crate::plugins::oci::Registry;
use crate::support::image::{VERSION, archive, xtask_image};
use crate::support::*;

/// Unpacks with another tar than the one that packed, and returns the names of the files.
pub fn unpack(archive: &str, folder: &str) -> Vec<String> {
    fs::create_dir_all(folder).unwrap();
    let names = Command::new("tar").args(["-xvf", archive, "-C", folder]).run().ok();
    names.lines().filter(|name| !name.ends_with('/')).map(str::to_owned).collect()
}

#[test]
fn the_same_binary_gives_the_same_bytes() {
    let (first, scratch) = (archive(), Scratch::new());
    // The copy has another name, time and mode.
    let copy = scratch.write("copy", fs::read(PODLOOM).unwrap());
    xtask_image(&["--binary", &copy, "--output", &scratch.path("second.tar")]).ok();
    assert!(fs::read(first).unwrap() == fs::read(scratch.path("second.tar")).unwrap());
}

#[test]
fn dockers_manifest_leads_to_a_non_root_image_with_nothing_to_spare() {
    let scratch = Scratch::new();
    unpack(archive(), &scratch.path(""));
    let manifest = &yaml(&scratch.read("manifest.json"))[0];
    assert_eq!(manifest["RepoTags"], json!([format!("podloom:{VERSION}")]));
    let config = yaml(&scratch.read(manifest["Config"].as_str().unwrap()));
    assert_eq!(config["config"]["User"], "65532:65532");

    let layer = scratch.path(manifest["Layers"][0].as_str().unwrap());
    let sum = Command::new("sh").args(["-c", "gunzip <\"$0\" | sha256sum", &layer]).run().ok();
    assert_eq!(config["rootfs"]["diff_ids"], json!([format!("sha256:{}", &sum[..64])]));

    let mut files = unpack(&layer, &scratch.path("root"));
    let loaded = Command::new("ldd").arg(PODLOOM).run().ok();
    files.retain(|path| {
        let name = path.rsplit('/').next().unwrap();
        let resolves = name.starts_with("libnss_") || name.starts_with("libresolv.");
        !(name.contains(".so") && (loaded.contains(name) || resolves))
    });
    assert_eq!(files, ["etc/nsswitch.conf", "etc/ssl/certs/ca-certificates.crt", "podloom"]);

    let stripped = scratch.path("root/podloom");
    assert!(!fs::read(&stripped).unwrap().windows(9).rev().take(4096).any(|w| w == b".shstrtab"));
    mentions(&Command::new(stripped).arg("--version").run().ok(), &[VERSION]);

    let roots = scratch.path("root/etc/ssl/certs/ca-certificates.crt");
    let listed = Command::new("openssl").args(["storeutl", "-noout", "-text", &roots]).run().ok();
    mentions(&listed, &["ISRG Root X1", "DigiCert Global Root G2", "Amazon Root CA 1"]);
}

#[test]
fn oras_pushes_the_archive_as_it_is() {
    let (registry, source) = (Registry::start(false), format!("{}:{VERSION}", archive()));
    registry.tool("oras", &format!("cp --from-oci-layout {source} --to-plain-http REPO:1")).ok();
    let pushed = registry.tool("oras", "manifest fetch --plain-http REPO:1").json();
    let packed = registry.tool("oras", &format!("manifest fetch --oci-layout {source}")).json();
    assert_eq!(pushed, packed);
    assert_eq!(pushed["layers"][0]["mediaType"], "application/vnd.oci.image.layer.v1.tar+gzip");
    let config = registry.tool("oras", "manifest fetch-config --plain-http REPO:1").json();
    assert_eq!(config["config"]["Entrypoint"], json!(["/podloom"]));
}

#[test]
fn what_is_no_runnable_linux_binary_is_refused_and_nothing_is_written() {
    let (scratch, real) = (Scratch::new(), fs::read("/bin/sh").unwrap());
    let changed = |at: usize, to: &[u8]| {
        let mut bytes = real.clone();
        bytes[at..at + to.len()].copy_from_slice(to);
        bytes
    };
    let libc = real.windows(10).position(|window| window == b"libc.so.6\0").unwrap();
    let output = scratch.path("image.tar");
    for (binary, words) in [
        (scratch.path("absent"), ["cannot read", "absent"]),
        (scratch.write("script", "#!/bin/sh\n"), ["not a 64-bit Linux executable", "ELF"]),
        (scratch.write("short", &real[..4096]), ["short", "damaged"]),
        (scratch.write("freebsd", changed(7, &[9])), ["freebsd", "another operating system"]),
        (scratch.write("mips", changed(18, &[8, 0])), ["mips", "neither amd64 nor arm64"]),
        (scratch.write("library", changed(24, &[0; 8])), ["library", "it is a library"]),
        (scratch.write("needy", changed(libc, b"libQ")), ["cannot find the libraries", "libQ.so"]),
    ] {
        xtask_image(&["--binary", &binary, "--output", &output]).fails(1, &words);
        assert!(!fs::exists(&output).unwrap());
    }
    xtask_image(&["--binary", PODLOOM]).fails(1, &["usage", "--output"]);
}
