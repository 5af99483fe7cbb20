//! Timelines that random histories hit only once in tens of thousands.

use std::{num::NonZeroUsize, time::Duration};

use serde_json::json;

use super::sim::{NODE, Sim, server_error};
use crate::{
    engine::{Answer, Call, Outcome, ReplacementCall, Reply, Step},
    model::{Detachment, Effect, Node, OptOut, Pod, Taint, UNREACHABLE},
};

#[test]
fn newcomers_whose_calls_hang_leave_an_older_failover_the_time_that_it_has_left() {
    let mut sim = Sim::with(|it| it.max_concurrent_removals = NonZeroUsize::new(3).unwrap());
    sim.hang = |call| call.step != Step::Delete;
    sim.taint(&[UNREACHABLE]);
    for (second, name) in [(0, "a/old"), (4, "b/new"), (4, "c/new")] {
        sim.run_to(second);
        sim.pod(name, "", 0);
    }
    sim.run_to(60);
    assert!(sim.left("a/old").is_some_and(|it| it <= 12.0), "{:?}", sim.left("a/old"));
}

#[test]
fn an_opt_out_holds_a_pod_between_its_evictions_conflict_and_the_delete() {
    let mut sim = Sim::new();
    sim.set_rules("[]");
    sim.bind_with("p", NODE, &json!([]), |pod| pod.opt_out = Some(OptOut::DoNotDisrupt));
    sim.writes = Some(|_| {});
    sim.hold = |call| matches!(call, Call::Pod(it) if it.step == Step::Read);
    sim.taint(&["k"]);
    sim.set_rules("[{name: r, honorOptOuts: true, pdbTimeout: 50s}]");
    sim.release();
    sim.run_to(100);
    assert_eq!(sim.left("p"), Some(50.0));
}

#[test]
fn a_pod_that_opts_out_does_not_give_back_the_turn_that_another_has_just_used() {
    let mut sim = Sim::with(|it| it.controls.removal_interval = Some(Duration::from_millis(500)));
    sim.set_rules("[{name: r, honorOptOuts: true}]");
    for name in ["a", "b", "c"] {
        let opt_out = (name == "b").then_some(OptOut::DoNotDisrupt);
        sim.bind_with(name, NODE, &json!([]), |pod| pod.opt_out = opt_out);
    }
    // The node's read returns at the very moment at which the second pod gets its turn.
    sim.hold = |call| matches!(call, Call::ReadNode(_));
    sim.taint(&["k"]);
    sim.run_to(0.5);
    sim.release();
    sim.settle();
    sim.run_to(5);
    assert_eq!(sim.times("", Step::Evict), [0.5, 1.0]);
}

#[test]
fn a_delete_that_is_sent_again_is_spaced_from_one_that_ended_while_it_hung() {
    let mut sim = Sim::with(|it| it.pdb_timeout = Some(Duration::from_secs(10)));
    sim.budgets.insert("web".into(), 0);
    for name in ["web0", "web1"] {
        sim.pod(name, "", 0);
    }
    sim.hold = |call| matches!(call, Call::Pod(it) if it.step == Step::Delete);
    sim.taint(&["k"]);
    sim.run_to(11);
    sim.set_rules("[{name: r, deleteSpacing: 20s}]");
    let is_lost = |name: &str, step| name == "web1" && step == Step::Delete;
    sim.script =
        Box::new(move |it| is_lost(&it.pod.name, it.step).then(|| Outcome::Failed(server_error())));
    sim.release();
    sim.script = Box::new(|_| None);
    sim.run_to(100);
    assert_eq!([sim.left("web0"), sim.left("web1")], [Some(11.0), Some(31.0)]);
}

#[test]
fn an_old_search_that_shows_a_due_pod_as_detached_does_not_end_its_removal() {
    let mut sim = Sim::new();
    sim.budgets.insert("web".into(), 0);
    sim.pod("web0", "", 0);
    let marks = Detachment {
        hash: "h".into(),
        at: None,
        available_before: None,
        deployment: None,
        until: None,
        is_half_undone: false,
    };
    let as_it_was = Pod { detachment: Some(marks.into()), ..sim.pods["web0"].clone() };
    sim.edit("web0", |_| {});
    sim.taint(&["k"]);
    sim.run_to(5);
    let search = ReplacementCall::Search { not_older_than: as_it_was.version };
    sim.engine.finish(Reply::Replacement(search, Answer::Found(vec![as_it_was])), sim.now());
    sim.budgets.insert("web".into(), 1);
    // No read of its workload is answered here, so it waits out the put-back.
    sim.run_to(400);
    assert!(sim.left("web0").is_some());
}

#[test]
fn a_drain_that_left_and_came_back_unseen_settles_anew() {
    let mut sim = Sim::new();
    sim.set_rules("[{name: r, match: {taints: [d]}, drain: true, settle: 10s}]");
    sim.bind_with("p", NODE, &json!([]), |pod| pod.workload = Some("Job/p".into()));
    sim.taint(&[]);
    let no_schedule = vec![Taint::new("d", "", Effect::NoSchedule)];
    sim.put_node(Node { no_schedule, ..sim.nodes[NODE].clone() });
    sim.run_to(5);
    sim.freeze();
    // The taints are written, and nobody sees what they were in between.
    sim.taint(&[]);
    sim.relist(false);
    sim.run_to(30);
    assert_eq!(sim.left("p"), Some(15.0));
}
