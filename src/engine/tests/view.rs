//! Lists merged with the watch, and what is done while the view is stale.

use serde_json::json;
use testbed::objects::tolerating;

use super::sim::{NODE, Sim, server_error};
use crate::engine::{Call, Input, Step, WatchKind};

fn is_list(call: &Call) -> bool {
    matches!(call, Call::ListPods(_))
}

fn is_read(call: &Call) -> bool {
    matches!(call, Call::ReadNode(_))
}

#[test]
fn pods_of_untainted_nodes_cost_no_call() {
    let mut sim = Sim::new();
    sim.pod("p", "k", 0);
    sim.relist(false);
    sim.run_to(100);
    assert!(sim.calls.is_empty() && sim.status().in_sync);
}

#[test]
fn events_newer_than_a_list_win_over_it() {
    let mut sim = Sim::new();
    sim.pod("edited", "k", 0);
    sim.pod("deleted", "k", 0);
    sim.hold = is_list;
    sim.taint(&["k"]);
    let call = sim.held.remove(0);
    let old_list = sim.answer(call);
    sim.tolerate("edited", &tolerating("k", None));
    sim.delete_pod("deleted");
    sim.pod("added", "k", 0);
    sim.engine.finish(old_list, sim.now());
    sim.settle();
    assert_eq!(
        ["edited", "deleted", "added"].map(|pod| sim.times(pod, Step::Evict).len()),
        [0, 0, 1]
    );
}

#[test]
fn events_older_than_a_list_are_dropped() {
    let mut sim = Sim::new();
    sim.hold = is_list;
    sim.taint(&["k"]);
    sim.freeze();
    sim.pod("short-lived", "k", 0);
    sim.delete_pod("short-lived");
    sim.release();
    let creation = sim.frozen.take().unwrap().remove(0);
    sim.send(creation);
    assert_eq!((sim.times("", Step::Evict), sim.states()), (vec![], [0; 3]));
}

#[test]
fn a_few_lists_run_at_a_time_and_a_fresh_taint_goes_first() {
    let mut sim = Sim::new();
    for index in 0..20 {
        sim.taint_node(&format!("a{index}"), &["k"]);
    }
    sim.hold = is_list;
    sim.restart();
    assert_eq!(sim.held.len(), 4);
    sim.taint_node("z", &["k"]);
    sim.answer_held();
    assert!(matches!(&sim.held[0], Call::ListPods(list) if &*list.node == "z"));
    assert!(!sim.status().in_sync);
    sim.release();
    assert!(sim.status().in_sync);
}

#[test]
fn a_failed_list_is_retried_and_is_out_of_sync_meanwhile() {
    let mut sim = Sim::new();
    sim.pod("p", "k", 0);
    sim.reads_fail = Some(server_error());
    sim.taint(&["k"]);
    sim.run_to(20);
    assert!(!sim.status().in_sync);
    sim.reads_fail = None;
    sim.run_to(25);
    assert!(sim.status().in_sync && sim.left("p").is_some());
}

#[test]
fn listing_again_keeps_running_clocks_and_takes_in_what_was_missed() {
    let mut sim = Sim::new();
    for pod in ["kept", "deleted"] {
        sim.pod(pod, "k", 10);
    }
    sim.taint(&["k"]);
    sim.freeze();
    sim.delete_pod("deleted");
    sim.pod("added", "k", 10);
    sim.run_to(4);
    sim.relist(false);
    assert_eq!(sim.states(), [2, 0, 0]);
    sim.run_to(100);
    assert_eq!([sim.left("kept"), sim.left("added")], [Some(10.0), Some(14.0)]);
}

#[test]
fn a_taint_that_left_and_came_back_unseen_starts_again() {
    for catch_up in [Sim::thaw, |sim: &mut Sim| sim.relist(false)] {
        let mut sim = Sim::new();
        sim.pod("p", "k", 10);
        sim.taint(&["k"]);
        sim.freeze();
        sim.run_to(8);
        sim.taint(&[]);
        sim.taint(&["k"]);
        sim.run_to(12);
        catch_up(&mut sim);
        sim.run_to(100);
        assert_eq!(sim.left("p"), Some(22.0));
    }
}

#[test]
fn a_taint_that_is_gone_when_the_node_is_read_removes_nothing() {
    let mut sim = Sim::new();
    sim.pod("p", "k", 5);
    sim.taint(&["k"]);
    sim.freeze();
    sim.taint(&[]);
    sim.run_to(15);
    assert!(sim.calls.iter().any(|(_, call)| is_read(call)));
    assert_eq!(sim.times("p", Step::Evict).len(), 0);
}

#[test]
fn nothing_is_called_while_a_watch_is_down_or_silent() {
    for lost in [Some(WatchKind::Nodes), Some(WatchKind::Pods), None] {
        let mut sim = Sim::new();
        sim.pod("p", "k", if lost.is_some() { 5 } else { 25 });
        sim.taint(&["k"]);
        if let Some(kind) = lost {
            sim.send(Input::Lost(kind));
        }
        sim.freeze();
        sim.run_to(28);
        assert_eq!((sim.status().in_sync, sim.states(), sim.calls.len()), (false, [0, 1, 0], 1));
        sim.thaw();
        assert_eq!(sim.left("p"), Some(28.0));
    }
}

#[test]
fn a_pod_waits_while_its_node_is_listed_again() {
    let mut sim = Sim::new();
    sim.pod("p", "k", 5);
    sim.taint(&["k"]);
    sim.hold = is_list;
    sim.relist(false);
    sim.run_to(8);
    sim.release();
    assert_eq!(sim.left("p"), Some(8.0));
}

#[test]
fn one_read_serves_a_nodes_pods_for_under_a_second() {
    let mut sim = Sim::new();
    for index in 0..50 {
        sim.bind(&format!("p{index}"), NODE, &json!([]));
    }
    sim.taint(&["k"]);
    sim.run_to(0.5);
    sim.pod("within", "k", 0);
    sim.run_to(1);
    sim.pod("beyond", "k", 0);
    let reads: Vec<f64> =
        sim.calls.iter().filter(|(_, call)| is_read(call)).map(|it| it.0).collect();
    assert_eq!((reads, sim.times("", Step::Evict).len()), (vec![0.0, 1.0], 52));
}

#[test]
fn a_slow_read_is_repeated_but_a_slow_server_does_not_stop_removals() {
    let mut sim = Sim::new();
    sim.pod("p", "k", 0);
    sim.hold = is_read;
    sim.taint(&["k"]);
    for second in [2, 4] {
        sim.run_to(second);
        sim.answer_held();
    }
    assert_eq!(sim.left("p"), Some(4.0));
}
