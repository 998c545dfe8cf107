//! Turns events into requests, as owners and operators would, and has the oracle judge what follows.

use serde_json::{Value, json};

use super::events::*;
use super::manifests::{self, Build, LOOKUP, Settings, kind_name, policy_name, workload_name};
use super::merge::three_way;
use super::narrator::Narrator;
use super::oracle::{Oracle, OwnerWrite, Reached, Violation};
use super::world::{Address, Answer, Request, World};

/// What a workload's owner keeps in version control.
#[derive(Clone, Default)]
struct Repository {
    /// The builds that were deployed, the latest last.
    builds: Vec<Build>,
    replicas: u8,
    /// The last manifest that was accepted.
    released: Value,
    /// Whether the workload has been written in other ways too.
    has_drifted: bool,
}

struct Player<'a, W> {
    world: &'a mut W,
    sequence: &'a Sequence,
    oracle: Oracle<'a>,
    repositories: Vec<Repository>,
    settings: [Option<Settings>; 3],
    /// Makes each build, retry and annotation a new one.
    counter: u32,
    narrator: Option<&'a mut Narrator>,
}

/// The broken promise, with the place of the event after which that showed.
#[derive(Debug)]
pub struct Failure {
    pub event: usize,
    pub violation: Violation,
}

pub fn play(
    world: &mut impl World,
    sequence: &Sequence,
    narrator: Option<&mut Narrator>,
) -> Result<Reached, Failure> {
    let repository =
        |setup: &WorkloadSetup| Repository { replicas: 1 + setup.spares, ..Repository::default() };
    let mut player = Player {
        oracle: Oracle::new(sequence, world.namespace(), world.slack()),
        repositories: sequence.workloads.iter().map(repository).collect(),
        settings: Default::default(),
        counter: 0,
        narrator,
        world,
        sequence,
    };
    for (place, event) in sequence.events.iter().enumerate() {
        player.counter += 1;
        if let Some(narrator) = &mut player.narrator {
            narrator.event(event);
        }
        let played = player.act(*event).and_then(|()| player.judge(None));
        played.map_err(|violation| Failure { event: place, violation })?;
    }
    Ok(player.oracle.reached)
}

impl<W: World> Player<'_, W> {
    fn judge(&mut self, write: Option<OwnerWrite>) -> Result<(), Violation> {
        self.world.run(0);
        let observations = self.world.observations();
        if let Some(narrator) = &mut self.narrator {
            narrator.follow(write.as_ref().map(|write| &write.answer), &observations);
        }
        self.oracle.judge(write, observations, self.world.now())
    }

    fn act(&mut self, event: Event) -> Result<(), Violation> {
        match event {
            Event::Deploy(workload, image) => {
                let has_forbidden = self.last_build(workload).is_some_and(|of| of.has_forbidden);
                self.deploy(workload, Build { number: self.counter, image, has_forbidden })?
            }
            Event::DeployForbidden(workload) => {
                let has_forbidden = self.sequence.workloads[workload].has_tolerations
                    && !self.last_build(workload).is_some_and(|of| of.has_forbidden);
                let build = Build { number: self.counter, image: Image::Good, has_forbidden };
                self.deploy(workload, build)?
            }
            Event::Reapply(workload) => self.deploy_again(workload, 0)?,
            Event::Redeploy(workload) => self.deploy_again(workload, 1)?,
            Event::RollBack(workload) => self.roll_back(workload)?,
            Event::RoundTrip(workload, resend, image) => {
                self.round_trip(workload, resend, image)?
            }
            Event::Scale(workload, replicas) if self.kind(workload) != Kind::CronJob => {
                self.repositories[workload].replicas = replicas;
                self.world.send(&self.address(workload), Request::Scale(replicas));
            }
            Event::Delete(workload) => {
                _ = self.world.send(&self.address(workload), Request::Delete)
            }
            Event::Orphan(workload) if self.kind(workload) == Kind::StatefulSet => {
                if let Some(build) = self.first_pod(workload).and(self.oracle.build_of(workload)) {
                    self.oracle.expect_orphans(workload);
                    self.world.send(&self.address(workload), Request::DeleteLeavingPods);
                    self.judge(None)?;
                    self.deploy(workload, build)?;
                }
            }
            Event::RunJob(workload) if self.kind(workload) == Kind::CronJob => {
                self.world.send(&self.address(workload), Request::Trigger);
            }
            Event::Scale(..) | Event::Orphan(_) | Event::RunJob(_) => {}
            Event::DeletePod(workload) => {
                self.first_pod(workload).iter().for_each(|pod| self.delete_pod(pod))
            }
            Event::Drain(workload) => self.drain(workload)?,
            Event::AddNode => {
                let node = manifests::node(self.world.namespace(), Edit::Spare.text());
                let address = Address::new("Node", node["metadata"]["name"].as_str().unwrap());
                self.world.send(&address, Request::Create(node));
            }
            Event::Ask(edit) => self.ask(edit),
            Event::TogglePacing(policy) => self.change(policy, |of| of.is_paced ^= true),
            Event::TogglePause(policy) => self.change(policy, |of| of.is_paused ^= true),
            Event::Touch(policy) => self.change(policy, |of| of.is_touched ^= true),
            Event::ToggleExclusion(policy, workload) => {
                self.change(policy, |of| match of.excluded.binary_search(&workload) {
                    Ok(place) => _ = of.excluded.remove(place),
                    Err(place) => of.excluded.insert(place, workload),
                })
            }
            Event::TouchLookup => self.annotate(
                &Address::new("ConfigMap", LOOKUP),
                "note",
                (self.counter % 2).to_string(),
            ),
            Event::DeleteLookup => {
                self.world.send(&Address::new("ConfigMap", LOOKUP), Request::Delete);
            }
            Event::Approve(policy) => {
                let address = self.policy_address(policy);
                let stored = self.world.get(&address).unwrap_or_default();
                if let Some(revision) = stored["status"]["revision"].as_str() {
                    self.annotate(&address, "podloom.dev/approved-revision", revision.to_owned());
                }
            }
            Event::Retry(policy) => self.annotate(
                &self.policy_address(policy),
                "podloom.dev/retry",
                self.counter.to_string(),
            ),
            Event::DeletePolicy(policy) => {
                self.world.send(&self.policy_address(policy), Request::Delete);
            }
            Event::Wait(seconds) => self.world.run(seconds * 1000),
            Event::Lag(cache, seconds) => self.world.lag(cache, seconds * 1000),
            Event::Crash(writes, seconds) => self.world.crash(writes, seconds * 1000),
        }
        Ok(())
    }

    fn kind(&self, workload: usize) -> Kind {
        self.sequence.workloads[workload].kind
    }

    fn address(&self, workload: usize) -> Address {
        Address::new(kind_name(self.kind(workload)), workload_name(workload))
    }

    fn policy_address(&self, policy: Policy) -> Address {
        Address::new("SchedulingPolicy", policy_name(self.world.namespace(), policy))
    }

    fn last_build(&self, workload: usize) -> Option<Build> {
        self.repositories[workload].builds.last().copied()
    }

    /// Says whether the write was accepted.
    fn write(
        &mut self,
        workload: usize,
        build: Build,
        request: Request,
    ) -> Result<bool, Violation> {
        let undone_to = match &request {
            Request::Undo { template, .. } => Some(template.clone()),
            _ => None,
        };
        let answer = self.world.send(&self.address(workload), request);
        let is_accepted = matches!(answer, Answer::Accepted(_));
        let at = self.world.now();
        self.judge(Some(OwnerWrite { at, workload, build, undone_to, answer }))?;
        Ok(is_accepted)
    }

    fn deploy(&mut self, workload: usize, build: Build) -> Result<(), Violation> {
        let (setup, repository) =
            (&self.sequence.workloads[workload], &self.repositories[workload]);
        // The guardrails have taken the toleration out already, so the write cannot show that its owner has too.
        let is_unseen = setup.tool == Tool::Helm || repository.has_drifted;
        if is_unseen && !build.has_forbidden && self.oracle.has_edit(workload, Edit::Remove) {
            return Ok(());
        }
        let manifest = manifests::workload(
            self.world.namespace(),
            workload,
            setup,
            build,
            repository.replicas,
        );
        let request = match (setup.tool, self.world.get(&self.address(workload))) {
            (Tool::Apply, _) => Request::Apply(manifest.clone()),
            (Tool::ServerSide, _) => Request::ServerSideApply(manifest.clone()),
            (Tool::Helm, None) => Request::Create(manifest.clone()),
            (Tool::Helm, Some(stored)) => {
                Request::Patch(three_way(&repository.released, &manifest, &stored))
            }
        };
        if self.write(workload, build, request)? {
            let repository = &mut self.repositories[workload];
            repository.builds.retain(|earlier| *earlier != build);
            repository.builds.push(build);
            repository.released = manifest;
        }
        Ok(())
    }

    fn deploy_again(&mut self, workload: usize, back: usize) -> Result<(), Violation> {
        let build = self.repositories[workload].builds.iter().nth_back(back).copied();
        build.map_or(Ok(()), |build| self.deploy(workload, build))
    }

    fn roll_back(&mut self, workload: usize) -> Result<(), Violation> {
        let kind = self.kind(workload);
        let earlier = self.oracle.previous_revision(workload);
        let Some(earlier) =
            earlier.filter(|_| matches!(kind, Kind::Deployment | Kind::StatefulSet))
        else {
            return Ok(());
        };
        let annotations = (kind == Kind::Deployment).then(|| {
            let stored = self.world.get(&self.address(workload)).unwrap_or_default();
            let all = |annotations: &Value| {
                annotations.as_object().cloned().unwrap_or_default().into_iter()
            };
            let stays = |(key, _): &(String, Value)| key.contains("kubernetes.io/");
            let own = all(&stored["metadata"]["annotations"]).filter(stays);
            Value::from_iter(own.chain(all(&earlier.annotations).filter(|entry| !stays(entry))))
        });
        self.repositories[workload].has_drifted = true;
        let request = Request::Undo { template: earlier.template.clone(), annotations };
        self.write(workload, earlier.build, request).map(drop)
    }

    fn round_trip(
        &mut self,
        workload: usize,
        resend: Resend,
        image: Option<Image>,
    ) -> Result<(), Violation> {
        let stored = self.world.get(&self.address(workload));
        let Some((stored, mut build)) = stored.zip(self.oracle.build_of(workload)) else {
            return Ok(());
        };
        // A toleration that the guardrails have removed is not in what comes back, so nobody could tell whether
        // its owner still wants it.
        if build.has_forbidden || self.kind(workload) == Kind::Operated {
            return Ok(());
        }
        let mut object = Value::clone(&stored);
        object["metadata"].as_object_mut().unwrap().remove("managedFields");
        if let Some(image) = image {
            build = Build { number: self.counter, image, ..build };
            let template = object.pointer_mut(manifests::template_pointer(&stored)).unwrap();
            template["spec"]["containers"][0]["image"] = build.image_name().into();
        }
        self.repositories[workload].has_drifted = true;
        let request = match resend {
            Resend::Replace => Request::Replace(object),
            Resend::Apply => Request::Apply(object),
            Resend::ServerSide => Request::ServerSideApply(object),
        };
        self.write(workload, build, request).map(drop)
    }

    fn first_pod(&self, workload: usize) -> Option<std::sync::Arc<Value>> {
        let name = workload_name(workload);
        self.world.pods().into_iter().find(|pod| pod["metadata"]["labels"]["app"] == name)
    }

    fn delete_pod(&mut self, pod: &Value) {
        let address = Address::new("Pod", pod["metadata"]["name"].as_str().unwrap());
        self.world.send(&address, Request::Delete);
    }

    /// The node is back as soon as the replacements have been asked for.
    fn drain(&mut self, workload: usize) -> Result<(), Violation> {
        let pod = self.first_pod(workload).unwrap_or_default();
        let Some(node) = pod["spec"]["nodeName"].as_str() else { return Ok(()) };
        let address = Address::new("Node", node);
        let cordon = |is_on: bool| Request::Patch(json!({"spec": {"unschedulable": is_on}}));
        self.world.send(&address, cordon(true));
        for pod in self.world.pods().iter().filter(|pod| pod["spec"]["nodeName"] == node) {
            self.delete_pod(pod);
        }
        self.judge(None)?;
        self.world.send(&address, cordon(false));
        Ok(())
    }

    fn annotate(&mut self, address: &Address, key: &str, value: String) {
        self.world
            .send(address, Request::Patch(json!({"metadata": {"annotations": {key: value}}})));
    }

    fn ask(&mut self, edit: Edit) {
        let policy = edit.policy();
        let (setup, address) =
            (&self.sequence.policies[policy as usize], self.policy_address(policy));
        let namespace = self.world.namespace().to_owned();
        if setup.looks_up {
            let (address, lookup) =
                (Address::new("ConfigMap", LOOKUP), manifests::lookup(&namespace, edit));
            let exists = self.world.get(&address).is_some();
            self.world.send(
                &address,
                if exists { Request::Patch(lookup) } else { Request::Create(lookup) },
            );
        }
        if self.world.get(&address).is_some() {
            return self.change(policy, |settings| settings.edit = edit);
        }
        let settings = Settings {
            edit,
            is_paced: !setup.starts_unpaced,
            is_paused: false,
            excluded: Vec::new(),
            is_touched: false,
        };
        let spec = manifests::policy_spec(&namespace, setup, &settings);
        let answer =
            self.world.send(&address, Request::Create(manifests::policy(&address.name, spec)));
        assert!(matches!(answer, Answer::Accepted(_)), "{answer:?}");
        self.settings[policy as usize] = Some(settings);
    }

    fn change(&mut self, policy: Policy, change: impl FnOnce(&mut Settings)) {
        let (setup, address) =
            (&self.sequence.policies[policy as usize], self.policy_address(policy));
        let stored = self.world.get(&address);
        let Some((settings, stored)) = self.settings[policy as usize].as_mut().zip(stored) else {
            return;
        };
        let before = manifests::policy_spec(self.world.namespace(), setup, settings);
        change(settings);
        let after = manifests::policy_spec(self.world.namespace(), setup, settings);
        let patch = json!({"spec": three_way(&before, &after, &stored["spec"])});
        let answer = self.world.send(&address, Request::Patch(patch));
        assert!(!matches!(answer, Answer::Refused(_)), "{answer:?}");
    }
}
