//! From a policy document to a [`Policy`], or to what is wrong with it.

use std::path::PathBuf;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::spec::{Match, MutatorSpec, NodeSpec, Spec};
use super::{API_VERSION, Mutator, Policy, PolicySet, kinds, schema};
use crate::catalog::Catalog;
use crate::manifest::{Document, Located, Source};
use crate::model::edit::{Path, Step};
use crate::model::{grant, journal, names};
use crate::problem::{Problem, Result};
use crate::sandbox::{CompiledPlugin, Rejection, World};
use crate::text::{sha256, suggestion};

/// Something wrong at a place in a policy.
#[derive(Clone, Debug, PartialEq)]
pub struct Flaw {
    pub path: Path,
    pub problem: Problem,
}

impl Flaw {
    fn new(path: Path, message: impl Into<String>) -> Self {
        Self { path, problem: Problem::input(message) }
    }

    fn hint(self, hint: impl Into<String>) -> Self {
        Self { problem: self.problem.hint(hint), ..self }
    }

    pub fn into_problem(self) -> Problem {
        self.problem.at(self.path)
    }
}

/// Gives the plugin for a mutator, or `None` for one that is not at hand yet.
pub type Resolver<'a> = &'a mut dyn FnMut(&MutatorSpec) -> Option<Result<Arc<CompiledPlugin>>>;

/// The path of a key such as `a.b[0]` in `value`, as far as it leads. Keys may hold dots themselves.
fn follow(mut path: Path, mut value: &Value, mut key: &str) -> Path {
    loop {
        key = key.trim_start_matches('.');
        let index = key.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let opens = |own: &&String| {
            key.strip_prefix(*own).is_some_and(|r| r.is_empty() || r.starts_with(['.', '[']))
        };
        let longest =
            value.as_object().and_then(|map| map.keys().filter(opens).max_by_key(|own| own.len()));
        if let Some((index, rest)) =
            index.and_then(|(index, rest)| Some((index.parse::<usize>().ok()?, rest)))
        {
            (path, value, key) = (path.then(Step::Index(index)), &value[index], rest);
        } else if let Some(own) = longest {
            (path, value, key) = (path.key(own.clone()), &value[own], &key[own.len()..]);
        } else {
            return path;
        }
    }
}

/// serde's and the plugins' messages, with a next step where one can be derived.
fn explained(path: Path, message: &str) -> Flaw {
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    let listed =
        message.rsplit_once(": use ").map(|(_, words)| words.split(", ").collect::<Vec<_>>());
    let near = match (quoted.as_slice(), listed) {
        ([word, others @ ..], _) if message.starts_with("unknown ") => {
            crate::text::near_match(word, others.to_vec())
        }
        ([.., word], Some(words)) => crate::text::near_match(word, words),
        _ => None,
    };
    let flaw = Flaw::new(path, message);
    match near {
        Some(best) => flaw.hint(format!("did you mean `{best}`?")),
        None if message.starts_with("invalid type") && message.ends_with("expected a string") => {
            flaw.hint("if it is meant as text, put it in quotes")
        }
        None => flaw,
    }
}

fn typed<T: DeserializeOwned + Into<Spec>>(spec: &Value) -> Result<Spec, Flaw> {
    serde_path_to_error::deserialize::<_, T>(spec).map(T::into).map_err(|error| {
        explained(
            follow(Path::of(&["spec"]), spec, &error.path().to_string()),
            &error.inner().to_string(),
        )
    })
}

/// A policy's name, kind and spec, with no plugin loaded. The error is for a document from which not
/// even the workloads that it is meant for can be told; lesser flaws go to `flaws`.
pub fn outline(object: &Value, flaws: &mut Vec<Flaw>) -> Result<Policy, Flaw> {
    let (kind, worlds) = (object["kind"].as_str().unwrap_or(""), [World::Pod, World::Node]);
    let world = worlds.into_iter().find(|world| world.policy_kind() == kind).ok_or_else(|| {
        let hint = suggestion(kind, "policy kinds", worlds.map(World::policy_kind));
        Flaw::new(Path::of(&["kind"]), format!("`{kind}` is not a kind of policy")).hint(hint)
    })?;
    if object["apiVersion"] != API_VERSION {
        let message = format!("{} is not a version that this podloom reads", object["apiVersion"]);
        return Err(
            Flaw::new(Path::of(&["apiVersion"]), message).hint(format!("write {API_VERSION}"))
        );
    }
    let name = object["metadata"]["name"].as_str().unwrap_or("");
    let named = if name.is_empty() {
        Err("a policy needs a name".to_owned())
    } else {
        names::dns_subdomain(name)
    };
    named.map_err(|cause| Flaw::new(Path::of(&["metadata", "name"]), cause))?;

    let spec = schema::of_spec(world);
    let properties =
        json!({"apiVersion": {}, "kind": {}, "metadata": {}, "spec": spec, "status": {}});
    let mut object = object.clone();
    let known = json!({"properties": properties, "additionalProperties": false});
    schema::prune(&mut object, &known, &Path::default(), flaws);
    // Without a misspelt key under `match`, or a misspelt `match` itself, the policy would match too much.
    if let Some(flaw) =
        flaws.iter().find(|flaw| !matches!(flaw.path.key_at(1), Some("mutators" | "rollout")))
    {
        return Err(flaw.clone());
    }
    if !object["spec"].is_object() {
        return Err(Flaw::new(Path::of(&["spec"]), "a policy needs a spec")
            .hint("list its plugins in spec.mutators"));
    }
    let spec = if world == World::Pod {
        typed::<Spec>(&object["spec"])
    } else {
        typed::<NodeSpec>(&object["spec"])
    }?;
    check_match(&spec, "match", &spec.r#match)?;
    check_match(&spec, "exclude", &spec.exclude)?;
    check_rest(&spec, flaws);
    Ok(Policy::outlined(name, world, spec))
}

fn check_match(spec: &Spec, key: &'static str, own: &Match) -> Result<(), Flaw> {
    let at = |field| Path::of(&["spec", key, field]);
    let known = || {
        kinds::names()
            .map(|kind| -> &str { kind })
            .chain(spec.workloads.iter().map(|own| own.kind.as_str()))
    };
    if let Some(index) = own.kinds.iter().position(|kind| !known().any(|own| own == kind)) {
        let kind = &own.kinds[index];
        let message = format!("`{kind}` is not a workload kind, nor named in spec.workloads");
        return Err(Flaw::new(at("kinds").then(Step::Index(index)), message).hint(suggestion(
            kind,
            "kinds",
            known(),
        )));
    }
    if let Some(index) = own
        .namespaces
        .iter()
        .position(|name| names::dns_subdomain(&name.replace(['*', '?'], "x")).is_err())
    {
        let message = format!("`{}` can match no namespace", own.namespaces[index]);
        let hint = "use lower-case letters, digits, `-`, and the wildcards `*` and `?`";
        return Err(Flaw::new(at("namespaces").then(Step::Index(index)), message).hint(hint));
    }
    for (field, selector) in
        [("selector", &own.selector), ("namespaceSelector", &own.namespace_selector)]
    {
        selector
            .iter()
            .try_for_each(|own| own.check())
            .map_err(|cause| explained(at(field), &cause))?;
    }
    Ok(())
}

fn check_rest(spec: &Spec, flaws: &mut Vec<Flaw>) {
    for (key, value) in [
        ("maxInFlight", spec.rollout.max_in_flight),
        ("timeoutSeconds", spec.rollout.timeout_seconds),
    ] {
        if value == 0 {
            flaws.push(Flaw::new(Path::of(&["spec", "rollout", key]), "it must be at least 1"));
        }
    }
    for (index, custom) in spec.workloads.iter().enumerate() {
        let checked = match custom.template_paths.as_slice() {
            [] => Err("it needs at least one of `templatePaths`".to_owned()),
            _ if kinds::built_in(&format!("{}/v1", custom.group), &custom.kind).is_some() => {
                Err(format!("{} is built in and needs no entry", custom.kind))
            }
            paths => names::dns_subdomain(&custom.group)
                .and(paths.iter().try_for_each(|p| kinds::check_pattern(p))),
        };
        let path = Path::of(&["spec", "workloads"]).then(Step::Index(index));
        flaws.extend(checked.err().map(|cause| Flaw::new(path, cause)));
    }
}

fn check_mutator(
    own: &MutatorSpec,
    plugin: &CompiledPlugin,
    world: World,
    at: &Path,
) -> Result<String, Flaw> {
    let name = &own.plugin;
    if plugin.world != world {
        let message = format!("plugin `{name}` belongs in a {}", plugin.world.policy_kind());
        return Err(Flaw::new(at.clone().key("plugin"), message));
    }
    if let Some(unknown) = own.grants.iter().flatten().find(|grant| !grant::is_known(grant)) {
        let grants = grant::FIELD_GRANTS.into_iter().chain(["labels:PREFIX", "annotations:PREFIX"]);
        let flaw = Flaw::new(at.clone().key("grants"), format!("there is no grant `{unknown}`"));
        return Err(flaw.hint(suggestion(unknown, "grants", grants)));
    }
    let (at, mut config, mut unknown) =
        (at.clone().key("config"), Value::from(own.config.clone()), Vec::new());
    schema::prune(&mut config, &plugin.description.settings_schema, &at, &mut unknown);
    let text = config.to_string();
    let flaw = unknown.into_iter().next().or_else(|| match plugin.validate(&text).err()? {
        Rejection::Setting { key, message } => Some(explained(follow(at, &config, &key), &message)),
        Rejection::Failure(failure) => Some(Flaw::new(at, format!("in `validate` it {failure}"))),
    });
    let Some(Flaw { path, mut problem }) = flaw else { return Ok(text) };
    problem
        .hint
        .get_or_insert_with(|| format!("`podloom plugin inspect {name}` shows its settings"));
    Err(Flaw { path, problem: problem.at(format_args!("plugin `{name}`")) })
}

/// Loads the plugins of an outlined policy. A mutator that cannot be loaded stays in the chain, where it
/// fails and so follows its `onError`.
pub fn build(mut policy: Policy, resolve: Resolver, flaws: &mut Vec<Flaw>) -> Policy {
    let mut identity = journal::json(&policy.spec).to_string();
    for (index, own) in policy.spec.mutators.iter().enumerate() {
        let at = Path::of(&["spec", "mutators"]).then(Step::Index(index));
        let loaded = resolve(own).map(|plugin| {
            let plugin =
                plugin.map_err(|problem| Flaw { path: at.clone().key("plugin"), problem })?;
            check_mutator(own, &plugin, policy.world, &at).map(|config| (plugin, config))
        });
        // An unknown key beside it may be a misspelt `config` or `grants`.
        let earlier = flaws
            .iter()
            .find(|flaw| flaw.path.0.starts_with(&at.0))
            .map(|flaw| flaw.problem.to_string());
        let mut mutator = Mutator {
            name: own.plugin.clone(),
            plugin: Err(earlier
                .clone()
                .unwrap_or_else(|| "it is still being pulled or compiled".to_owned())),
            config: String::new(),
            grants: Arc::default(),
            on_error: own.on_error,
        };
        match loaded.filter(|_| earlier.is_none()) {
            Some(Ok((plugin, config))) => {
                let declared = &plugin.description.grants;
                mutator.grants =
                    grant::narrow(declared, own.grants.as_ref().unwrap_or(declared)).into();
                identity.push_str(&plugin.digest);
                (mutator.plugin, mutator.config) = (Ok(plugin), config);
            }
            Some(Err(flaw)) => {
                mutator.plugin = Err(flaw.problem.message.clone());
                flaws.push(flaw);
            }
            None => {}
        }
        policy.mutators.push(mutator);
    }
    policy.revision = sha256([&policy.name, &identity].map(String::as_bytes).concat().as_slice())
        [..16]
        .to_owned();
    policy
}

/// Loads a policy that is written in a document, or gives its first flaw with its line.
pub fn load_object(document: &Document, located: &Located, resolve: Resolver) -> Result<Policy> {
    let (object, mut flaws) = (located.to_object(), Vec::new());
    let loaded = outline(&object, &mut flaws).map(|outline| build(outline, resolve, &mut flaws));
    flaws.into_iter().next().map_or(loaded, Err).map_err(|flaw| {
        let place = document.place(&located.path.join(&flaw.path));
        match object["metadata"]["name"].as_str().filter(|_| flaw.path.key_at(0) != Some("kind")) {
            Some(name) => flaw.into_problem().at(format_args!("{place}: policy `{name}`")),
            None => flaw.into_problem().at(place),
        }
    })
}

pub fn load_files(paths: &[PathBuf], catalog: &Catalog, resolve: Resolver) -> Result<PolicySet> {
    let mut policies: Vec<Arc<Policy>> = Vec::new();
    for source in Source::open_all(paths)? {
        let before = policies.len();
        source.each_document(|document| {
            document.refuse_duplicates()?;
            for located in document.objects()? {
                let mutators = located.object["spec"]["mutators"].as_array().into_iter().flatten();
                catalog.warm(mutators.filter_map(|mutator| mutator["plugin"].as_str()));
                let policy = load_object(document, &located, resolve)?;
                if policies
                    .iter()
                    .any(|other| other.name == policy.name && other.world == policy.world)
                {
                    let problem =
                        Problem::input(format!("there is already a policy `{}`", policy.name));
                    return Err(problem
                        .at(document.place(&located.path))
                        .hint("give each its own name"));
                }
                policies.push(Arc::new(policy));
            }
            Ok(())
        })?;
        if policies.len() == before {
            return Err(Problem::input("there is no policy in this file").at(&source.name));
        }
    }
    Ok(PolicySet::new(policies))
}
