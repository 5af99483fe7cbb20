//! The operator's controls.

use std::time::Duration;

use chrono::TimeDelta;
use testbed::objects::tolerating;

use super::sim::{NODE, Sim};
use crate::{
    engine::{
        BrakeState, Call, Control, Controls, Delay, NodeLimit, NodeNoticeKind, NoticeKind, Step,
    },
    model::{HoldUntil, Moment, NOT_READY, Node, OUT_OF_SERVICE, UNREACHABLE},
};

fn with(set: impl FnOnce(&mut Controls)) -> Sim {
    Sim::with(|it| {
        it.pdb_timeout = Some(Duration::from_secs(60));
        set(&mut it.controls);
    })
}

fn annotate(sim: &mut Sim, hold: Option<HoldUntil>) {
    sim.put_node(Node { hold, ..sim.nodes[NODE].clone() });
}

fn hold_until(sim: &mut Sim, second: i64) {
    annotate(sim, Some(HoldUntil::Time(sim.epoch + TimeDelta::seconds(second))));
}

/// Puts a pod of the same name on a new node, and taints that.
fn affect(sim: &mut Sim, name: &str, seconds: Option<i64>) {
    sim.bind(name, name, &tolerating("k", seconds));
    sim.taint_node(name, &["k"]);
}

fn delayed(sim: &Sim, control: Control) -> usize {
    sim.status().delayed[control as usize].pods
}

#[test]
fn a_taint_that_does_not_settle_removes_nothing_and_one_that_does_has_lost_no_time() {
    let mut sim = with(|it| it.taint_settle = Duration::from_secs(5));
    sim.pod("now", "k", 0);
    sim.pod("later", "k", 8);
    sim.taint(&["k"]);
    assert_eq!((delayed(&sim, Control::Settle), sim.status().pods()), (1, 2));
    sim.run_to(0.1);
    sim.taint(&[]);
    sim.run_to(10);
    sim.taint(&["k"]);
    sim.run_to(12);
    sim.taint(&["k=2"]);
    sim.run_to(30);
    assert_eq!([sim.left("now"), sim.left("later")], [Some(15.0), Some(18.0)]);
    let until = Some(Moment::START + Duration::from_secs(5));
    assert_eq!(
        sim.told("now")[..2],
        [NoticeKind::Delayed(Delay { control: Control::Settle, until }), NoticeKind::Cancelled]
    );
}

#[test]
fn an_outage_settles_once_and_overrides_no_budget_until_it_has() {
    let mut sim = with(|it| it.taint_settle = Duration::from_secs(5));
    sim.budgets.insert("web".into(), 0);
    sim.pod("web", "", 0);
    sim.taint(&["k"]);
    sim.run_to(10);
    sim.taint(&["k", NOT_READY]);
    sim.run_to(13);
    sim.taint(&["k", UNREACHABLE]);
    sim.run_to(30);
    assert_eq!(sim.left("web"), Some(15.0));
}

#[test]
fn a_hold_expires_by_itself_and_follows_each_change_at_once() {
    let changes: [(fn(&mut Sim), _); 4] = [
        (|_| {}, 20.0),
        (|sim| hold_until(sim, 40), 40.0),
        (|sim| annotate(sim, None), 10.0),
        (|sim| annotate(sim, Some(HoldUntil::Unreadable("soon".into()))), 10.0),
    ];
    for (change, want) in changes {
        let mut sim = with(|it| it.allow_holds = true);
        sim.pod("p", "k", 5);
        sim.taint(&["k"]);
        hold_until(&mut sim, 20);
        sim.run_to(10);
        assert_eq!(delayed(&sim, Control::NodeHold), 1);
        change(&mut sim);
        sim.run_to(100);
        assert_eq!(sim.left("p"), Some(want));
    }
}

#[test]
fn a_hold_that_the_watch_has_not_delivered_is_found_by_the_read() {
    for (allow, want) in [(true, None), (false, Some(5.0))] {
        let mut sim = with(|it| it.allow_holds = allow);
        sim.pod("p", "k", 5);
        sim.taint(&["k"]);
        sim.freeze();
        hold_until(&mut sim, 100);
        sim.run_to(15);
        assert_eq!(sim.left("p"), want);
    }
}

#[test]
fn an_unreadable_hold_is_warned_of_once_for_each_value_and_only_if_holds_are_allowed() {
    for (allow, want) in [(true, vec!["soon", "later"]), (false, vec![])] {
        let mut sim = with(|it| it.allow_holds = allow);
        for value in ["soon", "soon", "later"] {
            annotate(&mut sim, Some(HoldUntil::Unreadable(value.into())));
            sim.relist(false);
        }
        let want = want.into_iter().map(|it| NodeNoticeKind::UnreadableHold(it.into()));
        assert_eq!(sim.node_notices, want.collect::<Vec<_>>());
    }
}

#[test]
fn the_brake_counts_nodes_with_a_deadline_within_the_hour() {
    for limit in [NodeLimit::Count(2), NodeLimit::Percent(40.0)] {
        let mut sim = with(|it| it.max_affected_nodes = Some(limit));
        affect(&mut sim, "standing", None);
        affect(&mut sim, "far", Some(3600 + 20));
        affect(&mut sim, "near", Some(3000));
        affect(&mut sim, "first", Some(10));
        sim.run_to(15);
        sim.bind("second", "first", &tolerating("k", Some(15)));
        sim.run_to(40);
        assert_eq!((sim.status().brake, delayed(&sim, Control::Brake)), (BrakeState::Engaged, 1));
        sim.taint_node("near", &[]);
        assert_eq!([sim.left("first"), sim.left("second")], [Some(10.0), Some(40.0)]);
    }
}

#[test]
fn a_taint_on_many_nodes_is_braked_before_all_their_pods_are_listed() {
    let mut sim = with(|it| it.max_affected_nodes = Some(NodeLimit::Count(6)));
    sim.freeze();
    for index in 0..10 {
        affect(&mut sim, &format!("n{index}"), Some(0));
    }
    sim.hold = |call| matches!(call, Call::ListPods(_));
    sim.thaw();
    sim.answer_held();
    assert_eq!((sim.status().brake, sim.notices.len()), (BrakeState::Unsure, 0));
    sim.release();
    assert_eq!(
        (sim.times("", Step::Evict).len(), delayed(&sim, Control::Brake), sim.notices.len()),
        (0, 10, 10)
    );
}

#[test]
fn the_rate_limit_spaces_removals_in_deadline_order_and_saves_nothing_up() {
    let mut sim = with(|it| it.removal_interval = Some(Duration::from_secs(2)));
    sim.run_to(100);
    let pods = [("d", 0), ("c", 1), ("b", 2), ("a", 3), ("later", 30)];
    for (name, seconds) in pods {
        sim.pod(name, "k", seconds);
    }
    sim.taint(&["k"]);
    sim.run_to(103);
    assert_eq!(delayed(&sim, Control::RateLimit), 2);
    sim.run_to(200);
    assert_eq!(pods.map(|(name, _)| sim.left(name)), [100.0, 102.0, 104.0, 106.0, 130.0].map(Some));
}

#[test]
fn a_high_rate_is_reached_and_not_passed() {
    let mut sim = with(|it| it.removal_interval = Some(Duration::from_secs(1) / 300));
    for index in 0..400 {
        sim.pod(&format!("p{index}"), "k", 0);
    }
    sim.taint(&["k"]);
    sim.run_to(0.999);
    assert_eq!(sim.times("p", Step::Evict).len(), 300);
}

#[test]
fn neither_a_refusal_nor_a_slow_read_changes_the_rate() {
    let mut sim = with(|it| it.removal_interval = Some(Duration::from_millis(200)));
    sim.budgets.insert("a".into(), 0);
    for name in ["a1", "a2", "b1", "b2", "b3"] {
        sim.pod(name, "k", 0);
    }
    sim.taint(&["k"]);
    sim.run_to(2);
    assert_eq!(sim.times("b", Step::Evict), [0.0, 0.2, 0.4]);

    sim.hold = |call| matches!(call, Call::ReadNode(_));
    for name in ["c1", "c2", "c3"] {
        sim.pod(name, "k", 0);
    }
    sim.run_to(2.5);
    sim.release();
    sim.run_to(3);
    assert_eq!(sim.times("c", Step::Evict), [2.5, 2.7, 2.9]);
}

#[test]
fn time_under_a_control_does_not_count_towards_the_time_out() {
    let controls: [fn(&mut Sim, bool); 2] = [
        |sim, on| hold_until(sim, if on { 9999 } else { 0 }),
        |sim, on| affect(sim, "other", on.then_some(3000)),
    ];
    for switch in controls {
        let mut sim =
            with(|it| (it.allow_holds, it.max_affected_nodes) = (true, Some(NodeLimit::Count(1))));
        sim.budgets.insert("web".into(), 0);
        sim.pod("web", "k", 0);
        sim.taint(&["k"]);
        sim.run_to(20);
        switch(&mut sim, true);
        sim.calls.clear();
        sim.run_to(200);
        assert_eq!(sim.times("web", Step::Evict).len(), 0);
        switch(&mut sim, false);
        sim.run_to(300);
        assert_eq!(sim.left("web"), Some(240.0));
    }
}

#[test]
fn a_control_that_comes_between_the_two_writes_stops_the_delete() {
    let mut sim = with(|it| it.allow_holds = true);
    sim.budgets.insert("web".into(), 0);
    sim.pod("web", "", 0);
    sim.hold = |call| matches!(call, Call::Pod(it) if it.step == Step::SetDisruptionTarget);
    sim.taint(&[UNREACHABLE]);
    hold_until(&mut sim, 30);
    sim.release();
    assert_eq!((sim.with_condition.len(), delayed(&sim, Control::NodeHold)), (0, 1));
    sim.run_to(100);
    assert_eq!(sim.left("web"), Some(30.0));
}

#[test]
fn out_of_service_passes_every_control() {
    let mut sim = with(|it| {
        *it = Controls {
            taint_settle: Duration::from_secs(999),
            allow_holds: true,
            loop_backoff: true,
            max_affected_nodes: Some(NodeLimit::Count(0)),
            removal_interval: Some(Duration::from_secs(999)),
        };
    });
    sim.pod("a", "", 0);
    sim.pod("b", "", 0);
    hold_until(&mut sim, 999);
    sim.taint(&["k"]);
    sim.run_to(10);
    sim.taint(&["k", OUT_OF_SERVICE]);
    assert_eq!([sim.left("a"), sim.left("b")], [Some(10.0); 2]);
}

#[test]
fn a_held_pod_whose_node_then_gets_a_hold_is_still_expected_to_leave_at_its_time_out() {
    let mut sim = with(|it| it.allow_holds = true);
    sim.budgets.insert("web".into(), 0);
    sim.pod("web", "k", 0);
    sim.taint(&["k"]);
    hold_until(&mut sim, 5);
    let outlook = sim.engine.outlook(&sim.pods["web"].uid).unwrap();
    let time_out = crate::model::Moment::START + Duration::from_secs(60);
    assert_eq!(
        (outlook.delayed_by(), outlook.leaves_at()),
        (Some(Control::NodeHold), Some(time_out))
    );
}
