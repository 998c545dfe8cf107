//! Commands, flags, routes and metrics, as a user finds them from outside.

use super::Release;
use super::facts::Facts;
use crate::support::server::review;
use crate::support::*;

pub fn record(release: &Release, binary: &str) {
    release.write("commands.txt", commands(binary).to_string());
    release.write("routes.txt", routes(binary).to_string());
}

#[test]
fn every_command_and_flag_is_still_there() {
    let today = commands(PODLOOM);
    for release in Release::all() {
        release.assert_kept(today.lacks(&release.read("commands.txt")));
    }
}

#[test]
fn every_route_still_answers() {
    let today = routes(PODLOOM);
    for release in Release::all() {
        release.assert_kept(today.lacks(&release.read("routes.txt")));
    }
}

fn commands(binary: &str) -> Facts {
    let mut facts = Facts::default();
    let mut unread = vec!["podloom".to_owned()];
    let for_serve = podloom_at(binary, ["serve", "--help"]).run().ok();
    let plugin_flags = entries(for_serve.split_once("\nPlugins:").unwrap().1);
    while let Some(command) = unread.pop() {
        facts.add(&command, []);
        let run = |flag: &str| podloom_at(binary, command.split(' ').skip(1).chain([flag])).run();
        let help = run("--help").ok();
        // A command still takes the plugin flags that its help leaves out.
        let is_hidden = |(head, _): &&(&str, String)| {
            let is_taken = |long| run(long).stderr.contains("a value is required");
            flag(head).is_some_and(|(long, _)| !help.contains(head) && is_taken(long))
        };
        let hidden = plugin_flags.iter().filter(is_hidden).cloned();
        let mut position = 0;
        for (head, text) in entries(&help).into_iter().chain(hidden) {
            let first = head.split(' ').next().unwrap();
            if let Some((flag, words)) = flag(head) {
                facts.add(&format!("{command} {flag}"), words.into_iter().chain(settings(&text)));
            } else if first.starts_with(['<', '[']) {
                position += 1;
                let words =
                    [(first.starts_with('['), "optional"), (first.ends_with("..."), "many")];
                let words = words.into_iter().filter(|(holds, _)| *holds).map(|(_, w)| w.into());
                facts.add(&format!("{command} argument {position}"), words.chain(settings(&text)));
            } else if first != "help" && is_listed_command(&help, first) {
                unread.push(format!("{command} {first}"));
            }
        }
    }
    facts
}

fn is_listed_command(help: &str, word: &str) -> bool {
    let list = help.split("\n\n").find(|section| section.starts_with("Commands:"));
    list.is_some_and(|list| list.contains(&format!("\n  {word} ")))
}

/// Each command, argument and flag of a help page, with all the text that belongs to it.
fn entries(help: &str) -> Vec<(&str, String)> {
    let mut entries: Vec<(&str, String)> = Vec::new();
    for line in help.lines().take_while(|line| !line.starts_with("Example")) {
        let text = line.trim_start();
        if matches!(line.len() - text.len(), 2 | 6) {
            entries.push((text.split("  ").next().unwrap(), text.to_owned()));
        } else if let Some((_, all)) = entries.last_mut().filter(|_| line.starts_with(' ')) {
            all.extend(["\n", text]);
        }
    }
    entries
}

/// Reads a line such as `-p, --policy <POLICY>`.
fn flag(head: &str) -> Option<(&str, Vec<String>)> {
    let mut parts = head.split([' ', ',', '.']);
    let long = parts.clone().find(|part| part.starts_with("--"))?;
    let short = parts.next().filter(|first| *first != long).map(|short| format!("short={short}"));
    let form = if head.contains('<') { "value" } else { "switch" };
    Some((long, short.into_iter().chain([form.to_owned()]).collect()))
}

/// An entry's variable, default and possible values.
fn settings(text: &str) -> Vec<String> {
    let bracket = |name| Some(text.split_once(&format!("[{name}: "))?.1.split_once(']')?.0);
    let variable = bracket("env").map(|env| format!("env={}", env.split('=').next().unwrap()));
    let default =
        bracket("default").map(|default| format!("default={}", default.replace(' ', ",")));
    // clap lists the values one to a line once any of them has a description.
    let listed = text.lines().filter_map(|line| line.strip_prefix("- ")?.split(':').next());
    let inline = bracket("possible values").into_iter().flat_map(|values| values.split(", "));
    let values = inline.chain(listed).map(|value| format!("takes={value}"));
    values.chain(variable).chain(default).collect()
}

fn routes(binary: &str) -> Facts {
    let scratch = Scratch::new();
    let policy = chain(THREE_EDITS);
    let [webhook, metrics] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let file = scratch.write("policy.yaml", &policy);
    let args = ["serve", "-p", &file, "--listen", &webhook, "--metrics-listen", &metrics];
    let _server = Process::start(&mut podloom_at(binary, args), &scratch.root().join("log"));
    eventually(200, || http::get(&format!("http://{metrics}/readyz")).0);

    let mut facts = Facts::default();
    for (flag, address) in [("--listen", &webhook), ("--metrics-listen", &metrics)] {
        for path in ["/healthz", "/readyz", "/metrics", "/mutate", "/validate"] {
            let (status, _) = http::get(&format!("http://{address}{path}"));
            facts.add(&format!("{flag} GET {path}"), [status.to_string()]);
        }
    }
    for (path, object) in [("/mutate", workload("Pod", "a", "{}")), ("/validate", yaml(&policy))] {
        let url = format!("http://{webhook}{path}");
        let (status, body) = http::send("POST", &url, &[], review(&object).to_string());
        let response = serde_json::from_str::<Value>(&body).unwrap_or_default()["response"].take();
        let keys = response.as_object().into_iter().flat_map(|response| response.keys().cloned());
        facts.add(&format!("--listen POST {path}"), keys.chain([status.to_string()]));
    }
    facts
}

/// Each metric's type, and each series' labels. The values of a label count where podloom chooses them.
pub fn metrics(page: &str) -> Facts {
    let mut facts = Facts::default();
    for line in page.lines() {
        if let Some((name, kind)) = line.strip_prefix("# TYPE ").and_then(|l| l.split_once(' ')) {
            facts.add(name, [format!("type={kind}")]);
        } else if !line.starts_with('#') {
            let series = line.rsplit_once(' ').unwrap().0.trim_end_matches('}');
            let (name, labels) = series.split_once('{').unwrap_or((series, ""));
            let labels = labels.split("\",").filter_map(|label| label.split_once("=\""));
            let word = |(label, value): (&str, &str)| match label {
                "outcome" | "state" | "kind" => format!("{label}={}", value.trim_end_matches('"')),
                _ => label.to_owned(),
            };
            facts.add(name, labels.map(word));
        }
    }
    facts
}
