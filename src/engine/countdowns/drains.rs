//! The pods of a node that another tool drains, under a `NoSchedule` taint with `unblockDrain`.

use std::{sync::Arc, time::Duration};

use super::{Countdown, Countdowns, DuePod, Mode, Update};
use crate::{
    engine::{Deadline, controls::Milestones},
    model::{Moment, Uid},
};

/// `kubectl drain` lists the pods once, just after its cordon, and gives up if one has no controller.
const HEAD_START: Duration = Duration::from_secs(5);

impl Countdowns {
    /// Follows every judgement. A pod that a `NoExecute` taint makes due goes by that.
    pub(super) fn judge_drain(&mut self, uid: &Uid, now: Moment) {
        let drain = self.drain_of(uid);
        let changes = drain.iter().flat_map(|it| [it.deadline.at, it.milestones.node_hold_ends]);
        match changes.filter(|&at| now < at).min() {
            Some(at) => self.drain_timers.set(uid.clone(), at),
            None => self.drain_timers.cancel(uid),
        }
        let Some(followed) = self.pods.get_mut(uid) else {
            return;
        };
        let due = drain.filter(|it| it.deadline.at <= now || it.pod.detachment.is_some());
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
        let under =
            node.drains.iter().map(|it| (it, self.rulebook.terms(followed, node, &it.taint)));
        let (at, active, mut terms) = under
            .filter(|(_, terms)| {
                (terms.unblock_drain && !terms.ignore) || terms.undecided_by.is_some()
            })
            .map(|(active, terms)| (active.arrived + terms.settle.max(HEAD_START), active, terms))
            .min_by_key(|(at, _, terms)| (terms.undecided_by.is_some(), *at))?;
        Arc::make_mut(&mut terms).pdb_timeout = None;
        let mut milestones = Milestones::unhurried(node.held_until);
        if terms.undecided_by.is_some() {
            milestones.decided = Moment::NEVER;
        }
        Some(DuePod {
            pod: followed.pod.clone(),
            deadline: Deadline { at, taint: active.taint.clone() },
            terms,
            haste: None,
            milestones,
            on_dead_node: node.is_dead(),
            failover_due: None,
            mode: Mode::Drain,
        })
    }
}
