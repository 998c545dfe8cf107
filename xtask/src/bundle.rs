//! The bundled components. They are committed, so that building podloom needs only stock Rust, with
//! a digest of their sources that shows when they are out of date.

use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};

use crate::{root, toolchain};

const DIGESTS: &str = "host/bundled/sources.sha256";

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|e| Ok(e?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

pub fn names() -> io::Result<Vec<String>> {
    let folders = entries(&root().join("plugins"))?.into_iter().filter(|path| path.is_dir());
    let names = folders.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
    Ok(names.filter(|name| name != "sdk").collect())
}

fn absorb(hasher: &mut Sha256, path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return entries(path)?.iter().try_for_each(|child| absorb(hasher, child));
    }
    if path
        .extension()
        .is_some_and(|ending| ["rs", "toml", "wit", "wasm"].iter().any(|e| ending == *e))
    {
        hasher.update(Sha256::digest(fs::read(path)?));
    }
    Ok(())
}

/// A line for each plugin, over its sources, the SDK's, the WIT and the component itself.
fn digests() -> io::Result<String> {
    let line = |name: String| {
        let mut hasher = Sha256::new();
        for path in [
            "plugins/sdk".to_owned(),
            format!("plugins/{name}"),
            format!("host/bundled/{name}.wasm"),
        ] {
            absorb(&mut hasher, &root().join(path))?;
        }
        Ok(format!("{:x}  {name}\n", hasher.finalize()))
    };
    names()?.into_iter().map(line).collect()
}

pub fn rebuild() -> Result<(), String> {
    let text = |error: io::Error| error.to_string();
    let mut args = vec!["--profile=plugin".to_owned()];
    args.extend(names().map_err(text)?.iter().map(|name| format!("--package={name}")));
    for (name, component) in toolchain::build(&root(), &args)? {
        println!("{name}: {} KB", component.len() / 1000);
        fs::write(root().join(format!("host/bundled/{name}.wasm")), component).map_err(text)?;
    }
    fs::write(root().join(DIGESTS), digests().map_err(text)?).map_err(text)
}

#[test]
fn bundled_components_are_built_from_todays_sources() {
    let recorded = fs::read_to_string(root().join(DIGESTS)).unwrap();
    assert_eq!(recorded, digests().unwrap(), "run `cargo xtask plugins`");
}
