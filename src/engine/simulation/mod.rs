//! Two electing replicas and an API server in virtual time.
//!
//! Each [`replica`] drives the real engine as the control loop does. The [`server`] holds the truth, and
//! checks each write against the [`promises`], the [`time_outs`] and those of [`replacing`]. The [`histories`]
//! are random, and each follows from its seed alone. The [`timelines`] and those of [`draining`] are written out, and
//! the [`twins`] compare replacing first with not doing so.
//!
//! Of 15 histories, 8 have bare pods under every taint, in namespaces that hang calls, answer with any status
//! and write to their pods in a stream. 3 are maintenance behind a PDB, with admission rules and outages. 3
//! replace Deployments first, with drains, rollouts, scaling and hand-overs. 1 does that with only planned
//! taints, and no workload may ever be short of a Ready pod. A test plants a fault in each control, setting and
//! promise, and sees it caught.

mod draining;
mod histories;
mod policies;
mod promises;
mod replacing;
mod replica;
mod server;
mod tenants;
mod time_outs;
mod timelines;
mod twins;
mod workloads;
mod world;

use std::{env, panic, thread, time::Duration};

use self::{
    histories::{Counts, play},
    replica::Wiring,
};
use super::{Answer, NodeLimit, Outcome, Refusal};
use crate::{fixtures::taint, policy::Value};

const TICK: Duration = Duration::from_millis(250);

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

#[test]
fn the_promises_hold_in_every_history() {
    let first = setting("SIMULATION_SEED", 0);
    let histories = setting("SIMULATION_HISTORIES", 3000);
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let play_or_say_how = |seed| {
        panic::catch_unwind(|| play(seed, |_| {}))
            .unwrap_or_else(|_| panic!("replay with SIMULATION_SEED={seed} SIMULATION_HISTORIES=1"))
    };
    let share = |thread: usize| -> Vec<Counts> {
        (first..first + histories).skip(thread).step_by(threads).map(play_or_say_how).collect()
    };
    let all: Vec<Counts> = thread::scope(|scope| {
        let running: Vec<_> =
            (0..threads).map(|thread| scope.spawn(move || share(thread))).collect();
        running.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let total = |count: fn(&Counts) -> u64| all.iter().map(count).sum::<u64>();
    for (what, total, least) in [
        ("evicted", total(|it| it.evicted), histories / 2),
        ("deleted", total(|it| it.deleted), histories / 2),
        ("replaced first", total(|it| it.replaced_first), histories / 8),
        ("put back", total(|it| it.put_back), histories / 12),
        ("drained", total(|it| it.drained), histories / 20),
    ] {
        println!("{histories} histories, {total} pods {what}");
        assert!(histories < 100 || total > least, "the histories are too quiet");
    }
}

#[test]
fn no_workload_is_down_for_longer_with_replace_first_and_no_budget_allows_more() {
    let compare = |seed| {
        panic::catch_unwind(|| twins::compare(seed, |_| {}))
            .unwrap_or_else(|_| panic!("in twins {seed}"))
    };
    let saved: Duration = (0..setting("SIMULATION_HISTORIES", 3000) / 20).map(compare).sum();
    println!("replacing first saved {saved:?} of downtime");

    // An engine that never sees that no replacement was created evicts the pod while it is detached.
    let hides_the_quota: fn(&mut Wiring) = |it| {
        it.answers = |answer| {
            if let Answer::WorkloadRead(read) = answer {
                let others = read.replicas.iter().filter(|it| it.pod.detachment.is_none()).count();
                read.workload
                    .replica_sets
                    .values_mut()
                    .flatten()
                    .for_each(|it| it.replicas = others);
            }
        };
    };
    let breach = |seed| panic::catch_unwind(|| twins::compare(seed, hides_the_quota)).err();
    let mut messages = (0..300).filter_map(breach).filter_map(|it| it.downcast::<String>().ok());
    assert!(messages.any(|it| it.contains("is down for longer")));
}

#[test]
fn a_seed_replays_the_same_history() {
    for seed in 0..50 {
        assert_eq!(play(seed, |_| {}), play(seed, |_| {}));
    }
}

#[test]
fn a_fault_in_any_control_or_in_the_time_limits_is_caught() {
    let faults: [(fn(&mut Wiring), _); 5] = [
        (|it| it.controls.taint_settle /= 2, "has not settled"),
        (|it| it.controls.allow_holds = false, "is held"),
        (
            |it| {
                it.controls.max_affected_nodes =
                    it.controls.max_affected_nodes.and(Some(NodeLimit::Count(2)));
            },
            "past the brake",
        ),
        (
            |it| it.controls.removal_interval = it.controls.removal_interval.map(|it| it / 3),
            "over the rate",
        ),
        (|it| it.keeps_time_limits = false, "is late"),
    ];
    for (tamper, words) in faults {
        assert!(is_caught(tamper, words), "{words}");
    }
}

#[test]
fn a_setting_of_the_policy_that_is_not_obeyed_is_caught() {
    let faults: [(fn(&mut Wiring), _); 7] = [
        (|it| it.obeys = |it| !matches!(it, Value::Ignore(_)), "is early"),
        (|it| it.obeys = |it| !matches!(it, Value::DefaultToleration(_)), "is early"),
        (|it| it.obeys = |it| !matches!(it, Value::Settle(_)), "has not settled"),
        (|it| it.obeys = |it| !matches!(it, Value::HonorOptOuts(_)), "has opted out"),
        (|it| it.obeys = |it| !matches!(it, Value::PdbTimeout(_)), "taken from its budget"),
        (|it| it.obeys = |it| !matches!(it, Value::DeleteSpacing(_)), "is not spaced"),
        (|it| it.obeys = |it| !matches!(it, Value::NodeDeadline(_)), "is late"),
    ];
    for (tamper, words) in faults {
        assert!(is_caught(tamper, words), "{words}");
    }
}

#[test]
fn a_time_out_or_a_delete_on_too_little_evidence_is_caught() {
    let faults: [(fn(&mut Wiring), _); 6] = [
        (|it| it.takes_over = false, "taken from its budget"),
        (|it| it.takes_over = false, "is not spaced"),
        (|it| it.admits_outages = false, "without the API server"),
        // Whoever refuses passes for the budget, so that they share one time-out.
        (
            |it| {
                it.outcomes = |_, outcome| {
                    if let Outcome::Refused(refusal) = outcome {
                        *refusal = Refusal::Budget("guard".into());
                    }
                };
            },
            "taken from its budget",
        ),
        (Wiring::isolate_pods, "healthy budget"),
        (Wiring::isolate_pods, "is not spaced"),
    ];
    for (tamper, words) in faults {
        assert!(is_caught(tamper, words), "{words}");
    }
}

#[test]
fn a_breach_of_each_promise_of_replacing_first_is_caught() {
    let faults: [(fn(&mut Wiring), _); 3] = [
        (
            |it| {
                it.answers = |answer| {
                    if let Answer::WorkloadRead(read) = answer {
                        read.replicas.iter_mut().for_each(|it| it.pod.ready = true);
                    }
                };
            },
            "is not available",
        ),
        (
            |it| {
                it.answers = |answer| {
                    if let Answer::WorkloadRead(read) = answer {
                        let sets = read.workload.replica_sets.values_mut().flatten();
                        sets.for_each(|it| it.replicas += 9);
                    }
                };
            },
            "has a surplus",
        ),
        (|it| it.sends_reattaches = false, "stays detached"),
    ];
    for (tamper, words) in faults {
        assert!(is_caught(tamper, words), "{words}");
    }
}

#[test]
fn a_drain_that_does_not_fail_safe_is_caught() {
    // The engine then treats it as any planned taint, with both its time-outs.
    let as_no_execute: fn(&mut Wiring) = |it| {
        it.nodes = |node| {
            let drains = node.no_schedule.extract_if(.., |it| !it.is_cordon());
            node.taints.extend(drains.map(|it| taint(&it.key)));
        };
    };
    for words in ["past a refusal under a drain", "drained without being replaced first"] {
        assert!(is_caught(as_no_execute, words), "{words}");
    }
}

/// A fault can break several promises. Some history must show it by the one with these words.
fn is_caught(tamper: fn(&mut Wiring), words: &str) -> bool {
    let breach = |seed| panic::catch_unwind(|| play(seed, tamper)).err()?.downcast::<String>().ok();
    let seed = (0..3000).find(|&seed| breach(seed).is_some_and(|it| it.contains(words)));
    println!("{words:?} is first caught by the seed {seed:?}");
    seed.is_some()
}
