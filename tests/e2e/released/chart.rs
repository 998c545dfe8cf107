//! Values files that were written for a released chart.

use std::fs;
use std::process::Command;

use super::Release;
use super::compare::losses;
use crate::support::*;

fn render(chart: &str, values: &str) -> String {
    Command::new(tool("helm4", "helm")).args(["template", "x", chart, "-f", values]).run().ok()
}

#[test]
fn the_values_keep_their_defaults_and_still_reach_the_manifests() {
    let chart = repository("deploy/chart");
    let defaults = yaml(&fs::read_to_string(format!("{chart}/values.yaml")).unwrap());
    for release in Release::all() {
        let mut breaks = losses("values", &yaml(&release.read("chart/values.yaml")), &defaults);
        // People copy the whole file to change one line of it.
        render(&chart, &release.path("chart/values.yaml"));

        let values = release.path("inputs/values.yaml");
        let (old, new) = (render(&release.path("chart"), &values), render(&chart, &values));
        let words = old.split(|c: char| !c.is_alphanumeric() && c != '-');
        let marked: Vec<_> = words.filter(|word| word.starts_with("kept-")).collect();
        assert!(!marked.is_empty());
        let lost = marked.into_iter().filter(|word| !new.contains(word));
        breaks.extend(lost.map(|word| format!("the value `{word}` is no longer used")));
        release.assert_kept(release.unlisted("new-defaults.yaml", breaks));
    }
}
