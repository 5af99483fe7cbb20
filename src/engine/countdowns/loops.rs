//! Counts the generations of a workload's pods that land on one tainted node and are removed again.
//!
//! Each pod that leaves opens a vacancy for the next round, and each newcomer fills its workload's
//! lowest. So a drain whose replacements land here once is all round 1, however slowly it goes.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use crate::model::{Pod, Taint};

const FIRST_SLOW_ROUND: u8 = 3;
const SHORTEST: Duration = Duration::from_secs(5);
const LONGEST: Duration = Duration::from_mins(5);

/// More than a node has pods. Most are filled on other nodes, so the oldest are forgotten.
const MOST_VACANCIES: usize = 512;

/// The pods that were there before the taint are round 0.
pub type Round = u8;

#[derive(Default)]
pub struct Loops(VecDeque<Vacancy>);

struct Vacancy {
    taint: Arc<Taint>,
    namespace: Arc<str>,
    workload: Arc<str>,
    round: Round,
}

impl Loops {
    /// `pod`, of this round under `taint`, was due and has left.
    pub fn left(&mut self, pod: &Pod, taint: &Arc<Taint>, round: Round) {
        if let Some(workload) = pod.workload.clone().filter(|_| !taint.means_dead_node()) {
            let (taint, namespace) = (taint.clone(), pod.namespace.clone());
            self.0.push_back(Vacancy {
                taint,
                namespace,
                workload,
                round: round.saturating_add(1),
            });
            self.0.drain(..self.0.len().saturating_sub(MOST_VACANCIES));
        }
    }

    /// The round of a pod that has just come to a node which has `taint`.
    pub fn arrived(&mut self, pod: &Pod, taint: &Taint) -> Round {
        let own = self.0.iter().enumerate().filter(|(_, it)| {
            Some(&it.workload) == pod.workload.as_ref()
                && it.namespace == pod.namespace
                && it.taint.key == taint.key
        });
        let lowest = own.min_by_key(|(_, it)| it.round).map(|(position, _)| position);
        lowest.and_then(|it| self.0.remove(it)).map_or(1, |it| it.round)
    }

    /// The count ends with its taint.
    pub fn keep_only(&mut self, is_present: impl Fn(&str) -> bool) {
        self.0.retain(|it| is_present(&it.taint.key));
    }
}

/// How long a pod of this round waits once it is due.
pub fn wait(round: Round) -> Duration {
    round.checked_sub(FIRST_SLOW_ROUND).map_or(Duration::ZERO, |doublings| {
        SHORTEST.saturating_mul(2_u32.saturating_pow(doublings.into())).min(LONGEST)
    })
}
