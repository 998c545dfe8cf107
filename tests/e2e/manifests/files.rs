//! Files in, files out: encodings, formats, and editing in place.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::process::Stdio;

use crate::support::*;

const CLASS: &str = "{plugin: runtime-class, config: {name: gvisor}}";
const POD: &str = "# café\nkind: Pod\napiVersion: 'v1'\nmetadata: {name: a}\nspec:\n    containers:\n    -   name: \"a\"  # main\n";
const ADDED: &str = "    runtimeClassName: gvisor\n";

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("policy.yaml", chain(CLASS));
    scratch
}

#[test]
fn encodings_line_ends_and_other_documents_survive() {
    let around = |pod: &str| {
        format!("---\n---\n{pod}--- # next\n{{kind:  Other , 'x':   [ 010 ]}}\n...\n# end")
    };
    let utf16 = |text: String, unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
    };
    let forms: [&dyn Fn(String) -> Vec<u8>; 5] = [
        &String::into_bytes,
        &|text| text.replace('\n', "\r\n").into_bytes(),
        &|text| format!("\u{feff}{text}").into_bytes(),
        &|text| utf16(text, u16::to_le_bytes),
        &|text| utf16(text.replace('\n', "\r\n"), u16::to_be_bytes),
    ];
    for form in forms {
        assert_eq!(
            with_policy("mutate", &chain(CLASS), form(around(POD))).stdout,
            form(around(&[POD, ADDED].concat()))
        );
    }
}

#[test]
fn json_stays_json_and_formats_convert() {
    let pod = workload("Pod", "\u{1f600}", "{}");
    let mut edited = pod.clone();
    edited["spec"]["runtimeClassName"] = "gvisor".into();
    let pretty = |value: &Value| {
        serde_json::to_string_pretty(value)
            .unwrap()
            .replace("  ", "\t")
            .replace('\u{1f600}', "\\ud83d\\ude00")
    };
    assert_eq!(
        with_policy("mutate", &chain(CLASS), pretty(&pod).repeat(2)).ok(),
        pretty(&edited).repeat(2)
    );
    assert_eq!(yaml(&with_policy("mutate -o yaml", &chain(CLASS), pretty(&pod)).ok()), edited);

    let typed_list = "apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: a}\n  spec: {priority: 0x10, hostPID: on}\n- spec: {}\n";
    let converted = with_policy("mutate -o json", &chain(CLASS), typed_list).json();
    let spec = json!({"priority": 16, "hostPID": true, "runtimeClassName": "gvisor"});
    assert_eq!(
        converted["items"][0],
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec})
    );
}

#[test]
fn a_large_list_is_edited_like_a_small_one_with_or_without_shared_anchors() {
    let item = |name: &str, spec: &str| {
        format!("- kind: Pod\n  metadata: {name}\n  spec:\n    containers: []\n{spec}")
    };
    for (first, rest) in [("{name: a}", "{name: a}"), ("&m {name: a}", "*m")] {
        let whole = |spec: &str| {
            format!(
                "apiVersion: v1\nitems:\n{}{}kind: List\n",
                item(first, spec),
                item(rest, spec).repeat(3000)
            )
        };
        assert!(with_policy("mutate", &chain(CLASS), whole("")).ok() == whole(ADDED));
    }
    let pods = |spec: &str| {
        serde_json::to_string_pretty(&json!({"apiVersion": "v1", "kind": "List", "items": vec![yaml(&[POD, spec].concat()); 1000]})).unwrap()
    };
    assert!(with_policy("mutate", &chain(CLASS), pods("")).ok() == pods(ADDED));
}

#[test]
fn a_folder_becomes_one_stream() {
    let scratch = scratch();
    scratch.write("in/a.json", workload("Pod", "json", "{}").to_string());
    scratch.write("in/b/c.YML", POD.trim_end());
    scratch.write("in/d.yaml", format!("\u{feff}{POD}"));
    scratch.write("in/.hidden/e.yaml", "{broken");
    scratch.write("in/notes.txt", "{broken");
    let output = documents(&scratch.podloom("mutate -p policy.yaml in in/d.yaml").run().ok());
    assert_eq!(
        output.iter().map(|object| object["spec"]["runtimeClassName"].clone()).collect::<Vec<_>>(),
        ["gvisor"; 3]
    );
}

#[test]
fn in_place_keeps_modes_and_links_and_is_all_or_nothing() {
    let scratch = scratch();
    let real = scratch.write("real.yaml", POD);
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    scratch.write("in/z.yaml", "kind: Pod\na: [");
    symlink(&real, scratch.path("in/link.yaml")).unwrap();
    scratch.podloom("mutate -i -p policy.yaml in").run().fails(2, &["in/z.yaml:2"]);
    assert_eq!(scratch.read("real.yaml"), POD);

    scratch.write("in/z.yaml", "a: []");
    scratch
        .podloom("mutate --check -p policy.yaml in")
        .run()
        .fails(1, &["would change in/link.yaml", "1 file"]);
    assert_eq!(scratch.podloom("mutate -i -p policy.yaml in").run().ok(), "");
    assert_eq!(scratch.read("real.yaml"), [POD, ADDED].concat());
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    assert!(fs::symlink_metadata(scratch.path("in/link.yaml")).unwrap().is_symlink());
    scratch.podloom("mutate --check -p policy.yaml in").run().ok();
}

fn contents(scratch: &Scratch) -> Vec<String> {
    fs::read_dir(scratch.path("in"))
        .unwrap()
        .map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap())
        .collect()
}

#[test]
fn running_out_of_space_changes_no_file() {
    let scratch = scratch();
    let large = format!("{POD}# {}\n", "x".repeat(4 << 20));
    scratch.write("in/a.yaml", POD);
    scratch.write("in/b.yaml", &large);
    // A limit on file size fails a write partway, as a full disk does.
    scratch
        .podloom_capped(&["-f 2048"], "mutate -i -p policy.yaml in")
        .run()
        .fails(2, &["cannot write in/b.yaml", "no file was changed"]);
    assert!(
        contents(&scratch).iter().all(|text| text == POD || *text == large)
            && contents(&scratch).len() == 2
    );

    let full = scratch
        .podloom("mutate -p policy.yaml in")
        .stdout(fs::File::create("/dev/full").unwrap())
        .output()
        .unwrap();
    assert_eq!(full.status.code(), Some(2));
    mentions(&String::from_utf8_lossy(&full.stderr), &["No space left"]);
}

#[test]
fn a_signal_while_writing_leaves_all_files_old_or_all_new() {
    let scratch = scratch();
    (0..600).for_each(|index| drop(scratch.write(&format!("in/{index}.yaml"), POD)));
    let mut process = Process::start(
        &mut scratch.podloom("mutate -i -p policy.yaml in"),
        &scratch.root().join("log"),
    );
    while fs::read_dir(scratch.path("in")).unwrap().count() == 600
        && process.0.try_wait().unwrap().is_none()
    {}
    if process.0.try_wait().unwrap().is_none() {
        process.terminate();
    }
    let expected =
        if process.0.wait().unwrap().success() { [POD, ADDED].concat() } else { POD.to_owned() };
    assert!(contents(&scratch) == vec![expected; 600]);
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let scratch = scratch();
    scratch.write("big.yaml", format!("{POD}# {}\n", "x".repeat(1 << 20)));
    let mut child = scratch
        .podloom("mutate -p policy.yaml big.yaml")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn in_place_keeps_groups_attributes_and_hard_links_and_warns_of_surprises() {
    let (scratch, edited) = (scratch(), [POD, ADDED].concat());
    let [marked, linked, locked, outside] =
        ["in/marked.yaml", "in/linked.yaml", "in/locked.yaml", "outside.yaml"]
            .map(|name| scratch.write(name, POD));
    xattr::set(&marked, "user.origin", b"generator").unwrap();
    // Root may choose any group, and others one of their own.
    let groups = rustix::process::getgroups().unwrap().into_iter().map(|group| group.as_raw());
    let group =
        [4242].into_iter().chain(groups).find(|group| chown(&marked, None, Some(*group)).is_ok());
    let group = group.unwrap_or_else(|| fs::metadata(&marked).unwrap().gid());
    fs::hard_link(&linked, scratch.path("twin")).unwrap();
    fs::set_permissions(&locked, fs::Permissions::from_mode(0o444)).unwrap();
    symlink(&outside, scratch.path("in/out.yaml")).unwrap();

    let output = scratch.podloom("mutate -i -p policy.yaml in").run();
    output.ok();
    assert_eq!(contents(&scratch), vec![edited.clone(); 4]);
    assert_eq!(xattr::get(&marked, "user.origin").unwrap().unwrap(), b"generator");
    assert_eq!(fs::metadata(&marked).unwrap().gid(), group);
    assert_eq!((scratch.read("twin"), fs::metadata(&linked).unwrap().nlink()), (edited, 2));
    assert!(fs::metadata(&locked).unwrap().permissions().readonly());
    mentions(
        &output.stderr,
        &["in/locked.yaml: it is read-only", "in/out.yaml: a link led out of the folder"],
    );
    assert_eq!(output.stderr.lines().count(), 2, "{}", output.stderr);
}
