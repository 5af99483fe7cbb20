//! One replica, wired as the control loop wires it, and its unreliable line to the server.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    TICK,
    policies::labels,
    promises::Grounds,
    replacing::Replacing,
    server::{NodeFacts, Server},
    tenants::{NAMESPACES, Reception},
    time_outs::Told,
};
use crate::{
    engine::{
        Answer, Call, Controls, Engine, Failure, FailureKind, Input, NamespaceEvent, Notice,
        NoticeKind, Outcome, PodCall, PodEvent, PodNotice, PodOutlook, Precondition, Refusal,
        ReplacementCall, ReplacementStep, Reply, Role, Settings, Status, Step, WatchKind,
        election::{Election, LeaseCall, LeaseReply, Timings},
        tests::sim::{denied, server_error},
    },
    model::{Moment, Node, NodeName, Now, Pod, ResourceVersion, Uid},
    policy::{Policy, Value},
};

pub const TIMINGS: Timings = Timings {
    lease_duration: Duration::from_secs(3),
    renew_deadline: Duration::from_secs(2),
    retry_period: Duration::from_millis(500),
};

/// How long a silent webhook keeps a call that has no time limit of its own.
const HANG: Duration = Duration::from_secs(20);

/// How long a denied call waits to be made again.
const DENIED_RETRY: Duration = Duration::from_mins(1);

/// What a replica is started with.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fault that can be planted")]
pub struct Wiring {
    pub controls: Controls,
    pub keeps_time_limits: bool,
    pub obeys: fn(&Value) -> bool,
    /// It tells the engine when it has become the leader.
    pub takes_over: bool,
    /// It tells the engine when a watch is down, and when a call has failed.
    pub admits_outages: bool,
    pub sends_reattaches: bool,
    /// These change each pod, node, outcome and answer on its way to the engine.
    pub pods: fn(&mut Pod),
    pub nodes: fn(&mut Node),
    pub outcomes: fn(&PodCall, &mut Outcome),
    pub answers: fn(&mut Answer),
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
            sends_reattaches: true,
            answers: |_| {},
            pods: |_| {},
            nodes: |_| {},
            outcomes: |_, _| {},
        }
    }
}

/// What the network does to a call.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Delivered,
    RequestLost,
    ReplyLost,
    Repeated,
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
    pub frozen_until: Duration,
    node_watch: Watch,
    pod_watch: Watch,
    /// Messages on their way, each with the time at which it arrives.
    network: Vec<(Duration, Message)>,
    /// The last read of each node, and when its reply came.
    reads: BTreeMap<NodeName, (NodeFacts, Duration)>,
    /// When it sent each eviction that went through and counts against the rate limit.
    paced: Vec<Duration>,
    /// The calls that a silent webhook has, each with the time at which it times out.
    hanging: Vec<(Duration, Call)>,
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
        let settings = Settings { controls: wiring.controls, ..server.settings };
        let identity = rng.u64(..).to_string();
        Self {
            engine: Engine::new(settings, rng.u64(..)),
            election: Election::new(identity.clone(), TIMINGS),
            wiring,
            identity,
            booted: server.time,
            frozen_until: Duration::ZERO,
            node_watch: Watch::default(),
            pod_watch: Watch::default(),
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

    pub fn tick(&mut self, server: &mut Server) {
        match self.rng.u8(0..100) {
            0 if server.stormy => *self = Self::new(self.wiring, server, self.rng.fork()),
            1 if server.stormy => self.frozen_until = server.time + TICK * self.rng.u32(1..20),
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
        let watches = [WatchKind::Nodes, WatchKind::Pods].into_iter().filter(|_| !is_cut_off);
        if awake {
            self.follow_policy(server);
            watches.clone().for_each(|kind| self.watch(kind, server, server.stormy));
            self.act(server);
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
            self.deliver(message, server);
            if awake && server.watches_are_prompt {
                watches.clone().for_each(|kind| self.watch(kind, server, false));
            }
            if awake {
                self.act(server);
            }
        }
    }

    pub fn status(&self, server: &Server) -> Status {
        self.engine.status(self.now(server).moment)
    }

    pub fn outlook(&self, uid: &str) -> Option<PodOutlook> {
        self.engine.outlook(&uid.into())
    }

    pub fn is_at_rest(&self, server: &Server, braked: usize, detached: usize) -> bool {
        let status = self.status(server);
        status.in_sync
            && (status.pods(), status.detached.pods) == (braked, detached)
            && self.network.is_empty()
            && self.hanging.is_empty()
    }

    fn now(&self, server: &Server) -> Now {
        Now { moment: Moment::START + server.time.saturating_sub(self.booted), wall: server.wall() }
    }

    /// The watches break, and so everything is listed again.
    fn lose_the_server(&mut self, server: &Server) {
        (self.node_watch, self.pod_watch) = Default::default();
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
            let reads_more = !self.policy.node_keys.is_subset(&old.node_keys);
            if reads_more || self.policy.drain_taints != old.drain_taints {
                self.node_watch = Watch::default();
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

    fn take_notice(&mut self, notice: Notice, role: Role, server: &mut Server) {
        match notice {
            Notice::Pod(PodNotice {
                pod,
                kind: NoticeKind::Held { by: Refusal::OptOut(_), .. },
                ..
            }) => drop(self.opted_out.entry(pod.uid.clone()).or_insert(server.time)),
            Notice::Replacement(notice) if role == Role::Leader => server.note_replacement(notice),
            _ => {}
        }
    }

    fn distort(&self, reply: &mut Reply) {
        match reply {
            Reply::ListPods(_, Ok(list)) => list.pods.iter_mut().for_each(self.wiring.pods),
            Reply::Pod(_, Outcome::Read(pod) | Outcome::DisruptionTargetSet(pod)) => {
                (self.wiring.pods)(pod);
            }
            Reply::ReadNode(_, Ok(Some(node))) => (self.wiring.nodes)(node),
            Reply::Pod(call, outcome) => (self.wiring.outcomes)(call, outcome),
            Reply::Replacement(_, answer) => (self.wiring.answers)(answer),
            _ => {}
        }
    }

    fn fail_hanging(&mut self, index: usize, failure: Failure, server: &Server) {
        let reply = failed(self.hanging.remove(index).1, failure);
        self.network.push((server.time, Message::Reply(reply, None)));
    }

    fn watches(&self) -> [&Watch; 2] {
        [&self.node_watch, &self.pod_watch]
    }

    fn is_up_to_date(&self, server: &Server) -> bool {
        self.namespaces_due.is_none()
            && self.pod_watch.position >= Some(server.etcd.relabelled)
            && self.watches().iter().all(|it| it.up && server.time >= it.silent_until)
    }

    fn note_eviction(&mut self, sent: Duration, server: &Server) {
        let interval = server.settings.controls.removal_interval.unwrap_or_default();
        let spaced = self.paced.iter().all(|other| other.abs_diff(sent) >= interval);
        assert!(spaced, "the eviction at {sent:?} is over the rate");
        self.paced.push(sent);
    }

    fn watch(&mut self, kind: WatchKind, server: &Server, has_faults: bool) {
        let now = self.now(server);
        let (watch, events) = match kind {
            WatchKind::Nodes => (&mut self.node_watch, &server.etcd.node_events),
            WatchKind::Pods => (&mut self.pod_watch, &server.etcd.pod_events),
        };
        match if has_faults { self.rng.u8(0..60) } else { u8::MAX } {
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
                    let mut nodes = server.nodes();
                    nodes.iter_mut().for_each(self.wiring.nodes);
                    Input::NodesListed { nodes, after_outage: false }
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
            if let Input::NodeChanged(node) = &mut event {
                (self.wiring.nodes)(node);
            }
            self.engine.handle(event, now);
        }
    }

    /// One turn of the control loop.
    fn act(&mut self, server: &mut Server) {
        let now = self.now(server);
        self.engine.advance(now.moment);
        assert!(now.moment < self.engine.next_wake(), "the engine would spin");
        let role = if self.is_leader(server) { Role::Leader } else { Role::Standby };
        self.note_role(role, server);
        if !self.wiring.takes_over {
            self.engine.role = role;
        }
        self.engine.set_role(role, now.moment);
        while let Some(call) = self.engine.poll_call(now) {
            self.make_call(call, server);
        }
        while let Some(notice) = self.engine.poll_notice() {
            self.take_notice(notice, role, server);
        }
        // An outage here is one that spares the Lease, as a flood of the other priority levels does.
        if (self.status(server).watching || server.is_away())
            && let Some(call) = self.election.poll_call(now.moment)
        {
            self.send(Message::LeaseCall(call), server);
        }
    }

    fn note_role(&mut self, role: Role, server: &Server) {
        self.has_seen_taint |= self.status(server).tainted_nodes > 0;
        if role == Role::Standby {
            self.told = None;
        } else if self.told.is_none() {
            self.told = Some(Told::default());
            self.knows_of_taints_from =
                if self.has_seen_taint { Duration::ZERO } else { self.booted };
        }
    }

    fn make_call(&mut self, call: Call, server: &Server) {
        let grounds = match &call {
            Call::Abandon(uid) => {
                let is_it = |call: &Call| matches!(call, Call::Pod(it) if it.pod.uid == *uid);
                if let Some(index) = self.hanging.iter().position(|(_, call)| is_it(call)) {
                    self.fail_hanging(index, Failure::abandoned(), server);
                }
                return;
            }
            Call::Pod(call) => self.grounds_for(call, server),
            _ => Grounds::default(),
        };
        self.send(Message::Call(call, Grounds { sent: server.time, ..grounds }), server);
    }

    /// Checks what can be known as `call` is sent, and gives what the server is to judge it by.
    fn grounds_for(&mut self, call: &PodCall, server: &Server) -> Grounds {
        let (pod, time) = (&call.pod, server.time);
        let is_current = self.watches().iter().all(|it| it.position == Some(server.etcd.version));
        server.assert_may_leave(call, is_current);
        // A pod that opts out has its condition cleared before its hold is told.
        if call.step == Step::ClearDisruptionTarget && pod.opt_out.is_some() {
            self.opted_out.entry(pod.uid.clone()).or_insert(time);
        }
        if matches!(call.step, Step::Read | Step::ClearDisruptionTarget) {
            return Grounds::default();
        }
        let (facts, read_at) = self.reads[&pod.node].clone();
        assert!(time < read_at + Duration::from_secs(1), "the read is stale");
        let is_blind = call.precondition == Precondition::Uid && !self.fresh.contains(&pod.uid);
        assert!(!is_blind, "{pod} is written to with no version and no read");
        let is_known = self.is_up_to_date(server) && server.etcd.pods.contains_key(&pod.name);
        assert!(
            !(is_known && server.case(pod).is_braked()),
            "{pod} goes past the brake at {time:?}"
        );
        Grounds {
            node: facts,
            regime: server.regime.clone(),
            sent: time,
            opted_out: self.opted_out.get(&pod.uid).copied(),
            stuck: self.told.as_ref().and_then(|it| it.stuck_since(pod)),
            knows_of_taints_from: self.knows_of_taints_from,
        }
    }

    fn send(&mut self, message: Message, server: &Server) {
        let ticks = if server.stormy && self.rng.u8(0..5) == 0 { self.rng.u32(1..8) } else { 0 };
        self.network.push((server.time + TICK * ticks, message));
    }

    fn deliver(&mut self, message: Message, server: &mut Server) {
        let fate = match if server.stormy { self.rng.u8(0..24) } else { u8::MAX } {
            0 => Fate::RequestLost,
            1 => Fate::ReplyLost,
            2 => Fate::Repeated,
            _ => Fate::Delivered,
        };
        let reply = match message {
            Message::LeaseReply(reply) => {
                return self.election.finish(reply, self.now(server).moment);
            }
            Message::Reply(reply, read) => return self.take_reply(reply, read, server),
            Message::LeaseCall(call) => {
                let answer = || server.lease.answer(&self.identity, &call, TIMINGS);
                let reply = (fate != Fate::RequestLost).then(answer);
                let reply = reply.filter(|_| fate != Fate::ReplyLost);
                Some(Message::LeaseReply(reply.unwrap_or(LeaseReply::Failed)))
            }
            Message::Call(call, grounds) => self.reach_server(call, &grounds, fate, server),
        };
        if let Some(reply) = reply {
            self.send(reply, server);
        }
    }

    /// The reply to `call`, or `None` if it hangs.
    fn reach_server(
        &mut self,
        call: Call,
        grounds: &Grounds,
        fate: Fate,
        server: &mut Server,
    ) -> Option<Message> {
        let fails = |call, failure| Some(Message::Reply(failed(call, failure), None));
        let is_cut_off = server.is_away() && self.wiring.admits_outages;
        let is_dropped = is_reattach(&call) && !self.wiring.sends_reattaches;
        if fate == Fate::RequestLost || is_cut_off || is_dropped {
            return fails(call, server_error());
        }
        let reception = server.reception(&call);
        if reception != Reception::Normal {
            let is_denied =
                matches!(reception, Reception::Fails(FailureKind::Denied) | Reception::Forbidden);
            let wait = if is_denied { DENIED_RETRY } else { HANG + Duration::from_secs(5) };
            let Replacing { patches_excused_until, removals_excused_until, .. } =
                &mut server.replacing;
            let until = server.time + wait;
            match &call {
                Call::Pod(call) => removals_excused_until.insert(call.pod.name.clone(), until),
                Call::Replacement(ReplacementCall::Pod(pod, _)) => {
                    patches_excused_until.insert(pod.name.clone(), until)
                }
                _ => None,
            };
        }
        match (reception, &call) {
            (Reception::Hangs, _) => {
                let limit = call.time_limit().filter(|_| self.wiring.keeps_time_limits);
                if matches!(call, Call::Pod(_)) {
                    server.replacing.slots_taken_until = server.time + HANG;
                }
                self.hanging.push((grounds.sent + limit.unwrap_or(HANG), call));
                return None;
            }
            (Reception::Forbidden, Call::Replacement(call)) => {
                let reply = Reply::Replacement(call.clone(), Answer::Forbidden("no".into()));
                return Some(Message::Reply(reply, None));
            }
            (Reception::Fails(kind), Call::Replacement(_)) => {
                return fails(call, Failure { kind, ..denied() });
            }
            _ => {}
        }
        if fate == Fate::Repeated {
            answer(server, call.clone(), grounds);
        }
        let (reply, read) = answer(server, call.clone(), grounds);
        if let Reply::Pod(call, Outcome::Evicted) = &reply
            && !server.case_on(&call.pod, grounds).is_past_controls()
        {
            self.note_eviction(grounds.sent, server);
        }
        if fate == Fate::ReplyLost {
            return fails(call, server_error());
        }
        Some(Message::Reply(reply, read))
    }

    fn take_reply(&mut self, mut reply: Reply, read: Option<NodeFacts>, server: &Server) {
        match (&reply, read) {
            (Reply::ReadNode(call, _), Some(facts)) => {
                self.reads.insert(call.node.clone(), (facts, server.time));
            }
            (Reply::Pod(call, outcome), _) => {
                self.fresh.retain(|it| *it != call.pod.uid);
                let shown = matches!(outcome, Outcome::Read(_) | Outcome::DisruptionTargetSet(_));
                self.fresh.extend(shown.then(|| call.pod.uid.clone()));
                self.told.iter_mut().for_each(|it| it.reply(call, outcome, server.time));
            }
            _ => {}
        }
        self.distort(&mut reply);
        self.engine.finish(reply, self.now(server));
    }
}

fn is_reattach(call: &Call) -> bool {
    matches!(call, Call::Replacement(ReplacementCall::Pod(_, ReplacementStep::Reattach { .. })))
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
        Call::Replacement(call) => {
            let answer = server.answer_replacement(&call);
            (Reply::Replacement(call, answer), None)
        }
        Call::ReadNamespace(_) => unreachable!("the list has every namespace"),
        Call::Abandon(_) => unreachable!("it is not sent"),
    }
}

fn failed(call: Call, failure: Failure) -> Reply {
    match call {
        Call::ListPods(call) => Reply::ListPods(call, Err(failure)),
        Call::ReadNamespace(name) => Reply::ReadNamespace(name, Err(failure)),
        Call::ReadNode(call) => Reply::ReadNode(call, Err(failure)),
        Call::Pod(call) => Reply::Pod(call, Outcome::Failed(failure)),
        Call::Replacement(call) => Reply::Replacement(call, Answer::Failed(failure)),
        Call::Abandon(_) => unreachable!("it is not sent"),
    }
}
