//! The plan as text, as Markdown, and as a page in a real browser.

use super::fixtures::{running, sized, sized_node};
use super::plan;
use crate::support::reports::{HOSTILE, assert_plain_markdown, in_chromium};
use crate::support::*;

const EDITS: &str = "{plugin: node-selector, config: {labels: {pool: small}, override: true}}, \
    {plugin: pod-resources, config: {fromContainers: {headroomPercent: 10}}}";

/// `api` fits, and `web` is blocked.
fn report(format: &str, more: Vec<Value>) -> String {
    let sizes = "template: {spec: {nodeSelector: {pool: large}, containers: [{name: a, resources: {requests: {cpu: 1, memory: 32Mi}}}]}}";
    let nodes = vec![sized_node("large", 16), sized_node("small", 4)];
    let context = [
        nodes,
        running("Deployment", "api", &["large"; 2], sizes),
        running("Deployment", "web", &["large"; 2], ""),
        more,
    ];
    let output = plan(&paced(EDITS, "").to_string(), context.concat(), &format!("-o {format}"));
    assert_eq!(output.code, 1, "{}", output.stderr);
    output.text()
}

/// A workload and a pool whose names would be markup.
fn hostile() -> Vec<Value> {
    let (mut workload, mut node) = (sized("Deployment", "x", 9, ""), sized_node("other", 9));
    workload["metadata"]["name"] = format!("z{HOSTILE}").into();
    workload["spec"]["template"]["spec"]["nodeSelector"]["pool"] = HOSTILE.into();
    node["metadata"]["labels"]["pool"] = HOSTILE.into();
    vec![workload, node]
}

#[test]
fn the_table_has_the_worst_first_and_says_what_changes() {
    let text = report("text", hostile());
    mentions(
        &text,
        &[
            "nodeSelector.pool: large → small",
            "resources.requests.memory: (none) → 35.2Mi",
            "\\n# d\\u{1b}[2J",
        ],
    );
    assert!(text.find("default/web").unwrap() < text.find("default/api").unwrap(), "{text}");
}

#[test]
fn markdown_keeps_text_as_text_and_fits_a_comment() {
    let text = report("markdown", hostile());
    // Three workloads, and the two pools whose load changes.
    assert_eq!(assert_plain_markdown(&text), 4 * 7 + 3 * 5, "{text}");
    mentions(&text, &["**BLOCKED**", "| `small` | 1 | 0 of 4 → 2.2 of 4 |"]);

    let many =
        (0..400).map(|number| sized("Deployment", &format!("more-{number}"), 9, "")).collect();
    let text = report("markdown", many);
    assert!(text.chars().count() < 65_536);
    mentions(&text, &["more rows, none of them worse", "#### Notes"]);
}

#[test]
fn markdown_counts_the_pools_that_it_leaves_out() {
    let in_own_pool = |letter: char| {
        let pool = format!("pool-{letter}");
        let template = format!(
            "template: {{spec: {{nodeSelector: {{pool: {pool}}}, containers: [{{name: a, resources: {{requests: {{cpu: 10m}}}}}}]}}}}"
        );
        [running("Deployment", &pool, &[&pool], &template), vec![sized_node(&pool, 1)]].concat()
    };
    // With `large` and `small`, 15 pools change.
    let text = report("markdown", ('a'..='m').flat_map(in_own_pool).collect());
    let (_, pools) = text.split_once("#### Pools").unwrap();
    assert_eq!(pools.lines().filter(|line| line.starts_with("| `")).count(), 12, "{text}");
    mentions(pools, &["| and 3 more |"]);
}

const READER: &str = r##"
  const rows = () => visible("#workloads tbody tr");
  const after = (control, value) => {
    choose("workloads", control, value);
    return rows().map((row) => row.cells[0].textContent.slice(19, 22)).join(" ");
  };
  const bars = page.querySelectorAll("#pools tbody tr:last-child td:nth-child(3) rect");
  return {
    rows: [after("input", ""), after("input", "35.2MI api"), after("input", ""), after("select", "BLOCKED")],
    name: rows()[1].cells[0].textContent,
    markup: page.querySelectorAll("img, a, link, [src]").length + page.scripts.length,
    percents: [1, 3].map((place) => Math.round(100 * width(bars[place]) / width(bars[0]))),
    isStyled: frames[0].getComputedStyle(bars[3]).fill !== frames[0].getComputedStyle(bars[0]).fill,
  };
"##;

#[test]
fn the_page_draws_the_pools_and_filters_its_table_in_chromium() {
    let seen = in_chromium(&report("html", hostile()), READER);
    assert_eq!(seen["rows"], json!(["web z<i api", "api", "web z<i api", "web z<i"]));
    mentions(seen["name"].as_str().unwrap(), &["<img src=x onerror=document.title=1></script>"]);
    assert_eq!(
        json!([seen["markup"], seen["percents"], seen["isStyled"]]),
        json!([1, [0, 55], true])
    );
}
