//! A project's copy of the SDK: how it differs from this podloom's, and bringing it up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::language::{Language, PluginWorld};
use super::templates::{self, ProjectFiles};
use crate::support::crypto::sha256;
use crate::support::disk;
use crate::support::error::{Context, Problem, Result};

const RECORD: &str = "copy.json";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What podloom last wrote, by which an edited file is told from an old one.
#[derive(Serialize, Deserialize)]
struct CopyRecord {
    podloom: String,
    world: PluginWorld,
    /// The digest of each file.
    files: BTreeMap<String, String>,
}

pub struct SdkCopy {
    folder: PathBuf,
    world: PluginWorld,
    record: Option<CopyRecord>,
    wanted: ProjectFiles,
    /// The files that are missing, or that podloom wrote and would now write otherwise or not at all.
    outdated: Vec<String>,
    /// The files in the way of this podloom's that no podloom wrote as they are.
    edited: Vec<String>,
}

/// Git may have changed the line endings.
fn digest(text: &str) -> String {
    sha256(text.replace("\r\n", "\n").as_bytes())
}

fn read_if_there(path: &Path) -> Result<Option<String>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read
            .map(|bytes| Some(String::from_utf8_lossy(&bytes).into_owned()))
            .cannot(format_args!("read {}", path.display())),
    }
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, text))
        .cannot(format_args!("write {}", path.display()))
}

fn numbers(version: &str) -> Vec<u64> {
    version.split(['.', '-']).map_while(|number| number.parse().ok()).collect()
}

impl CopyRecord {
    fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(RECORD);
        let Some(text) = read_if_there(&path)? else { return Ok(None) };
        let damaged = |why: String| {
            Problem::input(why).at(path.display()).hint("restore this file, or delete it")
        };
        let record: Self = serde_json::from_str(&text).map_err(|why| damaged(why.to_string()))?;
        let is_inside = |file: &str| {
            Path::new(file).components().all(|part| matches!(part, Component::Normal(_)))
        };
        match record.files.keys().find(|file| !is_inside(file)) {
            Some(file) => Err(damaged(format!("`{file}` is not inside the SDK's folder"))),
            None => Ok(Some(record)),
        }
    }
}

impl SdkCopy {
    /// With no `world` it keeps the copy's own, and a copy that is not there yet is for pods.
    pub fn read(project: &Path, language: Language, world: Option<PluginWorld>) -> Result<Self> {
        let folder = project.join(language.layout().sdk);
        let record = CopyRecord::read(&folder)?;
        let wit = read_if_there(&folder.join("wit/world.wit"))?.unwrap_or_default();
        let of_wit =
            if wit.contains("node-mutator") { PluginWorld::Node } else { PluginWorld::Pod };
        let world = world.or(record.as_ref().map(|record| record.world)).unwrap_or(of_wit);
        let wanted = templates::sdk(language, world)?;

        let written: Vec<(&str, &str)> = match &record {
            Some(record) => record.files.iter().map(|(file, sum)| (&**sum, &**file)).collect(),
            None => templates::released_files().collect(),
        };
        let paths = wanted.keys().map(String::as_str).chain(written.iter().map(|(_, file)| *file));
        let (mut outdated, mut edited) = (Vec::new(), Vec::new());
        for file in paths.collect::<BTreeSet<_>>() {
            let found = read_if_there(&folder.join(file))?.map(|text| digest(&text));
            match found {
                _ if found == wanted.get(file).map(|text| digest(text)) => {}
                Some(found) if !written.contains(&(&found, file)) => edited.push(file.to_owned()),
                _ => outdated.push(file.to_owned()),
            }
        }
        Ok(Self { folder, world, record, wanted, outdated, edited })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The version of the podloom that made the copy, if that is later than this one.
    fn later_version(&self) -> Option<&str> {
        let version = self.record.as_ref().map(|record| record.podloom.as_str());
        version.filter(|version| numbers(version) > numbers(VERSION))
    }

    pub fn is_behind(&self) -> bool {
        !self.outdated.is_empty() && self.later_version().is_none()
    }

    /// Returns how many files changed. With an error about the copy, none has.
    pub fn upgrade(self) -> Result<usize> {
        let folder = self.folder.display();
        if let Some(version) = self.later_version() {
            return Err(Problem::input(format!(
                "the SDK in {folder} is from podloom {version}, and this is {VERSION}"
            ))
            .hint("upgrade podloom"));
        }
        if !self.edited.is_empty() {
            return Err(Problem::input(format!(
                "the SDK in {folder} was edited, so nothing is upgraded: {}",
                self.edited.join(", ")
            ))
            .hint("move your changes into files of your own, delete those that are named, and run this again"));
        }
        for file in &self.outdated {
            let path = self.folder.join(file);
            match self.wanted.get(file) {
                Some(text) => write(&path, text)?,
                None => fs::remove_file(&path).cannot(format_args!("remove {}", path.display()))?,
            }
        }
        // Last, so that an upgrade that was cut short can be run again.
        let files = self.wanted.iter().map(|(file, text)| (file.clone(), digest(text))).collect();
        let record = CopyRecord { podloom: VERSION.to_owned(), world: self.world, files };
        let text = serde_json::to_string_pretty(&record).cannot("write the SDK's record")? + "\n";
        let path = self.folder.join(RECORD);
        disk::replace(&path, text.as_bytes()).cannot(format_args!("write {}", path.display()))?;
        Ok(self.outdated.len())
    }
}
