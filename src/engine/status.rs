//! What the engine shows to metrics and probes.

use super::{BrakeState, Control};
use crate::model::Moment;

/// The state of things at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    /// Both watches are up.
    pub watching: bool,
    /// Also, no list that the view depends on is outstanding.
    pub in_sync: bool,
    pub tainted_nodes: usize,
    pub counting_down: usize,
    pub due: Overdue,
    pub held: Overdue,
    /// In the order of [`Control::ALL`].
    pub delayed: [Overdue; Control::ALL.len()],
    /// The pods that are due under a dead node's taint, in whichever of those states.
    pub on_dead_nodes: Overdue,
    /// The pods that are detached from their `ReplicaSet`s, due or not, by since when.
    pub detached: Overdue,
    /// The terminating pods of dead nodes.
    pub stuck_terminating: usize,
    pub brake: BrakeState,
    /// Removals are waiting for a slot.
    pub backlog: bool,
}

impl Status {
    /// How many pods have a due time.
    pub fn pods(&self) -> usize {
        let overdue = [self.due, self.held].into_iter().chain(self.delayed);
        self.counting_down + overdue.map(|it| it.pods).sum::<usize>()
    }
}

/// A number of pods whose due time has passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overdue {
    pub pods: usize,
    /// The earliest of their due times.
    pub oldest: Option<Moment>,
}
