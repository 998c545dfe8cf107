//! Whole command lines: their exit codes, the edits that they make, and their JSON reports.

use std::fs;

use super::Release;
use super::compare::{differences, losses};
use crate::support::*;

/// The name and the command line of each run.
fn lines(release: &Release) -> Vec<(String, String)> {
    let runs = yaml(&release.read("inputs/files/runs.yaml"));
    let runs = runs.as_object().unwrap().iter();
    runs.map(|(name, line)| (name.clone(), line.as_str().unwrap().to_owned())).collect()
}

/// Runs a line among the release's input files. It may end in `< FILE`.
pub fn run(release: &Release, binary: &str, line: &str) -> Output {
    let folder = release.path("inputs/files");
    let (args, stdin) = match line.split_once("< ") {
        Some((args, file)) => (args, fs::read(format!("{folder}/{file}")).unwrap()),
        None => (line, Vec::new()),
    };
    podloom_at(binary, args.split_whitespace()).current_dir(folder).feed(stdin)
}

fn printed(output: &Output) -> Option<Value> {
    serde_json::from_slice(&output.stdout).ok()
}

/// JSON with a line for each member of the top two levels, which is small and still gives a useful diff.
pub fn in_lines(value: &Value) -> String {
    fn lay_out(value: &Value, depth: usize) -> String {
        let (brackets, members): (_, Vec<_>) = match value {
            Value::Object(map) if depth < 2 => {
                let member =
                    |(key, value)| format!("{}: {}", json!(key), lay_out(value, depth + 1));
                (['{', '}'], map.iter().map(member).collect())
            }
            Value::Array(items) if depth < 2 => {
                (['[', ']'], items.iter().map(Value::to_string).collect())
            }
            _ => return value.to_string(),
        };
        format!("{}\n{}\n{}", brackets[0], members.join(",\n"), brackets[1])
    }
    lay_out(value, 0) + "\n"
}

pub fn record(release: &Release, binary: &str) {
    let mut codes = json!({});
    for (name, line) in lines(release) {
        let output = run(release, binary, &line);
        codes[&name] = output.code.into();
        if let Some(json) = printed(&output) {
            release.write(&format!("outputs/{name}.json"), in_lines(&json));
        }
    }
    release.write("exit-codes.json", in_lines(&codes));
}

#[test]
fn every_command_line_gives_the_same_exit_code_edits_and_keys() {
    for release in Release::all() {
        let codes = release.json("exit-codes.json");
        let mut breaks = Vec::new();
        for (name, line) in lines(&release) {
            let output = run(&release, PODLOOM, &line);
            if codes[&name] != output.code {
                let (old, Output { code, stderr, .. }) = (&codes[&name], &output);
                breaks.push(format!("`{line}` exited with {old}, and now with {code}: {stderr}"));
            }
            let file = format!("outputs/{name}.json");
            if fs::exists(release.path(&file)).unwrap() {
                let compare = if line.starts_with("mutate") { differences } else { losses };
                let new = printed(&output).unwrap_or_default();
                breaks.extend(compare(&name, &release.json(&file), &new));
            }
        }
        release.assert_kept(release.unlisted("corrections.yaml", breaks));
    }
}
