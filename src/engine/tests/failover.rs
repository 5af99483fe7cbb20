//! A dead node's pods, when nobody is of good will.

use std::{num::NonZeroUsize, time::Duration};

use testbed::objects::tolerating;

use super::sim::{NODE, Sim, denied, server_error, too_many_requests};
use crate::{
    engine::{Call, Control, NodeLimit, Outcome, PodCall, Step},
    model::{HoldUntil, Moment, Node, OUT_OF_SERVICE, UNREACHABLE},
};

fn dying(set_up: impl FnOnce(&mut Sim)) -> Sim {
    let mut sim = Sim::new();
    sim.pod("p", "", 0);
    set_up(&mut sim);
    sim.taint(&[UNREACHABLE]);
    sim
}

#[test]
fn any_failure_of_the_eviction_or_of_the_condition_leads_to_the_delete() {
    for failure in [server_error(), denied()] {
        let fail = move |call: &PodCall| {
            (call.step != Step::Delete).then(|| Outcome::Failed(failure.clone()))
        };
        assert_eq!(dying(|sim| sim.script = Box::new(fail)).left("p"), Some(0.0));
    }
}

#[test]
fn the_servers_own_429_is_waited_out() {
    let busy = |_: &PodCall| Some(Outcome::Failed(too_many_requests(Some(1))));
    let mut sim = dying(|sim| sim.script = Box::new(busy));
    sim.run_to(100);
    assert_eq!(sim.times("p", Step::SetDisruptionTarget).len(), 0);
}

#[test]
fn the_eviction_and_the_condition_get_five_seconds_each_and_then_the_node_is_read_again() {
    for (untainted, want) in [(false, Some(10.0)), (true, None)] {
        let mut sim = dying(|sim| sim.hang = |call| call.step != Step::Delete);
        sim.run_to(9.9);
        sim.freeze();
        sim.taint(&[UNREACHABLE][usize::from(untainted)..]);
        if !untainted {
            sim.thaw();
        }
        sim.run_to(15);
        assert_eq!((sim.times("p", Step::SetDisruptionTarget), sim.left("p")), (vec![5.0], want));
    }
}

#[test]
fn hundreds_of_pods_whose_calls_all_hang_are_each_gone_in_fifteen_seconds() {
    let hangs: [fn(&PodCall) -> bool; 2] =
        [|it| it.step == Step::Evict, |it| it.step != Step::Delete];
    for (slots, namespaces) in [(1, 1), (1, 300), (4, 7), (32, 1), (32, 300)] {
        for (hang, spread) in hangs.into_iter().flat_map(|it| [(it, 1), (it, 30)]) {
            let mut sim =
                Sim::with(|it| it.max_concurrent_removals = NonZeroUsize::new(slots).unwrap());
            let name = |n: i32| format!("n{}/p{n}", n % namespaces);
            (0..300).for_each(|n| sim.pod(&name(n), "", (n % spread).into()));
            sim.hang = hang;
            sim.taint(&[UNREACHABLE]);
            sim.run_to(50);
            let late = |n| sim.left(&name(n)).unwrap_or(f64::MAX) - f64::from(n % spread);
            let worst = (0..300).map(late).fold(0.0, f64::max);
            assert!(
                worst <= 12.0,
                "{slots} slots, {namespaces} namespaces, over {spread} s: {worst}"
            );
        }
    }
}

#[test]
fn one_namespaces_hanging_evictions_cost_no_other_its_eviction() {
    let mut sim = Sim::with(|it| it.max_concurrent_removals = NonZeroUsize::new(4).unwrap());
    for n in 0..50 {
        sim.pod(&format!("a/p{n}"), "", 0);
        sim.pod(&format!("b/p{n}"), "", 0);
    }
    sim.hang = |call| call.step == Step::Evict && &*call.pod.namespace == "a";
    sim.taint(&[UNREACHABLE]);
    sim.run_to(15);
    assert_eq!((sim.times("b/", Step::Evict), sim.states()), (vec![0.0; 50], [0; 3]));
}

#[test]
fn a_planned_eviction_that_hangs_or_was_denied_is_not_waited_for_once_the_node_dies() {
    let troubles: [(fn(&mut Sim), _); 2] = [
        (|sim| sim.hang = |call| call.step == Step::Evict, 8.0),
        (
            |sim| {
                sim.script =
                    Box::new(|it| (it.step == Step::Evict).then(|| Outcome::Failed(denied())));
            },
            3.0,
        ),
    ];
    for (trouble, want) in troubles {
        let mut sim = Sim::new();
        sim.pod("p", "", 0);
        trouble(&mut sim);
        sim.taint(&["k"]);
        sim.run_to(3);
        sim.taint(&["k", UNREACHABLE]);
        sim.run_to(20);
        assert_eq!(sim.left("p"), Some(want));
    }
}

#[test]
fn only_dead_nodes_can_brake_a_failover() {
    for (others, want) in [("k", Some(0.0)), (UNREACHABLE, None)] {
        let mut sim = Sim::with(|it| it.controls.max_affected_nodes = Some(NodeLimit::Count(2)));
        for name in ["m", "n"] {
            sim.bind(name, name, &tolerating("", Some(900)));
            sim.taint_node(name, &[others]);
        }
        sim.pod("p", "", 0);
        sim.taint(&[UNREACHABLE]);
        assert_eq!(sim.left("p"), want);
    }
}

#[test]
fn a_failover_gets_the_rate_limits_next_turn() {
    let mut sim = Sim::with(|it| it.controls.removal_interval = Some(Duration::from_secs(10)));
    (0..5).for_each(|n| sim.pod(&format!("planned{n}"), "k", 0));
    sim.taint(&["k"]);
    sim.run_to(1);
    sim.bind("p", "dead", &tolerating("", Some(0)));
    sim.taint_node("dead", &[UNREACHABLE]);
    sim.run_to(100);
    assert_eq!(sim.left("p"), Some(10.0));
}

#[test]
fn dead_nodes_are_listed_first_even_if_they_die_in_line() {
    let mut sim = Sim::new();
    for index in 0..20 {
        sim.taint_node(&format!("a{index}"), &["k"]);
    }
    sim.taint_node("y", &[UNREACHABLE]);
    sim.taint_node("z", &[OUT_OF_SERVICE]);
    sim.hold = |call| matches!(call, Call::ListPods(_));
    sim.restart();
    let listed = |sim: &Sim, index: usize| match &sim.held[index] {
        Call::ListPods(list) => list.node.to_string(),
        other => panic!("{other:?}"),
    };
    assert_eq!([listed(&sim, 0), listed(&sim, 1)], ["z", "y"]);
    sim.taint_node("a9", &["k", UNREACHABLE]);
    sim.answer_held();
    assert_eq!(listed(&sim, 0), "a9");
}

#[test]
fn a_pod_is_overdue_on_a_dead_node_once_it_no_longer_tolerates_that_whatever_keeps_it() {
    let mut sim = Sim::with(|it| it.controls.allow_holds = true);
    sim.budgets.insert("web".into(), 0);
    sim.bind("web", NODE, &tolerating(UNREACHABLE, Some(300)));
    sim.taint(&["k"]);
    sim.run_to(30);
    sim.taint(&["k", UNREACHABLE]);
    sim.run_to(329);
    assert_eq!((sim.status().held.pods, sim.status().on_dead_nodes.pods), (1, 0));
    let hold = Some(HoldUntil::Time(sim.epoch + Duration::from_hours(1)));
    sim.put_node(Node { hold, ..sim.nodes[NODE].clone() });
    sim.run_to(400);
    let (status, due) = (sim.status(), Moment::START + Duration::from_secs(330));
    assert_eq!(status.delayed[Control::NodeHold as usize].pods, 1);
    assert_eq!((status.on_dead_nodes.pods, status.on_dead_nodes.oldest), (1, Some(due)));
}

#[test]
fn a_delete_with_no_reply_is_soon_sent_again_and_in_the_end_gets_all_the_time_it_needs() {
    let mut sim = dying(|sim| {
        sim.budgets.insert("p".into(), 0);
        sim.hang = |call| call.step == Step::Delete;
    });
    sim.run_to(20);
    let limits: Vec<_> = sim
        .calls
        .iter()
        .filter_map(|(_, call)| match call {
            Call::Pod(it) if it.step == Step::Delete => Some(it.time_limit.map(|it| it.as_secs())),
            _ => None,
        })
        .collect();
    assert_eq!(limits, [Some(11), None]);
    assert!(sim.times("p", Step::Delete)[1] < 12.0);
}
