//! The cases of `tests/cases/forecasts`, whose README explains the format.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};
use testbed::{
    manifests::project_file,
    objects::yaml,
    snapshots::{Printed, documents},
};

use crate::snapshot_dir::SnapshotDir;

/// What it printed, in the shape of the case's `want`.
fn outcome(case: &Value) -> (Value, String) {
    let (want, dir) = (&case["want"], SnapshotDir::with(case["cluster"].as_array().unwrap()));
    let manifests = case["manifests"].as_array().map(|it| dir.write("pods.yaml", documents(it)));
    let files = manifests.map_or("", |()| "-f pods.yaml");
    let Printed { code, out, err } =
        dir.run(&format!("{} {files} --check -o json", case["command"].as_str().unwrap()));
    let result: Value = serde_json::from_str(&out).unwrap_or_default();
    let (pods, text) = (result["pods"].as_array().cloned().unwrap_or_default(), out + &err);
    let field =
        |pod: &Value, name: &str| pod["replacement"].get(name).unwrap_or(&pod[name]).clone();
    let fields = |(name, wanted): (&String, &Value)| {
        let pod = pods.iter().find(|it| it["name"] == *name);
        let keys = wanted.as_object().unwrap().keys();
        (
            name.clone(),
            json!(pod.map(|pod| keys.map(|it| (it.clone(), field(pod, it))).collect::<Value>())),
        )
    };
    let mut verdicts: BTreeMap<String, u32> = BTreeMap::new();
    for verdict in pods.iter().map(|it| field(it, "verdict")) {
        *verdicts.entry(verdict.as_str().unwrap_or("None").to_owned()).or_default() += 1;
    }
    let part = |(key, wanted): (&String, &Value)| {
        let found = match &**key {
            "exit" => json!(code),
            "pods" => wanted.as_object().unwrap().iter().map(fields).collect(),
            "verdicts" => json!(verdicts),
            "says" => json!(wanted.as_str().filter(|it| text.contains(it))),
            _ => Value::Null,
        };
        (key.clone(), found)
    };
    (want.as_object().unwrap().iter().map(part).collect(), text)
}

fn check(file: &str) {
    let read = |name: &str| {
        fs::read_to_string(project_file(&format!("tests/cases/forecasts/{name}.yaml"))).unwrap()
    };
    let cases = yaml(&(read("parts") + &read(file)));
    let wrong = cases.as_array().unwrap()[1..].iter().filter_map(|case| {
        let (found, text) = outcome(case);
        let text: Vec<_> = text.split_whitespace().collect();
        (found != case["want"]).then(|| format!("{}: {found}\n  {}", case["name"], text.join(" ")))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn volumes_decide_where_a_pod_can_go_and_whether_it_starts() {
    check("volumes");
}

#[test]
fn a_replacement_is_what_its_owner_would_make() {
    check("owners");
}

#[test]
fn the_node_controller_and_the_budgets_set_the_pace() {
    check("pace");
}

#[test]
fn admission_and_pending_pods_decide_what_room_there_is() {
    check("admission");
}

#[test]
fn manifests_make_the_pods_that_applying_them_would_and_the_rest_is_named() {
    check("manifests");
}
