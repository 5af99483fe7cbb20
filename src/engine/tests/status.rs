//! What the engine says is still to leave, and what it tells of whole nodes.

use std::time::Duration;

use serde_json::json;
use testbed::objects::tolerating;

use super::sim::{NODE, Sim, denied};
use crate::{
    engine::{Call, NodeNoticeKind, NoticeKind, Outcome, Reminders, dry_run::DryRun},
    fixtures::taint,
    model::{HoldUntil, Node, Taint, UNREACHABLE},
    status::{
        report::{NodeState, NodeStatus, PodStatus},
        rows::rows_of_node,
    },
};

fn status(sim: &Sim) -> (NodeStatus, Vec<PodStatus>) {
    rows_of_node(&sim.engine, &NODE.into(), true, sim.now().moment).unwrap()
}

/// Each pod as `name state seconds-left held-by`.
fn rows(sim: &Sim) -> Vec<String> {
    let row = |it: PodStatus| {
        let left = it.seconds_left.map_or("-".into(), |it| it.to_string());
        format!("{} {} {left} {}", it.name, it.state, it.held_by.as_deref().unwrap_or("-"))
    };
    let mut rows: Vec<_> = status(sim).1.into_iter().map(row).collect();
    rows.sort();
    rows
}

fn node_notices(sim: &mut Sim) -> Vec<NodeNoticeKind> {
    std::mem::take(&mut sim.node_notices)
}

/// A pod that leaves at once, one that counts down, one behind a budget, and one that stays.
fn mixed() -> Sim {
    let mut sim = Sim::new();
    sim.budgets.insert("web".into(), 0);
    for (name, seconds) in [("plain", 0), ("timed", 500), ("web0", 0)] {
        sim.pod(name, "", seconds);
    }
    sim.bind("agent", NODE, &tolerating("", None));
    sim.taint(&["k"]);
    sim
}

#[test]
fn each_pod_has_its_state_and_the_time_that_is_left_of_it() {
    let mut sim = mixed();
    sim.run_to(406);
    assert_eq!(
        rows(&sim),
        ["plain terminating - -", "timed counting_down 94 -", "web0 held 194 web"]
    );
    sim.run_to(700);
    assert_eq!(status(&sim).0.state, NodeState::InProgress);
    for name in ["plain", "timed", "web0"] {
        sim.delete_pod(name);
    }
    let (node, pods) = status(&sim);
    assert_eq!((node.state, node.staying, pods.len()), (NodeState::Done, 1, 0));
}

#[test]
fn a_node_is_not_done_between_an_eviction_and_the_watch_or_before_its_list() {
    let mut sim = Sim::new();
    sim.pod("p", "", 5);
    sim.hold = |call| matches!(call, Call::ListPods(_));
    sim.taint(&["k"]);
    assert_eq!(status(&sim).0.state, NodeState::CatchingUp);
    sim.release();
    sim.freeze();
    sim.run_to(6);
    assert_eq!((sim.left("p"), rows(&sim)), (Some(5.0), vec!["p terminating - -".into()]));
    sim.thaw();
    assert_eq!(rows(&sim), ["p terminating - -"]);
}

#[test]
fn a_control_and_a_failure_are_given_as_reasons() {
    let mut sim = Sim::with(|it| it.controls.allow_holds = true);
    sim.pod("p", "", 0);
    let hold = Some(HoldUntil::Time(sim.epoch + Duration::from_secs(90)));
    sim.put_node(Node { hold, ..sim.nodes[NODE].clone() });
    sim.taint(&["k"]);
    sim.run_to(30);
    assert_eq!(rows(&sim), ["p node_hold 60 the node's taint-evictor/hold-until annotation"]);
    sim.script = Box::new(|_| Some(Outcome::Failed(denied())));
    sim.run_to(91);
    assert_eq!(
        (rows(&sim), &*status(&sim).1[0].reason),
        (vec!["p due - -".into()], "retrying: no")
    );
}

#[test]
fn terminating_pods_are_stuck_only_while_their_node_is_dead_and_are_found_after_a_restart() {
    let mut sim = Sim::new();
    sim.pod("p", "", 0);
    sim.taint(&["k"]);
    assert_eq!(sim.status().stuck_terminating, 0);
    sim.taint(&["k", UNREACHABLE]);
    assert_eq!(sim.status().stuck_terminating, 1);
    sim.restart();
    assert_eq!((sim.status().stuck_terminating, status(&sim).0.dead), (1, true));
    sim.taint(&[]);
    assert_eq!(sim.status().stuck_terminating, 0);
    sim.taint(&[UNREACHABLE]);
    assert_eq!(sim.status().stuck_terminating, 1);
    sim.delete_pod("p");
    assert_eq!(sim.status().stuck_terminating, 0);
}

#[test]
fn a_node_is_told_once_that_its_removals_began_and_once_how_they_ended() {
    let mut sim = mixed();
    sim.run_to(599);
    let began = NodeNoticeKind::Began { taints: vec![taint("k")], leaving: 3, staying: 1 };
    assert_eq!(node_notices(&mut sim), [began]);
    sim.run_to(700);
    let done = NodeNoticeKind::Finished { evicted: 2, deleted: 1, still_tainted: true };
    assert_eq!(node_notices(&mut sim), [done]);

    let mut sim = mixed();
    sim.taint(&[]);
    let ended = NodeNoticeKind::Finished { evicted: 1, deleted: 0, still_tainted: false };
    assert_eq!(node_notices(&mut sim)[1..], [ended]);
}

#[test]
fn a_countdown_that_is_cancelled_begins_nothing_and_a_late_reply_is_waited_for() {
    let mut sim = Sim::new();
    sim.pod("p", "", 5);
    sim.taint(&["k"]);
    sim.taint(&[]);
    assert_eq!(node_notices(&mut sim), []);

    sim.hold = |call| matches!(call, Call::Pod(_));
    sim.script = Box::new(|_| Some(Outcome::Evicted));
    sim.taint(&["k"]);
    sim.run_to(6);
    sim.edit("p", |it| it.terminating = true);
    assert_eq!(node_notices(&mut sim).len(), 1);
    sim.release();
    let done = NodeNoticeKind::Finished { evicted: 1, deleted: 0, still_tainted: true };
    assert_eq!(node_notices(&mut sim), [done]);
}

#[test]
fn only_what_outlasts_the_period_is_told_again_and_only_while_it_lasts() {
    let mut sim = Sim::with(|it| it.pdb_timeout = None);
    sim.budgets.insert("web".into(), 0);
    for (name, seconds) in [("brief", 50), ("long", 250), ("web0", 0), ("gone", 999)] {
        sim.pod(name, "", seconds);
    }
    sim.taint(&["k"]);
    let (mut reminders, mut told) = (Reminders::new(Some(Duration::from_secs(100))), Vec::new());
    for (_, notice) in &sim.notices {
        reminders.note(notice, sim.now().moment);
    }
    sim.delete_pod("gone");
    for second in (50..=300).step_by(50) {
        sim.run_to(second);
        for notice in reminders.due(&sim.engine, sim.now().moment) {
            told.push((second, notice.pod.name.clone(), notice.kind == NoticeKind::Scheduled));
        }
    }
    told.sort();
    let want = [(100, "long"), (100, "web0"), (200, "long"), (200, "web0"), (300, "web0")];
    assert_eq!(told, want.map(|(at, name)| (at, name.to_owned(), name == "long")));
}

#[test]
fn an_engine_that_adopts_the_clocks_removes_each_pod_when_the_first_would_have() {
    let play = |adopt_at: Option<u32>| {
        let mut sim = Sim::with(|it| it.on_restart = crate::engine::OnRestart::Reset);
        sim.set_rules("[{name: r, deleteSpacing: 100s, settle: 20s}]");
        sim.budgets.insert("web".into(), 0);
        for name in ["web0", "web1"] {
            sim.bind(name, NODE, &json!([]));
        }
        sim.taint(&["k"]);
        sim.run_to(7);
        sim.pod("timed", "", 800);
        if let Some(second) = adopt_at {
            sim.run_to(second);
            let (node, pods) = status(&sim);
            let mut dry_run = DryRun::new(sim.settings, 1, Duration::ZERO);
            sim.restart_with(dry_run.engine);
            let now = sim.now().moment;
            dry_run.engine = sim.engine;
            dry_run.adopt_taint_clocks(&node.name, &node.clocks.unwrap(), now);
            for (name, clocks) in pods.into_iter().filter_map(|it| Some((it.name, it.clocks?))) {
                dry_run.adopt_pod_clocks(&sim.pods[&name].uid, &clocks, now);
            }
            sim.engine = dry_run.engine;
            sim.settle();
        }
        sim.run_to(2000);
        let mut times = ["web0", "web1", "timed"].map(|it| sim.left(it).unwrap());
        times.sort_by(f64::total_cmp);
        times.to_vec()
    };
    for adopt_at in [None, Some(10), Some(406), Some(650)] {
        assert_eq!(play(adopt_at), [620.0, 720.0, 807.0], "{adopt_at:?}");
    }
}

#[test]
fn a_node_is_not_done_while_a_rule_is_undecided_or_if_it_is_only_unblocked() {
    let mut sim = Sim::new();
    sim.pod("p", "", 0);
    sim.set_rules(
        "[{name: pilot, match: {namespaceSelector: {matchLabels: {a: b}}}, ignore: false}, {name: rest, ignore: true},
          {name: drains, match: {taints: [node.kubernetes.io/unschedulable]}, unblockDrain: true}]",
    );
    sim.taint(&["k"]);
    assert_eq!(status(&sim).0.state, NodeState::CatchingUp);
    sim.put_node(Node {
        taints: vec![],
        no_schedule: vec![Taint::cordon()],
        ..sim.nodes[NODE].clone()
    });
    assert_eq!(status(&sim).0.state, NodeState::Untainted);
}

#[test]
fn a_hold_that_is_extended_without_a_word_is_told_again_and_a_storm_of_them_is_spread() {
    let mut sim = Sim::with(|it| it.pdb_timeout = Some(Duration::from_secs(10)));
    sim.set_rules("[{name: r, deleteSpacing: 60s}]");
    sim.budgets.insert("web".into(), 0);
    (0..62).for_each(|it| sim.pod(&format!("web{it}"), "", 0));
    sim.taint(&["k"]);
    let mut reminders = Reminders::new(Some(Duration::from_secs(100)));
    sim.notices.iter().for_each(|(_, notice)| reminders.note(notice, sim.now().moment));
    let told = [100, 100, 101, 102].map(|second| {
        sim.run_to(second);
        reminders.due(&sim.engine, sim.now().moment).len()
    });
    assert!(told[0] <= 50 && told[0] + told[2] == 60 && told[1] + told[3] == 0, "{told:?}");
}
