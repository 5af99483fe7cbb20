//! Histories with `ReplicaSet`s, for the sixth promise: no pod stays detached once its reason has gone,
//! and none is evicted on the strength of a replacement that is not available.
//!
//! In a gentle history only planned taints come and go, and no set may ever be short of a Ready pod.

mod cluster;
mod timelines;
mod world;

use std::time::Duration;

use self::{
    cluster::{NODES, Set},
    world::{Fault, World},
};
use super::{in_every_history, is_caught};
use crate::{
    engine::{Obstacle, Progress},
    model::{Pod, UNREACHABLE},
};

const SETS: [&str; 2] = ["web", "api"];
const FAULTS: Duration = Duration::from_secs(30);
const CALM: Duration = Duration::from_secs(200);

/// Plays one history, and returns how many pods were replaced first and how many put back.
fn play(seed: u64, fault: Option<Fault>) -> [u64; 2] {
    let mut world = World::new(seed);
    let mut rng = world.rng.fork();
    let gentle = rng.u8(0..3) == 0;
    (world.stormy, world.fault) = (rng.bool(), fault);
    for name in SETS {
        let mut set = Set::of(rng.usize(1..5));
        set.deployment().max_surge = Some(rng.usize(1..3));
        set.max_unavailable = rng.bool().then(|| rng.usize(0..2));
        set.start_up = Duration::from_secs(rng.u64(0..4));
        for _ in 0..set.replicas() {
            world.cluster.create(name, NODES[rng.usize(0..NODES.len())]);
        }
        world.cluster.sets.insert(name, set);
    }
    while world.cluster.time < FAULTS {
        meddle(&mut world, gentle, &mut rng);
        world.tick();
    }
    world.calm_down();
    world.cluster.taint(NODES[0], &[]);
    for set in world.cluster.sets.values_mut() {
        (set.has_room, set.has_quota, set.deployment().has_old_pods) = (true, true, false);
    }
    while !is_at_rest(&world) {
        assert!(
            world.cluster.time < FAULTS + CALM,
            "a pod is forgotten, or a set is not as it was"
        );
        world.tick();
    }
    let count =
        |which: fn(&Progress) -> bool| world.told.iter().filter(|it| which(&it.1)).count() as u64;
    let gave_up =
        count(|it| matches!(it, Progress::TimedOut(_) | Progress::Skipped(Obstacle::NoSurgeSlot)));
    for (name, set) in world.cluster.sets.iter().filter(|_| gentle && gave_up == 0) {
        assert!(world.fewest[name] >= set.replicas(), "{name} was short of a Ready pod");
    }
    [
        count(|it| matches!(it, Progress::Ready { .. })),
        count(|it| matches!(it, Progress::Cancelled(_))),
    ]
}

fn meddle(world: &mut World, gentle: bool, rng: &mut fastrand::Rng) {
    let (node, cluster) = (NODES[rng.usize(1..NODES.len())], &mut world.cluster);
    let pod = rng.choice(cluster.pods.keys().cloned().collect::<Vec<_>>());
    let name = SETS[rng.usize(0..SETS.len())];
    match (rng.u8(0..120), cluster.sets.get_mut(name)) {
        (0..5, _) => cluster.taint(node, &["planned"]),
        (5..7, _) => cluster.taint(node, &["cordon"]),
        (7..10, _) => cluster.taint(node, &[]),
        (10, _) => world.hand_over(rng.bool()),
        (11, _) => world.restart(),
        (12..15, _) if let Some(pod) = &pod => drop(cluster.write_pod(pod, |_| {})),
        _ if gentle => {}
        (15, _) => cluster.taint(node, &["planned", [UNREACHABLE, "spot", "now"][rng.usize(0..3)]]),
        (16, _) => cluster.taint(NODES[0], &["planned"]),
        (17..20, _) if let Some(pod) = &pod => drop(cluster.write_pod(pod, |it| it.ready = false)),
        (20..22, Some(set)) => set.scale(rng.usize(0..5)),
        (22, Some(set)) => set.deployment().has_old_pods ^= true,
        (23..25, Some(set)) => set.has_room ^= true,
        (25, Some(set)) => set.has_quota ^= true,
        (26, _) if rng.u8(0..4) == 0 => drop(cluster.sets.remove(name)),
        (27, _) => world.set_replacing(rng.u8(0..3) > 0),
        _ => {}
    }
}

/// Whether each set has just its own pods, Ready on nodes where they may stay.
fn is_at_rest(world: &World) -> bool {
    let (cluster, (engine, now)) = (&world.cluster, world.leader());
    let is_settled = |pod: &Pod| {
        pod.ready
            && pod.detachment.is_none()
            && pod.replica_set.as_ref().is_some_and(|it| it.controller)
            && cluster.nodes[&pod.node].taints.is_empty()
    };
    let status = engine.status(now);
    cluster.pods.values().all(|it| is_settled(&it.pod))
        && cluster.sets.iter().all(|(name, set)| cluster.pods_of(name).count() == set.replicas())
        && status.pods() + status.detached.pods == 0
}

#[test]
fn the_sixth_promise_holds_in_every_history() {
    in_every_history(500, ["replaced first", "put back"], |seed| play(seed, None));
}

#[test]
fn a_breach_of_either_half_of_the_sixth_promise_is_caught() {
    let faults = [
        (Fault::SurveysShowAllReady, "is not available"),
        (Fault::ReattachesAreLost, "stays detached"),
    ];
    for (fault, words) in faults {
        assert!(is_caught(|seed| play(seed, Some(fault)), words), "{words}");
    }
}
