//! The API server: the truth, and its history of events.

use std::{collections::BTreeMap, time::Duration};

use chrono::SubsecRound;

use crate::{
    domain::{
        election::tests::Store,
        engine::{Controls, Input, Outcome, PodCall, PodEvent, PodList, Refusal, Step},
        model::{
            Effect, HoldUntil, Node, NodeName, OUT_OF_SERVICE, Operator, Pod, ResourceVersion,
            Timestamp, Toleration, UNREACHABLE,
        },
    },
    fixtures::taint,
};

pub const PDB_TIMEOUT: Duration = Duration::from_secs(3);

const NODES: [&str; 2] = ["m", "n"];
const KEYS: [&str; 3] = ["planned", UNREACHABLE, OUT_OF_SERVICE];
/// The budget, which allows nothing, covers the last two.
const PODS: [&str; 5] = ["a", "b", "c", "guarded-d", "guarded-e"];

#[derive(Clone, Default)]
pub struct NodeFacts {
    /// For each taint, when it came.
    pub arrivals: BTreeMap<&'static str, Duration>,
    pub held_until: Duration,
}

pub struct Server {
    pub time: Duration,
    pub lease: Store,
    /// Every write to a node, and to a pod.
    pub node_events: Vec<(ResourceVersion, Input)>,
    pub pod_events: Vec<(ResourceVersion, Input)>,
    pub version: ResourceVersion,
    /// Pods evicted, and pods deleted.
    pub removals: [u64; 2],
    pub controls: Controls,
    pub nodes: BTreeMap<NodeName, (Node, NodeFacts)>,
    pub pods: BTreeMap<String, StoredPod>,
    rng: fastrand::Rng,
}

pub struct StoredPod {
    pub pod: Pod,
    pub bound: Duration,
    pub first_refusal: Option<Duration>,
}

impl Server {
    pub fn new(controls: Controls, rng: fastrand::Rng) -> Self {
        let mut server = Self {
            time: Duration::ZERO,
            lease: Store::default(),
            node_events: Vec::new(),
            pod_events: Vec::new(),
            version: ResourceVersion(1),
            removals: [0; 2],
            controls,
            nodes: BTreeMap::new(),
            pods: BTreeMap::new(),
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

    /// Perhaps changes a taint or a pod.
    pub fn meddle(&mut self) {
        let (node, key) =
            (NODES[self.rng.usize(0..2)], KEYS[[0, 0, 1, 1, 2][self.rng.usize(0..5)]]);
        let name = PODS[self.rng.usize(0..PODS.len())];
        match self.rng.u8(0..12) {
            // Stamps cannot tell two writes in one second apart, which `docs/safety.md` lists as a
            // limit.
            0 | 1 if self.nodes[node].0.taints_written != Some(self.wall().trunc_subsecs(0)) => {
                let mut facts = self.nodes[node].1.clone();
                if facts.arrivals.remove(key).is_none() {
                    facts.arrivals.insert(key, self.time);
                }
                self.write_node(node, facts);
            }
            2 | 3 => self.bind(name),
            4 => {
                let (tolerations, settled) =
                    (self.tolerations(), Some(self.wall().trunc_subsecs(0)));
                self.write_pod(name, |pod| {
                    (pod.tolerations, pod.settled) = (tolerations.into(), settled);
                });
            }
            5 => drop(self.write_pod(name, |_| {})),
            6 if self.rng.u8(0..3) == 0 => {
                let held_until = self.time + Duration::from_secs(self.rng.u64(0..5));
                self.write_node(node, NodeFacts { held_until, ..self.nodes[node].1.clone() });
            }
            _ => {}
        }
    }

    pub fn nodes(&self) -> Vec<Node> {
        self.nodes.values().map(|it| it.0.clone()).collect()
    }

    pub fn node(&self, name: &str) -> (Node, NodeFacts) {
        self.nodes[name].clone()
    }

    pub fn pods_of(&self, node: &NodeName) -> PodList {
        let pods = self.pods.values().filter(|it| it.pod.node == *node);
        PodList { version: self.version, pods: pods.map(|it| it.pod.clone()).collect() }
    }

    /// Carries out `call`. `checked` is the node as the caller's last read before it found it.
    pub fn take_step(&mut self, call: &PodCall, checked: &NodeFacts) -> Outcome {
        let name = call.pod.name.as_str();
        let stored = &self.pods[name];
        let precondition =
            if let Step::Delete(version) = call.step { version } else { call.pod.version };
        match call.step {
            Step::Read | Step::Unmark if stored.pod.uid != call.pod.uid => return Outcome::Gone,
            Step::Read => return Outcome::Read(stored.pod.clone()),
            Step::Unmark => return Outcome::Unmarked,
            _ if stored.pod.version != precondition => return Outcome::Stale,
            _ => {}
        }
        assert!(!stored.pod.terminating, "{name} is removed twice");
        self.assert_may_be_touched(name, call.step, checked);
        match call.step {
            Step::Evict if name.starts_with("guarded") => {
                self.pods.get_mut(name).unwrap().first_refusal.get_or_insert(self.time);
                Outcome::Refused(Refusal::Budget("guard".into()))
            }
            Step::Mark => Outcome::Marked(self.write_pod(name, |_| {})),
            step => {
                self.write_pod(name, |pod| pod.terminating = true);
                self.removals[usize::from(step != Step::Evict)] += 1;
                if step == Step::Evict { Outcome::Evicted } else { Outcome::Deleted }
            }
        }
    }

    fn write_node(&mut self, name: &str, facts: NodeFacts) {
        self.version.0 += 1;
        let unchanged = self.nodes.get(name).filter(|(_, old)| old.arrivals == facts.arrivals);
        let node = Node {
            name: name.into(),
            uid: name.into(),
            version: self.version,
            taints: facts.arrivals.keys().map(|key| taint(key)).collect(),
            taints_written: unchanged
                .map_or(Some(self.wall().trunc_subsecs(0)), |it| it.0.taints_written),
            hold: Some(HoldUntil::Time(Timestamp::UNIX_EPOCH + facts.held_until)),
        };
        self.node_events.push((self.version, Input::NodeChanged(node.clone())));
        self.nodes.insert(name.into(), (node, facts));
    }

    /// Binds a new pod, in place of any namesake.
    fn bind(&mut self, name: &str) {
        self.version.0 += 1;
        let pod = Pod {
            uid: self.version.to_string().into(),
            tolerations: self.tolerations().into(),
            settled: Some(self.wall().trunc_subsecs(0)),
            ..Pod::new("".into(), name.into(), NODES[self.rng.usize(0..2)].into())
        };
        let stored = StoredPod { pod, bound: self.time, first_refusal: None };
        if let Some(StoredPod { mut pod, .. }) = self.pods.insert(name.into(), stored) {
            pod.version = self.version;
            self.pod_events.push((self.version, Input::Pod(PodEvent::Deleted(pod))));
        }
        self.write_pod(name, |_| {});
    }

    fn write_pod(&mut self, name: &str, change: impl FnOnce(&mut Pod)) -> Pod {
        self.version.0 += 1;
        let pod = &mut self.pods.get_mut(name).unwrap().pod;
        change(pod);
        pod.version = self.version;
        self.pod_events.push((self.version, Input::Pod(PodEvent::Changed(pod.clone()))));
        pod.clone()
    }

    fn tolerations(&mut self) -> Vec<Toleration> {
        let one = |key: &str| Toleration {
            key: key.into(),
            operator: Operator::Exists,
            value: String::new(),
            effect: Some(Effect::NoExecute),
            seconds: [None, Some(0), Some(2), Some(4)][self.rng.usize(0..4)],
        };
        KEYS.map(one).into()
    }
}
