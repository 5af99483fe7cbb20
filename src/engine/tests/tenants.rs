//! What one namespace's calls can cost the others.

use std::num::NonZeroUsize;

use testbed::objects::tolerating;

use super::sim::{Sim, server_error, too_many_requests};
use crate::{
    engine::{Call, Outcome, Step},
    model::UNREACHABLE,
};

/// A hundred due pods, over so many namespaces, whose calls all hang.
fn hanging(slots: usize, namespaces: usize, taint: &str) -> Sim {
    let mut sim = Sim::with(|it| it.max_concurrent_removals = NonZeroUsize::new(slots).unwrap());
    (0..100).for_each(|n| sim.pod(&format!("slow{}/p{n}", n % namespaces), "", 0));
    sim.hang = |call| call.pod.namespace.starts_with("slow");
    sim.taint(&[taint]);
    sim
}

fn add_victim(sim: &mut Sim, taint: &str) {
    sim.bind("other/p", "other", &tolerating("", Some(0)));
    sim.taint_node("other", &[taint]);
}

#[test]
fn a_stalled_call_gives_up_its_slot_to_a_failover_or_to_another_namespace() {
    let table =
        [(32, 1, "k"), (32, 5, "k"), (2, 1, "k"), (32, 100, UNREACHABLE), (1, 1, UNREACHABLE)];
    for (slots, namespaces, taint) in table {
        let mut sim = hanging(slots, namespaces, "k");
        sim.run_to(1);
        add_victim(&mut sim, taint);
        sim.run_to(30);
        assert_eq!(sim.left("other/p"), Some(2.0), "{slots} slots, {namespaces} namespaces");
        assert_eq!(sim.hanging.len(), slots);
    }
}

#[test]
fn deletes_that_hang_on_a_dead_node_hold_up_no_other_namespaces_failover() {
    for slots in [1, 32] {
        let mut sim = hanging(slots, 1, UNREACHABLE);
        sim.run_to(20);
        add_victim(&mut sim, UNREACHABLE);
        sim.run_to(22);
        assert!(sim.left("other/p").is_some(), "{slots}");
    }
}

#[test]
fn a_probe_and_a_retry_get_past_a_namespace_whose_calls_all_hang() {
    for start in [1.0, 200.0] {
        let mut sim = hanging(32, 1, "k");
        sim.run_to(start);
        sim.budgets.insert("other".into(), 0);
        add_victim(&mut sim, "k");
        sim.run_to(start + 5.0);
        sim.budgets.clear();
        let mut failures = [Outcome::Failed(server_error())].into_iter();
        sim.script = Box::new(move |_| failures.next());
        sim.run_to(start + 15.0);
        assert!(sim.left("other/p").is_some(), "{start}");
    }
}

#[test]
fn a_storm_in_one_namespace_lets_another_by_and_otherwise_has_every_slot() {
    let mut sim = Sim::new();
    (0..500).for_each(|n| sim.pod(&format!("p{n}"), "k", 0));
    sim.hold = |call| matches!(call, Call::Pod(_));
    sim.taint(&["k"]);
    assert_eq!(sim.held.len(), 32);
    sim.run_to(0.1);
    add_victim(&mut sim, "k");
    for _ in 0..2 * 32 {
        let call = sim.held.remove(0);
        let reply = sim.answer(call);
        sim.engine.finish(reply, sim.now());
        sim.settle();
        assert_eq!(sim.held.len(), 32);
    }
    assert!(sim.left("other/p").is_some());
}

#[test]
fn time_outs_lower_the_calls_in_flight_only_across_several_namespaces() {
    for (namespaces, lowered) in [(1, false), (2, false), (5, true)] {
        let mut sim = hanging(32, namespaces, "k");
        sim.run_to(37);
        assert_eq!(sim.hanging.len() <= 16, lowered, "{namespaces}: {}", sim.hanging.len());
    }
}

#[test]
fn overdue_pods_go_node_by_node_whatever_their_namespaces_and_deadlines() {
    let mut sim = Sim::new();
    sim.freeze();
    for n in 0..2000 {
        let name = format!("n{}/p{n}", n % 37);
        sim.bind(&name, &format!("node{}", n % 100), &tolerating("k", Some(n % 7)));
    }
    (0..100).for_each(|n| sim.taint_node(&format!("node{n}"), &["k"]));
    sim.run_to(100);
    sim.hold = |call| matches!(call, Call::Pod(_));
    sim.restart();
    for tenth in 1001..1100 {
        sim.run_to(f64::from(tenth) / 10.0);
        sim.answer_held();
    }
    let reads = sim.calls.iter().filter(|(_, call)| matches!(call, Call::ReadNode(_))).count();
    assert_eq!(sim.times("", Step::Evict).len(), 2000);
    assert!(reads < 120, "{reads}");
}

#[test]
fn failovers_that_hang_leave_slots_for_another_namespaces_removal() {
    for (namespaces, taint) in [(1, "k"), (3, "k"), (3, UNREACHABLE), (10, UNREACHABLE)] {
        for start in [6.0, 12.0, 30.0, 50.0] {
            let mut sim = hanging(32, namespaces, UNREACHABLE);
            sim.run_to(start);
            add_victim(&mut sim, taint);
            sim.run_to(start + 10.0);
            assert!(sim.left("other/p").is_some(), "{namespaces}, {taint}, {start}");
        }
    }
}

#[test]
fn evictions_that_are_slow_but_answered_make_no_failover_late() {
    let mut sim = Sim::new();
    (0..400).for_each(|n| sim.pod(&format!("slow{}/p{n}", n % 2), "", 0));
    sim.hold = |call| matches!(call, Call::Pod(it) if it.step == Step::Evict);
    sim.taint(&[UNREACHABLE]);
    for second in [4, 8, 12] {
        sim.run_to(second);
        sim.answer_held();
    }
    assert_eq!(sim.states(), [0; 3]);
}

#[test]
fn one_burst_of_429s_halves_the_calls_in_flight_once() {
    let mut sim = Sim::new();
    (0..200).for_each(|n| sim.pod(&format!("p{n}"), "k", 0));
    sim.hold = |call| matches!(call, Call::Pod(_));
    sim.taint(&["k"]);
    sim.script = Box::new(|_| Some(Outcome::Failed(too_many_requests(None))));
    sim.answer_held();
    assert_eq!(sim.held.len(), 16);
}
