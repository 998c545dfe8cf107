//! Policies, and the bundled plugins' settings.

use super::Reach;
use super::engine::{self, DEPLOYMENT, SHARED};
use crate::engine::chain;
use crate::plugin::sandbox::{CallBudget, Failure, PolicyKind};
use crate::workload::template::{EvalContext, ObjectView};

/// No setting makes a bundled plugin trap, and one that loads on its own settles.
pub fn policy(input: &[u8]) -> Reach {
    let policies = match engine::load(&SHARED.catalog, input) {
        Ok(policies) => policies,
        Err(problem) => {
            assert!(!super::tells_of_a_trap(&problem.message, input), "{problem}");
            return Reach::Refused;
        }
    };
    let templates = ObjectView::of(&DEPLOYMENT).templates(&policies, &EvalContext::default());
    for template in templates.unwrap().unwrap() {
        let outcome = chain::evaluate(policies.of(PolicyKind::Pod), &template, CallBudget::Full);
        for step in &outcome.steps {
            assert!(!matches!(step.failure, Some(Failure::Trapped(_))), "{:?}", step.failure);
        }
        if let ([step], None) = (&outcome.steps[..], &outcome.stop) {
            assert!(chain::settles([step.policy], &template, &outcome.after), "{}", outcome.after);
        }
    }
    Reach::Checked
}
