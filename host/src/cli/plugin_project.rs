//! The `podloom plugin` commands that work on a project.

use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::args::CaseArgs;
use super::cases::{self, CaseFile, CaseSubject};
use super::console;
use crate::plugin::authoring::{self, BuiltPlugin, Language, PluginWorld, scaffold};
use crate::plugin::sandbox::{CallCost, CompiledPlugin, Limits};
use crate::plugin::{Catalog, PolicyKind};
use crate::policy::SettingsSchema;
use crate::support::error::Result;
use crate::support::text::count;

pub fn new(name: &str, language: Language, world: PluginWorld) -> Result<()> {
    scaffold::create(name, language, world)?;
    let setup: String = language.layout().setup.lines().map(|line| format!("  {line}\n")).collect();
    console::data(format!("made {name}/; next:\n  cd {name}\n{setup}  podloom plugin test\n"))
}

fn built(folder: &Path, catalog: &Catalog) -> Result<BuiltPlugin> {
    authoring::build(folder, catalog, |warning| console::warnings(&[warning]))
}

pub fn build(folder: &Path, catalog: &Catalog) -> Result<()> {
    let BuiltPlugin { file, bytes, .. } = built(folder, catalog)?;
    console::data(format!("{} ({} KB)\n", file.display(), bytes.div_ceil(1000)))
}

pub fn upgrade(folder: &Path, world: Option<PluginWorld>) -> Result<()> {
    console::data(match authoring::upgrade(folder, world)? {
        (sdk, 0) => format!("{} is up to date\n", sdk.display()),
        (sdk, changed) => format!("upgraded {} in {}\n", count(changed, "file"), sdk.display()),
    })
}

pub fn test(catalog: &Catalog, path: &Path, plugin: Option<String>, args: &CaseArgs) -> Result<()> {
    let path = if path.is_dir() { path.join("cases.yaml") } else { path.to_owned() };
    // Before the build, which may take a while.
    let file = CaseFile::open(&path)?;
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    let plugin = match plugin {
        Some(plugin) => catalog.load_argument(&plugin)?,
        None if Language::of(folder).is_some() => built(folder, catalog)?.plugin,
        None => catalog.load_file(&authoring::component_in(folder)?)?,
    };
    console::warnings(SettingsSchema::of(&plugin).err().as_slice());
    let (result, costs) = plugin.metered(|| file.run(&CaseSubject::Plugin(plugin.clone()), args));
    let concluded = cases::conclude(vec![result?], args);
    costs_against(&plugin.limits, costs).inspect(|line| console::remark(line));
    concluded
}

/// The last line on stdout has the results. Whoever started this command judges them.
pub fn test_native(catalog: &Catalog, path: &Path, world: PluginWorld) -> Result<()> {
    let (file, kind) = (CaseFile::open(path)?, world.either(PolicyKind::Pod, PolicyKind::Node));
    let plugin = Arc::new(CompiledPlugin::native(kind, *catalog.sandbox.limits())?);
    let result = file.run(&CaseSubject::Plugin(plugin), &CaseArgs::default())?;
    console::data(format!("{}\n", json!({"results": cases::as_data(&result)})))
}

/// Nothing if the plugin was never called.
fn costs_against(limits: &Limits, mut costs: Vec<CallCost>) -> Option<String> {
    costs.sort_by_key(|cost| cost.time);
    let millis = |cost: &CallCost| cost.time.as_secs_f64() * 1e3;
    let mebibytes = |bytes: usize| bytes as f64 / f64::from(1 << 20);
    let memory = costs.iter().map(|cost| cost.memory_bytes).max()?;
    Some(format!(
        "a call took {:.2} ms, and at most {:.2} ms of the {} ms allowed; it used at most {:.1} MiB of {:.0} MiB",
        millis(&costs[costs.len() / 2]),
        millis(costs.last()?),
        limits.deadline.as_millis(),
        mebibytes(memory),
        mebibytes(limits.memory_bytes),
    ))
}
