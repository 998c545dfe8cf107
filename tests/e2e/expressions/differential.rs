//! Evaluates generated expressions with podloom and with the real API server, which must agree but for the
//! differences that the manual lists.

use std::collections::BTreeMap;
use std::fs;

use fastrand::Rng;
use serde::Deserialize;

use crate::released::etcd;
use crate::support::cluster::Cluster;
use crate::support::generate::rounds;
use crate::support::*;

/// The most that one policy may have.
const BATCH: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Production {
    shown: Option<String>,
    leaves: Vec<String>,
    texts: Vec<String>,
    forms: Vec<String>,
}

struct Grammar {
    types: BTreeMap<String, Production>,
    rng: Rng,
}

/// That an expression gives this value, which is written in CEL, or else that it fails.
struct Claim {
    expression: String,
    value: Option<String>,
}

impl Grammar {
    fn any(&mut self, name: &str, depth: usize) -> String {
        let Production { leaves, texts, forms, .. } = &self.types[name];
        if let Some(text) = self.rng.choice(texts) {
            return format!("['{text}'][0]");
        }
        let is_leaf = depth == 0 || forms.is_empty() || self.rng.bool();
        let form = self.rng.choice(if is_leaf { leaves } else { forms }).unwrap().clone();
        format!("({})", self.expand(&form, depth.saturating_sub(1)))
    }

    fn expand(&mut self, form: &str, depth: usize) -> String {
        let mut pieces = form.split('$');
        let mut expanded = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let end = piece.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(piece.len());
            expanded += &if end == 0 { "$".to_owned() } else { self.any(&piece[..end], depth) };
            expanded += &piece[end..];
        }
        expanded
    }

    /// Each form so many times, with parts that are deeper from round to round.
    fn expressions(&mut self, rounds: usize) -> Vec<String> {
        let with_shown = |one: &Production| {
            let shown = one.shown.clone().unwrap_or("$".to_owned());
            Vec::from_iter(one.forms.iter().map(|form| (form.clone(), shown.clone())))
        };
        let forms: Vec<_> = self.types.values().flat_map(with_shown).collect();
        let mut all = Vec::new();
        for round in 0..rounds {
            for (form, shown) in &forms {
                all.push(shown.replace('$', &format!("({})", self.expand(form, round % 3))));
            }
        }
        all.sort();
        all.dedup();
        all
    }
}

/// The value that podloom gives for each, unless it fails. An error if the policy that holds them does not load.
fn evaluate_here(expressions: &[String]) -> Result<Vec<Option<Value>>, String> {
    let mutator = |expression| {
        // A list is no condition, so the plugin never runs.
        json!({"plugin": "scheduler", "onError": "Skip", "when": format!("[{expression}]")})
    };
    let mut probe = policy("probe", "{}");
    probe["spec"]["mutators"] = expressions.iter().map(mutator).collect();
    let pod = workload("Pod", "web", "{}").to_string();
    let output = with_policy("explain -o json", &probe.to_string(), pod);
    if output.code != 0 {
        return Err(output.stderr);
    }
    let explained = output.json();
    let evaluated = explained["workloads"][0]["templates"][0]["expressions"].as_array().unwrap();
    let value_of = |index| {
        let field = format!("mutators[{index}].when");
        evaluated.iter().find(|one| one["field"] == field).map(|one| one["value"][0].clone())
    };
    Ok((0..expressions.len()).map(value_of).collect())
}

/// Puts all the rules to the API server in one request, and returns what it has against each. They belong to a CRD that
/// goes straight into etcd: a new rule may use only what the release before had, and one bad rule would refuse them all.
fn objections(cluster: &Cluster, plural: &str, rules: &[Value]) -> BTreeMap<usize, String> {
    let names = json!({"plural": plural, "singular": plural, "kind": plural.to_uppercase(), "listKind": "List"});
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-validations": rules}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
    let conditions =
        ["NamesAccepted", "Established"].map(|one| json!({"type": one, "status": "True"}));
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com"), "uid": plural},
        "spec": {"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]},
        "status": {"acceptedNames": names, "storedVersions": ["v1"], "conditions": conditions},
    });
    etcd::restore(cluster, &[definition]);
    let object =
        json!({"apiVersion": "example.com/v1", "kind": names["kind"], "metadata": {"name": "a"}});
    let mut answer = (404, Value::Null);
    eventually(true, || {
        answer =
            cluster.request("POST", &format!("/apis/example.com/v1/{plural}?dryRun=All"), &object);
        answer.0 != 404
    });
    assert!(matches!(answer.0, 201 | 422), "{answer:?}");
    let causes = answer.1["details"]["causes"].as_array().into_iter().flatten();
    let numbered = |cause: &Value| {
        let message = cause["message"].as_str().unwrap();
        let (_, rest) = message.split_once('§').expect(message);
        (rest.split('§').next().unwrap().parse().unwrap(), message.to_owned())
    };
    causes.map(numbered).collect()
}

/// Says for each claim that the API server does not bear out what it does instead.
fn disputed(cluster: &Cluster, name: &str, claims: &[Claim]) -> Vec<String> {
    let rule = |(index, Claim { expression, value }): (usize, &Claim)| {
        let test = match value {
            Some(value) => format!("dyn({expression}) == dyn({value})"),
            None => format!("size([{expression}]) == 0"),
        };
        // An error of the compiler's quotes the rule, and any other its message.
        json!({"rule": format!("'§{index}§' == '' || {test}"), "message": format!("§{index}§ differs")})
    };
    let mut found = objections(cluster, name, &Vec::from_iter(claims.iter().enumerate().map(rule)));
    // A failure must be one of the evaluation, or the grammar has a form that the API server never runs.
    let has_failed = |objection: &str| {
        objection.contains("evaluating rule") || objection.contains("call arguments did not match")
    };
    for (index, _) in claims.iter().enumerate().filter(|(_, claim)| claim.value.is_none()) {
        let objection = found.remove(&index).expect("its rule is false if it does not fail");
        found.extend((!has_failed(&objection)).then_some((index, objection)));
    }
    if found.is_empty() {
        return Vec::new();
    }
    let show = |index: &usize| {
        let shown = format!("'§{index}§ gives %s'.format([dyn({})])", claims[*index].expression);
        json!({"rule": format!("'§{index}§' == ''"), "messageExpression": shown})
    };
    let shown =
        objections(cluster, &format!("{name}shown"), &Vec::from_iter(found.keys().map(show)));
    let describe = |(index, objection): (&usize, &String)| {
        let Claim { expression, value } = &claims[*index];
        let instead = shown.get(index).filter(|_| objection.ends_with("§ differs"));
        let value = value.as_deref().unwrap_or("a failure");
        format!("{expression}\n  claimed: {value}\n  API server: {}", instead.unwrap_or(objection))
    };
    found.iter().map(describe).collect()
}

#[test]
fn the_api_server_gives_the_same_values_but_for_the_listed_differences() {
    let types = serde_json::from_value(yaml(
        &fs::read_to_string(repository("tests/fixtures/cel-grammar.yaml")).unwrap(),
    ));
    let seed = std::env::var("FUZZ_SEED").map_or(27, |seed| seed.parse().unwrap());
    let expressions =
        Grammar { types: types.unwrap(), rng: Rng::with_seed(seed) }.expressions(rounds(6));
    let values = expressions.chunks(BATCH).flat_map(|batch| evaluate_here(batch).unwrap());
    let claim = |(expression, value): (&String, Option<Value>)| Claim {
        expression: expression.clone(),
        value: value.map(|value| value.to_string()),
    };
    let claims: Vec<_> = expressions.iter().zip(values).map(claim).collect();
    let failing = claims.iter().filter(|claim| claim.value.is_none()).count();
    println!("{} expressions, of which {failing} fail", claims.len());
    assert!(failing > claims.len() / 20 && failing < claims.len() / 3);

    let cluster = Cluster::start();
    let batches = claims.chunks(2000).enumerate();
    let found: Vec<_> =
        batches.flat_map(|(at, batch)| disputed(&cluster, &format!("batch{at}"), batch)).collect();
    assert!(found.is_empty(), "{} differ:\n{}", found.len(), found.join("\n"));

    let manual = fs::read_to_string(repository("docs/expressions.md")).unwrap();
    let (_, table) =
        manual.split_once("| Example | podloom | Kubernetes |\n|---|---|---|---|\n").unwrap();
    let (mut here, mut there, mut refused) = (Vec::new(), Vec::new(), Vec::new());
    for row in table.lines().take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> =
            row.split(" | ").map(|cell| cell.trim_matches([' ', '|', '`'])).collect();
        let [_, expression, ours, theirs] = cells[..] else { panic!("{row}") };
        assert_ne!(ours, theirs, "{row}");
        match ours {
            "Refused" => assert!(evaluate_here(&[expression.to_owned()]).is_err(), "{row}"),
            "Fails" => here.push((expression.to_owned(), None)),
            value => here.push((format!("dyn({expression}) == {value}"), Some(json!(true)))),
        }
        let value = Some(theirs.to_owned()).filter(|value| value != "Fails");
        match theirs {
            "Refused" => refused.push(expression),
            _ => there.push(Claim { expression: expression.to_owned(), value }),
        }
    }
    let (listed, expected): (Vec<_>, Vec<_>) = here.into_iter().unzip();
    assert_eq!(evaluate_here(&listed), Ok(expected), "{listed:#?}");
    assert_eq!(disputed(&cluster, "listed", &there), [""; 0]);
    let rule = |(index, one)| json!({"rule": format!("'§{index}§' == '' || size([{one}]) == 1")});
    let found =
        objections(&cluster, "refused", &Vec::from_iter(refused.iter().enumerate().map(rule)));
    for (index, expression) in refused.iter().enumerate() {
        let is_refused = found.get(&index).is_some_and(|text| text.contains("compile error"));
        assert!(is_refused, "{expression}: {:?}", found.get(&index));
    }
}
