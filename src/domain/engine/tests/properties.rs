//! Random timelines, played on the engine and on the naive model.

use std::{collections::BTreeMap, num::NonZeroUsize, time::Duration};

use proptest::{collection::vec, option, prelude::*, sample::select};
use testbed::naive::{self, NaivePod, Rule, Snapshot, tolerations};

use super::sim::{NODE, Sim, overloaded};
use crate::{
    domain::{
        engine::{Call, Failure, Outcome, PodCall, Refusal, Step},
        model::{Moment, NOT_READY, UNREACHABLE},
    },
    fixtures::seeded,
};

const KEYS: &[&str] = &["a", "b", NOT_READY, UNREACHABLE];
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
        1 => Just(Op::Relist),
        1 => Just(Op::Restart),
    ]
}

/// The engine and the model, side by side.
struct Pair {
    sim: Sim,
    history: Vec<Snapshot>,
}

impl Pair {
    fn new() -> Self {
        let sim = Sim::with(|it| {
            it.recovery_grace = Duration::from_secs(naive::GRACE.into());
            it.defaults.not_ready_seconds = naive::DEFAULT_SECONDS.into();
            it.defaults.unreachable_seconds = naive::DEFAULT_SECONDS.into();
            it.pdb_timeout = Some(Duration::from_secs(5));
            it.max_concurrent_removals = NonZeroUsize::new(2).unwrap();
        });
        let history = vec![Snapshot::default()];
        Self { sim, history }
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
            Op::Relist => self.sim.relist(false),
            Op::Restart => self.sim.restart(),
        }
        self.history.push(next);
    }

    fn second(&self) -> u32 {
        self.history.last().unwrap().second
    }

    fn deadline(&self, pod: &str) -> Option<u32> {
        naive::deadlines(&self.history, pod).into_values().min()
    }
}

/// Makes calls fail, conflict and be refused at random.
fn mischief(seed: u64) -> impl FnMut(&PodCall) -> Option<Outcome> {
    let mut rng = fastrand::Rng::with_seed(seed);
    move |call| match (call.step, rng.u8(0..12)) {
        (_, 0 | 1) => Some(Outcome::Failed(overloaded())),
        (_, 2) => Some(Outcome::Stale),
        (Step::Delete(_), 3..6) => Some(Outcome::Failed(Failure::Denied("no".into()))),
        (Step::Evict, 3..9) => Some(Outcome::Refused(Refusal::Budget("all".into()))),
        (Step::Evict, 9 | 10) => Some(Outcome::Refused(Refusal::Other("no".into()))),
        _ => None,
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn the_engine_agrees_with_a_model_that_recomputes_everything(ops in vec(op(), 1..60)) {
        let mut pair = Pair::new();
        let mut left = BTreeMap::new();
        for op in ops {
            if let Op::Bind(name, _) = op {
                left.remove(name);
            }
            let before = pair.second();
            pair.apply(op);
            let mut counting = 0;
            for &pod in PODS {
                match pair.deadline(pod).filter(|_| !left.contains_key(pod)) {
                    Some(at) if at <= pair.second() => drop(left.insert(pod, at.max(before))),
                    Some(_) => counting += 1,
                    None => {}
                }
                prop_assert_eq!(pair.sim.left(pod), left.get(pod).map(|&at| at.into()), "{}", pod);
            }
            prop_assert_eq!(pair.sim.states(), [counting, 0, 0]);
        }
    }

    #[test]
    fn whatever_the_replies_no_pod_is_touched_early_or_forgotten(
        ops in vec((op(), any::<bool>()), 1..60),
        seed: u64,
    ) {
        let mut pair = Pair::new();
        pair.sim.script = Box::new(mischief(seed));
        pair.sim.hold = |call| matches!(call, Call::Pod(_) | Call::ReadNode(_));
        // A restart would forget which pods are marked, and the end checks that none is.
        for (op, answer) in ops.into_iter().filter(|(op, _)| !matches!(op, Op::Restart)) {
            pair.apply(op);
            for _ in 0..4 * usize::from(answer) {
                pair.sim.answer_held();
            }
            for (second, call) in std::mem::take(&mut pair.sim.calls) {
                if let Call::Pod(call) = call && !matches!(call.step, Step::Read | Step::Unmark) {
                    let due = pair.deadline(&call.pod.name).is_some_and(|at| f64::from(at) <= second);
                    prop_assert!(due, "{:?} at {}", call, second);
                }
            }
            let with_deadline = |pod: &&&str| pair.sim.left(pod).is_none() && pair.deadline(pod).is_some();
            prop_assert_eq!(pair.sim.states().iter().sum::<usize>(), PODS.iter().filter(with_deadline).count());
        }
        pair.sim.script = Box::new(|_| None);
        pair.sim.release();
        pair.apply(Op::Wait(60));
        for &pod in PODS {
            prop_assert!(pair.deadline(pod).is_none() || pair.sim.left(pod).is_some(), "{} stayed", pod);
        }
        prop_assert_eq!((pair.sim.states(), pair.sim.marked.len()), ([0; 3], 0));
        prop_assert_eq!(pair.sim.engine.next_wake(), Moment::NEVER);
    }
}
