//! The checks against other projects and platforms, which take too long for CI.

use std::path::Path;
use std::process::Command;

use crate::{command, finish, root, tools};

/// The program runs for seconds and its dependencies compile for minutes, so they are not optimised.
const GO_FLAGS: &str = "-gcflags=all=-N -l -dwarf=false";
/// The three releases before the one that CI uses.
const OLDER_KUBERNETES: [&str; 3] = ["1.31.4", "1.32.3", "1.33.4"];
const OPERATOR_TESTS: [&str; 3] = ["operator::", "install::chart", "install::real_node"];

pub fn check(parts: &[String]) -> Result<(), String> {
    let all = [&["karpenter", "macos", "git"][..], &OLDER_KUBERNETES].concat();
    let named: Vec<_> = parts.iter().map(String::as_str).collect();
    if let Some(unknown) = named.iter().find(|part| !all.contains(part)) {
        return Err(format!("unknown part {unknown}; the parts are {}", all.join(", ")));
    }
    let run = |part: &&str| {
        eprintln!("conformance: {part}");
        let result = match *part {
            "karpenter" => karpenter(),
            "macos" => macos(),
            "git" => finish(command("tests/install-from-source").arg("git")).map(drop),
            version => {
                finish(tests().args(OPERATOR_TESTS).env("KUBERNETES_VERSION", version)).map(drop)
            }
        };
        result.err().map(|error| format!("{part}: {error}"))
    };
    let failures: Vec<_> =
        if named.is_empty() { &all } else { &named }.iter().filter_map(run).collect();
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
}

/// With the whole workspace's features, so that it uses what `cargo xtask test` has built.
fn tests() -> Command {
    let mut cargo = command("cargo");
    cargo.args(["test", "--workspace", "--locked", "--test", "e2e", "--"]);
    cargo
}

/// Compiles for a Mac, with Zig for the parts in C. It cannot link, since that takes Apple's frameworks.
fn macos() -> Result<(), String> {
    let bin = tools("macos")?;
    let mut cargo = command("cargo");
    cargo.args([
        "check",
        "--locked",
        "--package=podloom",
        "--package=xtask",
        "--target=aarch64-apple-darwin",
    ]);
    // Zig lacks a header that mimalloc needs. This makes Cargo pass over its build script.
    cargo.arg("--config=target.aarch64-apple-darwin.mimalloc.rustc-link-lib=[]");
    cargo.env("CARGO_TARGET_DIR", format!("{bin}/../target")).env("RUSTC", format!("{bin}/rustc"));
    cargo.env("CC_aarch64_apple_darwin", format!("{bin}/macos-cc"));
    cargo.env("AR_aarch64_apple_darwin", format!("{bin}/zig ar"));
    finish(&mut cargo).map(drop)
}

fn karpenter() -> Result<(), String> {
    let (bin, ec2) = (tools("go")?, tools("ec2")?);
    let program = Path::new(&bin).join("../karpenter");
    let go = |verb: &str| {
        let mut go = command(&format!("{bin}/go"));
        go.current_dir(root().join("tests/conformance/karpenter")).env("GOTOOLCHAIN", "local");
        go.args([verb, GO_FLAGS]);
        go
    };
    finish(go("build").arg("-o").arg(&program))?;
    finish(&mut go("vet"))?;
    let mut tests = tests();
    tests.args(["plan::real_karpenter", "--ignored", "--nocapture"]);
    finish(tests.env("KARPENTER", program).env("EC2_PYTHON", format!("{ec2}/python"))).map(drop)
}
