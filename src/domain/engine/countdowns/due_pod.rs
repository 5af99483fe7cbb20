//! A pod whose deadline has passed, as the removals get it.

use std::{sync::Arc, time::Duration};

use crate::domain::{
    engine::{Deadline, Haste, controls::Milestones},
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
    /// Since when it has been due on a dead node, whichever taint it is due under.
    pub stranded_since: Option<Moment>,
}

impl DuePod {
    pub fn rank(&self) -> (Moment, Uid) {
        (self.deadline.at, self.pod.uid.clone())
    }

    /// Whether it leaves as in a failover: first, and whoever refuses.
    pub fn is_urgent(&self) -> bool {
        self.haste.is_some()
    }

    /// Its opt-out, if that is to be honoured.
    pub fn opt_out(&self) -> Option<OptOut> {
        self.pod.opt_out.filter(|_| self.terms.honor_opt_outs && !self.is_urgent())
    }

    /// All that the end of a hold depends on.
    pub fn hold_terms(&self) -> (Option<Duration>, Duration, Moment) {
        (self.terms.pdb_timeout, self.terms.delete_spacing, self.milestones.last_call)
    }
}
