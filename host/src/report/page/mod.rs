//! What the web pages share. Each is one file that loads nothing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use ring::digest::{SHA256, digest};

use super::load::ResourceUse;
use crate::support::text::printable;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// From this share on, a bar is drawn as nearly full.
const NEARLY_FULL: f64 = 90.0;

/// A search box and a list of choices, for a table whose rows have `data-tags` with commas between them.
pub struct Filter {
    /// The table's id.
    pub table: &'static str,
    /// What the search box finds rows by.
    pub by: &'static str,
    /// The choice that hides nothing.
    pub any: &'static str,
    /// Each tag with its number of rows.
    pub choices: Vec<(&'static str, usize)>,
}

impl Filter {
    pub fn controls(&self) -> Markup {
        html! {
            div.filters data-table=(self.table) {
                input type="search" placeholder={ "Filter by " (self.by) } aria-label="Filter";
                select aria-label=(self.any) {
                    option value="" { (self.any) }
                    @for (tag, rows) in &self.choices { option value=(tag) { (tag) " (" (rows) ")" } }
                }
                output {}
            }
        }
    }
}

/// `moment` is "before" or "after".
pub fn bar(resource: &str, moment: &str, load: ResourceUse) -> Markup {
    let percent = load.percent();
    let class = if percent >= Some(NEARLY_FULL) && moment == "after" { "full" } else { moment };
    html! {
        div.bar {
            svg viewBox="0 0 100 4" preserveAspectRatio="none" role="img" aria-label={ (resource) " " (moment) } {
                rect.track width="100" height="4" {}
                rect class=(class) width=(format!("{:.1}", percent.unwrap_or(0.0).min(100.0))) height="4" {}
            }
            span.percent { @if let Some(percent) = percent { (format!("{percent:.0}%")) } }
            span.amount { (load.describe(resource)) }
        }
    }
}

/// Nothing but the page's own style and script may run.
fn content_policy() -> String {
    let [style, script] =
        [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes())));
    format!("default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'")
}

pub fn render(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(content_policy());
                title { (printable(title)) }
                style { (PreEscaped(STYLE)) }
            }
            body { (body) script { (PreEscaped(SCRIPT)) } }
        }
    };
    page.into_string() + "\n"
}
