//! Files and stdin as text, in the encodings that kubectl accepts.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use serde::de::IgnoredAny;

use super::patch::Patch;
use crate::support::disk;
use crate::support::error::{Context, Problem, Result};

pub(super) const MAX_SOURCE_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

/// What a file is to the tools around it.
#[derive(Default)]
pub enum Role {
    #[default]
    Unlisted,
    /// A kustomization lists it as a resource, and these patches may be applied to its objects.
    Resource(Vec<Arc<Patch>>),
    /// Its objects are left alone, for this reason.
    Fragment(String),
    /// As a fragment, but it holds no objects and so counts as having no documents.
    Opaque(String),
}

pub struct Source {
    pub name: String,
    /// Absent for stdin.
    pub path: Option<PathBuf>,
    pub text: String,
    pub format: Format,
    pub role: Role,
    /// The encoding that its byte order mark named, if it had one.
    marked: Option<&'static Encoding>,
}

/// The text, or else the number of the first line that cannot be decoded, and the reason.
fn decode(bytes: Vec<u8>) -> Result<String, (usize, String)> {
    let (text, encoding, is_malformed) = UTF_8.decode(&bytes);
    let (found, cause) = match is_malformed {
        true => (char::REPLACEMENT_CHARACTER, format!("this is not valid {}", encoding.name())),
        false => ('\0', "a NUL byte: this is binary, or UTF-16 with no BOM".to_owned()),
    };
    match text.find(found) {
        Some(at) => Err((1 + text[..at].matches('\n').count(), cause)),
        // A copy would double the memory that a large file takes.
        None if text.as_bytes() == bytes => Ok(String::from_utf8(bytes).unwrap_or_default()),
        None => Ok(text.into_owned()),
    }
}

/// Text that opens with `{` is JSON unless it only makes sense as flow-style YAML.
fn sniff(text: &str, path: Option<&Path>) -> Format {
    let named_json =
        path.and_then(Path::extension).is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
    let is_json =
        || serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|v| v.is_ok());
    if text.trim_start().starts_with('{') && (named_json || is_json()) {
        Format::Json
    } else {
        Format::Yaml
    }
}

fn has_known_ending(file: &Path) -> bool {
    let ending = file.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
}

/// Whether it is a symbolic link that leads to nothing.
pub fn is_dangling(path: &Path) -> bool {
    path.is_symlink() && !path.exists()
}

impl Source {
    pub fn from_bytes(name: String, path: Option<PathBuf>, bytes: Vec<u8>) -> Result<Self> {
        let marked = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
        let text = decode(bytes).map_err(|(line, cause)| {
            Problem::input(cause).at(format_args!("{name}:{line}")).hint("save the file as UTF-8")
        })?;
        Ok(Self {
            format: sniff(&text, path.as_deref()),
            name,
            path,
            text,
            role: Role::default(),
            marked,
        })
    }

    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            let bytes = disk::read_limited(std::io::stdin().lock(), MAX_SOURCE_BYTES)
                .cannot("read stdin")?;
            return Self::from_bytes("<stdin>".to_owned(), None, bytes);
        }
        let name = path.display().to_string();
        let bytes = disk::read_file(path, MAX_SOURCE_BYTES).cannot(format_args!("read {name}"))?;
        Self::from_bytes(name, Some(path.to_owned()), bytes)
    }

    /// The named files, and the `.yaml`, `.yml` and `.json` files under the named folders, each once.
    /// A dangling link with such a name is among them.
    pub fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for path in paths {
            if !path.is_dir() {
                files.push(path.clone());
                continue;
            }
            let walk =
                walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
            let is_hidden =
                |entry: &walkdir::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
            let before = files.len();
            for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry)) {
                let file = match entry {
                    // What a link to a folder above it leads to is read anyway.
                    Err(error) if error.loop_ancestor().is_some() => None,
                    Err(error) if error.path().is_some_and(is_dangling) => {
                        error.path().map(Path::to_owned)
                    }
                    entry => {
                        let entry = entry.cannot(format_args!("read {}", path.display()))?;
                        entry.file_type().is_file().then(|| entry.into_path())
                    }
                };
                files.extend(file.filter(|file| has_known_ending(file)));
            }
            if files.len() == before {
                return Err(Problem::input("no .yaml, .yml or .json file in this folder")
                    .at(path.display()));
            }
        }
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
        Ok(files)
    }

    pub fn open_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        Self::files(paths)?.iter().map(|path| Self::open(path)).collect()
    }

    /// `text` in this source's own encoding. `encoding_rs` reads UTF-16, but does not write it.
    pub fn encode(&self, text: String) -> Vec<u8> {
        match self.marked {
            None => text.into_bytes(),
            Some(encoding) if encoding == UTF_8 => ["\u{feff}", &text].concat().into_bytes(),
            Some(encoding) => {
                let bytes = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
                std::iter::once(0xfeff).chain(text.encode_utf16()).flat_map(bytes).collect()
            }
        }
    }

    pub fn line_break(&self) -> &'static str {
        line_break(&self.text)
    }
}

pub fn line_break(text: &str) -> &'static str {
    if text.find('\n').is_some_and(|at| text[..at].ends_with('\r')) { "\r\n" } else { "\n" }
}
