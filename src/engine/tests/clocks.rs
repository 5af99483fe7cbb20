//! Where clocks start, and what survives a restart.

use chrono::TimeDelta;
use serde_json::json;
use testbed::objects::tolerating;

use super::sim::{NODE, Sim, server_error};
use crate::{
    engine::{Call, NoticeKind, OnRestart},
    model::{Exemption, NOT_READY, Node, Taint, UNREACHABLE},
};

/// Puts on the taint `k`, with stamps this many seconds from now.
fn taint_with_timestamps(sim: &mut Sim, added: Option<i64>, written: Option<i64>) {
    let timestamp = |offset: Option<i64>| offset.map(|it| sim.now().wall + TimeDelta::seconds(it));
    let taint =
        Taint { time_added: timestamp(added), ..Taint::clone(&crate::fixtures::taint("k")) };
    let node = Node {
        taints: vec![taint.into()],
        no_schedule: Vec::new(),
        taints_written: timestamp(written),
        ..sim.nodes[NODE].clone()
    };
    sim.put_node(node);
}

#[test]
fn a_taint_seen_arriving_ignores_its_time_added() {
    for offset in [-1000, 1000] {
        let mut sim = Sim::new();
        sim.pod("p", "k", 30);
        sim.run_to(100);
        taint_with_timestamps(&mut sim, Some(offset), Some(offset));
        sim.run_to(200);
        assert_eq!(sim.left("p"), Some(130.0));
    }
}

#[test]
fn a_restart_resumes_from_the_latest_stamp_and_never_from_the_future() {
    let table = [
        (Some(0), None, 131.0),
        (None, Some(0), 131.0),
        (Some(-90), Some(0), 131.0),
        (Some(5), Some(0), 136.0),
        (Some(1000), None, 140.0),
        (None, None, 140.0),
    ];
    for (added, written, want) in table {
        let mut sim = Sim::new();
        sim.pod("p", "k", 30);
        sim.run_to(100);
        taint_with_timestamps(&mut sim, added, written);
        sim.run_to(110);
        sim.restart();
        sim.run_to(200);
        assert_eq!(sim.left("p"), Some(want), "{added:?} {written:?}");
    }
}

#[test]
fn a_restart_does_not_count_the_time_before_a_pod_was_bound_or_edited() {
    let mut sim = Sim::new();
    sim.bind("edited", NODE, &tolerating("k", None));
    sim.taint(&["k"]);
    sim.run_to(50.5);
    sim.pod("late", "k", 30);
    sim.tolerate("edited", &tolerating("k", Some(30)));
    sim.run_to(60);
    sim.restart();
    sim.run_to(200);
    assert_eq!([sim.left("late"), sim.left("edited")], [Some(81.0); 2]);
}

#[test]
fn on_restart_reset_starts_every_clock_again() {
    let mut sim = Sim::with(|it| it.on_restart = OnRestart::Reset);
    sim.pod("p", "k", 30);
    sim.taint(&["k"]);
    sim.run_to(20);
    sim.restart();
    sim.run_to(100);
    assert_eq!(sim.left("p"), Some(50.0));
}

#[test]
fn a_new_value_that_ends_an_unlimited_toleration_starts_the_clock() {
    let mut sim = Sim::new();
    let timed =
        json!({"key": "k", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5});
    sim.bind("p", NODE, &json!([{"key": "k", "value": "1"}, timed]));
    sim.taint(&["k=1"]);
    sim.run_to(20);
    sim.taint(&["k=2"]);
    sim.run_to(100);
    assert_eq!(sim.left("p"), Some(25.0));
}

#[test]
fn a_slow_list_does_not_move_a_clock() {
    let mut sim = Sim::new();
    sim.pod("early", "k", 10);
    sim.run_to(5);
    sim.hold = |call| matches!(call, Call::ListPods(_));
    sim.taint(&["k"]);
    sim.run_to(7.5);
    sim.pod("late", "k", 10);
    sim.edit("early", |_| {});
    sim.run_to(9);
    sim.release();
    sim.run_to(100);
    assert_eq!([sim.left("early"), sim.left("late")], [Some(15.0), Some(18.0)]);
}

#[test]
fn after_start_up_only_outage_taints_that_were_there_wait_for_the_grace() {
    let mut sim = Sim::new();
    sim.freeze();
    for (name, key) in [("old", NOT_READY), ("planned", "k"), ("new", UNREACHABLE)] {
        sim.bind(name, name, &tolerating(key, Some(5)));
        sim.taint_node(name, &[key][..usize::from(name != "new")]);
    }
    sim.run_to(100);
    sim.restart();
    sim.taint_node("new", &[UNREACHABLE]);
    sim.run_to(110);
    sim.tolerate("old", &tolerating("", Some(5)));
    sim.taint_node("old", &[UNREACHABLE]);
    sim.run_to(200);
    assert_eq!(["old", "planned", "new"].map(|pod| sim.left(pod)), [160.0, 100.0, 105.0].map(Some));
}

#[test]
fn a_node_that_reports_in_after_an_outage_keeps_its_pods() {
    let mut sim = Sim::new();
    sim.pod("p", UNREACHABLE, 30);
    sim.taint(&[UNREACHABLE]);
    sim.freeze();
    sim.run_to(100);
    sim.relist(true);
    sim.run_to(159);
    sim.taint(&[]);
    sim.run_to(300);
    assert_eq!(sim.left("p"), None);
}

#[test]
fn reads_that_fail_for_long_count_as_an_outage_even_if_the_watches_last() {
    for (recovery, earliest) in [(25, 25.0), (50, 110.0)] {
        let mut sim = Sim::new();
        sim.pod("p", UNREACHABLE, 5);
        sim.taint(&[UNREACHABLE]);
        sim.reads_fail = Some(server_error());
        sim.run_to(recovery);
        sim.reads_fail = None;
        sim.run_to(300);
        assert!((earliest..=earliest + 5.0).contains(&sim.left("p").unwrap()));
    }
}

#[test]
fn a_failed_read_whose_retry_waits_long_in_line_is_no_outage() {
    let mut sim = Sim::with(|it| it.max_concurrent_removals = std::num::NonZeroUsize::MIN);
    sim.pod("p", UNREACHABLE, 1);
    sim.taint(&[UNREACHABLE]);
    sim.reads_fail = Some(server_error());
    sim.run_to(1);
    sim.reads_fail = None;
    sim.hold = |call| matches!(call, Call::Pod(_));
    sim.bind("ahead", "other", &tolerating("", Some(0)));
    sim.taint_node("other", &[UNREACHABLE]);
    sim.run_to(50);
    sim.release();
    assert_eq!(sim.left("p"), Some(50.0));
}

#[test]
fn a_toleration_that_is_not_understood_keeps_its_pod_and_is_told_of_once() {
    let mut sim = Sim::new();
    sim.bind("p", NODE, &json!([{"key": "k", "operator": "SemverGt", "value": "1.0.0"}]));
    sim.taint(&["k"]);
    sim.edit("p", |_| {});
    sim.run_to(100);
    assert_eq!(sim.told("p"), [NoticeKind::UnknownToleration]);
    sim.taint(&["k", "other"]);
    assert_eq!(sim.left("p"), Some(100.0));
}

#[test]
fn a_deleted_node_starts_no_new_countdown_and_is_forgotten_after_the_last() {
    let mut sim = Sim::new();
    sim.pod("running", "k", 10);
    sim.bind("unlimited", NODE, &tolerating("k", None));
    sim.taint(&["k"]);
    sim.delete_node();
    sim.pod("newcomer", "k", 0);
    sim.run_to(100);
    assert_eq!(
        ["running", "unlimited", "newcomer"].map(|pod| sim.left(pod)),
        [Some(10.0), None, None]
    );
    assert_eq!(sim.status().tainted_nodes, 0);
}

#[test]
fn a_node_that_comes_back_untainted_cancels_its_countdowns() {
    let mut sim = Sim::new();
    sim.pod("p", "k", 10);
    sim.taint(&["k"]);
    sim.delete_node();
    sim.taint(&[]);
    sim.run_to(100);
    assert_eq!(sim.told("p"), [NoticeKind::Scheduled, NoticeKind::Cancelled]);
}

#[test]
fn exempt_pods_are_left_alone() {
    let mut sim = Sim::new();
    for exemption in [Some(Exemption::Mirror), Some(Exemption::Unreadable), None] {
        let name = format!("{exemption:?}");
        sim.pod(&name, "k", 0);
        sim.edit(&name, |pod| {
            (pod.exemption, pod.terminating) = (exemption, exemption.is_none());
        });
    }
    sim.taint(&["k"]);
    sim.run_to(100);
    assert!(sim.calls.iter().all(|(_, call)| matches!(call, Call::ListPods(_))));
    assert_eq!(sim.states(), [0; 3]);
}

#[test]
fn a_countdown_is_announced_when_it_begins_or_moves_and_not_otherwise() {
    let mut sim = Sim::new();
    sim.pod("p", "k", 10);
    sim.taint(&["k"]);
    sim.edit("p", |_| {});
    sim.taint(&["k=2"]);
    sim.relist(false);
    assert_eq!((sim.told("p"), sim.states()), (vec![NoticeKind::Scheduled], [1, 0, 0]));
    sim.tolerate("p", &tolerating("k", Some(20)));
    sim.taint(&[]);
    assert_eq!(
        sim.told("p"),
        [NoticeKind::Scheduled, NoticeKind::Scheduled, NoticeKind::Cancelled]
    );
    assert_eq!(sim.states(), [0; 3]);
}

#[test]
fn a_jump_of_the_wall_clock_moves_no_countdown() {
    for hours in [-5, 5] {
        let mut sim = Sim::new();
        sim.pod("before", "k", 30);
        sim.taint(&["k"]);
        sim.run_to(10);
        sim.epoch += TimeDelta::hours(hours);
        sim.pod("after", "k", 30);
        sim.relist(false);
        sim.run_to(100);
        assert_eq!([sim.left("before"), sim.left("after")], [Some(30.0), Some(40.0)]);
    }
}

#[test]
fn a_deadline_that_the_recovery_grace_moved_is_not_put_down_to_the_taints() {
    let mut sim = Sim::new();
    sim.pod("p", UNREACHABLE, 10);
    sim.taint(&[UNREACHABLE]);
    sim.relist(true);
    let outlook = sim.engine.outlook(&sim.pods["p"].uid).unwrap();
    assert_eq!((outlook.in_grace, outlook.shift), (true, None));
}
