//! The real helm and kustomize, and the recipes.

use std::fs;
use std::process::Command;

use crate::support::*;

fn chart(scratch: &Scratch) {
    let mut hook = workload("Job", "web", "{}");
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-install"});
    scratch.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    scratch.write("chart/templates/app.yaml", fs::read(repository("examples/app.yaml")).unwrap());
    scratch.write("chart/templates/job.yaml", workload("Job", "web", "{}").to_string());
    scratch.write("chart/templates/hook.yaml", hook.to_string());
    scratch.write(
        "policy.yaml",
        policy("p", &format!("{{match: {{namespaces: [prod]}}, mutators: [{THREE_EDITS}]}}"))
            .to_string(),
    );
}

fn run(scratch: &Scratch, group: &str, program: &str, line: &str) -> Output {
    let mut command = Command::new(tool(group, program));
    command
        .args(line.split_whitespace())
        .current_dir(scratch.root())
        .env("PATH", path_with(scratch.root()));
    command.env("HELM_DATA_HOME", scratch.path("helm")).env("KUBECONFIG", "/nonexistent").run()
}

fn renderer_args(args: &str) -> String {
    args.split(' ').map(|arg| format!(" --post-renderer-args={arg}")).collect()
}

fn sandboxed(rendered: &str) -> usize {
    documents(rendered)
        .iter()
        .filter(|object| {
            object["kind"] != "Service" && pod_spec(object)["runtimeClassName"] == "gvisor"
        })
        .count()
}

#[test]
fn helm_3_takes_podloom_as_its_post_renderer() {
    let scratch = Scratch::new();
    chart(&scratch);
    let line = format!(
        "template app chart --post-renderer podloom{}",
        renderer_args("mutate --policy=policy.yaml --namespace=prod")
    );
    // Helm 3 does not send hooks.
    assert_eq!(sandboxed(&run(&scratch, "helm3", "helm", &line).ok()), 2);
}

#[test]
fn helm_4_takes_the_plugin_and_errors_reach_the_log_file() {
    let scratch = Scratch::new();
    chart(&scratch);
    run(&scratch, "helm4", "helm", &format!("plugin install {}", repository("deploy/helm-plugin")))
        .ok();
    let template = |args: &str| {
        run(
            &scratch,
            "helm4",
            "helm",
            &format!("template app chart --post-renderer podloom{}", renderer_args(args)),
        )
    };
    let rendered = template("--policy=policy.yaml --namespace=prod").ok();
    assert_eq!(sandboxed(&rendered), 3);
    mentions(&rendered, &["# Source: app/templates/hook.yaml", "# Source: app/templates/app.yaml"]);
    assert_ne!(template("--policy=policy.yaml --log-file=podloom.log").code, 0);
    mentions(&scratch.read("podloom.log"), &["error:", "give it with -n"]);
}

#[test]
fn kustomize_runs_podloom_as_a_function() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(PODLOOM, scratch.path("podloom")).unwrap();
    scratch.write("app.yaml", fs::read(repository("examples/app.yaml")).unwrap());
    scratch.write(
        "kustomization.yaml",
        "{resources: [app.yaml], transformers: [policy.yaml], commonAnnotations: {kept: 'yes'}}",
    );
    let build = |mutators: &str| {
        let mut config = yaml(&chain(mutators));
        config["metadata"]["annotations"] =
            json!({"config.kubernetes.io/function": "exec: {path: ./podloom}"});
        scratch.write("policy.yaml", config.to_string());
        run(&scratch, "kustomize", "kustomize", "build --enable-alpha-plugins --enable-exec .")
    };
    let built = build(THREE_EDITS).ok();
    assert_eq!((sandboxed(&built), built.matches("kept: \"yes\"").count()), (1, 3));
    build("{plugin: pod-resources, config: {minimum: {cpu: 9}}}")
        .fails(1, &["Deployment agent", "below the minimum"]);
}

#[test]
fn a_resource_list_comes_back_with_results_of_explicit_severity() {
    let mut pod = workload("Pod", "web", "{}");
    pod["metadata"]["annotations"] = json!({"internal.config.kubernetes.io/path": "a.yaml"});
    let call = |args: &[&str], config: &str| {
        let policy = yaml(&chain(&format!("{{plugin: pod-resources, config: {config}}}")));
        let sent = json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": [pod], "functionConfig": policy});
        let output = podloom(args).feed(sent.to_string());
        let answer = yaml(&output.text());
        assert_eq!(answer["items"][0]["metadata"], pod["metadata"]);
        assert_eq!(answer["results"][0]["file"]["path"], "a.yaml");
        (
            output.code,
            answer["results"]
                .as_array()
                .unwrap()
                .iter()
                .map(|result| result["severity"].clone())
                .collect::<Value>(),
        )
    };
    assert_eq!(call(&[], "{default: {requests: {cpu: 1}}}"), (0, json!(["info", "warning"])));
    assert_eq!(call(&["mutate"], "{requireBudget: true}"), (1, json!(["error"])));
    podloom([""; 0]).feed(pod.to_string()).fails(2, &["no ResourceList"]);
}

#[test]
fn every_recipe_gives_its_expected_output_and_is_in_the_manual() {
    let manual = fs::read_to_string(repository("docs/recipes.md")).unwrap();
    podloom(["test", &repository("examples/recipes")]).run().ok();
    for recipe in fs::read_dir(repository("examples/recipes")).unwrap() {
        let recipe = recipe.unwrap().path();
        mentions(
            &manual,
            &[&format!("examples/recipes/{})", recipe.file_name().unwrap().display())],
        );
        let Ok(expected) = fs::read_to_string(recipe.join("expected.yaml")) else {
            assert!(recipe.join("policy.test.yaml").exists(), "nothing tests {recipe:?}");
            continue;
        };
        let mut mutate = podloom(["mutate", "-p", "policy.yaml", "input.yaml"]);
        assert_eq!(mutate.current_dir(&recipe).run().ok(), expected);
    }
}

#[test]
fn the_split_recipe_sends_about_seven_workloads_in_ten_to_spot() {
    let policy = fs::read_to_string(repository("examples/recipes/spot-split/policy.yaml")).unwrap();
    let workloads = (0..500).map(|number| workload("Deployment", &format!("web-{number}"), "{}"));
    let output = with_policy("mutate -n shop", &policy, list(workloads)).ok();
    let [spot, on_demand] = ["\"spot\"", "\"on-demand\""].map(|kind| output.matches(kind).count());
    assert!(spot + on_demand == 500 && (320..=380).contains(&spot), "{spot} and {on_demand}");
}

#[test]
fn a_resource_list_among_other_documents_does_not_keep_them_from_being_edited() {
    let (pod, list) = (
        workload("Pod", "web", "{}"),
        "{apiVersion: config.kubernetes.io/v1, kind: ResourceList, items: []}",
    );
    for stream in [format!("---\n{pod}\n---\n{list}\n"), format!("---\n{list}\n---\n{pod}\n")] {
        let policy = chain("{plugin: runtime-class, config: {name: gvisor}}");
        mentions(&with_policy("mutate", &policy, stream).ok(), &["gvisor"]);
    }
}
