//! Decides whether a difference is one of those in `docs/how-it-works.md`.
//!
//! A rule applies only if the timeline has the situation that it names, taint-evictor left at the
//! very second that the documented rules give, and the built-in at the one that its old deadline
//! does.

use std::{collections::BTreeMap, fmt};

use super::{
    play::Observed,
    timeline::{HORIZON, Timeline},
};
use crate::naive::{Snapshot, deadlines, limit};

/// What became of one pod on the two sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    BothRemovedIt,
    NeitherRemovedIt,
    SecondsEdited,
    StricterTaintCame,
    StricterTaintWent,
    /// The built-in controller carried a pod's timer, running or spent, over to its namesake.
    Namesake,
    Unexplained,
}

/// The number of pods in each class, and an account of each that is unexplained.
#[derive(Debug, Default)]
pub struct Tally {
    pub pods: BTreeMap<Class, usize>,
    pub unexplained: Vec<String>,
}

impl Tally {
    pub fn add(&mut self, timelines: &[Timeline], ours: &[Observed], theirs: &[Observed]) {
        for (timeline, (ours, theirs)) in timelines.iter().zip(ours.iter().zip(theirs)) {
            for (&born, &our_second) in ours {
                let life = Life::new(&timeline.history, born);
                let class = life.classify(our_second, theirs[&born]);
                *self.pods.entry(class).or_default() += 1;
                if class == Class::Unexplained {
                    self.unexplained.push(format!(
                        "timeline {}, pod {} of step {born}: taint-evictor {our_second:?} (expected {:?}), built-in {:?} (expected {:?})",
                        timeline.seed, life.name, life.by_the_rules().0, theirs[&born], life.by_the_built_in(born, None),
                    ));
                }
            }
        }
    }

    pub fn count(&self, class: Class) -> usize {
        self.pods.get(&class).copied().unwrap_or(0)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (class, pods) in &self.pods {
            writeln!(f, "{pods:>6}  {class:?}")?;
        }
        self.unexplained.iter().try_for_each(|account| writeln!(f, "{account}"))
    }
}

/// One pod, from the step that made it until it is replaced or the timeline ends.
struct Life<'a> {
    name: &'static str,
    born: usize,
    /// The timeline up to the pod's last step.
    history: &'a [Snapshot],
    end: u32,
}

impl<'a> Life<'a> {
    fn new(history: &'a [Snapshot], born: usize) -> Self {
        let name = *history[born]
            .pods
            .iter()
            .find(|(_, pod)| pod.born == born)
            .expect("it was born then")
            .0;
        let replaced = (born..history.len()).find(|&step| history[step].pods[name].born != born);
        let end = replaced.map_or(HORIZON, |step| history[step].second);
        Self { name, born, history: &history[..replaced.unwrap_or(history.len())], end }
    }

    fn classify(&self, ours: Option<u32>, theirs: Option<u32>) -> Class {
        let (expected, shift) = self.by_the_rules();
        let namesake = self.history[self.born - 1].pods.get(self.name).map(|old| old.born);
        // In 1.30, a timer that has fired stays in its slot and keeps a new one out.
        let inherited = |from| {
            [None, Some(u32::MAX)].iter().any(|&spent| theirs == self.by_the_built_in(from, spent))
        };
        match shift {
            _ if ours != expected => Class::Unexplained,
            _ if ours == theirs && ours.is_some() => Class::BothRemovedIt,
            _ if ours == theirs => Class::NeitherRemovedIt,
            Some(shift) if theirs == self.by_the_built_in(self.born, None) => shift,
            _ if namesake.is_some_and(inherited) => Class::Namesake,
            _ => Class::Unexplained,
        }
    }

    /// When the pod leaves by the documented rules, and what last moved a running countdown's end.
    fn by_the_rules(&self) -> (Option<u32>, Option<Class>) {
        let (mut running, mut shift) = (None, None);
        for step in self.born..self.history.len() {
            let deadline = deadlines(&self.history[..=step], self.name).into_values().min();
            let edited = self.history[step].taints == self.history[step - 1].taints;
            shift = match running.zip(deadline).filter(|(old, new)| old != new) {
                Some(_) if edited => Some(Class::SecondsEdited),
                Some((old, new)) if new < old => Some(Class::StricterTaintCame),
                Some(_) => Some(Class::StricterTaintWent),
                None => shift,
            };
            running = deadline;
            if let Some(left) = self.fires(step, deadline) {
                return (Some(left), shift);
            }
        }
        (None, shift)
    }

    /// When the built-in controller's one timer for this name fires, if it follows it from step
    /// `from`.
    ///
    /// It sets the timer when there is a finite limit, and moves it only for a taint with no
    /// toleration. Once it has fired for a namesake, the timer is `spent`.
    fn by_the_built_in(&self, from: usize, spent: Option<u32>) -> Option<u32> {
        let mut timer = None;
        for (step, at) in self.history.iter().enumerate().skip(from) {
            let rules = &at.pods[self.name].rules;
            let tolerated = |(key, value): (&&str, &&str)| {
                rules.iter().any(|rule| {
                    rule.0.is_none_or(|it| it == *key) && rule.1.is_none_or(|it| it == *value)
                })
            };
            let shortest = at.taints.keys().filter_map(|key| limit(at, self.name, key)).min();
            timer = shortest.map(|seconds| match timer {
                Some(set) if at.taints.iter().all(tolerated) => set,
                _ => at.second + seconds,
            });
            match self.fires(step, timer) {
                Some(left) if step >= self.born => return Some(left),
                Some(_) => timer = spent,
                None => {}
            }
        }
        None
    }

    /// The second at which `deadline`, as it stands after `step`, is acted on before the next step.
    fn fires(&self, step: usize, deadline: Option<u32>) -> Option<u32> {
        let (now, next) = (
            self.history[step].second,
            self.history.get(step + 1).map_or(self.end, |it| it.second),
        );
        deadline.filter(|&at| at <= now || at < next).map(|at| at.max(now))
    }
}
