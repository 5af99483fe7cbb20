//! Random timelines, played on the engine and on the naive model.

use std::{collections::BTreeMap, num::NonZeroUsize, time::Duration};

use chrono::TimeDelta;
use proptest::{collection::vec, option, prelude::*, sample::select};
use testbed::{
    naive::{self, NaivePod, Rule, Snapshot, tolerations},
    objects::tolerating,
};

use super::{
    naive_controls::{NaiveControls, any_controls, is_off},
    sim::{NODE, Sim, denied, server_error},
};
use crate::{
    engine::{Call, Outcome, PodCall, Refusal, Step},
    fixtures::seeded,
    model::{HoldUntil, Moment, NOT_READY, Node, OUT_OF_SERVICE, UNREACHABLE},
};

const KEYS: &[&str] =
    &["a", "b", "a", "b", NOT_READY, UNREACHABLE, NOT_READY, UNREACHABLE, OUT_OF_SERVICE];
const VALUES: &[&str] = &["", "1"];
const PODS: &[&str] = &["p", "q", "r"];

#[derive(Clone, Debug)]
enum Op {
    Wait(u32),
    /// Sets or removes some taints, in one write.
    Taint(Vec<(&'static str, Option<&'static str>)>),
    Bind(&'static str, Vec<Rule>),
    Tolerate(&'static str, Vec<Rule>),
    Touch(&'static str),
    /// Annotates the node with a hold of so many seconds.
    Hold(u32),
    /// Taints a second node, or takes that back.
    AffectOther(bool),
    Relist,
    Restart,
}

fn op() -> impl Strategy<Value = Op> {
    let seconds = || option::weighted(0.7, 0..12u32);
    let rules = || {
        let last = option::weighted(0.85, seconds().prop_map(|seconds| (None, None, seconds)));
        (
            vec(
                (select(KEYS).prop_map(Some), option::weighted(0.3, select(VALUES)), seconds()),
                0..4,
            ),
            last,
        )
            .prop_map(|(keyed, last)| keyed.into_iter().chain(last).collect())
    };
    prop_oneof![
        8 => (1..4u32).prop_map(Op::Wait),
        6 => vec((select(KEYS), option::of(select(VALUES))), 1..3).prop_map(Op::Taint),
        4 => (select(PODS), rules()).prop_map(|(pod, rules)| Op::Bind(pod, rules)),
        3 => (select(PODS), rules()).prop_map(|(pod, rules)| Op::Tolerate(pod, rules)),
        1 => select(PODS).prop_map(Op::Touch),
        2 => (0..8u32).prop_map(Op::Hold),
        2 => any::<bool>().prop_map(Op::AffectOther),
        1 => Just(Op::Relist),
        1 => Just(Op::Restart),
    ]
}

/// The engine and the model, side by side.
struct Pair {
    sim: Sim,
    history: Vec<Snapshot>,
    controls: NaiveControls,
}

impl Pair {
    fn new(controls: NaiveControls) -> Self {
        let mut sim = Sim::with(|it| {
            it.controls = controls.flags();
            it.recovery_grace = Duration::from_secs(naive::GRACE.into());
            it.defaults.not_ready_seconds = naive::DEFAULT_SECONDS.into();
            it.defaults.unreachable_seconds = naive::DEFAULT_SECONDS.into();
            it.pdb_timeout = Some(Duration::from_secs(5));
            it.max_concurrent_removals = NonZeroUsize::new(2).unwrap();
        });
        sim.bind("other", "other", &tolerating("k", Some(3000)));
        Self { sim, history: vec![Snapshot::default()], controls }
    }

    fn apply(&mut self, op: Op) {
        let mut next = self.history.last().unwrap().clone();
        next.restart = matches!(op, Op::Restart);
        match op {
            Op::Wait(seconds) => {
                next.second += seconds;
                self.sim.run_to(next.second);
            }
            Op::Taint(changes) => {
                for (key, value) in changes {
                    next.taints.remove(key);
                    next.taints.extend(value.map(|value| (key, value)));
                }
                next.taints_written = next.second;
                let texts: Vec<_> =
                    next.taints.iter().map(|(key, value)| format!("{key}={value}")).collect();
                self.sim.taint(&texts.iter().map(String::as_str).collect::<Vec<_>>());
            }
            Op::Bind(name, rules) => {
                self.sim.bind(name, NODE, &tolerations(&rules));
                let (born, written) = (self.history.len(), next.second);
                next.pods.insert(name, NaivePod { born, written, rules });
            }
            Op::Tolerate(name, rules) => {
                if let Some(pod) = next.pods.get_mut(name) {
                    self.sim.tolerate(name, &tolerations(&rules));
                    (pod.written, pod.rules) = (next.second, rules);
                }
            }
            Op::Touch(name) if next.pods.contains_key(name) => self.sim.edit(name, |_| {}),
            Op::Touch(_) => {}
            Op::Hold(seconds) => {
                self.controls.held_until = next.second + seconds;
                let end = self.sim.epoch + TimeDelta::seconds(self.controls.held_until.into());
                self.sim.put_node(Node {
                    hold: Some(HoldUntil::Time(end)),
                    ..self.sim.nodes[NODE].clone()
                });
            }
            Op::AffectOther(affected) => {
                self.controls.other_affected = affected;
                self.sim.taint_node("other", &["k"][..affected.into()]);
            }
            Op::Relist => self.sim.relist(false),
            Op::Restart => self.sim.restart(),
        }
        self.history.push(next);
    }

    fn second(&self) -> u32 {
        self.history.last().unwrap().second
    }

    fn due_time(&self, pod: &str) -> Option<u32> {
        naive::deadlines(&self.history, pod).into_values().min()
    }
}

/// The pods that have left and when, by the model.
#[derive(Default)]
struct Departures {
    left: BTreeMap<&'static str, u32>,
    /// Those that wait for nothing but their turn.
    waiting: Vec<&'static str>,
    next_turn: u32,
}

impl Departures {
    /// Lets go whoever may at the present second. Those that were waiting go first.
    fn update(&mut self, pair: &Pair) {
        let (now, history) = (pair.second(), &pair.history);
        let mut free = PODS.to_vec();
        free.retain(|pod| !self.left.contains_key(pod) && pair.controls.lets_go(history, pod, now));
        free.sort_by_key(|pod| {
            (
                !self.waiting.contains(pod),
                !pair.controls.is_failover(history, pod, now),
                pair.due_time(pod),
            )
        });
        self.waiting.clear();
        for pod in free {
            let interval = pair.controls.interval.filter(|_| !is_off(history, pod, now));
            if interval.is_some() && now < self.next_turn {
                self.waiting.push(pod);
            } else {
                self.left.insert(pod, now);
                self.next_turn = interval.map_or(self.next_turn, |it| now + it);
            }
        }
    }
}

/// Makes calls fail, conflict and be refused at random.
fn mischief(seed: u64) -> impl FnMut(&PodCall) -> Option<Outcome> {
    let mut rng = fastrand::Rng::with_seed(seed);
    move |call| match (call.step, rng.u8(0..12)) {
        (_, 0 | 1) => Some(Outcome::Failed(server_error())),
        (_, 2) => Some(Outcome::Stale),
        (Step::Delete, 3..6) => Some(Outcome::Failed(denied())),
        (Step::Evict, 3..9) => Some(Outcome::Refused(Refusal::Budget("all".into()))),
        (Step::Evict, 9 | 10) => Some(Outcome::Refused(Refusal::Other("no".into()))),
        _ => None,
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn the_engine_agrees_with_a_model_that_recomputes_everything(
        controls in any_controls(),
        ops in vec(op(), 1..60),
    ) {
        let (mut pair, mut model) = (Pair::new(controls), Departures::default());
        let second_by_second = ops.into_iter().flat_map(|op| match op {
            Op::Wait(seconds) => vec![Op::Wait(1); seconds as usize],
            other => vec![other],
        });
        for op in second_by_second {
            match op {
                Op::Bind(name, _) => {
                    model.left.remove(name);
                    model.waiting.retain(|it| *it != name);
                }
                Op::Restart => model = Departures { left: model.left, ..Departures::default() },
                _ => {}
            }
            pair.apply(op);
            model.update(&pair);
            for pod in PODS {
                prop_assert_eq!(pair.sim.left(pod), model.left.get(pod).map(|&at| at.into()), "{}", pod);
            }
            let staying = PODS.iter().filter(|pod| !model.left.contains_key(*pod));
            let (counting, overdue): (Vec<_>, Vec<_>) =
                staying.filter_map(|pod| pair.due_time(pod)).partition(|&at| at > pair.second());
            let counting = counting.len() + usize::from(pair.controls.other_affected);
            prop_assert_eq!(pair.sim.states(), [counting, 0, 0]);
            prop_assert_eq!(pair.sim.status().pods(), counting + overdue.len());
        }
    }

    #[test]
    fn whatever_the_replies_no_pod_is_touched_early_or_forgotten(
        controls in any_controls(),
        ops in vec((op(), any::<bool>()), 1..60),
        seed: u64,
    ) {
        let mut pair = Pair::new(controls);
        pair.sim.script = Box::new(mischief(seed));
        pair.sim.hold = |call| matches!(call, Call::Pod(_) | Call::ReadNode(_));
        // A restart would forget which pods have the condition, and the end checks that none has.
        for (op, answer) in ops.into_iter().filter(|(op, _)| !matches!(op, Op::Restart)) {
            pair.apply(op);
            for _ in 0..4 * usize::from(answer) {
                pair.sim.answer_held();
            }
            for (second, call) in std::mem::take(&mut pair.sim.calls) {
                if let Call::Pod(call) = call && !matches!(call.step, Step::Read | Step::ClearDisruptionTarget) {
                    let due = (0..=pair.second()).any(|at| {
                        f64::from(at) <= second && pair.controls.lets_go(&pair.history, &call.pod.name, at)
                    });
                    prop_assert!(due, "{:?} at {}", call, second);
                }
            }
            let with_due_time = |pod: &&&str| pair.sim.left(pod).is_none() && pair.due_time(pod).is_some();
            let pods = PODS.iter().filter(with_due_time).count() + usize::from(pair.controls.other_affected);
            prop_assert_eq!(pair.sim.status().pods(), pods);
        }
        pair.sim.script = Box::new(|_| None);
        pair.sim.release();
        pair.apply(Op::AffectOther(false));
        pair.apply(Op::Wait(60));
        for &pod in PODS {
            prop_assert!(pair.due_time(pod).is_none() || pair.sim.left(pod).is_some(), "{} stayed", pod);
        }
        prop_assert_eq!((pair.sim.states(), pair.sim.with_condition.len()), ([0; 3], 0));
        prop_assert_eq!(pair.sim.engine.next_wake(), Moment::NEVER);
    }
}
