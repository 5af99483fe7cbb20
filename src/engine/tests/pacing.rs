//! Calls that get nowhere have a bounded rate, however many pods make them.

use std::time::Duration;

use testbed::objects::tolerating;

use super::sim::{NODE, Sim, denied, server_error};
use crate::{
    engine::{Call, Outcome, PodCall, Refusal, Step},
    model::UNREACHABLE,
};

type Obstacle = fn(&PodCall) -> Option<Outcome>;

/// A webhook on evictions and on deletes, which fails closed.
const DEAD_WEBHOOK: Obstacle = |call| match call.step {
    Step::Evict => Some(Outcome::Refused(Refusal::Other("failed calling webhook".into()))),
    Step::Delete => Some(Outcome::Failed(server_error())),
    _ => None,
};

/// A thousand due pods in the namespace `stuck`, with a time-out of a minute.
fn stuck(obstacle: Obstacle, taint: &str) -> Sim {
    let mut sim = Sim::with(|it| it.pdb_timeout = Some(Duration::from_secs(60)));
    (0..1000).for_each(|n| sim.pod(&format!("stuck/p{n}"), "", 0));
    sim.script = Box::new(obstacle);
    sim.taint(&[taint]);
    sim
}

#[test]
fn a_thousand_stuck_pods_cost_as_little_after_their_time_out_as_before_and_soon_leave_once_they_can()
 {
    let table: [(Obstacle, &str); 5] = [
        (DEAD_WEBHOOK, "k"),
        (DEAD_WEBHOOK, UNREACHABLE),
        (|_| Some(Outcome::Failed(server_error())), "k"),
        (|_| Some(Outcome::Failed(denied())), "k"),
        (
            |call| match call.step {
                Step::Evict => Some(Outcome::NamespaceTerminating),
                _ => DEAD_WEBHOOK(call),
            },
            "k",
        ),
    ];
    for (number, (obstacle, taint)) in table.into_iter().enumerate() {
        let mut sim = stuck(obstacle, taint);
        for end in (10..=200).step_by(10) {
            sim.calls.clear();
            sim.run_to(end);
            let calls = sim.calls.iter().filter(|(_, it)| matches!(it, Call::Pod(_))).count();
            // One second's worth may have been saved up, and a probe can meet its time-out.
            assert!(calls <= 20 * 12, "{number}: {calls} calls in the 10 s to {end}");
            assert!(
                sim.times("", Step::SetDisruptionTarget).len() <= 80,
                "{number}: writes to {end}"
            );
        }
        sim.script = Box::new(|_| None);
        sim.run_to(231);
        assert_eq!(sim.states(), [0; 3], "{number}");
    }
}

#[test]
fn a_crowd_of_stuck_pods_delays_no_other_pods_first_retry() {
    for (name, taint) in [("other/p", "k"), ("stuck/new", "k"), ("stuck/new", UNREACHABLE)] {
        let mut sim = stuck(DEAD_WEBHOOK, taint);
        sim.run_to(400);
        // On a dead node a failed eviction is no retry yet: the delete follows at once.
        let failures = if taint == UNREACHABLE { 2 } else { 1 };
        let mut failures = std::iter::repeat_n(Outcome::Failed(server_error()), failures);
        sim.script = Box::new(move |call| match call.step {
            Step::Evict | Step::Delete if call.pod.name == name => failures.next(),
            _ => DEAD_WEBHOOK(call),
        });
        sim.bind(name, NODE, &tolerating("", Some(0)));
        sim.run_to(402);
        assert!(sim.left(name).is_some(), "{name} under {taint}");
    }
}
