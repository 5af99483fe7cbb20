//! The pods of a node that another tool drains, under a `NoSchedule` taint with `unblockDrain`.

use std::{sync::Arc, time::Duration};

use super::{Countdown, Countdowns, DuePod, Mode, Update};
use crate::{
    engine::{DueTime, controls::PodTimes},
    model::{Moment, Uid},
};

/// `kubectl drain` lists the pods once, just after its cordon, and gives up if one has no controller.
const HEAD_START: Duration = Duration::from_secs(5);

impl Countdowns {
    /// Follows every judgement. A pod that a `NoExecute` taint makes due goes by that.
    pub(super) fn judge_drain(&mut self, uid: &Uid, now: Moment) {
        let drain = self.drain_of(uid);
        let changes = drain.iter().flat_map(|it| [it.due_time.at, it.times.node_hold_ends]);
        match changes.filter(|&at| now < at).min() {
            Some(at) => self.drain_timers.set(uid.clone(), at),
            None => self.drain_timers.cancel(uid),
        }
        let Some(followed) = self.pods.get_mut(uid) else {
            return;
        };
        let due = drain.filter(|it| it.due_time.at <= now || it.pod.detachment.is_some());
        let was_drained = std::mem::replace(&mut followed.drained, due.is_some());
        if let Some(due) = due {
            self.updates.push_back(Update::Due(due));
        } else if was_drained && !matches!(followed.countdown, Countdown::Due(_)) {
            self.updates.push_back(Update::Undrained(uid.clone()));
        }
    }

    fn drain_of(&mut self, uid: &Uid) -> Option<DuePod> {
        let followed = self.pods.get(uid)?;
        let node = self.nodes.get(&followed.pod.node)?;
        if matches!(followed.countdown, Countdown::Due(_) | Countdown::Left) {
            return None;
        }
        let under = node
            .drains
            .iter()
            .map(|it| (it, self.resolver.pod_settings(followed, node, &it.taint)));
        let (at, active, mut pod_settings) = under
            .filter(|(_, pod_settings)| {
                (pod_settings.unblock_drain && !pod_settings.ignore)
                    || pod_settings.undecided_by.is_some()
            })
            .map(|(active, pod_settings)| {
                (active.arrived + pod_settings.settle.max(HEAD_START), active, pod_settings)
            })
            .min_by_key(|(at, _, pod_settings)| (pod_settings.undecided_by.is_some(), *at))?;
        Arc::make_mut(&mut pod_settings).pdb_timeout = None;
        let mut times = PodTimes::unhurried(node.held_until);
        if pod_settings.undecided_by.is_some() {
            times.decided = Moment::NEVER;
        }
        Some(DuePod {
            pod: followed.pod.clone(),
            due_time: DueTime { at, taint: active.taint.clone() },
            pod_settings,
            urgent_reason: None,
            times,
            on_dead_node: node.is_dead(),
            failover_due: None,
            mode: Mode::Drain,
        })
    }
}
