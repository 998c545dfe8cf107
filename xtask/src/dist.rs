//! `cargo xtask dist`: every file of a release, from its binaries. It publishes nothing.

mod binary;
mod sbom;

use std::collections::BTreeMap;
use std::path::Path;

use binary::Binary;
use serde_json::{Value, json};

use crate::archive::{self, Files, gzip, sha256};
use crate::{VERSION, flags, image, root};

const USAGE: &str = "usage: cargo xtask dist --binary FILE... --repository URL --image NAME --output DIR [--tag TAG]

  --binary FILE     a podloom for one platform. May be repeated, and one must run here
  --repository URL  the project's page, under which the archives will be published
  --image NAME      the repository that the image will be pushed to, which the chart then names
  --tag TAG         fail unless this Git tag is that of this version";

/// Each shell, with the name under which it looks for a command's completions.
const COMPLETIONS: [(&str, &str); 3] =
    [("bash", "podloom.bash"), ("zsh", "_podloom"), ("fish", "podloom.fish")];
const DEFAULT_IMAGE: &str = "\n  repository: podloom\n";

pub fn command(args: &[String]) -> Result<(), String> {
    let names = ["--binary", "--repository", "--image", "--output", "--tag"];
    let [binaries, repository, image, output, tags] = flags(args, names).ok_or(USAGE)?;
    let ([repository], [image], [output]) = (&repository[..], &image[..], &output[..]) else {
        return Err(USAGE.to_owned());
    };
    if let Some(tag) = tags.iter().find(|tag| **tag != format!("v{VERSION}")) {
        return Err(format!("the tag is {tag}, but Cargo.toml has the version {VERSION}"));
    }
    let output = Path::new(output);
    if output.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(format!(
            "{} is not empty, and all that is in it would be published",
            output.display()
        ));
    }
    // A registry takes no capitals, which the name of a repository's owner may have.
    let files = release(
        &Binary::read_all(&binaries)?,
        repository.trim_end_matches('/'),
        &image.to_lowercase(),
    )?;
    for (name, contents) in files {
        archive::write(&output.join(&name), &contents)?;
        println!("{name}: {} KB", contents.len().div_ceil(1000));
    }
    Ok(())
}

fn release(
    binaries: &[Binary],
    repository: &str,
    image: &str,
) -> Result<BTreeMap<String, Vec<u8>>, String> {
    let native = binaries.iter().find(|binary| binary.runs_here());
    let native =
        native.ok_or("give a binary that runs here too, since it writes the completions")?;
    if native.run(&["--version"])?.trim() != format!("podloom {VERSION}") {
        return Err(format!("the binary for {} is not podloom {VERSION}", native.platform()));
    }
    let mut contents = Files::default();
    for (shell, name) in COMPLETIONS {
        contents.add(&format!("completions/{name}"), 0o644, native.run(&["completions", shell])?);
    }
    for name in
        ["LICENSE", "README.md", "CHANGELOG.md", "examples/policy.yaml", "examples/app.yaml"]
    {
        contents.add(name, 0o644, archive::read(&root().join(name))?);
    }

    let (mut files, mut for_krew) = (BTreeMap::new(), Vec::new());
    for binary in binaries {
        contents.add("podloom", 0o755, binary.bytes());
        let (name, packed) =
            (format!("podloom-{VERSION}-{}.tar.gz", binary.platform()), gzip(&contents.tar()?));
        for_krew.push(json!({
            "selector": {"matchLabels": {"os": binary.os(), "arch": binary.architecture()}},
            "uri": format!("{repository}/releases/download/v{VERSION}/{name}"),
            "sha256": sha256(&packed),
            "bin": "podloom",
        }));
        files.insert(name, packed);
    }
    let for_linux: Vec<_> = binaries.iter().filter_map(Binary::linux).collect();
    if !for_linux.is_empty() {
        files.insert(format!("podloom-{VERSION}-image.tar"), image::build(&for_linux)?);
    }
    files.insert(format!("podloom-{VERSION}.tgz"), chart(image)?);
    files.insert(format!("podloom-{VERSION}.cdx.json"), pretty(&sbom::document(binaries)?));
    files.insert("podloom.yaml".to_owned(), pretty(&krew_manifest(repository, for_krew)));
    let sums = files.iter().map(|(name, contents)| format!("{}  {name}\n", sha256(contents)));
    files.insert("SHA256SUMS".to_owned(), sums.collect::<String>().into_bytes());
    Ok(files)
}

fn pretty(value: &Value) -> Vec<u8> {
    format!("{value:#}\n").into_bytes()
}

/// As `helm package` would make it, but with the release's image as its default, and with no dates.
fn chart(image: &str) -> Result<Vec<u8>, String> {
    let mut files = Files::default();
    for (name, mut contents) in archive::read_folder(&root().join("deploy/chart"))? {
        if name == "values.yaml" {
            let values = String::from_utf8_lossy(&contents);
            let (above, below) =
                values.split_once(DEFAULT_IMAGE).ok_or("values.yaml has no default image")?;
            contents = format!("{above}\n  repository: {}\n{below}", json!(image)).into_bytes();
        }
        files.add(&format!("podloom/{name}"), 0o644, contents);
    }
    Ok(gzip(&files.tar()?))
}

fn krew_manifest(repository: &str, platforms: Vec<Value>) -> Value {
    json!({
        "apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
        "kind": "Plugin",
        "metadata": {"name": "podloom"},
        "spec": {
            "version": format!("v{VERSION}"),
            "homepage": repository,
            "shortDescription": "Find and mend faults in where pods run",
            "description": "Surveys placement, says what a drain or a policy would break, and edits manifests.",
            "platforms": platforms,
        },
    })
}
