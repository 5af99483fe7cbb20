//! Works out where each pod stands, and says so when that changes.

use std::sync::Arc;

use super::{Change, Countdowns, DuePod, FollowedPod, Standing, milestones::Milestones};
use crate::domain::{
    engine::{Deadline, News, Notice, Outlook, Shift},
    model::{Moment, NodeName, Pod, Uid},
    rules,
};

impl Countdowns {
    /// The prospects of a pod that has a deadline, as far as its clocks go.
    pub fn outlook(&self, uid: &Uid) -> Option<Outlook> {
        let followed = self.pods.get(uid)?;
        let (Standing::Counting(deadline) | Standing::Due(deadline)) = &followed.standing else {
            return None;
        };
        let node = self.nodes.get(&followed.pod.node)?;
        let (taints, written) = (&node.taints, &followed.pod.tolerations);
        let milestones = Milestones::new(&followed.clocks, node, self.taint_settle);
        let delay = milestones.delay_at(deadline.at);
        let effective = self.defaults.apply(written);
        Some(Outlook {
            deadline: deadline.clone(),
            leaves_at: delay.map_or(Some(deadline.at), |it| it.until),
            delayed_by: delay.map(|it| it.control),
            dead_node_at: milestones.dead_node,
            machine_off_at: milestones.machine_off,
            held_by: None,
            shift: followed.shift,
            defaulted: taints
                .iter()
                .any(|it| rules::limit(written, &it.taint) != rules::limit(&effective, &it.taint)),
            in_grace: node.is_end_of_grace(deadline.at),
        })
    }

    /// A notice for each countdown that is running.
    pub fn running(&self) -> impl Iterator<Item = Notice> {
        let uids = self.nodes.values().flat_map(|node| &node.pods);
        uids.filter_map(|uid| match self.pods.get(uid)? {
            FollowedPod { pod, standing: Standing::Counting(deadline), .. } => {
                Some(Notice { pod: pod.clone(), deadline: deadline.clone(), news: News::Scheduled })
            }
            _ => None,
        })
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
        if matches!(followed.standing, Standing::Left) {
            return;
        }
        let node_deleted = node.deleted;
        let tolerations = self.defaults.apply(&pod.tolerations);
        followed.clocks.update(&node.taints, &tolerations, settled);

        let deadline = followed.clocks.deadline();
        followed.shift = match (&followed.standing, &deadline) {
            (_, None) => None,
            (_, Some(new)) if node.is_end_of_grace(new.at) => followed.shift,
            (Standing::Counting(old), Some(new)) if new.at < old.at => {
                cause.or(Some(Shift::Sooner))
            }
            (Standing::Counting(old), Some(new)) if new.at > old.at => cause.or(Some(Shift::Later)),
            _ => followed.shift,
        };
        match deadline {
            None => {
                self.timers.cancel(uid);
                if let Some(Standing::Counting(old) | Standing::Due(old)) =
                    self.set_standing(uid, Standing::Tolerating)
                {
                    self.tell(pod, old, News::Cancelled);
                }
                if node_deleted {
                    self.pod_deleted(uid);
                }
            }
            Some(deadline) if deadline.at > now => {
                self.timers.set(uid.clone(), deadline.at);
                let old = self.set_standing(uid, Standing::Counting(deadline.clone()));
                if !matches!(old, Some(Standing::Counting(old)) if old.at == deadline.at) {
                    self.tell(pod, deadline, News::Scheduled);
                }
            }
            Some(deadline) => {
                let milestones = Milestones::new(&followed.clocks, node, self.taint_settle);
                match milestones.next_after(now) {
                    Some(at) => self.timers.set(uid.clone(), at),
                    None => self.timers.cancel(uid),
                }
                self.set_standing(uid, Standing::Due(deadline.clone()));
                self.changes.push_back(Change::Due(DuePod {
                    pod,
                    deadline,
                    dead_node: milestones.dead_node <= now,
                    machine_off: milestones.machine_off <= now,
                    delay: milestones.delay_at(now),
                }));
            }
        }
    }

    fn tell(&mut self, pod: Arc<Pod>, deadline: Deadline, news: News) {
        self.changes.push_back(Change::NotDue(Notice { pod, deadline, news }));
    }

    /// Returns the pod's former standing.
    pub(super) fn set_standing(&mut self, uid: &Uid, new: Standing) -> Option<Standing> {
        let standing = &mut self.pods.get_mut(uid)?.standing;
        self.counting += usize::from(matches!(new, Standing::Counting(_)));
        self.counting -= usize::from(matches!(standing, Standing::Counting(_)));
        Some(std::mem::replace(standing, new))
    }
}
