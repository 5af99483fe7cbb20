//! `policy explain`, and that the engine does what it says.

use std::collections::HashMap;

use serde_json::{Value, json};
use testbed::{
    objects::{budget, yaml},
    snapshots::{documents, node, running, with},
};

use crate::snapshot_dir::{SnapshotDir, complaints};

const EXPLAIN: &str = "policy explain --policy=policy.yaml";
const RULES: &str = "{name: team, match: {namespaces: [default]}, pdbTimeout: 90m}, \
                     {name: other, match: {ownerKinds: [Job]}, pdbTimeout: 1s}, \
                     {name: databases, match: {ownerKinds: [StatefulSet]}, pdbTimeout: never, honorOptOuts: true}, \
                     {name: patching, match: {taints: [patching]}, drain: true}";

fn settings(dir: &SnapshotDir, args: &str) -> HashMap<String, Value> {
    let printed = dir.run(&format!("{EXPLAIN} {args} -o=json"));
    let explained: Value = serde_json::from_str(&printed.out).expect(&printed.err);
    let by_name = |it: &Value| (it["name"].as_str().unwrap().to_owned(), it.clone());
    explained["settings"].as_array().unwrap().iter().map(by_name).collect()
}

fn database() -> SnapshotDir {
    SnapshotDir::with(&[node("n", ""), running("db-0", "n", "StatefulSet", "")]).with_rules(RULES)
}

#[test]
fn each_setting_has_its_value_its_rule_and_the_rules_that_lost() {
    let dir = database();
    let table = [
        ("k:NoExecute", "{name: pdbTimeout, value: 1h30m, rule: team, overridden: [databases]}"),
        ("k:NoExecute", "{name: honorOptOuts, value: true, rule: databases, overridden: []}"),
        (
            "k:NoExecute --taint-settle=1500ms",
            "{name: settle, value: 1s500ms, rule: null, overridden: []}",
        ),
        ("k=v:NoExecute", "{name: deadline, value: never, rule: null, overridden: []}"),
        (
            "aws-node-termination-handler/spot-itn:NoExecute",
            "{name: deadline, value: 2m, rule: built-in/aws-spot, overridden: []}",
        ),
        (
            "node.kubernetes.io/not-ready:NoExecute --default-not-ready-toleration-seconds=30",
            "{name: defaultToleration, value: 30s, rule: null, overridden: []}",
        ),
        (
            "patching:NoSchedule",
            "{name: pdbTimeout, value: never, rule: patching, overridden: [team, databases]}",
        ),
    ];
    for (taint, want) in table {
        let (got, want) = (settings(&dir, &format!("db-0 --taint={taint}")), yaml(want));
        assert_eq!((got.len(), &got[want["name"].as_str().unwrap()]), (11, &want));
    }
}

#[test]
fn the_table_names_the_flag_and_says_when_the_settings_have_no_say() {
    let dir = database();
    let words = |args: &str| {
        dir.run(&format!("{EXPLAIN} {args}")).out.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    for (args, want) in [
        ("db-0 --taint=k:NoExecute", "pdbTimeout 1h30m rule team databases -"),
        ("pod/db-0 --taint=k:NoExecute", "settle 0s --taint-settle"),
        ("default/db-0 -n other --taint=k:NoExecute", "owner kind is StatefulSet"),
        ("db-0 --taint=k:NoSchedule", "so it removes nothing"),
        (
            "db-0 --taint=node.kubernetes.io/unreachable:NoExecute",
            "nothing holds a pod on a dead node",
        ),
    ] {
        assert!(words(args).contains(want), "{}", words(args));
    }
    let spot = "db-0 -o=wide --taint=aws-node-termination-handler/spot-itn";
    assert!(words(&format!("{spot}:NoSchedule")).contains("no rule drains the pod"));
    assert!(!words(&format!("{spot}:NoExecute")).contains("no rule drains the pod"));
    let (key, effect) = (UNREACHABLE, "NoExecute");
    let stock = format!(
        "tolerations: [{{key: {key}, operator: Exists, effect: {effect}, tolerationSeconds: 300}}]"
    );
    dir.write(
        "cluster.yaml",
        documents(&[node("n", ""), running("db-0", "n", "StatefulSet", &stock)]),
    );
    let sooner =
        format!("db-0 --taint={key}:{effect} --default-unreachable-toleration-seconds=30 -o=wide");
    assert!(words(&sooner).contains("the pod has a toleration of its own"));
    assert!(!words(&format!("{sooner} --override-stock-defaults")).contains("of its own"));
}

#[test]
fn a_pod_is_not_said_to_be_drained_or_replaced_first_where_it_is_not() {
    let dir = database().with_rules(
        "{name: kept, match: {namespaces: [default]}, ignore: true}, \
         {name: patching, match: {taints: [patching]}, drain: true, replaceFirst: true}",
    );
    let args = "db-0 --taint=patching:NoSchedule";
    assert_eq!(settings(&dir, args)["pdbTimeout"]["rule"], Value::Null);
    let table = dir.run(&format!("{EXPLAIN} {args} -o=wide")).out;
    assert!(table.contains("only for the pods of Deployments"), "{table}");
}

#[test]
fn helm_values_are_explained_as_the_chart_would_run_them() {
    let dir = database();
    let values = |enabled: bool, timeout: &str| {
        let flags = format!(
            "{{pdb-timeout: {timeout}, log-level: debug, allow-holds: true, taint-settle: null}}"
        );
        let stand_down = format!("{{enabled: {enabled}, exceptNamespaces: [default]}}");
        dir.write("policy.yaml", format!("flags: {flags}\nstandDown: {stand_down}\n"));
    };
    let args = "db-0 --taint=k:NoExecute";
    values(true, "1h");
    let explained = settings(&dir, args);
    assert_eq!(explained["pdbTimeout"]["value"], "1h");
    assert_eq!(explained["ignore"]["rule"], "standDown.exceptNamespaces");
    assert_eq!(settings(&dir, &format!("{args} --pdb-timeout=2h"))["pdbTimeout"]["value"], "2h");
    values(false, "1h");
    assert_eq!(settings(&dir, args)["ignore"]["value"], false);
    values(false, "soon");
    dir.refuses(&format!("{EXPLAIN} {args}"), 1, &["policy.yaml: flags: ", "pdb-timeout"]);
}

#[test]
fn what_cannot_be_explained_is_an_error_that_names_the_cause() {
    let dir = database();
    dir.refuses(
        &format!("{EXPLAIN} db-0 -n shop --taint=k:NoExecute"),
        1,
        &["no pod db-0 in the namespace shop"],
    );
    for taint in ["k", "k-", "k:NoExecute-"] {
        dir.refuses(&format!("{EXPLAIN} db-0 --taint={taint}"), 2, &["KEY:EFFECT"]);
    }
    let dir = dir.with_rules(
        "{name: pilot, match: {namespaceSelector: {matchLabels: {a: b}}}, ignore: true}",
    );
    dir.refuses(
        &format!("{EXPLAIN} db-0 --taint=k:NoExecute"),
        1,
        &["rule \"pilot\" reads the labels"],
    );
}

#[test]
fn owner_kinds_are_those_of_the_workloads() {
    let owned = |name, owners: &str, hash: &str| {
        let fields = format!(
            "metadata: {{labels: {{pod-template-hash: {hash}}}, ownerReferences: [{owners}]}}"
        );
        with(running(name, "n", "", ""), &fields)
    };
    let detached = "{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}, {kind: ReplicaSet, name: web-h}";
    let table = [
        (owned("web", "{kind: ReplicaSet, name: web-h, controller: true}", "h"), "Deployment"),
        (owned("detached", detached, "taint-evictor-detached"), "Deployment"),
        (running("plain", "n", "ReplicaSet", ""), "ReplicaSet"),
        (running("run", "n", "Job", ""), "Job"),
        (running("pg", "n", "Cluster", ""), "Cluster"),
        (running("bare", "n", "", ""), "None"),
    ];
    let rules = ["Deployment", "ReplicaSet", "Job", "Cluster", "None"]
        .map(|it| format!("{{name: {it}, match: {{ownerKinds: [Other, {it}]}}, ignore: true}}"));
    for (pod, kind) in table {
        let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
        let dir = SnapshotDir::with(&[node("n", ""), pod]).with_rules(&rules.join(", "));
        assert_eq!(settings(&dir, &format!("{name} --taint=k:NoExecute"))["ignore"]["rule"], kind);
        assert_eq!(
            dir.rows("plan --node=n --taint=k:NoExecute --policy=policy.yaml", &["/rule"]),
            [kind]
        );
    }
}

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
const TAINTS: [&str; 3] =
    ["k:NoExecute", "k:NoSchedule", "node.kubernetes.io/unreachable:NoExecute"];

fn pick<T: Clone>(rng: &mut fastrand::Rng, among: &[T]) -> T {
    among[rng.usize(..among.len())].clone()
}

fn random_rule(rng: &mut fastrand::Rng, number: usize) -> Value {
    let label = json!({"matchLabels": {"on": pick(rng, &["a", "b"])}});
    let matches = [
        ("taints", json!([pick(rng, &["k", "k", UNREACHABLE])])),
        ("namespaces", json!([pick(rng, &["a", "b", "a*"])])),
        ("ownerKinds", json!([pick(rng, &["StatefulSet", "Job", "None"]), "ReplicaSet"])),
        ("volumeClaims", json!(rng.bool())),
        (pick(rng, &["podSelector", "nodeSelector", "namespaceSelector"]), label),
    ];
    let matching: Value = matches.into_iter().filter(|_| rng.u8(0..3) == 0).collect();
    let seconds = |rng: &mut fastrand::Rng, most: u32| json!(format!("{}s", rng.u32(1..most)));
    let values = [
        ("ignore", json!(rng.u8(0..3) == 0)),
        ("honorOptOuts", json!(rng.bool())),
        ("drain", json!(matching["taints"] == json!(["k"]))),
        ("settle", seconds(rng, 500)),
        ("defaultToleration", seconds(rng, 500)),
        ("pdbTimeout", if rng.u8(0..4) == 0 { json!("never") } else { seconds(rng, 2000) }),
        ("deadline", if rng.bool() { json!("never") } else { seconds(rng, 3000) }),
    ];
    let values =
        values.into_iter().filter(|it| it.0 == "drain" && it.1 == true || rng.u8(0..3) == 0);
    values.chain([("name", json!(format!("r{number}"))), ("match", matching)]).collect()
}

/// Either a closed budget or an opt-out would hold it.
fn random_pod(rng: &mut fastrand::Rng, name: &str) -> Vec<Value> {
    let claim = pick(rng, &["", "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]"]);
    let pod = running(name, "n", pick(rng, &["StatefulSet", "Job", "ReplicaSet", ""]), claim);
    let place = format!("metadata: {{namespace: {}}}", pick(rng, &["a", "b"]));
    let pod = with(
        with(pod, &place),
        &format!("metadata: {{labels: {{'on': {}}}}}", pick(rng, &["a", "b"])),
    );
    if rng.bool() {
        vec![pod, with(budget(name, name), &place)]
    } else {
        vec![with(pod, "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}")]
    }
}

/// When the pod is first asked to leave and when it does, by the manual and these settings alone.
fn expected(settings: &HashMap<String, Value>, objects: &[Value], taint: &str) -> [Option<u64>; 2] {
    let is_on = |name: &str| settings[name]["value"] == true;
    let seconds = |name: &str| {
        humantime::parse_duration(settings[name]["value"].as_str().unwrap())
            .ok()
            .map(|it| it.as_secs())
    };
    let (is_drain, is_dead) = (taint.ends_with("NoSchedule"), taint.starts_with(UNREACHABLE));
    if is_on("ignore") || is_drain && !is_on("drain") {
        return [None, None];
    }
    let due = if is_dead { seconds("defaultToleration").unwrap() } else { 0 };
    let last = seconds("deadline").map(|it| it.saturating_sub(30).max(due));
    let sooner = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).min();
    let asked = sooner(seconds("settle").map(|it| it.max(due)), last);
    let is_held = !is_dead && (objects.len() > 1 || is_on("honorOptOuts"));
    let end = if is_held { seconds("pdbTimeout").zip(asked).map(|it| it.0 + it.1) } else { asked };
    [asked, sooner(end, last)]
}

#[test]
fn for_random_policies_and_pods_the_engine_does_what_explain_says() {
    let mut fates = HashMap::<_, u32>::new();
    for seed in 0..90 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let rules: Vec<_> =
            (0..rng.usize(1..8)).map(|it| random_rule(rng, it).to_string()).collect();
        let (taint, mut pods) =
            (pick(rng, &TAINTS), ["p", "q", "r"].map(|it| random_pod(rng, it)).to_vec());
        // A drain blocks such a pod, whatever its settings.
        pods.retain(|it| {
            !taint.ends_with("NoSchedule") || it[0]["metadata"].get("ownerReferences").is_some()
        });
        let namespace =
            |it| json!({"kind": "Namespace", "metadata": {"name": it, "labels": {"on": it}}});
        let own = node("n", &format!("metadata: {{labels: {{'on': {}}}}}", pick(rng, &["a", "b"])));
        let objects = [vec![own, namespace("a"), namespace("b")], pods.concat()].concat();
        let dir = SnapshotDir::with(&objects).with_rules(&rules.join(", "));
        let printed =
            dir.run(&format!("plan --node=n --taint={taint} --policy=policy.yaml -o=json"));
        let warnings = dir.run("policy check policy.yaml").err;
        assert_eq!((printed.code, complaints(&printed.err)), (0, complaints(&warnings)));
        let plan: Value = serde_json::from_str(&printed.out).unwrap();
        let plan = plan["pods"].as_array().unwrap();
        for objects in pods {
            let [namespace, name] =
                ["namespace", "name"].map(|it| objects[0]["metadata"][it].as_str().unwrap());
            let settings = settings(&dir, &format!("{name} -n {namespace} --taint={taint}"));
            let planned = plan.iter().find(|it| it["name"] == name).unwrap();
            let left =
                if planned["heldBy"].is_null() { "afterSeconds" } else { "heldUntilSeconds" };
            let got = [planned["afterSeconds"].as_u64(), planned[left].as_u64()];
            assert_eq!(
                got,
                expected(&settings, &objects, taint),
                "seed {seed}: {planned} {rules:?}"
            );
            for rule in planned["rule"].as_str().into_iter().flat_map(|it| it.split(", ")) {
                assert!(settings.values().any(|it| it["rule"] == rule), "seed {seed}: {rule}");
            }
            *fates.entry((got[0].is_some(), got[1].is_some(), got[0] == got[1])).or_default() += 1;
        }
    }
    // Some stay, some leave at once, some at a time-out, and some are held for ever.
    assert!(fates.len() == 4 && fates.values().all(|&it| it >= 5), "{fates:?}");
}
