//! Refusals, and the delete that may follow.

use std::{collections::BTreeSet, time::Duration};

use serde_json::json;
use testbed::objects::tolerating;

use super::sim::{NODE, Sim, server_error};
use crate::{
    engine::{Call, DeleteReason, Method, NoticeKind, Outcome, Refusal, Step, UrgentReason},
    model::{Moment, NOT_READY, UNREACHABLE},
};

/// Pods `web0`, `web1` and so on, due a second apart from second 0, behind a budget that allows
/// nothing.
fn guarded(pods: i64, timeout: Option<u64>) -> Sim {
    let mut sim = Sim::with(|it| it.pdb_timeout = timeout.map(Duration::from_secs));
    sim.budgets.insert("web".into(), 0);
    for index in 0..pods {
        sim.pod(&format!("web{index}"), "", index);
    }
    sim
}

fn web() -> Refusal {
    Refusal::Budget("web".into())
}

fn held_until(second: u64) -> NoticeKind {
    let until = Some(Moment::START + Duration::from_secs(second));
    NoticeKind::Held { by: web(), until }
}

fn is_mark(call: &Call) -> bool {
    matches!(call, Call::Pod(it) if it.step == Step::SetDisruptionTarget)
}

#[test]
fn a_held_pod_is_deleted_exactly_when_its_time_out_ends() {
    let mut sim = guarded(2, Some(60));
    sim.taint(&["k"]);
    sim.run_to(59);
    assert_eq!(sim.states(), [0, 0, 2]);
    sim.run_to(100);
    assert_eq!([sim.left("web0"), sim.left("web1")], [Some(60.0), Some(61.0)]);
    let deleted = NoticeKind::Removed(Method::Deleted(DeleteReason::TimedOut(web())));
    assert_eq!(sim.told("web0"), [held_until(60), deleted]);
}

#[test]
fn with_no_time_out_a_budget_holds_for_ever() {
    let mut sim = guarded(1, None);
    sim.taint(&["k"]);
    sim.run_to(2000);
    assert_eq!(sim.told("web0"), [NoticeKind::Held { by: web(), until: None }]);
}

#[test]
fn no_budget_holds_a_pod_on_a_dead_node() {
    for key in [NOT_READY, UNREACHABLE, "node.kubernetes.io/out-of-service"] {
        let mut sim = guarded(1, None);
        sim.taint(&[key]);
        assert_eq!(
            sim.told("web0"),
            [NoticeKind::Removed(Method::Deleted(DeleteReason::Overruled(
                UrgentReason::DeadNode,
                web()
            )))]
        );
    }
}

#[test]
fn a_held_pod_goes_when_it_falls_due_under_a_dead_node_taint_and_no_sooner() {
    let mut sim = guarded(0, None);
    sim.pod("web0", UNREACHABLE, 30);
    sim.taint(&["k"]);
    sim.run_to(10);
    sim.taint(&["k", UNREACHABLE]);
    sim.run_to(100);
    assert_eq!(sim.left("web0"), Some(40.0));
}

#[test]
fn the_pods_of_one_budget_share_their_probes() {
    let mut sim = guarded(50, None);
    sim.taint(&["k"]);
    sim.run_to(50);
    sim.calls.clear();
    sim.run_to(150);
    let probes = sim.times("web", Step::Evict);
    assert!((20..=60).contains(&probes.len()), "{}", probes.len());
    assert!(probes.windows(2).all(|pair| pair[1] - pair[0] < 5.0));
}

#[test]
fn a_success_sends_the_next_pod_at_once_in_deadline_order() {
    let mut sim = guarded(5, None);
    sim.taint(&["k"]);
    sim.run_to(20);
    sim.budgets.insert("web".into(), 3);
    sim.run_to(25);
    let first = sim.left("web0");
    assert!(first.is_some());
    assert_eq!(
        ["web1", "web2", "web3", "web4"].map(|pod| sim.left(pod)),
        [first, first, None, None]
    );
}

#[test]
fn the_time_out_starts_again_when_the_budget_lets_a_pod_go() {
    let mut sim = guarded(3, Some(60));
    sim.taint(&["k"]);
    sim.run_to(40);
    sim.budgets.insert("web".into(), 1);
    sim.run_to(200);
    let release = sim.left("web0").unwrap();
    for pod in ["web1", "web2"] {
        assert!((sim.left(pod).unwrap() - release - 60.0).abs() < 0.001);
        let told = sim.told(pod).into_iter().filter(|it| matches!(it, NoticeKind::Held { .. }));
        assert_eq!(told.count(), 2, "the later end is announced too");
    }
}

#[test]
fn the_time_out_starts_again_when_the_pod_is_due_anew() {
    let mut sim = guarded(1, Some(60));
    sim.taint(&["k"]);
    sim.run_to(50);
    sim.taint(&[]);
    sim.taint(&["k"]);
    sim.run_to(200);
    assert_eq!(sim.left("web0"), Some(110.0));
}

#[test]
fn a_pod_that_the_budget_would_let_go_is_not_stuck_behind_one_that_it_would_not() {
    let mut sim = guarded(4, None);
    sim.taint(&["k"]);
    sim.run_to(20);
    sim.budgets.clear();
    sim.script = Box::new(|call| (call.pod.name != "web3").then(|| Outcome::Refused(web())));
    sim.run_to(35);
    assert!(sim.left("web3").is_some());
}

#[test]
fn overload_after_a_refusal_does_not_run_into_a_delete() {
    let mut sim = guarded(1, Some(10));
    sim.taint(&["k"]);
    sim.script =
        Box::new(|call| (call.step == Step::Evict).then(|| Outcome::Failed(server_error())));
    sim.run_to(100);
    assert_eq!(sim.times("", Step::SetDisruptionTarget).len(), 0);
}

#[test]
fn a_terminating_namespace_leads_straight_to_a_delete() {
    let mut sim = Sim::new();
    sim.script =
        Box::new(|call| (call.step == Step::Evict).then_some(Outcome::NamespaceTerminating));
    sim.bind("p", NODE, &json!([]));
    sim.taint(&["k"]);
    assert_eq!(
        sim.told("p"),
        [NoticeKind::Removed(Method::Deleted(DeleteReason::NamespaceTerminating))]
    );
}

#[test]
fn a_pod_that_loses_its_grounds_between_the_two_writes_is_unmarked() {
    let reprieves: [fn(&mut Sim); 3] = [
        |sim| sim.taint(&[]),
        |sim| sim.tolerate("web0", &tolerating("", None)),
        // Still due, but now under a taint for which the budget counts.
        |sim| sim.taint(&["k"]),
    ];
    for reprieve in reprieves {
        let mut sim = guarded(1, None);
        sim.hold = is_mark;
        sim.taint(&[UNREACHABLE]);
        let patch = sim.held.remove(0);
        let reply = sim.answer(patch);
        assert_eq!(sim.with_condition.len(), 1);
        reprieve(&mut sim);
        sim.engine.finish(reply, sim.now());
        sim.settle();
        assert_eq!((sim.left("web0"), sim.with_condition.len()), (None, 0));
    }
}

#[test]
fn winding_down_finishes_a_marked_pod_and_begins_no_other() {
    let mut sim = guarded(2, None);
    sim.hold = is_mark;
    sim.taint(&[UNREACHABLE]);
    sim.engine.wind_down();
    sim.run_to(2);
    sim.release();
    assert_eq!((sim.left("web0"), sim.times("web1", Step::Evict)), (Some(2.0), vec![]));
}

#[test]
fn a_thousand_held_pods_cost_forty_calls_a_second_at_most_and_delay_no_free_pod() {
    for budgets in [1, 100, 1000] {
        let mut sim = guarded(0, None);
        for index in 0..1000 {
            let (budget, node) = (format!("b{:04}", index % budgets), format!("n{index}"));
            sim.bind(&format!("{budget}-{index}"), &node, &json!([]));
            sim.budgets.insert(budget, 0);
            sim.taint_node(&node, &["k"]);
        }
        sim.pod("free", "k", 30);
        sim.taint(&["k"]);
        sim.calls.clear();
        sim.run_to(60);
        assert!(sim.calls.len() <= 40 * 60, "{budgets}: {}", sim.calls.len());
        assert_eq!((sim.left("free"), sim.states()), (Some(30.0), [0, 0, 1000]));
        let probed: BTreeSet<_> = sim
            .calls
            .iter()
            .filter_map(|(_, call)| match call {
                Call::Pod(call) => call.pod.name.split_once('-').map(|it| it.0),
                _ => None,
            })
            .collect();
        assert_eq!(probed.len(), budgets, "each budget has had its turn");
    }
}
