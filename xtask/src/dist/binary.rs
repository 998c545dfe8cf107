//! A binary of a release. Its header says which platform it is for.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use object::read::macho::MachHeader;
use object::{LittleEndian as LE, macho};

use crate::image::Executable;
use crate::{archive, finish};

pub enum Binary {
    Linux(Executable),
    MacOs { architecture: &'static str, bytes: Vec<u8> },
}

impl Binary {
    /// In the order of their platforms, whatever order they were given in.
    pub fn read_all(paths: &[&str]) -> Result<Vec<Self>, String> {
        let mut all =
            paths.iter().map(|path| Self::read(path.as_ref())).collect::<Result<Vec<_>, _>>()?;
        all.sort_by_key(Self::platform);
        match all.windows(2).find(|pair| pair[0].platform() == pair[1].platform()) {
            Some(pair) => Err(format!("two binaries are for {}", pair[0].platform())),
            None => Ok(all),
        }
    }

    fn read(path: &Path) -> Result<Self, String> {
        let bytes = archive::read(path)?;
        let Ok(header) = macho::MachHeader64::<LE>::parse(&*bytes, 0) else {
            return Executable::of(path, bytes).map(Self::Linux);
        };
        let architecture = match header.cputype(LE) {
            macho::CPU_TYPE_X86_64 => "amd64",
            macho::CPU_TYPE_ARM64 => "arm64",
            _ => return Err(format!("{} is for neither amd64 nor arm64", path.display())),
        };
        Ok(Self::MacOs { architecture, bytes })
    }

    pub fn linux(&self) -> Option<&Executable> {
        match self {
            Self::Linux(executable) => Some(executable),
            Self::MacOs { .. } => None,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Linux(executable) => &executable.stripped,
            Self::MacOs { bytes, .. } => bytes,
        }
    }

    /// As Go names it, and so krew and OCI.
    pub fn os(&self) -> &'static str {
        if self.linux().is_some() { "linux" } else { "darwin" }
    }

    pub fn architecture(&self) -> &'static str {
        match self {
            Self::Linux(Executable { architecture, .. }) | Self::MacOs { architecture, .. } => {
                architecture
            }
        }
    }

    pub fn platform(&self) -> String {
        format!("{}-{}", self.os(), self.architecture())
    }

    fn processor(&self) -> &'static str {
        if self.architecture() == "amd64" { "x86_64" } else { "aarch64" }
    }

    pub fn rust_target(&self) -> String {
        let system = if self.linux().is_some() { "unknown-linux-gnu" } else { "apple-darwin" };
        format!("{}-{system}", self.processor())
    }

    pub fn runs_here(&self) -> bool {
        (OS, ARCH) == (if self.linux().is_some() { "linux" } else { "macos" }, self.processor())
    }

    /// Runs the very bytes that are packed. The given file may also have lost its mode on its way here.
    pub fn run(&self, args: &[&str]) -> Result<String, String> {
        let cannot = |error| format!("cannot run the binary for {}: {error}", self.platform());
        let folder = tempfile::tempdir().map_err(cannot)?;
        let copy = folder.path().join("podloom");
        archive::write(&copy, self.bytes())?;
        fs::set_permissions(&copy, fs::Permissions::from_mode(0o755)).map_err(cannot)?;
        finish(Command::new(copy).args(args).stdout(Stdio::piped()))
    }
}
