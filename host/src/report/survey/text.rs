//! A survey for a terminal.

use super::data::{SharedCause, SurveyReport, name};
use crate::report::format::printable_lines;
use crate::support::text::count;

/// The JSON and the web page name all of them.
const MAX_NAMED: usize = 5;

impl SharedCause<'_> {
    fn lines(&self) -> Vec<String> {
        let start = format!("{} {}", self.check.severity(), self.check.name());
        let mut lines = match &self.findings[..] {
            [only] => {
                vec![format!("{start}: {}", name(&only.workload)), format!("  {}", only.message)]
            }
            all => {
                let names: Vec<_> =
                    all.iter().take(MAX_NAMED).map(|found| name(&found.workload)).collect();
                let more = if all.len() > MAX_NAMED {
                    format!(", and {} more", all.len() - MAX_NAMED)
                } else {
                    String::new()
                };
                let title = self.check.title();
                vec![
                    format!("{start}: {}", count(all.len(), "workload")),
                    format!("  {title}: {}", self.cause),
                    format!("  {}{more}", names.join(", ")),
                ]
            }
        };
        lines.push(format!("  next step: {}", self.next_step));
        lines
    }
}

impl SurveyReport {
    pub fn to_text(&self) -> String {
        let entries = self.by_cause().into_iter().map(|entry| entry.lines());
        let closing = [self.headline()].into_iter().chain(self.notes()).collect();
        entries.chain([closing]).map(printable_lines).collect::<Vec<_>>().join("\n")
    }
}
