//! Works out where each pod stands, and says so when that changes.

use super::{Countdown, Countdowns, DuePod, FollowedPod, Mode, Update, tainted_node::TaintedNode};
use crate::{
    engine::{
        Deadline, Notice, NoticeKind, PodState, Shift,
        controls::{ActiveControls, Turn},
    },
    model::{Moment, NodeName, Uid, tolerations},
};

impl Countdowns {
    /// The prospects of a pod that has a deadline or is ignored, as far as its clocks go.
    pub fn pod_state(&self, uid: &Uid, controls: &ActiveControls) -> Option<PodState> {
        let FollowedPod { pod, clocks, countdown, shift, .. } = self.pods.get(uid)?;
        let deadline = match countdown {
            Countdown::Counting(deadline) | Countdown::Due(deadline) => deadline.clone(),
            Countdown::Tolerating => {
                Deadline { at: Moment::NEVER, taint: clocks.ignored()?.0.clone() }
            }
            Countdown::Left => return None,
        };
        let node = self.nodes.get(&pod.node)?;
        let milestones = clocks.milestones(pod, node, deadline.at);
        let delay = controls
            .delay(&milestones, Turn::NotNeeded, deadline.at)
            .filter(|it| it.control.is_foreseen());
        let leaves_at = delay.map_or(Some(deadline.at), |it| it.until);
        Some(PodState {
            leaves_at,
            delayed_by: delay.map(|it| it.control),
            free_at: leaves_at.unwrap_or(deadline.at),
            held_by: None,
            shift: *shift,
            defaulted: clocks.is_defaulted(pod),
            in_grace: node.is_end_of_grace(deadline.at),
            terms: clocks.terms_under(&deadline.taint)?.clone(),
            ignored_by: clocks.ignored().map(|(_, terms)| terms.rules([])),
            deadline,
        })
    }

    /// A notice for each countdown that is running, and each remark that holds.
    pub fn lasting_notices(&self) -> impl Iterator<Item = Notice> {
        let pods =
            self.nodes.values().flat_map(|node| node.pods.iter().map(move |uid| (node, uid)));
        pods.filter_map(|(node, uid)| Some((node, self.pods.get(uid)?))).flat_map(
            |(node, followed)| {
                followed
                    .countdown_notice()
                    .into_iter()
                    .chain(followed.remarks(node).into_iter().flatten())
            },
        )
    }

    pub fn countdown_notice(&self, uid: &Uid) -> Option<Notice> {
        self.pods.get(uid)?.countdown_notice()
    }

    pub(super) fn judge_pods_of(&mut self, name: &NodeName, now: Moment, cause: Option<Shift>) {
        let pods = self.nodes.get(name).map(|node| node.pods.clone());
        for uid in &pods.unwrap_or_default() {
            self.judge_because(uid, now, now, cause);
        }
    }

    /// Works out a pod's deadline afresh. Clocks that begin here begin no earlier than `settled`.
    pub(super) fn judge(&mut self, uid: &Uid, settled: Moment, now: Moment) {
        self.judge_because(uid, settled, now, None);
    }

    /// With no `cause`, a deadline that moves is put down to the taints.
    pub(super) fn judge_because(
        &mut self,
        uid: &Uid,
        settled: Moment,
        now: Moment,
        cause: Option<Shift>,
    ) {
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
        let taints =
            node.taints.iter().map(|it| (it, self.rulebook.terms(followed, node, &it.taint)));
        followed.clocks = followed.clocks.updated(&pod, taints, settled, now);

        for (remark, told) in followed.remarks(node).into_iter().zip(&mut followed.remarked) {
            if !std::mem::replace(told, remark.is_some()) {
                self.updates.extend(remark.map(Update::Remark));
            }
        }

        let deadline = followed.clocks.deadline();
        followed.shift = match (&followed.countdown, &deadline) {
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
        match deadline {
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
            Some(deadline) if deadline.at > now => {
                self.timers.set(uid.clone(), deadline.at);
                let old = self.set_countdown(uid, Countdown::Counting(deadline.clone()));
                if !matches!(old, Some(Countdown::Counting(old)) if old.at == deadline.at) {
                    self.tell(uid, deadline, NoticeKind::Scheduled);
                }
            }
            Some(deadline) => {
                let milestones = followed.clocks.milestones(&pod, node, now);
                let terms =
                    followed.clocks.terms(&pod, now).unwrap_or_else(|| self.rulebook.flags.clone());
                match milestones
                    .next_after(now)
                    .into_iter()
                    .chain(followed.clocks.next_change(now))
                    .min()
                {
                    Some(at) => self.timers.set(uid.clone(), at),
                    None => self.timers.cancel(uid),
                }
                let mode = match followed.clocks.mode(now) {
                    Mode::Ordinary if pod.detachment.is_some() && !node.drains.is_empty() => {
                        Mode::Overtaken
                    }
                    mode => mode,
                };
                let failover_due = followed.clocks.failover_due().filter(|&at| at <= now);
                let on_dead_node = node.is_dead();
                self.set_countdown(uid, Countdown::Due(deadline.clone()));
                self.updates.push_back(Update::Due(DuePod {
                    pod,
                    deadline,
                    terms,
                    haste: milestones.haste(now),
                    milestones,
                    on_dead_node,
                    failover_due,
                    mode,
                }));
            }
        }
        self.judge_drain(uid, now);
    }

    fn tell(&mut self, uid: &Uid, deadline: Deadline, kind: NoticeKind) {
        self.updates.extend(self.pods.get(uid).map(|it| Update::NotDue(it.notice(deadline, kind))));
    }

    /// Returns the pod's former countdown.
    pub(super) fn set_countdown(&mut self, uid: &Uid, new: Countdown) -> Option<Countdown> {
        let FollowedPod { pod, countdown, .. } = self.pods.get_mut(uid)?;
        if countdown.has_deadline() != new.has_deadline()
            && let Some(node) = self.nodes.get_mut(&pod.node)
        {
            node.leaving = if new.has_deadline() { node.leaving + 1 } else { node.leaving - 1 };
            self.updates.extend((node.leaving == 0).then(|| Update::NodeCleared(pod.node.clone())));
        }
        self.counting += usize::from(matches!(new, Countdown::Counting(_)));
        self.counting -= usize::from(matches!(countdown, Countdown::Counting(_)));
        Some(std::mem::replace(countdown, new))
    }
}

impl FollowedPod {
    fn notice(&self, deadline: Deadline, kind: NoticeKind) -> Notice {
        let terms = self.clocks.terms_under(&deadline.taint).cloned();
        Notice { pod: self.pod.clone(), deadline, kind, terms }
    }

    fn countdown_notice(&self) -> Option<Notice> {
        match &self.countdown {
            Countdown::Counting(it) => Some(self.notice(it.clone(), NoticeKind::Scheduled)),
            _ => None,
        }
    }

    /// Why a taint that might have removed the pod will not.
    fn remarks(&self, node: &TaintedNode) -> [Option<Notice>; 2] {
        let mut taints = node.taints.iter().map(|it| &it.taint);
        let in_doubt =
            taints.find(|it| tolerations::unknown_answer(&self.pod.tolerations, it).is_some());
        let ignored = self.clocks.ignored().map(|(taint, _)| taint);
        [(in_doubt, NoticeKind::UnknownToleration), (ignored, NoticeKind::Ignored)].map(
            |(taint, kind)| {
                Some(self.notice(Deadline { at: Moment::NEVER, taint: taint?.clone() }, kind))
            },
        )
    }
}
