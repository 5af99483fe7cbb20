//! Whether one rule matches all that another does.
//!
//! Every rule is compared with every earlier one, and each can have hundreds of names or labels. So each
//! list begins with what the fewest rules have, and a comparison nearly always ends at its first entry.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    hash::Hash,
};

use crate::{
    model::{Requirement, Test, names::MAX_KEY},
    policy::{Match, Pattern, Rule},
};

/// A rule's `match`, arranged for comparing.
pub struct Reach<'a> {
    pub rule: &'a Rule,
    taints: PatternSet<'a>,
    namespaces: PatternSet<'a>,
    selectors: [RequirementSet<'a>; 3],
}

struct PatternSet<'a> {
    rarest_first: Vec<&'a Pattern>,
    exact: HashSet<&'a str>,
    prefixes: HashSet<&'a str>,
    prefix_lengths: BTreeSet<usize>,
}

struct RequirementSet<'a> {
    rarest_first: Vec<&'a Requirement>,
    by_key: HashMap<&'a str, Vec<&'a Test>>,
}

/// How often each entry stands in the whole policy.
struct Frequencies<'a, T>(HashMap<&'a T, usize>);

/// What a list that is left out comes to.
static ANYTHING: [Pattern; 1] = [Pattern::Prefix(String::new())];

impl<'a> Reach<'a> {
    pub fn of_each(rules: &'a [Rule]) -> Vec<Self> {
        let lists = |it: &'a Match| {
            [&it.taints, &it.namespaces].map(|list| list.as_deref().unwrap_or(&ANYTHING))
        };
        let matches = || rules.iter().map(|it| &it.r#match);
        let patterns = Frequencies::of(matches().flat_map(lists).flatten());
        let requirements =
            Frequencies::of(matches().flat_map(Match::selectors).flat_map(|it| &it.0));
        let reach = |rule: &'a Rule| {
            let [taints, namespaces] =
                lists(&rule.r#match).map(|it| PatternSet::new(patterns.rarest_first(it)));
            let selectors = rule.r#match.selectors();
            let selectors =
                selectors.map(|it| RequirementSet::new(requirements.rarest_first(&it.0)));
            Self { rule, taints, namespaces, selectors }
        };
        rules.iter().map(reach).collect()
    }

    /// Whether it matches all that `narrow` does.
    pub fn covers(&self, narrow: &Self) -> bool {
        let (own, other) = (&self.rule.r#match, &narrow.rule.r#match);
        let has_kinds = |kinds| other.owner_kinds.as_ref().is_some_and(|it| it.is_subset(kinds));
        let lists_cover = |entries: usize| {
            let mut selectors = self.selectors.iter().zip(&narrow.selectors);
            selectors.all(|(wide, narrow)| wide.follows_from(narrow, entries))
                && self.taints.covers(&narrow.taints, entries)
                && self.namespaces.covers(&narrow.namespaces, entries)
        };
        own.volume_claims.is_none_or(|it| other.volume_claims == Some(it))
            && own.owner_kinds.as_ref().is_none_or(has_kinds)
            // The first entry of each list comes before the rest of any, as the rules may share a long one.
            && lists_cover(1)
            && lists_cover(usize::MAX)
    }
}

impl<'a> PatternSet<'a> {
    fn new(rarest_first: Vec<&'a Pattern>) -> Self {
        let (mut exact, mut prefixes) = (HashSet::new(), HashSet::new());
        for pattern in &rarest_first {
            match pattern {
                Pattern::Exact(text) => exact.insert(&**text),
                Pattern::Prefix(text) => prefixes.insert(&**text),
            };
        }
        let prefix_lengths =
            prefixes.iter().map(|it| it.len()).filter(|&it| it <= MAX_KEY).collect();
        Self { rarest_first, exact, prefixes, prefix_lengths }
    }

    /// As far as the first `entries` of `narrow` go.
    fn covers(&self, narrow: &Self, entries: usize) -> bool {
        let has_prefix_of = |text: &str| {
            let mut starts = self.prefix_lengths.iter().map_while(|&length| text.get(..length));
            starts.any(|it| self.prefixes.contains(it))
        };
        narrow.rarest_first.iter().take(entries).all(|pattern| match pattern {
            Pattern::Exact(text) => self.exact.contains(&**text) || has_prefix_of(text),
            Pattern::Prefix(text) => has_prefix_of(text),
        })
    }
}

impl<'a> RequirementSet<'a> {
    fn new(rarest_first: Vec<&'a Requirement>) -> Self {
        let mut by_key: HashMap<_, Vec<_>> = HashMap::new();
        for Requirement { key, test } in &rarest_first {
            by_key.entry(&**key).or_default().push(test);
        }
        Self { rarest_first, by_key }
    }

    /// As far as its own first `entries` go.
    fn follows_from(&self, given: &Self, entries: usize) -> bool {
        self.rarest_first.iter().take(entries).all(|needed| {
            let mut tests = given.by_key.get(&*needed.key).into_iter().flatten();
            tests.any(|it| implies(it, &needed.test))
        })
    }
}

impl<'a, T: Eq + Hash> Frequencies<'a, T> {
    fn of(entries: impl Iterator<Item = &'a T>) -> Self {
        let mut counts = HashMap::new();
        entries.for_each(|it| *counts.entry(it).or_default() += 1);
        Self(counts)
    }

    fn rarest_first(&self, entries: &'a [T]) -> Vec<&'a T> {
        let mut sorted: Vec<_> = entries.iter().collect();
        sorted.sort_by_cached_key(|it| self.0[it]);
        sorted
    }
}

fn implies(given: &Test, needed: &Test) -> bool {
    match (given, needed) {
        (Test::In(fewer), Test::In(more)) | (Test::NotIn(more), Test::NotIn(fewer)) => {
            fewer.is_subset(more)
        }
        (Test::In(values), _) => values.iter().all(|it| needed.passes(Some(it))),
        (Test::DoesNotExist, _) => needed.passes(None),
        _ => given == needed,
    }
}
