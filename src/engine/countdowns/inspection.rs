//! Where the pods of one node stand, and their clocks.

use std::sync::Arc;

use super::{Countdown, Countdowns, FollowedPod, tainted_node::ActiveTaint};
use crate::{
    engine::{
        DueTime,
        clock_readings::{Millis, PodClock, TaintClock},
    },
    model::{Moment, NodeName, Pod, Uid},
    policy::PodSettings,
};

/// What its clocks say of a pod, with its settings under the taint that decides.
#[derive(Clone, Copy)]
pub enum Prospect<'a> {
    Stays,
    Counting(&'a DueTime, Option<&'a Arc<PodSettings>>),
    Due(&'a DueTime, Option<&'a Arc<PodSettings>>),
    /// The watch has yet to show it terminating.
    Left,
}

impl Countdowns {
    pub fn node_names(&self) -> Vec<NodeName> {
        self.nodes.keys().cloned().collect()
    }

    pub fn prospects(&self, node: &NodeName) -> impl Iterator<Item = (&Pod, Prospect<'_>)> {
        let uids = self.nodes.get(node).into_iter().flat_map(|it| &it.pods);
        uids.filter_map(|uid| self.pods.get(uid)).map(
            |FollowedPod { pod, clocks, countdown, .. }| {
                let prospect = match countdown {
                    Countdown::Tolerating => Prospect::Stays,
                    Countdown::Counting(it) => {
                        Prospect::Counting(it, clocks.settings_under(&it.taint))
                    }
                    Countdown::Due(it) => Prospect::Due(it, clocks.settings_under(&it.taint)),
                    Countdown::Left => Prospect::Left,
                };
                (&**pod, prospect)
            },
        )
    }

    /// How many of the node's pods have a due time.
    pub fn leaving(&self, node: &NodeName) -> usize {
        self.nodes.get(node).map_or(0, |it| it.leaving)
    }

    pub fn staying(&self, node: &NodeName) -> usize {
        self.prospects(node).filter(|(_, it)| matches!(it, Prospect::Stays)).count()
    }

    /// Whether a pod that stays for now may have to leave once a rule is decided.
    pub fn awaits_labels(&self, node: &NodeName) -> bool {
        let uids = self.nodes.get(node).into_iter().flat_map(|it| &it.pods);
        let mut pods = uids.filter_map(|uid| self.pods.get(uid));
        pods.any(|it| matches!(it.countdown, Countdown::Tolerating) && it.clocks.is_undecided())
    }

    pub fn is_due(&self, uid: &Uid) -> bool {
        self.pods.get(uid).is_some_and(|it| matches!(it.countdown, Countdown::Due(_)))
    }

    /// `None` if the node is not followed.
    pub fn taint_clocks(&self, node: &NodeName, now: Moment) -> Option<Vec<TaintClock>> {
        let clock_of = |active: &ActiveTaint| TaintClock {
            taint: active.taint.to_string(),
            age: Millis::between(active.arrived, now),
            age_of_value: Millis::between(active.since, now),
            grace_left: Millis::between(now, active.grace_ends),
        };
        self.nodes.get(node).map(|it| it.taints.iter().chain(&it.drains).map(clock_of).collect())
    }

    pub fn pod_clocks(&self, uid: &Uid, now: Moment) -> Vec<PodClock> {
        self.pods.get(uid).map(|it| it.clocks.read(now)).unwrap_or_default()
    }

    pub fn adopt_taint_clocks(&mut self, name: &NodeName, clocks: &[TaintClock], now: Moment) {
        let Some(node) = self.nodes.get_mut(name) else {
            return;
        };
        for active in node.taints.iter_mut().chain(&mut node.drains) {
            if let Some(clock) = clocks.iter().find(|it| it.taint == active.taint.to_string()) {
                active.arrived = now - clock.age.span();
                active.since = now - clock.age_of_value.span();
                let left = clock.grace_left.span();
                active.grace_ends = if left.is_zero() { Moment::LONG_AGO } else { now + left };
            }
        }
        self.judge_pods_of(name, now, None);
    }

    pub fn adopt_pod_clocks(&mut self, uid: &Uid, clocks: &[PodClock], now: Moment) {
        if let Some(followed) = self.pods.get_mut(uid) {
            followed.clocks.set(clocks, now);
            self.judge(uid, now, now);
        }
    }
}
