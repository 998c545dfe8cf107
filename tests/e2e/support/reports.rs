//! Reads a report as a Markdown renderer or a real browser does.

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::*;

/// A name that would be markup in every format.
pub const HOSTILE: &str =
    "<img src=x onerror=document.title=1></script>|`[a](b)` **c** @you\\|\n# d\u{1b}[2J";

/// Fails if any of [`HOSTILE`] has become markup, and returns the number of table cells.
#[track_caller]
pub fn assert_plain_markdown(text: &str) -> usize {
    let (mut cells, mut in_block) = (0, false);
    for event in Parser::new_ext(text, Options::ENABLE_TABLES) {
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
    cells
}

/// Loads a page in a frame. The script types and chooses as a reader would, and returns what is then shown.
const FRAME: &str = r#"<iframe src="page.html" width="1200" height="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document;
  const visible = (selector) => [...page.querySelectorAll(selector)].filter((one) => one.checkVisibility());
  const width = (element) => element.getBoundingClientRect().width;
  const choose = (table, control, value) => {
    const element = page.querySelector(`[data-table=${table}] ${control}`);
    element.value = value;
    element.dispatchEvent(new Event(control === "input" ? "input" : "change"));
  };
  document.querySelector("pre").textContent = encodeURIComponent(JSON.stringify((() => {SCRIPT})()));
};
</script>"#;

pub fn in_chromium(page: &str, script: &str) -> Value {
    let scratch = Scratch::new();
    scratch.write("page.html", page);
    let reader = scratch.write("reader.html", FRAME.replace("SCRIPT", script));
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom";
    let mut chromium = Command::new(tool("chromium", "chromium"));
    chromium
        .args(flags.split_whitespace())
        .arg(format!("--user-data-dir={}", scratch.path("profile")));
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    let dom = chromium.arg(format!("file://{reader}")).run().ok();
    let printed = dom.split_once("<pre>").unwrap().1.split_once("</pre>").unwrap().0;
    serde_json::from_str(&percent_encoding::percent_decode_str(printed).decode_utf8_lossy())
        .expect(&dom)
}
