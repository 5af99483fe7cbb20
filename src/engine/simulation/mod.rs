//! Two electing replicas and an API server in virtual time. Each history follows from its seed
//! alone, and so do the controls that are on in it, its [`policies`] and their reloads.
//!
//! In every history the [`tenants`] hang, fail and conflict with calls. In a storm the network also
//! delays, drops and repeats, and replicas freeze and crash. Otherwise etcd is restored from backups,
//! and no failover or `deadline` may be late. Every removal is checked against the [`promises`], and once the
//! faults stop no due pod may remain.
//!
//! One history in four is instead of maintenance behind one budget, which now and then lets a pod go, with
//! admission rules and outages. Those put the [`time_outs`] to the test.

mod policies;
mod promises;
mod replacing;
mod replica;
mod server;
mod tenants;
mod time_outs;

use std::{env, panic, thread, time::Duration};

use self::{
    promises::Lateness,
    replica::{Replica, Wiring},
    server::Server,
    tenants::Tenant,
};
use super::{Controls, NodeLimit, Outcome, Refusal};
use crate::policy::Value;

const TICK: Duration = Duration::from_millis(250);
const FAULTS: Duration = Duration::from_secs(30);
/// Long enough for the wait after a denial, the budget's time-out, the rate limit and a loop's back-off.
const CALM: Duration = Duration::from_secs(120);

fn random_controls(rng: &mut fastrand::Rng) -> Controls {
    Controls {
        taint_settle: Duration::from_secs(if rng.bool() { 2 } else { 0 }),
        allow_holds: rng.bool(),
        loop_backoff: rng.bool(),
        max_affected_nodes: rng.bool().then_some(NodeLimit::Count(1)),
        removal_interval: rng.bool().then_some(3 * TICK),
    }
}

/// Plays one history, and returns how many pods were evicted and how many deleted.
///
/// The replicas run as `tamper` leaves them, and are judged by the true controls.
fn play(seed: u64, tamper: fn(&mut Wiring)) -> [u64; 2] {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut wiring, is_maintenance) =
        (Wiring::sound(random_controls(&mut rng)), rng.u8(0..4) == 0);
    // With every node tainted, the brake would keep all the pods.
    wiring.controls.max_affected_nodes.take_if(|_| is_maintenance);
    let mut server = Server::new(wiring.controls, is_maintenance, rng.fork());
    if rng.u8(0..3) > 0 {
        server.reload();
        if is_maintenance && rng.bool() {
            server.regime.space_deletes();
        }
    }
    tamper(&mut wiring);
    let mut replicas = [0, 1].map(|_| Replica::new(wiring, &server, rng.fork()));
    let (stormy, mut lateness) = (rng.bool(), Lateness::default());
    if is_maintenance {
        server.taint_all();
    }
    while is_maintenance && server.time < FAULTS {
        if rng.u8(0..6) == 0 {
            server.meddle();
        }
        server.meddle_with_budget(!stormy);
        tick(&mut server, &mut replicas, stormy);
    }
    for tenant in server.tenants.values_mut() {
        tenant.deletes_hang = rng.u8(0..8) == 0;
        tenant.misbehave(stormy, &mut rng);
    }
    while server.time < FAULTS {
        // Between storms things change less often, once they have got going, or nothing would last
        // long enough to be late.
        if stormy || server.time < FAULTS / 4 || rng.u8(0..6) == 0 {
            server.meddle();
        }
        for tenant in server.tenants.values_mut() {
            if rng.u8(0..60) == 0 {
                tenant.misbehave(stormy, &mut rng);
            }
        }
        if !stormy {
            server.back_up_or_restore();
            lateness.assert_bounded(&server);
        }
        tick(&mut server, &mut replicas, stormy);
    }
    server.tenants.values_mut().for_each(|it| *it = Tenant::default());
    while !server
        .only_braked()
        .is_some_and(|pods| replicas.iter().all(|it| it.is_at_rest(&server, pods)))
    {
        assert!(
            server.time < FAULTS + CALM,
            "a pod is forgotten, or a replica never comes to rest"
        );
        tick(&mut server, &mut replicas, false);
    }
    server.removals
}

fn tick(server: &mut Server, replicas: &mut [Replica; 2], stormy: bool) {
    for replica in replicas.iter_mut() {
        replica.tick(server, stormy);
    }
    assert!(!replicas.iter().all(|it| it.is_leader(server)), "two leaders at {:?}", server.time);
    server.time += TICK;
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

/// Plays many histories, each of which counts two things that must not be rare.
fn in_every_history(histories: u64, counted: [&str; 2], play: fn(u64) -> [u64; 2]) {
    let first = setting("SIMULATION_SEED", 0);
    let histories = setting("SIMULATION_HISTORIES", histories);
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let share = |thread: usize| {
        let seeds = (first..first + histories).skip(thread).step_by(threads);
        seeds.fold([0; 2], |sums, seed| {
            let Ok(more) = panic::catch_unwind(|| play(seed)) else {
                panic!("replay with SIMULATION_SEED={seed} SIMULATION_HISTORIES=1");
            };
            [sums[0] + more[0], sums[1] + more[1]]
        })
    };
    let totals: Vec<_> = thread::scope(|scope| {
        let running: Vec<_> =
            (0..threads).map(|thread| scope.spawn(move || share(thread))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    for (index, what) in counted.into_iter().enumerate() {
        let total: u64 = totals.iter().map(|it| it[index]).sum();
        println!("{histories} histories, {total} pods {what}");
        assert!(histories < 100 || total > histories / 2, "the histories are too quiet");
    }
}

#[test]
fn the_promises_hold_in_every_history() {
    in_every_history(2000, ["evicted", "deleted"], |seed| play(seed, |_| {}));
}

/// Each needs a coincidence that comes once in tens of thousands of histories.
#[test]
fn the_promises_hold_in_the_rare_histories() {
    for seed in [21_949, 25_618, 49_015, 52_532] {
        play(seed, |_| {});
    }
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
        assert!(is_caught(|seed| play(seed, tamper), words), "{words}");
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
        assert!(is_caught(|seed| play(seed, tamper), words), "{words}");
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
        assert!(is_caught(|seed| play(seed, tamper), words), "{words}");
    }
}

/// A fault can break several promises. Some history must show it by the one with these words.
fn is_caught(play: impl Fn(u64) -> [u64; 2] + panic::RefUnwindSafe, words: &str) -> bool {
    let breach = |seed| panic::catch_unwind(|| play(seed)).err()?.downcast::<String>().ok();
    let seed = (0..3000).find(|&seed| breach(seed).is_some_and(|it| it.contains(words)));
    println!("{words:?} is first caught by the seed {seed:?}");
    seed.is_some()
}
