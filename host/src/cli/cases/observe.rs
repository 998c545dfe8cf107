//! Runs one case, and states the result in the form of `expect`.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::case::Case;
use super::expectation::{Fields, changed_fields};
use crate::cli::args::Input;
use crate::cli::batch::{Batch, Examined, Part};
use crate::cli::console::Problems;
use crate::engine::chain::Stop;
use crate::manifest::{Document, Located, Source};
use crate::model::edit;
use crate::plugin::PolicyKind;
use crate::plugin::sandbox::{CompiledPlugin, Failure};
use crate::policy::{self, PolicySet};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::facts::{FactName, FactValue};
use crate::support::error::{Problem, Result};
use crate::workload::ObjectView;

/// What the cases of a file put to the test.
pub enum CaseSubject {
    Policies(Box<PolicySet>),
    Plugin(Arc<CompiledPlugin>),
}

/// A failure that a case's `expect` does not cover, and that `--update` does not record.
pub struct CaseError {
    pub message: String,
    /// The results of a first run and of a second, where those differ.
    pub runs: Option<Box<[Value; 2]>>,
}

impl From<Problem> for CaseError {
    fn from(problem: Problem) -> Self {
        Self { message: problem.to_string(), runs: None }
    }
}

/// A case in its file.
pub struct CaseRun<'a> {
    pub case: &'a Case,
    pub document: &'a Document<'a>,
    pub path: edit::Path,
    pub folder: &'a Path,
    /// The objects that all the file's cases consult.
    pub shared: &'a [Value],
}

fn only(key: &str, message: &str) -> Fields {
    Map::from_iter([(key.to_owned(), message.into())])
}

/// One policy, which runs the plugin with these settings, or why they do not load.
fn sole_policy(plugin: &Arc<CompiledPlugin>, config: &Value) -> Result<PolicySet, String> {
    let mutator = json!({"plugin": plugin.description.name, "config": config});
    let document = json!({
        "apiVersion": policy::API_VERSION, "kind": plugin.policy_kind.name(),
        "metadata": {"name": "test"}, "spec": {"mutators": [mutator]},
    });
    let (policy, mut errors) = policy::load(&document, &mut |_| Some(Ok(plugin.clone())));
    match errors.pop() {
        Some(error) => Err(error.problem.message),
        None => Ok(PolicySet::new(policy.map(Arc::new))),
    }
}

fn first_stop<'e>(examined: &'e Examined) -> Option<&'e Stop<'e>> {
    examined.parts.iter().find_map(|part| part.outcome.stop.as_ref())
}

fn edited(examined: &Examined, object: &Value) -> Value {
    let mut after = object.clone();
    examined.apply(&mut after);
    after
}

/// What changed in the object's template, or by their paths in its several templates.
fn edits(examined: &Examined, before: &Value, after: &Value) -> Fields {
    let changes = |part: &Part| match &part.template {
        None => changed_fields(before, after),
        Some(template) if template.is_bare() => changed_fields(&part.before, &part.outcome.after),
        Some(template) => {
            let side = |object| template.path.get(object).unwrap_or(&Value::Null);
            changed_fields(side(before), side(after))
        }
    };
    if let [part] = &examined.parts[..] {
        return changes(part);
    }
    let named = examined.parts.iter().filter_map(|part| {
        let changed = Some(changes(part)).filter(|changed| !changed.is_empty())?;
        Some((part.template.as_ref()?.path.to_string(), Value::from(changed)))
    });
    let templates: Map<_, _> = named.collect();
    (!templates.is_empty())
        .then(|| ("templates".to_owned(), templates.into()))
        .into_iter()
        .collect()
}

/// The policies that matched, in the order in which they ran.
fn matched(examined: &Examined) -> Vec<String> {
    let mut names = Vec::new();
    for policy in examined.parts.iter().flat_map(|part| &part.outcome.matched) {
        if !names.contains(&policy.name) {
            names.push(policy.name.clone());
        }
    }
    names
}

impl CaseSubject {
    fn usual_kind(&self) -> PolicyKind {
        match self {
            Self::Plugin(plugin) => plugin.policy_kind,
            Self::Policies(set) if set.of(PolicyKind::Pod).next().is_none() => PolicyKind::Node,
            Self::Policies(_) => PolicyKind::Pod,
        }
    }

    /// A plugin test gets the plugin's bare warnings. A policy test gets them as `mutate` prints them,
    /// with their author and with what an audit found.
    fn warnings(&self, examined: &Examined) -> Vec<String> {
        let outcomes = examined.parts.iter().map(|part| &part.outcome);
        match self {
            Self::Policies(_) => outcomes.flat_map(|outcome| outcome.warnings()).collect(),
            Self::Plugin(_) => {
                let steps = outcomes.flat_map(|outcome| &outcome.steps);
                steps.flat_map(|step| step.entries.warnings.clone()).collect()
            }
        }
    }
}

impl CaseRun<'_> {
    pub fn observe(&self, subject: &CaseSubject) -> Result<Fields, CaseError> {
        self.case.check_keys(subject.usual_kind())?;
        let policies = match (subject, &self.case.config) {
            (CaseSubject::Policies(policies), None) => PolicySet::clone(policies),
            (CaseSubject::Policies(_), Some(_)) => {
                return Err(Problem::input("`config` is for `podloom plugin test`")
                    .hint("a policy has its own settings")
                    .into());
            }
            (CaseSubject::Plugin(plugin), config) => {
                match sole_policy(plugin, &config.clone().unwrap_or_default().into()) {
                    Ok(policies) => policies,
                    Err(message) => return Ok(only("invalid", &message)),
                }
            }
        };
        let object = self.case.object(subject.usual_kind(), self.folder)?;
        let batch = self.batch(policies, &object)?;
        let examined = self.evaluate(&batch, &object)?;
        let expects = |key| self.case.expect.as_ref().is_some_and(|all| all.contains_key(key));
        let mut observed = match (first_stop(&examined), &examined.left_alone) {
            (Some(Stop::Plugin { failure: Failure::Denied(message), .. }), _) => {
                only("denied", message)
            }
            (Some(stop), _) if expects("error") => only("error", &stop.problem().message),
            (Some(stop @ Stop::Undecidable(_)), _) => {
                let hint = "describe the namespace in the case, as in `namespace: {labels: {}}`";
                return Err(stop.problem().hint(hint).into());
            }
            (Some(stop), _) => return Err(Problem::input(stop.problem().message).into()),
            (None, Some(why)) => only("leftAlone", why),
            (None, None) => {
                let mut observed = self.settled_edits(&batch, &examined, &object)?;
                let warnings = subject.warnings(&examined);
                if !warnings.is_empty() {
                    observed.insert("warnings".to_owned(), warnings.into());
                }
                observed
            }
        };
        if expects("matched") {
            observed.insert("matched".to_owned(), matched(&examined).into());
        }
        Ok(observed)
    }

    /// Of two objects with one name the later counts, so a case's own go over the file's.
    fn batch(&self, policies: PolicySet, object: &Value) -> Result<Batch> {
        let (name, namespace) = self.case.namespace(object)?;
        let mut items = self.shared.to_vec();
        items.extend(namespace);
        for objects in &self.case.context {
            items.extend(objects.read(self.folder)?);
        }
        if let Some(item) = items
            .iter()
            .find(|item| !["apiVersion", "kind"].iter().all(|key| item[key].is_string()))
        {
            let name = ObjectView::of(item).name();
            return Err(Problem::input(format!(
                "the object `{name}` in `context` needs `apiVersion` and `kind`"
            )));
        }
        items.push(object.clone());
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        let context = Source::from_bytes("context".to_owned(), None, list.to_string().into())?;
        let input = Input { namespace: Some(name), ..Input::default() };
        // A case's context is all that exists, even if it is empty.
        let snapshot = ClusterSnapshot { has_all_lookups: true, ..Default::default() };
        for (image, platforms) in &self.case.images {
            if let Some(odd) = platforms.iter().find(|one| one.split('/').count() != 2) {
                return Err(Problem::input(format!("`{odd}` in `images` is not a platform"))
                    .hint("write it as OS/ARCH, such as linux/arm64"));
            }
            let mut platforms = platforms.clone();
            platforms.sort();
            let name = FactName::Image(image.clone());
            snapshot.on_demand.store.insert(name, FactValue::Platforms(Ok(platforms)));
        }
        let batch = Batch::new(&input, policies, snapshot, &[context]);
        batch.map_err(|Problems(all)| {
            Problem::input(all.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))
        })
    }

    fn evaluate<'b>(&self, batch: &'b Batch, object: &Value) -> Result<Examined<'b>> {
        let ObjectView { api_version, kind, .. } = ObjectView::of(object);
        let located = Located { path: self.path.clone(), object, api_version, kind };
        let examined = batch.evaluate(self.document, &located)?;
        // Or a misspelt kind would pass as "no change".
        if examined.parts.is_empty() && examined.left_alone.is_none() {
            return Err(Problem::input(format!("no policy here can edit `{}`", located.view()))
                .hint("check its `apiVersion`, its `kind` and its pod template"));
        }
        Ok(examined)
    }

    /// The edits of the first run, provided that a second run over its result changes nothing.
    fn settled_edits(
        &self,
        batch: &Batch,
        first: &Examined,
        object: &Value,
    ) -> Result<Fields, CaseError> {
        let after = edited(first, object);
        let second = self.evaluate(batch, &after)?;
        if let Some(stop) = first_stop(&second) {
            return Err(
                Problem::input(format!("on a second run, {}", stop.problem().message)).into()
            );
        }
        let (once, again) = (edits(first, object, &after), edited(&second, &after));
        if again != after {
            let runs = Box::new([once.into(), edits(&second, object, &again).into()]);
            return Err(CaseError {
                message: "a second run changes the result".to_owned(),
                runs: Some(runs),
            });
        }
        Ok(once)
    }
}
