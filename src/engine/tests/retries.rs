//! Failures, and the order of calls.

use std::num::NonZeroUsize;

use super::sim::{Sim, denied, server_error, too_many_requests};
use crate::engine::{Call, Input, NoticeKind, Outcome, Step, WatchKind};

fn always(outcome: Outcome) -> Sim {
    let mut sim = Sim::new();
    sim.script = Box::new(move |call| (call.step == Step::Evict).then(|| outcome.clone()));
    sim.pod("p", "k", 0);
    sim.taint(&["k"]);
    sim
}

#[test]
fn a_pod_that_is_gone_is_not_counted_as_removed_nor_tried_again() {
    let mut sim = always(Outcome::Gone);
    sim.edit("p", |_| {});
    sim.run_to(100);
    assert_eq!(
        (sim.times("p", Step::Evict), sim.told("p"), sim.states()),
        (vec![0.0], vec![], [0; 3])
    );
}

#[test]
fn under_a_planned_taint_failures_are_retried_for_ever_and_never_escalate() {
    for failure in [server_error(), too_many_requests(None)] {
        let mut sim = always(Outcome::Failed(failure));
        sim.run_to(2000);
        let attempts = sim.times("p", Step::Evict);
        assert!((400..810).contains(&attempts.len()), "{}", attempts.len());
        assert!(attempts.windows(2).all(|pair| pair[1] - pair[0] <= 5.0));
        assert_eq!((sim.times("p", Step::SetDisruptionTarget), sim.states()), (vec![], [0, 1, 0]));
    }
}

#[test]
fn retry_after_is_obeyed() {
    let mut sim = always(Outcome::Failed(too_many_requests(Some(12))));
    sim.run_to(30);
    assert_eq!(sim.times("p", Step::Evict), [0.0, 12.0, 24.0]);
}

#[test]
fn a_denial_is_retried_every_thirty_seconds_and_is_news_only_once() {
    let mut sim = always(Outcome::Failed(denied()));
    sim.run_to(70);
    assert_eq!(sim.times("p", Step::Evict), [0.0, 30.0, 60.0]);
    assert_eq!(
        sim.told("p"),
        [false, true, true].map(|repeat| NoticeKind::Denied { cause: "no".into(), repeat })
    );
}

#[test]
fn the_earliest_deadlines_get_the_slots() {
    let mut sim = Sim::with(|it| it.max_concurrent_removals = NonZeroUsize::new(2).unwrap());
    for (name, seconds) in [("a", 3), ("b", 1), ("c", 4), ("d", 2)] {
        sim.pod(name, "k", seconds);
    }
    sim.taint(&["k"]);
    sim.run_to(0.5);
    sim.freeze();
    sim.engine.handle(Input::Lost(WatchKind::Pods), sim.now());
    sim.run_to(10);
    sim.hold = |call| matches!(call, Call::Pod(_));
    sim.thaw();
    assert_eq!((sim.held.len(), sim.status().backlog), (2, true));
    sim.answer_held();
    assert_eq!(["a", "b", "c", "d"].map(|pod| sim.left(pod).is_some()), [false, true, false, true]);
}

#[test]
fn retries_that_hang_leave_slots_for_a_fresh_pod() {
    let mut sim = Sim::new();
    for index in 0..100 {
        sim.pod(&format!("stuck{index}"), "k", 0);
    }
    sim.pod("fresh", "k", 5);
    sim.script =
        Box::new(|call| (call.pod.name != "fresh").then(|| Outcome::Failed(server_error())));
    sim.taint(&["k"]);
    sim.hold = |call| matches!(call, Call::Pod(it) if it.pod.name != "fresh");
    sim.run_to(10);
    assert_eq!((sim.left("fresh"), sim.held.len()), (Some(5.0), 16));
}

#[test]
fn a_server_that_says_429_is_asked_less_until_it_recovers() {
    let busy = too_many_requests(Some(1));
    let mut sim = Sim::new();
    for index in 0..1000 {
        sim.pod(&format!("p{index}"), "k", 0);
    }
    sim.script = Box::new(move |_| Some(Outcome::Failed(busy.clone())));
    sim.taint(&["k"]);
    sim.run_to(9.5);
    // The window halves from 32 to 1, and then it pauses. Each second's node read widens it to 2.
    assert_eq!(sim.times("p", Step::Evict).len(), 6 + 9 * 2);

    sim.script = Box::new(|_| None);
    sim.hold = |call| matches!(call, Call::Pod(_));
    sim.run_to(10);
    for window in 2..=32 {
        assert_eq!(sim.held.len(), window);
        sim.answer_held();
    }
    assert_eq!(sim.held.len(), 32);
    sim.release();
    assert_eq!(sim.states(), [0; 3]);
}

#[test]
fn one_pod_that_always_gets_429_does_not_delay_another() {
    let busy = too_many_requests(None);
    let mut sim = Sim::new();
    sim.pod("stuck", "k", 0);
    sim.script =
        Box::new(move |it| (it.pod.name == "stuck").then(|| Outcome::Failed(busy.clone())));
    sim.taint(&["k"]);
    sim.run_to(60);
    for tenth in 601..700 {
        sim.run_to(f64::from(tenth) / 10.0);
        sim.pod("fresh", "k", 0);
        assert!(sim.left("fresh").is_some(), "{tenth}");
    }
}
