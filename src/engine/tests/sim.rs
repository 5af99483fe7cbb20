//! A cluster in virtual time around one engine. Calls take no time unless they are held.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroUsize,
    sync::Arc,
    time::Duration,
};

use chrono::SubsecRound;
use serde_json::Value;
use testbed::objects::tolerating;

use crate::{
    engine::{OnRestart, *},
    fixtures::{decode_tolerations, policy, taint},
    model::{Defaults, Labels, Moment, Node, Now, Pod, ResourceVersion, Timestamp, Uid},
    policy::Policy,
};

/// The node that the short forms act on.
pub const NODE: &str = "node";

/// Gives a call's outcome in the server's place, or `None` to leave it to the server.
pub type Script = Box<dyn FnMut(&PodCall) -> Option<Outcome>>;

pub struct Sim {
    pub engine: Engine,
    pub settings: Settings,
    pub policy: Arc<Policy>,
    pub nodes: BTreeMap<String, Node>,
    pub pods: BTreeMap<String, Pod>,
    /// The disruptions that each budget allows. A budget covers the pods whose names start with its
    /// own.
    pub budgets: BTreeMap<String, u32>,
    /// The pods whose `DisruptionTarget` condition is True.
    pub with_condition: BTreeSet<String>,
    pub script: Script,
    pub reads_fail: Option<Failure>,
    /// The answer to the read of any namespace.
    pub namespace_reads: Result<Option<Labels>, Failure>,
    /// Calls for which this holds stay in `held` until [`Sim::release`].
    pub hold: fn(&Call) -> bool,
    pub held: Vec<Call>,
    /// Calls on pods for which this holds time out, at their limit or after the server's 34 s.
    pub hang: fn(&PodCall) -> bool,
    pub hanging: Vec<(Duration, PodCall)>,
    /// This changes each pod just before a call on it arrives.
    pub writes: Option<fn(&mut Pod)>,
    /// While this is `Some`, watch events gather in it.
    pub frozen: Option<Vec<Input>>,
    pub calls: Vec<(f64, Call)>,
    pub notices: Vec<(f64, PodNotice)>,
    pub node_notices: Vec<NodeNoticeKind>,
    /// What the wall clock showed at second 0. Changing it makes the clock jump.
    pub epoch: Timestamp,
    removed: BTreeMap<String, f64>,
    time: Duration,
    booted: Duration,
    version: u64,
}

pub fn settings() -> Settings {
    Settings {
        defaults: Defaults::STOCK,
        on_restart: OnRestart::Resume,
        recovery_grace: Duration::from_secs(60),
        pdb_timeout: Some(Duration::from_secs(600)),
        max_concurrent_removals: NonZeroUsize::new(32).unwrap(),
        controls: Controls::default(),
    }
}

pub fn server_error() -> Failure {
    Failure::new(FailureKind::Other, "server error")
}

pub fn too_many_requests(retry_after: Option<u64>) -> Failure {
    Failure {
        retry_after: retry_after.map(Duration::from_secs),
        ..Failure::new(FailureKind::Overloaded, "429")
    }
}

pub fn denied() -> Failure {
    Failure::new(FailureKind::Denied, "no")
}

impl Sim {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    /// An engine that is in sync with one untainted node, [`NODE`].
    pub fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = settings();
        change(&mut settings);
        let mut sim = Self {
            engine: Engine::new(settings, 1),
            settings,
            policy: Arc::default(),
            nodes: BTreeMap::new(),
            pods: BTreeMap::new(),
            budgets: BTreeMap::new(),
            with_condition: BTreeSet::new(),
            script: Box::new(|_| None),
            reads_fail: None,
            namespace_reads: Err(server_error()),
            hold: |_| false,
            held: Vec::new(),
            hang: |_| false,
            hanging: Vec::new(),
            writes: None,
            frozen: None,
            calls: Vec::new(),
            notices: Vec::new(),
            node_notices: Vec::new(),
            epoch: "2030-01-01T00:00:00Z".parse().unwrap(),
            removed: BTreeMap::new(),
            time: Duration::ZERO,
            booted: Duration::ZERO,
            version: 1,
        };
        sim.restart();
        sim.taint(&[]);
        sim
    }

    /// Replaces the engine with one that has seen nothing, and leads from its start as with no election.
    pub fn restart(&mut self) {
        let mut engine = Engine::new(self.settings, 1);
        engine.set_role(Role::Leader, Moment::START);
        self.restart_with(engine);
    }

    pub fn restart_with(&mut self, engine: Engine) {
        (self.engine, self.booted) = (engine, self.time);
        self.held.clear();
        self.engine.handle(Input::Policy(self.policy.clone()), self.now());
        self.relist(false);
    }

    /// It loses the leadership, and wins it back at once.
    pub fn lead_again(&mut self) {
        for role in [Role::Standby, Role::Leader] {
            self.engine.set_role(role, self.now().moment);
        }
    }

    /// Puts this YAML list of rules in force.
    pub fn set_rules(&mut self, rules: &str) {
        self.policy = policy(rules);
        self.send(Input::Policy(self.policy.clone()));
    }

    /// Ends any freeze the hard way: its events are lost, and everything is listed again.
    pub fn relist(&mut self, after_outage: bool) {
        self.frozen = None;
        let nodes = self.nodes.values().cloned().collect();
        self.send(Input::Lost(WatchKind::Pods));
        self.send(Input::NodesListed { nodes, after_outage });
        self.send(Input::PodsFrom(ResourceVersion(self.version)));
        self.heartbeat();
    }

    pub fn freeze(&mut self) {
        self.frozen = Some(Vec::new());
    }

    pub fn thaw(&mut self) {
        for input in self.frozen.take().unwrap() {
            self.engine.handle(input, self.now());
        }
        self.settle();
    }

    pub fn taint(&mut self, taints: &[&str]) {
        self.taint_node(NODE, taints);
    }

    /// Replaces a node's `NoExecute` taints, making the node if need be.
    pub fn taint_node(&mut self, name: &str, taints: &[&str]) {
        let node = Node {
            name: name.into(),
            uid: name.into(),
            version: ResourceVersion::default(),
            taints: taints.iter().map(|text| taint(text)).collect(),
            no_schedule: self.nodes.get(name).map(|it| it.no_schedule.clone()).unwrap_or_default(),
            taints_written: Some(self.timestamp()),
            hold: self.nodes.get(name).and_then(|it| it.hold.clone()),
            labels: self.nodes.get(name).map(|it| it.labels.clone()).unwrap_or_default(),
        };
        self.put_node(node);
    }

    pub fn put_node(&mut self, mut node: Node) {
        node.version = self.next_version();
        self.nodes.insert(node.name.to_string(), node.clone());
        self.send(Input::NodeChanged(node));
    }

    pub fn delete_node(&mut self) {
        let node = Node { version: self.next_version(), ..self.nodes.remove(NODE).unwrap() };
        self.send(Input::NodeDeleted(node));
    }

    /// Binds a pod that tolerates the taint with this key for so long.
    pub fn pod(&mut self, name: &str, key: &str, seconds: i64) {
        self.bind(name, NODE, &tolerating(key, Some(seconds)));
    }

    /// Binds a new pod, in place of any of that name. A name with a slash begins with its namespace.
    pub fn bind(&mut self, name: &str, node: &str, tolerations: &Value) {
        self.bind_with(name, node, tolerations, |_| {});
    }

    pub fn bind_with(
        &mut self,
        name: &str,
        node: &str,
        tolerations: &Value,
        change: impl FnOnce(&mut Pod),
    ) {
        self.delete_pod(name);
        let namespace = name.split_once('/').map_or("default", |it| it.0);
        let pod = Pod {
            uid: format!("{name}-{}", self.version).into(),
            tolerations: decode_tolerations(tolerations).into(),
            tolerating_since: Some(self.timestamp()),
            ..Pod::new(namespace.into(), name.into(), node.into())
        };
        self.pods.insert(name.into(), pod);
        self.edit(name, change);
    }

    pub fn tolerate(&mut self, name: &str, tolerations: &Value) {
        let tolerating_since = Some(self.timestamp());
        self.edit(name, |pod| {
            (pod.tolerations, pod.tolerating_since) =
                (decode_tolerations(tolerations).into(), tolerating_since);
        });
    }

    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Pod)) {
        self.write(name, change);
        self.settle();
    }

    pub fn delete_pod(&mut self, name: &str) {
        self.removed.remove(name);
        self.with_condition.remove(name);
        if let Some(mut pod) = self.pods.remove(name) {
            pod.version = self.next_version();
            self.send(Input::Pod(PodEvent::Deleted(pod)));
        }
    }

    /// Lets time pass until this second. The engine is woken only when it asks, or by a heartbeat.
    pub fn run_to(&mut self, second: impl Into<f64>) {
        let end = Duration::from_secs_f64(second.into());
        while self.time < end {
            let wake = self.engine.next_wake().since(self.now().moment);
            assert!(!wake.is_zero(), "the engine would spin");
            let next = self.hanging.iter().map(|it| it.0).fold(end, Duration::min);
            self.time += wake.min(WATCH_RENEWAL).min(next.saturating_sub(self.time));
            self.heartbeat();
            while let Some(index) = self.hanging.iter().position(|it| it.0 <= self.time) {
                self.fail_hanging(index, Failure::new(FailureKind::TimedOut, "no reply"));
            }
        }
    }

    /// Answers the held calls, and holds no more.
    pub fn release(&mut self) {
        self.hold = |_| false;
        self.answer_held();
    }

    pub fn answer_held(&mut self) {
        for call in std::mem::take(&mut self.held) {
            let reply = self.answer(call);
            self.engine.finish(reply, self.now());
        }
        self.settle();
    }

    /// The second at which the present pod of this name was removed.
    pub fn left(&self, name: &str) -> Option<f64> {
        self.removed.get(name).copied()
    }

    /// The seconds at which this step was taken, for pods whose names start so.
    pub fn times(&self, prefix: &str, step: Step) -> Vec<f64> {
        let wanted = |call: &Call| matches!(call, Call::Pod(it) if it.step == step && it.pod.name.starts_with(prefix));
        self.calls.iter().filter(|(_, call)| wanted(call)).map(|&(at, _)| at).collect()
    }

    pub fn told(&self, name: &str) -> Vec<NoticeKind> {
        let own = self.notices.iter().filter(|(_, notice)| notice.pod.name == name);
        own.map(|(_, notice)| notice.kind.clone()).collect()
    }

    /// How many pods are counting down, due and held.
    pub fn states(&self) -> [usize; 3] {
        let status = self.status();
        [status.counting_down, status.due.pods, status.held.pods]
    }

    pub fn status(&self) -> Status {
        self.engine.status(self.now().moment)
    }

    pub fn now(&self) -> Now {
        Now {
            moment: Moment::START + self.time.saturating_sub(self.booted),
            wall: self.epoch + self.time,
        }
    }

    pub fn send(&mut self, input: Input) {
        self.deliver(input);
        self.settle();
    }

    pub fn settle(&mut self) {
        let (now, second) = (self.now(), self.time.as_secs_f64());
        self.engine.advance(now.moment);
        let mut budget = 10_000;
        while let Some(call) = self.engine.poll_call(now) {
            budget -= 1;
            assert!(budget > 0, "the engine calls without end");
            match call {
                Call::Abandon(uid) => self.abandon(&uid),
                // No pod is detached here, and none is ever replaced.
                Call::Replacement(call @ ReplacementCall::Search { .. }) => {
                    self.engine.finish(Reply::Replacement(call, Answer::Found(Vec::new())), now);
                }
                Call::Replacement(_) => {}
                call => self.receive(call),
            }
        }
        while let Some(notice) = self.engine.poll_notice() {
            match notice {
                Notice::Pod(notice) => self.notices.push((second, notice)),
                Notice::Node(notice) => self.node_notices.push(notice.kind),
                Notice::Replacement(_) => {}
            }
        }
    }

    fn receive(&mut self, call: Call) {
        let now = self.now();
        self.calls.push((self.time.as_secs_f64(), call.clone()));
        if (self.hold)(&call) {
            self.held.push(call);
        } else if let Call::Pod(call) = &call
            && (self.hang)(call)
        {
            let limit = call.time_limit.unwrap_or(Duration::from_secs(34));
            self.hanging.push((self.time + limit, call.clone()));
        } else {
            let reply = self.answer(call);
            self.engine.finish(reply, now);
            self.engine.advance(now.moment);
        }
    }

    fn abandon(&mut self, uid: &Uid) {
        if let Some(index) = self.hanging.iter().position(|it| it.1.pod.uid == *uid) {
            self.fail_hanging(index, Failure::abandoned());
        }
    }

    fn fail_hanging(&mut self, index: usize, failure: Failure) {
        let (_, call) = self.hanging.remove(index);
        self.engine.finish(Reply::Pod(call, Outcome::Failed(failure)), self.now());
        self.settle();
    }

    /// What the API server would reply now.
    pub fn answer(&mut self, call: Call) -> Reply {
        let reachable = self.reads_fail.clone().map_or(Ok(()), Err);
        match call {
            Call::ListPods(call) => {
                let pods =
                    self.pods.values().filter(|pod| pod.node == call.node).cloned().collect();
                let version = ResourceVersion(self.version);
                Reply::ListPods(call, reachable.map(|()| PodList { version, pods }))
            }
            Call::ReadNamespace(name) => {
                let labels = self.namespace_reads.clone();
                Reply::ReadNamespace(name, reachable.and(labels))
            }
            Call::ReadNode(call) => {
                let node = self.nodes.get(&*call.node).cloned();
                Reply::ReadNode(call, reachable.map(|()| node))
            }
            Call::Pod(call) => {
                let outcome = (self.script)(&call).unwrap_or_else(|| self.take_step(&call));
                Reply::Pod(call, outcome)
            }
            Call::Replacement(_) | Call::Abandon(_) => unreachable!("it is not sent"),
        }
    }

    fn take_step(&mut self, call: &PodCall) -> Outcome {
        let name = call.pod.name.as_str();
        if let Some(change) = self.writes.filter(|_| self.pods.contains_key(name)) {
            self.write(name, change);
        }
        let Some(pod) = self.pods.get(name).cloned() else {
            return Outcome::Gone;
        };
        let is_stale = pod.uid != call.pod.uid
            || (call.precondition == Precondition::UidAndVersion
                && pod.version != call.pod.version);
        match call.step {
            Step::Read | Step::ClearDisruptionTarget if pod.uid != call.pod.uid => Outcome::Gone,
            Step::Read => Outcome::Read(pod),
            Step::ClearDisruptionTarget => {
                self.with_condition.remove(name);
                Outcome::DisruptionTargetCleared
            }
            Step::Evict => {
                match self.budgets.iter_mut().find(|(budget, _)| name.starts_with(*budget)) {
                    Some((budget, 0)) => {
                        return Outcome::Refused(Refusal::Budget(budget.as_str().into()));
                    }
                    Some((_, allowed)) => *allowed -= 1,
                    None => {}
                }
                if is_stale { Outcome::Stale } else { self.remove(name, Outcome::Evicted) }
            }
            _ if is_stale => Outcome::Stale,
            Step::SetDisruptionTarget => {
                self.with_condition.insert(name.into());
                Outcome::DisruptionTargetSet(self.write(name, |_| {}))
            }
            Step::Delete => self.remove(name, Outcome::Deleted),
        }
    }

    /// The watch shows the removal before the reply does, which is the harder order.
    fn remove(&mut self, name: &str, outcome: Outcome) -> Outcome {
        self.removed.insert(name.into(), self.time.as_secs_f64());
        self.with_condition.remove(name);
        self.write(name, |pod| pod.terminating = true);
        outcome
    }

    fn write(&mut self, name: &str, change: impl FnOnce(&mut Pod)) -> Pod {
        let version = self.next_version();
        let pod = self.pods.get_mut(name).unwrap();
        change(pod);
        pod.version = version;
        let pod = pod.clone();
        self.deliver(Input::Pod(PodEvent::Changed(pod.clone())));
        pod
    }

    fn deliver(&mut self, input: Input) {
        match &mut self.frozen {
            Some(backlog) => backlog.push(input),
            None => self.engine.handle(input, self.now()),
        }
    }

    fn heartbeat(&mut self) {
        self.deliver(Input::Connected(WatchKind::Nodes));
        self.send(Input::Connected(WatchKind::Pods));
    }

    fn next_version(&mut self) -> ResourceVersion {
        self.version += 1;
        ResourceVersion(self.version)
    }

    fn timestamp(&self) -> Timestamp {
        self.now().wall.trunc_subsecs(0)
    }
}
