//! One replica, wired as the control loop wires it, and its unreliable line to the server.

use std::{collections::BTreeMap, num::NonZeroUsize, sync::Arc, time::Duration};

use super::{
    TICK,
    policies::labels,
    promises::Grounds,
    server::{DEFAULT_TOLERATION, NodeFacts, PDB_TIMEOUT, Server},
    tenants::{NAMESPACES, Reception},
    time_outs::Told,
};
use crate::{
    engine::{
        Answer, Call, Controls, Engine, Failure, FailureKind, Input, NamespaceEvent, Notice,
        NoticeKind, Outcome, PodCall, PodEvent, PodNotice, Precondition, Refusal, Reply, Role,
        Settings, Step, WatchKind,
        election::{Election, LeaseCall, LeaseReply, Timings},
        tests::sim::{server_error, settings},
    },
    model::{Defaults, Moment, NodeName, Now, Pod, ResourceVersion, Uid},
    policy::{Policy, Value},
};

const TIMINGS: Timings = Timings {
    lease_duration: Duration::from_secs(3),
    renew_deadline: Duration::from_secs(2),
    retry_period: Duration::from_millis(500),
};

/// How long a silent webhook keeps a call that has no time limit of its own.
const HANG: Duration = Duration::from_secs(20);

/// What a replica is started with.
#[derive(Clone, Copy)]
pub struct Wiring {
    pub controls: Controls,
    pub keeps_time_limits: bool,
    pub obeys: fn(&Value) -> bool,
    /// It tells the engine when it has become the leader.
    pub takes_over: bool,
    /// It tells the engine when a watch is down, and when a call has failed.
    pub admits_outages: bool,
    /// These change each pod and each outcome on its way to the engine.
    pub pods: fn(&mut Pod),
    pub outcomes: fn(&PodCall, &mut Outcome),
}

impl Wiring {
    /// Each pod seems to have a workload and a budget of its own.
    pub fn isolate_pods(&mut self) {
        self.pods = |pod| pod.workload = Some(pod.uid.clone());
        self.outcomes = |call, outcome| {
            if let Outcome::Refused(Refusal::Budget(name)) = outcome {
                name.clone_from(&call.pod.uid);
            }
        };
    }

    /// With no fault planted.
    pub fn sound(controls: Controls) -> Self {
        Self {
            controls,
            keeps_time_limits: true,
            obeys: |_| true,
            takes_over: true,
            admits_outages: true,
            pods: |_| {},
            outcomes: |_, _| {},
        }
    }
}

enum Message {
    Call(Call, Grounds),
    /// With the node as this read found it, if it is one.
    Reply(Reply, Option<NodeFacts>),
    LeaseCall(LeaseCall<u64>),
    LeaseReply(LeaseReply<u64>),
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
    wiring: Wiring,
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
    /// The calls that a silent webhook has, each with the time at which it times out.
    hanging: Vec<(Duration, PodCall)>,
    /// The pods whose last reply showed them as they were.
    fresh: Vec<Uid>,
    policy: Arc<Policy>,
    reloads: Option<u32>,
    /// When it gets the namespaces, if it is waiting for them.
    namespaces_due: Option<Duration>,
    opted_out: BTreeMap<Uid, Duration>,
    /// `None` while it stands by.
    told: Option<Told>,
    has_seen_taint: bool,
    knows_of_taints_from: Duration,
    rng: fastrand::Rng,
}

impl Replica {
    pub fn new(wiring: Wiring, server: &Server, mut rng: fastrand::Rng) -> Self {
        let settings = Settings {
            pdb_timeout: Some(PDB_TIMEOUT),
            recovery_grace: Duration::from_secs(2),
            max_concurrent_removals: NonZeroUsize::new(rng.usize(1..5)).unwrap(),
            controls: wiring.controls,
            defaults: Defaults {
                unreachable_seconds: DEFAULT_TOLERATION.as_secs().cast_signed(),
                override_stock: true,
                ..Defaults::STOCK
            },
            ..settings()
        };
        let identity = rng.u64(..).to_string();
        Self {
            engine: Engine::new(settings, rng.u64(..)),
            election: Election::new(identity.clone(), TIMINGS),
            wiring,
            identity,
            booted: server.time,
            frozen_until: Duration::ZERO,
            watches: Default::default(),
            network: Vec::new(),
            reads: BTreeMap::new(),
            paced: Vec::new(),
            hanging: Vec::new(),
            fresh: Vec::new(),
            policy: Arc::default(),
            reloads: None,
            namespaces_due: None,
            opted_out: BTreeMap::new(),
            told: None,
            has_seen_taint: false,
            knows_of_taints_from: Duration::ZERO,
            rng,
        }
    }

    pub fn is_leader(&self, server: &Server) -> bool {
        self.now(server).moment < self.election.leads_until()
    }

    pub fn tick(&mut self, server: &mut Server, stormy: bool) {
        match self.rng.u8(0..100) {
            0 if stormy => *self = Self::new(self.wiring, server, self.rng.fork()),
            1 if stormy => self.frozen_until = server.time + TICK * self.rng.u32(1..20),
            _ => {}
        }
        let is_cut_off = server.is_away() && self.wiring.admits_outages;
        if server.restored == Some(server.time) || is_cut_off {
            self.lose_the_server(server);
        }
        while let Some(index) = self.hanging.iter().position(|(at, _)| *at <= server.time) {
            self.fail_hanging(index, Failure::new(FailureKind::TimedOut, "no reply"), server);
        }
        let awake = server.time >= self.frozen_until;
        if awake {
            self.follow_policy(server);
            for kind in [WatchKind::Nodes, WatchKind::Pods].into_iter().filter(|_| !is_cut_off) {
                self.watch(kind, server, stormy);
            }
            self.act(server, stormy);
        }
        let receivable = |message: &Message| {
            awake || matches!(message, Message::Call(..) | Message::LeaseCall(_))
        };
        let mut messages = 0;
        while let Some(index) =
            self.network.iter().position(|(at, it)| *at <= server.time && receivable(it))
        {
            let (_, message) = self.network.remove(index);
            messages += 1;
            assert!(messages < 1000, "the replica calls without end");
            self.deliver(message, server, stormy);
            if awake {
                self.act(server, stormy);
            }
        }
    }

    pub fn is_at_rest(&self, server: &Server, braked: usize) -> bool {
        let status = self.engine.status(self.now(server).moment);
        status.in_sync
            && status.pods() == braked
            && self.network.is_empty()
            && self.hanging.is_empty()
    }

    fn now(&self, server: &Server) -> Now {
        Now { moment: Moment::START + server.time.saturating_sub(self.booted), wall: server.wall() }
    }

    /// The watches break, and so everything is listed again.
    fn lose_the_server(&mut self, server: &Server) {
        self.watches = Default::default();
        for kind in [WatchKind::Nodes, WatchKind::Pods] {
            self.engine.handle(Input::Lost(kind), self.now(server));
        }
    }

    /// The namespaces come a little after the first policy that reads them.
    fn follow_policy(&mut self, server: &Server) {
        let (now, changed) = (self.now(server), self.reloads != server.reloads);
        if changed {
            self.reloads = server.reloads;
            let old = std::mem::replace(&mut self.policy, server.regime.policy(self.wiring.obeys));
            self.engine.handle(Input::Policy(self.policy.clone()), now);
            if !self.policy.node_keys.is_subset(&old.node_keys) {
                self.watches[WatchKind::Nodes as usize] = Watch::default();
                self.engine.handle(Input::Lost(WatchKind::Nodes), now);
            }
            if old.reader_of_namespaces().is_none() && self.policy.reader_of_namespaces().is_some()
            {
                self.namespaces_due = Some(server.time + TICK * self.rng.u32(0..4));
            }
        }
        let arrived = self.namespaces_due.take_if(|at| *at <= server.time).is_some();
        if (changed || arrived) && self.namespaces_due.is_none() {
            let all = NAMESPACES.map(|it| (it.into(), labels(server.regime.labelled.contains(it))));
            self.engine.handle(Input::Namespaces(NamespaceEvent::Listed(all.into())), now);
        }
    }

    fn take_notice(&mut self, PodNotice { pod, kind, .. }: PodNotice, time: Duration) {
        if let NoticeKind::Held { by: Refusal::OptOut(_), .. } = kind {
            self.opted_out.entry(pod.uid.clone()).or_insert(time);
        }
    }

    fn distort(&self, reply: &mut Reply) {
        match reply {
            Reply::ListPods(_, Ok(list)) => list.pods.iter_mut().for_each(self.wiring.pods),
            Reply::Pod(_, Outcome::Read(pod) | Outcome::DisruptionTargetSet(pod)) => {
                (self.wiring.pods)(pod)
            }
            Reply::Pod(call, outcome) => (self.wiring.outcomes)(call, outcome),
            _ => {}
        }
    }

    fn fail_hanging(&mut self, index: usize, failure: Failure, server: &Server) {
        let reply = Reply::Pod(self.hanging.remove(index).1, Outcome::Failed(failure));
        self.network.push((server.time, Message::Reply(reply, None)));
    }

    fn is_up_to_date(&self, server: &Server) -> bool {
        self.namespaces_due.is_none()
            && self.watches[WatchKind::Pods as usize].position >= Some(server.etcd.relabelled)
            && self.watches.iter().all(|it| it.up && server.time >= it.silent_until)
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
        let events = if kind == WatchKind::Nodes {
            &server.etcd.node_events
        } else {
            &server.etcd.pod_events
        };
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
        let position = watch.position.replace(server.etcd.version).unwrap_or_else(|| {
            let listed = match kind {
                WatchKind::Nodes => {
                    Input::NodesListed { nodes: server.nodes(), after_outage: false }
                }
                WatchKind::Pods => Input::PodsFrom(server.etcd.version),
            };
            self.engine.handle(listed, now);
            server.etcd.version
        });
        watch.up = true;
        self.engine.handle(Input::Connected(kind), now);
        for (_, event) in &events[events.partition_point(|it| it.0 <= position)..] {
            let mut event = event.clone();
            if let Input::Pod(PodEvent::Changed(pod)) = &mut event {
                if let Some(told) = self.told.as_mut().filter(|_| pod.evicted && !pod.terminating) {
                    told.eviction(pod, server.time);
                }
                (self.wiring.pods)(pod);
            }
            self.engine.handle(event, now);
        }
    }

    fn act(&mut self, server: &Server, stormy: bool) {
        let (now, leader) = (self.now(server).moment, self.is_leader(server));
        self.engine.advance(now);
        self.has_seen_taint |= self.engine.status(now).tainted_nodes > 0;
        if !leader {
            self.told = None;
        } else if self.told.is_none() {
            self.told = Some(Told::default());
            self.knows_of_taints_from =
                if self.has_seen_taint { Duration::ZERO } else { self.booted };
        }
        if self.wiring.takes_over {
            self.engine.set_role(if leader { Role::Leader } else { Role::Standby }, now);
        } else {
            self.engine.role = if leader { Role::Leader } else { Role::Standby };
        }
        while let Some(call) = self.engine.poll_call(self.now(server)) {
            if let Call::Abandon(uid) = &call {
                if let Some(index) = self.hanging.iter().position(|(_, it)| it.pod.uid == *uid) {
                    self.fail_hanging(index, Failure::abandoned(), server);
                }
                continue;
            }
            let grounds = match &call {
                Call::Pod(call)
                    if !matches!(call.step, Step::Read | Step::ClearDisruptionTarget) =>
                {
                    let (facts, at) = self.reads[&call.pod.node].clone();
                    assert!(server.time < at + Duration::from_secs(1), "the read is stale");
                    let braked = self.is_up_to_date(server) && server.case(&call.pod).is_braked();
                    let blind = call.precondition == Precondition::Uid
                        && !self.fresh.contains(&call.pod.uid);
                    assert!(!blind, "{} is written to with no version and no read", call.pod);
                    assert!(!braked, "{} goes past the brake at {:?}", call.pod, server.time);
                    Grounds {
                        node: facts,
                        regime: server.regime.clone(),
                        sent: server.time,
                        opted_out: self.opted_out.get(&call.pod.uid).copied(),
                        stuck: self.told.as_ref().and_then(|it| it.stuck_since(&call.pod)),
                        knows_of_taints_from: self.knows_of_taints_from,
                    }
                }
                // A pod that opts out has its condition cleared before its hold is told.
                Call::Pod(call)
                    if call.step == Step::ClearDisruptionTarget && call.pod.opt_out.is_some() =>
                {
                    self.opted_out.entry(call.pod.uid.clone()).or_insert(server.time);
                    Grounds::default()
                }
                _ => Grounds::default(),
            };
            self.send(
                Message::Call(call, Grounds { sent: server.time, ..grounds }),
                server,
                stormy,
            );
        }
        while let Some(notice) = self.engine.poll_notice() {
            if let Notice::Pod(notice) = notice {
                self.take_notice(notice, server.time);
            }
        }
        // An outage here is one that spares the Lease, as a flood of the other priority levels does.
        if (self.engine.status(now).watching || server.is_away())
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
            Message::Reply(mut reply, read) => {
                if let (Reply::ReadNode(call, _), Some(facts)) = (&reply, read) {
                    self.reads.insert(call.node.clone(), (facts, server.time));
                }
                if let Reply::Pod(call, outcome) = &reply {
                    self.fresh.retain(|it| *it != call.pod.uid);
                    let shown =
                        matches!(outcome, Outcome::Read(_) | Outcome::DisruptionTargetSet(_));
                    self.fresh.extend(shown.then(|| call.pod.uid.clone()));
                    self.told.iter_mut().for_each(|it| it.reply(call, outcome, server.time));
                }
                self.distort(&mut reply);
                return self.engine.finish(reply, now);
            }
            Message::LeaseCall(call) => {
                let reply =
                    (!request_lost).then(|| server.lease.answer(&self.identity, &call, TIMINGS));
                Message::LeaseReply(reply.filter(|_| !reply_lost).unwrap_or(LeaseReply::Failed))
            }
            Message::Call(call, _) if request_lost => Message::Reply(failed(call), None),
            Message::Call(call, _) if server.is_away() && self.wiring.admits_outages => {
                Message::Reply(failed(call), None)
            }
            Message::Call(Call::Pod(call), Grounds { sent, .. })
                if server.tenants[&*call.pod.namespace].reception(call.step)
                    == Reception::Hangs =>
            {
                let limit = call.time_limit.filter(|_| self.wiring.keeps_time_limits);
                return self.hanging.push((sent + limit.unwrap_or(HANG), call));
            }
            Message::Call(call, grounds) => {
                if repeated {
                    answer(server, call.clone(), &grounds);
                }
                let (reply, read) = answer(server, call.clone(), &grounds);
                if let Reply::Pod(call, Outcome::Evicted) = &reply
                    && !server.case_on(&call.pod, &grounds).is_past_controls()
                {
                    self.note_eviction(grounds.sent, server);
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

fn answer(server: &mut Server, call: Call, grounds: &Grounds) -> (Reply, Option<NodeFacts>) {
    match call {
        Call::ListPods(call) => {
            let list = server.pods_of(&call.node);
            (Reply::ListPods(call, Ok(list)), None)
        }
        Call::ReadNode(call) => {
            let (node, facts) = server.etcd.nodes[&call.node].clone();
            (Reply::ReadNode(call, Ok(Some(node))), Some(facts))
        }
        Call::Pod(call) => {
            let outcome = server.take_step(&call, grounds);
            (Reply::Pod(call, outcome), None)
        }
        Call::ReadNamespace(_) => unreachable!("the list has every namespace"),
        Call::Replacement(call) => (Reply::Replacement(call, Answer::Found(Vec::new())), None),
        Call::Abandon(_) => unreachable!("it is not sent"),
    }
}

pub fn failed(call: Call) -> Reply {
    match call {
        Call::ListPods(call) => Reply::ListPods(call, Err(server_error())),
        Call::ReadNamespace(name) => Reply::ReadNamespace(name, Err(server_error())),
        Call::ReadNode(call) => Reply::ReadNode(call, Err(server_error())),
        Call::Pod(call) => Reply::Pod(call, Outcome::Failed(server_error())),
        Call::Replacement(call) => Reply::Replacement(call, Answer::Failed(server_error())),
        Call::Abandon(_) => unreachable!("it is not sent"),
    }
}
