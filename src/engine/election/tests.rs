//! Replicas and one Lease in virtual time.

use super::*;

const TICK: Duration = Duration::from_millis(50);

const TIMINGS: Timings = Timings {
    lease_duration: Duration::from_secs(15),
    renew_deadline: Duration::from_secs(10),
    retry_period: Duration::from_secs(2),
};

/// The Lease on the server. Its object is its version.
#[derive(Default)]
pub struct Store {
    pub lease: Option<Lease<u64>>,
    writes: u64,
}

impl Store {
    pub fn answer(
        &mut self,
        caller: &str,
        call: &LeaseCall<u64>,
        timings: Timings,
    ) -> LeaseReply<u64> {
        let (version, holder) = match *call {
            LeaseCall::Read => return LeaseReply::Read(self.lease.clone()),
            LeaseCall::Claim(version) => (version, Some(caller.to_owned())),
            LeaseCall::Release(version) => (Some(version), None),
        };
        if version != self.lease.as_ref().map(|it| it.object) {
            return LeaseReply::Conflict;
        }
        self.writes += 1;
        let record =
            Record { holder, duration: timings.lease_duration, renewal: self.writes.to_string() };
        LeaseReply::Written(self.lease.insert(Lease { record, object: self.writes }).clone())
    }
}

enum Message {
    Call(LeaseCall<u64>),
    Reply(LeaseReply<u64>),
}

struct Replica {
    election: Election<u64>,
    /// On its way, until this moment.
    message: Option<(Moment, Message)>,
    frozen: bool,
    cut_off: bool,
}

struct Cluster {
    store: Store,
    replicas: Vec<Replica>,
    now: Moment,
    rng: fastrand::Rng,
    /// The longest that a message takes, in ticks.
    latency: u32,
}

impl Cluster {
    /// Replica 0 leads, and the others start `offset` ticks later.
    fn new(replicas: usize, offset: u32) -> Self {
        let replica = |index: usize| Replica {
            election: Election::new(index.to_string(), TIMINGS),
            message: None,
            frozen: index > 0,
            cut_off: false,
        };
        let mut cluster = Self {
            store: Store::default(),
            replicas: (0..replicas).map(replica).collect(),
            now: Moment::START,
            rng: fastrand::Rng::with_seed(offset.into()),
            latency: 0,
        };
        cluster.run(TICK * (10 + offset % 40));
        cluster.replicas.iter_mut().for_each(|it| it.frozen = false);
        cluster.run(Duration::from_secs(5));
        assert_eq!(cluster.leader(), Some(0));
        cluster
    }

    /// The replica that would act now if it ran. There is never more than one.
    fn leader(&self) -> Option<usize> {
        let mut leaders = (0..self.replicas.len())
            .filter(|&it| self.now < self.replicas[it].election.leads_until());
        let leader = leaders.next();
        assert_eq!(leaders.next(), None, "two leaders at {:?}", self.now);
        leader
    }

    fn tick(&mut self) {
        self.now = self.now + TICK;
        for (index, replica) in self.replicas.iter_mut().enumerate() {
            let arrival = self.now + TICK * self.rng.u32(0..=self.latency);
            match replica.message.take_if(|(at, _)| *at <= self.now).map(|it| it.1) {
                Some(_) if replica.cut_off => replica.election.finish(LeaseReply::Failed, self.now),
                Some(Message::Call(call)) => {
                    let reply = self.store.answer(&index.to_string(), &call, TIMINGS);
                    replica.message = Some((arrival, Message::Reply(reply)));
                }
                Some(reply) if replica.frozen => replica.message = Some((self.now, reply)),
                Some(Message::Reply(reply)) => replica.election.finish(reply, self.now),
                None => {}
            }
            if !replica.frozen
                && let Some(call) = replica.election.poll_call(self.now)
            {
                replica.message = Some((arrival, Message::Call(call)));
            }
        }
        self.leader();
    }

    fn run(&mut self, span: Duration) {
        let end = self.now + span;
        while self.now < end {
            self.tick();
        }
    }

    fn time_until_leader_is(&mut self, want: Option<usize>) -> f64 {
        let start = self.now;
        while self.leader() != want {
            self.tick();
            assert!(self.now.since(start).as_secs() < 100);
        }
        self.now.since(start).as_secs_f64()
    }
}

#[test]
fn a_healthy_leader_keeps_the_lease() {
    let mut cluster = Cluster::new(2, 0);
    for _ in 0..2000 {
        cluster.tick();
        assert_eq!(cluster.leader(), Some(0));
    }
}

#[test]
fn a_resigned_lease_is_taken_within_one_retry_period() {
    for offset in 0..40 {
        let mut cluster = Cluster::new(2, offset);
        cluster.replicas[0].election.resign();
        assert_eq!(cluster.leader(), None);
        assert!(cluster.time_until_leader_is(Some(1)) < 2.5);
        assert!(cluster.replicas[0].election.has_left());
    }
}

#[test]
fn a_standby_that_resigns_writes_nothing() {
    let mut cluster = Cluster::new(2, 0);
    cluster.replicas[1].election.resign();
    assert!(cluster.replicas[1].election.has_left());
    assert!(cluster.replicas[1].election.poll_call(Moment::START + TICK * 9999).is_none());
}

#[test]
fn a_frozen_or_cut_off_leader_stops_well_before_the_standby_begins() {
    for offset in 0..80 {
        let mut cluster = Cluster::new(2, offset);
        cluster.replicas[0].frozen = offset < 40;
        cluster.replicas[0].cut_off = offset >= 40;
        let stopped = cluster.time_until_leader_is(None);
        let gap = cluster.time_until_leader_is(Some(1));
        assert!(stopped <= 10.0 && gap >= 5.0 && stopped + gap < 18.0, "{stopped} {gap}");

        (cluster.replicas[0].frozen, cluster.replicas[0].cut_off) = (false, false);
        cluster.run(Duration::from_secs(30));
        assert_eq!(cluster.leader(), Some(1));
    }
}

#[test]
fn deleting_the_lease_does_not_make_a_second_leader() {
    for offset in 0..40 {
        let mut cluster = Cluster::new(2, offset);
        cluster.store.lease = None;
        cluster.run(Duration::from_secs(30));
        assert_eq!(cluster.leader(), Some(0));
    }
}

#[test]
fn under_any_delays_freezes_and_cuts_there_is_one_leader_at_most_and_one_in_the_end() {
    for seed in 0..300 {
        let mut cluster = Cluster::new(3, seed);
        for _ in 0..20 {
            let rng = &mut cluster.rng;
            cluster.latency = [0, 20, 400][rng.usize(0..3)];
            let replica = &mut cluster.replicas[rng.usize(0..3)];
            (replica.frozen, replica.cut_off) = (rng.u8(0..3) == 0, rng.u8(0..3) == 0);
            let span = TICK * rng.u32(1..400);
            cluster.run(span);
        }
        cluster.latency = 0;
        for replica in &mut cluster.replicas {
            (replica.frozen, replica.cut_off) = (false, false);
        }
        cluster.run(Duration::from_secs(70));
        assert!(cluster.leader().is_some(), "seed {seed}");
    }
}
