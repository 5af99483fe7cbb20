//! Random histories, with random controls and policies.
//!
//! In a storm the network delays, drops and repeats, and replicas freeze and crash. Otherwise etcd is
//! restored from backups, and no failover or `deadline` may be late. Once the faults stop, no due pod
//! may remain.

use std::{num::NonZeroUsize, time::Duration};

use super::{
    TICK,
    promises::Lateness,
    replica::Wiring,
    server::{NODES, PLANNED, Server},
    tenants::{NAMESPACES, Tenant, Writes},
    workloads::{CORDON, DRAIN, NO_WAIT, SPOT, Set},
    world::World,
};
use crate::{
    engine::{Controls, NodeLimit, Obstacle, Progress, Settings},
    model::{OUT_OF_SERVICE, UNREACHABLE},
};

const FAULTS: Duration = Duration::from_secs(30);
/// Long enough for the wait after a denial, the time-outs, the spacing, the rate limit and a loop's back-off.
const CALM: Duration = Duration::from_secs(120);
/// Deployments go in waves, each with a time-out.
const CALM_FOR_DEPLOYMENTS: Duration = Duration::from_secs(200);

const SETS: [&str; 2] = ["web", "api"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Pods that no controller makes again, under every taint, with tenants that hang, fail and conflict.
    BarePods,
    /// Planned taints behind one budget that now and then lets a pod go, with admission rules and outages.
    OneBudget,
    /// Deployments that are replaced first, with the same tenants, and with rollouts, scaling and drains.
    Deployments,
    /// Only planned taints come and go, so no Deployment may ever be short of a Ready pod.
    GentleDeployments,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub evicted: u64,
    pub deleted: u64,
    pub replaced_first: u64,
    pub put_back: u64,
    pub drained: u64,
}

/// Plays one history. The replicas run as `tamper` leaves them, and are judged by the true controls.
pub fn play(seed: u64, tamper: fn(&mut Wiring)) -> Counts {
    let mut rng = fastrand::Rng::with_seed(seed);
    let kind = match rng.u8(0..15) {
        0..8 => Kind::BarePods,
        8..11 => Kind::OneBudget,
        11..14 => Kind::Deployments,
        _ => Kind::GentleDeployments,
    };
    let server = random_server(kind, &mut rng);
    let mut wiring = Wiring::sound(server.settings.controls);
    tamper(&mut wiring);
    let mut world = World::new(server, wiring, rng.fork());

    let mut lateness = Lateness::default();
    while world.server.time < FAULTS {
        meddle(&mut world, kind, &mut rng);
        if !world.server.stormy && matches!(kind, Kind::BarePods | Kind::Deployments) {
            world.server.back_up_or_restore();
            lateness.assert_bounded(&world.server);
        }
        world.tick();
    }

    end_the_faults(&mut world.server);
    let calm = if world.server.etcd.sets.is_empty() { CALM } else { CALM_FOR_DEPLOYMENTS };
    while !world.is_at_rest() {
        // A drain may be blocked or held for good, so in the end it is given up.
        if world.server.time == FAULTS + CALM_FOR_DEPLOYMENTS / 4 {
            end_the_drains(&mut world.server);
        }
        let is_overdue = world.server.time >= FAULTS + calm;
        assert!(
            !is_overdue,
            "a pod is forgotten, or a replica or a ReplicaSet never comes to rest"
        );
        world.tick();
    }
    if kind == Kind::GentleDeployments {
        assert_never_short(&world.server);
    }
    world.server.counts
}

fn random_server(kind: Kind, rng: &mut fastrand::Rng) -> Server {
    let mut controls = Controls {
        taint_settle: Duration::from_secs(if rng.bool() { 2 } else { 0 }),
        allow_holds: rng.bool(),
        loop_backoff: rng.bool(),
        max_affected_nodes: rng.bool().then_some(NodeLimit::Count(1)),
        removal_interval: rng.bool().then_some(3 * TICK),
    };
    // With every node tainted, the brake would keep all the pods.
    controls.max_affected_nodes.take_if(|_| kind == Kind::OneBudget);
    let is_gentle = kind == Kind::GentleDeployments;
    let settings = Settings {
        controls: if is_gentle { Controls::default() } else { controls },
        max_concurrent_removals: NonZeroUsize::new(rng.usize(1..5)).unwrap(),
        recovery_grace: Duration::from_secs(2),
        ..Server::settings(Duration::from_secs(if is_gentle { 30 } else { 3 }))
    };
    let mut server = Server::new(settings, rng.fork());
    (server.stormy, server.watches_are_prompt) = (rng.bool(), rng.bool());
    if !is_gentle && rng.u8(0..3) > 0 {
        server.reload();
    }
    match kind {
        Kind::BarePods => server.add_bare_pods(),
        Kind::OneBudget => {
            server.has_one_budget = true;
            server.add_bare_pods();
            for node in NODES {
                server.taint(node, &[PLANNED]);
            }
            if server.reloads.is_some() && rng.bool() {
                server.regime.space_deletes();
            }
        }
        Kind::Deployments | Kind::GentleDeployments => {
            server.set_replacing(true);
            for (name, namespace) in SETS.into_iter().zip(NAMESPACES) {
                let mut set = Set::of(namespace, rng.usize(1..5));
                set.sync_period = TICK * rng.u32(1..6);
                set.deployment.max_surge = Some(rng.usize(1..3));
                set.max_unavailable = rng.bool().then(|| rng.usize(0..2));
                set.start_up = Duration::from_secs(rng.u64(0..4));
                let nodes: Vec<_> = (0..set.replicas()).map(|_| pick(&NODES, rng)).collect();
                server.add_set(name, set, &nodes);
            }
        }
    }
    if matches!(kind, Kind::BarePods | Kind::Deployments) {
        for tenant in server.tenants.values_mut() {
            tenant.deletes_hang = rng.u8(0..8) == 0;
            tenant.misbehave(server.stormy, rng);
        }
    }
    server
}

/// What happens to the cluster in one tick.
fn meddle(world: &mut World, kind: Kind, rng: &mut fastrand::Rng) {
    let (server, is_rare) = (&mut world.server, rng.u8(0..6) == 0);
    match kind {
        // Between storms things change less often, once they have got going, or nothing would last long
        // enough to be late.
        Kind::BarePods if server.stormy || server.time < FAULTS / 4 || is_rare => server.meddle(),
        Kind::BarePods => {}
        Kind::OneBudget => {
            if is_rare {
                server.meddle();
            }
            server.meddle_with_budget();
        }
        Kind::Deployments | Kind::GentleDeployments => meddle_with_deployments(world, kind, rng),
    }
    if matches!(kind, Kind::BarePods | Kind::Deployments) {
        for tenant in world.server.tenants.values_mut() {
            if rng.u8(0..60) == 0 {
                tenant.misbehave(world.server.stormy, rng);
            }
        }
    }
}

fn meddle_with_deployments(world: &mut World, kind: Kind, rng: &mut fastrand::Rng) {
    let server = &mut world.server;
    // The first node is mostly left clean, so that replacements have somewhere to go.
    let (node, name) = (pick(&NODES[1..], rng), pick(&SETS, rng));
    let pod = rng.choice(server.etcd.pods.keys().cloned().collect::<Vec<_>>());
    match (rng.u8(0..80), server.etcd.sets.get_mut(name), pod) {
        (0..5, ..) => server.taint_if_stamps_can_tell(node, &[PLANNED]),
        (5..7, ..) => server.taint_if_stamps_can_tell(node, &[CORDON]),
        (7..10, ..) => server.taint_if_stamps_can_tell(node, &[]),
        (10, ..) => world.hand_over(),
        (11, ..) => world.restart(),
        (32..36, ..) => server.taint_if_stamps_can_tell(node, &[DRAIN]),
        (12..15, _, Some(pod)) => server.touch(&pod, Writes::Annotations),
        _ if kind == Kind::GentleDeployments => {}
        (15 | 16, ..) => {
            let second = pick(&[UNREACHABLE, OUT_OF_SERVICE, SPOT, NO_WAIT], rng);
            server.taint_if_stamps_can_tell(node, &[PLANNED, second]);
        }
        (17, ..) => server.taint_if_stamps_can_tell(NODES[0], &[PLANNED]),
        (18..21, _, Some(pod)) => server.set_ready(&pod, false),
        (21..23, Some(set), _) => set.scale(rng.usize(0..5)),
        (23, Some(set), _) => set.roll_out(),
        (24..26, Some(set), _) => set.has_room ^= true,
        (26, Some(set), _) => set.quota = set.quota.xor(Some(set.replicas())),
        (27, ..) if rng.u8(0..4) == 0 => drop(server.etcd.sets.remove(name)),
        (28, ..) => server.set_replacing(rng.u8(0..3) > 0),
        (29, ..) => server.hold(node, Duration::from_secs(rng.u64(0..5))),
        (30, ..) => server.reload(),
        (36, ..) => {
            let second = pick(&[PLANNED, UNREACHABLE, SPOT, CORDON], rng);
            server.taint_if_stamps_can_tell(node, &[DRAIN, second]);
        }
        (31, _, Some(pod)) => server.touch(&pod, Writes::Labels),
        _ => {}
    }
}

fn end_the_faults(server: &mut Server) {
    server.calm_down();
    server.tenants.values_mut().for_each(|it| *it = Tenant::default());
    for set in server.etcd.sets.values_mut() {
        (set.has_room, set.quota) = (true, None);
        set.wake();
    }
    if !server.etcd.sets.is_empty() {
        server.taint(NODES[0], &[]);
    }
}

fn end_the_drains(server: &mut Server) {
    for (name, (_, facts)) in server.etcd.nodes.clone() {
        if facts.arrivals.contains_key(DRAIN) {
            let others: Vec<_> = facts.arrivals.into_keys().filter(|&it| it != DRAIN).collect();
            server.taint(&name, &others);
        }
    }
}

/// Unless a wait was given up, which the Events say.
fn assert_never_short(server: &Server) {
    let gave_up = server.replacing.told.iter().any(|(_, progress)| {
        matches!(progress, Progress::TimedOut(_) | Progress::Skipped(Obstacle::NoSurgeSlot))
    });
    for (name, set) in server.etcd.sets.iter().filter(|_| !gave_up) {
        assert!(server.replacing.fewest[name] >= set.replicas(), "{name} was short of a Ready pod");
    }
}

pub fn pick(names: &[&'static str], rng: &mut fastrand::Rng) -> &'static str {
    names[rng.usize(0..names.len())]
}
