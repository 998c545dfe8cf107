//! The comparisons with other projects' own code, which take too long to build for CI.

use std::path::Path;
use std::process::Command;

use crate::{command, root};

/// The program runs for seconds and its dependencies compile for minutes, so they are not optimised.
const GO_FLAGS: &str = "-gcflags=all=-N -l -dwarf=false";

fn finish(command: &mut Command) -> Result<String, String> {
    let name = command.get_program().display().to_string();
    let output = command.spawn().and_then(|child| child.wait_with_output());
    match output.map_err(|error| format!("cannot run {name}: {error}"))? {
        output if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        output => Err(format!("{name} ended with {}", output.status)),
    }
}

fn tools(group: &str) -> Result<String, String> {
    let folder =
        finish(command("bash").args(["xtask/tools", group]).stdout(std::process::Stdio::piped()))?;
    Ok(folder.trim_end().to_owned())
}

pub fn check() -> Result<(), String> {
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
    let mut tests = command("cargo");
    tests.args([
        "test",
        "--package",
        "podloom",
        "--locked",
        "--test",
        "e2e",
        "plan::real_karpenter",
    ]);
    tests.args(["--", "--ignored", "--nocapture"]);
    finish(tests.env("KARPENTER", program).env("EC2_PYTHON", format!("{ec2}/python"))).map(drop)
}
