//! What a strict policy has against a change.

use super::outcome::{Outcome, PluginCall, Stop};
use crate::model::edit::Edit;
use crate::plugin::sandbox::Failure;

fn is_same(a: &Edit, b: &Edit) -> bool {
    a.path == b.path && a.change.written() == b.change.written() && a.change.old() == b.change.old()
}

/// Whether the run removes what the edit writes.
pub(super) fn takes_out(run: &Outcome, edit: &Edit) -> bool {
    let mut edits = run.steps.iter().flat_map(|step| &step.entries.edits);
    edits.any(|Edit { path, change, .. }| {
        *path == edit.path && change.written().is_none() && change.old() == edit.change.written()
    })
}

/// Each denial of a run that went on past them, and then whatever ended it.
fn stops<'p>(run: &Outcome<'p>) -> Vec<Stop<'p>> {
    let denial = |&PluginCall { policy, plugin, ref failure, .. }: &PluginCall<'p>| {
        let failure = failure.clone().filter(|failure| matches!(failure, Failure::Denied(_)))?;
        Some(Stop::Plugin { policy, plugin, failure })
    };
    run.steps.iter().filter_map(denial).chain(run.stop.clone()).collect()
}

/// A policy's run on a changed template, less what its run on the `earlier` one came to as well. `None` if that
/// leaves nothing.
pub(super) fn new_in<'p>(
    mut run: Outcome<'p>,
    earlier: impl FnOnce() -> Outcome<'p>,
) -> Option<Outcome<'p>> {
    let is_interrupted = |run: &Outcome| run.stop.as_ref().is_some_and(Stop::is_interruption);
    let found = stops(&run);
    if found.is_empty() && run.edit_count() == 0 {
        return None;
    } else if is_interrupted(&run) {
        return Some(run);
    }
    let earlier = earlier();
    if is_interrupted(&earlier) {
        return Some(earlier);
    }
    // A plugin's denial is only text, so nothing else can tell whether it is about the same fault.
    let known: Vec<_> = stops(&earlier).iter().map(Stop::problem).collect();
    run.stop = found.into_iter().find(|stop| !known.contains(&stop.problem()));
    let old = || earlier.steps.iter().flat_map(|step| &step.entries.edits);
    for step in &mut run.steps {
        step.entries.edits.retain(|edit| !old().any(|other| is_same(edit, other)));
    }
    let is_stopped = run.stop.is_some();
    run.steps.retain(|step| is_stopped || !step.entries.edits.is_empty());
    (is_stopped || !run.steps.is_empty()).then_some(run)
}
