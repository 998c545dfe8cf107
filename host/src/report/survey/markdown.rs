//! A survey for an issue or a pull-request comment.

use super::data::{SharedCause, SurveyReport, name};
use crate::report::markdown::{ROOM_FOR_NOTES, ROOM_FOR_WORKLOADS, abridged, block};
use crate::support::text::{clip, count};

fn section(entry: &SharedCause) -> String {
    let (check, workloads) = (entry.check, count(entry.findings.len(), "workload"));
    let found = abridged(
        entry
            .findings
            .iter()
            .map(|found| format!("{}: {}", name(&found.workload), found.message))
            .collect(),
    );
    let lines = found
        .into_iter()
        .chain([format!("Cause: {}", entry.cause), format!("Next step: {}", entry.next_step)]);
    format!(
        "#### {}: {} `{}` in {workloads}\n\n{}",
        check.title(),
        check.severity(),
        check.name(),
        block(lines)
    )
}

impl SurveyReport {
    pub fn to_markdown(&self) -> String {
        let mut sections =
            vec![format!("### podloom survey: {}\n", self.verdict()), self.headline() + "\n"];
        let (entries, mut room) = (self.by_cause(), Some(ROOM_FOR_WORKLOADS));
        let fitting = entries.iter().map(section).take_while(|text| {
            room = room.and_then(|room| room.checked_sub(text.len()));
            room.is_some()
        });
        let shown: Vec<_> = fitting.collect();
        let left = entries.len() - shown.len();
        sections.extend(shown);
        if left > 0 {
            sections.push(format!(
                "There is no room for {}. `podloom survey -o html` shows all.\n",
                count(left, "more cause")
            ));
        }
        let notes = block(
            self.notes()
                .into_iter()
                .chain(self.warnings.iter().map(|text| format!("Warning: {text}"))),
        );
        sections.extend(
            (!notes.is_empty())
                .then(|| format!("#### Notes\n\n{}\n", clip(notes.trim_end(), ROOM_FOR_NOTES))),
        );
        sections.join("\n")
    }
}
