use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::model::pod::PodContext;
use crate::model::types::{Namespace, Workload};
use crate::plugin::sandbox::CallBudget;
use crate::policy::lookups::Lookups;

fn compiled(source: &str) -> Result<Expression, String> {
    let declarations =
        Declarations { subject: ExpressionSubject::Pod, lookups: vec!["pools", "absent"] };
    let describe = |problem: crate::support::error::Problem| {
        format!("{}; {}", problem.message, problem.hint.unwrap_or_default())
    };
    compile(source, &declarations).map_err(describe)
}

fn evaluate_with(source: &str, budget: CallBudget) -> Result<Value, ExpressionError> {
    let resources =
        json!({"requests": {"cpu": "1500m"}, "limits": {"memory": "1Gi", "nvidia.com/gpu": 1}});
    let view = json!({
        "metadata": {"labels": {"app": "web", "pod-template-hash": "abc"}},
        "spec": {"containers": [{"name": "app", "image": "ghcr.io/web:1", "resources": resources}]},
    });
    let labels = [("team".to_owned(), "ml".to_owned())].into();
    let context = PodContext {
        workload: Workload { kind: "Deployment".into(), name: "web".into(), is_pod: false },
        namespace: Namespace { name: "shop".into(), labels, known: true, ..Default::default() }
            .into(),
        ..Default::default()
    };
    let specs = json!({"pools": {"kind": "ConfigMap", "name": "pools"}, "absent": {"kind": "ConfigMap", "name": "other"}});
    let specs: BTreeMap<_, _> = serde_json::from_value(specs).unwrap();
    let data = json!({"web": "general", "ml": "gpu", "db": "disk", "ci": "spot"});
    let object = Arc::new(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "pools"}, "data": data}),
    );
    let lookups = Lookups::new(&specs, &|_| Ok(vec![object.clone()]));
    let expression = compiled(source).unwrap_or_else(|error| panic!("{source}: {error}"));
    expression.evaluate(&Variables::new(&view, Some(&context), &lookups), budget)
}

fn failure(source: &str) -> String {
    match evaluate_with(source, CallBudget::Full) {
        Err(ExpressionError::Failed(fault)) => format!("{}; {}", fault.cause, fault.kind.hint()),
        other => panic!("{source} gives {other:?}"),
    }
}

#[test]
fn expressions_give_these_values() {
    let cases = [
        ("'nvidia.com/gpu' in requests", json!(true)),
        ("'amd.com/gpu' in limits", json!(false)),
        ("requests.cpu.isGreaterThan(quantity('1'))", json!(true)),
        ("requests.cpu > quantity('2')", json!(false)),
        ("requests.memory == quantity('1024Mi')", json!(true)),
        ("[limits.memory == 1073741824, 1073741824 == limits.memory]", json!([true, true])),
        (
            "[quantity('2') != 2, 3 != quantity('2'), requests.cpu == null]",
            json!([false, true, false]),
        ),
        (
            "[quantity('2') in [1, 2], requests.cpu in [1, 2], 'b' in ['a', 'b']]",
            json!([true, false, true]),
        ),
        (
            "[requests.cpu == 1.5, requests.cpu > 0.5, quantity('2') == 2u]",
            json!([true, true, true]),
        ),
        (
            "[2 < requests.cpu, 1.5 <= requests.cpu, size('ab') > requests.cpu, 1 >= 2, 'a' < 'b']",
            json!([false, true, true, false, true]),
        ),
        (
            "[requests.cpu in [1, 2].map(n, 1.5), 2 in ['2'].map(n, quantity(n)), workload.kind in limits]",
            json!([true, true, false]),
        ),
        ("[1 == 1.0, 'a' == 1, [1] != [1]]", json!([true, false, false])),
        (
            "['abc'.split('', 2), 'abc'.split(''), 'abc'.split('', 0)]",
            json!([["a", "bc"], ["a", "b", "c"], []]),
        ),
        ("requests.cpu.add(quantity('500m')).asInteger()", json!(2)),
        ("limits.memory.sub(quantity('512Mi'))", json!("512Mi")),
        ("quantity('-1').sign()", json!(-1)),
        ("[quantity('1Ki'), quantity('5' + 'm'), quantity('2')]", json!(["1Ki", "5m", "2"])),
        (
            "['app' in pod.metadata.labels, 'pod-template-hash' in pod.metadata.labels]",
            json!([true, false]),
        ),
        ("[isQuantity('1Gi'), isQuantity('1GB')]", json!([true, false])),
        ("requests[?'example.com/fpga'].orValue(quantity('0')).sign()", json!(0)),
        ("!pod.spec.?hostNetwork.orValue(false)", json!(true)),
        ("has(pod.spec.nodeSelector)", json!(false)),
        ("pod.spec.?nodeSelector.pool", json!(null)),
        ("pod.spec.?nodeSelector.pool.orValue('none')", json!("none")),
        ("[pod.spec.tolerations, pod.spec.volumes, pod.metadata.annotations]", json!([[], [], {}])),
        ("pod.metadata.labels", json!({"app": "web"})),
        ("pod.spec.containers.exists(c, c.image.startsWith('ghcr.io/'))", json!(true)),
        ("pod.spec.containers[0].image.split(':')[1]", json!("1")),
        ("pod.spec.containers.all(c, c.image.matches('^[a-z.]+/'))", json!(true)),
        ("workload.kind + '/' + workload.metadata.name", json!("Deployment/web")),
        ("lookups.pools.data[namespaceObject.metadata.labels.team]", json!("gpu")),
        ("lookups.pools.data[?'other'].orValue('general')", json!("general")),
        ("lookups.absent == null", json!(true)),
        ("lookups.absent.?data.pool.orValue('none')", json!("none")),
        ("lookups.pools.data.map(team, team).join(',')", json!("ci,db,ml,web")),
        ("{'b': 1, ?'c': optional.none(), 'a': 2.5}", json!({"a": 2.5, "b": 1})),
        ("['a'].map(pod, pod + 'b')", json!(["ab"])),
        ("pod.spec.containers.map(c, {'env': c.name}).exists(c, has(c.env))", json!(true)),
        ("pod.spec.containers.exists(c, [{'env': 1}].exists(c, has(c.env)))", json!(true)),
        ("pod.spec.containers.exists(c, has(dyn(c).newField))", json!(false)),
        (
            "pod.spec.filter(key, key == 'os') + pod.spec.containers[0].resources.limits.map(n, n)",
            json!(["memory", "nvidia.com/gpu"]),
        ),
        ("type(1) == int", json!(true)),
        ("false && 1 / 0 == 1", json!(false)),
        ("cel.bind(n, size(pod.spec.containers), cel.bind(pod, n + 1, [n, pod]))", json!([1, 2])),
        ("cel.bind(m, lookups.pools.data, ['ml', 'x'].map(k, k in m))", json!([true, false])),
        (
            "lookups.pools.data.transformList(k, v, k != 'ml', v)",
            json!(["spot", "disk", "general"]),
        ),
        ("pod.spec.containers.transformMapEntry(i, c, {c.name: i})", json!({"app": 0})),
        ("[[5]].all(i, v, cel.bind(v, v[0], v == 5) && v.all(i, i == 5))", json!(true)),
        ("requests.transformList(k, v, k == 'cpu', v).sum().add(1)", json!("2500m")),
        ("[quantity('100u'), quantity('1').sub(quantity('1n'))]", json!(["100u", "999999999n"])),
        ("0.1 + 0.2 == quantity('300m')", json!(true)),
        ("'%s of %s'.format([requests.cpu, duration('1m')])", json!("1500m of 60s")),
        ("[semver('v1.2', true), cidr('10.1.2.3/8').masked()]", json!(["1.2.0", "10.0.0.0/8"])),
        // A change of these would move workloads at an upgrade.
        ("['a', 'b', 'web'].map(name, bucket(name, 100))", json!([50, 46, 25])),
    ];
    for (source, value) in cases {
        assert_eq!(evaluate_with(source, CallBudget::Full), Ok(value), "{source}");
    }
}

#[test]
fn a_mistake_is_refused_with_its_position_and_the_near_match() {
    let cases: &[(&str, &[&str])] = &[
        ("pod.spec.volumes.exists(v, has(v.emptydir))", &["column 34", "volumes[*]", "`emptyDir`"]),
        ("pod.spec.volumes.exists(v, v.?emptyDir.?medium.hasValue())", &["name and type"]),
        ("pod.spec.containers.all(c, 'env' in c)", &["no field `env`", "name, image"]),
        ("pod.spec.containers[0].ports[0].port", &["containers[*].ports[*]"]),
        ("pod.spec.containers.filter(c, true).all(c, c.imag == '')", &["`image`"]),
        (
            "(pod.spec.?initContainers.orValue([]) + pod.spec.containers).map(c, c['resource'])",
            &["`resources`"],
        ),
        ("pod.spec.?affinity.optMap(a, a.nodeAfinity)", &["`nodeAffinity`"]),
        ("pod.spec.containers.image", &["it is a list"]),
        ("request.object.spec.hostNetwork", &["no variable `request`", "are in `pod`"]),
        ("pod.metadata.labels.cost-center", &["no variable `center`", "in brackets"]),
        ("big-pool", &["\"'big-pool'\""]),
        ("'é' == 'é' &&\u{a0}true", &["column 14", "U+00A0"]),
        ("true &&\nworkload.kind == ‘Job’", &["U+2018", "straight quotes"]),
        ("map.size", &["no variable `map`"]),
        ("requests.memory > quantity('1GB')", &["column 19", "`1GB` is not a quantity"]),
        (&format!("{}1{}", "(".repeat(100), ")".repeat(100)), &["more than 48 levels"]),
        ("true && reqests.cpu > 1", &["column 9", "no variable `reqests`", "`requests`"]),
        ("pod.spec.hostNetwrok", &["column 10", "no field `hostNetwrok`", "`hostNetwork`"]),
        ("pod.spec.env", &["no field `env` in pod.spec"]),
        ("lookups.pool.data", &["no entry `pool`", "`pools`"]),
        ("true &&\n 'a'.startWith('b')", &["line 2, column 6", "`startsWith`"]),
        ("quantiti('1')", &["no function `quantiti`", "`quantity`"]),
        ("[1].exist(x, x > 0)", &["`exists`"]),
        ("1 +", &["column 4", "ends too soon"]),
        ("workload.kind == 'Job' and true", &["&&"]),
        ("workload.kind = 'Job'", &["compares with =="]),
        ("size([1]", &["no partner"]),
        ("workload.kind == 'Job", &["not closed"]),
        ("has(pod.metadata.labels['a'])", &["'key' in map"]),
        ("[1].all(a, a, true)", &["different names", "map.all(key, value"]),
        ("pod.spec.containers.all(i, c, c.imag == '')", &["`image`"]),
        ("cel.bind(c, pod.spec.containers.first().value(), c.imag)", &["`image`"]),
        ("cel.bind(a, 1, a) + a", &["no variable `a`"]),
        ("cel.bind(a, 1)", &["cel.bind(name, value, result)"]),
        ("sets.contain([1], [1])", &["`sets.contains`"]),
        ("sum([1])", &["no function `sum`", "write list.sum()"]),
        ("[1].slice(1)", &["this many arguments", "list.slice(int, int)"]),
        ("math.greatest(1, 2)", &["[a, b].max()"]),
        ("now() > timestamp(0)", &["no clock"]),
        ("duration('1d')", &["`1d` is not a duration"]),
        ("semver('v1.34.3')", &["semver(text, true)"]),
        ("'a'.findAll('(', 1)", &["no regular expression"]),
        ("node.metadata.name", &["no variable `node`"]),
        ("'a'.matches('(')", &["no regular expression"]),
        (" ", &["empty"]),
        (&"1 + ".repeat(2000), &["longer than 4096 bytes"]),
    ];
    for (source, words) in cases {
        let error = compiled(source).unwrap_err();
        assert!(words.iter().all(|word| error.contains(word)), "{source}: {error}");
    }
    let nested = ["(", "[", "!", "-", "1+", "a?b:", "{1:", "size("];
    for opening in nested {
        let source = opening.repeat(4000 / opening.len()) + "x";
        assert!(compiled(&source).is_err(), "{opening}");
    }
}

#[test]
fn a_failure_names_what_was_missing() {
    let cases = [
        (
            "namespaceObject.metadata.labels.tier",
            "namespaceObject.metadata.labels has no key `tier`",
        ),
        ("limits['amd.com/gpu']", "limits has no key `amd.com/gpu`"),
        ("lookups.absent.data", "lookups.absent is null, since there is no such object"),
        ("lookups.pools.data[workload.kind]", "there is no key `Deployment`"),
        ("quantity('1' + 'GB')", "1GB"),
        ("requests.cpu * 2", "takes no quantity"),
        ("requests.cpu in '1,2'.split(',')", "such as quantity('2')"),
        ("'1' < requests.cpu", "such as quantity('2')"),
        ("'cpu' in requests && 'a' < 1", "`<` does not take (string, int)"),
        ("requests.memory == '1Gi'", "such as quantity('2')"),
        ("requests.cpu.asInteger()", "1500m is not a whole number"),
        ("b'bytes'", "which no setting can hold"),
        ("9223372036854775807 + 1", "verflow"),
        ("'é'.substring(5)", "substring"),
        ("workload.metadata.labels.team", "give it a default with `.?`"),
        ("lookups.absent.data", "`!= null`"),
        ("pod.spec.containers[3]", "no item at the int 3; test the list's size"),
        ("workload.kind + 1", "convert one of the values"),
        ("workload.kind.sum()", "`sum` does not take (string); write list.sum()"),
        ("pod.metadata.labels.?app.startsWith('w')", "`orValue`"),
        ("1 / size(pod.spec.volumes)", "division by zero; test the value"),
        ("pod.spec.volumes.max()", "the list is empty"),
        ("[1, 1].transformMapEntry(i, n, {'a': n})", "'a' as a key twice"),
        ("lists.range(1000000)", "cost limit of 250000 steps; read less"),
    ];
    for (source, words) in cases {
        assert!(failure(source).contains(words), "{source}: {}", failure(source));
    }
}

#[test]
fn work_past_the_cost_limit_is_cut_off() {
    let ten = "[0,1,2,3,4,5,6,7,8,9]";
    let loops = (0..12).fold("true".to_owned(), |body, _| format!("{ten}.all(i, {body})"));
    let doubled = |seed: &str, step: &str| {
        format!("[{seed}]{}.size()", format!(".map(x, {step})").repeat(40))
    };
    let replaced = format!("'aaaaaaaaaa'{}", ".replace('a', 'aaaaaaaaaaaaaaaaaaaa')".repeat(12));
    let absorbed = format!("{loops} || true");
    for source in [
        &loops,
        &absorbed,
        &replaced,
        &doubled("'ab'", "x + x"),
        &doubled("[1]", "x + x"),
        &doubled("1", "[x, x]"),
        &format!("cel.bind(x, 'ab', {}x{})", "cel.bind(x, x + x, ".repeat(30), ")".repeat(30)),
        &format!("{}'a'{}", "'%x'.format([".repeat(22), "])".repeat(22)),
        &format!("{}'\"'{}", "strings.quote(".repeat(30), ")".repeat(30)),
        &(0..12).fold("true".to_owned(), |body, _| format!("{ten}.all(i, v, {body})")),
        &"lists.range(9223372036854775807)".to_owned(),
        &"lists.range(2000).distinct()".to_owned(),
        &"sets.equivalent(lists.range(2000), lists.range(2000))".to_owned(),
        &"lists.range(5000).map(i, 'a').join().findAll('a*b|a')".to_owned(),
        &"cel.bind(u, url('/' + lists.range(9000).map(i, 'aaaaaaaa').join()), lists.range(99).map(i, u))".to_owned(),
        &"lists.range(999).map(i, timestamp(i).getHours('Europe/Berlin'))".to_owned(),
    ] {
        assert!(failure(source).contains("cost limit"), "{source}");
    }
    let middling = (0..4).fold("true".to_owned(), |body, _| format!("{ten}.all(i, {body})"));
    assert_eq!(evaluate_with(&middling, CallBudget::Brief), Err(ExpressionError::Interrupted));
    assert_eq!(evaluate_with(&middling, CallBudget::Full), Ok(json!(true)));
}

#[test]
fn a_counted_repetition_costs_what_it_repeats() {
    let image = format!("registry.example.com/team/app@sha256:{}", "0".repeat(64));
    let on_many =
        |pattern: &str| format!("[{}0].all(i, '{image}'.matches('{pattern}'))", "0,".repeat(40));
    assert_eq!(evaluate_with(&on_many("@sha256:[a-f0-9]{64}$"), CallBudget::Full), Ok(json!(true)));
    assert!(failure(&on_many("((a?){12}){12}")).contains("cost limit"));
}
