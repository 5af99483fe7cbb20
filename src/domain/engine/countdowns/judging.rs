//! Works out where each pod stands, and says so when that changes.

use std::sync::Arc;

use super::{Countdown, Countdowns, DuePod, Update, tainted_node::TaintedNode};
use crate::domain::{
    engine::{
        Deadline, Notice, NoticeKind, PodState, Shift,
        controls::{ActiveControls, Turn},
    },
    model::{Moment, NodeName, Pod, Uid},
    rules,
};

impl Countdowns {
    /// The prospects of a pod that has a deadline, as far as its clocks go.
    pub fn pod_state(&self, uid: &Uid, controls: &ActiveControls) -> Option<PodState> {
        let followed = self.pods.get(uid)?;
        let (Countdown::Counting(deadline) | Countdown::Due(deadline)) = &followed.countdown else {
            return None;
        };
        let node = self.nodes.get(&followed.pod.node)?;
        let (taints, written) = (&node.taints, &followed.pod.tolerations);
        let milestones = followed.clocks.milestones(node, self.taint_settle);
        let delay = controls
            .delay(&milestones, Turn::NotNeeded, deadline.at)
            .filter(|it| it.until.is_some());
        let free_at = delay.and_then(|it| it.until).unwrap_or(deadline.at);
        let effective = self.defaults.apply(written);
        Some(PodState {
            deadline: deadline.clone(),
            leaves_at: Some(free_at),
            delayed_by: delay.map(|it| it.control),
            free_at,
            held_by: None,
            shift: followed.shift,
            defaulted: taints
                .iter()
                .any(|it| rules::limit(written, &it.taint) != rules::limit(&effective, &it.taint)),
            in_grace: node.is_end_of_grace(deadline.at),
        })
    }

    /// A notice for each countdown that is running, and each toleration that is not understood.
    pub fn lasting_notices(&self) -> impl Iterator<Item = Notice> {
        let pods =
            self.nodes.values().flat_map(|node| node.pods.iter().map(move |uid| (node, uid)));
        pods.filter_map(|(node, uid)| Some((node, self.pods.get(uid)?))).flat_map(
            |(node, followed)| {
                let countdown = match &followed.countdown {
                    Countdown::Counting(deadline) => Some(Notice {
                        pod: followed.pod.clone(),
                        deadline: deadline.clone(),
                        kind: NoticeKind::Scheduled,
                    }),
                    _ => None,
                };
                countdown.into_iter().chain(doubt(&followed.pod, node))
            },
        )
    }

    pub(super) fn judge_pods_of(&mut self, name: &NodeName, now: Moment) {
        let pods = self.nodes.get(name).map(|node| node.pods.clone());
        for uid in &pods.unwrap_or_default() {
            self.judge(uid, now, now);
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
        let tolerations = self.defaults.apply(&pod.tolerations);
        followed.clocks.update(&node.taints, &tolerations, settled);

        let doubt = doubt(&pod, node);
        if !std::mem::replace(&mut followed.in_doubt, doubt.is_some()) {
            self.updates.extend(doubt.map(Update::Remark));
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
                    self.tell(pod, old, NoticeKind::Cancelled);
                }
                if node_deleted {
                    self.pod_deleted(uid);
                }
            }
            Some(deadline) if deadline.at > now => {
                self.timers.set(uid.clone(), deadline.at);
                let old = self.set_countdown(uid, Countdown::Counting(deadline.clone()));
                if !matches!(old, Some(Countdown::Counting(old)) if old.at == deadline.at) {
                    self.tell(pod, deadline, NoticeKind::Scheduled);
                }
            }
            Some(deadline) => {
                let milestones = followed.clocks.milestones(node, self.taint_settle);
                match milestones.next_after(now) {
                    Some(at) => self.timers.set(uid.clone(), at),
                    None => self.timers.cancel(uid),
                }
                let stranded_since = node.dead_since().map(|died| died.max(deadline.at));
                self.set_countdown(uid, Countdown::Due(deadline.clone()));
                self.updates.push_back(Update::Due(DuePod {
                    pod,
                    deadline,
                    dead_node: milestones.dead_node <= now,
                    milestones,
                    stranded_since,
                }));
            }
        }
    }

    fn tell(&mut self, pod: Arc<Pod>, deadline: Deadline, kind: NoticeKind) {
        self.updates.push_back(Update::NotDue(Notice { pod, deadline, kind }));
    }

    /// Returns the pod's former countdown.
    pub(super) fn set_countdown(&mut self, uid: &Uid, new: Countdown) -> Option<Countdown> {
        let countdown = &mut self.pods.get_mut(uid)?.countdown;
        self.counting += usize::from(matches!(new, Countdown::Counting(_)));
        self.counting -= usize::from(matches!(countdown, Countdown::Counting(_)));
        Some(std::mem::replace(countdown, new))
    }
}

fn doubt(pod: &Arc<Pod>, node: &TaintedNode) -> Option<Notice> {
    let mut taints = node.taints.iter().map(|it| &it.taint);
    let taint = taints.find(|it| rules::unknown_answer(&pod.tolerations, it).is_some())?.clone();
    let deadline = Deadline { at: Moment::NEVER, taint };
    Some(Notice { pod: pod.clone(), deadline, kind: NoticeKind::UnknownToleration })
}
