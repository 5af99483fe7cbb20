//! How long an urgent removal waits for each of its calls.
//!
//! It can do without its eviction and the write of its condition, which get 5 s each. When they are slow, the time in
//! line behind them counts too, or a hundred pods would wait out their 5 s one slot after another.
//!
//! A planned removal waits 40 s for each reply instead. A dead webhook takes up to 30 s to fail, and that
//! failure is the refusal that starts `pdbTimeout`.

use std::{collections::HashMap, sync::Arc, time::Duration};

use crate::{
    engine::{PodCall, Step},
    model::Moment,
};

pub const STEP_LIMIT: Duration = Duration::from_secs(5);

/// A first DELETE that is lost is sent again within a failover's 15 s. One that a webhook keeps for its
/// default 10 s still gets through, and later ones have the usual time.
pub const FIRST_DELETE_LIMIT: Duration = Duration::from_secs(11);

/// No call is sent with less time than this.
const SHORTEST: Duration = Duration::from_secs(1);

/// What is known of the calls is dropped after this long without one.
const MEMORY: Duration = Duration::from_secs(60);

/// How the latest calls with a time limit ended.
pub struct SlowCalls {
    /// The latest of each step in each namespace, and in any.
    latest: HashMap<(Step, Option<Arc<str>>), Ending>,
    last_ended: Moment,
    last_slow: Moment,
}

#[derive(Clone, Copy)]
struct Ending {
    at: Moment,
    was_slow: bool,
}

impl Default for SlowCalls {
    fn default() -> Self {
        Self { latest: HashMap::new(), last_ended: Moment::START, last_slow: Moment::LONG_AGO }
    }
}

impl SlowCalls {
    pub fn note(&mut self, call: &PodCall, was_slow: bool, now: Moment) {
        if !call.is_dispensable() {
            return;
        }
        if now.since(std::mem::replace(&mut self.last_ended, now)) > MEMORY {
            self.latest = HashMap::new();
        }
        if was_slow {
            self.last_slow = now;
        }
        let ending = Ending { at: now, was_slow };
        self.latest.insert((call.step, Some(call.pod.namespace.clone())), ending);
        self.latest.insert((call.step, None), ending);
    }

    /// The time limit of an eviction or a write of the condition for a pod that got in line at `since`. `None` means
    /// that it is not worth sending.
    ///
    /// A pod that got in line at `oldest` is still under way, and may need this slot next.
    ///
    /// Say 100 pods get in line at second 0 for 32 slots, and a webhook hangs each eviction. The first
    /// 32 get 5 s. At second 5 the others have no time left and the last eviction was slow, so they get
    /// `None` and go on to their delete. A pod whose own namespace last answered quickly gets its 5 s.
    pub fn time_limit(
        &self,
        step: Step,
        namespace: &Arc<str>,
        since: Moment,
        oldest: Moment,
        now: Moment,
    ) -> Option<Duration> {
        if self.last_slow <= since.min(oldest) {
            return Some(STEP_LIMIT);
        }
        // Old news is none, so that one slow call does not decide for a whole storm.
        let was_slow = |key| {
            self.latest
                .get(&(step, key))
                .filter(|it| now.since(it.at) < STEP_LIMIT)
                .map(|it| it.was_slow)
        };
        let (own, any) = (was_slow(Some(namespace.clone())), was_slow(None));
        let steps_so_far = if step == Step::Evict { 1 } else { 2 };
        let left = if self.last_slow <= since {
            STEP_LIMIT
        } else {
            (since + STEP_LIMIT * steps_so_far).since(now)
        };
        let spare = (oldest + STEP_LIMIT * 2).since(now).clamp(SHORTEST, STEP_LIMIT);
        match own {
            Some(false) => Some(STEP_LIMIT),
            _ if left >= SHORTEST => Some(left.min(spare)),
            _ => (![own, any].contains(&Some(true))).then_some(SHORTEST),
        }
    }
}
