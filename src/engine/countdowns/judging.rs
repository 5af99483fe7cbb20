//! Works out where each pod stands, and says so when that changes.

use std::sync::Arc;

use super::{
    Countdown, Countdowns, DuePod, FollowedPod, Mode, Update, drains, tainted_node::TaintedNode,
};
use crate::{
    engine::{DueTime, NoticeKind, PodNotice, Shift},
    model::{Detachment, Moment, NodeName, Taint, Uid, tolerations},
};

impl Countdowns {
    /// A notice for each countdown that is running, and each warning that holds.
    pub fn lasting_notices(&self) -> impl Iterator<Item = PodNotice> {
        let pods =
            self.nodes.values().flat_map(|node| node.pods.iter().map(move |uid| (node, uid)));
        pods.filter_map(|(node, uid)| Some((node, self.pods.get(uid)?)))
            .flat_map(|(node, followed)| {
                [
                    followed.countdown_notice(),
                    followed.unknown_toleration(node),
                    followed.ignored_taint(),
                ]
            })
            .flatten()
    }

    pub(super) fn judge_pods_of(&mut self, name: &NodeName, now: Moment, cause: Option<Shift>) {
        let pods = self.nodes.get(name).map(|node| node.pods.clone());
        for uid in &pods.unwrap_or_default() {
            self.judge_because(uid, now, now, cause);
        }
    }

    /// Works out a pod's due time afresh. Clocks that begin here begin no earlier than `not_before`.
    pub fn judge(&mut self, uid: &Uid, not_before: Moment, now: Moment) {
        self.judge_because(uid, not_before, now, None);
    }

    /// With no `cause`, a due time that moves is put down to the taints.
    pub(super) fn judge_because(
        &mut self,
        uid: &Uid,
        not_before: Moment,
        now: Moment,
        cause: Option<Shift>,
    ) {
        let drains = self.drains_over(uid);
        let Some(followed) = self.pods.get_mut(uid) else {
            return;
        };
        let pod = followed.pod.clone();
        let Some(node) = self.nodes.get(&pod.node) else {
            return;
        };
        if matches!(followed.countdown, Countdown::Left) {
            return;
        }
        let node_deleted = node.deleted;
        let taints = node
            .taints
            .iter()
            .map(|it| (it, self.resolver.pod_settings(followed, node, &it.taint)));
        followed.clocks = followed.clocks.updated(&pod, taints, not_before, now);

        self.updates.extend(followed.new_warnings(node).map(Update::Warning));

        let due_time = followed.clocks.due_time();
        followed.shift = match (&followed.countdown, &due_time) {
            (_, None) => None,
            (_, Some(new)) if node.is_end_of_grace(new.at) => followed.shift,
            (Countdown::Counting(old), Some(new)) if new.at < old.at => {
                cause.or(Some(Shift::Sooner))
            }
            (Countdown::Counting(old), Some(new)) if new.at > old.at => {
                cause.or(Some(Shift::Later))
            }
            _ => followed.shift,
        };
        match due_time {
            None => {
                self.timers.cancel(uid);
                if let Some(Countdown::Counting(old) | Countdown::Due(old)) =
                    self.set_countdown(uid, Countdown::Tolerating)
                {
                    self.tell(uid, old, NoticeKind::Cancelled);
                }
                if node_deleted {
                    self.pod_deleted(uid);
                }
            }
            Some(due_time) if due_time.at > now => {
                self.timers.set(uid.clone(), due_time.at);
                let old = self.set_countdown(uid, Countdown::Counting(due_time.clone()));
                if !matches!(old, Some(Countdown::Counting(old)) if old.at == due_time.at) {
                    self.tell(uid, due_time, NoticeKind::Scheduled);
                }
            }
            Some(due_time) => {
                let mut times = followed.clocks.times(&pod, node, now);
                times.must_leave_by = times.must_leave_by.min(drains::must_leave_by(&pod, &drains));
                let pod_settings = followed
                    .clocks
                    .pod_settings(&pod, now)
                    .unwrap_or_else(|| self.resolver.flags.clone());
                match times
                    .next_after(now)
                    .into_iter()
                    .chain(followed.clocks.next_change(now))
                    .min()
                {
                    Some(at) => self.timers.set(uid.clone(), at),
                    None => self.timers.cancel(uid),
                }
                let is_for_drain = |it: &Detachment| it.until.is_some() || !node.drains.is_empty();
                let mode = match followed.clocks.mode(now) {
                    Mode::Ordinary if pod.detachment.as_deref().is_some_and(is_for_drain) => {
                        Mode::Overtaken
                    }
                    mode => mode,
                };
                let failover_due = followed.clocks.failover_due().filter(|&at| at <= now);
                let on_dead_node = node.is_dead();
                self.set_countdown(uid, Countdown::Due(due_time.clone()));
                self.updates.push_back(Update::Due(DuePod {
                    pod,
                    due_time,
                    pod_settings,
                    urgent_reason: times.urgent_reason(now),
                    times,
                    on_dead_node,
                    failover_due,
                    mode,
                    blockage: None,
                }));
            }
        }
        self.judge_drain(uid, now);
    }

    fn tell(&mut self, uid: &Uid, due_time: DueTime, kind: NoticeKind) {
        self.updates.extend(self.pods.get(uid).map(|it| Update::NotDue(it.notice(due_time, kind))));
    }

    /// Returns the pod's former countdown.
    pub(super) fn set_countdown(&mut self, uid: &Uid, new: Countdown) -> Option<Countdown> {
        let FollowedPod { pod, countdown, .. } = self.pods.get_mut(uid)?;
        if countdown.has_due_time() != new.has_due_time()
            && let Some(node) = self.nodes.get_mut(&pod.node)
        {
            node.leaving = if new.has_due_time() { node.leaving + 1 } else { node.leaving - 1 };
            self.updates.extend((node.leaving == 0).then(|| Update::NodeCleared(pod.node.clone())));
        }
        self.counting += usize::from(matches!(new, Countdown::Counting(_)));
        self.counting -= usize::from(matches!(countdown, Countdown::Counting(_)));
        Some(std::mem::replace(countdown, new))
    }
}

impl FollowedPod {
    fn notice(&self, due_time: DueTime, kind: NoticeKind) -> PodNotice {
        let pod_settings = self.clocks.settings_under(&due_time.taint).cloned();
        PodNotice { pod: self.pod.clone(), due_time, kind, pod_settings }
    }

    fn countdown_notice(&self) -> Option<PodNotice> {
        match &self.countdown {
            Countdown::Counting(it) => Some(self.notice(it.clone(), NoticeKind::Scheduled)),
            _ => None,
        }
    }

    /// The warnings that hold now, and did not at the last call.
    fn new_warnings(&mut self, node: &TaintedNode) -> impl Iterator<Item = PodNotice> + use<> {
        let if_new = |warning: Option<PodNotice>, told: &mut bool| {
            let was_told = std::mem::replace(told, warning.is_some());
            warning.filter(|_| !was_told)
        };
        let unknown = if_new(self.unknown_toleration(node), &mut self.told_of_unknown_toleration);
        unknown.into_iter().chain(if_new(self.ignored_taint(), &mut self.told_of_ignored_taint))
    }

    fn unknown_toleration(&self, node: &TaintedNode) -> Option<PodNotice> {
        let mut taints = node.taints.iter().map(|it| &it.taint);
        let taint =
            taints.find(|it| tolerations::unknown_answer(&self.pod.tolerations, it).is_some())?;
        Some(self.warning(taint, NoticeKind::UnknownToleration))
    }

    fn ignored_taint(&self) -> Option<PodNotice> {
        Some(self.warning(self.clocks.ignored()?.0, NoticeKind::Ignored))
    }

    /// Why a taint that might have removed the pod will not.
    fn warning(&self, taint: &Arc<Taint>, kind: NoticeKind) -> PodNotice {
        self.notice(DueTime { at: Moment::NEVER, taint: taint.clone() }, kind)
    }
}
