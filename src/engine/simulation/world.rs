//! The server and its two replicas, tick by tick.

use std::time::Duration;

use super::{
    TICK,
    replica::{Replica, TIMINGS, Wiring},
    server::Server,
};
use crate::engine::{Blockage, Status, election::tests::Store};

pub struct World {
    pub server: Server,
    pub wiring: Wiring,
    replicas: [Replica; 2],
    rng: fastrand::Rng,
}

impl World {
    pub fn new(server: Server, wiring: Wiring, mut rng: fastrand::Rng) -> Self {
        let replicas = [0, 1].map(|_| Replica::new(wiring, &server, rng.fork()));
        Self { server, wiring, replicas, rng }
    }

    pub fn tick(&mut self) {
        self.server.run_controllers();
        for replica in &mut self.replicas {
            replica.tick(&mut self.server);
        }
        let Self { server, replicas, .. } = self;
        assert!(
            !replicas.iter().all(|it| it.is_leader(server)),
            "two leaders at {:?}",
            server.time
        );
        server.look_at_replica_sets();
        server.time += TICK;
    }

    pub fn run_to(&mut self, second: u64) {
        while self.server.time < Duration::from_secs(second) {
            self.tick();
        }
    }

    /// Both replicas are replaced, and leave the Lease free.
    pub fn restart(&mut self) {
        self.replicas = [0, 1].map(|_| Replica::new(self.wiring, &self.server, self.rng.fork()));
        self.server.lease = Store::default();
        self.server.disturb(Duration::ZERO);
    }

    /// The leader is killed or frozen, so that its Lease runs out.
    pub fn hand_over(&mut self) {
        let gap = TIMINGS.lease_duration + 2 * TIMINGS.retry_period;
        let Self { server, wiring, replicas, rng } = self;
        if let Some(leader) = replicas.iter_mut().find(|it| it.is_leader(server)) {
            if rng.bool() {
                *leader = Replica::new(*wiring, server, rng.fork());
            } else {
                leader.frozen_until = server.time + gap;
            }
            server.disturb(gap);
        }
    }

    pub fn leader_status(&self) -> Status {
        self.replicas.iter().find(|it| it.is_leader(&self.server)).unwrap().status(&self.server)
    }

    /// Why the leader leaves the pod serving, if it does.
    pub fn blockage(&self, pod: &str) -> Option<Blockage> {
        let leader = self.replicas.iter().find(|it| it.is_leader(&self.server))?;
        leader.outlook(pod)?.blockage.as_deref().cloned()
    }

    /// Whether no pod is left to go but those that the brake keeps, and each `ReplicaSet` has just its own.
    pub fn is_at_rest(&self) -> bool {
        let Self { server, replicas, .. } = self;
        let Some(braked) = server.only_braked() else {
            return false;
        };
        // A pod with no ReplicaSet to go back to, or on a dead node, stays detached while the brake holds.
        let pods = server.etcd.pods.values();
        let detached = pods.map(|it| &it.pod).filter(|it| braked > 0 && it.detachment.is_some());
        let kept = detached.filter(|it| it.is_orphaned() || server.is_dead(&it.node)).count();
        (kept > 0 || server.are_replica_sets_whole())
            && replicas.iter().all(|it| it.is_at_rest(server, braked, kept))
    }
}
