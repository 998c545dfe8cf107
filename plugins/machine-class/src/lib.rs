//! Picks a class of machines for a pod, from an annotation on the pod or on its namespace, and
//! records the choice in another annotation.

mod class;

use std::collections::BTreeMap;

use podloom_sdk::Labels;
use podloom_sdk::prelude::*;

use class::Class;

const BY_NAME: &str = "podloom.dev/machine-class";
const BY_PROPERTIES: &str = "podloom.dev/machine";
const BOUND: &str = "podloom.dev/bound-machine-class";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct MachineClass {
    /// The machines on offer, by name.
    classes: BTreeMap<String, Class>,
    /// The class for a pod that claims none, and the first choice when several fit.
    default: Option<String>,
    /// Classes in order of choice, such as the cheapest first. They come after `default`, and also serve a pod
    /// that claims none. One that no node or pool could take the pod in is passed over.
    #[serde(default)]
    prefer: Vec<String>,
    /// Also bind DaemonSets that make no claim of their own.
    #[serde(default)]
    daemon_sets: bool,
    /// Replace a selector or runtime class of the pod's that contradicts the class.
    #[serde(default)]
    r#override: bool,
}

fn properties(claim: &str) -> Result<Vec<(&str, &str)>, String> {
    let mut wanted: Vec<(&str, &str)> = Vec::new();
    for part in claim.split(',') {
        let (key, value) =
            part.split_once('=').ok_or(format!("`{}` is not key=value", part.trim()))?;
        let (key, value) = (key.trim(), value.trim());
        names::label(key, value)?;
        if wanted.iter().any(|(earlier, _)| *earlier == key) {
            return Err(format!("`{key}` is given twice"));
        }
        wanted.push((key, value));
    }
    Ok(wanted)
}

impl MachineClass {
    fn offer(&self) -> String {
        let described = self.classes.iter().map(|(name, class)| match class.to_string() {
            traits if traits.is_empty() => name.clone(),
            traits => format!("{name} ({traits})"),
        });
        let all: Vec<_> = described.collect();
        format!("the classes are {}", all.join(", "))
    }

    /// The classes that meet the claim in these annotations, best first, if there is a claim.
    fn claimed(&self, annotations: &Labels, whose: &str) -> Result<Option<Vec<&str>>, Refusal> {
        let deny = |key: &str, cause: String| {
            Refusal::Denied(format!("{whose} annotation {key}: {cause}"))
        };
        let (name, claim) = (annotations.get(BY_NAME), annotations.get(BY_PROPERTIES));
        if name.is_none() && claim.is_none() {
            return Ok(None);
        }
        if let Some(name) = name.filter(|name| !self.classes.contains_key(*name)) {
            return Err(deny(BY_NAME, format!("there is no class `{name}`; {}", self.offer())));
        }
        let wanted = claim.map_or(Ok(Vec::new()), |claim| properties(claim));
        let wanted = wanted.map_err(|cause| deny(BY_PROPERTIES, cause))?;
        let mut fitting = Vec::new();
        for class_name in self.preferred().chain(self.classes.keys().map(String::as_str)) {
            let is_claimed = name.is_none_or(|name| name == class_name)
                && self.classes.get(class_name).is_some_and(|class| class.has(&wanted));
            if is_claimed && !fitting.contains(&class_name) {
                fitting.push(class_name);
            }
        }
        if fitting.is_empty() {
            let named = name.map_or("no class has".into(), |name| format!("class `{name}` lacks"));
            let claim = claim.map_or("", String::as_str);
            return Err(deny(BY_PROPERTIES, format!("{named} `{claim}`; {}", self.offer())));
        }
        Ok(Some(fitting))
    }

    fn defaults(&self, pod: &Pod) -> Result<Vec<&str>, Refusal> {
        if pod.workload_kind() == "DaemonSet" && !self.daemon_sets {
            return Ok(Vec::new());
        }
        let inherited = self.claimed(&pod.namespace().annotations, "the namespace's")?;
        Ok(inherited.unwrap_or_else(|| self.preferred().collect()))
    }

    fn preferred(&self) -> impl Iterator<Item = &str> {
        let rest = self.prefer.iter().filter(|name| Some(*name) != self.default.as_ref());
        self.default.iter().chain(rest).map(String::as_str)
    }

    /// The first that could take the pod. Failing that the very first, since a pool may be out of podloom's sight.
    fn choose<'a>(&self, pod: &mut Pod, open: &[&'a str]) -> Option<&'a str> {
        let may_take = |name: &&str| open.len() == 1 || self.classes[*name].may_take(pod);
        let place = open.iter().position(may_take).unwrap_or(0);
        for name in &open[..place] {
            pod.note(&format!(
                "passed over the class `{name}`: no node or pool of it could take the pod"
            ));
        }
        open.get(place).copied()
    }
}

impl Mutator for MachineClass {
    const GRANTS: &[&str] = &[
        "node-selector",
        "tolerations",
        "runtime-class",
        "annotations:podloom.dev/bound-machine-class",
    ];

    fn validate(&self) -> Result<(), InvalidSetting> {
        if self.classes.is_empty() {
            return Err(InvalidSetting::new("classes", "at least one class is needed"));
        }
        for (name, class) in &self.classes {
            names::dns_subdomain(name)
                .and_then(|()| class.check())
                .at_key(format_args!("classes.{name}"))?;
        }
        let preferred = self.prefer.iter().enumerate();
        let named = (self.default.iter().map(|name| ("default".to_owned(), name)))
            .chain(preferred.map(|(index, name)| (format!("prefer[{index}]"), name)));
        for (key, name) in named {
            if !self.classes.contains_key(name) {
                return Err(format!("there is no class `{name}`; {}", self.offer())).at_key(key);
            }
        }
        Ok(())
    }

    fn mutate(&self, pod: &mut Pod) -> Verdict {
        let annotations = pod.annotations();
        let claim = self.claimed(&annotations, "the")?;
        let (candidates, how) = match &claim {
            Some(fitting) => (fitting.clone(), "claimed"),
            None => (self.defaults(pod)?, "default"),
        };
        let conflict = |name: &&str| self.classes[*name].conflict(pod).filter(|_| !self.r#override);
        let open: Vec<_> =
            candidates.iter().copied().filter(|name| conflict(name).is_none()).collect();
        if let (None, Some(best)) = (open.first(), candidates.first()) {
            let cause =
                format!("the {how} class `{best}` needs {}", conflict(best).unwrap_or_default());
            if claim.is_some() {
                let key = if annotations.contains_key(BY_NAME) { BY_NAME } else { BY_PROPERTIES };
                return Err(Refusal::Denied(format!("the annotation {key}: {cause}")));
            }
            pod.note(&format!("not bound: {cause}"));
        }
        let chosen = self.choose(pod, &open);
        let reason =
            chosen.map_or("no class is bound".into(), |name| format!("the {how} class `{name}`"));
        if let Some(name) = chosen {
            self.classes[name].bind(pod, &reason);
            // An override replaces the selector, but neither the affinity nor the os.
            let can_conflict = self.r#override && !pod.placement_is_fixed();
            if let Some(cause) =
                can_conflict.then(|| self.classes[name].node_conflict(pod)).flatten()
            {
                pod.warn(&format!("the pod can run on no node: {reason} needs {cause}"));
            }
        }
        pod.set_annotation(BOUND, chosen, IfSet::Replace, &reason);
        Ok(())
    }
}

podloom_sdk::export!(MachineClass);
