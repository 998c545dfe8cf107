//! The container image, and the other files of a release, made by the real `cargo xtask`.

use super::*;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn xtask_image(args: &[&str]) -> Output {
    xtask("image", args)
}

pub fn xtask(verb: &str, args: &[&str]) -> Output {
    let mut cargo = Command::new(env!("CARGO"));
    // Cargo sets these for a test. Passed on, they make build scripts that watch them run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    // A relative CARGO_TARGET_DIR would mean another folder here.
    cargo.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    cargo.args(["xtask", verb]).args(args).current_dir(repository("")).run()
}

/// The archive of the binary under test. It is made once, since that takes seconds.
pub fn archive() -> &'static str {
    static ARCHIVE: LazyLock<&str> = LazyLock::new(|| {
        let (path, scratch) = (
            concat!(env!("CARGO_TARGET_TMPDIR"), "/podloom-image.tar"),
            Scratch(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()),
        );
        // Moved into place, since a runner may give each test a process of its own.
        xtask_image(&["--binary", PODLOOM, "--output", &scratch.path("image.tar")]).ok();
        fs::rename(scratch.path("image.tar"), path).unwrap();
        path
    });
    &ARCHIVE
}
