//! Two electing replicas and an API server in virtual time, on a network that delays, drops and
//! repeats. Each history follows from its seed alone, and so do the controls that are on in it.
//!
//! Every removal is checked against [`promises`]. After the faults stop, no due pod may remain.

mod promises;
mod replica;
mod server;

use std::{env, panic, thread, time::Duration};

use self::{replica::Replica, server::Server};
use super::engine::{Controls, NodeLimit};

const TICK: Duration = Duration::from_millis(250);
const STORM: Duration = Duration::from_secs(25);
/// Long enough for a hand-over, the longest toleration, a back-off, the budget's time-out and the
/// rate limit.
const CALM: Duration = Duration::from_secs(26);

fn random_controls(rng: &mut fastrand::Rng) -> Controls {
    Controls {
        taint_settle: Duration::from_secs(if rng.bool() { 2 } else { 0 }),
        allow_holds: rng.bool(),
        max_affected_nodes: rng.bool().then_some(NodeLimit::Count(1)),
        removal_interval: rng.bool().then_some(3 * TICK),
    }
}

/// Plays one history, and returns how many pods were evicted and how many deleted.
///
/// The replicas run with the controls as `tamper` leaves them, and are judged by the true ones.
fn play(seed: u64, tamper: fn(&mut Controls)) -> [u64; 2] {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut controls = random_controls(&mut rng);
    let mut server = Server::new(controls, rng.fork());
    tamper(&mut controls);
    let mut replicas = [0, 1].map(|_| Replica::new(controls, &server, rng.fork()));
    while server.time < STORM + CALM {
        server.time += TICK;
        let stormy = server.time < STORM;
        if stormy {
            server.meddle();
        }
        for replica in &mut replicas {
            replica.tick(&mut server, stormy);
        }
        let two_leaders = replicas.iter().all(|it| it.is_leader(&server));
        assert!(!two_leaders, "two leaders at {:?}", server.time);
    }
    let braked = server.assert_nothing_is_forgotten();
    for replica in &replicas {
        replica.assert_at_rest(&server, braked);
    }
    server.removals
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

#[test]
fn the_promises_hold_in_every_history() {
    let first = setting("SIMULATION_SEED", 0);
    let histories = setting("SIMULATION_HISTORIES", 2000);
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let share = |thread: usize| {
        let seeds = (first..first + histories).skip(thread).step_by(threads);
        seeds.fold([0; 2], |[evicted, deleted], seed| {
            let Ok(more) = panic::catch_unwind(|| play(seed, |_| {})) else {
                panic!("replay with SIMULATION_SEED={seed} SIMULATION_HISTORIES=1");
            };
            [evicted + more[0], deleted + more[1]]
        })
    };
    let totals: Vec<_> = thread::scope(|scope| {
        let running: Vec<_> =
            (0..threads).map(|thread| scope.spawn(move || share(thread))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let [evicted, deleted] = [0, 1].map(|method| totals.iter().map(|it| it[method]).sum::<u64>());
    println!("{histories} histories, {evicted} evictions, {deleted} deletes");
    assert!(histories < 100 || evicted.min(deleted) > histories / 2, "the histories are too quiet");
}

#[test]
fn a_seed_replays_the_same_history() {
    for seed in 0..50 {
        assert_eq!(play(seed, |_| {}), play(seed, |_| {}));
    }
}

#[test]
fn a_fault_in_any_control_is_caught() {
    let faults: [(fn(&mut Controls), _); 4] = [
        (|it| it.taint_settle /= 2, "has not settled"),
        (|it| it.allow_holds = false, "is held"),
        (|it| it.max_affected_nodes = Some(NodeLimit::Count(2)), "past the brake"),
        (|it| it.removal_interval = it.removal_interval.map(|it| it / 2), "over the rate"),
    ];
    for (tamper, words) in faults {
        let failure = (0..200).find_map(|seed| panic::catch_unwind(|| play(seed, tamper)).err());
        let message = failure.and_then(|it| it.downcast::<String>().ok()).unwrap_or_default();
        assert!(message.contains(words), "{words}: {message}");
    }
}
