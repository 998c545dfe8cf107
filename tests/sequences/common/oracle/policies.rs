//! What the oracle knows of a policy.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::super::events::{Edit, Millis, Policy, PolicySetup, WorkloadSetup};
use super::super::manifests::{Build, workload_named};

/// The policy as it stood for a time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Version {
    /// Absent before it is created, and once its deletion has been asked for.
    pub edit: Option<Edit>,
    pub is_paced: bool,
    pub is_paused: bool,
    pub excluded: Vec<usize>,
}

/// What its status says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// Whether it is about the present spec.
    pub is_current: bool,
    pub is_halted: bool,
    /// The reason of the condition `Progressing`.
    pub progress: String,
    pub failed: u64,
    /// The workloads that have their turn, and those that are said to have failed.
    pub in_flight: Vec<usize>,
    pub failing: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Halt {
    pub workload: usize,
    pub edit: Edit,
    /// By when podloom must have noticed.
    pub at: Millis,
}

pub struct PolicyLedger {
    pub which: Policy,
    pub setup: PolicySetup,
    /// Each with the time from which it stood, the latest last.
    versions: Vec<(Millis, Version)>,
    stored: Value,
    /// The last value of the looked-up object.
    looked_up: Option<Edit>,
    /// While that object is gone: the time of the oldest value that may have been read last.
    pub lookup_lost: Option<Millis>,
    pub report: Report,
    pub was_halted_at: Option<Millis>,
    /// When it was last written with `existing: Never`.
    pub unpaced_at: Option<Millis>,
    /// When the policy last changed in any way, other than in its status.
    pub changed_at: Millis,
    /// When the last trial may have begun: with another edit, or a retry.
    pub restarted_at: Millis,
    /// The existing workloads that each edit has reached since then.
    pub reached: BTreeMap<Edit, BTreeSet<usize>>,
    pub survived: BTreeSet<Edit>,
    pub approved: BTreeSet<Edit>,
    pub halts: Vec<Halt>,
}

impl Version {
    pub fn matches(&self, workload: usize) -> bool {
        self.edit.is_some() && !self.excluded.contains(&workload)
    }
}

impl Report {
    fn of(policy: &Value) -> Self {
        let status = &policy["status"];
        let condition = |kind: &str| {
            let mut all = status["conditions"].as_array().into_iter().flatten();
            all.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
        };
        let entries = |list: &str| status[list].as_array().into_iter().flatten();
        let named = |key: &Value| workload_named(key.as_str()?.rsplit('/').next()?);
        let has_failed = |entry: &&Value| {
            entry["reason"] == "RolloutHalted" || entry["reason"] == "FailedAfterDeploy"
        };
        Self {
            in_flight: entries("inFlight").filter_map(|entry| named(&entry["workload"])).collect(),
            failing: entries("failures")
                .filter(has_failed)
                .filter_map(|entry| named(&entry["object"]))
                .collect(),
            is_current: !status.is_null()
                && status["observedGeneration"] == policy["metadata"]["generation"],
            is_halted: condition("Halted")["status"] == "True",
            progress: condition("Progressing")["reason"].as_str().unwrap_or("").to_owned(),
            failed: status["failed"].as_u64().unwrap_or(0),
        }
    }
}

impl PolicyLedger {
    pub fn new(which: Policy, setup: PolicySetup) -> Self {
        Self {
            which,
            setup,
            versions: vec![(0, Version::default())],
            stored: Value::Null,
            looked_up: None,
            lookup_lost: None,
            report: Report::default(),
            was_halted_at: None,
            unpaced_at: None,
            changed_at: 0,
            restarted_at: 0,
            reached: BTreeMap::new(),
            survived: BTreeSet::new(),
            approved: BTreeSet::new(),
            halts: Vec::new(),
        }
    }

    pub fn is_strict(&self) -> bool {
        self.setup.says_strict || self.which == Policy::Guard
    }

    pub fn exists(&self) -> bool {
        !self.stored.is_null()
    }

    pub fn latest(&self) -> &Version {
        &self.versions[self.versions.len() - 1].1
    }

    /// The versions that have stood at some time since then.
    pub fn since(&self, time: Millis) -> impl Iterator<Item = &Version> + Clone {
        let first = self.versions.iter().rposition(|(from, _)| *from <= time).unwrap_or(0);
        self.versions[first..].iter().map(|(_, version)| version)
    }

    /// The edit that this version gives a workload.
    pub fn wanted(
        &self,
        version: &Version,
        workload: usize,
        setup: &WorkloadSetup,
        build: Build,
    ) -> Option<Edit> {
        version.edit.filter(|edit| {
            version.matches(workload)
                && match self.which {
                    Policy::Memory => self.setup.overrides || !setup.has_limit,
                    Policy::Pool => true,
                    Policy::Guard => *edit == Edit::Remove && build.has_forbidden,
                }
        })
    }

    pub fn follow_lookup(&mut self, object: Option<&Value>, now: Millis) {
        let value = object.and_then(|object| Edit::spelt(object["data"]["limit"].as_str()?));
        self.looked_up = value.or(self.looked_up);
        self.changed_at = now;
        self.note_version(now);
    }

    pub fn follow(&mut self, object: Option<&Value>, now: Millis) {
        let object = object.unwrap_or(&Value::Null);
        self.report = Report::of(object);
        // A rollout has ended, and the next has canaries of its own.
        if ["Complete", "NotPaced", "WorkloadsFailed"].contains(&self.report.progress.as_str()) {
            self.reached.retain(|edit, _| !self.survived.contains(edit));
        }
        let has_changed = |pointer: &str| object.pointer(pointer) != self.stored.pointer(pointer);
        let parts =
            ["/metadata/generation", "/metadata/annotations", "/metadata/deletionTimestamp"];
        if !parts.into_iter().any(has_changed) {
            return;
        }
        if has_changed("/metadata/annotations/podloom.dev~1retry") {
            self.restart(now);
        }
        let approval = "/metadata/annotations/podloom.dev~1approved-revision";
        if object.pointer(approval).is_some_and(|new| Some(new) != self.stored.pointer(approval)) {
            // It names the revision in the status, which may be that of any version.
            let is_current = self.report.is_current && !self.setup.looks_up;
            let edits: Vec<_> =
                self.since(if is_current { now } else { 0 }).filter_map(|of| of.edit).collect();
            self.approved.extend(edits);
        }
        (self.stored, self.changed_at) = (object.clone(), now);
        self.note_version(now);
    }

    fn restart(&mut self, now: Millis) {
        self.restarted_at = now;
        self.reached.clear();
        self.halts.clear();
    }

    fn note_version(&mut self, now: Millis) {
        let spec = &self.stored["spec"];
        let config = &spec["mutators"][0]["config"];
        let written = [&config["limits"]["memory"], &config["labels"]["pool"], &config["action"]];
        let edit = match self.setup.looks_up {
            true => self.looked_up,
            false => written.into_iter().find_map(|value| Edit::spelt(value.as_str()?)),
        };
        let excluded = spec["exclude"]["names"].as_array().into_iter().flatten();
        let version = Version {
            edit: edit.filter(|_| {
                self.exists() && self.stored["metadata"]["deletionTimestamp"].is_null()
            }),
            is_paced: self.exists() && spec["rollout"]["existing"] != "Never",
            is_paused: spec["rollout"]["paused"] == true,
            excluded: excluded.filter_map(|name| workload_named(name.as_str()?)).collect(),
        };
        if self.exists() && !version.is_paced {
            self.unpaced_at = Some(now);
        }
        if version.edit != self.latest().edit {
            self.restart(now);
        } else if !version.is_paced {
            self.reached.clear();
        }
        self.halts.retain(|halt| version.matches(halt.workload));
        for workloads in self.reached.values_mut() {
            workloads.retain(|workload| version.matches(*workload));
        }
        if version != *self.latest() {
            self.versions.push((now, version));
        }
    }
}
