//! A pod whose deadline has passed, as the removals get it.

use std::{sync::Arc, time::Duration};

use crate::{
    engine::{Deadline, Haste, Notice, NoticeKind, controls::Milestones},
    model::{Moment, OptOut, Pod, Uid},
    policy::Terms,
};

#[derive(Clone, Debug)]
pub struct DuePod {
    pub pod: Arc<Pod>,
    pub deadline: Deadline,
    pub terms: Arc<Terms>,
    pub haste: Option<Haste>,
    pub milestones: Milestones,
    /// Its node is dead, though it may still tolerate that.
    pub on_dead_node: bool,
    /// Since when it has been due under a taint that says its node is dead.
    pub failover_due: Option<Moment>,
    pub mode: Mode,
}

/// Whether a due pod's replacement comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Ordinary,
    ReplaceFirst,
    /// One taint would have it replaced first, and another lets it leave at once.
    Overtaken,
    /// Its node is being drained by another tool. It leaves only once it is replaced, and only by eviction.
    Drain,
}

impl Mode {
    pub fn replaces(self) -> bool {
        matches!(self, Self::ReplaceFirst | Self::Drain)
    }
}

impl DuePod {
    pub fn notice(&self, kind: NoticeKind) -> Notice {
        let Self { pod, deadline, terms, .. } = self;
        Notice { pod: pod.clone(), deadline: deadline.clone(), kind, terms: Some(terms.clone()) }
    }

    pub fn is_drained(&self) -> bool {
        self.mode == Mode::Drain
    }

    /// Whether its node is dead, or about to go.
    pub fn cannot_wait(&self) -> bool {
        self.is_urgent() || self.on_dead_node
    }

    pub fn is_to_be_replaced(&self) -> bool {
        self.mode.replaces() && !self.cannot_wait()
    }

    pub fn rank(&self) -> (Moment, Uid) {
        (self.deadline.at, self.pod.uid.clone())
    }

    /// Whether it leaves as in a failover: first, and whoever refuses.
    pub fn is_urgent(&self) -> bool {
        self.haste.is_some()
    }

    /// Its opt-out, if that is to be honoured. A pod that has finished has no work left to protect.
    pub fn opt_out(&self) -> Option<OptOut> {
        let is_honoured = self.terms.honor_opt_outs && !self.is_urgent() && !self.pod.finished;
        self.pod.opt_out.filter(|_| is_honoured)
    }

    /// All that the end of a hold depends on.
    pub fn hold_terms(&self) -> (Option<Duration>, Duration, Moment) {
        (self.terms.pdb_timeout, self.terms.delete_spacing, self.milestones.last_call)
    }
}
