//! `podloom plugin …`.

use serde_json::{Value, json};

use super::args::{PluginCommand, Report};
use super::console::{self, Problems};
use super::plugin_project;
use crate::model::journal;
use crate::plugin::sandbox::Description;
use crate::plugin::{Catalog, Origin, PolicyKind, oci};
use crate::support::disk;
use crate::support::error::{Context, Result};
use crate::support::text::{printable, table};

pub fn run(command: PluginCommand, catalog: &Catalog) -> Result<(), Problems> {
    Ok(match command {
        PluginCommand::List { output } => list(catalog, output),
        PluginCommand::Inspect { plugin, output } => inspect(catalog, &plugin, output),
        PluginCommand::New { name, lang, world } => plugin_project::new(&name, lang, world),
        PluginCommand::Build { folder } => plugin_project::build(&folder, catalog),
        PluginCommand::Upgrade { folder, world } => plugin_project::upgrade(&folder, world),
        PluginCommand::Test { cases, plugin, run } => {
            plugin_project::test(catalog, &cases, plugin, &run)
        }
        PluginCommand::TestNative { cases, world } => {
            plugin_project::test_native(catalog, &cases, world)
        }
        PluginCommand::Push { file, reference } => {
            let bytes = catalog.read_file(&file)?;
            let plugin = catalog.compile(&file.display().to_string(), &bytes)?;
            let packed = file.extension().is_some_and(|ending| ending == "gz");
            let unpacked = if packed { file.with_extension("") } else { file };
            let name = unpacked.file_stem().unwrap_or_default().to_string_lossy();
            let digest = catalog.registry.push(&reference, &name, &bytes, plugin.interfaces())?;
            console::data(oci::pinned(&reference, &digest)? + "\n")
        }
        PluginCommand::Pull { reference, output } => {
            let (digest, bytes) = catalog.registry.pull(&reference)?;
            catalog.compile(&reference, &bytes)?;
            let image = oci::parse(&reference)?;
            let name = image.repository().rsplit('/').next().unwrap_or("plugin");
            let file = output.unwrap_or_else(|| format!("{name}.wasm").into());
            disk::replace(&file, &bytes).cannot(format_args!("write {}", file.display()))?;
            console::data(oci::pinned(&reference, &digest)? + "\n")
        }
    }?)
}

/// Every plugin on offer that loads; the others get a warning.
pub fn descriptions(catalog: &Catalog) -> Vec<(String, PolicyKind, Description)> {
    let names = catalog.names();
    catalog.warm(names.iter().map(String::as_str));
    let describe = |name: String| {
        let plugin = catalog
            .load(&name)
            .inspect_err(|problem| console::warnings(&[problem.to_string()]))
            .ok()?;
        Some((name, plugin.policy_kind, plugin.description.clone()))
    };
    names.into_iter().filter_map(describe).collect()
}

fn source(catalog: &Catalog, name: &str) -> String {
    match catalog.origin(name) {
        Ok(Origin::Bundled(_)) => "bundled".to_owned(),
        Ok(Origin::File(path, _)) => path.display().to_string(),
        _ => name.to_owned(),
    }
}

fn list(catalog: &Catalog, output: Report) -> Result<()> {
    let all = descriptions(catalog);
    if output == Report::Json {
        let entry = |(name, policy_kind, description): &(String, PolicyKind, Description)| {
            json!({
                "name": name,
                "version": description.version,
                "world": policy_kind,
                "source": source(catalog, name),
                "summary": description.summary,
                "grants": description.grants,
            })
        };
        return console::json(&all.iter().map(entry).collect::<Vec<_>>());
    }
    let mut rows = vec![["NAME", "VERSION", "POLICY", "SOURCE", "SUMMARY"].map(str::to_owned)];
    for (name, policy_kind, description) in all {
        let source = source(catalog, &name);
        rows.push([
            name,
            description.version,
            policy_kind.name().to_owned(),
            source,
            description.summary,
        ]);
    }
    console::data(table(&rows))
}

fn inspect(catalog: &Catalog, name: &str, output: Report) -> Result<()> {
    let plugin = catalog.load_argument(name)?;
    let description = &plugin.description;
    let source = source(catalog, name);
    let digest = format!("sha256:{}", plugin.digest);
    if output == Report::Json {
        let mut described = journal::json(description);
        described["world"] = json!(plugin.policy_kind);
        described["source"] = json!(source);
        described["digest"] = json!(digest);
        described["wit"] = json!(plugin.wit_version());
        return console::json(&described);
    }
    let facts = [
        ("policy", plugin.policy_kind.name().to_owned()),
        ("source", source),
        ("digest", digest),
        ("wit", plugin.wit_version()),
        ("grants", description.grants.join(", ")),
    ];
    let mut rows = vec![["SETTING", "TYPE", "DESCRIPTION"].map(str::to_owned)];
    setting_rows(&description.settings_schema, "", &mut rows);
    let title = format!("{} {}: {}", description.name, description.version, description.summary);
    let facts = table(&facts.map(|(key, value)| [format!("{key}:"), value]));
    console::data(format!("{}\n{facts}\n{}", printable(&title), table(&rows)))
}

fn setting_rows(schema: &Value, prefix: &str, rows: &mut Vec<[String; 3]>) {
    for (key, setting) in schema["properties"].as_object().into_iter().flatten() {
        let kind = match setting["enum"].as_array() {
            Some(cases) => cases.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("|"),
            None if setting["type"][0] == "string" && setting["type"][1] == "number" => {
                "quantity".to_owned()
            }
            None => {
                setting["type"].as_str().or(setting["type"][0].as_str()).unwrap_or("any").to_owned()
            }
        };
        let required =
            schema["required"].as_array().is_some_and(|all| all.iter().any(|name| name == key));
        let description = setting["description"].as_str().unwrap_or("").replace('\n', " ");
        rows.push([
            format!("{prefix}{key}"),
            kind + if required { ", required" } else { "" },
            description,
        ]);
        for (inner, joint) in
            [(setting, "."), (&setting["items"], "[]."), (&setting["additionalProperties"], ".*.")]
        {
            setting_rows(inner, &format!("{prefix}{key}{joint}"), rows);
        }
    }
}
