//! An explanation for people.

use std::fmt;

use serde_json::Value;

use super::{Author, Explanation, FieldReport, FootprintChange, TemplateReport, amounts};
use crate::model::types::{Amounts, Resources};
use crate::text::{count, printable};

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

fn edit(own: &FieldReport) -> [String; 2] {
    let FieldReport { field, old, new, reason, author, .. } = own;
    let change = match own.action {
        "add" => format!("+ {field}: {}", shown(new)),
        "remove" => format!("- {field}: {}", shown(old)),
        _ => format!(
            "{} {field}: {} (was {})",
            if old.is_some() { '~' } else { '+' },
            shown(new),
            shown(old)
        ),
    };
    [change, format!("    {author}: {reason}")]
}

fn footprint(FootprintChange { replicas, before, after }: &FootprintChange) -> Vec<String> {
    let moved = |old: String, new: String| if old == new { old } else { format!("{old} -> {new}") };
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

fn template(own: &TemplateReport) -> Vec<String> {
    let mut lines: Vec<String> = own.edits.iter().flat_map(edit).collect();
    if lines.is_empty() {
        lines.push("no change".to_owned());
    }
    for FieldReport { field, old, new, author, .. } in &own.kept {
        lines.extend([
            format!("= {field}: {} is kept", shown(old)),
            format!("    {author} wanted {}", shown(new)),
        ]);
    }
    lines.extend(
        own.conflicts
            .iter()
            .map(|c| format!("conflict over {}: {} wins against {}", c.field, c.winner, c.loser)),
    );
    if !own.settles {
        lines.push(
            "the chain does not settle: a second run would change the result again".to_owned(),
        );
    }
    lines.extend(
        own.unmatched
            .iter()
            .map(|own| format!("policy {} does not match: {}", own.policy, own.reason)),
    );
    lines.extend(
        own.warnings.iter().map(|own| format!("warning from {}: {}", own.author, own.text)),
    );
    lines.extend(own.notes.iter().map(|own| format!("note from {}: {}", own.author, own.text)));
    lines.extend(own.footprint.iter().flat_map(footprint));
    lines
}

pub fn render(own: &Explanation) -> String {
    let namespace = own.namespace.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
    let mut lines =
        vec![format!("{} {namespace}{} ({}:{})", own.kind, own.name, own.file, own.line)];
    lines.extend(own.left_alone.iter().map(|why| format!("  left alone: {why}")));
    for report in &own.templates {
        let several = own.templates.len() > 1;
        lines.extend(several.then(|| format!("  {}", report.path)));
        lines.extend(
            template(report)
                .iter()
                .map(|line| format!("{}{line}", if several { "    " } else { "  " })),
        );
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}
