//! Policies, and the bundled plugins' settings.

use super::engine::{self, DEPLOYMENT, REVIEWER};
use super::oracle::{Reach, tells_of_a_trap};
use crate::engine::chain;
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::{CallBudget, Failure};
use crate::workload::{EvalContext, ObjectView};

/// No setting makes a bundled plugin trap, and one that loads on its own settles.
pub fn policy(input: &[u8]) -> Reach {
    let policies = match engine::load(&REVIEWER.catalog, input) {
        Ok(policies) => policies,
        Err(problem) => {
            assert!(!tells_of_a_trap(&problem.message, input), "{problem}");
            return Reach::Refused;
        }
    };
    let templates =
        ObjectView::of(&DEPLOYMENT).templates(policies.kinds(), &EvalContext::default());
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
