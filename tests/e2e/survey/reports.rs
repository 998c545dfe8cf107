//! The survey as text, Markdown and SARIF, and as a page in a real browser.

use super::{app, nodes, survey};
use crate::support::reports::{HOSTILE, assert_plain_markdown, in_chromium};
use crate::support::*;

/// Forty workloads that lack requests, one whose name would be markup, and a sound one.
fn report(format: &str) -> String {
    let modest = (0..40).flat_map(|number| {
        app("Deployment", &format!("modest-{number}"), &["a1"], "containers: [{name: a}]")
    });
    let mut hostile = app("Deployment", "x", &["a1", "a2"], "").pop().unwrap();
    hostile["metadata"]["name"] = HOSTILE.into();
    hostile["spec"]["template"]["spec"]["nodeSelector"]["pool"] = HOSTILE.into();
    let mut nodes = nodes();
    nodes[3]["metadata"]["labels"]["pool"] = format!("z{HOSTILE}{HOSTILE}").into();
    let sound = app("Deployment", "sound", &["a1", "a2", "b1"], "");
    survey(&format!("-o {format}"), &[&nodes, &modest.collect::<Vec<_>>(), &[hostile], &sound]).ok()
}

#[test]
fn workloads_with_one_cause_read_as_one_entry() {
    let text = report("text");
    mentions(
        &text,
        &[
            "warning noRequests: 40 workloads",
            "Deployment default/modest-0, ",
            "and 35 more",
            "\\n# d\\u{1b}[2J",
        ],
    );
    assert_eq!(text.matches("next step: ").count(), 2, "{text}");
    assert!(text.starts_with("error cannotRollOut: "), "{text}");

    let markdown = report("markdown");
    assert_plain_markdown(&markdown);
    mentions(
        &markdown,
        &[
            "### podloom survey: 1 error and 40 warnings",
            "`noRequests` in 40 workloads",
            "and 32 more",
        ],
    );
}

#[test]
fn json_and_sarif_have_each_finding() {
    let [data, sarif] =
        ["json", "sarif"].map(|format| serde_json::from_str::<Value>(&report(format)).unwrap());
    let first = &data["findings"][0];
    assert_eq!(
        ["check", "severity", "kind", "namespace", "name"].map(|key| first[key].as_str().unwrap()),
        ["cannotRollOut", "error", "Deployment", "default", HOSTILE]
    );
    let sound =
        data["workloads"].as_array().unwrap().iter().find(|one| one["name"] == "sound").unwrap();
    assert_eq!(sound["zones"], json!([{"zone": "a", "pods": 2}, {"zone": "b", "pods": 1}]));

    let run = &sarif["runs"][0];
    let results = run["results"].as_array().unwrap();
    assert_eq!((results.len(), &sarif["version"]), (41, &json!("2.1.0")));
    assert_eq!(
        json!([results[0]["ruleId"], results[0]["level"]]),
        json!(["cannotRollOut", "error"])
    );
    assert!(
        run["tool"]["driver"]["rules"]
            .as_array()
            .unwrap()
            .iter()
            .any(|rule| rule["id"] == "cannotRollOut")
    );
    mentions(results[0]["message"]["text"].as_str().unwrap(), &["\\[a\\](b)"]);
    assert_eq!(
        results[1]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "default/Deployment/modest-0"
    );
}

const READER: &str = r##"
  const checks = () => visible("#findings tbody tr .tag").map((tag) => tag.textContent).join(" ");
  const names = (selector) => visible(selector).map((item) => item.textContent.split("/")[1].split(" ")[0]);
  const bars = page.querySelectorAll("#zone-loads tbody tr:first-child td:nth-child(3) rect");
  const seen = {all: checks(), isOpen: page.querySelector("details").open};
  choose("findings", "select", "error");
  seen.errors = checks();
  choose("findings", "select", "");
  choose("findings", "input", "MODEST-17");
  Object.assign(seen, {found: checks(), listed: names("#findings li")});
  choose("replicas", "select", "no findings");
  return {
    ...seen,
    sound: visible("#replicas tbody tr > *").map((cell) => cell.textContent),
    load: Math.round(100 * width(bars[1]) / width(bars[0])),
    markup: page.querySelectorAll("img, a, link, [src]").length + page.scripts.length,
    hostile: page.querySelector("#findings li").textContent,
  };
"##;

#[test]
fn the_page_draws_the_zones_and_filters_its_findings_in_chromium() {
    let mut seen = in_chromium(&report("html"), READER);
    mentions(
        seen["hostile"].take().as_str().unwrap(),
        &["<img src=x onerror=document.title=1></script>"],
    );
    assert_eq!(
        seen,
        json!({
            "all": "cannotRollOut noRequests", "isOpen": false, "errors": "cannotRollOut", "found": "noRequests", "listed": ["modest-17"],
            "sound": ["Deployment default/sound", "3", "3", "●●", "●", "a, b", ""], "load": 13, "markup": 1, "hostile": null,
        })
    );
}
