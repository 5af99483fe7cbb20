//! The pods of a node that is drained: under a `NoSchedule` taint with `drain`, or with `unblockDrain`.
//!
//! A drain fails safe. It has no `pdbTimeout`, and only a rule's `deadline` makes it urgent.

use std::{sync::Arc, time::Duration};

use super::{Countdown, Countdowns, DuePod, Mode, Update, loops::Round, tainted_node::ActiveTaint};
use crate::{
    engine::{Blockage, DueTime, controls::PodTimes},
    model::{Moment, Pod, Taint, Uid, tolerations::tolerated},
    policy::PodSettings,
};

/// `kubectl drain` lists the pods once, just after its cordon, and gives up if one has no controller.
const HEAD_START: Duration = Duration::from_secs(5);

/// The scheduler may not have seen the taint when it placed one replacement here. A second is no accident.
const FIRST_BLOCKED_ROUND: Round = 2;

/// How far a rule goes. The first is the wider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Drain {
    /// `drain`: every pod leaves.
    Whole,
    /// `unblockDrain`: only one that a budget would keep from another tool.
    Unblock,
}

/// A taint under which one pod is drained.
pub(super) struct DrainedUnder {
    active: ActiveTaint,
    drain: Drain,
    pod_settings: Arc<PodSettings>,
}

impl DrainedUnder {
    fn is_undecided(&self) -> bool {
        self.pod_settings.undecided_by.is_some()
    }

    fn settled(&self) -> Moment {
        let least = if self.drain == Drain::Unblock { HEAD_START } else { Duration::ZERO };
        self.active.arrived + self.pod_settings.settle.max(least)
    }
}

/// A grace period before the first `deadline` of these drains.
pub(super) fn must_leave_by(pod: &Pod, drains: &[DrainedUnder]) -> Moment {
    let sure = drains.iter().filter(|it| it.drain == Drain::Whole && !it.is_undecided());
    let ends = sure.filter_map(|it| Some(it.active.arrived + it.pod_settings.node_deadline?));
    ends.min().map_or(Moment::NEVER, |end| end - pod.grace_period())
}

/// Whether no drain under `taint` moves the pod, since it belongs on its node or may come back to it.
pub fn stays_through_drain(pod: &Pod, taint: &Taint) -> bool {
    pod.exemption.is_some() || pod.is_daemon() || tolerated(&pod.tolerations, taint)
}

impl Countdowns {
    /// Follows every judgement. A pod that a `NoExecute` taint makes due goes by that.
    pub(super) fn judge_drain(&mut self, uid: &Uid, now: Moment) {
        let drain = self.drain_of(uid, now);
        let changes = drain.iter().flat_map(|it| [Some(it.due_time.at), it.times.next_after(now)]);
        match changes.flatten().filter(|&at| now < at).min() {
            Some(at) => self.drain_timers.set(uid.clone(), at),
            None => self.drain_timers.cancel(uid),
        }
        let Some(followed) = self.pods.get_mut(uid) else {
            return;
        };
        let due = drain.filter(|it| it.due_time.at <= now || it.pod.detachment.is_some());
        let kind = |it: &DuePod| if it.is_only_unblocked() { Drain::Unblock } else { Drain::Whole };
        let was_drained = std::mem::replace(&mut followed.drain, due.as_ref().map(kind)).is_some();
        let update = match (due, &followed.countdown) {
            (Some(due), _) => Update::Due(due),
            (None, Countdown::Left) if was_drained => Update::Gone(uid.clone()),
            (None, Countdown::Tolerating | Countdown::Counting(_)) if was_drained => {
                Update::Undrained(followed.pod.clone())
            }
            (None, _) => return,
        };
        self.updates.push_back(update);
    }

    /// The taints under which the pod is drained, or may be once a rule is decided.
    pub(super) fn drains_over(&mut self, uid: &Uid) -> Vec<DrainedUnder> {
        let followed = self.pods.get(uid);
        let Some((followed, node)) =
            followed.and_then(|it| Some((it, self.nodes.get(&it.pod.node)?)))
        else {
            return Vec::new();
        };
        let under = |active: &ActiveTaint| {
            let pod_settings = self.resolver.pod_settings(followed, node, &active.taint);
            let is_undecided = pod_settings.undecided_by.is_some();
            let may_be_whole = pod_settings.drain
                || (is_undecided && self.resolver.policy.drains(&active.taint, &node.node.labels));
            let drain = if pod_settings.ignore && !is_undecided {
                None
            } else if may_be_whole {
                (!stays_through_drain(&followed.pod, &active.taint)).then_some(Drain::Whole)
            } else {
                (pod_settings.unblock_drain || is_undecided).then_some(Drain::Unblock)
            };
            Some(DrainedUnder { active: active.clone(), drain: drain?, pod_settings })
        };
        node.drains.iter().filter_map(under).collect()
    }

    /// The pod goes by the taint that lets it leave first.
    fn drain_of(&mut self, uid: &Uid, now: Moment) -> Option<DuePod> {
        if matches!(self.pods.get(uid)?.countdown, Countdown::Due(_) | Countdown::Left) {
            return None;
        }
        let drains = self.drains_over(uid);
        let followed = self.pods.get(uid)?;
        let (pod, node) = (&followed.pod, self.nodes.get(&followed.pod.node)?);
        let mut leave_by = must_leave_by(pod, &drains);
        if drains.iter().any(|it| it.drain == Drain::Whole && !it.is_undecided()) {
            leave_by = leave_by.min(followed.clocks.must_leave_drained_by(pod));
        }
        let times = PodTimes { must_leave_by: leave_by, ..PodTimes::unhurried(node.held_until) };
        let has_no_deadline = |it: &DrainedUnder| it.pod_settings.node_deadline.is_none();
        let first = drains
            .into_iter()
            .min_by_key(|it| (it.drain, it.is_undecided(), it.settled(), has_no_deadline(it)))?;

        let (at, mode) = match first.drain {
            Drain::Unblock => (first.settled(), Mode::Unblock),
            Drain::Whole if first.pod_settings.replace_first => {
                (first.active.arrived, Mode::ReplaceFirst)
            }
            Drain::Whole => (first.active.arrived, Mode::Ordinary),
        };
        let settled = if first.drain == Drain::Whole { first.settled() } else { Moment::LONG_AGO };
        let decided = if first.is_undecided() { Moment::NEVER } else { Moment::LONG_AGO };
        let mut due = DuePod {
            pod: pod.clone(),
            due_time: DueTime { at, taint: first.active.taint },
            pod_settings: first.pod_settings,
            urgent_reason: times.urgent_reason(now),
            times: PodTimes { settled, decided, ..times },
            // The node may be back in a moment. If not, the countdown under that taint takes over.
            on_dead_node: first.drain == Drain::Unblock && node.is_dead(),
            failover_due: None,
            mode,
            blockage: None,
        };
        Arc::make_mut(&mut due.pod_settings).put_under_drain();
        if first.drain == Drain::Whole && decided <= now {
            if pod.is_bare_and_running() && !self.evicts_bare_pods {
                due.block(Blockage::NoController);
            } else if followed.drain_round >= FIRST_BLOCKED_ROUND {
                due.block(Blockage::ComesBack);
            }
        }
        Some(due)
    }
}
