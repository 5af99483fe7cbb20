//! Random timelines for one node and its pods.
//!
//! Steps fall on even seconds and limits are odd or zero, so no step races a deadline.

use crate::naive::{NOT_READY, NaivePod, Rule, Snapshot, UNREACHABLE};

/// A pod that has not left before this second counts as staying.
pub const HORIZON: u32 = 14;

const KEYS: [&str; 4] = ["a", "b", NOT_READY, UNREACHABLE];
const VALUES: [&str; 2] = ["", "1"];
const PODS: [&str; 3] = ["p", "q", "r"];

/// The states of a node, each one write after the one before. The first is empty.
#[derive(Clone, Debug)]
pub struct Timeline {
    pub seed: u64,
    pub history: Vec<Snapshot>,
}

struct Generator {
    rng: fastrand::Rng,
    history: Vec<Snapshot>,
    state: Snapshot,
}

impl Timeline {
    pub fn generate(seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed);
        let mut generator =
            Generator { rng, history: vec![Snapshot::default()], state: Snapshot::default() };
        generator.bind("p");
        generator.bind("q");
        for second in (2..HORIZON).step_by(2) {
            generator.state.second = second;
            generator.step();
        }
        Self { seed, history: generator.history }
    }
}

impl Generator {
    fn step(&mut self) {
        let pod = self.pick(&PODS);
        let outage = [NOT_READY, UNREACHABLE].map(|key| self.state.taints.contains_key(key));
        match self.rng.u8(0..10) {
            _ if self.state.taints.is_empty() => self.add_taint(),
            0..3 if outage == [true, false] => self.swap(NOT_READY, UNREACHABLE),
            0..3 if outage == [false, true] => self.swap(UNREACHABLE, NOT_READY),
            // This may also give a present taint a new value.
            0..4 => self.add_taint(),
            4 | 5 => {
                let key = self.pick(&self.state.taints.keys().copied().collect::<Vec<_>>());
                self.state.taints.remove(key);
                self.commit();
            }
            6..9 if self.state.pods.contains_key(pod) => self.edit(pod),
            _ => self.bind(pod),
        }
    }

    fn add_taint(&mut self) {
        let (key, value) = (self.pick(&KEYS), self.pick(&VALUES));
        self.state.taints.insert(key, value);
        self.commit();
    }

    /// As the node controller does it: both taints are there for a moment.
    fn swap(&mut self, old: &'static str, new: &'static str) {
        self.state.taints.insert(new, "");
        self.commit();
        self.state.taints.remove(old);
        self.commit();
    }

    /// Binds a pod, in place of any namesake, which is the only way to lose a toleration.
    fn bind(&mut self, name: &'static str) {
        let mut rules: Vec<Rule> = (0..self.rng.usize(0..4)).map(|_| self.rule()).collect();
        if self.rng.u8(0..4) > 0 {
            rules.push((None, None, self.seconds()));
        }
        // The API server would add these. Writing them out keeps the list the same on both sides.
        for key in [NOT_READY, UNREACHABLE] {
            if rules.iter().all(|rule| rule.0.is_some_and(|it| it != key)) {
                rules.push((Some(key), None, Some(300)));
            }
        }
        let (born, written) = (self.history.len(), self.state.second);
        self.state.pods.insert(name, NaivePod { born, written, rules });
        self.commit();
    }

    /// A live pod accepts a new toleration, or new seconds for one that it has.
    fn edit(&mut self, name: &str) {
        let (added, seconds) = (self.rule(), self.seconds());
        let rules = &mut self.state.pods.get_mut(name).expect("the caller checked").rules;
        let index = self.rng.usize(0..=rules.len());
        match rules.get_mut(index) {
            Some(rule) => rule.2 = seconds,
            None => rules.push(added),
        }
        self.commit();
    }

    fn rule(&mut self) -> Rule {
        let value = (self.rng.u8(0..3) == 0).then(|| self.pick(&VALUES));
        (Some(self.pick(&KEYS)), value, self.seconds())
    }

    fn seconds(&mut self) -> Option<u32> {
        self.pick(&[
            None,
            None,
            Some(0),
            Some(1),
            Some(3),
            Some(3),
            Some(5),
            Some(5),
            Some(7),
            Some(9),
            Some(600),
        ])
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(0..choices.len())]
    }

    fn commit(&mut self) {
        self.history.push(self.state.clone());
    }
}
