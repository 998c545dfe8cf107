//! Files packed as a tar archive.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

/// Modes and contents by path. They are packed in order, owned by root and with no time, so that the
/// same files always give the same bytes.
#[derive(Default)]
pub struct Files(BTreeMap<String, (u32, Vec<u8>)>);

impl Files {
    pub fn add(&mut self, path: &str, mode: u32, contents: impl Into<Vec<u8>>) {
        for (end, _) in path.match_indices('/') {
            self.add_folder(&path[..end], 0o755);
        }
        self.0.insert(path.to_owned(), (mode, contents.into()));
    }

    pub fn add_folder(&mut self, path: &str, mode: u32) {
        self.0.insert(format!("{path}/"), (mode, Vec::new()));
    }

    pub fn tar(&self) -> Result<Vec<u8>, String> {
        let cannot = |error| format!("cannot pack an archive: {error}");
        let mut builder = tar::Builder::new(Vec::new());
        for (path, (mode, contents)) in &self.0 {
            let mut header = tar::Header::new_ustar();
            if path.ends_with('/') {
                header.set_entry_type(tar::EntryType::Directory);
            } else {
                header.set_entry_type(tar::EntryType::Regular);
            }
            header.set_mode(*mode);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(0);
            header.set_size(contents.len() as u64);
            builder.append_data(&mut header, path, contents.as_slice()).map_err(cannot)?;
        }
        builder.into_inner().map_err(cannot)
    }
}

pub fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(plain).and_then(|()| encoder.finish()).expect("memory takes any write")
}

pub fn sha256(contents: &[u8]) -> String {
    format!("{:x}", Sha256::digest(contents))
}

pub fn read(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// Also makes the folders above it.
pub fn write(path: &Path, contents: &[u8]) -> Result<(), String> {
    let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    made.and_then(|()| std::fs::write(path, contents))
        .map_err(|error| format!("cannot write {}: {error}", path.display()))
}

/// Every file under a folder, by its path there.
pub fn read_folder(folder: &Path) -> Result<Vec<(String, Vec<u8>)>, String> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry.map_err(|error| error.to_string())?;
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(folder).expect("it was found there");
            files.push((name.display().to_string(), read(entry.path())?));
        }
    }
    Ok(files)
}
