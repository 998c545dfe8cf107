//! `mutate -i` on kustomize trees, judged by the real kustomize.

use std::os::unix::fs::symlink;
use std::process::Command;

use fastrand::Rng;

use crate::support::generate::rounds;
use crate::support::*;

const MUTATORS: &str = "{plugin: tolerations, config: {taints: ['pool=apps:NoSchedule']}}, \
    {plugin: node-selector, config: {labels: {pool: apps}}}, {plugin: runtime-class, config: {name: gvisor}}, \
    {plugin: container-resources, config: {requests: {memory: 64Mi}, limits: {memory: 512Mi}}}";

/// What a base or a patch may say of its pods.
const OWN_FIELDS: [&str; 6] = [
    "containers: [{name: app, image: 'app:2', env: [{name: MODE, value: prod}]}]",
    "containers: [{name: app, image: 'app:2', resources: {requests: {memory: 2Gi}}}]",
    "containers: [{name: app, image: 'app:2', resources: {limits: {memory: 4Gi}}}]",
    "tolerations: [{key: own, operator: Exists}]",
    "nodeSelector: {pool: own, disk: ssd}",
    "runtimeClassName: kata",
];
/// How many ways [`list_patch`] has.
const FORMS: usize = 10;

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("policy.yaml", chain(MUTATORS));
    scratch
}

fn build(scratch: &Scratch, folder: &str) -> Vec<Value> {
    let mut command = Command::new(tool("kustomize", "kustomize"));
    documents(&command.args(["build", &scratch.path(folder)]).run().ok())
}

/// Writes a patch into the folder, and returns the key and the entry with which its kustomization
/// lists it. The patch is a whole workload, so that nothing but the listing gives it away.
fn list_patch(
    scratch: &Scratch,
    folder: &str,
    form: usize,
    patch: &Value,
) -> (&'static str, Value) {
    let name = patch["metadata"]["name"].as_str().unwrap();
    let file = format!("patches/{name}.yaml");
    let write = |file: &str, value: &Value| {
        drop(scratch.write(&format!("{folder}/{file}"), value.to_string()))
    };
    let target = json!({"group": "apps", "version": "v1", "kind": "Deployment", "name": name});
    let fields = pod_spec(patch).as_object().unwrap().iter();
    let operations: Value = fields
        .map(|(key, value)| json!({"op": "add", "path": format!("/spec/template/spec/{key}"), "value": value}))
        .collect();
    let transformer = |kind: &str, key: &str, value: Value| json!({"apiVersion": "builtin", "kind": kind, "metadata": {"name": format!("{name}-{form}")}, key: value});
    let beside = format!("{name}-{form}");
    if form < 8 {
        write(&file, if matches!(form, 3 | 4) { &operations } else { patch });
    }
    match form {
        0 => ("patches", json!({"path": file})),
        1 => ("patches", json!({"path": format!("./{file}"), "target": target})),
        2 => ("patchesStrategicMerge", json!(file)),
        3 => ("patchesJson6902", json!({"path": file, "target": target})),
        4 => ("patches", json!({"path": file, "target": target})),
        5 => {
            write(&format!("{beside}.yaml"), &transformer("PatchTransformer", "path", json!(file)));
            ("transformers", json!(format!("{beside}.yaml")))
        }
        6 => {
            let inline = transformer("PatchStrategicMergeTransformer", "paths", json!([file]));
            ("transformers", json!(inline.to_string()))
        }
        7 => {
            write(
                &format!("{beside}/t.yaml"),
                &transformer("PatchTransformer", "path", json!(file)),
            );
            write(&format!("{beside}/kustomization.yml"), &json!({"resources": ["t.yaml"]}));
            ("transformers", json!(beside))
        }
        8 => {
            write(&format!("{beside}/patch.json"), patch);
            write(
                &format!("{beside}/Kustomization"),
                &json!({"kind": "Component", "patches": [{"path": "patch.json"}]}),
            );
            ("components", json!(beside))
        }
        _ => ("patches", json!({"patch": patch.to_string()})),
    }
}

fn generated(rng: &mut Rng, name: &str) -> Value {
    let mut spec = json!({});
    for _ in 0..rng.usize(..4) {
        json_patch::merge(&mut spec, &yaml(rng.choice(OWN_FIELDS).unwrap()));
    }
    workload("Deployment", name, &spec.to_string())
}

/// A base of some workloads and one or two overlays, which is built at `FOLDER/top`.
fn generate_tree(
    scratch: &Scratch,
    folder: &str,
    rng: &mut Rng,
    forms: &mut impl Iterator<Item = usize>,
) {
    let names = ["a", "b", "c"].map(|name| format!("{}{name}", folder.replace('/', "-")));
    for name in &names {
        scratch.write(&format!("{folder}/base/{name}.yaml"), generated(rng, name).to_string());
    }
    // Its name in the build has a hash of this file.
    scratch.write(&format!("{folder}/base/data.yaml"), generated(rng, "data").to_string());
    let generator = json!([{"name": names[0], "files": ["job=data.yaml"]}]);
    let base = json!({"resources": names.clone().map(|name| name + ".yaml"), "configMapGenerator": generator});
    scratch.write(&format!("{folder}/base/kustomization.yaml"), base.to_string());
    let mut below = "base";
    for layer in &["middle", "top"][rng.usize(..2)..] {
        let overlay = format!("{folder}/{layer}");
        let mut listing = json!({"resources": [format!("../{below}")]});
        for name in &names[..rng.usize(1..=2)] {
            let (key, entry) =
                list_patch(scratch, &overlay, forms.next().unwrap(), &generated(rng, name));
            let earlier = listing[key].as_array().cloned().unwrap_or_default();
            listing[key] = earlier.into_iter().chain([entry]).collect();
        }
        scratch.write(&format!("{overlay}/kustomization.yaml"), listing.to_string());
        below = layer;
    }
}

/// Whether `after` has every value of `before`, and perhaps more.
fn keeps(before: &Value, after: &Value) -> bool {
    match (before, after) {
        (Value::Object(old), Value::Object(_)) => {
            old.iter().all(|(key, item)| keeps(item, &after[key]))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.iter().all(|item| new.iter().any(|other| keeps(item, other)))
        }
        _ => before == after,
    }
}

#[test]
fn a_build_loses_nothing_to_an_edit_in_place() {
    let (scratch, mut rng, mut forms) = (scratch(), Rng::with_seed(13), (0..FORMS).cycle());
    let trees: Vec<_> = (0..rounds(30)).map(|round| format!("t{round}")).collect();
    for tree in &trees {
        generate_tree(&scratch, &format!("all/{tree}"), &mut rng, &mut forms);
    }
    let tops: Vec<_> = trees.iter().map(|tree| format!("{tree}/top")).collect();
    scratch.write("all/kustomization.yaml", json!({"resources": tops}).to_string());

    let before = build(&scratch, "all");
    scratch.podloom("mutate -i -p policy.yaml all").run().ok();
    let after = build(&scratch, "all");
    assert_eq!((before.len(), after.len()), (trees.len() * 4, trees.len() * 4));
    for (before, after) in before.iter().zip(&after) {
        assert!(keeps(before, after), "{before}\nbecame\n{after}");
        // A limit implies its request, and a request needs a limit that is no lower.
        let amounts = |object: &Value| {
            object["spec"]["template"]["spec"]["containers"][0]["resources"].clone()
        };
        assert!(
            amounts(before).is_null() || amounts(before) == amounts(after),
            "{before}\nbecame\n{after}"
        );
        let is_placed = |spec: &Value| {
            spec["nodeSelector"]["pool"].is_string() && spec["runtimeClassName"].is_string()
        };
        assert!(after["kind"] == "ConfigMap" || is_placed(pod_spec(after)), "{after}");
    }
}

#[test]
fn a_patch_is_left_alone_with_a_note_however_it_is_named() {
    let (scratch, patch) =
        (scratch(), workload("Deployment", "web", &format!("{{{}}}", OWN_FIELDS[3])).to_string());
    scratch.write("app/base.yaml", workload("Deployment", "web", "{}").to_string());
    scratch.write("app/patches/a.yaml", &patch);
    scratch.write(
        "app/kustomization.yaml",
        "resources: [base.yaml]\npatches: [{path: patches/a.yaml}]\n",
    );
    for named in ["app/patches/a.yaml", "app/patches"] {
        let output = scratch.podloom(&format!("mutate -p policy.yaml {named}")).run();
        assert_eq!(output.ok(), patch);
        assert_eq!(
            output.stderr,
            "note: app/patches/a.yaml: left alone: app/kustomization.yaml lists it as a patch\n"
        );
    }
    let output = scratch.podloom("explain -p policy.yaml app").run();
    mentions(
        &output.ok(),
        &["left alone: app/kustomization.yaml", "+ spec.template.spec.tolerations"],
    );
    mentions(&output.stderr, &["app/patches/a.yaml patches `tolerations`", "kustomize build"]);
}

#[test]
fn fragments_that_nothing_lists_and_broken_links_do_not_fail_a_folder() {
    let scratch = scratch();
    let partial = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {template: {spec: {containers: [{name: a}]}}}}";
    scratch.write("in/partial.yaml", partial);
    scratch.write(
        "in/operations.yaml",
        "# replicas\n- op: replace\n  path: /spec/replicas\n  value: 2\n",
    );
    scratch.write("in/operations.json", r#"[{"op": "remove", "path": "/spec/replicas"}]"#);
    scratch.write("in/web.yaml", workload("Deployment", "web", "{}").to_string());
    for (link, target) in [("gone.yaml", "absent"), ("result", "absent"), ("up", ".")] {
        symlink(target, scratch.path(&format!("in/{link}"))).unwrap();
    }
    let output = scratch.podloom("mutate -i -p policy.yaml in").run();
    output.ok();
    let words = [
        "Deployment a: left alone",
        "operations.yaml: left alone",
        "operations.json: left alone",
        "warning: in/gone.yaml: skipped",
    ];
    mentions(&output.stderr, &words);
    assert_eq!(
        (scratch.read("in/partial.yaml").as_str(), output.stderr.lines().count()),
        (partial, 4)
    );
    mentions(&scratch.read("in/web.yaml"), &["gvisor"]);
    // A policy that is missing must not go unnoticed.
    scratch.podloom("mutate -p in in/web.yaml").run().fails(2, &["cannot read in/gone.yaml"]);
}

#[test]
fn a_patch_that_uses_the_name_after_a_prefix_and_a_suffix_keeps_its_amounts_valid() {
    let scratch = scratch();
    scratch.write("tree/base/web.yaml", workload("Deployment", "web", "{}").to_string());
    scratch.write(
        "tree/base/kustomization.yaml",
        "{resources: [web.yaml], namePrefix: app-, nameSuffix: -v1}",
    );
    let mut patch = workload("Deployment", "web", &format!("{{{}}}", OWN_FIELDS[1]));
    patch["metadata"]["name"] = "app-web-v1".into();
    scratch.write("tree/top/patch.yaml", patch.to_string());
    scratch.write(
        "tree/top/kustomization.yaml",
        "{resources: [../base], patches: [{path: patch.yaml}]}",
    );
    let output = scratch.podloom("mutate -i -p policy.yaml tree").run();
    output.ok();
    mentions(&output.stderr, &["patch.yaml patches `resources`"]);
    let built = build(&scratch, "tree/top").remove(0);
    assert_eq!(
        pod_spec(&built)["containers"][0]["resources"],
        json!({"requests": {"memory": "2Gi"}})
    );
}
