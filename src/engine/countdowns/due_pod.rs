//! A pod whose due time has passed, as the removals get it.

use std::{sync::Arc, time::Duration};

use crate::{
    engine::{
        Blockage, Delay, DueTime, NoticeKind, PodNotice, UrgentReason, controls::PodTimes,
        priority::Class,
    },
    model::{Effect, Moment, OptOut, Pod, Uid},
    policy::PodSettings,
};

/// A pod's due time, with what breaks a tie.
pub type Rank = (Moment, Uid);

#[derive(Clone, Debug)]
pub struct DuePod {
    pub pod: Arc<Pod>,
    pub due_time: DueTime,
    pub pod_settings: Arc<PodSettings>,
    pub urgent_reason: Option<UrgentReason>,
    pub times: PodTimes,
    /// Its node is dead, though it may still tolerate that.
    pub on_dead_node: bool,
    /// Since when it has been due under a taint that says its node is dead.
    pub failover_due: Option<Moment>,
    pub mode: Mode,
    /// Set by [`Self::block`].
    pub blockage: Option<Arc<Blockage>>,
}

/// Whether a due pod's replacement comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Ordinary,
    ReplaceFirst,
    /// One taint would have it replaced first, and another lets it leave at once.
    Overtaken,
    /// Another tool drains its node. It leaves only if a budget would refuse that, once it is replaced.
    Unblock,
}

impl Mode {
    pub fn replaces(self) -> bool {
        matches!(self, Self::ReplaceFirst | Self::Unblock)
    }
}

impl DuePod {
    pub fn notice(&self, kind: NoticeKind) -> PodNotice {
        let Self { pod, due_time, pod_settings, .. } = self;
        PodNotice {
            pod: pod.clone(),
            due_time: due_time.clone(),
            kind,
            pod_settings: Some(pod_settings.clone()),
        }
    }

    /// The notice that `delay` has begun.
    pub fn notice_of_delay(&self, delay: Delay) -> PodNotice {
        self.notice(NoticeKind::of_delay(delay, self.blockage.as_ref()))
    }

    /// Whether it is due under `drain` or `unblockDrain`, where no time-out removes it.
    pub fn is_drained(&self) -> bool {
        self.due_time.taint.effect == Effect::NoSchedule
    }

    /// Whether that is only under `unblockDrain`.
    pub fn is_only_unblocked(&self) -> bool {
        self.mode == Mode::Unblock
    }

    /// Whether it is under `drain`.
    pub fn is_wholly_drained(&self) -> bool {
        self.is_drained() && !self.is_only_unblocked()
    }

    pub fn block(&mut self, why: Blockage) {
        (self.times.is_blocked, self.blockage) = (true, Some(Arc::new(why)));
    }

    /// Whether its node is dead, or about to go.
    pub fn cannot_wait(&self) -> bool {
        self.is_urgent() || self.on_dead_node
    }

    pub fn is_to_be_replaced(&self) -> bool {
        self.mode.replaces() && !self.cannot_wait()
    }

    pub fn rank(&self) -> Rank {
        (self.due_time.at, self.pod.uid.clone())
    }

    /// Whether it leaves as in a failover: first, and whoever refuses.
    pub fn is_urgent(&self) -> bool {
        self.urgent_reason.is_some()
    }

    pub fn class(&self) -> Class {
        if self.is_urgent() { Class::Urgent } else { Class::Planned }
    }

    /// Its opt-out, if that is to be honoured. A pod that has finished has no work left to protect.
    pub fn opt_out(&self) -> Option<OptOut> {
        let is_honoured =
            self.pod_settings.honor_opt_outs && !self.is_urgent() && !self.pod.finished;
        self.pod.opt_out.filter(|_| is_honoured)
    }

    /// All that the end of a hold depends on.
    pub fn hold_settings(&self) -> (Option<Duration>, Duration, Moment) {
        (self.pod_settings.pdb_timeout, self.pod_settings.delete_spacing, self.times.must_leave_by)
    }
}
