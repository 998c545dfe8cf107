//! The links between the manual's pages, and from them into the repository.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

/// The lines outside fenced code.
fn prose(text: &str) -> impl Iterator<Item = &str> {
    let mut fenced = false;
    text.lines().filter(move |line| {
        fenced ^= line.trim_start().starts_with("```");
        !fenced
    })
}

/// The anchors that GitHub gives a page's headings.
fn anchors(text: &str) -> Vec<String> {
    let headings = prose(text).filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    headings.map(anchor).collect()
}

/// The relative links of a page that lead to no file, or to no heading.
fn broken_links(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let links = prose(&text).flat_map(|line| line.split("](").skip(1));
    let links = links.filter_map(|rest| Some(rest.split_once(')')?.0));
    let is_broken = |link: &&str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
        let has_anchor = |text: String| anchors(&text).iter().any(|found| found == anchor);
        !target.exists() || !(anchor.is_empty() || fs::read_to_string(target).is_ok_and(has_anchor))
    };
    links.filter(|link| !link.contains("://")).filter(is_broken).map(str::to_owned).collect()
}

#[test]
fn every_link_in_the_manual_leads_somewhere_and_the_readme_lists_every_page() {
    let readme = PathBuf::from(repository("README.md"));
    assert_eq!(broken_links(&readme), [""; 0], "in README.md");
    assert_eq!(broken_links(Path::new(&repository("CHANGELOG.md"))), [""; 0], "in CHANGELOG.md");
    let contents = fs::read_to_string(readme).unwrap();
    let files = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in files.filter(|file| file.extension().is_some_and(|ending| ending == "md")) {
        let name = format!("docs/{}", page.file_name().unwrap().display());
        assert_eq!(broken_links(&page), [""; 0], "in {name}");
        mentions(&contents, &[&format!("]({name})")]);
    }
}

#[test]
fn a_missing_file_or_heading_is_caught() {
    let scratch = Scratch::new();
    scratch.write("b.md", "## 1. `mutate`, and diff\n```sh\n# a comment\n```\n");
    let links = "[a](#top) [b](b.md#1-mutate-and-diff) [c](c.md) [d](b.md#a-comment) [e](#end)";
    let page = scratch.write("a.md", format!("# Top\n{links}\n"));
    assert_eq!(broken_links(Path::new(&page)), ["c.md", "b.md#a-comment", "#end"]);
}
