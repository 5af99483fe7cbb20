//! The clocks of one pod: one for each taint under which it has a finite limit.

use std::{sync::Arc, time::Duration};

use super::tainted_node::{ActiveTaint, TaintedNode};
use crate::domain::{
    engine::{Deadline, controls::Milestones},
    model::{Moment, Taint, Toleration},
    rules,
};

/// One entry for each taint that the pod was last judged against.
#[derive(Default)]
pub struct Clocks(Box<[Clock]>);

struct Clock {
    taint: Arc<Taint>,
    /// When the taint arrived.
    arrived: Moment,
    /// `None` while the pod tolerates the taint for ever.
    running: Option<Running>,
}

struct Running {
    start: Moment,
    end: Moment,
}

impl Clocks {
    /// Brings the clocks into line with these taints and tolerations.
    ///
    /// A clock that starts here starts at `settled`, or when its taint came if that was later.
    pub fn update(&mut self, taints: &[ActiveTaint], tolerations: &[Toleration], settled: Moment) {
        let clock_for = |active: &ActiveTaint| {
            let run = |limit: Duration| {
                let start = self.start_of(&active.taint).unwrap_or(settled.max(active.since));
                let end = (start + limit).max(active.grace_ends);
                Running { start, end }
            };
            Clock {
                taint: active.taint.clone(),
                arrived: active.arrived,
                running: rules::limit(tolerations, &active.taint).map(run),
            }
        };
        self.0 = taints.iter().map(clock_for).collect();
    }

    /// Forgets the clocks of all taints but `kept`, so that they start again.
    pub fn keep_only(&mut self, kept: &[ActiveTaint]) {
        let is_kept = |clock: &Clock| kept.iter().any(|it| it.taint.key == clock.taint.key);
        self.0 = std::mem::take(&mut self.0).into_iter().filter(is_kept).collect();
    }

    /// The earliest end of a running clock.
    pub fn deadline(&self) -> Option<Deadline> {
        let (at, taint) = self.ends().min_by_key(|&(at, _)| at)?;
        let taint = taint.clone();
        Some(Deadline { at, taint })
    }

    pub fn milestones(&self, node: &TaintedNode, settle: Duration) -> Milestones {
        Milestones {
            settled: self.earliest(settle, |_| true),
            node_hold_ends: node.held_until,
            dead_node: self.earliest(settle, Taint::means_dead_node),
            machine_off: self.earliest(settle, Taint::is_out_of_service),
        }
    }

    /// When the pod is first due under a taint that `counts` and has had `settle` to settle.
    fn earliest(&self, settle: Duration, counts: fn(&Taint) -> bool) -> Moment {
        let acts_at = |clock: &Clock| {
            let end = clock.running.as_ref().filter(|_| counts(&clock.taint))?.end;
            Some(if clock.taint.is_out_of_service() {
                end
            } else {
                end.max(clock.arrived + settle)
            })
        };
        self.0.iter().filter_map(acts_at).min().unwrap_or(Moment::NEVER)
    }

    fn ends(&self) -> impl Iterator<Item = (Moment, &Arc<Taint>)> {
        self.0.iter().filter_map(|clock| Some((clock.running.as_ref()?.end, &clock.taint)))
    }

    /// The start of the running clock that `taint` carries on, if there is one.
    fn start_of(&self, taint: &Taint) -> Option<Moment> {
        let clock = taint.predecessor(&self.0, |clock| &clock.taint)?;
        Some(clock.running.as_ref()?.start)
    }
}
