//! `plan`, on snapshots.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};
use testbed::{
    objects::{budget, tolerating, yaml},
    snapshots::{apart, cores, node, printed, running, with, workload},
};

use crate::snapshot_dir::SnapshotDir;

const TAINT: &str = "plan --node a --taint k=v:NoExecute";
const DEATH: &str = "plan --node a --condition Ready=Unknown";
const WHEN: [&str; 3] = ["/name", "/afterSeconds", "/taint"];
const HELD: [&str; 4] = ["/name", "/afterSeconds", "/heldBy", "/heldUntilSeconds"];
const WHERE: [&str; 3] = ["/name", "/replacement/verdict", "/replacement/node"];

/// With the nodes `a` and `b`.
fn dir(objects: &[Value]) -> SnapshotDir {
    SnapshotDir::with(&[&[node("a", ""), node("b", "")], objects].concat())
}

fn replica(name: &str, spec: &str) -> Value {
    running(name, "a", "ReplicaSet", spec)
}

fn staying(key: &str, seconds: Option<i64>) -> String {
    format!("tolerations: {}", tolerating(key, seconds))
}

fn allowing(name: &str, app: &str, allowed: u32) -> Value {
    with(budget(name, app), &format!("status: {{disruptionsAllowed: {allowed}}}"))
}

#[test]
fn each_pod_leaves_when_its_toleration_ends() {
    let dir = dir(&[
        replica("timed", &staying("k", Some(30))),
        replica("plain", ""),
        replica("unlimited", &staying("k", None)),
        with(replica("going", ""), "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}"),
        with(
            running("static", "a", "Node", ""),
            "metadata: {annotations: {kubernetes.io/config.mirror: x}}",
        ),
        running("elsewhere", "b", "ReplicaSet", ""),
    ]);
    let pods = dir.pods(TAINT);
    assert_eq!(
        dir.rows(TAINT, &["/name", "/afterSeconds", "/taint", "/toleration"]),
        [
            "plain 0 k=v:NoExecute -",
            "timed 30 k=v:NoExecute k for 30s",
            "going - - -",
            "static - - -",
            "unlimited - - k"
        ]
    );
    assert_eq!(pods[0]["replacement"], json!({"verdict": "Fits", "node": "b", "message": ""}));
    assert!(pods.iter().all(|it| it["replacement"].is_null() == it["afterSeconds"].is_null()));
    let table = dir.run(&format!("{TAINT} --check"));
    let summary = "5 pods on 1 node: 2 to leave (0 held), 3 to stay. Replacements: 2 Fits.";
    assert_eq!((table.code, table.out.lines().last()), (0, Some(summary)));
}

#[test]
fn a_condition_gives_the_node_controllers_taints() {
    let dir = dir(&[
        replica("p", ""),
        running("q", "b", "ReplicaSet", ""),
        node("c", "spec: {unschedulable: true}"),
    ]);
    let table = [
        ("Ready=Unknown", "p 300 node.kubernetes.io/unreachable:NoExecute"),
        (
            "ready=false --default-not-ready-toleration-seconds 7",
            "p 7 node.kubernetes.io/not-ready:NoExecute",
        ),
        ("Ready=False --condition Ready=True", "p - -"),
        ("MemoryPressure=True", "p - -"),
    ];
    for (condition, want) in table {
        assert_eq!(dir.rows(&format!("plan --node a --condition {condition}"), &WHEN), [want]);
    }
    // The replacement tolerates the NoExecute taint for a time. The NoSchedule one keeps it off.
    let both = "plan --node a,b --condition Ready=Unknown";
    assert_eq!(dir.rows(both, &WHERE), ["p Unschedulable -", "q Unschedulable -"]);
}

#[test]
fn with_no_change_it_shows_the_countdowns_that_are_running() {
    let added = (Utc::now() - TimeDelta::seconds(1000)).to_rfc3339();
    let taints = format!(
        "spec: {{taints: [{{key: node.kubernetes.io/not-ready, effect: NoExecute, timeAdded: '{added}'}}]}}"
    );
    let pod = |name, seconds| {
        with(
            replica(name, &staying("", Some(seconds))),
            "metadata: {creationTimestamp: '2020-01-01T00:00:00Z'}",
        )
    };
    let dir = SnapshotDir::with(&[
        node("a", &taints),
        node("b", ""),
        pod("late", 5),
        pod("p", 3000),
        running("q", "b", "", ""),
    ]);
    let after = |args: &str| {
        dir.pods(args).iter().map(|it| it["afterSeconds"].as_u64()).collect::<Vec<_>>()
    };
    // A swap of the two outage taints keeps the clock.
    for args in ["plan", DEATH] {
        assert!(matches!(after(args)[..], [Some(0), Some(1900..=2001)]), "{:?}", after(args));
    }
    assert_eq!(after("plan --on-restart reset"), [Some(5), Some(3000)]);
    for removal in ["-", ":NoExecute-"] {
        assert_eq!(
            after(&format!("plan --node a --taint node.kubernetes.io/not-ready{removal}")),
            [None; 2]
        );
    }
    assert!(self::dir(&[]).run("plan").out.starts_with("No node has a NoExecute taint"));
}

#[test]
fn a_budget_is_counted_down_pod_by_pod_and_holds_none_on_a_dead_node() {
    let dir = dir(&[
        allowing("guard", "web", 1),
        replica("web-1", &staying("k", Some(9))),
        // Nothing replaces it, so the budget is not won back.
        running("web-2", "a", "", ""),
        replica("web-3", ""),
        with(replica("web-4", ""), "status: {phase: Pending}"),
    ]);
    assert_eq!(
        dir.rows(TAINT, &HELD),
        ["web-2 0 - -", "web-4 0 - -", "web-3 0 guard 600", "web-1 9 guard 609"]
    );
    assert_eq!(dir.rows(&format!("{TAINT} --pdb-timeout never"), &HELD)[2], "web-3 0 guard -");
    assert_eq!(
        dir.rows(&format!("{TAINT} --condition Ready=False"), &HELD)[3],
        "web-1 9 guard 300"
    );
    for args in [DEATH, &*format!("{TAINT} --pdb-timeout 0")] {
        assert_eq!(dir.rows(args, &["/heldBy"]), ["-"; 4]);
    }
    assert_eq!([TAINT, DEATH].map(|it| dir.run(&format!("{it} --check")).code), [3, 0]);
}

#[test]
fn two_budgets_hold_a_pod_whatever_they_allow() {
    let dir = dir(&[allowing("one", "web", 5), allowing("two", "web", 5), replica("web", "")]);
    assert_eq!(
        dir.rows(TAINT, &["/heldBy", "/hint"]),
        ["one The PDB two selects it too, so every eviction is refused."]
    );
}

#[test]
fn the_controllers_controls_delay_the_plan() {
    let dir = dir(&[replica("p", ""), replica("q", ""), replica("r", &staying("k", Some(60)))]);
    let rows = |args: &str| dir.rows(args, &["/afterSeconds", "/delayedBy"]);
    assert_eq!(
        rows(&format!("{TAINT} --taint-settle 20s")),
        ["20 --taint-settle", "20 --taint-settle", "60 -"]
    );
    assert_eq!(
        rows(&format!("{TAINT} --max-removals-per-second 0.2")),
        ["0 -", "5 --max-removals-per-second", "60 -"]
    );
    let braked = format!("{TAINT} --max-affected-nodes 0");
    assert_eq!(rows(&braked)[2], "60 --max-affected-nodes");
    assert_eq!(dir.run(&format!("{braked} --check")).code, 3);
    let off = "--taint node.kubernetes.io/out-of-service:NoExecute --max-removals-per-second 0.2";
    assert_eq!(rows(&format!("{braked} {off}")), ["0 -"; 3]);
}

#[test]
fn a_plan_follows_the_controller_through_time() {
    for case in yaml(include_str!("../cases/plans.yaml")).as_array().unwrap() {
        let dir = SnapshotDir::with(case["cluster"].as_array().unwrap());
        let command = case["command"].as_str().unwrap();
        let rows = dir.rows(command, &["/name", "/afterSeconds", "/delayedBy"]);
        let exit = dir.run(&format!("{command} --check")).code;
        assert_eq!(json!([exit, rows]), json!([case["exit"], case["pods"]]), "{}", case["name"]);
    }
}

#[test]
fn a_pod_that_the_brake_keeps_for_good_still_shows_the_budget_that_would_hold_it() {
    let objects = yaml(
        "- {kind: Node, metadata: {name: a}}
- {kind: PodDisruptionBudget, metadata: {name: all}, spec: {selector: {}}}
- kind: Pod
  metadata: {name: p}
  spec: {nodeName: a, containers: [{}]}
  status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}",
    );
    let command = "plan --node a --taint k:NoExecute --max-affected-nodes 10%";
    let rows = SnapshotDir::with(objects.as_array().unwrap())
        .rows(command, &["/heldBy", "/heldUntilSeconds", "/delayedBy"]);
    assert_eq!(rows, ["all 600 --max-affected-nodes"]);
}

#[test]
fn replacements_take_up_room_in_the_order_of_leaving() {
    let late = format!("{}, {}", cores("3"), staying("k", Some(5)));
    let dir = dir(&[replica("late", &late), replica("soon", &cores("3"))]);
    let args = format!("{TAINT} --taint k:NoSchedule");
    assert_eq!(dir.rows(&args, &WHERE), ["soon Fits b", "late Unschedulable -"]);
    assert_eq!(
        dir.pods(&args)[1]["replacement"]["message"],
        "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint(s)."
    );
    assert_eq!(dir.run(&format!("{args} --check")).code, 3);
    let back = "a It must leave a again after 5s, because of k=v:NoExecute.";
    assert_eq!(dir.rows(TAINT, &["/replacement/node", "/replacement/hint"])[1], back);
}

#[test]
fn a_pod_that_stays_terminating_on_an_unreachable_node_keeps_its_anti_affinity() {
    let [a, b] = ["a", "b"].map(|name| node(name, "metadata: {labels: {zone: one}}"));
    let dir = SnapshotDir::with(&[a.clone(), b.clone(), replica("web", &apart("web", "zone"))]);
    assert_eq!(dir.rows(TAINT, &WHERE), ["web Fits b"]);
    assert_eq!(dir.rows(DEATH, &WHERE), ["web Unschedulable -"]);

    let in_the_way = running("other", "a", "", &staying("k", Some(9)));
    let dir = SnapshotDir::with(&[a, b, replica("web", &apart("other", "zone")), in_the_way]);
    assert_eq!(dir.rows(TAINT, &WHERE)[0], "web Fits b");
}

#[test]
fn the_owner_decides_whether_a_pod_comes_back() {
    let dir = dir(&[
        running("bare", "a", "", ""),
        running("custom", "a", "Database", ""),
        running("daemon", "a", "DaemonSet", ""),
        with(running("done", "a", "Job", ""), "status: {phase: Succeeded}"),
        running("eager", "a", "Job", ""),
        workload("Job", "eager", ""),
        running("patient", "a", "Job", ""),
        with(workload("Job", "patient", ""), "spec: {podReplacementPolicy: Failed}"),
        running("stateful", "a", "StatefulSet", ""),
        running("unread", "a", "Job", ""),
    ]);
    let verdicts = |args: &str| dir.rows(args, &["/replacement/verdict"]).join(" ");
    let first = "NotRecreated Unknown NotRecreated NotRecreated Fits";
    assert_eq!(verdicts(DEATH), format!("{first} NotRecreated NotRecreated Unknown"));
    for args in [TAINT, &format!("{DEATH} --taint node.kubernetes.io/out-of-service:NoExecute")] {
        assert_eq!(verdicts(args), format!("{first} Fits Fits Fits"));
    }
    let messages = dir.rows(DEATH, &["/replacement/message"]);
    assert!(
        messages[5..]
            .iter()
            .all(|it| it.contains("until the node is deleted or marked out-of-service"))
    );
}

#[test]
fn nodes_are_chosen_with_kubectls_selectors() {
    let labelled = |name, labels| {
        [node(name, &format!("metadata: {{labels: {{{labels}}}}}")), running(name, name, "", "")]
    };
    let dir = SnapshotDir::with(
        &[labelled("a", "x.io/k: p, gen: '3'"), labelled("b", "x.io/k: q"), labelled("c", "")]
            .concat(),
    );
    let table = [
        ("x.io/k=p", "a"),
        ("x.io/k == p", "a"),
        ("x.io/k!=p", "b c"),
        ("x.io/k", "a b"),
        ("!x.io/k", "c"),
        ("x.io/k in (p, q),!gen", "b"),
        ("x.io/k notin (q)", "a c"),
        ("gen>2,gen<4", "a"),
    ];
    for (selector, want) in table {
        let out = printed(dir.command("plan -l").arg(selector)).out;
        let names: Vec<_> =
            out.lines().filter_map(|it| it.strip_prefix("default/")?.get(..1)).collect();
        assert_eq!(names.join(" "), want, "{selector}");
    }
    assert_eq!(dir.rows("plan --node c --node a", &["/name"]), ["a", "c"]);
}

#[test]
fn a_mistake_is_an_error_and_not_an_empty_plan() {
    let dir = dir(&[]);
    let table = [
        ("--node a --node c", 1, "no node \"c\""),
        ("-l disk=ssd", 1, "no node matches"),
        ("--node a --taint k-", 1, "the taint \"k\""),
        ("--taint k:NoExecute", 2, "--node"),
        ("--node a -l disk", 2, "cannot be used with"),
        ("--node a --taint k=v", 2, "KEY=VALUE:EFFECT"),
        ("--node a --taint k:noexecute", 2, "NoExecute, NoSchedule or"),
        ("--node a --taint =v:NoExecute", 2, "is not a key"),
        ("--node a --taint k=v=w:NoExecute", 2, "is not a value"),
        ("--node a --condition Ready", 2, "like Ready=Unknown"),
        ("--node a --condition Hot=True", 2, "MemoryPressure"),
        ("-l a=b,", 2, "is not a key"),
        ("-l a>b", 2, "expected a requirement"),
    ];
    for (flags, code, words) in table {
        dir.refuses(&format!("plan {flags}"), code, &[words]);
    }
}
