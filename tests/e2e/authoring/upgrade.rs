//! `plugin upgrade`, and what `plugin build` says of an SDK that is behind.

use std::collections::BTreeMap;
use std::fs;

use crate::support::*;

fn files(scratch: &Scratch, folder: &str) -> BTreeMap<String, String> {
    let root = scratch.path(folder);
    let paths = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: std::path::PathBuf| {
        Some((path.strip_prefix(&root).ok()?.display().to_string(), fs::read_to_string(path).ok()?))
    };
    paths.filter_map(read).collect()
}

/// Changes the copy as if an earlier podloom had written this file.
fn written_earlier(scratch: &Scratch, sdk: &str, file: &str, text: &str) {
    scratch.write(&format!("{sdk}/{file}"), text);
    let mut record = yaml(&scratch.read(&format!("{sdk}/copy.json")));
    record["files"][file] =
        hex::encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes())).into();
    scratch.write(&format!("{sdk}/copy.json"), record.to_string());
}

/// With no toolchain on PATH the build fails at once, after what it has to say of the SDK.
fn build_remarks(scratch: &Scratch) -> String {
    scratch.podloom("plugin build p").env("PATH", scratch.root()).env_remove("RUSTC").run().stderr
}

#[test]
fn it_renews_the_sdk_in_each_language_and_leaves_the_authors_files() {
    for (language, sdk, old, source) in [
        ("rust", "p/sdk", "src/lib.rs", "src/lib.rs"),
        ("go", "p/sdk", "plugin.go", "plugin.go"),
        ("python", "p/podloom", "checks.py", "plugin.py"),
        ("typescript", "p/sdk", "checks.ts", "plugin.ts"),
    ] {
        let scratch = Scratch::new();
        scratch.podloom(&format!("plugin new p --lang {language} --world node")).run().ok();
        let upgrade = || scratch.podloom("plugin upgrade p").run();
        scratch.write(&format!("p/{source}"), scratch.read(&format!("p/{source}")) + "\n\n");
        scratch.write(&format!("{sdk}/notes.txt"), "mine");
        let wanted = files(&scratch, "p");
        mentions(&upgrade().ok(), &["is up to date"]);
        assert!(!build_remarks(&scratch).contains("behind"));

        written_earlier(&scratch, sdk, old, "old");
        written_earlier(&scratch, sdk, "retired", "old");
        mentions(&build_remarks(&scratch), &["is behind", "podloom plugin upgrade p"]);
        mentions(&upgrade().ok(), &["upgraded 2 files"]);
        assert_eq!(files(&scratch, "p"), wanted);

        written_earlier(&scratch, sdk, "retired", "old");
        scratch.write(&format!("{sdk}/{old}"), "patched");
        let edited = files(&scratch, "p");
        upgrade().fails(2, &["was edited", old]);
        assert_eq!(files(&scratch, "p"), edited);
        fs::remove_file(scratch.path(&format!("{sdk}/{old}"))).unwrap();
        upgrade().ok();
        assert_eq!(files(&scratch, "p"), wanted);
    }
}

#[test]
fn it_knows_a_released_copy_that_has_no_record() {
    let scratch = Scratch::new();
    scratch.podloom("plugin new p --lang python --world node").run().ok();
    let wanted = files(&scratch, "p");
    fs::remove_file(scratch.path("p/podloom/copy.json")).unwrap();
    let released = "package local:plugin;\r\n\r\nworld plugin {\r\n    include podloom:plugin/node-mutator@1.1.0;\r\n}\r\n";
    scratch.write("p/podloom/wit/world.wit", released.replace("local", "mine"));
    scratch.podloom("plugin upgrade p").run().fails(2, &["was edited", "wit/world.wit"]);
    scratch.write("p/podloom/wit/world.wit", released);
    mentions(&scratch.podloom("plugin upgrade p").run().ok(), &["upgraded 1 file"]);
    assert_eq!(files(&scratch, "p"), wanted);
}

#[test]
fn it_refuses_a_later_copy_a_damaged_record_and_a_project_without_an_sdk() {
    let scratch = Scratch::new();
    scratch.podloom("plugin new p --lang go").run().ok();
    let upgrade = || scratch.podloom("plugin upgrade p").run();
    let mut record = yaml(&scratch.read("p/sdk/copy.json"));
    written_earlier(&scratch, "p/sdk", "../cases.yaml", "mine");
    upgrade().fails(2, &["copy.json", "not inside the SDK's folder"]);
    assert_eq!(scratch.read("p/cases.yaml"), "mine");
    scratch.write("p/sdk/copy.json", "<<<<<<<");
    upgrade().fails(2, &["copy.json", "restore this file"]);
    record["podloom"] = "99.0.0".into();
    scratch.write("p/sdk/copy.json", record.to_string());
    upgrade().fails(2, &["from podloom 99.0.0", "upgrade podloom"]);

    scratch.podloom("plugin upgrade").run().fails(2, &["holds no plugin project"]);
    scratch.write("plugin.py", "import wit_world");
    scratch.podloom("plugin upgrade").run().fails(2, &["uses no copy of the SDK"]);
}
