//! Files and stdin as text, in the encodings that kubectl accepts.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

use super::Document;
use super::split::{self, Piece};
use crate::support::disk;
use crate::support::error::{Context, Problem, Result};

const MAX_SOURCE_BYTES: u64 = 256 << 20;
/// A smaller list is parsed whole.
const LARGE_LIST_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Encoding {
    Utf8,
    Utf8WithBom,
    Utf16 { big_endian: bool },
}

pub struct Source {
    pub name: String,
    /// Absent for stdin.
    pub path: Option<PathBuf>,
    pub text: String,
    pub format: Format,
    encoding: Encoding,
}

fn decode(mut bytes: Vec<u8>) -> Result<(String, Encoding), (usize, &'static str)> {
    let line = |before: &[u8]| 1 + before.iter().filter(|byte| **byte == b'\n').count();
    let encoding = match bytes[..] {
        [0xef, 0xbb, 0xbf, ..] => Encoding::Utf8WithBom,
        [0xff, 0xfe, ..] => Encoding::Utf16 { big_endian: false },
        [0xfe, 0xff, ..] => Encoding::Utf16 { big_endian: true },
        _ => Encoding::Utf8,
    };
    let text = if let Encoding::Utf16 { big_endian } = encoding {
        let (pairs, odd) = bytes[2..].as_chunks::<2>();
        let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let text =
            char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
        text.ok().filter(|_| odd.is_empty()).ok_or((1, "this is not valid UTF-16"))?
    } else {
        bytes.drain(..if encoding == Encoding::Utf8WithBom { 3 } else { 0 });
        String::from_utf8(bytes).map_err(|error| {
            (line(&error.as_bytes()[..error.utf8_error().valid_up_to()]), "this is not valid UTF-8")
        })?
    };
    match text.find('\0') {
        Some(at) => {
            Err((line(&text.as_bytes()[..at]), "a NUL byte: this is binary, or UTF-16 with no BOM"))
        }
        None => Ok((text, encoding)),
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

impl Source {
    pub fn from_bytes(name: String, path: Option<PathBuf>, bytes: Vec<u8>) -> Result<Self> {
        let (text, encoding) = decode(bytes).map_err(|(line, cause)| {
            Problem::input(cause).at(format_args!("{name}:{line}")).hint("save the file as UTF-8")
        })?;
        Ok(Self { format: sniff(&text, path.as_deref()), name, path, text, encoding })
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
                let entry = entry.cannot(format_args!("read {}", path.display()))?;
                let ending = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
                if entry.file_type().is_file()
                    && ["yaml", "yml", "json"].iter().any(|known| ending == *known)
                {
                    files.push(entry.into_path());
                }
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

    /// The whole text, with new text for the pieces that have some. They must be in order.
    pub fn assemble(&self, pieces: &[(Piece, Option<String>)]) -> String {
        let rewritten =
            pieces.iter().filter_map(|(piece, text)| Some((&piece.range, text.as_deref()?)));
        let grown: usize =
            rewritten.clone().map(|(range, text)| text.len().saturating_sub(range.len())).sum();
        let mut out = String::with_capacity(self.text.len() + grown);
        let mut copied = 0;
        for (range, text) in rewritten {
            out.extend([&self.text[copied..range.start], text]);
            copied = range.end;
        }
        out + &self.text[copied..]
    }

    /// `text` in this source's own encoding.
    pub fn encode(&self, text: String) -> Vec<u8> {
        match self.encoding {
            Encoding::Utf8 => text.into_bytes(),
            Encoding::Utf8WithBom => ["\u{feff}", &text].concat().into_bytes(),
            Encoding::Utf16 { big_endian } => {
                let bytes = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                std::iter::once(0xfeff).chain(text.encode_utf16()).flat_map(bytes).collect()
            }
        }
    }

    pub fn line_break(&self) -> &'static str {
        super::render::line_break(&self.text)
    }

    /// The documents.
    pub fn pieces(&self) -> Result<Vec<Piece>> {
        split::documents(self)
    }

    /// The documents, with each large list cut into its items.
    pub fn fine_pieces(&self) -> Result<Vec<Piece>> {
        self.pieces_cut_from(LARGE_LIST_BYTES)
    }

    pub fn pieces_cut_from(&self, list_bytes: usize) -> Result<Vec<Piece>> {
        let cut = |piece: Piece| {
            let is_large = piece.range.len() >= list_bytes;
            is_large.then(|| split::items(self, &piece)).flatten().unwrap_or_else(|| vec![piece])
        };
        Ok(self.pieces()?.into_iter().flat_map(cut).collect())
    }

    /// Calls `visit` with each document in turn.
    pub fn each_document(&self, mut visit: impl FnMut(&Document) -> Result<()>) -> Result<()> {
        self.pieces()?.iter().try_for_each(|piece| visit(&Document::parse(self, piece)?))
    }

    pub(super) fn line_in(&self, piece: &Piece, offset: usize) -> usize {
        let written = self.text[piece.range.clone()].trim_end().as_bytes();
        piece.first_line
            + written[..offset.min(written.len())].iter().filter(|byte| **byte == b'\n').count()
    }
}
