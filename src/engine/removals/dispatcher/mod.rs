//! Decides which removal gets the next API call, and how long that call may take.
//!
//! Pods wait in the [`queue`] for one of the [`slots`]. The throttle takes slots away while the API
//! server is overloaded, and [`time_limits`] keep slow calls from making an urgent removal late.

mod queue;
mod slots;
mod time_limits;

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

pub use self::time_limits::{FIRST_DELETE_LIMIT, STEP_LIMIT};
use self::{
    queue::{Head, Queue},
    slots::Slots,
    time_limits::SlowCalls,
};
use crate::{
    engine::{
        Failure, PodCall, Step,
        countdowns::DuePod,
        priority::{CallPriority, Class, QueueKey},
    },
    model::{Moment, Uid},
};

/// The pods that are ready for their next call, and the calls in flight.
pub struct Dispatcher {
    queue: Queue,
    slots: Slots,
    slow_calls: SlowCalls,
}

impl Dispatcher {
    pub fn new(slots: NonZeroUsize) -> Self {
        Self {
            queue: Queue::default(),
            slots: Slots::new(slots.get()),
            slow_calls: SlowCalls::default(),
        }
    }

    pub fn enqueue(&mut self, due: &DuePod, key: QueueKey) {
        self.queue.insert(due, key);
    }

    pub fn dequeue(&mut self, due: &DuePod, key: QueueKey) {
        self.queue.remove(due, key);
    }

    /// The pod that is next, if there is a slot for it. It stays in the queue until it is dequeued.
    ///
    /// Urgent removals go first, unless they are slow and have their share of the slots already.
    pub fn next(&self) -> Option<(QueueKey, Uid)> {
        if self.slots.are_all_taken() {
            return None;
        }
        let has_had_enough = |head: &Head| {
            self.slots.is_slow(Class::Urgent, head.namespace)
                && self.slots.slow_urgent_calls().is_ge()
        };
        let head = match self.next_of(Class::Urgent) {
            Some(urgent) if !has_had_enough(&urgent) => urgent,
            urgent => self.next_of(Class::Planned).or(urgent)?,
        };
        Some((head.key, head.uid.clone()))
    }

    /// How long an urgent removal may wait for its eviction or the write of its condition. `None` means that the
    /// call is not worth sending.
    pub fn time_limit(
        &self,
        step: Step,
        namespace: &Arc<str>,
        key: QueueKey,
        now: Moment,
    ) -> Option<Duration> {
        let under_way = self.queue.first_urgent_since().chain(self.slots.hurried_since());
        let oldest = under_way.fold(key.since, Moment::min);
        self.slow_calls.time_limit(step, namespace, key.since, oldest, now)
    }

    pub fn node_read_sent(&mut self, priority: CallPriority) {
        self.slots.take(priority);
    }

    pub fn node_read_ended(
        &mut self,
        priority: CallPriority,
        failure: Option<&Failure>,
        now: Moment,
    ) {
        self.slots.free(priority, None, failure, now);
    }

    pub fn pod_call_sent(&mut self, call: &PodCall, now: Moment) {
        self.slots.pod_call_sent(call, now);
    }

    pub fn pod_call_ended(&mut self, call: &PodCall, failure: Option<&Failure>, now: Moment) {
        let was_slow = self.slots.pod_call_ended(call, failure, now);
        self.slow_calls.note(call, was_slow, now);
    }

    /// The pod's removal has become urgent, so its call in flight is not to be waited for for long.
    pub fn supersede(&mut self, uid: &Uid) {
        self.slots.supersede(uid);
    }

    /// The pod whose stalled call should give up its slot to a pod in line, if there is one.
    pub fn poll_abandoned(&mut self) -> Option<Uid> {
        if !self.slots.may_abandon() {
            return None;
        }
        let victim_for = |priority| {
            self.slots.victim_for(priority, self.queue.head(priority, &self.slots)?.namespace)
        };
        let victim =
            self.slots.superseded().or_else(|| CallPriority::all().find_map(victim_for))?;
        self.slots.abandon(&victim);
        Some(victim)
    }

    /// Whether first attempts are waiting for a slot.
    pub fn has_backlog(&self) -> bool {
        self.queue.has_first_attempts()
    }

    pub fn advance(&mut self, now: Moment) {
        self.slots.advance(now);
    }

    pub fn next_wake(&self) -> Moment {
        self.slots.next_wake()
    }

    /// A retry goes before a first attempt only if that has to let other namespaces by.
    fn next_of(&self, class: Class) -> Option<Head<'_>> {
        let (first, retry) = (CallPriority::first(class), CallPriority::retry(class));
        let next_retry =
            || self.slots.has_room_in(retry).then(|| self.queue.head(retry, &self.slots))?;
        match self.queue.head(first, &self.slots) {
            None => next_retry(),
            Some(_) if !self.slots.has_room_in(first) => None,
            Some(head) if head.gives_way.is_none() => Some(head),
            Some(head) => next_retry()
                .filter(|it| it.namespace != head.namespace && it.gives_way < head.gives_way)
                .or(Some(head)),
        }
    }
}

#[cfg(test)]
mod tests;
