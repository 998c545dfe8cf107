//! Brings one policy's edits up to date while the others' stay as they are.

use serde_json::Value;

use super::record::RecordedEdit;
use super::replay::{entries, replay};
use super::write::Write;
use crate::engine::chain::{self, Chain};
use crate::model::pod::view;
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::CallBudget;
use crate::policy::Policy;
use crate::policy::spec::Target;
use crate::workload::Template;

impl<'p> Write<'p, '_> {
    /// Evaluates a policy at its place among the `standing` edits, and returns the edits that result.
    pub(super) fn advance(
        &self,
        chain: &mut Chain<'p, '_>,
        base: &Template,
        standing: &[&RecordedEdit],
        policy: &'p Policy,
    ) -> Vec<RecordedEdit> {
        let later = self.policies.of(PolicyKind::Pod).skip_while(|other| other.name != policy.name);
        let later: Vec<&str> = later.map(|other| other.name.as_str()).collect();
        let is_advanced = |entry: &&RecordedEdit| entry.policy == policy.name;
        let place = standing.iter().position(is_advanced);
        let place = place
            .or_else(|| standing.iter().position(|entry| later.contains(&entry.policy.as_str())));
        let (before, after) = standing.split_at(place.unwrap_or(standing.len()));

        let mut edits: Vec<_> = before.iter().flat_map(|entry| replay(chain, entry)).collect();
        if policy.spec.target == Target::Templates {
            chain.run(policy);
            edits.extend(entries(base, chain.steps()));
        }
        edits.extend(
            after.iter().filter(|entry| !is_advanced(entry)).flat_map(|entry| replay(chain, entry)),
        );
        if after
            .iter()
            .any(|entry| is_advanced(entry) && !entry.change.stands(&entry.path, chain.view()))
        {
            let relied_on = self.newly_wanted(base, chain.view(), policy);
            edits.extend(relied_on.iter().flat_map(|entry| replay(chain, entry)));
        }
        edits
    }

    /// The edits that the other policies ask for in `advanced` but not in the template as it is. They had
    /// found their work done by an edit that is now gone, and so have nothing on record.
    fn newly_wanted(
        &self,
        base: &Template,
        advanced: &Value,
        policy: &Policy,
    ) -> Vec<RecordedEdit> {
        let wanted = |view: Value| {
            let others = self.policies.on_templates().filter(|other| other.name != policy.name);
            entries(base, &chain::evaluate(others, &base.with_view(view), CallBudget::Full).steps)
                .collect::<Vec<_>>()
        };
        let anyway = wanted(base.path.get(self.new).map(view::project).unwrap_or_default());
        let mut now = wanted(advanced.clone());
        now.retain(|entry| {
            !anyway.iter().any(|other| {
                other.path == entry.path && other.change.written() == entry.change.written()
            })
        });
        now
    }
}
