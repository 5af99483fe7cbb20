//! Pods that are written to while they are being removed.

use testbed::objects::tolerating;

use super::sim::Sim;
use crate::{
    engine::{Call, DeleteReason, Method, NoticeKind, Outcome, Precondition, Step},
    model::{Pod, UNREACHABLE},
};

fn relabel(pod: &mut Pod) {
    pod.pdb_digest += 1;
}

/// The pod `web`, due at once, behind a budget that allows so many disruptions.
fn guarded(allowed: u32) -> Sim {
    let mut sim = Sim::new();
    sim.budgets.insert("web".into(), allowed);
    sim.pod("web", "", 0);
    sim
}

#[test]
fn a_conflict_is_decided_afresh_from_a_read() {
    let changes: [(fn(&mut Sim), _); 4] = [
        (|sim| sim.edit("p", |_| {}), Some(5.0)),
        (|sim| sim.tolerate("p", &tolerating("k", Some(9))), Some(9.0)),
        (|sim| sim.tolerate("p", &tolerating("k", None)), None),
        (|sim| sim.pod("p", "k", 0), None),
    ];
    for (change, want) in changes {
        let mut sim = Sim::new();
        sim.pod("p", "k", 5);
        sim.taint(&["k"]);
        sim.freeze();
        change(&mut sim);
        sim.run_to(15);
        assert_eq!((sim.left("p"), sim.times("p", Step::Read)), (want, vec![5.0]));
    }
}

#[test]
fn a_pod_that_is_written_to_all_the_time_leaves_for_one_disruption() {
    let mut sim = guarded(2);
    sim.writes = Some(|_| {});
    sim.taint(&["k"]);
    let removed = NoticeKind::Removed(Method::Deleted(DeleteReason::Allowed));
    assert_eq!((sim.told("web"), sim.budgets["web"]), (vec![removed], 1));
}

#[test]
fn a_budget_that_has_allowed_nothing_holds_it_until_the_time_out() {
    let mut sim = guarded(0);
    sim.writes = Some(|_| {});
    sim.taint(&["k"]);
    sim.run_to(700);
    assert_eq!(sim.left("web"), Some(600.0));
}

#[test]
fn on_a_dead_node_it_leaves_whatever_is_written() {
    let writes: [fn(&mut Pod); 2] = [|_| {}, relabel];
    for (write, allowed) in writes.into_iter().flat_map(|it| [(it, 0), (it, 9)]) {
        let mut sim = guarded(allowed);
        sim.writes = Some(write);
        sim.taint(&[UNREACHABLE]);
        assert_eq!(sim.left("web"), Some(0.0));
    }
}

#[test]
fn conflicts_that_allow_nothing_are_a_refusal_with_its_time_out() {
    let causes: [fn(&mut Sim); 2] = [
        |sim| sim.writes = Some(relabel),
        |sim| sim.script = Box::new(|it| (it.step == Step::Evict).then_some(Outcome::Contended)),
    ];
    for cause in causes {
        let mut sim = Sim::new();
        sim.pod("p", "k", 0);
        cause(&mut sim);
        sim.taint(&["k"]);
        sim.run_to(599);
        assert_eq!((sim.times("p", Step::SetDisruptionTarget), sim.states()), (vec![], [0, 0, 1]));
        sim.run_to(700);
        assert_eq!(sim.left("p"), Some(600.0));
    }
}

#[test]
fn an_edit_that_lands_before_any_call_but_the_last_saves_the_pod() {
    let edits: [fn(&mut Sim); 3] = [
        |sim| sim.edit("web", relabel),
        |sim| sim.tolerate("web", &tolerating("", None)),
        |sim| sim.pod("web", "", 900),
    ];
    // The eviction, the read and the condition, with the watch blind and with it awake.
    for (edit, round) in edits.into_iter().flat_map(|it| (0..6).map(move |round| (it, round))) {
        let mut sim = guarded(1);
        sim.writes = Some(|_| {});
        sim.hold = |call| matches!(call, Call::Pod(_));
        sim.taint(&["k"]);
        if round >= 3 {
            sim.freeze();
        }
        (0..round % 3).for_each(|_| sim.answer_held());
        edit(&mut sim);
        sim.writes = None;
        sim.release();
        sim.run_to(15);
        assert_eq!((sim.left("web"), sim.with_condition.len()), (None, 0), "{round}");
    }
}

#[test]
fn the_version_is_dropped_from_a_write_only_after_it_has_conflicted() {
    use {Precondition::*, Step::*};
    let mut sim = guarded(0);
    sim.writes = Some(|_| {});
    sim.taint(&[UNREACHABLE]);
    let calls = sim.calls.iter().filter_map(|(_, call)| match call {
        Call::Pod(call) => Some((call.step, call.precondition)),
        _ => None,
    });
    let want = [
        (Evict, UidAndVersion),
        (SetDisruptionTarget, UidAndVersion),
        (Read, Uid),
        (SetDisruptionTarget, Uid),
        (Delete, Uid),
    ];
    assert_eq!(calls.collect::<Vec<_>>(), want);
}

#[test]
fn a_release_that_a_delete_finishes_starts_the_time_out_again() {
    let mut sim = guarded(0);
    sim.pod("web2", "", 0);
    sim.writes = Some(|_| {});
    sim.taint(&["k"]);
    sim.run_to(300);
    sim.budgets.insert("web".into(), 1);
    sim.run_to(800);
    assert_eq!(sim.states(), [0, 0, 1]);
}

#[test]
fn a_conflict_that_answers_the_read_is_no_yes() {
    let mut sim = guarded(0);
    let mut replies = [Outcome::Contended, Outcome::Stale].into_iter();
    sim.script = Box::new(move |_| replies.next());
    sim.taint(&["k"]);
    sim.run_to(100);
    assert_eq!(sim.states(), [0, 0, 1]);
}

#[test]
fn on_a_dead_node_a_condition_that_always_conflicts_is_done_without() {
    let mut sim = guarded(0);
    sim.script = Box::new(|it| (it.step == Step::SetDisruptionTarget).then_some(Outcome::Stale));
    sim.taint(&[UNREACHABLE]);
    assert_eq!(sim.left("web"), Some(0.0));
}
