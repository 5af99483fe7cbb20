//! Matches many selectors with many sets of labels, without trying each on each.
//!
//! Things are known by their numbers. A lookup may give too many, so its caller still applies the
//! selector.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use super::{Labels, Selector, Test};

/// Finds the sets of labels that a selector may match.
#[derive(Default)]
pub struct LabelIndex {
    numbers: NumbersByLabel,
    all: Vec<usize>,
}

impl LabelIndex {
    pub fn insert(&mut self, number: usize, labels: &Labels) {
        self.all.push(number);
        for label in labels.iter() {
            self.numbers.file(self.numbers.hash(label), number);
        }
    }

    pub fn find(&self, selector: &Selector) -> impl Iterator<Item = usize> + use<'_> {
        let narrowest = self.numbers.least_used(selector);
        let unnarrowed = if narrowest.is_some() { &[] } else { &self.all[..] };
        let filed = narrowest.into_iter().flatten().flat_map(|label| self.numbers.get(label));
        filed.chain(unnarrowed).copied()
    }
}

/// Finds the selectors that may match a set of labels.
#[derive(Default)]
pub struct SelectorIndex {
    /// A selector is filed under the values of one `In` requirement, or else in `others`.
    numbers: NumbersByLabel,
    others: Vec<usize>,
}

impl SelectorIndex {
    /// With no selector it matches nothing, and is never found.
    pub fn insert(&mut self, number: usize, selector: Option<&Selector>) {
        match selector.map(|it| self.numbers.least_used(it)) {
            Some(Some(labels)) => {
                for label in labels {
                    self.numbers.file(label, number);
                }
            }
            Some(None) => self.others.push(number),
            None => {}
        }
    }

    pub fn find(&self, labels: &Labels) -> impl Iterator<Item = usize> {
        let filed = labels.iter().flat_map(|label| self.numbers.get(self.numbers.hash(label)));
        filed.chain(&self.others).copied()
    }
}

/// Numbers, filed under the hashes of labels. That takes less memory than their text would.
#[derive(Default)]
struct NumbersByLabel {
    hasher: RandomState,
    filed: HashMap<u64, Vec<usize>>,
}

impl NumbersByLabel {
    fn hash(&self, label: (&str, &str)) -> u64 {
        self.hasher.hash_one(label)
    }

    fn file(&mut self, label: u64, number: usize) {
        self.filed.entry(label).or_default().push(number);
    }

    fn get(&self, label: u64) -> &[usize] {
        self.filed.get(&label).map_or(&[], Vec::as_slice)
    }

    /// The labels of that `In` requirement under which the least is filed.
    fn least_used(&self, selector: &Selector) -> Option<Vec<u64>> {
        let choices = selector.0.iter().filter_map(|it| match &it.test {
            Test::In(values) => Some(values.iter().map(|value| self.hash((&it.key, value)))),
            _ => None,
        });
        let filed = |labels: &Vec<u64>| labels.iter().map(|&it| self.get(it).len()).sum::<usize>();
        choices.map(Iterator::collect).min_by_key(filed)
    }
}
