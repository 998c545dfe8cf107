//! A survey as SARIF 2.1.0, for code-scanning tools.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::data::{SurveyReport, name};
use crate::engine::inquiry::survey::{Check, SurveyFinding};
use crate::support::text::printable;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

#[derive(Serialize)]
pub struct SarifLog<'a> {
    version: &'static str,
    runs: [SarifRun<'a>; 1],
}

#[derive(Serialize)]
struct SarifRun<'a> {
    tool: Value,
    invocations: [Value; 1],
    #[serde(serialize_with = "results")]
    results: &'a [SurveyFinding],
}

/// SARIF reads square brackets as a link, and braces as a placeholder.
fn message(text: &str) -> Value {
    let text = printable(text).replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn result(found: &SurveyFinding) -> Value {
    let key = &found.workload;
    // Some tools take no result that lacks a file, so the workload stands for one.
    let path = [key.namespace(), key.kind(), key.name()]
        .map(|part| utf8_percent_encode(part, ESCAPED).to_string());
    json!({
        "ruleId": found.check,
        "level": found.check.severity(),
        "message": message(&format!("{}: {}. Next step: {}.", name(key), found.message, found.next_step)),
        "locations": [{
            "physicalLocation": {"artifactLocation": {"uri": path.join("/")}, "region": {"startLine": 1}},
            "logicalLocations": [{"name": key.name(), "fullyQualifiedName": key, "kind": "resource"}],
        }],
        "partialFingerprints": {"workload/v1": format!("{}/{key}", found.check.name())},
    })
}

fn results<S: Serializer>(all: &[SurveyFinding], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(all.iter().map(result))
}

impl SurveyReport {
    pub fn to_sarif(&self) -> SarifLog<'_> {
        let rule = |check: Check| json!({"id": check, "shortDescription": {"text": check.title()}, "defaultConfiguration": {"level": check.severity()}});
        let notes = self.notes().into_iter().chain(self.warnings.iter().cloned());
        let notes: Vec<_> =
            notes.map(|text| json!({"level": "note", "message": message(&text)})).collect();
        let run = SarifRun {
            tool: json!({"driver": {"name": "podloom", "version": env!("CARGO_PKG_VERSION"), "rules": Check::ALL.map(rule)}}),
            invocations: [
                json!({"executionSuccessful": true, "toolExecutionNotifications": notes}),
            ],
            results: &self.findings,
        };
        SarifLog { version: "2.1.0", runs: [run] }
    }
}
