//! Where each workload stands with each policy. A workload is evaluated again only when it, its
//! namespace, the policies or the classes change.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::ApiResource;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::chain::{Setting, Workload, controller_of};
use crate::cluster::resources;
use crate::model::pod::ClusterFacts;
use crate::model::types::Namespace;
use crate::operator::health::Health;
use crate::operator::mirror::{self, Mirror};
use crate::operator::state::{Live, Scenery, Shared};
use crate::policy::spec::Target;
use crate::policy::{Policy, PolicySet};
use crate::record::{Decision, Intent, Write, same_scheduling};
use crate::sandbox::{Failure, Pace, World};
use crate::stored::{condensed, restarting_pods};

/// A failure that may have been a passing one is looked at again after this long.
const RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq)]
struct Tracked {
    /// The [condensed] object as JSON text, which is a tenth of its size when parsed.
    text: Arc<str>,
    health: Health,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// Not matched, and with no edit of this policy's.
    Unrelated,
    UpToDate,
    Pending {
        matched: bool,
        restarts: bool,
    },
    /// A reason and a message.
    Failed(&'static str, Box<str>),
}

pub struct Surveyed {
    text: Arc<str>,
    namespace: Arc<Namespace>,
    pub health: Health,
    /// For each pod policy, in their order.
    pub standings: Vec<Standing>,
    /// Changes when the namespace does, which explains a workload that is pending again.
    pub epoch: u64,
    at: Instant,
}

pub struct Survey {
    mirrors: Vec<(ApiResource, Arc<Mirror<Tracked>>)>,
    _watches: JoinSet<()>,
    pub policies: Arc<PolicySet>,
    pub scenery: Scenery,
    /// By KIND/NAMESPACE/NAME.
    pub workloads: BTreeMap<String, Surveyed>,
}

/// What advancing one policy would make of an object.
pub fn advance<'p>(
    policies: &'p PolicySet,
    policy: &'p Policy,
    object: &Value,
    setting: &Setting,
    witnessed: bool,
) -> Result<Decision<'p>, String> {
    let intent = Intent::Advance(policy);
    let write = Write {
        policies,
        setting,
        new: object,
        old: Some(object),
        witnessed,
        manager: "",
        intent,
        pace: Pace::Full,
    };
    write.decide().map_err(|fault| fault.to_string())
}

pub fn standing(
    policies: &PolicySet,
    policy: &Policy,
    object: &Value,
    setting: &Setting,
) -> Standing {
    let decision = match advance(policies, policy, object, setting, true) {
        Ok(decision) => decision,
        Err(cause) => return Standing::Failed("Malformed", cause.into()),
    };
    let Some(edited) = decision.edited.first() else { return Standing::Unrelated };
    let (base, outcome) = (&edited.base, &edited.outcome);
    let failure = outcome
        .steps
        .iter()
        .filter(|_| policy.audits())
        .find_map(|step| Some((step.plugin, step.failure.as_ref()?)));
    if let Some(stop) = decision.stop() {
        return Standing::Failed(
            if stop.is_denial() { "Denied" } else { "PluginFailed" },
            stop.problem().message.into(),
        );
    } else if let Some((plugin, failure)) = failure {
        let reason =
            if matches!(failure, Failure::Denied(_)) { "WouldDeny" } else { "PluginFailed" };
        return Standing::Failed(reason, format!("plugin `{plugin}` {failure}").into());
    }
    let matched = match policy.spec.target {
        Target::Templates => !outcome.matched.is_empty(),
        Target::Pods => policy
            .matches(
                &base.around.workload.kind,
                &setting.namespace,
                &base.view["metadata"]["labels"],
            )
            .is_ok(),
    };
    let template = |own| base.path.get(own).unwrap_or(&Value::Null);
    let differs = match policy.audits() {
        // Where the policy was enforced before, its edits may be there already.
        true => outcome
            .steps
            .iter()
            .flat_map(|step| &step.entries.edits)
            .any(|edit| !edit.change.stands(&edit.path, template(object))),
        false => !same_scheduling(template(object), template(&decision.object)),
    };
    match (differs || (decision.own_edits_changed && !policy.audits()), matched) {
        (true, _) => {
            Standing::Pending { matched, restarts: differs && restarting_pods(object) != Some(0) }
        }
        (false, true) => Standing::UpToDate,
        (false, false) => Standing::Unrelated,
    }
}

impl Surveyed {
    pub fn object(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    pub fn setting(&self, facts: &Arc<ClusterFacts>) -> Setting {
        Setting { namespace: self.namespace.clone(), cluster: facts.clone(), owners: Vec::new() }
    }
}

impl Survey {
    pub fn start(shared: &Shared, live: &Live) -> Self {
        let track = |object: Value| {
            let ours = controller_of(&object).is_none()
                && object["metadata"]["deletionTimestamp"].is_null();
            ours.then(|| Tracked {
                health: Health::of(&object),
                text: condensed(object).to_string().into(),
            })
        };
        let (mut watches, mut mirrors) = (JoinSet::new(), Vec::new());
        for resource in resources::updatable_workloads() {
            let own = Arc::new(Mirror::default());
            watches.spawn(own.watch(
                &live.cluster,
                resource.clone(),
                mirror::config(),
                &shared.bell,
                track,
            ));
            mirrors.push((resource, own));
        }
        Self {
            mirrors,
            _watches: watches,
            policies: Arc::default(),
            scenery: Scenery::default(),
            workloads: BTreeMap::new(),
        }
    }

    pub fn resource(&self, object: &Value) -> Option<&ApiResource> {
        self.mirrors
            .iter()
            .map(|(resource, _)| resource)
            .find(|own| own.kind == Workload::of(object).kind)
    }

    /// False while a cache is still being filled.
    pub fn refresh(&mut self, shared: &Shared, live: &Live) -> bool {
        let Some((policies, scenery)) =
            shared.loaded().ok().filter(|_| self.mirrors.iter().all(|(_, own)| own.is_synced()))
        else {
            return false;
        };
        let same_facts = Arc::ptr_eq(&scenery.facts, &self.scenery.facts);
        // A policy's standing does not depend on the others', so each keeps what was found for it.
        let place_before = |policy: &Policy| {
            self.policies.of(World::Pod).position(|own| own.revision == policy.revision)
        };
        let places: Vec<_> = policies
            .of(World::Pod)
            .map(|policy| place_before(policy).filter(|_| same_facts))
            .collect();
        let same_policies = same_facts && Arc::ptr_eq(&policies, &self.policies);

        let mut workloads = BTreeMap::new();
        for (resource, mirror) in &self.mirrors {
            let entries: Vec<_> = mirror
                .read()
                .iter()
                .map(|(key, own)| (format!("{}/{key}", resource.kind), own.clone()))
                .collect();
            for (key, Tracked { text, health }) in entries {
                let name = key.split('/').nth(1).unwrap_or("");
                let Some(namespace) =
                    shared.namespaces.read().get(name).filter(|_| !live.excludes(name)).cloned()
                else {
                    continue;
                };
                let earlier = self.workloads.remove(&key);
                let epoch = earlier.as_ref().map_or(0, |own| {
                    own.epoch + u64::from(!Arc::ptr_eq(&own.namespace, &namespace))
                });
                let earlier = earlier.filter(|own| {
                    let failed = own
                        .standings
                        .iter()
                        .any(|own| matches!(own, Standing::Failed("PluginFailed", _)));
                    own.text == text && own.epoch == epoch && !(failed && own.at.elapsed() > RETRY)
                });
                let at = earlier.as_ref().map_or_else(Instant::now, |own| own.at);
                let mut own =
                    Surveyed { text, namespace, health, standings: Vec::new(), epoch, at };
                own.standings = match earlier {
                    Some(earlier) if same_policies => earlier.standings,
                    earlier => {
                        let (object, setting) = (
                            std::cell::LazyCell::new(|| own.object()),
                            own.setting(&scenery.facts),
                        );
                        let known = |place: &Option<usize>| {
                            earlier.as_ref()?.standings.get((*place)?).cloned()
                        };
                        let one = |(policy, place)| {
                            known(place)
                                .unwrap_or_else(|| standing(&policies, policy, &object, &setting))
                        };
                        policies.of(World::Pod).zip(&places).map(one).collect()
                    }
                };
                workloads.insert(key, own);
            }
        }
        (self.policies, self.scenery, self.workloads) = (policies, scenery, workloads);
        true
    }

    /// Why advancing a policy would leave this workload's pods with nowhere to run, if it would.
    pub fn stranding(&self, policy: &Policy, workload: &Surveyed) -> Option<String> {
        let (object, setting, fleet) =
            (workload.object(), workload.setting(&self.scenery.facts), &self.scenery.fleet);
        let decision = advance(&self.policies, policy, &object, &setting, true).ok()?;
        let edited = decision.edited.first()?;
        let before = Workload::of(&object).templates(&self.policies, &setting).ok()??.pop()?;
        // What `target: Pods` policies add to each Pod decides where it fits as much as its template does.
        let as_pod = |template: &crate::chain::Template| {
            let on_pods =
                self.policies.of(World::Pod).filter(|own| own.spec.target == Target::Pods);
            template.with_view(crate::chain::evaluate(on_pods, template, Pace::Full).after)
        };
        let comparison = fleet
            .compare(&as_pod(&before), &as_pod(&before.with_view(edited.outcome.after.clone())));
        comparison.strands().then(|| {
            let culprit =
                fleet.blame(&edited.base, [&edited.outcome], comparison.after.eligible + 1);
            format!(
                "{}{}",
                comparison.verdict(),
                culprit.map(|own| format!("; caused by {own}")).unwrap_or_default()
            )
        })
    }
}
