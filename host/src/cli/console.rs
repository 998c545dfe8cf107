//! Data on stdout, and diagnostics on stderr and in the log file.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anstyle::{AnsiColor, Style};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::support::error::{Context, Problem, Result};
use crate::support::text::{count, printable};

const MAX_SHOWN: usize = 50;
/// A remark that is made more often is grouped.
const MAX_REPEATS: usize = 3;
const SEE_ALL: &str = "`podloom explain` shows all";

static SHOWS_ALL: AtomicBool = AtomicBool::new(false);
static LOG_FILE: OnceLock<File> = OnceLock::new();

/// Several problems at once, so that one run shows all that is wrong.
pub struct Problems(pub Vec<Problem>);

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

struct DiagnosticSink;

impl Write for DiagnosticSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A diagnostic that cannot be written has nowhere else to go.
        if let Some(mut file) = LOG_FILE.get() {
            let _ = file.write_all(anstream::adapter::strip_bytes(bytes).into_vec().as_slice());
        }
        let _ = anstream::stderr().write_all(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The operator logs JSON, from `info` up. Other commands are quiet without `-v`.
pub fn start_logging(verbose: u8, log_file: Option<&Path>, json: bool) -> Result<()> {
    if let Some(path) = log_file {
        let file = File::options()
            .create(true)
            .append(true)
            .open(path)
            .cannot(format_args!("open {}", path.display()))?;
        LOG_FILE.get_or_init(|| file);
    }
    let level = if verbose == 0 { Level::INFO } else { Level::DEBUG };
    let mut filter = Targets::new().with_target("podloom", level);
    if verbose > 1 {
        filter = filter.with_default(Level::DEBUG).with_target("cranelift", Level::WARN);
    }
    let layer =
        tracing_subscriber::fmt::layer().with_writer(|| DiagnosticSink).with_target(verbose > 1);
    let layer =
        if json { layer.json().flatten_event(true).boxed() } else { layer.without_time().boxed() };
    tracing_subscriber::registry().with(layer).with(filter).try_init().cannot("start logging")
}

/// Lines after the first are indented, so that none can pass for a diagnostic of its own.
fn labelled(label: &str, colour: AnsiColor, text: &str) {
    let style = Style::new().bold().fg_color(Some(colour.into()));
    let lines = text.lines().map(printable);
    let text = format!("{style}{label}:{style:#} {}\n", lines.collect::<Vec<_>>().join("\n  | "));
    let _ = DiagnosticSink.write_all(text.as_bytes());
}

pub fn remark(text: &str) {
    let _ = DiagnosticSink.write_all(format!("{}\n", printable(text)).as_bytes());
}

/// From now on, no list of notes or warnings is cut short.
pub fn show_all() {
    SHOWS_ALL.store(true, Relaxed);
}

/// A note or a warning, with the file or the object that it is about.
pub struct Diagnostic {
    pub place: Option<String>,
    pub text: String,
}

impl From<String> for Diagnostic {
    fn from(text: String) -> Self {
        Self { place: None, text }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.iter().try_for_each(|place| write!(f, "{place}: "))?;
        f.write_str(&self.text)
    }
}

pub fn notes(all: &[Diagnostic]) {
    list("note", AnsiColor::Cyan, all);
}

pub fn placed_warnings(all: &[Diagnostic]) {
    list("warning", AnsiColor::Yellow, all);
}

pub fn warnings(all: &[String]) {
    placed_warnings(&all.iter().cloned().map(Diagnostic::from).collect::<Vec<_>>());
}

/// Each remark once, in order. One that is made of many places is given at the first, with a list of the others.
fn grouped(all: &[Diagnostic], shows_all: bool) -> Vec<String> {
    let (mut seen, mut by_text) = (HashSet::new(), HashMap::<&str, Vec<&Diagnostic>>::new());
    let distinct: Vec<_> = all.iter().filter(|one| seen.insert((&one.place, &one.text))).collect();
    distinct.iter().for_each(|one| by_text.entry(&one.text).or_default().push(one));
    let entry = |one: &&Diagnostic| {
        let same = &by_text[one.text.as_str()];
        if same.len() <= MAX_REPEATS {
            return Some(one.to_string());
        }
        let others = same[0].place.eq(&one.place).then(|| &same[1..])?;
        let shown = if shows_all { others.len() } else { MAX_REPEATS };
        let places = others[..shown].iter().flat_map(|other| &other.place);
        let mut lines = vec![one.to_string()];
        lines.extend(places.map(|place| format!("also {place}")));
        if shown < others.len() {
            lines.push(format!("and {} more; {SEE_ALL}", others.len() - shown));
        }
        Some(lines.join("\n"))
    };
    distinct.iter().filter_map(entry).collect()
}

fn list(label: &str, colour: AnsiColor, all: &[Diagnostic]) {
    let shows_all = SHOWS_ALL.load(Relaxed);
    let entries = grouped(all, shows_all);
    let shown = if shows_all { entries.len() } else { MAX_SHOWN };
    entries.iter().take(shown).for_each(|text| labelled(label, colour, text));
    if entries.len() > shown {
        let more = count(entries.len() - shown, &format!("more {label}"));
        remark(&format!("and {more}; {SEE_ALL}"));
    }
}

/// Prints the problems and returns the exit status.
pub fn errors(Problems(all): &Problems) -> u8 {
    for problem in all.iter().take(MAX_SHOWN) {
        labelled("error", AnsiColor::Red, &problem.message);
        if let Some(hint) = &problem.hint {
            labelled("  hint", AnsiColor::Cyan, hint);
        }
    }
    if all.len() > MAX_SHOWN {
        remark(&format!("and {}", count(all.len() - MAX_SHOWN, "more error")));
    }
    all.iter().map(Problem::exit_code).max().unwrap_or(1)
}

fn write_to(mut stream: impl Write, bytes: &[u8]) -> Result<()> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        // The reader has all that it wants, as with `| head`.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.cannot("write to stdout"),
    }
}

pub fn data(bytes: impl AsRef<[u8]>) -> Result<()> {
    write_to(io::stdout().lock(), bytes.as_ref())
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    data(serde_json::to_string_pretty(value).cannot("write JSON")? + "\n")
}

/// Whether stdout is a terminal that wants colour; NO_COLOR and CLICOLOR_FORCE count.
pub fn wants_colour() -> bool {
    anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
}
