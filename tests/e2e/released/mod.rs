//! The guard for what is released. Each folder in tests/released holds what one release did with
//! `inputs/`. Today's podloom may add to that, and may not remove or change any of it.
//!
//! Each file here has a `record` function, which `cargo xtask record-release` runs on the release,
//! beside the tests that hold today's build to the result.

mod cache;
mod chart;
mod compare;
pub mod etcd;
mod facts;
mod interface;
mod runs;
mod schemas;
mod sdk;
mod stored;
mod upgrade;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

/// One release's folder.
struct Release(PathBuf);

impl Release {
    fn all() -> Vec<Self> {
        let entries = fs::read_dir(repository("tests/released")).unwrap();
        let mut folders: Vec<_> =
            entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
        assert!(!folders.is_empty(), "tests/released holds no release");
        folders.sort();
        folders.into_iter().map(Self).collect()
    }

    fn path(&self, name: &str) -> String {
        self.0.join(name).display().to_string()
    }

    #[track_caller]
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    #[track_caller]
    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// The breaks that a file of the release's does not list. Each that it lists must occur, and the changelog must
    /// tell of it.
    fn unlisted(&self, file: &str, mut breaks: Vec<String>) -> Vec<String> {
        let listed = fs::read_to_string(self.path(file)).unwrap_or("[]".into());
        let manual = fs::read_to_string(repository("CHANGELOG.md")).unwrap();
        for entry in yaml(&listed).as_array().unwrap() {
            mentions(&manual, &[entry["manual"].as_str().unwrap()]);
            for change in entry["changes"].as_array().unwrap() {
                match breaks.iter().position(|found| change == found) {
                    Some(index) => drop(breaks.remove(index)),
                    None => breaks.push(format!("{file} lists {change}, which is no change")),
                }
            }
        }
        breaks
    }

    /// Fails the test if there is anything in `breaks`.
    #[track_caller]
    fn assert_kept(&self, breaks: Vec<String>) {
        let name = self.0.file_name().unwrap().display();
        assert!(breaks.is_empty(), "this breaks the release {name}:\n  {}", breaks.join("\n  "));
    }
}

fn copy_folder(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    for entry in walkdir::WalkDir::new(&from) {
        let entry = entry.unwrap();
        let target = to.as_ref().join(entry.path().strip_prefix(&from).unwrap());
        if entry.file_type().is_dir() {
            fs::create_dir_all(target).unwrap();
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

#[test]
#[ignore = "it writes tests/released; run it with `cargo xtask record-release`"]
fn record_a_release() {
    let [name, binary, source] = ["RELEASE_NAME", "RELEASE_BINARY", "RELEASE_SOURCE"]
        .map(|variable| std::env::var(variable).expect("run `cargo xtask record-release`"));
    // Staged, so that a failure leaves no half of a release behind.
    let staging = Scratch::new();
    let release = Release(staging.root().to_owned());
    copy_folder(repository("tests/e2e/released/inputs"), release.path("inputs"));
    copy_folder(format!("{source}/deploy/chart"), release.path("chart"));
    let crds = podloom_at(&binary, ["crd"]).run().ok();
    assert!(crds == release.read("chart/crds/podloom.yaml"), "{binary} is not a build of {name}");

    interface::record(&release, &binary);
    runs::record(&release, &binary);
    schemas::record(&release, &binary);
    stored::record(&release, &binary);
    sdk::record(&release, &binary);
    cache::record(&release, &binary);

    let folder = repository(&format!("tests/released/{name}"));
    if fs::exists(&folder).unwrap() {
        fs::remove_dir_all(&folder).unwrap();
    }
    copy_folder(staging.root(), folder);
}
