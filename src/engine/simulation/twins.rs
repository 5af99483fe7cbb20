//! One history played twice, with `replaceFirst` and without: no workload is down for longer with it,
//! and no budget allows more.

use std::time::Duration;

use super::{
    TICK,
    histories::pick,
    replica::Wiring,
    server::{NODES, PLANNED, Server},
    tenants::NAMESPACES,
    workloads::Set,
    world::World,
};

/// A poll, and a pass of a busy controller.
const NOISE: Duration = Duration::from_secs(3);

/// How the workload fared.
#[derive(Debug)]
pub struct Fate {
    downtime: Duration,
    /// The fewest Ready pods, if it has a budget.
    fewest: Option<usize>,
}

/// Returns the downtime that replacing first saved.
pub fn compare(seed: u64, tamper: fn(&mut Wiring)) -> Duration {
    let (with, without) = (play(seed, true, tamper), play(seed, false, |_| {}));
    assert!(
        with.downtime <= without.downtime + NOISE,
        "it is down for longer: {with:?}, {without:?}"
    );
    assert!(with.fewest >= without.fewest, "its budget allows more: {with:?}, {without:?}");
    without.downtime.saturating_sub(with.downtime)
}

fn play(seed: u64, replaces: bool, tamper: fn(&mut Wiring)) -> Fate {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut set = Set::of(NAMESPACES[0], rng.usize(1..4));
    set.deployment.max_surge = Some(rng.usize(1..3));
    set.max_unavailable = rng.bool().then(|| rng.usize(0..2));
    set.quota = (rng.u8(0..3) == 0).then(|| set.replicas() + rng.usize(0..2));
    (set.start_up, set.sync_period) = (Duration::from_secs(rng.u64(1..8)), TICK * rng.u32(1..5));
    let has_budget = set.max_unavailable.is_some();
    let nodes: Vec<_> = (0..set.replicas()).map(|_| pick(&NODES[..2], &mut rng)).collect();

    let mut server = Server::new(Server::settings(Duration::from_secs(40)), rng.fork());
    server.add_set("web", set, &nodes);
    server.set_replacing(replaces);
    let mut wiring = Wiring::sound(server.settings.controls);
    tamper(&mut wiring);
    let mut world = World::new(server, wiring, rng.fork());

    let (moment, event) = (rng.u64(8..30), rng.u8(0..6));
    for second in 0..200 {
        world.run_to(second);
        let server = &mut world.server;
        if second == 10 {
            server.taint(NODES[0], &[PLANNED]);
        }
        let set = server.etcd.sets.get_mut("web").unwrap();
        match event {
            _ if second != moment => {}
            0 if set.quota.is_none() => set.roll_out(),
            1 if set.quota.is_none() => set.scale(set.replicas() + 1),
            2 => server.set_replacing(false),
            _ => {}
        }
    }
    assert!(world.is_at_rest());
    let record = &world.server.replacing;
    Fate {
        downtime: record.downtime.get("web").copied().unwrap_or_default(),
        fewest: has_budget.then(|| record.fewest["web"]),
    }
}
