//! The warning for an object that seems to make pods, and that no policy reaches.

use crate::manifest::flow;
use crate::support::text::near_match;
use crate::workload::{Lookalikes, ObjectView, kinds};

pub fn warning(object: ObjectView) -> Option<String> {
    let ObjectView { api_version, kind, .. } = object;
    if kinds::known(api_version, kind).is_some() {
        return None;
    }
    let found = Lookalikes::of(object);
    let evidence = found.evidence()?;
    let may_be_misspelt =
        found.has_template() && matches!(kinds::group(api_version), "" | "apps" | "batch");
    let advice = match (near_match(kind, kinds::names()), found.entry(object)) {
        _ if kind.is_empty() => "it has no `kind`".to_owned(),
        (Some(best), _) if may_be_misspelt => format!("did you mean the kind `{best}`?"),
        (_, Some(entry)) => {
            format!("to edit it, add to the policy's spec.workloads: {}", flow(&entry, false))
        }
        (_, None) => {
            "podloom cannot edit it as it is written, but the operator edits its Pods".to_owned()
        }
    };
    Some(format!("left as it is, though {evidence}; {advice}"))
}
