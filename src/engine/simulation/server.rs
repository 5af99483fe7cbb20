//! The API server: the truth, and its history of events.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
    time::Duration,
};

use chrono::SubsecRound;

use super::{
    policies::{Regime, dress, labels},
    promises::Grounds,
    tenants::{NAMESPACES, Tenant, Writes},
};
use crate::{
    engine::{
        Controls, Input, Outcome, PodCall, PodEvent, PodList, Precondition, Refusal, Step,
        election::tests::Store,
    },
    fixtures::taint,
    model::{
        Effect, HoldUntil, Node, NodeName, OUT_OF_SERVICE, Pod, ResourceVersion, STOCK_SECONDS,
        Timestamp, Toleration, UNREACHABLE, Uid,
    },
};

pub const PDB_TIMEOUT: Duration = Duration::from_secs(3);
/// What the flags make of the stock toleration.
pub const DEFAULT_TOLERATION: Duration = Duration::from_secs(3);
pub const PLANNED: &str = "planned";

const NODES: [&str; 3] = ["l", "m", "n"];
pub const KEYS: [&str; 3] = [PLANNED, UNREACHABLE, OUT_OF_SERVICE];
const PODS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

#[derive(Clone, Default)]
pub struct NodeFacts {
    /// For each taint, when it came.
    pub arrivals: BTreeMap<&'static str, Duration>,
    pub held_until: Duration,
    pub labelled: bool,
}

pub struct Server {
    pub time: Duration,
    pub controls: Controls,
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
    is_maintenance: bool,
    /// Pods evicted, and pods deleted.
    pub removals: [u64; 2],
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
}

#[derive(Clone)]
pub struct StoredPod {
    pub pod: Pod,
    pub bound: Duration,
}

impl Server {
    pub fn new(controls: Controls, is_maintenance: bool, rng: fastrand::Rng) -> Self {
        let mut server = Self {
            time: Duration::ZERO,
            controls,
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
            is_maintenance,
            removals: [0; 2],
            rng,
        };
        for name in NODES {
            server.write_node(name, NodeFacts::default());
        }
        for name in PODS {
            server.bind(name);
        }
        server
    }

    pub fn wall(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.time
    }

    /// Perhaps changes a taint, a hold or a pod.
    pub fn meddle(&mut self) {
        let node = NODES[self.rng.usize(0..NODES.len())];
        let key = KEYS[[0, 0, 1, 1, 2][self.rng.usize(0..5)]];
        let key = if self.is_maintenance { PLANNED } else { key };
        let name = PODS[self.rng.usize(0..PODS.len())];
        let (now, (stored, facts)) = (Some(self.wall().trunc_subsecs(0)), &self.etcd.nodes[node]);
        let mut facts = facts.clone();
        match self.rng.u8(0..12) {
            // Timestamps cannot tell two writes in one second apart, which `docs/safety.md` lists as
            // a limit.
            0..3 if stored.taints_written != now => {
                if facts.arrivals.remove(key).is_none() {
                    facts.arrivals.insert(key, self.time);
                }
                self.write_node(node, facts);
            }
            3 | 4 => self.bind(name),
            5 => {
                let tolerations = self.tolerations().into();
                self.write_pod(name, |pod| {
                    (pod.tolerations, pod.tolerating_since) = (tolerations, now)
                });
            }
            6 => self.touch(name, Writes::Annotations),
            7 => self.touch(name, Writes::Labels),
            8 if self.rng.u8(0..3) == 0 => {
                facts.held_until = self.time + Duration::from_secs(self.rng.u64(0..5));
                self.write_node(node, facts);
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
    pub fn meddle_with_budget(&mut self, may_go_away: bool) {
        let (is_away, tenant) = (self.is_away(), self.tenants.get_mut(NAMESPACES[0]).unwrap());
        match self.rng.u8(0..100) {
            0..3 => tenant.allowance = 1,
            3 => tenant.toggle_refusals(),
            4 if may_go_away && !is_away => {
                let length = Duration::from_secs(self.rng.u64(6..12));
                self.outages.push(self.time..self.time + length);
            }
            _ => {}
        }
    }

    /// Begins with every node tainted.
    pub fn taint_all(&mut self) {
        for name in NODES {
            let arrivals = [(PLANNED, self.time)].into();
            self.write_node(name, NodeFacts { arrivals, ..NodeFacts::default() });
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
        let allowance = &mut self.tenants.get_mut(&*pod.namespace).unwrap().allowance;
        let is_guarded = self.is_maintenance || pod.pdb_digest.is_multiple_of(3);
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
        self.removals[usize::from(call.step == Step::Delete)] += 1;
        if call.step == Step::Evict { Outcome::Evicted } else { Outcome::Deleted }
    }

    fn touch(&mut self, name: &str, writes: Writes) {
        let digest = self.rng.u64(..);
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
        let (now, etcd) = (self.wall().trunc_subsecs(0), &mut self.etcd);
        etcd.version.0 += 1;
        let unchanged = etcd.nodes.get(name).filter(|(_, old)| old.arrivals == facts.arrivals);
        let node = Node {
            name: name.into(),
            uid: name.into(),
            version: etcd.version,
            taints: facts.arrivals.keys().map(|key| taint(key)).collect(),
            no_schedule: Vec::new(),
            taints_written: unchanged.map_or(Some(now), |it| it.0.taints_written),
            hold: Some(HoldUntil::Time(Timestamp::UNIX_EPOCH + facts.held_until)),
            labels: labels(facts.labelled),
        };
        etcd.node_events.push((etcd.version, Input::NodeChanged(node.clone())));
        etcd.nodes.insert(name.into(), (node, facts));
    }

    /// Binds a new pod, in place of any namesake. A name keeps its namespace.
    fn bind(&mut self, name: &str) {
        let namespaces = if self.is_maintenance { 1 } else { NAMESPACES.len() };
        let namespace = NAMESPACES[usize::from(name.as_bytes()[0]) % namespaces];
        let mut pod = Pod {
            uid: self.rng.u64(..).to_string().into(),
            tolerations: self.tolerations().into(),
            tolerating_since: Some(self.wall().trunc_subsecs(0)),
            workload: Some("Deployment/web".into()),
            ready: true,
            grace_seconds: self.rng.u32(0..2),
            has_volume_claim: self.rng.bool(),
            ..Pod::new(namespace.into(), name.into(), NODES[self.rng.usize(0..NODES.len())].into())
        };
        dress(&mut pod, self.rng.u64(..));
        let etcd = &mut self.etcd;
        if let Some(StoredPod { mut pod, .. }) =
            etcd.pods.insert(name.into(), StoredPod { pod, bound: self.time })
        {
            etcd.version.0 += 1;
            pod.version = etcd.version;
            etcd.pod_events.push((etcd.version, Input::Pod(PodEvent::Deleted(pod))));
        }
        self.write_pod(name, |_| {});
    }

    fn write_pod(&mut self, name: &str, change: impl FnOnce(&mut Pod)) -> Pod {
        let etcd = &mut self.etcd;
        etcd.version.0 += 1;
        let pod = &mut etcd.pods.get_mut(name).unwrap().pod;
        change(pod);
        pod.version = etcd.version;
        etcd.pod_events.push((etcd.version, Input::Pod(PodEvent::Changed(pod.clone()))));
        pod.clone()
    }

    fn tolerations(&mut self) -> [Toleration; KEYS.len()] {
        KEYS.map(|key| {
            let longest = if key == UNREACHABLE { STOCK_SECONDS } else { 4 };
            let seconds = [None, Some(0), Some(2), Some(longest)][self.rng.usize(0..4)];
            Toleration::of_key(key, Effect::NoExecute, seconds)
        })
    }
}
