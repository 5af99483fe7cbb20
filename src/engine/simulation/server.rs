//! The API server: the truth, and its history of events.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
    time::Duration,
};

use chrono::SubsecRound;

use super::{
    histories::Counts,
    policies::{Regime, dress, labels},
    promises::Grounds,
    replacing::Replacing,
    tenants::{NAMESPACES, Tenant, Writes},
    workloads::{CORDON, DRAIN, Set},
};
use crate::{
    engine::{
        Input, Outcome, PodCall, PodEvent, PodList, Precondition, Refusal, ReplacementCall,
        Settings, Step, election::tests::Store, tests::sim,
    },
    fixtures::taint,
    model::{
        Defaults, Effect, HoldUntil, Node, NodeName, OUT_OF_SERVICE, Pod, ResourceVersion,
        STOCK_SECONDS, Taint, Timestamp, Toleration, UNREACHABLE, Uid,
    },
};

/// What the flags make of the stock toleration.
pub const DEFAULT_TOLERATION: Duration = Duration::from_secs(3);
pub const PLANNED: &str = "planned";

pub const NODES: [&str; 4] = ["a", "b", "c", "d"];
/// The taints that bare pods meet.
pub const KEYS: [&str; 3] = [PLANNED, UNREACHABLE, OUT_OF_SERVICE];
const BARE_PODS: [&str; 6] = ["p0", "p1", "p2", "p3", "p4", "p5"];

#[derive(Clone, Default)]
pub struct NodeFacts {
    /// For each taint that makes pods due, when it came.
    pub arrivals: BTreeMap<&'static str, Duration>,
    pub cordoned: bool,
    pub held_until: Duration,
    pub labelled: bool,
}

pub struct Server {
    pub time: Duration,
    pub settings: Settings,
    /// The network and the replicas have faults.
    pub stormy: bool,
    /// A write reaches the watches before the next reply does, and not only in the next tick.
    pub watches_are_prompt: bool,
    pub regime: Regime,
    /// Counts the changes of `regime`. With `None` there is no policy file.
    pub reloads: Option<u32>,
    pub lease: Store,
    pub etcd: Etcd,
    backup: Option<Etcd>,
    /// When etcd was last restored from `backup`.
    pub restored: Option<Duration>,
    pub tenants: BTreeMap<&'static str, Tenant>,
    /// The pods that the budget let go before a conflict, each with its labels then.
    pub allowed: BTreeSet<(Uid, u64)>,
    /// When nothing but the Lease could be reached.
    pub outages: Vec<Range<Duration>>,
    /// The last delete at a time-out in each namespace that was to be spaced, and when it was sent.
    pub last_spaced: BTreeMap<Arc<str>, (Uid, Duration)>,
    /// All pods are in one namespace and behind its budget, and every taint is planned.
    pub has_one_budget: bool,
    /// Until then the replicas may have had no leader, or a view that has been restored.
    pub disturbed_until: Option<Duration>,
    /// The calls for which RBAC has no permission.
    pub forbids: fn(&ReplacementCall) -> bool,
    pub replacing: Replacing,
    pub counts: Counts,
    /// No restore takes this back, so no two pods share a UID.
    pub pods_made: u32,
    rng: fastrand::Rng,
}

#[derive(Clone, Default)]
pub struct Etcd {
    /// The latest write of a pod's labels.
    pub relabelled: ResourceVersion,
    pub version: ResourceVersion,
    /// Every write to a node, and to a pod.
    pub node_events: Vec<(ResourceVersion, Input)>,
    pub pod_events: Vec<(ResourceVersion, Input)>,
    pub nodes: BTreeMap<NodeName, (Node, NodeFacts)>,
    pub pods: BTreeMap<String, StoredPod>,
    pub sets: BTreeMap<&'static str, Set>,
}

#[derive(Clone)]
pub struct StoredPod {
    pub pod: Pod,
    /// `None` for a bare pod.
    pub set: Option<&'static str>,
    pub created: Duration,
    pub bound: Duration,
    /// When it was last bound, became Ready or not, or began to terminate.
    pub since: Duration,
}

impl Etcd {
    /// The watch passes on only the version of a pod that has no node.
    fn record(&mut self, event: PodEvent) {
        let is_bound = !event.pod().node.is_empty();
        let input = if is_bound { Input::Pod(event) } else { Input::PodsReached(self.version) };
        self.pod_events.push((self.version, input));
    }
}

impl Server {
    /// With no control, and no recovery grace.
    pub fn settings(pdb_timeout: Duration) -> Settings {
        let defaults = Defaults {
            unreachable_seconds: DEFAULT_TOLERATION.as_secs().cast_signed(),
            override_stock: true,
            ..Defaults::STOCK
        };
        let (pdb_timeout, recovery_grace) = (Some(pdb_timeout), Duration::ZERO);
        Settings { defaults, recovery_grace, pdb_timeout, ..sim::settings() }
    }

    /// It has its nodes, and no pod yet.
    pub fn new(settings: Settings, rng: fastrand::Rng) -> Self {
        let mut server = Self {
            time: Duration::ZERO,
            settings,
            stormy: false,
            watches_are_prompt: true,
            regime: Regime::default(),
            reloads: None,
            lease: Store::default(),
            etcd: Etcd::default(),
            backup: None,
            restored: None,
            tenants: NAMESPACES.map(|it| (it, Tenant::default())).into(),
            allowed: BTreeSet::new(),
            outages: Vec::new(),
            last_spaced: BTreeMap::new(),
            has_one_budget: false,
            disturbed_until: None,
            forbids: |_| false,
            replacing: Replacing::default(),
            counts: Counts::default(),
            pods_made: 0,
            rng,
        };
        for name in NODES {
            server.write_node(name, NodeFacts::default());
        }
        server
    }

    pub fn add_bare_pods(&mut self) {
        for name in BARE_PODS {
            self.bind(name);
        }
    }

    pub fn wall(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.time
    }

    /// The wall clock as objects record it.
    pub fn stamp(&self) -> Timestamp {
        self.wall().trunc_subsecs(0)
    }

    /// Perhaps changes a taint, a hold or a bare pod.
    pub fn meddle(&mut self) {
        let node = self.node_for_bare_pods();
        let key = KEYS[[0, 0, 1, 1, 2][self.rng.usize(0..5)]];
        let key = if self.has_one_budget { PLANNED } else { key };
        let name = BARE_PODS[self.rng.usize(0..BARE_PODS.len())];
        let (now, mut facts) = (Some(self.stamp()), self.etcd.nodes[node].1.clone());
        match self.rng.u8(0..12) {
            0..3 => {
                let keys = facts.arrivals.into_keys().collect::<BTreeSet<_>>();
                self.taint_if_stamps_can_tell(node, &Vec::from_iter(&keys ^ &[key].into()));
            }
            3 | 4 => self.bind(name),
            5 => {
                let tolerations = self.tolerations().into();
                self.write_pod(name, |pod| {
                    (pod.tolerations, pod.tolerating_since) = (tolerations, now);
                });
            }
            6 => self.touch(name, Writes::Annotations),
            7 => self.touch(name, Writes::Labels),
            8 if self.rng.u8(0..3) == 0 => {
                let span = Duration::from_secs(self.rng.u64(0..5));
                self.hold(node, span);
            }
            9 if self.rng.u8(0..3) == 0 => {
                facts.labelled ^= true;
                self.write_node(node, facts);
            }
            10 if self.reloads.is_some() && self.rng.u8(0..3) == 0 => self.reload(),
            _ => {}
        }
    }

    /// Perhaps the budget allows a disruption, an admission rule comes or goes, or an outage begins.
    pub fn meddle_with_budget(&mut self) {
        let (is_away, tenant) = (self.is_away(), self.tenants.get_mut(NAMESPACES[0]).unwrap());
        match self.rng.u8(0..100) {
            0..3 => tenant.allowance = 1,
            3 => tenant.toggle_refusals(),
            4 if !self.stormy && !is_away => {
                let length = Duration::from_secs(self.rng.u64(6..12));
                self.outages.push(self.time..self.time + length);
            }
            _ => {}
        }
    }

    /// Replaces the node's taints. [`CORDON`] stands for one, [`DRAIN`] is `NoSchedule`, and any other key is `NoExecute`.
    pub fn taint(&mut self, node: &str, keys: &[&'static str]) {
        let old = self.etcd.nodes[node].1.clone();
        let arrival = |&key: &&'static str| (key, *old.arrivals.get(key).unwrap_or(&self.time));
        let arrivals = keys.iter().filter(|&&it| it != CORDON).map(arrival).collect();
        self.write_node(node, NodeFacts { arrivals, cordoned: keys.contains(&CORDON), ..old });
    }

    /// Timestamps cannot tell two writes in one second apart, which `docs/guarantees.md` lists as a limit.
    pub fn taint_if_stamps_can_tell(&mut self, node: &str, keys: &[&'static str]) {
        if self.etcd.nodes[node].0.taints_written != Some(self.stamp()) {
            self.taint(node, keys);
        }
    }

    pub fn hold(&mut self, node: &str, span: Duration) {
        let old = self.etcd.nodes[node].1.clone();
        self.write_node(node, NodeFacts { held_until: self.time + span, ..old });
    }

    /// For so long from now, and while they catch up after that, the replicas need not be prompt.
    pub fn disturb(&mut self, span: Duration) {
        self.disturbed_until = self.disturbed_until.max(Some(self.time + span));
    }

    /// Ends any storm. What failed in it may take the longest back-off to be retried.
    pub fn calm_down(&mut self) {
        if std::mem::take(&mut self.stormy) {
            self.disturb(Duration::from_secs(7));
        }
    }

    pub fn is_away(&self) -> bool {
        self.outages.last().is_some_and(|it| it.contains(&self.time))
    }

    /// Changes the rules, or the label of a namespace.
    pub fn reload(&mut self) {
        let namespace = NAMESPACES[self.rng.usize(0..NAMESPACES.len())];
        if self.reloads.is_none() || self.rng.bool() {
            self.regime.redraft(&mut self.rng);
        } else if !self.regime.labelled.remove(namespace) {
            self.regime.labelled.insert(namespace);
        }
        *self.reloads.get_or_insert(0) += 1;
    }

    /// Perhaps takes a backup, or goes back to it, versions and all.
    pub fn back_up_or_restore(&mut self) {
        match (self.rng.u8(0..100), &self.backup) {
            (0, None) => self.backup = Some(self.etcd.clone()),
            (1, Some(_)) => {
                self.etcd = self.backup.take().unwrap();
                self.restored = Some(self.time);
                self.disturb(Duration::ZERO);
            }
            _ => {}
        }
    }

    pub fn nodes(&self) -> Vec<Node> {
        self.etcd.nodes.values().map(|it| it.0.clone()).collect()
    }

    pub fn pods_of(&self, node: &NodeName) -> PodList {
        let pods = self.etcd.pods.values().filter(|it| it.pod.node == *node);
        PodList { version: self.etcd.version, pods: pods.map(|it| it.pod.clone()).collect() }
    }

    pub fn take_step(&mut self, call: &PodCall, grounds: &Grounds) -> Outcome {
        let (name, tenant) = (call.pod.name.as_str(), self.tenants[&*call.pod.namespace]);
        if !self.etcd.pods.contains_key(name) {
            return Outcome::Gone;
        }
        self.touch(name, tenant.writes);
        let pod = self.etcd.pods[name].pod.clone();
        let is_stale = pod.uid != call.pod.uid
            || (call.precondition == Precondition::UidAndVersion
                && pod.version != call.pod.version);
        let outcome = match call.step {
            step if let Some(outcome) = tenant.reception(step).outcome() => outcome,
            Step::Read | Step::ClearDisruptionTarget if pod.uid != call.pod.uid => Outcome::Gone,
            Step::Read => Outcome::Read(pod.clone()),
            Step::ClearDisruptionTarget => Outcome::DisruptionTargetCleared,
            // As in the real server, the budget comes before the preconditions.
            Step::Evict if !self.take_disruption(&pod) => {
                Outcome::Refused(Refusal::Budget("guard".into()))
            }
            _ if is_stale => Outcome::Stale,
            _ => return self.write(call, grounds),
        };
        if call.step == Step::Evict && outcome == Outcome::Stale {
            self.allowed.insert((call.pod.uid.clone(), pod.pdb_digest));
        }
        outcome
    }

    /// Whether the budget, which selects pods by their labels, lets the pod go.
    fn take_disruption(&mut self, pod: &Pod) -> bool {
        if self.etcd.pods[&pod.name].set.is_some() {
            return !self.budget_refuses(&pod.name);
        }
        let allowance = &mut self.tenants.get_mut(&*pod.namespace).unwrap().allowance;
        let is_guarded = self.has_one_budget || pod.pdb_digest.is_multiple_of(3);
        !is_guarded || allowance.checked_sub(1).map(|left| *allowance = left).is_some()
    }

    fn write(&mut self, call: &PodCall, grounds: &Grounds) -> Outcome {
        self.assert_may_be_touched(call, grounds);
        let name = &call.pod.name;
        if call.step == Step::SetDisruptionTarget {
            return Outcome::DisruptionTargetSet(self.write_pod(name, |_| {}));
        }
        if call.step == Step::Evict {
            self.write_pod(name, |pod| pod.evicted = true);
        }
        self.write_pod(name, |pod| pod.terminating = true);
        self.replacing.removed.insert(name.clone(), (self.time.as_secs_f64(), call.step));
        self.counts.drained += u64::from(*call.taint.key == *DRAIN);
        if call.step == Step::Evict {
            self.counts.evicted += 1;
            Outcome::Evicted
        } else {
            self.counts.deleted += 1;
            Outcome::Deleted
        }
    }

    pub fn touch(&mut self, name: &str, writes: Writes) {
        let digest = self.rng.u32(..).into();
        match writes {
            Writes::None => {}
            Writes::Annotations => drop(self.write_pod(name, |_| {})),
            Writes::Labels => {
                self.write_pod(name, |pod| dress(pod, digest));
                self.etcd.relabelled = self.etcd.version;
            }
        }
    }

    fn write_node(&mut self, name: &str, facts: NodeFacts) {
        let (now, etcd) = (self.stamp(), &mut self.etcd);
        etcd.version.0 += 1;
        let unchanged = etcd
            .nodes
            .get(name)
            .filter(|(_, old)| (&old.arrivals, old.cordoned) == (&facts.arrivals, facts.cordoned));
        let drain =
            facts.arrivals.contains_key(DRAIN).then(|| Taint::new(DRAIN, "", Effect::NoSchedule));
        let node = Node {
            name: name.into(),
            uid: name.into(),
            version: etcd.version,
            taints: facts
                .arrivals
                .keys()
                .filter(|&&it| it != DRAIN)
                .map(|key| taint(key))
                .collect(),
            no_schedule: facts.cordoned.then(Taint::cordon).into_iter().chain(drain).collect(),
            taints_written: unchanged.map_or(Some(now), |it| it.0.taints_written),
            hold: Some(HoldUntil::Time(Timestamp::UNIX_EPOCH + facts.held_until)),
            labels: labels(facts.labelled),
        };
        etcd.node_events.push((etcd.version, Input::NodeChanged(node.clone())));
        etcd.nodes.insert(name.into(), (node, facts));
    }

    /// Binds a new bare pod, in place of any of that name. A name keeps its namespace.
    fn bind(&mut self, name: &str) {
        let namespaces = if self.has_one_budget { 1 } else { NAMESPACES.len() };
        let namespace = NAMESPACES[usize::from(name.as_bytes()[1]) % namespaces];
        let mut pod = Pod {
            uid: self.rng.u64(..).to_string().into(),
            tolerations: self.tolerations().into(),
            workload: Some("Deployment/web".into()),
            ready: true,
            grace_seconds: self.rng.u32(0..2),
            has_volume_claim: self.rng.bool(),
            ..Pod::new(namespace.into(), name.into(), self.node_for_bare_pods().into())
        };
        dress(&mut pod, self.rng.u64(..));
        self.delete_pod(name);
        self.create_pod(pod, None);
    }

    /// They share three nodes, so that they meet.
    fn node_for_bare_pods(&mut self) -> &'static str {
        NODES[self.rng.usize(0..3)]
    }

    pub fn create_pod(&mut self, pod: Pod, set: Option<&'static str>) {
        let (name, now, stamp) = (pod.name.clone(), self.time, self.stamp());
        let stored = StoredPod { pod, set, created: now, bound: now, since: now };
        self.etcd.pods.insert(name.clone(), stored);
        self.write_pod(&name, |pod| pod.tolerating_since = Some(stamp));
    }

    pub fn write_pod(&mut self, name: &str, change: impl FnOnce(&mut Pod)) -> Pod {
        let StoredPod { pod, bound, since, .. } = self.etcd.pods.get_mut(name).unwrap();
        let before = pod.clone();
        change(pod);
        self.etcd.version.0 += 1;
        pod.version = self.etcd.version;
        if pod.node != before.node {
            *bound = self.time;
        }
        if (&pod.node, pod.ready, pod.terminating)
            != (&before.node, before.ready, before.terminating)
        {
            *since = self.time;
        }
        let pod = pod.clone();
        self.wake_owner(&pod);
        self.etcd.record(PodEvent::Changed(pod.clone()));
        pod
    }

    fn wake_owner(&mut self, pod: &Pod) {
        let name = pod.workload.as_deref().unwrap_or_default().trim_start_matches("Deployment/");
        if let Some(set) = self.etcd.sets.get_mut(name).filter(|_| pod.detachment.is_none()) {
            set.wake();
        }
    }

    pub fn delete_pod(&mut self, name: &str) {
        if let Some(StoredPod { pod, .. }) = self.etcd.pods.remove(name) {
            self.wake_owner(&pod);
            self.etcd.version.0 += 1;
            self.etcd.record(PodEvent::Deleted(Pod { version: self.etcd.version, ..pod }));
        }
    }

    fn tolerations(&mut self) -> [Toleration; KEYS.len()] {
        KEYS.map(|key| {
            let longest = if key == UNREACHABLE { STOCK_SECONDS } else { 4 };
            let seconds = [None, Some(0), Some(2), Some(longest)][self.rng.usize(0..4)];
            Toleration::of_key(key, Effect::NoExecute, seconds)
        })
    }
}
