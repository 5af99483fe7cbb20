//! `plan --sweep`, and the width of every table.

use serde_json::Value;
use testbed::{
    objects::budget,
    snapshots::{apart, cores, documents, node, running, with, workload},
};

use crate::snapshot_dir::SnapshotDir;

const PLANNED: &str = "--taint k:NoExecute,k:NoSchedule";

/// The nodes `a` and `b` are in the zone `one`, and `c` in `two`.
fn dir(objects: &[Value]) -> SnapshotDir {
    let nodes = [("a", "one"), ("b", "one"), ("c", "two")];
    let nodes =
        nodes.map(|(name, zone)| node(name, &format!("metadata: {{labels: {{zone: {zone}}}}}")));
    SnapshotDir::with(&[&nodes, objects].concat())
}

fn replica(name: &str, node: &str, spec: &str) -> Value {
    running(name, node, "ReplicaSet", spec)
}

fn domains(dir: &SnapshotDir, flags: &str) -> Vec<Value> {
    let printed = dir.run(&format!("plan -o json --sweep {flags}"));
    serde_json::from_value(
        serde_json::from_str::<Value>(&printed.out).expect(&printed.err)["domains"].take(),
    )
    .unwrap()
}

fn rows(dir: &SnapshotDir, flags: &str, fields: &[&str]) -> Vec<String> {
    let row = |domain: &Value, it: &Value| {
        let cells = [&domain["name"]].into_iter().chain(fields.iter().map(|&field| &it[field]));
        cells.map(|it| it.to_string().replace('"', "")).collect::<Vec<_>>().join(" ")
    };
    domains(dir, flags)
        .iter()
        .flat_map(|domain| domain["workloads"].as_array().unwrap().iter().map(|it| row(domain, it)))
        .collect()
}

#[test]
fn each_node_or_zone_is_lost_in_turn_and_the_worst_workload_comes_first() {
    let of_deployment = "metadata: {labels: {pod-template-hash: x}, ownerReferences: [{kind: ReplicaSet, name: solo-x}]}";
    let dir = dir(&[
        replica("api-1", "a", ""),
        replica("api-2", "b", ""),
        with(replica("solo-1", "a", ""), of_deployment),
        running("db-0", "c", "StatefulSet", ""),
        with(
            workload("StatefulSet", "db", ""),
            "metadata: {ownerReferences: [{apiVersion: x.io/v1, kind: Database, name: all}]}",
        ),
        running("logs-a", "a", "DaemonSet", ""),
        running("static", "b", "Node", ""),
    ]);
    let fields = ["kind", "name", "impact", "recoversAfterSeconds"];
    assert_eq!(
        rows(&dir, "node", &fields),
        [
            "a Deployment solo Down 300",
            "a ReplicaSet api Degraded 300",
            "b ReplicaSet api Degraded 300",
            "c StatefulSet db Down null"
        ]
    );
    assert_eq!(domains(&dir, "zone")[0]["nodes"], serde_json::json!(["a", "b"]));
    assert_eq!(
        rows(&dir, &format!("zone {PLANNED}"), &fields[1..]),
        ["one api Down 0", "one solo Down 0", "two db Down 0"]
    );
    assert_eq!(rows(&dir, "node --node b", &["name"]), ["b api"]);
    let checked = ["node", "node -l zone=one", &format!("node {PLANNED}")];
    assert_eq!(checked.map(|it| dir.run(&format!("plan --check --sweep {it}")).code), [3, 0, 0]);
    assert!(
        dir.run("plan --sweep node --taint k:NoSchedule").err.contains("no workload loses a pod")
    );
    dir.refuses("plan --sweep rack", 1, &["no node has the label \"rack\""]);
    dir.refuses("plan --sweep =", 2, &["is not a key"]);
}

#[test]
fn each_trouble_has_its_cure() {
    let full = ["b", "c"].map(|it| running(it, it, "DaemonSet", &cores("4")));
    let table = [
        (vec![replica("web-1", "a", "")], "Down Give it a second replica."),
        (
            vec![replica("web-1", "a", ""), replica("web-2", "a", "")],
            "Down Give it a spread constraint on kubernetes.io/hostname.",
        ),
        (
            [&full[..], &[replica("web-1", "a", &cores("1")), replica("web-2", "b", "")]].concat(),
            "Degraded Make more room on the other nodes.",
        ),
        (
            vec![replica("web-1", "a", ""), replica("web-2", "b", ""), budget("web", "web")],
            "Degraded Give it a PDB that can be met.",
        ),
        (vec![replica("web-1", "a", ""), replica("web-2", "b", "")], "Degraded null"),
    ];
    for (objects, want) in table {
        assert_eq!(
            rows(&dir(&objects), &format!("node {PLANNED}"), &["impact", "cure"])[0],
            format!("a {want}")
        );
    }
}

#[test]
fn only_its_own_replacement_keeps_a_workload_up_and_a_surplus_pod_needs_none() {
    let shared = with(
        budget("all", ""),
        "spec: {selector: {matchLabels: null}}, status: {disruptionsAllowed: 1}",
    );
    let impacts = |objects: &[Value]| {
        rows(
            &dir(objects),
            &format!("node --node a {PLANNED}"),
            &["impact", "recoversAfterSeconds"],
        )
    };
    assert_eq!(
        impacts(&[replica("api", "a", ""), replica("web", "a", ""), shared.clone()]),
        ["a Down 0"; 2]
    );
    let pair = [replica("web-1", "a", ""), replica("web-2", "a", ""), shared];
    assert_eq!(impacts(&pair), ["a Degraded 0"]);
    let one = with(workload("ReplicaSet", "web", ""), "spec: {replicas: 1}");
    assert_eq!(
        impacts(&[replica("web-1", "a", ""), replica("web-2", "b", ""), one]),
        ["a Degraded 0"]
    );
}

#[test]
fn a_job_that_fails_is_down_and_one_that_goes_on_waits_out_its_back_off() {
    let table = [
        ("spec: {backoffLimit: 0}", "a Down null"),
        ("spec: {backoffLimit: 6}", "a Degraded 10"),
        ("spec: {backoffLimit: 6}, status: {failed: 2}", "a Degraded 40"),
        ("spec: {backoffLimitPerIndex: 1}, status: {failed: 2}", "a Degraded 10"),
    ];
    for (fields, want) in table {
        let job = with(with(workload("Job", "run", ""), "spec: {parallelism: 2}"), fields);
        let dir = dir(&[running("run-1", "a", "Job", ""), running("run-2", "b", "Job", ""), job]);
        let flags = format!("node --node a {PLANNED}");
        assert_eq!(rows(&dir, &flags, &["impact", "recoversAfterSeconds"]), [want], "{fields}");
    }
}

#[test]
fn a_cron_job_is_up_while_one_of_its_jobs_is() {
    let fields =
        "metadata: {ownerReferences: [{kind: CronJob, name: nightly}]}, spec: {backoffLimit: 0}";
    let objects = [("one", "a"), ("two", "b")].map(|(name, node)| {
        [with(workload("Job", name, ""), fields), running(name, node, "Job", "")]
    });
    assert_eq!(
        rows(&dir(&objects.concat()), &format!("node {PLANNED}"), &["name", "impact"]),
        ["a nightly Degraded", "b nightly Degraded"]
    );
}

#[test]
fn the_loss_of_one_domain_leaves_no_trace_on_the_next() {
    let one_each = format!("{}, {}", cores("2"), apart("web", "kubernetes.io/hostname"));
    let allowing = with(budget("web", "web"), "status: {disruptionsAllowed: 1}");
    let dir = dir(&[
        replica("web-1", "a", &one_each),
        replica("web-2", "b", &one_each),
        replica("big", "c", &cores("2")),
        allowing,
    ]);
    let alone = ["a", "b", "c"].map(|it| domains(&dir, &format!("node --node {it} {PLANNED}")));
    assert_eq!(domains(&dir, &format!("node {PLANNED}")), alone.concat());
    assert_eq!(
        rows(&dir, &format!("node {PLANNED}"), &["recoversAfterSeconds"]),
        ["a 0", "b 0", "c 0"]
    );
}

#[test]
fn every_table_fits_120_columns_with_trouble_first_and_each_cause_once() {
    let [near, far, long] = ["n", "f", "w"].map(|it| it.repeat(200));
    let pods = ["fine", "large", "wide"].map(|it| {
        running(
            &format!("{it}{long}"),
            &near,
            "ReplicaSet",
            &cores(if it == "fine" { "0" } else { "9" }),
        )
    });
    let dir = SnapshotDir::with(&[&[node(&near, ""), node(&far, "")], &pods[..]].concat());
    dir.write(
        "pods.yaml",
        documents(&pods.map(|it| {
            workload(
                "Pod",
                it["metadata"]["name"].as_str().unwrap(),
                &format!("containers: {}", it["spec"]["containers"]),
            )
        })),
    );
    for args in [
        &format!("plan --node {near} --condition Ready=Unknown"),
        "plan --sweep node",
        "fit -f pods.yaml",
    ] {
        let table = dir.run(args).out;
        assert!(table.lines().all(|it| it.chars().count() <= 120), "{table}");
        let order: Vec<_> =
            table.lines().filter_map(|it| it.strip_prefix("default/")?.get(..4)).collect();
        assert_eq!(
            (order, table.matches("Insufficient cpu").count()),
            (vec!["larg", "wide", "fine"], 1),
            "{table}"
        );
        let wide = dir.run(&format!("{args} -o wide")).out;
        assert!(wide.contains(&format!("default/large{long}")) && !wide.contains("[1]"), "{wide}");
    }
}

#[test]
fn a_node_keeps_the_part_of_its_name_that_tells_it_from_the_others() {
    let [from, to] = [1, 2].map(|it| format!("ip-10-0-102-{it}.eu-central-1.compute.internal"));
    let dir = SnapshotDir::with(&[node(&from, ""), node(&to, ""), replica("web", &from, "")]);
    let table = dir.run(&format!("plan --node {from} {PLANNED}")).out;
    assert!(
        table.contains("  ip-10-0-102-1…  ") && table.contains("Fits: ip-10-0-102-2…"),
        "{table}"
    );
}
