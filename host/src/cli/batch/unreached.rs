//! The warning for an object that seems to make pods which no policy reaches.

use std::collections::{BTreeSet, HashMap};

use crate::cli::console::Diagnostic;
use crate::manifest::flow;
use crate::support::text::near_match;
use crate::workload::{Lookalikes, ObjectView, SuggestedEntry, Template, kinds};

const CHART_ADVICE: &str = "an edit to a chart's values would replace the chart's own defaults, \
    so have the operator edit the chart's workloads, or run podloom on the rendered chart";

pub struct Unreached {
    place: String,
    finding: String,
    advice: Advice,
}

enum Advice {
    Entry(SuggestedEntry),
    Other(String),
}

impl Advice {
    fn entry_for(found: &Lookalikes, object: ObjectView) -> Self {
        let other = match found.is_only_chart_values() {
            true => CHART_ADVICE,
            false => "podloom cannot edit it as it is written, but the operator edits its Pods",
        };
        found.entry(object).map_or_else(|| Self::Other(other.to_owned()), Self::Entry)
    }
}

fn lookalikes(object: ObjectView) -> Option<Lookalikes> {
    kinds::known(object.api_version, object.kind).is_none().then(|| Lookalikes::of(object))
}

impl Unreached {
    /// For an object in which the policies reach nothing.
    pub fn whole(object: ObjectView, place: impl Fn() -> String) -> Option<Self> {
        let found = lookalikes(object)?;
        let finding = format!("left as it is, though {}", found.evidence()?);
        let may_be_misspelt = found.has_template()
            && matches!(kinds::group(object.api_version), "" | "apps" | "batch");
        let advice = match near_match(object.kind, kinds::names()) {
            _ if object.kind.is_empty() => Advice::Other("it has no `kind`".to_owned()),
            Some(best) if may_be_misspelt => {
                Advice::Other(format!("did you mean the kind `{best}`?"))
            }
            _ => Advice::entry_for(&found, object),
        };
        Some(Self { place: place(), finding, advice })
    }

    /// For an object that has more templates than the policies' entries name.
    pub fn beside(
        reached: &[Template],
        object: ObjectView,
        place: impl Fn() -> String,
    ) -> Option<Self> {
        let found = lookalikes(object)?;
        let missed = found.template_beside(reached, object)?;
        let finding = format!("{missed} looks like a pod template, and no entry covers it");
        Some(Self { place: place(), finding, advice: Advice::entry_for(&found, object) })
    }

    /// The entry for a kind names the templates of all its objects, so that one entry is enough.
    pub fn warnings(all: &[Self]) -> Vec<Diagnostic> {
        let mut templates = HashMap::<_, BTreeSet<_>>::new();
        for one in all {
            if let Advice::Entry(entry) = &one.advice {
                let of_kind = templates.entry((&entry.group, &entry.kind)).or_default();
                of_kind.extend(entry.templates.iter().cloned());
            }
        }
        let warning = |one: &Self| {
            let advice = match &one.advice {
                Advice::Other(advice) => advice.clone(),
                Advice::Entry(entry) => {
                    let entry = entry.with_templates(&templates[&(&entry.group, &entry.kind)]);
                    let written = flow(&entry.to_value(), false);
                    format!("to edit it, add to the policy's spec.workloads: {written}")
                }
            };
            Diagnostic {
                place: Some(one.place.clone()),
                text: format!("{}; {advice}", one.finding),
            }
        };
        all.iter().map(warning).collect()
    }
}
