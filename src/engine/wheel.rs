//! Keyed, cancellable timers on a hierarchical timer wheel.
//!
//! The crate's wheel is wrapped because it cannot cancel, and misfiles delays near 49 days. `tokio`'s
//! `DelayQueue` needs a runtime, and panics beyond two years.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    fmt::Debug,
    hash::Hash,
    time::Duration,
};

use hierarchical_hash_wheel_timer::wheels::{Skip, quad_wheel::QuadWheelWithOverflow};

use crate::model::Moment;

const TICK: Duration = Duration::from_millis(1);

/// The wheel misfiles a delay close to its 49-day cycle, so a timer waits outside it until it is
/// within half that.
const REACH: Duration = Duration::from_millis(1 << 31);

/// The wheel is kept one turn of its finest level ahead of the present. It cannot say where in that
/// turn a timer lies, so the caller would otherwise have to wake for each tick.
const LEAD: Duration = Duration::from_millis(256);

/// How many more dead entries than live ones are put up with before the wheel is rebuilt.
const DEAD_ALLOWANCE: usize = 1024;

/// At most one timer for each key. Setting and cancelling take amortized constant time.
pub struct Wheel<K: Debug> {
    /// The truth. An entry of the next three that disagrees with it is dead, and is skipped.
    live: HashMap<K, Moment>,
    slots: QuadWheelWithOverflow<(Moment, K)>,
    /// The entries for `cursor` or earlier.
    ripe: BinaryHeap<Reverse<(Moment, K)>>,
    /// The entries that were beyond the wheel's reach.
    far: BinaryHeap<Reverse<(Moment, K)>>,
    /// How many entries there are, dead or live.
    entries: usize,
    /// The moment up to which `slots` has turned.
    cursor: Moment,
}

impl<K: Debug + Ord> Default for Wheel<K> {
    fn default() -> Self {
        Self {
            live: HashMap::new(),
            slots: QuadWheelWithOverflow::default(),
            ripe: BinaryHeap::new(),
            far: BinaryHeap::new(),
            entries: 0,
            cursor: Moment::START,
        }
    }
}

impl<K: Clone + Debug + Hash + Ord> Wheel<K> {
    /// Sets the timer of `key`, in place of any that it had.
    pub fn set(&mut self, key: K, at: Moment) {
        if self.live.insert(key.clone(), at) != Some(at) {
            self.entries += 1;
            self.file(at, key);
            self.shed_dead_entries();
        }
    }

    /// Stops the timer of `key`, if it has one.
    pub fn cancel(&mut self, key: &K) {
        if self.live.remove(key).is_some() {
            self.shed_dead_entries();
        }
    }

    pub fn is_set(&self, key: &K) -> bool {
        self.live.contains_key(key)
    }

    /// When to call [`Self::expire`] next. This may be before the next timer, and is never after
    /// it.
    pub fn next_wake(&self) -> Moment {
        if self.live.is_empty() {
            return Moment::NEVER;
        }
        let first = |heap: &BinaryHeap<Reverse<(Moment, K)>>| heap.peek().map(|it| it.0.0);
        let near = first(&self.ripe).unwrap_or_else(|| match self.slots.can_skip() {
            Skip::Empty => Moment::NEVER,
            Skip::None => self.cursor + TICK,
            Skip::Millis(idle) => self.cursor + TICK * idle + TICK,
        });
        near.min(first(&self.far).unwrap_or(Moment::NEVER))
    }

    /// Takes the timers set for `now` or earlier, earliest first.
    pub fn expire(&mut self, now: Moment) -> Vec<K> {
        self.turn_to(now + LEAD);
        while self.far.peek().is_some_and(|Reverse((at, _))| at.since(self.cursor) <= REACH)
            && let Some(Reverse((at, key))) = self.far.pop()
        {
            self.file(at, key);
        }
        let mut expired = Vec::new();
        while self.ripe.peek().is_some_and(|Reverse((at, _))| *at <= now)
            && let Some(Reverse((at, key))) = self.ripe.pop()
        {
            self.entries -= 1;
            if self.live.get(&key) == Some(&at) {
                self.live.remove(&key);
                expired.push(key);
            }
        }
        expired
    }

    fn turn_to(&mut self, end: Moment) {
        while self.cursor < end {
            match self.slots.can_skip() {
                Skip::Empty => self.cursor = end,
                Skip::None => {
                    self.cursor = self.cursor + TICK;
                    for (at, key) in self.slots.tick() {
                        self.file(at, key);
                    }
                }
                Skip::Millis(idle) => {
                    let left = end.since(self.cursor).as_millis();
                    let ticks = idle.min(left.try_into().unwrap_or(u32::MAX));
                    self.slots.skip(ticks);
                    self.cursor = self.cursor + TICK * ticks;
                }
            }
        }
    }

    fn file(&mut self, at: Moment, key: K) {
        let delay = at.since(self.cursor);
        if delay > REACH {
            self.far.push(Reverse((at, key)));
        } else if self.slots.insert_with_delay((at, key.clone()), delay).is_err() {
            // The wheel turns down only a delay of zero.
            self.ripe.push(Reverse((at, key)));
        }
    }

    /// Keeps memory in step with the live timers when long ones are set and cancelled repeatedly.
    fn shed_dead_entries(&mut self) {
        if self.entries <= 2 * self.live.len() + DEAD_ALLOWANCE {
            return;
        }
        let live = std::mem::take(&mut self.live);
        *self = Self { cursor: self.cursor, ..Self::default() };
        for (key, at) in live {
            self.set(key, at);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    #[derive(Clone, Debug)]
    enum Op {
        Set(u8, Duration),
        SetInThePast(u8),
        Cancel(u8),
        Wait(Duration),
        /// Jumps to just before the next timer, or onto it.
        Approach(u64),
    }

    /// Spans of every size, with extra weight next to the turns of each level of the wheel.
    fn span() -> impl Strategy<Value = Duration> {
        prop_oneof![
            (0..36u32).prop_flat_map(|bits| 0..=1u64 << bits),
            (1..=4u32, 0..5u64).prop_map(|(level, off)| (1 << (8 * level)) + off - 2),
        ]
        .prop_map(Duration::from_millis)
    }

    fn op() -> impl Strategy<Value = Op> {
        prop_oneof![
            6 => (0..12u8, span()).prop_map(|(key, span)| Op::Set(key, span)),
            1 => (0..12u8).prop_map(|key| Op::Set(key, Duration::MAX)),
            1 => (0..12u8).prop_map(Op::SetInThePast),
            2 => (0..12u8).prop_map(Op::Cancel),
            3 => span().prop_map(Op::Wait),
            4 => (0..2u64).prop_map(Op::Approach),
        ]
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn the_wheel_agrees_with_a_sorted_set(ops in prop::collection::vec(op(), 1..80)) {
            let mut wheel = Wheel::default();
            let mut sorted = BTreeSet::new();
            let mut now = Moment::START;
            for op in ops {
                let before = now;
                let mut set = |key, at: Option<Moment>| {
                    sorted.retain(|&(_, other)| other != key);
                    sorted.extend(at.map(|at| (at, key)));
                    match at {
                        Some(at) => wheel.set(key, at),
                        None => wheel.cancel(&key),
                    }
                };
                match op {
                    Op::Set(key, span) => set(key, Some(now + span)),
                    Op::SetInThePast(key) => set(key, Some(Moment::LONG_AGO)),
                    Op::Cancel(key) => set(key, None),
                    Op::Wait(span) => now = now + span,
                    Op::Approach(short) => {
                        if let Some(&(at, _)) = sorted.first().filter(|it| it.0 < Moment::NEVER) {
                            now = now + at.since(now).saturating_sub(Duration::from_millis(short));
                        }
                    }
                }
                if let Some(&(first, _)) = sorted.first() {
                    prop_assert!(wheel.next_wake() <= first.max(before));
                }
                if matches!(op, Op::Wait(_) | Op::Approach(_)) {
                    let want: Vec<u8> =
                        sorted.extract_if(.., |it| it.0 <= now).map(|it| it.1).collect();
                    prop_assert_eq!(wheel.expire(now), want);
                    prop_assert!(wheel.next_wake() > now);
                }
            }
        }
    }

    #[test]
    fn a_timer_takes_a_few_wake_ups_and_not_one_for_each_tick() {
        for millis in [200, 1000, 4321, 300_000] {
            let (mut wheel, at) = (Wheel::default(), Moment::START + Duration::from_millis(millis));
            wheel.set(0, at);
            let mut wakes = vec![wheel.next_wake()];
            while wheel.expire(*wakes.last().unwrap()).is_empty() {
                wakes.push(wheel.next_wake());
            }
            assert!(
                wakes.last() == Some(&at)
                    && wakes.len() <= 3 + usize::try_from(millis / 1000).unwrap() * 4,
                "{wakes:?}"
            );
        }
    }

    #[test]
    fn cancelled_timers_do_not_pile_up() {
        let mut wheel = Wheel::default();
        let second = Moment::START + Duration::from_secs(1);
        wheel.set(0, second);
        for key in 1..20_000 {
            wheel.set(key, Moment::NEVER);
            wheel.cancel(&key);
        }
        assert!(wheel.entries <= DEAD_ALLOWANCE + 4, "{}", wheel.entries);
        assert_eq!(wheel.expire(second), [0]);
    }
}
