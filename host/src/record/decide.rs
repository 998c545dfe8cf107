//! What a write to a top-level workload comes to.

use serde_json::Value;

use super::advance::{entries, replay};
use super::compare::{digest, same_scheduling};
use super::ownership::Claims;
use super::{Entry, Record, annotation, revert};
use crate::chain::{Chain, Outcome, Setting, Stop, Template, Workload};
use crate::model::edit::{Change, Path};
use crate::model::journal::{Fault, RECORD_ANNOTATION};
use crate::policy::spec::Target;
use crate::policy::{Policy, PolicySet};
use crate::sandbox::{Failure, Pace, World};

/// Field managers whose writes are a person's choice, even when the result is an earlier template.
const DELIBERATE: [&str; 4] =
    ["kubectl-client-side-apply", "kubectl-edit", "kubectl-patch", "kubectl-set"];

#[derive(Clone, Copy)]
pub enum Intent<'p> {
    /// A user's write. Every policy applies if it changes the template, and none if it does not.
    Admit,
    /// Every policy applies, whether or not the template changes.
    Reevaluate,
    /// The controller's nudge. This policy applies, and the others' edits stay as they are.
    Advance(&'p Policy),
}

pub struct Write<'p, 'a> {
    pub policies: &'p PolicySet,
    pub setting: &'a Setting,
    pub new: &'a Value,
    /// The stored object. The record is read from this alone.
    pub old: Option<&'a Value>,
    /// False for the controller that works without the webhook, and so sees writes only afterwards.
    pub witnessed: bool,
    pub manager: &'a str,
    pub intent: Intent<'p>,
    pub pace: Pace,
}

/// One template: without any edit of ours, and what the policies made of that.
pub struct Edited<'p> {
    pub base: Template,
    pub outcome: Outcome<'p>,
}

pub struct Decision<'p> {
    /// The object to store, with its record.
    pub object: Value,
    /// Empty when the old template is kept.
    pub edited: Vec<Edited<'p>>,
    /// Whether the advanced policy's edits on record change, even if the template does not.
    pub own_edits_changed: bool,
    pub warnings: Vec<String>,
}

/// A chain's result before it is recorded.
struct Draft<'p> {
    object: Value,
    edits: Vec<Entry>,
    edited: Vec<Edited<'p>>,
}

impl<'p> Decision<'p> {
    pub fn stop(&self) -> Option<&Stop<'p>> {
        self.edited.iter().find_map(|own| own.outcome.stop.as_ref())
    }
}

fn same_edits(a: &[Entry], b: &[Entry]) -> bool {
    let within = |a: &[Entry], b: &[Entry]| a.iter().all(|entry| b.contains(entry));
    a == b || (within(a, b) && within(b, a))
}

impl<'p> Write<'p, '_> {
    fn paths(&self, object: &Value) -> Vec<Path> {
        Workload::of(object)
            .template_paths(self.policies)
            .into_iter()
            .flatten()
            .map(|(path, _)| path)
            .collect()
    }

    fn digest(&self, object: &Value) -> String {
        digest(object, &self.paths(object))
    }

    fn places_alike(&self, a: &Value, b: &Value) -> bool {
        let template = |path: &Path, object| path.get(object).unwrap_or(&Value::Null);
        self.paths(a).iter().all(|path| same_scheduling(template(path, a), template(path, b)))
    }

    fn is_job_update(&self) -> bool {
        self.old.is_some()
            && matches!(self.intent, Intent::Admit)
            && self.new["kind"] == "Job"
            && self.new["apiVersion"] == "batch/v1"
    }

    pub fn decide(&self) -> Result<Decision<'p>, Fault> {
        let mut warnings = Vec::new();
        let mut record = self
            .old
            .map_or(Ok(Record::default()), |old| Record::read(old, self.policies))
            .unwrap_or_else(|why| {
                warnings.push(format!("the annotation {RECORD_ANNOTATION} is discarded: {why}"));
                Record::default()
            });
        let new_digest = self.digest(self.new);
        let unchanged = self.old.is_some_and(|old| self.digest(old) == new_digest);
        let earlier = record
            .earlier(&new_digest)
            .filter(|_| unchanged || !DELIBERATE.contains(&self.manager));
        let claims =
            Claims::new(self.new, self.old.filter(|_| self.witnessed), self.manager, unchanged);
        let is_ours = |entry: &&Entry| !claims.covers(entry, earlier.is_some());
        let ours = earlier.unwrap_or(record.current()).iter().filter(is_ours);
        let moved_from = self.old.filter(|_| earlier.is_none());
        let ours: Vec<_> = ours.map(|entry| entry.relocated(moved_from, self.new)).collect();
        let (base, standing) = revert(self.new, ours.iter());
        // On reinvocation the object already holds the edits of our first call, which the stored object
        // knows nothing of. The incoming record names them. It is believed only where that leads to
        // the old template, or where the policies make just those edits again.
        let echo = Record::read(self.new, self.policies).ok();
        let echo = echo.filter(|own| {
            !own.current().is_empty() && annotation(self.new) != self.old.and_then(annotation)
        });
        let echo = echo.map(|own| revert(self.new, own.current().iter()));

        let kept = self.old.filter(|_| matches!(self.intent, Intent::Admit)).and_then(|old| {
            let (old_base, edits) = revert(
                old,
                record
                    .earlier(&self.digest(old))
                    .unwrap_or(record.current())
                    .iter()
                    .filter(is_ours),
            );
            let old_digest = self.digest(&old_base);
            let same = unchanged
                || [Some(&base), echo.as_ref().map(|(base, _)| base)]
                    .into_iter()
                    .flatten()
                    .any(|own| self.digest(own) == old_digest);
            same.then(|| Draft { object: self.with_templates_of(old), edits, edited: Vec::new() })
        });
        if kept.is_some() && !unchanged && claims.is_by_hand() {
            warnings.push("this would change only podloom's own edits, so the template stays; change the policy instead".into());
        }
        let mut draft = match (kept, echo) {
            (Some(kept), _) => kept,
            (None, Some((echo_base, echoed))) if !self.is_job_update() => {
                let draft = self.run(echo_base, &echoed)?;
                let confirmed =
                    same_edits(&draft.edits, &echoed) && self.places_alike(&draft.object, self.new);
                let interrupted = draft
                    .edited
                    .iter()
                    .any(|own| own.outcome.stop.as_ref().is_some_and(Stop::is_interruption));
                if confirmed || interrupted { draft } else { self.run(base, &standing)? }
            }
            (None, _) => self.run(base, &standing)?,
        };
        if !draft.edited.is_empty() && self.places_alike(&draft.object, self.new) {
            draft.object = self.new.clone();
        }
        let own_edits_changed = matches!(self.intent, Intent::Advance(policy) if {
            let own = |edits: &[Entry]| edits.iter().filter(|entry| entry.policy == policy.name).cloned().collect::<Vec<_>>();
            !same_edits(&own(&draft.edits), &own(record.current()))
        });
        if !draft.edited.is_empty() || !same_edits(&draft.edits, record.current()) {
            record.push(self.digest(&draft.object), draft.edits);
        }
        if !record.write(&mut draft.object) {
            warnings.push("there is no room in the annotations to record podloom's edits, so they cannot be undone".into());
        }
        Ok(Decision { object: draft.object, edited: draft.edited, own_edits_changed, warnings })
    }

    fn with_templates_of(&self, old: &Value) -> Value {
        let mut object = self.new.clone();
        for path in self.paths(old) {
            if let Some((template, slot)) = path.get(old).zip(path.make(&mut object)) {
                *slot = template.clone();
            }
        }
        object
    }

    pub(super) fn on_templates(&self) -> impl Iterator<Item = &'p Policy> + use<'p> {
        self.policies.of(World::Pod).filter(|policy| policy.spec.target == Target::Templates)
    }

    /// Runs the intent over an object that holds no edit of ours. `standing` are those that it held.
    fn run(&self, mut object: Value, standing: &[Entry]) -> Result<Draft<'p>, Fault> {
        let templates =
            Workload::of(&object).templates(self.policies, self.setting)?.unwrap_or_default();
        let (mut edits, mut edited) = (Vec::new(), Vec::new());
        for base in templates {
            let own: Vec<_> = standing.iter().filter(|entry| entry.template == base.path).collect();
            let mut chain = Chain::new(&base, self.pace);
            match self.intent {
                Intent::Advance(policy) => {
                    edits.extend(self.advance(&mut chain, &base, &own, policy))
                }
                _ if self.is_job_update() => self.repeat(&mut chain, &base, &mut edits),
                _ => {
                    self.on_templates().for_each(|policy| chain.run(policy));
                    edits.extend(entries(&base, chain.steps()));
                }
            }
            let mut outcome = chain.finish();
            if self.is_job_update() && outcome.stop.is_none() {
                outcome.stop = self.guard_job(&base.with_view(outcome.after.clone()));
            }
            base.write_back(&mut object, &outcome.after);
            edited.push(Edited { base, outcome });
        }
        Ok(Draft { object, edits, edited })
    }

    /// A Job's template is all but immutable, so it gets the edits of its creation and no new ones.
    fn repeat(&self, chain: &mut Chain<'p, '_>, base: &Template, edits: &mut Vec<Entry>) {
        let record =
            self.old.and_then(|old| Record::read(old, self.policies).ok()).unwrap_or_default();
        let own = record.current().iter().filter(|entry| entry.template == base.path);
        edits.extend(own.flat_map(|entry| replay(chain, entry)));
    }

    /// A suspended Job may change its placement. It gets no new edits, so a change that a policy would
    /// deny or override is refused.
    fn guard_job(&self, changed: &Template) -> Option<Stop<'p>> {
        let before = changed.path.get(self.old?)?;
        let outcome = crate::chain::evaluate(self.on_templates(), changed, self.pace);
        let overridden = outcome.enforced().find_map(|step| {
            let edit = step.entries.edits.iter().find(|edit| {
                matches!(&edit.change, Change::Set { old: Some(old), .. } if edit.path.get(before) != Some(old))
            })?;
            let failure = Failure::Denied(format!("it would override {}, but a Job takes no new edits", edit.path));
            Some(Stop::Plugin { policy: step.policy, plugin: step.plugin, failure })
        });
        outcome.stop.clone().or(overridden)
    }
}
