//! An explanation for people.

use std::fmt;

use serde_json::Value;

use super::data::{
    Author, Conflict, Explanation, ExpressionReport, FieldReport, Remark, TemplateReport, Unmatched,
};
use crate::engine::assess::FootprintChange;
use crate::model::types::{Amounts, Resources};
use crate::report::format::{amounts, moved, printable_lines};
use crate::support::text::{clip, count};

impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "policy {}{}, plugin {}",
            self.policy,
            if self.audit { " (audit)" } else { "" },
            self.plugin
        )
    }
}

fn shown(value: &Option<Value>) -> String {
    value.as_ref().map_or("unset".to_owned(), Value::to_string)
}

fn edit(report: &FieldReport) -> [String; 2] {
    let FieldReport { field, old, new, reason, author, .. } = report;
    let change = match report.action {
        "add" => format!("+ {field}: {}", shown(new)),
        "remove" => format!("- {field}: {}", shown(old)),
        _ => format!(
            "{} {field}: {} (was {})",
            if old.is_some() { '~' } else { '+' },
            shown(new),
            shown(old)
        ),
    };
    let joint = if reason.is_empty() { "" } else { ": " };
    [change, format!("    {author}{joint}{reason}")]
}

fn footprint(FootprintChange { replicas, before, after }: &FootprintChange) -> Vec<String> {
    let sides = |old: &Resources, new: &Resources| {
        let side = |old: &Amounts, new: &Amounts| moved(amounts(old), amounts(new));
        format!(
            "requests {}; limits {}",
            side(&old.requests, &new.requests),
            side(&old.limits, &new.limits)
        )
    };
    let qos = moved(before.qos_class.to_owned(), after.qos_class.to_owned());
    let mut lines = vec![format!("each pod: {}; {qos}", sides(&before.per_pod, &after.per_pod))];
    if let (Some(replicas), Some(old), Some(new)) = (replicas, &before.total, &after.total) {
        lines.push(format!("{} in all: {}", count(*replicas as usize, "pod"), sides(old, new)));
    }
    lines
}

fn template(report: &TemplateReport) -> Vec<String> {
    let mut lines: Vec<String> = report.edits.iter().flat_map(edit).collect();
    match (&report.refused, lines.is_empty()) {
        (Some(why), true) => lines.push(format!("refused: {why}")),
        (Some(why), false) => lines.push(format!("refused, so those edits do not count: {why}")),
        (None, true) => lines.push("no change".to_owned()),
        (None, false) => {}
    }
    for FieldReport { field, old, new, author, .. } in &report.kept {
        lines.extend([
            format!("= {field}: {} is kept", shown(old)),
            format!("    {author} wanted {}", shown(new)),
        ]);
    }
    lines.extend(report.conflicts.iter().map(|Conflict { field, winner, loser }| {
        format!("conflict over {field}: {winner} wins against {loser}")
    }));
    if !report.settles {
        lines.push(
            "the chain does not settle: a second run would change the result again".to_owned(),
        );
    }
    for ExpressionReport { policy, field, expression, value } in &report.expressions {
        let expression = expression.split_whitespace().collect::<Vec<_>>().join(" ");
        lines.extend([
            format!("? {expression}"),
            format!("    policy {policy}, {field}: {}", clip(&value.to_string(), 400)),
        ]);
    }
    for Unmatched { policy, reason } in &report.unmatched {
        lines.push(format!("policy {policy} does not match: {reason}"));
    }
    for (label, remarks) in [("warning", &report.warnings), ("note", &report.notes)] {
        for Remark { author, text } in remarks {
            lines.push(format!("{label} from {author}: {text}"));
        }
    }
    lines.extend(report.footprint.iter().flat_map(footprint));
    lines
}

pub fn render(explanation: &Explanation) -> String {
    let Explanation { file, line, kind, namespace, name, left_alone, templates } = explanation;
    let namespace = namespace.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
    let mut lines = vec![format!("{kind} {namespace}{name} ({file}:{line})")];
    lines.extend(left_alone.iter().map(|why| format!("  left alone: {why}")));
    for report in templates {
        let several = templates.len() > 1;
        lines.extend(several.then(|| format!("  {}", report.path)));
        lines.extend(
            template(report)
                .iter()
                .map(|line| format!("{}{line}", if several { "    " } else { "  " })),
        );
    }
    printable_lines(lines)
}
