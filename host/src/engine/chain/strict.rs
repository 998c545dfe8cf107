//! What a strict policy has against a change.

use super::outcome::{Outcome, Stop};
use crate::model::edit::Edit;

fn is_same(a: &Edit, b: &Edit) -> bool {
    a.path == b.path && a.change.written() == b.change.written() && a.change.old() == b.change.old()
}

/// A policy's run on a changed template, less what its run on the `earlier` one came to as well. `None` if that
/// leaves nothing.
pub(super) fn new_in<'p>(
    mut run: Outcome<'p>,
    earlier: impl FnOnce() -> Outcome<'p>,
) -> Option<Outcome<'p>> {
    let is_interrupted = |run: &Outcome| run.stop.as_ref().is_some_and(Stop::is_interruption);
    if run.stop.is_none() && run.edit_count() == 0 {
        return None;
    } else if is_interrupted(&run) {
        return Some(run);
    }
    let earlier = earlier();
    if is_interrupted(&earlier) {
        return Some(earlier);
    }
    let problem = |run: &Outcome| run.stop.as_ref().map(Stop::problem);
    run.stop = run.stop.clone().filter(|_| problem(&run) != problem(&earlier));
    let old = || earlier.steps.iter().flat_map(|step| &step.entries.edits);
    for step in &mut run.steps {
        step.entries.edits.retain(|edit| !old().any(|other| is_same(edit, other)));
    }
    let is_stopped = run.stop.is_some();
    run.steps.retain(|step| is_stopped || !step.entries.edits.is_empty());
    (is_stopped || !run.steps.is_empty()).then_some(run)
}
