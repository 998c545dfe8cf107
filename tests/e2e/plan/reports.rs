//! The plan as text, as Markdown, and as a page in a real browser.

use std::process::Command;

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::fixtures::{running, sized, sized_node};
use super::plan;
use crate::support::*;

const EDITS: &str = "{plugin: node-selector, config: {labels: {pool: small}, override: true}}, \
    {plugin: pod-resources, config: {fromContainers: {headroomPercent: 10}}}";
const HOSTILE: &str =
    "<img src=x onerror=document.title=1></script>|`[a](b)` **c** @you\\|\n# d\u{1b}[2J";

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
    let (mut cells, mut in_block) = (0, false);
    for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::TableCell) => cells += 1,
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) | Event::Html(_) => {
                panic!("{event:?} in {text}")
            }
            Event::Start(tag) => in_block = matches!(tag, Tag::CodeBlock(_)),
            Event::InlineHtml(html) => assert_eq!(&*html, "<br>"),
            Event::Text(plain) => {
                assert!(in_block || !plain.contains(['@', '<', '`']), "{plain} in {text}")
            }
            _ => {}
        }
    }
    // Three workloads, and the two pools whose load changes.
    assert_eq!(cells, 4 * 7 + 3 * 5, "{text}");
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

/// Loads the page in a frame, types and chooses as a reader would, and prints what is then shown.
const READER: &str = r##"<iframe src="plan.html" width="1200" height="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document;
  const visible = () => [...page.querySelectorAll("#workloads tbody tr")].filter((row) => row.offsetHeight > 0);
  const after = (id, value, event) => {
    page.getElementById(id).value = value;
    page.getElementById(id).dispatchEvent(new Event(event));
    return visible().map((row) => row.cells[0].textContent.slice(19, 22)).join(" ");
  };
  const bars = page.querySelectorAll("#pools tbody tr:last-child td:nth-child(3) rect");
  const width = (bar) => bar.getBoundingClientRect().width;
  document.querySelector("pre").textContent = encodeURIComponent(JSON.stringify({
    rows: [after("search", "", "input"), after("search", "35.2MI api", "input"), after("search", "", "input"), after("verdict", "BLOCKED", "change")],
    name: visible()[1].cells[0].textContent,
    markup: page.querySelectorAll("img, a, link, [src]").length + page.scripts.length,
    percents: [1, 3].map((place) => Math.round(100 * width(bars[place]) / width(bars[0]))),
    isStyled: frames[0].getComputedStyle(bars[3]).fill !== frames[0].getComputedStyle(bars[0]).fill,
  }));
};
</script>"##;

#[test]
fn the_page_draws_the_pools_and_filters_its_table_in_chromium() {
    let scratch = Scratch::new();
    scratch.write("plan.html", report("html", hostile()));
    let reader = scratch.write("reader.html", READER);
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom";
    let mut chromium = Command::new(tool("chromium", "chromium"));
    chromium
        .args(flags.split_whitespace())
        .arg(format!("--user-data-dir={}", scratch.path("profile")));
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    let dom = chromium.arg(format!("file://{reader}")).run().ok();
    let printed = dom.split_once("<pre>").unwrap().1.split_once("</pre>").unwrap().0;
    let seen: Value =
        serde_json::from_str(&percent_encoding::percent_decode_str(printed).decode_utf8_lossy())
            .expect(&dom);
    assert_eq!(seen["rows"], json!(["web z<i api", "api", "web z<i api", "web z<i"]));
    mentions(seen["name"].as_str().unwrap(), &["<img src=x onerror=document.title=1></script>"]);
    assert_eq!(
        json!([seen["markup"], seen["percents"], seen["isStyled"]]),
        json!([1, [0, 55], true])
    );
}
