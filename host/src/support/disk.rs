//! Reading with a limit, and writing whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

pub fn read_limited(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    within(bytes.len() as u64, limit).map(|()| bytes)
}

pub fn read_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    within(metadata.len(), limit)?;
    if metadata.is_file() { fs::read(path) } else { read_limited(file, limit) }
}

fn within(size: u64, limit: u64) -> io::Result<()> {
    if size <= limit {
        return Ok(());
    }
    let limit = match limit % (1 << 20) {
        0 => format!("{} MiB", limit >> 20),
        _ => format!("{limit} bytes"),
    };
    Err(io::Error::new(
        io::ErrorKind::FileTooLarge,
        format!("it is larger than the limit of {limit}"),
    ))
}

/// New contents that wait beside the file that they will replace. Dropping them removes them.
pub struct Staged {
    contents: tempfile::TempPath,
    target: PathBuf,
}

impl Staged {
    /// Keeps the target's mode and owner, and writes through a symbolic link instead of replacing it.
    pub fn new(target: &Path, bytes: &[u8]) -> io::Result<Self> {
        let target = fs::canonicalize(target).or_else(|_| std::path::absolute(target))?;
        let mut file =
            NamedTempFile::with_prefix_in(".podloom-", target.parent().unwrap_or(&target))?;
        file.as_file_mut().write_all(bytes)?;
        if let Ok(old) = fs::metadata(&target) {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away; for others the owner is already right or cannot be.
            let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file().sync_all()?;
        Ok(Self { contents: file.into_temp_path(), target })
    }

    pub fn commit(self) -> io::Result<()> {
        Ok(self.contents.persist(&self.target)?)
    }
}

/// Replaces a file in one step. A new file is readable by all, as a plugin in a shared folder must be.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let staged = Staged::new(path, bytes)?;
    if !path.exists() {
        fs::set_permissions(&staged.contents, fs::Permissions::from_mode(0o644))?;
    }
    staged.commit()
}

/// Changes whenever a file is rewritten or replaced, or a link to it is swapped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileStamp([i64; 4]);

impl FileStamp {
    pub fn of(path: &Path) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        let file = fs::metadata(path).ok()?;
        Some(Self([file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()]))
    }
}
