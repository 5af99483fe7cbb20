//! Two electing replicas and an API server in virtual time, on a network that delays, drops and
//! repeats. Each history follows from its seed alone.
//!
//! The server checks every removal against the promises. After the faults stop, no due pod may
//! remain.

mod replica;
mod server;

use std::{env, panic, thread, time::Duration};

use self::{replica::Replica, server::Server};

const TICK: Duration = Duration::from_millis(250);
const STORM: Duration = Duration::from_secs(25);
/// Long enough for a hand-over, the longest toleration, a back-off and the budget's time-out.
const CALM: Duration = Duration::from_secs(22);

/// Plays one history, and returns how many pods were evicted and how many deleted.
fn play(seed: u64) -> [u64; 2] {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut server = Server::new(rng.fork());
    let mut replicas = [0, 1].map(|_| Replica::new(&server, rng.fork()));
    while server.time < STORM + CALM {
        server.time += TICK;
        let stormy = server.time < STORM;
        if stormy {
            server.meddle();
        }
        for replica in &mut replicas {
            replica.tick(&mut server, stormy);
        }
        assert!(
            !replicas.iter().all(|it| it.is_leader(&server)),
            "two leaders at {:?}",
            server.time
        );
    }
    server.assert_nothing_is_forgotten();
    for replica in &replicas {
        replica.assert_at_rest(&server);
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
            let Ok(more) = panic::catch_unwind(|| play(seed)) else {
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
        assert_eq!(play(seed), play(seed));
    }
}
