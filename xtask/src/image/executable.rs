//! A Linux executable, cut down to what the kernel loads, and the libraries that it needs.

use std::path::{Path, PathBuf};
use std::process::Command;

use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};

use crate::archive::{read, read_folder};

/// A folder beside a binary from another machine, with that machine's libraries at their paths in the image.
pub const LIBRARIES_BESIDE: &str = "podloom-libraries";
/// One folder for all, since each distribution's loader searches different ones.
pub const LIBRARY_FOLDER: &str = "lib";

type Header = elf::FileHeader64<LE>;

pub struct Executable {
    path: PathBuf,
    /// As OCI names it.
    pub architecture: &'static str,
    pub stripped: Vec<u8>,
    /// None for a static executable.
    loader: Option<String>,
}

impl Executable {
    pub fn read(path: &Path) -> Result<Self, String> {
        Self::of(path, read(path)?)
    }

    pub fn of(path: &Path, bytes: Vec<u8>) -> Result<Self, String> {
        Self::parse(path, bytes).map_err(|reason| {
            format!("{} is not a 64-bit Linux executable: {reason}", path.display())
        })
    }

    fn parse(path: &Path, mut bytes: Vec<u8>) -> Result<Self, &'static str> {
        const DAMAGED: &str = "it is damaged or cut short";
        let header = Header::parse(&*bytes).ok().filter(|header| header.is_little_endian());
        let header = header.ok_or("it has no ELF header of that kind")?;
        if ![elf::ELFOSABI_NONE, elf::ELFOSABI_GNU].contains(&header.e_ident.os_abi) {
            return Err("it is for another operating system");
        }
        if header.e_entry(LE) == 0 {
            return Err("it is a library or an object file");
        }
        let architecture = match header.e_machine(LE) {
            elf::EM_X86_64 => "amd64",
            elf::EM_AARCH64 => "arm64",
            _ => return Err("it is for neither amd64 nor arm64"),
        };

        let (mut loader, mut end) = (None, size_of::<Header>());
        for segment in header.program_headers(LE, &*bytes).map_err(|_| DAMAGED)? {
            let contents = segment.data(LE, &*bytes).map_err(|()| DAMAGED)?;
            end = end.max(segment.p_offset(LE) as usize + contents.len());
            if let Some(name) = segment.interpreter(LE, &*bytes).map_err(|_| DAMAGED)? {
                loader = Some(String::from_utf8_lossy(name).into_owned());
            }
        }

        // Symbols, debug information and the table of sections all follow the last segment.
        bytes.truncate(end);
        let (header, _) = object::from_bytes_mut::<Header>(&mut bytes).map_err(|()| DAMAGED)?;
        header.e_shoff.set(LE, 0);
        header.e_shnum.set(LE, 0);
        header.e_shstrndx.set(LE, 0);
        Ok(Self { path: path.to_owned(), architecture, stripped: bytes, loader })
    }

    /// The loader and the libraries, by their paths in the image.
    pub fn libraries(&self) -> Result<Vec<(String, Vec<u8>)>, String> {
        let Some(loader) = &self.loader else { return Ok(Vec::new()) };
        let brought = self.path.with_file_name(LIBRARIES_BESIDE);
        if brought.is_dir() {
            return read_folder(&brought);
        }
        let listing = self.ask(loader)?;
        let mut files = vec![(loader.trim_start_matches('/').to_owned(), read(loader.as_ref())?)];
        // A line reads `libc.so.6 => /lib/libc.so.6 (0x7f00)`.
        for (name, rest) in listing.lines().filter_map(|line| line.trim().split_once(" => ")) {
            let source = Path::new(rest.rsplit_once(" (").map_or(rest, |(path, _)| path));
            if name == loader {
                continue;
            }
            let contents = read(source)?;
            if name == "libc.so.6" && !has_own_resolver(&contents) {
                for name in ["libnss_files.so.2", "libnss_dns.so.2", "libresolv.so.2"] {
                    let contents = read(&source.with_file_name(name))?;
                    files.push((format!("{LIBRARY_FOLDER}/{name}"), contents));
                }
            }
            files.push((format!("{LIBRARY_FOLDER}/{name}"), contents));
        }
        Ok(files)
    }

    /// Has the loader list what it would load. That also checks the versions of the libraries here.
    fn ask(&self, loader: &str) -> Result<String, String> {
        let failed = |cause: &str| {
            format!(
                "cannot find the libraries of {}: {}\nMake the image on a machine that can run the binary, or bring the folder \
                 {LIBRARIES_BESIDE} that `cargo xtask release-build` writes beside it.",
                self.path.display(),
                cause.trim()
            )
        };
        // The loader would look a bare name up as a library's.
        let path = Path::new(".").join(&self.path);
        let output = Command::new(loader).arg("--list").arg(path).env_clear().output();
        let output = output.map_err(|error| failed(&format!("cannot run {loader}: {error}")))?;
        let complaints = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() || complaints.contains("not found") {
            return Err(failed(&complaints));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// Before 2.34, glibc opens further libraries when it first resolves a name, and the loader lists none of them.
fn has_own_resolver(glibc: &[u8]) -> bool {
    let version = b"GLIBC_2.34";
    glibc.windows(version.len()).any(|window| window == version)
}
