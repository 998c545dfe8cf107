//! Tells what happened in a sequence, for whoever has to understand a failure.

use std::collections::HashMap;
use std::fmt::Write;

use serde_json::Value;

use super::events::Event;
use super::manifests::template_of;
use super::world::{Answer, Change, Observation};

#[derive(Default)]
pub struct Narrator {
    pub story: String,
    /// What was last said of each object.
    said: HashMap<String, String>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("-")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn pod_spec(pod: &Value) -> String {
    let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
    let keys = items(&spec["tolerations"]).map(|toleration| text(&toleration["key"]));
    let keys: Vec<_> = keys.filter(|key| !key.contains('/')).collect();
    let (limit, pool) =
        (&container["resources"]["limits"]["memory"], &spec["nodeSelector"]["pool"]);
    format!("{} {} {} [{}]", text(&container["image"]), text(limit), text(pool), keys.join(" "))
}

fn summary(object: &Value) -> Option<String> {
    let status = &object["status"];
    let conditions = items(&status["conditions"]);
    Some(match text(&object["kind"]) {
        "Deployment" | "StatefulSet" | "CronJob" => {
            format!("{} x{}", pod_spec(template_of(object)), object["spec"]["replicas"])
        }
        "Pod" => {
            let trouble = conditions.filter_map(|condition| condition["reason"].as_str());
            let state = status["containerStatuses"][0]["state"].as_object().into_iter().flatten();
            let state = state.map(|(state, details)| details["reason"].as_str().unwrap_or(state));
            format!("{} {}", pod_spec(object), state.chain(trouble).collect::<Vec<_>>().join(" "))
        }
        "SchedulingPolicy" => {
            let telling = conditions.filter(|of| {
                of["type"] == "Progressing" || (of["status"] == "True") != (of["type"] == "Ready")
            });
            let reasons: Vec<_> = telling.map(|condition| text(&condition["reason"])).collect();
            let entries = items(&status["inFlight"]).chain(items(&status["watched"]));
            let entries = entries.map(|entry| (&entry["workload"], &entry["phase"]));
            let failures =
                items(&status["failures"]).map(|entry| (&entry["object"], &entry["reason"]));
            let short = |(key, state): (&Value, &Value)| {
                format!("{}:{}", text(key).rsplit('/').next().unwrap(), text(state))
            };
            let entries: Vec<_> = entries.chain(failures).map(short).collect();
            format!(
                "{reasons:?} {entries:?}{}",
                if status["rollout"]["soaked"] == true { " soaked" } else { "" }
            )
            .replace('"', "")
        }
        "Event" => text(&object["message"]).to_owned(),
        _ => return None,
    })
}

impl Narrator {
    pub fn event(&mut self, event: &Event) {
        writeln!(self.story, "{event:?}").unwrap();
    }

    pub fn follow(&mut self, answer: Option<&Answer>, observations: &[Observation]) {
        if let Some(answer @ (Answer::Refused(_) | Answer::Conflict)) = answer {
            writeln!(self.story, "         {answer:?}").unwrap();
        }
        for Observation { at, change } in observations {
            let (name, line) = match change {
                Change::Stored(object) => (text(&object["metadata"]["name"]), summary(object)),
                Change::Removed(object) => (
                    text(&object["metadata"]["name"]),
                    summary(object).map(|_| "has gone".to_owned()),
                ),
                Change::Outage { .. } => ("podloom", Some(format!("{change:?}"))),
            };
            if let Some(line) = line.filter(|line| self.said.get(name) != Some(line)) {
                writeln!(self.story, "{:8.1} {name} {line}", *at as f64 / 1000.0).unwrap();
                self.said.insert(name.to_owned(), line);
            }
        }
    }
}
