//! One replica, wired as the control loop wires it, and its unreliable line to the server.

use std::{collections::BTreeMap, num::NonZeroUsize, time::Duration};

use super::{
    TICK,
    server::{NodeFacts, PDB_TIMEOUT, Server},
};
use crate::domain::{
    election::{Election, LeaseCall, LeaseReply, Timings},
    engine::{
        Call, Controls, Engine, Input, Outcome, Reply, Settings, Step, WatchKind,
        tests::sim::{overloaded, settings},
    },
    model::{Moment, NodeName, Now, ResourceVersion},
};

const TIMINGS: Timings = Timings {
    lease_duration: Duration::from_secs(3),
    renew_deadline: Duration::from_secs(2),
    retry_period: Duration::from_millis(500),
};

enum Message {
    Call(Call, Sent),
    /// With the node as this read found it, if it is one.
    Reply(Reply, Option<NodeFacts>),
    LeaseCall(LeaseCall<u64>),
    LeaseReply(LeaseReply<u64>),
}

/// How things stood when a call was sent.
#[derive(Default)]
struct Sent {
    at: Duration,
    /// The node, as the last read found it.
    checked: NodeFacts,
}

/// How far a watch has got.
#[derive(Default)]
struct Watch {
    /// `None` until it has listed.
    position: Option<ResourceVersion>,
    up: bool,
    /// It delivers nothing before then, and does not say so.
    silent_until: Duration,
}

pub struct Replica {
    engine: Engine,
    election: Election<u64>,
    controls: Controls,
    identity: String,
    booted: Duration,
    frozen_until: Duration,
    watches: [Watch; 2],
    /// Messages on their way, each with the time at which it arrives.
    network: Vec<(Duration, Message)>,
    /// The last read of each node, and when its reply came.
    reads: BTreeMap<NodeName, (NodeFacts, Duration)>,
    /// When it sent each eviction that went through and counts against the rate limit.
    paced: Vec<Duration>,
    rng: fastrand::Rng,
}

impl Replica {
    pub fn new(controls: Controls, server: &Server, mut rng: fastrand::Rng) -> Self {
        let settings = Settings {
            pdb_timeout: Some(PDB_TIMEOUT),
            recovery_grace: Duration::from_secs(2),
            max_concurrent_removals: NonZeroUsize::new(rng.usize(1..5)).unwrap(),
            controls,
            ..settings()
        };
        let identity = rng.u64(..).to_string();
        Self {
            engine: Engine::new(settings, rng.u64(..)),
            election: Election::new(identity.clone(), TIMINGS),
            controls,
            identity,
            booted: server.time,
            frozen_until: Duration::ZERO,
            watches: Default::default(),
            network: Vec::new(),
            reads: BTreeMap::new(),
            paced: Vec::new(),
            rng,
        }
    }

    pub fn is_leader(&self, server: &Server) -> bool {
        self.now(server).moment < self.election.leads_until()
    }

    pub fn tick(&mut self, server: &mut Server, stormy: bool) {
        match self.rng.u8(0..100) {
            0 if stormy => *self = Self::new(self.controls, server, self.rng.fork()),
            1 if stormy => self.frozen_until = server.time + TICK * self.rng.u32(1..20),
            _ => {}
        }
        let awake = server.time >= self.frozen_until;
        if awake {
            self.watch(WatchKind::Nodes, server, stormy);
            self.watch(WatchKind::Pods, server, stormy);
            self.act(server, stormy);
        }
        let receivable = |message: &Message| {
            awake || matches!(message, Message::Call(..) | Message::LeaseCall(_))
        };
        while let Some(index) =
            self.network.iter().position(|(at, it)| *at <= server.time && receivable(it))
        {
            let (_, message) = self.network.remove(index);
            self.deliver(message, server, stormy);
            if awake {
                self.act(server, stormy);
            }
        }
    }

    pub fn assert_at_rest(&self, server: &Server, braked: usize) {
        let status = self.engine.status(self.now(server).moment);
        assert!(status.in_sync && status.pods() == braked, "{status:?}");
    }

    fn now(&self, server: &Server) -> Now {
        Now { moment: Moment::START + server.time.saturating_sub(self.booted), wall: server.wall() }
    }

    fn is_up_to_date(&self, server: &Server) -> bool {
        self.watches.iter().all(|it| it.up && server.time >= it.silent_until)
    }

    fn note_eviction(&mut self, sent: Duration, server: &Server) {
        let interval = server.controls.removal_interval.unwrap_or_default();
        let spaced = self.paced.iter().all(|other| other.abs_diff(sent) >= interval);
        assert!(spaced, "the eviction at {sent:?} is over the rate");
        self.paced.push(sent);
    }

    fn watch(&mut self, kind: WatchKind, server: &Server, stormy: bool) {
        let now = self.now(server);
        let watch = &mut self.watches[kind as usize];
        let events =
            if kind == WatchKind::Nodes { &server.node_events } else { &server.pod_events };
        match if stormy { self.rng.u8(0..60) } else { u8::MAX } {
            0..3 => watch.silent_until = server.time + TICK * self.rng.u32(1..16),
            fault @ (3 | 4) => {
                // The connection drops, and in one case of two the position has expired by the
                // next.
                watch.position = watch.position.filter(|_| fault == 3);
                (watch.up, watch.silent_until) = (false, server.time + TICK * self.rng.u32(1..8));
                self.engine.handle(Input::Lost(kind), now);
            }
            5 | 6 if watch.up => {
                let seen = events.partition_point(|it| Some(it.0) <= watch.position);
                if let Some((_, repeated)) = self.rng.choice(&events[..seen]) {
                    self.engine.handle(repeated.clone(), now);
                }
            }
            _ => {}
        }
        if server.time < watch.silent_until {
            return;
        }
        let position = watch.position.replace(server.version).unwrap_or_else(|| {
            let listed = match kind {
                WatchKind::Nodes => {
                    Input::NodesListed { nodes: server.nodes(), after_outage: false }
                }
                WatchKind::Pods => Input::PodsFrom(server.version),
            };
            self.engine.handle(listed, now);
            server.version
        });
        watch.up = true;
        self.engine.handle(Input::Connected(kind), now);
        for (_, event) in &events[events.partition_point(|it| it.0 <= position)..] {
            self.engine.handle(event.clone(), now);
        }
    }

    fn act(&mut self, server: &Server, stormy: bool) {
        let (now, leader) = (self.now(server).moment, self.is_leader(server));
        self.engine.advance(now);
        while let Some(call) =
            self.engine.poll_list(now).or_else(|| leader.then(|| self.engine.poll_removal(now))?)
        {
            let checked = match &call {
                Call::Pod(call) if !matches!(call.step, Step::Read | Step::Unmark) => {
                    let (facts, at) = self.reads[&call.pod.node].clone();
                    assert!(server.time < at + Duration::from_secs(1), "the read is stale");
                    let braked = self.is_up_to_date(server) && server.is_braked(&call.pod.name);
                    assert!(!braked, "{} goes past the brake at {:?}", call.pod, server.time);
                    facts
                }
                _ => NodeFacts::default(),
            };
            self.send(Message::Call(call, Sent { at: server.time, checked }), server, stormy);
        }
        while self.engine.poll_notice().is_some() {}
        if self.engine.status(now).watching
            && let Some(call) = self.election.poll_call(now)
        {
            self.send(Message::LeaseCall(call), server, stormy);
        }
    }

    fn send(&mut self, message: Message, server: &Server, stormy: bool) {
        let ticks = if stormy && self.rng.u8(0..5) == 0 { self.rng.u32(1..8) } else { 0 };
        self.network.push((server.time + TICK * ticks, message));
    }

    fn deliver(&mut self, message: Message, server: &mut Server, stormy: bool) {
        let now = self.now(server);
        let fate = if stormy { self.rng.u8(0..24) } else { u8::MAX };
        let (request_lost, reply_lost, repeated) = (fate == 0, fate == 1, fate == 2);
        let reply = match message {
            Message::LeaseReply(reply) => return self.election.finish(reply, now.moment),
            Message::Reply(reply, read) => {
                if let (Reply::ReadNode(call, _), Some(facts)) = (&reply, read) {
                    self.reads.insert(call.node.clone(), (facts, server.time));
                }
                return self.engine.finish(reply, now);
            }
            Message::LeaseCall(call) => {
                let reply =
                    (!request_lost).then(|| server.lease.answer(&self.identity, &call, TIMINGS));
                Message::LeaseReply(reply.filter(|_| !reply_lost).unwrap_or(LeaseReply::Failed))
            }
            Message::Call(call, _) if request_lost => Message::Reply(failed(call), None),
            Message::Call(call, Sent { at, checked }) => {
                if repeated {
                    answer(server, call.clone(), &checked);
                }
                let (reply, read) = answer(server, call.clone(), &checked);
                if let Reply::Pod(call, Outcome::Evicted) = &reply
                    && !server.is_off(&call.pod.name, &checked)
                {
                    self.note_eviction(at, server);
                }
                if reply_lost {
                    Message::Reply(failed(call), None)
                } else {
                    Message::Reply(reply, read)
                }
            }
        };
        self.send(reply, server, stormy);
    }
}

fn answer(server: &mut Server, call: Call, checked: &NodeFacts) -> (Reply, Option<NodeFacts>) {
    match call {
        Call::ListPods(call) => {
            let list = server.pods_of(&call.node);
            (Reply::ListPods(call, Ok(list)), None)
        }
        Call::ReadNode(call) => {
            let (node, facts) = server.node(&call.node);
            (Reply::ReadNode(call, Ok(Some(node))), Some(facts))
        }
        Call::Pod(call) => {
            let outcome = server.take_step(&call, checked);
            (Reply::Pod(call, outcome), None)
        }
    }
}

fn failed(call: Call) -> Reply {
    match call {
        Call::ListPods(call) => Reply::ListPods(call, Err(overloaded())),
        Call::ReadNode(call) => Reply::ReadNode(call, Err(overloaded())),
        Call::Pod(call) => Reply::Pod(call, Outcome::Failed(overloaded())),
    }
}
