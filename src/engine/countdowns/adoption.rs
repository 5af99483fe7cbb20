//! Takes over a running controller's clocks, for a plan.

use super::Countdowns;
use crate::{
    engine::clock_readings::{PodClock, TaintClock},
    model::{Moment, NodeName, Uid},
};

impl Countdowns {
    pub fn adopt_taint_clocks(&mut self, name: &NodeName, clocks: &[TaintClock], now: Moment) {
        let Some(node) = self.nodes.get_mut(name) else {
            return;
        };
        for active in node.taints.iter_mut().chain(&mut node.drains) {
            if let Some(clock) = clocks.iter().find(|it| it.taint == active.taint.to_string()) {
                active.arrived = now - clock.age.span();
                active.since = now - clock.age_of_value.span();
                let left = clock.grace_left.span();
                active.grace_ends = if left.is_zero() { Moment::LONG_AGO } else { now + left };
            }
        }
        self.judge_pods_of(name, now, None);
    }

    pub fn adopt_pod_clocks(&mut self, uid: &Uid, clocks: &[PodClock], now: Moment) {
        if let Some(followed) = self.pods.get_mut(uid) {
            followed.clocks.set(clocks, now);
            self.judge(uid, now, now);
        }
    }
}
