//! The controls, worked out from the whole history. It shares no code with the engine.

use std::time::Duration;

use proptest::{option, prelude::*};
use testbed::naive::{self, Snapshot};

use crate::{
    engine::{Controls, NodeLimit},
    model::OUT_OF_SERVICE,
};

#[derive(Clone, Debug)]
pub struct NaiveControls {
    settle: u32,
    allow_holds: bool,
    brake: bool,
    pub interval: Option<u32>,
    /// The second in the node's annotation.
    pub held_until: u32,
    /// A second node has a pod that is due within the hour.
    pub other_affected: bool,
}

/// Each control on or off.
pub fn any_controls() -> impl Strategy<Value = NaiveControls> {
    (option::of(1..5u32), any::<[bool; 2]>(), option::of(1..4u32)).prop_map(
        |(settle, [allow_holds, brake], interval)| NaiveControls {
            settle: settle.unwrap_or(0),
            allow_holds,
            brake,
            interval,
            held_until: 0,
            other_affected: false,
        },
    )
}

impl NaiveControls {
    pub fn flags(&self) -> Controls {
        let seconds = |it: u32| Duration::from_secs(it.into());
        Controls {
            taint_settle: seconds(self.settle),
            allow_holds: self.allow_holds,
            // These pods have no owner, so it must change nothing.
            loop_backoff: true,
            max_affected_nodes: self.brake.then_some(NodeLimit::Count(1)),
            removal_interval: self.interval.map(seconds),
        }
    }

    /// Whether `pod` is due at `second`, with nothing in its way but the rate limit.
    pub fn lets_go(&self, history: &[Snapshot], pod: &str, second: u32) -> bool {
        let due = self.settled(history, pod, second).next().is_some();
        let held = self.allow_holds && second < self.held_until;
        // The other node is not dead, so it cannot brake a failover.
        let braked = self.brake && self.other_affected && !self.is_failover(history, pod, second);
        is_off(history, pod, second) || (due && !held && !braked)
    }

    /// Whether `pod` is due under a taint that says its node is dead.
    pub fn is_failover(&self, history: &[Snapshot], pod: &str, second: u32) -> bool {
        self.settled(history, pod, second).any(naive::is_outage)
    }

    /// The taints that have settled, and under which `pod` is due.
    fn settled(
        &self,
        history: &[Snapshot],
        pod: &str,
        second: u32,
    ) -> impl Iterator<Item = &'static str> {
        let due = naive::deadlines(history, pod).into_iter().filter(move |it| it.1 <= second);
        due.map(|it| it.0).filter(move |key| arrival(history, key) + self.settle <= second)
    }
}

/// Whether `pod` is due under `out-of-service`.
pub fn is_off(history: &[Snapshot], pod: &str, second: u32) -> bool {
    naive::deadlines(history, pod).get(OUT_OF_SERVICE).is_some_and(|&at| at <= second)
}

/// The second since which the taint has been there, whatever its value and across a swap.
fn arrival(history: &[Snapshot], key: &str) -> u32 {
    let (now, earlier) = history.split_last().unwrap();
    if now.restart {
        return (now.taints_written + 1).min(now.second);
    }
    let before = &earlier.last().unwrap().taints;
    let sibling = before.keys().find(|it| naive::is_outage(key) && naive::is_outage(it));
    match before.get_key_value(key).map(|it| it.0).or(sibling) {
        Some(carried_on) => arrival(earlier, carried_on),
        None => now.second,
    }
}
