//! The manual's `console` blocks, run as a reader would type them and compared with what they show.
//!
//! In such a block a line that starts with `$ ` is a command, and the lines up to the next command are
//! its stdout and stderr, where `…` stands for any text. A command must fail exactly when it is shown printing an error.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::support::cluster::Cluster;
use crate::support::operator::Operator;
use crate::support::*;

const TUTORIAL: &str = "docs/tutorial.md";

/// The other pages that need a cluster. Each goes on from the state that the one before leaves.
const OPERATOR_PAGES: [&str; 3] = ["docs/operator.md", "docs/rollouts.md", "docs/undo.md"];

/// It needs a real kubelet, and `real_node` follows it.
const ON_CALL: &str = "docs/on-call.md";

const RETIRING: &str = "docs/retire-a-pool.md";

/// Put before a block that shows a rollout half way, which is over in a moment otherwise.
const PODS_STAY_UNREADY: &str = "<!-- No pod becomes ready during the next block. -->";

/// How long a cluster may take to reach the state that a page shows.
const PATIENCE: Duration = Duration::from_secs(90);

const READS: [&str; 3] = ["kubectl get ", "podloom status", "podloom why "];

struct Example {
    /// The page and line, for a failure's message.
    place: String,
    command: String,
    shown: String,
    pods_start: bool,
}

fn examples(page: &str, text: &str) -> Vec<Example> {
    let mut found = Vec::<Example>::new();
    let (mut in_block, mut pods_start) = (false, true);
    for (index, line) in text.lines().enumerate() {
        match (in_block, line) {
            (false, "```console") => in_block = true,
            (false, PODS_STAY_UNREADY) => pods_start = false,
            (false, _) => {}
            (true, "```") => (in_block, pods_start) = (false, true),
            (true, _) => match line.strip_prefix("$ ") {
                Some(command) => found.push(Example {
                    place: format!("{page}:{}", index + 1),
                    command: command.to_owned(),
                    shown: String::new(),
                    pods_start,
                }),
                None => found.last_mut().expect("a command").shown += &format!("{line}\n"),
            },
        }
    }
    assert!(!found.is_empty(), "{page} has no console block");
    found
}

fn read(page: &str) -> String {
    fs::read_to_string(repository(page)).unwrap()
}

/// The text less trailing blanks, which editors strip, and less the ages that end kubectl's tables.
fn comparable(text: &str) -> Vec<&str> {
    let has_ages = text.lines().next().is_some_and(|header| header.ends_with("   AGE"));
    let rows = text.lines().enumerate().map(|(index, line)| match line.rsplit_once(' ') {
        Some((rest, _age)) if has_ages && index > 0 => rest,
        _ => line,
    });
    rows.map(str::trim_end).collect()
}

fn is_as_shown(printed: &str, shown: &str) -> bool {
    let [printed, shown] = [printed, shown].map(|text| comparable(text).join("\n"));
    wildmatch::WildMatchPattern::<'…', '\0'>::new(&shown).matches(&printed)
}

/// `in_cluster` gives a command that runs a program where it reaches the cluster.
pub fn follow_on_call(in_cluster: &dyn Fn(&str) -> Command) {
    let timeout = || in_cluster("timeout");
    let mut terminal =
        Terminal { tools: tool("cluster", ""), timeout: &timeout, ..Terminal::open(None) };
    let text = read(ON_CALL);
    terminal.follow(&examples(ON_CALL, &text));
}

/// A reader's shell. It starts in a folder that has the repository's `examples`.
struct Terminal<'c> {
    scratch: Scratch,
    folder: PathBuf,
    tools: PathBuf,
    cluster: Option<&'c Cluster>,
    /// Gives the command under which each shell runs.
    timeout: &'c dyn Fn() -> Command,
}

impl<'c> Terminal<'c> {
    fn open(cluster: Option<&'c Cluster>) -> Self {
        let scratch = Scratch::new();
        Command::new("cp").args(["-r", &repository("examples"), &scratch.path("")]).run().ok();
        Self {
            folder: scratch.root().to_owned(),
            tools: scratch.root().to_owned(),
            scratch,
            cluster,
            timeout: &|| Command::new("timeout"),
        }
    }

    fn run(&self, command: &str) -> Output {
        let (tools, kubeconfig) = match self.cluster {
            Some(cluster) => (tool("cluster", ""), cluster.kubeconfig.as_str()),
            None => (self.tools.clone(), "/nonexistent"),
        };
        let mut shell = (self.timeout)();
        shell.args(["120", "bash", "-o", "pipefail", "-c", &format!("exec 2>&1; {command}")]);
        shell.current_dir(&self.folder).env("PATH", path_with(&tools));
        shell.env("KUBECONFIG", kubeconfig).env("KUBECACHEDIR", self.scratch.path("kubectl"));
        shell.env("PODLOOM_CACHE_DIR", CACHE).env_remove("CLICOLOR_FORCE").run()
    }

    /// Runs one example. Only one that is sure to change nothing is tried again.
    fn check(&self, Example { place, command, shown, .. }: &Example) -> Result<(), String> {
        let is_error = |line: &str| line.starts_with("error:") || line.starts_with("Error");
        let shows_error = shown.lines().any(is_error);
        let started = Instant::now();
        loop {
            let output = self.run(command);
            let printed = output.text();
            if is_as_shown(&printed, shown) && (output.code != 0) == shows_error {
                return Ok(());
            } else if !READS.iter().any(|start| command.starts_with(start))
                || started.elapsed() > PATIENCE
            {
                let code = output.code;
                return Err(format!(
                    "{place}: `{command}` exited with {code} and printed\n{printed}\nThe page shows\n{shown}"
                ));
            }
            std::thread::sleep(Duration::from_millis(300));
        }
    }

    /// Does the kubelets' work for as long as the example runs.
    fn check_with_kubelets(&self, example: &Example, cluster: &Cluster) -> Result<(), String> {
        let running = AtomicBool::new(true);
        std::thread::scope(|scope| {
            let _running = Running(&running);
            scope.spawn(|| {
                while running.load(Ordering::SeqCst) {
                    cluster.run_pods();
                    std::thread::sleep(Duration::from_millis(200));
                }
            });
            self.check(example)
        })
    }

    fn try_to_follow(&mut self, examples: &[Example]) -> Result<(), String> {
        for example in examples {
            match self.cluster.filter(|_| example.pods_start) {
                Some(cluster) => self.check_with_kubelets(example, cluster)?,
                None => self.check(example)?,
            }
            if let Some(folder) = example.command.strip_prefix("cd ") {
                self.folder.push(folder);
            }
        }
        Ok(())
    }

    #[track_caller]
    fn follow(&mut self, examples: &[Example]) {
        if let Err(difference) = self.try_to_follow(examples) {
            panic!("{difference}");
        }
    }
}

/// The tutorial's examples, cut where it needs a cluster and where it has installed the operator.
fn tutorial(text: &str) -> [Vec<Example>; 3] {
    let line_of = |start: &str| text.lines().position(|line| line.starts_with(start)).expect(start);
    let cuts = [0, line_of("## 5. "), line_of("helm install "), usize::MAX];
    [0, 1, 2].map(|part| {
        let inside = |index| (cuts[part]..cuts[part + 1]).contains(&index);
        let lines =
            text.lines().enumerate().map(|(index, line)| if inside(index) { line } else { "" });
        examples(TUTORIAL, &lines.collect::<Vec<_>>().join("\n"))
    })
}

/// The cluster that the tutorial asks its reader to bring.
fn two_nodes() -> Cluster {
    let cluster = Cluster::start();
    cluster.apply(["node-1", "node-2"].map(|name| node(name, "{}", "[]")));
    for name in ["nodes/node-1", "nodes/node-2"] {
        eventually(Value::Null, || cluster.get(name)["spec"]["taints"].clone());
    }
    cluster
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    let [on_files, before_install, after_install] = tutorial(&read(TUTORIAL));
    let cluster = two_nodes();
    let mut terminal = Terminal::open(Some(&cluster));
    terminal.follow(&on_files);
    terminal.follow(&before_install);
    // In place of the page's one `sh` block (docker build, docker push, helm install), since nothing
    // here can run an image: the same chart is installed, and the operator runs as a process.
    let _operator = Operator::install(&cluster, "");
    terminal.follow(&after_install);
}

#[test]
fn the_operators_pages_print_what_they_show() {
    let [_, before_install, _] = tutorial(&read(TUTORIAL));
    let cluster = two_nodes();
    let mut terminal = Terminal::open(Some(&cluster));
    terminal.folder.push("examples/tutorial");
    terminal.follow(&before_install);
    let _operator = Operator::install(&cluster, "");
    for page in OPERATOR_PAGES {
        terminal.follow(&examples(page, &read(page)));
    }
}

#[test]
fn the_guide_retires_a_pool() {
    let cluster = Cluster::start();
    let add_node =
        |name: &str| cluster.add_node(&node(name, &format!("{{pool: {}}}", &name[..3]), "[]"));
    add_node("old-1");
    cluster.kubectl(&format!("apply -f {}", repository("examples/retire/apps.yaml"))).run().ok();
    cluster.until(0, || cluster.rolling());
    ["old-2", "new-1"].into_iter().for_each(add_node);
    let _operator = Operator::install(&cluster, "--set replicas=0");
    Terminal::open(Some(&cluster)).follow(&examples(RETIRING, &read(RETIRING)));
}

#[test]
fn the_pages_that_need_no_cluster_print_what_they_show() {
    let files = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let pages = files.map(|name| format!("docs/{}", name.display())).filter(|page| {
        let needs_cluster = [TUTORIAL, ON_CALL, RETIRING].contains(&page.as_str())
            || OPERATOR_PAGES.contains(&page.as_str());
        page.ends_with(".md") && !needs_cluster && read(page).contains("```console")
    });
    for page in pages.chain(["README.md".to_owned()]) {
        Terminal::open(None).follow(&examples(&page, &read(&page)));
    }
}

/// podloom's parser takes a few things that kubectl's does not, such as a bare `?` between braces.
#[test]
fn kubectl_parses_every_example_and_every_yaml_block_of_the_manual() {
    let mut texts = Vec::new();
    let folders = ["docs", "examples", "README.md"].map(repository);
    for entry in folders.into_iter().flat_map(walkdir::WalkDir::new) {
        let file = entry.unwrap().into_path();
        let text = || fs::read_to_string(&file).unwrap();
        match file.extension().and_then(|ending| ending.to_str()) {
            Some("yaml") => texts.push(text()),
            Some("md") => texts.extend(
                (text().split("\n```yaml\n").skip(1))
                    .map(|rest| rest.split_once("```").unwrap().0.to_owned()),
            ),
            _ => {}
        }
    }
    // kubectl reads only objects, so each text becomes a field of one.
    let parse = |text: &str| {
        let wrap = |document: &str| {
            let head = "apiVersion: v1\nkind: Example\nmetadata: {name: a}\ntext:";
            format!("---\n{head}\n  {}\n", document.replace('\n', "\n  "))
        };
        Command::new(tool("cluster", "kubectl"))
            .args("label --local --filename - a=b --output name".split(' '))
            .feed(text.split("\n---\n").map(wrap).collect::<String>())
    };
    assert!(texts.len() > 30);
    for text in texts {
        let output = parse(&text);
        assert_eq!(output.code, 0, "{}\n{text}", output.stderr);
    }
    assert_ne!(parse("computed: {name: labels.?name}").code, 0);
}

#[test]
fn a_page_that_is_wrong_is_caught() {
    let text = read(TUTORIAL);
    let follow = |text: &str| Terminal::open(None).try_to_follow(&tutorial(text)[0]);
    assert_eq!(follow(&text), Ok(()));
    for (right, wrong, command) in [
        ("0 of 2 nodes", "1 of 2 nodes", "podloom plan"),
        ("+      nodeSelector:\n", "", "podloom diff"),
        ("$ podloom explain", "$ podloom describe", "podloom describe"),
        ("$ sed -i", "$ false && sed -i", "false && sed"),
    ] {
        let difference = follow(&text.replacen(right, wrong, 1)).expect_err(right);
        mentions(&difference, &["docs/tutorial.md:", &format!("`{command}")]);
    }
}

#[test]
fn only_the_ages_of_a_table_are_masked() {
    let table = comparable("NAME   READY   AGE\nweb    True    5s\n");
    assert_eq!(table, comparable("NAME   READY   AGE\nweb    True    2m10s\n"));
    assert_ne!(table, comparable("NAME   READY   AGE\nweb    False   5s\n"));
    assert_ne!(comparable("NAME   NODE\nweb    a\n"), comparable("NAME   NODE\nweb    b\n"));
}
