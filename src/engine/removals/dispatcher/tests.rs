use std::{collections::HashMap, num::NonZeroUsize, sync::Arc, time::Duration};

use super::{Dispatcher, QueueKey, STEP_LIMIT};
use crate::{
    engine::{
        DueTime, Failure, FailureKind, PodCall, Precondition, Step, UrgentReason,
        controls::PodTimes,
        countdowns::{DuePod, Mode},
        priority::Class::{self, Planned, Urgent},
    },
    fixtures::taint,
    model::{Defaults, Moment, Pod, Uid},
    policy::PodSettings,
};

/// A dispatcher with its pods, each of which takes one call.
struct Harness {
    dispatcher: Dispatcher,
    waiting: HashMap<Uid, DuePod>,
    in_flight: Vec<PodCall>,
    now: Moment,
}

impl Harness {
    fn with_slots(slots: usize) -> Self {
        let dispatcher = Dispatcher::new(NonZeroUsize::new(slots).unwrap());
        Self { dispatcher, waiting: HashMap::new(), in_flight: Vec::new(), now: Moment::START }
    }

    /// Puts pods in line that are named like `namespace0`.
    fn enqueue(&mut self, namespace: &str, pods: usize, class: Class, key: fn(Moment) -> QueueKey) {
        for number in 0..pods {
            let name = format!("{namespace}{number}");
            let pod =
                Pod { uid: name.as_str().into(), ..Pod::new(namespace.into(), name, "n".into()) };
            let due = DuePod {
                blockage: None,
                pod: Arc::new(pod),
                due_time: DueTime { at: self.now, taint: taint("k") },
                pod_settings: PodSettings::of_flags(Defaults::STOCK, Duration::ZERO, None).into(),
                urgent_reason: (class == Urgent).then_some(UrgentReason::DeadNode),
                times: PodTimes::unhurried(Moment::LONG_AGO),
                on_dead_node: class == Urgent,
                failover_due: None,
                mode: Mode::Ordinary,
            };
            self.dispatcher.enqueue(&due, key(self.now));
            self.waiting.insert(due.pod.uid.clone(), due);
        }
    }

    /// Sends every eviction that has a slot, and gives the names of their pods.
    fn send(&mut self) -> String {
        let mut names = Vec::new();
        while let Some((queue_key, uid)) = self.dispatcher.next() {
            let due = self.waiting.remove(&uid).unwrap();
            self.dispatcher.dequeue(&due, queue_key);
            let call = PodCall {
                pod: due.pod.clone(),
                taint: due.due_time.taint.clone(),
                step: Step::Evict,
                precondition: Precondition::UidAndVersion,
                time_limit: due.is_urgent().then_some(STEP_LIMIT),
                priority: queue_key.priority(due.class()),
                queue_key,
            };
            self.dispatcher.pod_call_sent(&call, self.now);
            self.in_flight.push(call);
            names.push(uid);
        }
        names.join(" ")
    }

    fn end_all(&mut self, failure: Option<FailureKind>) {
        let failure = failure.map(|kind| Failure::new(kind, "no"));
        for call in self.in_flight.drain(..) {
            self.dispatcher.pod_call_ended(&call, failure.as_ref(), self.now);
        }
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.dispatcher.advance(self.now);
    }
}

#[test]
fn urgent_pods_go_before_planned_ones_and_first_attempts_before_retries() {
    let mut harness = Harness::with_slots(8);
    harness.enqueue("d", 1, Planned, QueueKey::retry);
    harness.enqueue("c", 1, Planned, QueueKey::first);
    harness.wait(1);
    harness.enqueue("b", 1, Urgent, QueueKey::retry);
    harness.enqueue("a", 1, Urgent, QueueKey::first);
    assert_eq!(harness.send(), "a0 b0 c0 d0");
}

#[test]
fn retries_get_half_the_slots_and_are_no_backlog() {
    let mut harness = Harness::with_slots(4);
    harness.enqueue("old", 4, Planned, QueueKey::retry);
    assert_eq!((&*harness.send(), harness.dispatcher.has_backlog()), ("old0 old1", false));
    harness.enqueue("new", 3, Planned, QueueKey::first);
    assert_eq!((&*harness.send(), harness.dispatcher.has_backlog()), ("new0 new1", true));
}

#[test]
fn a_namespace_with_three_quarters_of_the_slots_lets_another_by_and_alone_has_them_all() {
    for (others, want) in [(1, "big0 big1 big2 small0"), (0, "big0 big1 big2 big3")] {
        let mut harness = Harness::with_slots(4);
        harness.enqueue("big", 9, Planned, QueueKey::first);
        harness.wait(1);
        harness.enqueue("small", others, Planned, QueueKey::first);
        assert_eq!(harness.send(), want);
    }
}

#[test]
fn overload_halves_the_slots_once_a_round_and_each_round_of_answers_wins_one_back() {
    let mut harness = Harness::with_slots(8);
    harness.enqueue("p", 99, Planned, QueueKey::first);
    let calls = [Some(FailureKind::Overloaded), None, None, None].map(|failure| {
        harness.send();
        let calls = harness.in_flight.len();
        harness.end_all(failure);
        calls
    });
    assert_eq!(calls, [8, 4, 5, 6]);
}

#[test]
fn a_stalled_planned_call_gives_its_slot_to_an_urgent_pod_and_only_one_is_given_up() {
    let mut harness = Harness::with_slots(2);
    harness.enqueue("slow", 2, Planned, QueueKey::first);
    harness.send();
    harness.enqueue("dead", 1, Urgent, QueueKey::first);
    harness.wait(1);
    assert_eq!(harness.dispatcher.poll_abandoned(), None);
    harness.wait(1);
    assert!(harness.dispatcher.poll_abandoned().is_some_and(|it| it.starts_with("slow")));
    assert_eq!(harness.dispatcher.poll_abandoned(), None);
}

#[test]
fn an_urgent_pod_that_has_waited_behind_slow_evictions_skips_its_own() {
    let mut harness = Harness::with_slots(1);
    harness.enqueue("p", 2, Urgent, QueueKey::first);
    let limit = |harness: &Harness, since| {
        harness.dispatcher.time_limit(Step::Evict, &"p".into(), QueueKey::first(since), harness.now)
    };
    assert_eq!(limit(&harness, Moment::START), Some(STEP_LIMIT));
    harness.send();
    harness.wait(5);
    harness.end_all(Some(FailureKind::TimedOut));
    assert_eq!(
        (limit(&harness, Moment::START), limit(&harness, harness.now)),
        (None, Some(STEP_LIMIT))
    );
}
