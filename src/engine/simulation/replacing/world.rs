//! A leader and a standby on an unreliable line to the [`Cluster`], held to the sixth promise.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::cluster::{Cluster, StoredPod};
use crate::{
    engine::{
        Answer, Call, Engine, Input, Notice, Outcome, PodCall, PodEvent, Progress, ReplacementCall,
        ReplacementStep, Reply, Role, Settings, Step, WatchKind,
        simulation::{TICK, replica::failed},
        tests::sim::{denied, server_error, settings},
    },
    fixtures::policy,
    model::{Effect, Moment, Now, ResourceVersion, UNSCHEDULABLE},
    policy::{Policy, Value},
};

pub const TIMEOUT: Duration = Duration::from_secs(20);

/// How soon a pod is put back, with no fault in the way: a poll of its `ReplicaSet`, and a little.
const PROMPTLY: Duration = Duration::from_secs(7);

struct Process {
    engine: Engine,
    booted: Duration,
    /// How far each watch has got; `None` until it has listed.
    positions: [Option<ResourceVersion>; 2],
    silent_until: [Duration; 2],
    /// Its calls and their replies, each with the time at which it arrives.
    network: Vec<(Duration, Result<Call, Reply>)>,
}

/// A fault planted between the engine and the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    SurveysShowAllReady,
    ReattachesAreLost,
}

pub struct World {
    pub cluster: Cluster,
    pub settings: Settings,
    /// The leader comes first.
    processes: Vec<Process>,
    policy: Arc<Policy>,
    pub stormy: bool,
    calm_from: Duration,
    pub fault: Option<Fault>,
    pub denies: fn(&ReplacementCall) -> bool,
    /// What the leaders told of each pod, and the seconds at which pods were removed.
    pub told: Vec<(String, Progress)>,
    pub outcomes: usize,
    pub removed: BTreeMap<String, (f64, Step)>,
    /// The fewest Ready pods that each set has had.
    pub fewest: BTreeMap<&'static str, usize>,
    /// Since when each detached pod has had no reason to be.
    needless: BTreeMap<String, Duration>,
    /// The size of each set at each tick.
    sizes: Vec<(Duration, &'static str, usize)>,
    /// The pods that could not be put back, which then take the ordinary path as they are.
    stuck: BTreeSet<String>,
    pub rng: fastrand::Rng,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut settings = Settings {
            pdb_timeout: Some(Duration::from_secs(30)),
            recovery_grace: Duration::ZERO,
            ..settings()
        };
        (settings.controls.allow_holds, settings.defaults.unreachable_seconds) = (true, 3);
        let mut world = Self {
            cluster: Cluster::new(),
            settings,
            processes: Vec::new(),
            policy: Arc::default(),
            stormy: false,
            calm_from: Duration::ZERO,
            fault: None,
            denies: |_| false,
            told: Vec::new(),
            outcomes: 0,
            removed: BTreeMap::new(),
            fewest: BTreeMap::new(),
            needless: BTreeMap::new(),
            sizes: Vec::new(),
            stuck: BTreeSet::new(),
            rng: fastrand::Rng::with_seed(seed),
        };
        world.set_replacing(true);
        world.restart();
        world
    }

    pub fn set_replacing(&mut self, on: bool) {
        self.set_rules(&format!(
            "[{{name: drains, match: {{taints: [{UNSCHEDULABLE}]}}, unblockDrain: {on}}}, \
              {{name: spot, match: {{taints: [spot]}}, deadline: 35s}}, \
              {{name: now, match: {{taints: [now]}}, replaceFirst: false}}, \
              {{name: all, replaceFirst: {on}, replaceTimeout: {TIMEOUT:?}}}]"
        ));
    }

    pub fn set_rules(&mut self, rules: &str) {
        self.policy = policy(rules);
        for process in &mut self.processes {
            process.engine.handle(Input::Policy(self.policy.clone()), process.now(&self.cluster));
            process.positions[0] = None;
        }
    }

    /// Both replicas are killed, and start again.
    pub fn restart(&mut self) {
        self.processes = vec![self.boot(), self.boot()];
    }

    /// The standby takes over. If the leader was `killed`, a new process takes its place.
    pub fn hand_over(&mut self, killed: bool) {
        if killed {
            self.processes[0] = self.boot();
        }
        self.processes.swap(0, 1);
    }

    /// Ends any storm. What failed in it may take the longest back-off to be retried.
    pub fn calm_down(&mut self) {
        self.calm_from = self.cluster.time
            + if std::mem::take(&mut self.stormy) { PROMPTLY } else { Duration::ZERO };
    }

    pub fn leader(&self) -> (&Engine, Moment) {
        (&self.processes[0].engine, self.processes[0].now(&self.cluster).moment)
    }

    pub fn run_to(&mut self, second: u64) {
        while self.cluster.time < Duration::from_secs(second) {
            self.tick();
        }
    }

    pub fn tick(&mut self) {
        self.cluster.reconcile();
        for index in [1, 0] {
            self.act(index);
            let mut messages = 0;
            while let Some(next) =
                self.processes[index].network.iter().position(|it| it.0 <= self.cluster.time)
            {
                let (_, message) = self.processes[index].network.remove(next);
                self.deliver(index, message);
                self.act(index);
                messages += 1;
                assert!(messages < 1000, "the replica calls without end");
            }
        }
        for (&name, set) in &self.cluster.sets {
            let ready = self.cluster.pods_of(name).filter(|it| it.pod.ready).count();
            self.fewest.entry(name).and_modify(|it| *it = ready.min(*it)).or_insert(ready);
            self.sizes.push((self.cluster.time, name, set.replicas()));
        }
        self.assert_none_stays_detached();
        self.cluster.time += TICK;
    }

    fn is_calm(&self) -> bool {
        !self.stormy && self.calm_from <= self.cluster.time
    }

    fn boot(&mut self) -> Process {
        let (positions, silent_until, network) = Default::default();
        let engine = Engine::new(self.settings, self.rng.u64(..));
        let mut process =
            Process { engine, booted: self.cluster.time, positions, silent_until, network };
        process.engine.handle(Input::Policy(self.policy.clone()), process.now(&self.cluster));
        process
    }

    fn act(&mut self, index: usize) {
        let process = &mut self.processes[index];
        let now = process.now(&self.cluster);
        for kind in [WatchKind::Nodes, WatchKind::Pods] {
            let fate = if self.stormy { self.rng.u8(0..100) } else { u8::MAX };
            process.watch(kind, fate, &self.cluster);
        }
        process.engine.advance(now.moment);
        assert!(now.moment < process.engine.next_wake(), "the engine would spin");
        process.engine.set_role(if index == 0 { Role::Leader } else { Role::Standby }, now.moment);
        while let Some(call) = self.processes[index].engine.poll_call(now) {
            if matches!(call, Call::Abandon(_)) {
                continue;
            }
            if let Call::Pod(call) = &call {
                self.assert_may_leave(call);
            }
            self.send(index, Ok(call));
        }
        let engine = &mut self.processes[index].engine;
        while let Some(notice) = engine.poll_notice() {
            if let (Notice::Replacement(notice), 0) = (notice, index) {
                self.outcomes += usize::from(notice.is_outcome);
                self.told.push((notice.pod.name.clone(), notice.progress));
            }
        }
    }

    fn send(&mut self, index: usize, message: Result<Call, Reply>) {
        let ticks = if self.stormy && self.rng.u8(0..5) == 0 { self.rng.u32(1..8) } else { 0 };
        self.processes[index].network.push((self.cluster.time + TICK * ticks, message));
    }

    fn deliver(&mut self, index: usize, message: Result<Call, Reply>) {
        let call = match message {
            Ok(call) => call,
            Err(reply) => {
                if let Reply::Replacement(
                    ReplacementCall::Pod(pod, ReplacementStep::Reattach { .. }),
                    Answer::Failed(_),
                ) = &reply
                {
                    self.stuck.insert(pod.name.clone());
                }
                let now = self.processes[index].now(&self.cluster);
                return self.processes[index].engine.finish(reply, now);
            }
        };
        let fate = if self.stormy { self.rng.u8(0..24) } else { u8::MAX };
        let reply = match &call {
            _ if fate == 0 => failed(call.clone()),
            Call::Replacement(it) if (self.denies)(it) => {
                Reply::Replacement(it.clone(), Answer::Failed(denied()))
            }
            Call::Replacement(it @ ReplacementCall::Pod(_, ReplacementStep::Reattach { .. }))
                if self.fault == Some(Fault::ReattachesAreLost) =>
            {
                Reply::Replacement(it.clone(), Answer::Failed(server_error()))
            }
            _ => self.answer(call.clone()),
        };
        self.send(index, Err(if fate == 1 { failed(call) } else { reply }));
    }

    fn answer(&mut self, call: Call) -> Reply {
        let mut reply = self.cluster.answer(call);
        match &mut reply {
            Reply::Pod(call, Outcome::Evicted | Outcome::Deleted) => {
                self.removed
                    .insert(call.pod.name.clone(), (self.cluster.time.as_secs_f64(), call.step));
            }
            Reply::Replacement(_, Answer::WorkloadRead(read_workload))
                if self.fault == Some(Fault::SurveysShowAllReady) =>
            {
                read_workload.replicas.iter_mut().for_each(|it| it.pod.ready = true);
            }
            Reply::Replacement(
                ReplacementCall::Pod(pod, ReplacementStep::Detach { .. }),
                Answer::Patched(_),
            ) if self.is_calm() => {
                let set = self.cluster.pods[&pod.name].set;
                let detached =
                    self.cluster.pods_of(set).filter(|it| it.pod.detachment.is_some()).count();
                let most =
                    self.cluster.sets.get(set).map_or(usize::MAX, |it| it.workload.max_surge());
                assert!(detached <= most, "{pod} is detached beyond maxSurge");
            }
            _ => {}
        }
        reply
    }

    /// The half of the promise that is about evictions, for a leader whose watches are up to date.
    fn assert_may_leave(&self, call: &PodCall) {
        let (cluster, pod) = (&self.cluster, &call.pod);
        if call.taint.effect != Effect::NoExecute {
            assert!(
                matches!(call.step, Step::Evict | Step::Read | Step::ClearDisruptionTarget),
                "{pod} is deleted for a drain"
            );
            assert!(
                pod.detachment.is_some() || call.step != Step::Evict,
                "{pod} is evicted for a drain, as it is"
            );
        }
        let is_current = self.processes[0].positions == [Some(cluster.version); 2];
        let (Some(marks), Some(StoredPod { set, .. })) =
            (&pod.detachment, cluster.pods.get(&pod.name))
        else {
            return;
        };
        let must_go = cluster.nodes[&pod.node].taints.iter().any(|it| *it.key != *"planned")
            || marks.at.is_some_and(|it| it + TIMEOUT <= cluster.wall() + TICK)
            || self.stuck.contains(&pod.name);
        let recent = self.sizes.iter().rev().take_while(|it| cluster.time <= it.0 + 2 * PROMPTLY);
        let wanted = recent.filter(|it| it.1 == *set).map(|it| it.2).min().unwrap_or(0);
        let available =
            cluster.pods_of(set).filter(|it| it.pod.ready && it.pod.detachment.is_none()).count();
        assert!(
            must_go
                || !is_current
                || call.step != Step::Evict
                || available >= wanted
                || !cluster.sets.contains_key(set),
            "{pod} is evicted for a replacement that is not available, at {:?}",
            cluster.time
        );
    }

    /// The other half, while nothing is in the way.
    fn assert_none_stays_detached(&mut self) {
        let (cluster, time) = (&self.cluster, self.cluster.time);
        let replaces =
            self.policy.written().iter().any(|it| it.values.contains(&Value::ReplaceFirst(true)));
        let is_needless = |it: &&StoredPod| {
            let (Some(marks), Some(set)) = (&it.pod.detachment, cluster.sets.get(it.set)) else {
                return false;
            };
            let has_reason = replaces
                && cluster.nodes[&it.pod.node].repelling_taints().next().is_some()
                && set
                    .workload
                    .deployment
                    .as_ref()
                    .is_some_and(|it| it.replicas > 0 && !it.has_old_pods)
                && marks.at.is_some_and(|it| cluster.wall() < it + TIMEOUT);
            !(has_reason || it.pod.terminating || cluster.is_dead(&it.pod.node))
        };
        let is_denied = |it: &&StoredPod| {
            (self.denies)(&ReplacementCall::Pod(
                it.pod.clone().into(),
                ReplacementStep::Reattach { timed_out: None },
            ))
        };
        let since = |it: &StoredPod| {
            let since = self.needless.get(&it.pod.name).copied().unwrap_or(time);
            assert!(time <= since + PROMPTLY, "{} stays detached, since {since:?}", it.pod);
            (it.pod.name.clone(), since)
        };
        let pods = cluster.pods.values().filter(|_| self.is_calm());
        self.needless = pods.filter(is_needless).filter(|it| !is_denied(it)).map(since).collect();
    }
}

impl Process {
    fn now(&self, cluster: &Cluster) -> Now {
        Now {
            moment: Moment::START + cluster.time.saturating_sub(self.booted),
            wall: cluster.wall(),
        }
    }

    /// A low `fate` silences the watch for a while, or breaks it.
    fn watch(&mut self, kind: WatchKind, fate: u8, cluster: &Cluster) {
        let (now, index) = (self.now(cluster), kind as usize);
        if fate < 2 {
            self.silent_until[index] = cluster.time + 6 * TICK;
        }
        if fate == 0 {
            self.positions[index] = None;
            self.engine.handle(Input::Lost(kind), now);
        }
        if cluster.time < self.silent_until[index] {
            return;
        }
        let position = self.positions[index].replace(cluster.version).unwrap_or_else(|| {
            let nodes = cluster.nodes.values().cloned().collect();
            let listed = [
                Input::NodesListed { nodes, after_outage: false },
                Input::PodsFrom(cluster.version),
            ];
            self.engine.handle(listed[index].clone(), now);
            cluster.version
        });
        self.engine.handle(Input::Connected(kind), now);
        let events = &cluster.events[index];
        for (_, event) in &events[events.partition_point(|it| it.0 <= position)..] {
            let is_unbound =
                matches!(event, Input::Pod(PodEvent::Deleted(it)) if it.node.is_empty());
            self.engine
                .handle(if is_unbound { Input::PodsReached(position) } else { event.clone() }, now);
        }
    }
}
