//! What may and must happen to a pod, worked out from the truth and with no code of the engine's.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    policies::{Regime, dress},
    server::{DEFAULT_TOLERATION, NodeFacts, Server},
    tenants::Writes,
    time_outs::Stuck,
    workloads::DRAIN,
};
use crate::{
    engine::{NodeLimit, PodCall, Precondition, Step},
    model::{NodeName, OUT_OF_SERVICE, Pod, STOCK_SECONDS, Timestamp, UNREACHABLE, Uid},
    policy::Value,
};

/// How late a pod may be on a dead node or at a `deadline`, while the server would accept its DELETE.
const MOST_LATE: Duration = Duration::from_secs(15);

/// After a restore or a restart, clocks may start again: the longest toleration, with the second that
/// timestamps add.
const RESTART: Duration = Duration::from_secs(5);

/// How things stood for a replica when it sent a call.
#[derive(Clone, Default)]
pub struct Grounds {
    /// As the last read found it.
    pub node: NodeFacts,
    pub regime: Regime,
    pub sent: Duration,
    /// When the replica first showed that it heeded the pod's opt-out.
    pub opted_out: Option<Duration>,
    pub stuck: Option<Stuck>,
    /// A process that saw no taint before it led has no cause to suspect a delete before its start.
    pub knows_of_taints_from: Duration,
}

/// A pod, on a node and under rules that are as given.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    server: &'a Server,
    pod: &'a Pod,
    node: &'a NodeFacts,
    regime: &'a Regime,
}

/// The value of a setting under the taint with this key, if a rule gives one.
macro_rules! setting {
    ($case:expr, $key:expr, $name:ident) => {
        $case.regime.first($case.pod, $case.node, $key, |it| match it {
            Value::$name(value) => Some(value),
            _ => None,
        })
    };
}

impl Case<'_> {
    /// When the pod has spent its seconds on the node under this taint.
    fn due_time(self, key: &str) -> Option<Duration> {
        let unwritten = if key == UNREACHABLE { STOCK_SECONDS } else { 0 };
        let toleration = self.pod.tolerations.iter().find(|it| it.key == key);
        let seconds = toleration.map_or(Some(unwritten), |it| it.seconds)?;
        let limit = match seconds {
            STOCK_SECONDS => setting!(self, key, DefaultToleration).unwrap_or(DEFAULT_TOLERATION),
            _ => Duration::from_secs(seconds.unsigned_abs()),
        };
        let start = self.server.etcd.pods[&self.pod.name].bound.max(*self.node.arrivals.get(key)?);
        (setting!(self, key, Ignore) != Some(true)).then_some(start + limit)
    }

    fn due_under(self) -> impl Iterator<Item = &'static str> {
        let is_due = move |key: &&str| self.due_time(key).is_some_and(|at| at <= self.server.time);
        self.node.arrivals.keys().copied().filter(is_due)
    }

    /// Those of them that have settled, or need not.
    fn settled_under(self) -> impl Iterator<Item = &'static str> {
        self.due_under().filter(move |&key| {
            let settle =
                setting!(self, key, Settle).unwrap_or(self.server.settings.controls.taint_settle);
            key == OUT_OF_SERVICE || self.node.arrivals[key] + settle <= self.server.time
        })
    }

    pub fn is_at_deadline(self) -> bool {
        let has_come = |(key, arrived): (&&str, &Duration)| {
            let node_deadline = setting!(self, key, NodeDeadline).flatten();
            let counts = (*key != DRAIN
                && self.regime.deadline_names_taint(self.pod, self.node, key))
                || self.due_under().any(|it| it == *key);
            counts
                && node_deadline
                    .is_some_and(|it| *arrived + it <= self.server.time + self.pod.grace_period())
        };
        self.node.arrivals.iter().any(has_come) && self.due_under().next().is_some()
    }

    pub fn is_only_drained(self) -> bool {
        self.due_under().eq([DRAIN])
    }

    pub fn is_past_controls(self) -> bool {
        self.due_under().any(|it| it == OUT_OF_SERVICE) || self.is_at_deadline()
    }

    fn is_urgent(self) -> bool {
        self.settled_under().any(means_dead_node) || self.is_at_deadline()
    }

    pub fn is_node_held(self) -> bool {
        let Server { settings, time, .. } = self.server;
        settings.controls.allow_holds && *time < self.node.held_until && !self.is_past_controls()
    }

    /// Only a planned taint lets a pod be held, so those are the ones whose rules count.
    fn planned_taints(self) -> impl Iterator<Item = &'static str> {
        self.node.arrivals.keys().copied().filter(|key| !means_dead_node(key))
    }

    fn timeout(self) -> Duration {
        let flag = self.server.settings.pdb_timeout.unwrap();
        let under = |key| setting!(self, key, PdbTimeout).flatten().unwrap_or(flag);
        self.planned_taints().map(under).min().unwrap_or(flag)
    }

    fn is_spaced(self) -> bool {
        self.planned_taints().all(|key| setting!(self, key, DeleteSpacing).is_some())
    }

    fn honors_opt_outs(self) -> bool {
        self.planned_taints().all(|key| setting!(self, key, HonorOptOuts) == Some(true))
    }

    /// Whether the brake keeps the pod, as a replica whose view is up to date must see it.
    pub fn is_braked(self) -> bool {
        let Some(NodeLimit::Count(most)) = self.server.settings.controls.max_affected_nodes else {
            return false;
        };
        let failover = self.is_urgent();
        let counts = |other: &NodeFacts| !failover || other.is_dead();
        let affected = self.server.etcd.nodes.iter().filter(|(name, (_, facts))| {
            counts(facts) && self.server.pending().any(|it| it.pod.node == **name)
        });
        affected.count() > most as usize && !self.is_past_controls()
    }
}

impl NodeFacts {
    pub fn is_dead(&self) -> bool {
        self.arrivals.keys().copied().any(means_dead_node)
    }
}

fn means_dead_node(key: &str) -> bool {
    [UNREACHABLE, OUT_OF_SERVICE].contains(&key)
}

impl Server {
    pub fn case<'a>(&'a self, pod: &'a Pod) -> Case<'a> {
        Case { server: self, pod, node: &self.etcd.nodes[&pod.node].1, regime: &self.regime }
    }

    pub fn case_on<'a>(&'a self, pod: &'a Pod, grounds: &'a Grounds) -> Case<'a> {
        Case { server: self, pod, node: &grounds.node, regime: &grounds.regime }
    }

    /// The pods that have a due time.
    fn pending(&self) -> impl Iterator<Item = Case<'_>> {
        let bound = self.etcd.pods.values().filter(|it| !it.pod.node.is_empty());
        let cases = bound.map(|it| self.case(&it.pod));
        cases.filter(|it| {
            !it.pod.terminating && it.node.arrivals.keys().any(|key| it.due_time(key).is_some())
        })
    }

    /// The pod is taken as it was judged. It can have changed since only under a write that names no
    /// version, which is the window that `docs/guarantees.md` states.
    pub fn assert_may_be_touched(&mut self, call: &PodCall, grounds: &Grounds) {
        let (pod, time, case) = (&*call.pod, self.time, self.case_on(&call.pod, grounds));
        let twice =
            self.etcd.pods[&pod.name].pod.terminating && call.precondition != Precondition::Uid;
        assert!(!twice, "{pod} is removed twice");
        if call.taint.is_cordon() {
            assert!(case.node.cordoned, "{pod} goes for a drain that has ended, at {time:?}");
            return assert!(!case.is_node_held(), "{pod} goes while its node is held, at {time:?}");
        }
        assert!(case.due_under().next().is_some(), "{pod} is early, or the wrong pod, at {time:?}");
        let settled = case.settled_under().next().is_some() || case.is_at_deadline();
        assert!(settled, "{pod} goes for a taint that has not settled, at {time:?}");
        assert!(!case.is_node_held(), "{pod} goes while its node is held, at {time:?}");
        if case.is_urgent() {
            return;
        }
        let opts_out = pod.opt_out.is_some() && case.honors_opt_outs();
        let has_had_its_time = !case.is_only_drained()
            && grounds.opted_out.is_some_and(|at| at + case.timeout() <= time);
        assert!(!opts_out || has_had_its_time, "{pod} goes though it has opted out, at {time:?}");
        let allowed = self.allowed.contains(&(pod.uid.clone(), pod.pdb_digest));
        if call.step == Step::Evict || allowed {
            return;
        }
        assert!(
            !case.is_only_drained(),
            "{pod} is deleted past a refusal under a drain, at {time:?}"
        );
        self.assert_timed_out(pod, grounds, case.timeout());
        if call.step == Step::Delete && case.is_spaced() {
            self.assert_spaced(pod, grounds);
        }
    }

    /// How many pods the brake keeps, if they are the only ones with a due time.
    pub fn only_braked(&self) -> Option<usize> {
        self.pending().all(Case::is_braked).then(|| self.pending().count())
    }
}

/// Since when each pod of a dead node, or at a `deadline`, has had nothing to wait for.
///
/// The count begins again at an edit of its tolerations, which can start a clock, and at the two waits that
/// can end within a tick: for the labels that a reload reads, and the brake's for a dead node's pods.
#[derive(Default)]
pub struct Lateness {
    since: BTreeMap<(Uid, Option<Timestamp>), Duration>,
    labels_read: [bool; 3],
    dead: BTreeSet<NodeName>,
}

impl Lateness {
    pub fn assert_bounded(&mut self, server: &Server) {
        let read_before = std::mem::replace(&mut self.labels_read, server.regime.labels_read());
        let reads_more =
            self.labels_read.iter().zip(read_before).any(|(now, before)| *now && !before);
        let dead = server.etcd.nodes.iter().filter(|(_, (_, it))| it.is_dead());
        let dead_before =
            std::mem::replace(&mut self.dead, dead.map(|(name, _)| name.clone()).collect());
        let may_brake = server.settings.controls.max_affected_nodes.is_some()
            && !self.dead.is_subset(&dead_before);
        for case in
            server.pending().filter(|it| reads_more || (may_brake && !it.is_past_controls()))
        {
            self.since.remove(&(case.pod.uid.clone(), case.pod.tolerating_since));
        }
        let is_free = |case: &Case| {
            let paced =
                server.settings.controls.removal_interval.is_some() && !case.is_past_controls();
            case.is_urgent()
                && !(paced || case.is_node_held() || case.is_braked())
                && !server.tenants[&*case.pod.namespace].deletes_hang
                && server.disturbed_until.is_none_or(|at| at + RESTART < server.time)
        };
        let since = |Case { pod, .. }: Case| {
            let key = (pod.uid.clone(), pod.tolerating_since);
            let since = self.since.get(&key).copied().unwrap_or(server.time);
            assert!(server.time <= since + MOST_LATE, "{pod} is late, since {since:?}");
            (key, since)
        };
        // A stream of writes can move a pod in and out of a rule, more often than this looks.
        let stays_free = |case: &Case| {
            let mut relabelled = case.pod.clone();
            dress(&mut relabelled, case.pod.pdb_digest ^ 1);
            server.tenants[&*case.pod.namespace].writes != Writes::Labels
                || is_free(&server.case(&relabelled))
        };
        self.since = server.pending().filter(is_free).filter(stays_free).map(since).collect();
    }
}
