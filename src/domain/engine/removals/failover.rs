//! How long a dead node's pod waits for its eviction and its condition, which it can do without.
//!
//! Each gets 5 s. When calls hang, the time in line behind them counts too, or a hundred pods would
//! wait out their 5 s one slot after another.

use std::{collections::HashMap, sync::Arc, time::Duration};

use crate::domain::{
    engine::{Failure, FailureKind, PodCall, Step},
    model::Moment,
};

pub const STEP_LIMIT: Duration = Duration::from_secs(5);

/// No call is sent with less time than this.
const SHORTEST: Duration = Duration::from_secs(1);

/// What is known of the calls is dropped after this long without one.
const MEMORY: Duration = Duration::from_secs(60);

/// How the latest calls with a time limit ended.
pub struct Hangs {
    /// The latest of each step in each namespace, and in any.
    latest: HashMap<(Step, Option<Arc<str>>), Ending>,
    last_ended: Moment,
    last_time_out: Moment,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Answered(Moment),
    TimedOut,
}

impl Default for Hangs {
    fn default() -> Self {
        Self { latest: HashMap::new(), last_ended: Moment::START, last_time_out: Moment::LONG_AGO }
    }
}

impl Hangs {
    pub fn note(&mut self, call: &PodCall, failure: Option<&Failure>, now: Moment) {
        if call.time_limit.is_none() {
            return;
        }
        if now.since(std::mem::replace(&mut self.last_ended, now)) > MEMORY {
            self.latest = HashMap::new();
        }
        let ending = if failure.is_some_and(|it| it.kind == FailureKind::TimedOut) {
            self.last_time_out = now;
            Ending::TimedOut
        } else {
            Ending::Answered(now)
        };
        self.latest.insert((call.step, Some(call.pod.namespace.clone())), ending);
        self.latest.insert((call.step, None), ending);
    }

    /// The time limit of an eviction or a mark for a pod that got in line at `since`. `None` means
    /// that it is not worth sending.
    pub fn time_limit(
        &self,
        step: Step,
        namespace: &Arc<str>,
        since: Moment,
        now: Moment,
    ) -> Option<Duration> {
        if self.last_time_out <= since {
            return Some(STEP_LIMIT);
        }
        let [own, any] = [Some(namespace.clone()), None].map(|it| self.latest.get(&(step, it)));
        let steps_so_far = if step == Step::Evict { 1 } else { 2 };
        let left = (since + STEP_LIMIT * steps_so_far).since(now).min(STEP_LIMIT);
        match own {
            Some(Ending::Answered(at)) if now.since(*at) < STEP_LIMIT => Some(STEP_LIMIT),
            _ if left >= SHORTEST => Some(left),
            _ => (![own, any].contains(&Some(&Ending::TimedOut))).then_some(SHORTEST),
        }
    }
}
