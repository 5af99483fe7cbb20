//! `plan` and `policy check` with a policy that has `drain`.

use serde_json::Value;
use testbed::{
    manifests::project_file,
    objects::{budget, yaml},
    snapshots::{running, with},
};

use crate::{replacing::objects, snapshot_dir::SnapshotDir};

const PLAN: &str = "plan --node=n --taint=patching:NoSchedule --policy=policy.yaml";
const RULE: &str = "{name: r, match: {taints: [patching]}, drain: true, replaceFirst: true}";

fn dir(objects: &[Value], rules: &str) -> SnapshotDir {
    SnapshotDir::with(objects).with_rules(rules)
}

#[test]
fn a_plan_says_who_moves_who_is_held_who_is_blocked_and_who_stays() {
    let others = [
        running("agent-0", "n", "DaemonSet", ""),
        running("bare", "n", "", ""),
        running("db-0", "n", "StatefulSet", ""),
        budget("db", "db"),
        running(
            "tolerant-0",
            "n",
            "StatefulSet",
            "tolerations: [{key: patching, operator: Exists}]",
        ),
    ];
    let dir = dir(&[&objects(1, "")[..], &others].concat(), RULE);
    let columns = [
        "/name",
        "/afterSeconds",
        "/blocked",
        "/heldBy",
        "/heldUntilSeconds",
        "/replaceFirst/outcome",
    ];
    let mut rows = dir.rows(PLAN, &columns);
    rows.sort();
    assert_eq!(
        rows,
        [
            "agent-0 - - - - -",
            "bare 0 true - - -",
            "db-0 0 - db - Skipped",
            "tolerant-0 - - - - -",
            "web-0 0 - - - Replaced"
        ]
    );
    let table = dir.run(PLAN).out;
    for words in
        ["no controller", "stays through a drain", "a reboot will interrupt it", "1 blocked."]
    {
        assert!(table.contains(words), "{words}: {table}");
    }
}

#[test]
fn the_check_fails_on_a_pod_that_a_drain_would_block() {
    let mut full = objects(1, "");
    full[1] = with(full[1].clone(), "spec: {unschedulable: true}");
    for (objects, blocked, code) in [(objects(1, ""), "-", 0), (full, "true", 3)] {
        let dir = dir(&objects, RULE);
        assert_eq!(dir.rows(PLAN, &["/blocked"]), [blocked]);
        assert_eq!(dir.run(&format!("{PLAN} --check")).code, code);
    }
}

#[test]
fn a_plan_with_no_node_chosen_is_about_the_nodes_that_are_drained() {
    let mut objects = objects(1, "");
    objects[0] = with(objects[0].clone(), "spec: {taints: [{key: patching, effect: NoSchedule}]}");
    assert_eq!(dir(&objects, RULE).rows("plan --policy=policy.yaml", &["/name"]), ["web-0"]);
    assert!(dir(&objects, "").pods("plan --policy=policy.yaml").is_empty());
}

#[test]
fn the_example_policy_acts_on_the_spot_taints_as_the_clouds_set_them() {
    let namespace = yaml("{apiVersion: v1, kind: Namespace, metadata: {name: default}}");
    let dir = dir(&[&objects(1, "")[..], &[namespace]].concat(), "");
    dir.write("policy.yaml", std::fs::read(project_file("manifests/policy/example.yaml")).unwrap());
    for (key, left) in [
        ("aws-node-termination-handler/spot-itn", "0 80"),
        ("cloud.google.com/impending-node-termination", "0 -"),
    ] {
        let plan = format!("plan --node=n --taint={key}:NoSchedule --policy=policy.yaml");
        assert_eq!(dir.rows(&plan, &["/afterSeconds", "/heldUntilSeconds"]), [left]);
    }
}

#[test]
fn a_drain_rule_must_name_its_taints_in_full() {
    for matching in
        ["", "match: {namespaces: [a]},", "match: {taints: [a, 'b*']},", "match: {taints: ['*']},"]
    {
        let dir = dir(&[], &format!("{{name: r, {matching} drain: true}}"));
        dir.refuses("policy check policy.yaml", 1, &["drain needs match.taints, each in full"]);
    }
    let cordon = "{name: r, match: {taints: [node.kubernetes.io/unschedulable]}, drain: true, replaceFirst: true}";
    let checked =
        dir(&[], &format!("{{name: off, match: {{namespaces: [a]}}, drain: false}}, {cordon}"))
            .run("policy check policy.yaml");
    assert_eq!((checked.code, &*checked.err), (0, ""));
}
