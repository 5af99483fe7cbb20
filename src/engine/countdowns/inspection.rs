//! Where the pods of one node stand, and their clocks.

use super::{Countdown, Countdowns, DuePod, FollowedPod, drains::Drain, tainted_node::ActiveTaint};
use crate::{
    engine::{
        DueTime, PodOutlook, Wait,
        clock_readings::{Millis, PodClock, TaintClock},
        controls::{ActiveControls, RateLimitTurn},
    },
    model::{Moment, NodeName, Pod, Taint, Uid},
};

impl Countdowns {
    /// The pod's outlook as far as its clocks go. `removal` is what the removals have of it, which
    /// under a drain is all that says when it is due.
    pub fn outlook(
        &self,
        uid: &Uid,
        removal: Option<&DuePod>,
        controls: &ActiveControls,
    ) -> Option<PodOutlook> {
        let FollowedPod { pod, clocks, countdown, shift, .. } = self.pods.get(uid)?;
        let (due_time, waits_for) = match (countdown, removal) {
            (Countdown::Left, _) => return None,
            (_, Some(due)) => (due.due_time.clone(), Wait::Call),
            (Countdown::Counting(due_time), None) => (due_time.clone(), Wait::Countdown),
            (Countdown::Due(due_time), None) => (due_time.clone(), Wait::Call),
            (Countdown::Tolerating, None) => {
                (DueTime { at: Moment::NEVER, taint: clocks.ignored()?.0.clone() }, Wait::Nothing)
            }
        };
        let pod_settings = removal.map(|it| &it.pod_settings);
        let pod_settings = pod_settings.or_else(|| clocks.settings_under(&due_time.taint))?;
        let node = self.nodes.get(&pod.node)?;
        let times = clocks.times(pod, node, due_time.at);
        let delay = controls.delay(&times, RateLimitTurn::NotNeeded, due_time.at);
        Some(PodOutlook {
            pod: pod.clone(),
            pod_settings: pod_settings.clone(),
            waits_for,
            hold_ends: None,
            last_failure: None,
            replacement: None,
            blockage: removal.and_then(|it| it.blockage.clone()),
            is_only_unblocked: removal.is_some_and(DuePod::is_only_unblocked),
            foreseen_delay: delay.filter(|it| it.control.is_foreseen()),
            shift: *shift,
            defaulted: clocks.is_defaulted(pod),
            in_grace: node.is_end_of_grace(due_time.at),
            ignored_by: clocks.ignored().map(|(_, pod_settings)| pod_settings.rules([])),
            due_time,
        })
    }

    pub fn node_names(&self) -> Vec<NodeName> {
        self.nodes.keys().cloned().collect()
    }

    pub fn pods_on(&self, node: &NodeName) -> impl Iterator<Item = &Pod> {
        self.followed_on(node).map(|it| &*it.pod)
    }

    /// How many of the node's pods have a due time.
    pub fn leaving(&self, node: &NodeName) -> usize {
        self.nodes.get(node).map_or(0, |it| it.leaving)
    }

    pub fn staying(&self, node: &NodeName) -> usize {
        self.followed_on(node).filter(|it| matches!(it.countdown, Countdown::Tolerating)).count()
    }

    /// Whether a pod that stays for now may have to leave once a rule is decided.
    pub fn awaits_labels(&self, node: &NodeName) -> bool {
        self.followed_on(node)
            .any(|it| matches!(it.countdown, Countdown::Tolerating) && it.clocks.is_undecided())
    }

    /// The end of the pod's countdown, if one is running.
    pub fn counts_down_to(&self, uid: &Uid) -> Option<Moment> {
        match &self.pods.get(uid)?.countdown {
            Countdown::Counting(due_time) => Some(due_time.at),
            _ => None,
        }
    }

    /// Whether the pod is due under `drain`.
    pub fn is_drained(&self, uid: &Uid) -> bool {
        self.pods.get(uid).is_some_and(|it| it.drain == Some(Drain::Whole))
    }

    /// The taints of the node for which a rule has `drain`.
    pub fn drain_taints(&self, node: &NodeName) -> Vec<&Taint> {
        let Some(node) = self.nodes.get(node) else {
            return Vec::new();
        };
        let taints = node.drains.iter().map(|it| &*it.taint);
        taints.filter(|it| self.policy().drains(it, &node.node.labels)).collect()
    }

    pub fn has_left(&self, uid: &Uid) -> bool {
        self.pods.get(uid).is_some_and(|it| matches!(it.countdown, Countdown::Left))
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

    fn followed_on(&self, node: &NodeName) -> impl Iterator<Item = &FollowedPod> {
        let uids = self.nodes.get(node).into_iter().flat_map(|it| &it.pods);
        uids.filter_map(|uid| self.pods.get(uid))
    }
}
