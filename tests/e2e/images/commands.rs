//! The commands, with a real registry.

use super::{FORCED, TO_ARM, mixed_nodes, selected};
use crate::plan::fixtures::running;
use crate::plugins::oci::Registry;
use crate::support::images::ImageRepository;
use crate::support::*;

struct Site {
    registry: Option<Registry>,
    images: ImageRepository,
    scratch: Scratch,
}

impl Site {
    fn open() -> Self {
        let registry = Registry::start(false);
        let images = ImageRepository::stocked(&registry.host);
        Self { registry: Some(registry), images, scratch: Scratch::new() }
    }

    fn podloom(&self, line: &str) -> Output {
        let line = format!("{line} --plain-http {}", self.images.host);
        self.scratch.podloom(&line).env("DOCKER_CONFIG", self.scratch.root()).run()
    }

    fn mutate(&self, image: &str, flags: &str) -> (String, String) {
        let spec = format!("{{containers: [{{name: app, image: '{image}'}}]}}");
        self.scratch.write("policy.yaml", chain(TO_ARM));
        self.scratch.write("app.json", workload("Deployment", "web", &spec).to_string());
        let output = self.podloom(&format!("mutate -p policy.yaml app.json {flags}"));
        (selected(&output.json()), output.stderr)
    }

    /// The exit code, and each row as its name, its verdict and all that it says.
    fn plan(&self, mutators: &str, objects: &[Value], flags: &str) -> (i32, Vec<String>) {
        self.scratch.write("policy.yaml", paced(mutators, "").to_string());
        self.scratch.write("cluster.json", list(objects.iter().cloned()));
        let output =
            self.podloom(&format!("plan -p policy.yaml --context cluster.json -o json {flags}"));
        let report: Value = serde_json::from_slice(&output.stdout).expect(&output.stderr);
        let say = |row: &Value| {
            let parts =
                ["name", "verdict", "reason", "cause", "unchecked"].map(|key| row[key].to_string());
            parts.join(" ").replace('"', "")
        };
        let mut rows: Vec<_> = report["workloads"].as_array().unwrap().iter().map(say).collect();
        rows.sort();
        (output.code, rows)
    }
}

#[test]
fn a_moved_tag_is_seen_a_digest_wins_and_the_cache_serves_while_the_registry_is_down() {
    let mut site = Site::open();
    let tag = site.images.name("moving");
    let both = site.images.push("moving", &["linux/amd64", "linux/arm64"]);
    assert_eq!(site.mutate(&tag, "").0, "arm64");
    site.images.push("moving", &["linux/amd64"]);
    assert_eq!(site.mutate(&tag, "").0, "amd64");
    assert_eq!(site.mutate(&format!("{tag}@{both}"), "").0, "arm64");

    let mirror = format!("--image-mirror far.invalid={}", site.images.host);
    assert_eq!(site.mutate("far.invalid/app:both", &mirror).0, "arm64");
    for (image, flags, why) in [
        (site.images.name("absent"), "", "404 Not Found"),
        (site.images.name("both"), "--image-registry none", "cannot be read"),
        ("NOT AN IMAGE".to_owned(), "", "no image's name"),
    ] {
        let (arch, stderr) = site.mutate(&image, flags);
        assert_eq!(arch, "");
        mentions(&stderr, &["it is left as it is", why]);
    }
    site.podloom("plugin list --image-registry https://a.invalid/").fails(2, &["no scheme"]);

    site.registry = None;
    assert_eq!(site.mutate(&tag, "").0, "amd64");
    assert_eq!(site.mutate(&site.images.name("attested"), "").0, "");
}

#[test]
fn a_plan_strands_what_cannot_run_on_its_new_nodes_and_says_what_it_could_not_ask() {
    let site = Site::open();
    let workloads =
        ["absent", "amd", "attested", "both"].map(|tag| site.images.deployment(tag, tag));
    let objects = [&mixed_nodes()[..], &workloads].concat();

    let (code, rows) = site.plan(FORCED, &objects, "");
    assert_eq!((code, rows.len()), (1, 4), "{rows:?}");
    mentions(&rows[0], &["absent unknown", "may not run on linux/arm64", "404"]);
    mentions(
        &rows[1],
        &["amd stranded", "1 cannot run the image", "only for linux/amd64", "node-selector"],
    );
    mentions(&rows[2], &["attested stranded"]);
    mentions(&rows[3], &["both fits"]);
    let (_, rows) = site.plan(FORCED, &objects, "--image-registry other.invalid");
    mentions(&rows[3], &["both unknown", "--image-registry does not list"]);

    // The scheduler does not know of images, so it is enough to let a pod onto those nodes.
    let (_, rows) = site.plan("{plugin: tolerations, config: {taints: [arch]}}", &objects, "");
    mentions(&rows[0], &["absent fits", "may not run on linux/arm64"]);
    mentions(&rows[1], &["amd stranded", "the scheduler may put it on 1 node", "tolerations"]);

    let (code, rows) = site.plan(TO_ARM, &objects, "");
    assert_eq!((code, rows.len()), (0, 3), "{rows:?}");

    let pool = yaml(
        "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: any}, spec: {template: {spec: {requirements: []}}}}",
    );
    let (_, rows) =
        site.plan(FORCED, &[&[mixed_nodes()[0].clone(), pool], &workloads[..]].concat(), "");
    mentions(&rows[1], &["amd stranded", "NodePool `any` makes no such node that can run"]);
    mentions(&rows[3], &["both needsNodes"]);
}

#[test]
fn why_names_the_image_that_a_node_cannot_run() {
    let site = Site::open();
    let mut deployment = site.images.deployment("web", "amd");
    let on_arm =
        yaml("{nodeSelector: {kubernetes.io/arch: arm64}, tolerations: [{operator: Exists}]}");
    json_patch::merge(&mut deployment["spec"]["template"]["spec"], &on_arm);
    let mut pod = workload("Pod", "crashing", &pod_spec(&deployment).to_string());
    pod["spec"]["nodeName"] = "arm".into();
    pod["status"] = yaml(
        "{phase: Running, containerStatuses: [{name: app, restartCount: 5, state: {waiting: {reason: CrashLoopBackOff}}}]}",
    );
    site.scratch.write("cluster.json", list(mixed_nodes().into_iter().chain([deployment, pod])));
    for (target, words) in
        [("deployment/web", "would fit no node"), ("pod/crashing", "its node is linux/arm64")]
    {
        let said = site.podloom(&format!("why {target} --context cluster.json")).ok();
        mentions(&said, &[words, "built only for linux/amd64"]);
    }
}

#[test]
fn a_drain_and_a_survey_know_which_nodes_an_image_cannot_run_on() {
    let site = Site::open();
    let mut nodes = mixed_nodes();
    nodes[1]["spec"]["taints"] = json!([]);
    let app = |tag: &str, spec: &str| {
        let containers = format!("containers: [{{name: app, image: '{}'}}]", site.images.name(tag));
        running(
            "Deployment",
            tag,
            &["amd"],
            &format!("template: {{spec: {{{containers}, {spec}}}}}"),
        )
    };
    let mut objects = [nodes.to_vec(), app("absent", ""), app("amd", ""), app("both", "")].concat();
    site.scratch.write("cluster.json", list(objects.clone()));
    let output =
        site.podloom("plan --drain kubernetes.io/arch=amd64 --context cluster.json -o json");
    let report: Value = serde_json::from_slice(&output.stdout).expect(&output.stderr);
    let rows = report["workloads"].as_array().unwrap();
    let verdict = |name| rows.iter().find(|row| row["name"] == name).unwrap()["verdict"].clone();
    assert_eq!(["absent", "amd", "both"].map(verdict), ["unknown", "stranded", "fits"]);

    objects[0]["spec"]["unschedulable"] = true.into();
    site.scratch.write("cluster.json", list(objects));
    let found = site.podloom("survey --context cluster.json -o json").json();
    let stuck = found["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|one| one["check"] == "cannotReschedule");
    let stuck: Vec<_> = stuck.collect();
    assert_eq!(stuck.len(), 1, "{stuck:?}");
    mentions(&stuck[0].to_string(), &["\"amd\"", "built only for linux/amd64"]);
}
